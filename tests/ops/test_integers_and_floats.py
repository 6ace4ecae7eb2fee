"""Integers beside floats, against Python's exact arithmetic."""

import bisect
import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from support import INF, NAN, SIGNED, UNSIGNED, bits, cases, rng_for, round_to, tensor

import serrate as sr

pytestmark = pytest.mark.kernels

COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
POWERS = (0, 4, 7, 8, 15, 16, 24, 25, 30, 31, 32, 40, 53, 60, 63, 64)


def integers(dtype):
    if dtype == "bool":
        return [False, True]
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    near = {2**p + 2**p // 2**24 * tie + d for p in POWERS for tie in (0, 1) for d in (-1, 0, 1)}
    drawn = rng_for(dtype).integers(low, high, 20, dtype).tolist()
    every = {*near, *(-x for x in near), 1700000030, *drawn}
    return sorted(x for x in every if low <= x <= high)


def numbers():
    sizes = [2.0**p + d for p in POWERS for d in (0, -0.5, 0.25, -1)]
    sizes += [math.nextafter(2.0**p, way) for p in POWERS for way in (0, INF)]
    sizes += [2.0**p * (1 + 2.0**-24) for p in (0, 30, 64, 66, 70, 100, 126)]
    sizes += [
        5e-324,
        1e-40,
        1e-12,
        0.1,
        0.5 + 2**-26,
        1700000030.1,
        2.0**128 - 2.0**103,
        1e300,
        INF,
    ]
    return [*sizes, *(-x for x in sizes), NAN]


def nearest_float32(exact):
    """Of a Fraction, or of a float that is infinite or NaN."""
    if isinstance(exact, float) or exact == 0:
        return float(exact)
    size = abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    unit = Fraction(2) ** (max(exponent - (size < Fraction(2) ** exponent), -126) - 23)
    rounded = round(size / unit) * unit
    return math.copysign(INF if rounded >= 2**128 else float(rounded), exact)


@pytest.mark.parametrize("dtype", ["bool", *SIGNED, *UNSIGNED])
def test_comparisons_with_a_number_are_exact(device, dtype):
    values = integers(dtype)
    x = tensor(values, device, dtype)
    for (compare,) in cases(device, 2, COMPARISONS):
        function = getattr(sr, sr.trace(compare, x, x).nodes[-1].op)
        for number in numbers():
            assert compare(x, number).tolist() == [compare(v, number) for v in values], number
            assert function(number, x).tolist() == [compare(number, v) for v in values], number


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32", "int64", "uint64"])
def test_sums_with_a_number_round_once(device, dtype):
    values = integers(dtype)
    x = tensor(values, device, dtype)
    for number in numbers():
        exact = Fraction(number) if math.isfinite(number) else number
        difference = np.float32([nearest_float32(v - exact) for v in values])
        np.testing.assert_array_equal((x - number).numpy(), difference, str(number), strict=True)
        np.testing.assert_array_equal((-number + x).numpy(), difference, str(number))
        np.testing.assert_array_equal((number - x).numpy(), -difference, str(number))


def test_a_difference_of_zero_is_positive(device):
    x = tensor([3], device)
    assert bits(x - 3.0) == bits(3.0 - x) == bits(x + -3.0) == bits(sr.zeros(1))


def test_the_ops_do_not_depend_on_the_number(device):
    r = sr.ragged([[1700000001, 1700000030], [], [1700000031]], device=device)

    def window(number):
        return lambda r: sr.sum(r - number, axis=1, where=(r > number) & (r != number + 21))

    assert sr.fuse(window(1700000010.0))(r).tolist() == [20, 0, 0]
    plans = {str(sr.fuse(window(each)).explain(r)) for each in (0.0, 0.5, 3.0, 1e30, -INF, NAN)}
    assert len(plans) == 1


def test_arrays_of_any_two_dtypes_compare_exactly(device):
    kinds = ["float16", "bfloat16", "float32", "float64", "uint64"]
    for dtype, other, compare in cases(
        device, 6, ["int16", "int32", "int64", "uint64"], kinds, COMPARISONS
    ):
        with np.errstate(over="ignore"):
            theirs = integers(other) if other == "uint64" else round_to(numbers(), other).tolist()
        ours = integers(dtype)
        x, y = tensor(ours, device, dtype)[:, None], tensor(theirs, device, other)
        assert compare(x, y).tolist() == [[compare(a, b) for b in theirs] for a in ours]
        assert compare(y, x).tolist() == [[compare(b, a) for b in theirs] for a in ours]


@pytest.mark.parametrize("dtype", ["uint8", "int64"])
def test_searches_for_floats_are_exact(device, dtype):
    values = integers(dtype)
    x = tensor(values, device, dtype)
    with np.errstate(over="ignore"):
        singles = np.float32(numbers()).tolist()
    y = tensor(singles, device, "float32")
    for side, find in (("left", bisect.bisect_left), ("right", bisect.bisect_right)):
        indices = [len(values) if math.isnan(v) else find(values, v) for v in numbers() + singles]
        found = [sr.searchsorted(x, number, side=side).item() for number in numbers()]
        assert found + sr.searchsorted(x, y, side=side).tolist() == indices
        rising = sorted(singles[:-1])
        assert sr.searchsorted(sr.sort(y), x, side=side).tolist() == [
            find(rising, v) for v in values
        ]
    assert sr.isin(x, y).tolist() == [v in singles for v in values]
    assert sr.isin(y, x).tolist() == [v in values for v in singles]
    assert [sr.isin(v, x).item() for v in numbers()] == [v in values for v in numbers()]
    assert sr.isin(x, 2.0**24).tolist() == [v == 2**24 for v in values]


@pytest.mark.parametrize(
    ("dtype", "power"), [("float16", 11), ("bfloat16", 8), ("float32", 24), ("float64", 53)]
)
def test_a_list_of_integers_is_not_rounded_to_the_floats_that_it_is_compared_with(dtype, power):
    x, beside = tensor([-(2.0**power), 2.0**power, INF], "cpu", dtype), 2**power + 1
    assert sr.isin(x, [beside, -(2**power), 2**62]).tolist() == [True, False, False]
    assert sr.searchsorted(x, [-beside, beside], side="right").tolist() == [0, 2]
    assert sr.searchsorted(x, [beside]).tolist() == [2]
    assert (x < [0, beside, 2**62]).tolist() == [True, True, False]


def test_a_search_for_a_number_that_does_not_fit_names_its_op():
    x = sr.asarray([0, 255], dtype=sr.uint8)
    for op, operands in [(sr.searchsorted, (x, 300)), (sr.isin, (x, 300)), (sr.isin, (300, x))]:
        with pytest.raises(OverflowError, match=f"{op.__name__}: the integer 300 does not fit"):
            op(*operands)


def test_choices_between_an_integer_and_a_number_round_once(device):
    values, number = integers("int64"), 2.0**24 + 1.5
    x = tensor(values, device)
    larger = [nearest_float32(Fraction(max(v, number))) for v in values]
    assert sr.maximum(x, number).tolist() == sr.where(x > number, x, number).tolist() == larger
    assert sr.clip(x, number, INF).tolist() == larger
