"""Ragged batches from Arrow list columns: opening them, and joining their chunks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from serrate import _arrow_abi, _core
from serrate._arrow import formats, layouts
from serrate._arrow.chunks import ChunkReader
from serrate._arrow.columns import Column, columns_of, fill_value, has_structs
from serrate._arrow.layouts import Indices, Items
from serrate._arrow_abi import Field, Level
from serrate._core import Ragged, Segments, Tensor

_OP = "from_arrow"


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
    """As `from_arrow`, or None if `x` is no list column."""
    column = None if hasattr(x, "isna") else exporter(x)  # pandas exports its NaNs as nulls.
    if column is None:
        return None
    field, arrays = _open(column)
    if has_structs(field):
        raise TypeError(
            f"ragged: a {formats.describe(field)} is a batch for each field. Call "
            "Ragged.from_arrow, which gives a dict of them."
        )
    return _read(field, arrays, columns_of(field))[0] if formats.is_list(field) else None


def first_null(a: Any) -> tuple[int, ...] | None:
    """The index of a null in a column of numbers, or of fixed-size lists of them.

    A null in a column of other lists raises, as in `from_arrow`.
    """
    field, arrays = _open(a)
    is_numeric = formats.element_dtype(formats.nesting(field)[-1]) is not None
    if is_numeric and formats.ragged_levels(field)[0]:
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
    reader, chunks = ChunkReader(field, columns, nulls, fills), []
    for level in arrays:
        layouts.check_structure(field, level)
        if level.length:
            chunks.append(reader.read(level))
    segments = _segments([each.lengths for each in chunks], len(reader.shared_lists))
    batches = []
    for index, column in enumerate(columns):
        parts = [each.columns[index] for each in chunks]
        values = [each.values for each in parts] or [np.empty((0, *column.trailing), column.dtype)]
        batch: Any = _tensor(column, _joined(values))
        own = _segments([each.lengths for each in parts], len(column.lists)) if column.lists else []
        for each in reversed([*segments, *own]):
            batch = Ragged(batch, each)
        batches.append(batch)
    return batches


def _segments(chunks: list[list[Indices]], count: int) -> list[Segments]:
    """Of `count` ragged axes, from each chunk's lengths for them."""
    parts = chunks or [[np.empty(0, np.int64)] * count]
    return [Segments.from_lengths(_joined(each)) for each in zip(*parts, strict=True)]


def _joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _tensor(column: Column, values: NDArray[Any]) -> Tensor:
    if not values.size and formats.nesting(column.field)[-1].format == formats.NULL:
        return _core._untyped(values.shape, "cpu")
    return _core._borrow(values, _core._dtype(column.dtype))
