"""The rest of the Array API standard's functions, against NumPy's, eager and fused."""

import itertools

import numpy as np
import pytest
from support import (
    DTYPES,
    FLOATS,
    INF,
    MIXED,
    NAN,
    SIGNED,
    UNSIGNED,
    assert_near,
    assert_same,
    batch,
    bits,
    cases,
    draw,
    host_dtype,
    rng_for,
    tensor,
)

import serrate as sr

pytestmark = pytest.mark.kernels


def sorted_copy(xp, x):
    return xp.sort(xp.reshape(x, (-1,)))


# Each takes the namespace, and small whole floats of shape (n, 3, 4).
CALLS = {
    "moveaxis": lambda xp, x: xp.moveaxis(x, (0, -1), (1, 0)),
    "matrix_transpose": lambda xp, x: xp.matrix_transpose(x),
    "unstack": lambda xp, x: (
        [xp.moveaxis(x, 1, 0)[i] for i in range(3)] if xp is np else xp.unstack(x, axis=1)
    ),
    "broadcast_arrays": lambda xp, x: xp.broadcast_arrays(x[:, :1], x[0, :, :1], x[0, 0, 0]),
    "meshgrid": lambda xp, x: xp.meshgrid(x[:, 0, 0], x[0, :, 0], x[0, 0]),
    "meshgrid ij": lambda xp, x: xp.meshgrid(x[:, 0, 0], x[0, 0], indexing="ij"),
    "roll": lambda xp, x: xp.roll(x, (-7, 1), axis=(0, 2)),
    "roll all": lambda xp, x: xp.roll(x, 5),
    "repeat": lambda xp, x: xp.repeat(x, 3, axis=1),
    "repeat each": lambda xp, x: xp.repeat(x, xp.astype(xp.abs(x[:, 0, 0]), xp.int32), axis=0),
    "repeat all": lambda xp, x: xp.repeat(x, 2),
    "tile": lambda xp, x: xp.tile(x, (2, 2, 1, 3)),
    "tile none": lambda xp, x: xp.tile(x, (0,)),
    "diff": lambda xp, x: xp.diff(x, axis=0, n=2, prepend=x[:1], append=7),
    "diff bools": lambda xp, x: xp.diff(x > 0),
    "count_nonzero": lambda xp, x: xp.count_nonzero(x, axis=(0, 2), keepdims=True),
    "nonzero": lambda xp, x: xp.nonzero(x),
    "searchsorted": lambda xp, x: xp.searchsorted(sorted_copy(xp, x), x / 2 * 3),
    "searchsorted sorter": lambda xp, x: xp.searchsorted(
        x[:, 0, 0], x, side="right", sorter=xp.argsort(x[:, 0, 0])
    ),
    "isin": lambda xp, x: xp.isin(x, x[0, 0] + 1),
    "isin nothing": lambda xp, x: xp.isin(x, x[:0], invert=True),
    "unique_values": lambda xp, x: sorted_copy(xp, xp.unique_values(x)),
    "unique_all": lambda xp, x: xp.unique_all(x),
    "unique_counts": lambda xp, x: xp.unique_counts(x),
    "unique_inverse": lambda xp, x: xp.unique_inverse(x),
    "real parts": lambda xp, x: (xp.real(x), xp.imag(x), xp.conj(x)),
}


@pytest.mark.skipif(not hasattr(np, "unique_all"), reason="needs NumPy 2")
@pytest.mark.parametrize("name", CALLS)
def test_functions_agree_with_numpy_and_trace_once(device, name):
    fused = sr.fuse(lambda x: CALLS[name](sr, x))
    for count in (2, 300):
        values = rng_for(count).integers(-3, 4, (count, 3, 4)).astype("float32")
        expected, x = CALLS[name](np, values), tensor(values, device)
        for results in (CALLS[name](sr, x), fused(x)):
            if isinstance(results, sr.Tensor):
                assert_same(results, expected)
                continue
            for result, wanted in zip(results, expected, strict=True):
                assert_same(result, wanted)
    assert fused.cache_info().misses == 1


def test_copies_can_be_written_without_changing_their_source(device):
    x = tensor([1.0, 2.0], device)
    for copy in (*sr.meshgrid(x, x), sr.tile(x, (1,)), sr.roll(x, 0), sr.diff(x, n=0)):
        copy += 1
    assert x.tolist() == [1, 2]


def test_functions_on_batches(device):
    r, segments = batch(MIXED, device, (2,))
    assert_same(sr.roll(r, 3, axis=1), [np.roll(x, 3, 0) for x in segments])
    assert_same(sr.diff(r, axis=1), [x[1:] - x[:-1] for x in segments])
    assert_same(
        sr.diff(r, axis=1, prepend=0), [np.diff(x, axis=0, prepend=np.float32(0)) for x in segments]
    )
    assert_same(sr.repeat(r, 2, axis=2), [np.repeat(x, 2, 1) for x in segments])
    assert_same(sr.unstack(r, axis=-1)[1], [x[:, 1] for x in segments])
    assert_same(sr.count_nonzero(r > 0, axis=1), [(x > 0).sum(0) for x in segments])
    edges = np.float32([-1, 0, 1])
    assert_same(
        sr.searchsorted(tensor(edges, device), r), [edges.searchsorted(x) for x in segments]
    )
    assert_same(sr.isin(sr.sign(r), 1), [x > 0 for x in segments])


@pytest.mark.parametrize(("trailing", "of_set"), [((), ()), ((3,), (2,)), ((), (0,))])
def test_a_ragged_set_is_searched_segment_by_segment(device, trailing, of_set):
    x, segments = batch(MIXED, device, trailing, "int8")
    members, sets = batch([40, 3, 0, 2500, 100, 0, 1, 64], device, of_set, "int8", seed=1)
    expected = [np.isin(*pair) for pair in zip(segments, sets, strict=True)]
    assert_same(sr.isin(x, members), expected)
    assert_same(sr.fuse(sr.isin)(x, members, invert=True), [~each for each in expected])


def test_dense_values_meet_a_ragged_set_along_their_first_axis(device):
    members = sr.ragged([[2.0, NAN, 3.0], [], [1.0]], device=device)
    x = tensor([[3, 1], [3, 1], [NAN, 1]], device, "float32")
    assert_same(sr.isin(x, members), [[True, False], [False, False], [False, True]])
    assert_same(sr.isin(x[:1], members), [[True, False], [False, False], [False, True]])
    for ones in (x[:, 1], x[0, 1], 1):
        assert_same(sr.isin(ones, members), [False, False, True])
    assert sr.isin(x[:0], members[:0]).shape == (0, 2)
    for other in (x[:2], members[:1]):
        with pytest.raises(ValueError, match=r"isin: .*segment by segment.*\(3, None\)"):
            sr.isin(other, members)


def test_a_search_finds_both_ends_of_each_run(device):
    rng = rng_for("runs")
    for (dtype,) in cases(device, 6, ["bool", "int8", "uint32", "uint64", "float16", "float64"]):
        special = [-INF, -0.0, INF, NAN] if "float" in dtype else []
        choices = np.append(np.arange(-9, 10).astype(dtype), np.array(special, dtype))
        for length, side in itertools.product([*range(10), 16, 17, 1000], ["left", "right"]):
            keys, values = np.sort(rng.choice(choices, length)), rng.choice(choices, (9, 33))
            places = sr.searchsorted(tensor(keys, device), tensor(values, device).mT, side=side)
            assert_same(places, np.searchsorted(keys, values.T, side))


def test_nan_is_last_in_a_search_and_equal_to_nothing(device):
    x = tensor([NAN, 0.0, INF, -0.0, NAN], device, "float32")
    assert sr.searchsorted(sr.sort(x), x).tolist() == [3, 0, 2, 0, 3]
    assert sr.searchsorted(sr.sort(x), x, side="right").tolist() == [5, 2, 3, 2, 5]
    assert sr.isin(x, x).tolist() == [False, True, True, True, False]
    values, indices, inverse, counts = sr.unique_all(x)
    assert_same(values, [0, INF, NAN, NAN])
    assert [each.tolist() for each in (indices, inverse, counts)] == [
        [1, 2, 0, 4],
        [2, 0, 1, 0, 3],
        [2, 1, 1, 1],
    ]


def test_nothing_to_search_or_repeat(device):
    empty = sr.zeros((0, 2), device=device)
    assert [each.shape for each in sr.unique_all(empty)] == [(0,), (0,), (0, 2), (0,)]
    assert [each.shape for each in sr.nonzero(empty)] == [(0,), (0,)]
    assert sr.searchsorted(empty[:, 0], 1.0).item() == 0
    assert sr.roll(empty, 1, axis=0).shape == sr.diff(empty, axis=0, n=2**60).shape == (0, 2)


@pytest.mark.parametrize("endpoint", [True, False])
def test_linspace(device, endpoint):
    for count in (0, 1, 2, 101):
        spaced = sr.linspace(0.1, -7, count, endpoint=endpoint, device=device)
        assert_near(spaced, np.linspace(0.1, -7, count, endpoint=endpoint))
    wide = sr.linspace(-1.5e308, 1.5e308, 3, dtype=sr.float64, device=device)
    assert wide.tolist() == [-1.5e308, 0, 1.5e308]


@pytest.mark.parametrize("dtype", FLOATS)
def test_nextafter_takes_one_step_of_its_own_dtype(device, dtype):
    size = getattr(sr, dtype).itemsize
    unsigned = f"u{host_dtype(dtype).itemsize}"
    one_step = 2**16 if dtype == "bfloat16" else 1
    patterns = np.arange(2**16) if size == 2 else draw(5000, f"uint{8 * size}")
    values = (patterns.astype(unsigned) * np.dtype(unsigned).type(one_step)).view(host_dtype(dtype))
    values = np.concatenate([values, np.array([0, -0.0, INF, -INF], values.dtype)])
    values = values[~np.isnan(values)]
    x = tensor(values, device, dtype)
    for target in (INF, -INF, 0.0):
        with np.errstate(over="ignore"):
            near = np.nextafter(values, np.array(target, values.dtype))
        near[values == target] = target  # As in C. For float16, NumPy keeps the sign of -0.0.
        start = np.where(values == 0, np.copysign(values, near), values).view(unsigned)
        steps = near.view(unsigned) - start  # NumPy has no bfloat16, so its steps are scaled.
        expected = (start + steps * np.dtype(unsigned).type(one_step)).view(values.dtype)
        assert bits(sr.nextafter(x, target)) == expected.tobytes()
    assert sr.all(sr.isnan(sr.nextafter(x, NAN)) & sr.isnan(sr.nextafter(NAN, x))).item()


@pytest.mark.parametrize("dtype", [each for each in DTYPES if each not in ("bool", "bfloat16")])
def test_limits_are_numpys(dtype):
    ours, theirs = (sr.finfo, np.finfo) if dtype in FLOATS else (sr.iinfo, np.iinfo)
    limits = ours(sr.zeros(1, dtype=dtype))._asdict()
    assert limits.pop("dtype") == getattr(sr, dtype)
    assert limits == {name: getattr(theirs(dtype), name) for name in limits}


def test_questions_about_dtypes():
    assert (sr.finfo(sr.bfloat16).eps, sr.finfo(sr.bfloat16).max) == (2**-7, 255 * 2.0**120)
    for a in DTYPES:
        x = sr.ones(1, dtype=a)
        for number in (True, 1, 1.0):
            assert sr.result_type(x, number) == sr.where(x > 0, x, number).dtype
        for b in (*SIGNED, *UNSIGNED):
            is_integer = sr.isdtype(x.dtype, ("signed integer", "unsigned integer"))
            assert sr.can_cast(x, getattr(sr, b)) == (is_integer and np.can_cast(a, b))
    assert sr.can_cast(sr.bfloat16, sr.float32) and not sr.can_cast(sr.float16, sr.bfloat16)
    assert sr.isdtype(sr.bfloat16, "numeric") and not sr.isdtype(sr.bool, ("numeric", sr.int8))


def test_inspection(device):
    x, info = sr.ones(1, device=device), sr.__array_namespace_info__()
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2025.12") is sr
    assert device in info.devices() and info.default_device() == sr.cpu()
    assert info.default_dtypes(device=device)["real floating"] == x.dtype
    assert list(info.dtypes(device=device, kind="signed integer")) == list(SIGNED)
    assert sr.zeros((1,) * info.capabilities()["max dimensions"]).ndim == 32
    assert (sr.broadcast_shapes((2, 1), (3,)), complex(x)) == ((2, 3), 1)


def test_cu_seqlens(device):
    offsets = sr.Segments.from_lengths([2, 0, 3], device=device).cu_seqlens()
    assert (offsets.dtype, offsets.device, offsets.tolist()) == (sr.int32, device, [0, 2, 2, 5])
    with pytest.raises(OverflowError, match="2147483648 rows"):
        sr.Segments.from_lengths([2**30, 2**30], device=device).cu_seqlens()


X = sr.ones((2, 3))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: sr.moveaxis(X, (0, 1), 0), ValueError, "moveaxis: .*2 axes, got 1"),
        (lambda: sr.matrix_transpose(X[0]), ValueError, r"matrix_transpose: .*\(3,\)"),
        (lambda: sr.unstack(sr.ragged([[1]]), axis=1), ValueError, "unstack: segments differ"),
        (lambda: sr.broadcast_arrays(X, X.T), ValueError, "broadcast_arrays: cannot"),
        (lambda: sr.broadcast_shapes((2,), (3,)), ValueError, "broadcast_shapes: cannot"),
        (lambda: sr.meshgrid(X), ValueError, "meshgrid: needs vectors"),
        (lambda: sr.meshgrid(X[0], indexing="yx"), ValueError, "'yx'"),
        (lambda: sr.roll(X, (1, 2, 3), axis=(0, 1)), ValueError, "roll: needs one shift"),
        (lambda: sr.repeat(X, -1), ValueError, "repeat: .*-1"),
        (lambda: sr.repeat(X, 1.5), TypeError, "repeat: .*1.5"),
        (lambda: sr.repeat(X, [1, -2], axis=0), ValueError, "repeat.*negative"),
        (lambda: sr.repeat(X, [1, 2], axis=1), ValueError, "repeat.*broadcast"),
        (lambda: sr.tile(X, (2**62,)), ValueError, "2\\*\\*63"),
        (lambda: sr.diff(X, n=-1), ValueError, "diff: .*-1"),
        (lambda: sr.nonzero(X[0, 0]), ValueError, "nonzero: .*one axis"),
        (lambda: sr.searchsorted(X, X), ValueError, "searchsorted: .*vector"),
        (lambda: sr.searchsorted(X[0], X, side="up"), ValueError, "'up'"),
        (lambda: sr.searchsorted(X[0], X, sorter=[0]), ValueError, "searchsorted: the sorter"),
        (lambda: sr.isin(1, 2), TypeError, "isin: .*array"),
        (lambda: sr.linspace(0, 1, -1), ValueError, "linspace"),
        (lambda: sr.finfo(sr.int8), ValueError, "finfo: .*int8"),
        (lambda: sr.iinfo(X), ValueError, "iinfo: .*float32"),
        (lambda: sr.isdtype(sr.int8, "whole"), ValueError, "isdtype: .*'whole'"),
        (lambda: sr.result_type(1.0), ValueError, "result_type"),
        (lambda: X.__array_namespace__(api_version="2099.12"), ValueError, "2099"),
    ],
)
def test_misuse_is_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("dtype", ["bool", "float16", "int64"])
def test_eager_and_fused_moves_along_a_dense_axis_agree_with_numpy(dtype):
    data = np.random.default_rng(0).integers(0, 3, (5, 8, 3)).astype(dtype)[::-1, ::2]
    for x in (sr.asarray(data), sr.Ragged.from_lengths(sr.asarray(data), [2, 0, 3])):
        axis = x.ndim - 2
        for n, wrap in itertools.product([-9, -4, -1, 0, 3, 4, 6], [lambda f: f, sr.fuse]):
            rolled, sources = np.roll(data, n, 1), np.arange(4)[:, None] - n
            results = [(rolled, wrap(sr.roll)(x, n, axis=axis))]
            for fill in (False, True):
                shifted = np.where((sources >= 0) & (sources < 4), rolled, fill).astype(dtype)
                results.append((shifted, wrap(sr.shift)(x, n, axis, fill=fill)))
            for expected, result in results:
                assert_same(getattr(result, "values", result), expected)
