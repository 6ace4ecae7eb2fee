"""How code that is written to the Array API standard finds serrate, and what it can do."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

import numpy as np

from serrate import _core, _devices
from serrate._core import DType
from serrate._devices import Device, DeviceLike
from serrate._dtypes import DTYPES, HALVES, isdtype

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def namespace(api_version: str | None) -> ModuleType:
    if api_version not in (None, *VERSIONS):
        raise ValueError(
            f"__array_namespace__: serrate follows the standard from {VERSIONS[0]} to "
            f"{VERSIONS[-1]}, got {api_version!r}."
        )
    return sys.modules["serrate"]


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that dense shapes broadcast to."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(f"broadcast_shapes: cannot broadcast {shapes} to one shape.") from None


class NamespaceInfo:
    """What serrate offers, in the standard's terms."""

    def capabilities(self) -> dict[str, Any]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": _core._MAX_RANK,
        }

    def default_device(self) -> Device:
        return _devices.cpu()

    def devices(self) -> tuple[Device, ...]:
        return tuple(_devices.devices())

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType | None]:
        """The same on every device. There is no complex dtype."""
        return {
            "real floating": _core.float32,
            "complex floating": None,
            "integral": _core.int64,
            "indexing": _core.int64,
        }

    def dtypes(
        self, *, device: DeviceLike | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """Those that the standard names, so not the half types, and that the device has."""
        absent = [*HALVES, *([] if _core._has_float64(device or "cpu") else [_core.float64])]
        chosen = [each for each in DTYPES if kind is None or isdtype(each, kind)]
        return {each.name: each for each in chosen if each not in absent}


def __array_namespace_info__() -> NamespaceInfo:
    """The standard's inspection API."""
    return NamespaceInfo()
