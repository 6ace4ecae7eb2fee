"""quantile and median, against exact fractions of sorted elements."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import DTYPES, EPSILON, INF, NAN, cases, draw, is_sampled, rng_for, split, tensor

import serrate as sr

pytestmark = pytest.mark.kernels

# Around a warp, a split and a chunk, with long segments side by side.
LENGTHS = [0, 1, 2, 12, 13, 31, 32, 33, 255, 256, 257, 4095, 4096, 6200, 0, 3, 1030]


@pytest.fixture
def quick_device(device):
    if is_sampled(device):
        pytest.skip("it would compile too many kernels")
    return device


def quantile_of(x, q):
    if len(x) == 0 or np.isnan(x).any():
        return NAN
    place, ordered = (len(x) - 1) * q, np.sort(x)
    low, high = (ordered[each(place)].item() for each in (math.floor, math.ceil))
    if low == high:
        return float(low)
    if math.isinf(low) or math.isinf(high):
        return low + high
    return float(Fraction(low) + (Fraction(high) - Fraction(low)) * Fraction(place % 1))


def weights_of(x, q, keep):
    weights, order = np.zeros(len(x)), np.flatnonzero(keep)[np.argsort(x[keep], kind="stable")]
    if len(order):
        place = (len(order) - 1) * q
        weights[order[math.floor(place)]] += 1 - place % 1
        weights[order[math.ceil(place)]] += place % 1
    return weights


def test_segments_of_every_dtype(device):
    for dtype, width in cases(device, 6, DTYPES, (1, 3)):
        x = draw((sum(LENGTHS), width), dtype)
        r = sr.Ragged.from_lengths(tensor(x, device, dtype), LENGTHS)
        for q in (0, 0.37, 0.5, 1):
            result = sr.quantile(r, q, axis=1)
            assert result.dtype == getattr(sr, dtype if dtype in EPSILON else "float64")
            expected = [[quantile_of(line, q) for line in each.T] for each in split(x, LENGTHS)]
            error = EPSILON.get(dtype, 2.0**-52) * np.abs(x.astype(np.float64)).max()
            assert_allclose(result.astype(sr.float64).numpy(), expected, 0, error)


def test_any_axes_of_a_strided_tensor(quick_device):
    x = rng_for("axes").standard_normal((5, 4, 7), np.float32)
    given = sr.permute_dims(tensor(x.transpose(2, 0, 1).copy(), quick_device), (1, 2, 0))
    axes = [None, 0, 1, -1, (0, 2), (1, 2), ()]
    for axis, keepdims in cases(quick_device, 4, axes, (False, True)):
        expected = x if axis == () else np.quantile(x, 0.3, axis, keepdims=keepdims)
        result = sr.quantile(given, 0.3, axis=axis, keepdims=keepdims).numpy()
        assert result.shape == expected.shape
        assert_allclose(result, expected, 1e-6, 1e-6)


def test_any_axes_of_a_batch(quick_device):
    lengths = [3, 0, 40, 1]
    x = rng_for("batch").standard_normal((44, 2, 3), np.float32)
    r = sr.Ragged.from_lengths(tensor(x, quick_device), lengths)
    for (axes,) in cases(
        quick_device, 3, [(1, 2), (1, 3), (1, 2, 3), (0, 1), (0, 1, 3), (2,), (2, 3)]
    ):
        result, within = sr.median(r, axis=axes), tuple(each - 1 for each in axes if each)
        if 0 in axes or 1 not in axes:
            expected = np.median(x, within)
        else:
            nothing = np.full_like(np.median(x, within), NAN)
            expected = [np.median(s, within) if len(s) else nothing for s in split(x, lengths)]
        assert_allclose((result if 1 in axes else result.values).numpy(), expected, 1e-6, 1e-6)


def test_infinities_nan_and_huge_floats(device):
    big = float(np.finfo(np.float32).max)
    rows = [[INF], [INF, INF], [1, INF], [-INF, 1], [-INF, INF], [1, 2, INF], [-INF, -INF, 3]]
    rows += [[-big, big], [big, big / 2], [1, NAN, 2], [-NAN, 1, 2], [*range(5000), NAN], [-0.0]]
    r = sr.ragged([np.float32(row) for row in rows], device=device)
    for q in (0, 1e-60, 0.25, 0.5, 1):
        expected = np.float32([quantile_of(np.float32(row), q) for row in rows])
        result = sr.quantile(r, q, axis=1).numpy()
        assert_array_equal(result, expected)
        assert np.signbit(result[-1])


def test_the_ends_of_64_bit_integers_and_floats(quick_device):
    top = np.finfo(np.float64).max
    extremes = [
        np.int64([[-(2**63), 2**63 - 1], [2**63 - 1] * 2, [-(2**60) - 1, 2**60 + 3], [-3, 0]]),
        np.uint64([[0, 2**64 - 1], [2**64 - 1] * 2]),
        np.float64([[-top, top], [top, top], [top / 2, top], [5e-324, 5e-324]]),
    ]
    for (x,) in cases(quick_device, 3, extremes):
        result = sr.median(sr.asarray(x, device=quick_device), axis=1)
        assert result.tolist() == [quantile_of(row, 0.5) for row in x]


@pytest.mark.parametrize("pattern", ["random", "rising", "equal", "two", "periodic", "nan"])
def test_a_line_that_threads_share(pattern):
    index = np.arange(300_001.0)
    x = {
        "random": rng_for("huge").standard_normal(len(index)),
        "rising": index,
        "equal": index * 0,
        "two": (index > 150_000) * 1.0,
        "periodic": index % 1024,
        "nan": np.where(index == 7, NAN, index),
    }[pattern]
    qs = [0, 1e-4, 0.5, 0.500001, 1]
    assert_allclose([sr.quantile(x, q).item() for q in qs], np.quantile(x, qs), 1e-14)


def test_masks_and_the_gradient_among_ties(device):
    lengths, rng = [4, 0, 1, 7, 300, 2, 4200], rng_for("ties")
    x = rng.choice(np.float32([-1, 0, 2, 3, INF]), sum(lengths))
    keep = rng.random(len(x)) < 0.7
    keep[4] = False
    x[~keep & (rng.random(len(x)) < 0.5)] = NAN
    r, mask = (sr.Ragged.from_lengths(sr.asarray(a, device=device), lengths) for a in (x, keep))
    parts = list(zip(split(x, lengths), split(keep, lengths), strict=True))

    @sr.fuse
    def both(r, q):
        def quantiles(r):
            return sr.quantile(r, q, axis=1, where=mask, empty=-5)

        return quantiles(r), sr.grad(lambda r: sr.sum(quantiles(r)))(r)

    for q in (0.3, 0.5, 0.95, 1.0):
        values, gradient = both(r, q)
        expected = [quantile_of(a[k], q) if k.any() else -5 for a, k in parts]
        assert_allclose(values.numpy(), expected, 1e-6)
        expected = np.concatenate([weights_of(a, q, k) for a, k in parts])
        assert_allclose(gradient.values.numpy(), expected, 1e-6)
    assert both.cache_info().misses == 1


def test_nans_share_the_gradient():
    assert sr.grad(sr.median)(sr.asarray([NAN, 1.0, NAN])).tolist() == [0.5, 0, 0.5]


def test_nothing_to_select_from():
    assert math.isnan(sr.median(sr.zeros(0)).item())
    assert sr.median(sr.zeros((2, 0)), axis=1, empty=7).tolist() == [7, 7]
    assert sr.median(sr.zeros((0, 2)), axis=1).shape == (0,)
    assert sr.median(sr.ragged([[], []]), axis=1, empty=1).tolist() == [1, 1]
    assert sr.grad(lambda x: sr.median(x, empty=0))(sr.zeros(0)).shape == (0,)


@pytest.mark.parametrize("q", [-0.1, 50, NAN, INF, [0.5], np.array([0.1, 0.9]), "0.5", None])
def test_a_bad_q_is_refused(q):
    error = ValueError if isinstance(q, int | float) else TypeError
    with pytest.raises(error, match=r"quantile: .*q.* number from 0 to 1, got"):
        sr.quantile(sr.ones(3), q)
