"""The row for nearest neighbours in a batch of point clouds."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import serrate as sr
from bench.libraries import load, place
from bench.machine import Machine
from bench.ragged import Array
from bench.report import NEAR_CUDA, Row, Target
from bench.timing import SERRATE, Bench, Call, Cell, Result, Way

CLOUDS, FEWEST, MOST, K = 256, 256, 2048, 16
FAR = 1e6  # Padding lies here, so that it needs no mask.


def _with_serrate(clouds: list[Array], machine: Machine) -> Call:
    points = place(SERRATE, np.concatenate(clouds), machine)
    batch = sr.Ragged.from_lengths(points, [len(each) for each in clouds])
    return lambda: sr.nearest(batch, batch, K)[0].values


def _closest(points: Any) -> Any:
    return load("torch").cdist(points, points).topk(K, largest=False).values


def _looped(clouds: list[Array], machine: Machine) -> Call:
    placed = [place("torch", each, machine) for each in clouds]
    return lambda: [_closest(each) for each in placed]


def _padded(clouds: list[Array], machine: Machine) -> Call:
    padded = np.full((len(clouds), max(map(len, clouds)), 3), FAR, np.float32)
    for row, cloud in zip(padded, clouds, strict=True):
        row[: len(cloud)] = cloud
    # All the pairs take 4 GB, which a CPU does faster a few clouds at a time.
    groups = place("torch", padded, machine).split(len(clouds) if machine.is_gpu else 8)
    return lambda: [_closest(each) for each in groups]


def _nearest_rows(bench: Bench) -> Iterator[Result]:
    machine, name = bench.machine, f"clouds k={K}"
    if not bench.wants(name):
        return
    rng = np.random.default_rng(0)
    lengths = rng.integers(FEWEST, MOST + 1, max(min(CLOUDS, machine.elements >> 16), 1))
    clouds = [rng.standard_normal((n, 3), np.float32) for n in lengths]
    first = clouds[0].astype(np.float64)
    expected = np.sort(((first[:64, None] - first) ** 2).sum(-1), axis=1)[:, :K]

    def squared(groups: list[Any]) -> Any:
        return groups[0].flatten(0, -2).square()

    peers = [
        Way("padded cdist", functools.partial(_padded, clouds, machine), arrange=squared),
        Way("looped cdist", functools.partial(_looped, clouds, machine), arrange=squared),
    ]
    ours = functools.partial(_with_serrate, clouds, machine)
    yield bench.measure(Cell(name, ours, [(np.s_[:64, ...], expected)], peers))


_TARGETS = [Target("every", "speedup", ">=", 4)]

ROWS = [
    Row(
        "nearest",
        f"the {K} nearest in each of {CLOUDS} clouds of {FEWEST} to {MOST:,} points, ms",
        _nearest_rows,
        _TARGETS,
        _TARGETS,
        NEAR_CUDA,
    )
]
