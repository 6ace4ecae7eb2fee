"""Seeded inputs, views with awkward layouts, and comparisons, shared by the tests.

Dtypes go by name here. On the host a bfloat16 array is a float32 one that bfloat16 holds exactly.
"""

import functools
import itertools
import os
import random
import subprocess
import sys
import textwrap
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import serrate as sr

ROOT = Path(__file__).parents[2]  # Of the repository.

INF, NAN = float("inf"), float("nan")

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
DTYPES = ("bool", *SIGNED, *UNSIGNED, *FLOATS)
EPSILON = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "float64": 2.0**-52}

WIDTHS = (1, 2, 3, 7, 24, 100, 128, 768)

# The engines change schedule at 32 and 2,048 rows, and cut longer segments into chunks.
LENGTHS = {
    "tiny": [0, 0, *(i * i % 11 for i in range(300)), 0],
    "boundaries": [15, 16, 17, 31, 32, 33, 0, 63, 64, 65, 1, 255, 256, 257, 2047, 2048, 2049],
    "skewed": [3, 0, 41_003, 1, 1, 90, 8192, 0, 5],
    "equal": [6] * 50,
    "single": [4099],
}
MIXED = [5, 0, 33, 1, 2100, 0, 12, 300]


def rng_for(*key):
    """A generator that depends only on `key`."""
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def hardware_of(device):
    listed = (each for framework in sr.frameworks() for each in framework.hardware)
    return next(each for each in listed if each.device == device)


@functools.cache
def is_sampled(device):
    """Unless set, whether it is OpenCL on the CPU, where compiling every case takes too long."""
    if setting := os.environ.get("SERRATE_TEST_CASES"):
        return setting == "sample"
    return isinstance(device, sr.OpenCL) and hardware_of(device).kind == "cpu"


def has_float64(device):
    return "float64" in sr.__array_namespace_info__().dtypes(device=device)


def cases(device, limit, *choices):
    """Every combination on the CPU; a fixed sample where each one costs a kernel compilation."""
    every = list(itertools.product(*choices))
    limit = 1 if is_sampled(device) else limit
    if device == sr.cpu() or len(every) <= limit:
        return every
    return random.Random(len(every)).sample(every, limit)


def lengths_for(name, width):
    """The named lengths, with the longest shortened until the batch is quick to check."""
    return [min(length, max(2100, 2**20 // width)) for length in LENGTHS[name]]


def trailing_for(width):
    return () if width == 1 else (width,)


def dtype_name(x):
    return next(name for name in DTYPES if x.dtype == getattr(sr, name))


def host_dtype(dtype):
    return np.dtype("float32" if dtype == "bfloat16" else dtype)


def round_to(values, dtype):
    """`values` as the nearest numbers of `dtype`."""
    values = np.asarray(values).astype(host_dtype(dtype))
    if dtype != "bfloat16":
        return values
    bits = values.view(np.uint32).astype(np.uint64)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
    return np.asarray(rounded, np.uint32).view(np.float32)


def draw(shape, dtype="float32", seed=0):
    """Standard normal floats, integers over their whole range, or fair bools."""
    rng = rng_for(shape, dtype, seed)
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in FLOATS:
        return round_to(rng.standard_normal(shape), dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def tensor(values, device, dtype=None):
    """A Tensor that shares no memory with `values`."""
    values = np.array(values, None if dtype is None else host_dtype(dtype))
    return sr.asarray(values, dtype=dtype and getattr(sr, dtype), device=device)


def _offset(values, make):
    flat = np.concatenate([np.zeros(1, values.dtype), values.ravel()])
    return sr.reshape(make(flat)[1:], values.shape)


def _transposed(values, make):
    return sr.permute_dims(make(values.T.copy()), tuple(reversed(range(values.ndim))))


# Each gives a view that holds `values`, from a function that makes contiguous Tensors.
LAYOUTS = {
    "contiguous": lambda values, make: make(values),
    "offset": _offset,
    "row gaps": lambda values, make: make(np.repeat(values, 2, axis=0))[::2, ...],
    "column gaps": lambda values, make: make(np.repeat(values, 3, axis=-1))[..., 1::3],
    "reversed": lambda values, make: make(values[::-1].copy())[::-1, ...],
    "transposed": _transposed,
}


def view(values, layout, device, dtype=None):
    return LAYOUTS[layout](values, lambda array: tensor(array, device, dtype))


def small_integers(*shape, seed=0):
    """float32 values from -3 to 3, whose products and sums are exact."""
    return rng_for(shape, seed).integers(-3, 4, shape).astype("float32")


def surrounded(values, device, dtype, margin, transposed=False):
    """A view of matrices with `margin` NaNs, or 99s, on every side."""
    stored = values.swapaxes(-1, -2) if transposed else values
    margins = [(0, 0)] * (values.ndim - 2) + [(margin, margin)] * 2
    padded = np.pad(stored, margins, constant_values=NAN if dtype in FLOATS else 99)
    rows, columns = (slice(margin, margin + size) for size in stored.shape[-2:])
    inner = tensor(np.ascontiguousarray(padded), device, dtype)[..., rows, columns]
    return inner.mT if transposed else inner


def split(values, lengths):
    """The segments of a flat host array."""
    ends = itertools.accumulate(lengths)
    return [values[end - length : end] for length, end in zip(lengths, ends, strict=True)]


def batch(lengths, device, trailing=(), dtype="float32", layout="contiguous", seed=0):
    """A random Ragged, and its segments on the host."""
    values = draw((sum(lengths), *trailing), dtype, seed)
    r = sr.Ragged.from_lengths(view(values, layout, device, dtype), lengths)
    return r, split(values, lengths)


def _on_host(actual, expected):
    """A Ragged is compared with a list of segments, a Tensor with anything array-like."""
    if isinstance(actual, sr.Ragged):
        assert actual.lengths.tolist() == [len(segment) for segment in expected]
        actual, expected = actual.values, np.concatenate(expected)
    assert isinstance(actual, sr.Tensor)
    assert actual.shape == np.shape(expected)
    return actual.numpy(), np.asarray(expected)


def assert_same(actual, expected, note=""):
    got, expected = _on_host(actual, expected)
    if not np.array_equal(got, expected):  # One pass, where the assertion takes several.
        assert_array_equal(got, expected, err_msg=str(note))


def assert_near(actual, expected, note="", *, scale=None):
    """Allows a rounding to the result's dtype, and 32 roundings of the accumulator.

    Those are relative to each value, plus `scale` where sums cancel: by default the largest value.
    """
    dtype = dtype_name(actual)
    got, expected = _on_host(actual, expected)
    if scale is None:
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    accumulated = 32 * min(EPSILON[dtype], EPSILON["float32"])
    spacing_at_zero = float(np.finfo(got.dtype).smallest_subnormal)
    assert_allclose(
        got.astype(np.float64),
        expected,
        rtol=EPSILON[dtype] + accumulated,
        atol=accumulated * scale + spacing_at_zero,
        err_msg=str(note),
    )


def bits(x):
    return (x.values if isinstance(x, sr.Ragged) else x).numpy().tobytes()


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc or sets affinity")

# A thread that has been joined stays listed until it is next scheduled, with the flag PF_EXITING.
LIVE_THREADS = """
import contextlib, os, pathlib

def live_threads():
    live = set()
    for name in os.listdir("/proc/self/task"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            status = pathlib.Path("/proc/self/task", name, "stat").read_text()
            if not int(status.rpartition(")")[2].split()[6]) & 4:
                live.add(int(name))
    return live
"""


def run_python(*arguments, **settings):
    """Runs a new interpreter, with `settings` in its environment; None removes one."""
    merged = {**os.environ, **settings}
    environment = {name: str(value) for name, value in merged.items() if value is not None}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=environment, capture_output=True, encoding="utf-8", timeout=900, check=False
    )


def output_of(script, *arguments, **settings):
    """What a script prints after `import serrate as sr`. It must exit cleanly."""
    source = "import os, sys\nimport serrate as sr\n" + textwrap.dedent(script)
    done = run_python("-c", source, *arguments, **settings)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout.strip()


def in_scope(function, *arguments, reports_faults=True):
    """Calls it as another library would, on the legacy stream. CuPy gives it CUDA memory."""
    device = arguments[0].device

    def allocate(size):
        import cupy

        with cupy.cuda.Device(device.index):
            memory = cupy.cuda.alloc(size)
        return memory.ptr, memory

    if isinstance(device, sr.Cuda):
        pytest.importorskip("cupy")
    return sr._core._call_in_scope(lambda: function(*arguments), 0, allocate, reports_faults)
