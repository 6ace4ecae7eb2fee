"""The functions that give a tensor's distinct elements together with more about them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Generic, NamedTuple

from serrate import _core

if TYPE_CHECKING:
    from serrate._core import _A, _T, _Host
else:
    from typing import TypeVar

    _A = TypeVar("_A")
    _T = TypeVar("_T")


class UniqueAll(NamedTuple, Generic[_T]):
    values: _T
    indices: _T
    inverse_indices: _T
    counts: _T


class UniqueCounts(NamedTuple, Generic[_A]):
    values: _A
    counts: _A


class UniqueInverse(NamedTuple, Generic[_T]):
    values: _T
    inverse_indices: _T


def unique_all(x: _T | _Host, /) -> UniqueAll[_T]:
    """`unique_values`, where each first occurs, which one each element is, and their counts.

    >>> [part.tolist() for part in sr.unique_all([7, 3, 7])]
    [[3, 7], [1, 0], [1, 0, 1], [1, 2]]
    """
    return UniqueAll(*_core._unique("unique_all", x))


def unique_counts(x: _A | _Host, /, *, axis: int | None = None) -> UniqueCounts[_A]:
    """`unique_values`, and how often each occurs.

    >>> sr.unique_counts(sr.ragged([[7, 3, 7], [5]]), axis=1).counts.tolist()
    [[1, 2], [1]]
    """
    return UniqueCounts(*_core._unique_counts(x, axis))


def unique_inverse(x: _T | _Host, /) -> UniqueInverse[_T]:
    """`unique_values`, and which of them each element is."""
    values, _, inverse_indices, _ = _core._unique("unique_inverse", x)
    return UniqueInverse(values, inverse_indices)
