"""The shape of an array while it is traced."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Self


def _on_all_sizes(name: str) -> Callable[..., Any]:
    def method(self: TracedShape, *others: Any) -> Any:
        plain = [tuple(each) if isinstance(each, TracedShape) else each for each in others]
        return getattr(tuple(self), name)(*plain)

    return method


class TracedShape(tuple[Any, ...]):
    """A tuple that records which sizes are read, so `x.shape[-1]` adds a guard on only that one."""

    _read: Callable[[int], int | None]

    def __new__(cls, sizes: tuple[int | None, ...], read: Callable[[int], int | None]) -> Self:
        shape = super().__new__(cls, sizes)
        shape._read = read
        return shape

    def __getitem__(self, key: Any) -> Any:
        axes = range(len(self))[key]
        return self._read(axes) if isinstance(axes, int) else tuple(map(self._read, axes))

    def __iter__(self) -> Iterator[Any]:
        return map(self._read, range(len(self)))

    def __repr__(self) -> str:
        sizes = enumerate(tuple.__iter__(self))
        return repr(tuple(None if size is None else self._read(axis) for axis, size in sizes))

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)

    def __radd__(self, other: tuple[Any, ...]) -> tuple[Any, ...]:
        return other + tuple(self)


for _name in ("eq", "ne", "lt", "le", "gt", "ge", "hash", "contains", "add", "mul", "rmul"):
    setattr(TracedShape, f"__{_name}__", _on_all_sizes(f"__{_name}__"))
for _name in ("count", "index"):
    setattr(TracedShape, _name, _on_all_sizes(_name))
