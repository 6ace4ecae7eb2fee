"""Random inputs for attention, and the comparison of its results and gradients with the oracle."""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.testing import assert_allclose

import serrate as sr
from support import EPSILON, draw, dtype_name, split, tensor
from support.attention_oracle import Attended, attend


class Variant(NamedTuple):
    """What a GPU compiles kernels for."""

    dtype: str
    key_width: int
    value_width: int

    def __str__(self):
        return "-".join(map(str, self))

    @property
    def compute_type(self):
        return "float64" if self.dtype == "float64" else "float32"


@dataclasses.dataclass
class Case:
    """A batch on the host, flat, with the cotangents of its results."""

    variant: Variant
    queries: list
    keys: list
    q: np.ndarray
    k: np.ndarray
    v: np.ndarray
    d_out: np.ndarray
    d_logsumexp: np.ndarray | None

    @classmethod
    def draw(cls, variant, queries, keys=None, heads=2, groups=1, seed=0, logsumexp=False):
        """`logsumexp` says whether that has a cotangent."""
        keys = queries if keys is None else keys
        shapes = [
            (sum(queries), heads, variant.key_width),
            (sum(keys), groups, variant.key_width),
            (sum(keys), groups, variant.value_width),
            (sum(queries), heads, variant.value_width),
        ]
        arrays = [draw(shape, variant.dtype, (seed, i)) for i, shape in enumerate(shapes)]
        d_logsumexp = draw(shapes[0][:2], variant.compute_type, seed) if logsumexp else None
        return cls(variant, list(queries), list(keys), *arrays, d_logsumexp)

    def segments(self):
        """The arrays of each, as views, in the oracle's order."""
        arrays = self.q, self.k, self.v, self.d_out, self.d_logsumexp
        sides = self.queries, self.keys, self.keys, self.queries, self.queries
        parts = (
            [None] * len(lengths) if x is None else split(x, lengths)
            for x, lengths in zip(arrays, sides, strict=True)
        )
        return list(zip(*parts, strict=True))

    def take(self, ids):
        segments = self.segments()
        columns = zip(*(segments[i] for i in ids), strict=True)
        arrays = (None if parts[0] is None else np.concatenate(parts) for parts in columns)
        lengths = ([side[i] for i in ids] for side in (self.queries, self.keys))
        return Case(self.variant, *lengths, *arrays)

    def operands(self, device, place=tensor):
        """q, k, v and the result's cotangent. `place(values, device, dtype)` makes a Tensor."""
        arrays = self.q, self.k, self.v, self.d_out
        sides = self.queries, self.keys, self.keys, self.queries
        return [
            sr.Ragged.from_lengths(place(x, device, self.variant.dtype), lengths)
            for x, lengths in zip(arrays, sides, strict=True)
        ]

    def run(self, device, operands=None, **options):
        """What serrate gives, flat and on the host."""
        *inputs, d_out = operands or self.operands(device)

        def forward(q, k, v):
            out, logsumexp = sr.attention(q, k, v, return_logsumexp=True, **options)
            return out if self.d_logsumexp is None else (out, logsumexp)

        results, pullback = sr.vjp(forward, *inputs)
        if self.d_logsumexp is None:
            results = results, sr.attention(*inputs, return_logsumexp=True, **options)[1]
            gradients = pullback(d_out)
        else:
            d_logsumexp = sr.Ragged.from_lengths(tensor(self.d_logsumexp, device), self.queries)
            gradients = pullback((d_out, d_logsumexp))
        dtypes = [dtype_name(x) for x in (*results, *gradients)]
        assert dtypes == [self.variant.dtype, self.variant.compute_type, *[self.variant.dtype] * 3]
        return Attended(*map(_flat, (*results, *gradients)))

    def split(self, results):
        """Flat results, by segment."""
        sides = self.queries, self.queries, self.queries, self.keys, self.keys
        parts = (split(x, lengths) for x, lengths in zip(results, sides, strict=True))
        return [Attended(*each) for each in zip(*parts, strict=True)]

    def expected(self, **options):
        return [attend(*segment, **options) for segment in self.segments()]

    def check(self, device, operands=None, **options):
        self.compare(self.run(device, operands, **options), self.expected(**options), options)

    def compare(self, actual, expected, note="", *, exact_logsumexp=True, names=Attended._fields):
        """Allows 3 roundings to a half type, or 256 to another, of a segment's largest value.

        The usual size of a mean of its rows is the least that counts. The gradients of q and k are
        differences, exactly 0 for a single key, of terms as large as the result and v's gradient.
        """
        epsilon = EPSILON[self.variant.dtype]
        accumulated = 256 * EPSILON[self.variant.compute_type]
        for i, (got, want) in enumerate(zip(self.split(actual), expected, strict=True)):
            lengths = self.queries[i], self.keys[i]
            for name in names:
                x, y = getattr(got, name), getattr(want, name)
                is_exact = name == "logsumexp" and exact_logsumexp
                tolerance = accumulated if is_exact else max(3 * epsilon, accumulated)
                terms = {"d_q": want.out, "d_k": want.d_v}.get(name, y)
                size = max(_largest(y), _largest(terms), max(*lengths, 1) ** -0.5)
                where = f"{name} of segment {i}, with (queries, keys) = {lengths}: {note}"
                assert x.shape == y.shape, where
                assert_allclose(x, y, rtol=0, atol=tolerance * size, equal_nan=False, err_msg=where)


def _largest(x):
    return np.abs(x[np.isfinite(x)]).max(initial=0)


def _flat(x):
    if isinstance(x, sr.Ragged):
        return x.values.numpy().astype(np.float64)
    return np.concatenate(x.numpy()).astype(np.float64)
