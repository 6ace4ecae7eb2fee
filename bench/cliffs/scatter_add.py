"""The rows for sums by unsorted ids, and for the gradient of a few bags from a large table."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import serrate as sr
from bench.batches import normal_values
from bench.libraries import load, place
from bench.machine import Machine
from bench.report import Row, Target
from bench.timing import SERRATE, Bench, Call, Cell, Result, Way

GROUPS = (100, 10**4, 10**6)
MAX_ROWS = 10**7
BAGS, BAG_LENGTH, TABLE_ROWS, TABLE_WIDTH = 32, 100, 10**6, 64


def _grouped_sum(x: sr.Tensor, ids: sr.Tensor, like: sr.Tensor) -> Any:
    return sr.sum(sr.group_by(ids, len(like)).group(x), axis=1)


def _bincount(x: sr.Tensor, ids: sr.Tensor, like: sr.Tensor) -> Any:
    return sr.bincount(ids, len(like), weights=x)


def _gather_gradient(x: sr.Tensor, ids: sr.Tensor, like: sr.Tensor) -> Any:
    return sr.grad(lambda table: sr.sum(table[ids] * x))(like)


_FORMS: dict[str, Callable[..., Any]] = {
    "eager": _grouped_sum,
    "fused": sr.fuse(_grouped_sum),
    "bincount": _bincount,
    "gradient": sr.fuse(_gather_gradient),
}


def _index_add(x: Any, ids: Any, count: int, deterministic: bool) -> Any:
    torch = load("torch")
    torch.use_deterministic_algorithms(deterministic)
    try:
        return x.new_zeros(count).index_add_(0, ids, x)
    finally:
        torch.use_deterministic_algorithms(False)


def _sum_cell(machine: Machine, form: str, x: NDArray[Any], ids: NDArray[Any], count: int) -> Cell:
    def with_serrate() -> Call:
        given = (place(SERRATE, each, machine) for each in (x, ids, np.zeros(count, np.float32)))
        return functools.partial(_FORMS[form], *given)

    def with_torch(deterministic: bool) -> Call:
        values, index = (place("torch", each, machine) for each in (x, ids))
        return functools.partial(_index_add, values, index, count, deterministic)

    peers = [Way("index_add_", functools.partial(with_torch, False))]
    rival = None
    if not machine.is_gpu:
        peers.append(Way("bincount", lambda: functools.partial(np.bincount, ids, x, count)))
    else:
        rival = Way("deterministic", functools.partial(with_torch, True))
    samples = [(np.s_[:], np.bincount(ids, x, count))]
    return Cell(f"{form} {count}", with_serrate, samples, peers, loop=rival)


def _sum_rows(bench: Bench) -> Iterator[Result]:
    x = normal_values(min(bench.machine.elements, MAX_ROWS))
    for count in GROUPS:
        ids = np.random.default_rng(count).integers(0, count, len(x))
        for form in _FORMS:
            if bench.wants(f"{form} {count}"):
                yield bench.measure(_sum_cell(bench.machine, form, x, ids, count))


def _bag_loss(table: sr.Tensor, ids: sr.Ragged, weights: sr.Tensor) -> Any:
    return sr.sum(sr.sum(sr.take(table, ids, axis=0), axis=1) * weights)


def _bag_cell(machine: Machine, form: str) -> Cell:
    table = np.zeros((min(TABLE_ROWS, machine.elements // 16), TABLE_WIDTH), np.float32)
    ids = np.random.default_rng(3).integers(0, len(table), (BAGS, BAG_LENGTH))
    weights = normal_values(BAGS * TABLE_WIDTH).reshape(BAGS, TABLE_WIDTH)

    def with_serrate() -> Call:
        lengths = place(SERRATE, np.full(BAGS, BAG_LENGTH), machine)
        bags = sr.Ragged(place(SERRATE, ids.ravel(), machine), sr.Segments.from_lengths(lengths))
        gradient = sr.fuse(sr.grad(_bag_loss)) if form == "fused" else sr.grad(_bag_loss)
        placed = place(SERRATE, table, machine), bags, place(SERRATE, weights, machine)
        return functools.partial(gradient, *placed)

    def with_torch() -> Call:
        torch = load("torch")
        source, bags, scale = (place("torch", each, machine) for each in (table, ids, weights))
        source.requires_grad_()

        def gradient() -> Any:
            with torch.enable_grad():
                sums = torch.nn.functional.embedding_bag(bags, source, mode="sum")
                return torch.autograd.grad((sums * scale).sum(), source)[0]

        return gradient

    rows = [0, *ids[:4, 0]]
    samples = [
        (np.s_[i : i + 1], (ids == i).sum(axis=1)[None].astype(float) @ weights) for i in rows
    ]
    return Cell(form, with_serrate, samples, [Way("embedding_bag", with_torch)])


def _bag_rows(bench: Bench) -> Iterator[Result]:
    for form in ("eager", "fused"):
        if bench.wants(form):
            yield bench.measure(_bag_cell(bench.machine, form))


ROWS = [
    Row(
        "scatter-add",
        "sums of up to 10^7 values by unsorted ids, ms",
        _sum_rows,
        [Target("every", "speedup", ">=", 1)],
        [Target("every", "speedup", ">=", 0.4), Target("every", "vs deterministic", ">=", 1)],
    ),
    Row(
        "bag-gradient",
        "the dense gradient of 32 bags from a 10^6 by 64 table, ms",
        _bag_rows,
        [Target("every", "speedup", ">=", 1)],
        [Target("every", "speedup", ">=", 0.9)],
    ),
]
