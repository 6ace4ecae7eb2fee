"""Item assignment and +=, which should cost what they write and not what they write into."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from bench.batches import normal_values
from bench.libraries import place
from bench.machine import Machine
from bench.ragged import Array
from bench.report import Row, Target
from bench.timing import SERRATE, Bench, Call, Cell, Result, Way, in_microseconds

WIDTH = 64
OVER_PEER = "over peer"
Write = Callable[..., Any]  # Takes the target first, and returns it.


def _assign(x: Any, key: Any, values: Any = 0) -> Any:
    x[key] = values
    return x


def _assign_columns(x: Any, ids: Any, values: Any) -> Any:
    return _assign(x, (slice(None), ids), values)


def _add_at(x: Any, ids: Any, values: Any) -> Any:
    x[ids] += values
    return x


def _add(x: Any, y: Any) -> Any:
    x += y
    return x


def _cell(name: str, machine: Machine, write: Write, arrays: Sequence[Array], calls: int) -> Cell:
    def prepare(library: str) -> Call:
        return functools.partial(write, *(place(library, each.copy(), machine) for each in arrays))

    def with_numpy() -> Call:
        return functools.partial(write, *(each.copy() for each in arrays))

    # PyTorch lets any duplicate win.
    peers = [Way("torch", functools.partial(prepare, "torch"), checked=False)]
    if not machine.is_gpu:
        peers.append(Way("numpy", with_numpy))
    samples = [(np.s_[...], with_numpy()())]
    return Cell(name, functools.partial(prepare, SERRATE), samples, peers, calls=calls)


def _targets(machine: Machine) -> tuple[Array, Array]:
    rows = min(200_000, machine.elements // WIDTH)
    vector = normal_values(min(10**7, machine.elements))
    return vector, normal_values(rows * WIDTH).reshape(rows, WIDTH)


def _small_rows(bench: Bench) -> Iterator[Result]:
    (x, table), rng = _targets(bench.machine), np.random.default_rng(0)
    cases: list[tuple[str, Write, list[Array]]] = [
        ("x[ids] = v", _assign, [x, rng.integers(0, len(x), 4), x[:4]]),
        ("table[ids] += v", _add_at, [table, rng.integers(0, len(table), 32), table[:32]]),
    ]
    for name, write, arrays in cases:
        for result in in_microseconds(_cell(name, bench.machine, write, arrays, 100), bench):
            own, *others = result.values.values()
            peers = [time for time in others if time is not None]
            result.ratios[OVER_PEER] = own - min(peers) if own and peers else None
            yield result


def _large_rows(bench: Bench) -> Iterator[Result]:
    (x, table), rng = _targets(bench.machine), np.random.default_rng(0)
    many, rows = len(x) // 10, len(table) // 4
    cases: list[tuple[str, Write, list[Array]]] = [
        ("x[mask] = 0, half", _assign, [x, x > 0]),
        ("x[mask] = 0, sparse", _assign, [x, x > 3]),
        ("table[mask] = 0", _assign, [table, table[:, 0] > 1]),
        ("x[ids] = v, many", _assign, [x, rng.integers(0, len(x), many), x[:many]]),
        ("table[ids] = v", _assign, [table, rng.integers(0, len(table), rows), table[:rows]]),
        ("table[:, ids] = v", _assign_columns, [table, rng.permutation(WIDTH)[:8], table[:, :8]]),
        ("x += y", _add, [x, x]),
    ]
    for name, write, arrays in cases:
        if bench.wants(name):
            yield bench.measure(_cell(name, bench.machine, write, arrays, 1))


_NEAR = [Target("every", OVER_PEER, "<=", 20)]
_NO_CLIFF = [Target("every", "speedup", ">=", 0.8)]

ROWS = [
    Row("small-writes", "a few items of a large array assigned, us", _small_rows, _NEAR, _NEAR),
    Row(
        "writes", "assignment by masks and many ids, and +=, ms", _large_rows, _NO_CLIFF, _NO_CLIFF
    ),
]
