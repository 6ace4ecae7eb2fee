"""Which axis the ready-made pipeline steps work on."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from serrate._core import Ragged, Tensor

# Empty until the running pipeline has reduced; then the rank of the first reduction's input.
_first_rank: ContextVar[list[int] | None] = ContextVar("first_rank", default=None)


@contextlib.contextmanager
def one_pipeline() -> Iterator[None]:
    """Steps inside this block remove their axis once."""
    token = _first_rank.set([])
    try:
        yield
    finally:
        _first_rank.reset(token)


def has_lost_axis(x: object) -> bool:
    """Whether `x` counts as one element along the pipeline's axis."""
    first = _first_rank.get()
    return isinstance(x, Tensor) and x.ndim < max(first[0] if first else 1, 1)


def note_reduction(x: Tensor | Ragged) -> None:
    first = _first_rank.get()
    if first is not None and not first:
        first.append(x.ndim)
