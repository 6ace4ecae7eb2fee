"""The gradient rules of running extremes and sliding windows.

An extreme's gradient goes to one element: among equals, the last that the scan or window took in.
"""

from __future__ import annotations

from typing import Any

from serrate import _core as sr
from serrate import _recording
from serrate._autograd.call import Array, Call, Rule, widened

_SUM, _MEAN, _MAX, _MIN = range(4)  # RollingOp, in csrc/include/serrate/scans.hpp.
_ANY, _COMPLETE = 0, 2  # Of Coverage, in csrc/ops/indexing/gather.hpp.


def _flat_index(x: Any) -> Any:
    return sr._positions_along(x, (1 << x.ndim) - 1)


def _compared(call: Call) -> Any:
    """The input, rounded to its dtype even if it is fused with the op that makes it."""
    x = _recording.stop_gradient(call.inputs[0])
    return sr.astype(x, sr.float64 if x.dtype == sr.float64 else sr.float32, copy=False)


def _running_extreme(sign: int, call: Call, g: Array) -> Any:
    axis, reverse = call.attrs.axis, call.attrs.reverse
    x = _compared(call) * sign
    leads = (x == sr.cumulative_max(x, axis, reverse=reverse)) | sr.isnan(x)
    if reverse:
        winners = sr.cumulative_min(sr.where(leads, _flat_index(x), 2**62), axis, reverse=True)
    else:
        winners = sr.cumulative_max(sr.where(leads, _flat_index(x), -1), axis)
    return _recording.scatter(widened(g), winners, x, x.ndim, _ANY)


def _window_winners(x: Any, size: int, axis: int) -> Any:
    """The flat index of each window's maximum. Ranks are distinct, so the highest one names it."""
    by_rank = sr.take_along_axis(_flat_index(x), sr.argsort(x, axis=axis), axis=axis)
    ranks = _recording.scatter(sr._positions_along(x, 1 << axis), by_rank, x, x.ndim, _COMPLETE)
    return sr.take_along_axis(by_rank, sr.rolling(ranks, size, "max", axis=axis), axis=axis)


def _rolling(call: Call, g: Array, i: int) -> Any:
    (x, size), axis, op = call.inputs, call.attrs.axis, call.attrs.op
    g = widened(g)
    if op in (_MAX, _MIN):
        keys = _compared(call) if op == _MAX else -_compared(call)
        return _recording.scatter(g, _window_winners(keys, size, axis), x, x.ndim, _ANY)
    if op == _MEAN:
        rows = sr.minimum(sr._positions_along(x, 1 << axis) + 1, size)
        g = g / _recording.converted(rows, g.dtype)
    return sr.flip(sr.rolling(sr.flip(g, axis=axis), size, "sum", axis=axis), axis=axis)


RULES = {
    "cumulative_max": Rule(lambda call, g, i: _running_extreme(1, call, g)),
    "cumulative_min": Rule(lambda call, g, i: _running_extreme(-1, call, g)),
    "rolling": Rule(_rolling),
}
