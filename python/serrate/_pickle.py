"""Pickling arrays. Stored pickles name this module and `restore`, so neither may move.

Format 1 is `restore(1, kind, *fields)`, with these fields:

    "Tensor"    dtype name, shape, device name, little-endian row-major bytes
    "Untyped"   shape, device name: a Tensor that was made from no numbers and no dtype
    "Segments"  the offsets, as a Tensor
    "Ragged"    values, as a Tensor, and segments

Format 2 is written only for a nested batch, so that older releases can open everything else:

    "Ragged"    flat values, as a Tensor, and then the segments of each ragged axis from axis 1 on
"""

from __future__ import annotations

import math
import pickle
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from serrate import _core
from serrate._core import Ragged, Segments, Tensor

_FLAT, _NESTED = 1, 2  # The formats.
_FIELD_COUNTS = {"Tensor": 4, "Untyped": 2, "Segments": 1, "Ragged": 2}


def _damaged(what: str, cause: str) -> ValueError:
    return ValueError(f"{what}: this pickle is damaged: {cause}.")


def check_version(what: str, found: object, newest: int) -> None:
    if type(found) is not int or found < 1:
        raise _damaged(what, f"its format must be a positive integer, got {found!r}")
    if found > newest:
        raise ValueError(
            f"{what}: this pickle has format {found}, but this release of serrate reads formats "
            f"1 to {newest}. Upgrade serrate."
        )


def reduce(x: Tensor | Ragged | Segments, protocol: int) -> tuple[Any, ...]:
    if isinstance(x, Ragged):
        rows: Tensor | Ragged = x
        levels = []
        while isinstance(rows, Ragged):
            levels.append(rows.segments)
            rows = rows.values
        return restore, (_FLAT if len(levels) == 1 else _NESTED, "Ragged", rows, *levels)
    if isinstance(x, Segments):
        return restore, (_FLAT, "Segments", x.offsets)
    raw = _core._raw_bytes(x)
    if _core._is_untyped(x):
        return restore, (_FLAT, "Untyped", x.shape, str(x.device))
    data = pickle.PickleBuffer(raw.data) if protocol >= 5 else raw.tobytes()
    return restore, (_FLAT, "Tensor", x.dtype.name, x.shape, str(x.device), data)


def restore(version: int, kind: str, *fields: Any) -> Tensor | Ragged | Segments:
    check_version(kind, version, _NESTED)
    if not isinstance(kind, str) or kind not in _FIELD_COUNTS:
        raise _damaged("unpickle", f"it must hold a Tensor, Segments or Ragged, got {kind!r}")
    if (version, kind) == (_NESTED, "Ragged"):
        return _restore_nested(fields)
    if len(fields) != _FIELD_COUNTS[kind]:
        raise _damaged(kind, f"its field count must be {_FIELD_COUNTS[kind]}, got {len(fields)}")
    if kind == "Tensor":
        return _restore_tensor(*fields)
    if kind == "Untyped":
        checked = _restore_tensor("float32", fields[0], fields[1], b"")
        return _core._untyped(checked.shape, checked.device)
    # The constructors check the offsets, and that they cover the values.
    if kind == "Segments":
        _check_type(kind, "offsets", fields[0], Tensor)
        return Segments.from_offsets(*fields)
    _check_type(kind, "values", fields[0], Tensor)
    _check_type(kind, "segments", fields[1], Segments)
    return Ragged(*fields)


def _restore_nested(fields: tuple[Any, ...]) -> Ragged:
    count, most = len(fields[1:]), _core._MAX_RAGGED_AXES
    if not 2 <= count <= most:
        raise _damaged("Ragged", f"it must have 2 to {most} ragged axes, got {count}")
    _check_type("Ragged", "values", fields[0], Tensor)
    batch: Ragged = fields[0]
    for axis in range(count, 0, -1):
        segments = fields[axis]
        _check_type("Ragged", f"segments of axis {axis}", segments, Segments)
        if batch.ndim and segments.total != len(batch):
            cause = f"the lengths of axis {axis} add up to {segments.total}, not to {len(batch)}"
            raise _damaged("Ragged", cause)
        batch = Ragged(batch, segments)
    return batch


def _check_type(kind: str, name: str, field: object, wanted: type) -> None:
    if not isinstance(field, wanted):
        raise _damaged(kind, f"its {name} must be a {wanted.__name__}, got {type(field).__name__}")


def _check_shape(shape: tuple[int, ...], itemsize: int) -> None:
    _check_type("Tensor", "shape", shape, tuple)
    if len(shape) > _core._MAX_RANK:
        raise _damaged("Tensor", f"its rank can be at most {_core._MAX_RANK}, got {len(shape)}")
    if not all(type(size) is int and size >= 0 for size in shape):
        raise _damaged("Tensor", f"its sizes must be integers from 0 up, got {shape}")
    # With a 0 among the sizes, the count of bytes does not bound the others.
    if math.prod(filter(None, shape)) * itemsize > sys.maxsize:
        raise _damaged("Tensor", f"its shape {shape} is too large to address")


def _bytes_of(data: Any) -> NDArray[np.uint8]:
    """Out of band, `data` is whatever buffer the transport delivered."""
    try:
        view = memoryview(data)
    except TypeError:
        raise _damaged("Tensor", f"its data must be a buffer, got {type(data).__name__}") from None
    return np.frombuffer(view if view.c_contiguous else view.tobytes(), np.uint8)


def _restore_tensor(dtype_name: str, shape: tuple[int, ...], device: str, data: Any) -> Tensor:
    _check_type("Tensor", "dtype", dtype_name, str)
    _check_type("Tensor", "device", device, str)
    try:
        dtype, target = _core._dtype(dtype_name), _core._device(device)
    except (TypeError, ValueError) as error:
        cause = f"its dtype and device must be serrate's, got {dtype_name!r} and {device!r}"
        raise _damaged("Tensor", cause) from error
    _check_shape(shape, dtype.itemsize)
    raw = _bytes_of(data)
    if raw.size != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"Tensor: {raw.size} pickled bytes do not make {dtype} of shape {shape}.")
    elements = np.require(raw.view(f"u{dtype.itemsize}"), requirements=["ALIGNED", "WRITEABLE"])
    return _core._borrow(elements.reshape(shape), dtype).to(target)
