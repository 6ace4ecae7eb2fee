"""Reductions over a dense last axis, which have a kernel of their own on GPUs with warps."""

import numpy as np
import pytest
from support import assert_near, assert_same, bits, cases, draw, tensor, view

import serrate as sr

pytestmark = pytest.mark.kernels

# Every size of strip, lengths that fill their class or barely reach it, and several chunks.
LENGTHS = [33, 64, 72, 130, 260, 384, 1000, 1537, 2048, 2049, 5120]
COUNT = 37  # Leaves part of a warp idle.


@sr.fuse
def centered(x):
    deviations = x - sr.mean(x, axis=1, keepdims=True)
    return deviations, sr.sum(deviations * deviations, axis=1)


def as_ragged(x):
    return sr.Ragged.from_lengths(sr.reshape(x, (-1,)), [x.shape[1]] * x.shape[0])


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_a_row_has_the_bits_of_a_ragged_segment(accelerator, dtype):
    for (length,) in cases(accelerator, len(LENGTHS), LENGTHS):
        values = draw((COUNT, length), dtype)
        exact = values - values.mean(1, np.float64, keepdims=True)
        for layout in ("contiguous", "offset"):
            x = view(values, layout, accelerator, dtype)
            deviations, squares = centered(x)
            assert_near(deviations, exact, length)
            assert_near(squares, (exact**2).sum(1), length)
            assert [bits(deviations), bits(squares)] == [*map(bits, centered(as_ragged(x)))], length


def test_a_softmax_has_the_bits_of_a_ragged_one(accelerator):
    for (length,) in cases(accelerator, 4, [197, 512, 2100, 16384]):
        values = draw((COUNT, length))
        weights = np.exp(values.astype(np.float64))
        x = tensor(values, accelerator)
        assert_near(sr.softmax(x, axis=1), weights / weights.sum(1, keepdims=True), length)
        assert bits(sr.softmax(x, axis=1)) == bits(sr.softmax(as_ragged(x), axis=1)), length


def test_rows_beyond_the_end_reach_no_reducer(accelerator):
    @sr.fuse
    def extremes(x):
        product = sr.prod(sr.astype(x, sr.float32), axis=1)
        return sr.max(x, axis=1), sr.argmax(x, axis=1), product, x + x

    for dtype, length in cases(accelerator, 6, ["int8", "float32"], [40, 67, 258]):
        values = np.full((COUNT, length), -1, dtype)
        values[:, :5] = -2
        results = extremes(tensor(values, accelerator))
        expected = values.max(1), values.argmax(1), values.prod(1), values + values
        for result, oracle in zip(results, expected, strict=True):
            assert_same(result, oracle, (dtype, length))


def test_a_norm_of_gathered_rows_with_shared_operands(accelerator):
    @sr.fuse
    def embed(table, ids, residual, weight, bias):
        return sr.layer_norm(table[ids] + bias + residual, weight, bias)

    for dtype, length in cases(accelerator, 6, ["float16", "float32"], [100, 384, 2500]):
        table, residual = draw((9, length), dtype), draw((COUNT, length), dtype)
        weight, bias = draw((2, length), dtype)
        ids = np.arange(COUNT) * 5 % 9
        x = table[ids].astype(np.float64) + bias + residual
        exact = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        result = embed(
            *(tensor(each, accelerator) for each in (table, ids, residual, weight, bias))
        )
        assert_near(result, exact * weight + bias, (dtype, length))
