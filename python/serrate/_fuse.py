"""Recording a function's ops, and running them as few kernels."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Self, TypeVar, overload

import numpy as np

from serrate import _core, _recording
from serrate._arguments import Substitution
from serrate._convert import asarray
from serrate._devices import Device
from serrate._dlpack import from_caller
from serrate._tracing.fused_gradient import FusedRegion, vjp
from serrate._tracing.rollback import Snapshot
from serrate._tree import LEAVES, Leaf, Structure, opened, unflatten

_P = ParamSpec("_P")
_Bound = ParamSpec("_Bound")
_R = TypeVar("_R")

_MAX_FINGERPRINTS = 128
_MAX_SHORTCUTS = 32  # For one fingerprint. They differ in the sizes that the function read.
# How many objects a fingerprint may visit. Beyond that, recording the call again is cheaper.
_LEAST_BUDGET = 1024
_BUDGET_PER_NODE = 32


class CacheInfo(NamedTuple):
    """How many calls of a fused function reused a recipe (`hits`), and built one (`misses`)."""

    hits: int
    misses: int


class _Shortcut(NamedTuple):
    """A cached call, replayed for later calls with its fingerprint without running the function."""

    call: _recording.Shortcut
    results: Structure
    named: list[object]  # Held so that their addresses, which are in the key, are not reused.


class Fused(Generic[_P, _R]):
    """What `fuse` returns. Call it as you would the function."""

    __module__ = "serrate"
    _parts: tuple[object, ...]  # All that the fingerprint of an enclosing function need visit.

    def __init__(self, function: Callable[_P, _R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._parts = (function,)
        self._traces = _recording.TraceCache()
        self._fingerprinter = _recording.Fingerprinter()
        self._fingerprinter.budget = _LEAST_BUDGET
        # No lock, which a fork could inherit: a race only costs a recording.
        self._shortcuts: dict[bytes | None, tuple[_Shortcut, ...]] = {}
        self._seen_once: set[int] = set()
        self._shortcut_count = 0
        self._relatives: dict[object, Fused[..., Any]] = {}
        self._stores = False  # Whether the function has been seen to mutate outside state.
        self._may_store = True  # Whether the next call needs a snapshot.

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        if _core._is_tracing():
            return self._function(*args, **kwargs)
        result: _R = self._call(args, kwargs, [])[1]
        return result

    def _call(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        differentiated: list[Leaf],
        adopted: list[Leaf] | None = None,
    ) -> tuple[_recording.Call | None, Any]:
        """Returns (call, result). A cached call is None unless it writes or is `differentiated`."""
        found = self._fingerprinter.take_shortcut(
            self._function, args, kwargs, self._shortcuts, self, differentiated
        )
        if type(found) is tuple:
            self._shortcut_count += 1
            call, structure, leaves = found
            return call, leaves[0] if structure is None else unflatten(structure, iter(leaves))
        assert isinstance(found, _recording.Fingerprint)
        if adopted is None and found.has_foreign_arguments():
            return with_tensors(self._call, args, kwargs, differentiated)
        snapshot = self._snapshot(args, kwargs) if self._may_store else None
        try:
            call, result = self._record(found, args, kwargs, differentiated, adopted or [])
        except BaseException:
            if snapshot:
                snapshot.restore()
            raise
        # A new graph may come from a branch that mutates state, so the next call takes a snapshot.
        if self._stores or (snapshot and snapshot.has_changed()):
            self._stores = True
        self._may_store = self._stores or (not snapshot and call.is_first_of_trace())
        return call, result

    def _snapshot(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Snapshot:
        return Snapshot((*args, *kwargs.values(), self._function), self._fingerprinter.budget)

    def _record(
        self,
        fingerprint: _recording.Fingerprint,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        differentiated: list[Leaf],
        adopted: list[Leaf],
    ) -> tuple[_recording.Call, Any]:
        key = fingerprint.key()
        # Only an opaque function can reach the arrays that its arguments were made from.
        borrowed = adopted if key is None else []
        call, result = _recording.record_call(fingerprint, self._function, args, kwargs, borrowed)
        # If the fingerprint is unchanged, the function had no side effects and can be skipped.
        is_pure = self._has_seen(key) and fingerprint.is_same(
            self._fingerprinter.take(self._function, args, kwargs)
        )
        call.finish(self._traces, self, differentiated)
        self._fingerprinter.budget = max(_LEAST_BUDGET, _BUDGET_PER_NODE * len(call))
        if is_pure:
            self._add_shortcut(key, fingerprint, call, result)
        return call, result

    def _has_seen(self, key: bytes | None) -> bool:
        """Only a repeated fingerprint is cached: many, as with a decaying rate, occur once."""
        if key is None or hash(key) in self._seen_once:
            return key is not None
        if len(self._seen_once) >= _MAX_FINGERPRINTS:
            self._seen_once.clear()
        self._seen_once.add(hash(key))
        return False

    def _add_shortcut(
        self,
        key: bytes | None,
        fingerprint: _recording.Fingerprint,
        call: _recording.Call,
        result: Any,
    ) -> None:
        slots: list[Any] = []
        try:
            structure = _template(result, {*map(id, fingerprint.objects())}, set(), slots)
        except _NotRepeatable:
            return
        if shortcut := call.shortcut(fingerprint, slots):
            if len(self._shortcuts) >= _MAX_FINGERPRINTS:
                self._shortcuts.clear()
            entry = _Shortcut(shortcut, structure, fingerprint.named())
            self._shortcuts[key] = (entry, *self._shortcuts.get(key, ()))[:_MAX_SHORTCUTS]

    def _relative(self, function: Callable[..., Any]) -> Fused[..., Any]:
        """Fuses a function of this one's recorded calls, such as their VJP, and caches it here."""
        return self._relatives.get(function) or self._relatives.setdefault(
            function, Fused(function)
        )

    def _region(self, function: _recording.RecordedFunction) -> FusedRegion:
        return FusedRegion(function, self._relative(vjp))

    def explain(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _core.Plan:
        """The fused steps that a call with these arguments takes. Nothing is computed."""

        def plan(args: tuple[Any, ...], kwargs: dict[str, Any], _: object) -> _core.Plan:
            function, snapshot = self._function, self._snapshot(args, kwargs)
            fingerprint = self._fingerprinter.take(function, args, kwargs)
            try:
                return _recording.record_call(fingerprint, function, args, kwargs, [])[0].explain()
            finally:
                snapshot.restore()

        return with_tensors(plan, args, kwargs)

    def cache_info(self) -> CacheInfo:
        """How many calls reused a recipe (`hits`), and how many built one (`misses`)."""
        hits, misses = self._traces.counts()
        return CacheInfo(hits + self._shortcut_count, misses)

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
        # As a decorator, it has replaced the function, so it is pickled by that name.
        if found_by_name(self._function) is self:
            return str(self._function.__qualname__)
        return fuse, (self._function,)


def with_tensors(
    function: Callable[..., _R], args: tuple[Any, ...], kwargs: dict[str, Any], *rest: object
) -> _R:
    """Converts foreign arrays to Tensors, and calls `function(args, kwargs, *rest, converted)`."""
    adopted: list[Leaf] = []

    def adopt(x: Any, _: bool) -> Any:
        kind = type(x)
        if kind in LEAVES or not hasattr(kind, "__dlpack__") or isinstance(x, np.generic):
            return x
        if kind is np.ndarray and x.dtype.kind in "USMm":  # Such as names that ride along.
            return x
        if (leaf := from_caller(x)) is not None:
            return leaf
        adopted.append(asarray(x))
        return adopted[-1]

    substitution = Substitution(adopt)
    args = tuple(map(substitution.apply, args))
    kwargs = {name: substitution.apply(each) for name, each in kwargs.items()}
    return substitution.call(function, args, kwargs, *rest, adopted)


class _NotRepeatable(Exception):
    """A result holds an object that only running the function can make."""


_IMMUTABLE = (type(None), bool, int, float, str, _core.DType, Device)


def _template(result: Any, reached: set[int], seen: set[int], slots: list[Any]) -> Structure:
    """As `flatten`, but objects that existed before the call are leaves too, not rebuilt."""
    if type(result) in LEAVES or id(result) in reached:
        slots.append(result)
        return None
    if isinstance(result, _IMMUTABLE):
        return type(result), result, None
    container = opened(result)
    if not isinstance(result, tuple):
        if id(result) in seen:
            raise _NotRepeatable
        seen.add(id(result))
    if container is None or (
        isinstance(result, dict) and not all(isinstance(key, _IMMUTABLE) for key in result)
    ):
        raise _NotRepeatable
    return (
        type(result),
        container[0],
        tuple(_template(x, reached, seen, slots) for x in container[1]),
    )


def found_by_name(function: Callable[..., Any]) -> object:
    found: object = sys.modules.get(getattr(function, "__module__", ""))
    for name in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found


def fuse(function: Callable[_P, _R]) -> Fused[_P, _R]:
    """Run a function of Tensors, Raggeds and Segments as few kernels.

    A call gives what the plain function would, writes included, or raises TraceError. Its ops are
    recorded first and run together afterwards, so the function cannot look at their values. New
    lengths, sizes and floats build no new recipe.

    >>> center = sr.fuse(lambda r: r - sr.mean(r, axis=1, keepdims=True))
    >>> center(sr.ragged([[1.0, 3.0], [5.0]])).tolist()
    [[-1.0, 1.0], [0.0]]
    """
    if not callable(function):
        raise TypeError(f"fuse: expected a function, got a {type(function).__name__}.")
    return Fused(function)


fuse.__module__ = "serrate"  # Pickles name it.
