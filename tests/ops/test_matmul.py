"""Dense products. Operands hold small integers, so that every order of summing is exact."""

import numpy as np
import pytest
from support import (
    DTYPES,
    FLOATS,
    INF,
    LAYOUTS,
    NAN,
    assert_same,
    bits,
    cases,
    draw,
    dtype_name,
    round_to,
    small_integers,
    surrounded,
    tensor,
    view,
)

import serrate as sr

pytestmark = pytest.mark.kernels

# Rows, depth and columns: around the tiles of every engine, and deep enough to be cut into parts.
SHAPES = [
    (1, 1, 1),
    (2, 3, 5),
    (1, 67, 130),
    (130, 67, 1),
    (1, 300, 1),
    (3, 1, 70),
    (7, 600, 9),
    (16, 64, 64),
    (65, 129, 33),
    (136, 72, 264),
    (257, 521, 131),
    (8, 4100, 24),
]


def product(a, b, dtype):
    return round_to(a.astype(np.float64) @ b.astype(np.float64), dtype)


@pytest.mark.parametrize("dtype", [*FLOATS, "int32", "int64"])
@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
def test_sizes_around_every_tile(device, dtype, transposed):
    """NaN lies all around the operands, so reading past an edge shows."""
    for rows, depth, columns in SHAPES:
        a, b = small_integers(rows, depth), small_integers(depth, columns, seed=1)
        for margin in (0, 8, 3):
            x = surrounded(a, device, dtype, margin, "a" in transposed)
            y = surrounded(b, device, dtype, margin, "b" in transposed)
            assert_same(x @ y, product(a, b, dtype), (rows, depth, columns, margin))


@pytest.mark.parametrize("dtype", FLOATS)
def test_enough_tiles_to_fill_a_gpu(device, dtype):
    is_gpu = any(
        u.device == device and u.kind == "gpu" for f in sr.frameworks() for u in f.hardware
    )
    rows, depth, columns = (2200, 328, 4104) if is_gpu else (530, 600, 1100)
    a, b = small_integers(rows, depth), small_integers(depth, columns, seed=1)
    expected = round_to(a @ b, dtype)
    for transposed in ("", "a", "b", "ab") if is_gpu else ("",):
        x = surrounded(a, device, dtype, 8, "a" in transposed)
        y = surrounded(b, device, dtype, 8, "b" in transposed)
        assert_same(x @ y, expected, transposed)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64"])
def test_any_strides_need_no_copy(device, dtype):
    a, b = small_integers(90, 200), small_integers(200, 70, seed=1)
    for left, right in cases(device, 8, LAYOUTS, LAYOUTS):
        x, y = view(a, left, device, dtype), view(b, right, device, dtype)
        launches = sr.stats(device).launches
        assert_same(x @ y, product(a, b, dtype), (left, right))
        assert device != sr.cpu() or sr.stats(device).launches - launches <= 1 + (
            dtype == "bfloat16"
        )
    repeated = sr.broadcast_to(tensor(a[0], device, dtype), a.shape)
    assert_same(repeated @ repeated.T, product(a[[0] * 90], a[[0] * 90].T, dtype))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_vectors_and_batches_follow_the_standard(device, dtype):
    for left, right in [
        ((9,), (9,)),
        ((9,), (9, 4)),
        ((4, 9), (9,)),
        ((9,), (3, 9, 4)),
        ((2, 3, 4, 9), (9,)),
        ((3, 5, 6), (6, 7)),
        ((5, 6), (3, 6, 7)),
        ((3, 1, 6), (3, 6, 1)),
        ((3, 1, 6), (1, 6, 7)),
        ((2, 1, 5, 6), (3, 6, 7)),
        ((2, 3, 72, 64), (2, 3, 64, 136)),
        ((2, 1, 3, 1, 2, 4), (1, 3, 1, 2, 4, 5)),
        ((2, 5, 700), (2, 700, 3)),
        ((70_000, 2, 3), (70_000, 3, 2)),
    ]:
        a, b = small_integers(*left), small_integers(*right, seed=1)
        for layout in ("contiguous", "reversed"):
            x, y = view(a, layout, device, dtype), tensor(b, device, dtype)
            assert_same(sr.matmul(x, y), product(a, b, dtype), (left, right, layout))
    heads = small_integers(2, 40, 3, 16)
    x = sr.permute_dims(tensor(heads, device, dtype), (0, 2, 1, 3))
    assert_same(x @ x.mT, round_to(np.einsum("blhd,bmhd->bhlm", heads, heads), dtype))


def test_a_size_of_zero_anywhere(device):
    for left, right in [
        ((0, 4), (4, 3)),
        ((3, 4), (4, 0)),
        ((3, 0), (0, 2)),
        ((0,), (0,)),
        ((3, 0), (0,)),
        ((0, 3, 4), (4, 2)),
        ((0, 3, 4), (1, 4, 2)),
        ((2, 3, 0), (2, 0, 5)),
    ]:
        result = sr.ones(left, device=device) @ sr.ones(right, device=device)
        assert_same(result, np.ones(left) @ np.ones(right), (left, right))


@pytest.mark.parametrize("dtype", [each for each in DTYPES if each not in FLOATS])
def test_integers_are_exact_and_wrap(device, dtype):
    a, b = draw((19, 70), dtype), draw((70, 21), dtype, seed=1)
    if dtype == "bool":
        a &= draw(a.shape, dtype, seed=2) & (np.arange(70) < 4)
    for right in (b, b[:, 0].copy()):
        result = tensor(a, device) @ tensor(right, device)
        assert dtype_name(result) == dtype
        assert_same(result, a @ right)


def test_dtypes_promote(device):
    a = small_integers(3, 3)
    for left, right, promoted in [
        ("int8", "int32", "int32"),
        ("int64", "float32", "float32"),
        ("float16", "bfloat16", "float32"),
    ]:
        result = tensor(a, device, left) @ tensor(a, device, right)
        assert dtype_name(result) == promoted
        assert_same(result, a @ a)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_full_precision_keeps_every_bit(device, dtype):
    a = draw((200, 136), dtype)
    x, identity = tensor(a, device), tensor(np.eye(136), device, dtype)
    assert_same(x @ identity, a)
    assert_same(identity @ x.T, a.T)
    rounded = sr.matmul(x, identity, precision="tf32").numpy()
    np.testing.assert_allclose(rounded, a, rtol=2.0**-10 if dtype == "float32" else 0)


@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
def test_tf32_is_exact_on_small_integers(device, transposed):
    for rows, depth, columns in SHAPES:
        a, b = small_integers(rows, depth), small_integers(depth, columns, seed=1)
        x = surrounded(a, device, "float32", 8, "a" in transposed)
        y = surrounded(b, device, "float32", 8, "b" in transposed)
        assert_same(sr.matmul(x, y, precision="tf32"), a @ b, (rows, depth, columns))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_types_accumulate_in_float32(device, dtype):
    ones = sr.ones((40, 8192), dtype=getattr(sr, dtype), device=device)
    assert_same(ones @ ones.T, np.full((40, 40), 8192))
    assert (ones[0] @ ones[0]).item() == 8192


def test_a_long_sum_is_blocked(device):
    tenths, ones = sr.full((2, 10**6), 0.1, device=device), sr.ones((10**6, 2), device=device)
    np.testing.assert_allclose((tenths[0] @ ones[:, 0]).item(), 1e5, rtol=1e-5)
    np.testing.assert_allclose((tenths @ ones).numpy(), np.full((2, 2), 1e5), rtol=2e-4)


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_and_infinity_reach_only_their_rows_and_columns(device, dtype):
    a, b = small_integers(70, 37), small_integers(37, 50, seed=1)
    a[3, 36], a[69, 0], b[5, 49], b[36, 7] = NAN, INF, -INF, 0
    with np.errstate(invalid="ignore"):
        expected = round_to((a[:, :, None] * b).sum(axis=1), dtype)
    assert_same(tensor(a, device, dtype) @ tensor(b, device, dtype), expected)


@pytest.mark.usefixtures("_restore_threads")
def test_bits_do_not_depend_on_threads(device):
    for rows, depth, columns in [(200, 700, 150), (1, 3000, 900), (900, 3000, 1), (5, 90_000, 5)]:
        x, y = tensor(draw((rows, depth)), device), tensor(draw((depth, columns)), device)
        results = set()
        for count in (1, 2, 3, 7):
            sr.set_num_threads(count)
            results.add(bits(x @ y))
        assert len(results) == 1


def test_in_place_and_reflected():
    a = small_integers(3, 3)
    x = alias = tensor(a, sr.cpu())
    x @= x
    assert_same(alias, a @ a)
    assert_same(a @ x, a @ a @ a)
    with pytest.raises(ValueError, match=r"result of shape \(3, 2\) into .* \(3, 3\)"):
        x @= sr.ones((3, 2))


def test_vecdot(device):
    a, b = small_integers(4, 1, 6), small_integers(5, 6, seed=1)
    x, y = tensor(a, device), tensor(b, device)
    assert_same(sr.vecdot(x, y), (a * b).sum(-1))
    assert_same(sr.vecdot(y, y, axis=0), (b * b).sum(0))
    narrow = draw((3, 50), "int8")
    result = sr.vecdot(tensor(narrow, device), tensor(narrow, device))
    assert dtype_name(result) == "int8"
    assert_same(result, (narrow * narrow).sum(-1, dtype="int8"))


def test_tensordot(device):
    a, b = small_integers(3, 4, 5), small_integers(4, 5, 3, seed=1)
    for axes in (2, 0, ([0], [2]), ((2, 1), (-2, 0)), ([1, 2, 0], [0, 1, 2]), (1, 0)):
        result = sr.tensordot(tensor(a, device), tensor(b, device), axes=axes)
        assert_same(result, np.tensordot(a, b, axes), axes)


def test_new_leading_sizes_neither_retrace_nor_compile(device):
    @sr.fuse
    def layer(x, weight):
        hidden = sr.relu(x @ weight)
        return sr.vecdot(hidden, hidden), sr.tensordot(x, hidden, axes=([0], [0]))

    weight, compilations = small_integers(600, 8, seed=1), []
    for rows in (50, 2, 700):
        x = small_integers(rows, 600)
        norms, outer = layer(tensor(x, device), tensor(weight, device))
        hidden = np.maximum(x @ weight, 0)
        assert_same(norms, (hidden * hidden).sum(-1))
        assert_same(outer, x.T @ hidden)
        compilations.append(sr.stats(device).compilations)
    assert (layer.cache_info().misses, len(set(compilations))) == (1, 1)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda: sr.ones((2, 6)) @ sr.ones((7, 2)),
            r"matmul: .*\(2, 6\) by shape \(7, 2\).*6 and 7",
        ),
        (lambda: sr.ones(3) @ sr.ones(1), r"\(3,\) by shape \(1,\)"),
        (lambda: sr.ones((2, 1, 1)) @ sr.ones((3, 1, 1)), "batch sizes 2 and 3"),
        (lambda: sr.ones(3) @ 2, r"\(3,\) by shape \(\): a scalar has no axis"),
        (
            lambda: sr.matmul(sr.ones(1), sr.ones(1), precision="half"),
            "'full' or 'tf32', got 'half'",
        ),
        (lambda: sr.vecdot(sr.ones((2, 3)), sr.ones(1)), r"vecdot: .*\(2, 3\).*\(1,\)"),
        (lambda: sr.vecdot(sr.ones((2, 3)), sr.ones(3), axis=-2), "vecdot: axis -2"),
        (lambda: sr.vecdot(sr.ones((3, 3)), sr.ones(3), axis=0), "must count from the end"),
        (
            lambda: sr.tensordot(sr.ones((2, 3)), sr.ones((3, 2))),
            r"tensordot: .*\(2, 3\).*\(3, 2\)",
        ),
        (lambda: sr.tensordot(sr.ones(2), sr.ones(2)), "cannot be summed over 2 axes"),
        (lambda: sr.tensordot(sr.ones(2), sr.ones(2), axes=([0], [])), "go in pairs"),
    ],
)
def test_mismatches_name_both_shapes(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_two_devices_are_refused(accelerator):
    for function in (sr.matmul, sr.vecdot, sr.tensordot):
        with pytest.raises(sr.DeviceMismatchError, match=function.__name__):
            function(sr.ones((2, 2), device=accelerator), sr.ones((2, 2)))
