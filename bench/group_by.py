"""The row for sums by arbitrary integer keys."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import serrate as sr
from bench.libraries import load, place
from bench.machine import Machine
from bench.report import Row, Target
from bench.timing import SERRATE, Bench, Call, Cell, Result, Way

GROUPS = (100, 100_000)
MAX_ROWS = 10**6


def _sums_and_keys(x: sr.Tensor, keys: sr.Tensor) -> Any:
    by = sr.group_by(keys)
    return sr.sum(by.group(x), axis=1), by.keys


_FORMS: dict[str, Callable[..., Any]] = {"eager": _sums_and_keys, "fused": sr.fuse(_sums_and_keys)}


def _cell(machine: Machine, form: str, count: int) -> Cell:
    rng = np.random.default_rng(count)
    x = rng.standard_normal(min(machine.elements, MAX_ROWS))
    keys = rng.choice(rng.integers(-(2**62), 2**62, count), len(x))

    def with_serrate() -> Call:
        given = [place(SERRATE, each, machine) for each in (x, keys)]
        return lambda: _FORMS[form](*given)[0]

    def with_polars(engine: str) -> Call:
        """Its groups come in any order, and putting them in ours is not timed."""
        pl = load("polars")
        query = pl.DataFrame({"key": keys, "x": x}).lazy().group_by("key").agg(pl.col("x").sum())
        return functools.partial(query.collect, engine=engine)

    def in_order(frame: Any) -> NDArray[Any]:
        return np.asarray(frame.sort("key")["x"])

    peers = [
        Way(f"polars {engine}", functools.partial(with_polars, engine), arrange=in_order)
        for engine in (() if machine.is_gpu else ("in-memory", "streaming"))
    ]
    samples = [(np.s_[:], np.bincount(np.unique(keys, return_inverse=True)[1], x))]
    return Cell(f"{form} {count}", with_serrate, samples, peers, settles=True)


def _rows(bench: Bench) -> Iterator[Result]:
    for count in GROUPS:
        for form in _FORMS:
            if bench.wants(f"{form} {count}"):
                yield bench.measure(_cell(bench.machine, form, count))


ROWS = [
    Row(
        "group-by",
        "sums of up to 10^6 float64 by arbitrary int64 keys, ms",
        _rows,
        [Target("every", "speedup", ">=", 1)],
        [],
    )
]
