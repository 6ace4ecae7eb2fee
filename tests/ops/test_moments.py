"""var and std of values with any mean and of any size, against exact fractions."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import INF, NAN, assert_same, bits, cases, draw, rng_for, round_to, tensor

import serrate as sr

pytestmark = pytest.mark.kernels


def exact_moments(values, correction=0):
    counts = Counter(values.tolist())
    mean = sum(Fraction(x) * count for x, count in counts.items()) / len(values)
    squares = sum((Fraction(x) - mean) ** 2 * count for x, count in counts.items())
    return mean, squares / (len(values) - correction)


def exact_std(values, correction=0):
    variance = exact_moments(values, correction)[1]
    half = (variance.numerator.bit_length() - variance.denominator.bit_length()) // 2
    return math.ldexp(math.sqrt(variance / Fraction(4) ** half), half)


def hard_floats(dtype):
    """Spreads of a last bit, an outlier among many, and both ends of the range."""
    limits, kind = np.finfo(dtype), np.dtype(dtype).type
    segments = [np.full(3, 1.7e9), [limits.max] * 5, [limits.max, -limits.max, -limits.max]]
    segments += [[0, 0], [-0.0], [limits.tiny * 64, limits.tiny * 256], [-7.0]]
    for level in (kind(1.7e9), kind(-0.1), kind(1e-25), limits.max / 3):
        step = np.spacing(level)
        for length in (2, 33, 2500):
            segments.append(level + step * rng_for(length).integers(0, 3, length).astype(dtype))
    lonely = np.full(300_000, 1.1e7, dtype)
    lonely[77] = np.nextafter(lonely[0], kind(INF))
    outlier = np.resize(kind([0.3, 1000.7]), 300_000)
    outlier[0] = 3e5
    return [np.asarray(each, dtype) for each in (*segments, lonely, outlier, -outlier)]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-13)])
def test_floats_of_any_mean_and_size(device, dtype, tolerance):
    segments = hard_floats(dtype)
    r, expected = sr.ragged(segments, device=device), np.array([*map(exact_std, segments)])
    assert_allclose(sr.std(r, axis=1).numpy(), expected, rtol=tolerance)
    with np.errstate(over="ignore"):
        variances = (expected**2).astype(dtype)
    assert_allclose(sr.var(r, axis=1).numpy(), variances, rtol=tolerance)


@pytest.mark.parametrize("dtype", ["int64", "uint64", "int32", "uint32", "int8"])
def test_integers_are_not_rounded_first(device, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    segments = [[high, high - 1, high - 1], [low, high], [low] * 3, [low, high, high, high]]
    segments += [[high // 8 + i % 7 for i in range(5000)], [high] + [low + 1] * 70_000]
    segments = [np.array(each, dtype) for each in segments]
    result = sr.std(sr.ragged(segments, device=device), axis=1, correction=1)
    assert_allclose(result.numpy(), [exact_std(each, 1) for each in segments], rtol=1e-5)


def test_columns_and_masks_have_their_own_mean_and_size(device):
    for width, length in cases(device, 2, (3, 40), (5, 3000)):
        levels = np.resize(np.float32([1e7, 1e30, -1e-25]), width)
        values = levels + np.spacing(levels) * rng_for(width).integers(0, 4, (length, width))
        keep = draw((length, width), "bool") | (np.arange(length) < 2)[:, None]
        values = np.where(keep, values, NAN).astype("float32")
        result = sr.std(tensor(values, device), axis=0, where=tensor(keep, device))
        expected = [exact_std(x[chosen]) for x, chosen in zip(values.T, keep.T, strict=True)]
        assert_allclose(result.numpy(), expected, rtol=1e-5)


def test_nan_and_infinity_have_no_spread(device):
    r = sr.ragged([[1.0, INF], [NAN, 1.0], [-INF], [], [1.0, 3.0]], device=device)
    assert_same(sr.std(r, axis=1), [NAN, NAN, NAN, NAN, 1])


def test_half_types_do_not_overflow(device):
    values = round_to([3e38, -3e38], "bfloat16")
    assert sr.std(tensor(values, device, "bfloat16")).item() == values[0]


def test_a_segment_has_the_same_bits_in_any_batch(device):
    segments = [1e4 + draw(length) for length in (3, 700, 9000)]
    alone = b"".join(bits(sr.std(sr.ragged([each], device=device), axis=1)) for each in segments)
    assert bits(sr.std(sr.ragged(segments, device=device), axis=1)) == alone


def test_dtype_is_that_of_the_result(device):
    seconds = tensor([1700000000, 1700000010, 1700000023], device)
    assert sr.mean(seconds, dtype=sr.float64).item() == 1700000011
    assert seconds.var(dtype=sr.float64, correction=1).item() == pytest.approx(133, rel=1e-14)
    narrow = sr.std(tensor([1e12, 1e12 + 1], device, "float64"), dtype=sr.float16)
    assert (narrow.dtype, narrow.item()) == (sr.float16, 0.5)
    for op in (sr.mean, sr.var, sr.std):
        with pytest.raises(TypeError, match=f"{op.__name__}: .*float.*int64"):
            op(seconds, dtype=sr.int64)


@pytest.mark.parametrize("name", ["var", "std"])
def test_gradients_at_any_mean_and_size(device, name):
    rows = [[1e7, 1e7 + 1, 1e7 + 1], [1.7e9] * 3, [1e-30, 2e-30, 4e-30], [1e30, -1e30, 5e29]]
    rows = np.float32(rows + ([[3e38, -3e38, -3e38]] if name == "std" else []))
    expected = []
    for row in rows:
        mean, spread = exact_moments(row)[0], exact_std(row)
        factor = 2 / 3 if name == "var" else spread and 1 / (3 * spread)
        expected.append([float(Fraction(x) - mean) * factor for x in row.tolist()])
    gradient = sr.grad(lambda x: sr.sum(getattr(sr, name)(x, axis=1)))(tensor(rows, device))
    assert_allclose(gradient.numpy(), expected, rtol=1e-5)


def test_a_narrow_result_has_the_gradient_of_the_wide_values(device):
    x = tensor([1e12, 1e12 + 1], device, "float64")
    assert sr.grad(lambda x: sr.var(x, dtype=sr.float32))(x).tolist() == [-0.5, 0.5]
