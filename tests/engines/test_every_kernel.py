"""Every path of the GPU kernels, on little data and with few compilations.

test_opencl_limits.py repeats this file on smaller devices and in a simulator.
"""

import numpy as np
import pytest
from support import (
    assert_near,
    assert_same,
    batch,
    draw,
    in_scope,
    oracles,
    rng_for,
    small_integers,
    split,
    tensor,
    view,
)
from support.attention_cases import Case, Variant

import serrate as sr

pytestmark = [pytest.mark.kernels, pytest.mark.every_case]

LENGTHS = [3, 0, 33, 32, 2049, 1, 70]


@pytest.mark.parametrize("width", [1, 6])
def test_passes_over_short_medium_and_long_segments(accelerator, width):
    @sr.fuse
    def drops(r):
        below = r - sr.max(r, axis=1, keepdims=True)
        return below, sr.sum(below, axis=1), sr.argmin(r, axis=1)

    # Sums of small integers are exact in any order.
    values = rng_for(width).integers(-9, 9, (sum(LENGTHS), width)).astype("float32")
    below, sums, indices = drops(sr.Ragged.from_lengths(tensor(values, accelerator), LENGTHS))
    expected = [rows - rows.max(0, initial=-np.inf) for rows in split(values, LENGTHS)]
    assert_same(below, expected)
    assert_same(sums, [rows.sum(0) for rows in expected])
    assert_same(indices, oracles.reduce_segments("argmin", expected))


@pytest.mark.parametrize("lengths", [LENGTHS, [0] * 4100 + LENGTHS], ids=["few", "many"])
def test_lengths_that_the_device_checks(accelerator, lengths):
    sums = sr.fuse(lambda x, a, b: sr.sum(sr.Ragged(x, a) + sr.Ragged(x, b), axis=1))
    x, good = sr.ones(sum(lengths), device=accelerator), sr.asarray(lengths, device=accelerator)
    assert in_scope(sums, x, good, good + 0).tolist() == [2 * each for each in lengths]
    spoiled = in_scope(sums, x, good, good * 1000 - 1)
    with pytest.raises(ValueError, match="negative"):
        sr.synchronize(accelerator)
    assert np.isnan(spoiled.numpy()).all()


def test_a_last_pass_that_only_stores(accelerator):
    r, segments = batch(LENGTHS, accelerator, dtype="float16", layout="offset")
    weights = [np.exp(rows.astype("float64")) for rows in segments]
    assert_near(sr.softmax(r, axis=1), [each / each.sum() for each in weights])


def test_equal_lengths_in_more_than_one_column_tile(accelerator):
    for rows in (5, 40, 2050):
        values = draw((rows, 36), "int32")
        assert_same(sr.max(tensor(values, accelerator), axis=0), values.max(0))


def test_maps_over_views(accelerator):
    for values in (draw((7, 43)), draw((7, 44))):
        for layout in ("contiguous", "offset", "reversed", "transposed"):
            assert_same(
                view(values, layout, accelerator) + view(values, "offset", accelerator)[2],
                values + values[2],
            )
    values = draw((303,))
    assert_same(*(x + x for x in (tensor(values, accelerator), values)))


def test_a_map_with_more_operands_than_a_kernel_may_have_room_for(accelerator):
    terms = [draw((3, 5), "int32", seed) for seed in range(20)]
    add_all = sr.fuse(lambda first, *rest: sum(rest, first))
    total = add_all(*(view(term, "transposed", accelerator) for term in terms))
    assert_same(total, np.sum(terms, axis=0, dtype="int32"))


@pytest.mark.parametrize("width", [3, 16])
def test_packing_and_unpacking(accelerator, width):
    lengths = [3, 0, 201, 1, 17]
    values = draw((sum(lengths), width), "uint8")
    padded = sr.pack_segments(tensor(values, accelerator), lengths, fill=7, side="left")
    pad = [np.full((201 - length, width), 7) for length in lengths]
    assert_same(padded, [np.vstack(pair) for pair in zip(pad, split(values, lengths), strict=True)])
    assert_same(sr.unpack_segments(padded, lengths, side="left"), values)


def test_offsets_of_more_lengths_than_a_block_takes(accelerator):
    lengths = rng_for("blocks").integers(0, 2**33, 2100)
    segments = sr.Segments.from_lengths(tensor(lengths, accelerator))
    assert_same(segments.offsets, np.concatenate([[0], np.cumsum(lengths)]))
    assert (segments.total, segments.max_length) == (lengths.sum(), lengths.max())


def test_products_of_matrices_and_of_segments(accelerator):
    for rows, depth, columns in ((68, 20, 64), (5, 301, 7)):
        a, b = small_integers(rows, depth), small_integers(depth, columns)
        assert_same(tensor(a, accelerator) @ tensor(b, accelerator), a @ b)
    lengths = [3, 0, 290, 1]
    values, weights = small_integers(294, 5), small_integers(4, 5, 4)
    r, segments = (
        sr.Ragged.from_lengths(tensor(values, accelerator), lengths),
        split(values, lengths),
    )
    assert_same(r @ tensor(weights, accelerator), list(map(np.matmul, segments, weights)))
    assert_same(sr.segment_outer(r, r), [rows.T @ rows for rows in segments])


@pytest.mark.parametrize("width", [1, 6])
def test_scans_of_short_medium_and_long_segments(accelerator, width):
    values = small_integers(sum(LENGTHS), width)
    r = sr.Ragged.from_lengths(tensor(values, accelerator), LENGTHS)
    signs = [(-1) ** np.arange(length)[:, None] for length in LENGTHS]
    expected = [s * (s * x).cumsum(0) for s, x in zip(signs, split(values, LENGTHS), strict=True)]
    assert_same(sr.linear_scan(r, -1, axis=1), expected)


def test_short_and_long_windows(accelerator):
    values = rng_for("windows").integers(-9, 9, sum(LENGTHS)).astype("float32")
    r = sr.Ragged.from_lengths(tensor(values, accelerator), LENGTHS)
    for size in (3, 200):
        expected = [
            np.float32([rows[max(i + 1 - size, 0) : i + 1].sum() for i in range(len(rows))])
            for rows in split(values, LENGTHS)
        ]
        assert_same(sr.rolling(r, size, "sum", axis=1), expected)


def test_attention_with_grouped_heads_and_a_window(accelerator):
    case = Case.draw(Variant("float32", 36, 4), [3, 0, 35, 2], [5, 2, 34, 0], logsumexp=True)
    case.check(accelerator, window=(6, 1))


def test_sorts_and_groups(accelerator):
    lengths = [*LENGTHS, 700]
    ids = rng_for("ids").integers(0, 20, sum(lengths)).astype("int32")
    r = sr.Ragged.from_lengths(tensor(ids, accelerator), lengths)
    assert_same(sr.argsort(r), [np.argsort(each, kind="stable") for each in split(ids, lengths)])
    assert_same(sr.sort(r), [np.sort(each) for each in split(ids, lengths)])
    by = sr.group_by(r.values, 20)
    assert_same(by.segments.lengths, np.bincount(ids))
    assert_same(by.ungroup(by.group(r.values)), ids)


def test_gathered_rows_and_an_id_out_of_range(accelerator):
    table = small_integers(5, 4)
    assert_same(tensor(table, accelerator)[[4, 0, -1]], table[[4, 0, -1]])
    with pytest.raises(IndexError, match="5 is out of range"):
        tensor(table, accelerator)[[5, 0, 5]].numpy()
