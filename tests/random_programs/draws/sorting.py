"""Sorting, ranking and searching."""

from ..oracle.arrays import require
from .common import NOT_SCALAR, SIDES, draw, some_axes, some_axis


@draw(4)
def sort(d):
    x = d.pick(ranks=NOT_SCALAR)
    axis, name = some_axis(d, x), d.choice(["sort", "argsort", "top_k"])
    if name == "top_k":
        k, options = d.choice([0, 1, 2, 3, 40]), d.options(largest=(0.4, False))
        d.step(f"sr.top_k({x}, {k}, axis={axis}{options})[{d.between(0, 1)}]")
        return
    y = d.step(f"sr.{name}({x}, axis={axis}{d.options(descending=(0.5, True))})")
    if name == "argsort" and d.chance(0.5):
        d.step(f"sr.take_along_axis({d.choice([x, d.like(x)])}, {y}, axis={axis})")


@draw(4)
def search(d):
    name = d.choice(["searchsorted", "isin", "count_nonzero", "nonzero", "unique", "unique"])
    x = d.pick(ragged=False if name in ("nonzero", "unique") else None)
    if name == "searchsorted":
        vector, options = d.pick(False, [1]), f"side={d.choice(SIDES)}"
        if d.chance(0.3):
            options += f", sorter={d.step(f'sr.argsort({vector})')}"
        else:
            vector = d.step(f"sr.sort({vector})")
        require(vector.dtype == x.dtype or vector.is_float == x.is_float)
        d.step(f"sr.searchsorted({vector}, {x}, {options})")
    elif name == "isin":
        members = d.pick() if d.chance(0.8) else d.number(x.dtype)
        if getattr(members, "is_ragged", False):  # Its segments must be those of x at any size.
            members = d.step(
                f"{x}[{':, ' * x.depth}::2]" if x.is_ragged else f"{members}.flat_values"
            )
        d.step(f"sr.isin({x}, {members}{d.options(invert=(0.3, True))})")
    elif name == "count_nonzero":
        d.step(f"sr.count_nonzero({x}, axis={some_axes(d, x)}{d.options(keepdims=(0.5, True))})")
    elif name == "nonzero":
        d.step(f"sr.nonzero({x})[{d.between(0, x.ndim - 1)}]")
    else:
        name, count = d.choice([("values", 0), ("counts", 2), ("inverse", 2), ("all", 4)])
        d.step(f"sr.unique_{name}({x})" + (f"[{d.between(0, count - 1)}]" if count else ""))


@draw(2)
def rank(d):
    x = d.pick(ranks=NOT_SCALAR)
    ties, options = (
        d.choice(["average", "min", "dense", "ordinal"]),
        d.options(descending=(0.5, True)),
    )
    d.step(f"sr.rank({x}, axis={some_axis(d, x)}, ties={ties!r}{options})")


@draw(2)
def search_segments(d):
    x, name = d.pick(True, [2]), d.choice(["searchsorted", "unique_values", "unique_counts"])
    if name == "searchsorted":
        keys = d.like(x, d.choice([tuple, lambda form: (*form[:-1], 3)]), x.dtype)
        d.step(f"sr.searchsorted({d.step(f'sr.sort({x})')}, {keys}, side={d.choice(SIDES)})")
    else:
        d.step(
            f"sr.{name}({x}, axis={x.depth})" + (f"[{d.between(0, 1)}]" * (name == "unique_counts"))
        )
