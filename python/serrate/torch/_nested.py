"""Jagged nested tensors, and their offsets."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.cuda import is_current_stream_capturing
from torch.utils.weak import WeakTensorKeyDictionary

from serrate import _recording
from serrate._core import Ragged

_MAX_ALIKE = 8  # How many offsets tensors to remember per (device, segments, rows).


class Given(NamedTuple):
    """A nested-tensor argument: its Ragged, and where its values and offsets are in the inputs."""

    batch: Ragged
    values_at: int
    offsets_at: int
    offsets: torch.Tensor | None  # None if they were made for the call.
    longest: int | None = None  # If PyTorch knows it.


def check_result(x: object) -> None:
    if isinstance(x, Ragged) and x.ragged_axes > 1:
        raise TypeError(
            f"serrate.torch.function: a result has {x.ragged_axes} ragged axes, but PyTorch's "
            "nested tensors have one. Return its .flat_values or .to_padded(), or leave one ragged "
            "axis with a reduction or merge_axes."
        )


def parts(x: Any) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]:
    if isinstance(x.shape[1], int):
        raise TypeError("serrate.torch.function: a nested tensor must be ragged on axis 1.")
    return x.values(), x.offsets(), x.lengths()


def packed(x: Any) -> tuple[torch.Tensor, torch.Tensor, bool]:
    """Values with no holes, their offsets, and whether those are copies."""
    values, offsets, lengths = parts(x)
    if lengths is None and _covers(offsets, len(values)):
        return values, offsets, False
    lengths = offsets.diff() if lengths is None else lengths
    ends = lengths.cumsum(0)
    rows = (offsets[: len(lengths)] - (ends - lengths)).repeat_interleave(lengths)
    rows = rows + torch.arange(len(rows), device=rows.device)
    return values[rows], torch.nn.functional.pad(ends, (1, 0)), True


# Reading GPU offsets synchronizes, so `_covers` is cached per tensor version. If an answer goes
# stale, the lengths still fail their check on the device.
_covered: Any = WeakTensorKeyDictionary()


def _covers(offsets: torch.Tensor, rows: int) -> bool:
    """Whether the offsets run from the first row to the last."""
    if offsets.is_cuda and (
        is_current_stream_capturing() or _covered.get(offsets) == (_version(offsets), rows)
    ):
        return True
    covers = offsets[:: max(len(offsets) - 1, 1)].tolist() in ([0, rows], [rows] * (rows == 0))
    if covers and offsets.is_cuda:
        _covered[offsets] = _version(offsets), rows
    return covers


def _version(x: torch.Tensor) -> int | None:
    return None if x.is_inference() else x._version


class _Known(NamedTuple):
    offsets: weakref.ref[torch.Tensor]
    version: int | None
    table: int  # The identity of the Segments that it was made from.


_known: dict[tuple[Any, ...], list[_Known]] = {}


def offsets_of(
    batch: Ragged, values: torch.Tensor, given: Sequence[Given], make: Callable[[], torch.Tensor]
) -> torch.Tensor:
    """PyTorch adds two nested tensors only if they have the very same offsets object."""
    address, table = _recording.table_id(batch)
    key = values.device, len(batch), len(values)
    for each in given:
        if each.offsets is not None and _recording.table_id(each.batch)[0] == address:
            return _remembered(key, each.offsets, table)
    alike = [(x, each) for each in _known.get(key, ()) if (x := each.offsets()) is not None]
    for offsets, known in alike:  # NumPy can write to CPU offsets without bumping the version.
        if offsets.is_cuda and (known.table, known.version) == (table, _version(offsets)):
            return offsets
    made = make()
    if made.is_cuda and is_current_stream_capturing():  # Equal ones may differ in a replay.
        return made
    others = [
        *(each.offsets for each in given if each.offsets is not None),
        *(offsets for offsets, _ in alike),
    ]
    same = (x for x in others if x.device == made.device and torch.equal(x.long(), made))
    return _remembered(key, next(same, made), table)


def longest_of(batch: Ragged, offsets: torch.Tensor, given: Sequence[Given]) -> int | None:
    """The longest length, if it is known without synchronizing."""
    known = (each.longest for each in given if each.offsets is offsets)
    return _recording.known_max_length(batch) or next(known, None)


def _remembered(key: tuple[Any, ...], offsets: torch.Tensor, table: int) -> torch.Tensor:
    def forget(_: object) -> None:
        if not any(each.offsets() is not None for each in _known.get(key, ())):
            _known.pop(key, None)

    others = [each for each in _known.get(key, ()) if each.offsets() is not offsets]
    entry = _Known(weakref.ref(offsets, forget), _version(offsets), table)
    _known[key] = [entry, *(each for each in others if each.offsets() is not None)][:_MAX_ALIKE]
    if offsets.is_cuda:
        _covered[offsets] = entry.version, key[2]
    return offsets
