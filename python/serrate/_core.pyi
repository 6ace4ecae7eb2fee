# docs/typing.md says how these types work, and docs/architecture.md how to add a function.
# Overloads overlap by design: the first that fits is the most exact.
# mypy: disable-error-code="overload-overlap"
import builtins
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import EllipsisType, ModuleType
from typing import (
    Any,
    ClassVar,
    Generic,
    Literal,
    Protocol,
    Self,
    SupportsIndex,
    TypeAlias,
    TypedDict,
    Unpack,
    final,
    overload,
    type_check_only,
)

import numpy as np
from numpy.typing import DTypeLike, NDArray
from typing_extensions import TypeVar

from serrate._devices import Cpu, Device, DeviceLike, KnownDevice, UnknownDevice
from serrate._elementwise import *  # noqa: F403
from serrate._families import Create, CreateLike, Normalize, Quantile, Reduce, ReduceMethod, Unary

# The operands' device. It is invariant, or two devices would pass as their common base.
_D = TypeVar("_D", bound=Device, default=Any)
# The same in a static method, where `_D` would be the class's, and in a list, where mypy would
# settle on its default.
_S = TypeVar("_S", bound=Device)
# A `device=` that the checker knows. The overload that opts out comes first, for `Any`.
_To = TypeVar("_To", bound=KnownDevice)
# An array whose type the result shares. What is on the host leaves it to the default.
_A = TypeVar("_A", bound=_Array, default=Tensor[Cpu])
_T = TypeVar("_T", bound=Tensor, default=Tensor[Cpu])
_R = TypeVar("_R", bound=Ragged, covariant=True, default=Ragged[Any])
_A_co = TypeVar("_A_co", covariant=True, default=Any)
_D_co = TypeVar("_D_co", bound=Device, covariant=True)

_Bool: TypeAlias = builtins.bool
_Number: TypeAlias = float | np.number[Any] | np.bool_
_Dense: TypeAlias = Tensor[_D] | _Number
_Operand: TypeAlias = _Array[_D] | _Number
_Mask: TypeAlias = _Array[_D] | None
# Beside an array, a list is put on that array's device.
_List: TypeAlias = list[Any] | tuple[Any, ...]
# On their own these are CPU tensors, and a NumPy array always is.
_Host: TypeAlias = NDArray[Any] | _List | _Number
_CpuDense: TypeAlias = Tensor[Cpu] | _Host
_CpuOperand: TypeAlias = _Array[Cpu] | _Host

_DTypeLike: TypeAlias = DType | DTypeLike | None
_Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_RaggedShape: TypeAlias = Sequence[SupportsIndex | None]
_Lengths: TypeAlias = Segments | Tensor | NDArray[Any] | Sequence[SupportsIndex]
_Seed: TypeAlias = int | np.integer[Any] | Tensor[_D] | _List
_Side: TypeAlias = Literal["left", "right"]
_Metric: TypeAlias = Literal["sqeuclidean", "dot"]
_Precision: TypeAlias = Literal["full", "tf32"] | None
# Not SupportsIndex, which a Tensor on any device is.
_Int: TypeAlias = int | np.integer[Any]
# Python's own ids are put on the array's device.
_Listed: TypeAlias = list[Any] | range
_Ids: TypeAlias = Tensor[_D] | _Listed | _Int
_Index: TypeAlias = _Ids[_D] | slice | EllipsisType | None
_Key: TypeAlias = _Index[_D] | tuple[_Index[_D], ...]
_AnyKey: TypeAlias = _Index[_D] | _Array[_D] | tuple[_Index[_D] | _Array[_D], ...]
_CpuKey: TypeAlias = NDArray[Any] | tuple[_Index[Cpu] | NDArray[Any], ...]
_Axes: TypeAlias = _Ints | None
_Score: TypeAlias = Callable[[Tensor[_D], Tensor[_D], Tensor[_D], Tensor[_D]], _Dense[_D]]
_Leaves: TypeAlias = list[Tensor | Ragged | Segments]

@final
class DType:
    @property
    def name(self) -> str: ...
    @property
    def itemsize(self) -> int: ...

bool: DType
int8: DType
int16: DType
int32: DType
int64: DType
uint8: DType
uint16: DType
uint32: DType
uint64: DType
float16: DType
bfloat16: DType
float32: DType
float64: DType

class _Array(Generic[_D]):
    __hash__: ClassVar[None]  # type: ignore[assignment]
    __array_priority__: ClassVar[int]
    @property
    def ndim(self) -> int: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def device(self) -> _D: ...
    def __len__(self) -> int: ...
    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType: ...
    def __bool__(self) -> _Bool: ...
    def __iter__(self) -> Iterator[Tensor[_D]]: ...
    def __copy__(self) -> Self: ...
    def __deepcopy__(self, memo: object, /) -> Self: ...
    @overload
    def __setitem__(self, key: _AnyKey[_D], value: _Operand[_D] | _List, /) -> None: ...
    @overload
    def __setitem__(
        self: _Array[Cpu], key: _AnyKey[Cpu] | _CpuKey, value: _CpuOperand, /
    ) -> None: ...

    sum: ReduceMethod[_D, Self, _DTypeLike]
    prod: ReduceMethod[_D, Self, _DTypeLike]
    var: ReduceMethod[_D, Self, _DTypeLike, float]
    std: ReduceMethod[_D, Self, _DTypeLike, float]
    mean: ReduceMethod[_D, Self, _DTypeLike]
    max: ReduceMethod[_D, Self]
    min: ReduceMethod[_D, Self]
    logsumexp: ReduceMethod[_D, Self]
    median: ReduceMethod[_D, Self]
    any: ReduceMethod[_D, Self]
    all: ReduceMethod[_D, Self]
    argmax: ReduceMethod[_D, Self]
    argmin: ReduceMethod[_D, Self]

    def __neg__(self) -> Self: ...
    def __pos__(self) -> Self: ...
    def __abs__(self) -> Self: ...
    def __invert__(self) -> Self: ...
    @overload
    def __add__(self: _Nested[_S], other: _Array[_S], /) -> _Nested[_S]: ...  # type: ignore[misc]
    @overload
    def __add__(self, other: _Either[_D], /) -> _Either[_D]: ...
    @overload
    def __add__(self, other: _Dense[_D] | _List, /) -> Self: ...
    @overload
    def __add__(self, other: Ragged[_D], /) -> Ragged[_D]: ...
    @overload
    def __add__(self: _On[Cpu, _A], other: _Host, /) -> _A: ...
    @overload
    def __radd__(self, other: _Number | _List, /) -> Self: ...
    @overload
    def __radd__(self: _On[Cpu, _A], other: _Host, /) -> _A: ...
    __sub__ = __add__
    __mul__ = __add__
    __truediv__ = __add__
    __floordiv__ = __add__
    __mod__ = __add__
    __pow__ = __add__
    __and__ = __add__
    __or__ = __add__
    __xor__ = __add__
    __lshift__ = __add__
    __rshift__ = __add__
    __lt__ = __add__
    __le__ = __add__
    __gt__ = __add__
    __ge__ = __add__
    __iadd__ = __add__
    __isub__ = __add__
    __imul__ = __add__
    __itruediv__ = __add__
    __ifloordiv__ = __add__
    __imod__ = __add__
    __ipow__ = __add__
    __iand__ = __add__
    __ior__ = __add__
    __ixor__ = __add__
    __ilshift__ = __add__
    __irshift__ = __add__
    __rsub__ = __radd__
    __rmul__ = __radd__
    __rtruediv__ = __radd__
    __rfloordiv__ = __radd__
    __rmod__ = __radd__
    __rpow__ = __radd__
    __rand__ = __radd__
    __ror__ = __radd__
    __rxor__ = __radd__
    __rlshift__ = __radd__
    __rrshift__ = __radd__
    @overload
    def __matmul__(self, other: Tensor[_D] | _List, /) -> Self: ...
    @overload
    def __matmul__(self: _On[Cpu, _A], other: _Host, /) -> _A: ...
    @overload
    def __rmatmul__(self, other: _List, /) -> Self: ...
    @overload
    def __rmatmul__(self: _On[Cpu, _A], other: _Host, /) -> _A: ...
    __imatmul__ = __matmul__
    # pyright would give an alias the signature that `object` declares.
    @overload  # type: ignore[override]
    def __eq__(self, other: _Either[_D], /) -> _Either[_D]: ...
    @overload
    def __eq__(self, other: _Dense[_D] | _List, /) -> Self: ...
    @overload
    def __eq__(self, other: Ragged[_D], /) -> Ragged[_D]: ...
    @overload
    def __eq__(self: _On[Cpu, _A], other: _Host, /) -> _A: ...
    @overload  # type: ignore[override]
    def __ne__(self, other: _Either[_D], /) -> _Either[_D]: ...
    @overload
    def __ne__(self, other: _Dense[_D] | _List, /) -> Self: ...
    @overload
    def __ne__(self, other: Ragged[_D], /) -> Ragged[_D]: ...
    @overload
    def __ne__(self: _On[Cpu, _A], other: _Host, /) -> _A: ...

@final
class Tensor(_Array[_D]):
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def size(self) -> int: ...
    @property
    def T(self) -> Tensor[_D]: ...
    @property
    def mT(self) -> Tensor[_D]: ...
    @overload
    def __getitem__(self, key: _Key[_D], /) -> Tensor[_D]: ...
    @overload
    def __getitem__(self, key: _AnyKey[_D], /) -> Ragged[_D]: ...
    @overload
    def __getitem__(self: Tensor[Cpu], key: _CpuKey, /) -> Tensor[Cpu]: ...
    @overload
    def to(self, device: UnknownDevice) -> Tensor: ...
    @overload
    def to(self, device: _To) -> Tensor[_To]: ...
    move_to = to
    @overload
    def to_device(self, device: UnknownDevice, /, *, stream: None = None) -> Tensor: ...
    @overload
    def to_device(self, device: _To, /, *, stream: None = None) -> Tensor[_To]: ...
    @overload
    def astype(
        self, dtype: _DTypeLike, /, *, copy: _Bool = True, device: UnknownDevice
    ) -> Tensor: ...
    @overload
    def astype(self, dtype: _DTypeLike, /, *, copy: _Bool = True, device: _To) -> Tensor[_To]: ...
    @overload
    def astype(self, dtype: _DTypeLike, /, *, copy: _Bool = True, device: None = None) -> Self: ...
    def item(self) -> Any: ...
    def tolist(self) -> Any: ...
    def numpy(self) -> NDArray[Any]: ...
    def reshape(
        self, /, shape: _Ints | _RaggedShape, *, copy: _Bool | None = None
    ) -> Tensor[_D]: ...
    def __float__(self) -> float: ...
    def __complex__(self) -> complex: ...
    def __int__(self) -> int: ...
    def __index__(self) -> int: ...
    # With its signature, NumPy's stubs would claim `ndarray + tensor`, which NumPy leaves to us.
    __array__: object
    __array_function__: Callable[..., Any]
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: _Bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]: ...
    @type_check_only
    def _as_values(self) -> Ragged[_D]: ...

@final
class Ragged(_Array[_D]):
    @overload
    def __new__(cls, values: _Array[_D], segments: _Lengths) -> Ragged[_D]: ...
    @overload
    def __new__(cls, values: _Host, segments: _Lengths) -> Ragged[Cpu]: ...
    @overload
    @staticmethod
    def from_lengths(values: _Values[_R], lengths: _Lengths) -> _R: ...
    @overload
    @staticmethod
    def from_lengths(values: _Host, lengths: _Lengths) -> Ragged[Cpu]: ...
    @overload
    @staticmethod
    def from_offsets(values: _Values[_R], offsets: _Lengths) -> _R: ...
    @overload
    @staticmethod
    def from_offsets(values: _Host, offsets: _Lengths) -> Ragged[Cpu]: ...
    @overload
    @staticmethod
    def from_padded(
        padded: Tensor[_S],
        lengths: _Lengths | None = None,
        *,
        mask: Tensor[_S] | None = None,
        side: _Side = "right",
    ) -> Ragged[_S]: ...
    @overload
    @staticmethod
    def from_padded(
        padded: _CpuDense,
        lengths: _Lengths | None = None,
        *,
        mask: _CpuDense | None = None,
        side: _Side = "right",
    ) -> Ragged[Cpu]: ...
    def reshape(self, /, shape: _RaggedShape, *, copy: _Bool | None = None) -> Ragged[_D]: ...
    @overload
    def to_padded(
        self,
        fill: _Number = 0,
        *,
        max_length: int | None = None,
        side: _Side = "right",
        mask: Tensor[_D] | None = None,
    ) -> Tensor[_D]: ...
    @overload
    def to_padded(
        self: Ragged[Cpu],
        fill: _Number = 0,
        *,
        max_length: int | None = None,
        side: _Side = "right",
        mask: _Host,
    ) -> Tensor[Cpu]: ...
    @property
    def shape(self) -> tuple[Any, ...]: ...
    @property
    def values(self) -> Tensor[_D]: ...
    @values.setter
    def values(self, written: Tensor[_D], /) -> None: ...
    @property
    def flat_values(self) -> Tensor[_D]: ...
    @flat_values.setter
    def flat_values(self, written: Tensor[_D], /) -> None: ...
    @property
    def ragged_axes(self) -> int: ...
    @property
    def segments(self) -> Segments: ...
    @property
    def offsets(self) -> Tensor[_D]: ...
    @property
    def lengths(self) -> Tensor[_D]: ...
    @property
    def max_length(self) -> int: ...
    @overload
    def __getitem__(self, key: _Int | tuple[_Int, *tuple[_Index[_D], ...]], /) -> Tensor[_D]: ...
    @overload
    def __getitem__(
        self,
        key: slice
        | EllipsisType
        | _Listed
        | Ragged[_D]
        | tuple[EllipsisType, None]
        | tuple[slice, slice],
        /,
    ) -> Ragged[_D]: ...
    @overload
    def __getitem__(self, key: _AnyKey[_D], /) -> _Either[_D]: ...
    @overload
    def __getitem__(self: Ragged[Cpu], key: _CpuKey, /) -> _Either[Cpu]: ...
    @overload
    def to(self, device: UnknownDevice) -> Ragged: ...
    @overload
    def to(self, device: _To) -> Ragged[_To]: ...
    move_to = to
    @overload
    def to_device(self, device: UnknownDevice, /, *, stream: None = None) -> Ragged: ...
    @overload
    def to_device(self, device: _To, /, *, stream: None = None) -> Ragged[_To]: ...
    @overload
    def astype(
        self, dtype: _DTypeLike, /, *, copy: _Bool = True, device: UnknownDevice
    ) -> Ragged: ...
    @overload
    def astype(self, dtype: _DTypeLike, /, *, copy: _Bool = True, device: _To) -> Ragged[_To]: ...
    @overload
    def astype(self, dtype: _DTypeLike, /, *, copy: _Bool = True, device: None = None) -> Self: ...
    @overload
    def with_values(self, values: _Array[_D]) -> Ragged[_D]: ...
    @overload
    def with_values(self: Ragged[Cpu], values: _Host) -> Ragged[Cpu]: ...
    @overload
    def with_flat_values(self, values: _Array[_D]) -> Ragged[_D]: ...
    @overload
    def with_flat_values(self: Ragged[Cpu], values: _Host) -> Ragged[Cpu]: ...
    def tolist(self) -> list[Any]: ...
    @overload
    @staticmethod
    def from_arrow(
        a: object,
        nulls: Literal["raise", "empty", "drop"] = "raise",
        *,
        fill: float | np.generic | None = None,
        fields: None = None,
    ) -> Ragged[Cpu]: ...
    @overload
    @staticmethod
    def from_arrow(
        a: object,
        nulls: Literal["raise", "empty", "drop"] = "raise",
        *,
        fill: float | np.generic | None = None,
        fields: Iterable[str],
    ) -> dict[str, Ragged[Cpu]]: ...
    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]: ...
    def __arrow_c_schema__(self) -> object: ...
    def split(self, n: int) -> list[Ragged[_D]]: ...
    __array__: object
    @type_check_only
    def _as_values(self) -> _Nested[_D]: ...

@type_check_only
class _Either(Tensor[_D], Ragged[_D]):  # type: ignore[misc]
    """A Tensor or a Ragged, where only the run can tell. It passes for both, on its device."""

    @property
    def shape(self) -> tuple[Any, ...]: ...
    def __iter__(self) -> Iterator[_Either[_D]]: ...
    @overload
    def __getitem__(self, key: _AnyKey[_D], /) -> _Either[_D]: ...
    @overload
    def __getitem__(self: _Either[Cpu], key: _CpuKey, /) -> _Either[Cpu]: ...
    @overload
    def to(self, device: UnknownDevice) -> _Either: ...
    @overload
    def to(self, device: _To) -> _Either[_To]: ...
    move_to = to
    @overload
    def to_device(self, device: UnknownDevice, /, *, stream: None = None) -> _Either: ...
    @overload
    def to_device(self, device: _To, /, *, stream: None = None) -> _Either[_To]: ...
    @overload
    def astype(
        self, dtype: _DTypeLike, /, *, copy: _Bool = True, device: UnknownDevice
    ) -> _Either: ...
    @overload
    def astype(self, dtype: _DTypeLike, /, *, copy: _Bool = True, device: _To) -> _Either[_To]: ...
    @overload
    def astype(self, dtype: _DTypeLike, /, *, copy: _Bool = True, device: None = None) -> Self: ...

@type_check_only
class _Nested(Ragged[_D]):  # type: ignore[misc]
    """A Ragged that may have several ragged axes, so that its values may be a Ragged too."""

    @property
    def values(self) -> _Either[_D]: ...
    @values.setter
    def values(self, written: Tensor[_D], /) -> None: ...
    def __iter__(self) -> Iterator[_Either[_D]]: ...
    @overload  # type: ignore[override]
    def __getitem__(self, key: slice | EllipsisType | _Listed | Ragged[_D], /) -> Self: ...
    @overload
    def __getitem__(self, key: _AnyKey[_D], /) -> _Either[_D]: ...
    @overload
    def __getitem__(self: _Nested[Cpu], key: _CpuKey, /) -> _Either[Cpu]: ...
    @overload
    def to(self, device: UnknownDevice) -> _Nested: ...
    @overload
    def to(self, device: _To) -> _Nested[_To]: ...
    move_to = to
    @overload
    def with_flat_values(self, values: _Array[_D]) -> _Nested[_D]: ...
    @overload
    def with_flat_values(self: _Nested[Cpu], values: _Host) -> _Nested[Cpu]: ...

@type_check_only
class _Values(Protocol[_R]):
    """Gives the type of a batch over these values. With two overloads, `Any` would give `Any`."""

    def _as_values(self) -> _R: ...

@type_check_only
class _On(Protocol[_D_co, _A_co]):
    """Gives both an array's device and its whole type, which one TypeVar cannot."""

    @property
    def device(self) -> _D_co: ...
    def __pos__(self) -> _A_co: ...

@final
class Segments:
    @staticmethod
    def from_lengths(lengths: _Lengths, device: DeviceLike | None = None) -> Segments: ...
    @staticmethod
    def from_offsets(offsets: _Lengths, device: DeviceLike | None = None) -> Segments: ...
    @property
    def offsets(self) -> Tensor: ...
    @property
    def lengths(self) -> Tensor: ...
    def cu_seqlens(self) -> Tensor: ...
    @property
    def total(self) -> int: ...
    @property
    def max_length(self) -> int: ...
    @property
    def device(self) -> Device: ...
    def to(self, device: DeviceLike) -> Segments: ...
    def __copy__(self) -> Self: ...
    def __deepcopy__(self, memo: object, /) -> Self: ...
    def __len__(self) -> int: ...

class Kernel:
    @property
    def ops(self) -> list[str]: ...
    @property
    def over(self) -> str: ...
    @property
    def stop(self) -> str: ...

class Plan:
    @property
    def kernels(self) -> list[Kernel]: ...

sum: Reduce[_DTypeLike]
prod: Reduce[_DTypeLike]
var: Reduce[_DTypeLike, float]
std: Reduce[_DTypeLike, float]
mean: Reduce[_DTypeLike]
max: Reduce
min: Reduce
logsumexp: Reduce
median: Reduce
quantile: Quantile
any: Reduce
all: Reduce
argmax: Reduce
argmin: Reduce

softmax: Normalize
log_softmax: Normalize

truncate: Unary
ceiling: Unary

@overload
def where(condition: _Either[_D], x1: _Operand[_D], x2: _Operand[_D], /) -> _Either[_D]: ...
@overload
def where(condition: _Dense[_D], x1: _Either[_D], x2: _Operand[_D], /) -> _Either[_D]: ...
@overload
def where(condition: _Dense[_D], x1: _Dense[_D], x2: _Either[_D], /) -> _Either[_D]: ...
@overload
def where(
    condition: _Dense[_D], x1: _Dense[_D] | _List, x2: _Dense[_D] | _List, /
) -> Tensor[_D]: ...
@overload
def where(
    condition: Ragged[_D], x1: _Operand[_D] | _List, x2: _Operand[_D] | _List, /
) -> Ragged[_D]: ...
@overload
def where(condition: _Dense[_D], x1: Ragged[_D], x2: _Operand[_D], /) -> Ragged[_D]: ...
@overload
def where(condition: _Dense[_D], x1: _Dense[_D], x2: Ragged[_D], /) -> Ragged[_D]: ...
@overload
def where(condition: _CpuDense, x1: _CpuDense, x2: _CpuDense, /) -> Tensor[Cpu]: ...
@overload
def where(condition: Ragged[Cpu], x1: _CpuOperand, x2: _CpuOperand, /) -> Ragged[Cpu]: ...
@overload
def where(condition: _CpuDense, x1: Ragged[Cpu], x2: _CpuOperand, /) -> Ragged[Cpu]: ...
@overload
def where(condition: _CpuDense, x1: _CpuDense, x2: Ragged[Cpu], /) -> Ragged[Cpu]: ...
@overload
def clip(
    x: _On[_D, _A], /, min: _Dense[_D] | _List | None = None, max: _Dense[_D] | _List | None = None
) -> _A: ...
@overload
def clip(x: _Array[_D], /, min: Ragged[_D], max: _Operand[_D] | None = None) -> Ragged[_D]: ...
@overload
def clip(x: _Array[_D], /, min: _Dense[_D] | None, max: Ragged[_D]) -> Ragged[_D]: ...
@overload
def clip(x: _Array[_D], /, *, max: Ragged[_D]) -> Ragged[_D]: ...
@overload
def clip(
    x: _On[Cpu, _A] | _Host, /, min: _CpuOperand | None = None, max: _CpuOperand | None = None
) -> _A: ...

empty: Create
zeros: Create
ones: Create
empty_like: CreateLike
zeros_like: CreateLike
ones_like: CreateLike

@overload
def full(
    shape: _Ints, fill_value: _Number, *, dtype: _DTypeLike = None, device: UnknownDevice
) -> Tensor: ...
@overload
def full(
    shape: _Ints, fill_value: _Number, *, dtype: _DTypeLike = None, device: _To
) -> Tensor[_To]: ...
@overload
def full(
    shape: _Ints, fill_value: _Number, *, dtype: _DTypeLike = None, device: None = None
) -> Tensor[Cpu]: ...
@overload
def full_like(
    x: _Dense | _Host,
    /,
    fill_value: _Number,
    *,
    dtype: _DTypeLike = None,
    device: UnknownDevice,
) -> Tensor: ...
@overload
def full_like(
    x: Ragged, /, fill_value: _Number, *, dtype: _DTypeLike = None, device: UnknownDevice
) -> Ragged: ...
@overload
def full_like(
    x: _Dense | _Host, /, fill_value: _Number, *, dtype: _DTypeLike = None, device: _To
) -> Tensor[_To]: ...
@overload
def full_like(
    x: Ragged, /, fill_value: _Number, *, dtype: _DTypeLike = None, device: _To
) -> Ragged[_To]: ...
@overload
def full_like(
    x: _A | _Host, /, fill_value: _Number, *, dtype: _DTypeLike = None, device: None = None
) -> _A: ...
@overload
def arange(
    start: _Number,
    /,
    stop: _Number | None = None,
    step: _Number = 1,
    *,
    dtype: _DTypeLike = None,
    device: UnknownDevice,
) -> Tensor: ...
@overload
def arange(
    start: _Number,
    /,
    stop: _Number | None = None,
    step: _Number = 1,
    *,
    dtype: _DTypeLike = None,
    device: _To,
) -> Tensor[_To]: ...
@overload
def arange(
    start: _Number,
    /,
    stop: _Number | None = None,
    step: _Number = 1,
    *,
    dtype: _DTypeLike = None,
    device: None = None,
) -> Tensor[Cpu]: ...
@overload
def linspace(
    start: _Number,
    stop: _Number,
    /,
    num: int,
    *,
    dtype: _DTypeLike = None,
    device: UnknownDevice,
    endpoint: _Bool = True,
) -> Tensor: ...
@overload
def linspace(
    start: _Number,
    stop: _Number,
    /,
    num: int,
    *,
    dtype: _DTypeLike = None,
    device: _To,
    endpoint: _Bool = True,
) -> Tensor[_To]: ...
@overload
def linspace(
    start: _Number,
    stop: _Number,
    /,
    num: int,
    *,
    dtype: _DTypeLike = None,
    device: None = None,
    endpoint: _Bool = True,
) -> Tensor[Cpu]: ...
@overload
def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: _DTypeLike = None,
    device: UnknownDevice,
) -> Tensor: ...
@overload
def eye(
    n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: _DTypeLike = None, device: _To
) -> Tensor[_To]: ...
@overload
def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: _DTypeLike = None,
    device: None = None,
) -> Tensor[Cpu]: ...
@overload
def rand(
    shape: _Ints, *, seed: _Seed[Any], dtype: _DTypeLike = None, device: UnknownDevice
) -> Tensor: ...
@overload
def rand(
    shape: _Ints, *, seed: _Seed[_To], dtype: _DTypeLike = None, device: _To
) -> Tensor[_To]: ...
@overload
def rand(
    shape: _Ints, *, seed: Tensor[_D], dtype: _DTypeLike = None, device: None = None
) -> Tensor[_D]: ...
@overload
def rand(
    shape: _Ints, *, seed: _Seed[Cpu], dtype: _DTypeLike = None, device: None = None
) -> Tensor[Cpu]: ...
@overload
def randn(
    shape: _Ints, *, seed: _Seed[Any] | None = None, dtype: _DTypeLike = None, device: UnknownDevice
) -> Tensor: ...
@overload
def randn(
    shape: _Ints, *, seed: _Seed[_To] | None = None, dtype: _DTypeLike = None, device: _To
) -> Tensor[_To]: ...
@overload
def randn(
    shape: _Ints, *, seed: Tensor[_D], dtype: _DTypeLike = None, device: None = None
) -> Tensor[_D]: ...
@overload
def randn(
    shape: _Ints, *, seed: _Seed[Cpu] | None = None, dtype: _DTypeLike = None, device: None = None
) -> Tensor[Cpu]: ...
@overload
def rand_like(x: _On[_D, _A], /, *, seed: _Seed[_D], dtype: _DTypeLike = None) -> _A: ...
@overload
def rand_like(
    x: _On[Cpu, _A] | _Host, /, *, seed: _Seed[Cpu] | NDArray[Any], dtype: _DTypeLike = None
) -> _A: ...
@overload
def randn_like(x: _On[_D, _A], /, *, seed: _Seed[_D], dtype: _DTypeLike = None) -> _A: ...
@overload
def randn_like(
    x: _On[Cpu, _A] | _Host, /, *, seed: _Seed[Cpu] | NDArray[Any], dtype: _DTypeLike = None
) -> _A: ...
@overload
def layer_norm(
    x: _On[_D, _A],
    weight: Tensor[_D] | _List | None = None,
    bias: Tensor[_D] | _List | None = None,
    *,
    eps: float = 1e-5,
) -> _A: ...
@overload
def layer_norm(
    x: _On[Cpu, _A] | _Host,
    weight: _CpuDense | None = None,
    bias: _CpuDense | None = None,
    *,
    eps: float = 1e-5,
) -> _A: ...
@overload
def rms_norm(
    x: _On[_D, _A], weight: Tensor[_D] | _List | None = None, *, eps: float = 1e-6
) -> _A: ...
@overload
def rms_norm(
    x: _On[Cpu, _A] | _Host, weight: _CpuDense | None = None, *, eps: float = 1e-6
) -> _A: ...
@overload
def dropout(x: _On[_D, _A], /, p: float, *, seed: _Seed[_D]) -> _A: ...
@overload
def dropout(x: _On[Cpu, _A] | _Host, /, p: float, *, seed: _Seed[Cpu] | NDArray[Any]) -> _A: ...
@overload
def astype(
    x: _Dense | _Host, dtype: _DTypeLike, /, *, copy: _Bool = True, device: UnknownDevice
) -> Tensor: ...
@overload
def astype(
    x: Ragged, dtype: _DTypeLike, /, *, copy: _Bool = True, device: UnknownDevice
) -> Ragged: ...
@overload
def astype(
    x: _Dense | _Host, dtype: _DTypeLike, /, *, copy: _Bool = True, device: _To
) -> Tensor[_To]: ...
@overload
def astype(x: Ragged, dtype: _DTypeLike, /, *, copy: _Bool = True, device: _To) -> Ragged[_To]: ...
@overload
def astype(
    x: _A | _Host, dtype: _DTypeLike, /, *, copy: _Bool = True, device: None = None
) -> _A: ...
@overload
def reshape(x: Ragged[_D], /, shape: _RaggedShape, *, copy: _Bool | None = None) -> Ragged[_D]: ...
@overload
def reshape(x: _T | _Host, /, shape: _Ints | _RaggedShape, *, copy: _Bool | None = None) -> _T: ...
def broadcast_to(x: _T | _Host, /, shape: _Ints) -> _T: ...
def permute_dims(x: _A | _Host, /, axes: _Ints) -> _A: ...
def expand_dims(x: _A | _Host, /, axis: _Ints = 0) -> _A: ...
def squeeze(x: _A | _Host, /, axis: _Ints) -> _A: ...
def flip(x: _A | _Host, /, axis: _Axes = None) -> _A: ...
def triu(x: _A | _Host, /, k: int = 0) -> _A: ...
def tril(x: _A | _Host, /, k: int = 0) -> _A: ...
@overload
def matmul(x1: _On[_D, _A], x2: Tensor[_D] | _List, /, *, precision: _Precision = "full") -> _A: ...
@overload
def matmul(x1: _On[Cpu, _A] | _Host, x2: _CpuDense, /, *, precision: _Precision = "full") -> _A: ...
@overload
def attention(
    q: _On[_D, _A],
    k: _Array[_D],
    v: _Array[_D],
    *,
    scale: float | None = None,
    causal: _Bool = False,
    window: tuple[_Int | None, _Int | None] | None = None,
    score: _Score[_D] | None = None,
    dropout: float = 0.0,
    seed: Tensor[_D] | _Int | None = None,
    return_logsumexp: Literal[False] = False,
) -> _A: ...
@overload
def attention(
    q: _On[_D, _A],
    k: _Array[_D],
    v: _Array[_D],
    *,
    scale: float | None = None,
    causal: _Bool = False,
    window: tuple[_Int | None, _Int | None] | None = None,
    score: _Score[_D] | None = None,
    dropout: float = 0.0,
    seed: Tensor[_D] | _Int | None = None,
    return_logsumexp: Literal[True],
) -> tuple[_A, _A]: ...
@overload
def attention(
    q: _On[_D, _A],
    k: _Array[_D],
    v: _Array[_D],
    *,
    scale: float | None = None,
    causal: _Bool = False,
    window: tuple[_Int | None, _Int | None] | None = None,
    score: _Score[_D] | None = None,
    dropout: float = 0.0,
    seed: Tensor[_D] | _Int | None = None,
    return_logsumexp: _Bool,
) -> _A | tuple[_A, _A]: ...
@overload
def nearest(
    a: _On[_D, _A], b: _Array[_D], k: _Int = 1, *, metric: _Metric = "sqeuclidean"
) -> tuple[_A, _A]: ...
@overload
def nearest(
    a: _On[Cpu, _A] | _Host,
    b: _Array[Cpu] | _Host,
    k: _Int = 1,
    *,
    metric: _Metric = "sqeuclidean",
) -> tuple[_A, _A]: ...
def segment_outer(
    a: Ragged[_D], b: Ragged[_D], *, precision: _Precision = "full"
) -> Tensor[_D]: ...
@overload
def vecdot(x1: Tensor[_D], x2: Tensor[_D], /, *, axis: int = -1) -> Tensor[_D]: ...
@overload
def vecdot(x1: _Array[_D], x2: _Array[_D], /, *, axis: int = -1) -> _Either[_D]: ...
@overload
def vecdot(x1: _CpuOperand, x2: _CpuOperand, /, *, axis: int = -1) -> _Either[Cpu]: ...
@overload
def tensordot(
    x1: Tensor[_D], x2: Tensor[_D], /, *, axes: int | Sequence[_Ints] = 2
) -> Tensor[_D]: ...
@overload
def tensordot(
    x1: _CpuDense, x2: _CpuDense, /, *, axes: int | Sequence[_Ints] = 2
) -> Tensor[Cpu]: ...

@type_check_only
class _PackOptions(TypedDict, total=False):
    max_length: int | None
    fill: _Number
    pad_minf: _Bool
    side: _Side

@overload
def pack_segments(
    data: _T | _Host,
    lengths: _Lengths,
    *,
    return_presence_mask: Literal[False] = False,
    **options: Unpack[_PackOptions],
) -> _T: ...
@overload
def pack_segments(
    data: _T | _Host,
    lengths: _Lengths,
    *,
    return_presence_mask: Literal[True],
    **options: Unpack[_PackOptions],
) -> tuple[_T, _T]: ...
@overload
def pack_segments(
    data: _T | _Host,
    lengths: _Lengths,
    *,
    return_presence_mask: _Bool,
    **options: Unpack[_PackOptions],
) -> _T | tuple[_T, _T]: ...
def unpack_segments(
    packed: _T | _Host, lengths: _Lengths, *, max_length: int | None = None, side: _Side = "right"
) -> _T: ...
def merge_axes(r: Ragged[_D], axis: int) -> _Either[_D]: ...
def positions(r: Ragged[_D]) -> Ragged[_D]: ...
def segment_ids(r: Ragged[_D]) -> Ragged[_D]: ...
def combinations(r: Ragged[_D], n: int = 2) -> tuple[Ragged[_D], ...]: ...
def cartesian(a: Ragged[_D], b: Ragged[_D]) -> tuple[Ragged[_D], Ragged[_D]]: ...
@overload
def take(
    x: Tensor[_D], indices: _Ids[_D], /, axis: int | None = None, *, fill: _Number | None = None
) -> Tensor[_D]: ...
@overload
def take(
    x: _Array[_D], indices: Ragged[_D], /, axis: int | None = None, *, fill: _Number | None = None
) -> Ragged[_D]: ...
@overload
def take(
    x: Ragged[_D], indices: _Ids[_D], /, axis: int | None = None, *, fill: _Number | None = None
) -> _Either[_D]: ...
@overload
def take(
    x: _CpuOperand, indices: _CpuOperand, /, axis: int | None = None, *, fill: _Number | None = None
) -> _Either[Cpu]: ...
@overload
def take_along_axis(
    x: Tensor[_D], indices: _Ids[_D], /, axis: int = -1, *, fill: _Number | None = None
) -> Tensor[_D]: ...
@overload
def take_along_axis(
    x: _Array[_D], indices: Ragged[_D], /, axis: int = -1, *, fill: _Number | None = None
) -> Ragged[_D]: ...
@overload
def take_along_axis(
    x: Ragged[_D], indices: _Ids[_D], /, axis: int = -1, *, fill: _Number | None = None
) -> _Either[_D]: ...
@overload
def take_along_axis(
    x: _CpuOperand, indices: _CpuOperand, /, axis: int = -1, *, fill: _Number | None = None
) -> _Either[Cpu]: ...
@overload
def slice_segments(
    r: Ragged[_D], start: _Ids[_D] | None = None, stop: _Ids[_D] | None = None
) -> Ragged[_D]: ...
@overload
def slice_segments(
    r: Ragged[Cpu], start: _CpuDense | None = None, stop: _CpuDense | None = None
) -> Ragged[Cpu]: ...
@overload
def concat(arrays: Sequence[Tensor[_S] | list[Any]], /, axis: int | None = 0) -> Tensor[_S]: ...
@overload
def concat(arrays: Sequence[_Array[_S]], /, axis: None) -> Tensor[_S]: ...
@overload
def concat(arrays: Sequence[_Array[_S]], /, axis: int = 0) -> Ragged[_S]: ...
@overload
def concat(
    arrays: Sequence[_Array[Cpu] | NDArray[Any] | list[Any]], /, axis: int | None = 0
) -> _Either[Cpu]: ...
@overload
def stack(arrays: Sequence[Tensor[_S] | list[Any]], /, axis: int = 0) -> Tensor[_S]: ...
@overload
def stack(arrays: Sequence[Ragged[_S]], /, axis: int = 0) -> Ragged[_S]: ...
@overload
def stack(arrays: Sequence[_CpuDense], /, axis: int = 0) -> Tensor[Cpu]: ...
def cumulative_sum(
    x: _A | _Host,
    /,
    axis: int | None = None,
    *,
    dtype: _DTypeLike = None,
    include_initial: _Bool = False,
    reverse: _Bool = False,
) -> _A: ...

cumulative_prod = cumulative_sum

def logcumsumexp(x: _A | _Host, /, axis: int | None = None, *, reverse: _Bool = False) -> _A: ...

cumulative_max = logcumsumexp
cumulative_min = logcumsumexp

def rolling(
    x: _A | _Host,
    /,
    size: int,
    op: Literal["sum", "mean", "max", "min"],
    *,
    axis: int | None = None,
) -> _A: ...
@overload
def linear_scan(
    x: _On[_D, _A],
    /,
    decay: _Operand[_D] | _List,
    axis: int | None = None,
    *,
    reverse: _Bool = False,
) -> _A: ...
@overload
def linear_scan(
    x: _On[Cpu, _A] | _Host,
    /,
    decay: _CpuOperand,
    axis: int | None = None,
    *,
    reverse: _Bool = False,
) -> _A: ...
def shift(x: _A | _Host, /, n: int, axis: int | None = None, *, fill: _Number = 0) -> _A: ...
def sort(
    x: _A | _Host, /, axis: int = -1, *, descending: _Bool = False, stable: _Bool = True
) -> _A: ...

argsort = sort

def rank(
    x: _A | _Host,
    /,
    *,
    axis: int = -1,
    descending: _Bool = False,
    ties: Literal["average", "min", "dense", "ordinal"] = "average",
) -> _A: ...
def top_k(x: _A | _Host, /, k: int, axis: int = -1, *, largest: _Bool = True) -> tuple[_A, _A]: ...
def moveaxis(x: _A | _Host, source: _Ints, destination: _Ints, /) -> _A: ...
def matrix_transpose(x: _A | _Host, /) -> _A: ...
@overload
def unstack(x: _T | _Host, /, axis: int = 0) -> tuple[_T, ...]: ...
@overload
def unstack(x: Ragged[_D], /, axis: int = 0) -> tuple[_Either[_D], ...]: ...
@overload
def broadcast_arrays(*arrays: Tensor[_D]) -> tuple[Tensor[_D], ...]: ...
@overload
def broadcast_arrays(*arrays: _CpuDense) -> tuple[Tensor[Cpu], ...]: ...
@overload
def meshgrid(
    *arrays: Tensor[_D], indexing: Literal["xy", "ij"] = "xy"
) -> tuple[Tensor[_D], ...]: ...
@overload
def meshgrid(
    *arrays: _CpuDense, indexing: Literal["xy", "ij"] = "xy"
) -> tuple[Tensor[Cpu], ...]: ...
def roll(x: _A | _Host, /, shift: _Ints, axis: _Axes = None) -> _A: ...
@overload
def repeat(x: Tensor[_D], repeats: _Ids[_D], /, axis: int | None = None) -> Tensor[_D]: ...
@overload
def repeat(x: Ragged[_D], repeats: _Ids[_D], /, axis: int | None = None) -> _Either[_D]: ...
@overload
def repeat(x: _CpuOperand, repeats: _CpuDense, /, axis: int | None = None) -> _Either[Cpu]: ...
def tile(x: _T | _Host, repetitions: _Ints, /) -> _T: ...
@overload
def diff(
    x: _On[_D, _A],
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: _Operand[_D] | _List | None = None,
    append: _Operand[_D] | _List | None = None,
) -> _A: ...
@overload
def diff(
    x: _On[Cpu, _A] | _Host,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: _CpuOperand | None = None,
    append: _CpuOperand | None = None,
) -> _A: ...
@overload
def count_nonzero(x: _T | _Host, /, axis: _Axes = None, *, keepdims: _Bool = False) -> _T: ...
@overload
def count_nonzero(
    x: Ragged[_D], /, axis: _Axes = None, *, keepdims: _Bool = False
) -> _Either[_D]: ...
def nonzero(x: _T | _Host, /) -> tuple[_T, ...]: ...
@overload
def bincount(
    ids: Tensor[_D],
    count: SupportsIndex | None = None,
    *,
    weights: Tensor[_D] | None = None,
    minlength: SupportsIndex = 0,
) -> Tensor[_D]: ...
@overload
def bincount(
    ids: _List,
    count: SupportsIndex | None = None,
    *,
    weights: Tensor[_D],
    minlength: SupportsIndex = 0,
) -> Tensor[_D]: ...
@overload
def bincount(
    ids: _CpuDense,
    count: SupportsIndex | None = None,
    *,
    weights: _CpuDense | None = None,
    minlength: SupportsIndex = 0,
) -> Tensor[Cpu]: ...
@overload
def searchsorted(
    x1: _Array[_D],
    x2: _Dense[_D] | _List,
    /,
    *,
    side: _Side = "left",
    sorter: _Array[_D] | None = None,
) -> Tensor[_D]: ...
@overload
def searchsorted(
    x1: _Array[_D], x2: Ragged[_D], /, *, side: _Side = "left", sorter: _Array[_D] | None = None
) -> Ragged[_D]: ...
@overload
def searchsorted(
    x1: _CpuOperand, x2: _CpuOperand, /, *, side: _Side = "left", sorter: _CpuOperand | None = None
) -> _Either[Cpu]: ...
@overload
def isin(x1: _Dense[_D], x2: _Operand[_D] | _List, /, *, invert: _Bool = False) -> Tensor[_D]: ...
@overload
def isin(x1: Ragged[_D], x2: _Operand[_D] | _List, /, *, invert: _Bool = False) -> Ragged[_D]: ...
@overload
def isin(x1: _CpuOperand, x2: _CpuOperand, /, *, invert: _Bool = False) -> _Either[Cpu]: ...
@overload
def unique_values(x: _T | _Host, /, *, axis: int | None = None) -> _T: ...
@overload
def unique_values(x: Ragged[_D], /, *, axis: int) -> Ragged[_D]: ...
def synchronize(device: DeviceLike) -> None: ...
def empty_cache(device: DeviceLike) -> None: ...
def reset_peak(device: DeviceLike) -> None: ...
def set_num_threads(count: int) -> None: ...
def get_num_threads() -> int: ...
def cpu_isa() -> str: ...

_VERSION: str
_MAX_RANK: int
_MAX_RAGGED_AXES: int

def _is_tracing() -> _Bool: ...
def _is_stand_in(leaf: Tensor | Ragged | Segments, /) -> _Bool: ...
def _exchange_scope(name: str, /) -> str: ...
def _dtype(given: _DTypeLike, /) -> DType: ...
def _promote(a: _DTypeLike, b: _DTypeLike, /) -> DType: ...
def _device(given: DeviceLike, /) -> Device: ...
def _devices() -> list[Device]: ...
def _best_device() -> Device: ...
def _stats(device: DeviceLike, /) -> tuple[int, int, int, int, int, int]: ...
def _positions_along(like: _A, axes: int, /) -> _A: ...
def _quantile_weights(x: Any, q: float, axis: _Axes, where: Any, /) -> Any: ...
def _current_stream(device: DeviceLike, /) -> int: ...
def _write_count(x: Tensor[Any], /) -> int: ...
def _call_in_scope(
    function: Callable[[], object],
    stream: int,
    allocate: Callable[[int], tuple[int, object]] | None,
    reports_faults: _Bool,
    /,
) -> object: ...
def _enter_stream(handle: int, /) -> int: ...
def _leave_stream(choice: int, /) -> None: ...
def _copy(x: _A, /) -> _A: ...
def _group_by(ids: object, count: SupportsIndex, /) -> Ragged: ...
def _group_by_keys(keys: object, /) -> tuple[Ragged, Tensor]: ...
def _group_numbers(order: Ragged[_D], /) -> Tensor[_D]: ...
def _group(order: Ragged[_D], x: Tensor[_D], /) -> Ragged[_D]: ...
def _ungroup(order: Ragged[_D], r: Ragged[_D], /) -> Tensor[_D]: ...
def _unique_counts(x: object, axis: int | None, /) -> tuple[Any, Any]: ...
def _unique(op: str, x: object, /) -> tuple[Any, Any, Any, Any]: ...
def _has_float64(device: DeviceLike, /) -> _Bool: ...
def _raw_bytes(x: Tensor, /) -> NDArray[np.uint8]: ...
def _check_exportable(op: str, x: Tensor | Ragged, /) -> None: ...
def _pin(op: str, x: Tensor, /) -> tuple[object, int]: ...
def _join_arrays(
    segments: tuple[object, ...], first: object, import_first: Callable[[], Tensor]
) -> tuple[Tensor, Segments] | None: ...
def _from_capsule(capsule: object, read_only: _Bool = False) -> Tensor: ...
def _untyped(shape: _Ints, device: DeviceLike, /) -> Tensor: ...
def _is_untyped(x: _Array, /) -> _Bool: ...
def _borrow(array: NDArray[Any], dtype: DType, /) -> Tensor: ...
def _adopt(array: NDArray[Any], own: DType, dtype: DType, device: DeviceLike, /) -> Tensor: ...
