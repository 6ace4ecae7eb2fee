"""Which Raggeds an Arrow type gives, or why it gives none."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from serrate import _core
from serrate._arrow import formats
from serrate._arrow_abi import Field


class Column(NamedTuple):
    """One Ragged: the items of lists, or the `child`-th field of their structs."""

    field: Field
    child: int | None
    lists: list[Field]  # A field's own ragged axes, inside those that all fields share.
    row: Field  # What lies inside the last ragged axis.
    dtype: str
    trailing: tuple[int, ...]

    @property
    def place(self) -> str:
        """For messages."""
        return "" if self.child is None else f" in the field {self.field.name!r}"


def shared_levels(field: Field) -> tuple[list[Field], Field]:
    """The ragged axes that all columns of a list have, and what is inside them."""
    return formats.ragged_levels(field, least=1)


def has_structs(field: Field) -> bool:
    return formats.is_list(field) and shared_levels(field)[1].format == formats.STRUCT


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
    shared, item = shared_levels(field)
    if item.format == formats.STRUCT:
        chosen = _chosen(item, names)
        return [_column(field, len(shared), item.children[child], child) for child in chosen]
    if names is not None:
        raise TypeError(
            f"from_arrow: fields= needs a list of structs, got {formats.describe(field)}."
        )
    return [_column(field, len(shared), item, None)]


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


def _column(whole: Field, shared_axes: int, field: Field, child: int | None) -> Column:
    def refusal(rule: str, advice: str) -> str:
        if child is None:
            return f"from_arrow: {rule}, got {formats.describe(whole)}. {advice}."
        return (
            f"from_arrow: {rule}, but the field {field.name!r} is {formats.describe(field)}. "
            f"{advice}, or pick other fields with fields=[...]."
        )

    lists, row = formats.ragged_levels(field)
    *inner, element = formats.nesting(row)
    sizes = tuple(size for each in inner if (size := formats.fixed_size(each)) is not None)
    if (dtype := formats.element_dtype(element)) is None:
        is_struct = element.format == formats.STRUCT
        advice = "Cast or encode it as numbers first"
        if is_struct:
            picked = f"pl.element().struct.field({field.name!r})"
            advice = f"Unnest it first, as with Polars' list.eval({picked})"
        raise TypeError(refusal("elements must be bools, integers or floats", advice))
    ragged_axes = shared_axes + len(lists)
    if ragged_axes > _core._MAX_RAGGED_AXES:
        rule = f"a Ragged has at most {_core._MAX_RAGGED_AXES} ragged axes, not {ragged_axes}"
        raise ValueError(refusal(rule, "Flatten some lists first"))
    if len(sizes) > (most := _core._MAX_RANK - 1 - ragged_axes):
        raise ValueError(
            f"from_arrow: this Ragged can have at most {most} trailing axes, got {len(sizes)}."
        )
    return Column(field, child, lists, row, dtype, sizes)
