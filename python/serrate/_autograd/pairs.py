"""The derivatives of attention that come from ordinary ops on each pair of a query and a key."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from serrate import _core as sr
from serrate import _recording
from serrate._autograd.backward import Recording
from serrate._autograd.call import Call
from serrate._fuse import fuse


def slope(score: Callable[[Any], Any], s: sr.Tensor[Any]) -> Any:
    """The derivative of an elementwise function."""
    (pulled,) = Recording(lambda xs: [score(xs[0])], [s], [True]).pull({0: sr.ones_like(s)})
    return sr.zeros_like(s) if pulled is None else pulled


@fuse  # So that the rows that are gathered for each pair need not reach memory.
def _pull(
    function: Callable[[list[Any]], list[Any]],
    inputs: list[Any],
    wanted: Sequence[bool],
    grads: Mapping[int, Any],
) -> list[Any]:
    return Recording(function, inputs, wanted).pull(grads)


def pull_attention(call: Call, wanted: Sequence[bool], grads: Mapping[int, Any]) -> list[Any]:
    attend = partial(_recording.attention_by_pairs, call.graph, call.node)
    return _pull(attend, call.inputs, wanted, grads)


def pull_gradients(call: Call, grads: Mapping[int, Any]) -> list[Any]:
    """Through the backward pass. It recomputes the saved results, which so need no gradient."""
    attend = partial(_recording.attention_by_pairs, call.graph, call.node)

    def gradients(inputs: list[Any]) -> list[Any]:
        *given, _, _, of_out, of_logsumexp = inputs
        cotangents = {0: of_out} if isinstance(of_logsumexp, int) else {0: of_out, 1: of_logsumexp}
        return Recording(attend, given, [i in grads for i in range(len(given))]).pull(cotangents)

    return _pull(gradients, call.inputs, call.wanted, grads)
