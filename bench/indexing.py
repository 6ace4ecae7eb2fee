"""The rows for an embedding bag, a scan and a sort."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import serrate as sr
from bench import ragged_peers as peers
from bench.batches import DISTRIBUTIONS, Batch, batches, normal_values
from bench.libraries import load, place
from bench.ragged import Array, row_samples
from bench.report import NEAR_CUDA, Row, Target
from bench.timing import SERRATE, Bench, Call, Cell, Result, Way

TABLE_ROWS, TABLE_WIDTH = 10**6, 64
DECAY = 0.95


@sr.fuse
def _bag(table: sr.Tensor, ids: sr.Ragged, weights: sr.Ragged) -> Any:
    return sr.sum(sr.take(table, ids, axis=0) * weights[..., None], axis=1)


def _bag_cell(batch: Batch, table: Array, placed_table: Callable[[str], Any]) -> Cell:
    machine, weights = batch.machine, normal_values(batch.rows)
    ids = np.random.default_rng(2).integers(0, len(table), batch.rows)

    def with_serrate() -> Call:
        both = (
            sr.Ragged(place(SERRATE, x, machine), batch.ragged.segments) for x in (ids, weights)
        )
        return functools.partial(_bag, placed_table(SERRATE), *both)

    def with_torch() -> Call:
        return functools.partial(
            load("torch").nn.functional.embedding_bag,
            place("torch", ids, machine),
            placed_table("torch"),
            batch.placed("torch", "offsets")[:-1],
            mode="sum",
            per_sample_weights=place("torch", weights, machine),
        )

    def expected(segment: int) -> Array:
        rows = slice(*batch.offsets[segment : segment + 2])
        return np.asarray(weights[rows].astype(np.float64) @ table[ids[rows]])

    samples = [
        (np.s_[each.start : each.stop, ...], np.stack([expected(i) for i in each]))
        for each in batch.windows()
    ]
    moved = batch.bytes + ids.nbytes + weights.nbytes + batch.count * batch.row_bytes
    return Cell(batch.name, with_serrate, samples, [Way("embedding_bag", with_torch)], (), moved)


def _bag_rows(bench: Bench) -> Iterator[Result]:
    table = normal_values(TABLE_ROWS * TABLE_WIDTH).reshape(TABLE_ROWS, TABLE_WIDTH)
    placed_table = functools.cache(lambda library: place(library, table, bench.machine))
    for distribution in DISTRIBUTIONS:
        if bench.wants(f"{distribution} {TABLE_WIDTH}"):
            batch = Batch(bench.machine, distribution, TABLE_WIDTH)
            yield bench.measure(_bag_cell(batch, table, placed_table))


def discounted(segment: Array, decay: float = DECAY) -> Array:
    """Each row plus `decay` times the result for the row after it."""
    sums = segment.copy()
    for t in reversed(range(len(sums) - 1)):
        sums[t] += decay * sums[t + 1]
    return sums


def loop_over_time(steps: Any, decay: float = DECAY) -> Any:
    """`discounted` for a PyTorch tensor with time on its first axis."""
    torch = load("torch")
    sums = torch.empty_like(steps)
    sums[-1] = steps[-1]
    for t in reversed(range(len(steps) - 1)):
        torch.add(steps[t], sums[t + 1], alpha=decay, out=sums[t])
    return sums


def _padded_loop(batch: Batch) -> Call:
    return functools.partial(loop_over_time, peers.padded(batch).transpose(0, 1).contiguous())


def _padded_sort(batch: Batch) -> Call:
    return functools.partial(load("torch").sort, peers.padded(batch, fill=np.inf))


def _scan_rows(bench: Bench) -> Iterator[Result]:
    for batch in batches(bench, ["text"]):
        scan = functools.partial(sr.linear_scan, batch.ragged, DECAY, axis=1, reverse=True)
        rival = Way("padded loop", functools.partial(_padded_loop, batch), checked=False)
        samples, moved = row_samples(batch, discounted), batch.bytes + batch.rows * batch.row_bytes
        yield bench.measure(Cell(batch.name, _values_of(scan), samples, [rival], (), moved))


def _sort_rows(bench: Bench) -> Iterator[Result]:
    if bench.wants("text 1"):
        batch = Batch(bench.machine, "text", 1)
        sort = functools.partial(sr.sort, batch.ragged, axis=1)
        rival = Way("padded sort", functools.partial(_padded_sort, batch), checked=False)
        yield bench.measure(
            Cell(batch.name, _values_of(sort), row_samples(batch, np.sort), [rival])
        )


def _values_of(call: Call) -> Callable[[], Call]:
    return lambda: lambda: call().values


_SCAN_TARGETS = [Target("every", "speedup", ">=", 10), Target("every", "x floor", "<=", 3)]
_SORT_TARGETS = [Target("every", "speedup", ">=", 2)]

ROWS = [
    Row(
        "bag",
        "weighted embedding bags from a 10^6 by 64 table, ms",
        _bag_rows,
        [Target("every", "speedup", ">=", 0.9)],
        [Target("every", "speedup", ">=", 1)],
        NEAR_CUDA,
    ),
    Row("scan", "linear_scan in reverse, ms", _scan_rows, _SCAN_TARGETS, _SCAN_TARGETS, NEAR_CUDA),
    Row("sort", "sort of each segment, ms", _sort_rows, _SORT_TARGETS, _SORT_TARGETS, NEAR_CUDA),
]
