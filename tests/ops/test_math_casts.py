"""astype between every two dtypes."""

import math

import numpy as np
import pytest
from support.math_cases import (
    FLOATS,
    HALVES,
    INTEGERS,
    assert_same,
    every_half,
    random_floats,
    special_floats,
    special_integers,
    tensor,
    wrap,
)

import serrate as sr

# Widening a signaling NaN makes NumPy warn.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def cast(values, source, target, device):
    result = sr.astype(tensor(values, source, device), getattr(sr, target))
    assert result.dtype == getattr(sr, target)
    return result.numpy()


def float_samples(dtype):
    limits = np.array([*special_integers("int64"), 2**64], np.float64)
    near_limits = np.concatenate([limits - 0.5, limits, limits * (1 - FLOATS[dtype].eps / 2)])
    random = random_floats(dtype, np.random.default_rng(0), count=100)
    return np.concatenate([special_floats(dtype), FLOATS[dtype].round(near_limits), random])


def truncate(value, dtype):
    """Saturates at the limits of the dtype, or at those of int32 for a smaller one."""
    lowest, highest = INTEGERS[dtype if np.dtype(dtype).itemsize >= 4 else "int32"]
    return 0 if math.isnan(value) else wrap(int(min(max(value, lowest), highest)), dtype)


@pytest.mark.parametrize("target", FLOATS)
@pytest.mark.parametrize("source", FLOATS)
def test_floats_round_to_nearest(device, source, target):
    values = every_half(source) if source in HALVES else float_samples(source)
    expected = FLOATS[target].round(values.astype(np.float64))
    assert_same(cast(values, source, target, device), expected, values)


@pytest.mark.parametrize("target", HALVES)
@pytest.mark.parametrize("source", ["float32", "float64"])
def test_halves_round_once_around_every_tie(device, source, target):
    halves = every_half(target).astype(source)
    ties = halves + np.copysign(FLOATS[target].ulp(halves) / 2, halves)
    values = np.concatenate([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])
    expected = FLOATS[target].round(values.astype(np.float64))
    assert_same(cast(values, source, target, device), expected, values)


@pytest.mark.parametrize("target", HALVES)
def test_a_nan_with_any_payload_stays_nan(device, target):
    nans = np.array([0x7F800001, 0x7FFFFFFF, 0xFF800100, 0xFFFFFFFF], np.uint32).view(np.float32)
    assert np.isnan(cast(nans, "float32", target, device)).all()


@pytest.mark.parametrize("target", INTEGERS)
@pytest.mark.parametrize("source", FLOATS)
def test_floats_truncate_and_saturate(device, source, target):
    values = float_samples(source)
    expected = np.array([truncate(value, target) for value in values.tolist()], target)
    assert_same(cast(values, source, target, device), expected, values)


@pytest.mark.parametrize("source", FLOATS)
def test_any_float_but_zero_is_true(device, source):
    values = float_samples(source)
    assert_same(cast(values, source, "bool", device), values != 0, values)


@pytest.mark.parametrize("target", ["bool", *INTEGERS])
@pytest.mark.parametrize("source", ["bool", *INTEGERS])
def test_integers_wrap(device, source, target):
    values = special_integers(source)
    assert cast(values, source, target, device).tolist() == [wrap(x, target) for x in values]


@pytest.mark.parametrize("target", FLOATS)
@pytest.mark.parametrize("source", ["bool", *INTEGERS])
def test_integers_round_to_nearest(device, source, target):
    values = np.array(special_integers(source), source)
    expected = FLOATS[target].round(values.astype("float32" if target in HALVES else target))
    assert_same(cast(values, source, target, device), expected, values)


def test_any_nonzero_byte_is_true(device):
    flags = sr.asarray(np.arange(256, dtype=np.uint8).view(bool), device=device)
    assert sr.astype(flags, sr.int32).tolist() == [0] + [1] * 255
    assert sr.logical_not(flags).tolist() == [True] + [False] * 255


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float16", "bfloat16", "float64"])
def test_every_short_length_converts_whole(device, dtype):
    for length in range(35):
        values = list(range(1, length + 1))
        converted = sr.astype(tensor(values, "float32", device), getattr(sr, dtype))
        assert sr.astype(converted, sr.float32).tolist() == values
