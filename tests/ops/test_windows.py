"""Running extremes and sliding windows, against loops over each segment."""

import numpy as np
import pytest
from support import DTYPES, INF, NAN, assert_same, bits, cases, rng_for, split, tensor

import serrate as sr

pytestmark = pytest.mark.kernels

OPS = ["sum", "mean", "max", "min"]
LENGTHS = [0, 1, 2, 5, 0, 6, 7, 33, 150, 0]


def ragged(values, lengths, device, dtype="float64"):
    return sr.Ragged.from_lengths(tensor(values, device, dtype), lengths)


def windows(rows, size, op):
    with np.errstate(invalid="ignore"):
        reduced = [getattr(rows[max(0, i + 1 - size) : i + 1], op)(0) for i in range(len(rows))]
    return np.array(reduced).reshape(rows.shape)


def windows_in_segments(values, size, op):
    return np.concatenate([windows(x, size, op) for x in split(values, LENGTHS) if len(x)])


def extremes_of(dtype, count):
    """Neighbours at both ends of the dtype's range, which no float tells apart."""
    if dtype == "bool":
        choices = [False, True]
    elif "float" in dtype:
        choices = [-INF, -2, -1, 0, 1, 2, 3, INF] * 8 + [NAN]
    else:
        limits = np.iinfo(dtype)
        choices = [limits.min, limits.min + 1, limits.max // 2, limits.max - 1, limits.max]
    choices = np.array(choices, "float64" if "float" in dtype else dtype)
    return rng_for(dtype).choice(choices, count)


def test_running_extremes_are_exact_in_every_dtype(device):
    for dtype, op, step in cases(device, 8, DTYPES, ["max", "min"], [1, -1]):
        values = extremes_of(dtype, sum(LENGTHS))
        r = ragged(values, LENGTHS, device, dtype)
        running = getattr(sr, f"cumulative_{op}")(r, axis=1, reverse=step < 0)
        scan = getattr(np, f"{op}imum").accumulate
        expected = [scan(rows[::step])[::step] for rows in split(values, LENGTHS)]
        assert running.dtype == r.dtype
        assert_same(running.values, np.concatenate(expected))


def test_rolling_extremes_are_exact_in_every_dtype(device):
    for dtype, op in cases(device, 3, DTYPES, ["max", "min"]):
        values = extremes_of(dtype, sum(LENGTHS))
        rolled = sr.rolling(ragged(values, LENGTHS, device, dtype), 3, op, axis=1)
        assert_same(rolled.values, windows_in_segments(values, 3, op))


def test_a_running_maximum_carries_through_a_long_segment(device):
    values = rng_for("long").integers(-50, 51, 600_000).cumsum() - 2**62
    assert_same(sr.cumulative_max(tensor(values, device, "int64")), np.maximum.accumulate(values))


def test_a_value_affects_only_its_own_windows(device):
    for op, trailing in cases(device, 4, OPS, [(), (3,), (2, 150)]):
        values = rng_for(op).integers(-9, 10, (sum(LENGTHS), *trailing)).astype(float)
        values[[10, 60, 90, 92, 120]] = np.reshape(
            [NAN, INF, -INF, INF, 2.0**200], (5,) + (1,) * len(trailing)
        )
        r = ragged(values, LENGTHS, device)
        for size in (1, 2, 5, 32, 2**63 - 1):
            expected = windows_in_segments(values, size, op)
            assert_same(sr.rolling(r, size, op, axis=1).values, expected)


@pytest.mark.parametrize("trailing", [(), (3,)])
def test_blocks_start_anew_in_each_segment(device, trailing):
    lengths = [*rng_for("blocks").integers(0, 20, 40), 64, 1, 1, 1, 65, 700, 7, 129]
    values = rng_for(trailing).integers(-9, 10, (sum(lengths), *trailing)).astype(float)
    r = ragged(values, lengths, device)
    for size in (16, 17, 24, 25, 144, 145, 500):
        expected = [windows(rows, size, "sum") for rows in split(values, lengths)]
        assert_same(sr.rolling(r, size, "sum", axis=1).values, np.concatenate(expected))
        together = sr.rolling(r / 7, size, "mean", axis=1)
        for i in (3, -4, -3):
            assert bits(together[i]) == bits(sr.rolling(r[i] / 7, size, "mean", axis=0))


def test_any_axis_of_a_view(device):
    values = rng_for("axes").integers(-9, 10, (6, 7, 8)).astype(float)
    x, values = (
        tensor(values, device, "float64")[::-1, :, ::2].mT,
        values[::-1, :, ::2].swapaxes(1, 2),
    )
    for axis in range(3):
        expected = windows(values.swapaxes(0, axis), 3, "sum").swapaxes(0, axis)
        assert_same(sr.rolling(x, 3, "sum", axis=axis), expected)
    r = sr.Ragged.from_lengths(x, [4, 0, 2])
    assert_same(sr.rolling(r, 3, "sum", axis=-1).values, expected)
    assert sr.rolling(r[1:2], 3, "max", axis=1).tolist() == [[]]
    assert sr.rolling(x[:, :0], 3, "mean", axis=1).shape == (6, 0, 7)


@pytest.mark.parametrize("size", [32768, 32769, 70_001, 2**62])
def test_long_windows_are_exact_and_the_same_in_any_batch(device, size):
    lengths = [7, 230_000, 0, 40_000, 70_002]
    values = rng_for(size).integers(-9, 10, sum(lengths)).astype(float)

    def differences(rows):
        totals = rows.cumsum()
        return totals - np.concatenate([np.zeros(min(size, len(rows))), totals])[: len(rows)]

    r = ragged(values, lengths, device)
    assert_same(
        sr.rolling(r, size, "sum", axis=1).values,
        np.concatenate([differences(x) for x in split(values, lengths)]),
    )
    r = r / 7
    together, alone = sr.rolling(r, size, "sum", axis=1)[1], sr.rolling(r[1], size, "sum")
    assert np.array_equal(bits(together), bits(alone))


def test_dtypes_are_those_of_the_reductions():
    for dtype in DTYPES:
        x = tensor([1, 0, 1, 1], "cpu", dtype)
        for op in OPS:
            rolled, reduced = sr.rolling(x, 4, op), getattr(sr, op)(x)
            assert (rolled.dtype, rolled[-1].item()) == (reduced.dtype, reduced.item())


def test_a_new_size_builds_no_recipe():
    f = sr.fuse(sr.grad(lambda r, size: sr.sum(sr.rolling(r * 2, size, "sum", axis=1))))
    assert f(sr.ragged([[1.0, 2.0, 3.0], [4.0]]), 2).tolist() == [[4, 4, 2], [2]]
    assert f(sr.ragged([[1.0], [], [2.0, 3.0, 4.0, 5.0]]), 3).tolist() == [[2], [], [6, 6, 4, 2]]
    assert f.cache_info().misses == 1


def test_the_last_of_equal_extremes_takes_the_gradient():
    def gradient(function):
        x = sr.asarray([2.0, 2.0, 1.0, 1.0, NAN, 0.0])
        return sr.grad(lambda x: sr.sum(function(x)))(x).tolist()

    assert gradient(sr.cumulative_max) == [1, 3, 0, 0, 2, 0]
    assert gradient(lambda x: sr.cumulative_min(x[:4], reverse=True)) == [0, 0, 3, 1, 0, 0]
    assert gradient(lambda x: sr.rolling(x, 2, "max")) == [1, 2, 0, 1, 2, 0]
    assert gradient(lambda x: sr.rolling(x, 2, "min")) == [1, 1, 1, 1, 2, 0]


def test_errors():
    r = sr.ragged([[1.0, 2.0], [3.0]])
    for op in ("median", None, sr.sum):
        with pytest.raises(ValueError, match="rolling: op must be 'sum', 'mean', 'max' or 'min'"):
            sr.rolling(r, 2, op, axis=1)
    for size in (0, -3):
        with pytest.raises(ValueError, match=f"rolling: .*size must be at least 1, got {size}"):
            sr.rolling(r, size, "sum", axis=1)
    with pytest.raises(TypeError, match="rolling"):
        sr.rolling(r, 2.5, "sum", axis=1)
    with pytest.raises(ValueError, match="cannot run along axis 0"):
        sr.rolling(r, 2, "sum", axis=0)


def test_a_mean_of_large_integers_rounds_once():
    data = np.int32([2**31 - 1, 33, -(2**31), 2**24 + 1, -(2**24)])
    exact = [data[max(i - 2, 0) : i + 1].mean() for i in range(len(data))]
    assert sr.rolling(sr.asarray(data), 3, "mean").tolist() == np.float32(exact).tolist()
