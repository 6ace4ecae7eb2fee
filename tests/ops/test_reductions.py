"""Reductions of ragged and dense axes, against their definitions in float64."""

import itertools

import numpy as np
import pytest
from support import (
    DTYPES,
    EPSILON,
    FLOATS,
    INF,
    LAYOUTS,
    LENGTHS,
    MIXED,
    NAN,
    UNSIGNED,
    WIDTHS,
    assert_near,
    assert_same,
    batch,
    cases,
    draw,
    dtype_name,
    host_dtype,
    is_sampled,
    lengths_for,
    oracles,
    rng_for,
    split,
    tensor,
    trailing_for,
    view,
)
from support.oracles import REDUCTIONS

import serrate as sr

pytestmark = pytest.mark.kernels


def values_for(name, shape, dtype="float32"):
    """Random values on which the reduction has something to say."""
    rng = rng_for(name, shape)
    if name == "prod" and dtype != "bool":  # Exact, and far from overflow.
        signs = 1 if dtype in UNSIGNED else rng.choice([-1, 1], shape)
        rare = rng.random(shape) < 6 / max(shape[0], 24)
        factors = rng.choice([0.5, 2] if dtype in FLOATS else [2, 3], shape)
        return (signs * np.where(rare, factors, 1)).astype(host_dtype(dtype))
    if name in ("any", "all"):
        return ((rng.random(shape) < 0.02) == (name == "any")).astype(host_dtype(dtype))
    if name in ("mean", "var", "std", "logsumexp") and dtype not in FLOATS:
        return rng.integers(0, 100, shape).astype(dtype)
    return draw(shape, dtype)


def assert_reduced(name, actual, expected, note=""):
    exact = dtype_name(actual) not in FLOATS or name in ("max", "min", "prod")
    (assert_same if exact else assert_near)(actual, expected, note)


def check_ragged_axis(name, lengths, trailing, device, dtype="float32", layout="contiguous"):
    values = values_for(name, (sum(lengths), *trailing), dtype)
    r = sr.Ragged.from_lengths(view(values, layout, device, dtype), lengths)
    result, note = getattr(sr, name)(r, axis=1), (lengths[:9], trailing, dtype, layout)
    assert dtype_name(result) == oracles.result_dtype(name, dtype), note
    assert_reduced(name, result, oracles.reduce_segments(name, split(values, lengths)), note)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_the_ragged_axis_at_every_width(device, name):
    for (width,) in cases(device, 8 if name in ("sum", "argmax") else 2, WIDTHS):
        for distribution in LENGTHS if width < 100 else ("tiny", "boundaries"):
            check_ragged_axis(name, lengths_for(distribution, width), trailing_for(width), device)


@pytest.mark.parametrize("name", ["sum", "var", "argmin"])
def test_long_and_wide_segments(device, name):
    check_ragged_axis(name, [2, 20_011, 0], (128,), device)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_rows_may_end_in_any_lane_of_the_cpus_vectors(dtype):
    lengths = [1, 9, 40, 131]
    for width in range(2, 291):
        values = np.random.default_rng(width).integers(-99, 99, (sum(lengths), width)).astype(dtype)
        r = sr.Ragged.from_lengths(tensor(values, "cpu"), lengths)
        for name in ("sum", "max"):
            expected = [getattr(rows, name)(axis=0).tolist() for rows in split(values, lengths)]
            assert getattr(sr, name)(r, axis=1).tolist() == expected, (name, width)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_ragged_axis_in_every_dtype(device, dtype):
    for name, trailing in cases(device, 3, REDUCTIONS, [(), (3,), (40,)]):
        check_ragged_axis(name, MIXED, trailing, device, dtype)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_ragged_axis_in_every_layout(device, layout):
    for name, trailing in cases(device, 2, ("sum", "std", "argmax"), [(), (2, 3), (128,)]):
        check_ragged_axis(name, MIXED, trailing, device, layout=layout)


@pytest.mark.parametrize("name", ["mean", "max", "var", "logsumexp", "all"])
def test_a_ragged_over_any_axes(device, name):
    lengths, op = [3, 1, 40, 7], getattr(sr, name)
    values = values_for(name, (sum(lengths), 2, 5))
    r, segments = sr.Ragged.from_lengths(tensor(values, device), lengths), split(values, lengths)
    choices = [2, -1, (2, 3), -3, (1, 2), [3, 1], (1, 2, 3), (0, 1), (0, 1, 3), None]
    for (axis,) in cases(device, 10 if name == "mean" else 1, choices):
        axes = {0, 1, 2, 3} if axis is None else {each % 4 for each in np.atleast_1d(axis)}
        inner = [each - 1 for each in axes - {0}]
        if 0 in axes:
            expected = oracles.reduce_axes(name, values, inner)
        else:
            expected = [oracles.reduce_axes(name, segment, inner) for segment in segments]
        result, kept = op(r, axis=axis), op(r, axis=axis, keepdims=True)
        assert isinstance(result, sr.Tensor if 1 in axes else sr.Ragged)
        assert_reduced(name, result, expected, axis)
        assert kept.shape == tuple(1 if i in axes else size for i, size in enumerate(r.shape))


def test_argmax_of_a_ragged_off_its_ragged_axis(device):
    r, segments = batch([3, 0, 40], device, (5,))
    assert_same(sr.argmax(r, axis=2), [segment.argmax(axis=1) for segment in segments])
    assert sr.argmax(r).item() == np.concatenate(segments).argmax()


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_tensor_over_any_axes(device, name):
    values = values_for(name, (5, 1, 34, 3))
    subsets = [axes for n in range(5) for axes in itertools.combinations(range(4), n)]
    choices = [None, 0, 1, 2, -1] + ([] if name.startswith("arg") else subsets)
    for axis, layout in cases(device, 2, choices, ("offset", "reversed", "transposed")):
        x, axes = view(values, layout, device), range(4) if axis is None else np.atleast_1d(axis)
        expected = oracles.reduce_axes(name, values, axes)
        assert_reduced(name, getattr(sr, name)(x, axis=axis), expected, (axis, layout))
        kept = getattr(x, name)(axis=axis, keepdims=True)
        assert_reduced(name, kept, np.expand_dims(expected, tuple(axes)), (axis, layout))


@pytest.mark.parametrize("shape", [(70_001, 3), (3, 70_001), (600, 2100), (3, 2500, 7)], ids=str)
@pytest.mark.parametrize("name", ["sum", "argmax"])
def test_large_tensors(device, name, shape):
    values = draw(shape)
    for axis in (0, 1, None):
        expected = oracles.reduce_axes(name, values, range(len(shape)) if axis is None else [axis])
        assert_reduced(name, getattr(sr, name)(tensor(values, device), axis=axis), expected, axis)


def test_a_broadcast_tensor_and_a_scalar(device):
    x = sr.broadcast_to(tensor([1, 2, 3], device, "float32"), (5000, 3))
    assert_same(sr.sum(x, axis=0), [5000, 10_000, 15_000])
    assert (sr.sum(x[0, 1]).item(), sr.argmax(x[0, 1]).item()) == (2, 0)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_where_hides_the_rest_even_if_nan(device, name):
    shapes = [((), ()), ((3,), (3,)), ((3,), (1,)), ((3,), ()), ((40,), ())]
    for ((trailing, mask_trailing),) in cases(device, 1, shapes):
        keep = draw((sum(MIXED), *mask_trailing), "bool")
        keep[: MIXED[0]] = False
        spread = keep[:, None] if len(mask_trailing) < len(trailing) else keep
        values = np.where(spread, values_for(name, (sum(MIXED), *trailing)), np.float32(NAN))
        r, mask = (sr.Ragged.from_lengths(tensor(each, device), MIXED) for each in (values, keep))
        pairs = zip(split(values, MIXED), split(spread, MIXED), strict=True)
        expected = [oracles.reduce_selected(name, rows, chosen) for rows, chosen in pairs]
        assert_reduced(name, getattr(sr, name)(r, axis=1, where=mask), expected, trailing)


def test_dense_masks_broadcast(device):
    r = sr.ragged([[[1, 2], [3, 4]], [[5, 6]]], device=device)
    per_feature, per_segment = tensor([True, False], device), tensor([[[False]], [[True]]], device)
    assert_same(sr.sum(r, axis=1, where=per_feature), [[4, 0], [5, 0]])
    assert_same(sr.max(r, axis=1, where=per_segment, empty=-1), [[-1, -1], [5, 6]])
    assert_same(sr.mean(r.values, axis=0, where=per_feature), [3, NAN])
    assert_same(sr.mean(r, where=r > 2), 4.5)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_empty_replaces_only_the_results_of_empty_segments(device, name):
    segments = [np.array(each, np.float32) for each in ([], [0, 0], [], [-INF], [NAN, 1], [])]
    replacement = name == "any" if name in ("any", "all") else 42
    with np.errstate(invalid="ignore"):
        expected = oracles.reduce_segments(name, segments)
    expected[[0, 2, 5]] = replacement
    result = getattr(sr, name)(sr.ragged(segments, device=device), axis=1, empty=replacement)
    assert_reduced(name, result, expected)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_an_empty_dense_axis(device, name):
    op, x = getattr(sr, name), sr.zeros((2, 0), device=device)
    assert op(x, axis=0).shape == (0,)
    assert_same(op(x, axis=1, empty=1), [1, 1])
    if name in ("max", "min", "argmax", "argmin"):
        with pytest.raises(ValueError, match="empty"):
            op(x, axis=1)
    else:
        assert_same(op(x, axis=1), [oracles.of_nothing(name, "float32")] * 2)


@pytest.mark.parametrize("correction", [1, 2.5])
def test_variance_with_a_correction(device, correction):
    r, segments = batch([0, 1, 2, 3, 50], device)
    expected = [
        oracles.reduce("std", rows, ddof=correction) if len(rows) > correction else -1
        for rows in segments
    ]
    assert_near(sr.std(r, axis=1, correction=correction, empty=-1), expected)


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_nothing_selected_gives_no_valid_index(device, name):
    op, r = getattr(sr, name), sr.ragged([[5.0, 1.0], [], [9.0], [1.0, 2.0, 3.0]], device=device)
    assert op(r, axis=1, where=r > 4).tolist() == [0, -1, 0, -4]
    assert op(r, axis=1, where=r > 4, empty=7).tolist() == [0, 7, 0, 7]
    x = sr.zeros((2, 3), device=device)
    assert [op(x, axis, where=x > 0).tolist() for axis in (0, 1, None)] == [[-3] * 3, [-4] * 2, -7]


def test_sum_and_prod_take_a_dtype(device):
    x = tensor([2**24, 1, 1], device, "float32")
    total = sr.sum(x, dtype=sr.float64)
    assert (total.dtype, total.item()) == (sr.float64, 2**24 + 2)
    assert sr.prod(tensor([200, 200], device, "uint8"), dtype=sr.float32).item() == 40_000


@pytest.mark.parametrize("width", [1, 24])
@pytest.mark.parametrize("length", [6, 33, 700, 9000])
def test_the_first_nan_or_else_the_first_tie_wins(device, length, width):
    indices = sorted({0, 1, length // 3, length - 2})
    for winner in (NAN, 5.0):
        values = np.zeros((len(indices), length, *trailing_for(width)), np.float32)
        for segment, index in zip(values, indices, strict=True):
            segment[[index, -1]] = winner
        r = sr.ragged(list(values), device=device)
        assert np.equal(sr.argmax(r, axis=1).numpy().T, indices).all()
        assert np.equal(sr.argmin(-r, axis=1).numpy().T, indices).all()
        assert_same(sr.max(r, axis=1), np.full(values[:, 0].shape, winner))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint32", "int64"])
def test_extremes_are_located_among_ties_at_any_length(device, dtype):
    @sr.fuse
    def indices(r):
        return sr.argmax(r, axis=1), sr.sum(r != r, axis=1), sr.argmin(+r, axis=1)

    worst = np.array([oracles.of_nothing(name, dtype) for name in ("max", "min")], dtype)
    for (width,) in cases(device, 2, (1, 2, 7, 24, 100, 2100)):
        rng = rng_for(dtype, width)
        lengths = [*range(35), 63, 64, 65, 127, 129, 300, 100_000 // width]
        segments = [np.full((length, width), rng.choice(worst), dtype) for length in lengths]
        for rows in segments:
            for value in (1, 2, NAN if dtype in FLOATS else 3):
                rows[rng.random(rows.shape) * len(rows) < 1] = value
        r = sr.Ragged.from_lengths(tensor(np.concatenate(segments), device), lengths)
        largest, _, smallest = indices(r)
        for name, fused in (("argmax", largest), ("argmin", smallest)):
            expected = oracles.reduce_segments(name, segments)
            assert_same(fused, expected, (name, width))
            assert_same(getattr(sr, name)(r, axis=1), expected, (name, width))


def test_nan_and_infinity_stay_in_their_segment(device):
    r = sr.ragged([[1.0], [NAN], [2.0, 3.0], [INF, -INF], [4.0]] * 40, device=device)
    assert_same(sr.sum(r, axis=1), [1, NAN, 5, NAN, 4] * 40)
    assert_same(sr.min(r, axis=1), [1, NAN, 2, -INF, 4] * 40)


@pytest.mark.parametrize("dtype", ["int16", "int32", "int64", "uint64"])
def test_a_mean_adds_integers_before_it_rounds_them(device, dtype):
    if is_sampled(device) and dtype != "int64":
        pytest.skip("it would compile too many kernels")
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    lists = [
        [high, low],
        [high // 9 + 1, low // 9],
        [high] * 999 + [low] * 999,
        [high] * 5,
        [low] * 3,
    ]
    r = sr.ragged(lists, dtype=getattr(sr, dtype), device=device)
    expected = [sum(each) / len(each) for each in lists]
    np.testing.assert_allclose(sr.mean(r, axis=1).numpy(), expected, 2 * EPSILON["float32"])
    if device == sr.cpu():
        doubles = sr.mean(r, axis=1, dtype=sr.float64, where=r >= low)
        np.testing.assert_allclose(doubles.numpy(), expected, 2 * EPSILON["float64"])


def test_extreme_integers_are_found(device):
    lowest, highest = -(2**63), 2**63 - 1
    r = sr.ragged([[lowest, lowest], [highest - 1, highest], [highest]], device=device)
    assert sr.argmax(r, axis=1).tolist() == [0, 1, 0]
    assert sr.argmin(r, axis=1).tolist() == [0, 0, 0]


@pytest.mark.parametrize("axis", [0, (0, 2), 3, -4, (1, 1), (1, -2)], ids=str)
def test_bad_axes_name_the_op(axis):
    with pytest.raises(ValueError, match="mean"):
        sr.mean(sr.ragged([[[1.0]], []]), axis=axis)


def test_bad_masks(device):
    r = sr.ragged([[1.0, 2.0], [3.0]], device=device)
    with pytest.raises(TypeError, match="bool"):
        sr.sum(r, axis=1, where=r)
    for mask in (sr.ragged([[True], [True, True]], device=device), r.values > 0):
        with pytest.raises(ValueError):
            sr.sum(r, axis=1, where=mask)
