"""The ragged rows: sum, softmax, spread, pack, unpack, and variations on them."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import serrate as sr
from bench import ragged_peers as peers
from bench.batches import DISTRIBUTIONS, Batch, batches
from bench.columnar_peers import Workload, columnar_peers
from bench.loops import loop_way
from bench.machine import Cpu
from bench.memory import serrate_peak
from bench.report import NEAR_CUDA, Row, Target
from bench.timing import FLOOR, SERRATE, Bench, Call, Cell, Result, Sample, Way, ratio
from serrate import steps

Array = NDArray[Any]
Reference = Callable[[Array], Array]  # What one segment should give, in float64.

SPREAD = sr.pipeline(("x", steps.mean, "m"), (("x", "m"), steps.residuals), steps.square, steps.sum)
ALLOCATE = "allocate and fill"


def softmax_reference(segment: Array) -> Array:
    weights: Array = np.exp(segment - segment.max(axis=0, initial=-np.inf))
    weights /= weights.sum(axis=0)
    return weights


def _spread_reference(segment: Array) -> Array:
    residuals = segment - segment.sum(axis=0) / max(len(segment), 1)
    return np.asarray(np.square(residuals).sum(axis=0))


def _segment_samples(batch: Batch, reference: Reference) -> list[Sample]:
    """For a result with an entry per segment."""
    return [
        (np.s_[ids.start : ids.stop, ...], np.stack([reference(batch.segment(i)) for i in ids]))
        for ids in batch.windows()
    ]


@functools.lru_cache(maxsize=6)  # A row's cells. More would keep a sweep's batches on the device.
def row_samples(batch: Batch, reference: Reference) -> list[Sample]:
    """For a result with an entry per row. A huge segment is compared on its first rows."""
    samples = []
    for ids in batch.windows():
        limit, start = 2**18 // batch.width, int(batch.offsets[ids.start])
        rows = np.concatenate([reference(batch.segment(i))[:limit] for i in ids])[:limit]
        samples.append((np.s_[start : start + len(rows), ...], rows))
    return samples


def _softmax(r: sr.Ragged) -> Call:
    return lambda: sr.softmax(r, axis=1).values


def _calls(batch: Batch) -> int:
    """Enough to time, and to be past the cold caches that another way leaves."""
    return min(100, max(1, batch.machine.elements // (4 * batch.rows * batch.width)))


def sum_cell(batch: Batch) -> Cell:
    return Cell(
        batch.name,
        lambda: functools.partial(sr.sum, batch.ragged, axis=1),
        _segment_samples(batch, lambda segment: segment.sum(axis=0)),
        peers.sum_peers(batch),
        loop=loop_way(batch, "sum"),
        calls=_calls(batch),
        floor_bytes=batch.bytes + batch.count * batch.row_bytes,
    )


def softmax_cell(batch: Batch) -> Cell:
    return Cell(
        batch.name,
        lambda: _softmax(batch.ragged),
        row_samples(batch, softmax_reference),
        peers.chain_peers(batch, peers.softmax_formula),
        loop=loop_way(batch, "softmax"),
        calls=_calls(batch),
        floor_bytes=batch.bytes + batch.rows * batch.row_bytes,
    )


def _spread_cell(batch: Batch) -> Cell:
    return Cell(
        batch.name,
        lambda: functools.partial(SPREAD, batch.ragged),
        _segment_samples(batch, _spread_reference),
        peers.chain_peers(batch, peers.spread_formula),
        loop=loop_way(batch, "spread"),
        calls=_calls(batch),
        floor_bytes=batch.bytes + batch.count * batch.row_bytes,
    )


def _allocation(batch: Batch, elements: int) -> list[Way]:
    if not isinstance(batch.machine, Cpu):
        return []
    call = functools.partial(batch.machine.allocate_and_fill, elements)
    return [Way(ALLOCATE, lambda: call, checked=False)]


def _pack_cell(batch: Batch) -> Cell:
    def pad(segment: Array) -> Array:
        padding = np.zeros((batch.max_length - len(segment), *batch.trailing))
        return np.concatenate([segment, padding])

    return Cell(
        batch.name,
        lambda: functools.partial(sr.pack_segments, batch.ragged.values, batch.ragged.segments),
        _segment_samples(batch, pad),
        peers.pack_peers(batch),
        _allocation(batch, batch.padded_elements),
        floor_bytes=batch.bytes + 4 * batch.padded_elements,
        tolerance=0,
    )


def _lines_holding_rows(batch: Batch) -> int:
    """The lines or sectors of the padded tensor that hold more than padding."""
    line, occupied = batch.machine.line_bytes, np.flatnonzero(batch.lengths)
    starts = occupied * (batch.max_length * batch.row_bytes)
    ends = starts + batch.lengths[occupied] * batch.row_bytes
    return int(((ends - 1) // line - starts // line + 1).sum())


def _unpack_cell(batch: Batch) -> Cell:
    def prepare() -> Call:
        padded, segments = batch.ragged.to_padded(), batch.ragged.segments
        return lambda: sr.unpack_segments(padded, segments)

    return Cell(
        batch.name,
        prepare,
        row_samples(batch, np.asarray),
        peers.unpack_peers(batch),
        _allocation(batch, batch.rows * batch.width),
        floor_bytes=batch.bytes + _lines_holding_rows(batch) * batch.machine.line_bytes,
        tolerance=0,
    )


def _against_peers(
    make_cell: Callable[[Batch], Cell], workload: Workload, bench: Bench
) -> Iterator[Result]:
    for batch in batches(bench):
        cell = make_cell(batch)
        every_peer = [*cell.peers, *columnar_peers(batch, workload)]
        yield bench.measure(dataclasses.replace(cell, peers=every_peer))


def _against_floor(cell: Callable[[Batch], Cell], bench: Bench) -> Iterator[Result]:
    for batch in batches(bench, DISTRIBUTIONS[:2]):
        result = bench.measure(cell(batch))
        if ALLOCATE in result.values:
            limit = max(result.values[ALLOCATE] or 0, result.values[FLOOR] or 0)
            result.ratios["x floor or fill"] = ratio(result.values[SERRATE], limit)
        yield result


def _against_softmax(
    variant: Callable[[Batch], Call], baseline: str, tolerance: float, bench: Bench
) -> Iterator[Result]:
    for batch in batches(bench):
        plain = softmax_cell(batch)
        cell = dataclasses.replace(
            plain,
            serrate=functools.partial(variant, batch),
            peers=(),
            loop=None,
            baselines=[Way(baseline, plain.serrate)],
            floor_bytes=0,
            tolerance=tolerance,
        )
        result = bench.measure(cell)
        result.ratios[f"x {baseline}"] = ratio(result.values[SERRATE], result.values[baseline])
        yield result


def _with_new_segments(batch: Batch) -> Call:
    values, lengths = batch.ragged.values, batch.placed("serrate", "lengths")
    return lambda: sr.softmax(sr.Ragged.from_lengths(values, lengths), axis=1).values


def _in_bfloat16(batch: Batch) -> Call:
    return _softmax(batch.ragged.astype(sr.bfloat16))


def _extra_memory(bench: Bench) -> Iterator[Result]:
    @sr.fuse
    def attend(r: sr.Ragged) -> tuple[sr.Ragged, Any]:
        weights = sr.softmax((r - sr.mean(r, axis=1, keepdims=True)) * 0.5, axis=1)
        return weights, sr.sum(weights * r, axis=1)

    for batch in batches(bench):
        # New segments, so that the schedule built for them counts.
        r = sr.Ragged.from_lengths(batch.ragged.values, batch.placed("serrate", "lengths"))
        used = serrate_peak(functools.partial(attend, r), bench.machine)
        outputs = (batch.rows + batch.count) * batch.row_bytes
        allowed = outputs + 0.1 * batch.rows * batch.row_bytes + 16 * batch.count
        megabytes = {SERRATE: used / 1e6, "outputs": outputs / 1e6, "allowed": allowed / 1e6}
        yield Result(batch.name, {**megabytes}, {"x allowed": used / allowed})


def _speedups(mean: float, every: float) -> list[Target]:
    return [Target("mean", "speedup", ">=", mean), Target("every", "speedup", ">=", every)]


def _at_most(column: str, bound: float, word: str = "") -> list[Target]:
    return [Target("every", column, "<=", bound, word)]


_GPU_CHAIN_TARGETS = _speedups(5, 2) + _at_most("x floor", 3), NEAR_CUDA
_COPY_TARGETS = _at_most("x floor or fill", 1.5), _at_most("x floor", 1.25), NEAR_CUDA

ROWS = [
    Row(
        "sum",
        "sum of each segment, ms",
        functools.partial(_against_peers, sum_cell, "sum"),
        _speedups(1.5, 0.9),
        _speedups(2.5, 0.95),
        NEAR_CUDA,
    ),
    Row(
        "softmax",
        "softmax of each segment, ms",
        functools.partial(_against_peers, softmax_cell, "softmax"),
        _speedups(8, 3),
        *_GPU_CHAIN_TARGETS,
    ),
    Row(
        "spread",
        "the mean, residuals, square, sum pipeline, ms",
        functools.partial(_against_peers, _spread_cell, "spread"),
        [*_speedups(7, 3), Target("mean", "vs loop", ">=", 1)],
        *_GPU_CHAIN_TARGETS,
    ),
    Row("pack", "pack_segments, ms", functools.partial(_against_floor, _pack_cell), *_COPY_TARGETS),
    Row(
        "unpack",
        "unpack_segments, ms",
        functools.partial(_against_floor, _unpack_cell),
        *_COPY_TARGETS,
    ),
    Row(
        "new-segments",
        "softmax with a new Segments on every call, ms",
        functools.partial(_against_softmax, _with_new_segments, "reused", 1e-4),
        _at_most("x reused", 1.5),
        _at_most("x reused", 1.5),
        NEAR_CUDA,
    ),
    Row(
        "bfloat16",
        "softmax in bfloat16, ms",
        functools.partial(_against_softmax, _in_bfloat16, "float32", 3e-2),
        _at_most("x float32", 1.15),
        _at_most("x float32", 0.75, word="128"),
        NEAR_CUDA,
    ),
    Row(
        "memory",
        "extra memory of a fused chain, MB",
        _extra_memory,
        _at_most("x allowed", 1),
        _at_most("x allowed", 1),
        _at_most("x allowed", 1),
    ),
]
