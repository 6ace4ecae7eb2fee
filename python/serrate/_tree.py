"""Taking nested arguments apart into arrays and a hashable structure, and back."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeAlias

import numpy as np

from serrate._convert import asarray
from serrate._core import Ragged, Segments, Tensor
from serrate._traced_shape import TracedShape

Leaf: TypeAlias = Tensor | Ragged | Segments
# None for a leaf; otherwise (type, what it takes to rebuild it, the children's structures).
Structure: TypeAlias = "tuple[type, Any, tuple[Structure, ...] | None] | None"

_LEAVES = (Tensor, Ragged, Segments)
_BY_TEXT = (float, np.floating, slice)  # NaN differs from itself, and a slice may have no hash.


class _Frozen:
    """A value that is not an array. Equal ones share a trace, and then -0.0 is not 0.0."""

    __slots__ = ("key", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        self.key: Hashable = repr(value) if isinstance(value, _BY_TEXT) else value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Frozen) and (self.key is other.key or bool(self.key == other.key))

    def __hash__(self) -> int:
        try:
            return hash(self.key)
        except TypeError:
            raise TypeError(
                f"fuse: an argument must be an array, a tuple, list, dict or dataclass of "
                f"arguments, or hashable; got a {type(self.value).__name__}."
            ) from None


def flatten(tree: Any, leaves: list[Leaf], adopt: Callable[[Any], Leaf] = asarray) -> Structure:
    """Append the arrays in `tree` to `leaves`, and return the rest. `adopt` takes foreign ones."""
    kind = type(tree)
    if kind in _LEAVES:
        leaves.append(tree)
        return None
    if kind is tuple or kind is list or (isinstance(tree, tuple) and hasattr(tree, "_fields")):
        return kind, None, tuple([flatten(each, leaves, adopt) for each in tree])
    if kind is TracedShape:
        return flatten(tuple(tree), leaves)
    if isinstance(tree, dict):
        blank = None if kind is dict else _Frozen(getattr(tree, "default_factory", None))
        return (
            kind,
            (tuple(tree), blank),
            tuple([flatten(each, leaves, adopt) for each in tree.values()]),
        )
    if hasattr(kind, "__dlpack__") and not np.isscalar(tree):
        leaves.append(adopt(tree))
        return None
    if dataclasses.is_dataclass(kind):
        names = tuple(field.name for field in dataclasses.fields(kind))
        if hasattr(kind, "_has_undeclared_fields") and len(vars(tree)) > len(names):
            names += _undeclared(tree, names)
        return kind, names, tuple([flatten(getattr(tree, name), leaves, adopt) for name in names])
    return kind, _Frozen(tree), None


def _undeclared(module: object, fields: tuple[str, ...]) -> tuple[str, ...]:
    """What `__init__` or `__post_init__` set. A cached property is computed again from the rest."""
    return tuple(
        name
        for name in vars(module)
        if name not in fields
        and not isinstance(getattr(type(module), name, None), functools.cached_property)
    )


def unflatten(structure: Structure, leaves: Iterator[Leaf]) -> Any:
    """The inverse of `flatten`, with other leaves."""
    if structure is None:
        return next(leaves)
    kind, detail, children = structure
    if children is None:
        return detail.value
    items = [unflatten(child, leaves) for child in children]
    if kind is tuple or kind is list:
        return kind(items)
    if issubclass(kind, tuple):
        return kind(*items)
    if issubclass(kind, dict):
        keys, blank = detail
        mapping = kind() if blank is None or blank.value is None else kind(blank.value)
        mapping.update(zip(keys, items, strict=True))
        return mapping
    record: object = object.__new__(kind)
    for name, item in zip(detail, items, strict=True):
        object.__setattr__(record, name, item)
    return record


class FlatFunction:
    """A function of nested arguments, as one from leaves to leaves."""

    def __init__(self, function: Callable[..., Any], args: Structure, kwargs: Structure) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.results: Structure = None

    def __call__(self, leaves: list[Leaf]) -> list[Leaf]:
        supply = iter(leaves)
        args = unflatten(self.args, supply)
        kwargs = unflatten(self.kwargs, supply) if self.kwargs else {}
        results: list[Leaf] = []
        self.results = flatten(self.function(*args, **kwargs), results)
        return results
