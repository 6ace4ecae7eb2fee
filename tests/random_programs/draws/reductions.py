"""Reductions, and the ops that normalize by one."""

from support import DTYPES
from support.oracles import REDUCTIONS, result_dtype

from .common import ARITHMETIC, NOT_SCALAR, draw, some_axes, some_mask


@draw(18)
def reduction(d):
    name, x = d.choice([*REDUCTIONS, "sum", "sum", "mean", "max"]), d.pick()
    dtype = result_dtype(name, x.dtype)
    options = f"axis={some_axes(d, x)}" + d.options(keepdims=(0.5, True))
    if name in ("sum", "prod") and d.chance(0.15):
        dtype = d.choice(DTYPES[1:])
        options += f", dtype=sr.{dtype}"
    if name in ("var", "std"):
        options += d.options(correction=(0.4, d.choice([1, 1, 2, 0.5])))
    options += d.options(empty=(0.5, d.number(dtype)))
    options += f", where={some_mask(d, x)}" if d.chance(0.3) else ""
    source = f"sr.{name}({x}, {options})" if d.chance(0.8) else f"{x}.{name}({options})"
    y = d.step(source, name, accumulates=True)
    if "keepdims" in options and d.chance(0.5):
        name = d.choice(ARITHMETIC)
        d.step(f"sr.{name}({x}, {y})")


@draw(3)
def quantile(d):
    x = d.pick()
    options = f"axis={some_axes(d, x)}" + d.options(keepdims=(0.5, True), empty=(0.5, 2))
    options += f", where={some_mask(d, x)}" if d.chance(0.3) else ""
    if d.chance(0.4):
        d.step(f"sr.median({x}, {options})", accumulates=True)
    else:
        d.step(f"sr.quantile({x}, {d.choice([0, 0.1, 0.25, 0.7, 1])}, {options})", accumulates=True)


@draw(5)
def softmax(d):
    name, x = d.choice(["softmax", "log_softmax"]), d.pick(ranks=NOT_SCALAR)
    where = f", where={some_mask(d, x)}" if d.chance(0.3) else ""
    d.step(f"sr.{name}({x}, axis={some_axes(d, x)}{where})", accumulates=True)


@draw(3)
def norm(d):
    name, x = d.choice(["layer_norm", "rms_norm"]), d.pick(ranks=NOT_SCALAR)
    options = d.options(eps=(0.6, d.choice([0.01, 0.5])))
    for parameter in ["weight", "bias"] if name == "layer_norm" else ["weight"]:
        if d.chance(0.6) and x.shape[-1] is not None:
            options += f", {parameter}={d.like(x, lambda form: form[-1:])}"
    d.step(f"sr.{name}({x}{options})", accumulates=True)
