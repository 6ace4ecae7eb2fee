"""Calling a function with other arrays in its arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from serrate._errors import TraceError
from serrate._tree import LEAVES, built, opened, refill

_R = TypeVar("_R")


class _Copy(NamedTuple):
    """A list, dict or dataclass and its copy, with what each held before the call."""

    original: Any
    copy: Any
    detail: Any
    old_items: list[Any]
    new_items: list[Any]


class Substitution:
    """Replaces the arrays in arguments. Only the containers around those are copied.

    `replace(x, in_dataclass)` gives what stands for anything that is not a container. With
    `shares`, an object that is reached twice gets one replacement.
    """

    __slots__ = ("_copies", "_done", "_originals", "_replace")

    def __init__(self, replace: Callable[[Any, bool], Any], shares: bool = True) -> None:
        self._replace = replace
        self._done: dict[int, Any] | None = {} if shares else None
        self._originals: dict[int, Any] = {}
        self._copies: list[_Copy] = []

    def apply(self, tree: Any, in_dataclass: bool = False) -> Any:
        done = self._done
        if done is not None and id(tree) in done:
            return done[id(tree)]
        is_array = type(tree) in LEAVES or hasattr(type(tree), "__dlpack__")
        if is_array or (container := opened(tree)) is None:
            new = self._replace(tree, in_dataclass)
        else:
            if done is not None:
                done[id(tree)] = tree  # For a cycle.
            new = self._rebuilt(tree, *container, in_dataclass)
        if done is not None:
            done[id(tree)] = new
        if new is not tree:
            self._originals[id(new)] = tree
        return new

    def _rebuilt(self, tree: Any, detail: Any, items: Any, in_dataclass: bool) -> Any:
        in_dataclass = in_dataclass or not isinstance(tree, tuple | list | dict)
        new_items = [self.apply(each, in_dataclass) for each in items]
        if _are_same(items, new_items):
            return tree
        copy = built(type(tree), detail, new_items)
        if not isinstance(tree, tuple):
            self._copies.append(_Copy(tree, copy, detail, [*items], new_items))
        return copy

    def call(self, function: Callable[..., _R], /, *args: Any, **kwargs: Any) -> _R:
        """Calls it, and then gives the original containers what it changed in the copies."""
        try:
            return function(*args, **kwargs)
        finally:
            for each in self._copies:
                self._write_back(each)

    def _write_back(self, each: _Copy) -> None:
        detail, items = opened(each.copy) or (None, ())
        own_detail, own_items = opened(each.original) or (None, ())
        if own_detail != each.detail or not _are_same(own_items, each.old_items):
            raise TraceError(
                f"The function was given a copy of a {type(each.original).__name__}, with other "
                "arrays in it, but it also changed the original through another name. Reach it "
                "through that one argument only."
            )
        if detail != each.detail or not _are_same(items, each.new_items):
            refill(each.original, detail, [self._originals.get(id(x), x) for x in items])


def _are_same(items: Any, others: Any) -> bool:
    return [*map(id, items)] == [*map(id, others)]
