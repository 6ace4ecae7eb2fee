"""Padding a batch and taking the padding off again."""

import numpy as np
import pytest
from support import (
    DTYPES,
    FLOATS,
    INF,
    LAYOUTS,
    LENGTHS,
    MIXED,
    NAN,
    WIDTHS,
    assert_same,
    batch,
    bits,
    cases,
    draw,
    lengths_for,
    oracles,
    rng_for,
    split,
    tensor,
    trailing_for,
    view,
)

import serrate as sr

pytestmark = pytest.mark.kernels

SIDES = ("left", "right")


def check_round_trip(r, segments, side, max_length=None):
    note = r.dtype, r.shape, side, max_length
    length = r.max_length if max_length is None else max_length
    expected, expected_mask = oracles.pad(segments, length, 1, side)
    options = {"max_length": max_length, "side": side}
    packed, mask = sr.pack_segments(
        r.values, r.segments, fill=1, return_presence_mask=True, **options
    )
    assert (packed.dtype, mask.dtype) == (r.dtype, sr.bool)
    assert_same(packed, expected, note)
    assert_same(mask, expected_mask, note)
    kept = np.concatenate([segment[:length] for segment in segments])
    assert_same(sr.unpack_segments(packed, r.lengths, **options), kept, note)


@pytest.mark.parametrize("name", LENGTHS)
@pytest.mark.parametrize("width", WIDTHS)
def test_every_width_and_distribution(device, width, name):
    lengths = [min(length, 2**16 // width) for length in lengths_for(name, width)]
    r, segments = batch(lengths, device, trailing_for(width))
    for side in SIDES:
        for max_length in (None, 7):
            check_round_trip(r, segments, side, max_length)


@pytest.mark.parametrize("side", SIDES)
def test_every_short_length_at_every_place_in_a_cache_line(device, side):
    # Slots of an odd size start 64 neighbours at 64 different places.
    lengths = np.repeat(np.arange(132), 64).tolist()
    check_round_trip(*batch(lengths, device, dtype="uint8"), side)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_and_layout(device, dtype):
    for layout, trailing in cases(device, 2, LAYOUTS, [(), (3,), (2, 4)]):
        r, segments = batch([5, 0, 33, 1, 130], device, trailing, dtype, layout)
        for side in SIDES:
            check_round_trip(r, segments, side)


@pytest.mark.parametrize("max_length", [0, 1, 2099, 2100, 2500])
@pytest.mark.parametrize("side", SIDES)
def test_cutting_and_extending(device, side, max_length):
    check_round_trip(*batch(MIXED, device), side, max_length)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_unpacking_a_view(device, layout):
    values, lengths = draw((4, 9, 3)), [9, 0, 2, 5]
    padded = view(values, layout, device)
    expected = [rows[:length] for rows, length in zip(values, lengths, strict=True)]
    assert_same(sr.unpack_segments(padded, lengths), np.concatenate(expected))
    assert_same(sr.Ragged.from_padded(padded, lengths), expected)


def test_the_methods_match_the_functions(device):
    r = sr.ragged([[1, 2, 3], [], [4]], device=device)
    assert r.to_padded().tolist() == [[1, 2, 3], [0, 0, 0], [4, 0, 0]]
    assert r.to_padded(max_length=-1).shape == (3, 3)
    assert r.to_padded(-1, max_length=2, side="left").tolist() == [[1, 2], [-1, -1], [-1, 4]]
    back = sr.Ragged.from_padded(r.to_padded(side="left"), r.segments, side="left")
    assert back.tolist() == r.tolist()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_every_bit_pattern_survives(device, dtype):
    noise = rng_for("noise").bytes(sum(MIXED) * 8 * np.dtype(dtype).itemsize)
    data = tensor(np.frombuffer(noise, dtype).reshape(-1, 8), device)
    assert bits(sr.unpack_segments(sr.pack_segments(data, MIXED), MIXED)) == noise


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_fills(device, dtype):
    data = tensor([2], device, dtype)
    assert_same(sr.pack_segments(data, [0, 1], pad_minf=True), [[-INF], [2]])
    assert_same(sr.pack_segments(data, [0, 1], fill=NAN), [[NAN], [2]])
    assert np.signbit(sr.pack_segments(data, [0, 1], fill=-0.0).numpy()[0, 0])


@pytest.mark.parametrize(
    ("dtype", "fits", "does_not"),
    [("bool", 1, 2), ("int8", -128.0, 128), ("uint8", 255, -1), ("uint64", 2**64 - 1, NAN)],
)
def test_a_fill_must_be_exact(device, dtype, fits, does_not):
    r = sr.Ragged.from_lengths(tensor([0], device, dtype), [1, 0])
    assert r.to_padded(fits).tolist() == [[0], [fits]]
    with pytest.raises(ValueError, match=f"to_padded: {dtype}"):
        r.to_padded(does_not)


@pytest.mark.parametrize("shape", [(1, 1), (300, 5), (7, 70), (3, 5000), (0, 4), (4, 0)], ids=str)
def test_masks_with_holes(device, shape):
    for trailing, mask_dtype in cases(device, 2, [(), (3,)], ["bool", "int32"]):
        values, keep = draw((*shape, *trailing)), draw(shape, "bool")
        keep[1::3] = False
        mask = view((keep * 256).astype(mask_dtype), "column gaps", device)
        r = sr.Ragged.from_padded(tensor(values, device), mask=mask)
        assert r.lengths.tolist() == keep.sum(axis=1).tolist()
        assert_same(r.values, values[keep])
        values[~keep] = -7
        assert_same(r.to_padded(-7, mask=mask), values)


def test_many_segments_with_wide_padding(device):
    lengths = rng_for("padding").integers(4, size=70_000).tolist()
    values = draw(sum(lengths))
    r = sr.Ragged.from_lengths(tensor(values, device), lengths)
    check_round_trip(r, split(values, lengths), "left", 37)


BAD_CALLS = {
    "too few rows": lambda flat, padded: sr.pack_segments(flat, [2, 2]),
    "no rows at all": lambda flat, padded: sr.pack_segments(flat[0], [1]),
    "unknown side": lambda flat, padded: sr.pack_segments(flat, [3], side="middle"),
    "negative max_length": lambda flat, padded: sr.pack_segments(flat, [3], max_length=-2),
    "not padded": lambda flat, padded: sr.unpack_segments(flat, [1, 1, 1]),
    "too few lengths": lambda flat, padded: sr.unpack_segments(padded, [1]),
    "too long": lambda flat, padded: sr.unpack_segments(padded, [1, 5]),
    "another max_length": lambda flat, padded: sr.unpack_segments(padded, [1, 1], max_length=3),
    "too long to be ragged": lambda flat, padded: sr.Ragged.from_padded(padded, [1, 5]),
    "another mask shape": lambda flat, padded: sr.Ragged.from_padded(padded, mask=padded.T > 0),
    "another mask count": lambda flat, padded: sr.ragged([flat, flat]).to_padded(mask=padded > 0),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_sizes_that_do_not_fit(device, name):
    with pytest.raises(ValueError):
        BAD_CALLS[name](sr.ones(3, device=device), sr.ones((2, 4), device=device))


def test_from_padded_takes_exactly_one_description():
    padded = sr.ones((1, 2))
    for options in ({}, {"lengths": [2], "mask": padded > 0}):
        with pytest.raises((TypeError, ValueError), match="mask"):
            sr.Ragged.from_padded(padded, **options)
    with pytest.raises(TypeError, match="float32"):
        sr.Ragged.from_padded(padded, mask=padded)
