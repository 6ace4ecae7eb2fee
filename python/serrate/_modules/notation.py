"""The shape notation of `where=`, such as "A[~ i j] B[~ j k] -> A[~ i k]"."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, NoReturn

from serrate import _core, _recording
from serrate._core import DType, Ragged, Tensor
from serrate._tracing.regions import shape_of, shapes_agree

Shape = tuple[int | None, ...]

_TOKEN = re.compile(r"->|\w+|\S")
_MAX_DIGITS = 18  # So that a size fits in int64.


class Spec(NamedTuple):
    """An array's `shape` and `dtype`, without its values. None is a ragged axis."""

    shape: Shape
    dtype: DType


def check_declared(owner: str, spec: Spec) -> None:
    """Raises ValueError unless some array has that shape. A size of -1 depends on data."""
    shape = tuple(spec.shape)
    ragged = [*itertools.takewhile(lambda size: size is None, shape[1:])][: _core._MAX_RAGGED_AXES]
    sizes = shape[:1] + shape[1 + len(ragged) :]
    if len(shape) > _core._MAX_RANK or not all(_is_size(size, lowest=-1) for size in sizes):
        raise ValueError(
            f"{owner}: it declares the shape {shape}, but an array has at most {_core._MAX_RANK} "
            f"axes, each with a size or, on up to {_core._MAX_RAGGED_AXES} after axis 0, None."
        )


def _is_size(size: Any, lowest: int = 0) -> bool:
    is_integer = type(size) is int or (isinstance(size, Integral) and not isinstance(size, bool))
    return is_integer and lowest <= int(size) < 2**63


class _Token(NamedTuple):
    text: str
    position: int


class _Term(NamedTuple):
    name: str
    axes: tuple[_Token, ...]

    @property
    def symbols(self) -> list[str]:
        """Each ragged axis has its own: the second '*' is '**'."""
        stars = itertools.count(1)
        return ["*" * next(stars) if axis.text == "*" else axis.text for axis in self.axes]

    def __str__(self) -> str:
        return f"{self.name}[{' '.join(axis.text for axis in self.axes)}]"


class Notation:
    """`fields` are the module's own, which may give a size that no input has."""

    def __init__(self, owner: str, text: str, fields: Collection[str]) -> None:
        self._owner, self._text = owner, text
        self._tokens = [_Token(each[0], each.start()) for each in _TOKEN.finditer(text)][::-1]
        self._inputs = self._terms(until="->")
        self._take("->")
        self._outputs = self._terms(until="")
        if not self._outputs:
            self._refuse(self._peek(), "expected a result, such as A[i j]")
        bound = {symbol for term in self._inputs for symbol in term.symbols}
        for term in self._outputs:
            for axis, symbol in zip(term.axes, term.symbols, strict=True):
                if not (symbol in bound or symbol in fields or symbol.isdecimal()):
                    self._refuse(axis, f"no input has '{symbol}', and it is not a field")

    def results(self, inputs: Sequence[Any], module: object) -> Spec | tuple[Spec, ...]:
        """Raises ValueError unless the inputs fit."""
        if len(inputs) != len(self._inputs):
            raise TypeError(
                f"{self._owner}: where='{self._text}' takes {len(self._inputs)} inputs, got "
                f"{len(inputs)}."
            )
        bound: dict[str, _Binding] = {}
        dtypes: dict[str, DType] = {}
        for term, x in zip(self._inputs, inputs, strict=True):
            if not isinstance(x, Tensor | Ragged):
                raise TypeError(f"{self._owner}: {term} must be an array, got {type(x).__name__}.")
            self._bind(term, x, bound)
            dtypes.setdefault(term.name, x.dtype)
        first = next(iter(dtypes.values()), _core.float32)
        specs = tuple(
            Spec(self._shape_from(term, bound, module), dtypes.get(term.name, first))
            for term in self._outputs
        )
        return specs if len(specs) > 1 else specs[0]

    def _bind(self, term: _Term, x: Tensor | Ragged, bound: dict[str, _Binding]) -> None:
        shape, symbols = shape_of(x), term.symbols
        variadic_rank = len(shape) - len(symbols) + ("~" in symbols)
        if variadic_rank < 0 or (variadic_rank > 0 and "~" not in symbols):
            self._mismatch(f"{term} does not fit shape {shape}, which has {len(shape)} axes")
        start = 0
        for symbol in symbols:
            axes = range(start, start + (variadic_rank if symbol == "~" else 1))
            start, here = axes.stop, _Binding(term, x, axes, shape[axes.start : axes.stop])
            if symbol != "~" and ("*" in symbol) != (here.sizes == (None,)):
                problem = "is not ragged" if "*" in symbol else "is ragged; write '*' or '~'"
                self._mismatch(f"'{symbol}' in {term} meets an axis of {shape} that {problem}")
            # Reading x.shape adds a guard on the size, so that another size is checked again.
            if symbol.isdecimal() and here.sizes != (-1,) and x.shape[axes[0]] != int(symbol):
                self._mismatch(f"'{symbol}' in {term} meets the size {here}")
            known = bound.setdefault(symbol, here)
            if not shapes_agree(known.sizes, here.sizes):
                self._mismatch(f"'{symbol}' is {known} in {known.term}, but {here} in {term}")
            for theirs, ours in zip(known.axes, axes, strict=True) if known is not here else ():
                _recording.guard_same_size(known.array, theirs, x, ours)

    def _shape_from(self, term: _Term, bound: Mapping[str, _Binding], module: object) -> Shape:
        shape: list[int | None] = []
        for symbol in term.symbols:
            if symbol.isdecimal():
                shape.append(int(symbol))
            elif symbol in bound:
                shape += bound[symbol].sizes
            else:
                size: Any = getattr(module, symbol, None)
                if not _is_size(size):
                    self._mismatch(f"the field '{symbol}' in {term} must be a size, got {size!r}")
                shape.append(int(size))
        return tuple(shape)

    def _mismatch(self, problem: str) -> NoReturn:
        raise ValueError(f"{self._owner}: {problem} (where='{self._text}').")

    def _terms(self, until: str) -> list[_Term]:
        terms = []
        while self._peek().text not in (until, ""):
            name = self._tokens.pop()
            if not name.text.isidentifier():
                self._refuse(name, "expected a name, as in A[i j]")
            self._take("[")
            axes: list[_Token] = []
            while self._peek().text != "]":
                axes.append(self._axis(axes))
            self._take("]")
            terms.append(_Term(name.text, tuple(axes)))
            if self._peek().text == ",":
                self._take(",")
        return terms

    def _axis(self, before: Sequence[_Token]) -> _Token:
        token, earlier = self._peek(), [each.text for each in before]
        if not (token.text in ("~", "*") or token.text.isidentifier() or token.text.isdecimal()):
            self._refuse(token, "expected a symbol, a size, '~', '*' or ']'")
        if token.text.isdecimal() and len(token.text) > _MAX_DIGITS:
            self._refuse(token, f"a size has at most {_MAX_DIGITS} digits")
        fixed = len(earlier) - earlier.count("~")
        if fixed == _core._MAX_RANK:
            self._refuse(token, f"an array has at most {_core._MAX_RANK} axes")
        if token.text == "~" and earlier:
            self._refuse(token, "'~' stands for the leading axes, so it comes first")
        first = 1 if earlier[:1] != ["~"] or earlier[1:2] == ["*"] else 2
        if token.text == "*" and (not earlier or {*earlier[first:]} - {"*"}):
            self._refuse(token, "'*' is a ragged axis, and those follow axis 0")
        if token.text == "*" and earlier.count("*") == _core._MAX_RAGGED_AXES:
            self._refuse(token, f"an array has at most {_core._MAX_RAGGED_AXES} ragged axes")
        return self._tokens.pop()

    def _peek(self) -> _Token:
        return self._tokens[-1] if self._tokens else _Token("", len(self._text))

    def _take(self, text: str) -> None:
        if self._peek().text != text:
            self._refuse(self._peek(), f"expected '{text}'")
        self._tokens.pop()

    def _refuse(self, token: _Token, problem: str) -> NoReturn:
        raise ValueError(
            f"{self._owner}: where= is malformed at position {token.position}: {problem}.\n"
            f"    {self._text}\n    {' ' * token.position}^"
        )


class _Binding(NamedTuple):
    term: _Term
    array: Tensor | Ragged
    axes: range
    sizes: Shape

    def __str__(self) -> str:
        return str(self.sizes[0] if len(self.sizes) == 1 else self.sizes)
