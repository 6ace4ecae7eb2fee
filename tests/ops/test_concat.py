"""concat and stack, against NumPy on each segment."""

import numpy as np
import pytest
from support import DTYPES, MIXED, assert_same, batch, cases, draw, tensor, view

import serrate as sr

pytestmark = pytest.mark.kernels

OTHER = [0, 0, 2, 40, 1, 7, 0, 3]


@pytest.mark.parametrize("axis", [0, 1, -1, None])
def test_dense_arrays(device, axis):
    parts = [draw([n if i == (axis or 0) % 3 else 3 for i in range(3)]) for n in (2, 0, 5)]
    joined = sr.concat([view(each, "transposed", device) for each in parts], axis=axis)
    assert_same(joined, np.concatenate(parts, axis))
    if axis is not None:
        x = tensor(parts[0], device)
        assert_same(sr.stack((x, -x), axis=axis), np.stack((parts[0], -parts[0]), axis))


def test_batches_one_after_another(device):
    (a, first), (b, second) = batch(MIXED, device, (2,)), batch([3, 0], device, (2,), "float64")
    joined = sr.concat([a, b, a[:0]])
    assert joined.dtype == sr.float64
    assert_same(joined, first + second)


def test_segment_by_segment(device):
    for dtype, trailing in cases(device, 8, DTYPES, [(), (3,), (2, 8)]):
        a, first = batch(MIXED, device, trailing, dtype, "offset")
        b, second = batch(OTHER, device, trailing, dtype, "row gaps")
        each, shared = draw((len(MIXED), 2, *trailing), dtype), draw((1, 1, *trailing), dtype)
        parts = [tensor(shared, device, dtype), a, tensor(each, device, dtype), b]
        expected = [np.concatenate([shared[0], *x]) for x in zip(first, each, second, strict=True)]
        assert_same(sr.concat(parts, axis=1), expected, (dtype, trailing))


def test_on_a_trailing_axis_a_dense_part_is_repeated(device):
    (r, segments), context = batch(MIXED, device, (3,)), draw((len(MIXED), 1, 2))
    expected = [
        np.hstack([x, np.repeat(row, len(x), 0), x])
        for x, row in zip(segments, context, strict=True)
    ]
    assert_same(sr.concat([r, tensor(context, device), r], axis=-1), expected)
    assert_same(sr.stack([r, r], axis=2), [np.stack([x, x], 1) for x in segments])


def test_a_fused_function_joins_tensors_into_a_batch(device):
    join = sr.fuse(lambda a, b: sr.ragged([a, [], b + 1]))
    for size in (2, 3):
        ones = sr.ones(size, device=device)
        assert join(ones, ones[1:]).tolist() == [[1] * size, [], [2] * (size - 1)]


R = sr.ragged([[[1.0], [2.0]], [[3.0]]])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: sr.concat([]), ValueError, "at least one"),
        (lambda: sr.concat(R), TypeError, "list or tuple"),
        (lambda: sr.concat([R, R.values]), ValueError, "one rank"),
        (lambda: sr.concat([sr.ones((2, 3)), sr.ones((2, 4))]), ValueError, "agree on axis 1"),
        (lambda: sr.concat([R, sr.ones((2, 1, 1))]), TypeError, "all must be ragged"),
        (lambda: sr.concat([R, R[:1]], axis=1), ValueError, "agree on axis 0"),
        (lambda: sr.concat([R, sr.ones((2, 1, 4))], axis=1), ValueError, "agree on axis 2"),
        (lambda: sr.concat([R, sr.ones((2, 2, 1))], axis=2), ValueError, "one row for each"),
        (lambda: sr.concat([R, R[::-1]], axis=2), ValueError, "equal lengths"),
        (lambda: sr.stack([sr.ones(2), sr.ones(3)]), ValueError, "one shape"),
        (lambda: sr.stack([R, R]), ValueError, "trailing"),
    ],
)
def test_misuse_is_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()
