"""Arrow's physical layouts as NumPy arrays. Every offset and index is checked before it is used.

Arrow gives no sizes for its buffers, so a level's own length and offset must be trusted.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from serrate._arrow import formats
from serrate._arrow_abi import Field, Level

Valid: TypeAlias = "NDArray[np.bool_] | None"  # Which items are not null; None if all of them.
Indices: TypeAlias = NDArray[np.int64]


class Items(NamedTuple):
    """Some items of a level: a run from `start` that is cut into rows, or the `picked` rows of it.

    `shape` is the run's, with an axis for each fixed_size_list above the level.
    """

    start: int
    shape: tuple[int, ...]
    picked: Indices | NDArray[np.bool_] | None = None  # A mask is cheaper, for rows in order.

    @property
    def span(self) -> int:
        return math.prod(self.shape)

    @property
    def picked_shape(self) -> tuple[int, ...]:
        if self.picked is None:
            return self.shape
        is_mask = self.picked.dtype == np.bool_
        return (
            int(np.count_nonzero(self.picked)) if is_mask else len(self.picked),
            *self.shape[1:],
        )

    def pick(self, run: NDArray[Any]) -> NDArray[Any]:
        rows = run.reshape(self.shape)
        return rows if self.picked is None else rows[self.picked]

    def below(self, level: Level, *size: int) -> Items:
        """Those of a child: a struct's, or with its size a fixed_size_list's."""
        start = (level.offset + self.start) * math.prod(size)
        return Items(start, (*self.shape, *size), self.picked)


def everything(level: Level) -> Items:
    return Items(0, (level.length,))


def check_structure(field: Field, level: Level) -> None:
    if level.length < 0 or level.offset < 0:
        raise _malformed(f"a level has length {level.length} and offset {level.offset}")
    if len(level.children) != len(field.children):
        raise _malformed(
            f"a level has {len(level.children)} children, and its type {len(field.children)}"
        )
    for child in zip(field.children, level.children, strict=True):
        check_structure(*child)
    if field.dictionary is not None:
        if level.dictionary is None:
            raise _malformed("a level lacks its dictionary")
        check_structure(field.dictionary, level.dictionary)


def validity(level: Level, items: Items, above: Valid = None) -> Valid:
    """An item is null if its own bit says so, or if the one `above` it is."""
    _check_within(level, items)
    is_uncounted = level.null_count < 0
    if not items.span or level.null_count == 0 or (is_uncounted and level.buffer(0, 0, 0) is None):
        return above
    valid = _bits(level, 0, items)
    return above if valid.all() else _both(valid, above)


def lists(field: Field, level: Level, items: Items, valid: Valid) -> tuple[Indices, Items]:
    """The lengths of these lists, where a null one is empty, and the child's items in them."""
    child = level.children[0]
    if field.format in formats.LIST_VIEWS:
        dtype = formats.OFFSET_DTYPES[field.format]
        starts, lengths = (_numbers(level, at, dtype, items).astype(np.int64) for at in (1, 2))
    else:
        offsets = _offsets(field, level, items)
        run = Items(int(offsets[0]), (int(offsets[-1] - offsets[0]),))
        _check_within(child, run)
        starts, lengths = items.pick(offsets[:-1]), items.pick(np.diff(offsets))
        if items.picked is None:
            if valid is None or not lengths[~valid].any():
                return lengths, run
            return lengths * valid, run._replace(picked=np.repeat(valid, lengths))
    if valid is not None:
        lengths = lengths * valid
    return lengths, _runs(starts[lengths != 0], lengths[lengths != 0], child.length)


def elements(
    field: Field, level: Level, items: Items, above: Valid = None
) -> tuple[NDArray[Any], Valid]:
    """Numbers, with an axis for each fixed_size_list, and a mask that broadcasts to them."""
    if field.format == formats.NULL:  # It has no buffers.
        _check_within(level, items)
        return _all_null(field, items.picked_shape, above)
    valid = validity(level, items, above)
    if (size := formats.fixed_size(field)) is not None:
        valid = None if valid is None else valid[..., None]
        return elements(field.children[0], level.children[0], items.below(level, size), valid)
    if field.dictionary is not None and level.dictionary is not None:
        indices = _numbers(level, 1, formats.DTYPES[field.format], items)
        return _decoded(field.dictionary, level.dictionary, indices, valid)
    if (dtype := str(formats.element_dtype(field))) == "bool":
        return _bits(level, 1, items), valid
    return _numbers(level, 1, dtype, items), valid


def _malformed(cause: str) -> ValueError:
    return ValueError(f"from_arrow: the Arrow array is malformed: {cause}.")


def _check_within(level: Level, items: Items) -> None:
    if items.span and (end := items.start + items.span) > level.length:
        raise _malformed(f"it needs {end} items of a child that has {level.length}")


def _both(a: Valid, b: Valid) -> Valid:
    return b if a is None else a if b is None else a & b


def _all_null(field: Field, shape: tuple[int, ...], above: Valid) -> tuple[NDArray[Any], Valid]:
    values = np.zeros(shape, formats.element_dtype(field))
    return values, np.zeros(shape, bool) if values.size else above


def _offsets(field: Field, level: Level, items: Items) -> Indices:
    if not items.span:  # There may be no buffer.
        return np.zeros(1, np.int64)
    if (size := formats.fixed_size(field)) is not None:
        run = items.below(level, size)
        _check_within(level.children[0], run)
        return run.start + np.arange(items.span + 1, dtype=np.int64) * size
    dtype = formats.OFFSET_DTYPES[field.format]
    offsets = _numbers(level, 1, dtype, Items(items.start, (items.span + 1,))).astype(np.int64)
    if offsets[0] < 0:
        raise _malformed(f"its offsets start at {offsets[0]}")
    if (falls := offsets[1:] < offsets[:-1]).any():
        at = int(falls.argmax())
        raise _malformed(f"its offsets fall from {offsets[at]} to {offsets[at + 1]}")
    return offsets


def _runs(starts: Indices, lengths: Indices, available: int) -> Items:
    """The items of runs that are not empty, and may lie in any order or overlap."""
    if not len(starts):
        return Items(0, (0,))
    if (outside := (starts < 0) | (lengths < 0) | (starts > available - lengths)).any():
        at = outside.argmax()
        raise _malformed(
            f"a list has {lengths[at]} items from offset {starts[at]} of a child that has "
            f"{available}"
        )
    ends = starts + lengths
    first = int(starts.min())
    run = Items(first, (int(ends.max()) - first,))
    if (starts[1:] == ends[:-1]).all():
        return run
    picked = np.repeat(ends - first - np.cumsum(lengths), lengths)
    picked += np.arange(len(picked))
    return run._replace(picked=picked)


def _decoded(
    field: Field, dictionary: Level, indices: NDArray[Any], valid: Valid
) -> tuple[NDArray[Any], Valid]:
    if not indices.size or (valid is not None and not valid.any()):  # It may have no entries.
        return _all_null(field, indices.shape, valid)
    if valid is not None:  # A null's index may be anything.
        indices = np.where(valid, indices, indices.dtype.type(0))
    for index in int(indices.min()), int(indices.max()):
        if not 0 <= index < dictionary.length:
            raise _malformed(f"it has the index {index} into a dictionary of {dictionary.length}")
    picked = indices.ravel().astype(np.int64, copy=False)
    values, known = elements(field, dictionary, Items(0, (dictionary.length,), picked))
    known = None if known is None else known.reshape(indices.shape)
    return values.reshape(indices.shape), _both(valid, known)


def _bits(level: Level, buffer: int, items: Items) -> NDArray[np.bool_]:
    if not items.span:
        return np.zeros(items.picked_shape, bool)
    byte, skipped = divmod(level.offset + items.start, 8)
    packed = _bytes(level, buffer, byte, (skipped + items.span + 7) // 8)
    if items.picked is not None and len(items.picked) * 64 < items.shape[0]:
        width = items.span // items.shape[0]  # So few rows are cheaper to look up than to unpack.
        at = (items.picked[:, None] * width + np.arange(width) + skipped).reshape(
            items.picked_shape
        )
        return np.asarray(packed[at >> 3] >> (at & 7) & 1, bool)
    run = np.unpackbits(packed, bitorder="little")[skipped : skipped + items.span]
    return items.pick(run.view(np.bool_))


def _numbers(level: Level, buffer: int, dtype: str, items: Items) -> NDArray[Any]:
    if not items.span:  # There may be no buffer.
        return np.zeros(items.picked_shape, dtype)
    size = np.dtype(dtype).itemsize
    run = _bytes(level, buffer, (level.offset + items.start) * size, items.span * size).view(dtype)
    return items.pick(run if run.flags.aligned else run.copy())


def _bytes(level: Level, buffer: int, start: int, size: int) -> NDArray[np.uint8]:
    if start + size > np.iinfo(np.intp).max:
        raise _malformed(f"it needs a buffer of {start + size} bytes")
    memory = level.buffer(buffer, start, size)
    if memory is None:
        role = "data" if buffer else "validity"
        raise _malformed(f"a level of {level.length} items lacks its {role} buffer")
    return np.frombuffer(memory, np.uint8)
