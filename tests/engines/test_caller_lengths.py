"""Lengths that a GPU checks by itself, in the scope of another library."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import LENGTHS, MIXED, in_scope, rng_for

import serrate as sr

pytestmark = pytest.mark.every_case


def offsets_of(lengths):
    return np.concatenate([[0], np.cumsum(lengths)])


def draw(lengths, device, width=4):
    x = rng_for(len(lengths)).standard_normal((sum(lengths), width)).astype("float32")
    return sr.asarray(x, device=device), sr.asarray(np.array(lengths, "int64"), device=device)


@sr.fuse
def sums(x, lengths):
    return sr.sum(sr.Ragged.from_lengths(x, lengths), axis=1)


@sr.fuse
def sums_by_offsets(x, offsets):
    return sr.sum(sr.Ragged(x, sr.Segments.from_offsets(offsets)), axis=1)


BATCHES = {
    "mixed": MIXED,
    "boundaries": LENGTHS["boundaries"],
    "tiny": LENGTHS["tiny"],
    "listed": [1] * 1500 + [40, 2100, 0, 700],
    "many": [1, 0] * 2100 + [40, 4200, 0],
    "empty": [0, 0],
    "none": [],
}


@pytest.mark.parametrize("name", BATCHES)
@pytest.mark.parametrize("dtype", ["int32", "int64", "uint16"])
def test_sums_have_the_bits_that_they_have_outside(accelerator, name, dtype):
    lengths = BATCHES[name]
    x, given = draw(lengths, accelerator)
    offsets = offsets_of(lengths).astype(dtype)
    outside = sums(x, given).numpy()
    parts = np.split(x.numpy().astype("float64"), offsets[1:-1]) if lengths else []
    assert_allclose(outside, np.reshape([each.sum(0) for each in parts], (-1, 4)), atol=1e-3)
    assert_array_equal(in_scope(sums, x, given.astype(dtype)).numpy(), outside)
    on_device = sr.asarray(offsets, device=accelerator)
    assert_array_equal(in_scope(sums_by_offsets, x, on_device).numpy(), outside)


def padded_gradient(side):
    def gradient(r):
        def loss(x):
            return sr.sum(sr.square(r.with_values(x).to_padded(max_length=20, side=side)))

        return sr.grad(loss)(r.values)

    return gradient


OPS = {
    "softmax": lambda r: sr.softmax(r, axis=1).values,
    "cumsum": lambda r: sr.cumulative_sum(r, axis=1).values,
    "rolling": lambda r: sr.rolling(r, 50, "mean", axis=1).values,
    "sort": lambda r: sr.sort(r, axis=1).values,
    "sum of all": lambda r: sr.sum(r, axis=(1, 2)),
    "padded": lambda r: r.to_padded(max_length=20),
    "right gradient": padded_gradient("right"),
    "left gradient": padded_gradient("left"),
    "outer": lambda r: sr.segment_outer(r, r),
    "matmul": lambda r: (r @ sr.segment_outer(r, r)).values / 1000,
}


@pytest.mark.parametrize("name", OPS)
def test_ops_need_no_longest_length(accelerator, name):
    fused = sr.fuse(lambda x, n: OPS[name](sr.Ragged(x, n)))
    x, lengths = draw(MIXED, accelerator)
    inside, outside = in_scope(fused, x, lengths).numpy(), fused(x, lengths).numpy()
    if name in ("outer", "matmul"):  # Their tiles depend on the whole batch.
        assert_allclose(inside, outside, rtol=1e-4, atol=1e-3)
    else:
        assert_array_equal(inside, outside)
    # A read back would raise at once.
    assert np.isnan(in_scope(fused, x, lengths - 1, reports_faults=False).numpy()).all()


BAD = [
    (sums, [3, 10**9, 8], "add up to 1000000011, but the values have 11 rows"),
    (sums, [3, 0, 7], "add up to 10,"),
    (sums, [14, -3, 0], "must not be negative.* -3"),
    (sums, [2**63 - 1, 2**63 - 1, 13], "or more"),
    (sums, [0] * 5000 + [12], "add up to 12,"),
    (sums, [0] * 5000 + [12, -1], "must not be negative"),
    (sums_by_offsets, [1, 4, 12], "must start at 0.* 1"),
    (sums_by_offsets, [0, 9, 4, 11], "must not fall"),
    (sums_by_offsets, [0, 2**63 - 1, -2, 11], "or more"),
]


@pytest.mark.parametrize(("function", "numbers", "text"), BAD, ids=range(len(BAD)))
def test_bad_lengths_give_nan_and_raise_once_at_the_next_wait(accelerator, function, numbers, text):
    x, good = draw([3, 0, 8], accelerator)
    bad = sr.asarray(np.array(numbers, "int64"), device=accelerator)
    result = in_scope(function, x, bad)
    with pytest.raises(ValueError, match=text):
        sr.synchronize(accelerator)
    assert np.isnan(result.numpy()).all()
    result = in_scope(function, x, bad)
    with pytest.raises(ValueError, match=text):
        result.numpy()
    assert np.isnan(in_scope(function, x, bad, reports_faults=False).numpy()).all()
    assert np.isfinite(in_scope(sums, x, good).numpy()).all()


def test_bad_lengths_spoil_every_float_result_and_no_input(accelerator):
    @sr.fuse
    def many(x, lengths):
        r = sr.Ragged(x, lengths)
        floats = [sr.sum(r, axis=1).astype("float16"), *(x[:, i] + 1 for i in range(4)), x * 2]
        return floats, x[1:], r

    x, lengths = draw([3, 0, 8], accelerator)
    before = x.numpy()
    floats, view, batch = in_scope(many, x, lengths + 1, reports_faults=False)
    assert all(np.isnan(each.numpy()).all() for each in floats)
    assert_array_equal(x.numpy(), before)
    assert_array_equal(view.numpy(), before[1:])
    assert np.isnan(sr.sum(batch, axis=1).numpy()).all()
    assert np.isnan(batch.to_padded(max_length=2).numpy()).all()
    with pytest.raises(ValueError, match="do not describe 11 rows"):
        batch.to_padded()


def test_the_longest_length_is_read_when_it_is_needed(accelerator):
    wrap = sr.fuse(lambda x, n: sr.Ragged(x, n))
    scale = sr.fuse(lambda r: r * r.max_length)
    for lengths in ([3, 0, 8], [5, 5, 1]):
        x, given = draw(lengths, accelerator)
        batch, outside = in_scope(wrap, x, given), sr.Ragged(x, lengths)
        assert_array_equal(scale(batch).values.numpy(), x.numpy() * max(lengths))
        assert batch.segments == outside.segments
        assert batch.to("cpu").max_length == max(lengths)
        padded = in_scope(sr.fuse(lambda x, n: sr.Ragged(x, n).to_padded()), x, given)
        assert_array_equal(padded.numpy(), outside.to_padded().numpy())


def test_the_device_checks_that_segments_fit_their_padding(accelerator):
    @sr.fuse
    def round_trip(x, lengths):
        r = sr.Ragged(x, lengths)
        return sr.Ragged.from_padded(r.to_padded(max_length=5) * 2, r.segments).values

    x, lengths = draw([5, 2, 4], accelerator)
    assert_array_equal(in_scope(round_trip, x, lengths).numpy(), 2 * x.numpy())
    result = in_scope(round_trip, x, sr.asarray([0, 2, 9], device=accelerator))
    with pytest.raises(ValueError, match="length 9, which is above the padded length 5"):
        sr.synchronize(accelerator)
    assert np.isnan(result.numpy()).all()


def test_two_tables_are_compared_on_the_device(accelerator):
    add = sr.fuse(lambda x, a, b: (sr.Ragged(x, a) + sr.Ragged(x, b)).values)
    x, lengths = draw([3, 0, 8], accelerator)
    assert_array_equal(in_scope(add, x, lengths, lengths + 0).numpy(), 2 * x.numpy())
    result = in_scope(add, x, lengths, sr.asarray([3, 1, 7], device=accelerator))
    with pytest.raises(ValueError, match=r"equal lengths.* segment 1 "):
        sr.synchronize(accelerator)
    assert np.isnan(result.numpy()).all()


@pytest.mark.parametrize("name", ["mixed", "listed"])
def test_segments_from_outside_get_a_schedule_that_serves_both(accelerator, name):
    x, lengths = draw(BATCHES[name], accelerator)
    batch, expected = sr.Ragged(x, lengths), sums(x, lengths).numpy()
    assert_array_equal(in_scope(lambda r: sr.sum(r, axis=1), batch).numpy(), expected)
    assert_array_equal(sr.sum(batch, axis=1).numpy(), expected)
