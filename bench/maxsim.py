"""MaxSim, the score of late interaction: each query token's best match in a document, summed."""

import functools
from collections.abc import Iterator

import numpy as np

import serrate as sr
from bench.batches import text_lengths
from bench.encoder_inputs import normal, rounded, scaled
from bench.encoder_peers import in_torch
from bench.libraries import load, place
from bench.machine import Cuda
from bench.report import Row, Target
from bench.timing import Bench, Call, Cell, Result, Way

QUERIES, TOKENS, WIDTH = 32, 32, 128
TOLERANCES = {"float32": 1e-4, "bfloat16": 1e-2}


@sr.fuse
def maxsim(documents: sr.Ragged, queries: sr.Tensor) -> sr.Tensor:
    best = sr.max(documents @ queries.T, axis=1)
    return sr.sum(sr.reshape(best, (-1, QUERIES, TOKENS)), axis=2)


def _measure(bench: Bench, name: str, dtype: str, count: int) -> Result:
    machine = bench.machine
    lengths = text_lengths(np.random.default_rng(0), scaled(machine, count))
    offsets = np.append(0, np.cumsum(lengths))
    rows = rounded(normal((offsets[-1], WIDTH)), dtype)
    queries = rounded(normal((QUERIES * TOKENS, WIDTH), start=1), dtype)

    def ours() -> Call:
        x, q = (place("serrate", a, machine).astype(getattr(sr, dtype)) for a in (rows, queries))
        return functools.partial(maxsim, sr.Ragged.from_lengths(x, lengths), q)

    def flat() -> Call:
        x, q = (in_torch(a, dtype, machine) for a in (rows, queries))
        bounds = place("torch", offsets, machine)
        reduce = functools.partial(load("torch").segment_reduce, offsets=bounds, unsafe=True)
        return lambda: reduce(x @ q.T, "max").view(-1, QUERIES, TOKENS).sum(2)

    def padded() -> Call:
        """Padded beforehand with each document's last row, so that it needs no mask."""
        x, q = (in_torch(a, dtype, machine) for a in (rows, queries))
        ids = np.minimum(offsets[:-1, None] + np.arange(lengths.max()), offsets[1:, None] - 1)
        x = x[place("torch", ids, machine)]
        return lambda: (x @ q.T).amax(1).view(-1, QUERIES, TOKENS).sum(2)

    samples = []
    for i in {0, int(lengths.argmax()), len(lengths) - 1}:
        products = rows[offsets[i] : offsets[i + 1]].astype(np.float64) @ queries.T
        samples.append((i, products.max(0).reshape(QUERIES, TOKENS).sum(1)))
    peers = [Way("segment_reduce", flat), Way("padded", padded)]
    return bench.measure(Cell(name, ours, samples, peers, tolerance=TOLERANCES[dtype]))


def _maxsim(bench: Bench) -> Iterator[Result]:
    dtype = "bfloat16" if isinstance(bench.machine, Cuda) else "float32"
    count = 1000 if bench.machine.is_gpu else 100
    if bench.wants(name := f"{dtype} {count} documents"):
        yield _measure(bench, name, dtype, count)


ROWS = [
    Row(
        "maxsim",
        "MaxSim of 32 queries of 32 tokens, at width 128, ms",
        _maxsim,
        [],
        [Target("every", "speedup", ">=", 2.5)],
    )
]
