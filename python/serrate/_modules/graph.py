"""A traced function's graph, as users see it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from serrate import _recording
from serrate._core import Ragged, Segments, Tensor
from serrate._modules.module import ModuleCall, record
from serrate._tracing.regions import axes_in
from serrate._tree import Leaf, flatten, unflatten

_MARKERS = ("region_result", "alias", "enter_region", "leave_region")
_HIDDEN = ("argument", "constant", "result", *_MARKERS)
_REDUCTIONS = "sum prod mean max min var std logsumexp any all argmax argmin median quantile"


@dataclasses.dataclass(frozen=True, eq=False)
class Node:
    """One call: the `op` or module class by name, its settings `attrs`, and its traced `inputs`."""

    __module__ = "serrate"

    op: str
    attrs: dict[str, Any]
    inputs: tuple[Any, ...]

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(f'{key}={value!r}' for key, value in self.attrs.items())})"


class Graph:
    """What `trace` returns. `nodes` are the calls that the results depend on, in order."""

    __module__ = "serrate"

    def __init__(self, recorded: _recording.Graph, shows_modules: bool, /) -> None:
        self._recorded = recorded
        self.nodes = [_node_at(recorded, index) for index in _live_calls(recorded, shows_modules)]

    def lower(self) -> Graph:
        """The graph with every module replaced by its `impl`, until none is left."""
        recorded = self._recorded
        arguments = [
            recorded.value(index)
            for index in range(len(recorded))
            if recorded.describe(index)[0] == "argument"
        ]
        return Graph(record(self._lowered, arguments, defers=False), False)

    def _lowered(self, arguments: list[Leaf]) -> list[Leaf]:
        recorded = self._recorded
        live = _ancestors(recorded, shows_modules=False)
        values: dict[int, Any] = dict(enumerate(arguments))

        def value(index: int) -> Any:
            return values[index] if index in values else recorded.value(index)

        lowered: dict[int, list[Leaf]] = {}
        for index in live:
            name, attrs, sources = recorded.describe(index)
            if name == "region":
                lowered[index] = value(sources[0]).lower([value(each) for each in sources[1:]])
            elif name == "region_result":
                is_deferred = sources[1] in lowered
                values[index] = (
                    lowered[sources[1]][attrs.result] if is_deferred else value(sources[0])
                )
            elif sources:
                values[index] = recorded.call_again(index, [values.get(each) for each in sources])
        return [value(index) for index in recorded.outputs()]

    def __repr__(self) -> str:
        return f"Graph({', '.join(map(repr, self.nodes))})"


def trace(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Graph:
    """The graph of `f` on arguments like these. Nothing is computed, and a module is one node.

    >>> [node.op for node in sr.trace(lambda x: sr.sum(x * x), sr.ones(3)).nodes]
    ['multiply', 'sum']
    """
    leaves: list[Leaf] = []
    structure = flatten((args, kwargs), leaves)

    def flat(stand_ins: list[Leaf]) -> list[Leaf]:
        given, named = unflatten(structure, iter(stand_ins))
        results: list[Leaf] = []
        flatten(f(*given, **named), results)
        return results

    return Graph(record(flat, leaves, defers=True), True)


def producer(x: object) -> Node | None:
    """The node that made a traced value. None for an argument, and for a value that is real."""
    origin = _recording.origin(x) if isinstance(x, Tensor | Ragged | Segments) else None
    if origin is None:
        return None
    recorded, index = origin
    name, _, sources = recorded.describe(index)
    if name in ("alias", "enter_region"):  # Bypassing these would lose the gradient.
        return None
    if name == "region_result":
        return _node_at(recorded, sources[1])
    if name == "result":  # Of an op with several.
        return _node_at(recorded, sources[0])
    return _node_at(recorded, index) if sources else None


def _module_at(recorded: _recording.Graph, region: int) -> ModuleCall:
    call: ModuleCall = recorded.value(recorded.describe(region)[2][0])
    return call


def _ancestors(recorded: _recording.Graph, shows_modules: bool) -> list[int]:
    """The nodes that the results depend on. A module that is not shown is replaced by its ops."""
    found = set(recorded.outputs())
    for index in range(len(recorded) - 1, -1, -1):
        if index in found:
            name, _, sources = recorded.describe(index)
            if name == "region_result":
                is_whole = shows_modules or _module_at(recorded, sources[1]).is_deferred
                sources = (sources[1 if is_whole else 0],)
            found.update(sources)
    return sorted(found)


def _live_calls(recorded: _recording.Graph, shows_modules: bool) -> Iterator[int]:
    for index in _ancestors(recorded, shows_modules):
        if recorded.describe(index)[0] not in _HIDDEN:
            yield index


def _node_at(recorded: _recording.Graph, index: int) -> Node:
    name, attrs, sources = recorded.describe(index)
    inputs = [recorded.value(each) for each in sources]
    if name == "region":
        call = inputs[0]
        return Node(call.name, dict(call.attrs), call.inputs_from(inputs[1:]))
    return Node(name, dict(_settings(name, attrs, recorded.value(index))), tuple(inputs))


def _settings(name: str, attrs: Any, result: Any) -> Mapping[str, Any]:
    if name in _REDUCTIONS.split():
        return {"axis": axes_in(attrs.axes), "keepdims": attrs.keepdims}
    if name in ("softmax", "log_softmax", "flip", "expand_dims", "squeeze"):
        return {"axis": axes_in(attrs.axes)}
    if name == "permute_dims":
        return {"axes": attrs.order}
    if name == "reshape":
        return {"shape": attrs.shape}
    return {"dtype": result.dtype} if name == "astype" else {}
