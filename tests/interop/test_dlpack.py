"""Sharing memory with other libraries."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import DTYPES, LAYOUTS, assert_same, draw, tensor, view

import serrate as sr


class OldProducer:
    """Speaks DLPack as libraries did before version 1."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("dtype", [name for name in DTYPES if name != "bfloat16"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_numpy_shares_any_view_both_ways(dtype, layout):
    values = draw((5, 3), dtype)
    x = view(values, layout, sr.cpu())
    exported = np.from_dlpack(x, copy=False)
    assert_array_equal(exported, values, strict=True)
    back = sr.from_dlpack(exported)
    back[1, 2] = x[0, 0]
    assert back.dtype == x.dtype
    assert x[1, 2].item() == exported[1, 2] == values[0, 0]


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2)], ids=str)
def test_degenerate_shapes(device, shape):
    assert_same(sr.from_dlpack(sr.ones(shape, device=device)), np.ones(shape))


def test_a_round_trip_shares_memory_unless_told_to_copy(device):
    if isinstance(device, sr.OpenCL):
        pytest.skip("an OpenCL tensor is exported only as a copy")
    x = sr.zeros(4, dtype=sr.bfloat16, device=device)
    shared, copied = sr.from_dlpack(x), sr.from_dlpack(x, copy=True)
    x[2] = 1
    assert (shared.device, shared.dtype) == (device, sr.bfloat16)
    assert (shared.tolist(), copied.tolist()) == ([0, 0, 1, 0], [0, 0, 0, 0])
    assert x.__dlpack_device__() == ((1, 0) if device == sr.cpu() else (2, int(str(device)[5:])))


def test_any_device_exports_a_copy_to_the_cpu(device):
    assert np.from_dlpack(tensor([1, 2], device), device="cpu").tolist() == [1, 2]
    assert sr.from_dlpack(np.arange(2), device=device).device == device


def test_old_producers_and_consumers():
    host = np.arange(3.0)
    for imported in (sr.from_dlpack(OldProducer(host)), sr.asarray(OldProducer(host))):
        assert np.shares_memory(np.from_dlpack(OldProducer(imported)), host)


def test_the_read_only_flag_crosses_both_ways():
    host = np.arange(3)
    host.flags.writeable = False
    x = sr.from_dlpack(host)
    with pytest.raises(ValueError, match="read-only"):
        x[0] = 9
    assert not np.from_dlpack(x).flags.writeable
    assert not np.shares_memory(np.from_dlpack(OldProducer(x)), host)  # It has no such flag.


@pytest.mark.parametrize("share", [sr.from_dlpack, sr.asarray])
def test_borrowed_memory_lives_exactly_as_long_as_its_users(share):
    host = np.arange(1000.0)
    alive, tail = weakref.ref(host), share(host)[998:]
    unused_capsule = tail.__dlpack__(max_version=(1, 0))
    del host
    gc.collect()
    assert tail.tolist() == [998, 999]
    del tail
    assert alive() is not None
    del unused_capsule
    assert alive() is None


def test_exported_memory_outlives_the_tensor():
    exported = np.from_dlpack(sr.full(100_000, 7.0))
    sr.zeros(100_000)  # Would reuse the buffer, were it free.
    assert (exported == 7).all()


def test_unsupported_sources_are_refused():
    with pytest.raises((TypeError, BufferError)):
        sr.from_dlpack(np.ones(2, np.complex64))
    with pytest.raises((TypeError, AttributeError)):
        sr.from_dlpack([1, 2])


def test_only_the_numpy_view_has_the_buffer_protocol():
    x = sr.asarray([[1, 2, 3], [4, 5, 6]], dtype=sr.int16)
    with pytest.raises(TypeError):
        memoryview(x)
    exposed = memoryview(x[:, ::2].numpy())
    exposed[1, 1] = 9
    assert (exposed.tolist(), x[1, 2].item()) == ([[1, 3], [4, 9]], 9)


@pytest.mark.parametrize("dtype", ["bool", "int32", "bfloat16", "float32"])
def test_torch_shares_memory_both_ways(device, dtype):
    torch = pytest.importorskip("torch")
    if device != sr.cpu() and not (isinstance(device, sr.Cuda) and torch.cuda.is_available()):
        pytest.skip(f"this PyTorch cannot use {device}")
    theirs = torch.zeros(3, 2, dtype=getattr(torch, dtype), device=str(device)).T
    ours = sr.asarray(theirs)
    ours[1, 0] = True
    torch.from_dlpack(ours)[0, 2] = 1
    assert (ours.device, ours.dtype) == (device, getattr(sr, dtype))
    assert ours.tolist() == theirs.tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize("dtype", ["bool", "int32", "bfloat16", "float32"])
def test_jax_shares_memory_both_ways(device, dtype, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    platform = "gpu" if isinstance(device, sr.Cuda) else "cpu"
    if isinstance(device, sr.OpenCL) or platform not in ("cpu", jax.default_backend()):
        pytest.skip(f"this JAX cannot use {device}")
    # JAX shares only what starts on 64 bytes, as serrate's own memory does and NumPy's may not.
    ours = sr.asarray(tensor([[0, 1, 1], [1, 0, 0]], device, dtype), copy=True)
    theirs = jax.dlpack.from_dlpack(ours, copy=False)
    back = sr.from_dlpack(theirs, copy=False)
    assert (theirs.dtype.name, theirs.tolist()) == (dtype, ours.tolist())
    ours[0, 0] = True
    assert back.tolist() == [[1, 1, 1], [1, 0, 0]]

    made = jax.device_put(np.arange(6.0), jax.devices(platform)[getattr(device, "index", 0)]) * 2
    imported = sr.asarray(made)
    del made
    assert (imported.device, sr.sum(imported).item()) == (device, 30)


def test_torch_cannot_corrupt_segments():
    torch = pytest.importorskip("torch")
    segments = sr.Segments.from_lengths([2, 3])
    torch.from_dlpack(segments.offsets).fill_(99)
    torch.from_dlpack(segments.lengths[1:]).fill_(99)
    assert (segments.offsets.tolist(), segments.lengths.tolist()) == ([0, 2, 5], [2, 3])


def test_a_jax_array_is_read_only_and_its_copy_is_not(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    theirs = pytest.importorskip("jax.numpy").ones(3)
    for share in (sr.asarray, sr.from_dlpack):
        with pytest.raises(ValueError, match="read-only"):
            share(theirs)[0] = 5
        share(theirs, copy=True)[0] = 5
    assert theirs.tolist() == [1, 1, 1]


def test_a_lazily_negated_view_keeps_its_sign():
    negated = pytest.importorskip("torch").tensor([1 + 2j]).conj().imag
    for read in (
        sr.asarray,
        sr.from_dlpack,
        lambda x: sr.zeros(1) + x,
        lambda x: sr.ragged([x])[0],
    ):
        assert read(negated).tolist() == [-2]
    with pytest.raises(ValueError, match="copy=False"):
        sr.asarray(negated, copy=False)


def test_a_gradient_of_zeros_that_has_no_memory_reads_as_zeros():
    torch = pytest.importorskip("torch")
    x = torch.ones(64, requires_grad=True)
    (zeros,) = torch.autograd.grad(torch.sgn(x).sum(), x)
    for read in (sr.asarray, sr.from_dlpack, lambda g: sr.ragged([g, torch.ones(1)])[0]):
        assert read(zeros).tolist() == [0] * 64


def test_negative_strides_export_as_a_read_only_copy():
    x = sr.arange(4)
    exported, copied, shared = (np.from_dlpack(x[::-1], copy=how) for how in (None, True, False))
    single = np.from_dlpack(x[:1][::-1])
    x[0] = 9
    assert (exported.tolist(), exported.flags.writeable) == ([3, 2, 1, 0], False)
    assert (copied.tolist(), copied.flags.writeable) == ([3, 2, 1, 0], True)
    assert (shared.tolist(), single.tolist(), single.strides) == ([3, 2, 1, 9], [9], (8,))


def test_torch_reads_any_view(device):
    torch = pytest.importorskip("torch")
    if device != sr.cpu() and not (isinstance(device, sr.Cuda) and torch.cuda.is_available()):
        pytest.skip(f"this PyTorch cannot use {device}")
    x = sr.asarray([[1, 2], [3, 4]], device=device)
    for view_of_x in (x, x[::-1], x[:, ::-1], x[:1][::-1], x[:0, ::-1]):
        for read in (torch.from_dlpack, torch.asarray, torch.as_tensor):
            assert read(view_of_x).tolist() == view_of_x.tolist()


class Producer(OldProducer):
    """Notes what it is asked for."""

    def __dlpack__(self, *, max_version=None, **options):
        self.asked = options
        return self.array.__dlpack__(max_version=max_version, **options)


@pytest.mark.parametrize("copy", [False, True])
def test_copy_and_device_reach_the_producer(copy):
    producer = Producer(np.ones(2))
    x = sr.from_dlpack(producer, device="cpu", copy=copy)
    assert producer.asked == {"dl_device": (1, 0), "copy": copy}
    assert np.shares_memory(x.numpy(), producer.array) != copy


@pytest.mark.parametrize("kind", [Producer, OldProducer])
def test_what_a_producer_cannot_do_is_done_after_it(device, kind):
    producer = kind(np.ones(2, np.float32))
    x = sr.from_dlpack(producer, device=device, copy=True)
    x += 1
    assert (x.device, x.tolist(), producer.array.tolist()) == (device, [2, 2], [1, 1])


def test_a_producer_brings_its_data_to_the_cpu(device):
    x = sr.from_dlpack(Producer(tensor([1, 2], device)), device="cpu")
    assert (x.device, x.tolist()) == (sr.cpu(), [1, 2])


def test_copy_false_never_copies(device):
    unaligned = np.frombuffer(bytearray(9), np.float32, offset=1)
    assert sr.from_dlpack(Producer(unaligned)).tolist() == [0, 0]
    refused = [(Producer(unaligned), None), (Producer(sr.Segments.from_lengths([1]).offsets), None)]
    if device != sr.cpu():
        refused += [(Producer(np.ones(2, np.float32)), device), (np.ones(2, np.float32), device)]
    for source, target in refused:
        with pytest.raises(BufferError, match="copy=False"):
            sr.from_dlpack(source, device=target, copy=False)
