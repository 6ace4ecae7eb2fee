"""Elementwise ops and casts."""

import math

import numpy as np
from support import FLOATS, INF
from support.elementwise_cases import APPROXIMATE, EXACT, OPS, PREDICATES

from .arrays import (
    SMALLEST,
    Array,
    broadcast,
    cast,
    magnitude,
    promoted,
    real,
    require,
    rounded,
    roundings,
    wrapped,
)

_FLAT = ("floor", "ceil", "trunc", "round", "sign", "floor_divide")


def _erf(x):
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), np.float64)


_APPROXIMATE = {
    **APPROXIMATE,
    "erf": _erf,
    "gelu": lambda x: np.where(x == -INF, 0, x / 2 * (1 + _erf(x / math.sqrt(2)))),
    "sigmoid": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
}


def _nextafter(a, b, dtype):
    if dtype != "bfloat16":
        return np.where(a == b, b, np.nextafter(a.astype(dtype), b.astype(dtype)))
    bits = a.astype(np.float32).view(np.int32) + np.where((a < b) == (a > 0), 1 << 16, -1 << 16)
    moved = np.asarray(bits, np.int32).view(np.float32).astype(np.float64)
    moved = np.where(a == 0, np.copysign(SMALLEST[dtype], b), moved)
    return np.where(np.isnan(a) | np.isnan(b), np.nan, np.where(a == b, b, moved))


def _on_floats(name, data, dtype):
    """The result and its error."""
    if name in _APPROXIMATE:
        result = _APPROXIMATE[name](*data)
        size = np.maximum(magnitude(result), 1 if name in ("gelu", "logaddexp") else 0)
        promised = 8 if name in ("gelu", "logaddexp") else 4
        return result, roundings(promised + (dtype == "float64"), size, dtype)  # NumPy errs too.
    result = EXACT[name](*data)
    if name == "floor_divide":  # A quotient too large to have a fraction is rounded twice.
        error = roundings(2, magnitude(result), dtype)
        return result, np.where(error > 0.25, error, 0)
    return result, None


def _chosen(name, arrays, data):
    """Operands that tie at their anchors move the result by their mean."""
    choices = [np.maximum, np.minimum] if name == "clip" else [getattr(np, name)]
    (start, *anchors), _ = broadcast(*(x.anchored() for x in arrays))
    result = data[0]
    for choose, x, anchor in zip(choices, data[1:], anchors, strict=True):
        parted = (start == anchor) & (result != x)
        result, start = np.where(parted, (result + x) / 2, choose(result, x)), choose(start, anchor)
    return result


def _between_jumps(name, arrays, data, dtype):
    """These jump too often to be differenced, so they go on in a line from their anchors."""
    (a, b), _ = broadcast(*(x.anchored() for x in arrays))
    result = _nextafter(a, b, dtype) if name == "nextafter" else np.remainder(a, b)
    if all(x.anchor is None for x in arrays):
        return result
    quotient = 0 if name == "nextafter" else EXACT["floor_divide"](a, b)
    return result + (data[0] - a) - quotient * (data[1] - b)


def _apply(name, *operands):
    op, dtype = OPS[name], promoted(*operands)
    if name.startswith("logical"):
        dtype = "bool"
    elif op.on_integers is None:
        dtype = real(dtype)
    require(dtype != "bool" or op.takes_bools or name in PREDICATES or name == "bitwise_invert")
    require(dtype not in FLOATS or not name.startswith("bitwise"))
    arrays = [cast(x, dtype) for x in operands]
    flat = range(len(arrays)) if name in _FLAT else [1] if name == "copysign" else []
    data, levels = broadcast(*(x.anchored() if i in flat else x for i, x in enumerate(arrays)))
    if name in PREDICATES:
        return Array(PREDICATES[name](*data), "bool", levels)
    if dtype in FLOATS and name in ("maximum", "minimum", "clip"):
        # A tie of zeros may give either.
        return Array(_chosen(name, arrays, data), dtype, levels, 0.0)
    if dtype in FLOATS and name in ("nextafter", "remainder"):
        return Array(_between_jumps(name, arrays, data, dtype), dtype, levels)
    if dtype in FLOATS:
        result, error = _on_floats(name, data, dtype)
        return Array(result, dtype, levels, error)
    if name == "bitwise_invert":
        return Array(~data[0], dtype, levels)
    exact = np.frompyfunc(op.on_integers, len(data), 1)(*(x.astype(object) for x in data))
    return Array(wrapped(exact, dtype), dtype, levels)


def where(condition, a, b):
    dtype = promoted(a, b)
    data, levels = broadcast(condition, cast(a, dtype), cast(b, dtype))
    return Array(np.where(*data), dtype, levels)


def clip(x, min=None, max=None):
    require(promoted(x, min, max) == x.dtype)
    if min is None:
        return x.holding(x.data) if max is None else _apply("minimum", x, max)
    return _apply("maximum", x, min) if max is None else _apply("clip", x, min, max)


def astype(x, dtype):
    y = cast(x, dtype)
    return y.holding(rounded(y.data, dtype) if y.is_float and x.anchor is None else y.data)


def _same(x):
    require(x.dtype != "bool")
    return x.holding(x.data)


FUNCTIONS = {
    **{name: lambda *operands, name=name: _apply(name, *operands) for name in OPS},
    "truncate": lambda x: _apply("trunc", x),
    "ceiling": lambda x: _apply("ceil", x),
    "where": where,
    "clip": clip,
    "astype": astype,
    "real": _same,
    "conj": _same,
    "stop_gradient": lambda x: x.holding(x.anchored().data),
}
