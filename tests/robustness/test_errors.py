"""Bad input raises an error that names the op and the values, and the next call works."""

import pytest
from support import output_of

import serrate as sr

# The call, on a (2, 3) float32 tensor; what it raises; what the message must hold.
BAD_CALLS = [
    (lambda x: x + x.T, ValueError, ["add", "(2, 3)", "(3, 2)"]),
    (lambda x: sr.where(x > 0, x, x[:, :2]), ValueError, ["where", "(2, 2)"]),
    (lambda x: x & x, TypeError, ["bitwise_and", "float32"]),
    (lambda x: x << 1, TypeError, ["bitwise_left_shift", "float32"]),
    (lambda x: -(x > 0), TypeError, ["negative", "bool"]),
    (lambda x: x + "1", TypeError, ["str"]),
    (lambda x: sr.exp(None), TypeError, ["exp", "None"]),
    (lambda x: sr.sum(x, axis=7), ValueError, ["sum", "7"]),
    (lambda x: sr.sum(x, axis=1.0), TypeError, []),
    (lambda x: sr.sum(x, where=x.T > 0), ValueError, ["sum", "(3, 2)"]),
    (lambda x: sr.sum(x[0], where=x > 0), ValueError, ["sum", "(2, 3)"]),
    (lambda x: sr.argmax(x, empty=0.5), (TypeError, ValueError), ["argmax"]),
    (lambda x: sr.softmax(x, axis=-3), ValueError, ["softmax", "-3"]),
    (lambda x: sr.expand_dims(x, axis=4), (ValueError, IndexError), ["expand_dims", "4"]),
    (lambda x: sr.reshape(x, (4, 2)), ValueError, ["reshape", "(2, 3)", "(4, 2)"]),
    (lambda x: sr.astype(x, complex), TypeError, ["complex"]),
    (lambda x: x[0, 17], IndexError, ["17", "3"]),
    (lambda x: sr.positions(x), TypeError, ["positions", "Ragged"]),
    (lambda x: sr.zeros((2, -5), device=x.device), ValueError, ["-5"]),
    (lambda x: sr.zeros(2.5, device=x.device), TypeError, []),
    (lambda x: sr.zeros((2**40, 2**40), device=x.device), (ValueError, MemoryError), []),
    (lambda x: sr.zeros(2**62, device=x.device), (ValueError, MemoryError), []),
    (lambda x: sr.zeros(2**50, device=x.device), MemoryError, []),
    (lambda x: sr.exp(sr.broadcast_to(x, (2**48, 2, 3))), MemoryError, []),
    (lambda x: sr.pack_segments(x, [1, 1], max_length=2**48), MemoryError, []),
    (lambda x: sr.pack_segments(x, [1, 1], max_length=2**62), (ValueError, MemoryError), []),
]


@pytest.mark.parametrize("wrap", [lambda call: call, sr.fuse], ids=["eager", "fused"])
@pytest.mark.parametrize(("call", "error", "mentions"), BAD_CALLS, ids=range(len(BAD_CALLS)))
def test_bad_call(device, wrap, call, error, mentions):
    x = sr.ones((2, 3), device=device)
    with pytest.raises(error) as caught:
        wrap(call)(x)
    assert [part for part in mentions if part not in str(caught.value)] == [], caught.value
    assert sr.sum(x).item() == 6


def test_a_failed_call_leaks_nothing(device):
    x = sr.ones(100_000, device=device)
    f = sr.fuse(lambda x, lengths: sr.Ragged.from_lengths(sr.exp(x), lengths))
    lengths = sr.asarray([1, 2], device=device)
    sr.synchronize(device)
    before = sr.stats(device).bytes_in_use
    for _ in range(3):
        with pytest.raises(ValueError, match="100000"):
            f(x, lengths)
    sr.synchronize(device)
    assert sr.stats(device).bytes_in_use <= before


def test_an_object_that_was_never_initialized_does_not_crash():
    script = """
        for kind in (sr.Tensor, sr.Ragged, sr.Segments):
            try:
                kind.__new__(kind).device
            except (TypeError, ValueError):
                print("refused")
    """
    assert output_of(script).split() == ["refused"] * 3
