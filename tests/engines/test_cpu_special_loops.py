"""The CPU's loops for one divisor, reversed rows, searches, gathers and short windows."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import serrate as sr

pytestmark = pytest.mark.kernels

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def near_powers_of_two(dtype):
    limits = np.iinfo(dtype)
    near = itertools.product((1, -1), range(limits.bits + 1), (-1, 0, 1))
    numbers = {sign * 2**power + step for sign, power, step in near}
    return sorted(each for each in numbers if limits.min <= each <= limits.max)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_division_by_one_number(dtype):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    anything = rng.integers(limits.min, limits.max, 301, dtype, endpoint=True)
    edges = near_powers_of_two(dtype)
    x = np.concatenate([np.array(edges, dtype), anything, np.arange(256).astype(dtype)])
    ours = sr.asarray(x)
    for divisor in [*edges, 6, 10, 100, *anything[:50].tolist()]:
        with np.errstate(all="ignore"):
            quotients, remainders = x // divisor, x % divisor
        assert (ours // divisor).numpy().tobytes() == quotients.tobytes(), divisor
        assert (ours % divisor).numpy().tobytes() == remainders.tobytes(), divisor


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64"])
def test_reversed_rows_and_columns(dtype):
    for shape in [(3, 7), (5, 32), (70, 65), (2, 9001)]:
        x = np.random.default_rng(0).integers(0, 200, shape).astype(dtype)
        for axis, order in itertools.product([0, 1, (0, 1)], [(0, 1), (1, 0)]):
            flipped = sr.flip(sr.permute_dims(sr.asarray(x), order), axis)
            assert_array_equal(flipped.numpy(), np.flip(x.transpose(order), axis))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_searches_among_a_few_integers(dtype):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    ends = [limits.min + i for i in range(40)] + [limits.max - i for i in range(40)]
    values = rng.choice(np.array(ends, dtype), 2000)
    for start, side in itertools.product([0, 9, 40, 49], ["left", "right"]):
        keys = np.sort(np.array(ends[start : start + 21 : 3] * 2, dtype))
        places = sr.searchsorted(sr.asarray(keys), sr.asarray(values), side=side)
        assert_array_equal(places.numpy(), np.searchsorted(keys, values, side))


def test_elements_gathered_from_far_apart():
    x = np.arange(3_000_000)
    ids = np.append([0, len(x) - 1], np.random.default_rng(0).integers(0, len(x) * 1.1, 5000))
    taken = sr.take(sr.asarray(x), sr.asarray(ids), fill=-1)
    assert_array_equal(taken.numpy(), np.where(ids < len(x), ids, -1))


@pytest.mark.parametrize("trailing", [(), (3,)])
@pytest.mark.parametrize("size", [2, 3, 4])
def test_short_windows_where_threads_meet(size, trailing):
    rng = np.random.default_rng(size)
    lengths = np.append(rng.integers(0, 6, 30_000), 30_001)
    x = rng.integers(-99, 100, (lengths.sum(), *trailing)).astype(np.float32)
    positions = np.arange(len(x)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    earlier = np.stack([np.roll(x, back, 0) for back in range(size)])
    earlier[positions < np.arange(size)[:, None]] = np.nan
    for op in ("sum", "mean", "max", "min"):
        rolled = sr.rolling(sr.Ragged.from_lengths(x, lengths), size, op, axis=1)
        assert_array_equal(rolled.values.numpy(), getattr(np, f"nan{op}")(earlier, 0))
