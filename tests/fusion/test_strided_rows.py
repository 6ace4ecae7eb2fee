"""Steps that read their rows once take them where they lie, and may skip those they discard."""

import numpy as np
import pytest
from support import LAYOUTS, MIXED, assert_same, cases, small_integers, split, tensor, view

import serrate as sr

pytestmark = pytest.mark.kernels


def rows_in(layout, device, width, dtype="float32", seed=0):
    values = small_integers(sum(MIXED), width, seed=seed)
    return sr.Ragged.from_lengths(view(values, layout, device, dtype), MIXED), values


def test_sums_and_scans_in_every_layout(device):
    choices = LAYOUTS, (1, 2, 3, 4, 24, 64, 72, 2100), ("float32", "bfloat16", "int8", "int16")
    for layout, width, dtype in cases(device, 16, *choices):
        r, values = rows_in(layout, device, width, dtype)
        segments = split(values, MIXED)
        assert_same(sr.sum(r, axis=1, dtype=sr.float32), [rows.sum(0) for rows in segments])
        scanned = sr.cumulative_sum(r, axis=1, dtype=sr.float32)
        assert_same(scanned, [rows.cumsum(0) for rows in segments])


def test_two_transposed_operands_in_either_direction(device):
    totals = sr.fuse(lambda a, b: sr.linear_scan(a * b, 1.0, axis=1, reverse=True))
    dots = sr.fuse(lambda a, b: sr.sum(a * b, axis=1))
    for width, dtype in cases(device, 2, (17, 100, 2100), ("float32", "float64")):
        (a, x), (b, y) = (rows_in("transposed", device, width, dtype, seed) for seed in (0, 1))
        segments = split((x * y).astype(dtype), MIXED)
        assert_same(totals(a, b), [rows[::-1].cumsum(0)[::-1] for rows in segments])
        assert_same(dots(a, b), [rows.sum(0) for rows in segments])


@pytest.mark.parametrize("width", [24, 200])
@pytest.mark.parametrize("layout", sorted(LAYOUTS))
def test_a_sum_makes_no_copy(device, layout, width):
    r, values = rows_in(layout, device, width)
    sr.reset_peak(device)
    before = sr.stats(device).bytes_in_use
    sums = sr.sum(r, axis=1)
    assert sr.stats(device).bytes_peak - before < values.nbytes / 4
    assert_same(sums, [rows.sum(0) for rows in split(values, MIXED)])


def test_strided_rows_times_a_weight_for_each(device):
    r, values = rows_in("row gaps", device, 128)
    weights, factors = rows_in("column gaps", device, 1, seed=1)
    pooled = sr.fuse(lambda r, w: sr.sum(r * w, axis=1))(r, weights)
    assert_same(pooled, [rows.sum(0) for rows in split(values * factors, MIXED)])


@pytest.mark.parametrize("layout", ["offset", "reversed"])
def test_more_strided_operands_than_a_kernel_has_room_for(device, layout):
    terms, values = zip(*(rows_in(layout, device, 4, seed=i) for i in range(20)), strict=True)
    total = sr.fuse(lambda first, *rest: sr.sum(sum(rest, first), axis=1))(*terms)
    assert_same(total, [rows.sum(0) for rows in split(sum(values), MIXED)])


def test_trailing_axes_that_no_one_stride_steps_through(device):
    values = small_integers(sum(MIXED), 3, 6)
    for key in (np.s_[:, :, :4], np.s_[:, :, ::2], np.s_[:, ::-1, :]):
        r = sr.Ragged.from_lengths(tensor(values, device)[key], MIXED)
        assert_same(sr.sum(r, axis=1), [rows.sum(0) for rows in split(values[key], MIXED)])


def test_rows_that_a_triangle_discards_may_be_needed_elsewhere(device):
    @sr.fuse
    def masked(x):
        return sr.sum(sr.triu(x), axis=-1), sr.sum(sr.tril(x, k=2) + x, axis=-1)

    for columns, dtype in cases(device, 4, (7, 40, 2100), ("float32", "float16")):
        values = small_integers(50, columns)
        upper, both = masked(tensor(values, device, dtype))
        assert_same(upper, np.triu(values).sum(-1).astype(dtype))
        assert_same(both, (np.tril(values, 2) + values).sum(-1).astype(dtype))


def test_wide_rows_chosen_by_their_positions(device):
    @sr.fuse
    def leading(r, counts):
        return sr.sum(sr.where(sr.positions(r)[..., None] < counts, r, 0), axis=1)

    for width, dtype in cases(device, 4, (2, 8, 72), ("float32", "float16")):
        r, values = rows_in("contiguous", device, width, dtype)
        counts = np.arange(width) % 5 * 9
        expected = [
            np.where(np.arange(len(rows))[:, None] < counts, rows, 0).sum(0)
            for rows in split(values, MIXED)
        ]
        assert_same(leading(r, tensor(counts, device)), np.array(expected, dtype))
