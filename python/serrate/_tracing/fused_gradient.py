"""A fused call as one node of a tape, with a backward pass that is fused too."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from serrate import _recording
from serrate._autograd.backward import Recording
from serrate._tree import Leaf


def vjp(
    function: _recording.RecordedFunction,
    inputs: list[Leaf],
    wanted: tuple[bool, ...],
    grads: Mapping[int, Any],
) -> list[Any]:
    """The VJP. It recomputes the forward pass, but for the saved results that `inputs` end with."""
    return Recording(function, inputs, wanted).pull(grads)


class FusedRegion:
    """The tape's node for one fused call. Its inputs are the arrays that it read or saved."""

    name = "a fused function"
    has_backward = True

    def __init__(
        self, function: _recording.RecordedFunction, fused_vjp: Callable[..., Sequence[Any]]
    ) -> None:
        self._function, self._fused_vjp = function, fused_vjp

    def backward(
        self, inputs: list[Leaf], wanted: tuple[bool, ...], grads: Mapping[int, Any]
    ) -> Sequence[Any]:
        return self._fused_vjp(self._function, inputs, wanted, dict(sorted(grads.items())))
