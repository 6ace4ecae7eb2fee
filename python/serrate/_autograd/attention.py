"""The gradient rules of attention."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from serrate import _core as sr
from serrate import _recording
from serrate._autograd.call import Call, Rule


def _gradients(call: Call, grads: Mapping[int, Any]) -> Any:
    out, logsumexp = map(_recording.stop_gradient, call.results)
    g = grads[0] if 0 in grads else sr.zeros_like(out)
    return _recording.attention_gradients(call.graph, call.node, [out, logsumexp, g, grads.get(1)])


RULES = {"attention": Rule(lambda call, pulled, i: pulled[i], prepare=_gradients)}
