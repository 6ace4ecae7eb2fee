"""Searching the objects that are reachable from one."""

from __future__ import annotations

import gc
import types
from collections.abc import Callable
from typing import Any

# The search stops at these: what they refer to is not an object's own state.
ENDS = (type(None), int, float, str, bytes, type, types.ModuleType, types.CodeType)


def holds(start: object, is_wanted: Callable[[Any], bool]) -> bool:
    """Whether such an object is `start`, or is among its parts at any depth."""
    seen, waiting = {id(start)}, [start]
    while waiting:
        x = waiting.pop()
        if isinstance(x, ENDS):
            continue
        if is_wanted(x):
            return True
        for part in _parts(x):
            if id(part) not in seen:
                seen.add(id(part))
                waiting.append(part)
    return False


def _parts(x: object) -> list[Any]:
    if isinstance(x, types.FunctionType):  # Its globals are not its own.
        return [x.__closure__, x.__defaults__, x.__kwdefaults__]
    return gc.get_referents(x)
