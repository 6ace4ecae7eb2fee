"""Nested batches from nested lists, one level of lists at a time. Imported on first use."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from serrate import _convert, _core, _missing, _recording
from serrate._core import DType, Ragged, Tensor

if TYPE_CHECKING:
    from serrate._devices import DeviceLike
    from serrate._missing import Location

_LISTS = (list, tuple, range)


class _Run(NamedTuple):
    """Neighbouring items of a level that are the entries of one array, and stay in it."""

    array: Any


def batch(items: list[Any], count: int, dtype: DType | None, device: DeviceLike | None) -> Ragged:
    """`ragged` with `count` ragged axes."""
    return _Reader(items, count).batch(dtype, device)


def refitted(column: Ragged, count: int) -> Ragged:
    """Trailing axes become ragged, or ragged ones whose lengths are all equal become trailing."""
    if count > column.ragged_axes:
        return _Reader([_Run(column)], count).batch(None, None)
    return column if count == column.ragged_axes else _folded(column, count, 1)


def _folded(x: Any, count: int, axis: int) -> Any:
    if not isinstance(x, Ragged):
        return x
    values = _folded(x.values, count, axis + 1)
    if axis <= count:
        return x.with_values(values)
    if len(x) * x.max_length != len(values):
        raise ValueError(
            f"ragged: with ragged_axes={count}, the lists on axis {axis} must have one length, got "
            f"{int(_core.min(x.lengths))} to {x.max_length}. Leave ragged_axes out."
        )
    return _core.reshape(values, (len(x), x.max_length, *values.shape[1:]))


class _Reader:
    """Replaces the items by the items inside them, and notes their lengths, down to the rows."""

    def __init__(self, items: list[Any], count: int) -> None:
        self.items, self.count = items, count
        self.lengths: list[Any] = []  # Of each level so far.
        self.children: list[Sequence[int | None]] = []  # How many items each became; None: a run.

    def batch(self, dtype: DType | None, device: DeviceLike | None) -> Ragged:
        result: Ragged = self._innermost(dtype, device)
        for lengths in reversed(self.lengths):
            result = Ragged(result, lengths)
        return result

    def _innermost(self, dtype: DType | None, device: DeviceLike | None) -> Any:
        """What lies inside the levels whose lengths were noted."""
        for remaining in range(self.count, 0, -1):
            items, kinds = self.items, set(map(type, self.items))
            if kinds == {Ragged} and _are_alike(items, remaining - 1):
                self.lengths.append([*map(len, items)])
                return _core.concat([_convert.converted(each, dtype, device) for each in items])
            if remaining == 1:
                break
            if kinds <= {list, tuple}:
                self.lengths.append(np.fromiter(map(len, items), np.int64, len(items)))
                self.children.append(self.lengths[-1])
                self.items = [*itertools.chain.from_iterable(items)]
            else:
                self._descend(self._open())
        if kinds <= {list, tuple, np.ndarray, Tensor}:
            return _convert.from_segments(items, dtype, device, self.places)
        segments = self._open()
        for index, each in enumerate(segments):
            if isinstance(each, Ragged):
                raise ValueError(
                    f"ragged: {_missing.named(self.places()[index])} has more ragged axes than "
                    f"ragged_axes={self.count} leaves for it."
                )
        return _convert.from_segments(segments, dtype, device, self.places).values

    def _descend(self, contents: list[Any]) -> None:
        self.children.append([len(each) if isinstance(each, _LISTS) else None for each in contents])
        self.items = [
            item
            for each in contents
            for item in (each if isinstance(each, _LISTS) else [_Run(each)])
        ]

    def _open(self) -> list[Any]:
        """Notes a level's lengths, and gives each item's contents as a list or an array."""
        parts: list[list[int] | Tensor] = []
        contents = []
        for item, place in zip(self.items, self.places(), strict=True):
            if isinstance(item, _Run):
                lengths, inside = self._open_run(item.array, place)
            else:
                inside = self._as_sequence(item, place)
                lengths = [len(inside)]
            if isinstance(lengths, list) and parts and isinstance(parts[-1], list):
                parts[-1] += lengths
            else:
                parts.append(lengths)
            contents.append(inside)
        self.lengths.append(_joined(parts))
        return contents

    def _open_run(self, array: Any, place: Location) -> tuple[list[int] | Tensor, Any]:
        if isinstance(array, Ragged):
            return array.lengths, array.values
        if array.shape == (0,):  # Like [], it fits any depth.
            return [], array
        if array.ndim == 1:
            raise self._too_shallow(place, "an array with too few axes")
        count, length, *rest = array.shape
        reshape: Any = _core.reshape if isinstance(array, Tensor) else np.reshape
        return [length] * count, reshape(array, (count * length, *rest))

    def _as_sequence(self, item: Any, place: Location) -> Any:
        if isinstance(item, (*_LISTS, Ragged)):
            return item
        if isinstance(item, str):
            raise TypeError(f"ragged: {_missing.named(place)} must hold numbers, got a str.")
        if type(item) is np.ndarray and item.dtype.kind == "O" and item.ndim:
            return [*item]  # As pandas holds lists.
        is_innermost = len(self.lengths) + 1 == self.count
        if not is_innermost and (column := _convert.read_column(item)) is not None:
            return column
        is_array = type(item) in (np.ndarray, Tensor)
        array = item if is_array else _convert.as_given("ragged", item, place)
        if array.ndim == 0:
            raise self._too_shallow(place, f"the scalar {item!r}")
        return array

    def _too_shallow(self, place: Location, found: str) -> ValueError:
        return ValueError(
            f"ragged: ragged_axes={self.count} needs sequences on axis {len(self.lengths) + 1}, "
            f"but {_missing.named(place)} is {found}."
        )

    def places(self) -> list[Location]:
        """Where each item is in the lists that were given. A run is where its array is."""
        count = len(self.children[0] if self.children else self.items)
        places: list[Location] = [(index,) for index in range(count)]
        if not self.children and count == 1 and isinstance(self.items[0], _Run):
            return [()]
        for children in self.children:
            places = [
                (*place, *step)
                for place, size in zip(places, children, strict=True)
                for step in ([()] if size is None else zip(range(size)))
            ]
        return places


def _are_alike(batches: list[Ragged], ragged_axes: int) -> bool:
    """Whether `concat` can join them as they are."""
    return {(x.ragged_axes, x.ndim) for x in batches} == {(ragged_axes, batches[0].ndim)}


def _joined(parts: list[list[int] | Tensor]) -> Any:
    """A batch's lengths are not read, since they may be traced or on a GPU."""
    device = next((each.device for each in parts if isinstance(each, Tensor)), None)
    if device is None:
        return parts[0]
    return _core.concat([_convert.asarray(x, dtype=_core.int64, device=device) for x in parts])


def advice(items: list[Any], count: int) -> str:
    """For an error's message: how many ragged axes these items need, if more than `count`."""
    needed = _needed_axes(items)
    if needed <= count:
        return ""
    if needed > _core._MAX_RAGGED_AXES:
        return (
            f" Lengths differ on axis {needed}, but ragged_axes is at most "
            f"{_core._MAX_RAGGED_AXES}."
        )
    return f" For lengths that differ on axis {needed}, call ragged with ragged_axes={needed}."


def _needed_axes(items: list[Any]) -> int:
    """The last axis on which lengths differ, or 0 if numbers lie at several depths."""
    needed, shapes = 0, set[tuple[int | None, ...]]()  # What remains of the arrays' shapes.
    for axis in range(1, _core._MAX_RANK):
        lists = {}  # By identity, since a list may hold itself.
        are_numbers = set(map(type, items)) <= {bool, int, float}
        for each in items[:1] if are_numbers else items:
            if isinstance(each, _LISTS) or (type(each) is np.ndarray and each.dtype.kind == "O"):
                lists[id(each)] = np.atleast_1d(each) if type(each) is np.ndarray else each
            elif isinstance(each, (Tensor, Ragged)):
                sizes = _recording.sizes(each)
                shapes.add(tuple(None if n == _recording.RAGGED else n for n in sizes))
            else:
                shapes.add(tuple(getattr(each, "shape", ())))
        lengths = {*map(len, lists.values()), *(shape[0] for shape in shapes if shape)}
        if not lengths:
            return needed
        if () in shapes:
            return 0
        if len(lengths) > 1 or None in lengths:
            needed = axis
        items = [*itertools.chain.from_iterable(lists.values())]
        shapes = {shape[1:] for shape in shapes if shape != (0,)}
    return 0
