"""When two results agree."""

import itertools

import numpy as np
from support import INF

from .oracle.arrays import HALVES, REFUSALS, TooLarge, accumulator, agree, rounded


class Mismatch(AssertionError):
    pass


def _same_form(a, b):
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    return agree(a.levels, b.levels)


def assert_form(actual, expected, what):
    if not _same_form(actual, expected):
        raise Mismatch(
            f"{what} is {actual.dtype} {actual.form}, not {expected.dtype} {expected.form}"
        )


def _assert_all(right, actual, expected, what):
    if not right.all():
        wrong = np.argwhere(~np.asarray(right))
        index = tuple(wrong[0].tolist())
        raise Mismatch(
            f"{what} has {actual.data[index]} at {index}, not {expected.data[index]} "
            f"({len(wrong)} of {actual.data.size} are wrong)"
        )


def _identical(a, b):
    if a.dtype.kind != "f":
        return a == b
    return ((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b))


def same_bits(a, b):
    """NaN payloads aside."""
    return _same_form(a, b) and bool(_identical(a.data, b.data).all())


def assert_same_bits(actual, expected, what):
    assert_form(actual, expected, what)
    _assert_all(_identical(actual.data, expected.data), actual, expected, what)


def assert_expected(actual, expected, what):
    """It must be a rounding of some number within the oracle's error."""
    assert_form(actual, expected, what)
    got, exact, error = actual.data, expected.data, expected.error
    if not actual.is_float:
        right = got == exact
    elif error is None:
        right = _identical(got, rounded(exact, actual.dtype))
    else:
        low, high = rounded(exact - error, actual.dtype), rounded(exact + error, actual.dtype)
        right = ((low <= got) & (got <= high)) | (np.isnan(got) & np.isnan(exact)) | (error == INF)
    _assert_all(right, actual, expected, what)


class Unstable(Exception):
    """Rounding may change this program's shapes, or a value beyond any bound."""


def _disturbed(x, rng):
    if not x.is_float:
        return x
    data = x.data
    if np.any(x.error == INF):
        raise Unstable
    if x.error is not None:
        shape = data.shape if rng.random() < 0.6 else ()
        data = data + x.error * rng.choice([-1, -0.1, 0, 0.1, 1], shape)
        data = np.where(data == 0, rng.choice([0.0, -0.0], shape), data)
    data = np.where(np.isnan(data), rng.choice([np.nan, -np.nan]), data)
    return x.holding(rounded(data, accumulator(x.dtype)))


def _stored(x):
    return x.holding(rounded(x.data, x.dtype)) if x.dtype in HALVES else x


def variants(steps, values, count):
    """Runs of the oracle in which each step errs as it may, and half types may keep float32."""
    rng = np.random.default_rng(0)
    for turn in range(count):
        run = dict(values)
        for step in steps:
            # One reader may get a half value from memory, and another before it is rounded.
            read = [name for name in step.operands if rng.random() < turn % 4 / 3]
            try:
                result = step.expect(run | {name: _stored(run[name]) for name in read})
            except (*REFUSALS, TooLarge):
                raise Unstable from None
            if not _same_form(result, values[step.name]):
                raise Unstable
            run[step.name] = _disturbed(result, rng)
        yield run


def check_stable(steps, values):
    """Raises Unstable if rounding could explain a refusal, or the lack of one."""
    for _ in variants(steps, values, 64):
        pass


def _assert_among(actual, expected, others, what):
    """Each element must be within the range of the others, widened by its width on both sides."""
    assert_form(actual, expected, what)
    got, seen = actual.data, np.stack([x.data for x in (expected, *others)])
    exact = (seen == got).any(axis=0)
    got, seen = got.astype(np.float64), seen.astype(np.float64)
    low, high = seen.min(axis=0), seen.max(axis=0)
    varies, low, high = high > low, 2 * low - high, 2 * high - low
    if actual.is_float:
        low, high = rounded(low, actual.dtype), rounded(high, actual.dtype)
    is_nan = np.isnan(seen)
    unbounded = ~np.isfinite(seen).all(axis=0) & (varies | is_nan.any(axis=0)) & ~is_nan.all(axis=0)
    right = exact | (varies & (low <= got) & (got <= high)) | unbounded
    _assert_all(right | (np.isnan(got) & is_nan.any(axis=0)), actual, expected, what)


def assert_within_rounding(actual, steps, values, what):
    """Of the last step's value. Most differences need only a few variants to explain them."""
    name = steps[-1].name
    runs = (run[name] for run in variants(steps, values, 256))
    few = list(itertools.islice(runs, 12))
    try:
        _assert_among(actual, values[name], few, what)
    except Mismatch:
        _assert_among(actual, values[name], [*few, *runs], what)
