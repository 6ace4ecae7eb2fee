"""Regions: calls of a module or a fused function, which a graph or a tape sees as a whole."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from serrate import _core, _recording
from serrate._tree import Leaf

_Array = _core.Tensor | _core.Ragged


class Region(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def has_backward(self) -> bool:
        """Without one, gradients flow through the ops that made the results."""

    def backward(
        self, inputs: list[Leaf], wanted: tuple[bool, ...], grads: Mapping[int, Any]
    ) -> Sequence[Any]:
        """A gradient, or None, for each input. `grads` has those of some results, by index."""


def enclose(region: Region, inputs: list[Leaf], results: list[Leaf]) -> list[Leaf]:
    """`results`, marked as having come from `inputs` through the region."""
    token = _recording.open_region(region, inputs)
    if region.has_backward:
        results = [_recording.leave_region(each) for each in results]
    return [_recording.region_result(each, token, index) for index, each in enumerate(results)]


def shape_of(x: _core.Tensor | _core.Ragged) -> tuple[int | None, ...]:
    """The shape, without specializing a trace on it. A size that depends on data is -1."""
    names = {_recording.RAGGED: None, _recording.UNKNOWN: -1}
    return tuple(names.get(size, size) for size in _recording.sizes(x))


def axes_in(axis_set: int) -> tuple[int, ...]:
    """The axes whose bits are set, as a node's attributes hold them."""
    return tuple(axis for axis in range(axis_set.bit_length()) if axis_set >> axis & 1)


def shapes_agree(a: Sequence[int | None], b: Sequence[int | None]) -> bool:
    return len(a) == len(b) and all(
        x == y or (-1 in (x, y) and None not in (x, y)) for x, y in zip(a, b, strict=True)
    )


def tied_to(op: str, g: _Array, x: _Array) -> _Array:
    """`g`, checked to have the sizes and lengths of `x`. A trace checks again on every replay."""
    if not _core._is_tracing():
        ours, theirs = g, x
        while isinstance(ours, _core.Ragged) and isinstance(theirs, _core.Ragged):
            if ours.segments != theirs.segments:
                raise ValueError(
                    f"{op}: a gradient's lengths differ from those of its array: {ours.lengths} "
                    f"and {theirs.lengths}."
                )
            ours, theirs = ours.values, theirs.values
        return g
    for axis, size in enumerate(shape_of(x)):
        if size is not None:
            _recording.guard_same_size(g, axis, x, axis)
    return _recording.broadcast_like(g, x) if isinstance(x, _core.Ragged) else g
