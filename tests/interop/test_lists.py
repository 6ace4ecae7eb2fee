"""Python lists on their way into ops: numbers keep their values, and tensors their gradients."""

import copy
import math
import operator
import pickle

import numpy as np
import pytest
from support import INF, NAN

import serrate as sr

STAMP = 1700000030.5
ID = 2**60 + 1


@pytest.mark.parametrize(
    "use",
    [
        lambda xp, x: x + [STAMP, 0.1],  # noqa: RUF005
        lambda xp, x: (STAMP, 0.1) - x,
        lambda xp, x: operator.iadd(x, [STAMP, 0.1]),
        lambda xp, x: x == [0.1, STAMP],
        lambda xp, x: xp.maximum([STAMP, 0.3], x),
        lambda xp, x: xp.where([True, False], x, [0.3, 0.7]),
        lambda xp, x: xp.clip(x, [0.3, 0.3], [0.7, STAMP - 1]),
        lambda xp, x: xp.clip(0.3, x, STAMP),
        lambda xp, x: xp.concat([[STAMP], x, []]),
        lambda xp, x: xp.stack([x, [STAMP, 0.3]]),
        lambda xp, x: xp.stack([x[0], STAMP]),
        lambda xp, x: xp.isin(x, [0.1]),
        lambda xp, x: xp.isin([0.1, STAMP + 1], x),
        lambda xp, x: xp.searchsorted(x, [0.1, STAMP, STAMP + 1]),
        lambda xp, x: xp.searchsorted([0.1, STAMP - 1, STAMP + 1], x),
        lambda xp, x: x @ [[0.0], [0.1]],
        lambda xp, x: [[0.0, 0.1]] @ x,
        lambda xp, x: xp.vecdot(x, [0.0, 0.1]),
        lambda xp, x: xp.tensordot(x, [0.0, 0.1], axes=1),
        lambda xp, x: xp.diff(x, prepend=[0.3], append=[STAMP + 1]),
        lambda xp, x: xp.asarray([x[0], STAMP]),
        lambda xp, x: xp.cumulative_sum([STAMP, 0.1], dtype=x.dtype),
    ],
)
def test_numbers_go_straight_to_float64(device, use):
    ours = use(sr, sr.asarray([0.1, STAMP], dtype=float, device=device))
    np.testing.assert_array_equal(ours.numpy(), use(np, np.array([0.1, STAMP])), strict=True)


def test_a_list_meets_a_batch_a_scan_and_a_trace(device):
    r = sr.ragged([[[0.0]], [[1.0]]], dtype=float, device=device)
    assert sr.fuse(operator.add)(r, [STAMP]).tolist() == [[[STAMP]], [[STAMP + 1]]]
    assert sr.concat([r, [[[STAMP]]]], axis=1)[1].tolist() == [[1], [STAMP]]
    x = sr.asarray([1, 0], dtype=float, device=device)
    assert sr.linear_scan(x, [0.1, 0.1]).tolist() == [1, 0.1]


@pytest.mark.parametrize(
    ("dtype", "numbers", "result"),
    [
        (sr.int8, [200], sr.int64),
        (sr.uint64, [2**64 - 2], sr.uint64),
        (sr.float16, [0.5], sr.float32),
        (sr.float16, [3], sr.float16),
        (sr.float32, [2**70], sr.float32),
        (sr.int32, [0.5], sr.float32),
        (sr.bool, [0.5], sr.float32),
    ],
)
def test_the_dtype_of_a_result(device, dtype, numbers, result):
    total = sr.zeros(1, dtype=dtype, device=device) + numbers
    assert (total.dtype, total.device, total.tolist()) == (result, device, numbers)


def test_integers_meet_a_list_of_floats_unrounded(device):
    seconds = sr.asarray([1700000001, 1700000031], device=device)
    assert (seconds > [STAMP]).tolist() == [False, True]
    assert (seconds - [STAMP]).tolist() == [-29.5, 0.5]
    assert sr.searchsorted(seconds, [STAMP]).tolist() == [1]
    ids = sr.asarray([ID - 1, ID], device=device)
    assert sr.isin(ids, [2.0**60]).tolist() == [True, False]
    assert sr.isin(ids, [ID, 1.0]).tolist() == [False, True]
    with pytest.raises(TypeError):
        seconds += [0.5]


def test_integers_among_floats_reach_an_integer_dtype(device):
    x = sr.zeros(4, dtype=sr.int64, device=device)
    x[:] = [ID, -1.5, NAN, INF]
    assert x.tolist() == [ID, -1, 0, 2**63 - 1]
    assert sr.ragged([[ID], [1.0]], sr.int64, device).tolist() == [[ID], [1]]
    assert sr.asarray([np.int64(ID), 1.0], dtype=sr.int64).tolist() == [ID, 1]
    assert sr.asarray([2**64 - 1, 1.0], dtype=sr.uint64).tolist() == [2**64 - 1, 1]
    with pytest.raises(OverflowError, match="300"):
        sr.asarray([300, 1.0], dtype=sr.int8)


def test_lists_beside_arrays_in_a_batch(device):
    for array in (np.array([0.1]), sr.asarray([0.1], dtype=float, device=device)):
        r = sr.ragged([[STAMP], array, []], device=device)
        assert r.tolist() == [[STAMP], [0.1], []]
    assert sr.ragged([sr.ones(1, device=device), [STAMP]]).dtype == sr.float32


def is_ruined(number):
    with np.errstate(over="ignore"):
        rounded = float(np.float32(number))
    digits = repr(abs(number)).partition("e")[0].replace(".", "").strip("0")
    loses_digits = 2**24 < abs(number) < 2**64 and rounded != number and len(digits) > 7
    return loses_digits or (math.isinf(rounded) and math.isfinite(number))


def test_which_numbers_float32_would_ruin():
    rng = np.random.default_rng(0)
    numbers = [2.0**24, 2.0**24 + 1, 2.0**64, 3.4028235e38, 3.4028236e38, INF, NAN, 1e-60, 1e30]
    numbers += [ID, ID - 1, 2**64 - 1, 2**64 + 1, 10**19, -(2**63), 10**39]
    for digits in range(5, 11):
        for power in range(-3, 16):
            number = int(rng.integers(-(10**digits), 10**digits))
            numbers += [float(f"{number}e{power}"), number * 10 ** max(power, 0)]
    for number in numbers:
        for source in ([number, 0.5], [0.5, number]):
            if is_ruined(number):
                with pytest.raises(ValueError, match="dtype=") as error:
                    sr.asarray(source)
                assert repr(number) in str(error.value)
            else:
                assert sr.asarray(source).dtype == sr.float32


@pytest.mark.parametrize(
    "make",
    [
        lambda **dtype: sr.asarray(STAMP, **dtype),
        lambda **dtype: sr.asarray([sr.asarray(1), STAMP], **dtype),
        lambda **dtype: sr.ragged([[], [STAMP]], **dtype).values,
        lambda **dtype: sr.ragged([np.arange(2), [STAMP]], **dtype).values,
        lambda **dtype: sr.full(2, STAMP, **dtype),
        lambda **dtype: sr.linspace(STAMP - 2, STAMP, 3, **dtype),
        lambda **dtype: sr.arange(STAMP - 2, STAMP + 1, **dtype),
    ],
)
def test_a_timestamp_needs_a_dtype(make):
    with pytest.raises(ValueError, match="dtype="):
        make()
    assert make(dtype=float).max().item() == STAMP
    assert make(dtype=sr.float32).max().item() == 1.7e9


def test_python_types_as_dtypes():
    assert [sr.zeros(1, dtype=each).dtype for each in (bool, int, float)] == [
        sr.bool,
        sr.int64,
        sr.float64,
    ]
    assert sr.ones(1).astype(float).dtype == sr.finfo(float).dtype == sr.float64


@pytest.mark.parametrize(
    "change",
    [
        lambda r: r,
        lambda r: r[:],
        lambda r: r[[1, 0]],
        lambda r: r[:, :3],
        lambda r: r.to("cpu").to(r.device),
        lambda r: sr.concat([r, r], axis=1),
        lambda r: r.with_values(r.values.reshape(-1)),
        copy.deepcopy,
    ],
)
def test_a_batch_of_no_numbers_takes_the_dtype_of_the_other_parts(device, change):
    ids = sr.ragged([[ID]], device=device)
    blank = pickle.loads(pickle.dumps(sr.ragged([[], []], device=device)))
    assert change(blank).dtype == sr.float32

    def join(first, second):
        return sr.concat([change(first), second])

    fused = sr.fuse(join)
    for joined in (join(blank, ids), fused(blank, ids), sr.concat([sr.fuse(change)(blank), ids])):
        assert (joined.dtype, joined.tolist()) == (sr.int64, [[], [], [ID]])
    for typed in (blank.astype(sr.float32), sr.ragged([[], []], sr.float32, device)):
        assert join(typed, ids).dtype == fused(typed, ids).dtype == sr.float32


@pytest.mark.parametrize(
    "build",
    [
        lambda a, b: sr.asarray([a, b, 2, a * b]),
        lambda a, b: sr.asarray([sr.stack([a, b]), (np.int8(2), a * b)]).reshape(-1),
        lambda a, b: sr.ragged([[a], [], b[None], [2.0, a * b]]).values,
        lambda a, b: sr.zeros_like(a) + [a, b, 2, a * b],  # noqa: RUF005
        lambda a, b: sr.concat([a[None], [b, 2], [a * b]]),
    ],
)
def test_tensors_in_a_list_are_traced_and_have_gradients(device, build):
    def loss(a, b):
        return sr.sum(build(a, b) * [1, 10, 100, 1000])

    fused = sr.fuse(build)
    for first in (3.0, 4.0):
        a, b = sr.asarray(first, device=device), sr.asarray(5.0, device=device)
        for x in (build(a, b), fused(a, b)):
            assert (x.device, x.dtype, x.tolist()) == (device, a.dtype, [first, 5, 2, 5 * first])
        gradient = sr.grad(loss, argnums=(0, 1))
        for pair in (gradient(a, b), sr.fuse(gradient)(a, b)):
            assert [each.item() for each in pair] == [5001, 10 + 1000 * first]


def test_traced_lengths_and_ids_in_a_list(device):
    x, one = sr.arange(3, device=device), sr.asarray(1, device=device)
    assert sr.fuse(lambda x, n: sr.Ragged(x, [n, 2]))(x, one).tolist() == [[0], [1, 2]]
    assert sr.fuse(lambda x, n: x[[n + 1, n]])(x, one).tolist() == [2, 1]


def test_a_list_of_traced_values_cannot_be_assigned(device):
    target = sr.zeros(2, device=device)

    def write(x):
        target[:] = [x, 1.0]
        return x

    for recorded in (sr.fuse(write), sr.grad(write)):
        with pytest.raises(sr.TraceError):
            recorded(sr.ones((), device=device))
    assert target.tolist() == [0, 0]


def test_lists_of_tensors_that_make_no_tensor():
    endless = [sr.ones(())]
    endless += [endless, endless]
    for uneven in ([sr.ones(2), sr.ones(3)], [sr.ones(2), 1.0], endless):
        with pytest.raises(ValueError, match=r"shape|deep"):
            sr.asarray(uneven)
    for wrong in ("1", sr.ragged([[1]])):
        with pytest.raises(TypeError, match=r"\[1\]"):
            sr.asarray([sr.ones(()), wrong])


def test_a_list_goes_straight_to_the_dtype_that_an_op_is_asked_for():
    assert sr.astype([STAMP], sr.float64).tolist() == [STAMP]
    assert sr.sum([0.1], dtype=sr.float64).item() == sr.mean([0.1], dtype=sr.float64).item() == 0.1
