"""One small batch for attention, to call it on in many ways."""

import numpy as np

import serrate as sr
from support import assert_near, tensor
from support.attention_cases import Case, Variant
from support.attention_oracle import attend

QUERIES, KEYS = [3, 0, 9, 2, 1], [5, 2, 9, 0, 4]


class Problem:
    """Host arrays of q, k, v and the two cotangents, each (rows, heads, ...)."""

    def __init__(self, queries=QUERIES, keys=KEYS, heads=4, groups=2):
        case = Case.draw(Variant("float32", 8, 4), queries, keys, heads, groups, logsumexp=True)
        self._segments = case.segments()
        self.arrays = case.q, case.k, case.v, case.d_out, case.d_logsumexp
        self.lengths = queries, keys, keys, queries, queries

    def on(self, device, dtype="float32"):
        pairs = zip(self.arrays, self.lengths, strict=True)
        return [sr.Ragged.from_lengths(tensor(x, device, dtype), n) for x, n in pairs]

    def expected(self, masks=None, **options):
        """The output, the logsumexp, and the gradients of q, k and v, flat."""
        masks = masks or [1.0] * len(self.lengths[0])
        parts = (
            attend(*x, dropout=m, **options) for x, m in zip(self._segments, masks, strict=True)
        )
        return [*map(np.concatenate, zip(*parts, strict=True))]


def both_passes(q, k, v, d_out, d_logsumexp, **options):
    results, pullback = sr.vjp(
        lambda *x: sr.attention(*x, return_logsumexp=True, **options), q, k, v
    )
    return *results, *pullback((d_out, d_logsumexp))


def assert_attended(actual, expected):
    for got, want in zip(actual, expected, strict=True):
        flat = got.values if isinstance(got, sr.Ragged) else got
        assert_near(sr.reshape(flat, want.shape), want)


def launches(function, *arguments):
    """How many kernels a call launches on the CPU."""
    before = sr.stats("cpu").launches
    function(*arguments)
    return sr.stats("cpu").launches - before
