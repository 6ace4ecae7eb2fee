# cython: language_level=3, auto_pickle=False
"""The classes through which users' Cython reads and makes tensors. _sdk.pxd has their fields."""

cimport cython
from libc.stdint cimport uintptr_t

import math

from serrate import _core


cdef check(str op, x, kind, dtype):
    if not isinstance(x, kind):
        raise TypeError(f"{op}: expected a {kind.__name__}, got {type(x).__name__}.")
    # The caller casts the pointer, so nothing later would notice another dtype.
    if x.dtype is not _core._dtype(dtype):
        wanted = _core._dtype(dtype)
        raise TypeError(f"{op}: expected {wanted}, got {x.dtype}. Convert it with .astype().")


@cython.final
cdef class TensorView:
    """TensorView(x, dtype): a CPU Tensor's elements, which are copied only if it is strided."""

    def __cinit__(self, x, dtype):
        check("TensorView", x, _core.Tensor, dtype)
        self._owner, address = _core._pin("TensorView", x)
        self.data, self.size, self.ndim = <const void*><uintptr_t>address, x.size, x.ndim
        for axis, size in enumerate(x.shape):
            self.shape[axis] = size


@cython.final
cdef class RaggedView:
    """RaggedView(batch, dtype): the same for a Ragged's values, with its offsets."""

    def __cinit__(self, batch, dtype):
        check("RaggedView", batch, _core.Ragged, dtype)
        if batch.ragged_axes > 1:
            raise ValueError(
                f"RaggedView: expected one ragged axis, got shape {batch.shape}. Take .values "
                "until one is left, and put the others back with .with_flat_values()."
            )
        values, address = _core._pin("RaggedView", batch.values)
        self.values = <const void*><uintptr_t>address
        offsets, address = _core._pin("RaggedView", batch.offsets)
        self.offsets = <const int64_t*><uintptr_t>address
        self._owner = values, offsets
        self.count, self.total = len(batch), batch.segments.total
        self.width, self.max_length = math.prod(batch.shape[2:]), batch.max_length


@cython.final
cdef class NewTensor:
    """NewTensor(shape, dtype): a CPU Tensor for the caller to fill."""

    def __cinit__(self, shape, dtype):
        self.tensor = _core.empty(shape, dtype=dtype)
        self._owner, address = _core._pin("NewTensor", self.tensor)
        self.data, self.size = <void*><uintptr_t>address, self.tensor.size
