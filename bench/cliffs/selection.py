"""The rows for top_k."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import serrate as sr
from bench import ragged_peers as peers
from bench.batches import Batch, normal_values
from bench.libraries import load, place
from bench.ragged import Array
from bench.report import Row, Target
from bench.timing import SERRATE, Bench, Call, Cell, Result, Way

K = 10
ROW_LENGTH = 100_000


def _partition(x: Array) -> Any:
    indices = np.argpartition(x, -K, axis=-1)[..., -K:]
    return -np.sort(-np.take_along_axis(x, indices, -1))


def _dense_cell(bench: Bench, name: str, x: Array) -> Cell:
    def with_serrate() -> Call:
        placed = place(SERRATE, x, bench.machine)
        return lambda: sr.top_k(placed, K)[0]

    def with_torch() -> Call:
        placed = place("torch", x, bench.machine)
        return lambda: placed.topk(K).values

    rivals = [Way("torch", with_torch)]
    if not bench.machine.is_gpu:
        rivals.append(Way("numpy", lambda: functools.partial(_partition, x)))
    return Cell(name, with_serrate, [(np.s_[...,], _partition(x))], rivals)


def _text_cell(batch: Batch) -> Cell:
    def with_torch() -> Call:
        return functools.partial(load("torch").topk, peers.padded(batch, fill=-np.inf), K)

    def with_serrate() -> Call:
        ragged = batch.ragged
        return lambda: sr.top_k(ragged, K, axis=1)[0].values

    best = np.concatenate([-np.sort(-batch.segment(i))[:K] for i in batch.windows()[0]])
    rival = Way("torch", with_torch, checked=False)
    return Cell("text", with_serrate, [(np.s_[: len(best),], best)], [rival])


def _top_k_rows(bench: Bench) -> Iterator[Result]:
    elements = bench.machine.elements
    rows, flat = min(64, elements // ROW_LENGTH), min(10**6, elements)
    inputs: dict[str, Callable[[], Array]] = {
        "dense rows": lambda: normal_values(rows * ROW_LENGTH).reshape(rows, ROW_LENGTH),
        "dense flat": lambda: normal_values(flat),
        "dense rising": lambda: np.arange(flat, dtype=np.float32),
    }
    for name, make in inputs.items():
        if bench.wants(name):
            yield bench.measure(_dense_cell(bench, name, make()))
    if bench.wants("text"):
        result = bench.measure(_text_cell(Batch(bench.machine, "text", 1)))
        if bench.with_peers and not bench.machine.is_gpu:
            result.values["numpy"] = None  # A table's cells all have the same columns.
        yield result


_TARGETS = [
    Target("every", "speedup", ">=", 1.5, "dense"),
    Target("every", "speedup", ">=", 6, "text"),
]

ROWS = [Row("top_k", "the top 10 of each row or segment, ms", _top_k_rows, _TARGETS, _TARGETS)]
