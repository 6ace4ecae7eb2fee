"""Questions about dtypes, and the functions of complex numbers that real ones answer too."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

from serrate import _core
from serrate._convert import number
from serrate._core import DType, Ragged, Tensor

if TYPE_CHECKING:
    from serrate._core import _A, _DTypeLike, _Host

_SIGNED = (_core.int8, _core.int16, _core.int32, _core.int64)
_UNSIGNED = (_core.uint8, _core.uint16, _core.uint32, _core.uint64)
# The bits of each float's fraction, and its largest exponent.
_FORMATS = {
    _core.float16: (10, 15),
    _core.bfloat16: (7, 127),
    _core.float32: (23, 127),
    _core.float64: (52, 1023),
}
HALVES = (_core.float16, _core.bfloat16)
FLOATS = (*_FORMATS,)
_KINDS: dict[str, tuple[DType, ...]] = {
    "bool": (_core.bool,),
    "signed integer": _SIGNED,
    "unsigned integer": _UNSIGNED,
    "integral": (*_SIGNED, *_UNSIGNED),
    "real floating": FLOATS,
    "complex floating": (),
    "numeric": (*_SIGNED, *_UNSIGNED, *FLOATS),
}
DTYPES = (_core.bool, *_KINDS["numeric"])


def is_float(x: object) -> bool:
    return isinstance(x, (Tensor, Ragged)) and x.dtype in _FORMATS


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(x: Any) -> DType:
    return x.dtype if isinstance(x, Tensor | Ragged) else _core._dtype(x)


def finfo(type: _DTypeLike | Tensor | Ragged, /) -> FloatInfo:
    """Of a float dtype or array: `bits`, `eps`, `max`, `min`, `smallest_normal` and `dtype`."""
    dtype = _dtype_of(type)
    if dtype not in _FORMATS:
        raise ValueError(f"finfo: needs a float dtype, got {dtype}. See iinfo.")
    fraction, exponent = _FORMATS[dtype]
    largest = (2 - 2.0**-fraction) * 2.0**exponent
    return FloatInfo(
        8 * dtype.itemsize, 2.0**-fraction, largest, -largest, 2.0 ** (1 - exponent), dtype
    )


def iinfo(type: _DTypeLike | Tensor | Ragged, /) -> IntegerInfo:
    """Of an integer dtype or array: `bits`, `max`, `min` and `dtype`."""
    dtype = _dtype_of(type)
    if dtype not in _KINDS["integral"]:
        raise ValueError(f"iinfo: needs an integer dtype, got {dtype}. See finfo.")
    bits = 8 * dtype.itemsize
    lowest = -(2 ** (bits - 1)) if dtype in _SIGNED else 0
    return IntegerInfo(bits, lowest + 2**bits - 1, lowest, dtype)


def isdtype(dtype: _DTypeLike, kind: DType | str | tuple[DType | str, ...]) -> bool:
    """Whether a dtype is of a kind, such as "integral", or is that dtype, or any of a tuple."""
    if isinstance(kind, tuple):
        return any([isdtype(dtype, each) for each in kind])
    if not isinstance(kind, str):
        return _core._dtype(dtype) is _core._dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: the kinds are {', '.join(map(repr, _KINDS))}, got {kind!r}.")
    return _core._dtype(dtype) in _KINDS[kind]


def result_type(*arrays_and_dtypes: _DTypeLike | Tensor | Ragged | float) -> DType:
    """The dtype in which arrays, dtypes and numbers meet.

    >>> sr.result_type(sr.int8, sr.uint8), sr.result_type(sr.float16, 2.5)
    (serrate.int16, serrate.float16)
    """
    given = [number(each) for each in arrays_and_dtypes]
    numbers = [each for each in given if isinstance(each, int | float)]
    dtypes = [_dtype_of(each) for each in given if not isinstance(each, int | float)]
    if not dtypes:
        raise ValueError(f"result_type: needs at least one array or dtype, got {given}.")
    dtype = functools.reduce(_core._promote, dtypes)
    if dtype not in _FORMATS and any(isinstance(each, float) for each in numbers):
        return _core.float32
    is_widened = dtype is _core.bool and not all(isinstance(each, bool) for each in numbers)
    return _core.int64 if is_widened else dtype


def can_cast(from_: _DTypeLike | Tensor | Ragged, to: _DTypeLike, /) -> bool:
    """Whether promotion takes one dtype to another of its own kind: bool, integer or float."""
    source, target = _dtype_of(from_), _core._dtype(to)
    kinds = ("bool", "integral", "real floating")
    is_one_kind = any(source in _KINDS[kind] and target in _KINDS[kind] for kind in kinds)
    return is_one_kind and _core._promote(source, target) is target


def real(x: _A | _Host, /) -> _A:
    """A copy of x, since serrate has no complex numbers."""
    return _core.positive(x)  # type: ignore[return-value]


def conj(x: _A | _Host, /) -> _A:
    """A copy of x, since serrate has no complex numbers."""
    return real(x)


def imag(x: _A | _Host, /) -> _A:
    """Zeros shaped like x, since serrate has no complex numbers."""
    return _core.zeros_like(real(x))
