# cython: language_level=3, boundscheck=False, wraparound=False
"""The loops over Python lists of numbers."""

cimport cython
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cpython.long cimport PyLong_AsDouble, PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t

import numpy as np

cdef extern from "Python.h":
    Py_ssize_t PySequence_Fast_GET_SIZE(object sequence)
    void* PySequence_Fast_GET_ITEM(object sequence, Py_ssize_t index)

cdef extern from "core/float32.hpp" namespace "serrate::detail":
    bint is_lossy_in_float32(double number) noexcept
    bint is_lossy_integer(uint64_t size) noexcept

cdef enum:
    MAX_RANK = 32

cdef enum Kind:
    NOTHING
    BOOLS
    INTS
    FLOATS


cdef inline bint is_sequence(object item) noexcept:
    return type(item) is list or type(item) is tuple


def first_lossy(const int64_t[::1] integers):
    """The first integer that float32 would ruin, or None."""
    cdef Py_ssize_t index
    cdef uint64_t bits
    for index in range(integers.shape[0]):
        bits = integers[index]
        if is_lossy_integer(-bits if integers[index] < 0 else bits):
            return integers[index]
    return None


@cython.final
cdef class Reader:
    """Gathers numbers into 8-byte elements: int64 until one does not fit, and float64 from then."""

    cdef str op
    cdef object buffer
    cdef int64_t* ints
    cdef Py_ssize_t count, capacity
    cdef Kind kind
    cdef bint has_floats
    cdef object lossy  # Among floats, the first number that is lossy in float32.
    cdef Py_ssize_t[MAX_RANK] sizes
    cdef int rank  # How many of the sizes are known.
    cdef bint has_leaves  # Whether numbers were seen, which makes the rank final.

    def __cinit__(self, str op, Py_ssize_t expected):
        self.op = op
        self.buffer = np.empty(0, np.int64)
        self.grow(max(expected, 16))

    cdef int grow(self, Py_ssize_t capacity) except -1:
        larger = np.empty(capacity, np.int64)
        larger[: self.count] = self.buffer[: self.count]
        cdef int64_t[::1] view = larger
        self.buffer, self.ints, self.capacity = larger, &view[0], capacity
        return 0

    cdef int switch_to_floats(self) except -1:
        if self.count:
            buffer = self.buffer[: self.count]
            self.lossy = first_lossy(buffer)
            buffer.view(np.float64)[:] = buffer.astype(np.float64)
        self.kind = FLOATS
        return 0

    cdef int read_integer_as_float(self, object item) except -1:
        cdef double number = PyLong_AsDouble(item)
        cdef bint is_lossy = is_lossy_in_float32(number)
        (<double*>self.ints)[self.count] = number
        if 2.0**53 <= fabs(number) <= 2.0**64:  # The double may have rounded it already.
            is_lossy = is_lossy or (item != <object>number and item.bit_length() <= 64)
        if is_lossy and self.lossy is None:
            self.lossy = item
        return 0

    cdef int uneven(self, str found) except -1:
        advice = " For lists of different lengths, use ragged()." if self.op == "asarray" else ""
        shape = tuple([self.sizes[axis] for axis in range(self.rank)])
        raise ValueError(f"{self.op}: {found} does not fit the shape {shape} so far.{advice}")

    cdef bint read_number(self, object item) except -1:
        cdef int overflow = 0
        if self.count == self.capacity:
            self.grow(2 * self.capacity)
        if PyFloat_CheckExact(item):
            if self.kind != FLOATS:
                self.switch_to_floats()
            (<double*>self.ints)[self.count] = PyFloat_AS_DOUBLE(item)
            self.has_floats = True
            if is_lossy_in_float32(PyFloat_AS_DOUBLE(item)) and self.lossy is None:
                self.lossy = item
        elif not (PyLong_CheckExact(item) or item is True or item is False):
            return False
        elif self.kind == FLOATS:
            self.read_integer_as_float(item)
        else:
            self.ints[self.count] = PyLong_AsLongLongAndOverflow(item, &overflow)
            if overflow:
                self.switch_to_floats()
                return self.read_number(item)
            self.kind = max(self.kind, INTS if PyLong_CheckExact(item) else BOOLS)
        self.count += 1
        return True

    cdef bint read_items(self, object items, int depth) except -1:
        """Whether all were Python numbers or lists of them."""
        cdef Py_ssize_t index = 0
        while index < PySequence_Fast_GET_SIZE(items):
            if not self.read(<object>PySequence_Fast_GET_ITEM(items, index), depth):
                return False
            index += 1
        return True

    cdef inline bint read(self, object item, int depth) except -1:
        if not is_sequence(item):
            if not self.read_number(item):
                return False
            if depth != self.rank:
                self.uneven(f"the number {item}")
            self.has_leaves = True
            return True
        if depth == self.rank and not self.has_leaves:
            if depth == MAX_RANK:
                raise ValueError(f"{self.op}: lists can nest at most {MAX_RANK} deep.")
            self.sizes[depth] = len(item)
            self.rank += 1
        if depth == self.rank or self.sizes[depth] != len(item):
            self.uneven(f"a list of {len(item)}")
        return self.read_items(item, depth + 1)

    cdef object finish(self, tuple leading):
        buffer = self.buffer[: self.count]
        if self.kind == BOOLS:
            buffer = buffer.astype(bool)
        elif self.kind != INTS:
            buffer = buffer.view(np.float64)
        shape = leading + tuple([self.sizes[axis] for axis in range(self.rank)])
        return buffer.reshape(shape), self.has_floats, self.lossy


def read_nested(str op, object nested):
    """A number or nested lists, or None if they hold more than Python's numbers.

    It gives a bool, int64 or float64 array, whether any number was a float, and for float64 the
    first number that float32 would ruin, if any.
    """
    cdef Reader reader = Reader(op, len(nested) if is_sequence(nested) else 1)
    return reader.finish(()) if reader.read(nested, 0) else None


def read_segments(list segments):
    """The rows, as from read_nested, and the lengths; None unless all are lists of numbers."""
    lengths = np.empty(len(segments), np.int64)
    cdef int64_t[::1] view = lengths
    cdef Py_ssize_t index, total = 0
    for index in range(view.shape[0]):
        if not is_sequence(segments[index]):
            return None
        view[index] = len(segments[index])
        total += view[index]
    cdef Reader reader = Reader("ragged", total)
    for segment in segments:
        if not reader.read_items(segment, 0):
            return None
    return reader.finish((total,)), lengths


def split_list(list rows, const int64_t[::1] offsets):
    """The runs of rows between offsets."""
    cdef Py_ssize_t index
    return [rows[offsets[index] : offsets[index + 1]] for index in range(offsets.shape[0] - 1)]
