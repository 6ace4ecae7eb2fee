"""take, take_along_axis and every kind of index, against NumPy on each segment."""

import numpy as np
import pytest
from support import (
    DTYPES,
    LAYOUTS,
    MIXED,
    NAN,
    assert_same,
    batch,
    cases,
    draw,
    rng_for,
    split,
    tensor,
    view,
)

import serrate as sr

pytestmark = pytest.mark.kernels

FULL = [5, 33, 1, 2100, 12]
ALL = slice(None)


def ragged(values, lengths, device):
    return sr.Ragged.from_lengths(tensor(values, device), lengths)


def test_take_with_ragged_ids_of_every_dtype_width_and_layout(device):
    ids = rng_for("take").integers(-37, 37, sum(MIXED))
    for dtype, trailing, layout in cases(device, 12, DTYPES, [(), (3,), (2, 32)], LAYOUTS):
        table = draw((37, *trailing), dtype)
        taken = sr.take(view(table, layout, device, dtype), ragged(ids, MIXED, device), axis=0)
        assert_same(taken, split(table[ids], MIXED), (dtype, trailing, layout))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_take_on_dense_axes(device, axis):
    values = draw((4, 5, 6))
    for shape, dtype in cases(device, 3, [(), (0,), (7,), (2, 3)], ["int8", "uint64"]):
        ids = rng_for(shape).integers(0, 4, shape).astype(dtype)
        taken = sr.take(tensor(values, device), tensor(ids, device), axis=axis)
        assert_same(taken, np.take(values, ids.astype(int), axis), shape)


def test_take_from_rows_wider_than_a_tile(device):
    table, ids = draw((5, 5000), "float16"), [4, 0, 4]
    assert_same(sr.take(tensor(table, device), ids, axis=0), table[ids])


def test_take_on_each_axis_of_a_batch(device):
    r, segments = batch(FULL, device, (4,))
    assert_same(sr.take(r, [3, -1, 3], axis=0), [segments[i] for i in (3, -1, 3)])
    assert_same(sr.take(r, [0, -1], axis=1), [each[[0, -1]] for each in segments])
    assert_same(sr.take(r, [2, 2, 0], axis=2), [each[:, [2, 2, 0]] for each in segments])
    assert_same(r[:, sr.positions(r) // 2], [x[np.arange(len(x)) // 2] for x in segments])


@pytest.mark.parametrize(
    ("trailing", "of_ids"), [((), ()), ((3,), (3,)), ((2, 4), (1, 1)), ((2, 4), (2, 1))]
)
def test_take_along_the_ragged_axis(device, trailing, of_ids):
    r, segments = batch(FULL, device, trailing)
    for counts in ([2] * 5, [1] * 5, [0, 40, 3, 1, 2050]):
        ids = [
            rng_for(n).integers(-n, n, (count, *of_ids))
            for n, count in zip(FULL, counts, strict=True)
        ]
        expected = [np.take_along_axis(x, i, 0) for x, i in zip(segments, ids, strict=True)]
        is_dense = len(set(counts)) == 1
        given = tensor(ids, device) if is_dense else ragged(np.concatenate(ids), counts, device)
        assert_same(sr.take_along_axis(r, given, axis=1), expected, counts)


@pytest.mark.parametrize(
    ("shape", "of_ids", "axis"),
    [
        ((4, 5, 6), (4, 5, 1), 2),
        ((4, 5, 6), (4, 9, 6), 1),
        ((4, 5, 6), (2, 1, 6), 0),
        ((1, 5, 6), (4, 2, 1), 1),
        ((0, 5), (0, 2), 1),
    ],
)
def test_take_along_dense_axes(device, shape, of_ids, axis):
    values, ids = draw(shape), rng_for(of_ids).integers(-4, 4, of_ids)
    taken = sr.take_along_axis(tensor(values, device), tensor(ids, device), axis=axis)
    assert_same(taken, np.take_along_axis(values, ids, axis))


def test_ragged_ids_along_a_trailing_axis_and_into_a_dense_tensor(device):
    r, _ = batch(MIXED, device, (7,))
    ids = rng_for("trailing").integers(-7, 7, (sum(MIXED), 2))
    expected = np.take_along_axis(r.values.numpy(), ids, 1)
    assert_same(sr.take_along_axis(r, ragged(ids, MIXED, device), axis=2), split(expected, MIXED))
    dense = draw((len(MIXED), 7))
    taken = sr.take_along_axis(tensor(dense, device), ragged(ids[:, 0], MIXED, device), axis=1)
    assert_same(taken, [row[i] for row, i in zip(dense, split(ids[:, 0], MIXED), strict=True)])


def test_slices_of_each_segment_and_of_the_batch(device):
    r, segments = batch(MIXED, device, (2,))
    bounds = [None, 0, 2, -1, -40, 2**70]
    for start, stop, step in cases(device, 20, bounds, bounds, [None, 3, -1, -2, 2**63]):
        part = slice(start, stop, step)
        assert_same(r[:, part], [each[part] for each in segments], part)
        assert r[part].tolist() == [each.tolist() for each in segments[part]]


def test_slice_segments_with_a_bound_for_each(device):
    r, segments = batch(MIXED, device)
    starts, stops = [1, 5, -3, 0, 2049, -1, 20, -400], [4, 9, 33, 0, 9999, 0, 2, -1]
    sliced = sr.slice_segments(r, tensor(starts, device, "int32"), stops)
    assert_same(sliced, [x[a:b] for x, a, b in zip(segments, starts, stops, strict=True)])
    assert_same(sr.slice_segments(r, stop=tensor(-2, device)), [x[:-2] for x in segments])
    assert_same(sr.slice_segments(r, -(2**70)), segments)


@pytest.mark.parametrize("trailing", [(), (5,)])
def test_a_row_of_each_segment(device, trailing):
    r, segments = batch(FULL, device, trailing)
    assert_same(r[:, 0], [each[0] for each in segments])
    assert_same(r[1::2, -2, ...], [each[-2] for each in segments[1::2]])


@pytest.mark.parametrize("trailing", [(), (6,)])
def test_masks_keep_rows_or_segments(device, trailing):
    r, segments = batch(MIXED, device, trailing, layout="reversed")
    for share in (0, 0.4, 1):
        mask = rng_for(share).random(sum(MIXED)) < share
        kept = [x[m] for x, m in zip(segments, split(mask, MIXED), strict=True)]
        assert_same(r[ragged(mask, MIXED, device)], kept)
        keep = mask[: len(MIXED)]
        expected = [x.tolist() for x, k in zip(segments, keep, strict=True) if k]
        assert r[tensor(keep, device)].tolist() == expected


def test_a_trace_of_an_empty_mask_serves_longer_ones(device):
    x, positive = tensor([1, -2, 3], device), sr.fuse(lambda x: x[x > 0])
    assert [positive(each).tolist() for each in (x[:0], x)] == [[], [1, 3]]


MASK = draw((4, 5), "bool")
KEYS = [
    [3, 0, -1],
    [],
    np.array([[1, 1], [0, 2]]),
    (ALL, [4, 0]),
    (..., np.array([5])),
    ([1, 2], [3, 4]),
    ([1, 2], ALL, [3, 4]),
    (np.array([[0], [1]]), [1, 2, 3], -1),
    (0, ALL, [1, 2]),
    (slice(1, None), None, [1, 1], 2),
    ([0, 1], None, [2, 3]),
    MASK,
    MASK[:, :0],
    (MASK, slice(None, None, -2)),
    (ALL, MASK[0]),
    (None, 1, draw((5, 6), "bool")),
    np.zeros(4, bool),
    np.array(True),
]


def on_device(key, device):
    if isinstance(key, tuple):
        return tuple(on_device(each, device) for each in key)
    return tensor(key, device) if isinstance(key, np.ndarray) else key


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_arrays_index_and_assign_as_in_numpy(device, key):
    values = draw((4, 5, 6))
    x, own = tensor(values, device), on_device(key, device)
    assert_same(x[own], values[key])
    values[key] = new = draw(values[key].shape, seed=1)
    x[own] = tensor(new, device)
    assert_same(x, values)


def test_assignment_to_rows_of_a_batch(device):
    r = sr.ragged([[1, 2, 3], [4], [5, 6]], device=device)
    r[:, 0] = 0
    r[r > 5] += 10
    r[::2, 1:2] = -1
    assert r.tolist() == [[0, -1, 3], [0], [0, -1]]


def test_flip_reverses_segments_rows_and_columns(device):
    r, segments = batch(MIXED, device, (3,))
    assert_same(sr.flip(r, axis=1), [each[::-1] for each in segments])
    assert_same(sr.flip(r), [each[::-1, ::-1] for each in segments[::-1]])


OUT_OF_RANGE = {
    "take": lambda r, i: sr.take(r.values, i[0]),
    "take rows": lambda r, i: sr.take(sr.reshape(r.values, (3, 2)), i, axis=0),
    "take from nothing": lambda r, i: sr.take(r.values[:0], i[0]),
    "take_along_axis": lambda r, i: sr.take_along_axis(r, i, axis=1),
    "index segments": lambda r, i: r[i[:, 0]].values,
    "index pairs": lambda r, i: i[i, 0 * i],
    "group_by": lambda r, i: sr.group_by(i[:, 0], 3).segments.lengths,
}


@pytest.mark.parametrize("name", OUT_OF_RANGE)
def test_an_index_out_of_range_raises_once_and_the_device_goes_on(device, name):
    r, job = sr.ragged([[1, 2], [3, 4], [5, 6]], device=device), OUT_OF_RANGE[name]
    for bad, dtype in cases(device, 2, [6, 2**40, 2**63 - 1], ["int64", "uint64"]):
        for function, index in [(job, bad), (sr.fuse(job), -bad - 1 if dtype == "int64" else bad)]:
            with pytest.raises(IndexError, match=f"{name.split()[0]}: .*{index}"):
                function(r, tensor([[index], [0], [1]], device, dtype)).numpy()
            assert sr.sum(r).item() == 21


@pytest.mark.parametrize("flag", [True, False, np.True_])
def test_a_bool_is_a_mask_with_no_axes(flag):
    for key in [flag, (flag, 1), (1, flag), (slice(None), flag), (..., flag), (0, ..., flag)]:
        expected = np.arange(6).reshape(2, 3)
        x = sr.asarray(expected.copy())
        assert_same(x[key], expected[key], key)
        x[key] = expected[key] = 9
        assert_same(x, expected, key)


def test_a_fault_shows_at_synchronize_and_spoils_no_assignment(device):
    x = tensor([1.0, 2.0], device)
    with pytest.raises(IndexError, match=f"{2**63 - 1} or more is .* size 2"):
        sr.take(x, tensor([2**64 - 1], device, "uint64"))
        sr.synchronize(device)
    with pytest.raises(IndexError):
        x[[1, 2]] = NAN
    assert_same(x, [1, 2])


def test_only_ids_that_exist_are_checked(device):
    r = sr.ragged([[1, 2], [], [3]], device=device)
    first = sr.fuse(lambda r: sr.take_along_axis(r, sr.zeros_like(r), axis=1))
    assert first(r).tolist() == [[1, 1], [], [3]]
    with pytest.raises(IndexError, match="size 0"):
        r[:, -1].numpy()


R = sr.ragged([[1.0, 2.0], [3.0]])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: R[sr.ragged([[True], [False, True]])], ValueError, "mask.*segment 0 has 2 rows"),
        (lambda: R[[True]], IndexError, r"mask of shape \(1,\) does not match"),
        (lambda: R[sr.ones((2, 2), dtype=sr.bool)], IndexError, "does not match"),
        (lambda: R[..., None][(R > 0)[..., None]], IndexError, "whole rows"),
        (lambda: R[[0], [0]], IndexError, "take_along_axis"),
        (lambda: R[sr.argsort(R)], IndexError, r"x\[:, ids\]"),
        (lambda: R[:, : R.lengths], TypeError, "slice_segments"),
        (lambda: R[[[0]]], IndexError, "must be a vector"),
        (lambda: R[[0.5]], IndexError, "float32"),
        (lambda: R[:, ::0], ValueError, "step"),
        (lambda: sr.ones((2, 2))[[True, False], [0]], IndexError, "only array"),
        (lambda: sr.ones((2, 2))[[0, 1], [0, 1, 0]], ValueError, "index: cannot broadcast"),
        (lambda: sr.take(R.values, R), TypeError, "take: .*integers.*float32"),
        (lambda: sr.take(sr.ones((2, 2)), [0]), ValueError, "take: .*axis="),
        (lambda: sr.take(sr.ones((2, 2)), sr.positions(R), axis=1), ValueError, "ragged ids"),
        (lambda: sr.take_along_axis(R, [0], axis=1), ValueError, "rank"),
        (lambda: sr.take_along_axis(R, [[0]] * 3, axis=1), ValueError, "2 segments"),
        (lambda: sr.take_along_axis(R, [[0]], axis=0), ValueError, "axis 0"),
        (lambda: sr.slice_segments(R, [0, 1, 2]), ValueError, r"each segment.*\(3,\)"),
        (lambda: sr.slice_segments(R, 1.0), TypeError, "integer"),
    ],
)
def test_misuse_is_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_ids_on_another_device_are_refused(accelerator):
    with pytest.raises(sr.DeviceMismatchError, match="take"):
        sr.take(sr.ones(2, device=accelerator), sr.asarray([0]))
