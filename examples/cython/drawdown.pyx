# cython: language_level=3
"""A loop of your own over a batch, at the speed of C and without the GIL."""

cimport serrate
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

import serrate as sr


def max_drawdown(prices):
    """The largest fall from an earlier peak, in each segment and column of a float32 batch."""
    cdef serrate.RaggedView batch = serrate.RaggedView(prices, sr.float32)
    cdef serrate.NewTensor result = serrate.NewTensor((batch.count, *prices.shape[2:]), sr.float32)
    cdef const float* values = <const float*>batch.values
    cdef float* falls = <float*>result.data
    cdef int64_t segment, column, row
    cdef float price, peak, fall

    with nogil:
        for segment in range(batch.count):
            for column in range(batch.width):
                peak, fall = -INFINITY, 0
                for row in range(batch.offsets[segment], batch.offsets[segment + 1]):
                    price = values[row * batch.width + column]
                    peak = max(peak, price)
                    fall = max(fall, peak - price)
                falls[segment * batch.width + column] = fall
    return result.tensor
