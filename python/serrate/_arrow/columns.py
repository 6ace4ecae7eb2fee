"""Which Raggeds an Arrow type gives, or why it gives none."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from serrate import _core
from serrate._arrow import formats
from serrate._arrow_abi import Field

_MAX_TRAILING_AXES = _core._MAX_RANK - 2


class Column(NamedTuple):
    """The rows of one Ragged: a list's items, or the `child`-th field of its structs."""

    field: Field
    child: int | None
    dtype: str
    trailing: tuple[int, ...]

    @property
    def place(self) -> str:
        """For messages."""
        return "" if self.child is None else f" in the field {self.field.name!r}"


def has_structs(field: Field) -> bool:
    return formats.is_list(field) and field.children[0].format == formats.STRUCT


def columns_of(field: Field, names: Iterable[str] | None = None) -> list[Column]:
    if not formats.is_list(field):
        advice = "For a column of numbers, use asarray()."
        if field.format == formats.STRUCT:
            advice = f"Pass one column of {[each.name for each in field.children]}."
        elif formats.element_dtype(field) is None:
            advice = "Cast it to a large_list first."
        raise TypeError(
            f"from_arrow: the Arrow type must be a list, got {formats.describe(field)}. {advice}"
        )
    item = field.children[0]
    if has_structs(field):
        return [_column(field, item.children[child], child) for child in _chosen(item, names)]
    if names is not None:
        raise TypeError(
            f"from_arrow: fields= needs a list of structs, got {formats.describe(field)}."
        )
    return [_column(field, item, None)]


def fill_value(column: Column, fill: Any) -> np.generic:
    """A float may round to a float dtype. Every other fill must be exact."""
    is_numpy = isinstance(fill, np.generic) and fill.dtype.kind in "biuf"  # A time has a unit.
    number = fill.item() if is_numpy else fill
    if not isinstance(number, (int, float)):
        raise TypeError(f"from_arrow: fill must be a bool, an int or a float, got {fill!r}.")
    dtype = np.dtype(column.dtype)
    try:
        with np.errstate(over="raise", invalid="raise"):
            value: np.generic = dtype.type(number)
        if value.item() == number or (isinstance(number, float) and dtype.kind == "f"):
            return value
    except (ArithmeticError, ValueError):
        pass
    advice = "" if column.child is None else ", or read that field apart with fields="
    raise ValueError(
        f"from_arrow: the {column.dtype} elements{column.place} cannot hold fill={fill!r}. "
        f"Choose another fill{advice}."
    )


def _chosen(struct: Field, names: Iterable[str] | None) -> list[int]:
    present = [each.name for each in struct.children]
    if names is None:
        names = present
    elif isinstance(names, (str, bytes)) or not isinstance(names, Iterable):
        raise TypeError(f"from_arrow: fields must be a list of names, got {names!r}.")
    elif not (names := list(names)):
        raise ValueError(f"from_arrow: fields is empty. Choose from {present}.")
    for name in names:
        if name not in present:
            raise ValueError(f"from_arrow: there is no field {name!r}. Choose from {present}.")
        if present.count(name) > 1:
            raise ValueError(
                f"from_arrow: {present.count(name)} fields are named {name!r}. Rename them, or "
                "pick others with fields=."
            )
    return [present.index(name) for name in dict.fromkeys(names)]


def _column(whole: Field, field: Field, child: int | None) -> Column:
    def refusal(rule: str, advice: str) -> TypeError:
        if child is None:
            return TypeError(f"from_arrow: {rule}, got {formats.describe(whole)}. {advice}.")
        return TypeError(
            f"from_arrow: {rule}, but the field {field.name!r} is {formats.describe(field)}. "
            f"{advice}, or pick other fields with fields=[...]."
        )

    *inner, element = formats.nesting(field)
    sizes = tuple(size for each in inner if (size := formats.fixed_size(each)) is not None)
    if len(sizes) < len(inner):
        raise refusal(
            "only one axis can be ragged, so inner lists must be fixed_size_list",
            "Flatten or cast them first",
        )
    if (dtype := formats.element_dtype(element)) is None:
        is_struct = element.format == formats.STRUCT
        raise refusal(
            "elements must be bools, integers or floats",
            "Unnest it first" if is_struct else "Cast or encode it as numbers first",
        )
    if len(sizes) > _MAX_TRAILING_AXES:
        raise ValueError(
            f"from_arrow: a Ragged has at most {_MAX_TRAILING_AXES} trailing axes, got "
            f"{len(sizes)}."
        )
    return Column(field, child, dtype, sizes)
