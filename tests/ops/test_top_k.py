"""top_k, against the start of NumPy's stable sort."""

import numpy as np
import pytest
from support import (
    DTYPES,
    FLOATS,
    INF,
    NAN,
    assert_same,
    cases,
    draw,
    is_sampled,
    rng_for,
    split,
    tensor,
)

import serrate as sr

pytestmark = pytest.mark.kernels

# Around a warp, a tile and a chunk, with long segments side by side.
LENGTHS = [0, 1, 31, 33, 257, 4095, 4096, 6200, 0, 2, 1030, 20_001]


def best_of(x, k, largest=True, axis=0):
    if largest:  # The reverse of ascending, with the ties turned back.
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
    else:
        order = np.argsort(x, axis, kind="stable")
    return np.take(order, range(min(k, x.shape[axis])), axis)


def check_segments(r, segments, k, largest=True, axis=1):
    values, indices = sr.top_k(r, k, axis=axis, largest=largest)
    orders = [best_of(x, k, largest, axis - 1) for x in segments]
    assert_same(indices, orders, (k, largest))
    taken = [np.take_along_axis(x, i, axis - 1) for x, i in zip(segments, orders, strict=True)]
    assert_same(values, taken, (k, largest))


def test_every_dtype_with_ties(device):
    for dtype in ["float32"] if is_sampled(device) else DTYPES:
        pool = draw(3000, dtype)
        if dtype in FLOATS:
            pool[:6] = [NAN, -NAN, INF, -INF, 0.0, -0.0]
        values = rng_for(dtype).choice(pool, sum(LENGTHS))
        r = sr.Ragged.from_lengths(tensor(values, device, dtype), LENGTHS)
        for k, largest in [(1, True), (10, False), (32, True), (33, False), (3000, True)]:
            check_segments(r, split(values, LENGTHS), k, largest)


@pytest.mark.parametrize("k", [0, 5, 100, 9000, 2**62])
def test_any_order_of_keys(device, k):
    rising = np.arange(70_000, dtype="float32")
    zeros = np.where(rising % 3 == 0, np.float32(-0.0), np.float32(0))
    segments = [rising, -rising, rising % 32 * 1e5 + rising, zeros, zeros + NAN, rising[:0]]
    r = sr.ragged(segments, device=device)
    for largest in (True, False):
        check_segments(r, segments, k, largest)


@pytest.mark.parametrize("k", [3, 40])
def test_every_axis_of_strided_views(device, k):
    values = np.round(draw((4200, 4, 6), "float32"), 1)
    x = tensor(values, device)
    views = [np.s_[:], np.s_[:, :-1], np.s_[::-1, :, ::2], np.s_[:90:2, :3, 1:]]
    for view, axis in cases(device, 12, views, range(3)):
        best, indices = sr.top_k(x[view], k, axis)
        assert_same(indices, best_of(values[view], k, axis=axis), (view, axis))
        assert_same(best, np.take_along_axis(values[view], indices.numpy(), axis))
    lengths = [3, 0, 4100, 97]
    r = sr.Ragged.from_lengths(x[:, 1:, ::-1], lengths)
    for axis in [1] if is_sampled(device) else [1, 2, 3]:
        check_segments(r, split(values[:, 1:, ::-1], lengths), k, axis=axis)


@pytest.mark.parametrize("k", [10, 500])
def test_memory_follows_the_result(device, k):
    values = rng_for(k).permutation(1 << 20).astype("float32")
    x = tensor(values, device)
    sr.reset_peak(device)
    before = sr.stats(device).bytes_in_use
    indices = sr.top_k(x, k)[1]
    assert sr.stats(device).bytes_peak - before < values.size // 4
    assert_same(indices, best_of(values, k))


@pytest.mark.parametrize("k", [2, 35])
def test_a_trace_serves_other_sizes(k):
    def total(x):
        return sr.sum(sr.top_k(x * 2, k, axis=1)[0])

    slope = sr.fuse(sr.grad(total))
    for length in (50, 3, 70):
        values = draw((2, length), "float32")
        expected = np.zeros_like(values)
        np.put_along_axis(expected, best_of(values, k, axis=1), 2, 1)
        assert_same(slope(sr.asarray(values)), expected)
        assert_same(slope(sr.ragged(list(values))), list(expected))
