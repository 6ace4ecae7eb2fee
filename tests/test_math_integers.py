"""Elementwise functions on integers and bools, against Python's ints."""

import itertools
import operator

import numpy as np
import pytest
from math_cases import INTEGERS, assert_same, special_integers, tensor, wrap

import serrate as sr


def power(base, exponent):
    if exponent < 0 and abs(base) != 1:
        return 0
    return pow(base, abs(exponent), 2**64)


def shift_count(count):
    return count if 0 <= count < 64 else 64


# name: (number of arguments, oracle before wrapping)
ALSO_FOR_BOOLS = {
    "add": (2, operator.add),
    "multiply": (2, operator.mul),
    "maximum": (2, max),
    "minimum": (2, min),
    "abs": (1, abs),
    "square": (1, lambda x: x * x),
    "relu": (1, lambda x: max(x, 0)),
    "clip": (3, lambda x, low, high: min(max(x, low), high)),
    "bitwise_and": (2, operator.and_),
    "bitwise_or": (2, operator.or_),
    "bitwise_xor": (2, operator.xor),
    **dict.fromkeys(["floor", "ceil", "trunc", "round"], (1, operator.pos)),
}
ARITHMETIC = {
    **ALSO_FOR_BOOLS,
    "subtract": (2, operator.sub),
    "floor_divide": (2, lambda a, b: a // b if b else 0),
    "remainder": (2, lambda a, b: a % b if b else 0),
    "pow": (2, power),
    "negative": (1, operator.neg),
    "positive": (1, operator.pos),
    "sign": (1, lambda x: (x > 0) - (x < 0)),
    "bitwise_invert": (1, operator.invert),
    "bitwise_left_shift": (2, lambda x, count: x << shift_count(count)),
    "bitwise_right_shift": (2, lambda x, count: x >> shift_count(count)),
}
PREDICATES = {
    "equal": (2, operator.eq),
    "not_equal": (2, operator.ne),
    "less": (2, operator.lt),
    "less_equal": (2, operator.le),
    "greater": (2, operator.gt),
    "greater_equal": (2, operator.ge),
    "logical_and": (2, lambda a, b: a and b),
    "logical_or": (2, lambda a, b: a or b),
    "logical_xor": (2, lambda a, b: bool(a) != bool(b)),
    "logical_not": (1, operator.not_),
    "isnan": (1, lambda _: False),
    "isinf": (1, lambda _: False),
    "isfinite": (1, lambda _: True),
    "signbit": (1, lambda x: x < 0),
}


def check(function, count, oracle, dtype, result_dtype, device):
    """Compares on every combination of special values; fewer of them for three arguments."""
    values = special_integers(dtype)
    if count == 3:
        values = [*values[::7], values[-1]]
    cases = list(itertools.product(values, repeat=count))
    columns = list(zip(*cases, strict=True))
    got = function(*(tensor(column, dtype, device) for column in columns))
    assert got.dtype == getattr(sr, result_dtype)
    expected = np.array([wrap(oracle(*case), result_dtype) for case in cases], result_dtype)
    assert_same(got.numpy(), expected, *columns)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("name", ARITHMETIC)
def test_integer_arithmetic_wraps(device, name, dtype):
    check(getattr(sr, name), *ARITHMETIC[name], dtype, dtype, device)


@pytest.mark.parametrize("name", ALSO_FOR_BOOLS)
def test_arithmetic_on_bools_gives_bools(device, name):
    check(getattr(sr, name), *ALSO_FOR_BOOLS[name], "bool", "bool", device)


def test_inverting_a_bool_negates_it(device):
    check(sr.bitwise_invert, 1, operator.not_, "bool", "bool", device)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
@pytest.mark.parametrize("name", PREDICATES)
def test_predicates(device, name, dtype):
    check(getattr(sr, name), *PREDICATES[name], dtype, "bool", device)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_where(device, dtype):
    check(lambda a, b: sr.where(a < b, a, b), 2, min, dtype, dtype, device)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_small_integers_wrap_between_fused_steps(device, dtype):
    def oracle(a, b):
        return wrap(a * b, dtype) // 3

    check(sr.fuse(lambda a, b: a * b // 3), 2, oracle, dtype, dtype, device)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_real_functions_of_integers_give_float32(device, dtype):
    values = np.array(special_integers(dtype), dtype)
    got = sr.reciprocal(tensor(values, dtype, device))
    assert got.dtype == sr.float32
    with np.errstate(divide="ignore"):
        assert_same(got.numpy(), 1 / values.astype(np.float32), values)
