"""The one table of gradient rules, by the name that an op has in a graph.

An op whose result is not a float needs none. Those here only move or relabel elements.
The gradients of slices are in `cotangents.py`, since they are summed as they are placed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from serrate import _core as sr
from serrate import _recording
from serrate._autograd import (
    attention,
    elementwise,
    indexing,
    nearest,
    norms,
    products,
    reductions,
    windows,
)
from serrate._autograd.call import Array, Call, Rule
from serrate._tracing.regions import axes_in


def _moving(pull: Callable[[Call, Any], Any], broadcasts: bool = False) -> Rule:
    return Rule(lambda call, g, i: pull(call, g), broadcasts, reads_values=False)


def _unpermuted(call: Call, g: Array) -> Any:
    order = call.attrs.order
    return sr.permute_dims(g, [order.index(axis) for axis in range(len(order))])


def _packed(call: Call, g: Array) -> Any:
    return _recording.pack_like(g, call.inputs[1], call.inputs[0], call.attrs.side)


def _unpacked(call: Call, g: Array) -> Any:
    return _recording.unpack_uncut(g, call.inputs[1], call.attrs.side)


def _from_mask(call: Call, g: Array) -> Any:
    return call.inputs[0].with_values(sr.Ragged.from_padded(g, mask=call.inputs[1]).values)


def _to_mask(call: Call, g: Array) -> Any:
    return sr.Ragged(g, call.inputs[2]).to_padded(mask=call.inputs[1])


_SAME = _moving(lambda call, g: g)
_OWN_ADJOINT = _moving(lambda call, g: call.again(g))
_RESHAPED = _moving(lambda call, g: _recording.reshape_like(g, call.inputs[0]))

RULES: dict[str, Rule] = {
    **elementwise.RULES,
    **reductions.RULES,
    **norms.RULES,
    **products.RULES,
    **indexing.RULES,
    **windows.RULES,
    **attention.RULES,
    **nearest.RULES,
    **dict.fromkeys(("alias", "astype", "copy"), _SAME),
    **dict.fromkeys(("broadcast", "broadcast_to"), _moving(lambda call, g: g, broadcasts=True)),
    **dict.fromkeys(("flip", "triu", "tril", "dropout"), _OWN_ADJOINT),
    **dict.fromkeys(("reshape", "reshape_like"), _RESHAPED),
    **dict.fromkeys(("pack_segments", "pack_like"), _moving(_unpacked)),
    **dict.fromkeys(("unpack_segments", "unpack_uncut"), _moving(_packed)),
    "sum_like": _moving(lambda call, g: _recording.broadcast_like(g, call.inputs[0])),
    "embed": Rule(
        lambda call, pieces, i: pieces[i - 1] if i else None,
        reads_values=False,
        prepare=lambda call, g: call.graph.extract(call.node, g),
    ),
    "expand_dims": _moving(lambda call, g: sr.squeeze(g, axes_in(call.attrs.axes))),
    "squeeze": _moving(lambda call, g: sr.expand_dims(g, axes_in(call.attrs.axes))),
    "permute_dims": _moving(_unpermuted),
    "to": _moving(lambda call, g: g.to(call.inputs[0].device)),
    "Ragged": _moving(lambda call, g: g.values),
    "values": _moving(lambda call, g: call.inputs[0].with_values(g)),
    "from_padded": _moving(_to_mask),
    "to_padded": _moving(_from_mask),
}
