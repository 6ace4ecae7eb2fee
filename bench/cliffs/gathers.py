"""The rows for small gathers from strided views, and for masks, `tile` and `repeat`."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import serrate as sr
from bench.batches import normal_values
from bench.libraries import load, place
from bench.report import Row, Target
from bench.timing import SERRATE, Bench, Call, Cell, Result, Way

MAX_ELEMENTS = 10**7
WIDTH, IDS, MEAN_LENGTH = 64, 32, 100

# Takes the name of a library and its arrays, and gives the call to time.
Job = Callable[..., Call]


def _cell(bench: Bench, name: str, job: Job, *arrays: NDArray[Any], calls: int = 1) -> Cell:
    def prepare(library: str) -> Call:
        return job(library, *(place(library, each, bench.machine) for each in arrays))

    libraries = ["torch"] if bench.machine.is_gpu else ["numpy", "torch"]
    peers = [Way(each, functools.partial(prepare, each)) for each in libraries]
    samples = [(np.s_[:1000], job("numpy", *arrays)()[:1000])]
    return Cell(name, functools.partial(prepare, SERRATE), samples, peers, calls=calls)


def _from_view(view: Callable[[Any], Any]) -> Job:
    def job(library: str, source: Any, *ids: Any) -> Call:
        return functools.partial(view(source).__getitem__, ids)

    return job


def _targets(library: str, logits: Any, ids: Any) -> Call:
    if library == "torch":
        return functools.partial(load("torch").gather, logits[:, :-1], 2, ids)
    take = sr.take_along_axis if library == SERRATE else np.take_along_axis
    return functools.partial(take, logits[:, :-1], ids, axis=2)


def _first_rows(library: str, values: Any, lengths: Any, starts: Any) -> Call:
    if library != SERRATE:
        return functools.partial(values[:, :8].__getitem__, starts)
    narrow = sr.Ragged.from_lengths(values, lengths)[..., :8]
    return lambda: narrow[:, 0]


def _strided_rows(bench: Bench) -> Iterator[Result]:
    rows = min(bench.machine.elements, MAX_ELEMENTS) // WIDTH // IDS * IDS
    table = normal_values(rows * WIDTH).reshape(rows, WIDTH)
    logits = table.reshape(4, 8, -1)
    rng = np.random.default_rng(0)
    ids, lengths = rng.integers(0, rows, IDS), np.full(IDS, rows // IDS)
    targets = rng.integers(0, logits.shape[2], (4, 7, 1))
    jobs: dict[str, tuple[Any, ...]] = {
        "contiguous": (_from_view(lambda x: x), table, ids),
        "columns": (_from_view(lambda x: x[:, :32]), table, ids),
        "unaligned": (_from_view(lambda x: x[:, 1:33]), table, ids),
        "transposed": (_from_view(lambda x: x.T), table.reshape(WIDTH, rows), ids),
        "pairs": (_from_view(lambda x: x[:, :32]), table, ids, ids % 32),
        "logits": (_targets, logits, targets),
        "ragged": (_first_rows, table, lengths, np.cumsum(lengths) - lengths),
    }
    for name, job in jobs.items():
        if bench.wants(name):
            result = bench.measure(_cell(bench, name, *job, calls=20))
            if speedup := result.ratios.get("speedup"):
                result.ratios["us behind"] = 1e3 * (result.values[SERRATE] or 0) * (1 - speedup)
            yield result


def _nonzero(library: str, mask: Any) -> Call:
    if library == "torch":
        return lambda: mask.nonzero(as_tuple=True)[0]
    nonzero: Callable[[Any], Any] = sr.nonzero if library == SERRATE else np.nonzero
    return lambda: nonzero(mask)[0]


def _select(library: str, x: Any, mask: Any) -> Call:
    return functools.partial(x.__getitem__, mask)


def _select_ragged(library: str, x: Any, mask: Any, offsets: Any) -> Call:
    if library == SERRATE:
        batch = sr.Ragged.from_offsets(x, offsets)
        keep = batch.with_values(mask)
        return lambda: batch[keep].values
    find, search = _nonzero(library, mask), load(library).searchsorted

    def select() -> Any:
        kept = find()
        search(kept, offsets)  # The new offsets.
        return x[kept]

    return select


def _tile(*repetitions: int) -> Job:
    def job(library: str, x: Any) -> Call:
        return functools.partial((sr if library == SERRATE else load(library)).tile, x, repetitions)

    return job


def _repeat(axis: int) -> Job:
    def job(library: str, x: Any, counts: Any = 4) -> Call:
        if library == "torch":
            return functools.partial(x.repeat_interleave, counts, axis)
        return functools.partial(sr.repeat if library == SERRATE else np.repeat, x, counts, axis)

    return job


def _selection_rows(bench: Bench) -> Iterator[Result]:
    size = min(bench.machine.elements, MAX_ELEMENTS) // (4 * WIDTH) * (4 * WIDTH)
    rng = np.random.default_rng(0)
    x, chances = normal_values(size), rng.random(size, np.float32)
    offsets = np.r_[0, np.sort(rng.integers(0, size, size // MEAN_LENGTH)), size]
    quarter = x[: size // 4]
    jobs: dict[str, tuple[Any, ...]] = {}
    for name, mask in (("sparse", chances < 0.001), ("dense", chances < 0.5)):
        jobs[f"nonzero {name}"] = (_nonzero, mask)
        jobs[f"mask {name}"] = (_select, x, mask)
        jobs[f"rows {name}"] = (_select, x.reshape(-1, WIDTH), mask[: size // WIDTH])
        jobs[f"ragged {name}"] = (_select_ragged, x, mask, offsets)
    jobs["tile flat"] = (_tile(4), quarter)
    jobs["tile both"] = (_tile(2, 2), quarter.reshape(-1, WIDTH))
    jobs["repeat flat"] = (_repeat(0), quarter)
    jobs["repeat rows"] = (_repeat(0), quarter.reshape(-1, WIDTH))
    jobs["repeat counts"] = (_repeat(0), quarter, rng.integers(0, 9, len(quarter)))
    for name, job in jobs.items():
        if bench.wants(name):
            yield bench.measure(_cell(bench, name, *job))


_NEAR = [Target("every", "us behind", "<=", 20)]
_LEVEL = [Target("every", "speedup", ">=", 0.8)]

ROWS = [
    Row("strided-gather", "32 ids from a view of 10^7 elements, ms", _strided_rows, _NEAR, _NEAR),
    Row("masks", "nonzero, masks, tile and repeat at 10^7, ms", _selection_rows, _LEVEL, _LEVEL),
]
