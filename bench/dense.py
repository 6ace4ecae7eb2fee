"""The dense rows: single ops and a fused chain, on matrices of 4096 columns."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.batches import normal_values
from bench.libraries import load, place
from bench.machine import Machine
from bench.report import NEAR_CUDA, Row, Target
from bench.timing import SERRATE, Bench, Call, Cell, Result, Sample, Way, ratio

COLUMNS = 4096
CHECKED = 16  # Rows or columns that are compared with float64.

Job = Callable[[Any, Any, Any], Any]  # Of a library, a normal matrix and a positive one.


@dataclass(frozen=True)
class Op:
    name: str
    job: Job
    matrices_moved: float
    reduces_rows: bool = False


@functools.cache
def _matrices(library: str, machine: Machine) -> tuple[Any, Any]:
    if library != "numpy":
        x, y = _matrices("numpy", machine)
        return place(library, x, machine), place(library, y, machine)
    x = normal_values(machine.elements).reshape(-1, COLUMNS)
    return x, np.abs(x[::-1]) + np.float32(0.5)


def _bind(job: Job, library: str, machine: Machine) -> Call:
    return functools.partial(job, load(library), *_matrices(library, machine))


def _way(job: Job, library: str, machine: Machine) -> Way:
    return Way(library, lambda: _bind(job, library, machine))


def _samples(op: Op, machine: Machine) -> list[Sample]:
    part = np.s_[:, :CHECKED] if op.reduces_rows else np.s_[:CHECKED, :]
    x, y = (matrix[part].astype(np.float64) for matrix in _matrices("numpy", machine))
    return [(np.s_[:CHECKED, ...], op.job(np, x, y))]


def _reduction(name: str, axis: int) -> Op:
    def job(library: Any, x: Any, y: Any) -> Any:
        # torch.max along an axis also finds the indices, which would not be a fair race.
        spelling = "amax" if name == "max" and library.__name__ == "torch" else name
        return getattr(library, spelling)(x, axis=axis)

    return Op(f"{name} axis{axis}", job, 1, reduces_rows=axis == 0)


def _ops(rows: int) -> list[Op]:
    diagonal = min(rows, COLUMNS)
    upper_share = (diagonal * COLUMNS - diagonal * (diagonal - 1) / 2) / (rows * COLUMNS)
    return [
        Op("add", lambda library, x, y: x + y, 3),
        Op("scale", lambda library, x, y: x * 0.5, 2),
        Op("exp", lambda library, x, y: library.exp(x), 2),
        Op("log", lambda library, x, y: library.log(y), 2),
        Op("sin", lambda library, x, y: library.sin(x), 2),
        Op("tanh", lambda library, x, y: library.tanh(x), 2),
        *(_reduction(name, axis) for name in ("sum", "mean", "max", "argmax") for axis in (0, 1)),
        Op("triu", lambda library, x, y: library.triu(x), 1 + upper_share),
    ]


def _cell(op: Op, machine: Machine, serrate: Callable[[], Call], peers: list[Way]) -> Cell:
    moved = int(op.matrices_moved * 4 * machine.elements)
    return Cell(op.name, serrate, _samples(op, machine), peers, floor_bytes=moved)


def _single_ops(bench: Bench) -> Iterator[Result]:
    machine = bench.machine
    for op in _ops(machine.elements // COLUMNS):
        if bench.wants(op.name):
            libraries = ("torch", "cupy" if machine.is_gpu else "numpy")
            peers = [_way(op.job, library, machine) for library in libraries]
            yield bench.measure(_cell(op, machine, _way(op.job, SERRATE, machine).prepare, peers))


def _chain(library: Any, x: Any, y: Any) -> Any:
    gap = library.tanh((x * y + x) * 0.5) - y
    return library.sqrt(gap * gap + 1.0) * x + y


def _numexpr_chain(machine: Machine) -> Call:
    x, y = _matrices("numpy", machine)
    # A literal 0.5 would make numexpr compute in float64.
    names = {"x": x, "y": y, "half": np.float32(0.5), "one": np.float32(1)}
    source = "sqrt((tanh((x * y + x) * half) - y) ** 2 + one) * x + y"
    return functools.partial(load("numexpr").evaluate, source, names)


def _compiled_chain(library: str, compiler: str, machine: Machine) -> Call:
    module = load(library)
    compiled = getattr(module, compiler)(lambda x, y: _chain(module, x, y))
    return functools.partial(compiled, *_matrices(library, machine))


def _fused_chain(bench: Bench) -> Iterator[Result]:
    machine, op = bench.machine, Op("10 ops", _chain, 3)
    if not bench.wants(op.name):
        return
    peers = [
        Way("torch.compile", lambda: _compiled_chain("torch", "compile", machine), compiles=True)
    ]
    if not machine.is_gpu:
        peers += [_way(_chain, "numpy", machine), Way("numexpr", lambda: _numexpr_chain(machine))]
    fused = functools.partial(_compiled_chain, SERRATE, "fuse", machine)
    result = bench.measure(_cell(op, machine, fused, peers))
    if bench.with_peers:
        for way in peers:
            result.ratios[f"vs {way.name}"] = ratio(result.values[way.name], result.values[SERRATE])
    yield result


ROWS = [
    Row(
        "dense",
        "dense ops on 4096 columns, ms",
        _single_ops,
        [Target("mean", "speedup", ">=", 1.5), Target("every", "speedup", ">=", 0.9)],
        [Target("every", "speedup", ">=", 0.9)],
        NEAR_CUDA,
    ),
    Row(
        "chain",
        "a fused chain of 10 dense elementwise ops, ms",
        _fused_chain,
        [
            Target("every", "vs numpy", ">=", 3),
            Target("every", "vs numexpr", ">=", 1),
            Target("every", "vs torch.compile", ">=", 0.7),
        ],
        [Target("every", "vs torch.compile", ">=", 0.95)],
        NEAR_CUDA,
    ),
]
