"""Scans and rolling windows."""

from support import DTYPES

from .common import NOT_SCALAR, draw, some_axis, stretching


@draw(7)
def scan(d):
    name = d.choice(["cumulative_sum", "cumulative_prod", "logcumsumexp", "linear_scan"])
    x = d.pick(ranks=NOT_SCALAR)
    options = f"axis={some_axis(d, x)}" + d.options(reverse=(0.4, True))
    if name == "linear_scan":
        decay = d.choice([0.9, -0.5, 1, 0.0]) if d.chance(0.4) else stretching(d, x)
        options = f"{d.pick() if d.chance(0.15) else decay}, {options}"
    elif name != "logcumsumexp":
        dtype = f"sr.{d.choice(DTYPES[1:])}"
        options += d.options(include_initial=(0.25, True), dtype=(0.15, dtype))
    d.step(f"sr.{name}({x}, {options})", accumulates=True)


@draw(3)
def window(d):
    x = d.pick(ranks=NOT_SCALAR)
    axis = some_axis(d, x)
    if d.chance(0.35):
        options = d.options(reverse=(0.4, True))
        d.step(
            f"sr.cumulative_{d.choice(['max', 'min'])}({x}, axis={axis}{options})", accumulates=True
        )
    else:
        size, op = (
            d.choice([1, 2, 3, d.between(4, 40), 2**62]),
            d.choice(["sum", "mean", "max", "min"]),
        )
        d.step(f"sr.rolling({x}, {size}, {op!r}, axis={axis})", accumulates=True)
