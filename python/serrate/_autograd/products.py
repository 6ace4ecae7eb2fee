"""The gradient rules of matrix products."""

from __future__ import annotations

from typing import Any, Literal

from serrate import _core as sr
from serrate import _recording
from serrate._autograd.call import Array, Call, Rule, widened

_Precision = Literal["full", "tf32"]
_PRECISIONS: tuple[_Precision, ...] = ("full", "tf32")


def _matmul(call: Call, g: Array, i: int) -> Any:
    (a, b), precision = call.inputs, _PRECISIONS[call.attrs.precision]
    if not isinstance(a, sr.Ragged) or b.ndim == 1:
        return _dense(a, b, g, i, precision)
    if a.ndim == b.ndim == 3:
        if i == 0:
            return sr.matmul(g, b.mT, precision=precision)
        return _recording.sum_like(sr.segment_outer(a, g, precision=precision), b)
    pulled = _dense(a.flat_values, b, g.flat_values, i, precision)
    return a.with_flat_values(pulled) if i == 0 else pulled


def _dense(a: Any, b: Any, g: sr.Tensor[Any], i: int, precision: _Precision) -> Any:
    if b.ndim == 1:
        column = widened(g)[..., None]
        return column * b if i == 0 else _recording.sum_like(column * a, b)
    if a.ndim == 1:
        return _dense(a[None], b, g[..., None, :], i, precision)[0 if i == 0 else ...]
    if i == 0:
        return _recording.sum_like(sr.matmul(g, b.mT, precision=precision), a)
    if b.ndim == 2 and a.ndim > 2:  # As one product, with no matrix for each of the batch.
        return sr.tensordot(a, g, axes=(tuple(range(a.ndim - 1)),) * 2)
    return _recording.sum_like(sr.matmul(a.mT, g, precision=precision), b)


def _segment_outer(call: Call, g: Array, i: int) -> Any:
    other, matrices = (call.inputs[1], g.mT) if i == 0 else (call.inputs[0], g)
    return sr.matmul(other, matrices, precision=_PRECISIONS[call.attrs.precision])


def _vecdot(call: Call, g: Array, i: int) -> Any:
    return widened(sr.expand_dims(g, call.attrs.axis)) * call.inputs[1 - i]


def _tensordot(call: Call, g: Array, i: int) -> Any:
    summed = call.attrs.axes_of_a, call.attrs.axes_of_b
    free = [
        [axis for axis in range(x.ndim) if axis not in axes]
        for x, axes in zip(call.inputs, summed, strict=True)
    ]
    in_g = range(len(free[0]), g.ndim) if i == 0 else range(len(free[0]))
    pulled = sr.tensordot(g, call.inputs[1 - i], axes=(list(in_g), free[1 - i]))
    # Its axes are now the operand's free ones, then its summed ones in the other operand's order.
    partners = sorted(zip(summed[1 - i], summed[i], strict=True))
    order = [*free[i], *(own for _, own in partners)]
    return sr.permute_dims(pulled, [order.index(axis) for axis in range(len(order))])


RULES = {
    "matmul": Rule(_matmul),
    "segment_outer": Rule(_segment_outer),
    "vecdot": Rule(_vecdot, broadcasts=True),
    "tensordot": Rule(_tensordot),
}
