"""The operations that plugins have added."""

from __future__ import annotations

import inspect
import os
import threading
import warnings
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import NamedTuple

ENTRY_POINTS = "serrate.plugins"


class Operation(NamedTuple):
    function: Callable[..., object]
    plugin: str
    takes_config: bool


class Registry:
    """The operations of the `shipped` plugins, then of others. None may have a `taken` name."""

    def __init__(self, shipped: Iterable[ModuleType], taken: Iterable[str]) -> None:
        self._shipped = tuple(shipped)
        self._taken = frozenset(taken)
        self._operations: dict[str, Operation] = {}
        self._clashes: dict[str, str] = {}  # Between installed plugins, by operation.
        self._failures: list[str] = []
        self._installed: list[object] = []
        self._searched = False
        self._lock = threading.RLock()  # An installed plugin may use serrate as it is imported.
        # A child that was forked while another thread held the lock would deadlock.
        unlock = self._lock.release
        os.register_at_fork(
            before=self._lock.acquire, after_in_parent=unlock, after_in_child=unlock
        )

    def add(self, plugin: object) -> None:
        """Adds all of a plugin's operations, or none."""
        with self._lock:
            self._add_installed()
            if any(plugin is each for each in self._installed):
                return
            operations = _operations_of(plugin)
            for name, operation in operations.items():
                if clash := self._clash(name, operation):
                    raise ValueError(f"register_plugin: {clash} Rename it.")
            self._operations.update(operations)

    def names(self) -> list[str]:
        with self._lock:
            self._add_installed()
            return sorted(self._operations)

    def find(self, name: str) -> Operation:
        with self._lock:
            self._add_installed()
            if name in self._clashes:
                raise ValueError(f"Backend: {self._clashes[name]} Uninstall one of the plugins.")
            if name in self._operations:
                return self._operations[name]
            raise AttributeError(
                f"Backend has no operation '{name}'. It has {', '.join(self.names())}. To add one, "
                f"install a plugin or call register_plugin.{''.join(self._failures)}"
            )

    def _clash(self, name: str, operation: Operation) -> str | None:
        if name not in self._operations and name not in self._taken:
            return None
        owner = self._operations[name].plugin if name in self._operations else "Backend"
        return f"{operation.plugin} has an operation '{name}', and {owner} already has that name."

    def _add_installed(self) -> None:
        """One bad package must not disable the rest, so only the names that clash are lost."""
        if self._searched:
            return
        from importlib import metadata  # Slow to import, and few programs get here.

        self._searched = True
        for module in self._shipped:
            self._operations |= _operations_of(module)
        problems = []
        for entry in metadata.entry_points(group=ENTRY_POINTS):
            try:
                plugin = entry.load()
                operations = _operations_of(plugin)
            except Exception as error:
                problems.append(f"The plugin {entry.value} failed to load: {error!r}.")
                self._failures.append(f" {problems[-1]}")
                continue
            self._installed.append(plugin)
            for name, operation in operations.items():
                known = self._operations.get(name)
                if known and known.function == operation.function:  # It registered itself.
                    continue
                if clash := self._clash(name, operation):
                    self._clashes[name] = clash
                    problems.append(clash)
                else:
                    self._operations[name] = operation
        for problem in problems:
            warnings.warn(f"serrate: {problem}", RuntimeWarning, stacklevel=4)


def _operations_of(plugin: object) -> dict[str, Operation]:
    label = getattr(plugin, "__name__", type(plugin).__name__)
    names = getattr(plugin, "__all__", None) or [n for n in dir(plugin) if not n.startswith("_")]
    # Looked up statically first, so that no property runs.
    functions = {
        name: getattr(plugin, name)
        for name in names
        if inspect.isroutine(inspect.getattr_static(plugin, name, None))
    }
    functions = {name: each for name, each in functions.items() if _is_python(each)}
    if isinstance(plugin, ModuleType) and not hasattr(plugin, "__all__"):
        functions = _defined_in(label, functions) or functions
    if not functions:
        raise TypeError(
            f"register_plugin: a plugin is a module or object with public functions that take "
            f"(backend, *args), and {label} has none."
        )
    return {
        name: Operation(each, label, "config" in inspect.signature(each).parameters)
        for name, each in functions.items()
    }


def _is_python(function: object) -> bool:
    """Cython's functions count; the methods of a string or a list do not."""
    return callable(function) and hasattr(function, "__code__")


def _defined_in(
    package: str, functions: dict[str, Callable[..., object]]
) -> dict[str, Callable[..., object]]:
    """Leaves out what a module has merely imported."""
    return {
        name: each
        for name, each in functions.items()
        if f"{each.__module__}.".startswith(f"{package}.")
    }
