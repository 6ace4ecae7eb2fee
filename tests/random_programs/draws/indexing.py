"""Indexing, gathers and grouping."""

import numpy as np

from ..oracle.arrays import require
from .common import NOT_SCALAR, draw, some_axis, some_level, with_ones, with_size


def _ids(d, x, axis, form):
    """Valid ids into a dense axis. `form` gets a number of them, 0 if the axis is empty."""
    count = d.between(0, 5)
    return d.input(
        lambda sizes, v: form(sizes, v[x].form, count if v[x].shape[axis] else 0),
        d.integer_dtype(),
        lambda v: (-v[x].shape[axis], v[x].shape[axis]),
    )


def _vector(sizes, form, count):
    return (count,)


def _slice(d):
    start, stop = (d.choice(["", "", d.between(-4, 4), d.between(-40, 40)]) for _ in range(2))
    return f"{start}:{stop}:{d.choice(['', '', '', 2, 3, -1, -2])}"


@draw(6)
def basic_index(d):
    x = d.pick()
    key = [d.choice([":", ":", _slice(d), _slice(d), d.between(-2, 1)]) for _ in range(x.ndim)]
    cut, fixed = d.between(0, x.ndim), x.depth + x.is_ragged
    key = key[:cut] if d.chance(0.6) else ["...", *key[cut:]]
    if d.chance(0.3) or not key:
        key.insert(d.between(fixed, max(len(key), fixed, 2)), None)
    require(None not in key[:fixed] or key[0] == "...")
    d.step(f"{x}[{', '.join(map(str, key))}]", "index")


@draw(4)
def array_index(d):
    x = d.pick(ranks=NOT_SCALAR)
    axis = d.between(0, x.ndim - 1)
    before = ":, " * axis
    if 0 < axis <= x.depth:
        if x.ndim == axis + 1 and d.chance(0.5):
            key = d.step(f"{x} > 0", "greater")
        else:
            key = d.like(x, lambda form: form[: axis + 1], "bool")
        before = ""
    elif d.chance(0.4):
        end = axis + 1 if x.is_ragged else d.between(axis + 1, x.ndim)
        key = d.like(x, lambda form: form[axis:end], "bool")
    else:
        key = _ids(d, x, axis, _vector)
        if not x.is_ragged and axis + 1 < x.ndim and d.chance(0.4):
            other = d.between(axis + 1, x.ndim - 1)
            column = _ids(d, x, other, lambda sizes, form, count: (count, 1))
            key = f"{key}, {':, ' * (other - axis - 1)}{column}"
    d.step(f"{x}[{before}{key}]", "index")


def _ragged_ids(sizes, form, count):
    return *sizes.batch[:-1], [length * bool(form[0]) for length in sizes.lengths]


def _ids_in_segments(d, x, axis, ragged, trailing):
    """Ragged ids are valid. Dense ones are not, where a segment is empty."""
    count = d.between(0, 3)

    def form(sizes, values):
        outer, (lengths, *rest) = values[x].form[:axis], values[x].form[axis:]
        rows = np.minimum(lengths * 2, (np.arange(len(lengths)) + count) % 5) if ragged else count
        return *outer, rows, *trailing(rest)

    def bounds(values):
        (rows, *rest), lengths = form(None, values)[axis:], values[x].form[axis]
        lengths = np.repeat(lengths, rows) if ragged else lengths[:, None]
        lengths = lengths.reshape(lengths.shape + (1,) * len(rest))
        return -lengths, lengths

    return d.input(form, d.integer_dtype(), bounds)


def _perhaps_outside(d, x, ids):
    """The ids and no option, or ids that may be out of range and a fill."""
    if d.chance(0.7):
        return ids, ""
    return d.step(f"{ids} + {ids}", "add"), f", fill={d.number(x.dtype)}"


@draw(4)
def take(d):
    x = d.pick(ragged=d.chance(0.4), ranks=NOT_SCALAR)
    axis = d.between(0, x.ndim - 1)
    if not x.is_ragged and d.chance(0.6):
        axis, ids = 0, _ids(d, x, 0, _ragged_ids)
    elif 0 < axis < x.depth and d.chance(0.3):
        ids = d.input(lambda *_: (2,), d.integer_dtype(), lambda _: (-1, 1))
    elif 0 < axis <= x.depth:
        ids = _ids_in_segments(d, x, axis, True, lambda rest: ())
    else:
        ids = _ids(d, x, axis, _vector)
    if axis == 0 and d.chance(0.3):
        d.step(f"{x}[{ids}]")
    else:
        ids, fill = _perhaps_outside(d, x, ids)
        d.step(f"sr.take({x}, {ids}, axis={axis}{fill})")


@draw(3)
def take_along_axis(d):
    x = d.pick(ranks=NOT_SCALAR)
    axis = some_axis(d, x) % x.ndim
    if d.chance(0.2):
        ids = d.step(f"sr.argmax({x}, axis={axis}, keepdims=True)")
    elif x.is_ragged and axis == x.depth:
        trailing = d.choice([tuple, lambda rest: [1] * len(rest)])
        ids = _ids_in_segments(d, x, axis, d.chance(0.6), trailing)
    else:
        ids = _ids(d, x, axis, lambda sizes, form, count: with_size(form, axis, count))
    ids, fill = _perhaps_outside(d, x, ids)
    d.step(f"sr.take_along_axis({x}, {ids}, axis={axis}{fill})")


@draw(1.5)
def slice_segments(d):
    x = d.pick(ragged=True)

    def bound():
        level = some_level(d, x)
        if d.chance(0.4):
            return d.choice([None, d.between(-4, 4)])
        return d.like(x, lambda form: with_ones(form[: x.depth], level, x.depth), d.integer_dtype())

    d.step(f"sr.slice_segments({x}, {bound()}, {bound()})")


@draw(2)
def tuples(d):
    x = d.pick(ragged=True)
    if d.chance(0.5):
        n = d.between(1, 4)
        d.step(f"sr.combinations({x}, {n})[{d.between(0, n - 1)}]")
    else:
        other = d.choice([d.like(x), d.pick(ragged=True)])
        d.step(f"sr.cartesian({x}, {other})[{d.between(0, 1)}]")


@draw(2)
def grouping(d):
    x, count = d.pick(ragged=False, ranks=NOT_SCALAR), d.choice([1, 2, 3, 5, 40])
    ids = d.like(x, lambda form: form[:1], d.integer_dtype(), bounds=lambda _: (0, count))
    by = f"sr.group_by({ids}, {count})" if d.chance(0.6) else f"sr.group_by({ids})"
    groups = d.step(f"{by}.group({x})", "group")
    if d.chance(0.3):
        d.step(f"{by}.keys")
    if d.chance(0.5):
        name = d.choice(["cumulative_sum", "softmax", "flip"])
        changed = d.step(f"sr.{name}({groups}, axis=1)", accumulates=True)
        d.step(f"{by}.ungroup({changed})", "ungroup")


@draw(1)
def bincount(d):
    x, count = d.pick(ragged=False, ranks=NOT_SCALAR), d.choice([1, 2, 3, 5, 40])
    ids = d.like(x, lambda form: form[:1], d.integer_dtype(), bounds=lambda _: (0, count))
    weights = f", weights={x}" if d.chance(0.7) else ""
    d.step(f"sr.bincount({ids}, {count}{weights})", accumulates=True)
