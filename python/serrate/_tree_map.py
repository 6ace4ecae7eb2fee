"""tree_map: a function on each array of some containers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from serrate._tracing.reach import holds
from serrate._tree import DictDetail, built, is_array, is_float_array, opened

_T = TypeVar("_T")


def tree_map(f: Callable[..., Any], tree: _T, /, *others: Any) -> _T:
    """A copy of `tree` with `f(x, *ys)` for each array x, where ys are at its place in `others`.

    Trees are made of tuples, lists, dicts, dataclasses and modules. What is not an array stays as
    it is, and so do integers whose gradient in `others` is None.

    >>> params = {"w": sr.ones(2), "name": "head"}
    >>> sr.tree_map(lambda p, q: p + q, params, params)["w"].tolist()
    [2.0, 2.0]
    """
    if not callable(f):
        raise TypeError(f"tree_map: expected a function first, got a {type(f).__name__}.")
    mapped: _T = _mapped(f, tree, others, "tree")
    return mapped


def _mapped(f: Callable[..., Any], tree: Any, others: Sequence[Any], path: str) -> Any:
    container = None if is_array(tree) else opened(tree)
    if container is None:
        return _of_leaf(f, tree, others, path)
    items = _by_step(tree)
    beside = [_by_step(other) if type(other) is type(tree) else None for other in others]
    matched = []
    for number, (other, its) in enumerate(zip(others, beside, strict=True)):
        if its is None:
            raise _mismatch(path, _kind(tree), number, _kind(other))
        if its.keys() != items.keys():
            step = next(each for each in (*items, *its) if (each in items) != (each in its))
            here, there = ("present", "missing") if step in items else ("missing", "present")
            raise _mismatch(path + _spelled(step), here, number, there)
        matched.append(its)
    new = [
        _mapped(f, item, [its[step] for its in matched], path + _spelled(step))
        for step, item in items.items()
    ]
    return built(type(tree), container[0], new)


def _of_leaf(f: Callable[..., Any], x: Any, others: Sequence[Any], path: str) -> Any:
    # `grad` gives a Python float a tensor as its gradient, and integers None.
    is_mapped = is_array(x) or (isinstance(x, float | np.floating) and any(map(is_array, others)))
    for number, other in enumerate(others):
        if is_mapped:
            is_absent = other is None and is_array(x) and not is_float_array(x)
            fits = is_array(other) or isinstance(other, int | float | np.number | np.bool_)
            if is_absent:
                return x
        else:
            fits = x is None or not holds(other, is_float_array)
        if not fits:
            raise _mismatch(path, _kind(x), number, _kind(other))
    if is_mapped:
        return f(x, *others)
    if holds(x, is_float_array):
        raise TypeError(
            f"tree_map: {path} holds arrays in a {type(x).__name__}, which serrate cannot "
            "rebuild. Keep them in tuples, lists, dicts, dataclasses or modules."
        )
    return x


def _by_step(container: Any) -> dict[tuple[bool, Any], Any]:
    """The items in the order of `opened`, by whether each is an attribute, and its name or key."""
    detail, items = opened(container) or (None, ())
    keys: Sequence[Any] = ()
    if isinstance(detail, DictDetail):
        keys, names = detail.keys, detail.attributes or ()
    elif not (names := detail or getattr(container, "_fields", ())):
        keys = range(len(items))
    steps = [*((False, key) for key in keys), *((True, name) for name in names)]
    return dict(zip(steps, items, strict=True))


def _spelled(step: tuple[bool, Any]) -> str:
    is_attribute, key = step
    return f".{key}" if is_attribute else f"[{key!r}]"


def _kind(x: object) -> str:
    return "None" if x is None else f"of type {type(x).__name__}"


def _mismatch(path: str, here: str, number: int, there: str) -> ValueError:
    return ValueError(
        f"tree_map: the trees must have one structure, but {path} is {here} in the first and "
        f"{there} in tree {number + 2}."
    )
