"""Ragged batches from Arrow list columns: their chunks, and what becomes of their nulls."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from serrate import _arrow_abi, _core
from serrate._arrow import formats, layouts
from serrate._arrow.columns import Column, columns_of, fill_value, has_structs
from serrate._arrow.layouts import Indices, Items, Valid
from serrate._arrow_abi import Field, Level
from serrate._core import Ragged, Segments, Tensor

_OP = "from_arrow"


class _Chunk(NamedTuple):
    lengths: Indices
    values: list[NDArray[Any]]  # Of each column.


def from_arrow(
    a: Any, nulls: str, fill: Any, fields: Iterable[str] | None
) -> Ragged | dict[str, Ragged]:
    if not isinstance(nulls, str) or nulls not in ("raise", "empty", "drop"):
        raise ValueError(f"{_OP}: nulls must be 'raise', 'empty' or 'drop', got {nulls!r}.")
    if nulls == "drop" and fill is not None:
        raise ValueError(f"{_OP}: pass nulls='drop' or fill=, not both; got fill={fill!r}.")
    field, arrays = _open(a)
    columns = columns_of(field, fields)
    fills = None if fill is None else [fill_value(each, fill) for each in columns]
    batches = _read(field, arrays, columns, nulls if fills is None else "empty", fills)
    if has_structs(field):
        return {each.field.name: batch for each, batch in zip(columns, batches, strict=True)}
    return batches[0]


def exporter(x: Any) -> Any:
    """`x` as an object with Arrow's C interface, or None."""
    if hasattr(x, "__arrow_c_array__") or hasattr(x, "__arrow_c_stream__"):
        return x
    try:
        return x.__arrow_array__() if hasattr(x, "__arrow_array__") else None
    except ImportError:  # Awkward has that method even without PyArrow.
        return None


def list_column(x: Any) -> Ragged | None:
    """As `from_arrow`, or None if `x` is no list column, or has a layout that it does not read."""
    column = None if hasattr(x, "isna") else exporter(x)  # pandas exports its NaNs as nulls.
    if column is None:
        return None
    field, arrays = _open(column)
    if has_structs(field):
        raise TypeError(
            f"ragged: a {formats.describe(field)} is a batch for each field. Call "
            "Ragged.from_arrow, which gives a dict of them."
        )
    try:
        columns = columns_of(field)
    except TypeError:
        if formats.is_list(field) and formats.element_dtype(formats.nesting(field)[-1]) is None:
            raise  # Read one by one, strings would pass for their bytes.
        return None
    return _read(field, arrays, columns)[0]


def first_null(a: Any) -> tuple[int, ...] | None:
    """The index of a null in a column of numbers, or of fixed-size lists of them.

    A null in a column of other lists raises, as in `from_arrow`.
    """
    field, arrays = _open(a)
    *outer, element = formats.nesting(field)
    is_numeric = formats.element_dtype(element) is not None
    if is_numeric and len(outer) == 1 and formats.fixed_size(field) is None:
        _read(field, arrays, columns_of(field))
        return None
    seen = 0
    for level in arrays:
        layouts.check_structure(field, level)
        if (null := _first_null_in(field, level, layouts.everything(level))) is not None:
            return (seen + null[0], *null[1:])
        seen += level.length
    return None


def _first_null_in(field: Field, level: Level, items: Items) -> tuple[int, ...] | None:
    is_indirect = field.format == formats.NULL or field.dictionary is not None
    if is_indirect and formats.element_dtype(field) is not None:
        _, valid = layouts.elements(field, level, items)
    else:
        valid = layouts.validity(level, items)
    if valid is not None:
        return tuple(map(int, np.unravel_index(valid.argmin(), valid.shape)))
    if (size := formats.fixed_size(field)) is None:
        return None
    return _first_null_in(field.children[0], level.children[0], items.below(level, size))


def _open(a: Any) -> tuple[Field, Iterable[Level]]:
    if (source := exporter(a)) is None:
        raise TypeError(
            f"{_OP}: expected an object with __arrow_c_array__ or __arrow_c_stream__, got "
            f"{type(a).__name__}. For Python lists, use ragged()."
        )
    if hasattr(source, "__arrow_c_array__"):
        schema, array = source.__arrow_c_array__()
        field = _arrow_abi.read_schema(_OP, schema)
        return field, (_arrow_abi.take_array(_OP, each) for each in [array])
    stream = _arrow_abi.Stream(_OP, source.__arrow_c_stream__())
    return stream.field(), iter(stream.next_chunk, None)


def _read(
    field: Field,
    arrays: Iterable[Level],
    columns: list[Column],
    nulls: str = "raise",
    fills: list[np.generic] | None = None,
) -> list[Ragged]:
    chunks, seen = [], 0
    for level in arrays:
        layouts.check_structure(field, level)
        if level.length:
            chunks.append(_read_chunk(field, level, columns, nulls, fills, seen))
            seen += level.length
    if not chunks:
        nothing = [np.empty((0, *each.trailing), each.dtype) for each in columns]
        chunks.append(_Chunk(np.empty(0, np.int64), nothing))
    segments = Segments.from_lengths(_joined([each.lengths for each in chunks]))
    parts = zip(*(each.values for each in chunks), strict=True)
    return [
        Ragged(_tensor(column, _joined(values)), segments)
        for column, values in zip(columns, parts, strict=True)
    ]


def _read_chunk(
    field: Field,
    level: Level,
    columns: list[Column],
    nulls: str,
    fills: list[np.generic] | None,
    seen: int,
) -> _Chunk:
    """`seen` counts the lists in earlier chunks, for messages."""
    present = layouts.validity(level, layouts.everything(level))
    if present is not None and nulls == "raise":
        raise ValueError(
            f"{_OP}: list {seen + present.argmin()} is null, and a Ragged has no nulls. "
            "Call Ragged.from_arrow with nulls='empty' to read null lists as empty ones."
        )
    lengths, rows = layouts.lists(field, level, layouts.everything(level), present)

    def refusal(complete: NDArray[np.bool_], place: str) -> ValueError:
        at = seen + np.searchsorted(np.cumsum(lengths), complete.argmin(), side="right")
        return ValueError(
            f"{_OP}: list {at} has a null element{place}, and a Ragged has no nulls. Call "
            "Ragged.from_arrow with nulls='drop' to leave it out, or with fill= to replace it."
        )

    item, structs = level.children[0], None
    if has_structs(field):
        structs, rows = layouts.validity(item, rows), rows.below(item)
        if structs is not None and nulls != "drop" and fills is None:
            raise refusal(structs, "")
    values: list[NDArray[Any]] = []
    kept: Valid = structs if fills is None else None
    for index, column in enumerate(columns):
        source = item if column.child is None else item.children[column.child]
        numbers, valid = layouts.elements(column.field, source, rows, structs)
        if valid is not None and fills is not None:
            numbers = np.where(valid, numbers, fills[index])
        elif valid is not None:
            complete = np.asarray(valid.all(axis=tuple(range(1, valid.ndim))))
            if nulls != "drop":
                raise refusal(complete, column.place)
            kept = complete if kept is None else kept & complete
        values.append(numbers)
    if kept is None:
        return _Chunk(lengths, values)
    # A row leaves every column or none, so that the fields stay aligned.
    dropped = np.searchsorted(np.flatnonzero(~kept), np.cumsum(lengths))
    return _Chunk(lengths - np.diff(dropped, prepend=0), [each[kept] for each in values])


def _joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _tensor(column: Column, values: NDArray[Any]) -> Tensor:
    if not values.size and formats.nesting(column.field)[-1].format == formats.NULL:
        return _core._untyped(values.shape, "cpu")
    return _core._borrow(values, _core._dtype(column.dtype))
