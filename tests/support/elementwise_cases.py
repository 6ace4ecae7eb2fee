"""A row for each elementwise op. The tests of floats, integers and gradients all read it."""

import inspect
import operator
from typing import NamedTuple

import numpy as np

import serrate as sr


class Op(NamedTuple):
    # How results on floats must match: "exact", "approximate" or "predicate". None if the op takes
    # no floats, or has a test of its own.
    match: str | None
    on_floats: object = None  # Takes NumPy arrays. The default is NumPy's function of that name.
    on_integers: object = None  # Takes Python's ints. The test wraps its result.
    takes_bools: bool = False
    smooth: tuple | None = (-2, 2)  # Where to check the gradient.


def erf(x):
    """By a series whose terms all have one sign, so it keeps the precision of x's type."""
    x = np.clip(x, -6.5, 6.5)
    series = np.ones_like(x)
    ratio = 2 * x * x
    for odd in range(301, 1, -2):
        series = 1 + series * ratio / odd
    pi = np.arccos(x.dtype.type(-1))
    return 2 / np.sqrt(pi) * np.exp(-x * x) * series * x


def gelu(x):
    return np.where(x < -9, 0, x / 2 * (1 + erf(x / np.sqrt(x.dtype.type(2)))))


def silu(x):
    root = np.exp(np.minimum(x, 0) / 2)  # exp(x) itself would underflow before the result does.
    return np.maximum(x, -1e4) * root * root / (1 + np.exp(-np.abs(x)))


def floor_divide(a, b):
    """NumPy's, but with the Array API's results for infinities."""
    return np.where(np.isinf(a) | np.isinf(b), a / b, a // b)


def power(a, b):
    # NumPy may take the square root for the exponent 0.5, which IEEE's pow is not at -0 and -inf.
    return np.power(np.where((b == 0.5) & ((a == 0) | np.isinf(a)), np.abs(a), a), b)


def integer_power(base, exponent):
    if exponent < 0 and abs(base) != 1:
        return 0
    return pow(base, abs(exponent), 2**64)


def shift_count(count):
    return count if 0 <= count < 64 else 64


ABOVE_ONE, WITHIN_ONE, POSITIVE = (1.1, 3), (-0.9, 0.9), (0.4, 3)


def predicate(on_integers):
    return Op("predicate", on_integers=on_integers, smooth=None)


def on_bits(on_integers, takes_bools=False):
    return Op(None, on_integers=on_integers, takes_bools=takes_bools, smooth=None)


OPS = {
    "add": Op("exact", on_integers=operator.add, takes_bools=True),
    "subtract": Op("exact", on_integers=operator.sub),
    "multiply": Op("exact", on_integers=operator.mul, takes_bools=True),
    "divide": Op("exact", smooth=POSITIVE),
    "floor_divide": Op("exact", floor_divide, lambda a, b: a // b if b else 0, smooth=POSITIVE),
    "remainder": Op("exact", on_integers=lambda a, b: a % b if b else 0, smooth=POSITIVE),
    "pow": Op("approximate", power, integer_power, smooth=POSITIVE),
    "maximum": Op(None, on_integers=max, takes_bools=True),
    "minimum": Op(None, on_integers=min, takes_bools=True),
    "copysign": Op("exact"),
    "nextafter": Op(None),
    "hypot": Op("approximate"),
    "negative": Op("exact", on_integers=operator.neg),
    "positive": Op("exact", on_integers=operator.pos),
    "abs": Op("exact", on_integers=abs, takes_bools=True),
    "sign": Op("exact", on_integers=lambda x: (x > 0) - (x < 0)),
    "square": Op("exact", on_integers=lambda x: x * x, takes_bools=True),
    "reciprocal": Op("exact", smooth=ABOVE_ONE),
    "sqrt": Op("exact", smooth=ABOVE_ONE),
    "rsqrt": Op("approximate", lambda x: 1 / np.sqrt(x), smooth=ABOVE_ONE),
    "equal": predicate(operator.eq),
    "not_equal": predicate(operator.ne),
    "less": predicate(operator.lt),
    "less_equal": predicate(operator.le),
    "greater": predicate(operator.gt),
    "greater_equal": predicate(operator.ge),
    "isnan": predicate(lambda _: False),
    "isinf": predicate(lambda _: False),
    "isfinite": predicate(lambda _: True),
    "signbit": predicate(lambda x: x < 0),
    "logical_and": predicate(lambda a, b: a and b),
    "logical_or": predicate(lambda a, b: a or b),
    "logical_xor": predicate(lambda a, b: bool(a) != bool(b)),
    "logical_not": predicate(operator.not_),
    "bitwise_and": on_bits(operator.and_, takes_bools=True),
    "bitwise_or": on_bits(operator.or_, takes_bools=True),
    "bitwise_xor": on_bits(operator.xor, takes_bools=True),
    "bitwise_invert": on_bits(operator.invert),
    "bitwise_left_shift": on_bits(lambda x, count: x << shift_count(count)),
    "bitwise_right_shift": on_bits(lambda x, count: x >> shift_count(count)),
    "exp": Op("approximate"),
    "exp2": Op("approximate"),
    "expm1": Op("approximate"),
    "log": Op("approximate", smooth=ABOVE_ONE),
    "log2": Op("approximate", smooth=ABOVE_ONE),
    "log10": Op("approximate", smooth=ABOVE_ONE),
    "log1p": Op("approximate", smooth=ABOVE_ONE),
    "logaddexp": Op("approximate"),
    "sin": Op("approximate"),
    "cos": Op("approximate"),
    "tan": Op("approximate", smooth=WITHIN_ONE),
    "asin": Op("approximate", smooth=WITHIN_ONE),
    "acos": Op("approximate", smooth=WITHIN_ONE),
    "atan": Op("approximate"),
    "atan2": Op("approximate"),
    "sinh": Op("approximate"),
    "cosh": Op("approximate"),
    "tanh": Op("approximate"),
    "asinh": Op("approximate"),
    "acosh": Op("approximate", smooth=ABOVE_ONE),
    "atanh": Op("approximate", smooth=WITHIN_ONE),
    "floor": Op("exact", on_integers=operator.pos, takes_bools=True),
    "ceil": Op("exact", on_integers=operator.pos, takes_bools=True),
    "trunc": Op("exact", on_integers=operator.pos, takes_bools=True),
    "round": Op("exact", np.rint, on_integers=operator.pos, takes_bools=True),
    "erf": Op("approximate", erf),
    "sigmoid": Op("approximate", lambda x: 1 / (1 + np.exp(-x))),
    "relu": Op("exact", lambda x: np.where(x <= 0, 0, x), lambda x: max(x, 0), takes_bools=True),
    "gelu": Op("approximate", gelu),
    "silu": Op("approximate", silu),
    "where": Op(None, smooth=None),
    "clip": Op(None, None, lambda x, low, high: min(max(x, low), high), True, smooth=None),
}
APPROXIMATE, EXACT, PREDICATES = (
    {name: op.on_floats or getattr(np, name) for name, op in OPS.items() if op.match == match}
    for match in ("approximate", "exact", "predicate")
)


def arity(name):
    return len(inspect.signature(getattr(sr, name)).parameters)
