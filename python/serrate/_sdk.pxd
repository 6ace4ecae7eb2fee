# cython: language_level=3
# Compiled extensions depend on this layout, so a field may only be added at the end of its class.
cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class TensorView:
    cdef const void* data  # The elements, in row-major order.
    cdef int64_t size  # How many there are.
    cdef int ndim
    cdef int64_t[32] shape
    cdef object _owner


@cython.final
cdef class RaggedView:
    cdef const void* values  # `total` rows of `width` elements.
    cdef const int64_t* offsets  # Segment i is rows offsets[i] to offsets[i + 1].
    cdef int64_t count  # Of segments.
    cdef int64_t total
    cdef int64_t width
    cdef int64_t max_length
    cdef object _owner


@cython.final
cdef class NewTensor:
    cdef void* data  # The elements, in row-major order. They are not set.
    cdef int64_t size
    cdef readonly object tensor
    cdef object _owner
