"""Elementwise functions on floats, against NumPy in a wider type."""

import functools
import re

import numpy as np
import pytest
from support import ROOT
from support.elementwise_cases import APPROXIMATE, EXACT, OPS, PREDICATES, arity
from support.math_cases import (
    ABSOLUTE,
    FLOATS,
    HALVES,
    allowed_error,
    assert_all,
    assert_same,
    error_unit,
    every_half,
    random_floats,
    special_floats,
    tensor,
)

import serrate as sr

# The oracles overflow and divide by zero on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_every_op_in_the_table_has_a_row():
    table = ROOT / "csrc/include/serrate/elementwise.def"
    assert set(OPS) == set(re.findall(r"^SERRATE_OP\((\w+)", table.read_text(), re.MULTILINE))


@functools.cache
def arguments(dtype, count):
    """`count` arrays that hold every combination of special values, and then random ones."""
    if dtype in HALVES and count == 1:
        return (every_half(dtype),)
    rng = np.random.default_rng(count)
    arrays = []
    for special in np.meshgrid(*[special_floats(dtype)] * count):
        same_region = random_floats(dtype, rng)
        any_region = rng.permutation(random_floats(dtype, rng))
        arrays.append(np.concatenate([special.ravel(), same_region, any_region]))
    return tuple(arrays)


def apply(name, arrays, dtype, device, result_dtype=None):
    result = getattr(sr, name)(*(tensor(array, dtype, device) for array in arrays))
    assert result.dtype == getattr(sr, result_dtype or dtype)
    return result.numpy()


def tolerance(name, exact, dtype, device):
    computed_in = "float32" if dtype in HALVES else dtype
    last_rounding = FLOATS[dtype].ulp(exact) / 2 if dtype in HALVES else 0
    return allowed_error(name, device) * error_unit(name, exact, computed_in) + last_rounding


def check_accuracy(name, arrays, dtype, device):
    wide = np.longdouble if dtype == "float64" else np.float64
    if np.finfo(wide).nmant <= FLOATS[dtype].fraction_bits:
        pytest.skip("NumPy has nothing wider than float64 here")
    exact = APPROXIMATE[name](*(array.astype(wide) for array in arrays))
    got = apply(name, arrays, dtype, device)

    rounded = FLOATS[dtype].round(exact)
    close = np.abs(got - exact) <= tolerance(name, exact, dtype, device)
    special = (got == rounded) | (np.isnan(got) & np.isnan(exact))
    assert_all(np.where(np.isfinite(rounded), close, special), got, exact, *arrays)
    if name not in ABSOLUTE:
        assert_all((exact != 0) | (np.signbit(got) == np.signbit(exact)), got, exact, *arrays)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", APPROXIMATE)
def test_approximations_keep_their_bounds(device, name, dtype):
    check_accuracy(name, arguments(dtype, arity(name)), dtype, device)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_pow_keeps_its_bound_from_underflow_to_overflow(device, dtype):
    rng, form = np.random.default_rng(0), FLOATS[dtype]
    base = np.abs(random_floats(dtype, rng))
    log2_result = rng.uniform(-form.max_exponent - form.fraction_bits, form.max_exponent, base.size)
    check_accuracy("pow", [base, form.round(log2_result / np.log2(base))], dtype, device)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_small_integer_powers_are_exact_on_the_cpu(dtype):
    cases = [(base, n) for base in range(-99, 100) for n in range(24) if abs(base**n) < 2**24]
    got = apply("pow", np.array(cases).T, dtype, sr.cpu())
    assert got.tolist() == [base**n for base, n in cases]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", EXACT)
def test_arithmetic_and_rounding_match_numpy_exactly(device, name, dtype):
    arrays = arguments(dtype, arity(name))
    computed_in = np.float32 if dtype in HALVES else dtype
    if name == "copysign":  # A conversion may change the sign of a NaN.
        arrays = arrays[0], np.where(np.isnan(arrays[1]), 1, arrays[1])
    expected = FLOATS[dtype].round(EXACT[name](*(array.astype(computed_in) for array in arrays)))
    assert_same(apply(name, arrays, dtype, device), expected, *arrays)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", [name for name in PREDICATES if name != "signbit"])
def test_predicates_match_numpy(device, name, dtype):
    arrays = arguments(dtype, arity(name))
    assert_same(apply(name, arrays, dtype, device, "bool"), PREDICATES[name](*arrays), *arrays)


@pytest.mark.parametrize("dtype", FLOATS)
def test_signbit_sees_the_sign_of_zero(device, dtype):
    """Not that of a NaN, which a conversion may change."""
    got = apply("signbit", [[0.0, -0.0, 1, -1, np.inf, -np.inf]], dtype, device, "bool")
    assert got.tolist() == [False, True] * 3


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("name", "count"), [("maximum", 2), ("minimum", 2), ("clip", 3)])
def test_extremes_propagate_nan(device, name, count, dtype):
    arrays = arguments(dtype, count)
    # Adding zero hides which of two equal zeros was picked.
    assert_same(apply(name, arrays, dtype, device) + 0, getattr(np, name)(*arrays) + 0, *arrays)


@pytest.mark.parametrize("dtype", FLOATS)
def test_where_ignores_the_side_it_leaves(device, dtype):
    a, b = arguments(dtype, 2)
    condition = np.random.default_rng(0).random(a.size) < 0.5
    operands = tensor(condition, "bool", device), tensor(a, dtype, device), tensor(b, dtype, device)
    assert_same(sr.where(*operands).numpy(), np.where(condition, a, b), a, b)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("name", "low"), [("tanh", -1), ("erf", -1), ("sin", -1), ("sigmoid", 0)])
def test_bounded_functions_stay_in_range(device, name, low, dtype):
    (x,) = arguments(dtype, 1)
    got = apply(name, [x[np.isfinite(x)]], dtype, device)
    assert (got.min(), got.max()) == (low, 1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", [*APPROXIMATE, "remainder", "floor_divide"])
def test_a_result_does_not_depend_on_its_place(device, name, dtype):
    arrays = arguments(dtype, arity(name))
    expected = apply(name, arrays, dtype, device)
    shuffled = np.random.default_rng(0).permutation(expected.size)
    # Sorting fills whole vectors with alike values, which take the shortcuts. Short ones are tails.
    for order in (shuffled, np.argsort(arrays[-1]), shuffled[:1], shuffled[:7], shuffled[:37]):
        moved = [array[order] for array in arrays]
        assert_same(apply(name, moved, dtype, device), expected[order], *moved)
