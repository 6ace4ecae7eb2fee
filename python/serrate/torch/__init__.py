"""serrate functions inside PyTorch. `import serrate` does not import this package, nor PyTorch."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import torch

from serrate import _core
from serrate._fuse import CacheInfo, Fused, found_by_name
from serrate.torch import _dynamo
from serrate.torch._routes import invoke

__all__ = ["function"]


class _Never(Exception):
    """Nothing raises it."""


class _Bridged:
    """What `function` returns."""

    def __init__(self, f: Callable[..., Any]) -> None:
        functools.update_wrapper(self, f, updated=())
        self._given = f
        self._fused = f if isinstance(f, Fused) else Fused(f)
        self._entry = _dynamo.Entry(self._fused)
        self.__code__ = getattr(f, "__code__", None)  # torch.export looks at a `forward`'s.

        @functools.wraps(f, updated=())  # torch.compile looks for a `forward`'s file.
        def method(instance: object, /, *args: Any, **kwargs: Any) -> Any:
            return self(instance, *args, **kwargs)

        vars(method)["cache_info"] = self._fused.cache_info
        self._method = method

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            try:  # Dynamo cannot resume in a `try`, so a graph break skips the whole call.
                return _dynamo.call(self._entry, args, kwargs)
            except _Never:
                raise
        if _core._is_tracing() and not any(isinstance(x, torch.Tensor) for x in args):
            return self._fused(*args, **kwargs)
        return _dynamo.unwatched(invoke, self._fused, args, kwargs)

    def cache_info(self) -> CacheInfo:
        """How many calls reused a recipe (`hits`), and how many built one (`misses`)."""
        return self._fused.cache_info()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        if torch.compiler.is_dynamo_compiling():
            return functools.partial(self, instance)
        return types.MethodType(self._method, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # As a decorator, it has replaced the function, so it is pickled by that name.
        if found_by_name(self._given) is self:
            return str(self._given.__qualname__)
        return function, (self._given,)


def function(f: Callable[..., Any]) -> Callable[..., Any]:
    """A fused function that behaves like one of PyTorch's own ops.

    Torch tensors reach `f` as Tensors, and jagged nested tensors as Raggeds. Other arguments pass
    through, and results go back the same way. It works with autograd, `torch.compile`,
    `torch.export`, `torch.func` and CUDA graphs.

    >>> import torch, serrate.torch
    >>> total = serrate.torch.function(lambda x, lengths: sr.sum(sr.Ragged(x, lengths), axis=1))
    >>> total(torch.tensor([1.0, 2.0, 4.0]), torch.tensor([2, 1]))
    tensor([3., 4.])
    """
    if not callable(f):
        raise TypeError(f"serrate.torch.function: expected a function, got a {type(f).__name__}.")
    return f if isinstance(f, _Bridged) else _Bridged(f)
