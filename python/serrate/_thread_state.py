"""Changing a piece of the thread's state for the length of one call."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")


def call_with(
    read: Callable[[], _T], write: Callable[[_T], object], value: _T, work: Callable[[], _R]
) -> _R:
    """Calls `work` while the state is `value`. `write` must be a compiled function.

    Ctrl-C can strike as any Python function starts, a context manager's `__exit__` included, and
    would then leave the state changed for good.
    """
    outer = read()
    try:
        write(value)
        return work()
    finally:
        write(outer)
