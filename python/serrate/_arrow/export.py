"""Raggeds and 1-D Tensors as Arrow arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from serrate import _arrow_abi, _core
from serrate._arrow import formats
from serrate._arrow.formats import DTYPES, FIXED_LIST, FORMATS, LARGE_LIST, LIST, OFFSET_DTYPES
from serrate._arrow_abi import Field
from serrate._core import Ragged, Tensor

_OP = "__arrow_c_array__"
_INT32_MAX = 2**31 - 1


def export_schema(r: Ragged) -> object:
    return _arrow_abi.schema_capsule(_own_formats("__arrow_c_schema__", r))


def export_array(x: Ragged | Tensor, requested_schema: object = None) -> tuple[object, object]:
    _core._check_exportable(_OP, x)
    if x.device != _core._device("cpu"):
        raise TypeError(
            f'{_OP}: Arrow cannot see a {type(x).__name__} on {x.device}. Call .to("cpu").'
        )
    codes, flags_from = _own_formats(_OP, x), None
    offsets = []
    while isinstance(x, Ragged):
        offsets.append(x.offsets.numpy())
        x = x.values
    rows = x.numpy()
    if requested_schema is not None:
        wanted = formats.nesting(_arrow_abi.read_schema(_OP, requested_schema))
        if _can_follow(wanted, codes, [int(each[-1]) for each in offsets]):
            codes, flags_from = [each.format for each in wanted], requested_schema
    values = _converted(np.ascontiguousarray(rows), DTYPES[codes[-1]])
    data = np.packbits(values, bitorder="little") if values.dtype == np.bool_ else values
    levels: list[tuple[int, NDArray[Any] | None]] = [
        (len(each) - 1, np.ascontiguousarray(each, OFFSET_DTYPES[code]))
        for each, code in zip(offsets, codes, strict=False)
    ]
    levels += [(math.prod(values.shape[:axis]), None) for axis in range(1, values.ndim)]
    levels.append((values.size, data))
    return _arrow_abi.schema_capsule(codes, flags_from), _arrow_abi.array_capsule(levels)


def _own_formats(op: str, x: Ragged | Tensor) -> list[str]:
    if x.dtype.name not in FORMATS:
        raise TypeError(f"{op}: Arrow has no {x.dtype.name}. Call .astype(sr.float32) first.")
    if not isinstance(x, Ragged):
        if x.ndim != 1:
            raise TypeError(
                f"{op}: a Tensor must be 1-D to be an Arrow column, got shape {x.shape}. Reshape "
                "it, or export a Ragged."
            )
        return [FORMATS[x.dtype.name]]
    trailing = x.shape[1 + x.ragged_axes :]
    if max(trailing, default=0) > _INT32_MAX:
        raise ValueError(f"{op}: a fixed_size_list has under 2**31 items, got sizes {trailing}.")
    fixed = [f"{FIXED_LIST}{size}" for size in trailing]
    return [*[LARGE_LIST] * x.ragged_axes, *fixed, FORMATS[x.dtype.name]]


def _can_follow(wanted: list[Field], own: list[str], totals: list[int]) -> bool:
    """A request for another layout of the same nesting is left to the consumer, as Arrow allows."""
    if len(wanted) != len(own):
        name = DTYPES[own[-1]]
        for code in reversed(own[:-1]):
            name = f"{'large_list' if code == LARGE_LIST else 'fixed_size_list'}<{name}>"
        raise TypeError(
            f"{_OP}: the requested type must nest as {name} does, got "
            f"{formats.describe(wanted[0])}."
        )
    *lists, element = wanted
    small = [depth for depth, total in enumerate(totals) if total <= _INT32_MAX]
    lists_fit = all(
        each.format == own[depth] or (each.format == LIST and depth in small)
        for depth, each in enumerate(lists)
    )
    return lists_fit and element.format in DTYPES and element.dictionary is None


def _converted(values: NDArray[Any], dtype: str) -> NDArray[Any]:
    """Floats may round to other floats. Every other conversion must be exact."""
    if values.dtype == dtype:
        return values
    with np.errstate(all="ignore"):
        result = values.astype(dtype)
        if values.dtype.kind == result.dtype.kind == "f":
            return result
        # The first test sees a wrapped sign, and the second what comparing as floats would round.
        changed = (result != values) | (result.astype(values.dtype) != values)
    if changed.any():
        raise ValueError(f"{_OP}: the requested {dtype} cannot hold {values[changed][0]}.")
    return result
