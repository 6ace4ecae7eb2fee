"""Reductions, softmax and norms. Each is defined along the last axis, over what a mask keeps."""

import functools
import math

import numpy as np
from support import INF, NAN
from support.oracles import REDUCTIONS, of_nothing, result_dtype

from .arrays import (
    LARGEST,
    SMALLEST,
    Array,
    accumulator,
    along,
    axes_of,
    cast,
    magnitude,
    real,
    require,
    roundings,
    stretched,
    sum_error,
)


def _total(x, keep):
    wide = np.longdouble if x.dtype.kind == "f" else x.dtype
    return np.add.reduce(x, -1, wide, keepdims=True, where=keep).astype(x.dtype)


def _count(keep):
    return keep.sum(-1, keepdims=True)


def _sum(x, keep, dtype):
    return _total(x, keep), sum_error(_count(keep), _total(magnitude(x), keep), dtype)


def _mean(x, keep, dtype):
    total, error = _sum(x, keep, dtype)
    count = _count(keep)
    return total / count, error / np.maximum(count, 1) + roundings(1, 0, dtype)


def product_error(multiply, x, count, dtype):
    """Some order of the factors may leave the range, though the result is within it."""
    size = np.where(np.isfinite(x) & (x != 0), np.abs(x), 1)
    high, low = multiply(np.maximum(size, 1)), multiply(np.minimum(size, 1))
    tiny = SMALLEST[accumulator(dtype)]
    error = roundings(count, high * low, dtype) + count * tiny * high
    meets_infinity = (low < tiny * 2) & (multiply(np.where(np.isinf(x), 0.0, 1.0)) == 0)
    return np.where((high > LARGEST[accumulator(dtype)] / 2) | meets_infinity, INF, error)


def _prod(x, keep, dtype):
    def multiply(factors):
        return np.multiply.reduce(factors, -1, keepdims=True, where=keep)

    return multiply(x), product_error(multiply, x, _count(keep), dtype)


def _extreme(name, x, keep):
    return getattr(x, name)(-1, keepdims=True, where=keep, initial=of_nothing(name, x.dtype))


def _place_of(name, x, keep):
    wins = keep & ((x == _extreme(name, x, keep)) | (x != x))
    indices = np.broadcast_to(np.arange(x.shape[-1]), x.shape)
    return np.where(_count(wins) > 0, _extreme("min", indices, wins), -(x.shape[-1] + 1))


def _var(x, keep, dtype, correction=0):
    mean, missed = _mean(x, keep, dtype)
    count = _count(keep)
    freedom = np.where((count > correction) & (count > 0), count - correction, NAN)
    squares = np.square(x - mean)
    total, error = _sum(squares, keep, dtype)
    error = error + roundings(2, magnitude(total), dtype) + count * missed**2
    error = np.where(np.isinf(total) | (error > LARGEST[accumulator(dtype)]), INF, error)
    return total / freedom, np.where(np.isnan(freedom), 0, error / freedom + roundings(1, 0, dtype))


def _std(x, keep, dtype, correction=0):
    var, error = _var(x, keep, dtype, correction)
    size = magnitude(var)
    spread = np.sqrt(size + error) - np.sqrt(np.maximum(size - error, 0))
    return np.sqrt(var), spread + roundings(1, np.sqrt(size), dtype)


def _logsumexp(x, keep, dtype):
    top = _extreme("max", x, keep)
    top = np.where(np.isfinite(top), top, 0)
    result = top + np.log(_total(np.exp(x - top), keep))
    return result, sum_error(_count(keep) + 8, 1, dtype) + roundings(4, magnitude(result), dtype)


def _quantile(x, keep, dtype, anchors, q):
    """Between its two neighbours, with the error of a weighted sum of them."""
    count = _count(keep)
    padded, anchors = (
        np.concatenate([np.where(keep, each, INF), np.full(count.shape, INF)], -1)
        for each in (x, anchors)
    )
    ordered = np.take_along_axis(padded, np.argsort(anchors, kind="stable"), -1)
    place = np.maximum(count - 1, 0) * q
    low, high = (
        np.take_along_axis(ordered, each(place).astype(int), -1) for each in (np.floor, np.ceil)
    )
    result = np.where(low == high, low, low * (1 - place % 1) + high * (place % 1))
    is_nan = (count == 0) | (keep & np.isnan(x)).any(-1, keepdims=True)
    return np.where(is_nan, NAN, result), roundings(4, magnitude(low) + magnitude(high), dtype)


def _log_softmax(x, keep, dtype):
    shifted = x - _extreme("max", x, keep)
    result = shifted - np.log(_total(np.exp(shifted), keep))
    error = sum_error(_count(keep) + 8, 1, dtype) + roundings(4, magnitude(result), dtype)
    return np.where(keep, result, -INF), np.where(keep, error, 0)


def _softmax(x, keep, dtype):
    logarithm, error = _log_softmax(x, keep, dtype)
    result = np.exp(logarithm)
    return result, magnitude(result) * error + keep * roundings(4, 0, dtype)


_INEXACT = {
    "sum": _sum, "prod": _prod, "mean": _mean, "var": _var, "std": _std, "logsumexp": _logsumexp,
    "quantile": _quantile,
}  # fmt: skip
_EXACT = {
    "sum": _total,
    "prod": lambda x, keep: np.multiply.reduce(x, -1, x.dtype, keepdims=True, where=keep),
    "max": functools.partial(_extreme, "max"),
    "min": functools.partial(_extreme, "min"),
    "any": functools.partial(_extreme, "max"),
    "all": functools.partial(_extreme, "min"),
    "argmax": functools.partial(_place_of, "max"),
    "argmin": functools.partial(_place_of, "min"),
}


def _over(function, x, axes, where, *others, reduces):
    """Joins the axes into a last one for `function`, and parts them again."""
    axes = sorted(axes)
    order = [axis for axis in range(x.ndim) if axis not in axes] + axes
    back, kept = np.argsort(order), x.ndim - len(axes)

    def on_dense(*arrays):
        arrays = [each.transpose(order) for each in arrays]
        outer, inner = arrays[0].shape[:kept], arrays[0].shape[kept:]
        results = function(*(each.reshape(*outer, math.prod(inner)) for each in arrays))
        shape = (*outer, *((1,) * len(axes) if reduces else inner))
        return [each.reshape(shape).transpose(back) for each in results]

    if where is None:
        where = Array(True, "bool")
    elif where.is_ragged and where.data.ndim == 1 and x.is_ragged:
        where = where.holding(where.data.reshape(-1, *(1,) * (x.ndim - where.ndim)))
    return along(on_dense, x, axes, x.data, stretched(where, x), *others)


def reduce(name, x, axis=None, keepdims=False, where=None, empty=None, dtype=None, **options):
    axes, dtype = axes_of(axis, x.ndim), dtype or result_dtype(name, x.dtype)
    by_segment = x.is_ragged and x.depth in axes
    if name in ("max", "min", "argmax", "argmin") and empty is None and not by_segment:
        require(all(x.shape[each] != 0 for each in axes))
    if not name.startswith("arg"):
        x = cast(x, "float64" if name in ("mean", "var", "std") and not x.is_float else dtype)

    def on_lines(data, keep, *others):
        if x.is_float and name in _INEXACT:
            result, error = _INEXACT[name](data, keep, dtype, *others, **options)
        else:
            result = _EXACT[name](data, keep)
            error = np.zeros(result.shape)
        if empty is None:
            return result, error
        is_empty = _count(keep) <= options.get("correction", 0)
        return np.where(is_empty, cast(empty, dtype).data, result), np.where(is_empty, 0, error)

    others = [x.anchored().data] if name == "quantile" else []
    results, levels = _over(on_lines, x, axes, where, *others, reduces=True)
    if by_segment:
        levels = levels[:-1]
        results = [each[:, *[None] * (x.depth - len(levels))] for each in results]
    if not keepdims:
        lost = tuple(each - len(levels) for each in axes)
        results = [each.squeeze(lost) for each in results]
    return Array(results[0], dtype, levels, results[1])


def _reduce_to_quantile(x, q, **options):
    return reduce("quantile", x, dtype=x.dtype if x.is_float else "float64", q=q, **options)


def _normalize(function, x, axis=-1, where=None):
    x = cast(x, real(x.dtype))
    on_lines = functools.partial(function, dtype=x.dtype)
    (result, error), _ = _over(on_lines, x, axes_of(axis, x.ndim), where, reduces=False)
    return Array(result, x.dtype, x.levels, error)


def _norm(centres, x, eps, weight=None, bias=None):
    require(x.ndim > 0 and x.shape[-1] is not None)
    require(all(each.shape == x.shape[-1:] for each in (weight, bias) if each))
    dtype = real(x.dtype)
    data, keep = cast(x, dtype).data, np.ones(x.data.shape, bool)
    weight = cast(weight or 1, accumulator(dtype)).data
    bias = cast(bias or 0, accumulator(dtype)).data
    mean, missed = _mean(data, keep, dtype) if centres else (0, 0)
    deviations = data - mean
    if centres:  # For float64, the oracle's own mean is rounded too much.
        deviations = deviations - _mean(deviations, keep, dtype)[0]
    mean_square, error = _mean(np.square(deviations), keep, dtype)
    mean_square = np.where(np.isinf(data).any(-1, keepdims=True), NAN, mean_square)
    scale = 1 / np.sqrt(mean_square + eps)
    normal = deviations * scale
    # What the mean misses is found again, to the precision of the deviations.
    spread = np.sqrt(magnitude(mean_square)) + missed
    error = sum_error(_count(keep) + 8, (1 + magnitude(normal)) * spread * scale, dtype) + (
        magnitude(normal) * (error + roundings(4, spread**2, dtype)) * scale**2
    )
    result = normal * weight + bias
    error = error * magnitude(weight) + roundings(4, magnitude(normal * weight), dtype)
    error = np.where(np.isinf(mean_square) | np.isinf(weight), INF, error)
    error = np.where(np.isnan(error), np.where(np.isnan(result), 0, INF), error)
    return Array(result, dtype, x.levels, error + roundings(1, magnitude(result), dtype))


FUNCTIONS = {
    **{name: functools.partial(reduce, name) for name in REDUCTIONS},
    "quantile": _reduce_to_quantile,
    "median": functools.partial(_reduce_to_quantile, q=0.5),
    "softmax": functools.partial(_normalize, _softmax),
    "log_softmax": functools.partial(_normalize, _log_softmax),
    "layer_norm": functools.partial(_norm, True, eps=1e-5),
    "rms_norm": functools.partial(_norm, False, eps=1e-6),
    "count_nonzero": lambda x, **options: reduce("sum", cast(x, "bool"), **options),
}
