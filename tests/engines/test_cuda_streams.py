"""Ordering between CUDA streams, and sharing memory with PyTorch, CuPy and JAX.

A race is forced by stalling one stream, so that work which is not ordered after it overtakes it.
"""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import MIXED, batch, bits

import serrate as sr

SIZE = 1 << 20


@pytest.fixture
def torch(gpu):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch was built without CUDA")
    # Loading a kernel can wait for the whole device, which would hide a race.
    x = sr.full(SIZE, 1.0, device=gpu)
    x[...] = 2.0
    theirs = torch.from_dlpack(x + x)
    assert theirs.clone().fill_(1).sum().item() == sr.sum(x).item() / 2
    with torch.cuda.device(gpu.index):
        torch.cuda._sleep(1)
        yield torch


@pytest.fixture
def cupy(gpu):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Device(gpu.index):
        yield cupy


def stalled(torch, legacy=False):
    stream = torch.cuda.default_stream() if legacy else torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(300_000_000)
    return stream


def on(stream):
    return sr.stream(stream.cuda_stream)


def total(x):
    return sr.sum(x).item() / SIZE


@pytest.mark.parametrize("legacy", [False, True])
def test_a_read_waits_for_another_streams_write(gpu, torch, legacy):
    x = sr.full(SIZE, 1.0, device=gpu)
    with on(stalled(torch, legacy)):
        x[...] = 3.0
    with on(torch.cuda.Stream()):
        assert total(x) == 3


@pytest.mark.parametrize("legacy", [False, True])
def test_a_write_waits_for_another_streams_read(gpu, torch, legacy):
    x = sr.full(SIZE, 1.0, device=gpu)
    with on(stalled(torch, legacy)):
        doubled = x + x
    with on(torch.cuda.Stream()):
        x[...] = 5.0
    assert (total(doubled), total(x)) == (2, 5)


def test_a_write_waits_for_another_streams_join(gpu, torch):
    x, theirs = sr.full(SIZE, 1.0, device=gpu), torch.ones(SIZE, device="cuda")
    sr.ragged([x, x])
    with on(stalled(torch)):
        joined = [sr.ragged([x, x])]
        with on(torch.cuda.Stream()):
            x[...] = 5.0
        joined.append(sr.ragged([theirs, theirs]))
    theirs.fill_(5)
    assert [total(each.values) for each in joined] == [2, 2]


def test_joined_parts_outlive_the_queued_work(gpu, torch):
    parts = [torch.ones(SIZE, device="cuda")]
    sr.ragged(parts)
    sr.synchronize(gpu)
    stalled(torch, legacy=True)
    joined, part = sr.ragged(parts), weakref.ref(parts.pop())
    assert part() is not None
    sr.synchronize(gpu)
    assert part() is None and total(joined.values) == 1


def test_a_small_upload_reads_pinned_memory_at_once(gpu, torch):
    host = torch.ones(64).pin_memory()
    with on(stalled(torch)):
        x = sr.from_dlpack(host.numpy()).to(gpu)
    host.fill_(5)
    assert x.tolist() == [1] * 64


def test_an_assignment_waits_for_its_check_on_a_busy_stream(gpu, torch):
    x, ids = sr.zeros(4, device=gpu), sr.asarray([1, 4], device=gpu)
    x[ids[:1]] = 1
    with on(stalled(torch)), pytest.raises(IndexError, match="4 is out of range"):
        x[ids] = 2
    assert x.tolist() == [0, 1, 0, 0]


def test_dropped_memory_is_not_reused_under_another_stream(gpu, torch):
    x = sr.full(SIZE, 1.0, device=gpu)
    with on(stalled(torch)):
        doubled = x + x
    del x
    others = [sr.full(SIZE, 7.0, device=gpu) for _ in range(8)]
    assert (total(doubled), total(others[0])) == (2, 7)


def test_a_buffer_outlives_the_streams_that_used_it(gpu, cupy):
    runtime = cupy.cuda.runtime
    x = sr.zeros(SIZE, device=gpu)
    for _ in range(20):
        handle = runtime.streamCreateWithFlags(runtime.streamNonBlocking)
        with sr.stream(handle):
            x = x + 1
        x.__dlpack__(stream=handle)
        runtime.streamDestroy(handle)
    assert total(x) == 20


def test_threads_on_their_own_streams_share_a_batch(gpu, torch):
    r, _ = batch(MIXED * 40, gpu)

    def work(stream):
        with on(stream):
            return bits(sr.softmax(r, axis=1))

    with ThreadPoolExecutor(4) as pool:
        results = set(pool.map(work, [torch.cuda.Stream() for _ in range(16)]))
    assert results == {bits(sr.softmax(r, axis=1))}


def test_an_export_is_ready_on_the_consumers_stream(gpu, torch):
    x = sr.full(SIZE, 1.0, device=gpu)
    with on(stalled(torch)):
        x[...] = 3.0
    with torch.cuda.stream(torch.cuda.Stream()):
        assert torch.from_dlpack(x).sum().item() == 3 * SIZE


def test_an_import_is_ready_on_our_stream(gpu, torch):
    theirs = torch.ones(SIZE, device=str(gpu))
    with torch.cuda.stream(stalled(torch)), on(torch.cuda.Stream()):
        theirs.fill_(3)
        assert total(sr.from_dlpack(theirs)) == 3


def test_exported_memory_is_not_reused_under_the_consumer(gpu, torch):
    x = sr.full(SIZE, 1.0, device=gpu)
    with torch.cuda.stream(stalled(torch)):
        copy = torch.from_dlpack(x).clone()
        del x
        others = [sr.full(SIZE, 7.0, device=gpu) for _ in range(8)]
        assert (copy.sum().item(), total(others[0])) == (SIZE, 7)


def test_imported_memory_is_held_until_our_reads_finish(gpu, torch):
    theirs = torch.ones(SIZE, device=str(gpu))
    held = torch.cuda.memory_allocated()
    x = sr.from_dlpack(theirs)
    with on(stalled(torch)):
        doubled = x + x
    del theirs, x
    overwriting = torch.empty(SIZE, device=str(gpu)).fill_(7)
    assert total(doubled) == 2
    del overwriting
    sr.synchronize(gpu)
    assert torch.cuda.memory_allocated() == held - 4 * SIZE


def test_cupy_shares_memory_both_ways_and_gets_it_back(gpu, cupy):
    theirs = cupy.zeros((3, 2), "float32").T
    alive = weakref.ref(theirs)
    ours = sr.asarray(theirs)
    ours[1, 0] = 4.0
    cupy.from_dlpack(ours)[0, 2] = 9
    assert ours.device == gpu
    assert ours.tolist() == theirs.tolist() == [[0, 0, 9], [4, 0, 0]]
    del theirs, ours
    gc.collect()
    sr.synchronize(gpu)
    assert alive() is None


def test_cupy_on_a_slow_side_stream_and_deleted_early(gpu, torch, cupy):
    theirs = cupy.ones(SIZE, "float32")
    theirs += 0  # Compiles now, rather than while the stream is stalled.
    with cupy.cuda.ExternalStream(stalled(torch).cuda_stream):
        theirs += 2
        ours = sr.from_dlpack(theirs)
    del theirs
    with on(stalled(torch)):
        doubled = ours + ours
    del ours
    overwriting = cupy.full(SIZE, 7, "float32")
    exported = cupy.from_dlpack(doubled)
    del doubled
    assert (float(exported.mean()), float(overwriting[0])) == (6, 7)


def test_jax_as_a_slow_producer_and_as_a_consumer_of_one(gpu, torch, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu" or gpu.index != 0:
        pytest.skip(f"this JAX does not use {gpu}")
    identity = jax.numpy.eye(1024)
    slowly = jax.jit(lambda x: jax.lax.fori_loop(0, 2000, lambda _, y: identity @ y, x) + 2)
    for _ in range(2):  # The first round also compiles.
        assert total(sr.from_dlpack(slowly(jax.numpy.ones((1024, 1024))))) == 3

    x = sr.full(SIZE, 1.0, device=gpu)
    with on(stalled(torch)):
        x[...] = 3.0
    theirs = jax.dlpack.from_dlpack(x)
    del x
    sr.full(SIZE, 7.0, device=gpu)
    assert float(theirs.sum()) == 3 * SIZE
