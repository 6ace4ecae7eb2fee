"""Changes that compiled code has made to Python objects, which Dynamo applies only at its end.

A bridged function reads the real objects, so it would miss them.
"""

from __future__ import annotations

import dis
import functools
import inspect
import types
from typing import Any

from serrate._fuse import Fused
from serrate._tracing.purity import instructions
from serrate._tracing.reach import ENDS
from serrate._tree import LEAVES

_LIBRARIES = ("torch", "serrate", "numpy")  # Their own code and state are not the user's.


def pending_change(effects: Any, roots: tuple[object, ...]) -> str | None:
    """The name of a deferred side effect that code reachable from `roots` may read, if any."""
    changed = [(x, effects[x]) for x in effects.keepalive if x in effects]
    changed = [(x, variable) for x, variable in changed if effects.is_modified(variable)]
    if not changed:
        return None
    reached, names = _reach(roots)
    for x, variable in changed:
        stored = effects.store_attr_mutations.get(variable, {})
        is_global = type(x) is object or isinstance(x, types.ModuleType)  # Dynamo's two forms.
        if id(x) in reached and (not stored or isinstance(x, types.CellType)):
            return f"a {type(x).__name__}"
        if (is_global or id(x) in reached) and (read := names & stored.keys()):
            return repr(min(read))
    return None


def _reach(roots: tuple[object, ...]) -> tuple[dict[int, object], set[str]]:
    """The objects that the roots lead to, by identity, and the names in their code."""
    names = {"__call__", "__getitem__", "__getattr__", "_modules"}
    while True:
        count, reached, waiting = len(names), dict[int, object](), [*roots]
        while waiting:
            if id(x := waiting.pop()) not in reached:
                reached[id(x)] = x
                waiting += _parts(x, names)
        if len(names) == count:
            return reached, names


def _parts(x: Any, names: set[str]) -> list[Any]:
    if isinstance(x, Fused):
        return [x._function]
    if isinstance(x, types.FunctionType):
        if str(x.__module__).partition(".")[0] in _LIBRARIES:
            return []
        own = _names_in(x.__code__)
        names |= own
        return [*map(x.__globals__.get, own), x.__closure__, x.__defaults__, x.__kwdefaults__]
    if isinstance(x, types.ModuleType) and x.__name__.partition(".")[0] in _LIBRARIES:
        return []
    if type(x) in LEAVES or (isinstance(x, ENDS) and not isinstance(x, type | types.ModuleType)):
        return []
    links = ["__wrapped__", *names]
    found = [inspect.getattr_static(x, name, None) for name in links]
    if isinstance(x, dict | list | tuple | set):
        return [*found, *(x.values() if isinstance(x, dict) else x)]
    if isinstance(x, types.CellType | types.MethodType | functools.partial | property):
        held = ["cell_contents", "__func__", "__self__", "func", "args", "keywords", "fget"]
        return [_held(x, name) for name in held]
    return [*found, type(x)]


def _held(x: object, name: str) -> object:
    try:
        return getattr(x, name, None)
    except ValueError:  # An empty cell.
        return None


def _names_in(code: types.CodeType) -> set[str]:
    """Strings count too, as in getattr(self, "scale")."""
    naming = {*dis.hasname, *dis.hasconst}
    operands = (step.argval for step in instructions(code) if step.opcode in naming)
    return {each for each in operands if isinstance(each, str)}
