"""Making tensors, and reading them back on the host."""

import array
import operator

import numpy as np
import pytest
from support import DTYPES, FLOATS, INF, NAN, assert_same, draw, host_dtype, tensor

import serrate as sr


@pytest.mark.parametrize(
    ("source", "dtype", "shape"),
    [
        (True, sr.bool, ()),
        (7, sr.int64, ()),
        (0.5, sr.float32, ()),
        ([], sr.float32, (0,)),
        ([[], []], sr.float32, (2, 0)),
        ([True, 2], sr.int64, (2,)),
        ([[1, 2], (3, 4.5)], sr.float32, (2, 2)),
        ([2**63, 0.5], sr.float32, (2,)),
        (range(3), sr.int64, (3,)),
        (np.float64(0.1), sr.float64, ()),
        (np.ones((2, 1), np.uint16), sr.uint16, (2, 1)),
        (array.array("h", [1, -2]), sr.int16, (2,)),
        (bytearray(b"ab"), sr.uint8, (2,)),
        (memoryview(b"abcd")[::2], sr.uint8, (2,)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_asarray_infers_dtype_and_shape(device, source, dtype, shape):
    x = sr.asarray(source, device=device)
    assert (x.dtype, x.shape, x.ndim, x.device) == (dtype, shape, len(shape), device)
    assert x.size == np.prod(shape)
    assert x.tolist() == np.asarray(source).tolist()


def test_python_numbers_reach_a_wide_dtype_unrounded(device):
    assert sr.asarray([0.1], dtype=sr.float64, device=device).tolist() == [0.1]
    assert sr.asarray([2**64 - 1], dtype=sr.uint64, device=device).tolist() == [2**64 - 1]
    assert sr.full(1, 2**62 + 1, device=device).tolist() == [2**62 + 1]
    assert sr.full(1, 0.1, dtype=sr.float64, device=device).tolist() == [0.1]


@pytest.mark.parametrize(
    ("source", "options", "error"),
    [
        ([[1, 2], [3]], {}, ValueError),
        ([1, [2]], {}, ValueError),
        ([1, None], {}, TypeError),
        ("12", {}, TypeError),
        (1j, {}, TypeError),
        (np.ones(2, np.complex64), {}, TypeError),
        (np.array([object()]), {}, TypeError),
        ([2**64], {}, OverflowError),
        ([128], {"dtype": sr.int8}, OverflowError),
        ([1], {"dtype": "a number"}, TypeError),
        ([1], {"copy": False}, ValueError),
        (np.ones(2), {"dtype": sr.float32, "copy": False}, ValueError),
    ],
)
def test_asarray_refuses(source, options, error):
    with pytest.raises(error):
        sr.asarray(source, **options)


def test_a_list_that_contains_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError):
        sr.asarray(endless)


def test_asarray_shares_memory_unless_told_to_copy():
    host = np.zeros((4, 6), np.float32)[::-1, 1::2]
    shared, insisted, copied = (sr.asarray(host, copy=how) for how in (None, False, True))
    host[2, 1] = 5
    assert (shared[2, 1].item(), insisted[2, 1].item(), copied[2, 1].item()) == (5, 5, 0)
    assert np.shares_memory(shared.numpy(), host)
    assert np.shares_memory(np.asarray(shared), host)


def test_a_copy_of_a_tensor_is_independent(device):
    x = sr.zeros(3, device=device)
    copies = [sr.asarray(x, copy=True), sr.astype(x, sr.float32)]
    x[...] = 1
    assert [each.tolist() for each in copies] == [[0, 0, 0]] * 2


def _field_of_packed_records(values):
    records = np.zeros(values.shape, [("tag", "u1"), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


@pytest.mark.parametrize("dtype", ["int16", "uint64", "float16", "float64"])
@pytest.mark.parametrize(
    "disguise",
    [
        _field_of_packed_records,
        lambda values: values.astype(values.dtype.newbyteorder("S")).T,
        lambda values: np.broadcast_to(values[:1], values.shape),
        lambda values: np.lib.stride_tricks.sliding_window_view(values[0], 3),
    ],
    ids=["odd strides", "other byte order", "broadcast", "overlapping"],
)
def test_awkward_host_arrays_keep_their_values(device, disguise, dtype):
    host = disguise(draw((4, 5), dtype))
    assert_same(sr.asarray(host, device=device), host)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", DTYPES)
def test_constant_tensors(device, dtype):
    options = {"dtype": getattr(sr, dtype), "device": device}
    for shape in (5, (), [3, 0], (70, 33)):
        blank = sr.empty(shape, **options)
        made = {0: sr.zeros(shape, **options), 1: sr.ones(shape, **options)}
        liked = {0: sr.zeros_like(blank), 1: sr.ones_like(blank)}
        filled = {1: sr.full(shape, True, **options), 0: sr.full_like(blank, False)}
        assert sr.empty_like(blank).shape == blank.shape
        for value, x in (*made.items(), *liked.items(), *filled.items()):
            assert (x.dtype, x.device) == (getattr(sr, dtype), device)
            assert x.numpy().dtype == host_dtype(dtype)
            assert_same(x, np.full(shape, value))


def test_default_dtypes():
    assert (
        sr.zeros(1).dtype == sr.ones(1).dtype == sr.empty(1).dtype == sr.eye(1).dtype == sr.float32
    )
    assert [sr.full(1, fill).dtype for fill in (True, 1, 1.0)] == [sr.bool, sr.int64, sr.float32]
    assert sr.zeros_like(sr.ones(1), dtype=sr.int8).dtype == sr.int8


def test_ranks_go_up_to_32(device):
    shape = (1,) * 30 + (2, 3)
    assert sr.sum(sr.ones(shape, device=device) * 2).item() == 12
    with pytest.raises(ValueError, match="32"):
        sr.ones((1, *shape), device=device)


@pytest.mark.kernels
@pytest.mark.parametrize(
    "bounds",
    [(5,), (0,), (3, 70_000, 7), (9, -4, -3), (4, 1), (0, 1, 0.125), (2.5,), (2**60, 2**60 + 3)],
    ids=str,
)
def test_arange(device, bounds):
    x = sr.arange(*bounds, device=device)
    assert x.dtype == (sr.int64 if all(isinstance(each, int) for each in bounds) else sr.float32)
    assert_same(x, np.arange(*bounds))


@pytest.mark.parametrize("bounds", [(0, 3, 0), (0, INF), (NAN,)], ids=str)
def test_arange_needs_a_finite_count(bounds):
    with pytest.raises(ValueError, match="arange"):
        sr.arange(*bounds)


@pytest.mark.kernels
def test_eye(device):
    assert_same(sr.eye(3, device=device), np.eye(3))
    for rows, columns, k in [(2, 5, 1), (67, 40, -3), (3, 3, 9), (0, 2, 0)]:
        x = sr.eye(rows, columns, k=k, dtype=sr.int8, device=device)
        assert_same(x, np.eye(rows, columns, k))


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", FLOATS)
def test_randn_is_standard_normal(device, dtype):
    x = sr.randn((400, 500), seed=3, dtype=getattr(sr, dtype), device=device)
    assert (x.shape, x.dtype, x.device) == ((400, 500), getattr(sr, dtype), device)
    values = x.numpy().astype(np.float64).ravel()
    # Each bound is over five standard errors.
    assert abs(values.mean()) < 0.012
    assert abs(values.var() - 1) < 0.017
    assert abs((values**4).mean() - 3) < 0.12
    assert abs((values[1:] * values[:-1]).mean()) < 0.012


def test_randn_repeats_only_for_the_same_seed(device):
    draws = [sr.randn(9, seed=seed, device=device).tolist() for seed in (1, 1, 2, None, None)]
    assert draws[0] == draws[1]
    assert len({tuple(each) for each in draws}) == 4
    with pytest.raises(TypeError):
        sr.randn(3, dtype=sr.int32)


def test_small_seeds_start_with_ordinary_values(device):
    assert max(abs(sr.randn((), seed=seed, device=device).item()) for seed in range(8)) < 4


def test_a_second_size_is_not_taken_for_a_seed():
    with pytest.raises(TypeError):
        sr.randn(2, 3)


def test_scalars_come_back_as_python_numbers(device):
    for value in (True, -3, 1.5):
        x = sr.asarray(value, device=device)
        assert type(x.item()) is type(x.tolist()) is type(value)
        assert (x.item(), bool(x), int(x), float(x)) == (value, True, int(value), float(value))
    assert "abc"[sr.asarray(2, device=device)] == "c"


def test_only_one_element_converts_to_a_scalar(device):
    for convert in (bool, float, sr.Tensor.item):
        with pytest.raises((TypeError, ValueError)):
            convert(sr.ones(2, device=device))
    for convert in (operator.index, len, list):
        with pytest.raises(TypeError):
            convert(sr.asarray(1.0, device=device))


def test_repr_shows_values_dtype_and_device(device):
    text = repr(tensor([[1.5, -2]], device, "bfloat16"))
    assert all(part in text for part in ("1.5", "-2", "bfloat16", str(device)))
    assert len(repr(sr.zeros((2000, 2000), device=device))) < 2000
