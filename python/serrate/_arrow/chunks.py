"""One chunk of an Arrow list column as lengths and rows, and what becomes of its nulls."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from serrate._arrow import formats, layouts
from serrate._arrow.columns import Column, shared_levels
from serrate._arrow.layouts import Indices, Items, Valid
from serrate._arrow_abi import Field, Level


class Part(NamedTuple):
    """What a chunk has of one column."""

    lengths: list[Indices]  # Of the column's own ragged axes.
    values: NDArray[Any]


class Chunk(NamedTuple):
    lengths: list[Indices]  # Of the ragged axes that the columns share.
    columns: dict[int, Part]  # By index.


class ChunkReader:
    """Reads a column's chunks in order."""

    def __init__(
        self, field: Field, columns: list[Column], nulls: str, fills: list[np.generic] | None
    ) -> None:
        self.shared_lists, item = shared_levels(field)
        self.has_structs = item.format == formats.STRUCT
        # Fields that are lists come last, so as to skip the rows that the others' nulls drop.
        self.columns = sorted(enumerate(columns), key=lambda pair: bool(pair[1].lists))
        self.nulls, self.fills = nulls, fills
        self.seen = 0  # The lists in earlier chunks, for messages.

    def read(self, level: Level) -> Chunk:
        fills, everything = self.fills, layouts.everything(level)
        shared, item, rows = self._lists(self.shared_lists, level, everything, None, [], "")
        structs = None
        if self.has_structs:
            structs, rows = layouts.validity(item, rows), rows.below(item)
            if structs is not None and self.nulls != "drop" and fills is None:
                raise self._null_element(shared, structs, "")
        parts: dict[int, Part] = {}
        kept: Valid = structs if fills is None else None
        for index, column in self.columns:
            source = item if column.child is None else item.children[column.child]
            above = kept if column.lists and kept is not None else structs
            own, source, items = self._lists(
                column.lists, source, rows, above, shared, column.place
            )
            values, valid = layouts.elements(column.row, source, items, None if own else above)
            if valid is not None and fills is not None:
                values = np.where(valid, values, fills[index])
            elif valid is not None:
                complete = np.asarray(valid.all(axis=tuple(range(1, valid.ndim))))
                if self.nulls != "drop":
                    raise self._null_element([*shared, *own], complete, column.place)
                if own:
                    own, values = _without_rows(own, complete), values[complete]
                else:
                    kept = complete if kept is None else kept & complete
            parts[index] = Part(own, values)
        self.seen += level.length
        if kept is None:
            return Chunk(shared, parts)
        # A row leaves every column or none, so that the fields stay aligned.
        parts = {index: _picked(each, kept) for index, each in parts.items()}
        return Chunk(_without_rows(shared, kept), parts)

    def _lists(
        self,
        lists: list[Field],
        level: Level,
        items: Items,
        above: Valid,
        outer: list[Indices],
        place: str,
    ) -> tuple[list[Indices], Level, Items]:
        """The lengths of each level of lists, and the items inside the last."""
        found: list[Indices] = []
        for field in lists:
            present = layouts.validity(level, items, None if found else above)
            if present is not None and self.nulls == "raise":
                name = self._name([*outer, *found], int(present.argmin()))
                raise ValueError(
                    f"from_arrow: {name} is null{place}, and a Ragged has no nulls. "
                    "Call Ragged.from_arrow with nulls='empty' to read null lists as empty ones."
                )
            lengths, items = layouts.lists(field, level, items, present)
            found.append(lengths)
            level = level.children[0]
        return found, level, items

    def _null_element(
        self, lengths: list[Indices], complete: NDArray[np.bool_], place: str
    ) -> ValueError:
        at, _ = _owner(lengths[-1], int(complete.argmin()))
        return ValueError(
            f"from_arrow: {self._name(lengths[:-1], at)} has a null element{place}, and a Ragged "
            "has no nulls. Call Ragged.from_arrow with nulls='drop' to leave it out, or with "
            "fill= to replace it."
        )

    def _name(self, outer: list[Indices], at: int) -> str:
        """Of the list that is `at` among all those inside the outer levels."""
        location: list[int] = []
        for lengths in reversed(outer):
            at, position = _owner(lengths, at)
            location.insert(0, position)
        return f"list {[self.seen + at, *location] if location else self.seen + at}"


def _owner(lengths: Indices, item: int) -> tuple[int, int]:
    """The list that has this item, and the item's position in it."""
    ends = np.cumsum(lengths)
    at = int(np.searchsorted(ends, item, side="right"))
    return at, item - int(ends[at] - lengths[at])


def _without_rows(lengths: list[Indices], kept: NDArray[np.bool_]) -> list[Indices]:
    *outer, last = lengths
    dropped = np.searchsorted(np.flatnonzero(~kept), np.cumsum(last))
    return [*outer, last - np.diff(dropped, prepend=0)]


def _picked(part: Part, kept: NDArray[np.bool_]) -> Part:
    """Lists that are not kept were read as empty."""
    if part.lengths:
        return Part([part.lengths[0][kept], *part.lengths[1:]], part.values)
    return Part([], part.values[kept])
