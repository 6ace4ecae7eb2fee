"""What only nested batches do: changes of depth, and chains in which several depths meet."""

from ..oracle.arrays import require
from .common import ARITHMETIC, draw, some_level, some_run, stretching, with_lengths


def _nested(d, ranks=range(9)):
    x = d.pick(True, ranks)
    return x if x.depth > 1 else d.fresh(True, ranks)


def _reduced(d, x, axis, keepdims):
    name = d.choice(["sum", "sum", "mean", "max", "min", "logsumexp"])
    options = f"keepdims={keepdims}{d.options(empty=(0.6, 1))}"
    return d.step(f"sr.{name}({x}, axis={axis}, {options})", accumulates=True)


def _combined(d, x, other):
    a, b = d.rng.sample([x, other], 2)
    return d.step(f"sr.{d.choice(ARITHMETIC)}({a}, {b})")


def _viewed(d, x):
    """The same rows, under other ragged axes."""
    if x.depth > 1 and d.chance(0.7):
        axis = d.between(0, x.depth - 1)
        return d.step(f"sr.merge_axes({x}, {d.choice([axis, axis - x.ndim])})")
    rows = d.step(f"{x}.flat_values")
    rows = _combined(d, rows, stretching(d, rows)) if d.chance(0.5) else rows
    axis = some_level(d, x)
    other = d.like(x, lambda form: with_lengths(form, axis, form[axis][::-1]))
    return d.step(f"{other}.with_flat_values({rows})")


@draw(4, least_depth=2)
def change_depth(d):
    _viewed(d, _nested(d))


@draw(2, least_depth=2)
def regroup(d):
    """A batch whose outer lengths are computed, so that a trace does not know them."""
    x = d.pick(ragged=True)
    require(x.depth < 3)
    mask = d.like(x, lambda form: form[:2], "bool")
    kept = d.step(f"{x}[{mask}]", "index")
    d.step(f"sr.Ragged.from_lengths({d.step(f'{kept}.values * 2')}, {kept}.segments)")


@draw(14, least_depth=2)
def across_levels(d):
    """Operands and reductions of several depths, which fuse into few steps."""
    x = _nested(d)
    for _ in range(d.between(1, 3)):
        other = stretching(d, x) if d.chance(0.5) else _reduced(d, x, some_run(d, x), True)
        if d.chance(0.3):
            other = _combined(d, other, stretching(d, x))
        x = _combined(d, x, other)
        x = _viewed(d, x) if d.chance(0.1) else x
    if d.chance(0.6):
        axis = some_run(d, x) if d.chance(0.7) else -1
        y = _reduced(d, x, axis, d.chance(0.5))
        if d.chance(0.5):
            _combined(d, y, stretching(d, y))


@draw(8, least_depth=2)
def pool(d):
    """Rows from a gather or a matmul with an epilogue, reduced one level after another."""
    x, columns = _nested(d, [3]), d.choice([1, 3, 8, 17, 40])
    if d.chance(0.6):
        weights = d.like(x, lambda form: (form[-1], columns))
        x = d.step(f"{x} @ {weights}", "matmul", accumulates=True)
    else:
        level = some_level(d, x)
        table = d.like(x, lambda form: (5, *[1] * (x.depth - level), form[-1]))
        ids = d.like(x, lambda form: form[: level + 1], d.integer_dtype(), bounds=lambda _: (-5, 5))
        rows = d.step(f"{table}[{ids}]", "index")
        x = rows if level == x.depth and d.chance(0.5) else _combined(d, x, rows)
    for _ in range(d.between(0, 3)):
        x = _viewed(d, x) if d.chance(0.2) else x
        x = _combined(d, x, stretching(d, x)) if d.chance(0.7) else d.step(f"sr.tanh({x})")
    while x.is_ragged and d.chance(0.7):
        x = _reduced(d, x, x.depth if d.chance(0.7) else some_run(d, x), d.chance(0.3))
