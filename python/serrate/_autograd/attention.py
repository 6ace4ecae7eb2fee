"""The gradient rules of attention. Its kernels give the first derivatives by q, k and v."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from serrate import _core as sr
from serrate import _recording
from serrate._autograd.call import Call, Rule

_OPERANDS = 3  # q, k and v are the first inputs.


def _first_order(call: Call, grads: Mapping[int, Any]) -> list[Any]:
    from serrate._autograd import pairs  # It takes gradients, so it imports these rules.

    pulled: list[Any] = [None] * len(call.inputs)
    if any(call.wanted[_OPERANDS:]):  # The score reads an array that needs a gradient.
        wanted = [False] * _OPERANDS + call.wanted[_OPERANDS:]
        pulled = pairs.pull_attention(call, wanted, grads)
    if any(call.wanted[:_OPERANDS]):
        out, logsumexp = map(_recording.stop_gradient, call.results)
        pullback = [out, logsumexp, grads[0] if 0 in grads else sr.zeros_like(out), grads.get(1)]
        pulled[:_OPERANDS] = _recording.attention_gradients(
            call.graph, call.node, pullback, pairs.slope
        )
    return pulled


def _second_order(call: Call, grads: Mapping[int, Any]) -> Any:
    from serrate._autograd import pairs

    return pairs.pull_gradients(call, grads)


def _picked(call: Call, pulled: list[Any], i: int) -> Any:
    return pulled[i]


RULES = {
    "attention": Rule(_picked, prepare=_first_order),
    "attention_gradients": Rule(_picked, prepare=_second_order),
}
