"""Tracing a function once, and replaying it as few kernels."""

from __future__ import annotations

import functools
import operator
import sys
import types
from collections.abc import Callable, Hashable
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Self, TypeVar, overload

from serrate import _core, _recording
from serrate._convert import asarray
from serrate._fused_gradient import TracedCall
from serrate._modules.module import Module
from serrate._regions import enclose
from serrate._tree import FlatFunction, Leaf, Structure, flatten, unflatten

_P = ParamSpec("_P")
_Bound = ParamSpec("_Bound")
_R = TypeVar("_R")

_Arguments = tuple[Structure, Structure]  # By position, and by name.

_MAX_TRACES = 128


class CacheInfo(NamedTuple):
    """How often a fused function found its trace (`hits`), and how often it traced (`misses`)."""

    hits: int
    misses: int


class _Trace:
    def __init__(
        self, function: Callable[..., Any], arguments: _Arguments, leaves: list[Leaf]
    ) -> None:
        flat = FlatFunction(function, *arguments)
        self._graph = _recording.record(flat, leaves)
        self.recipe, self.results = _core._Recipe(self._graph), flat.results

    @functools.cached_property
    def region(self) -> TracedCall:
        return TracedCall("a fused function", self._graph, Fused)


class Fused(Generic[_P, _R]):
    """What `fuse` returns. Call it as you would the function."""

    __module__ = "serrate"

    def __init__(self, function: Callable[_P, _R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        # A module goes in as an argument, so that new parameters in its fields are seen.
        self._has_fields = isinstance(function, Module)
        self._traced: Callable[..., Any] = operator.call if self._has_fields else function
        # Traces under one key differ in the sizes that they read. The dict is replaced and never
        # changed, so that there is no lock for a fork to inherit. A race only costs a trace.
        self._traces: dict[Hashable, tuple[_Trace, ...]] = {}
        self._hits = self._misses = 0

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        if _core._is_tracing():
            return self._function(*args, **kwargs)
        leaves: list[Leaf] = []
        trace, results = self._replay(self._flatten(args, kwargs, leaves), leaves)
        if _recording.is_taping():
            inputs = leaves + trace.region.constants
            if any(map(_recording.is_followed, inputs)):
                results = enclose(trace.region, inputs, results)
        result: _R = unflatten(trace.results, iter(results))
        return result

    def _flatten(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        leaves: list[Leaf],
        adopt: Callable[[Any], Leaf] = asarray,
    ) -> _Arguments:
        if self._has_fields:
            args = (self._function, *args)
        return flatten(args, leaves, adopt), flatten(kwargs, leaves, adopt) if kwargs else None

    def _replay(self, arguments: _Arguments, leaves: list[Leaf]) -> tuple[_Trace, list[Leaf]]:
        key = arguments, _core._signature(leaves)
        for trace in self._traces.get(key, ()):
            results = trace.recipe.replay(leaves)
            if results is not None:
                self._hits += 1
                return trace, results
        trace = _Trace(self._traced, arguments, leaves)
        self._remember(key, trace)
        results = trace.recipe.replay(leaves)
        assert results is not None, "the sizes were read from these very arguments"
        return trace, results

    def _remember(self, key: Hashable, trace: _Trace) -> None:
        self._misses += 1
        traces = self._traces.copy()
        traces[key] = (trace, *traces.pop(key, ()))[:_MAX_TRACES]
        while sum(map(len, traces.values())) > _MAX_TRACES:
            del traces[next(iter(traces))]
        self._traces = traces

    def explain(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _core.Plan:
        """The fused steps that a call with these arguments takes. Nothing is computed."""
        leaves: list[Leaf] = []
        arguments = self._flatten(args, kwargs, leaves)
        return _core._explain(FlatFunction(self._traced, *arguments), leaves)

    def cache_info(self) -> CacheInfo:
        """How many calls reused a trace (`hits`), and how many traced (`misses`)."""
        return CacheInfo(self._hits, self._misses)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Fused[Concatenate[Any, _Bound], _R], instance: object, owner: type | None = None
    ) -> Fused[_Bound, _R]: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Any: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # As a decorator, it has taken the function's place under the function's name.
        if _found_by_name(self._function) is self:
            return str(self._function.__qualname__)
        return fuse, (self._function,)


def _found_by_name(function: Callable[..., Any]) -> object:
    found: object = sys.modules.get(getattr(function, "__module__", ""))
    for name in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found


def fuse(function: Callable[_P, _R]) -> Fused[_P, _R]:
    """Trace a function of Tensors, Raggeds and Segments, and run it as few kernels.

    Arrays may be nested in tuples, lists, dicts and dataclasses. New lengths and sizes reuse the
    trace, unless the function read them. Tensors that it closes over are held by reference; other
    captured values are frozen at the trace.

    >>> center = sr.fuse(lambda r: r - sr.mean(r, axis=1, keepdims=True))
    >>> center(sr.ragged([[1.0, 3.0], [5.0]])).tolist()
    [[-1.0, 1.0], [0.0]]
    """
    if not callable(function):
        raise TypeError(f"fuse: expected a function, got a {type(function).__name__}.")
    return Fused(function)


fuse.__module__ = "serrate"  # Pickles name it.
