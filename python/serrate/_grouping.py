"""Sorting rows into groups by their ids."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, Generic, SupportsIndex, overload

from serrate import _core
from serrate._core import Ragged, Segments, Tensor
from serrate._pickle import check_version

if TYPE_CHECKING:
    from serrate._core import _D
    from serrate._devices import Cpu
    from serrate._sources import Foreign, OnHost
else:
    from typing import TypeVar

    _D = TypeVar("_D")

_VERSION = 2  # Format 1 is the same, but always has a count.


@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Grouping(Generic[_D]):
    """Rows sorted into groups by their ids. `group_by` makes one."""

    _order: Ragged[_D]  # Which row each grouped row is.
    _keys: Tensor[_D] | None  # None if there was a count.

    def __init__(self) -> None:
        raise TypeError("Grouping: this class has no constructor. Use group_by(ids, count).")

    @property
    def segments(self) -> Segments:
        """A segment for each group."""
        return self._order.segments

    @property
    def keys(self) -> Tensor[_D]:
        """The key of each group, rising. With a count, these are 0 to count - 1, as int64."""
        return _core._group_numbers(self._order) if self._keys is None else self._keys

    def group(self, x: Tensor[_D], /) -> Ragged[_D]:
        """The rows of `x`, one for each id, with a segment for each group."""
        return _core._group(self._order, x)

    def ungroup(self, r: Ragged[_D], /) -> Tensor[_D]:
        """The inverse: the rows of a batch with these segments, in the order of the ids."""
        return _core._ungroup(self._order, r)

    def __repr__(self) -> str:
        keys = "" if self._keys is None else f", keys={self._keys!r}"
        return f"Grouping({self._order!r}{keys})"

    def __reduce__(self) -> tuple[Any, ...]:
        ids = self.ungroup(_core.segment_ids(self._order))
        if self._keys is None:
            return _restore, (_VERSION, ids, len(self.segments))
        return _restore, (_VERSION, self._keys[ids], None)


def _restore(version: int, ids: Tensor, count: int | None) -> Grouping:
    """Stored pickles name this function. Grouping the ids again validates them."""
    check_version("Grouping", version, _VERSION)
    return group_by(ids, count)


@overload
def group_by(ids: Tensor[_D], count: SupportsIndex | None = None) -> Grouping[_D]: ...
@overload
def group_by(ids: OnHost, count: SupportsIndex | None = None) -> Grouping[Cpu]: ...
@overload
def group_by(ids: Foreign, count: SupportsIndex | None = None) -> Grouping: ...
def group_by(ids: object, count: SupportsIndex | None = None) -> Grouping[Any]:
    """Groups a vector of integers, keeping the order within each group.

    There is a group for each id in [0, count), or without a count for each distinct integer.

    >>> by = sr.group_by([2, 0, 2], 3)
    >>> by.group(sr.asarray([10, 20, 30])).tolist()
    [[20], [], [10, 30]]
    >>> by = sr.group_by([900, -5, 900])
    >>> by.keys.tolist(), by.group(sr.asarray([10, 20, 30])).tolist()
    ([-5, 900], [[20], [10, 30]])
    """
    order, keys = (
        _core._group_by_keys(ids) if count is None else (_core._group_by(ids, count), None)
    )
    grouping: Grouping[Any] = object.__new__(Grouping)
    object.__setattr__(grouping, "_order", order)
    object.__setattr__(grouping, "_keys", keys)
    return grouping
