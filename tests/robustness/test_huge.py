"""Past 2^31 and 2^32 elements in every kernel family. Run with `-m huge`, and one at a time.

The data is one small batch over and over, so the result must be that batch's over and over. Its
size is odd, so an index that wraps lands on other values.
"""

import numpy as np
import pytest
from support import hardware_of, oracles, output_of, rng_for, split

import serrate as sr

pytestmark = [pytest.mark.huge, pytest.mark.every_case]

LENGTHS = [3, 0, 33, 2049, 1, 70, 5003]
ROWS = sum(LENGTHS)
GIB = 2**30


@pytest.fixture(params=[31, 32], ids="2^{}".format)
def size(request):
    """Far enough past the power of two that whole blocks and chunks lie beyond it."""
    return 2**request.param + 2**22


@pytest.fixture
def need(device):
    def skip_without(total):
        if total > hardware_of(device).memory - 3 * GIB:
            pytest.skip(f"needs {total / GIB:.0f} GiB on {device}")

    yield skip_without
    sr.empty_cache(device)


def small(*shape, dtype="uint8", high=200):
    return rng_for(shape).integers(0, high, shape).astype(dtype)


def repeated(block, times, device):
    copies = sr.broadcast_to(sr.asarray(block, device=device), (times, *block.shape))
    return sr.reshape(copies, (times * len(block), *block.shape[1:]), copy=True)


def repeated_batch(block, size, device, lengths=LENGTHS):
    times = -(-size // block.size)
    lengths = repeated(np.array(lengths), times, device)
    return sr.Ragged.from_lengths(repeated(block, times, device), lengths)


def assert_repeats(result, block):
    """A piece at a time, so that the host needs no room for all of it."""
    flat = sr.reshape(result.values if isinstance(result, sr.Ragged) else result, (-1,))
    block = np.asarray(block).ravel()
    assert flat.size >= block.size
    assert flat.size % block.size == 0
    piece = np.tile(block, max(1, 2**26 // block.size)).astype(flat[:0].numpy().dtype)
    for first in range(0, flat.size, piece.size):
        got = flat[first : min(first + piece.size, flat.size)].numpy()
        assert np.array_equal(got, piece[: got.size]), f"wrong from element {first} on"


def per_segment(function, block):
    return np.concatenate([function(rows) for rows in split(block, LENGTHS)])


def test_maps(device, size, need):
    need(2 * size)
    block = small(ROWS, 3)
    x = repeated(block, size // block.size, device)
    assert_repeats(x, block)
    assert_repeats(x + x, block + block)
    assert_repeats(x[::-1] + x[1], block[::-1] + block[1])
    assert_repeats(x[:, :1] * x, block[:, :1] * block)
    assert_repeats((x.T + 1)[2], block[:, 2] + 1)
    x[ROWS:, 1] = 7
    assert_repeats(x[ROWS:], np.where([False, True, False], 7, block))


def test_counting(device, size, need):
    need(4 * size)
    last = sr.arange(-(2**31), size - 2**31, dtype=sr.float32, device=device)[-1]
    assert last.item() == np.float32(size - 2**31 - 1)


def test_triangles(device, size, need):
    need(2 * size)
    side = int(size**0.5)
    upper = sr.triu(sr.broadcast_to(sr.asarray(True, device=device), (side, side)))
    assert_repeats(sr.count_nonzero(upper, axis=1), np.arange(side, 0, -1))


@pytest.mark.parametrize("width", [1, 35])
def test_segment_chains(device, size, need, width):
    need(2.1 * size)
    block = small(ROWS, width)
    r = repeated_batch(block, size, device)
    for name in ("sum", "argmax"):
        expected = oracles.reduce_segments(name, split(block, LENGTHS))
        assert_repeats(getattr(sr, name)(r, axis=1), expected)
    drops = sr.fuse(lambda r: sr.max(r, axis=1, keepdims=True) - r)
    assert_repeats(drops(r), per_segment(lambda rows: rows.max(0, initial=0) - rows, block))


def test_dense_reductions(device, size, need):
    need(1.1 * size)
    block, times = small(ROWS), size // ROWS
    x = repeated(block, times, device)
    assert sr.sum(x).item() == times * int(block.sum())
    assert_repeats(sr.sum(x.reshape((times, ROWS)), axis=0), times * block.astype("int64"))
    assert_repeats(sr.sum(x.reshape((times, ROWS)), axis=1), block.sum())
    x[-5] = 255
    assert sr.argmax(x).item() == x.size - 5


@pytest.mark.parametrize("width", [1, 35])
def test_scans(device, size, need, width):
    need(2.1 * size)
    block = small(ROWS, width)
    sums = sr.cumulative_sum(repeated_batch(block, size, device), axis=1, dtype=sr.uint8)
    assert_repeats(sums, per_segment(lambda rows: rows.cumsum(0, dtype="uint8"), block))


def test_one_long_scan(device, size, need):
    need(2.1 * size)
    block = small(ROWS)
    block[-1:] -= block.sum(dtype="uint8")  # The sum wraps to 0, and so repeats.
    sums = sr.cumulative_sum(repeated(block, size // ROWS, device), dtype=sr.uint8)
    assert_repeats(sums, block.cumsum(dtype="uint8"))


@pytest.mark.parametrize("width", [1, 35])
def test_packing(device, size, need, width):
    need(2.6 * size)
    lengths = [250, 301, 190]
    block = small(sum(lengths), width)
    r = repeated_batch(block, size, device, lengths)
    segments, padded = r.segments, r.to_padded(9, side="left")
    del r
    assert_repeats(padded, oracles.pad(split(block, lengths), 301, 9, "left")[0])
    assert_repeats(sr.unpack_segments(padded, segments, side="left"), block)


def test_poison_fills_a_huge_buffer(device, size, need):
    """The guard bytes at both ends are checked as each buffer is dropped."""
    need(1.2 * size)
    script = """
        import signal
        signal.alarm(300)
        device, size = sys.argv[1], int(sys.argv[2])
        x = sr.empty(size, dtype=sr.uint8, device=device)
        print(sr.min(x).item() == sr.max(x).item() > 0)
        del x
        sr.empty_cache(device)
        r = sr.Ragged.from_lengths(sr.ones(40_000, dtype=sr.uint8, device=device), [1] * 40_000)
        padded = r.to_padded(max_length=size // 40_000)
        print(sr.sum(padded).item(), sr.sum(padded[:, 0]).item())
    """
    assert output_of(script, device, size, SERRATE_POISON=1).split() == ["True", "40000", "40000"]


def test_gathers_and_scatters(device, size, need):
    need(2.6 * size)
    block = small(ROWS, 129)
    table = repeated(block, size // block.size, device)
    backwards = sr.arange(len(table) - 1, -1, -1, device=device)
    assert_repeats(sr.take(table, backwards, axis=0), block[::-1])
    assert sr.reshape(table, (-1,))[[-2, 1]].tolist() == block.ravel()[[-2, 1]].tolist()
    by = sr.group_by(backwards, len(table))
    assert_repeats(by.ungroup(sr.Ragged(table, by.segments)), block[::-1])


@pytest.mark.parametrize("lengths", [[31, 0, 32, 30], LENGTHS], ids=["short", "mixed"])
def test_sorts(device, size, need, lengths):
    need((30 if device != sr.cpu() and lengths == LENGTHS else 14) * size)
    if isinstance(device, sr.OpenCL):
        need(4 * 8 * size)  # The result is one buffer, which may take a quarter of the memory.
    block = small(sum(lengths))
    order = sr.argsort(repeated_batch(block, size, device, lengths), axis=1)
    expected = [np.argsort(rows, kind="stable") for rows in split(block, lengths)]
    assert_repeats(order, np.concatenate(expected))


def test_products(device, size, need):
    need(2.5 * size)
    tall, wide = small(ROWS, 128, dtype="float16", high=3), small(128, 8, dtype="float16", high=3)
    a, b = repeated(tall, size // tall.size, device), sr.asarray(wide, device=device)
    narrow = a @ b
    assert_repeats(narrow, tall.astype(float) @ wide)
    r = sr.Ragged.from_lengths(a, repeated(np.array(LENGTHS), len(a) // ROWS, device))
    outer = [rows.T.astype(float) @ rows[:, :2] for rows in split(tall, LENGTHS)]
    assert_repeats(sr.segment_outer(r, r[..., :2]), np.stack(outer))
    del a, r
    assert_repeats(narrow @ b.T, tall.astype(float) @ wide @ wide.T)


def test_a_hundred_million_segments(device, need):
    need(6 * GIB)
    lengths = [1, 0, 2, 1, 0, 0, 3]
    block = small(7, dtype="float32", high=9)
    r, segments = repeated_batch(block, 10**8, device, lengths), split(block, lengths)
    assert len(r) >= 10**8
    assert_repeats(sr.sum(r, axis=1), [each.sum() for each in segments])
    assert_repeats(sr.cumulative_sum(r, axis=1), np.concatenate(list(map(np.cumsum, segments))))
    assert_repeats(sr.sort(r, axis=1), np.concatenate(list(map(np.sort, segments))))
    assert_repeats(r[:, 1:], np.concatenate([each[1:] for each in segments]))
    assert_repeats(r.to_padded(-1), oracles.pad(segments, 3, -1, "right")[0])


def test_one_segment_of_a_billion_rows(device, need):
    need(12 * GIB)
    block, times = small(1001, dtype="float32", high=2), 10**6
    values = repeated(block, times, device)
    r = sr.Ragged.from_lengths(values, [0, len(values), 0])
    wide = block.astype(float)
    assert sr.sum(r, axis=1).tolist() == pytest.approx([0, wide.sum() * times, 0], rel=1e-6)
    assert sr.var(r, axis=1)[1].item() == pytest.approx(wide.var(), rel=1e-6)
    weights = sr.softmax(r, axis=1)
    expected = oracles.softmax(block) / times
    np.testing.assert_allclose(weights.values[:1001].numpy(), expected, rtol=1e-6)
    assert_repeats(weights, weights.values[:1001].numpy())
    del weights
    last = sr.cumulative_sum(r, axis=1).values[-1]
    assert last.item() == pytest.approx(wide.sum() * times, rel=1e-6)
