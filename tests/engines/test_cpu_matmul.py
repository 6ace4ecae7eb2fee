"""The seams of the CPU's matmul: between microkernel tiles, cache blocks, paths and tasks."""

import itertools
import sys

import numpy as np
import pytest
from support import (
    assert_same,
    bits,
    draw,
    output_of,
    round_to,
    small_integers,
    split,
    surrounded,
    tensor,
)

import serrate as sr

pytestmark = pytest.mark.kernels

CPU = sr.cpu()
THREADS = (1, 2, 5, 16, 37)


def check(rows, depth, columns, dtype, transposed="", margin=1):
    a, b = small_integers(rows, depth), small_integers(depth, columns, seed=1)
    x = surrounded(a, CPU, dtype, margin, "a" in transposed)
    y = surrounded(b, CPU, dtype, margin, "b" in transposed)
    assert_same(x @ y, round_to(a @ b, dtype), (rows, depth, columns, transposed))


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "int32", "int64"])
def test_every_size_of_tile(dtype):
    a, b = small_integers(14, 11), small_integers(11, 66, seed=1)
    x, y, expected = tensor(a, CPU, dtype), tensor(b, CPU, dtype), round_to(a @ b, dtype)
    for rows, columns in itertools.product(range(1, 15), range(1, 67)):
        assert_same(x[:rows] @ y[:, :columns], expected[:rows, :columns], (rows, columns))


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int64"])
@pytest.mark.parametrize("transposed", ["", "ab"])
def test_tiny_products_and_the_next_size_up(dtype, transposed):
    for depth, columns in itertools.product((1, 2, 7, 8, 9), range(1, 18)):
        check(3, depth, columns, dtype, transposed)
    check(70_001, 3, 3, dtype, transposed)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
@pytest.mark.parametrize("transposed", ["", "a", "b"])
@pytest.mark.parametrize(
    "shape",
    [
        (49, 257, 80),  # A row and a step past a cache block.
        (50, 256, 530),  # Several blocks of columns.
        (110, 20, 2100),  # The wider column blocks of a shallow product.
        (7, 16_385, 18),  # A second group of blocks.
        (4099, 270, 1),  # More rows than a matrix-vector kernel takes.
        (1, 270, 4099),
        (5, 16_400, 1),
        (1, 530_000, 2),  # A second group of a dot product's deeper blocks.
    ],
    ids=str,
)
def test_past_each_block(shape, dtype, transposed):
    check(*shape, dtype, transposed)


@pytest.mark.usefixtures("_restore_threads")
def test_more_float32_sums_than_the_scratch_holds():
    sr.set_num_threads(1)
    check(2100, 260, 256, "bfloat16")


@pytest.mark.usefixtures("_restore_threads")
@pytest.mark.parametrize(("threads", "rows"), [(2, 900), (3, 1000), (5, 1300)])
def test_tasks_cover_every_column_block_of_every_part(threads, rows):
    sr.set_num_threads(threads)
    check(rows, 20, 2100, "float32")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_packed_operand_is_reused_only_for_itself(dtype):
    a, b = small_integers(4, 3, 9, 40), small_integers(4, 1, 40, 21, seed=1)
    x = sr.flip(tensor(a[:, ::-1], CPU, dtype), axis=1)
    assert_same(x @ tensor(b, CPU, dtype), round_to(a @ b, dtype))


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 3), (3, 1), (3, 3)])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_million_tenths_on_every_path(rows, columns, transposed):
    tenths = surrounded(np.full((rows, 10**6), 0.1, "float32"), CPU, "float32", 1, transposed)
    ones = surrounded(np.ones((10**6, columns), "float32"), CPU, "float32", 1, transposed)
    np.testing.assert_allclose((tenths @ ones).numpy(), 1e5, rtol=1e-5)


@pytest.mark.usefixtures("_restore_threads")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_any_division_gives_the_same_bits(dtype):
    def operand(*shape):
        return tensor(draw(shape), CPU, dtype)

    lengths = [0, 700, 3, 0, 0, *[i % 7 for i in range(300)], 260, 0]
    r = sr.Ragged.from_lengths(operand(sum(lengths), 70), lengths)
    pairs = [
        (operand(301, 300), operand(300, 290)),
        (operand(3, 600), operand(600, 3000)),
        (operand(3, 100, 90), operand(3, 90, 110)),
        (operand(3000, 700).T, operand(3000)),
        (operand(9000, 5, 3), operand(9000, 3, 2)),
        (r, operand(len(lengths), 70, 90)),
        (r, operand(len(lengths), 70, 1)),
    ]
    seen = set()
    for threads in THREADS:
        sr.set_num_threads(threads)
        seen.add((*(bits(a @ b) for a, b in pairs), bits(sr.segment_outer(r, r))))
    assert len(seen) == 1


@pytest.mark.parametrize(("depth", "columns"), [(3, 2), (300, 1), (64, 64), (300, 90)])
def test_a_segment_gives_the_same_bits_in_any_batch(depth, columns):
    lengths = [1, 200, 0, 7]
    values, weights = draw((sum(lengths), depth)), draw((len(lengths), depth, columns))
    whole = sr.Ragged.from_lengths(tensor(values, CPU), lengths) @ tensor(weights, CPU)
    for index, rows in enumerate(split(values, lengths)):
        alone = sr.Ragged.from_lengths(tensor(rows, CPU), [len(rows), 0])
        assert bits(alone @ tensor(weights[[index, 0]], CPU)) == bits(whole[index])


@pytest.mark.skipif(sys.platform != "linux", reason="it protects pages through libc")
def test_nothing_is_read_past_an_operand():
    """Lanes that are never stored could hide such a read, so each operand ends at a locked page."""
    script = """
        import ctypes, itertools, mmap
        import numpy as np

        def ones_before_a_locked_page(rows, columns, dtype, transposed):
            size = 1 << 20
            memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
            end = ctypes.c_void_p(memory.ctypes.data + size)
            assert ctypes.CDLL(None).mprotect(end, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
            values = memory[:size].view(dtype)[-rows * columns :]
            values[:] = 1
            order = "F" if transposed else "C"
            return sr.from_dlpack(values.reshape((rows, columns), order=order), copy=False)

        shapes = [(3, 3, 3), (1, 37, 21), (21, 37, 1), (7, 9, 16), (13, 19, 35), (101, 301, 83)]
        dtypes, flags = ("float16", "float32", "float64"), (False, True)
        for (m, k, n), dtype, left, right in itertools.product(shapes, dtypes, flags, flags):
            a = ones_before_a_locked_page(m, k, dtype, left)
            b = ones_before_a_locked_page(k, n, dtype, right)
            assert ((a @ b).numpy() == k).all()
        print("done")
    """
    assert output_of(script) == "done"
