"""The oracle's arrays: their dtypes, rounding, broadcasting and segments."""

import dataclasses
import math

import numpy as np
from support import DTYPES, EPSILON, FLOATS, INF, SIGNED, UNSIGNED, split

HALVES = ("float16", "bfloat16")
LARGEST = {"float16": 65504.0, "bfloat16": 2.0**128 - 2.0**120, "float32": 2.0**128 - 2.0**104}
LARGEST["float64"] = np.finfo(np.float64).max
SMALLEST = {"float16": 2.0**-24, "bfloat16": 2.0**-133, "float32": 2.0**-149, "float64": 5e-324}

# What the oracle raises, itself or through NumPy, for a call that serrate must refuse.
REFUSALS = (ValueError, IndexError)


class TooLarge(Exception):
    """A valid call, whose result would take too long to check."""


def require(condition):
    if not condition:
        raise ValueError("the operands do not fit")


def limit(*sizes):
    if math.prod(sizes) > 300_000:
        raise TooLarge


@dataclasses.dataclass(eq=False)
class Array:
    """A Tensor, or with `levels` a Ragged, whose `data` is then its flat values.

    Floats of every dtype are held in float64. An op leaves its result unrounded.
    """

    data: np.ndarray
    dtype: str
    levels: tuple = ()  # The lengths of each ragged axis, outermost first.
    # How far off a result may be before it is rounded. With None even a zero's sign must be right,
    # and with infinity anything is.
    error: np.ndarray | float | None = None
    # While a slope is measured, the data before it was moved. Choices that jump go by this.
    anchor: np.ndarray | None = None

    def __post_init__(self):
        self.is_float, self.depth = self.dtype in FLOATS, len(self.levels)
        self.is_ragged = self.depth > 0
        self.data = np.asarray(self.data, np.float64 if self.is_float else self.dtype)
        limit(self.data.size)

    @property
    def ndim(self):
        return self.data.ndim + self.depth

    @property
    def shape(self):
        return tuple(None if isinstance(size, np.ndarray) else size for size in self.form)

    @property
    def form(self):
        """The shape, with the lengths in place of each None."""
        shape = self.data.shape
        return (len(self.lengths), *self.levels, *shape[1:]) if self.is_ragged else shape

    @property
    def lengths(self):
        return self.levels[0]

    @property
    def values(self):
        return dataclasses.replace(self, levels=self.levels[1:])

    @property
    def parts(self):
        require(self.depth == 1)
        return split(self.data, self.lengths.tolist())

    def holding(self, data):
        return Array(data, self.dtype, self.levels)

    def anchored(self):
        return self if self.anchor is None else self.holding(self.anchor)


def batch_of(parts, like):
    lengths = np.array([len(part) for part in parts], np.int64)
    return Array(np.concatenate([like.data[:0], *parts]), like.dtype, (lengths,))


def rounded(data, dtype):
    """The nearest numbers of a float dtype, with one rounding."""
    if dtype != "bfloat16":
        return np.asarray(data).astype(dtype).astype(np.float64)
    spacing = np.ldexp(1.0, np.maximum(np.frexp(data)[1] - 8, -133))
    nearest = np.rint(data / spacing) * spacing
    return np.where(np.abs(nearest) > LARGEST[dtype], np.copysign(INF, data), nearest)


def accumulator(dtype):
    return "float32" if dtype in HALVES else dtype


def real(dtype):
    return dtype if dtype in FLOATS else "float32"


def roundings(count, size, dtype):
    """The error of `count` roundings in the accumulator, of numbers of that size."""
    dtype = accumulator(dtype)
    return count * (EPSILON[dtype] * np.abs(size) + SMALLEST[dtype])


def sum_error(count, size, dtype):
    """Of `count` terms whose magnitudes add up to `size`. Sums are promised to 1e-5, or 84 eps."""
    error = roundings(np.minimum(count + 2, 84), size, dtype)
    return np.where(size < LARGEST[accumulator(dtype)] / 2, error, INF)


def magnitude(data):
    """Without what is not finite, which makes a result exactly infinite or NaN."""
    return np.where(np.isfinite(data), np.abs(data), 0)


def _promoted_pair(a, b):
    if {a, b} == set(HALVES):
        return "float32"
    if a in SIGNED + UNSIGNED and b in SIGNED + UNSIGNED:
        return np.promote_types(a, b).name
    return max(a, b, key=DTYPES.index)


def promoted(*operands):
    dtype = "bool"
    for x in operands:
        if isinstance(x, Array):
            dtype = _promoted_pair(dtype, x.dtype)
    if any(type(x) is float for x in operands):
        return real(dtype)
    return "int64" if dtype == "bool" and any(type(x) is int for x in operands) else dtype


def wrapped(integers, dtype):
    """Python's ints in an integer or bool dtype."""
    integers = np.asarray(integers, object)
    if dtype == "bool":
        return integers.astype(bool)
    return np.asarray(integers % 2**64, object).astype(np.uint64).astype(dtype)


def _truncated(data, dtype):
    limits = np.iinfo(dtype if np.dtype(dtype).itemsize >= 4 else "int32")
    whole = np.frompyfunc(lambda x: int(max(min(x, limits.max), limits.min)), 1, 1)
    return wrapped(whole(np.where(np.isnan(data), 0, data)), dtype)


def cast(x, dtype):
    """An array or a number in `dtype`."""
    if not isinstance(x, Array):
        return Array(rounded(float(x), dtype) if dtype in FLOATS else x, dtype)
    if x.dtype == dtype:
        return x
    if dtype not in FLOATS:
        truncates = x.is_float and dtype != "bool"
        data = _truncated(x.data, dtype) if truncates else x.data.astype(dtype)
    elif not x.is_float:
        data = rounded(x.data.astype(accumulator(dtype)).astype(np.float64), dtype)
    elif _promoted_pair(x.dtype, dtype) == dtype:
        return Array(x.data, dtype, x.levels, anchor=x.anchor)
    elif x.anchor is None:
        data = rounded(x.data, dtype)
    else:  # Rounding has the slope 1.
        data = rounded(x.anchor, dtype) + (x.data - x.anchor)
    return Array(data, dtype, x.levels)


def deepest(arrays):
    return max((x for x in arrays if isinstance(x, Array)), key=lambda x: x.depth)


def agree(levels, others):
    """Whether the ragged axes that both have are equal."""
    return all(map(np.array_equal, levels, others))


def merged(levels):
    """The rows in each segment of the first level."""
    lengths = levels[-1]
    for outer in levels[-2::-1]:
        lengths = np.array([part.sum() for part in split(lengths, outer.tolist())], np.int64)
    return lengths


def repeated(x, levels, rank):
    """The data of `x` in a batch of that rank: a row for each of those levels', or one for all."""
    require(x.depth <= len(levels) and agree(x.levels, levels))
    require(x.ndim == rank if x.is_ragged else x.ndim <= rank)
    data = x.data.reshape((1,) * (rank - x.ndim) + x.data.shape)
    for_all = not x.is_ragged and len(data) == 1
    require(x.is_ragged or for_all or len(data) == len(levels[0]))
    for lengths in levels[x.depth :]:
        require(data.shape[1] == 1)
        data = data[:, 0] if for_all else np.repeat(data[:, 0], lengths, axis=0)
    return data


def rows_for(x, batch):
    return repeated(x, batch.levels, batch.ndim)


def broadcast(*arrays):
    """Their data in one shape, and its levels."""
    batch = deepest(arrays)
    data = [rows_for(x, batch) if batch.is_ragged else x.data for x in arrays]
    data = np.broadcast_arrays(*data) if len(data) > 1 else data
    limit(data[0].size)
    return data, batch.levels


def stretched(x, like):
    """The data of `x`, broadcast to that of `like`."""
    require(like.is_ragged or not x.is_ragged)
    return np.broadcast_to(rows_for(x, like) if like.is_ragged else x.data, like.data.shape)


def axes_of(axis, rank):
    listed = range(rank) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    require(all(-rank <= each < rank for each in listed))
    return tuple(each % rank for each in listed)


def along(function, x, axes, *operands):
    """Applies a function of dense arrays to each segment, as a batch of one.

    The operands have the rows of `x`. It gives the function's tuple of results, and their levels,
    in which a run of ragged axes has become one.
    """
    require(all(axis + 1 in axes for axis in axes if axis < x.depth))
    if not x.is_ragged:
        return function(*operands), ()

    def on_rows(rows):
        return [each[(0,) * x.depth] for each in function(*(a[(None,) * x.depth] for a in rows))]

    if x.depth not in axes:
        return on_rows(operands), x.levels
    outer = x.levels[: max(min(axes) - 1, 0)]
    lengths = [len(x.data)] if 0 in axes else merged(x.levels[len(outer) :]).tolist()
    segments = zip(*(split(each, lengths or [0]) for each in operands), strict=True)
    results = [on_rows(segment) for segment in segments]
    joined = [np.concatenate(each) for each in zip(*results, strict=True)]
    new = np.array([len(each[0]) for each in results[: len(lengths)]], np.int64)
    return [each[: new.sum()] for each in joined], (*outer, new)
