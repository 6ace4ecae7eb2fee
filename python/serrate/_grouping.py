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

_VERSION = 1


@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Grouping(Generic[_D]):
    """Rows sorted into groups by their ids. `group_by` makes one."""

    _order: Ragged[_D]  # Which row each grouped row is.

    def __init__(self) -> None:
        raise TypeError("Grouping: this class has no constructor. Use group_by(ids, count).")

    @property
    def segments(self) -> Segments:
        """A segment for each group."""
        return self._order.segments

    def group(self, x: Tensor[_D], /) -> Ragged[_D]:
        """The rows of `x`, one for each id, with a segment for each group."""
        return _core._group(self._order, x)

    def ungroup(self, r: Ragged[_D], /) -> Tensor[_D]:
        """The inverse: the rows of a batch with these segments, in the order of the ids."""
        return _core._ungroup(self._order, r)

    def __repr__(self) -> str:
        return f"Grouping({self._order!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        ids = self.ungroup(_core.segment_ids(self._order))
        return _restore, (_VERSION, ids, len(self.segments))


def _restore(version: int, ids: Tensor, count: int) -> Grouping:
    """Stored pickles name this function. Grouping the ids again validates them."""
    check_version("Grouping", version, _VERSION)
    return group_by(ids, count)


@overload
def group_by(ids: Tensor[_D], count: SupportsIndex) -> Grouping[_D]: ...
@overload
def group_by(ids: OnHost, count: SupportsIndex) -> Grouping[Cpu]: ...
@overload
def group_by(ids: Foreign, count: SupportsIndex) -> Grouping: ...
def group_by(ids: object, count: SupportsIndex) -> Grouping[Any]:
    """Groups a vector of ids in [0, count), keeping the order within each group.

    >>> by = sr.group_by([2, 0, 2], 3)
    >>> by.group(sr.asarray([10, 20, 30])).tolist()
    [[20], [], [10, 30]]
    """
    grouping: Grouping[Any] = object.__new__(Grouping)
    object.__setattr__(grouping, "_order", _core._group_by(ids, count))
    return grouping
