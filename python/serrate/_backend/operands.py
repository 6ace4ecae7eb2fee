"""How the shipped plugins read their inputs and write their results."""

from __future__ import annotations

from typing import Protocol

from serrate._backend.shared_tensor import SharedTensor
from serrate._convert import asarray
from serrate._core import DType, Tensor
from serrate._devices import Device
from serrate._dtypes import FLOATS


class HasDevice(Protocol):
    """All that the shipped plugins need of a Backend."""

    @property
    def device(self) -> Device: ...


def read(backend: HasDevice, x: object) -> Tensor:
    """A SharedTensor, or anything that `asarray` takes, on the backend's device."""
    if isinstance(x, SharedTensor):
        return x.read(backend.device)
    return asarray(x, device=backend.device)


def check_output(op: str, name: str, out: object, dtype: DType | None = None) -> None:
    """`dtype` is that of the result."""
    if not isinstance(out, SharedTensor):
        raise TypeError(
            f"{op}: {name} is written, so it must be a SharedTensor, not {type(out).__name__}."
        )
    if dtype in FLOATS and out.dtype not in FLOATS:
        raise TypeError(f"{op}: the result is {dtype}, which {name}, of {out.dtype}, cannot hold.")


def write(op: str, backend: HasDevice, name: str, out: SharedTensor, result: Tensor) -> None:
    """Everything that can fail comes first, so that a failure leaves `out` as it was."""
    check_output(op, name, out, result.dtype)
    if out.shape != result.shape and (out.size, result.size) != (1, 1):
        raise ValueError(f"{op}: {name} must have shape {result.shape}, got {out.shape}.")
    values = result.astype(out.dtype, copy=False).reshape(out.shape)
    out.write_only(backend.device)[...] = values
