"""sort, argsort, top_k and group_by, against NumPy's stable sort of each segment."""

import pickle

import numpy as np
import pytest
from support import (
    DTYPES,
    FLOATS,
    INF,
    LENGTHS,
    MIXED,
    NAN,
    assert_same,
    batch,
    bits,
    cases,
    draw,
    rng_for,
    split,
    tensor,
)

import serrate as sr

pytestmark = pytest.mark.kernels


def order_of(x, descending=False, axis=0):
    """Descending is the reverse of ascending, with the ties turned back."""
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_and_length_with_ties(device, dtype):
    pool = draw(300, dtype)
    if dtype in FLOATS:
        pool[:60] = [NAN, -NAN, INF, -INF, 0.0, -0.0] * 10
    for name, descending in cases(device, 10, LENGTHS, [False, True]):
        lengths = LENGTHS[name]
        values = rng_for(name).choice(pool, sum(lengths))
        r = sr.Ragged.from_lengths(tensor(values, device, dtype), lengths)
        orders = [order_of(x, descending) for x in split(values, lengths)]
        assert_same(sr.argsort(r, axis=1, descending=descending), orders, (name, descending))
        expected = [x[i] for x, i in zip(split(values, lengths), orders, strict=True)]
        assert_same(sr.sort(r, axis=1, descending=descending), expected)


@pytest.mark.parametrize("length", [49, 1024, 1025, 40_000])
def test_order_of_keys_that_differ_only_in_their_last_bits(length):
    rng = rng_for(str(length))
    for spread in (4, 2**12, 2**20):
        x = rng.choice([-(2**63), -5, 2**40, 2**63 - spread], length) + rng.integers(
            0, spread, length
        )
        for keys in (x, x.view(np.float64), x & (spread - 1)):
            assert_same(sr.argsort(keys), order_of(keys))
            assert_same(sr.argsort(keys, descending=True), order_of(keys, True))


def test_wide_keys_that_spread_or_crowd():
    rng = rng_for("crowds")
    lengths = [95, 96, 97, 2048, 2049, 9000, *rng.integers(100, 2000, 20)]
    noise = rng.standard_normal(sum(lengths))
    for values in (
        noise,
        noise * 5e-320,
        noise / noise[::-1],
        rng.integers(0, 40, len(noise)) + noise * 1e-9,
        rng.integers(-(2**63), 2**63, len(noise)),
    ):
        r = sr.Ragged.from_lengths(values, lengths)
        assert_same(sr.sort(r), [np.sort(x, kind="stable") for x in split(values, lengths)])


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64", "float32"])
def test_keys_that_share_some_of_their_bytes(device, dtype):
    """A GPU leaves out the passes over those, and over the bytes that only repeat a sign."""
    rng, lengths = rng_for(dtype), [40, 500, 1100, 2100, 4500]
    size, top = sum(lengths), 8 * np.dtype(dtype).itemsize - 8
    small, alone = rng.integers(-128, 128, size), np.isin(np.arange(size), np.cumsum(lengths) - 1)
    for raw in (
        small * 0 - 7,
        small & 255,
        small,
        small * 3,
        small << 8,
        small << top,
        (small << top) | (small & 1),
        np.where(alone, 1 << 16, small & 3),
        np.where(alone, -1 << 16, small & 3),
    ):
        values = raw.astype(f"int{top + 8}").view(dtype)
        r = sr.Ragged.from_lengths(sr.asarray(values, device=device), lengths)
        for descending in (False, True):
            parts = split(values, lengths)
            orders = [order_of(x, descending) for x in parts]
            assert_same(sr.argsort(r, axis=1, descending=descending), orders)
            expected = np.concatenate([x[i] for x, i in zip(parts, orders, strict=True)])
            assert bits(sr.sort(r, axis=1, descending=descending).values) == expected.tobytes()


def test_zeros_keep_their_signs_and_order(device):
    x = tensor([0.0, -0.0, -1, 0.0, -0.0], device, "float32")
    assert bits(sr.sort(x)) == np.float32([-1, 0.0, -0.0, 0.0, -0.0]).tobytes()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_zeros_and_nans_keep_their_bits_and_order(device, dtype):
    unsigned = np.dtype(dtype.replace("float", "uint"))
    infinity = int(np.array(INF, dtype).view(unsigned))
    sign, rng = 1 << (8 * unsigned.itemsize - 1), rng_for(dtype)
    sizes = [0, 1, 77, infinity - 1, infinity, infinity + 1, infinity + 2, sign - 1]
    lengths = [5, 0, 30, 700, 1500, 70_000]
    picks, signs = rng.integers(0, len(sizes), sum(lengths)), rng.choice([1, -1], sum(lengths))
    raw = np.array(sizes, unsigned)[picks] | (signs < 0).astype(unsigned) * unsigned.type(sign)
    keys = np.where(picks > sizes.index(infinity), len(sizes), picks * signs)
    r = sr.Ragged.from_lengths(sr.asarray(raw.view(dtype), device=device), lengths)
    for descending in (False, True):
        pairs = zip(split(raw, lengths), split(keys, lengths), strict=True)
        expected = np.concatenate([x[order_of(key, descending)] for x, key in pairs])
        assert bits(sr.sort(r, axis=1, descending=descending).values) == expected.tobytes()


@pytest.mark.parametrize("dtype", ["int32", "uint64"])
def test_every_short_length_and_awkward_patterns(device, dtype):
    rng, limits, ramp = rng_for(dtype), np.iinfo(dtype), np.arange(40_000, dtype=dtype)
    rows = [rng.integers(limits.min, limits.max, n, dtype) for n in [*range(530), 640, 641, 2048]]
    rows += [ramp, ramp[::-1], np.minimum(ramp, ramp[::-1]), ramp % 64, ramp * 0]
    rows += [rng.choice(np.array([limits.min, limits.max], dtype), 3000)]
    r = sr.Ragged.from_lengths(tensor(np.concatenate(rows), device, dtype), list(map(len, rows)))
    assert_same(sr.sort(r, axis=1).values, np.concatenate([np.sort(x) for x in rows]))


@pytest.mark.parametrize("axis", [1, 2])
def test_a_recorded_sort_has_the_gradient_of_an_eager_one(axis):
    values = rng_for(axis).integers(0, 4, (9, 3))
    r = sr.Ragged.from_lengths(tensor(values, "cpu", "float32"), [4, 0, 5])
    weights = draw((9, 3), "float32")
    expected = np.empty_like(weights)
    for rows in (slice(0, 4), slice(4, 9)):
        order = order_of(values[rows], True, axis - 1)
        np.put_along_axis(expected[rows], order, weights[rows], axis - 1)
    placed = tensor(weights, "cpu", "float32")

    def loss(x):
        return sr.sum(sr.sort(x, axis=axis, descending=True).values * placed)

    for function in (loss, sr.fuse(loss)):
        assert_same(sr.grad(function)(r).values, expected)


@pytest.mark.parametrize("axis", [1, 2, 3])
def test_any_axis_of_wide_rows(device, axis):
    r, segments = batch(MIXED, device, (2, 5), layout="transposed")
    assert_same(sr.argsort(r, axis=axis), [order_of(x, axis=axis - 1) for x in segments])
    assert_same(sr.sort(r, axis=axis), [np.sort(x, axis - 1) for x in segments])


@pytest.mark.parametrize("shape", [(0,), (3, 0), (70, 3), (2, 4100), (300, 40)])
def test_dense_axes(device, shape):
    values = draw(shape, "float64")
    for axis in range(len(shape)):
        assert_same(sr.sort(tensor(values, device), axis=axis), np.sort(values, axis))


@pytest.mark.parametrize("lengths", [[2_000_000], [0, 1, 2, 3] * 300_000], ids=["one", "tiny"])
def test_millions_of_rows(device, lengths):
    values = draw(sum(lengths))
    ids = np.repeat(np.arange(len(lengths)), lengths)
    result = sr.sort(sr.Ragged.from_lengths(tensor(values, device), lengths), axis=1)
    assert_same(result.values, values[np.lexsort((values, ids))])


@pytest.mark.parametrize("largest", [True, False])
def test_top_k_gives_what_there_is(device, largest):
    r, segments = batch(MIXED, device, dtype="int8")
    for k in (0, 1, 12, 2**62):
        values, indices = sr.top_k(r, k, axis=1, largest=largest)
        orders = [order_of(x, largest)[:k] for x in segments]
        assert_same(indices, orders)
        assert_same(values, [x[i] for x, i in zip(segments, orders, strict=True)])
    dense = draw((6, 9))
    values, indices = sr.top_k(tensor(dense, device), 2, largest=largest)
    assert_same(indices, order_of(dense, largest, 1)[:, :2])
    assert_same(values, np.take_along_axis(dense, indices.numpy(), 1))


@pytest.mark.parametrize(
    ("size", "count"), [(0, 0), (0, 3), (20, 1), (500, 256), (9000, 7), (300_000, 70_000)]
)
def test_groups_are_stable_and_can_be_undone(device, size, count):
    ids, rows = rng_for(size).integers(0, max(count, 1), size), draw((size, 2))
    ids[::2] = count // 2
    by = sr.group_by(tensor(ids, device, "int32"), count)
    grouped = by.group(tensor(rows, device))
    assert grouped.segments == by.segments
    assert_same(by.segments.lengths, np.bincount(ids, minlength=count))
    assert_same(grouped.values, rows[order_of(ids)])
    assert_same(by.ungroup(grouped), rows)
    assert_same(by.ungroup(sr.segment_ids(grouped)), ids)


def test_a_grouping_passes_through_fuse_and_pickle(device):
    centre = sr.fuse(lambda by, x: by.ungroup(by.group(x) - by.group(x).min(1, keepdims=True)))
    x = tensor([5, 7, 6, 9], device)
    for ids, expected in [([0, 2, 0, 2], [0, 0, 1, 2]), ([1, 1, 1, 0], [0, 2, 1, 0])]:
        by = pickle.loads(pickle.dumps(sr.group_by(tensor(ids, device), 3)))
        assert_same(centre(by, x), expected)
    assert centre.cache_info().misses == 1


BY = sr.group_by([1, 0, 1], 2)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: sr.top_k(sr.ones(3), -1), ValueError, "top_k: .*-1"),
        (lambda: sr.sort(sr.ragged([[1]]), axis=0), ValueError, "sort: .*axis 0"),
        (lambda: sr.argsort(sr.ones(())), ValueError, "argsort: axis -1"),
        (lambda: sr.group_by([0, -1], 2), IndexError, r"\[0, 2\), got -1"),
        (lambda: sr.group_by([0.0], 2), TypeError, "integers"),
        (lambda: sr.group_by([[0]], 2), ValueError, "vector"),
        (lambda: sr.group_by([0], -2), ValueError, "-2"),
        (lambda: BY.group(sr.ones(4)), ValueError, r"group: .*3 ids.*\(4,\)"),
        (lambda: BY.ungroup(sr.ragged([[1, 2], [3]])), ValueError, "ungroup: .*equal lengths"),
        (sr.Grouping, TypeError, "group_by"),
    ],
)
def test_misuse_is_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("descending", [False, True])
def test_keys_that_are_already_in_order_or_nearly(descending):
    rising = np.arange(100.0)
    rows = [rising, -rising, rising // 3, -(rising // 3), np.r_[rising, 5], np.r_[-rising, -99]]
    expected = [np.argsort(-row if descending else row, kind="stable").tolist() for row in rows]
    assert sr.argsort(sr.ragged(rows), axis=1, descending=descending).tolist() == expected
