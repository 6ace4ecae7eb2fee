import builtins
from collections.abc import Callable, Iterator, Sequence
from types import EllipsisType
from typing import Any, Literal, Protocol, Self, SupportsIndex, TypeAlias, TypeVar, final, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from serrate._devices import Device, DeviceLike

_Bool: TypeAlias = builtins.bool
_Number: TypeAlias = float | np.number[Any] | np.bool_
_Dense: TypeAlias = Tensor | NDArray[Any] | _Number
_Operand: TypeAlias = _Dense | Ragged
_DTypeLike: TypeAlias = DType | DTypeLike
_Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Lengths: TypeAlias = Segments | Tensor | NDArray[Any] | Sequence[int]
_Side: TypeAlias = Literal["left", "right"]
_Index: TypeAlias = SupportsIndex | slice | EllipsisType | None
_Key: TypeAlias = _Index | tuple[_Index, ...]
_Leaves: TypeAlias = list[Tensor | Ragged | Segments]
_A = TypeVar("_A", bound=Tensor | Ragged)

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

class _Reduce(Protocol):
    # What a Ragged reduces to depends on the axis.
    @overload
    def __call__(
        self,
        x: _Dense,
        /,
        axis: _Ints | None = None,
        *,
        keepdims: _Bool = False,
        where: Tensor | Ragged | None = None,
        empty: _Number | None = None,
    ) -> Tensor: ...
    @overload
    def __call__(
        self,
        x: Ragged,
        /,
        axis: _Ints | None = None,
        *,
        keepdims: _Bool = False,
        where: Tensor | Ragged | None = None,
        empty: _Number | None = None,
    ) -> Any: ...

class _ReduceMethod(Protocol):
    def __call__(
        self,
        axis: _Ints | None = None,
        *,
        keepdims: _Bool = False,
        where: Tensor | Ragged | None = None,
        empty: _Number | None = None,
    ) -> Any: ...

class _Accumulate(Protocol):
    # What a Ragged reduces to depends on the axis.
    @overload
    def __call__(
        self,
        x: _Dense,
        /,
        axis: _Ints | None = None,
        *,
        keepdims: _Bool = False,
        where: Tensor | Ragged | None = None,
        empty: _Number | None = None,
        dtype: _DTypeLike | None = None,
    ) -> Tensor: ...
    @overload
    def __call__(
        self,
        x: Ragged,
        /,
        axis: _Ints | None = None,
        *,
        keepdims: _Bool = False,
        where: Tensor | Ragged | None = None,
        empty: _Number | None = None,
        dtype: _DTypeLike | None = None,
    ) -> Any: ...

class _AccumulateMethod(Protocol):
    def __call__(
        self,
        axis: _Ints | None = None,
        *,
        keepdims: _Bool = False,
        where: Tensor | Ragged | None = None,
        empty: _Number | None = None,
        dtype: _DTypeLike | None = None,
    ) -> Any: ...

class _Spread(Protocol):
    # What a Ragged reduces to depends on the axis.
    @overload
    def __call__(
        self,
        x: _Dense,
        /,
        axis: _Ints | None = None,
        *,
        keepdims: _Bool = False,
        where: Tensor | Ragged | None = None,
        empty: _Number | None = None,
        correction: float = 0.0,
    ) -> Tensor: ...
    @overload
    def __call__(
        self,
        x: Ragged,
        /,
        axis: _Ints | None = None,
        *,
        keepdims: _Bool = False,
        where: Tensor | Ragged | None = None,
        empty: _Number | None = None,
        correction: float = 0.0,
    ) -> Any: ...

class _SpreadMethod(Protocol):
    def __call__(
        self,
        axis: _Ints | None = None,
        *,
        keepdims: _Bool = False,
        where: Tensor | Ragged | None = None,
        empty: _Number | None = None,
        correction: float = 0.0,
    ) -> Any: ...

class _Unary(Protocol):
    __name__: str
    @overload
    def __call__(self, x: Ragged, /) -> Ragged: ...
    @overload
    def __call__(self, x: _Dense, /) -> Tensor: ...

class _Binary(Protocol):
    __name__: str
    @overload
    def __call__(self, x1: _Dense, x2: _Dense, /) -> Tensor: ...
    @overload
    def __call__(self, x1: Ragged, x2: _Operand, /) -> Ragged: ...
    @overload
    def __call__(self, x1: _Dense, x2: Ragged, /) -> Ragged: ...

class _Array:
    @property
    def ndim(self) -> int: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def device(self) -> Device: ...
    def __len__(self) -> int: ...
    def __bool__(self) -> _Bool: ...
    def __iter__(self) -> Iterator[Tensor]: ...
    def __setitem__(self, key: _Key, value: _Operand, /) -> None: ...
    def to(self, device: DeviceLike) -> Self: ...
    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> Self: ...
    def move_to(self, device: DeviceLike) -> Self: ...
    def astype(
        self, dtype: _DTypeLike, /, *, copy: _Bool = True, device: DeviceLike | None = None
    ) -> Self: ...
    sum: _AccumulateMethod
    prod: _AccumulateMethod
    var: _SpreadMethod
    std: _SpreadMethod
    mean: _ReduceMethod
    max: _ReduceMethod
    min: _ReduceMethod
    logsumexp: _ReduceMethod
    any: _ReduceMethod
    all: _ReduceMethod
    argmax: _ReduceMethod
    argmin: _ReduceMethod
    def __neg__(self) -> Self: ...
    def __pos__(self) -> Self: ...
    def __abs__(self) -> Self: ...
    def __invert__(self) -> Self: ...
    @overload
    def __add__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __add__(self, other: _Dense, /) -> Self: ...
    @overload
    def __sub__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __sub__(self, other: _Dense, /) -> Self: ...
    @overload
    def __mul__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __mul__(self, other: _Dense, /) -> Self: ...
    @overload
    def __truediv__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __truediv__(self, other: _Dense, /) -> Self: ...
    @overload
    def __floordiv__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __floordiv__(self, other: _Dense, /) -> Self: ...
    @overload
    def __mod__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __mod__(self, other: _Dense, /) -> Self: ...
    @overload
    def __pow__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __pow__(self, other: _Dense, /) -> Self: ...
    @overload
    def __and__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __and__(self, other: _Dense, /) -> Self: ...
    @overload
    def __or__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __or__(self, other: _Dense, /) -> Self: ...
    @overload
    def __xor__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __xor__(self, other: _Dense, /) -> Self: ...
    @overload
    def __lshift__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __lshift__(self, other: _Dense, /) -> Self: ...
    @overload
    def __rshift__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __rshift__(self, other: _Dense, /) -> Self: ...
    @overload  # type: ignore[override]
    def __eq__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __eq__(self, other: _Dense, /) -> Self: ...
    @overload  # type: ignore[override]
    def __ne__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __ne__(self, other: _Dense, /) -> Self: ...
    @overload
    def __lt__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __lt__(self, other: _Dense, /) -> Self: ...  # type: ignore[misc]
    @overload
    def __le__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __le__(self, other: _Dense, /) -> Self: ...  # type: ignore[misc]
    @overload
    def __gt__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __gt__(self, other: _Dense, /) -> Self: ...  # type: ignore[misc]
    @overload
    def __ge__(self, other: Ragged, /) -> Ragged: ...
    @overload
    def __ge__(self, other: _Dense, /) -> Self: ...  # type: ignore[misc]
    def __radd__(self, other: _Number | NDArray[Any], /) -> Self: ...
    def __rsub__(self, other: _Number | NDArray[Any], /) -> Self: ...
    def __rmul__(self, other: _Number | NDArray[Any], /) -> Self: ...
    def __rtruediv__(self, other: _Number | NDArray[Any], /) -> Self: ...
    def __rfloordiv__(self, other: _Number | NDArray[Any], /) -> Self: ...
    def __rmod__(self, other: _Number | NDArray[Any], /) -> Self: ...
    def __rpow__(self, other: _Number | NDArray[Any], /) -> Self: ...
    def __rand__(self, other: _Number | NDArray[Any], /) -> Self: ...
    def __ror__(self, other: _Number | NDArray[Any], /) -> Self: ...
    def __rxor__(self, other: _Number | NDArray[Any], /) -> Self: ...
    def __rlshift__(self, other: _Number | NDArray[Any], /) -> Self: ...
    def __rrshift__(self, other: _Number | NDArray[Any], /) -> Self: ...

class Tensor(_Array):
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def size(self) -> int: ...
    @property
    def T(self) -> Tensor: ...
    @property
    def mT(self) -> Tensor: ...
    def __getitem__(self, key: _Key, /) -> Tensor: ...
    def item(self) -> Any: ...
    def tolist(self) -> Any: ...
    def numpy(self) -> NDArray[Any]: ...
    def reshape(self, /, shape: _Ints, *, copy: _Bool | None = None) -> Tensor: ...
    def __float__(self) -> float: ...
    def __int__(self) -> int: ...
    def __index__(self) -> int: ...
    def __array__(
        self, dtype: DTypeLike | None = None, copy: _Bool | None = None
    ) -> NDArray[Any]: ...
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: _Bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

class Segments:
    @staticmethod
    def from_lengths(lengths: _Lengths, device: DeviceLike | None = None) -> Segments: ...
    @staticmethod
    def from_offsets(offsets: _Lengths, device: DeviceLike | None = None) -> Segments: ...
    @property
    def offsets(self) -> Tensor: ...
    @property
    def lengths(self) -> Tensor: ...
    @property
    def total(self) -> int: ...
    @property
    def max_length(self) -> int: ...
    @property
    def device(self) -> Device: ...
    def to(self, device: DeviceLike) -> Segments: ...
    def __len__(self) -> int: ...

class Ragged(_Array):
    def __init__(self, values: _Dense, segments: _Lengths) -> None: ...
    @staticmethod
    def from_lengths(values: _Dense, lengths: _Lengths) -> Ragged: ...
    @staticmethod
    def from_offsets(values: _Dense, offsets: _Lengths) -> Ragged: ...
    @staticmethod
    def from_padded(
        padded: _Dense,
        lengths: _Lengths | None = None,
        *,
        mask: _Dense | None = None,
        side: _Side = "right",
    ) -> Ragged: ...
    def to_padded(
        self,
        fill: _Number = 0,
        *,
        max_length: int | None = None,
        side: _Side = "right",
        mask: _Dense | None = None,
    ) -> Tensor: ...
    @property
    def shape(self) -> tuple[Any, ...]: ...
    @property
    def values(self) -> Tensor: ...
    @property
    def segments(self) -> Segments: ...
    @property
    def offsets(self) -> Tensor: ...
    @property
    def lengths(self) -> Tensor: ...
    @property
    def max_length(self) -> int: ...
    @overload
    def __getitem__(self, key: SupportsIndex, /) -> Tensor: ...
    @overload
    def __getitem__(self, key: slice | EllipsisType, /) -> Ragged: ...
    @overload
    def __getitem__(self, key: tuple[_Index, ...], /) -> Any: ...
    def with_values(self, values: _Dense) -> Ragged: ...
    def tolist(self) -> list[Any]: ...
    def split(self, n: int) -> list[Ragged]: ...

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

sum: _Accumulate
prod: _Accumulate
var: _Spread
std: _Spread
mean: _Reduce
max: _Reduce
min: _Reduce
logsumexp: _Reduce
any: _Reduce
all: _Reduce
argmax: _Reduce
argmin: _Reduce

# The rows of the elementwise table.
negative: _Unary
positive: _Unary
abs: _Unary
sign: _Unary
square: _Unary
reciprocal: _Unary
sqrt: _Unary
rsqrt: _Unary
isnan: _Unary
isinf: _Unary
isfinite: _Unary
signbit: _Unary
logical_not: _Unary
bitwise_invert: _Unary
exp: _Unary
exp2: _Unary
expm1: _Unary
log: _Unary
log2: _Unary
log10: _Unary
log1p: _Unary
sin: _Unary
cos: _Unary
tan: _Unary
asin: _Unary
acos: _Unary
atan: _Unary
sinh: _Unary
cosh: _Unary
tanh: _Unary
asinh: _Unary
acosh: _Unary
atanh: _Unary
floor: _Unary
ceil: _Unary
trunc: _Unary
round: _Unary
erf: _Unary
sigmoid: _Unary
relu: _Unary
gelu: _Unary
truncate: _Unary
ceiling: _Unary
add: _Binary
subtract: _Binary
multiply: _Binary
divide: _Binary
floor_divide: _Binary
remainder: _Binary
pow: _Binary
maximum: _Binary
minimum: _Binary
copysign: _Binary
hypot: _Binary
equal: _Binary
not_equal: _Binary
less: _Binary
less_equal: _Binary
greater: _Binary
greater_equal: _Binary
logical_and: _Binary
logical_or: _Binary
logical_xor: _Binary
bitwise_and: _Binary
bitwise_or: _Binary
bitwise_xor: _Binary
bitwise_left_shift: _Binary
bitwise_right_shift: _Binary
logaddexp: _Binary
atan2: _Binary

@overload
def where(condition: _Dense, x1: _Dense, x2: _Dense, /) -> Tensor: ...
@overload
def where(condition: Ragged, x1: _Operand, x2: _Operand, /) -> Ragged: ...
@overload
def where(condition: _Dense, x1: Ragged, x2: _Operand, /) -> Ragged: ...
@overload
def where(condition: _Dense, x1: _Dense, x2: Ragged, /) -> Ragged: ...
def clip(x: _A, /, min: _Operand | None = None, max: _Operand | None = None) -> _A: ...
def softmax(x: _A, axis: _Ints | None = -1, *, where: Tensor | Ragged | None = None) -> _A: ...
def log_softmax(x: _A, axis: _Ints | None = -1, *, where: Tensor | Ragged | None = None) -> _A: ...
def empty(
    shape: _Ints, *, dtype: _DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor: ...
def empty_like(
    x: _A, /, *, dtype: _DTypeLike | None = None, device: DeviceLike | None = None
) -> _A: ...
def zeros(
    shape: _Ints, *, dtype: _DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor: ...
def zeros_like(
    x: _A, /, *, dtype: _DTypeLike | None = None, device: DeviceLike | None = None
) -> _A: ...
def ones(
    shape: _Ints, *, dtype: _DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor: ...
def ones_like(
    x: _A, /, *, dtype: _DTypeLike | None = None, device: DeviceLike | None = None
) -> _A: ...
def full(
    shape: _Ints,
    fill_value: _Number,
    *,
    dtype: _DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor: ...
def full_like(
    x: _A,
    /,
    fill_value: _Number,
    *,
    dtype: _DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> _A: ...
def arange(
    start: _Number,
    /,
    stop: _Number | None = None,
    step: _Number = 1,
    *,
    dtype: _DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor: ...
def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: _DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor: ...
def randn(
    shape: _Ints,
    *,
    seed: int | None = None,
    dtype: _DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor: ...
def astype(
    x: _A, dtype: _DTypeLike, /, *, copy: _Bool = True, device: DeviceLike | None = None
) -> _A: ...
def reshape(x: Tensor, /, shape: _Ints, *, copy: _Bool | None = None) -> Tensor: ...
def broadcast_to(x: Tensor, /, shape: _Ints) -> Tensor: ...
def permute_dims(x: _A, /, axes: _Ints) -> _A: ...
def expand_dims(x: _A, /, axis: _Ints = 0) -> _A: ...
def squeeze(x: _A, /, axis: _Ints) -> _A: ...
def flip(x: _A, /, axis: _Ints | None = None) -> _A: ...
def triu(x: _A, /, k: int = 0) -> _A: ...
def tril(x: _A, /, k: int = 0) -> _A: ...
@overload
def pack_segments(
    data: _Dense,
    lengths: _Lengths,
    *,
    max_length: int | None = None,
    fill: _Number = 0,
    pad_minf: _Bool = False,
    side: _Side = "right",
    return_presence_mask: Literal[False] = False,
) -> Tensor: ...
@overload
def pack_segments(
    data: _Dense,
    lengths: _Lengths,
    *,
    max_length: int | None = None,
    fill: _Number = 0,
    pad_minf: _Bool = False,
    side: _Side = "right",
    return_presence_mask: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def unpack_segments(
    packed: _Dense, lengths: _Lengths, *, max_length: int | None = None, side: _Side = "right"
) -> Tensor: ...
def positions(r: Ragged) -> Ragged: ...
def segment_ids(r: Ragged) -> Ragged: ...
def synchronize(device: DeviceLike) -> None: ...
def empty_cache(device: DeviceLike) -> None: ...
def reset_peak(device: DeviceLike) -> None: ...
def set_num_threads(count: int) -> None: ...
def get_num_threads() -> int: ...
def cpu_isa() -> str: ...

class _Recipe:
    def __init__(self, function: Callable[[_Leaves], _Leaves], leaves: _Leaves, /) -> None: ...
    def replay(self, leaves: _Leaves, /) -> _Leaves | None: ...

def _explain(function: Callable[[_Leaves], _Leaves], leaves: _Leaves, /) -> Plan: ...
def _signature(leaves: _Leaves, /) -> bytes: ...
def _is_tracing() -> _Bool: ...
def _is_stand_in(leaf: Tensor | Ragged | Segments, /) -> _Bool: ...
def _exchange_scope(name: str, /) -> str: ...
def _dtype(given: _DTypeLike, /) -> DType: ...
def _promote(a: _DTypeLike, b: _DTypeLike, /) -> DType: ...
def _device(given: DeviceLike, /) -> Device: ...
def _devices() -> list[Device]: ...
def _best_device() -> Device: ...
def _stats(device: DeviceLike, /) -> tuple[int, int, int, int, int, int]: ...
def _current_stream() -> int: ...
def _set_stream(handle: int, /) -> None: ...
def _copy(x: _A, /) -> _A: ...
def _raw_bytes(x: Tensor, /) -> NDArray[np.uint8]: ...
def _from_capsule(capsule: object, /) -> Tensor: ...
def _borrow(array: NDArray[Any], dtype: DType, /) -> Tensor: ...
def _adopt(array: NDArray[Any], own: DType, dtype: DType, device: DeviceLike, /) -> Tensor: ...
