"""Ops that move, join, reshape and repeat."""

from ..draft import rank_of
from ..oracle.arrays import require
from .common import (
    NOT_SCALAR,
    draw,
    some_axes,
    some_axis,
    some_level,
    stretching,
    with_lengths,
    with_ones,
    with_size,
)


@draw(5)
def move_along(d):
    x = d.pick(ranks=NOT_SCALAR)
    axis, n = some_axis(d, x), d.choice([1, -1, d.between(-5, 5), d.between(-40, 40)])
    choices = [
        f"sr.shift({x}, {n}, axis={axis}{d.options(fill=(0.5, d.number(x.dtype)))})",
        f"sr.shift({x}, {n}, axis={axis})",
        f"sr.flip({x}, axis={some_axes(d, x)})",
        f"sr.roll({x}, {n}, axis={axis if d.chance(0.8) else None})",
        f"sr.{d.choice(['triu', 'tril'])}({x}, k={d.between(-2, 2)})",
    ]
    d.step(d.choice(choices))


def _joining(d, x, axis):
    """A new input to join to `x` along the axis."""
    size, axis = d.between(0, 3), axis % x.ndim
    if not x.is_ragged or (axis > x.depth and d.chance(0.6)):
        return d.like(x, lambda form: with_size(form, axis, size))
    if axis == 0:
        return d.like(x, lambda form: with_lengths((size, *form[1:]), 1, [2, 0, 33][:size]))
    if axis < x.depth or (axis == x.depth and d.chance(0.5)):
        return d.like(x, lambda form: with_lengths(form, axis, form[axis][::-1] // 2))
    first = 0 if d.chance(0.3) else some_level(d, x)
    return d.like(x, lambda form: with_size(with_ones(form, first, x.depth + 1), axis, size))


@draw(5)
def join(d):
    x = d.pick(ranks=NOT_SCALAR)
    axis, name = d.between(-x.ndim, x.ndim - 1), d.choice(["concat"] * 3 + ["stack", "diff"])
    if name == "diff":
        ends = [f", {end}={_joining(d, x, axis)}" for end in ("prepend", "append") if d.chance(0.3)]
        d.step(f"sr.diff({x}, axis={axis}{''.join(ends)})")
        return
    parts, rank = [x], rank_of(x.form)
    for _ in range(d.between(0, 2) or 1):
        if d.chance(0.4):
            parts.append(d.pick(ranks=[rank]) if rank < 5 else x)
        else:
            parts.append(d.like(x) if name == "stack" else _joining(d, x, axis))
    d.rng.shuffle(parts)
    axis = None if name == "concat" and d.chance(0.1) else axis
    d.step(f"sr.{name}([{', '.join(parts)}], axis={axis})")


@draw(5)
def rearrange(d):
    x = d.pick()
    fixed = x.depth + x.is_ragged
    order = (*range(fixed), *d.rng.sample(range(fixed, x.ndim), x.ndim - fixed))
    axis, other = (d.between(fixed, max(x.ndim - 1, fixed)) for _ in range(2))
    choices = [
        f"sr.permute_dims({x}, {order})",
        f"sr.moveaxis({x}, {axis}, {other})",
        f"sr.matrix_transpose({x})",
        f"sr.expand_dims({x}, axis={d.between(fixed, x.ndim)})",
        f"sr.squeeze({x}, axis={x.shape.index(1) if 1 in x.shape else 0})",
        f"sr.repeat({x}, {d.between(0, 3)}, axis={d.choice([axis, axis, None])})",
    ]
    if not x.is_ragged:
        shape = d.choice([(-1,), (-1, 1), (1, -1), (-1, 2), (3, -1), (-1, 1, 3)])
        choices += [f"sr.reshape({x}, {shape})", f"{x}.reshape({shape})", f"{x}.mT"]
        choices += [f"sr.tile({x}, {tuple(d.between(1, 2) for _ in range(d.between(1, 3)))})"]
    require(rank_of(x.form) < 6)
    d.step(d.choice(choices))


@draw(2.5)
def spread(d):
    x, which = d.pick(ragged=False), d.between(0, 1)
    kind = d.between(0, 4)
    if kind == 0:  # These two read sizes, which a trace has only for its inputs.
        x = d.like(x)
        d.step(f"sr.broadcast_to({stretching(d, x)}, (2, *{x}.shape))")
    elif kind == 1:
        x = d.fresh(ranks=NOT_SCALAR)
        axis = d.between(0, x.ndim - 1)
        require((x.shape[axis] or 0) < 40)
        d.step(f"sr.unstack({x}, axis={axis})[{-which}]")
    elif kind == 2:
        d.step(f"sr.broadcast_arrays({x}, {stretching(d, x)})[{which}]")
    elif kind == 3:
        x, indexing = d.pick(False, [1]), d.choice(["xy", "ij"])
        other = d.input(lambda sizes, _: (sizes.other,), x.dtype)
        d.step(f"sr.meshgrid({x}, {other}, indexing='{indexing}')[{which}]")
    else:
        axis = d.between(0, x.ndim - 1)
        counts = d.like(x, lambda f: (f[axis],), d.integer_dtype(), bounds=lambda _: (0, 3))
        d.step(f"sr.repeat({x}, {counts}, axis={axis})")
