"""A call under `torch.compile`, whose tracer, Dynamo, reads Python but cannot enter serrate.

Dynamo puts one opaque call in its graph, which later stages turn into the operator. What the
function captures is fixed in that graph, so a guard has PyTorch compile again when it changes.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo import comptime, eval_frame, exc, guards, source, utils

from serrate._errors import TraceError
from serrate._fuse import Fused
from serrate._tree import flatten
from serrate.torch import _guards, _packing, _pending, _routes
from serrate.torch._program import Plan

_entries: weakref.WeakValueDictionary[str, Entry] = weakref.WeakValueDictionary()
_numbers = itertools.count()


class Entry:
    """What Dynamo knows of one bridged function."""

    def __init__(self, fused: Fused[..., Any]) -> None:
        self.fused, self.name = fused, f"#{next(_numbers)}"  # Dynamo would make an int symbolic.
        self.guards: list[_guards.Guard] = []  # One for each time that a call was traced.
        # Of the last such call: its result, and the arguments that are watched by identity.
        self.structure: Any = None
        self.objects: tuple[Any, ...] = ()
        _entries[self.name] = self

    def __getitem__(self, index: int) -> int:
        """Dynamo's guards can look up an item, but cannot make a call."""
        return self.guards[index]()


def call(entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Dynamo traces this."""
    tensors = _in_graph(entry.name, _packing.pack((args, kwargs)))
    comptime.comptime(_guard_captured)
    return _packing.make_result(_structure(entry.name), tensors)


def _guard_captured(context: Any) -> None:
    entry = _packing.local(context, "entry")
    roots = entry.value.fused, *entry.value.objects
    if (change := _pending.pending_change(_packing.side_effects(context), roots)) is not None:
        raise exc.Unsupported(
            f"serrate.torch.function: the compiled code has changed {change}, which the function "
            "reads. Pass that value as an argument, or set it outside the compiled code."
        )
    state = source.GetItemSource(entry.source, len(entry.value.guards) - 1)
    guards.install_guard(state.make_guard(guards.GuardBuilder.EQUALS_MATCH))


def _in_graph(name: str, packed: Sequence[Any]) -> tuple[Any, ...]:
    entry = _entries[name]
    args, kwargs = _packing.unpack(packed)
    if not _routes.is_traced():  # A backend that runs Dynamo's graph as it is.
        tensors: list[Any] = []
        flatten(unwatched(_routes.invoke, entry.fused, args, kwargs), tensors, lambda x: x)
        return tuple(tensors)
    try:
        plan = Plan(entry.fused, args, kwargs, sees_real_tensors=True)
        if len(plan.tensors) > plan.argument_count:
            raise TraceError(
                "serrate.torch.function: under torch.compile and strict export, a function cannot "
                "close over PyTorch's tensors, such as self.weight. Pass them as arguments."
            )
        if utils.get_current_node() is not None:
            entry.objects = tuple(_packing.objects_in(packed))
            entry.guards.append(_guards.guard_for(plan, entry.objects))
            entry.structure = _packing.describe_result(plan.structure)
        return tuple(plan.results(_routes.apply(plan.program, plan.tensors)))
    except TraceError as error:
        # While Dynamo traces, this breaks its graph, and the call then runs eagerly.
        if utils.get_current_node() is not None:
            raise exc.Unsupported(str(error)) from None
        raise


torch.compiler.allow_in_graph(_in_graph)  # type: ignore[no-untyped-call]


@_packing.constant
def _structure(name: str) -> Any:
    return _entries[name].structure


def unwatched(function: Callable[..., Any], *args: Any) -> Any:
    """Calls it where Dynamo, after a graph break, does not try to compile serrate's own frames."""
    outer = _set_eval_frame(None)
    try:
        return function(*args)
    finally:
        _set_eval_frame(outer)


eval_frame.skip_code(unwatched.__code__)
_set_eval_frame: Any = torch._C._dynamo.eval_frame.set_eval_frame
