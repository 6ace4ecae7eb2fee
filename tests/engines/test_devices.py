"""Naming devices, moving between them, and their counters."""

import copy
import gc
import pickle

import numpy as np
import pytest
from support import DTYPES, LAYOUTS, assert_same, batch, cases, draw, tensor, view

import serrate as sr


@pytest.mark.parametrize(
    ("named", "text"),
    [
        (sr.cpu(), "cpu"),
        (sr.cuda(), "cuda:0"),
        (sr.cuda(11), "cuda:11"),
        (sr.opencl(2), "opencl:2"),
    ],
)
def test_a_device_is_a_value_that_needs_no_driver(named, text):
    assert str(named) == text
    assert {named: 1}[sr.device(text)] == 1
    assert sr.device(named) == named == pickle.loads(pickle.dumps(named)) == copy.copy(named)
    assert named != sr.cuda(5)


@pytest.mark.parametrize("text", ["", "gpu", "cuda:", "cuda:-1", "cuda:x", "cpu:1", "cuda:0 "])
def test_a_misspelt_device_is_refused(text):
    with pytest.raises(ValueError, match="cuda"):
        sr.device(text)


def test_a_torch_device_is_accepted():
    torch = pytest.importorskip("torch")
    assert sr.device(torch.device("cuda", 1)) == sr.cuda(1)
    assert sr.ones(2, device=torch.device("cpu")).device == sr.cpu()


def test_the_best_device_is_cuda_where_there_is_one():
    assert sr.cpu() in sr.devices()
    assert sr.best_device() == (sr.cuda(0) if sr.cuda(0) in sr.devices() else sr.cpu())


@pytest.mark.parametrize("missing", [sr.cuda(63), sr.opencl(63)], ids=str)
def test_a_missing_device_raises_on_use(missing):
    assert issubclass(sr.DeviceUnavailableError, RuntimeError)
    for use in (lambda: sr.zeros(1, device=missing), lambda: sr.ones(1).to(missing)):
        with pytest.raises(sr.DeviceUnavailableError, match=str(missing)):
            use()


def test_new_tensors_follow_their_source_or_go_on_the_cpu(device):
    x = sr.ones(2, device=str(device))
    assert sr.ones(2).device == sr.asarray([1]).device == sr.cpu()
    for derived in (x, sr.asarray(x), sr.zeros_like(x), x + 1, x[1:], sr.ragged([x, x])):
        assert derived.device == device


def test_moving_to_the_same_device_gives_the_same_object(device):
    x = sr.ones(2, device=device)
    assert x.to(device) is x
    assert x.to_device(device) is x


@pytest.mark.kernels
def test_any_view_travels_there_and_back(device):
    for dtype, layout in cases(device, 12, DTYPES, LAYOUTS):
        values = draw((9, 5), dtype)
        moved = view(values, layout, sr.cpu(), dtype).to(device)
        assert (moved.device, moved.dtype) == (device, getattr(sr, dtype))
        assert_same(moved, values, (dtype, layout))
        assert_same(view(values, layout, device, dtype).to("cpu"), values, (dtype, layout))


def test_move_to_consumes_the_handle_but_not_its_views(device):
    x = tensor([1, 2, 3], sr.cpu())
    tail, moved = x[1:], x.move_to(device)
    assert (moved.device, moved.tolist(), tail.tolist()) == (device, [1, 2, 3], [2, 3])
    assert repr(x) == "Tensor(<consumed by move_to>)"


def test_every_use_of_a_consumed_handle_raises(device):
    other = sr.ones(3, device=device)
    x, batch = sr.ones(3), sr.ragged([[1.0], [2.0, 3.0]])
    shared = [
        *(len, iter, pickle.dumps, sr.exp, sr.zeros_like, sr.fuse(sr.exp), sr.pipeline(sr.exp)),
        lambda a: a.shape,
        lambda a: a.tolist(),
        lambda a: a.sum(),
        lambda a: a[0],
        lambda a: other + a,
        lambda a: a.__setitem__(0, 1),
        lambda a: a.to(device),
        lambda a: a.move_to(device),
    ]
    for array, uses in (
        (x, [sr.asarray, np.asarray, np.from_dlpack, copy.copy, lambda a: sr.Ragged(a, [3])]),
        (batch, [sr.positions, lambda a: a.values, lambda a: a.segments]),
    ):
        values = array.tolist()
        assert array.move_to(device).tolist() == values
        for use in shared + uses:
            with pytest.raises(ValueError, match="consumed by a move"):
                use(array)


def test_a_failed_move_loses_nothing():
    x = sr.ones(2)
    for target, error in (("cuda:63", sr.DeviceUnavailableError), ("gpu", ValueError)):
        with pytest.raises(error):
            x.move_to(target)
    assert x.tolist() == [1, 1]


def test_a_fused_function_consumes_its_own_handle_and_not_the_callers(device):
    x = sr.ones(2)
    move = sr.fuse(lambda a: a.move_to(device) + 1)
    assert [move(x).tolist(), move(x).tolist(), x.tolist()] == [[2, 2], [2, 2], [1, 1]]
    with pytest.raises(ValueError, match="consumed by a move"):
        sr.fuse(lambda a: ((b := a + 1).move_to(device), b + 1))(x)


def test_a_ragged_moves_with_its_segments(device):
    r, segments = batch([2, 0, 3], sr.cpu())
    moved = r.to(device)
    assert moved.device == moved.segments.device == moved.offsets.device == device
    assert_same(moved, segments)


def test_operands_on_two_devices_are_refused(accelerator):
    here, there = sr.ones(3), sr.ones(3, device=accelerator)
    assert issubclass(sr.DeviceMismatchError, ValueError)
    for add in (sr.add, sr.fuse(sr.add)):
        for host in (here, np.ones(3, np.float32)):
            with pytest.raises(sr.DeviceMismatchError) as caught:
                add(host, there)
            assert all(
                word in str(caught.value) for word in ("add", "cpu", str(accelerator), ".to(")
            )
    with pytest.raises(sr.DeviceMismatchError):
        sr.sum(there, where=here > 0)
    with pytest.raises(sr.DeviceMismatchError):
        there[...] = here
    with pytest.raises(TypeError):
        np.asarray(there)


def test_only_copies_between_devices_count_as_transfers(accelerator):
    before = sr.stats(accelerator).transfers
    x = sr.ones(100).to(accelerator)
    y = x * x
    assert sr.stats(accelerator).transfers == before + 1
    y.to("cpu")
    assert sr.stats(accelerator).transfers == before + 2


def test_stats_are_a_snapshot(device):
    x = sr.ones(100, device=device)
    before = sr.stats(device)
    sr.exp(x)
    assert sr.stats(device).launches == before.launches + 1


def test_memory_counters_follow_a_tensor(device):
    def settled():
        gc.collect()
        sr.synchronize(device)
        return sr.stats(device)

    size, start = 8 << 20, settled().bytes_in_use
    x = sr.ones(size, dtype=sr.uint8, device=device)
    assert size <= settled().bytes_in_use - start < 2 * size
    del x
    assert settled().bytes_in_use == start
    assert settled().bytes_peak >= start + size
    sr.reset_peak(device)
    assert settled().bytes_peak == start
    cached = settled().bytes_cached
    sr.empty_cache(device)
    assert settled().bytes_cached <= max(cached - size, 0)


def test_a_stream_scope_leaves_results_alone(device):
    class LegacyStream:
        def __cuda_stream__(self):
            return 0, 0

    for handle in (0, LegacyStream()):
        with sr.stream(handle):
            assert sr.sum(sr.ones(5, device=device)).item() == 5
    with pytest.raises(TypeError), sr.stream("default"):
        pass
