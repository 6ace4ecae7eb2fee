"""The CPU's combined loops give the bits of the separate ops."""

import numpy as np
import pytest

import serrate as sr

# On both sides of a vector, two, eight, a tile and a chunk, for every instruction set.
EDGES = [0, 1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 300]
LENGTHS = {
    1: [*EDGES, *range(20), *range(20), 2047, 2048, 2049, 8192, 8193, 1000, 300_001, 5],
    64: [*EDGES, 4000, 0],
    80: EDGES,
    128: [*EDGES, 5000, 3],
    2080: [0, 1, 2, 130, 1],
}


def repeated(per_segment, lengths):
    return np.repeat(np.asarray(per_segment), lengths, axis=0)


def summed(rows, lengths):
    return sr.sum(sr.Ragged.from_lengths(rows, lengths), axis=1).numpy()


def assert_same_bits(actual, expected):
    assert actual.numpy().tobytes() == expected.tobytes()


def batch(lengths, width, dtype):
    shape = (sum(lengths),) if width == 1 else (sum(lengths), width)
    x = np.random.default_rng(width).standard_normal(shape, dtype)
    return x, sr.Ragged.from_lengths(x, lengths)


def softmax_in_steps(x, r, lengths):
    weights = sr.exp(sr.asarray(x - repeated(sr.max(r, axis=1), lengths))).numpy()
    return weights * (1 / repeated(summed(weights, lengths), lengths))


@sr.fuse
def spread(r):
    return sr.sum(sr.square(r - sr.mean(r, axis=1, keepdims=True)), axis=1)


@sr.fuse
def several_uses(r):
    top = sr.max(r, axis=1, keepdims=True)
    below, scaled = r - top, top * r
    sums = [sr.sum(each, axis=1) for each in (below, sr.square(below), scaled, r / top)]
    return below, sr.square(r), *sums, sr.sum(sr.square(r), axis=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", LENGTHS)
def test_the_bits_are_those_of_separate_ops(width, dtype):
    lengths = LENGTHS[width]
    x, r = batch(lengths, width, dtype)
    residuals = x - repeated(sr.mean(r, axis=1), lengths)
    assert_same_bits(spread(r), summed(residuals * residuals, lengths))
    assert_same_bits(sr.softmax(r, axis=1).values, softmax_in_steps(x, r, lengths))

    top = repeated(sr.max(r, axis=1), lengths)
    below, squares, *sums = several_uses(r)
    assert_same_bits(below.values, x - top)
    assert_same_bits(squares.values, x * x)
    terms = x - top, np.square(x - top), top * x, x / top, x * x
    for actual, rows in zip(sums, terms, strict=True):
        assert_same_bits(actual, summed(rows, lengths))


def test_a_result_that_is_written_past_the_caches():
    lengths = [*EDGES, 200] * 30
    x, r = batch(lengths, 128, np.float32)
    assert x.nbytes > 16 << 20
    assert_same_bits(sr.softmax(r, axis=1).values, softmax_in_steps(x, r, lengths))


def test_a_neighbour_that_is_not_finite_stays_in_its_segment():
    lengths = [3, 1, 70, 1, 3000, 1]
    x, clean = batch(lengths, 1, np.float32)
    x = x.copy()
    x[np.cumsum(lengths)[::2]] = np.nan, np.inf, -np.inf
    assert_same_bits(spread(sr.Ragged.from_lengths(x, lengths))[::2], spread(clean).numpy()[::2])
