"""Finding the missing values in other libraries' arrays. Imported on first use."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from serrate import _arrow

Location: TypeAlias = tuple[int, ...]  # An index for each level of lists, and then for each axis.


def named(location: Location) -> str:
    return f"the item at [{', '.join(map(str, location))}]" if location else "the value"


def check(op: str, x: Any, location: Location) -> None:
    """Raises if `x` has a missing value, which NumPy would read as NaN or as what lies under it."""

    def message(found: Location, what: str, fix: str) -> str:
        return (
            f"{op}: {named(location + found)} is {what}, and serrate has no missing values. {fix}"
        )

    if isinstance(x, np.ma.MaskedArray) and x.dtype.names is None and np.ma.is_masked(x):
        fix = "Call .filled(value) or .compressed(), or pass .data with where=~mask."
        raise ValueError(message(_first(x.mask), "masked", fix))
    if x is None or (isinstance(x, np.ndarray) and x.dtype.kind == "O"):
        for index, each in np.ndenumerate(x):
            if each is None:
                raise TypeError(message(index, "None", "Put a number there, or leave it out."))
    elif (null := _first_null(x)) is not None:
        raise ValueError(message(null, "null", "Fill or drop the nulls first."))


def _first(mask: Any) -> Location:
    return tuple(map(int, np.unravel_index(np.argmax(mask), np.shape(mask))))


def _columns(table: Any) -> list[Any]:
    if hasattr(table, "isna"):
        return [column for _, column in table.items()]
    return list(table.get_columns() if hasattr(table, "get_columns") else table.columns)


def _first_null(x: Any) -> Location | None:
    if isinstance(getattr(x, "dtype", None), np.dtype):  # In these a NaN is a number.
        return None
    if hasattr(x, "columns"):
        for index, column in enumerate(_columns(x)):
            if (null := _first_null(column)) is not None:
                return (null[0], index, *null[1:])
        return None
    if hasattr(x, "isna"):  # pandas, which may have no PyArrow beside it.
        nulls = np.asarray(x.isna())
        return _first(nulls) if nulls.any() else None
    column = _arrow.exporter(x)
    return None if column is None else _arrow.first_null(column)
