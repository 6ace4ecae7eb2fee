"""Ops that rearrange or join arrays."""

import numpy as np

from . import elementwise
from .arrays import (
    Array,
    along,
    axes_of,
    batch_of,
    broadcast,
    cast,
    deepest,
    limit,
    promoted,
    require,
    rows_for,
)
from .indexing import index
from .nesting import inside, numbered, picked, within


def _on_trailing(function, x, axes):
    """`function` changes only these axes, of a dense array."""
    require(not x.is_ragged or all(axis > x.depth for axis in axes))
    return x.holding(function(x.data[(None,) * x.depth])[(0,) * x.depth])


def permute_dims(x, axes):
    moved = [position for position, axis in enumerate(axes_of(axes, x.ndim)) if position != axis]
    return _on_trailing(lambda data: data.transpose(axes), x, moved)


def moveaxis(x, source, destination):
    (source,), (destination,) = axes_of(source, x.ndim), axes_of(destination, x.ndim)
    order = [axis for axis in range(x.ndim) if axis != source]
    return permute_dims(x, (*order[:destination], source, *order[destination:]))


def expand_dims(x, axis):
    return _on_trailing(lambda data: np.expand_dims(data, axis), x, axes_of(axis, x.ndim + 1))


def squeeze(x, axis):
    return _on_trailing(lambda data: data.squeeze(axis), x, axes_of(axis, x.ndim))


def _triangle(function):
    def keep(x, k=0):
        axes = axes_of((-2, -1), x.ndim)
        require(min(axes) >= x.depth)
        return x.holding(along(lambda data: [function(data, k)], x, axes, x.data)[0][0])

    return keep


def flip(x, axis=None):
    for each in axes_of(axis, x.ndim):
        x = index(x, (*[slice(None)] * each, slice(None, None, -1)))
    return x.holding(x.data)


def roll(x, shift, axis=None):
    if axis is None:
        return x.holding(np.roll(x.data, shift))
    axes = axes_of(axis, x.ndim)
    return x.holding(along(lambda data: [np.roll(data, shift, axis)], x, axes, x.data)[0][0])


def repeat(x, repeats, axis=None):
    counts = repeats.data.astype(np.int64) if isinstance(repeats, Array) else repeats
    if axis is None:
        return Array(np.repeat(x.data, counts), x.dtype)
    return _on_trailing(lambda data: np.repeat(data, counts, axis), x, axes_of(axis, x.ndim))


def _segments_of(x, count):
    return x.parts if x.is_ragged else np.broadcast_to(x.data, (count, *x.shape[1:]))


def _join_batches(arrays):
    require(all(x.shape[1:] == arrays[0].shape[1:] for x in arrays))
    levels = tuple(map(np.concatenate, zip(*(x.levels for x in arrays), strict=True)))
    return Array(np.concatenate([x.data for x in arrays]), arrays[0].dtype, levels)


def _join_segments(arrays):
    """Along axis 1."""
    batch = deepest(arrays)
    require(all(x.shape[2:] == batch.shape[2:] for x in arrays))
    if batch.depth > 1:
        firsts = np.cumsum([0, *(x.lengths.sum() for x in arrays)])
        ids = _join_segments(list(map(numbered, arrays, firsts)))
        return within(picked(_join_batches([x.values for x in arrays]), ids.data), ids.levels)
    segments = zip(*(_segments_of(x, len(batch.lengths)) for x in arrays), strict=True)
    return batch_of([np.concatenate(parts) for parts in segments], batch)


def concat(arrays, axis=0):
    dtype = promoted(*arrays)
    arrays = [cast(x, dtype) for x in arrays]
    batch = deepest(arrays)
    if not batch.is_ragged or axis is None:
        return Array(np.concatenate([x.data for x in arrays], axis), dtype)
    (axis,) = axes_of(axis, batch.ndim)
    require(all(x.ndim == batch.ndim for x in arrays))
    if axis > batch.depth:
        rows = [rows_for(x, batch) for x in arrays]
        rows = [np.broadcast_to(each, (len(batch.data), *each.shape[1:])) for each in rows]
        return batch.holding(np.concatenate(rows, axis - batch.depth))
    if axis == 0:
        return _join_batches(arrays)
    outer = batch.levels[: axis - 1]
    return within(_join_segments([inside(x, outer) for x in arrays]), outer)


def stack(arrays, axis=0):
    require(all(x.shape == arrays[0].shape for x in arrays))
    return concat([expand_dims(x, axis) for x in arrays], axis)


def unstack(x, axis=0):
    (axis,) = axes_of(axis, x.ndim)
    require(x.shape[axis] is not None)
    return [index(x, (*[slice(None)] * axis, i)) for i in range(x.shape[axis])]


def diff(x, axis=-1, prepend=None, append=None):
    (axis,) = axes_of(axis, x.ndim)
    require(axis >= x.depth)
    x = concat([each for each in (prepend, x, append) if each is not None], axis)
    later, earlier = (index(x, (*[slice(None)] * axis, s)) for s in (slice(1, None), slice(-1)))
    return elementwise.FUNCTIONS["not_equal" if x.dtype == "bool" else "subtract"](later, earlier)


def broadcast_arrays(*arrays):
    return [x.holding(data) for x, data in zip(arrays, broadcast(*arrays)[0], strict=True)]


def meshgrid(*vectors, indexing="xy"):
    limit(*(x.data.size for x in vectors))
    grids = np.meshgrid(*(x.data for x in vectors), indexing=indexing)
    return [x.holding(grid) for x, grid in zip(vectors, grids, strict=True)]


FUNCTIONS = {
    "reshape": lambda x, shape: x.holding(x.data.reshape(shape)),
    "broadcast_to": lambda x, shape: x.holding(np.broadcast_to(x.data, shape)),
    "tile": lambda x, repetitions: x.holding(np.tile(x.data, repetitions)),
    "matrix_transpose": lambda x: moveaxis(x, -1, -2),
    "triu": _triangle(np.triu),
    "tril": _triangle(np.tril),
    **{f.__name__: f for f in (permute_dims, moveaxis, expand_dims, squeeze, flip, roll, repeat)},
    **{f.__name__: f for f in (concat, stack, unstack, diff, broadcast_arrays, meshgrid)},
}
