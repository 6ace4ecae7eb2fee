"""The gradient rules of gathers, joins and scans.

Every op that picks rows, other than a recorded `sort` and the CPU's `unique_values` of segments, is
on a tape as a gather or a scatter.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from serrate import _core as sr
from serrate import _recording
from serrate._autograd.call import Array, Call, Rule, widened

_ANY, _DISTINCT = 0, 1  # Of Coverage, in csrc/ops/indexing/gather.hpp.


def _gather(call: Call, g: Array, i: int) -> Any:
    table, ids = call.inputs
    return _recording.scatter(g, ids, table, call.attrs.leading, call.attrs.coverage)


def scatter_all(gathers: Sequence[tuple[Call, Any]]) -> Iterator[Any]:
    """The gradient of several gathers from one source, as a scatter for each shape of row."""
    by_leading: dict[int, list[tuple[Any, Any]]] = {}
    for call, g in gathers:
        table, ids = call.inputs
        if isinstance(ids, sr.Ragged):
            ids, g = ids.flat_values, g.flat_values
        if ids.ndim != 1:
            ids = sr.reshape(ids, (-1,))
            like = _recording.gather(_recording.stop_gradient(table), ids, call.attrs.leading, _ANY)
            g = _recording.reshape_like(g, like)
        by_leading.setdefault(call.attrs.leading, []).append((g, ids))
    for leading, parts in by_leading.items():
        rows, ids = map(sr.concat, zip(*parts, strict=True))
        yield _recording.scatter(widened(rows), ids, table, leading, _ANY)


def _scatter(call: Call, g: Array, i: int) -> Any:
    leading, coverage = call.attrs.leading, call.attrs.coverage
    is_one_of_several = len(call.inputs) > 3
    return _recording.gather(
        g, call.inputs[i + 1], leading, _DISTINCT if is_one_of_several else coverage
    )


def _sort(call: Call, g: Array, i: int) -> Any:
    """Each element's gradient goes back to the flat index that it came from."""
    x: Any = call.inputs[0]
    axis, is_ragged = call.attrs.axis, isinstance(x, sr.Ragged)
    rows = x.flat_values if is_ragged else x
    elements = sr.reshape(rows, (-1,))
    indices = sr.cumulative_sum(sr.ones_like(elements, dtype=sr.int64)) - 1
    indices = _recording.reshape_like(indices, rows)
    order = sr.argsort(x, axis=axis, descending=call.attrs.descending)
    indices = x.with_flat_values(indices) if is_ragged else indices
    sources = sr.take_along_axis(indices, order, axis=axis)
    back = _recording.reshape_like(_recording.scatter(g, sources, elements, 1, _DISTINCT), rows)
    return x.with_flat_values(back) if is_ragged else back


def _unique_values(call: Call, g: Any, i: int) -> Any:
    """Each value's gradient goes back to its first occurrence in its segment."""
    x: Any = call.inputs[0]
    rows = x.with_values(sr.cumulative_sum(sr.ones_like(x.values, dtype=sr.int64)) - 1)
    order = sr.argsort(x)
    ordered = sr.take_along_axis(_recording.stop_gradient(x), order)
    is_first = ordered != sr.shift(ordered, 1, 1, fill=math.nan)
    sources = sr.take_along_axis(rows, order).values[is_first.values]
    return x.with_values(_recording.scatter(g.values, sources, x.values, 1, _DISTINCT))


def _parts(call: Call, g: Array) -> Any:
    return _recording.parts_of_concat(g, call.inputs, call.attrs.axis)


def _concat_part(call: Call, g: Array, i: int) -> Any:
    axis, index = call.attrs.axis, call.attrs.part
    parts = enumerate(call.inputs[1:])
    return sr.concat([g if k == index else sr.zeros_like(x, dtype=g.dtype) for k, x in parts], axis)


def _shift(call: Call, g: Array, i: int) -> Any:
    return sr.shift(g, -call.inputs[1], call.attrs.axis)


def _roll(call: Call, g: Array, i: int) -> Any:
    return sr.roll(g, -call.inputs[1], axis=call.attrs.axis)


class _Scan:
    """The direction of one call."""

    def __init__(self, call: Call) -> None:
        self._axis, self._reverse = call.attrs.axis, call.attrs.reverse

    def previous(self, x: Any, fill: float = 0) -> Any:
        return sr.shift(x, -1 if self._reverse else 1, self._axis, fill=fill)

    def following(self, x: Any, fill: float = 0) -> Any:
        return sr.shift(x, 1 if self._reverse else -1, self._axis, fill=fill)

    def forward(self, x: Any, decay: Any) -> Any:
        return sr.linear_scan(x, decay, self._axis, reverse=self._reverse)

    def back(self, g: Array, decay: Any) -> Any:
        """What reaches each row from the later ones, when each step multiplies by `decay`."""
        return sr.linear_scan(widened(g), decay, self._axis, reverse=not self._reverse)


def _cumulative_sum(call: Call, g: Array, i: int) -> Any:
    return sr.cumulative_sum(widened(g), call.attrs.axis, reverse=not call.attrs.reverse)


def _cumulative_prod(call: Call, g: Array, i: int) -> Any:
    """It divides by nothing, so it is exact at zeros."""
    scan = _Scan(call)
    return scan.previous(call.result, fill=1) * scan.back(g, scan.following(call.inputs[0]))


def _linear_scan(call: Call, g: Array, i: int) -> Any:
    scan, decay = _Scan(call), call.inputs[1]
    if hasattr(decay, "ndim"):
        decay = scan.following(_recording.broadcast_like(decay, g))
    reached = scan.back(g, decay)
    return reached if i == 0 else reached * scan.previous(call.result)


def _logcumsumexp(call: Call, g: Array, i: int) -> Any:
    """The result is too coarse to divide by, so it only sets the scale of sums taken afresh."""
    scan, x, y = _Scan(call), widened(call.inputs[0]), call.result
    if y.dtype != x.dtype:  # Rounded to a half type, it could be off by enough to overflow.
        y = sr.logcumsumexp(x, call.attrs.axis, reverse=call.attrs.reverse)
    whole = sr.floor(_recording.stop_gradient(y))
    is_flat = whole == -math.inf  # All so far is -inf, which has no gradient.
    scale = sr.where(is_flat, 0, whole)
    weights, decay = sr.exp(x - scale), sr.exp(scan.previous(whole, fill=-math.inf) - scale)
    sums = sr.where(is_flat, 1, scan.forward(weights, decay))
    return weights * scan.back(g / sums, scan.following(decay))


RULES = {
    "gather": Rule(_gather, reads_values=False),
    "scatter": Rule(_scatter, reads_values=False),
    "sort": Rule(_sort),
    "unique_values": Rule(_unique_values),
    "concat": Rule(lambda call, parts, i: parts[i], reads_values=False, prepare=_parts),
    "concat_part": Rule(_concat_part, reads_values=False),
    "shift": Rule(_shift, reads_values=False),
    "roll": Rule(_roll, reads_values=False),
    "cumulative_sum": Rule(_cumulative_sum, reads_values=False),
    "cumulative_prod": Rule(_cumulative_prod),
    "linear_scan": Rule(_linear_scan, broadcasts=True),
    "logcumsumexp": Rule(_logcumsumexp),
}
