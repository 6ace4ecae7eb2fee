"""Which axis the ready-made pipeline steps work on."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple

from serrate._core import Ragged, Tensor
from serrate._thread_state import call_with


class _Axes(NamedTuple):
    ndim: int
    ragged_axes: int


# Empty until the running pipeline has reduced; then the axes of the first reduction's input.
_first: ContextVar[list[_Axes] | None] = ContextVar("first_axes", default=None)


def as_one_pipeline(work: Callable[[], object]) -> object:
    """Calls `work`, whose steps remove their axis once."""
    first: list[_Axes] | None = []
    return call_with(_first.get, _first.set, first, work)


def axis_of(x: object) -> int:
    return x.ragged_axes if isinstance(x, Ragged) else -1


def has_lost_axis(x: object) -> bool:
    """Whether `x` counts as one element along the pipeline's axis."""
    first = (_first.get() or [_Axes(1, 0)])[0]
    if isinstance(x, Ragged):
        return x.ragged_axes < first.ragged_axes
    return isinstance(x, Tensor) and x.ndim < max(first.ndim, 1)


def note_reduction(x: Tensor | Ragged) -> None:
    first = _first.get()
    if first is not None and not first:
        first.append(_Axes(x.ndim, x.ragged_axes if isinstance(x, Ragged) else 0))
