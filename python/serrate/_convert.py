"""Making tensors and batches from other objects."""
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Never, TypeAlias, overload

import numpy as np

from serrate import _core, _dlpack, _recording
from serrate._core import DType, Ragged, Segments, Tensor
from serrate._dlpack import check_may_copy

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from serrate._core import _D, _S, _Array, _DTypeLike, _Nested, _To
    from serrate._devices import Cpu, DeviceLike, UnknownDevice
    from serrate._missing import Location
    from serrate._sources import Foreign, OnHost

_One: TypeAlias = Literal[1] | None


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
    where a copy is needed. Python ints make int64. Python floats make float32, and one that
    overflows it, or loses digits as a timestamp does, raises ValueError unless `dtype` is given.

    >>> host = np.zeros(3)
    >>> np.shares_memory(sr.asarray(host).numpy(), host)
    True
    """
    if isinstance(obj, Ragged):
        raise TypeError("asarray: a Ragged is not one tensor: take .flat_values or .to_padded().")
    wanted = None if dtype is None else _core._dtype(dtype)
    if isinstance(obj, Tensor):
        return _delivered("asarray", obj, wanted, device, copy)
    if isinstance(obj, (list, tuple, range, int, float, np.generic)):
        check_may_copy("asarray", copy, f"a {type(obj).__name__} has no memory to share")
        from serrate import _numbers

        if (numbers := _numbers.Numbers.read("asarray", obj)) is not None:
            return numbers.tensor(wanted, device)
        from serrate import _array_lists

        return _array_lists.tensor(obj, wanted, device)
    shared = as_given("asarray", obj, (), None if copy else copy)
    return _delivered("asarray", shared, wanted, device, copy)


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
    """A tensor that shares the memory of another library's array.

    That library is asked for `device` and `copy`. With `copy=False`, nothing is ever copied.
    """
    op = "from_dlpack"
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"{op}: a {type(x).__name__} has no __dlpack__ method.")
    if isinstance(x, (Tensor, np.ndarray)):
        shared = x[...] if isinstance(x, Tensor) else as_given(op, x, (), copy)
        return _delivered(op, shared, None, device, copy)
    _check_complete(op, x, ())
    taken, is_copy = _dlpack.take(op, x, None if device is None else _core._device(device), copy)
    tensor = taken if isinstance(taken, Tensor) else _from_numpy(op, taken, copy)
    return _delivered(op, tensor, None, device, None if is_copy else copy)


@overload
def ragged(
    seqs: Iterable[object],
    dtype: _DTypeLike = None,
    *,
    device: UnknownDevice,
    ragged_axes: _One = None,
) -> Ragged: ...
@overload
def ragged(
    seqs: Iterable[object],
    dtype: _DTypeLike,
    device: UnknownDevice,
    *,
    ragged_axes: _One = None,
) -> Ragged: ...
@overload
def ragged(
    seqs: Iterable[object], dtype: _DTypeLike = None, *, device: _To, ragged_axes: _One = None
) -> Ragged[_To]: ...
@overload
def ragged(
    seqs: Iterable[object], dtype: _DTypeLike, device: _To, *, ragged_axes: _One = None
) -> Ragged[_To]: ...
@overload
def ragged(
    seqs: Iterable[Tensor[_D]],
    dtype: _DTypeLike = None,
    device: None = None,
    *,
    ragged_axes: _One = None,
) -> Ragged[_D]: ...
@overload
def ragged(
    seqs: Iterable[Tensor[Cpu] | OnHost],
    dtype: _DTypeLike = None,
    device: None = None,
    *,
    ragged_axes: _One = None,
) -> Ragged[Cpu]: ...
@overload
def ragged(
    seqs: Iterable[Tensor[_D] | list[Never]],
    dtype: _DTypeLike = None,
    device: None = None,
    *,
    ragged_axes: _One = None,
) -> Ragged[_D]: ...
@overload
def ragged(
    seqs: Iterable[Foreign],
    dtype: _DTypeLike = None,
    device: None = None,
    *,
    ragged_axes: _One = None,
) -> Ragged: ...
@overload
def ragged(
    seqs: Iterable[object], dtype: _DTypeLike = None, *, device: UnknownDevice, ragged_axes: int
) -> _Nested: ...
@overload
def ragged(
    seqs: Iterable[object], dtype: _DTypeLike = None, *, device: _To, ragged_axes: int
) -> _Nested[_To]: ...
@overload
def ragged(
    seqs: Iterable[_Array[_S] | Sequence[_Array[_S]]], dtype: _DTypeLike = None, *, ragged_axes: int
) -> _Nested[_S]: ...
@overload
def ragged(
    seqs: Iterable[OnHost], dtype: _DTypeLike = None, *, ragged_axes: int
) -> _Nested[Cpu]: ...
@overload
def ragged(
    seqs: Iterable[object],
    dtype: _DTypeLike = None,
    device: DeviceLike | None = None,
    *,
    ragged_axes: int,
) -> _Nested: ...
def ragged(
    seqs: Iterable[Any],
    dtype: _DTypeLike = None,
    device: DeviceLike | None = None,
    *,
    ragged_axes: int | None = None,
) -> Ragged:
    """A batch from lists, arrays or tensors. Their trailing shapes must agree; `[]` fits any.

    Python floats make float32, as in `asarray`, unless an array beside them is wider. An Arrow,
    Polars or Awkward column of lists is read as by `Ragged.from_arrow`.

    `ragged_axes` is how many axes after the first may have differing lengths: by default one, or
    as many as a column's type has. Arrays and batches may stand for any inner levels of lists.

    >>> r = sr.ragged([np.ones((2, 8)), [], np.ones((3, 8))])
    >>> r.shape, r.lengths.tolist()
    ((3, None, 8), [2, 0, 3])
    >>> sr.ragged([[[1, 2], [3]], [[4]]], ragged_axes=2).shape
    (2, None, None)
    """
    wanted = None if dtype is None else _core._dtype(dtype)
    count = None if ragged_axes is None else _checked_count(ragged_axes)
    if _is_column(seqs) and (column := read_column(seqs, count)) is not None:
        return converted(column, wanted, device)
    items = list(seqs)
    try:
        if count is None or count == 1:
            return from_segments(items, wanted, device)
        from serrate import _nested_lists

        return _nested_lists.batch(items, count, wanted, device)
    except (TypeError, ValueError) as error:
        from serrate import _nested_lists

        if error.args == (str(error),):
            error.args = (f"{error}{_nested_lists.advice(items, count or 1)}",)
        raise


def _checked_count(ragged_axes: Any) -> int:
    if isinstance(ragged_axes, bool) or not isinstance(ragged_axes, (int, np.integer)):
        raise TypeError(f"ragged: ragged_axes must be an integer, got {ragged_axes!r}.")
    if not 1 <= ragged_axes <= _core._MAX_RAGGED_AXES:
        raise ValueError(
            f"ragged: ragged_axes must be from 1 to {_core._MAX_RAGGED_AXES}, got {ragged_axes}."
        )
    return int(ragged_axes)


def read_column(x: object, ragged_axes: int | None = None) -> Ragged | None:
    """Another library's column of lists, or None if it is anything else."""
    if not _is_column(x):
        return None
    from serrate import _arrow, _nested_lists

    column = _arrow.list_column(x)
    return (
        column if column is None or not ragged_axes else _nested_lists.refitted(column, ragged_axes)
    )


def converted(batch: Ragged, dtype: DType | None, device: DeviceLike | None) -> Ragged:
    if dtype is not None:
        batch = batch.with_flat_values(asarray(batch.flat_values, dtype=dtype))
    return batch if device is None else batch.to(device)


def from_segments(
    segments: list[Any],
    wanted: DType | None,
    device: DeviceLike | None,
    places: Callable[[], list[Location]] | None = None,
) -> Ragged:
    """A batch with one ragged axis. `places` says where the segments are in a nested one."""
    if (joined := _joined_arrays(segments)) is not None:
        values, table = joined
        if wanted is not None or device is not None:
            values = _delivered("ragged", values, wanted, device, None)
        return Ragged(values, table)
    from serrate import _lists, _numbers

    if (found := _lists.read_segments(segments)) is not None:
        rows = _numbers.Numbers("ragged", segments, *found[0])
        return Ragged(rows.tensor(wanted, device), found[1])
    if all(type(each) is np.ndarray and each.ndim for each in segments):
        kinds = {(each.dtype, each.shape[1:]) for each in segments}
        if len(kinds) == 1 and segments[0].dtype.kind != "O":
            values = asarray(np.concatenate(segments), dtype=wanted, device=device)
            return Ragged(values, [len(each) for each in segments])
    from serrate import _array_lists

    return _array_lists.batch(segments, wanted, device, places() if places else None)


def _joined_arrays(segments: list[Any]) -> tuple[Tensor, Segments] | None:
    """The rows and their segments, if all are `[]` or plain arrays of one library and kind."""
    for index, first in enumerate(segments):  # noqa: B007
        if type(first) is not list or first:
            break
    else:
        return None
    kind = type(first)
    is_numpy = kind is np.ndarray and first.dtype.kind in "biuf" and first.dtype.isnative
    if not (is_numpy or kind is Tensor or (kind.__module__, kind.__name__) == ("torch", "Tensor")):
        return None
    return _core._join_arrays(tuple(segments), first, lambda: as_given("ragged", first, (index,)))


def _is_column(x: object) -> bool:
    """Whether it is another library's, and may have nulls."""
    kind: type = type(x)
    return kind is not list and _has_column_methods(kind)


@functools.lru_cache(maxsize=64)
def _has_column_methods(kind: type) -> bool:
    names = ("__arrow_c_array__", "__arrow_c_stream__", "__arrow_array__", "isna")
    return not issubclass(kind, (Tensor, Ragged)) and any(hasattr(kind, name) for name in names)


def _check_complete(op: str, x: object, location: Location) -> None:
    if type(x) is np.ndarray and x.dtype.kind != "O":
        return
    if x is None or isinstance(x, np.ndarray) or _is_column(x):
        from serrate import _missing

        _missing.check(op, x, location)


def as_given(op: str, x: Any, location: Location, copy: bool | None = None) -> Tensor:
    """Another library's array, in its own dtype and on its own device. Errors name `location`."""
    _check_complete(op, x, location)
    if isinstance(x, np.ndarray):
        return _from_numpy(op, x, copy)
    if hasattr(x, "__dlpack__"):
        taken, _ = _dlpack.take(op, x, None, copy)
        return taken if isinstance(taken, Tensor) else _from_numpy(op, taken, copy)
    array = np.asarray(memoryview(x) if isinstance(x, bytes) else x)
    if array.dtype.kind in "OUS":
        _check_complete(op, array, location)
        where = f" at {list(location)}" if location else ""
        raise TypeError(f"{op}: cannot make a tensor from a {type(x).__name__}{where}.")
    return _from_numpy(op, array, copy)


def _from_numpy(op: str, array: NDArray[Any], copy: bool | None) -> Tensor:
    array = np.asarray(array)
    own = _dtype_of(array.dtype)
    uneven = any(stride % array.itemsize for stride in array.strides)
    if uneven or not (array.flags.aligned and array.dtype.isnative):
        check_may_copy(op, copy, "the array is unaligned or byte-swapped")
        native = np.array(array, array.dtype.newbyteorder("="), order="C")
        return _core._adopt(native, own, own, "cpu")
    return _core._borrow(array, own)


def _delivered(
    op: str, x: Tensor, dtype: DType | None, device: DeviceLike | None, copy: bool | None
) -> Tensor:
    """`x` as asked for, copied no more than needed."""
    result, own = x, x.dtype  # This raises if `x` was consumed.
    if dtype is not None and dtype is not own:
        check_may_copy(op, copy, f"{own} must become {dtype}")
        result = result.astype(dtype)
    elif dtype is not None and _core._is_untyped(x):
        result = result.astype(dtype)
    if device is not None and _core._device(device) != x.device:
        check_may_copy(op, copy, f"the data must move from {x.device} to {device}")
        result = result.to(device)
    return x.__copy__() if copy and result is x else result


@functools.lru_cache(maxsize=64)
def _dtype_of(dtype: np.dtype[Any]) -> DType:
    return _core._dtype(dtype)


# The compiled module calls the rest for what its own fast paths don't know.


def dtype_name(dtype: Any) -> str:
    """The name of a NumPy or PyTorch dtype, or of the dtype for a Python type."""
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
    if tensor is x or tensor.size > 0:
        return tensor
    return _core._adopt(np.zeros(tensor.shape, np.int64), _core.int64, _core.int64, tensor.device)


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
    from serrate import _lists

    batch = _recording.stop_gradient(batch)  # So any thread may read it.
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
