"""Pickling and copying tensors, segments and ragged batches."""

import copy
import pickle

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
