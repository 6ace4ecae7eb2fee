"""Taking nested arguments apart into arrays and a structure, and back."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from serrate._convert import asarray
from serrate._core import Ragged, Segments, Tensor
from serrate._dtypes import is_float
from serrate._tracing.traced_shape import TracedShape

Leaf: TypeAlias = Tensor | Ragged | Segments
# None for a leaf. For a container: its type, what it takes to rebuild it, and its items'
# structures. For anything else: its type, itself and None.
Structure: TypeAlias = "tuple[type, Any, tuple[Structure, ...] | None] | None"

LEAVES = (Tensor, Ragged, Segments)


class DictDetail(NamedTuple):
    """A dict's items are its values, and then those of its attributes."""

    keys: tuple[Any, ...]
    attributes: tuple[str, ...] | None = ()  # None if it is its own `__dict__`.
    default_factory: Any = None
    mirrored: tuple[str, ...] = ()  # Further attributes, which are the values of their names.


def is_array(x: object) -> bool:
    """Whether it is a Tensor, a Ragged or another library's array."""
    return type(x) is Ragged or (hasattr(type(x), "__dlpack__") and not isinstance(x, np.generic))


def is_float_array(x: Any) -> bool:
    return is_float(x) or (is_array(x) and "float" in str(x.dtype))


def opened(tree: Any) -> tuple[Any, Sequence[Any]] | None:
    """What it takes to rebuild a container, and its items. None for anything else."""
    kind = type(tree)
    if kind is tuple or kind is list or (isinstance(tree, tuple) and hasattr(tree, "_fields")):
        return None, tree
    if kind is dict:
        return DictDetail(tuple(tree)), [*tree.values()]
    if isinstance(tree, dict):
        attributes = vars(tree) if kind.__dictoffset__ else {}
        factory = tree.default_factory if isinstance(tree, collections.defaultdict) else None
        if attributes is tree:
            return DictDetail(tuple(tree), None, factory), [*tree.values()]
        mirrored = tuple(k for k, x in attributes.items() if k in tree and dict.get(tree, k) is x)
        own = {name: x for name, x in attributes.items() if name not in mirrored}
        return DictDetail(tuple(tree), tuple(own), factory, mirrored), [
            *tree.values(),
            *own.values(),
        ]
    if hasattr(kind, "__dataclass_fields__"):
        names = _attributes(tree)
        return names, [getattr(tree, name) for name in names]
    return None


def _attributes(record: Any) -> tuple[str, ...]:
    """A dataclass's fields, and whatever else was set. A cached property is computed again."""
    fields = [field.name for field in dataclasses.fields(record) if hasattr(record, field.name)]
    others = [
        name
        for name in getattr(record, "__dict__", ())
        if name not in fields
        and not isinstance(getattr(type(record), name, None), functools.cached_property)
    ]
    return (*fields, *others)


def flatten(tree: Any, leaves: list[Leaf], adopt: Callable[[Any], Leaf] = asarray) -> Structure:
    """Append the arrays in `tree` to `leaves`, and return the rest. `adopt` takes foreign ones."""
    kind = type(tree)
    if kind in LEAVES:
        leaves.append(tree)
        return None
    if hasattr(kind, "__dlpack__") and not isinstance(tree, np.generic):
        leaves.append(adopt(tree))
        return None
    if kind is TracedShape:
        return flatten(tuple(tree), leaves)
    container = opened(tree)
    if container is None:
        return kind, tree, None
    return kind, container[0], tuple([flatten(each, leaves, adopt) for each in container[1]])


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    """The inverse of `flatten`, with other leaves."""
    if structure is None:
        return next(leaves)
    kind, detail, children = structure
    if children is None:
        return detail
    return built(kind, detail, [unflatten(child, leaves) for child in children])


def built(kind: Any, detail: Any, items: list[Any]) -> Any:
    """The inverse of `opened`. No constructor runs, since it might change the items again."""
    if kind is list:
        return [*items]
    if kind is dict:
        return dict(zip(detail.keys, items, strict=True))
    if issubclass(kind, tuple):
        return tuple.__new__(kind, items)
    container = (dict if issubclass(kind, dict) else object).__new__(kind)
    refill(container, detail, items)
    return container


def refill(container: Any, detail: Any, items: Sequence[Any]) -> None:
    """Makes these all the items of a list, dict or dataclass."""
    if isinstance(container, list):
        container[:] = items
        return
    names = detail
    if isinstance(container, dict):
        base: Any = (
            collections.OrderedDict if isinstance(container, collections.OrderedDict) else dict
        )
        base.clear(container)
        for key, item in zip(detail.keys, items, strict=False):
            base.__setitem__(container, key, item)
        if isinstance(container, collections.defaultdict):
            container.default_factory = detail.default_factory
        if detail.attributes is None:
            return object.__setattr__(container, "__dict__", container)
        names = (*detail.attributes, *detail.mirrored)
        items = [*items[len(detail.keys) :], *(dict.get(container, k) for k in detail.mirrored)]
    if type(container).__dictoffset__:
        vars(container).clear()
    for name, item in zip(names, items, strict=True):
        object.__setattr__(container, name, item)


def others_in(structure: Structure) -> Iterator[Any]:
    """What is neither an array nor a container."""
    if structure is not None:
        if structure[2] is None:
            yield structure[1]
        for child in structure[2] or ():
            yield from others_in(child)
