"""Making tensors and batches from other objects."""
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Never, overload

import numpy as np

from serrate import _core, _lists
from serrate._core import DType, Ragged, Tensor

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from serrate._core import _D, _DTypeLike, _To
    from serrate._devices import Cpu, DeviceLike, UnknownDevice
    from serrate._sources import Foreign, OnHost

_DLPACK_CUDA = (2, 13)  # Device memory and managed memory.
_PYTHON_DTYPES: dict[object, str] = {bool: "bool", int: "int64", float: "float32"}


@overload
def asarray(
    obj: object, /, *, dtype: _DTypeLike = None, device: UnknownDevice, copy: bool | None = None
) -> Tensor: ...
@overload
def asarray(
    obj: object, /, *, dtype: _DTypeLike = None, device: _To, copy: bool | None = None
) -> Tensor[_To]: ...
@overload
def asarray(
    obj: Tensor[_D], /, *, dtype: _DTypeLike = None, device: None = None, copy: bool | None = None
) -> Tensor[_D]: ...
@overload
def asarray(
    obj: OnHost, /, *, dtype: _DTypeLike = None, device: None = None, copy: bool | None = None
) -> Tensor[Cpu]: ...
@overload
def asarray(
    obj: Foreign, /, *, dtype: _DTypeLike = None, device: None = None, copy: bool | None = None
) -> Tensor: ...
def asarray(
    obj: object,
    /,
    *,
    dtype: _DTypeLike = None,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Tensor:
    """A tensor from a NumPy array, anything with DLPack, a buffer, a number or nested lists.

    It shares memory when it can. `copy=True` always copies, and `copy=False` raises ValueError
    where a copy is needed. Python floats make float32, and ints int64.

    >>> host = np.zeros(3)
    >>> np.shares_memory(sr.asarray(host).numpy(), host)
    True
    """
    if isinstance(obj, Ragged):
        raise TypeError("asarray: a Ragged is not one tensor: take .values or .to_padded().")
    wanted = None if dtype is None else _core._dtype(dtype)
    if isinstance(obj, Tensor):
        return _delivered(obj, wanted, device, copy)
    if isinstance(obj, (list, tuple, range, int, float, np.generic)):
        _check_may_copy(copy, f"a {type(obj).__name__} has no memory to share")
        return _from_numbers(obj, wanted, device)
    if not isinstance(obj, np.ndarray) and hasattr(obj, "__dlpack__"):
        return _delivered(_import_dlpack(obj), wanted, device, copy)
    array = np.asarray(memoryview(obj) if isinstance(obj, bytes) else obj)
    if array.dtype.kind in "OUS" and not isinstance(obj, np.ndarray):
        raise TypeError(f"asarray: cannot make a tensor from a {type(obj).__name__}.")
    own = _dtype_of(array.dtype)
    uneven = any(stride % array.itemsize for stride in array.strides)
    if uneven or not (array.flags.aligned and array.dtype.isnative):
        _check_may_copy(copy, "the array is unaligned or byte-swapped")
        native = np.array(array, array.dtype.newbyteorder("="), order="C")
        return _core._adopt(native, own, wanted or own, device or "cpu")
    return _delivered(_core._borrow(array, own), wanted, device, copy)


@overload
def from_dlpack(x: object, /, *, device: UnknownDevice, copy: bool | None = None) -> Tensor: ...
@overload
def from_dlpack(x: object, /, *, device: _To, copy: bool | None = None) -> Tensor[_To]: ...
@overload
def from_dlpack(
    x: Tensor[_D], /, *, device: None = None, copy: bool | None = None
) -> Tensor[_D]: ...
@overload
def from_dlpack(
    x: NDArray[Any], /, *, device: None = None, copy: bool | None = None
) -> Tensor[Cpu]: ...
@overload
def from_dlpack(x: Foreign, /, *, device: None = None, copy: bool | None = None) -> Tensor: ...
def from_dlpack(x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> Tensor:
    """A tensor that shares the memory of another library's array."""
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"from_dlpack: a {type(x).__name__} has no __dlpack__ method.")
    if isinstance(x, Tensor):
        x = x[...]
    return asarray(x, device=device, copy=copy)


@overload
def ragged(
    seqs: Iterable[object], dtype: _DTypeLike = None, *, device: UnknownDevice
) -> Ragged: ...
@overload
def ragged(seqs: Iterable[object], dtype: _DTypeLike, device: UnknownDevice) -> Ragged: ...
@overload
def ragged(seqs: Iterable[object], dtype: _DTypeLike = None, *, device: _To) -> Ragged[_To]: ...
@overload
def ragged(seqs: Iterable[object], dtype: _DTypeLike, device: _To) -> Ragged[_To]: ...
@overload
def ragged(
    seqs: Iterable[Tensor[_D]], dtype: _DTypeLike = None, device: None = None
) -> Ragged[_D]: ...
@overload
def ragged(
    seqs: Iterable[Tensor[Cpu] | OnHost], dtype: _DTypeLike = None, device: None = None
) -> Ragged[Cpu]: ...
@overload
def ragged(
    seqs: Iterable[Tensor[_D] | list[Never]], dtype: _DTypeLike = None, device: None = None
) -> Ragged[_D]: ...
@overload
def ragged(seqs: Iterable[Foreign], dtype: _DTypeLike = None, device: None = None) -> Ragged: ...
def ragged(
    seqs: Iterable[Any], dtype: _DTypeLike = None, device: DeviceLike | None = None
) -> Ragged:
    """A batch from lists, arrays or tensors. Their trailing shapes must agree; `[]` fits any.

    >>> r = sr.ragged([np.ones((2, 8)), [], np.ones((3, 8))])
    >>> r.shape, r.lengths.tolist()
    ((3, None, 8), [2, 0, 3])
    """
    segments = list(seqs)
    wanted = None if dtype is None else _core._dtype(dtype)
    try:
        numbers = _lists.read_segments(segments)
    except OverflowError:  # asarray knows which dtypes take such integers.
        numbers = None
    if numbers is not None:
        return Ragged(_from_python(numbers[0], wanted, device), numbers[1])
    if all(type(each) is np.ndarray and each.ndim for each in segments):
        kinds = {(each.dtype, each.shape[1:]) for each in segments}
        if len(kinds) == 1:
            values = asarray(np.concatenate(segments), dtype=wanted, device=device)
            return Ragged(values, [len(each) for each in segments])
    for index, each in enumerate(segments):
        if isinstance(each, (str, Ragged)):
            raise TypeError(
                f"ragged: segment {index} must hold numbers, got a {type(each).__name__}."
            )
    return _joined([asarray(each, dtype=wanted) for each in segments], device)


def _joined(segments: list[Tensor], device: DeviceLike | None) -> Ragged:
    for index, segment in enumerate(segments):
        if segment.ndim == 0:
            raise ValueError(f"ragged: segment {index} must be a sequence of rows, got a scalar.")
    shaped = [each for each in segments if each.shape != (0,)] or segments
    first = shaped[0]
    for other in shaped:
        if other.shape[1:] != first.shape[1:]:
            raise ValueError(
                f"ragged: trailing shapes must agree, got shapes {first.shape} and {other.shape}."
            )
    values = _core.concat([each.to(device) if device else each for each in shaped])
    return Ragged(values, [len(each) for each in segments])


def _check_may_copy(copy: bool | None, reason: str) -> None:
    if copy is not None and not copy:
        raise ValueError(f"asarray: copy=False, but {reason}.")


def _delivered(
    x: Tensor, dtype: DType | None, device: DeviceLike | None, copy: bool | None
) -> Tensor:
    """`x` as asked for, copied no more than needed."""
    result, own = x, x.dtype  # This raises if `x` was consumed.
    if dtype is not None and dtype is not own:
        _check_may_copy(copy, f"{own} must become {dtype}")
        result = result.astype(dtype)
    if device is not None and _core._device(device) != x.device:
        _check_may_copy(copy, f"the data must move from {x.device} to {device}")
        result = result.to(device)
    return _core._copy(x) if copy and result is x else result


def _import_dlpack(x: Any) -> Tensor:
    options = {}
    if x.__dlpack_device__()[0] in _DLPACK_CUDA:
        options["stream"] = _core._current_stream() or 1  # DLPack calls the legacy stream 1.
    try:
        capsule = x.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # A producer from before DLPack 1.0.
        capsule = x.__dlpack__(**options)
    try:
        return _core._from_capsule(capsule)
    except ValueError:
        if options:
            raise
        return asarray(np.from_dlpack(x))  # Unaligned host memory, which needs a copy.


def _from_numbers(numbers: Any, dtype: DType | None, device: DeviceLike | None) -> Tensor:
    try:
        array = _lists.read_nested(list(numbers) if isinstance(numbers, range) else numbers)
    except OverflowError:
        if dtype is None or not (dtype is _core.uint64 or "float" in dtype.name):
            raise
        array = np.array(numbers, "uint64" if dtype is _core.uint64 else "float64")
    if array is not None:
        return _from_python(array, dtype, device)
    array = np.array(numbers)  # It holds arrays or NumPy scalars, which keep their dtype.
    own = _dtype_of(array.dtype)
    return _core._adopt(array, own, dtype or own, device or "cpu")


def _from_python(array: NDArray[Any], dtype: DType | None, device: DeviceLike | None) -> Tensor:
    """Take over Python's numbers, read into the widest dtype of their kind."""
    own = _dtype_of(array.dtype)
    if dtype is None:
        dtype = _core.float32 if own is _core.float64 else own
    elif own is _core.int64 and "int" in dtype.name and array.size:
        limits = np.iinfo(dtype.name)
        for extreme in (int(array.min()), int(array.max())):
            if not limits.min <= extreme <= limits.max:
                raise OverflowError(f"asarray: the integer {extreme} does not fit {dtype}.")
    return _core._adopt(array, own, dtype, device or "cpu")


@functools.lru_cache(maxsize=64)
def _dtype_of(dtype: np.dtype[Any]) -> DType:
    return _core._dtype(dtype)


# The compiled module calls the rest for what its own fast paths don't know.


def dtype_name(dtype: Any) -> str:
    """The name of a NumPy or PyTorch dtype, or of the dtype for a Python type."""
    if isinstance(dtype, type) and dtype in _PYTHON_DTYPES:
        return _PYTHON_DTYPES[dtype]
    try:
        return "None" if dtype is None else np.dtype(dtype).name
    except TypeError:
        return str(dtype).removeprefix("torch.")


def number(x: object) -> object:
    """A NumPy scalar as a Python number, and anything else as it is."""
    if isinstance(x, np.floating):
        return float(x)
    return x.item() if isinstance(x, (np.integer, np.bool_)) else x


def operand(x: object) -> object:
    """A tensor for what is like an array, and otherwise as `number`."""
    is_array = isinstance(x, (np.ndarray, list, tuple)) or hasattr(x, "__dlpack__")
    return asarray(x) if is_array and not isinstance(x, np.generic) else number(x)


def integers(x: Any) -> Tensor:
    """Lengths or offsets as a tensor. With no elements, their dtype says nothing."""
    if isinstance(x, (list, tuple)) and np.uint64 in map(type, x):  # NumPy would make floats.
        x = [number(each) for each in x]
    try:
        tensor = asarray(x)
    except OverflowError as error:
        raise ValueError(f"Segments: lengths and offsets must be below 2**63 ({error})") from None
    return tensor.astype(_core.int64) if tensor is not x and tensor.size == 0 else tensor


def ids(x: Any, device: DeviceLike) -> object:
    """Indices as an array. Python's own go to `device`, and with none their dtype is an integer."""
    if not isinstance(x, (list, tuple, range, int, np.generic)):
        return x
    try:
        tensor = asarray(x, device=device)
    except OverflowError as error:
        raise IndexError(f"index: an index is out of range ({error})") from None
    return tensor.astype(_core.int64) if tensor.size == 0 else tensor


def to_lists(batch: Ragged) -> list[Any]:
    """Ragged.tolist."""
    return _lists.split_list(batch.values.tolist(), batch.offsets.numpy())


def call_numpy(
    _tensor: Tensor, function: Callable[..., Any], _types: object, args: Any, kwargs: dict[str, Any]
) -> Any:
    """NumPy's functions see tensors as arrays, rather than calling their methods with `out=`."""

    def plain(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(plain, x))
        return np.asarray(x) if isinstance(x, Tensor) else x

    return function(*plain(args), **{name: plain(each) for name, each in kwargs.items()})
