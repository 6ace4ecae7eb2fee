"""Products and scans stay in range wherever a loop in order does."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import INF, NAN, assert_same, bits, cases, draw, rng_for, split, tensor

import serrate as sr

pytestmark = pytest.mark.kernels

# Short, medium and long on a GPU. The last has several chunks on the CPU too.
LENGTHS = [8, 32, 700, 5000, 600_000]
LARGE = {"float32": 2.0**100, "float64": 2.0**1000}


def batch_of(segments, device, dtype):
    values = tensor(np.concatenate(segments), device, dtype)
    return sr.Ragged.from_lengths(values, [len(each) for each in segments])


@pytest.mark.parametrize("dtype", LARGE)
def test_factors_that_cancel(device, dtype):
    large = LARGE[dtype]
    for (width,) in cases(device, 3, (1, 3, 20)):
        segments = [np.resize([large, -1 / large], length // width * 4) for length in LENGTHS]
        columns = [np.repeat(np.append(each, 3)[:, None], width, 1) for each in segments]
        result = sr.prod(batch_of(columns, device, dtype), axis=1)
        assert_same(result, np.full((len(LENGTHS), width), 3))


@pytest.mark.parametrize("dtype", LARGE)
def test_special_factors(device, dtype):
    large, least = LARGE[dtype], float(np.finfo(dtype).tiny)
    many, few = [large] * 3000, [1 / large] * 3000
    segments = [[0, *many], [-INF, *few], [*many, -1], few, [0, *many, INF], [*few, NAN], []]
    result = sr.prod(batch_of([*segments, [least, least, large, large]], device, dtype), axis=1)
    assert_same(result, [0, -INF, -INF, 0, NAN, NAN, 1, (least * large) ** 2])


def test_runs_of_the_least_and_the_largest_float32():
    least, large = 2.0**-149, 2.0**127
    factors = np.concatenate([[least] * 127 * 8, [large] * 149 * 8, [3]])
    for order, width in [(1, 1), (-1, 1), (1, 20), (-1, 20)]:
        columns = np.repeat(factors[::order, None], width, 1).astype(np.float32)
        assert_same(sr.prod(sr.asarray(columns), axis=0), np.full(width, 3))


@pytest.mark.usefixtures("_restore_threads")
def test_a_product_has_the_same_bits_in_any_batch_at_any_thread_count(device):
    values = np.exp(draw(sum(LENGTHS), "float64") / 100)
    segments = split(values, LENGTHS)
    sr.set_num_threads(1)
    alone = b"".join(bits(sr.prod(batch_of([x], device, "float64"), axis=1)) for x in segments)
    sr.set_num_threads(3)
    r = batch_of(segments, device, "float64")
    assert bits(sr.prod(r, axis=1)) == alone == bits(sr.fuse(lambda r: sr.prod(+r, axis=1))(r))
    assert_allclose(sr.prod(r, axis=1).numpy(), [x.prod() for x in segments], rtol=1e-11)


def test_a_product_out_of_range_has_its_gradient(device):
    segments = [
        [1e-30, 1e-30],
        [1e30, -1e30],
        [1e-25, 1e20, 1e-25, 1e-20, -3],
        [1e25, 1e-10, 1e25, 2],
        [1e30, 1e30, 0],
        [1e30, 0, 1e30, 0],
        [1e-21, 1e-21, 7],
        [0.01] * 19 + [1e-8],
        [5],
    ]
    segments = [np.float32(each) for each in segments]
    others = [
        float(math.prod(map(Fraction, np.delete(x, i).tolist())))
        for x in segments
        for i in range(len(x))
    ]
    with np.errstate(over="ignore"):
        expected = np.float32(others)
    gradient = sr.grad(lambda r: sr.sum(sr.prod(r, axis=1)))
    for each in (gradient, sr.fuse(gradient)):
        found = each(batch_of(segments, device, "float32")).values.numpy()
        assert_allclose(found, expected, rtol=1e-5, atol=1e-38)
    assert_same(sr.grad(sr.prod)(tensor([INF, -2], device, "float32")), [-2, INF])


def looped(x, decay):
    """In the arrays' own dtype, a run of equal rows at a time once the result stops changing."""
    y = np.empty_like(x)
    starts = np.flatnonzero((x[1:] != x[:-1]) | (decay[1:] != decay[:-1])) + 1
    y[0] = x[0]
    with np.errstate(all="ignore"):
        for start, end in zip([1, *starts], [*starts, len(x)], strict=True):
            for t in range(start, end):
                y[t] = x[t] + decay[t] * y[t - 1]
                if y[t] == y[t - 1] or np.isnan(y[t]):
                    y[t:end] = y[t]
                    break
    return y


def recurrences(length, dtype):
    """Pairs of x and decay for which runs of rows, by themselves, leave the range."""
    large, top = LARGE[dtype], float(np.finfo(dtype).max) * 0.75

    def rows(fill, *changes):
        values = np.full(length, fill, dtype)
        for index, value in changes:
            values[index] = value
        return values

    def around_middle(*values):
        return [*enumerate(values, length // 2 - 1)]

    return [
        (rows(0, (0, INF)), rows(0.5)),
        (rows(1, (1, -INF)), rows(1 / large)),
        (rows(0, (0, INF)), rows(0.5, (-2, 0))),
        (rows(0, (-3, 1)), rows(large)),
        (rows(-1, (0, 1)), rows(2)),
        (rows(0, (0, 1 / large)), rows(1, *around_middle(large, large))),
        (rows(0, (0, large)), rows(1, *around_middle(1 / large, 1 / large, large))),
        (rows(0, (0, -top), *around_middle(top, top, -top)), rows(1)),
        (rows(0, (0, large)), rows(0.5)),
    ]


@pytest.mark.parametrize("dtype", LARGE)
def test_a_linear_scan_gives_what_a_loop_does(device, dtype):
    pairs = [pair for length in LENGTHS for pair in recurrences(length, dtype)]
    expected = np.concatenate([looped(*pair) for pair in pairs])
    tiny = np.finfo(dtype).tiny
    x, decay = (batch_of(each, device, dtype) for each in zip(*pairs, strict=True))
    assert_allclose(sr.linear_scan(x, decay, axis=1).values.numpy(), expected, rtol=1e-6, atol=tiny)


def test_columns_scanned_in_reverse_give_what_a_loop_does(device):
    for (length,) in cases(device, 2, (700, 70_000)):
        pairs = recurrences(length, "float32")
        pairs += [(rng_for(length).integers(0, 9, length).astype("float32"), pairs[7][1])]
        x, decay = (np.stack(each, 1)[::-1] for each in zip(*pairs, strict=True))
        y = sr.linear_scan(tensor(x, device), tensor(decay, device), axis=0, reverse=True)
        expected = np.stack([looped(*pair) for pair in pairs], 1)[::-1]
        assert_allclose(y.numpy(), expected, rtol=1e-6, atol=2.0**-126)


def test_a_running_product_of_doubles_needs_only_its_results_to_be_in_range(device):
    values = np.ones((3, 900_000))
    values[:, 0] = [2.0**-1000, 2.0**1000, INF]
    values[:, 400_000:400_002] = [[2.0**1000], [2.0**-1000], [2.0**-1000]]
    assert_same(sr.cumulative_prod(tensor(values, device), axis=1), values.cumprod(1))
