"""The gradient rules of elementwise ops."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from serrate import _core as sr
from serrate import _recording
from serrate._autograd.call import Array, Call, Rule, widened

# Takes the result's gradient, the result, and the operands. None stands for a gradient of zero.
Partial = Callable[..., Any] | None


# Rules scale a gradient only with these, or by a finite constant, so that 0 * inf gives 0.
_times = _recording.multiply_cotangent
_over = _recording.divide_cotangent


def _is_number(x: object) -> bool:
    return isinstance(x, int | float)


def _share(g: Array, wins: Any, ties: Any) -> Any:
    return sr.where(ties, g * 0.5, sr.where(wins, g, 0))


def _if_larger(g: Array, a: Any, b: Any) -> Any:
    return _share(g, (a > b) | (a != a), a == b)


def _if_smaller(g: Array, a: Any, b: Any) -> Any:
    return _share(g, (a < b) | (a != a), a == b)


def _raised(x: Any, low: Any) -> Any:
    return max(x, low) if _is_number(x) and _is_number(low) else sr.maximum(x, low)


# At 0 the general formulas give 0 * inf, where the limit is 0.
def _by_base(g: Array, y: Array, base: Any, power: Any) -> Any:
    if _is_number(power):
        return _times(_times(g, power), base ** (power - 1 if power else power))
    return _times(_times(g, power), base ** sr.where((power == 0) & (base == 0), 0, power - 1))


def _by_power(g: Array, y: Array, base: Any, power: Any) -> Any:
    if _is_number(base):
        return _times(_times(g, y), math.log(base) if base > 0 else 0.0 if base == 0 else math.nan)
    return _times(_times(g, y), sr.log(sr.where(base == 0, 1, base)))


def _over_length(x: Any, length: Any) -> Any:
    return x / sr.where(length == 0, 1, length)


def _over_squares(x: Any, a: Any, b: Any) -> Any:
    length = sr.hypot(a, b)
    return sr.where(sr.isinf(length), 0, _over_length(_over_length(x, length), length))


def _weight(a: Any, b: Any, y: Array) -> Any:
    """Of `a` in logaddexp. Two equal infinities have no difference."""
    return sr.where(y == -math.inf, 0, sr.sigmoid(sr.where(a == b, _finite_or_0(a - b), a - b)))


def _finite_or_0(x: Any) -> Any:
    return sr.where(sr.isfinite(x), x, 0)


def _gelu(g: Array, y: Array, x: Any) -> Any:
    density = sr.exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
    return _times(g, 0.5 + 0.5 * sr.erf(x * math.sqrt(0.5)) + sr.where(sr.isinf(x), 0, x) * density)


def _silu(g: Array, y: Array, x: Any) -> Any:
    return _times(g, sr.sigmoid(x) * (1 + sr.where(sr.isinf(x), 0, x) * sr.sigmoid(-x)))


def _flat_at_zero(partial: Callable[..., Any]) -> Partial:
    """Where the cotangent `a` is 0, nothing depends on `b`, whatever reaches the result."""
    return lambda g, y, a, b: partial(sr.where(a == 0, _finite_or_0(g), g), y, a, b)


_PRODUCT = (lambda g, y, a, b: _times(g, b), lambda g, y, a, b: _times(g, a))
_QUOTIENT = (lambda g, y, a, b: _over(g, b), lambda g, y, a, b: _over(_times(-g, y), b))

# Where a curve flattens, 1 - y would lose every digit, so sigmoid and tanh go by x.
_PARTIALS: dict[str, tuple[Partial, ...]] = {
    "subtract": (lambda g, *_: g, lambda g, *_: -g),
    "add": (lambda g, *_: g, lambda g, *_: g),
    "negative": (lambda g, *_: -g,),
    "positive": (lambda g, *_: g,),
    "multiply": _PRODUCT,
    "multiply_cotangent": (_PRODUCT[0], _flat_at_zero(_PRODUCT[1])),
    "divide": _QUOTIENT,
    "divide_cotangent": (_QUOTIENT[0], _flat_at_zero(_QUOTIENT[1])),
    "floor_divide": (None, None),
    "remainder": (lambda g, *_: g, lambda g, y, a, b: _times(-g, a // b)),
    "pow": (_by_base, _by_power),
    "maximum": (lambda g, y, a, b: _if_larger(g, a, b), lambda g, y, a, b: _if_larger(g, b, a)),
    "minimum": (lambda g, y, a, b: _if_smaller(g, a, b), lambda g, y, a, b: _if_smaller(g, b, a)),
    "clip": (
        lambda g, y, x, low, high: _if_larger(_if_smaller(g, _raised(x, low), high), x, low),
        lambda g, y, x, low, high: _if_larger(_if_smaller(g, _raised(x, low), high), low, x),
        lambda g, y, x, low, high: _if_smaller(g, high, _raised(x, low)),
    ),
    "where": (None, lambda g, y, c, *_: sr.where(c, g, 0), lambda g, y, c, *_: sr.where(c, 0, g)),
    "nextafter": (lambda g, *_: g, None),
    "copysign": (lambda g, y, a, b: _times(g, sr.sign(a) * sr.sign(y)), None),
    "hypot": (
        lambda g, y, a, b: _times(g, _over_length(a, y)),
        lambda g, y, a, b: _times(g, _over_length(b, y)),
    ),
    "atan2": (
        lambda g, y, a, b: _times(g, _over_squares(b, a, b)),
        lambda g, y, a, b: _times(-g, _over_squares(a, a, b)),
    ),
    "logaddexp": (
        lambda g, y, a, b: _times(g, _weight(a, b, y)),
        lambda g, y, a, b: _times(g, _weight(b, a, y)),
    ),
    "abs": (lambda g, y, x: _times(g, sr.sign(x)),),
    "square": (lambda g, y, x: _times(g, x + x),),
    "reciprocal": (lambda g, y, x: _times(_times(-g, y), y),),
    "sqrt": (lambda g, y, x: _over(g, y + y),),
    "rsqrt": (lambda g, y, x: _over(_times(g * -0.5, y), x),),
    "exp": (lambda g, y, x: _times(g, y),),
    "exp2": (lambda g, y, x: _times(g, y) * math.log(2),),
    "expm1": (lambda g, y, x: _times(g, sr.exp(x)),),
    "log": (lambda g, y, x: _over(g, x),),
    "log2": (lambda g, y, x: _over(g, x * math.log(2)),),
    "log10": (lambda g, y, x: _over(g, x * math.log(10)),),
    "log1p": (lambda g, y, x: _over(g, 1 + x),),
    "sin": (lambda g, y, x: _times(g, sr.cos(x)),),
    "cos": (lambda g, y, x: _times(-g, sr.sin(x)),),
    "tan": (lambda g, y, x: _times(g, 1 + y * y),),
    "asin": (lambda g, y, x: _times(g, sr.rsqrt((1 - x) * (1 + x))),),
    "acos": (lambda g, y, x: _times(-g, sr.rsqrt((1 - x) * (1 + x))),),
    "atan": (lambda g, y, x: _over(g, 1 + x * x),),
    "sinh": (lambda g, y, x: _times(g, sr.cosh(x)),),
    "cosh": (lambda g, y, x: _times(g, sr.sinh(x)),),
    "tanh": (lambda g, y, x: _times(g, _recording.sech_squared(x)),),
    "sech_squared": (lambda g, y, x: _times(g, -2 * y * sr.tanh(x)),),
    "asinh": (lambda g, y, x: _over(g, sr.hypot(x, 1)),),
    "acosh": (lambda g, y, x: _times(_times(g, sr.rsqrt(x - 1)), sr.rsqrt(x + 1)),),
    "atanh": (lambda g, y, x: _over(g, (1 - x) * (1 + x)),),
    "erf": (lambda g, y, x: _times(g, sr.exp(-x * x)) * (2 / math.sqrt(math.pi)),),
    "sigmoid": (lambda g, y, x: _times(g, y * sr.sigmoid(-x)),),
    "relu": (lambda g, y, x: sr.where(x > 0, g, 0),),
    "gelu": (_gelu,),
    "silu": (_silu,),
    **dict.fromkeys(("sign", "floor", "ceil", "trunc", "round"), (None,)),
}
_LINEAR = ("add", "subtract", "negative", "positive")


def _rule(name: str, partials: tuple[Partial, ...]) -> Rule:
    def pull(call: Call, g: Array, i: int) -> Any:
        partial = partials[i]
        if partial is None or name in _LINEAR:
            return partial and partial(g)
        if name != "where":
            return partial(*_recording.widened_operands(g, call.result, call.inputs))
        if _is_number(condition := call.inputs[0]):
            return g if bool(condition) == (i == 1) else None
        return partial(widened(g), call.result, condition)

    reads_values = name not in _LINEAR and any(partials)
    return Rule(pull, broadcasts=len(partials) > 1, reads_values=reads_values)


RULES = {name: _rule(name, partials) for name, partials in _PARTIALS.items()}
