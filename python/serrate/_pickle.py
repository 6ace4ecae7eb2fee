"""Pickling arrays. Stored pickles name this module and `restore`, so neither may move.

Format 1 is `restore(1, kind, *fields)`, with these fields:

    "Tensor"    dtype name, shape, device name, little-endian row-major bytes
    "Segments"  the offsets, as a Tensor
    "Ragged"    values, segments
"""

from __future__ import annotations

import math
import pickle
from typing import Any

import numpy as np

from serrate import _core
from serrate._core import Ragged, Segments, Tensor

_VERSION = 1


def check_version(what: str, found: int, newest: int) -> None:
    if not 1 <= found <= newest:
        raise ValueError(
            f"{what}: this pickle has format {found}, but this release of serrate reads formats "
            f"1 to {newest}. Upgrade serrate."
        )


def reduce(x: Tensor | Ragged | Segments, protocol: int) -> tuple[Any, ...]:
    if isinstance(x, Ragged):
        return restore, (_VERSION, "Ragged", x.values, x.segments)
    if isinstance(x, Segments):
        return restore, (_VERSION, "Segments", x.offsets)
    raw = _core._raw_bytes(x)
    data = pickle.PickleBuffer(raw.data) if protocol >= 5 else raw.tobytes()
    return restore, (_VERSION, "Tensor", x.dtype.name, x.shape, str(x.device), data)


def restore(version: int, kind: str, *fields: Any) -> Tensor | Ragged | Segments:
    check_version(kind, version, _VERSION)
    if kind == "Ragged":
        return Ragged(*fields)
    return Segments.from_offsets(*fields) if kind == "Segments" else _restore_tensor(*fields)


def _restore_tensor(dtype_name: str, shape: tuple[int, ...], device: str, data: Any) -> Tensor:
    dtype = _core._dtype(dtype_name)
    raw = np.frombuffer(data, np.uint8)
    if raw.size != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"Tensor: {raw.size} pickled bytes do not make {dtype} of shape {shape}.")
    elements = np.require(raw.view(f"u{dtype.itemsize}"), requirements=["ALIGNED", "WRITEABLE"])
    return _core._borrow(elements.reshape(shape), dtype).to(device)
