"""Measures the largest error of each function that rounds, and fails if one passes its bound.

    python tests/sweep_math.py float32                 every argument of every unary function
    python tests/sweep_math.py float32 --every 257     an even sample of them
    python tests/sweep_math.py float64 exp pow         seeded samples of the hard regions

Functions of two arguments always get samples. It needs SciPy.
"""

import argparse
import sys

import numpy as np
import scipy.special
from support.elementwise_cases import APPROXIMATE, EXACT, arity
from support.math_cases import ABSOLUTE, allowed_error, error_unit, random_floats

import serrate as sr

ORACLES = APPROXIMATE | EXACT
# The series that the tests use would take hours for every float32.
QUICK_ORACLES = {
    "erf": scipy.special.erf,
    "gelu": lambda x: np.where(x == -np.inf, 0, x * scipy.special.ndtr(x)),
}
BLOCK = 1 << 15  # The oracle's arrays stay in the cache.


def every_float32(step, count):
    for first in range(0, 1 << 32, step * count):
        stop = min(first + step * count, 1 << 32)
        yield [np.arange(first, stop, step, dtype=np.uint32).view(np.float32)]


def samples(name, dtype, total):
    rng = np.random.default_rng(0)
    while total > 0:
        arrays = [random_floats(dtype, rng, 20_000) for _ in range(arity(name))]
        rng.shuffle(arrays[-1][::2])  # Half of the pairs are from different regions.
        total -= arrays[0].size
        yield arrays


def errors(name, dtype, arrays, got):
    """Of the results that are not correctly rounded, with their indices."""
    oracle = ORACLES[name] if dtype == "float64" else QUICK_ORACLES.get(name, ORACLES[name])
    exact = oracle(
        *(each.astype(np.longdouble if dtype == "float64" else float) for each in arrays)
    )
    rounded, bits = exact.astype(dtype), f"u{got.itemsize}"
    both_nan = np.isnan(got) & np.isnan(rounded)
    indices = np.flatnonzero((got.view(bits) != rounded.view(bits)) & ~both_nan)
    got, exact, rounded = got[indices], exact[indices], rounded[indices]
    error = np.abs(got - exact) / error_unit(name, exact, dtype)
    wrong_zero = (exact == 0) & (got == 0) & (name not in ABSOLUTE)
    return np.where(np.isnan(error) | np.isinf(rounded) | wrong_zero, np.inf, error), indices


def measure(name, dtype, batches, device):
    """The largest error, where it is, and how many arguments were tried."""
    largest, where, count = 0, [], 0
    for arrays in batches:
        results = getattr(sr, name)(*(sr.asarray(each, device=device) for each in arrays)).numpy()
        count += results.size
        for first in range(0, results.size, BLOCK):
            *block, got = (each[first : first + BLOCK] for each in (*arrays, results))
            error, indices = errors(name, dtype, block, got)
            if error.max(initial=0) > largest:
                largest, where = error.max(), [float(x[indices[error.argmax()]]) for x in block]
    return largest, where, count


def bound(name, device):
    if name == "pow" and isinstance(device, sr.OpenCL):
        return 16  # The OpenCL specification's. NVIDIA's driver exceeds 4 on rare arguments.
    return allowed_error(name, device) if name in APPROXIMATE else 0.5


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dtype", choices=["float32", "float64"])
    parser.add_argument("names", nargs="*", help="by default, all")
    parser.add_argument("--device", type=sr.device, default="cpu")
    parser.add_argument("--every", type=int, default=1, help="the step between float32 arguments")
    parser.add_argument("--samples", type=int, default=10**7, help="for each sampled function")
    options = parser.parse_args()
    dtype, device, failed = options.dtype, options.device, False
    for name in options.names or [*APPROXIMATE, *(each for each in EXACT if arity(each) == 1)]:
        if dtype == "float32" and arity(name) == 1:
            batches = every_float32(options.every, 1 << 18 if device == sr.cpu() else 1 << 24)
        else:
            batches = samples(name, dtype, options.samples)
        with np.errstate(all="ignore"):
            largest, where, count = measure(name, dtype, batches, device)
        passed = largest <= bound(name, device)
        failed |= not passed
        found = f"{largest:.2f} at {where}" if where else "correctly rounded"
        print(f"{name:10} {count:>13,} arguments: {found}{'' if passed else ' FAILED'}", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
