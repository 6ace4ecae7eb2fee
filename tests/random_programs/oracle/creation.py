"""Ops that make arrays from numbers."""

import dataclasses

import numpy as np
from support import NAN
from support.random_oracle import uniform

from .arrays import Array, batch_of, cast, require, roundings


def full(shape, value, dtype, device):
    return Array(np.full(shape, cast(value, dtype).data), dtype)


def full_like(x, value, dtype=None):
    dtype = dtype or x.dtype
    return Array(np.full(x.data.shape, cast(value, dtype).data), dtype, x.levels)


def arange(start, stop, step, dtype, device):
    return cast(Array(np.arange(start, stop, step), "float64"), dtype)


def linspace(start, stop, count, endpoint, dtype, device):
    error = roundings(4, max(abs(start), abs(stop)), "float64")
    return Array(np.linspace(start, stop, count, endpoint), dtype, error=error)


def randn(shape, seed, dtype, device):
    """Its values are serrate's to choose, so they need only be in a normal number's range."""
    return Array(np.zeros(shape), dtype, error=9.0)


def randn_like(x, seed):
    require(x.is_float)
    return Array(np.zeros(x.data.shape), x.dtype, x.levels, error=9.0)


def rand(shape, seed, dtype, device=None):
    """A double has more bits after those of a float32."""
    digits = {"float16": 11, "bfloat16": 8}.get(dtype, 24)
    return Array(
        uniform(shape, seed, digits), dtype, error=2.0**-24 if dtype == "float64" else None
    )


def rand_like(x, seed):
    require(x.is_float)
    return dataclasses.replace(rand(x.data.shape, seed, x.dtype), levels=x.levels)


def dropout(x, p, seed):
    require(x.is_float)
    data = np.where(uniform(x.data.shape, seed) >= p, x.data / (1 - p), 0)
    return Array(data, x.dtype, x.levels, error=roundings(2, data, x.dtype))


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
    **{f.__name__: f for f in (full, full_like, arange, linspace, asarray, ragged)},
    **{f.__name__: f for f in (rand, rand_like, randn, randn_like, dropout)},
}
