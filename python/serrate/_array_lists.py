"""Lists that hold arrays, or that meet arrays in an op. Imported on first use.

Tensors in a list are joined by ops and never read, so they are traced and have gradients.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from serrate import _core, _missing
from serrate._convert import as_given, asarray, operand
from serrate._core import DType, Ragged, Tensor
from serrate._numbers import Numbers

if TYPE_CHECKING:
    from serrate._devices import DeviceLike
    from serrate._missing import Location

# Makes a tensor, once the dtype is known. That is None if there are no numbers at all.
_Build: TypeAlias = Callable[[DType | None], Tensor]
_LISTS = (list, tuple)
_SCALARS = (int, float, np.number, np.bool_)


class _Meeting:
    """Reads one op's operands, and finds their common dtype and device."""

    def __init__(self, op: str, device: DeviceLike | None = None) -> None:
        self.op = op
        self.target = device  # Where everything is moved to, if anywhere.
        self.device = device  # Where numbers are put.
        self.dtypes: set[DType] = set()  # Of the arrays.
        self.numbers: list[Numbers] = []

    def note(self, array: Tensor | Ragged) -> None:
        if self.device is None:
            self.device = array.device
        if not _core._is_untyped(array):
            self.dtypes.add(array.dtype)

    @property
    def array_dtype(self) -> DType | None:
        # Floats first: int8 and uint64 make float64, but with a float16 they should make that.
        ordered = sorted(self.dtypes, key=lambda dtype: "float" not in dtype.name)
        return functools.reduce(_core._promote, ordered) if ordered else None

    def dtype(self) -> DType | None:
        """Numbers count as their default dtype. If only they bring floats, none may be lossy."""
        arrays = self.array_dtype
        defaults = [dtype for each in self.numbers if (dtype := each.default_dtype)]
        if arrays is _core.uint64:  # With int64 it would make float64.
            defaults = [dtype for dtype in defaults if dtype is not _core.int64]
        dtypes = [arrays, *set(defaults)] if arrays else [*set(defaults)]
        dtype = functools.reduce(_core._promote, dtypes) if dtypes else None
        if dtype is _core.float32 and not (arrays and "float" in arrays.name):
            for each in self.numbers:
                each.check_float32()
        return dtype

    def read(self, item: Any, location: Location, dtype: DType | None = None) -> _Build:
        """`dtype` is the one that was asked for, if any."""
        if len(location) > _core._MAX_RANK:
            raise ValueError(f"{self.op}: lists can nest at most {_core._MAX_RANK} deep.")
        if not isinstance(item, (*_LISTS, *_SCALARS, range)):
            return self._read_array(item, location)
        if (numbers := Numbers.read(self.op, item)) is not None:
            self.numbers.append(numbers)
            return lambda dtype: numbers.tensor(dtype, self.device)
        if isinstance(item, _SCALARS) or _holds_only_numpy(item, len(location)):
            array = np.array(item)
            # NumPy may have joined integers with floats, or found no dtype for all the items.
            wants_integers = dtype is not None and "int" in dtype.name
            is_doubtful = array.dtype.kind in ("fO" if wants_integers else "O")
            if not (is_doubtful and array.ndim and _can_split(item)):
                own = _core._dtype(array.dtype)
                self.dtypes.add(own)
                return lambda dtype: _core._adopt(array, own, dtype or own, self.device or "cpu")
        return self._read_items(item, location, dtype)

    def _read_array(self, item: Any, location: Location) -> _Build:
        if isinstance(item, Ragged):
            raise TypeError(
                f"{self.op}: {_missing.named(location)} is a Ragged, which is not one tensor: take "
                ".values or .to_padded()."
            )
        array = item if isinstance(item, Tensor) else as_given(self.op, item, location)
        self.note(array)
        return lambda dtype: asarray(array, dtype=dtype, device=self.target)

    def _read_items(self, items: Sequence[Any], location: Location, dtype: DType | None) -> _Build:
        """Neighbouring scalars of one type are read as one vector, and the rest are stacked."""
        runs: list[_Build] = []
        for kind, run in itertools.groupby(enumerate(items), lambda pair: _scalar_type(pair[1])):
            if kind is None:
                builds = [self.read(each, (*location, index), dtype) for index, each in run]
                runs.append(functools.partial(_joined, _core.stack, builds))
            else:
                runs.append(self.read([each for _, each in run], location))
        return runs[0] if len(runs) == 1 else functools.partial(_joined, _core.concat, runs)


def _scalar_type(item: object) -> type | None:
    return type(item) if isinstance(item, _SCALARS) else None


def _can_split(items: Any) -> bool:
    kinds = set(map(_scalar_type, items))
    return len(kinds) > 1 or None in kinds


def _joined(join: Callable[[list[Tensor]], Any], builds: list[_Build], dtype: DType | None) -> Any:
    return join([build(dtype) for build in builds])


def _holds_only_numpy(items: Sequence[Any], depth: int) -> bool:
    """Whether there are only scalars and plain NumPy arrays, which NumPy joins faster."""
    kinds = {kind for kind in set(map(type, items)) if not issubclass(kind, _SCALARS)}
    kinds.discard(np.ndarray)
    if not kinds:
        return True
    return (
        depth < _core._MAX_RANK
        and all(issubclass(kind, _LISTS) for kind in kinds)
        and all(_holds_only_numpy(each, depth + 1) for each in items if isinstance(each, _LISTS))
    )


def tensor(nested: Any, dtype: DType | None, device: DeviceLike | None) -> Tensor:
    """`asarray` of a NumPy scalar, or of lists that hold more than Python's numbers."""
    meeting = _Meeting("asarray", device)
    build = meeting.read(nested, (), dtype)
    return build(dtype or meeting.dtype())


def batch(
    segments: list[Any],
    dtype: DType | None,
    device: DeviceLike | None,
    places: list[Location] | None,
) -> Ragged:
    """`ragged` of segments of several kinds. `places` are theirs in a nested batch."""

    def place(index: int) -> Location:
        return places[index] if places else (index,)

    def name(index: int) -> str:
        return f"segment {list(places[index]) if places else index}"

    meeting = _Meeting("ragged", device)
    builds: dict[int, _Build] = {}
    for index, each in enumerate(segments):
        if isinstance(each, (str, Ragged)):
            raise TypeError(
                f"ragged: {name(index)} must hold numbers, got a {type(each).__name__}."
            )
        if not isinstance(each, (*_LISTS, *_SCALARS, range, Tensor)):
            segments[index] = as_given("ragged", each, place(index))
    # A segment of shape (0,) fits any trailing shape and dtype.
    chosen = [index for index, each in enumerate(segments) if not _is_blank(each)]
    for index in chosen or range(len(segments)):
        builds[index] = meeting.read(segments[index], place(index), dtype)
    dtype = dtype or meeting.dtype()

    parts = {index: build(dtype) for index, build in builds.items()}
    first = next(iter(parts.values()))
    for index, part in parts.items():
        if part.ndim == 0:
            raise ValueError(f"ragged: {name(index)} must be a sequence of rows, got a scalar.")
        if part.shape[1:] != first.shape[1:]:
            raise ValueError(
                f"ragged: trailing shapes must agree, got shapes {first.shape} and {part.shape}."
            )
    lengths = [len(parts[index]) if index in parts else 0 for index in range(len(segments))]
    return Ragged(_core.concat(list(parts.values())), lengths)


def _is_blank(segment: Any) -> bool:
    if isinstance(segment, Tensor):
        return segment.shape == (0,)
    return not isinstance(segment, _SCALARS) and len(segment) == 0


def operands(
    op: str, use: Literal["join", "promote", "select", "compute", "compare"], given: tuple[Any, ...]
) -> tuple[tuple[Any, ...], bool]:
    """An op's operands with each list as a tensor, and whether those were widened to float64.

    join     lone numbers become tensors too
    promote  nothing more
    select   the first operand is a condition, and has no say in the dtype
    compute  beside integer arrays floats are widened, since float32 would round both
    compare  the same, but whole numbers become integers, and stay so beside floats that would
             round them, which is exact at any size
    """
    meeting, condition = _Meeting(op), _Meeting(op)
    results: list[Any] = []
    builds: dict[int, _Build] = {}
    for index, each in enumerate(given):
        reader = condition if use == "select" and index == 0 else meeting
        result = each if isinstance(each, (*_LISTS, Tensor, Ragged)) else operand(each)
        if isinstance(result, _LISTS) or (use == "join" and isinstance(result, (int, float))):
            builds[index] = reader.read(result, ())
        elif isinstance(result, (Tensor, Ragged)):
            reader.note(result)
        results.append(result)
    meeting.device = condition.device = condition.device or meeting.device

    exact = _exact_dtype(meeting, use == "compare") if use in ("compute", "compare") else None
    dtype = exact or meeting.dtype()
    for index, build in builds.items():
        results[index] = build(_core.bool if use == "select" and index == 0 else dtype)
    return tuple(results), exact is _core.float64


def _exact_dtype(meeting: _Meeting, compares: bool) -> DType | None:
    """The dtype in which lists of numbers meet arrays of the other kind, if promotion rounds."""
    arrays = meeting.array_dtype
    if compares and arrays and "float" in arrays.name:
        rounds = [each.are_large_integers_for(arrays) for each in meeting.numbers]
        return _core.int64 if rounds and all(rounds) else None
    if not (arrays and "int" in arrays.name and any(each.has_floats for each in meeting.numbers)):
        return None
    widest = _core.uint64 if arrays is _core.uint64 else _core.int64
    if compares and all(each.are_whole_in(widest) for each in meeting.numbers):
        return widest
    return _core.float64 if _core._has_float64(meeting.device or "cpu") else None
