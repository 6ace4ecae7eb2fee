"""A step walks a Tensor's axes in the order of memory, which shows only in its speed."""

import itertools

import numpy as np
import pytest
from support import assert_same, cases, small_integers, tensor

import serrate as sr

pytestmark = pytest.mark.kernels

ORDERS = list(itertools.permutations(range(3)))[1:]
SHAPES = [(5, 6, 7), (5, 1, 7), (1, 6, 7), (5, 6, 1)]


def permuted(shape, order, device, seed=0):
    values = small_integers(*shape, seed=seed).astype(np.float32)
    return sr.permute_dims(tensor(values, device), order), values.transpose(order)


def test_reductions_along_any_axes(device):
    axes = [None, 0, 1, 2, (0, 1), (0, 2), (1, 2)]
    for shape, order, axis, keepdims in cases(device, 2, SHAPES, ORDERS, axes, (False, True)):
        x, values = permuted(shape, order, device)
        assert_same(sr.sum(x, axis, keepdims=keepdims), values.sum(axis, keepdims=keepdims))


def test_positions_and_ties_keep_the_order_of_the_axes(device):
    for shape, order, axis in cases(device, 1, SHAPES, ORDERS, (0, 1, 2)):
        x, values = permuted(shape, order, device)
        assert_same(sr.argmax(x), values.argmax())
        assert_same(sr.argmin(x, axis), values.argmin(axis))
        assert_same(sr.cumulative_sum(x[::-1], axis), values[::-1].cumsum(axis))
        assert_same(sr.tril(x), np.tril(values))


def test_a_product_overflows_only_as_a_loop_over_the_view_would(device):
    values = np.array([[2.0**100] * 2, [2.0**-100] * 2], np.float32)
    assert sr.prod(tensor(values, device).T).item() == 1


def test_a_step_with_operands_and_results_of_every_extent(device):
    def step(xp, x, y, row, offset, axis):
        peak = xp.max(x * row + y, axis=axis, keepdims=True)
        return peak, x - peak, xp.sum(x - peak, axis=axis) + offset

    fused = sr.fuse(lambda *operands: step(sr, *operands))
    for order, agrees, axis in cases(device, 1, ORDERS, (True, False), (0, 1, 2, (0, 2))):
        x, a = permuted(SHAPES[0], order, device)
        y, b = permuted(SHAPES[0], order, device, seed=1)
        y = y if agrees else sr.asarray(y, copy=True)
        small = a[0, 0].copy(), a.min(axis).copy()
        results = fused(x, y, *(tensor(each, device) for each in small), axis)
        for result, expected in zip(results, step(np, a, b, *small, axis), strict=True):
            assert_same(result, expected)


def test_results_are_laid_out_like_their_operands_and_copies_row_major():
    x = sr.ones((3, 4)).T
    assert np.asarray(x * x + x[0]).flags.f_contiguous
    assert np.asarray(x + sr.ones((4, 3))).flags.c_contiguous
    assert np.asarray(sr.asarray(x, copy=True)).flags.c_contiguous


def test_a_transposed_tensor_is_not_copied(device):
    x = sr.ones((512, 512), device=device).T
    sr.reset_peak(device)
    before = sr.stats(device).bytes_in_use
    assert sr.sum(x).item() == x.size
    assert sr.stats(device).bytes_peak - before < x.size


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "int64"])
def test_slices_whose_rows_come_in_runs(device, dtype):
    values = small_integers(5, 70, 90).astype(dtype)
    whole = tensor(values, device)
    keys = [np.s_[..., :-1], np.s_[:, 1:], np.s_[::-2, 3:, 40:], np.s_[:, ::3, ::-2], np.s_[:, :9]]
    for key, axis in cases(device, 1, keys, [None, 0, 1, 2, (0, 1), (1, 2)]):
        x, part = whole[key], values[key]
        assert_same(sr.max(x, axis), part.max(axis))
        assert_same(sr.sum(x, axis, dtype=sr.float32), part.sum(axis, np.float32))
        if not isinstance(axis, tuple):
            assert_same(sr.argmin(x, axis), part.argmin(axis))
        if isinstance(axis, int):
            expected = np.flip(np.maximum.accumulate(np.flip(part, axis), axis), axis)
            assert_same(sr.cumulative_max(x, axis=axis, reverse=True), expected)
