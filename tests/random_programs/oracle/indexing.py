"""Indexing, gathers, grouping and searching."""

import itertools
import math

import numpy as np

from . import reductions
from .arrays import Array, axes_of, batch_of, cast, limit, promoted, require, rows_for


def _plain(index):
    if not isinstance(index, Array):
        return index
    require(not index.is_ragged)
    return index.data if index.dtype == "bool" else index.data.astype(np.int64)


def _ids(ids, size):
    """NumPy does not check ids where the result is empty."""
    require(((ids >= -size) & (ids < size)).all())
    return ids


def _index_batch(x, key):
    if Ellipsis in key:
        position, used = key.index(Ellipsis), sum(each is not None for each in key) - 1
        require(used <= x.ndim)
        key = (*key[:position], *[slice(None)] * (x.ndim - used), *key[position + 1 :])
    segments, rows, *trailing = (*key, *[slice(None)] * (2 - len(key)))
    require(segments is not None and rows is not None)
    x = x.holding(x.data[:, *map(_plain, trailing)])
    chosen, parts = np.arange(len(x.lengths))[_plain(segments)], x.parts
    if chosen.ndim == 0:
        return Array(parts[chosen][rows], x.dtype)
    if isinstance(rows, slice):
        return batch_of([parts[i][rows] for i in chosen], x)
    return Array(batch_of([parts[i][rows][None] for i in chosen], x).data, x.dtype)


def index(x, key):
    if isinstance(key, Array) and key.is_ragged:
        if key.dtype != "bool":
            return take(x, key, 0)
        require(x.is_ragged and key.ndim == 2 and np.array_equal(x.lengths, key.lengths))
        return batch_of([part[keep] for part, keep in zip(x.parts, key.parts, strict=True)], x)
    key = key if isinstance(key, tuple) else (key,)
    return _index_batch(x, key) if x.is_ragged else x.holding(x.data[tuple(map(_plain, key))])


def _with_fill(x, data, ids, axis, fill):
    """The data with the fill appended along the axis, and ids that name it where they were bad."""
    size = data.shape[axis]
    if fill is None:
        return data, _ids(ids, size)
    inside = np.where((ids >= -size) & (ids < size), ids % max(size, 1), size)
    return np.insert(data, size, cast(fill, x.dtype).data, axis), inside


def take(x, ids, axis, fill=None):
    (axis,), indices = axes_of(axis, x.ndim), ids.data.astype(np.int64)
    if not x.is_ragged:
        require(axis == 0 or not ids.is_ragged)
        limit(indices.size, x.data.size // max(x.shape[axis], 1))
        return Array(
            np.take(*_with_fill(x, x.data, indices, axis, fill), axis), x.dtype, ids.lengths
        )
    if axis == 0 and fill is not None:
        parts, count = x.parts, len(x.lengths)
        return batch_of([parts[i] if -count <= i < count else x.data[:0] for i in indices], x)
    if axis == 0:
        return index(x, (ids,))
    if axis > 1:
        return x.holding(np.take(*_with_fill(x, x.data, indices, axis - 1, fill), axis - 1))
    indices = indices.reshape(*[1] * (not ids.is_ragged), len(indices), *[1] * (x.ndim - 2))
    return take_along_axis(x, Array(indices, "int64", ids.lengths), 1, fill)


def take_along_axis(x, ids, axis=-1, fill=None):
    def along(data, ids, axis):
        return np.take_along_axis(*_with_fill(x, data, ids.astype(np.int64), axis, fill), axis)

    (axis,) = axes_of(axis, x.ndim)
    require(ids.ndim == x.ndim)
    if not x.is_ragged:
        require(not ids.is_ragged)
        return x.holding(along(x.data, ids.data, axis))
    require(axis > 0)
    if axis > 1:
        return x.holding(along(x.data, rows_for(ids, x), axis - 1))
    count = len(x.lengths)
    each = ids.parts if ids.is_ragged else np.broadcast_to(ids.data, (count, *ids.shape[1:]))
    parts = [along(part, indices, 0) for part, indices in zip(x.parts, each, strict=True)]
    trailing = np.broadcast_shapes(x.shape[2:], ids.shape[2:])
    taken = batch_of(parts, Array(np.zeros((0, *trailing)), x.dtype))
    if ids.is_ragged:
        return taken
    return Array(taken.data.reshape(count, ids.shape[1], *trailing), x.dtype)


def slice_segments(x, start, stop):
    def bounds(given):
        return given.data.tolist() if isinstance(given, Array) else [given] * len(x.lengths)

    return batch_of(
        [p[a:b] for p, a, b in zip(x.parts, bounds(start), bounds(stop), strict=True)], x
    )


def _members(batches, tuples):
    """`tuples` has each segment's tuples of positions."""
    ids = [np.array(list(each), np.int64).reshape(-1, len(batches)) for each in tuples]
    return [
        batch_of([part[each[:, member]] for part, each in zip(x.parts, ids, strict=True)], x)
        for member, x in enumerate(batches)
    ]


def combinations(x, n=2):
    limit(sum(math.comb(length, n) for length in x.lengths.tolist()), *x.data.shape[1:])
    return _members([x] * n, (itertools.combinations(range(length), n) for length in x.lengths))


def cartesian(a, b):
    require(len(a.lengths) == len(b.lengths))
    for x in (a, b):
        limit(int(a.lengths @ b.lengths), *x.data.shape[1:])
    return _members([a, b], map(np.ndindex, a.lengths, b.lengths))


class Grouping:
    def __init__(self, ids, count=None):
        if count is None:
            self.keys = Array(np.unique(ids.data), ids.dtype)
        else:
            require(((ids.data >= 0) & (ids.data < count)).all())
            self.keys = Array(np.arange(count), "int64")
        self._rows = [np.flatnonzero(ids.data == key) for key in self.keys.data]
        self._total = len(ids.data)

    def group(self, x):
        require(x.shape[0] == self._total)
        return batch_of([x.data[rows] for rows in self._rows], x)

    def ungroup(self, x):
        require(x.lengths.tolist() == [len(rows) for rows in self._rows])
        data = np.empty_like(x.data)
        for rows, part in zip(self._rows, x.parts, strict=True):
            data[rows] = part
        return Array(data, x.dtype)


def bincount(ids, count, weights=None):
    rows = Array(np.ones(len(ids.data), np.int64), "int64") if weights is None else weights
    return reductions.FUNCTIONS["sum"](Grouping(ids, count).group(rows), axis=1)


def searchsorted(vector, x, side="left", sorter=None):
    if vector.is_ragged:
        pairs = zip(vector.parts, x.parts if x.is_ragged else x.data, strict=True)
        found = [each for part, keys in pairs for each in np.searchsorted(part, keys, side)]
        return Array(np.array(found, np.int64).reshape(x.data.shape), "int64", x.lengths)
    dtype = promoted(vector, x)
    ordered, x = cast(vector, dtype).data, cast(x, dtype)
    ordered = ordered if sorter is None else ordered[sorter.data]
    return Array(np.searchsorted(ordered, x.data, side), "int64", x.lengths)


def isin(x, members, invert=False):
    if not isinstance(members, Array) and x.is_float:
        members = cast(members, x.dtype)
    sets = np.asarray(getattr(members, "data", members))
    is_ragged = getattr(members, "is_ragged", False)
    pairs = [(x.data, sets)]
    if is_ragged:
        pairs = zip(
            np.split(x.data, np.cumsum(x.lengths[:-1], dtype=int)),
            np.split(sets, np.cumsum(members.lengths[:-1], dtype=int)),
            strict=True,
        )
    found = []
    for values, among in pairs:
        known = set(among.ravel().tolist())
        found += [(each in known) != invert for each in values.ravel().tolist()]
    return Array(np.reshape(found, x.data.shape), "bool", x.lengths)


def unique_all(x):
    _, first, inverse, counts = np.unique(
        x.anchored().data.ravel(), True, True, True, equal_nan=False
    )
    indices = (first, inverse.reshape(x.shape), counts)
    return x.holding(x.data.ravel()[first]), *(Array(each, "int64") for each in indices)


def unique_counts(x, axis=None):
    if axis is None:
        return unique_all(x)[::3]
    pairs = zip(x.parts, x.anchored().parts, strict=True)
    each = [unique_counts(Array(part, x.dtype, anchor=anchor)) for part, anchor in pairs]
    likes = x, Array(np.zeros(0, np.int64), "int64")
    return [batch_of([both[i].data for both in each], like) for i, like in enumerate(likes)]


FUNCTIONS = {
    "take": take,
    "take_along_axis": take_along_axis,
    "slice_segments": slice_segments,
    "combinations": combinations,
    "cartesian": cartesian,
    "group_by": Grouping,
    "bincount": bincount,
    "searchsorted": searchsorted,
    "isin": isin,
    "nonzero": lambda x: [Array(each, "int64") for each in np.nonzero(x.data)],
    "unique_all": unique_all,
    "unique_values": lambda x, axis=None: unique_counts(x, axis)[0],
    "unique_counts": unique_counts,
    "unique_inverse": lambda x: unique_all(x)[::2],
}
