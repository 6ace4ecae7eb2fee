"""Several ragged axes, for the ops that are written for one."""

import dataclasses

import numpy as np
from support import split

from .arrays import Array, agree, axes_of, deepest, limit, merged, repeated, require


def inside(x, outer):
    """`x` without these outer levels, which it has or is broadcast to."""
    if not outer or not isinstance(x, Array) or x.ndim == 0:
        return x
    if x.depth >= len(outer):
        require(agree(x.levels, outer))
        return dataclasses.replace(x, levels=x.levels[len(outer) :])
    require(x.ndim > len(outer))

    def entries(each):
        data = repeated(each, outer, x.ndim)
        return np.broadcast_to(data, (outer[-1].sum(), *data.shape[1:]))

    anchor = None if x.anchor is None else entries(x.anchored())
    return Array(entries(x), x.dtype, anchor=anchor)


def within(x, outer):
    """The reverse, also of each in a list."""
    if not isinstance(x, Array):
        return [within(each, outer) for each in x]
    return dataclasses.replace(x, levels=(*outer, *x.levels))


def at_any_depth(function):
    """It then works on the innermost segments of its deepest operand."""

    def call(*operands, **options):
        outer = deepest(operands).levels[:-1]
        return within(function(*(inside(x, outer) for x in operands), **options), outer)

    return call


def numbered(x, first=0):
    """A batch with the number of each entry on axis 1 of `x`."""
    return Array(first + np.arange(x.lengths.sum()), "int64", x.levels[:1])


def picked(x, ids):
    """These entries of axis 0. In a batch, -1 picks an empty one."""
    if not x.is_ragged:
        limit(len(ids), *x.shape[1:])
        return x.holding(x.data[ids])
    none = np.zeros(0, np.int64)
    parts = [*split(numbered(x).data, x.lengths.tolist()), none]
    lengths = np.array([len(parts[i]) for i in ids], np.int64)
    return within(picked(x.values, np.concatenate([none, *(parts[i] for i in ids)])), [lengths])


def rearranged(choose, x, axis):
    """`choose` does to the numbers of a ragged axis's entries what is to be done to the entries."""
    outer = x.levels[: axis - 1]
    x = inside(x, outer)
    ids = choose(numbered(x))
    return within(picked(x.values, ids.data), (*outer, *ids.levels))


def with_flat_values(x, values):
    require(values.shape[:1] == (len(x.data),))
    return within(values, x.levels)


def merge_axes(x, axis):
    (axis,) = axes_of(axis, x.ndim)
    require(axis < x.depth)
    if axis == 0:
        return Array(x.data, x.dtype, x.levels[1:])
    joined = merged(x.levels[axis - 1 : axis + 1])
    return Array(x.data, x.dtype, (*x.levels[: axis - 1], joined, *x.levels[axis + 1 :]))


FUNCTIONS = {"merge_axes": merge_axes}
