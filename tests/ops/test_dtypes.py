"""Promotion, conversion, operators and dense broadcasting."""

import itertools
import operator

import numpy as np
import pytest
from support import (
    DTYPES,
    FLOATS,
    INF,
    LAYOUTS,
    NAN,
    SIGNED,
    UNSIGNED,
    assert_same,
    cases,
    draw,
    dtype_name,
    rng_for,
    round_to,
    tensor,
    view,
)

import serrate as sr

pytestmark = pytest.mark.kernels


def promoted(a, b):
    floats = {a, b} & set(FLOATS)
    if len(floats) == 1:
        return floats.pop()
    if floats:
        return "float64" if "float64" in floats else "float32"
    return np.promote_types(a, b).name


def test_every_pair_of_dtypes_promotes(device):
    for a, b in cases(device, 12, DTYPES, DTYPES):
        x, y, dtype = draw(67, a), draw(67, b, seed=1), promoted(a, b)
        result = sr.maximum(tensor(x, device, a), tensor(y, device, b))
        assert dtype_name(result) == dtype, (a, b)
        with np.errstate(over="ignore"):
            assert_same(result, np.maximum(round_to(x, dtype), round_to(y, dtype)), (a, b))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_scalar_adopts_the_dtype_of_the_tensor(dtype):
    x = sr.ones(2, dtype=getattr(sr, dtype))
    with_int = "int64" if dtype == "bool" else dtype
    with_float = dtype if dtype in FLOATS else "float32"
    scalars = [(True, dtype), (3, with_int), (np.int64(3), with_int)]
    for scalar, expected in [*scalars, (0.5, with_float), (np.float64(0.5), with_float)]:
        for result in (x * scalar, scalar * x, sr.multiply(scalar, x)):
            assert dtype_name(result) == expected, repr(scalar)
            assert result.tolist() == [scalar, scalar]


@pytest.mark.parametrize("dtype", [*SIGNED, *UNSIGNED])
def test_an_integer_scalar_must_fit(dtype):
    x, limits = sr.zeros(1, dtype=getattr(sr, dtype)), np.iinfo(dtype)
    assert [(x + limit).item() for limit in (limits.min, limits.max)] == [limits.min, limits.max]
    for outside in (limits.min - 1, limits.max + 1):
        with pytest.raises(OverflowError):
            x + outside
        with pytest.raises(OverflowError):
            x[0] = outside


def test_scalars_keep_the_precision_of_the_tensor(device):
    assert (sr.zeros(1, dtype=sr.float64, device=device) + 0.1).item() == 0.1
    assert (sr.zeros(1, dtype=sr.int64, device=device) + (2**62 + 1)).item() == 2**62 + 1
    assert (sr.ones(1, device=device) * 10**30).item() == np.float32(1e30)


def test_a_tensor_of_rank_zero_is_not_a_scalar():
    assert (sr.ones(2, dtype=sr.int8) + sr.asarray(1000)).tolist() == [1001, 1001]


def test_real_functions_of_integers_give_float32():
    x = sr.asarray([1, 4], dtype=sr.int64)
    for result in (x / x, x / 2, sr.sqrt(x), sr.exp(x), sr.mean(x), sr.std(x), sr.softmax(x)):
        assert result.dtype == sr.float32
    assert sr.floor(x).dtype == sr.int64


def test_a_numpy_operand_counts_as_a_cpu_tensor():
    x, host = sr.asarray([1.0, 2.0]), np.array([10.0, 20.0])
    for result in (x + host, host + x, sr.add(host, x)):
        assert isinstance(result, sr.Tensor)
        assert (result.dtype, result.tolist()) == (sr.float64, [11, 22])


def test_astype_between_every_pair(device):
    for source, target in cases(device, 14, DTYPES, DTYPES):
        values = draw(131, source)
        if source in FLOATS:  # Floats out of an integer's range have no defined result.
            values = round_to(np.abs(values) * 25 if target in UNSIGNED else values * 25, source)
        values[:2] = 0, 1
        converted = tensor(values, device, source).astype(getattr(sr, target))
        assert dtype_name(converted) == target
        with np.errstate(over="ignore"):
            assert_same(converted, round_to(values, target), (source, target))


def test_astype_of_special_values(device):
    x = tensor([NAN, -INF, -0.0, 1 + 2**-8, 1 + 3 * 2**-8, 65520], device, "float32")
    assert_same(x.astype(sr.bool), [True, True, False, True, True, True])
    assert_same(x.astype(sr.bfloat16), [NAN, -INF, 0, 1, 1 + 2**-6, 65536])
    assert_same(x.astype(sr.float16), [NAN, -INF, 0, 1 + 2**-8, 1 + 3 * 2**-8, INF])
    assert sr.astype(x, sr.float32, copy=False) is x


ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
BITWISE = ["and_", "or_", "xor", "lshift", "rshift"]
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]


@pytest.mark.parametrize("name", ARITHMETIC + BITWISE + COMPARISONS)
def test_binary_operators_in_both_orders(name):
    op, a, b = getattr(operator, name), np.array([1, 2, 4, 8]), np.array([8, 2, 1, 4])
    x, y = sr.asarray(a), sr.asarray(b)
    assert_same(op(x, y), op(a, b))
    assert_same(op(x, 4), op(a, 4))
    assert_same(op(4, y), op(4, b))
    r = sr.Ragged.from_lengths(x, [3, 1])
    assert_same(op(r, r.with_values(y)).values, op(a, b))
    assert_same(op(4, r).values, op(4, a))


@pytest.mark.parametrize("op", [operator.neg, operator.pos, operator.invert, abs])
def test_unary_operators(op):
    values = np.array([-3, 0, 5])
    assert_same(op(sr.asarray(values)), op(values))
    assert_same(op(sr.ragged([values])), [op(values)])


def test_other_names():
    x = sr.asarray([-1.5, 1.5])
    assert (sr.truncate(x).tolist(), sr.ceiling(x).tolist()) == ([-1, 1], [-1, 2])


def test_clip_takes_either_bound_or_both(device):
    x = tensor([-5, 0.5, NAN, 5], device, "float32")
    assert_same(sr.clip(x, -1, 1), [-1, 0.5, NAN, 1])
    assert_same(sr.clip(x, max=0), [-5, 0, NAN, 0])
    assert_same(sr.clip(x, min=-x), [5, 0.5, NAN, 5])
    assert_same(sr.clip(x), x.numpy())


def test_where_takes_scalars(device):
    x = tensor([1, 2, 3], device, "int16")
    assert dtype_name(sr.where(x > 1, x, -1)) == "int16"
    assert_same(sr.where(x > 1, x, -1), [-1, 2, 3])
    assert_same(sr.where(x > 2, 0.5, x), [1, 2, 0.5])


def test_random_broadcasts_of_random_layouts(device):
    rng = rng_for("broadcasting")
    for trial in range(150 if device == sr.cpu() else 12):
        shape = rng.choice([1, 2, 3, 17, 40], rng.integers(1, 4))
        shapes = [np.where(rng.random(len(shape)) < 0.3, 1, shape) for _ in range(3)]
        shapes = [tuple(each[rng.integers(len(each)) :].tolist()) for each in shapes]
        hosts = [draw(shapes[0], "bool"), draw(shapes[1]), draw(shapes[2], "int16")]
        layouts = rng.choice(list(LAYOUTS), 3)
        operands = map(view, hosts, layouts, itertools.repeat(device))
        assert_same(sr.where(*operands), np.where(*hosts), (trial, shapes, layouts))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_maps_large_enough_for_threads(device, layout):
    a, row, column = draw((701, 531)), draw(531), draw((701, 1))
    x = view(a, layout, device)
    assert_same(x * tensor(row, device) - tensor(column, device), a * row - column)
