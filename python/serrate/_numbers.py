"""Python's numbers as tensors, read straight into their dtype. Imported on first use."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from serrate import _core, _lists
from serrate._core import DType, Tensor
from serrate._dtypes import finfo

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from serrate._devices import DeviceLike

_EXACT = 2**53 - 1  # A double of this size or less is the very integer that was read into it.
_WIDE = {"b": _core.bool, "i": _core.int64, "u": _core.uint64, "f": _core.float64}


class Numbers:
    """A number or nested lists of them, as `_lists` has read them. Their dtype is still open."""

    def __init__(
        self, op: str, source: Any, buffer: NDArray[Any], has_floats: bool, lossy: float | None
    ) -> None:
        self.op, self.source, self.buffer = op, source, buffer
        self.has_floats, self.lossy = has_floats, lossy

    @staticmethod
    def read(op: str, source: Any) -> Numbers | None:
        """None if `source` holds anything else."""
        source = list(source) if isinstance(source, range) else source
        found = _lists.read_nested(op, source)
        return None if found is None else Numbers(op, source, *found)

    @property
    def default_dtype(self) -> DType | None:
        if self.has_floats:
            return _core.float32
        if self.buffer.size == 0:
            return None
        return _core.bool if self.buffer.dtype.kind == "b" else _core.int64

    def check_float32(self) -> None:
        """For when they would become float32, which nobody has asked for."""
        is_integer = self.buffer.dtype.kind == "i"
        lossy = _lists.first_lossy(self.buffer.ravel()) if is_integer else self.lossy
        if lossy is not None:
            verb = "would overflow" if abs(lossy) > 2**64 else "would lose digits"
            fix = "Pass" if self.op in ("asarray", "ragged") else "Call asarray on it with"
            raise ValueError(
                f"{self.op}: {lossy!r} {verb} in float32, the default for Python floats. {fix} "
                "dtype=sr.float64 to keep it, or dtype=sr.float32 to round it."
            )

    def are_whole_in(self, dtype: DType) -> bool:
        """Whether an integer dtype holds them all."""
        limits = np.iinfo(dtype.name)
        return self._within(limits.min, limits.max) and not (self.buffer % 1).any()

    def are_large_integers_for(self, dtype: DType) -> bool:
        """Whether they are of int64, and reach where a float dtype skips integers."""
        limit = int(2 / finfo(dtype).eps)
        return self.buffer.dtype.kind == "i" and not self._within(-limit, limit)

    def tensor(self, dtype: DType | None, device: DeviceLike | None) -> Tensor:
        dtype, default = dtype or self.default_dtype, dtype is None
        if dtype is None:
            return _core._untyped(self.buffer.shape, device or "cpu")
        if default and self.has_floats:
            self.check_float32()
        buffer = self._exact_in(dtype) if "int" in dtype.name else self.buffer
        return _core._adopt(buffer, _WIDE[buffer.dtype.kind], dtype, device or "cpu")

    def _within(self, low: int, high: int) -> bool:
        buffer = self.buffer
        return buffer.size == 0 or bool(low <= buffer.min().item() and buffer.max().item() <= high)

    def _exact_in(self, dtype: DType) -> NDArray[Any]:
        """A buffer in which every integer has its own value, and fits the integer dtype."""
        kind = self.buffer.dtype.kind
        if kind == "b" or (kind == "i" and dtype is _core.int64):
            return self.buffer
        limits = np.iinfo(dtype.name)
        low, high = limits.min, limits.max
        safe = (max(low, -_EXACT), min(high, _EXACT)) if kind == "f" else (low, high)
        if self._within(*safe):
            return self.buffer
        given = list(_flat(self.source))
        for each in given:
            if not isinstance(each, float) and not low <= each <= high:
                raise OverflowError(f"{self.op}: the integer {each} does not fit {dtype}.")
        if dtype.itemsize < 8:
            return self.buffer
        # As in astype, floats truncate and saturate.
        whole = [0 if math.isnan(each) else int(min(max(each, low), high)) for each in given]
        return np.array(whole, dtype.name).reshape(self.buffer.shape)


def _flat(nested: Any) -> Iterator[float]:
    if isinstance(nested, (list, tuple)):
        for each in nested:
            yield from _flat(each)
    else:
        yield nested
