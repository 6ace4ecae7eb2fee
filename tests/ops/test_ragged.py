"""Building, indexing and broadcasting a Ragged."""

import itertools

import numpy as np
import pytest
from support import (
    LAYOUTS,
    LENGTHS,
    MIXED,
    WIDTHS,
    assert_same,
    batch,
    cases,
    draw,
    lengths_for,
    tensor,
    view,
)

import serrate as sr

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize(
    ("sequences", "dtype", "shape"),
    [
        ([[1, 2], [], [3]], sr.int64, (3, None)),
        ([[1], [2.5, True]], sr.float32, (2, None)),
        ([[True], [False, True]], sr.bool, (2, None)),
        ([[], [[1, 2]], [[3, 4], [5, 6]]], sr.int64, (3, None, 2)),
        ([[1, 2], [3, 4]], sr.int64, (2, None)),
        ([[], []], sr.float32, (2, None)),
        ([], sr.float32, (0, None)),
    ],
    ids=str,
)
def test_from_lists_and_back(device, sequences, dtype, shape):
    r = sr.ragged(iter(sequences), device=device)
    assert (r.dtype, r.shape, r.ndim, len(r)) == (dtype, shape, len(shape), shape[0])
    assert r.device == device
    assert r.tolist() == [segment.tolist() for segment in r] == sequences
    assert r.max_length == max(map(len, sequences), default=0)


def test_from_arrays_and_tensors(device):
    segments = [draw((length, 2, 3), "int16") for length in (4, 0, 1)]
    for given in (segments, [view(each, "transposed", device) for each in segments]):
        r = sr.ragged([*given, []], device=device)
        assert (r.dtype, r.shape) == (sr.int16, (4, None, 2, 3))
        assert_same(r, [*segments, segments[1]])


def test_from_mixed_sources():
    r = sr.ragged([(1, 2), range(3), np.array([0.5]), [np.float32(4)], sr.asarray([7])])
    assert r.tolist() == [[1, 2], [0, 1, 2], [0.5], [4], [7]]


def test_lists_convert_straight_to_the_dtype():
    assert sr.ragged([[0.1]], dtype=sr.float64).tolist() == [[0.1]]
    assert sr.ragged([[2**64 - 1], [1]], dtype=sr.uint64).tolist() == [[2**64 - 1], [1]]
    assert sr.ragged([[1.5], []], dtype=sr.bfloat16).tolist() == [[1.5], []]
    with pytest.raises(OverflowError):
        sr.ragged([[1], [300]], dtype=sr.uint8)


@pytest.mark.parametrize(
    ("sequences", "error"),
    [
        ([[[1, 2]], [[3]]], ValueError),
        ([[1], [[2]]], ValueError),
        ([np.ones((1, 2)), np.ones((1, 3))], ValueError),
        ([1, 2], (TypeError, ValueError)),
        ([[1], None], (TypeError, ValueError)),
        ([[1, None]], TypeError),
        ([["a"]], TypeError),
        (5, TypeError),
    ],
)
def test_bad_sequences(sequences, error):
    with pytest.raises(error):
        sr.ragged(sequences)


def test_constructors_share_the_values(device):
    values = sr.zeros((5, 2), device=device)
    made = [
        sr.Ragged(values, sr.Segments.from_lengths([2, 3])),
        sr.Ragged.from_lengths(values, [2, 3]),
        sr.Ragged.from_offsets(values, [0, 2, 5]),
        sr.ragged([[1, 1], [1, 1, 1]], device=device).with_values(values),
    ]
    values[2, 1] = 8
    for r in made:
        assert (r.segments.device, r.offsets.tolist(), r.shape) == (device, [0, 2, 5], (2, None, 2))
        assert r[1].tolist() == [[0, 8], [0, 0], [0, 0]]


def test_the_rows_must_match_the_lengths(device):
    with pytest.raises(ValueError, match=r"11.*14|14.*11"):
        sr.Ragged.from_lengths(sr.ones(14, device=device), [5, 6])
    with pytest.raises(ValueError, match=r"3.*14|14.*3"):
        sr.ragged([[1, 2, 3]], device=device).with_values(sr.ones(14, device=device))
    with pytest.raises(ValueError):
        sr.Ragged.from_lengths(sr.ones((), device=device), [1])


def test_segments_and_slices_are_views(device):
    r = sr.ragged([[1, 2], [3], [4, 5, 6]], device=device)
    r[-1][0] = 40
    r[1:].values[0] = 30
    r.values[1] = 20
    assert r.tolist() == [[1, 20], [30], [40, 5, 6]]


def test_picking_segments(device):
    r, segments = batch([2, 0, 40, 1, 0], device, (3,))
    for i in range(-5, 5):
        assert_same(r[i], segments[i])
    for i in (5, -6):
        with pytest.raises(IndexError, match=str(i)):
            r[i]
    for start, stop in itertools.product([None, -9, -2, 0, 1, 3, 9], repeat=2):
        part, expected = r[start:stop], segments[start:stop]
        assert part.tolist() == [segment.tolist() for segment in expected]
        assert (part.offsets[0].item(), part.max_length) == (0, max(map(len, expected), default=0))


def test_a_slice_of_a_batch_computes_like_a_batch(device):
    r, segments = batch(MIXED, device)
    assert_same(sr.max(r[2:5], axis=1), [segment.max() for segment in segments[2:5]])


@pytest.mark.parametrize(
    "key",
    [
        np.s_[..., None],
        np.s_[..., 2],
        np.s_[..., ::-2, -1],
        np.s_[:, :, 1:3],
        np.s_[:, :, None, 0],
        np.s_[:, :],
        np.s_[(...,)],
    ],
    ids=str,
)
def test_trailing_axes_index_as_in_a_tensor(device, key):
    r, segments = batch([2, 0, 3], device, (4, 5))
    assert_same(r[key], [segment[None][key][0] for segment in segments])


@pytest.mark.parametrize("count", [1, 2, 3, 7])
def test_split_balances_rows(device, count):
    r, _ = batch(LENGTHS["tiny"], device)
    parts = r.split(count)
    assert len(parts) == count
    assert [segment for part in parts for segment in part.tolist()] == r.tolist()
    assert all(
        abs(part.segments.total - r.segments.total / count) <= r.max_length for part in parts
    )


def test_split_into_more_parts_than_segments(device):
    r = sr.ragged([[1, 2], [3]], device=device)
    assert sorted(len(part) for part in r.split(4)) == [0, 0, 1, 1]
    with pytest.raises(ValueError, match="split"):
        r.split(0)


@pytest.mark.parametrize("name", LENGTHS)
def test_positions_and_segment_ids(device, name):
    r, _ = batch(LENGTHS[name], device, (2,))
    assert sr.positions(r).dtype == sr.segment_ids(r).dtype == sr.int64
    assert_same(sr.positions(r), [np.arange(length) for length in LENGTHS[name]])
    assert_same(sr.segment_ids(r), [np.full(length, i) for i, length in enumerate(LENGTHS[name])])


@pytest.mark.parametrize("name", ["tiny", "boundaries", "skewed"])
def test_every_kind_of_operand_broadcasts(device, name):
    for (width,) in cases(device, 2, WIDTHS):
        lengths = lengths_for(name, width)
        r, segments = batch(lengths, device, (width,))
        per_row, row_segments = batch(lengths, device, (1,), seed=1)
        assert_same(
            r - per_row, [a - b for a, b in zip(segments, row_segments, strict=True)], width
        )
        for shape in [(width,), (1, 1, width), (len(r), 1, width), (len(r), 1, 1)]:
            dense = draw(shape)
            each = np.broadcast_to(dense, (len(r), 1, width))
            expected = [a - b for a, b in zip(segments, each, strict=True)]
            assert_same(r - tensor(dense, device), expected, (width, shape))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_broadcasting_over_two_trailing_axes(device, layout):
    a, a_segments = batch(MIXED, device, (3, 1), layout=layout)
    b, b_segments = batch(MIXED, device, (1, 4), layout=layout)
    dense = draw((len(MIXED), 1, 3, 1))
    expected = [x * y + z for x, y, z in zip(a_segments, b_segments, dense, strict=True)]
    assert_same(a * b + view(dense, layout, device), expected)


def test_elementwise_functions_keep_the_segments(device):
    r = sr.ragged([[-1.5, 4.0], [], [9.0]], device=device)
    assert sr.where(r > 0, sr.sqrt(r), 0).tolist() == [[0, 2], [], [3]]
    assert sr.clip(r, 0, tensor([[3], [0], [5]], device, "float32")).tolist() == [[0, 3], [], [5]]
    assert r.astype(sr.int8).tolist() == sr.astype(r, sr.int64).tolist() == [[-1, 4], [], [9]]
    assert (-r).segments == r.segments


@pytest.mark.parametrize("shape", [(3, 4), (3, 3, 4), (2, 1, 4), (5,), (1, 3, 1, 4)], ids=str)
def test_dense_shapes_that_do_not_broadcast(device, shape):
    r, _ = batch([3, 3, 3], device, (4,))
    with pytest.raises(ValueError, match="subtract"):
        r - sr.ones(shape, device=device)


def test_the_error_at_the_ragged_axis_gives_the_fix(device):
    r, _ = batch([1, 2], device, (4,))
    with pytest.raises(ValueError) as caught:
        r - sr.mean(r, axis=1)
    assert all(part in str(caught.value) for part in ("(2, 4)", "(2, None, 4)", "[:, None]"))


def test_two_batches_need_one_rank_and_equal_lengths(device):
    r, _ = batch([2, 1, 3], device, (6,))
    for lengths, trailing in [([2, 1, 3], ()), ([1, 2, 3], (6,)), ([2, 1, 3, 0], (6,))]:
        with pytest.raises(ValueError, match="multiply"):
            r * batch(lengths, device, trailing)[0]


def test_a_ragged_prints(device):
    r = sr.ragged([[1.5, 2], [], [7]], device=device)
    parts = ("1.5", "[]", "lengths=[2, 0, 1]", "float32", str(device))
    assert all(part in repr(r) for part in parts)
    assert len(repr(batch([300] * 300, device)[0])) < 2000


def test_a_ragged_does_not_pass_for_a_dense_array_or_a_truth_value():
    r = sr.ragged([[1, 2], [3]])
    for convert in (sr.asarray, np.asarray, bool):
        with pytest.raises((TypeError, ValueError)):
            convert(r)
