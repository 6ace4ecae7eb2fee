"""The paths of the GPU kernels that only certain sizes and layouts reach."""

import itertools

import numpy as np
import pytest
from support import assert_near, assert_same, batch, bits, draw, rng_for, split, tensor

import serrate as sr

pytestmark = pytest.mark.kernels


def small_integers(shape):
    """Their float32 sums are exact in any order."""
    return rng_for(shape).integers(-3, 4, shape).astype("float32")


@pytest.mark.parametrize("width", [1, 2, 4, 6, 8, 20, 33, 72])
def test_every_kind_of_segment_side_by_side(accelerator, width):
    # Enough short segments for the medium ones to be listed, and runs that overflow a tile.
    lengths = [*rng_for(width).geometric(1 / 9, 1500) - 1, *[32] * 40, 33, 1, 400, 2, 2049, 0, 4097]
    values = small_integers((sum(lengths), width))
    r = sr.Ragged.from_lengths(tensor(values, accelerator), lengths)

    @sr.fuse
    def stores_in_every_pass(r):
        below = r - sr.max(r, axis=1, keepdims=True)
        return r * 2, below, sr.sum(below, axis=1)

    doubled, below, sums = stores_in_every_pass(r)
    expected = [rows - rows.max(0, initial=-np.inf) for rows in split(values, lengths)]
    assert_same(doubled.values, values * 2)
    assert_same(below, expected)
    assert_same(sums, [rows.sum(0) for rows in expected])


@pytest.mark.parametrize("width", [1, 3])
def test_partial_sums_that_merge_in_two_levels(accelerator, width):
    lengths = [2**20 + 1, 5, 2**21 + 2049, 3000]
    values = small_integers((sum(lengths), width))
    r = sr.Ragged.from_lengths(tensor(values, accelerator), lengths)
    assert_same(sr.sum(r, axis=1), [rows.sum(0) for rows in split(values, lengths)])
    equal = values[: 2 * lengths[0]].reshape(2, -1, width)
    assert_same(sr.sum(tensor(equal, accelerator), axis=1), equal.sum(1))


def test_new_lengths_and_alignments_compile_nothing_and_keep_the_bits(accelerator):
    def run(lengths, layout):
        r, _ = batch(lengths, accelerator, (8,), layout=layout)
        padded = sr.pack_segments(r.values, r.segments)
        return bits(sr.softmax(r, axis=1)), bits(r + r), bits(sr.unpack_segments(padded, lengths))

    run([3, 2], "contiguous")
    compilations = sr.stats(accelerator).compilations
    for lengths in ([1], [40, 0, 700], [9000, 2], [1, 50, *[2] * 3000]):
        assert run(lengths, "offset") == run(lengths, "contiguous")
    assert sr.stats(accelerator).compilations == compilations


def test_a_small_batch_is_one_launch(accelerator):
    r, segments = batch([5, 0, 33, 2048, 300], accelerator)
    before = sr.stats(accelerator).launches
    result = sr.sum(r, axis=1)
    assert sr.stats(accelerator).launches == before + 1
    assert_near(result, [rows.sum(dtype="float64") for rows in segments])


def test_long_segments_need_little_extra_memory(accelerator):
    lengths = [300_000, *[2049] * 50, *[33] * 2000, *[0] * 5000]
    r, _ = batch(lengths, accelerator, (4,))
    sr.reset_peak(accelerator)
    before = sr.stats(accelerator).bytes_in_use
    sr.softmax(r, axis=1)
    assert sr.stats(accelerator).bytes_peak - before <= 1.1 * 16 * sum(lengths) + 16 * len(lengths)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64"])
def test_every_order_of_axes_in_inputs_and_in_the_target(accelerator, dtype):
    def stored_in(order, values):
        stored = tensor(values.transpose(order).copy(), accelerator)
        return sr.permute_dims(stored, tuple(np.argsort(order).tolist()))

    orders = list(itertools.permutations(range(3)))
    # Lines of whole packs and not, which end within a patch both ways.
    for shape in ((3, 37, 144), (48, 2, 35), (2, 80, 3)):
        a, b = draw(shape, dtype), draw(shape, dtype, seed=1)
        for first, second in itertools.product(orders, orders):
            target = stored_in(first, a)
            assert_same(target + stored_in(second, b), a + b, (shape, first, second))
            target[...] = stored_in(second, b)
            assert_same(target, b, (shape, first, second))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64"])
def test_a_short_last_pack_writes_nothing_beyond_its_line(accelerator, dtype):
    for start, size in itertools.product((0, 1), (1, 2, 5, 15, 16, 17, 37)):
        values, source = draw((7, 48), dtype), draw((7, size), dtype, seed=1)
        target = tensor(values, accelerator)
        part = target[:, start : start + size]
        part += tensor(source, accelerator)
        values[:, start : start + size] += source
        assert_same(target, values, (start, size))


def test_more_axes_than_a_kernel_takes(accelerator):
    values = draw((2, 3, 2, 2, 2, 2, 2, 2, 2, 3, 4))
    x = sr.permute_dims(tensor(values.T.copy(), accelerator), tuple(reversed(range(values.ndim))))
    assert_same(x + tensor(values, accelerator), 2 * values)


def test_offsets_of_more_lengths_than_one_tile_for_each_block(accelerator):
    lengths = rng_for("offsets").integers(0, 2**33, 2**21 + 77)
    segments = sr.Segments.from_lengths(tensor(lengths, accelerator))
    assert_same(segments.offsets, np.concatenate([[0], np.cumsum(lengths)]))
    assert (segments.total, segments.max_length) == (lengths.sum(), lengths.max())


@pytest.mark.parametrize("side", ["left", "right"])
def test_unpacking_one_outlier_among_tiny_segments(accelerator, side):
    lengths = [*[0, 1, 0, 2] * 100, 40_000, 0, 3]
    values = draw((sum(lengths),), "uint8")
    padded = sr.pack_segments(tensor(values, accelerator), lengths, side=side)
    assert_same(sr.unpack_segments(padded, lengths, side=side), values)


def test_half_types_sum_in_the_order_of_float32(accelerator):
    r, _ = batch([5, 0, 33, 700, 2100], accelerator, (72,), "bfloat16")
    wide = sr.astype(r, sr.float32)
    assert bits(sr.sum(r, axis=1)) == bits(sr.astype(sr.sum(wide, axis=1), sr.bfloat16))
    assert bits(sr.softmax(r, axis=1)) == bits(sr.astype(sr.softmax(wide, axis=1), sr.bfloat16))
