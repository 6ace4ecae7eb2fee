"""The gradient rules of reductions and softmax.

What `where=` leaves out is replaced before any arithmetic, so a NaN there reaches no gradient, at
any order.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from serrate import _core as sr
from serrate import _recording
from serrate._autograd.call import Array, Call, Rule, fused, widened
from serrate._dtypes import HALVES
from serrate._tracing.regions import axes_in


class _Reduction:
    """One call's operands, in the accumulator's dtype. Reduced values keep their axes."""

    def __init__(self, call: Call, g: Array) -> None:
        self.axis_set, keepdims = call.attrs.axes, call.attrs.keepdims
        self._call, self.like = call, call.inputs[0]
        self.axes = axes_in(self.axis_set)
        self._lost = () if keepdims or call.result.ndim == self.like.ndim else self.axes
        self.mask = call.inputs[1] if call.attrs.is_masked else None
        self.g = self._restored(g)
        if self.like.dtype == sr.float64:  # Whatever `dtype=` the result was rounded to.
            self.g = _recording.converted(self.g, sr.float64)

    @property
    def y(self) -> Any:
        return self._restored(self._call.result)

    @property
    def parameter(self) -> Any:
        """The correction, or q."""
        return self._call.inputs[-1]

    def x(self, absent: float = 0) -> Any:
        return self.selected(_recording.converted(self.like, self.g.dtype), absent)

    def selected(self, value: Array, absent: float = 0) -> Any:
        return value if self.mask is None else sr.where(self.mask, value, absent)

    def sum(self, value: Array) -> Array:
        return sr.sum(value, axis=self.axes, keepdims=True)

    def count(self) -> Any:
        if self.mask is None:
            counted = _recording.count_along(self.like, self.axis_set)
        else:
            counted = self.sum(_recording.broadcast_like(self.mask, self.like))
        return _recording.converted(counted, self.g.dtype)

    def _restored(self, value: Array) -> Any:
        # A scalar broadcasts as it is. With axes of size 1 it would pass for a value per segment
        # in a batch of one, and that takes another kernel.
        return widened(sr.expand_dims(value, self._lost) if self._lost and value.ndim else value)


def _sum(r: _Reduction) -> Any:
    return _recording.broadcast_like(r.g, r.like)


def _mean(r: _Reduction) -> Any:
    return _recording.broadcast_like(r.g / sr.maximum(r.count(), 1), r.like)


def _extreme(reduce: Callable[..., Any], absent: float, r: _Reduction) -> Any:
    if r.like.dtype in HALVES:
        # Fused, x and the result may be rounded or not, each by itself, and then be unequal.
        x = r.selected(sr.astype(r.like, sr.float32), absent)
        y = reduce(x, axis=r.axes, keepdims=True, empty=absent)
    else:
        x, y = r.x(), r.y
    wins = r.selected((x == y) | sr.isnan(x), False)
    return sr.where(wins, r.g / sr.maximum(r.sum(wins), 1), 0)


def _prod(r: _Reduction) -> Any:
    return fused(_times_other_factors)(r.g, r.x(absent=1), r.axis_set)


def _times_other_factors(g: Any, x: Any, axis_set: int) -> Any:
    """`g` times the product of the factors other than each one.

    That is the whole product divided by the factor, unless the whole is out of range. Then the
    pivot, the factor that did most to put it there, is left out of it and joins the divisor.
    Zeros stay as factors and are never divided by, so two orders are exact at them.
    """

    def along(reduce: Callable[..., Any], value: Any, **options: Any) -> Any:
        return reduce(value, axis=axes_in(axis_set), keepdims=True, **options)

    is_zero, whole = x == 0, along(sr.prod, x)
    zeros, size = along(sr.sum, is_zero), sr.abs(whole)
    first = along(sr.argmin, sr.where(size > 1, -sr.abs(x), sr.abs(x)), empty=0)
    is_pivot = sr._positions_along(x, axis_set) == first
    rest, pivot = along(sr.prod, sr.where(is_pivot, 1, x)), along(sr.sum, sr.where(is_pivot, x, 0))
    smallest = 2.0 ** (-1022 if x.dtype == sr.float64 else -126)
    is_exact = (zeros > 0) | ((size >= smallest) & (size < math.inf))
    factor = sr.where(is_zero | sr.isinf(x), sr.copysign(1, x), x)
    of_nonzero = sr.where(is_exact, whole, rest) / (factor / sr.where(is_exact, 1, pivot))
    of_zero = sr.where(zeros == 2, along(sr.prod, sr.where(is_zero & ~is_pivot, 1, x)), 0)
    return g * sr.where(is_pivot, rest, sr.where(is_zero, of_zero, of_nonzero))


def _half_residuals(r: _Reduction) -> Any:
    """Whole ones could overflow. The second centring removes the rounding of a large mean."""
    x, share = r.x() * 0.5, 1 / sr.maximum(r.count(), 1)
    x = r.selected(x - r.sum(x * share))
    return x - r.sum(x * share)


def _per_freedom(r: _Reduction, value: Array, is_smooth: Any = True) -> Any:
    freedom = r.count() - r.parameter
    defined = (freedom > 0) & is_smooth
    return sr.where(defined, value * (r.g / sr.where(defined, freedom, 1)), 0)


def _var(r: _Reduction) -> Any:
    return _per_freedom(r, _half_residuals(r)) * 4


def _std(r: _Reduction) -> Any:
    y = r.y
    is_smooth = (y != 0) & (r.count() > r.parameter)
    return _per_freedom(r, _half_residuals(r) / sr.where(is_smooth, y, 1), is_smooth) * 2


def _logsumexp(r: _Reduction) -> Any:
    x = r.x(absent=-math.inf)
    counts = x != -math.inf
    return sr.where(counts, r.g * sr.softmax(x, r.axes, where=counts), 0)


def _quantile(r: _Reduction) -> Any:
    weights = sr._quantile_weights(r.like, r.parameter, r.axes, r.mask)
    return sr.where(weights != 0, r.g * weights, 0)


def _softmax(r: _Reduction) -> Any:
    g, y = r.selected(r.g), r.y
    return y * (g - r.sum(g * y))


def _log_softmax(r: _Reduction) -> Any:
    g = r.selected(r.g)
    return g - sr.softmax(r.x(), r.axes, where=r.mask) * r.sum(g)


def _rule(of_selected: Callable[[_Reduction], Any], reads_values: bool = True) -> Rule:
    def pull(call: Call, g: Array, i: int) -> Any:
        reduction = _Reduction(call, g)
        return reduction.selected(of_selected(reduction))

    return Rule(pull, reads_values=reads_values)


RULES = {
    "sum": _rule(_sum, reads_values=False),
    "mean": _rule(_mean, reads_values=False),
    "prod": _rule(_prod),
    "max": _rule(lambda r: _extreme(sr.max, -math.inf, r)),
    "min": _rule(lambda r: _extreme(sr.min, math.inf, r)),
    "var": _rule(_var),
    "std": _rule(_std),
    "logsumexp": _rule(_logsumexp),
    "quantile": _rule(_quantile),
    "median": _rule(_quantile),
    "softmax": _rule(_softmax),
    "log_softmax": _rule(_log_softmax),
}
