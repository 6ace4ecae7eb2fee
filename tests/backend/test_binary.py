"""Users' own CUDA and OpenCL kernels."""

import numpy as np
import pytest
from support import output_of

import serrate as sr

KERNELS = """
typedef struct { int a, b; } Pair;
KERNEL scale(GLOBAL const float* x, GLOBAL float* y, float factor, int n) {
  if (INDEX(x, 0) < n) y[INDEX(x, 0)] = factor * x[INDEX(x, 0)];
}
KERNEL number(GLOBAL long* out, unsigned int columns) {
  out[INDEX(y, 1) * columns + INDEX(x, 0)] = 10 * INDEX(y, 1) + INDEX(x, 0);
}
KERNEL bump(GLOBAL int* a, GLOBAL int* b) { a[0] += 1; b[1] += 1; }
KERNEL paired(Pair pair, GLOBAL int* out) { out[0] = pair.b; }
KERNEL nothing(int unused) {}
"""
CUDA = """
#define KERNEL extern "C" __global__ void
#define GLOBAL
#define INDEX(axis, number) (blockIdx.axis * blockDim.axis + threadIdx.axis)
"""
OPENCL = """
#define KERNEL __kernel void
#define GLOBAL __global
#define INDEX(axis, number) get_global_id(number)
"""
ONE = {"groups": 1, "group_size": 1}


def source_for(device):
    return (CUDA if isinstance(device, sr.Cuda) else OPENCL) + KERNELS


@pytest.fixture
def binary(accelerator):
    return sr.Binary(accelerator, source_for(accelerator))


def floats(values, device):
    return sr.asarray(values, dtype=sr.float32, device=device)


def test_a_kernel_runs_on_tensors_and_scalars(binary, device):
    x, y = floats([1, 2, 3], device), floats([0] * 4, device)
    before = sr.stats(device).launches
    event = binary["scale"](x, y, np.float32(2), np.int32(3), groups=2, group_size=2)
    assert event.elapsed() >= 0 and event.done()
    binary["nothing"](np.int32(0), **ONE)
    binary["scale"](x, y, np.float32(5), np.int32(3), groups=0, group_size=2)
    assert (y.tolist(), sr.stats(device).launches - before) == ([2, 4, 6, 0], 2)


def test_a_grid_has_up_to_three_axes(binary, device):
    out = sr.asarray([[0] * 4] * 3, device=device)
    binary["number"](out, np.int32(4), groups=(2, 3), group_size=(2, 1))
    assert out.tolist() == [[10 * row + column for column in range(4)] for row in range(3)]


def test_views_that_start_anywhere_are_read_and_written(binary, device):
    x = floats(range(8), device)
    binary["scale"](x[1:3], x[5:7], np.float32(10), np.int32(2), groups=2, group_size=1)
    assert x.tolist() == [0, 1, 2, 3, 4, 10, 20, 7]
    counts = sr.asarray([0, 0, 0], dtype=sr.int32, device=device)
    binary["bump"](counts[1:], counts[1:], **ONE)
    assert counts.tolist() == [0, 1, 1]
    if isinstance(device, sr.OpenCL):
        with pytest.raises(ValueError, match="bump: arguments 0 and 1 are different views"):
            binary["bump"](counts, counts[1:], **ONE)


def test_a_kernel_outlives_its_binary(binary, device):
    kernel = sr.Binary(device, source_for(device))["scale"]
    x = floats([3], device)
    kernel(x, x, np.float32(2), np.int32(1), **ONE)
    assert x.tolist() == [6]


def test_wrong_arguments_are_refused_before_anything_runs(binary, device):
    x, factor, n = floats([1, 2], device), np.float32(2), np.int32(2)
    whole = sr.asarray([1, 2], dtype=sr.int32, device=device)
    for error, words, arguments in (
        (TypeError, r"takes 4 arguments \(.*float\*, float, int\), got 2", (x, x)),
        (TypeError, r"argument 2 .* numpy\.int32\(1\), not float", (x, x, 2.0, n)),
        (TypeError, r"parameter 2 .* is float64\. Pass numpy\.float32", (x, x, np.float64(2), n)),
        (TypeError, r"parameter 3 .* is float32\. Pass numpy\.int32", (x, x, factor, factor)),
        (TypeError, "parameter 3 .* takes a NumPy scalar", (x, x, factor, x)),
        (TypeError, "parameter 0 .* takes a Tensor", (np.int64(8), x, factor, n)),
        (TypeError, "parameter 0 .* the tensor is int32", (whole, x, factor, n)),
        (ValueError, "parameter 0 .* not contiguous", (x[::-1], x, factor, n)),
        (ValueError, "parameter 1 .* read-only", (x, _read_only(x), factor, n)),
        (sr.DeviceMismatchError, f"on cpu and the kernel on {device}", (sr.ones(2), x, factor, n)),
    ):
        with pytest.raises(error, match=f"scale: .*{words}"):
            binary["scale"](*arguments, **ONE)
    with pytest.raises(TypeError, match=r"paired: parameter 0 .* whose type is built in"):
        binary["paired"](np.int8(1), whole, **ONE)
    binary["scale"](_read_only(x), x, factor, n, groups=2, group_size=1)
    assert x.tolist() == [2, 4]


def _read_only(x):
    return sr.SharedTensor.from_array(x).read(x.device)


@pytest.mark.parametrize(
    ("groups", "group_size", "words"),
    [
        (-1, 1, "from 0 and from 1"),
        (1, 0, "from 0 and from 1"),
        ((1, 1), 1, "the same 1 to 3 axes"),
        ((1,) * 4, (1,) * 4, "the same 1 to 3 axes"),
        (1, 10**6, "group_size is 1000000 on axis 0, and the limit is"),
        (2**40, 1, "groups is .* the limit is"),
    ],
)
def test_a_bad_grid_is_refused(binary, groups, group_size, words):
    with pytest.raises(ValueError, match=f"nothing: .*{words}"):
        binary["nothing"](np.int32(0), groups=groups, group_size=group_size)


def test_a_compile_error_has_the_log_and_a_missing_kernel_its_name(binary, device):
    with pytest.raises(ValueError, match=r"(?s)Binary: the source does not compile.*undeclared_x"):
        sr.Binary(device, source_for(device) + "KERNEL broken() { undeclared_x = 1; }")
    for name in ("scael", "", "scale(", "Pair"):
        with pytest.raises(KeyError, match="no kernel named"):
            binary[name]
    with pytest.raises(sr.TraceError, match="outside the fused function"):
        sr.fuse(lambda x: binary["nothing"](np.int32(0), **ONE))(sr.ones(1))


def test_the_next_process_compiles_nothing_and_still_checks_arguments(binary, device, tmp_path):
    script = """
        import numpy as np
        kernel = sr.Binary(sys.argv[1], sys.argv[2])["number"]
        out = sr.asarray([7], device=sys.argv[1])
        try:
            kernel(out, np.float32(1), groups=1, group_size=1)
        except TypeError:
            kernel(out, np.uint32(1), groups=1, group_size=1)
        print(out.item(), sr.stats(out.device).compilations)
    """
    arguments = (script, device, source_for(device))
    assert [output_of(*arguments, SERRATE_CACHE_DIR=tmp_path) for _ in "ab"] == ["0 1", "0 0"]


def test_the_cpu_has_no_compiler():
    with pytest.raises(ValueError, match="Binary: the CPU engine has no compiler"):
        sr.Binary("cpu", KERNELS)
