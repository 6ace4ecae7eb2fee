"""softmax and log_softmax along ragged and dense axes."""

import numpy as np
import pytest
from support import (
    FLOATS,
    INF,
    LAYOUTS,
    LENGTHS,
    MIXED,
    NAN,
    WIDTHS,
    assert_near,
    assert_same,
    batch,
    cases,
    draw,
    lengths_for,
    oracles,
    split,
    tensor,
    trailing_for,
    view,
)

import serrate as sr

pytestmark = pytest.mark.kernels

both = pytest.mark.parametrize("name", ["softmax", "log_softmax"])


def assert_normalized(name, actual, expected, note=""):
    """Weights must be right however small; their logarithms may cancel."""
    assert_near(actual, expected, note, scale=0 if name == "softmax" else 1)


def check(name, r, segments, note):
    result = getattr(sr, name)(r, axis=1)
    assert result.dtype == r.dtype
    assert_normalized(name, result, [getattr(oracles, name)(rows) for rows in segments], note)


@pytest.mark.parametrize("distribution", LENGTHS)
@pytest.mark.parametrize("width", WIDTHS)
def test_every_width_and_distribution(device, width, distribution):
    r, segments = batch(lengths_for(distribution, width), device, trailing_for(width))
    check("softmax", r, segments, width)


@both
def test_every_float_dtype_and_layout(device, name):
    for dtype, layout, trailing in cases(device, 5, FLOATS, LAYOUTS, [(), (2, 3), (40,)]):
        check(name, *batch(MIXED, device, trailing, dtype, layout), (dtype, layout, trailing))


@both
def test_dense_and_trailing_axes(device, name):
    op, oracle, values = getattr(sr, name), getattr(oracles, name), draw((6, 50, 3))
    for axis, layout in cases(device, 2, (0, 1, -1), LAYOUTS):
        expected = np.moveaxis(oracle(np.moveaxis(values, axis, 0)), 0, axis)
        assert_normalized(name, op(view(values, layout, device), axis=axis), expected, layout)
    last = oracle(values.T).T
    assert_normalized(name, op(tensor(values, device)), last)
    r = sr.Ragged.from_lengths(tensor(values, device), [4, 0, 2])
    assert_normalized(name, op(r), split(last, [4, 0, 2]))


@both
@pytest.mark.parametrize("trailing", [(), (3,)], ids=str)
def test_where_leaves_rows_out(device, name, trailing):
    keep, values = draw(sum(MIXED), "bool"), draw((sum(MIXED), *trailing))
    keep[: MIXED[0]] = False
    values[~keep] = NAN
    r, mask = (sr.Ragged.from_lengths(tensor(each, device), MIXED) for each in (values, keep))
    pairs = zip(
        split(values, MIXED), split(keep[:, None] if trailing else keep, MIXED), strict=True
    )
    expected = [getattr(oracles, name)(rows, chosen) for rows, chosen in pairs]
    assert_normalized(name, getattr(sr, name)(r, axis=1, where=mask), expected)


@pytest.mark.parametrize("length", [4, 64, 4096])
def test_extreme_scores_stay_in_their_segment(device, length):
    rest, share = length - 1, 1 / length
    scores_and_weights = [
        ([3e38] * length, [share] * length),
        ([-INF] * length, [NAN] * length),
        ([-3e38] * length, [share] * length),
        ([0.0] * rest + [NAN], [NAN] * length),
        ([-INF] * rest + [-1e30], [0] * rest + [1]),
        ([-3e38] * rest + [3e38], [0] * rest + [1]),
    ]
    scores, weights = zip(*scores_and_weights, strict=True)
    assert_same(sr.softmax(sr.ragged(scores, device=device), axis=1), weights)


def long_scores(length):
    """What a GPU's online sum finds hardest: a maximum that keeps moving, and infinities."""
    ramp, noise = np.linspace(0, 1, length), draw(length, "float64")
    at = np.arange(length)
    return [
        *(slope * ramp for slope in (1e-3, 1, 60, -60, 1e6)),
        noise - 1e4,
        np.where(at < length - 9, -INF, noise),
        np.where(at % 2 == 0, -INF, noise),
        *(np.where(at == index, odd, noise) for odd in (INF, NAN) for index in (0, length - 1)),
        np.where(at == 5, NAN, -INF),
        np.full(length, -INF),
    ]


@pytest.mark.every_case
@pytest.mark.parametrize(("width", "dtype"), [(1, "float32"), (7, "float32"), (8, "float64")])
def test_long_segments_whose_maximum_keeps_moving(device, width, dtype):
    segments = [np.tile(each[:, None], width).astype(dtype) for each in long_scores(4500)]
    r = sr.ragged(segments, device=device)
    with np.errstate(invalid="ignore"):
        weights = [np.exp(rows - rows.max(0).astype("float64")) for rows in segments]
        expected = [each / each[:, 0].sum() for each in weights]
    assert_normalized("softmax", sr.softmax(r, axis=1), expected)
    with np.errstate(over="ignore"):
        expected = oracles.reduce_segments("logsumexp", segments)
    assert_near(sr.logsumexp(r, axis=1), expected, scale=1)


def test_long_segments_ignore_what_a_mask_leaves_out(device):
    kept, scores = np.arange(4500) % 3 > 0, np.stack(long_scores(4500)).astype("float32")
    x, mask = (tensor(each, device) for each in (np.where(kept, scores, NAN), kept))
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores[:, kept] - scores[:, kept].max(1, keepdims=True).astype("float64"))
        expected = np.zeros(scores.shape)
        expected[:, kept] = weights / weights.sum(1, keepdims=True)
        totals = np.logaddexp.reduce(scores[:, kept], 1, dtype="float64")
    assert_near(sr.softmax(x, axis=1, where=mask), expected)
    assert_near(sr.logsumexp(x, axis=1, where=mask), totals, scale=1)


def test_sums_of_exponentials_with_any_shift_and_in_any_pass(device):
    def total(x):
        return sr.sum(sr.exp(x), axis=1, keepdims=True)

    @sr.fuse
    def totals(r):
        centred = r - sr.mean(r, axis=1, keepdims=True)
        first = total(centred - sr.min(centred, axis=1, keepdims=True))
        second = total(centred - sr.log(first))
        return first, second, total(centred - second)

    r, segments = batch([3, 100, 2049, 9000], device, (3,))
    expected = []
    for rows in segments:
        centred = rows - rows.mean(0, dtype="float64")
        weight = np.exp(centred).sum(0, keepdims=True)
        first = weight / np.exp(centred.min(0))
        expected.append([first, weight / first, weight / np.exp(weight / first)])
    for actual, wanted in zip(totals(r), np.stack(expected, axis=1), strict=True):
        assert_near(actual, wanted, scale=0)


def test_nothing_to_normalize(device):
    assert sr.softmax(sr.zeros((3, 0), device=device)).shape == (3, 0)
    assert sr.softmax(sr.ragged([[], []], device=device), axis=1).tolist() == [[], []]


@both
def test_the_batch_axis_is_refused(name):
    with pytest.raises(ValueError, match=name):
        getattr(sr, name)(sr.ragged([[1.0], [2.0]]), axis=0)


def test_empty_rows_take_no_work_however_many(device):
    assert sr.softmax(sr.zeros((2**50, 0), device=device)).shape == (2**50, 0)
