"""Products of ragged batches, against a loop over their segments."""

import numpy as np
import pytest
from support import (
    FLOATS,
    INF,
    NAN,
    assert_same,
    round_to,
    small_integers,
    split,
    surrounded,
    tensor,
)

import serrate as sr

pytestmark = pytest.mark.kernels

LENGTHS = {
    "mixed": [5, 0, 1, 67, 0, 18, 128, 129, 300, 0],
    "tiny": [i * i % 11 for i in range(400)],
    "skewed": [3, 0, 9001, 1, 700],
    "one row": [0, 1, 0],
    "no rows": [0, 0],
    "no segments": [],
}
SIZES = [(1, 1), (6, 3), (33, 70), (64, 64), (72, 264)]


def ragged(values, lengths, device, dtype="float32", margin=0, transposed=False):
    return sr.Ragged.from_lengths(surrounded(values, device, dtype, margin, transposed), lengths)


def by_segment(values, lengths, weights, dtype):
    products = [rows @ each for rows, each in zip(split(values, lengths), weights, strict=True)]
    return round_to(np.concatenate([np.zeros((0, weights.shape[2])), *products]), dtype)


def outer(a, b, lengths, dtype):
    pairs = zip(split(a, lengths), split(b, lengths), strict=True)
    shape = (len(lengths), a.shape[1], b.shape[1])
    return round_to(np.reshape([x.T @ y for x, y in pairs], shape), dtype)


@pytest.mark.parametrize("dtype", [*FLOATS, "int64"])
@pytest.mark.parametrize("transposed", ["", "a", "b"])
def test_a_matrix_for_each_segment(device, dtype, transposed):
    for name, lengths in LENGTHS.items():
        for (depth, columns), margin in zip(SIZES, (0, 8, 3, 0, 8), strict=True):
            values = small_integers(sum(lengths), depth)
            weights = small_integers(len(lengths), depth, columns, seed=1)
            r = ragged(values, lengths, device, dtype, margin, "a" in transposed)
            result = r @ surrounded(weights, device, dtype, margin, "b" in transposed)
            assert result.segments == r.segments
            assert_same(result.values, by_segment(values, lengths, weights, dtype), (name, depth))


@pytest.mark.parametrize("dtype", [*FLOATS, "int32"])
@pytest.mark.parametrize("transposed", ["", "ab"])
def test_segment_outer(device, dtype, transposed):
    for name, lengths in LENGTHS.items():
        for (rows, columns), margin in zip(SIZES, (0, 8, 3, 0, 8), strict=True):
            a, b = small_integers(sum(lengths), rows), small_integers(sum(lengths), columns, seed=1)
            x, y = (
                ragged(each, lengths, device, dtype, margin, bool(transposed)) for each in (a, b)
            )
            assert_same(sr.segment_outer(x, y), outer(a, b, lengths, dtype), (name, rows))


def test_one_operand_for_every_row(device):
    lengths = LENGTHS["mixed"]
    for trailing, shape in [
        ((6,), (6,)),
        ((6,), (6, 1)),
        ((6,), (6, 35)),
        ((6,), (1, 6, 35)),
        ((0,), (0, 2)),
        ((2, 6), (6,)),
        ((2, 6), (6, 3)),
        ((4, 2, 6), (4, 6, 3)),
    ]:
        values, weight = small_integers(sum(lengths), *trailing), small_integers(*shape, seed=1)
        result = sr.Ragged.from_lengths(tensor(values, device), lengths) @ tensor(weight, device)
        expected = values @ (weight[0] if len(trailing) == 1 and len(shape) == 3 else weight)
        assert_same(result, split(expected, lengths), shape)


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_and_infinity_stay_in_their_segment(device, dtype):
    lengths = [130, 3, 0, 70, 5, 200]
    values, weights = small_integers(408, 64), small_integers(6, 64, 72, seed=1)
    values[130:133], values[203:208], weights[[1, 2, 4]] = NAN, INF, NAN
    r = ragged(values, lengths, device, dtype)
    with np.errstate(invalid="ignore"):
        expected = by_segment(values, lengths, weights, dtype)
        assert_same((r @ tensor(weights, device, dtype)).values, expected)
        assert_same(sr.segment_outer(r, r), outer(values, values, lengths, dtype))


def test_more_segments_than_a_grid_axis_holds(device):
    lengths = [1, 0, 2] * 25_000
    values, weights = small_integers(75_000, 2), small_integers(75_000, 2, 3, seed=1)
    r = ragged(values, lengths, device)
    expected = np.einsum("rk,rkn->rn", values, np.repeat(weights, lengths, axis=0))
    assert_same((r @ tensor(weights, device)).values, expected)
    assert_same(sr.segment_outer(r, r), outer(values, values, lengths, "float32"))


def test_vecdot_along_rows_and_along_segments(device):
    lengths = LENGTHS["mixed"]
    values = small_integers(sum(lengths), 6)
    r, segments = ragged(values, lengths, device), split(values * values, lengths)
    assert_same(sr.vecdot(r, r), [each.sum(1) for each in segments])
    assert_same(sr.vecdot(r, r, axis=1), [each.sum(0) for each in segments])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_new_lengths_neither_retrace_nor_compile(device, dtype):
    every_form = sr.fuse(lambda r, w, v: (r @ w, r @ w[0], r @ v, sr.segment_outer(r, r)))
    vector, compilations = small_integers(64), []
    for lengths in (LENGTHS[name] for name in ("mixed", "tiny", "skewed", "one row")):
        values, weights = small_integers(sum(lengths), 64), small_integers(len(lengths), 64, 16)
        operands = (tensor(each, device, dtype) for each in (weights, vector))
        own, shared, dots, outers = every_form(ragged(values, lengths, device, dtype), *operands)
        assert_same(own.values, by_segment(values, lengths, weights, dtype))
        assert_same(shared.values, round_to(values @ weights[0], dtype))
        assert_same(dots.values, round_to(values @ vector, dtype))
        assert_same(outers, outer(values, values, lengths, dtype))
        compilations.append(sr.stats(device).compilations)
    assert (every_form.cache_info().misses, len(set(compilations))) == (1, 1)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda r: r @ sr.ones((7, 2)), r"\(2, None, 6\) by shape \(7, 2\).*6 and 7"),
        (lambda r: r @ sr.ones((9, 6, 2)), "9 matrices are neither 1 nor one for each of 2"),
        (lambda r: r @ sr.ones((2, 1, 6, 2)), "meets the ragged axis"),
        (lambda r: r @ r, "only the left operand may be ragged"),
        (lambda r: sr.ones((2, 3)) @ r, "only the left operand may be ragged"),
        (lambda r: r[..., 0] @ sr.ones(3), "call segment_outer or vecdot"),
        (lambda r: sr.segment_outer(r, r[..., 0]), r"segment_outer: .*x\[\.\.\., None\]"),
        (lambda r: sr.segment_outer(r, sr.Ragged(r.values, [3, 2])), "segment_outer: "),
        (lambda r: sr.vecdot(r, r, axis=0), "cannot be summed along axis 0"),
    ],
)
def test_mismatches_are_explained(call, words):
    with pytest.raises(ValueError, match=words):
        call(sr.Ragged.from_lengths(sr.ones((5, 6)), [2, 3]))
