"""The rows for flat sorts, sorts of dense rows, and distinct values."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import serrate as sr
from bench.libraries import load, place
from bench.ragged import Array
from bench.report import Row, Target
from bench.timing import SERRATE, Bench, Call, Cell, Result, Way, ratio

Function = Callable[[Any], Any]


def _measure(
    bench: Bench, name: str, x: Array, ours: Function, numpy: Function, torch: Function
) -> Result:
    """With a ratio to each peer, since their targets differ."""

    def on(library: str, function: Function) -> Callable[[], Call]:
        return lambda: functools.partial(function, place(library, x, bench.machine))

    peers = [Way("torch", on("torch", torch))]
    if not bench.machine.is_gpu:
        peers.append(Way("numpy", on("numpy", numpy)))
    samples = [(np.s_[...], np.asarray(numpy(x), np.float64))]
    result = bench.measure(Cell(name, on(SERRATE, ours), samples, peers))
    for way in peers if bench.with_peers else ():
        result.ratios[f"vs {way.name}"] = ratio(result.values[way.name], result.values[SERRATE])
    return result


def _values(bench: Bench, dtype: str) -> Array:
    """About an eighth of them are distinct if they are integers."""
    rng, size = np.random.default_rng(0), bench.machine.elements // 8
    if dtype.startswith("int"):
        return rng.integers(0, size // 8, size).astype(dtype)
    return rng.standard_normal(size).astype(dtype)


def _sort_rows(bench: Bench) -> Iterator[Result]:
    for dtype in ("float32", "float64", "int64"):
        for layout, shape in {"flat": (-1,), "rows": (-1, 1024)}.items():
            if bench.wants(name := f"{layout} {dtype}"):
                x = _values(bench, dtype).reshape(shape)
                yield _measure(bench, name, x, sr.sort, np.sort, lambda t: t.sort().values)


def _argsort_rows(bench: Bench) -> Iterator[Result]:
    stable = functools.partial(np.argsort, kind="stable")
    for dtype in ("float32", "float64", "int64"):
        if bench.wants(dtype):
            x = _values(bench, dtype)
            yield _measure(bench, dtype, x, sr.argsort, stable, lambda t: t.argsort(stable=True))


def _unique_rows(bench: Bench) -> Iterator[Result]:
    for dtype in ("float32", "int64"):
        if bench.wants(name := f"values {dtype}"):
            x = _values(bench, dtype)
            yield _measure(bench, name, x, sr.unique_values, np.unique, lambda t: t.unique())
        if bench.wants(name := f"counts {dtype}"):
            yield _measure(
                bench,
                name,
                _values(bench, dtype),
                lambda x: sr.unique_counts(x).counts,
                lambda x: np.unique(x, return_counts=True)[1],
                lambda x: load("torch").unique(x, return_counts=True)[1],
            )


_ON_CPU = [Target("every", "vs numpy", ">=", 0.6), Target("every", "vs torch", ">=", 1.5)]
_NO_CLIFF = [Target("every", "speedup", ">=", 0.8)]

ROWS = [
    Row("dense-sort", "sort of a vector, and of rows of 1,024, ms", _sort_rows, _ON_CPU, _NO_CLIFF),
    Row("argsort", "stable argsort of a vector, ms", _argsort_rows, _NO_CLIFF, _NO_CLIFF),
    Row("unique", "distinct values of a vector, ms", _unique_rows, _ON_CPU, _NO_CLIFF),
]
