"""Undoing a fused function's assignments to Python state when its recorded ops then fail.

`self.w = self.w - rate * g` is done before a bad id in `g` comes to light, where the plain function
would have raised first. So what such a function can reach is noted before it is recorded.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import types
from collections.abc import Iterator
from typing import Any

from serrate import _core
from serrate._tracing.reach import ENDS, holds
from serrate._tree import LEAVES

_ABSENT = object()


class Snapshot:
    """The contents of the nearest `budget` or so dicts, lists, attributes, globals and cells."""

    def __init__(self, roots: tuple[object, ...], budget: int) -> None:
        self._contents: list[tuple[Any, Any]] = []
        seen, waiting = set[int](), collections.deque(roots)
        while waiting and budget > 0:
            x = waiting.popleft()
            if type(x) not in LEAVES and not isinstance(x, ENDS) and id(x) not in seen:
                seen.add(id(x))
                parts = self._note(x, budget)
                waiting += parts
                budget -= len(parts)

    def _note(self, x: Any, budget: int) -> list[Any]:
        """Saves the contents of `x`, and returns them to be visited."""
        if isinstance(x, dict | list | tuple):
            if len(x) > budget:
                return []
            contents = dict(x) if isinstance(x, dict) else list(x)
            self._contents.append((x, contents))
            return [*contents.values()] if isinstance(contents, dict) else contents
        if isinstance(x, types.FunctionType):
            used = {name: x.__globals__.get(name, _ABSENT) for name in x.__code__.co_names}
            self._contents.append((x.__globals__, collections.ChainMap(used)))
            return [*used.values(), *(x.__closure__ or ()), x.__defaults__, vars(x)]
        if isinstance(x, types.CellType):
            with contextlib.suppress(ValueError):  # It is empty.
                self._contents.append((x, x.cell_contents))
                return [x.cell_contents]
        if isinstance(x, functools.partial):
            return [x.func, x.args, x.keywords]
        if "_parts" in getattr(type(x), "__annotations__", ()):  # Not a fused function's caches.
            public = {name: each for name, each in vars(x).items() if name[0] != "_"}
            self._contents.append((vars(x), collections.ChainMap(public)))
            return [x._parts, *public.values()]
        if isinstance(x, types.MethodType):
            return [x.__func__, x.__self__]
        # Not getattr, which may run the object's own code.
        with contextlib.suppress(AttributeError):
            return [object.__getattribute__(x, "__dict__")]
        return []

    def _changes(self) -> Iterator[tuple[Any, Any, Any, Any]]:
        """Each container, the key or None, what is there now, and what was."""
        for x, before in self._contents:
            if isinstance(x, types.CellType):
                with contextlib.suppress(ValueError):
                    if x.cell_contents is not before:
                        yield x, None, x.cell_contents, before
            elif isinstance(x, dict):
                # A ChainMap marks a dict of which only some keys were noted.
                for key in [*before] if isinstance(before, collections.ChainMap) else [*x]:
                    now, old = dict.get(x, key, _ABSENT), before.get(key, _ABSENT)
                    if now is not old:
                        yield x, key, now, old
            elif isinstance(x, list) and [*map(id, x)] != [*map(id, before)]:
                old_ids = {*map(id, before)}
                yield x, None, [item for item in x if id(item) not in old_ids], before

    def has_changed(self) -> bool:
        return any(self._changes())

    def restore(self) -> None:
        """Puts back whatever has been replaced by something with a traced value in it."""
        for x, key, now, before in self._changes():
            if not holds(now, lambda part: type(part) in LEAVES and _core._is_stand_in(part)):
                continue
            if isinstance(x, types.CellType):
                x.cell_contents = before
            elif isinstance(x, list):
                x[:] = before
            elif before is _ABSENT:
                del x[key]
            else:
                x[key] = before
