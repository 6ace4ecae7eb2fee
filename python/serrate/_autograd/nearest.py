"""The gradient rule of `nearest`, which gathers the rows that were chosen."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from serrate import _core as sr
from serrate import _recording
from serrate._autograd.call import Call, Rule

_ANY = 0  # Of Coverage, in csrc/ops/indexing/gather.hpp.
_LEADING = 2  # The axes that number the rows of `b`.


def _nearest(call: Call, grads: Mapping[int, Any], i: int) -> Any:
    a, b = call.inputs
    ids = _recording.neighbour_ids(b, call.results[1])
    g: Any = sr.expand_dims(sr.where(ids < 0, 0, grads[0]), 3)
    own = sr.expand_dims(a, 2)
    chosen = _recording.gather(b, ids, _LEADING, _ANY)
    if call.attrs.is_dot:
        slope = own if i else chosen
    else:
        slope = 2 * (chosen - own if i else own - chosen)
    shares = _recording.multiply_cotangent(g, slope)
    return _recording.scatter(shares, ids, b, _LEADING, _ANY) if i else sr.sum(shares, axis=2)


RULES = {"nearest": Rule(_nearest)}
