"""Bools and small integers, whose peers work on up to 64 of them in one instruction."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.batches import normal_values
from bench.libraries import load, place
from bench.machine import Machine
from bench.report import Row, Target
from bench.timing import Bench, Call, Cell, Result, Way

COLUMNS = 1024
CHECKED = 16  # Entries along the result's first axis that are compared with NumPy's.

Job = Callable[[Any, Any, Any, Any], Any]  # Of a library, two matrices and a mask.

# `any` and `all` get masks that must be read to the end, since NumPy stops at the answer.
JOBS: list[tuple[str, str, Job]] = [
    ("bool", "and", lambda library, x, y, mask: x & y),
    ("bool", "not", lambda library, x, y, mask: ~x),
    ("bool", "sum", lambda library, x, y, mask: library.sum(x)),
    ("bool", "sum axis0", lambda library, x, y, mask: library.sum(x, axis=0)),
    ("bool", "sum axis1", lambda library, x, y, mask: library.sum(x, axis=1)),
    ("bool", "count_nonzero", lambda library, x, y, mask: library.count_nonzero(x)),
    ("false", "any", lambda library, x, y, mask: library.any(x)),
    ("false", "any axis0", lambda library, x, y, mask: library.any(x, axis=0)),
    ("false", "any axis1", lambda library, x, y, mask: library.any(x, axis=1)),
    ("true", "all", lambda library, x, y, mask: library.all(x)),
    ("uint8", "add", lambda library, x, y, mask: x + y),
    ("uint8", "scale", lambda library, x, y, mask: x * 3),
    ("uint8", "shift", lambda library, x, y, mask: x >> 2),
    ("uint8", "compare", lambda library, x, y, mask: x > 7),
    ("uint8", "where", lambda library, x, y, mask: library.where(mask, x, y)),
    ("uint8", "max", lambda library, x, y, mask: library.max(x)),
    ("int8", "maximum", lambda library, x, y, mask: library.maximum(x, y)),
    ("int16", "add", lambda library, x, y, mask: x + y),
    ("int16", "compare", lambda library, x, y, mask: x < y),
    ("float32", "compare", lambda library, x, y, mask: x > 0),
    ("float32", "where", lambda library, x, y, mask: library.where(mask, x, y)),
]


@functools.lru_cache(maxsize=1)
def _operands(kind: str, elements: int) -> list[NDArray[Any]]:
    normal = normal_values(elements).reshape(-1, COLUMNS)
    x: NDArray[Any]
    if kind in ("false", "true"):
        x = np.full(normal.shape, kind == "true")
    else:
        x = normal > 0 if kind == "bool" else (normal * 20).astype(np.int32).astype(kind)
    return [x, x[::-1].copy(), normal > 0.5]


def _bind(job: Job, kind: str, library: str, machine: Machine) -> Call:
    operands = [place(library, each, machine) for each in _operands(kind, machine.elements)]
    return functools.partial(job, load(library), *operands)


def _narrow(bench: Bench) -> Iterator[Result]:
    machine = bench.machine
    for kind, name, job in JOBS:
        if not bench.wants(f"{kind} {name}"):
            continue
        expected = np.asarray(job(np, *_operands(kind, machine.elements)))
        part = np.s_[:CHECKED, ...] if expected.ndim else np.s_[...]
        peers = [
            Way(library, functools.partial(_bind, job, kind, library, machine), checked=False)
            for library in (["torch"] if machine.is_gpu else ["numpy", "torch"])
        ]
        ours = functools.partial(_bind, job, kind, "serrate", machine)
        samples = [(part, expected[part].astype(np.float64))]
        yield bench.measure(Cell(f"{kind} {name}", ours, samples, peers, tolerance=0))


_TARGETS = [Target("every", "speedup", ">=", 0.8)]

ROWS = [Row("narrow", "bools and small integers, ms", _narrow, _TARGETS, _TARGETS)]
