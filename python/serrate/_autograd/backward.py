"""Running a function on a tape, and walking the tape backwards."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from serrate import _core, _recording
from serrate._autograd.call import Call
from serrate._autograd.cotangents import SLICES, Cotangents
from serrate._autograd.rules import RULES
from serrate._dtypes import is_float
from serrate._tracing.regions import Region
from serrate._tree import Leaf

_ARRAYS = {_core.Tensor, _core.Ragged}


class Recording:
    """One call of `function` on `leaves`, of which the `wanted` floats are differentiated.

    Those that are `borrowed` share memory that another library may write before the backward pass.
    """

    def __init__(
        self,
        function: Callable[[list[Leaf]], list[Any]],
        leaves: Sequence[Any],
        wanted: Sequence[bool],
        borrowed: Sequence[_core.Tensor] = (),
    ) -> None:
        self._tape = tape = _recording.Tape()
        for each in borrowed:
            tape.add_witness(each)
        self._graph = tape.graph()
        # The tape watches an alias, so the same tensor reached through a closure is a constant.
        follows = [want and is_float(leaf) for leaf, want in zip(leaves, wanted, strict=True)]
        given = [_recording.alias(x) if f else x for x, f in zip(leaves, follows, strict=True)]
        self._sources = [tape.watch(x) if f else -1 for x, f in zip(given, follows, strict=True)]
        self.results = tape.run(function, given)
        self._ends = [tape.find(each) if is_float(each) else -1 for each in self.results]

    def pull(self, grads: Mapping[int, Any]) -> list[Any]:
        """Each leaf's gradient, or None for zeros, given those of some results by index."""
        pending = Cotangents(self._graph)
        for index, g in grads.items():
            if self._ends[index] >= 0:
                pending.add(self._ends[index], g)
        last = max((self._ends[index] for index in grads), default=-1)
        # A node comes after its inputs, so when it is reached it has all its contributions.
        for node in range(last, max(self._sources, default=-1), -1):
            if node in pending and not pending.pass_through_view(node):
                self._pull_through(node, pending.pop(node), pending)
        return [
            _recording.converted(pending.pop(node), self._graph.value(node).dtype)
            if node in pending
            else None
            for node in self._sources
        ]

    def connected(self, results: Sequence[int]) -> list[bool]:
        """For each leaf, whether one of these results follows it, even with a slope of zero."""
        reached, last_source = {self._ends[index] for index in results}, max(self._sources)
        for node in range(max(reached, default=-1), last_source, -1):
            if node in reached:
                (_, _, sources), wanted, *_ = self._tape.saved_call(node)
                reached.update(each for each, want in zip(sources, wanted, strict=True) if want)
        return [node >= 0 and node in reached for node in self._sources]

    def _pull_through(self, node: int, g: Any, pending: Cotangents) -> None:
        (name, attrs, sources), wanted, inputs, result, result_nodes = self._tape.saved_call(node)
        if name == "region":
            return self._pull_region(sources, wanted, inputs, g, pending)
        g = g if result_nodes else _recording.converted(g, result.dtype)
        if name == "result":
            return pending.add_result(sources[0], attrs.index, g)
        if name in SLICES:
            return pending.add_slice(sources[0], node, g)
        if name == "region_result":
            if wanted[0]:
                pending.add(sources[0], g)
            if wanted[1]:
                pending.add_result(sources[1], attrs.result, g)
            return None
        if name not in RULES:
            raise TypeError(f"grad: {name} has no gradient. Pass it stop_gradient(x).")
        rule = RULES[name]
        if rule.reads_values:
            check_unchanged(name, self._tape, (node, *result_nodes, *sources))
        elif len(sources) > 1:  # Masks are read even so.
            masks = [each for each, x in zip(sources, inputs, strict=True) if not is_float(x)]
            check_unchanged(name, self._tape, masks)
        results = [*map(self._graph.value, result_nodes)]
        call = Call(self._graph, node, attrs, inputs, result, wanted, results)
        if name == "gather" and pending.defer_gather(sources[0], call, g):
            return None
        g = rule.prepare(call, g) if rule.prepare else g
        meets_array = rule.broadcasts and sum(map(_ARRAYS.__contains__, map(type, inputs))) > 1
        for i, source in enumerate(sources):
            if wanted[i] and (pulled := rule.pull(call, g, i)) is not None:
                pulled = _recording.sum_like(pulled, inputs[i]) if meets_array else pulled
                pending.add(source, pulled)
        return None

    def _pull_region(
        self,
        sources: Sequence[int],
        wanted: Sequence[bool],
        inputs: list[Any],
        grads: Mapping[int, Any],
        pending: Cotangents,
    ) -> None:
        region: Region | None = inputs[0]  # A cache drops those with no backward pass.
        if region is None or not region.has_backward:
            return
        check_unchanged(region.name, self._tape, sources[1:])
        pulled = region.backward(inputs[1:], tuple(wanted[1:]), grads)
        for source, want, g in zip(sources[1:], wanted[1:], pulled, strict=True):
            if want and g is not None:
                pending.add(source, g)


def check_unchanged(name: str, tape: _recording.Tape, nodes: Sequence[int]) -> None:
    if (node := tape.first_changed(nodes)) >= 0:
        raise RuntimeError(
            f"grad: an array of shape {tape.graph().value(node).shape} that {name} saved "
            "for the backward pass was written to afterwards. Write to a copy instead."
        )
