"""Counter-based random numbers and dropout."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import FLOATS, INF, LAYOUTS, NAN, draw, has_float64, round_to, tensor, view
from support.random_oracle import uniform

import serrate as sr

LENGTHS = [5, 0, 33, 1, 2100]
RANDN = [[0.56109, -1.467957], [-0.699974, -0.139372]]  # Of seed 7.


def batch(device, *trailing):
    return sr.Ragged.from_lengths(tensor(draw((sum(LENGTHS), *trailing)), device), LENGTHS)


@pytest.mark.kernels
@pytest.mark.parametrize(("dtype", "digits"), [("float32", 24), ("float16", 11), ("bfloat16", 8)])
def test_every_device_draws_the_same_bits(device, dtype, digits):
    x = sr.rand((300, 70), seed=-3, dtype=getattr(sr, dtype), device=device)
    assert (x.dtype, x.device) == (getattr(sr, dtype), device)
    assert_array_equal(x.numpy(), uniform((300, 70), -3, digits))


def test_doubles_refine_floats(device):
    if not has_float64(device):
        pytest.skip("no float64")
    x = sr.rand(5000, seed=1, dtype=sr.float64, device=device).numpy()
    assert_array_equal(np.floor(x * 2**24), uniform(5000, 1) * 2**24)
    assert abs((x * 2**52 % 1).mean() - 0.25) < 0.02  # The last bit is fair.


@pytest.mark.parametrize("shape", [(), (1,), (0, 3), (3, 0), (7, 1), (1, 7), (2, 3, 4), (5000,)])
def test_a_number_depends_on_its_flat_index(device, shape):
    assert_array_equal(sr.rand(shape, seed=9, device=device).numpy(), uniform(shape, 9))


def test_streams_are_uniform_and_unrelated():
    count = 2**16
    streams = np.stack([sr.rand(count, seed=seed).numpy() for seed in (0, 1, 2, 2**32, 2**63)])
    streams = streams.astype(np.float64) - 0.5
    # The correlation of each pair at every lag. The bound is six standard errors.
    spectra = np.fft.rfft(streams)
    correlation = np.fft.irfft(spectra[:, None] * spectra.conj()) * 12 / count
    correlation[range(5), range(5), 0] = 0
    assert abs(correlation).max() < 6 / count**0.5
    for each in streams:
        pairs = np.histogram2d(each[::2], each[1::2], 16, [[-0.5, 0.5]] * 2)[0]
        assert 150 < ((pairs - 128) ** 2 / 128).sum() < 380  # Chi-squared, with a mean of 255.


def test_randn_keeps_its_values(device):
    x = sr.randn((2, 2), seed=7, device=device)
    np.testing.assert_allclose(x.numpy(), RANDN, atol=1e-5)
    assert sr.randn_like(x, seed=sr.asarray(7, device=device)).tolist() == x.tolist()


@pytest.mark.parametrize("kind", ["int8", "int64", "uint64"])
def test_a_tensor_seed_is_its_integer(device, kind):
    number = 5 if kind == "uint64" else -5
    x = sr.rand((4, 3), seed=tensor(number, device, kind))
    assert x.device == device
    assert_array_equal(x.numpy(), uniform((4, 3), number))


@pytest.mark.kernels
@pytest.mark.parametrize("trailing", [(), (1,), (2, 3)])
def test_a_ragged_takes_one_seed_or_one_for_each_segment(device, trailing):
    r, seeds = batch(device, *trailing), [4, 5, 6, 4, -1]
    assert_array_equal(sr.rand_like(r, seed=4).values.numpy(), uniform(r.values.shape, 4))
    alone = [uniform((n, *trailing), seed) for n, seed in zip(LENGTHS, seeds, strict=True)]
    assert_array_equal(sr.rand_like(r, seed=seeds).values.numpy(), np.concatenate(alone))
    assert_array_equal(sr.rand_like(r[4:], seed=seeds[4:]).values.numpy(), alone[4])
    assert sr.randn_like(r, seed=seeds)[2].tolist() == sr.randn_like(r[2], seed=6).tolist()


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", FLOATS)
def test_dropout_keeps_where_rand_reaches_p(device, dtype):
    if dtype == "float64" and not has_float64(device):
        pytest.skip("no float64")
    values = draw((50, 24), dtype)
    scale = np.array(1 / 0.7, "float64" if dtype == "float64" else "float32")
    want = round_to(np.where(uniform((50, 24), 2) >= 0.3, values * scale, 0), dtype)
    got = sr.dropout(tensor(values, device, dtype), 0.3, seed=2)
    assert got.dtype == getattr(sr, dtype)
    assert_array_equal(got.numpy(), want)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strides_do_not_change_the_mask(device, layout):
    values = draw((6, 5, 4))
    got = sr.dropout(view(values, layout, device), 0.5, seed=1)
    assert_array_equal(got.numpy(), np.where(uniform(values.shape, 1) >= 0.5, values * 2, 0))


def test_what_is_dropped_is_zero_whatever_it_was(device):
    values = np.array([NAN, INF, -INF, 1] * 8, np.float32)
    x = tensor(values, device)
    assert_array_equal(sr.dropout(x, 0, seed=0).numpy(), values)
    assert_array_equal(sr.dropout(x, 1, seed=0).numpy(), np.zeros(32))
    want = np.where(uniform(32, 0) >= 0.5, values * 2, 0)
    assert_array_equal(sr.dropout(x, 0.5, seed=0).numpy(), want)
    assert_array_equal(sr.vjp(lambda x: sr.dropout(x, 0.5, seed=0), x)[1](x)[0].numpy(), want)


@pytest.mark.parametrize("trailing", [(), (8,)])
@pytest.mark.parametrize("seed", [3, np.array(3), np.arange(5)])
def test_dropout_fuses(trailing, seed):
    f = sr.fuse(lambda r, seed: sr.dropout(sr.relu(r), 0.5, seed=seed) + r)
    seed = seed if isinstance(seed, int) else sr.asarray(seed)
    assert len(f.explain(batch("cpu", *trailing), seed).kernels) == 1


def test_dropout_fuses_with_a_softmax_along_the_last_axis():
    f = sr.fuse(lambda r: sr.dropout(sr.softmax(r, axis=-1), 0.5, seed=1))
    assert [len(f.explain(batch("cpu", *each)).kernels) for each in [(), (8,)]] == [1, 1]


def test_another_seed_or_chance_compiles_nothing(device):
    f, x = sr.fuse(lambda x, p, seed: sr.dropout(x, p, seed=seed)), sr.ones((9, 8), device=device)
    f(x, 0.1, 1000)
    before = sr.stats(device).compilations
    for p, seed in [(0.5, 0), (0.0, 32), (1.0, 2**64 - 1), (0.75, 30)]:
        assert_array_equal(f(x, p, seed).numpy() > 0, uniform((9, 8), seed) >= p)
    assert (f.cache_info().misses, sr.stats(device).compilations) == (1, before)


def test_the_backward_pass_keeps_no_mask(device):
    x = sr.ones((512, 512), device=device)
    before = sr.stats(device).bytes_in_use
    y, pull = sr.vjp(lambda x: sr.dropout(x, 0.5, seed=1), x)
    assert sr.stats(device).bytes_in_use - before < 512 * 512 * 4.5
    assert_array_equal(pull(x)[0].numpy(), y.numpy())


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda r: sr.dropout(r, 1.5, seed=0), ValueError, "from 0 to 1, got 1.5"),
        (lambda r: sr.dropout(r, -0.1, seed=0), ValueError, "from 0 to 1"),
        (lambda r: sr.dropout(r, NAN, seed=0), ValueError, "from 0 to 1"),
        (lambda r: sr.dropout(r > 0, 0.5, seed=0), TypeError, "float dtype, got bool"),
        (lambda r: sr.dropout(r, 0.5, seed=None), TypeError, "seed"),
        (lambda r: sr.dropout(r, 0.5, seed=1.0), TypeError, "seed"),
        (lambda r: sr.dropout(r, 0.5, seed=True), TypeError, "seed"),
        (lambda r: sr.dropout(r, 0.5, seed=sr.asarray(1.0)), TypeError, "got float32"),
        (lambda r: sr.dropout(r, 0.5, seed=[1]), ValueError, r"each segment, got shape \(1,\)"),
        (lambda r: sr.dropout(r, 0.5, seed=sr.positions(r)), TypeError, "seed"),
        (lambda r: sr.dropout(r[0], 0.5, seed=[1] * 5), ValueError, "one integer, got"),
        (lambda r: sr.rand_like(sr.positions(r), seed=0), TypeError, "float type, got int64"),
        (lambda r: sr.rand(3, seed=0, dtype=sr.int32), TypeError, "float type"),
    ],
)
def test_bad_arguments_are_refused(call, error, text):
    with pytest.raises(error, match=text):
        call(batch("cpu"))
