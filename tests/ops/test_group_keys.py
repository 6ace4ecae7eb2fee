"""group_by on any integer keys, and bincount, against NumPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import tensor

import serrate as sr

pytestmark = pytest.mark.kernels

FREE_SLOT = 0xA5A5A5A5A5A5A5A5  # The hash table's mark, which must work as a key too.


def check_groups(keys, device):
    by = sr.group_by(tensor(keys, device))
    distinct, counts = np.unique(keys, return_counts=True)
    assert_array_equal(by.keys.numpy(), distinct, strict=True)
    assert_array_equal(by.segments.lengths.numpy(), counts)
    rows = by.group(sr.arange(len(keys), device=device))
    assert_array_equal(rows.values.numpy(), np.argsort(keys, kind="stable"))


@pytest.mark.parametrize("dtype", ["int64", "uint64", "int32", "uint32", "int16", "uint8"])
def test_any_integers_are_keys(device, dtype):
    limits, rng = np.iinfo(dtype), np.random.default_rng(1)
    special = np.array([limits.min, limits.max, 0, np.uint64(FREE_SLOT).astype(dtype)], dtype)
    pool = np.concatenate([special, rng.integers(limits.min, limits.max, 40, dtype)])
    for size in (500, 1, 0):
        check_groups(rng.choice(pool, size), device)


@pytest.mark.parametrize("count", [1, 2048, 2049, 30_000, 10**9])
def test_the_table_grows_on_several_threads(count):
    keys = np.random.default_rng(count).integers(0, count, 150_000) * 2**32 - 2**40
    check_groups(keys, "cpu")
    check_groups(np.sort(keys), "cpu")


@pytest.mark.parametrize(("dtype", "size"), [("float64", 1_100_001), ("int32", 2_200_003)])
def test_a_long_vector_is_grouped_a_window_at_a_time(dtype, size):
    rng = np.random.default_rng(size)
    ids, x = rng.integers(1, 90, size), rng.integers(0, 2**15, size).astype(dtype)
    ids[size // 3 : size // 2] = 95  # Some groups are empty, and some miss whole windows.
    groups = sr.group_by(ids, 100).group(sr.asarray(x))
    assert_array_equal(groups.values.numpy(), x[np.argsort(ids.astype("uint8"), kind="stable")])


def test_keys_that_all_collide_are_sorted_instead():
    inverse = np.uint64(pow(0x9E3779B97F4A7C15, -1, 2**64))
    mixed = np.arange(100_000, dtype=np.uint64) * inverse  # Their hashes will be 0, 1, 2, ...
    check_groups((mixed ^ (mixed >> np.uint64(32))) * inverse, "cpu")


def test_one_recipe_sums_by_any_number_of_keys(device):
    @sr.fuse
    def summarize(keys, x):
        by = sr.group_by(keys)
        sums = sr.sum(by.group(x), axis=1)
        return by.keys, sums, sums + sr.max(by.group(x), axis=1) * by.keys.astype(x.dtype)

    for count in (1, 7, 300, 1):
        rng = np.random.default_rng(count)
        keys, x = rng.integers(0, count, 400) * 3 - 50, rng.integers(-9, 9, 400).astype("float32")
        distinct, sums, mixed = summarize(tensor(keys.repeat(2), device)[::2], tensor(x, device))
        groups = {key: x[keys == key] for key in np.unique(keys)}
        assert distinct.tolist() == list(groups)
        assert sums.tolist() == [each.sum() for each in groups.values()]
        assert mixed.tolist() == [each.sum() + each.max() * key for key, each in groups.items()]
    assert summarize.cache_info().misses == 1


@pytest.mark.parametrize("count", [None, 10])
def test_a_fused_sum_with_its_keys_sorts_no_rows(count):
    def sums(keys, x):
        by = sr.group_by(keys, count)
        return by.keys, sr.sum(by.group(x), axis=1)

    keys, x, fused = sr.asarray([9, 2, 9]), sr.asarray([1.0, 2.0, 4.0]), sr.fuse(sums)
    before = sr.stats("cpu").launches
    found = fused(keys, x)
    assert sr.stats("cpu").launches - before == 2
    assert [each.tolist() for each in found] == [each.tolist() for each in sums(keys, x)]


@pytest.mark.parametrize(("count", "keys"), [(None, [1, 3]), (4, [0, 1, 2, 3])])
def test_keys_pass_through_fuse_and_pickle(device, count, keys):
    made = sr.fuse(sr.group_by)(tensor([3, 1, 3], device, "int32"), count)
    by = pickle.loads(pickle.dumps(made))
    assert (by.keys.tolist(), by.keys.dtype) == (keys, sr.int64 if count else sr.int32)
    own = sr.fuse(lambda by, x: by.ungroup(by.group(x) + by.keys[:, None]))
    assert own(by, tensor([10, 20, 30], device)).tolist() == [13, 21, 33]


def test_the_keys_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        sr.group_by([5, 3]).keys[0] = 7


@pytest.mark.parametrize(
    ("dtype", "trailing"),
    [("float32", ()), ("float64", ()), ("float16", (3,)), ("uint8", ()), ("bool", (2, 1))],
)
def test_bincount_sums_rows(device, dtype, trailing):
    for size, count in [(900, 5), (6, 70), (9, 1), (0, 3), (0, 0)]:
        rng = np.random.default_rng(size)
        ids = rng.integers(0, max(count, 1), size)
        weights = rng.integers(0, 9, (size, *trailing)).astype(dtype)
        expected = np.zeros((count, *trailing), weights.sum().dtype)
        np.add.at(expected, ids, weights)
        found = sr.bincount(tensor(ids, device), count, weights=tensor(weights, device))
        assert_array_equal(found.numpy(), expected, strict=True)
        counts = sr.bincount(tensor(ids, device, "uint8"), count)
        assert_array_equal(counts.numpy(), np.bincount(ids, minlength=count), strict=True)


@pytest.mark.parametrize("trailing", [(), (2,)])
def test_a_new_count_builds_no_recipe(device, trailing):
    def loss(weights, ids, count):
        return sr.sum(sr.square(sr.bincount(ids, count, weights=weights) + 1))

    fused = sr.fuse(sr.value_and_grad(loss))
    for count in (1, 6, 100, 1):
        rng = np.random.default_rng(count)
        ids, weights = rng.integers(0, count, 20), rng.random((20, *trailing), np.float32)
        sums = np.ones((count, *trailing))
        np.add.at(sums, ids, weights)
        value, gradient = fused(tensor(weights, device), tensor(ids, device), count)
        assert_allclose(value.numpy(), np.square(sums).sum(), rtol=1e-5)
        assert_allclose(gradient.numpy(), 2 * sums[ids], rtol=1e-5)
    assert fused.cache_info().misses == 1


@pytest.mark.parametrize("shape", [None, (2,), (2, 3)])
@pytest.mark.parametrize(("bad", "count"), [(-1, 3), (3, 3), (2**40, 50), (0, 0)])
def test_bincount_refuses_a_bad_id(device, shape, bad, count):
    weights = shape and sr.ones(shape, device=device)
    with pytest.raises(IndexError, match=rf"bincount: ids must be in \[0, {count}\), got {bad}"):
        sr.bincount(tensor([0, bad], device), count, weights=weights).tolist()
        sr.synchronize(device)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: sr.group_by([0.5]), TypeError, "group_by: .*integers"),
        (lambda: sr.group_by([[0]]), ValueError, "group_by: .*vector"),
        (lambda: sr.group_by(sr.broadcast_to(sr.asarray(1), (2**31,))), ValueError, "2147483648"),
        (lambda: sr.bincount([0.5], 1), TypeError, "bincount: .*integers"),
        (lambda: sr.bincount([[0]], 1), ValueError, "bincount: .*vector"),
        (lambda: sr.bincount([0], -2), ValueError, "bincount: .*-2"),
        (lambda: sr.bincount([0, 0], 1, weights=[1.0]), ValueError, r"bincount: .*2 ids.*\(1,\)"),
    ],
)
def test_misuse_is_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("ids", [[], [0], [4, 1, 4]])
@pytest.mark.parametrize("least", [0, 3, 7])
def test_bincount_without_a_count_is_numpys(ids, least):
    ids = np.array(ids, np.uint8)
    assert sr.bincount(ids, minlength=least).tolist() == np.bincount(ids, minlength=least).tolist()
    with pytest.raises(sr.TraceError, match="needs a count"):
        sr.fuse(sr.bincount)(sr.asarray(ids))
