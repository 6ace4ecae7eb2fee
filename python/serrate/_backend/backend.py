"""A device, with every plugin's operations as methods."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from serrate import _core
from serrate._backend import blas, nn
from serrate._backend.events import Event, OperationConfig, perform
from serrate._backend.registry import Registry
from serrate._devices import Device, best_device
from serrate._devices import device as to_device

if TYPE_CHECKING:
    from serrate._devices import DeviceLike


class Backend:
    """Runs operations on SharedTensors on one device, and moves their data there as needed.

    The device is the best one present, or the first of a framework such as "opencl", or the one
    given. Every operation takes `config=OperationConfig(...)` last, and returns an Event.

    >>> x, y = sr.SharedTensor.from_array([1.0, 2.0]), sr.SharedTensor.from_array([10.0, 10.0])
    >>> sr.Backend().axpy(2, x, y).wait()
    >>> y.read("cpu").tolist()
    [12.0, 14.0]
    """

    __module__ = "serrate"

    def __init__(self, device: DeviceLike | None = None) -> None:
        self._device = best_device() if device is None else to_device(device)
        _core._stats(self._device)  # Opens it, so that a missing one is reported here.

    @property
    def device(self) -> Device:
        """Where its operations run."""
        return self._device

    def __getattr__(self, name: str) -> Callable[..., Event]:
        if name.startswith("_"):
            raise AttributeError(f"Backend has no attribute '{name}'")
        function, _, takes_config = _registry.find(name)

        @functools.wraps(function, assigned=("__name__", "__doc__"), updated=())
        def operation(*args: Any, config: OperationConfig | None = None, **kwargs: Any) -> Event:
            if config is None and args and isinstance(args[-1], OperationConfig):
                args, config = args[:-1], args[-1]
            if takes_config:
                kwargs["config"] = config
            return perform(name, self._device, config, lambda: function(self, *args, **kwargs))

        return operation

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_registry.names()]

    def __repr__(self) -> str:
        return f"serrate.Backend('{self._device}')"


_registry = Registry(shipped=(blas, nn), taken=dir(Backend))


def register_plugin(plugin: object) -> None:
    """Add the public functions of a module or object, `f(backend, *args)`, to every Backend."""
    _registry.add(plugin)
