"""Segments: validation, immutability and equality."""

import itertools

import numpy as np
import pytest
from support import LAYOUTS, LENGTHS, SIGNED, UNSIGNED, cases, rng_for, tensor, view

import serrate as sr

pytestmark = pytest.mark.kernels


def assert_describes(segments, lengths, device):
    assert segments.lengths.tolist() == lengths
    assert segments.offsets.tolist() == [0, *itertools.accumulate(lengths)]
    assert segments.lengths.dtype == segments.offsets.dtype == sr.int64
    assert segments.device == segments.lengths.device == segments.offsets.device == device
    sizes = len(segments), segments.total, segments.max_length
    assert sizes == (len(lengths), sum(lengths), max(lengths, default=0))
    assert all(type(size) is int for size in sizes)


@pytest.mark.parametrize(
    "lengths",
    [[], [0], [2**40, 1], *LENGTHS.values(), rng_for("many").integers(9, size=300_001).tolist()],
    ids=len,
)
def test_lengths_and_offsets_agree(device, lengths):
    offsets = [0, *itertools.accumulate(lengths)]
    for make, given in ((sr.Segments.from_lengths, lengths), (sr.Segments.from_offsets, offsets)):
        assert_describes(make(given, device=device), lengths, device)
        assert_describes(make(tensor(given, device, "int64")), lengths, device)


def test_lengths_of_any_integer_dtype_and_layout(device):
    lengths = [127, 0, 127, 5, 127]
    for dtype, layout in cases(device, 8, SIGNED + UNSIGNED, LAYOUTS):
        given = view(np.array(lengths, dtype), layout, device)
        assert_describes(sr.Segments.from_lengths(given), lengths, device)


def test_other_spellings_of_lengths(device):
    elsewhere = sr.Segments.from_lengths([1, 2])
    for given in ((1, 2), range(1, 3), [np.int8(1), np.uint64(2)], np.array([1, 2]), elsewhere):
        assert_describes(sr.Segments.from_lengths(given, device=device), [1, 2], device)
    assert_describes(
        sr.Segments.from_lengths(tensor([1, 2], device), device="cpu"), [1, 2], sr.cpu()
    )


def test_segments_keep_their_own_copy(device):
    given = tensor([0, 2, 6], device)
    made = sr.Segments.from_lengths(given), sr.Segments.from_offsets(given)
    given[1] = 5
    assert [each.lengths.tolist() for each in made] == [[0, 2, 6], [2, 4]]


def test_segments_are_immutable(device):
    segments = sr.Segments.from_lengths([1, 2], device=device)
    with pytest.raises(ValueError, match="read-only"):
        segments.lengths[0] = 7
    with pytest.raises(AttributeError):
        segments.total = 7
    if device == sr.cpu():
        with pytest.raises(ValueError, match="read-only"):
            segments.offsets.numpy()[1] = 7
    assert_describes(segments, [1, 2], device)


def test_equality_is_by_value(device):
    lengths = [3, 1, 2, 0] * 5000
    segments = sr.Segments.from_lengths(lengths, device=device)
    twin = sr.Segments.from_offsets(segments.offsets)
    assert segments == twin
    assert hash(segments) == hash(twin)
    for other in ([*lengths[:-2], 0, 2], [*lengths, 0], []):
        assert segments != sr.Segments.from_lengths(other, device=device)
    assert segments != "segments"


@pytest.mark.parametrize(
    ("kind", "given", "error", "mentions"),
    [
        ("lengths", np.array([1] * 70_000 + [-13, 2]), ValueError, "-13"),
        ("lengths", np.array([2**63 - 1, 1]), ValueError, None),
        ("lengths", np.array([2**62] * 8), ValueError, None),
        ("lengths", np.array([2**63 + 5], np.uint64), ValueError, None),
        ("lengths", np.array([[1, 2]]), ValueError, None),
        ("lengths", np.array(3), ValueError, None),
        ("lengths", np.array([1.0]), TypeError, "float64"),
        ("lengths", np.array([True]), TypeError, "bool"),
        ("offsets", np.array([], np.int64), ValueError, None),
        ("offsets", np.array([11, 12]), ValueError, "11"),
        ("offsets", np.array([0, 17, 15, 20], np.uint8), ValueError, "17.*15|15.*17"),
        ("offsets", np.array([0, 2**63 - 1, -(2**63)]), ValueError, None),
        ("offsets", np.array([0.0, 1.0]), TypeError, "float64"),
    ],
)
def test_bad_lengths_and_offsets(device, kind, given, error, mentions):
    with pytest.raises(error, match=mentions):
        getattr(sr.Segments, f"from_{kind}")(tensor(given, device))


@pytest.mark.parametrize(
    ("given", "error"),
    [([1, 2.0], TypeError), ([False], TypeError), (None, TypeError), ([2**70], ValueError)],
)
def test_bad_lists_of_lengths(given, error):
    with pytest.raises(error):
        sr.Segments.from_lengths(given)
