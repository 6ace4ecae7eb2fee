"""Elementwise ops and casts."""

from support import DTYPES
from support.elementwise_cases import OPS, arity

from ..oracle import OPERATORS
from .common import ARITHMETIC, draw, some_mask, stretching

_UNARY = [name for name in OPS if arity(name) == 1]
_UNARY += ["truncate", "ceiling", "real", "conj", "stop_gradient"]
_BINARY = [name for name in OPS if arity(name) == 2]


def _partner(d, x):
    """An operand to go with `x`. One of the values so far may fit only by chance."""
    if d.chance(0.25):
        return f"({d.number(x.dtype if d.chance(0.8) else 'float32')})" if x.is_float else _small(d)
    return d.pick() if d.chance(0.6) else stretching(d, x)


def _small(d):
    return str(d.choice([0, 1, 2, 3, 7, 0.5, True]))


@draw(16)
def unary(d):
    name, x = d.choice(_UNARY), d.pick()
    low, high = (name in OPS and OPS[name].smooth) or (-2, 2)
    if high < 2 and d.chance(0.7):  # Into the domain, or most results would be NaN.
        x = d.step(f"sr.tanh({x})")
    elif low > 0 and d.chance(0.7):
        x = d.step(f"sr.hypot({x}, 1.25)")
    d.step(f"sr.{name}({x})")


@draw(26)
def binary(d):
    name, x = d.choice(ARITHMETIC if d.chance(0.4) else _BINARY), d.pick()
    if name.startswith("bitwise") and x.is_float:
        x = d.like(x, dtype=d.integer_dtype())
    a, b = d.rng.sample([x, _partner(d, x)], 2)
    if name in OPERATORS and d.chance(0.6):
        d.step(f"{a} {OPERATORS[name][0]} {b}", name)
    else:
        d.step(f"sr.{name}({a}, {b})")


@draw(4)
def selection(d):
    x = d.pick()
    if d.chance(0.6):
        a, b = d.rng.sample([x, _partner(d, x)], 2)
        d.step(f"sr.where({some_mask(d, x)}, {a}, {b})")
    else:
        low, high = (d.choice([None, d.number(x.dtype), stretching(d, x, x.dtype)]) for _ in "ab")
        d.step(f"sr.clip({x}, {low}, {high})")


@draw(4)
def cast(d):
    x, dtype = d.pick(), d.choice([d.dtype(), d.choice(DTYPES)])
    d.step(d.choice([f"sr.astype({x}, sr.{dtype})", f"{x}.astype(sr.{dtype})"]), "astype")
