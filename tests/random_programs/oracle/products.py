"""Matrix products."""

import numpy as np

from .arrays import (
    Array,
    axes_of,
    broadcast,
    cast,
    limit,
    magnitude,
    promoted,
    require,
    sum_error,
)
from .nesting import at_any_depth
from .reductions import reduce


def _contract(product, a, b, levels=()):
    """`product` sums products of elements of two NumPy arrays."""
    dtype = promoted(a, b)
    a, b = cast(a, dtype), cast(b, dtype)
    if not a.is_float:
        return Array(product(a.data, b.data), dtype, levels)
    count = product(np.ones(a.data.shape), np.ones(b.data.shape))
    error = sum_error(count, product(magnitude(a.data), magnitude(b.data)), dtype)
    return Array(product(a.data.astype(np.longdouble), b.data), dtype, levels, error)


def matmul(a, b):
    require(a.data.ndim > a.is_ragged and b.ndim > 0 and b.depth < max(a.depth, 1))
    require(b.data.ndim > 2 * b.is_ragged)
    limit(a.data.size // max(a.shape[-1], 1), b.shape[-1] if b.ndim > 1 else 1)
    if not a.is_ragged or b.ndim < 3:
        return _contract(np.matmul, a, b, a.levels)
    require(a.ndim == b.ndim)
    return _by_own_matrices(a, b)


@at_any_depth
def _by_own_matrices(a, b):
    require(a.ndim == 3 == b.ndim and a.shape[2] == b.shape[1] and b.shape[0] in (1, a.shape[0]))

    def by_segment(rows, matrices):
        matrices = np.broadcast_to(matrices, (a.shape[0], *b.shape[1:]))
        parts = zip(np.split(rows, np.cumsum(a.lengths))[:-1], matrices, strict=True)
        return np.concatenate([np.zeros((0, b.shape[2]), rows.dtype), *(x @ w for x, w in parts)])

    return _contract(by_segment, a, b, a.levels)


def segment_outer(a, b):
    require(
        a.ndim == 3 == b.ndim and a.depth == 1 == b.depth and np.array_equal(a.lengths, b.lengths)
    )

    def by_segment(left, right):
        parts = zip(*(np.split(x, np.cumsum(a.lengths))[:-1] for x in (left, right)), strict=True)
        outer = np.array([x.T @ y for x, y in parts], left.dtype)
        return outer.reshape(a.shape[0], a.shape[2], b.shape[2])

    return _contract(by_segment, a, b)


def tensordot(a, b, axes=2):
    limit(a.data.size, b.data.size // 16)
    return _contract(lambda x, y: np.tensordot(x, y, axes), a, b)


def vecdot(a, b, axis=-1):
    axes_of(axis, min(a.ndim, b.ndim))
    require(a.shape[axis] == b.shape[axis])
    dtype = promoted(a, b)
    (left, right), levels = broadcast(cast(a, dtype), cast(b, dtype))
    terms = Array(left * right, dtype, levels)
    return (
        reduce("any", terms, axis) if dtype == "bool" else reduce("sum", terms, axis, dtype=dtype)
    )


FUNCTIONS = {f.__name__: f for f in (matmul, segment_outer, tensordot, vecdot)}
