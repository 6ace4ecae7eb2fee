"""A fused half-precision reduction stays float32 until it is returned or cast."""

import numpy as np
import pytest
from support import assert_same, round_to, tensor

import serrate as sr

pytestmark = pytest.mark.kernels

# Each half type steps by 1 at its level, so neither holds the mean of 0 and 1 above that.
LEVELS = {"float16": 1024, "bfloat16": 128}


def rows_at(dtype, device):
    return tensor(LEVELS[dtype] + np.array([[0, 1], [3, 2]]), device, dtype)


@pytest.mark.parametrize("dtype", LEVELS)
def test_a_loss_rounds_once(device, dtype):
    loss = sr.fuse(lambda z: z[:, 0] - sr.logsumexp(z, axis=1))(rows_at(dtype, device))
    assert loss.dtype == getattr(sr, dtype)
    assert_same(loss, round_to(-np.logaddexp(0, [1, -1]), dtype))


USES = {
    "in one kernel": (lambda z: z - sr.mean(z, axis=1, keepdims=True), [[-0.5, 0.5], [0.5, -0.5]]),
    "through memory": (lambda z: z.T - sr.mean(z, axis=1), [[-0.5, 0.5], [0.5, -0.5]]),
    "through views": (lambda z: z[1] - sr.mean(z, axis=1)[None].T[1, 0], [0.5, -0.5]),
    "through ops": (lambda z: z[0] + -sr.sum(z, axis=1)[0] / 2, [-0.5, 0.5]),
    "with a fill": (lambda z: z[:, 0] - sr.mean(z, axis=1, empty=0), [-0.5, 0.5]),
    "reduced again": (lambda z: z[1] - sr.max(sr.mean(z, axis=1)), [0.5, -0.5]),
    "gathered": (lambda z: z[0] - sr.take(sr.mean(z, axis=1), sr.argmin(z, axis=0)), [-0.5, 0.5]),
    "compared": (lambda z: z < sr.mean(z, axis=1)[:, None], [[True, False], [False, True]]),
    "of vecdot": (lambda z: z[:, 0] - sr.vecdot(z, sr.full_like(z, 0.5)), [-0.5, 0.5]),
}


@pytest.mark.parametrize("use", USES)
def test_users_get_the_unrounded_result(device, use):
    function, expected = USES[use]
    assert_same(sr.fuse(function)(rows_at("bfloat16", device)), expected)


@pytest.mark.parametrize("dtype", LEVELS)
def test_returning_and_casting_round(device, dtype):
    @sr.fuse
    def uses(r):
        mean = sr.mean(r, axis=1, keepdims=True)
        return mean, sr.astype(mean, sr.float32), r - mean

    r = sr.Ragged.from_lengths(sr.reshape(rows_at(dtype, device), (-1,)), [2, 2])
    mean, cast, centred = uses(r)
    assert mean.dtype == centred.dtype == r.dtype
    assert mean.tolist() == cast.tolist() == [[LEVELS[dtype]], [LEVELS[dtype] + 2]]
    assert centred.tolist() == [[-0.5, 0.5], [0.5, -0.5]]
    assert len(uses.explain(r).kernels) == 1


def test_a_sum_may_pass_the_largest_half(device):
    x = sr.full(4, 60_000, dtype=sr.float16, device=device)
    assert sr.fuse(lambda x: x / sr.sum(x))(x).tolist() == [0.25] * 4


@pytest.mark.parametrize("dtype", [sr.float16, sr.bfloat16], ids=str)
def test_isin_finds_a_half_sum_among_the_same_sums(device, dtype):
    def found(x):
        sums = sr.sum(x, axis=1)
        return sr.isin(sums, sums)

    x = sr.asarray([[1, 2**-12], [3, 2**-12]], dtype=dtype, device=device)
    assert sr.fuse(found)(x).tolist() == [True, True]
