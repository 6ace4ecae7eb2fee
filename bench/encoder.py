"""The encoder of examples/minilm.py, whole, and its feed-forward block alone.

`padded` and `sorted` are Hugging Face's `BertModel`, on one batch and on batches cut by length.
`flat` is the model rewritten in PyTorch with no padding, and `compiled` that under `torch.compile`.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

import serrate as sr
from bench.encoder_inputs import (
    CONFIG,
    LAYERS,
    WIDTH,
    Job,
    bert_weights,
    exact_feed_forward,
    normal,
    rounded,
)
from bench.encoder_peers import encoder_peers, feed_forward_peers
from bench.machine import Cuda, Machine
from bench.report import Row, Target
from bench.timing import Bench, Call, Cell, Result
from examples import minilm

TOLERANCES = {"float32": 1e-4, "bfloat16": 2e-2}
CHECKED = 4  # Rows at each end that are compared with float64.


def _cells(machine: Machine) -> list[tuple[str, int]]:
    """Dtypes, and numbers of texts."""
    if isinstance(machine, Cuda):
        return [("bfloat16", 2048), ("bfloat16", 32), ("float32", 2048)]
    return [("float32", 2048 if machine.is_gpu else 128)]


def _jobs(bench: Bench, cells: Sequence[tuple[str, int]]) -> Iterator[Job]:
    jobs = (Job(bench.machine, dtype, texts) for dtype, texts in cells)
    return (job for job in jobs if bench.wants(job.name))


@functools.lru_cache(maxsize=2)
def _model(dtype: str, machine: Machine) -> minilm.Encoder:
    return minilm.from_bert(CONFIG, bert_weights(dtype), machine.device, getattr(sr, dtype))


def _whole(bench: Bench, job: Job) -> Result:
    def ours() -> Call:
        ids = sr.asarray(job.tokens, dtype=sr.int32, device=job.machine.device)
        tokens = sr.Ragged.from_lengths(ids, job.lengths)
        return functools.partial(minilm.embed, _model(job.dtype, job.machine), tokens)

    peers, tolerance = encoder_peers(job), TOLERANCES[job.dtype]
    return bench.measure(Cell(job.name, ours, job.samples(), peers, tolerance=tolerance))


def _block(bench: Bench, job: Job) -> Result:
    rows = rounded(normal((len(job.tokens), WIDTH)), job.dtype)

    def ours() -> Call:
        block = _model(job.dtype, job.machine).layers[0][1]
        values = sr.asarray(rows, dtype=getattr(sr, job.dtype), device=job.machine.device)
        x, fused = sr.Ragged.from_lengths(values, job.lengths), sr.fuse(minilm.FeedForward.__call__)
        return lambda: fused(block, x).values

    samples = [
        (at, exact_feed_forward(job.weights, LAYERS[0], rows[at].astype(np.float64)))
        for at in np.s_[:CHECKED, -CHECKED:]
    ]
    peers, tolerance = feed_forward_peers(job, rows), TOLERANCES[job.dtype]
    settles = not job.machine.is_gpu
    return bench.measure(Cell(job.name, ours, samples, peers, tolerance=tolerance, settles=settles))


def _encoder(bench: Bench) -> Iterator[Result]:
    return (_whole(bench, job) for job in _jobs(bench, _cells(bench.machine)))


def _feed_forward(bench: Bench) -> Iterator[Result]:
    return (_block(bench, job) for job in _jobs(bench, _cells(bench.machine)[:1]))


def _at_least(bound: float, words: str = "") -> Target:
    return Target("every", "speedup", ">=", bound, words)


ROWS = [
    Row(
        "encoder",
        "a whole encoder of all-MiniLM-L6-v2's shape, ms",
        _encoder,
        [_at_least(1.3)],
        [_at_least(1.5, "bfloat16 2048"), _at_least(3, "bfloat16 32"), _at_least(1.05, "float32")],
    ),
    Row(
        "feed-forward",
        "one of its feed-forward blocks, with the norm, ms",
        _feed_forward,
        [_at_least(1.25)],
        [_at_least(1.25)],
    ),
]
