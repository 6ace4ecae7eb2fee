"""Ops on each line along one axis: scans, shifts and sorts."""

import functools

import numpy as np
from support import INF
from support.oracles import result_dtype

from .arrays import (
    LARGEST,
    Array,
    accumulator,
    along,
    axes_of,
    cast,
    magnitude,
    promoted,
    real,
    require,
    roundings,
    stretched,
    sum_error,
)
from .reductions import product_error


def on_lines(function, x, axis, *others, reverse=False):
    """`function` works along the last axis, and gives a tuple."""
    require(axis is not None or x.ndim == 1)
    (axis,) = axes_of(axis or 0, x.ndim)
    step = -1 if reverse else 1

    def on_dense(*operands):
        results = function(*(each.swapaxes(axis, -1)[..., ::step] for each in operands))
        return [each[..., ::step].swapaxes(axis, -1) for each in results]

    return along(on_dense, x, (axis,), x.data, *others)


def _counts(line):
    return np.arange(1, line.shape[-1] + 1)


def _running_error(count, size, dtype):
    """The CPU adds row after row in float64, which for that dtype is no wider than its terms."""
    error = sum_error(count, size, dtype)
    return np.maximum(error, roundings(count / 2, size, dtype)) if dtype == "float64" else error


def _cumulative(name, x, axis=None, dtype=None, include_initial=False, reverse=False):
    x = cast(x, dtype or result_dtype(name, x.dtype))
    operation = np.add if name == "sum" else np.multiply

    def accumulate(line):
        return operation.accumulate(line, -1, np.longdouble if x.is_float else x.dtype)

    def scan(line):
        if include_initial:
            first = np.full((*line.shape[:-1], 1), operation.identity, line.dtype)
            line = np.concatenate([first, line], -1)
        if not x.is_float:
            error = np.zeros(line.shape)
        elif name == "sum":
            error = _running_error(_counts(line), accumulate(magnitude(line)), x.dtype)
        else:
            error = product_error(accumulate, line, _counts(line), x.dtype)
        return accumulate(line), error.astype(np.float64)

    (result, error), levels = on_lines(scan, x, axis, reverse=reverse)
    return Array(result, x.dtype, levels, error)


def logcumsumexp(x, axis=None, reverse=False):
    x = cast(x, real(x.dtype))

    def scan(line):
        result = np.logaddexp.accumulate(line.astype(np.longdouble), -1).astype(np.float64)
        error = _running_error(_counts(line) + 16, 1, x.dtype)
        return result, error + roundings(4, magnitude(result), x.dtype)

    (result, error), levels = on_lines(scan, x, axis, reverse=reverse)
    return Array(result, x.dtype, levels, error)


def linear_scan(x, decay, axis=None, reverse=False):
    dtype = real(promoted(x, decay))
    x, decay = cast(x, dtype), cast(decay, accumulator(dtype))
    largest = LARGEST[accumulator(dtype)] / 2

    def scan(line, factor):
        # Beside the result: its size, the largest product of decays, and whether one vanishes.
        state = np.stack([line, magnitude(line) + roundings(1, 0, "float32"), np.ones(line.shape)])
        state = np.moveaxis(state, -1, 0).astype(np.longdouble)
        factors = np.moveaxis(np.stack([factor, magnitude(factor), magnitude(factor)]), -1, 0)
        for t in range(1, len(state)):
            state[t] += factors[t] * state[t - 1]
        result, size, growth = np.moveaxis(state, 0, -1).astype(np.float64)
        # A product of decays that is out of range may turn an infinity into NaN.
        lost = np.logical_or.accumulate(
            np.isinf(result) | ~(np.maximum(size, growth) < largest), -1
        )
        lost &= _counts(line) > 2
        error = roundings(_counts(line) + 1, size, dtype)
        return result, np.where(lost | ~(size < largest), INF, error)

    (result, error), levels = on_lines(scan, x, axis, stretched(decay, x), reverse=reverse)
    return Array(result, dtype, levels, error)


def _over_windows(operation, line, size):
    """Joins runs of 1, 2, 4, ... elements, one for each bit of `size`."""
    size = min(size, line.shape[-1])

    def joined(later, earlier, distance):
        tail = operation(later[..., distance:], earlier[..., : line.shape[-1] - distance])
        return np.concatenate([later[..., :distance], tail], -1)

    result, taken, run, length = line, 1, line, 1
    while taken < size:
        if (size - 1) & length:
            result, taken = joined(result, run, taken), taken + length
        run, length = joined(run, run, length), 2 * length
    return result


def rolling(x, size, op, axis=None, reverse=False):
    x = cast(x, result_dtype(op, x.dtype))
    operation = {"max": np.maximum, "min": np.minimum}.get(op, np.add)

    def reduce(line):
        if operation is not np.add or not x.is_float:
            return _over_windows(operation, line, size), np.zeros(line.shape)
        count = np.minimum(_counts(line), size)
        total = _over_windows(np.add, line.astype(np.longdouble), size)
        error = _running_error(count, _over_windows(np.add, magnitude(line), size), x.dtype)
        return (
            (total, error)
            if op == "sum"
            else (total / count, error / count + roundings(1, 0, x.dtype))
        )

    (result, error), levels = on_lines(reduce, x, axis, reverse=reverse)
    return Array(result, x.dtype, levels, error)


def shift(x, n, axis=None, fill=0):
    def move(line):
        source = np.arange(line.shape[-1]) - n
        exists = (source >= 0) & (source < line.shape[-1])
        return [np.where(exists, line[..., source * exists], cast(fill, x.dtype).data)]

    return x.holding(on_lines(move, x, axis)[0][0])


def _ordered(x, axis, descending, k=None):
    def order(line, key):
        if descending:
            indices = key.shape[-1] - 1 - np.argsort(key[..., ::-1], -1, kind="stable")[..., ::-1]
        else:
            indices = np.argsort(key, -1, kind="stable")
        return np.take_along_axis(line, indices[..., :k], -1), indices[..., :k]

    (values, indices), levels = on_lines(order, x, axis, x.anchored().data)
    return Array(values, x.dtype, levels), Array(indices, "int64", levels)


def rank(x, axis=-1, descending=False, ties="average"):
    def ranks(line):
        distinct, codes = np.unique(line, return_inverse=True)
        codes = len(distinct) - 1 - codes if descending else codes
        counts = np.bincount(codes, minlength=len(distinct))
        highest = np.cumsum(counts)[codes]
        return {
            "average": highest - (counts[codes] - 1) / 2,
            "min": highest - counts[codes] + 1,
            "dense": codes + 1,
            "ordinal": np.argsort(np.argsort(codes, kind="stable")) + 1,
        }[ties]

    def of_lines(lines):
        result = np.zeros(lines.shape, dtype)
        for index in np.ndindex(lines.shape[:-1]):
            result[index] = ranks(lines[index])
        return [result]

    dtype = "float64" if ties == "average" else "int64"
    (result,), levels = on_lines(of_lines, x.anchored(), axis)
    return Array(result, dtype, levels)


FUNCTIONS = {
    "cumulative_sum": functools.partial(_cumulative, "sum"),
    "cumulative_prod": functools.partial(_cumulative, "prod"),
    "cumulative_max": functools.partial(rolling, size=2**62, op="max"),
    "cumulative_min": functools.partial(rolling, size=2**62, op="min"),
    "rolling": rolling,
    "logcumsumexp": logcumsumexp,
    "linear_scan": linear_scan,
    "shift": shift,
    "sort": lambda x, axis=-1, descending=False: _ordered(x, axis, descending)[0],
    "argsort": lambda x, axis=-1, descending=False: _ordered(x, axis, descending)[1],
    "rank": rank,
    "top_k": lambda x, k, axis=-1, largest=True: _ordered(x, axis, largest, k),
}
