"""Ops that make arrays from numbers."""

import numpy as np
from support import NAN

from .arrays import Array, batch_of, cast, roundings


def full(shape, value, dtype, device):
    return Array(np.full(shape, cast(value, dtype).data), dtype)


def full_like(x, value, dtype=None):
    dtype = dtype or x.dtype
    return Array(np.full(x.data.shape, cast(value, dtype).data), dtype, x.lengths)


def arange(start, stop, step, dtype, device):
    return cast(Array(np.arange(start, stop, step), "float64"), dtype)


def linspace(start, stop, count, endpoint, dtype, device):
    error = roundings(4, max(abs(start), abs(stop)), "float64")
    return Array(np.linspace(start, stop, count, endpoint), dtype, error=error)


def randn(shape, seed, dtype, device):
    """Its values are serrate's to choose, so they need only be in a normal number's range."""
    return Array(np.zeros(shape), dtype, error=9.0)


def asarray(numbers, dtype, device):
    return cast(Array(numbers, "float64"), dtype)


def ragged(lists, dtype, device):
    return cast(batch_of(lists, Array([], "float64")), dtype)


def _unset(x):
    return x.holding(np.full(x.data.shape, NAN if x.is_float else 1))


FUNCTIONS = {
    "zeros": lambda shape, **options: full(shape, 0, **options),
    "ones": lambda shape, **options: full(shape, 1, **options),
    "empty": lambda shape, **options: _unset(full(shape, 0, **options)),
    "zeros_like": lambda x, **options: full_like(x, 0, **options),
    "ones_like": lambda x, **options: full_like(x, 1, **options),
    "empty_like": lambda x, **options: _unset(full_like(x, 0, **options)),
    "eye": lambda rows, columns, k, dtype, device: Array(np.eye(rows, columns, k), dtype),
    **{f.__name__: f for f in (full, full_like, arange, linspace, randn, asarray, ragged)},
}
