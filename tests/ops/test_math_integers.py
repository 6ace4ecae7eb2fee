"""Elementwise functions on integers and bools, against Python's ints."""

import itertools
import operator

import numpy as np
import pytest
from support.elementwise_cases import OPS, PREDICATES, arity
from support.math_cases import INTEGERS, assert_same, special_integers, tensor, wrap

import serrate as sr

ON_INTEGERS = [name for name, op in OPS.items() if op.on_integers]
ARITHMETIC = [name for name in ON_INTEGERS if name not in PREDICATES]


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


def check_op(name, dtype, result_dtype, device):
    check(getattr(sr, name), arity(name), OPS[name].on_integers, dtype, result_dtype, device)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("name", ARITHMETIC)
def test_integer_arithmetic_wraps(device, name, dtype):
    check_op(name, dtype, dtype, device)


@pytest.mark.parametrize("name", [name for name in ARITHMETIC if OPS[name].takes_bools])
def test_arithmetic_on_bools_gives_bools(device, name):
    check_op(name, "bool", "bool", device)


def test_inverting_a_bool_negates_it(device):
    check(sr.bitwise_invert, 1, operator.not_, "bool", "bool", device)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
@pytest.mark.parametrize("name", PREDICATES)
def test_predicates(device, name, dtype):
    check_op(name, dtype, "bool", device)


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
