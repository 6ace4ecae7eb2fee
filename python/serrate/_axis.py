"""Which axis the ready-made pipeline steps work on."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar

from serrate._core import Ragged, Tensor
from serrate._thread_state import call_with

# Empty until the running pipeline has reduced; then the rank of the first reduction's input.
_first_rank: ContextVar[list[int] | None] = ContextVar("first_rank", default=None)


def as_one_pipeline(work: Callable[[], object]) -> object:
    """Calls `work`, whose steps remove their axis once."""
    ranks: list[int] | None = []
    return call_with(_first_rank.get, _first_rank.set, ranks, work)


def axis_of(x: object) -> int:
    return x.ragged_axes if isinstance(x, Ragged) else -1


def has_lost_axis(x: object) -> bool:
    """Whether `x` counts as one element along the pipeline's axis."""
    first = _first_rank.get()
    return isinstance(x, Tensor) and x.ndim < max(first[0] if first else 1, 1)


def note_reduction(x: Tensor | Ragged) -> None:
    first = _first_rank.get()
    if first is not None and not first:
        first.append(x.ndim)
