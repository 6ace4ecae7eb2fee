"""The same bits at any thread count, in any batch, at any address, fused or not."""

import numpy as np
import pytest
from support import LAYOUTS, LENGTHS, batch, bits, cases, draw, tensor, trailing_for, view

import serrate as sr

pytestmark = pytest.mark.kernels

OPS = ("sum", "var", "logsumexp", "softmax")


@pytest.mark.usefixtures("_restore_threads")
@pytest.mark.parametrize("width", [1, 3, 24])
def test_the_thread_count_changes_nothing(device, width):
    r, _ = batch(LENGTHS["tiny"] * 20 + LENGTHS["skewed"] * 2, device, trailing_for(width))
    seen = set()
    for threads in (1, 2, 3, 8):
        sr.set_num_threads(threads)
        results = [getattr(sr, name)(r, axis=1) for name in OPS]
        results += [sr.sum(r.values, axis=0), sr.sum(r), sr.randn(100_000, seed=1, device=device)]
        seen.add(b"".join(map(bits, results)))
    assert len(seen) == 1


NEIGHBOURS = [([], []), ([1], []), ([0, 7, 30], [2] * 40), ([3] * 700, [5000]), ([9001], [33, 0])]


@pytest.mark.parametrize("name", OPS)
def test_the_rest_of_the_batch_changes_nothing(device, name):
    for width, dtype in cases(device, 2, (1, 2, 3, 24, 128), ("float32", "float64")):
        trailing, lengths = trailing_for(width), [1, 5, 16, 17, 32, 33, 500, 2048, 2049, 5003]
        probes, seen = [draw((length, *trailing), dtype) for length in lengths], set()
        for turn, (before, after) in enumerate(NEIGHBOURS):
            order = np.roll(np.arange(len(probes)), turn)
            others = [[np.ones((n, *trailing), dtype) for n in side] for side in (before, after)]
            r = sr.ragged([*others[0], *(probes[i] for i in order), *others[1]], device=device)
            result = getattr(sr, name)(r, axis=1)
            seen.add(b"".join(bits(result[len(before) + int(i)]) for i in np.argsort(order)))
        assert len(seen) == 1, (width, dtype)


def test_a_segment_alone_gives_the_same_bits(device):
    r, _ = batch(LENGTHS["tiny"][:40] + LENGTHS["boundaries"] + LENGTHS["skewed"], device)
    for op in (sr.sum, sr.softmax):
        assert b"".join(bits(op(r[i : i + 1], axis=1)) for i in range(len(r))) == bits(
            op(r, axis=1)
        )


@pytest.mark.parametrize("trailing", [(), (24,), (128,)], ids=str)
def test_the_layout_changes_nothing(device, trailing):
    batches = [batch(LENGTHS["boundaries"], device, trailing, layout=each)[0] for each in LAYOUTS]
    assert len({bits(sr.sum(r, axis=1)) for r in batches}) == 1


def chain(x, y):
    mixed = sr.tanh(x * y + x) / (sr.abs(y) + 0.3)
    return sr.where(mixed > 0, sr.log1p(mixed), x * x - y * y) * 0.1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fusing_a_chain_changes_nothing(device, dtype):
    x, y = tensor(draw((300, 77), dtype), device), view(draw(77, dtype), "reversed", device)
    assert bits(sr.fuse(chain)(x, y)) == bits(chain(x, y))


@pytest.mark.parametrize("width", [1, 5, 20, 100, 300])
def test_a_sum_has_the_same_bits_beside_other_steps(device, width):
    r, _ = batch([7, 32, 33, 129, 2048, 2049, 8191, 8192, 8193], device, trailing_for(width))
    assert bits(sr.fuse(lambda r: sr.sum(r * 1.0, axis=1))(r)) == bits(sr.sum(r, axis=1))


@pytest.mark.parametrize("width", [1, 130, 2100])
def test_values_that_are_kept_between_passes_have_the_same_bits(device, width):
    def rescaled(r):
        small, wide = sr.tanh(r), sr.exp(r.astype(sr.float64))
        weights = sr.exp(small - sr.max(small, axis=1, keepdims=True))
        totals = sr.sum(weights * wide, axis=1, keepdims=True)
        return weights, (wide + small + weights) / totals

    lengths = [0, *(elements // width for elements in (3000, 9000, 60_000, 70_000, 300_000))]
    r, _ = batch(lengths, device, trailing_for(width))
    assert list(map(bits, sr.fuse(rescaled)(r))) == list(map(bits, rescaled(r)))


def test_fused_narrow_integers_wrap_at_every_step(device):
    def wrapping(x):
        return (x * x + 100) // 3 > x

    values = draw(500, "int8")
    assert sr.fuse(wrapping)(tensor(values, device)).tolist() == wrapping(values).tolist()


def test_astype_rounds_inside_a_fused_chain(device):
    values = draw(500)
    error = sr.fuse(lambda x: x - x.astype(sr.float16).astype(sr.float32))
    assert bits(error(tensor(values, device))) == (values - values.astype(np.float16)).tobytes()
