"""Arguments and exact comparisons shared by the tests of elementwise math.

Host values of every float dtype are held in a NumPy type at least as wide, and are rounded here by
plain arithmetic, so bfloat16 needs no support from NumPy.
"""

from typing import NamedTuple

import numpy as np

import serrate as sr


class Format(NamedTuple):
    fraction_bits: int
    max_exponent: int
    host: type  # Holds every value.

    @property
    def eps(self):
        return 2.0**-self.fraction_bits

    @property
    def largest(self):
        return (2 - self.eps) * 2.0**self.max_exponent

    def ulp(self, values):
        """The gap between this format's numbers around each value."""
        normal = np.clip(np.abs(values), 2.0 ** (1 - self.max_exponent), self.largest)
        return np.ldexp(np.full_like(values, self.eps), np.frexp(normal)[1] - 1)

    def round(self, values):
        """The nearest of this format's numbers, with ties to even."""
        with np.errstate(all="ignore"):
            ulp = self.ulp(values)
            nearest = np.rint(values / ulp) * ulp
            overflows = np.abs(nearest) > self.largest
            return np.where(overflows, nearest * np.inf, nearest).astype(self.host)


FLOATS = {
    "float16": Format(10, 15, np.float16),
    "bfloat16": Format(7, 127, np.float32),
    "float32": Format(23, 127, np.float32),
    "float64": Format(52, 1023, np.float64),
}
HALVES = ["float16", "bfloat16"]
INTEGERS = {
    dtype: (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for dtype in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
}

ABSOLUTE = ("gelu", "logaddexp")  # Their errors are not relative to a small result.


def error_unit(name, exact, dtype):
    form = FLOATS[dtype]
    return form.eps * np.maximum(1, np.abs(exact)) if name in ABSOLUTE else form.ulp(exact)


def allowed_error(name, device):
    """In those units. NVIDIA's largest bound is 4 too, but it counts from the rounded result."""
    return 8 if name in ABSOLUTE else 4 if device == sr.cpu() else 4.5


def tensor(values, dtype, device):
    """A tensor of host values that the dtype holds exactly."""
    if dtype == "bfloat16":
        return sr.astype(sr.asarray(np.asarray(values, np.float32), device=device), sr.bfloat16)
    return sr.asarray(np.asarray(values, dtype), device=device)


def every_half(dtype):
    """All 65,536 values of a half type."""
    if dtype == "float16":
        return np.arange(2**16, dtype=np.uint16).view(np.float16)
    return (np.arange(2**16, dtype=np.uint32) << 16).view(np.float32)


def special_floats(dtype):
    form = FLOATS[dtype]
    tiny = 2.0 ** (1 - form.max_exponent)
    ordinary = [0, 0.5, 1, 1.5, 2, 2.5, 3, 10, np.pi / 2, np.pi, 1 + form.eps, 1 - form.eps / 2]
    last_fractions = [0.5 / form.eps + 0.5, 1 / form.eps + 1, 2 / form.eps]
    extreme = [tiny * form.eps, 3 * tiny * form.eps, tiny, form.largest, np.inf, np.nan]
    # A float32 and a float64 that lie unusually close to a multiple of pi / 2.
    hard_angles = [16367173 * 2.0**72, 6381956970095103 * 2.0**797]
    positive = form.round(np.array(ordinary + last_fractions + extreme + hard_angles))
    return np.concatenate([positive, -positive])


def random_floats(dtype, rng, count=1500):
    """`count` values from each of the regions where approximations tend to fail."""
    form = FLOATS[dtype]
    overflow = np.log(form.largest)
    regions = [
        np.exp2(rng.uniform(-form.max_exponent - form.fraction_bits, form.max_exponent + 1, count)),
        np.exp2(rng.uniform(-30, 30, count)),
        rng.uniform(0, 1, count),
        rng.uniform(0, 7, count),
        rng.uniform(0, 1.5 * overflow, count),
        overflow + rng.uniform(-2, 2, count),
        1 + rng.choice([-1, 1], count) * np.exp2(rng.uniform(-form.fraction_bits, 0, count)),
        np.floor(np.exp2(rng.uniform(0, 22, count))) * np.pi / 2,
        rng.integers(0, 40, count) / 2,
    ]
    magnitudes = np.concatenate(regions)
    return form.round(magnitudes * rng.choice([-1, 1], magnitudes.size))


def special_integers(dtype):
    """Python ints around zero, the shift widths, the float precisions and the dtype's limits."""
    if dtype == "bool":
        return [0, 1]
    lowest, highest = INTEGERS[dtype]
    powers = [2**bits for bits in (3, 4, 5, 6, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64)]
    centers = [0, 3, 100, *powers]
    near = {sign * center + step for center in centers for sign in (1, -1) for step in (-1, 0, 1)}
    return sorted(value for value in near if lowest <= value <= highest)


def wrap(value, dtype):
    """A Python int as the integer or bool dtype holds it."""
    if dtype == "bool":
        return bool(value)
    lowest, highest = INTEGERS[dtype]
    return (value - lowest) % (highest - lowest + 1) + lowest


def assert_all(good, got, expected, *arguments):
    """Reports the first few indices where `good` is false."""
    wrong = np.flatnonzero(~good)
    cases = [f"{[a[i] for a in arguments]} gave {got[i]!r}, not {expected[i]!r}" for i in wrong[:5]]
    assert not cases, f"{wrong.size} of {good.size} are wrong: " + "; ".join(cases)


def assert_same(got, expected, *arguments):
    """Equal values, with zeros of the same sign. Any NaN matches any other."""
    assert got.shape == expected.shape
    equal = (got == expected) & (np.signbit(got) == np.signbit(expected))
    assert_all(equal | (np.isnan(got) & np.isnan(expected)), got, expected, *arguments)
