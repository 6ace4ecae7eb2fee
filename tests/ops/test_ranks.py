"""rank, and the distinct values and binary searches of each segment, against Python's loops."""

import bisect
import math

import numpy as np
import pytest
from support import DTYPES, FLOATS, INF, NAN, assert_same, cases, draw, rng_for, split, tensor

import serrate as sr

pytestmark = pytest.mark.kernels

LENGTHS = [5, 0, 1, 2, 70, 0, 2500, 3]
TIES = ["average", "min", "dense", "ordinal"]


def with_ties(device, dtype, lengths=LENGTHS):
    pool = draw(40, dtype)
    if dtype in FLOATS:
        pool[:6] = [NAN, -NAN, INF, -INF, 0.0, -0.0]
    values = rng_for(dtype).choice(pool, sum(lengths))
    return sr.Ragged.from_lengths(tensor(values, device, dtype), lengths), split(values, lengths)


def ranks_of(x, ties, descending=False):
    sign = -1 if descending else 1
    keys = [(sign, 0) if math.isnan(each) else (0, sign * each) for each in x.tolist()]
    if ties == "ordinal":
        return np.argsort(sorted(range(len(keys)), key=keys.__getitem__)) + 1
    ordered = sorted(set(keys) if ties == "dense" else keys)
    lowest = np.array([bisect.bisect_left(ordered, key) + 1 for key in keys], np.int64)
    if ties != "average":
        return lowest
    return (lowest + np.array([bisect.bisect_right(ordered, key) for key in keys])) / 2


@pytest.mark.parametrize("ties", TIES)
def test_rank_of_segments(device, ties):
    for dtype, descending in cases(
        device, 2, ["float32", "float64", "uint64", "bool"], [False, True]
    ):
        r, parts = with_ties(device, dtype)
        ranks = sr.rank(r, axis=1, ties=ties, descending=descending)
        assert ranks.dtype == (sr.float64 if ties == "average" else sr.int64)
        assert ranks.tolist() == [ranks_of(x, ties, descending).tolist() for x in parts]


@pytest.mark.parametrize("ties", TIES)
def test_rank_along_any_axis(ties):
    x = rng_for(ties).integers(0, 4, (6, 5, 4)).T
    r = sr.Ragged.from_lengths(x, [3, 0, 1])
    for axis in range(3):
        expected = np.apply_along_axis(ranks_of, axis, x, ties)
        assert sr.rank(x, axis=axis, ties=ties).tolist() == expected.tolist()
        each = [sr.rank(part, axis=axis, ties=ties).tolist() for part in r]
        assert sr.fuse(sr.rank)(r, axis=axis + 1, ties=ties).tolist() == each


def test_rank_is_flat_between_ties():
    x = sr.asarray([3.0, 1.0, 2.0], dtype=sr.float64)
    assert sr.grad(lambda x: sr.sum(x * sr.rank(x)))(x).tolist() == [3, 1, 2]


def test_distinct_values_of_segments(device):
    for (dtype,) in cases(device, 2, DTYPES):
        check_distinct(*with_ties(device, dtype))


@pytest.mark.parametrize("spread", [3, 5000, 2**40])
def test_distinct_values_that_threads_share(spread):
    rng = rng_for(str(spread))
    lengths = [0, 70_000, *rng.integers(0, 400, 300)]
    values = rng.integers(0, spread, sum(lengths))
    check_distinct(sr.Ragged.from_lengths(values, lengths), split(values, lengths))


def test_a_distinct_value_has_the_gradient_of_its_first_occurrence():
    def total(r):
        values = sr.unique_values(r, axis=1)
        return sr.sum(values * (sr.positions(values) + 1))

    r = sr.ragged([[7.0, 0.0, 7.0, 0.0], [], [0.0, 0.0]])
    for f in (sr.grad(total), sr.grad(sr.fuse(total)), sr.fuse(sr.grad(total))):
        assert f(r).tolist() == [[2, 1, 0, 0], [], [1, 0]]


def check_distinct(r, parts):
    expected = [np.unique(x, return_counts=True, equal_nan=False) for x in parts]
    values, counts = sr.unique_counts(r, axis=1)
    for each in (values, sr.unique_values(r, axis=-1)):
        assert each.lengths.tolist() == [len(x) for x, _ in expected]
        assert each.dtype == r.dtype
        np.testing.assert_array_equal(
            each.values.tolist(), np.concatenate([x for x, _ in expected])
        )
    assert_same(counts, [n for _, n in expected])


def test_distinct_values_under_fuse():
    @sr.fuse
    def totals(r):
        values, counts = sr.unique_counts(r, axis=1)
        return sr.sum(values * counts, axis=1), sr.unique_values(r, axis=1).lengths

    for rows in ([[0, 0], [0, 7, 7], []], [[], []], [[], [4]], [[2, 1, 2]] * 4):
        sums, distinct = totals(sr.ragged(rows, dtype=sr.int64))
        assert sums.tolist() == [sum(row) for row in rows]
        assert distinct.tolist() == [len(set(row)) for row in rows]
    assert totals.cache_info().misses == 1
    assert sr.unique_values([2, 1, 2], axis=0).tolist() == [1, 2]


@pytest.mark.parametrize("side", ["left", "right"])
def test_search_in_segments(device, side):
    for (dtype,) in cases(device, 1, ["float32", "int8", "uint64"]):
        r, parts = with_ties(device, dtype)
        keys, wanted = with_ties(device, dtype, [3, 2, 0, 4, 9, 0, 50, 1])
        expected = [np.sort(x).searchsorted(y, side) for x, y in zip(parts, wanted, strict=True)]
        assert_same(sr.searchsorted(sr.sort(r), keys, side=side), expected)


@pytest.mark.parametrize("side", ["left", "right"])
def test_search_in_segments_for_dense_values_of_other_dtypes(side):
    rows = [[-3, 2**53, 2**53 + 1], [], [0, 0]]
    r, find = sr.ragged(rows), getattr(bisect, f"bisect_{side}")
    keys = [2.0**53, 0.0, -2.5, INF, -1e30]
    expected = [[find(row, key) for key in keys] for row in rows]
    for count in (1, 3):
        given = np.array([keys] * count, np.float32)
        assert sr.searchsorted(r, given, side=side).tolist() == expected
        assert sr.fuse(sr.searchsorted)(r, sr.asarray(given), side=side).tolist() == expected
    for key in [*keys, 2**53 + 1]:
        assert sr.searchsorted(r, key, side=side).tolist() == [find(row, key) for row in rows]
    backward = sr.flip(r, axis=1)
    found = sr.searchsorted(backward, [keys], side=side, sorter=sr.argsort(backward))
    assert found.tolist() == expected
    assert sr.searchsorted(r[:, :0], [keys]).tolist() == [[0] * 5] * 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: sr.rank(r, ties="max"), "'average', 'min', 'dense' or 'ordinal', got 'max'"),
        (lambda r: sr.rank(r, axis=0), "rank: segments differ in length"),
        (lambda r: sr.unique_values(r, axis=0), "unique_values: segments differ in length"),
        (lambda r: sr.unique_counts(r[..., None], axis=1), r"unique_counts: .* \(B, None\)"),
        (lambda r: sr.searchsorted(r, r[:1]), "searchsorted: .* first sizes must agree"),
        (lambda r: sr.searchsorted(r, [1, 2]), r"searchsorted: .* ambiguous .* b\[:, None\]"),
        (lambda r: sr.searchsorted(r[..., None], r), r"searchsorted: .* \(B, None\)"),
        (lambda r: sr.searchsorted(r, r, sorter=sr.ragged([[0], [0]])), "its sorter"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(sr.ragged([[1, 2], [3]]))
