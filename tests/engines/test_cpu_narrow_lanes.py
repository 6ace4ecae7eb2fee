"""Bools and small integers at their own width on the CPU, against NumPy."""

import itertools

import numpy as np
import pytest

import serrate as sr

INTEGERS = [np.uint8, np.int8, np.uint16, np.int16]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
OF_ANY = ["add", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"]
LOGIC = ["logical_and", "logical_or", "logical_xor"]


def draw(dtype, shape, seed=0):
    """Bools hold any byte. A third of the elements are at or near the dtype's edges."""
    rng = np.random.default_rng(seed)
    if dtype is np.bool_:
        return rng.choice(np.array([0, 0, 0, 1, 2, 128, 255], np.uint8), shape).view(bool)
    limits = np.iinfo(dtype)
    edges = rng.choice(np.array([limits.min, limits.max, 0, 1, 3, 7, 8, 15, 16], dtype), shape)
    anything = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return np.where(rng.random(shape) < 1 / 3, edges, anything)


def plain(x):
    return x.view(np.uint8) != 0 if x.dtype == bool else x


def check(function, *arrays):
    actual = function(sr, *map(sr.asarray, arrays)).numpy()
    expected = np.asarray(function(np, *map(plain, arrays)))
    assert actual.dtype == expected.dtype
    assert actual.tobytes() == expected.tobytes()


def named(name, **options):
    return lambda xp, *arrays: getattr(xp, name)(*arrays, **options)


@pytest.mark.parametrize("size", [5, 8192 + 64 + 37])
@pytest.mark.parametrize("dtype", [np.bool_, *INTEGERS])
def test_ops(dtype, size):
    a, b, c = (draw(dtype, size, seed) for seed in range(3))
    mask = draw(np.bool_, size, 3)
    binary = [*COMPARISONS, *OF_ANY, *LOGIC]
    unary = ["logical_not", "bitwise_invert", "abs"]
    if dtype is not np.bool_:
        binary += ["subtract", "bitwise_left_shift", "bitwise_right_shift"]
        unary += ["negative", "sign", "square"]
    for name in binary:
        check(named(name), a, b)
        check(
            lambda xp, x, name=name: getattr(xp, name)(x, True if dtype is np.bool_ else 3), a[::2]
        )
    for name in unary:
        check(named(name), a)
    check(named("where"), mask, a, b)
    check(named("where"), mask, a.astype(np.float32), b.astype(np.float32))
    check(named("clip"), a, b, c)


@pytest.mark.parametrize(
    ("first", "second"), list(itertools.product([np.bool_, *INTEGERS], repeat=2))
)
def test_mixed_dtypes(first, second):
    a, b = draw(first, 300), draw(second, 300, 1)
    check(lambda xp, x, y: xp.astype(x, y.dtype), a, b)
    for name in ("add", "less", "maximum"):
        check(named(name), a, b)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_fused_chain_wraps_at_every_op(dtype):
    def chain(xp, a, b):
        total = a * b + 100
        wide = xp.astype(a, xp.int32) + xp.astype(b, xp.int32)
        return xp.where((total > b) & (wide < 200), total // 3, xp.astype(wide, a.dtype) - a)

    a, b = draw(dtype, 1000), draw(dtype, 1000, 1)
    fused = sr.fuse(lambda x, y: chain(sr, x, y))
    np.testing.assert_array_equal(fused(sr.asarray(a), sr.asarray(b)).numpy(), chain(np, a, b))


@pytest.mark.parametrize("dtype", [np.bool_, *INTEGERS])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((300_007,), 0), ((9, 45), 1), ((300, 17), 0), ((1100, 100), 0), ((3, 40, 2100), 1)],
)
def test_dense_reductions(dtype, shape, axis):
    x = draw(dtype, shape)
    sparse = np.where(np.random.default_rng(1).random(shape) < 1 / shape[axis], x, dtype(0))
    for array in (x, sparse, ~plain(sparse)):
        for name in ("any", "all", "max", "min", "argmax", "argmin"):
            check(named(name, axis=axis), array)
        check(lambda xp, y: xp.astype(xp.sum(y, axis=axis), xp.int64), array)
        check(lambda xp, y: xp.astype(xp.count_nonzero(y, axis=axis), xp.int64), array)


@pytest.mark.parametrize("trailing", [(), (70,)])
def test_ragged_reductions(trailing):
    lengths = [0, 1, 31, 32, 33, 0, 63, 64, 65, 3000, 2]
    x = draw(np.int8, (sum(lengths), *trailing))
    r, segments = sr.Ragged.from_lengths(x, lengths), np.split(x, np.cumsum(lengths)[:-1])
    counts = sr.fuse(lambda y: sr.sum(y > 5, axis=1))(r)
    for actual, reference in [
        (sr.sum(r, axis=1), lambda rows: rows.sum(0)),
        (sr.max(r, axis=1), lambda rows: rows.max(0, initial=-128)),
        (sr.min(r, axis=1), lambda rows: rows.min(0, initial=127)),
        (
            sr.argmax(r, axis=1, empty=0),
            lambda rows: rows.argmax(0) if len(rows) else np.zeros(trailing),
        ),
        (counts, lambda rows: (rows > 5).sum(0)),
    ]:
        np.testing.assert_array_equal(actual.numpy(), [reference(rows) for rows in segments])
