"""Taking another library's array through DLPack."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from serrate import _bridge, _core

if TYPE_CHECKING:
    from serrate._devices import Device

_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13  # DLPack's device types.
_ON_CUDA = (_CUDA, _MANAGED)


class CopyError(BufferError, ValueError):
    """A copy is needed, but copy=False. The standard names both errors for that."""


def check_may_copy(op: str, copy: bool | None, reason: str) -> None:
    if copy is not None and not copy:
        raise CopyError(f"{op}: copy=False, but {reason}.")


# While a bridged function is recorded on shapes alone, this stands in for `_bridge.take`.
importer: ContextVar[Callable[[Any], Any]] = ContextVar("importer", default=_bridge.take)


def from_caller(x: object) -> Any:
    """The leaf for a tensor of the library that has called serrate, whose gradient it keeps."""
    return importer.get()(x)


def take(op: str, x: Any, device: Device | None, copy: bool | None) -> tuple[Any, bool]:
    """A Tensor, or a NumPy array if the memory is unaligned, and whether it is a copy.

    The producer is asked for `device` and `copy`. What it does not do is left to the caller.
    """
    if (leaf := from_caller(x)) is not None:
        if not isinstance(leaf, _core.Tensor):
            raise TypeError(f"{op}: a nested tensor must be an argument of the bridged function.")
        return leaf, False
    if hasattr(x, "is_neg") and x.is_neg():  # PyTorch would export it without its sign.
        check_may_copy(op, copy, "the tensor is a lazily negated view")
        x = x.resolve_neg()
    if hasattr(x, "_is_zerotensor") and x._is_zerotensor():  # It would export unwritten memory.
        check_may_copy(op, copy, "the tensor is a gradient of zeros that has no memory")
        x = x.clone()
    source = tuple(x.__dlpack_device__())
    target = None if device is None else _number_of(device, source)
    try:
        capsule, is_copy = _capsule(x, source, target, copy)
    except (BufferError, RuntimeError, ValueError):
        if target in (None, source):
            raise
        check_may_copy(op, copy, f"the data must move to {device}")
        capsule, is_copy = _capsule(x, source, None, None)  # Few libraries reach every device.
    # JAX's arrays never change, but its capsules are too old to say so.
    read_only = type(x).__module__.partition(".")[0] in ("jax", "jaxlib")
    try:
        return _core._from_capsule(capsule, read_only), is_copy and not read_only
    except ValueError:
        if source[0] in _ON_CUDA:
            raise
        return np.from_dlpack(x), False


def _number_of(device: Device, source: tuple[int, int]) -> tuple[int, int] | None:
    """DLPack's name for a device, if serrate can share that device's memory."""
    framework, _, index = str(device).partition(":")
    if framework == "cpu":
        return source if source[0] in (_CPU, _PINNED) else (_CPU, 0)
    if framework == "cuda":
        return source if source == (_MANAGED, int(index)) else (_CUDA, int(index))
    return None


def _capsule(
    x: Any, source: tuple[int, int], target: tuple[int, int] | None, copy: bool | None
) -> tuple[object, bool]:
    ordered: dict[str, int] = {}
    if source[0] in _ON_CUDA:  # DLPack calls the legacy stream 1.
        ordered["stream"] = _core._current_stream(f"cuda:{source[1]}") or 1
    options: dict[str, Any] = dict(ordered) if (target or source)[0] in _ON_CUDA else {}
    if target is not None:
        options["dl_device"] = target
    if copy is not None:
        options["copy"] = bool(copy)
    try:
        capsule = x.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # A producer from before DLPack 1.0.
        return x.__dlpack__(**ordered), False
    if copy and "stream" in options:
        x.__dlpack__(max_version=(1, 0), **ordered)  # PyTorch orders the streams before it copies.
    return capsule, bool(copy)
