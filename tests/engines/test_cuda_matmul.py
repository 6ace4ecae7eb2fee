"""Products on tensor cores: shapes that reach each kernel, and each way of loading and storing.

The sizes suit an H100, where the comments hold. Operands are small integers, so results are exact.
"""

import math

import numpy as np
import pytest
from support import (
    INF,
    NAN,
    assert_near,
    assert_same,
    bits,
    draw,
    round_to,
    small_integers,
    split,
    surrounded,
    tensor,
)

import serrate as sr

pytestmark = pytest.mark.kernels

TRANSPOSED = ["", "a", "b", "ab"]

# Rows, depth and columns.
SHAPES = [
    (2040, 840, 4088),  # Large tiles, several for a block. The ring of stages wraps.
    (2168, 136, 3576),  # Medium ones, 3 or 4 in ping-pong. The last swizzle group has one row.
    (1400, 200, 1400),  # Medium ones, of which a block has only one.
    (200, 584, 328),  # Small tiles.
    (8, 8200, 520),  # Parts.
]


def multiply(x, y):
    return sr.matmul(x, y, precision="tf32")


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("transposed", TRANSPOSED)
def test_every_tile_aligned_or_not(gpu, dtype, transposed):
    """All of them compile together."""
    compilations = set()
    for rows, depth, columns in SHAPES:
        a, b = small_integers(rows, depth), small_integers(depth, columns, seed=1)
        expected = round_to(a @ b, dtype)
        for margins in ((8, 8), (8, 1), (3, 8)):
            x = surrounded(a, gpu, dtype, margins[0], "a" in transposed)
            y = surrounded(b, gpu, dtype, margins[1], "b" in transposed)
            assert_same(multiply(x, y), expected, (rows, depth, columns, margins))
            compilations.add(sr.stats(gpu).compilations)
    assert len(compilations) == 1


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("transposed", TRANSPOSED)
def test_aligned_operands_that_end_inside_a_pack(gpu, dtype, transposed):
    """The result's rows are then unaligned, and the rest of each last pack is NaN."""

    def padded(values, is_transposed):
        stored = values.T if is_transposed else values
        whole = np.pad(stored, [(0, 1), (0, -stored.shape[1] % 8)], constant_values=NAN)
        inner = tensor(np.ascontiguousarray(whole), gpu, dtype)[: len(stored), : stored.shape[1]]
        return inner.T if is_transposed else inner

    for rows, depth, columns in [(131, 77, 261), (2047, 65, 2045), (3, 4099, 5)]:
        a, b = small_integers(rows, depth), small_integers(depth, columns, seed=1)
        result = multiply(padded(a, "a" in transposed), padded(b, "b" in transposed))
        assert_same(result, round_to(a @ b, dtype), (rows, depth, columns))


@pytest.mark.parametrize("transposed", TRANSPOSED)
def test_batches_keep_their_rows(gpu, transposed):
    """A matrix's last tile reaches into the next one's rows of the result."""
    for left, right in [
        ((150, 72, 64), (150, 64, 264)),
        ((3, 1, 200, 72), (5, 72, 136)),
        ((24, 136), (2, 3, 136, 40)),
        ((2, 8, 2056), (2, 2056, 8)),
    ]:
        a, b = small_integers(*left), small_integers(*right, seed=1)
        x = surrounded(a, gpu, "float16", 8, "a" in transposed)
        y = surrounded(b, gpu, "float16", 8, "b" in transposed)
        assert_same(x @ y, round_to(a @ b, "float16"), (left, right))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("columns", [56, 504])
def test_segments_between_nans(gpu, dtype, transposed, columns):
    """Many tiles for each block, with unused slots among them, and every remainder of 16 rows."""
    lengths = [*(length for i in range(17) for length in (640 + 9 * i, i % 3)), 0, 4000]
    values = small_integers(sum(lengths), 136)
    weights = small_integers(len(lengths), 136, columns, seed=1)
    segments = split(values, lengths)
    for rows, weight in zip(segments[1:-1:2], weights[1:-1:2], strict=True):
        rows[:], weight[:] = NAN, NAN
    expected = np.concatenate([rows @ each for rows, each in zip(segments, weights, strict=True)])
    r = sr.Ragged.from_lengths(tensor(values, gpu, dtype), lengths)
    result = multiply(r, surrounded(weights, gpu, dtype, 8, transposed))
    assert_same(result.values, round_to(expected, dtype))


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
@pytest.mark.parametrize(
    ("lengths", "rows", "columns"),
    [
        ([length for i in range(70) for length in (i * 3, i % 3)], 248, 264),
        ([length for i in range(9) for length in (2100 + 71 * i, i % 2)], 512, 760),
        ([9000, 5, 64, 0, 70], 72, 136),  # Parts.
    ],
    ids=["shallow", "deep", "skewed"],
)
def test_outer_products_between_nans(gpu, dtype, lengths, rows, columns):
    a, b = small_integers(sum(lengths), rows), small_integers(sum(lengths), columns, seed=1)
    pairs = list(zip(split(a, lengths), split(b, lengths), strict=True))
    for x, y in pairs[1::2]:
        x[:], y[:] = NAN, NAN
    expected = round_to(np.stack([x.T @ y for x, y in pairs]), dtype)
    left, right = (sr.Ragged.from_lengths(tensor(each, gpu, dtype), lengths) for each in (a, b))
    assert_same(sr.segment_outer(left, right), expected)


@pytest.mark.parametrize(("rows", "depth", "columns"), SHAPES[:4])
@pytest.mark.parametrize("has_residual", [False, True], ids=["in registers", "staged"])
def test_an_epilogue_on_every_tile(gpu, rows, depth, columns, has_residual):
    a, b = small_integers(rows, depth), small_integers(depth, columns, seed=1)
    scale = small_integers(columns, seed=2)
    shift = small_integers(rows if has_residual else 1, columns, seed=3)
    affine = sr.fuse(lambda a, b, scale, shift: a @ b * scale + shift)
    result = affine(*(tensor(each, gpu, "bfloat16") for each in (a, b, scale, shift)))
    assert_same(result, round_to(a @ b * scale + shift, "bfloat16"))


def test_an_epilogue_with_inputs_for_each_matrix(gpu):
    a, b = small_integers(5, 3, 1100, 72), small_integers(3, 72, 328, seed=1)
    scale, shift = small_integers(5, 1, 1, 1, seed=2), small_integers(5, 3, 1, 328, seed=3)
    affine = sr.fuse(lambda a, b, scale, shift: a @ b * scale + shift)
    result = affine(*(tensor(each, gpu, "float16") for each in (a, b, scale, shift)))
    assert_same(result, round_to(a @ b * scale + shift, "float16"))


def test_gelu_in_an_epilogue_of_halves(gpu):
    x = round_to(np.linspace(-20, 20, 4096), "float16").astype(np.float64)
    x[:2] = INF, NAN
    expected = np.array([each * math.erfc(-each / math.sqrt(2)) / 2 for each in x])
    zeros = [sr.zeros(shape, dtype=sr.float16, device=gpu) for shape in [(16, 8), (8, len(x))]]
    layer = sr.fuse(lambda a, b, bias: sr.gelu(a @ b + bias))
    result = layer(*zeros, tensor(x, gpu, "float16"))[0]
    assert_near(result, expected, scale=0)
    assert np.array_equal(np.signbit(result.numpy()[2:]), x[2:] < 0)


def test_tf32_rounds_to_nearest(gpu):
    a = draw((72, 40))
    a[0, 0] = INF
    result = multiply(tensor(a[:, :1], gpu), sr.ones((1, 8), device=gpu)).numpy()[:, 0]
    # Ten bits of fraction. Truncation would be off by up to twice as much.
    np.testing.assert_allclose(result, a[:, 0], rtol=2.0**-11)


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
def test_the_same_bits_every_time(gpu, dtype):
    for rows, depth, columns in [(2048, 520, 2304), (8, 8200, 520), (301, 1001, 299)]:
        x = tensor(draw((rows, depth), dtype), gpu, dtype)
        y = tensor(draw((depth, columns), dtype, seed=1), gpu, dtype)
        assert len({bits(x @ y) for _ in range(4)}) == 1
