"""The CPU's chains give the bits of separate calls. One row is too small a batch for a chain."""

import numpy as np
import pytest
from support import draw

import serrate as sr


def row_sum(x):
    return sr.sum(x, axis=-1, keepdims=True)


def reused(x, y, weight, per_row, number):
    first = (weight - x) * per_row
    second = number - first * first + y
    return first, sr.exp(second) * (second - row_sum(second)) + first, row_sum(first * y - 1)


def normalized(x, y, weight, per_row, number):
    y, pullback = sr.vjp(lambda x: sr.layer_norm(x * number + y, weight, weight), x)
    return y, *pullback(sr.relu(y)), sr.rms_norm(sr.astype(x, sr.bfloat16), weight) * per_row


@pytest.mark.parametrize("function", [reused, normalized])
@pytest.mark.parametrize("width", [64, 384, 2048, 8320])
def test_a_batch_has_the_bits_of_its_rows(function, width):
    rows = 40_000 // width + 1
    x, y, per_row = (sr.asarray(draw((rows, n), seed=i)) for i, n in enumerate((width, width, 1)))
    weight, number, fused = sr.asarray(draw((width,))), sr.asarray(0.3), sr.fuse(function)
    together = fused(x, y, weight, per_row, number)
    for row in (0, rows // 2, rows - 1):
        one = slice(row, row + 1)
        alone = fused(x[one], y[one], weight, per_row[one], number)
        for batch, single in zip(together, alone, strict=True):
            assert np.isfinite(single.numpy()).all()
            np.testing.assert_array_equal(batch[one].numpy(), single.numpy())
