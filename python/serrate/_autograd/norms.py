"""The gradient rules of layer_norm and rms_norm."""

from __future__ import annotations

import functools
from typing import Any

from serrate import _core as sr
from serrate import _recording
from serrate._autograd.call import Array, Call, Rule, fused, widened

_times = _recording.multiply_cotangent


def _row_mean(x: Any) -> Any:
    return sr.mean(x, axis=-1, keepdims=True)


def _gradients(
    centres: bool, wanted: tuple[bool, ...], g: Any, x: Any, eps: float, weight: Any, bias: Any
) -> tuple[Any, Any, Any]:
    """Those of x, the weight and the bias. The statistics are as in csrc/ops/norms.cpp."""
    g, dtype = widened(g), x.dtype
    x = _recording.converted(x, g.dtype)
    if centres:
        deviations = x - _row_mean(x)
        error = _row_mean(deviations)
        mean_square, x = _row_mean(sr.square(deviations)) - sr.square(error), deviations - error
    else:
        mean_square = _row_mean(sr.square(x))
    scale = mean_square * 0 + sr.rsqrt(sr.relu(mean_square) + eps)
    normal = x * scale
    of_x = of_weight = of_bias = None
    if wanted[0]:
        of_normal = g if weight is None else _times(g, weight)
        rest = of_normal - _times(_row_mean(_times(of_normal, normal)), normal)
        of_x = _times(rest - _row_mean(of_normal) if centres else rest, scale)
        of_x = _recording.converted(of_x, dtype)
    if wanted[1]:
        of_weight = _recording.sum_like(_times(g, normal), weight)
    if wanted[2]:
        of_bias = _recording.sum_like(g, bias)
    return of_x, of_weight, of_bias


def _prepare(centres: bool, call: Call, g: Array) -> dict[int, Any]:
    """The gradients by the index of their input: x, eps, and then the parameters that there are."""
    weight = 2 if call.attrs.has_weight else None
    bias = len(call.inputs) - 1 if call.attrs.has_bias else None
    wanted = tuple(i is not None and call.wanted[i] for i in (0, weight, bias))
    parameters = [None if i is None else call.inputs[i] for i in (weight, bias)]
    pulled = fused(_gradients)(centres, wanted, g, *call.inputs[:2], *parameters)
    return {i: each for i, each in zip((0, weight, bias), pulled, strict=True) if i is not None}


RULES = {
    name: Rule(lambda call, pulled, i: pulled.get(i), prepare=functools.partial(_prepare, centres))
    for name, centres in (("layer_norm", True), ("rms_norm", False))
}
