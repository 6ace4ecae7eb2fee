"""Hardware discovery, Backend, events, and the shipped plugins."""

import math
import time

import numpy as np
import pytest
from support import (
    INF,
    NAN,
    assert_near,
    assert_same,
    draw,
    output_of,
    run_python,
    small_integers,
    tensor,
)

import serrate as sr

CPU = sr.cpu()
shared = sr.SharedTensor.from_array


@pytest.fixture
def backend(device):
    return sr.Backend(device)


def test_frameworks_account_for_every_device():
    found = sr.frameworks()
    assert [each.name for each in found] == ["cpu", "cuda", "opencl"]
    assert [unit.device for each in found for unit in each.hardware] == sr.devices()
    for each in found:
        assert each.available == bool(each.hardware) == (each.reason == "")
        for unit in each.hardware:
            assert unit.name and unit.kind in ("cpu", "gpu", "accelerator")
            assert unit.memory > 2**20 and unit.compute_units >= 1
    is_gpu = [unit.kind == "gpu" for unit in found[2].hardware]
    assert is_gpu == sorted(is_gpu, reverse=True)


def test_the_command_prints_the_same():
    done = run_python("-m", "serrate")
    assert done.returncode == 0
    for each in sr.frameworks():
        assert each.reason in done.stdout
        assert all(f"{unit.device}  {unit.name} (" in done.stdout for unit in each.hardware)
    assert f"instruction set: {sr.cpu_isa()}\n" in done.stdout
    assert f"best device: {sr.best_device()}" in done.stdout


def test_the_default_is_cuda_then_an_opencl_gpu_then_the_cpu():
    def best(cuda, opencl):
        return next((unit.device for unit in cuda + opencl if unit.kind == "gpu"), CPU)

    _, cuda, opencl = (each.hardware for each in sr.frameworks())
    assert sr.Backend().device == sr.best_device() == best(cuda, opencl)
    assert sr.Backend("cpu").device == CPU
    if not cuda:  # Hiding CUDA's GPUs would hide them from NVIDIA's OpenCL too.
        return
    printed = output_of("print(sr.Backend().device)", SERRATE_NVRTC="/absent.so")
    assert printed == str(best([], opencl))


def test_unknown_frameworks_devices_and_operations_say_what_exists():
    with pytest.raises(ValueError, match="'cpu', 'cuda:N' or 'opencl:N', got 'metal'"):
        sr.Backend("metal")
    for name in ("cuda:63", "opencl:63"):
        with pytest.raises(sr.DeviceUnavailableError, match=f"{name} is not available: ."):
            sr.Backend(name)
    with pytest.raises(AttributeError, match=r"no operation 'sigmoyd'.*sigmoid.*register_plugin"):
        sr.Backend("cpu").sigmoyd()
    assert {"asum", "tanh_grad", "device"} <= set(dir(sr.Backend("cpu")))


def test_an_operation_moves_its_inputs_once_and_its_output_never(backend):
    x, y = sr.SharedTensor((1, 1, 3)), sr.SharedTensor((1, 1, 3))
    x.write_only(CPU)[...] = 1.0
    y.write_only(CPU)[...] = 7.0
    before = sr.stats(backend.device).transfers
    backend.sigmoid(x, y)
    backend.sigmoid(x, y)
    assert sr.stats(backend.device).transfers - before == (backend.device != CPU)
    assert (x.current, y.current) == ({CPU, backend.device}, {backend.device})
    assert_near(y.read(CPU), np.full((1, 1, 3), 1 / (1 + math.exp(-1))))


def test_an_event_times_its_operation(backend):
    x = shared(draw(1000))
    start = time.perf_counter()
    first = backend.scal(2, x)
    second = backend.scal(2, x, sr.OperationConfig(after=[first]))
    second.wait()
    took = time.perf_counter() - start
    assert first.done() and second.done()
    assert 0 <= first.elapsed() + second.elapsed() <= 2 * took + 1e-3  # Two clocks.
    assert second.elapsed() == second.elapsed()
    assert_same(x.read(CPU), draw(1000) * 4)


def test_an_operation_follows_an_event_of_another_device(backend):
    event = backend.tanh(shared(draw(1 << 20)), sr.SharedTensor(1 << 20))
    sr.Backend("cpu").scal(2, shared([1.0]), config=sr.OperationConfig(after=[event]))
    assert event.done()


def test_bad_configs_are_refused():
    for threads in (0, 10**6):
        with pytest.raises(ValueError, match=f"from 1 to 1024, not {threads}"):
            sr.OperationConfig(threads=threads)
    with pytest.raises(TypeError, match="must hold Events, got a int"):
        sr.OperationConfig(after=[1])
    with pytest.raises(TypeError, match="scal: config must be an OperationConfig"):
        sr.Backend("cpu").scal(2, shared([1.0]), config={"threads": 1})


def test_blas_reductions_match_float64(backend):
    x, y = draw((7, 300)), draw(2100, seed=1)
    wide = x.astype(np.float64).ravel()
    out = sr.SharedTensor(1)
    for name, inputs, expected in (
        ("asum", [x], np.abs(wide).sum()),
        ("nrm2", [x], math.hypot(*wide)),
        ("dot", [x, y], wide @ y),
    ):
        getattr(backend, name)(*map(shared, inputs), out)
        assert_near(out.read(CPU), [expected], name, scale=50)


@pytest.mark.parametrize(
    ("values", "norm"),
    [
        ([3e30, -4e30], 5e30),
        ([3e-30, 4e-30], 5e-30),
        ([2e38, 1e38], math.hypot(2e38, 1e38)),
        ([0.0, 0.0], 0),
        ([], 0),
        ([1.0, -INF], INF),
        ([1.0, NAN], NAN),
    ],
)
def test_nrm2_neither_overflows_nor_underflows(backend, values, norm):
    out = sr.SharedTensor(())
    backend.nrm2(shared(values), out)
    assert_near(out.read(CPU), norm, scale=0)


def test_narrow_inputs_are_summed_in_the_output_s_type(backend):
    out, count = sr.SharedTensor(()), sr.SharedTensor((), sr.int64)
    backend.asum(shared(tensor([6e4, -6e4], CPU, "float16")), out)
    small = shared(tensor([100, -128], CPU, "int8"))
    backend.dot(small, small, count)
    assert (out.read(CPU).item(), count.read(CPU).item()) == (120_000, 26_384)


def test_blas_updates(backend):
    x, y = shared([[1.0, 2.0], [3.0, 4.0]]), shared([10.0, 20.0, 30.0, 40.0])
    backend.axpy(2, x, y)
    assert y.read(CPU).tolist() == [12, 24, 36, 48]
    backend.scal(shared([0.5]), y)
    backend.swap(x, y)
    assert (x.read(CPU).tolist(), y.read(CPU).tolist()) == ([[6, 12], [18, 24]], [1, 2, 3, 4])
    backend.copy(x, y)
    backend.scal(np.float32(-1), x)
    backend.swap(y, y)
    assert (x.read(CPU).tolist()[0], y.read(CPU).tolist()) == ([-6, -12], [6, 12, 18, 24])


def test_gemm(backend):
    a, b, c = small_integers(3, 4), small_integers(4, 5), small_integers(3, 5)
    out = shared(c)
    backend.gemm(shared(a.T), shared(b), out, 2, -1.5, trans_a=True)
    assert_same(out.read(CPU), 2 * a @ b - 1.5 * c)
    for unread in (sr.SharedTensor((3, 5)), shared(c * NAN)):
        backend.gemm(shared(a), shared(b.T), unread, alpha=3, trans_b=True)
        assert_same(unread.read(CPU), 3 * a @ b)
    with pytest.raises(ValueError, match=r"gemm: .*\(3, 4\) by shape \(3, 4\)"):
        backend.gemm(shared(a), shared(a), out)
    with pytest.raises(ValueError, match=r"gemm: c must have shape \(3, 3\), got \(3, 5\)"):
        backend.gemm(shared(a), shared(a), out, trans_b=True)


def _log_softmax(x):
    return x - np.log(np.exp(x).sum(axis=-1, keepdims=True))


ACTIVATIONS = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "softmax": lambda x: np.exp(_log_softmax(x)),
    "log_softmax": _log_softmax,
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_and_their_gradients_match_finite_differences(backend, name):
    x, grad, out = draw((3, 5)), draw((3, 5), seed=1), sr.SharedTensor((3, 5))
    f, wide = ACTIVATIONS[name], x.astype(np.float64)
    getattr(backend, name)(shared(x), out)
    assert_near(out.read(CPU), f(wide))
    steps = 1e-6 * np.eye(15).reshape(15, 3, 5)
    slopes = ((f(wide + steps) - f(wide - steps)) * grad).sum(axis=(1, 2)) / 2e-6
    getattr(backend, f"{name}_grad")(shared(x), shared(grad), out)
    assert_near(out.read(CPU), slopes.reshape(3, 5))


def test_a_failed_operation_leaves_its_output_as_it_was(backend):
    x, out, whole = shared([1.0, 2.0, 3.0]), shared([7.0, 8.0]), shared([7, 8, 9])
    for error, words, call in (
        (ValueError, r"tanh: out must have shape \(3,\), got \(2,\)", lambda: backend.tanh(x, out)),
        (ValueError, r"asum: out must have shape \(\)", lambda: backend.asum(x, out)),
        (ValueError, "axpy: x and y must have as many", lambda: backend.axpy(1, x, out)),
        (ValueError, "scal: alpha must be one number", lambda: backend.scal(x, out)),
        (ValueError, "relu_grad: grad must have x's", lambda: backend.relu_grad(out, x, out)),
        (ValueError, "nothing has been written", lambda: backend.copy(sr.SharedTensor(2), out)),
        (TypeError, "tanh: the result is float32, which out", lambda: backend.tanh(x, whole)),
        (TypeError, "swap: x and y must have one dtype", lambda: backend.swap(x, whole)),
        (TypeError, "must be a SharedTensor, not Tensor", lambda: backend.tanh(x, sr.ones(3))),
    ):
        with pytest.raises(error, match=words):
            call()
    assert (out.read(CPU).tolist(), whole.read(CPU).tolist()) == ([7, 8], [7, 8, 9])
