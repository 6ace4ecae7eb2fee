"""Users' own CUDA and OpenCL kernels."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from serrate import _core, _runtime
from serrate._backend.events import Event, OperationConfig, perform
from serrate._core import DType, Tensor
from serrate._devices import Device
from serrate._devices import device as to_device

if TYPE_CHECKING:
    from serrate._devices import DeviceLike


class BinaryKernel:
    """One kernel of a Binary. `binary["name"]` makes these.

    `kernel(*args, groups=, group_size=, config=None)` queues it, and returns an Event. Its
    arguments are Tensors and NumPy scalars, and each size has one to three axes.
    """

    __module__ = "serrate"

    def __init__(self, name: str, device: Device, kernel: _runtime.Kernel, /) -> None:
        self._name, self._device, self._kernel = name, device, kernel

    def __call__(
        self,
        *args: Tensor | np.generic,
        groups: int | Sequence[int],
        group_size: int | Sequence[int],
        config: OperationConfig | None = None,
    ) -> Event:
        """Queue `groups` groups of `group_size` threads each, on one to three axes."""
        arguments = [self._argument(index, each) for index, each in enumerate(args)]
        return perform(
            self._name,
            self._device,
            config,
            lambda: self._kernel.launch(arguments, groups, group_size),
        )

    def __repr__(self) -> str:
        return f"<serrate.BinaryKernel {self._name} on {self._device}>"

    def _argument(self, index: int, given: object) -> Tensor | tuple[DType, int]:
        if isinstance(given, Tensor):
            return given
        if isinstance(given, np.generic):
            return _core._dtype(given.dtype), int.from_bytes(given.tobytes(), sys.byteorder)
        raise TypeError(
            f"{self._name}: argument {index} must be a Tensor on {self._device}, or a NumPy "
            f"scalar such as numpy.int32(1), not {type(given).__name__}."
        )


class Binary:
    """CUDA C++ or OpenCL C 1.2 source, compiled for one device through the kernel cache."""

    __module__ = "serrate"

    def __init__(self, device: DeviceLike, source: str) -> None:
        if not isinstance(source, str):
            raise TypeError(f"Binary: the source must be a str, not {type(source).__name__}.")
        if "\0" in source:
            raise ValueError("Binary: the source has a NUL character. Was it read as UTF-16?")
        self._device = to_device(device)
        try:
            self._module = _runtime.Module(self._device, source.removeprefix("\ufeff"))
        except ValueError as error:
            raise ValueError(f"Binary: {error}") from None
        self._kernels: dict[str, BinaryKernel] = {}

    @property
    def device(self) -> Device:
        """The device that it was compiled for."""
        return self._device

    def __getitem__(self, name: str) -> BinaryKernel:
        if not isinstance(name, str):
            raise TypeError(f"Binary: a kernel's name is a str, not {type(name).__name__}.")
        if name not in self._kernels:
            kernel = self._module.kernel(name)
            if kernel is None:
                raise KeyError(
                    f"Binary: the source has no kernel named '{name}'. A kernel is marked "
                    "__global__ or __kernel, and is not a template."
                )
            self._kernels[name] = BinaryKernel(name, self._device, kernel)
        return self._kernels[name]
