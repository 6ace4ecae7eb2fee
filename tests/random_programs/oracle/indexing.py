"""Indexing, gathers, grouping and searching."""

import functools
import itertools
import math

import numpy as np

from . import reductions
from .arrays import Array, agree, axes_of, batch_of, cast, limit, promoted, require, rows_for
from .nesting import at_any_depth, inside, picked, rearranged, within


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
    key = (*key, *[slice(None)] * (x.depth + 1 - len(key)))
    (segments, *ragged), trailing = key[: x.depth + 1], key[x.depth + 1 :]
    require(segments is not None and None not in ragged)
    x = x.holding(x.data[:, *map(_plain, trailing)])
    chosen = np.arange(len(x.lengths))[_plain(segments)]
    x, axis = picked(x, chosen.reshape(-1)), 1
    if chosen.ndim == 0:
        return index(x.values, tuple(ragged))
    for each in ragged:
        x = rearranged(functools.partial(_in_each_segment, key=each), x, axis)
        axis += isinstance(each, slice)
    return x


def _in_each_segment(x, key):
    parts = [part[key] for part in x.parts]
    return batch_of(parts, x) if isinstance(key, slice) else Array(parts, x.dtype)


def _masked(x, mask):
    require(mask.data.ndim == 1 and mask.depth <= x.depth and agree(x.levels, mask.levels))
    keeps = inside(mask, mask.levels[:-1]).parts

    def choose(ids):
        return batch_of([part[keep] for part, keep in zip(ids.parts, keeps, strict=True)], ids)

    return rearranged(choose, x, mask.depth)


def index(x, key):
    if isinstance(key, Array) and key.is_ragged:
        return _masked(x, key) if key.dtype == "bool" else take(x, key, 0)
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
            np.take(*_with_fill(x, x.data, indices, axis, fill), axis), x.dtype, ids.levels
        )
    if axis > x.depth:
        axis -= x.depth
        return x.holding(np.take(*_with_fill(x, x.data, indices, axis, fill), axis))
    if axis == 0:
        count = len(x.lengths)
        inside_range = (indices >= -count) & (indices < count)
        require(not ids.is_ragged and (fill is not None or inside_range.all()))
        return picked(x, np.where(inside_range, indices % max(count, 1), -1))
    outer = x.levels[: axis - 1]
    ids = inside(ids, outer) if ids.is_ragged else ids
    if axis == x.depth:
        return within(_take_rows(inside(x, outer), ids, fill), outer)

    def choose(numbers):
        taken = _take_rows(numbers, ids, None if fill is None else -1)
        return taken if taken.is_ragged else batch_of(taken.data, numbers)

    return rearranged(choose, x, axis)


def _take_rows(x, ids, fill):
    indices = ids.data.astype(np.int64)
    indices = indices.reshape(*[1] * (not ids.is_ragged), len(indices), *[1] * (x.ndim - 2))
    return take_along_axis(x, Array(indices, "int64", ids.levels), 1, fill)


def take_along_axis(x, ids, axis=-1, fill=None):
    def along(data, ids, axis):
        return np.take_along_axis(*_with_fill(x, data, ids.astype(np.int64), axis, fill), axis)

    (axis,) = axes_of(axis, x.ndim)
    require(ids.ndim == x.ndim)
    if not x.is_ragged:
        require(not ids.is_ragged)
        return x.holding(along(x.data, ids.data, axis))
    require(axis >= x.depth)
    if axis > x.depth:
        return x.holding(along(x.data, rows_for(ids, x), axis - x.depth))
    if x.depth > 1:
        return at_any_depth(take_along_axis)(x, ids, axis=1, fill=fill)
    count = len(x.lengths)
    each = ids.parts if ids.is_ragged else np.broadcast_to(ids.data, (count, *ids.shape[1:]))
    parts = [along(part, indices, 0) for part, indices in zip(x.parts, each, strict=True)]
    trailing = np.broadcast_shapes(x.shape[2:], ids.shape[2:])
    taken = batch_of(parts, Array(np.zeros((0, *trailing)), x.dtype))
    if ids.is_ragged:
        return taken
    return Array(taken.data.reshape(count, ids.shape[1], *trailing), x.dtype)


@at_any_depth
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


@at_any_depth
def combinations(x, n=2):
    limit(sum(math.comb(length, n) for length in x.lengths.tolist()), *x.data.shape[1:])
    return _members([x] * n, (itertools.combinations(range(length), n) for length in x.lengths))


@at_any_depth
def cartesian(a, b):
    require(a.is_ragged and b.is_ragged and len(a.lengths) == len(b.lengths))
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
    if vector.depth > 1:
        return at_any_depth(searchsorted)(vector, x, side)
    if vector.is_ragged:
        pairs = zip(vector.parts, x.parts if x.is_ragged else x.data, strict=True)
        found = [each for part, keys in pairs for each in np.searchsorted(part, keys, side)]
        return Array(np.array(found, np.int64).reshape(x.data.shape), "int64", x.levels)
    dtype = promoted(vector, x)
    ordered, x = cast(vector, dtype).data, cast(x, dtype)
    ordered = ordered if sorter is None else ordered[sorter.data]
    return Array(np.searchsorted(ordered, x.data, side), "int64", x.levels)


def isin(x, members, invert=False):
    if getattr(members, "depth", 0) > 1:
        return at_any_depth(isin)(x, members, invert)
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
    return Array(np.reshape(found, x.data.shape), "bool", x.levels)


def unique_all(x):
    _, first, inverse, counts = np.unique(
        x.anchored().data.ravel(), True, True, True, equal_nan=False
    )
    indices = (first, inverse.reshape(x.shape), counts)
    return x.holding(x.data.ravel()[first]), *(Array(each, "int64") for each in indices)


@at_any_depth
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
