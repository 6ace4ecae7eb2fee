"""A traced call as one node of a tape, with a backward pass that is fused too."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from serrate import _recording
from serrate._autograd.backward import Recording
from serrate._tree import Leaf


class TracedCall:
    """The region of one trace. Its inputs are the arguments, then the closed-over float arrays.

    The backward pass repeats the recorded graph, not the user's function, whose captured values
    may have changed since. It saves nothing but its inputs, and computes again what it needs.
    """

    has_backward = True

    def __init__(self, name: str, graph: _recording.Graph, fuse: Callable[[Any], Any]) -> None:
        self.name = name
        constants = graph.float_constants()
        self.constants: list[Leaf] = [graph.value(index) for index in constants]
        self.fused_backward = fuse(functools.partial(_pull, graph, constants))

    def backward(
        self, inputs: list[Leaf], wanted: tuple[bool, ...], grads: Mapping[int, Any]
    ) -> Sequence[Any]:
        pulled: Sequence[Any] = self.fused_backward(inputs, wanted, dict(sorted(grads.items())))
        return pulled


def _pull(
    graph: _recording.Graph,
    constants: list[int],
    inputs: list[Leaf],
    wanted: tuple[bool, ...],
    grads: Mapping[int, Any],
) -> list[Any]:
    def repeat(leaves: list[Leaf]) -> list[Leaf]:
        places = [*range(len(leaves) - len(constants)), *constants]
        values = dict(zip(places, leaves, strict=True))
        for index in range(len(graph)):
            if sources := graph.describe(index)[2]:
                values[index] = graph.call_again(index, [values.get(each) for each in sources])
        return [values[i] if i in values else graph.value(i) for i in graph.outputs()]

    return Recording(repeat, inputs, wanted).pull(grads)
