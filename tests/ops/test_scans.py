"""Scans and shift, against float64 loops over each segment."""

import numpy as np
import pytest
from support import (
    DTYPES,
    FLOATS,
    INF,
    LENGTHS,
    MIXED,
    NAN,
    assert_near,
    assert_same,
    batch,
    bits,
    cases,
    draw,
    lengths_for,
    rng_for,
    round_to,
    split,
    tensor,
    trailing_for,
)

import serrate as sr

pytestmark = pytest.mark.kernels


def each_way(scan, reverse, *rows):
    way = slice(None, None, -1 if reverse else 1)
    return scan(*(np.asarray(each, np.float64)[way] for each in rows))[way]


def recurrence(x, decay):
    y = x.copy()
    for t in range(1, len(y)):
        y[t] += decay[t] * y[t - 1]
    return y


def ragged(values, lengths, device, dtype="float32"):
    return sr.Ragged.from_lengths(tensor(values, device, dtype), lengths)


@pytest.mark.parametrize("width", [1, 2, 3, 24, 128, 2500])
@pytest.mark.parametrize("reverse", [False, True])
def test_sums_of_integers_are_exact_at_every_length(device, width, reverse):
    for name, dtype in cases(device, 10, LENGTHS, ["float32", "int32"]):
        lengths = lengths_for(name, width)
        values = rng_for(name).integers(-9, 9, (sum(lengths), *trailing_for(width)))
        sums = sr.cumulative_sum(ragged(values, lengths, device, dtype), axis=1, reverse=reverse)
        expected = [each_way(lambda x: x.cumsum(0), reverse, x) for x in split(values, lengths)]
        assert_same(sums, expected, (name, dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes_follow_sum_and_prod(device, dtype):
    r, segments = batch([3, 0, 40], device, (2,), dtype, "column gaps")
    for scan, reduce in [("cumulative_sum", sr.sum), ("cumulative_prod", sr.prod)]:
        result = getattr(sr, scan)(r, axis=1)
        assert result.dtype == reduce(r).dtype
        oracle = np.cumsum if reduce is sr.sum else np.cumprod
        if dtype in FLOATS:
            assert_near(result, [oracle(x, 0, np.float64) for x in segments])
        else:
            assert_same(result, [oracle(x, 0) for x in segments])


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_dense_axes_and_initial_values(device, axis):
    values = rng_for(axis).integers(-3, 4, (3, 70, 5))
    x, zeros = tensor(values, device), np.zeros_like(values.sum(axis, keepdims=True))
    sums = sr.cumulative_sum(x, axis=axis, include_initial=True, dtype=sr.int8)
    assert sums.dtype == sr.int8
    assert_same(sums, np.concatenate([zeros, values.cumsum(axis)], axis))


def test_a_batch_takes_its_initial_values_at_the_end_it_starts_from(device):
    r = sr.ragged([[2, 3], [], [4]], device=device)
    products = sr.cumulative_prod(r, axis=1, include_initial=True, reverse=True)
    assert products.tolist() == [[6, 3, 1], [1], [4, 1]]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("reverse", [False, True])
def test_linear_scan_with_every_kind_of_decay(device, dtype, reverse):
    r, segments = batch(MIXED, device, (3,), dtype)
    shapes = [(), (3,), (len(MIXED), 1, 1), (sum(MIXED), 1), (sum(MIXED), 3)]
    for (shape,) in cases(device, 2, shapes):
        decay = round_to(rng_for(shape).uniform(-1, 1, shape), dtype)
        by_row = len(shape) == 2
        given = ragged(decay, MIXED, device, dtype) if by_row else tensor(decay, device, dtype)
        parts = (
            split(decay, MIXED) if by_row else decay if len(shape) == 3 else [decay] * len(MIXED)
        )
        expected = [
            each_way(recurrence, reverse, x, np.broadcast_to(part, x.shape))
            for x, part in zip(segments, parts, strict=True)
        ]
        assert_near(sr.linear_scan(r, given, axis=1, reverse=reverse), expected, shape)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("reverse", [False, True])
def test_logcumsumexp_far_from_zero(device, dtype, reverse):
    for width, scale in cases(device, 2, [1, 4], [1, 3000]):
        values = round_to(scale * draw((sum(MIXED), *trailing_for(width))), dtype)
        result = sr.logcumsumexp(ragged(values, MIXED, device, dtype), axis=1, reverse=reverse)
        expected = [each_way(np.logaddexp.accumulate, reverse, x) for x in split(values, MIXED)]
        assert_near(result, expected, (width, scale), scale=1)


def test_special_values_stay_in_their_segment(device):
    lengths = [4, 0, 4, 2]
    r = ragged([-INF, -INF, 2, NAN, 1, INF, 0, -INF, -0.0, -0.0], lengths, device)
    sums = [-INF, -INF, -INF, NAN, 1, INF, INF, NAN, -0.0, -0.0]
    assert_same(sr.cumulative_sum(r, axis=1).values, sums)
    assert np.signbit(sr.cumulative_sum(r, axis=1)[3].numpy()).all()
    assert_near(
        sr.logcumsumexp(r, axis=1).values, [-INF, -INF, 2, NAN, 1, INF, INF, INF, 0, np.log(2)]
    )
    first_decays = ragged([NAN, 2, INF, 0.5], [2, 2], device)
    assert sr.linear_scan(sr.ones_like(first_decays), first_decays, 1).tolist() == [
        [1, 3],
        [1, 1.5],
    ]


@pytest.mark.parametrize("reverse", [False, True])
def test_one_segment_of_millions_of_rows(device, reverse):
    rows, way = 2_500_000, slice(None, None, -1 if reverse else 1)
    steps, tenths = np.arange(1.0, rows + 1)[way], sr.full(rows, 0.1, device=device)
    assert_near(sr.cumulative_sum(tenths, reverse=reverse), steps * np.float32(0.1), scale=0)
    discounted = sr.linear_scan(tenths, 1 - 2**-6, reverse=reverse)
    assert_near(discounted, 6.4 * (1 - (1 - 2**-6) ** steps))
    signs = np.where(rng_for("signs").random(rows) < 0.5, -1.0, 1.0)
    first = tensor(steps == 1, device, "float32")
    products = sr.linear_scan(first, tensor(signs, device, "float32"), reverse=reverse)
    assert_same(products, (signs[way].cumprod() * signs[way][0])[way])


def test_a_growing_decay_leaves_zeros_alone(device):
    values = np.zeros(600_000, "float32")
    values[-3] = 1
    assert sr.linear_scan(tensor(values, device), 2)[-4:].tolist() == [0, 1, 2, 4]


def test_a_running_product_needs_only_its_results_to_be_in_range(device):
    values = np.ones((3, 600_000), "float32")
    values[0], values[0, 0] = 100, 0
    values[1:, :2], values[1:, 50:53] = [[1e-15], [1e15]], [[1e20], [1e-20]]
    products = sr.cumulative_prod(tensor(values, device), axis=1)
    assert_near(products, values.cumprod(1, dtype="f8"), scale=0)


def test_a_running_product_passes_through_zeros_subnormals_and_infinities(device):
    columns = [[2.0**-140, -(2.0**100), 2.0**60], [-3, 0, -2], [2, INF, -0.5], [0, 2, INF]]
    values = np.tile(np.float32(columns).T, (1, 2))
    with np.errstate(invalid="ignore"):
        assert_same(sr.cumulative_prod(tensor(values, device), axis=0), values.cumprod(0))


def test_a_matrix_is_scanned_in_the_order_of_a_batch(device):
    values = 1 + draw((2100, 40), "float32") / 100
    alone = sr.cumulative_prod(tensor(values, device), axis=0)
    batch = ragged(np.concatenate([values[:5], values]), [5, 2100], device, "float32")
    assert bits(alone) == bits(sr.cumulative_prod(batch, axis=1)[1])


@pytest.mark.parametrize("level", [0, 1e7, -1e9])
def test_the_gradient_of_logcumsumexp_is_accurate_at_any_level(device, level):
    x = tensor([-INF, level, level, level], device, "float32")
    gradient = sr.vjp(sr.logcumsumexp, x)[1](sr.ones_like(x))[0]
    assert_near(gradient, np.array([0, 11, 5, 2]) / 6)


def test_a_slowly_rising_logcumsumexp_does_not_drift(device):
    values = np.linspace(0, 3, 200_000, dtype="float32")
    assert_near(
        sr.logcumsumexp(tensor(values, device)), np.logaddexp.accumulate(values, dtype="f8")
    )


def test_half_types_keep_a_decay_near_one(device):
    y = sr.linear_scan(sr.ones(4000, dtype=sr.bfloat16, device=device), 0.999)
    assert_near(y, (1 - 0.999 ** np.arange(1, 4001)) / 0.001, scale=0)


@pytest.mark.usefixtures("_restore_threads")
@pytest.mark.parametrize("width", [1, 4])
def test_a_segment_has_the_same_bits_in_any_batch_at_any_thread_count(device, width):
    lengths = [7, 100, 600_000 // width, 2049]
    values = draw((sum(lengths), *trailing_for(width)), "float64")

    def scan(rows, cuts):
        return sr.linear_scan(ragged(rows, cuts, device, "float64"), 0.99999, axis=1)

    sr.set_num_threads(1)
    alone = b"".join(bits(scan(rows, [len(rows)])) for rows in split(values, lengths))
    sr.set_num_threads(3)
    assert bits(scan(values, lengths)) == alone


@pytest.mark.parametrize("trailing", [(), (3,)])
@pytest.mark.parametrize("fill", [0, 7])
def test_shift_stays_within_each_segment(device, trailing, fill):
    def shifted(x, n):
        indices = np.arange(len(x)) - np.clip(n, -9999, 9999)
        inside = ((indices >= 0) & (indices < len(x))).reshape(-1, *[1] * (x.ndim - 1))
        return np.where(inside, x[indices % max(len(x), 1)], fill)

    r, segments = batch(MIXED, device, trailing, "int16")
    for n in (0, 1, -2, 40, -(2**63)):
        assert_same(sr.shift(r, n, axis=1, fill=fill), [shifted(x, n) for x in segments], n)
    dense = segments[2]
    assert_same(sr.shift(tensor(dense, device), -1, axis=-1, fill=fill), shifted(dense.T, -1).T)


R = sr.ragged([[1, 2], [3]])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sr.cumulative_sum(R), "cumulative_sum: .*axis="),
        (lambda: sr.logcumsumexp(R, axis=0), "logcumsumexp: .*axis 0"),
        (lambda: sr.cumulative_sum(sr.ones(())), r"shape \(\)"),
        (lambda: sr.linear_scan(R, sr.ones(2), axis=1), "linear_scan: .*ragged axis"),
        (lambda: sr.shift(R, 1, axis=1, fill=0.5), "shift: .*0.5"),
        (lambda: sr.shift(R, 1, axis=2), "shift: axis 2"),
    ],
)
def test_misuse_is_explained(call, words):
    with pytest.raises(ValueError, match=words):
        call()
