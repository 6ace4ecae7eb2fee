# Signatures that several functions of _core.pyi share. It exists only for type checkers.
# mypy: disable-error-code="overload-overlap"
from typing import Any, Generic, Literal, Never, Protocol, TypeAlias, TypedDict, Unpack, overload

from typing_extensions import TypeVar

from serrate._core import (
    _A,
    _D,
    Ragged,
    Tensor,
    _A_co,
    _Axes,
    _CpuDense,
    _CpuOperand,
    _Dense,
    _DTypeLike,
    _Either,
    _Host,
    _Ints,
    _List,
    _Mask,
    _Number,
    _On,
    _Operand,
    _To,
)
from serrate._devices import Cpu, UnknownDevice

# The types of `dtype=` and `correction=`, which only some reductions have.
_X = TypeVar("_X", contravariant=True, default=Never)
_Y = TypeVar("_Y", contravariant=True, default=Never)

_RaggedAxis: TypeAlias = Literal[1] | tuple[Literal[0, 1], *tuple[int, ...]] | None
_TrailingAxis: TypeAlias = Literal[2, 3, 4, 5, 6, 7]

class _Options(TypedDict, Generic[_X, _Y], total=False):
    keepdims: bool
    empty: _Number | None
    dtype: _X
    correction: _Y

class Reduce(Protocol[_X, _Y]):
    __name__: str
    @overload
    def __call__(
        self,
        x: Ragged[_D],
        /,
        axis: _RaggedAxis = None,
        *,
        where: _Mask[_D] = None,
        **kw: Unpack[_Options[_X, _Y]],
    ) -> Tensor[_D]: ...
    @overload
    def __call__(
        self,
        x: Ragged[_D],
        /,
        axis: _TrailingAxis,
        *,
        where: _Mask[_D] = None,
        **kw: Unpack[_Options[_X, _Y]],
    ) -> Ragged[_D]: ...
    @overload
    def __call__(
        self,
        x: Ragged[_D],
        /,
        axis: _Axes,
        *,
        where: _Mask[_D] = None,
        **kw: Unpack[_Options[_X, _Y]],
    ) -> _Either[_D]: ...
    @overload
    def __call__(
        self,
        x: Tensor[_D],
        /,
        axis: _Axes = None,
        *,
        where: _Mask[_D] = None,
        **kw: Unpack[_Options[_X, _Y]],
    ) -> Tensor[_D]: ...
    @overload
    def __call__(
        self, x: Ragged[Cpu], /, axis: _Axes = None, *, where: _Host, **kw: Unpack[_Options[_X, _Y]]
    ) -> _Either[Cpu]: ...
    @overload
    def __call__(
        self,
        x: _CpuDense,
        /,
        axis: _Axes = None,
        *,
        where: _CpuDense | None = None,
        **kw: Unpack[_Options[_X, _Y]],
    ) -> Tensor[Cpu]: ...

class Quantile(Protocol):
    __name__: str
    @overload
    def __call__(
        self,
        x: Ragged[_D],
        /,
        q: float,
        axis: _RaggedAxis = None,
        *,
        where: _Mask[_D] = None,
        **kw: Unpack[_Options],
    ) -> Tensor[_D]: ...
    @overload
    def __call__(
        self,
        x: Ragged[_D],
        /,
        q: float,
        axis: _TrailingAxis,
        *,
        where: _Mask[_D] = None,
        **kw: Unpack[_Options],
    ) -> Ragged[_D]: ...
    @overload
    def __call__(
        self,
        x: Ragged[_D],
        /,
        q: float,
        axis: _Axes,
        *,
        where: _Mask[_D] = None,
        **kw: Unpack[_Options],
    ) -> _Either[_D]: ...
    @overload
    def __call__(
        self,
        x: Tensor[_D],
        /,
        q: float,
        axis: _Axes = None,
        *,
        where: _Mask[_D] = None,
        **kw: Unpack[_Options],
    ) -> Tensor[_D]: ...
    @overload
    def __call__(
        self,
        x: Ragged[Cpu],
        /,
        q: float,
        axis: _Axes = None,
        *,
        where: _Host,
        **kw: Unpack[_Options],
    ) -> _Either[Cpu]: ...
    @overload
    def __call__(
        self,
        x: _CpuDense,
        /,
        q: float,
        axis: _Axes = None,
        *,
        where: _CpuDense | None = None,
        **kw: Unpack[_Options],
    ) -> Tensor[Cpu]: ...

class ReduceMethod(Generic[_D, _A_co, _X, _Y]):
    @overload
    def __call__(
        self: _Of[_D, Ragged],
        axis: _RaggedAxis = None,
        *,
        where: _Mask[_D] = None,
        **kw: Unpack[_Options[_X, _Y]],
    ) -> Tensor[_D]: ...
    @overload
    def __call__(
        self: _Of[_D, Ragged],
        axis: _TrailingAxis,
        *,
        where: _Mask[_D] = None,
        **kw: Unpack[_Options[_X, _Y]],
    ) -> Ragged[_D]: ...
    @overload
    def __call__(
        self: _Of[_D, Ragged],
        axis: _Axes,
        *,
        where: _Mask[_D] = None,
        **kw: Unpack[_Options[_X, _Y]],
    ) -> _Either[_D]: ...
    @overload
    def __call__(
        self: _Of[_D, Tensor],
        axis: _Axes = None,
        *,
        where: _Mask[_D] = None,
        **kw: Unpack[_Options[_X, _Y]],
    ) -> Tensor[_D]: ...
    @overload
    def __call__(
        self: _Of[Cpu, Ragged], axis: _Axes = None, *, where: _Host, **kw: Unpack[_Options[_X, _Y]]
    ) -> _Either[Cpu]: ...
    @overload
    def __call__(
        self: _Of[Cpu, Tensor], axis: _Axes = None, *, where: _Host, **kw: Unpack[_Options[_X, _Y]]
    ) -> Tensor[Cpu]: ...

_Of: TypeAlias = ReduceMethod[_D, _A_co, Any, Any]

class Normalize(Protocol):
    __name__: str
    @overload
    def __call__(self, x: _On[_D, _A], axis: _Axes = -1, *, where: _Mask[_D] = None) -> _A: ...
    @overload
    def __call__(
        self, x: _On[Cpu, _A] | _Host, axis: _Axes = -1, *, where: _CpuOperand | None = None
    ) -> _A: ...

class Unary(Protocol):
    __name__: str
    @overload
    def __call__(self, x: _A, /) -> _A: ...
    @overload
    def __call__(self, x: _Host, /) -> Tensor[Cpu]: ...

class Binary(Protocol):
    __name__: str
    @overload
    def __call__(self, x1: _Number, x2: _Number, /) -> Tensor[Cpu]: ...
    @overload
    def __call__(self, x1: _Either[_D], x2: _Operand[_D], /) -> _Either[_D]: ...
    @overload
    def __call__(self, x1: _Operand[_D], x2: _Either[_D], /) -> _Either[_D]: ...
    @overload
    def __call__(self, x1: _Dense[_D], x2: _Dense[_D], /) -> Tensor[_D]: ...
    @overload
    def __call__(self, x1: Ragged[_D], x2: _Operand[_D], /) -> Ragged[_D]: ...
    @overload
    def __call__(self, x1: _Dense[_D], x2: Ragged[_D], /) -> Ragged[_D]: ...
    @overload
    def __call__(self, x1: _On[_D, _A], x2: _List, /) -> _A: ...
    @overload
    def __call__(self, x1: _List, x2: _On[_D, _A], /) -> _A: ...
    @overload
    def __call__(self, x1: _On[Cpu, _A], x2: _Host, /) -> _A: ...
    @overload
    def __call__(self, x1: _Host, x2: _On[Cpu, _A], /) -> _A: ...
    @overload
    def __call__(self, x1: _Host, x2: _Host, /) -> Tensor[Cpu]: ...

class Create(Protocol):
    __name__: str
    @overload
    def __call__(
        self, shape: _Ints, *, dtype: _DTypeLike = None, device: UnknownDevice
    ) -> Tensor: ...
    @overload
    def __call__(self, shape: _Ints, *, dtype: _DTypeLike = None, device: _To) -> Tensor[_To]: ...
    @overload
    def __call__(
        self, shape: _Ints, *, dtype: _DTypeLike = None, device: None = None
    ) -> Tensor[Cpu]: ...

class CreateLike(Protocol):
    __name__: str
    @overload
    def __call__(
        self, x: _Dense | _Host, /, *, dtype: _DTypeLike = None, device: UnknownDevice
    ) -> Tensor: ...
    @overload
    def __call__(
        self, x: Ragged, /, *, dtype: _DTypeLike = None, device: UnknownDevice
    ) -> Ragged: ...
    @overload
    def __call__(
        self, x: _Dense | _Host, /, *, dtype: _DTypeLike = None, device: _To
    ) -> Tensor[_To]: ...
    @overload
    def __call__(self, x: Ragged, /, *, dtype: _DTypeLike = None, device: _To) -> Ragged[_To]: ...
    @overload
    def __call__(
        self, x: _A | _Host, /, *, dtype: _DTypeLike = None, device: None = None
    ) -> _A: ...
