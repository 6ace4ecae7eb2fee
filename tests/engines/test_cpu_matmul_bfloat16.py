"""The seams of the kernels that multiply bfloat16 in pairs. Other hosts run their own kernels."""

import itertools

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
PAIRED = sr.cpu_isa() in ("avx512_bf16", "amx")
needs_amx = pytest.mark.skipif(sr.cpu_isa() != "amx", reason="it needs AMX")


def half(values):
    return tensor(values, CPU, "bfloat16")


def among_nans(values, layout):
    if layout == "strided":
        return half(np.stack([values, np.full_like(values, np.nan)], axis=-1))[..., 0]
    return surrounded(values, CPU, "bfloat16", 1, layout == "columns")


def check(rows, depth, columns, left="rows", right="rows"):
    a, b = small_integers(rows, depth), small_integers(depth, columns, seed=1)
    product = among_nans(a, left) @ among_nans(b, right)
    assert_same(product, round_to(a @ b, "bfloat16"), (rows, depth, columns))


@pytest.mark.parametrize("left", ["rows", "columns", "strided"])
@pytest.mark.parametrize("right", ["rows", "columns", "strided"])
def test_the_edges_of_pairs_steps_and_tiles(left, right):
    for shape in itertools.product((16, 17, 35, 67), (31, 32, 33, 66), (15, 16, 17, 49, 65)):
        check(*shape, left, right)


@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.parametrize(
    "shape",
    [
        (37, 512, 40),
        (37, 513, 53),  # Sums at the edges are read back for a second block.
        (5, 600, 530),  # Several blocks of columns.
        (70, 40, 2100),  # The wider column blocks of a shallow product.
        (3, 32_769, 18),  # A second group of blocks.
    ],
    ids=str,
)
def test_past_each_block(shape, layout):
    check(*shape, layout, layout)


def test_an_infinity_meets_no_padding_and_no_neighbour():
    a, b = np.ones((51, 33), "float32"), np.ones((33, 21), "float32")
    a[50, 32] = b[32, 20] = a[3, 0] = b[1, 4] = np.inf
    expected = np.full((51, 21), 33, "float32")
    expected[[3, 50]] = expected[:, [4, 20]] = np.inf
    assert_same(half(a) @ half(b), expected)


def test_a_segment_of_odd_depth_pairs_with_nothing_of_the_next():
    lengths = [33, 1, 0, 5, 515, 2]
    a, b = small_integers(sum(lengths), 19), small_integers(sum(lengths), 35, seed=1)
    a[33] = b[33] = np.nan
    r, s = (sr.Ragged.from_lengths(half(x), lengths) for x in (a, b))
    expected = [x.T @ y for x, y in zip(split(a, lengths), split(b, lengths), strict=True)]
    assert_same(sr.segment_outer(r, s), round_to(np.stack(expected), "bfloat16"))


@pytest.mark.parametrize("shared", [False, True])
def test_a_segment_gives_the_same_bits_in_any_batch(shared):
    # The halves cancel, so the result is all rounding error, and shows the order of the sums.
    lengths = [1, 70, 0, 7]
    values, weights = draw((sum(lengths), 300)), draw((len(lengths), 300, 40))
    values, weights = np.hstack([values, -values]), np.hstack([weights, weights])

    def product(rows, lengths, matrices):
        w = weights[0] if shared else weights[matrices]
        return sr.Ragged.from_lengths(half(rows), lengths) @ half(w)

    whole = product(values, lengths, slice(None))
    for index, rows in enumerate(split(values, lengths)):
        assert bits(product(rows, [len(rows), 0], [index, 0])) == bits(whole[index])


@pytest.mark.parametrize("depth", [33, 515])
def test_an_epilogue_takes_the_paired_sums(depth):
    lengths = [70, 1, 17]
    a, b = small_integers(sum(lengths), depth), small_integers(depth, 49, seed=1)
    bias = small_integers(49, seed=2)
    r, expected = sr.Ragged.from_lengths(half(a), lengths), np.maximum(a @ b + bias, 0)
    layer = sr.fuse(lambda r, w, bias: sr.relu(r @ w + bias))
    assert_same(layer(r, half(b), half(bias)).values, round_to(expected, "bfloat16"))
    best = np.stack([rows.max(axis=0) for rows in split(a @ b, lengths)])
    assert_same(sr.fuse(lambda r, w: sr.max(r @ w, axis=1))(r, half(b)), round_to(best, "bfloat16"))


def test_subnormal_inputs_are_zero_only_in_pairs():
    a, b = np.full((64, 32), 2.0**-130, "float32"), np.full((32, 16), 2.0**100, "float32")
    expected = np.full((64, 16), 0 if PAIRED else 2.0**-25, "float32")
    assert_same(half(a) @ half(b), expected)
    assert_same(sr.fuse(lambda a, b: abs(a @ b))(half(a), half(b)), expected)


MULTIPLY = """
        def multiplies():
            x = sr.ones((256, 256), dtype=sr.bfloat16, device=sr.cpu())
            return sr.all(x @ x == 256).item()
"""


@needs_amx
def test_amx_works_in_earlier_threads_in_forks_and_under_signals():
    script = """
        import faulthandler, signal
        from concurrent.futures import ThreadPoolExecutor

        faulthandler.enable()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(int).result()
            assert multiplies() and pool.submit(multiplies).result()
        if (child := os.fork()) == 0:
            os._exit(0 if multiplies() else 1)
        assert os.waitpid(child, 0)[1] == 0
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
        print(all(multiplies() for _ in range(50)))
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    assert output_of(MULTIPLY + script) == "True"


@needs_amx
def test_a_small_signal_stack_costs_only_amx():
    script = """
        import ctypes

        memory = ctypes.create_string_buffer(8192)
        stack = (ctypes.c_size_t * 3)(ctypes.addressof(memory), 0, len(memory))
        ctypes.CDLL(None).sigaltstack(stack, None)
        print(multiplies(), sr.cpu_isa())
    """
    # A sandbox's kernel may grant AMX all the same.
    assert output_of(MULTIPLY + script) in ("True avx512", "True amx")
