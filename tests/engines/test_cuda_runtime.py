"""Finding NVRTC, the memory pool, and living beside other users of the driver."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import output_of, run_python

import serrate as sr

WHY_UNAVAILABLE = """
    try:
        sr.ones(3, device="cuda:0")
    except sr.DeviceUnavailableError as error:
        print(sr.cuda(0) not in sr.devices(), sr.sum(sr.ones(3)).item(), error)
"""


def test_hidden_devices_leave_the_cpu_and_a_reason():
    printed = output_of(WHY_UNAVAILABLE, CUDA_VISIBLE_DEVICES="")
    assert printed.startswith("True 3.0")
    assert "cuda:0 is not available: the CUDA driver could not be started" in printed


def test_a_missing_compiler_leaves_the_cpu_and_a_reason(gpu, tmp_path):
    printed = output_of(WHY_UNAVAILABLE, SERRATE_NVRTC=tmp_path / "absent.so")
    assert printed.startswith("True 3.0")
    assert all(word in printed for word in ("SERRATE_NVRTC", "serrate[cuda1", "absent.so"))


def test_a_thread_without_a_context_is_left_without_one(gpu):
    def work():
        assert sr.sum(sr.ones(9, device=gpu)).item() == 9
        context = ctypes.c_void_p(1)
        assert ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context)) == 0
        return context.value

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() is None


def test_the_pool_keeps_dropped_memory_until_it_is_emptied(gpu):
    size = 256 << 20
    sr.empty_cache(gpu)
    for _ in range(3):
        sr.zeros(size, dtype=sr.uint8, device=gpu)
        sr.synchronize(gpu)
    assert size <= sr.stats(gpu).bytes_cached < 2 * size
    sr.empty_cache(gpu)
    assert sr.stats(gpu).bytes_cached == 0


def test_batches_of_new_sizes_share_blocks_and_leave_a_bounded_pool(gpu):
    cupy = pytest.importorskip("cupy")

    def address_for(size):
        x = sr.full(size, 7, dtype=sr.uint8, device=gpu)
        assert (sr.min(x).item(), sr.max(x).item()) == (7, 7)
        return cupy.from_dlpack(x).data.ptr

    sr.empty_cache(gpu)
    assert len({address_for(size << 20) for size in (100, 90, 99, 85)}) == 1
    in_use = sr.stats(gpu).bytes_in_use
    for size in range(100, 500, 10):
        address_for(size << 20)
        assert sr.stats(gpu).bytes_cached <= in_use + (3 * size << 20)


def test_running_out_of_memory_empties_the_pool_and_leaves_the_device_usable(gpu):
    capacity = ctypes.c_size_t()
    kept = sr.ones(1 << 26, device=gpu)
    assert ctypes.CDLL("libcuda.so.1").cuDeviceTotalMem_v2(ctypes.byref(capacity), gpu.index) == 0
    sr.zeros(1 << 26, device=gpu)
    with pytest.raises(MemoryError, match=str(gpu)):
        sr.empty(capacity.value - (1 << 20), dtype=sr.uint8, device=gpu)
    assert sr.stats(gpu).bytes_cached == 0
    assert sr.sum(kept).item() == 1 << 26


def test_poison_fills_new_buffers_and_notices_an_overrun(gpu):
    pytest.importorskip("cupy")
    script = (
        "import resource, sys, cupy, serrate as sr\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "x = sr.empty(100, dtype=sr.uint8, device=sys.argv[1])\n"
        "print(0 in x.tolist(), flush=True)\n"
        "cupy.cuda.runtime.memset(cupy.from_dlpack(x).data.ptr, 0, 101)\n"
        "del x\n"
    )
    done = run_python("-c", script, gpu, SERRATE_POISON=1)
    assert (done.returncode != 0, done.stdout) == (True, "False\n")
    assert "outside a CUDA buffer of 100 bytes" in done.stderr
