"""Sums by unsorted ids: the gradient of a gather, and a fused sum of groups."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import tensor

import serrate as sr

pytestmark = [pytest.mark.kernels, pytest.mark.every_case]

INF, NAN = math.inf, math.nan


@sr.fuse
def grouped_sum(x, ids, count):
    return sr.sum(sr.group_by(ids, count).group(x), axis=1)


def gather_gradient(x, ids, like):
    return sr.grad(lambda table: sr.sum(table[ids] * x))(like)


fused_gradient = sr.fuse(gather_gradient)


def sums_on(device, x, ids, count, dtype="float32"):
    return grouped_sum(tensor(x, device, dtype), tensor(ids, device, "int64"), count).numpy()


def added(x, ids, count):
    sums = np.zeros((count, *x.shape[ids.ndim :]), np.float64 if x.dtype.kind == "f" else x.dtype)
    np.add.at(sums, ids, x)
    return sums


@pytest.mark.parametrize(
    ("rows", "count"), [(0, 0), (0, 3), (1, 1), (9000, 7), (9000, 5000), (50, 200_000)]
)
def test_each_sum_is_rounded_once(device, rows, count):
    random = np.random.default_rng(rows + count)
    ids = random.integers(0, max(count, 1), rows)
    ids[::3] = ids[:1]
    # Each id has a scale of its own, from subnormal up, and float64 holds its sum exactly.
    sizes = random.integers(-(2**20), 2**20, rows) * 2.0 ** random.integers(0, 16, rows)
    x = (sizes * 2.0 ** (ids * 37 % 220 - 149)).astype(np.float32)
    assert_array_equal(sums_on(device, x, ids, count), added(x, ids, count).astype(np.float32))


def test_a_long_sum_does_not_drift(device):
    rows = 2_000_000
    x, ids = np.full(rows, 0.1, np.float32), np.ones(rows, np.int64)
    assert_allclose(sums_on(device, x, ids, 2), [0, rows * float(x[0])], rtol=1e-7)


def test_a_long_float64_sum_does_not_drift():
    x = np.full(1_000_000, 0.1)
    assert sums_on("cpu", x, np.zeros(len(x), np.int64), 1, "float64") == [math.fsum(x)]
    assert sums_on("cpu", [1, INF, 1], [0, 0, 0], 1, "float64") == [INF]


def test_special_values_stay_in_their_own_sum(device):
    groups = [[INF, 1], [-INF, -INF], [INF, -INF], [2, NAN], [3e38, 3e38], [3e38, -3e38, 2e38]]
    groups += [[1e-45, 1e-45], [2**40, 1, -(2**40)], [1, 2**-24, 2**-50], [-1, 1], []]
    expected = [INF, -INF, NAN, NAN, INF, 2e38, 3e-45, 1, 1 + 2**-23, 0, 0]
    ids = np.repeat(np.arange(len(groups)), [len(each) for each in groups])
    sums = sums_on(device, np.concatenate(groups), ids, len(groups))
    assert_array_equal(sums, np.float32(expected))


def test_a_sum_does_not_depend_on_the_other_ids(device):
    random = np.random.default_rng(0)
    x = (random.normal(size=6000) * 10.0 ** random.integers(-12, 12, 6000)).astype(np.float32)
    ids = random.integers(0, 3, len(x))
    alone = sums_on(device, x[ids == 1], ids[ids == 1], 100_000)
    assert alone[1] == sums_on(device, x, ids, 3)[1]


def test_integers_are_summed_in_64_bits(device):
    random = np.random.default_rng(1)
    x, ids = random.integers(-(2**62), 2**62, 9000), random.integers(0, 3000, 9000)
    assert_array_equal(sums_on(device, x, ids, 3000, "int64"), added(x, ids, 3000))


@pytest.mark.parametrize("trailing", [(), (3,)])
def test_one_recipe_serves_dense_and_sparse_ids(device, trailing):
    random = np.random.default_rng(2)
    for rows, count in [(20, 3000), (300, 10), (2, 9), (0, 50)]:
        ids = random.integers(-count, count, rows)
        ids[::2] = ids[:1]
        x = random.integers(-9, 9, (rows, *trailing)).astype(np.float32)
        like = sr.zeros((count, *trailing), device=device)
        for gradient in (gather_gradient, fused_gradient):
            sums = gradient(tensor(x, device), tensor(ids, device, "int64"), like)
            assert_array_equal(sums.numpy(), added(x, ids, count))


@pytest.mark.parametrize(("bad", "count"), [(3, 3), (-1, 3), (2**40, 3), (0, 0)])
def test_a_bad_id_raises(device, bad, count):
    with pytest.raises(IndexError, match=rf"group_by: ids must be in \[0, {count}\), got {bad}"):
        sums_on(device, [1, 2], [0, bad], count)
        sr.synchronize(device)
    assert_array_equal(sums_on(device, [1, 2], [2, 2], 3), [0, 0, 3])


def test_the_rows_must_match_the_ids(device):
    sums_on(device, [1, 2], [0, 1], 2)
    with pytest.raises(ValueError, match="a row for each of 2 ids"):
        sums_on(device, [1, 2, 3], [0, 1], 2)


@pytest.mark.parametrize("count", [1, 2048, 2049, 300_000])
def test_groups_keep_their_order_in_every_number_of_buckets(count):
    ids = np.random.default_rng(count).integers(0, count, 100_000)
    grouped = sr.group_by(ids, count).group(sr.arange(len(ids)))
    assert_array_equal(grouped.values.numpy(), np.argsort(ids, kind="stable"))
    assert_array_equal(grouped.segments.lengths.numpy(), np.bincount(ids, minlength=count))
