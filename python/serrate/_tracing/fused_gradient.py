"""A fused call as one node of a tape, with a backward pass that is fused too."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from serrate import _recording
from serrate._autograd.backward import Recording
from serrate._tree import Leaf


def pull(
    function: _recording.RecordedFunction,
    inputs: list[Leaf],
    wanted: tuple[bool, ...],
    grads: Mapping[int, Any],
) -> list[Any]:
    """The inputs' gradients. It computes again what it needs, so a call saves only its inputs."""
    return Recording(function, inputs, wanted).pull(grads)


class FusedRegion:
    """The region of one call. Its inputs are all the arrays that the call read."""

    name = "a fused function"
    has_backward = True

    def __init__(
        self, function: _recording.RecordedFunction, fused_pull: Callable[..., Sequence[Any]]
    ) -> None:
        self._function, self._fused_pull = function, fused_pull

    def backward(
        self, inputs: list[Leaf], wanted: tuple[bool, ...], grads: Mapping[int, Any]
    ) -> Sequence[Any]:
        return self._fused_pull(self._function, inputs, wanted, dict(sorted(grads.items())))
