"""Pickling and copying tensors, segments and ragged batches."""

import copy
import pickle

import numpy as np
import pytest
from support import DTYPES, assert_same, batch, cases, draw, tensor

import serrate as sr


def test_a_view_comes_back_writable_on_its_device(device):
    for dtype, protocol in cases(device, 4, DTYPES, (2, 5)):
        values = draw((3, 4), dtype)
        restored = pickle.loads(pickle.dumps(tensor(values, device, dtype)[:, ::-2], protocol))
        assert (restored.dtype, restored.device) == (getattr(sr, dtype), device)
        restored[0] = True
        values[0] = True
        assert_same(restored, values[:, ::-2], (dtype, protocol))


@pytest.mark.parametrize("lengths", [[4, 0, 1], [0]], ids=str)
def test_batches_and_segments(device, lengths):
    r, segments = batch(lengths, device, (2,))
    restored, restored_segments = pickle.loads(pickle.dumps((r, r.segments)))
    assert restored.device == restored_segments.device == device
    assert restored_segments == r.segments
    assert_same(restored, segments)


def test_protocol_5_sends_the_values_out_of_band(device):
    (r, segments), buffers = batch([5000, 3], device), []
    stream = pickle.dumps(r, 5, buffer_callback=buffers.append)
    assert len(stream) < 1000
    assert_same(pickle.loads(stream, buffers=buffers), segments)


def test_a_deep_copy_is_independent(device):
    r = sr.ragged([[1, 2], [3]], device=device)
    batch_copy, values_copy = copy.deepcopy(r), copy.deepcopy(r.values)
    r.values[...] = 0
    assert (batch_copy.tolist(), values_copy.tolist()) == ([[1, 2], [3]], [1, 2, 3])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_is_an_op(device, duplicate):
    r = sr.ragged([[1.0, 2.0], [3.0]], device=device)

    def loss(x):
        return sr.sum(duplicate(x) * x) + sr.sum(duplicate(x.values))

    transfers = sr.stats(device).transfers
    copied = duplicate(r)
    assert (copied.device, sr.stats(device).transfers) == (device, transfers)
    copied += 1
    for gradient in (sr.grad(loss), sr.fuse(sr.grad(loss)), sr.grad(sr.fuse(loss))):
        assert gradient(r).tolist() == [[3, 5], [7]]


def test_gradients_flow_through_a_deep_copy_of_a_container(device):
    def loss(tree):
        return sr.sum(copy.deepcopy(tree)["w"][0] * 3)

    assert sr.grad(loss)({"w": [sr.ones(2, device=device)]})["w"][0].tolist() == [3, 3]


def out_of_band(x):
    buffers = []
    return pickle.dumps(x, 5, buffer_callback=buffers.append), [bytes(each) for each in buffers]


@pytest.mark.parametrize(
    ("deliver", "is_shared"),
    [
        (bytearray, True),
        (bytes, False),
        (lambda data: memoryview(bytearray(data)).toreadonly(), False),
        (lambda data: memoryview(bytearray(b"\0" + data))[1:], False),
        (lambda data: np.frombuffer(data, np.uint8).repeat(2)[::2], False),
    ],
    ids=["writable", "bytes", "read-only", "unaligned", "strided"],
)
def test_an_out_of_band_buffer_is_shared_only_if_it_can_be_written_in_place(deliver, is_shared):
    stream, (data,) = out_of_band(sr.asarray([1.0, 2.0]))
    delivered = deliver(data)
    restored = pickle.loads(stream, buffers=[delivered])
    restored[0] = 5
    assert restored.tolist() == [5, 2]
    assert (bytes(delivered) != data) == is_shared


def test_out_of_band_offsets_are_checked_and_copied():
    stream, (values, offsets) = out_of_band(sr.ragged([[1, 2], [3]]))
    delivered = bytearray(offsets)
    restored = pickle.loads(stream, buffers=[values, delivered])
    delivered[:] = bytes(len(delivered))
    assert restored.tolist() == [[1, 2], [3]]
    for bad, cause in ([1, 2, 3], "start at 0"), ([0, 4, 3], "not fall"), ([0, 2, 9], "up to 9"):
        with pytest.raises(ValueError, match=cause):
            pickle.loads(stream, buffers=[values, np.array(bad, np.int64).tobytes()])
    with pytest.raises(ValueError, match="23 pickled bytes"):
        pickle.loads(stream, buffers=[values[:-1], offsets])


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2)], ids=str)
def test_scalars_and_empty_tensors_out_of_band(shape):
    stream, buffers = out_of_band(sr.ones(shape))
    assert_same(pickle.loads(stream, buffers=buffers), np.ones(shape))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (("1", "Tensor"), "positive integer, got '1'"),
        ((0, "Tensor"), "positive integer, got 0"),
        ((1, "Matrix", "int8", (1,), "cpu", b"a"), "got 'Matrix'"),
        ((1, ["Tensor"]), "must hold a Tensor"),
        ((1, "Tensor", "int8"), "field count must be 4, got 1"),
        ((1, "Segments", sr.asarray([0]), "cpu"), "field count must be 1, got 2"),
        ((1, "Segments", [0, 1]), "offsets must be a Tensor, got list"),
        ((1, "Ragged", sr.ones(2), [2]), "segments must be a Segments, got list"),
        ((1, "Ragged", None, sr.Segments.from_lengths([])), "values must be a Tensor"),
        ((1, "Tensor", "int8", (-1, -2), "cpu", b"ab"), "integers from 0 up"),
        ((1, "Tensor", "int8", (2.0,), "cpu", b"ab"), "integers from 0 up"),
        ((1, "Tensor", "int8", (True,), "cpu", b"a"), "integers from 0 up"),
        ((1, "Tensor", "int8", 2, "cpu", b"ab"), "shape must be a tuple, got int"),
        ((1, "Tensor", "int8", (0, 2**62, 2), "cpu", b""), "too large"),
        ((1, "Tensor", "int8", (1,) * 33, "cpu", b"a"), "at most 32, got 33"),
        ((1, "Tensor", "int9", (1,), "cpu", b"a"), "got 'int9' and 'cpu'"),
        ((1, "Tensor", None, (1,), "cpu", b"a"), "dtype must be a str"),
        ((1, "Tensor", "int8", (1,), "tpu", b"a"), "got 'int8' and 'tpu'"),
        ((1, "Tensor", "int8", (1,), "cpu", "a"), "data must be a buffer, got str"),
    ],
)
def test_damaged_fields_are_named(fields, cause):
    restore, _ = sr.ones(1).__reduce_ex__(5)
    with pytest.raises(ValueError, match=f"this pickle is damaged: .*{cause}"):
        restore(*fields)
