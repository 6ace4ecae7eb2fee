# cython: language_level=3
"""Shows Python what the views hold."""

cimport serrate
from libc.stdint cimport uintptr_t


def tensor_fields(x, dtype):
    cdef serrate.TensorView view = serrate.TensorView(x, dtype)
    shape = tuple([view.shape[axis] for axis in range(view.ndim)])
    return view, <uintptr_t>view.data, view.size, shape


def ragged_fields(batch, dtype):
    cdef serrate.RaggedView view = serrate.RaggedView(batch, dtype)
    sizes = view.count, view.total, view.width, view.max_length
    return view, <uintptr_t>view.values, <uintptr_t>view.offsets, sizes


def new_fields(shape, dtype):
    cdef serrate.NewTensor made = serrate.NewTensor(shape, dtype)
    return made.tensor, <uintptr_t>made.data, made.size
