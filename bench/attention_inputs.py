"""Attention's inputs in each library, and what float64 gives on a sample of them."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import serrate as sr
from bench.batches import Lengths, draw_lengths, normal_values
from bench.libraries import load, place
from bench.machine import Machine
from bench.timing import Sample

Array = NDArray[np.float64]

DISTINCT_ROWS = 1021  # The inputs repeat, since the generator is slow. A prime suits no tile.
CHECKED_ROWS = 512  # The most queries of one segment that are compared with float64.


class Heads(NamedTuple):
    dtype: str
    number: int
    width: int
    causal: bool = False

    def __str__(self) -> str:
        return f"{self.number}x{self.width}"


class Score(NamedTuple):
    """Each takes (s, h, i, j). `reference` gives the score and its derivative by `s`."""

    function: Callable[..., Any]
    reference: Callable[..., tuple[Array, Array | float]]


class Results:
    """The result, or the three gradients, indexed by which of them, then by rows and a head."""

    def __init__(self, arrays: Sequence[Any]) -> None:
        self.arrays = arrays

    def __getitem__(self, index: tuple[int, slice, int]) -> Any:
        return self.arrays[index[0]][index[1:]]


@functools.cache
def _distinct_rows(heads: Heads) -> NDArray[np.float32]:
    """Of q, k, v and the cotangent, rounded to the dtype."""
    shape = 4, DISTINCT_ROWS, heads.number, heads.width
    values = sr.asarray(normal_values(int(np.prod(shape))).reshape(shape))
    return values.astype(getattr(sr, heads.dtype)).astype(sr.float32).numpy()


@functools.lru_cache(maxsize=2)
def _placed(library: str, heads: Heads, rows: int, machine: Machine) -> list[Any]:
    distinct = place(library, _distinct_rows(heads), machine)
    dtype = getattr(load(library), heads.dtype)
    distinct = distinct.to(dtype) if library == "torch" else distinct.astype(dtype)
    ids = place(library, np.arange(rows) % DISTINCT_ROWS, machine)
    return [distinct[i][ids] for i in range(4)]


@dataclass(frozen=True)
class Job:
    """Self-attention on one batch, forward, or forward and backward from a given cotangent."""

    machine: Machine
    distribution: str
    heads: Heads
    backward: bool

    @property
    def name(self) -> str:
        return f"{self.distribution} {self.heads} {'both' if self.backward else 'forward'}"

    @property
    def rows(self) -> int:
        """2^17 on a GPU and 2^13 on the CPU, unless fewer elements were asked for."""
        return self.machine.elements // (2**10 if self.machine.is_gpu else 2**11)

    @property
    def lengths(self) -> Lengths:
        return draw_lengths(self.distribution, self.rows)

    def arrays(self, library: str) -> list[Any]:
        """q, k, v and the result's cotangent, each (rows, heads, width)."""
        return _placed(library, self.heads, self.rows, self.machine)

    def samples(self, score: Score | None = None, reach: int | None = None) -> list[Sample]:
        """The last head of the longest segment and of a few others, for `Results`.

        `reach` is how far a query sees to each side.
        """
        starts = np.cumsum(self.lengths) - self.lengths
        whole = np.flatnonzero((self.lengths > 3) & (self.lengths <= CHECKED_ROWS))
        head, samples = self.heads.number - 1, list[Sample]()
        for segment in {self.lengths.argmax(), *whole[:: len(whole) // 3 + 1], *whole[-1:]}:
            start, length = int(starts[segment]), int(self.lengths[segment])
            first = max(length - CHECKED_ROWS, 0)
            rows = np.arange(start, start + length) % DISTINCT_ROWS
            inputs = _distinct_rows(self.heads)[:, rows, head].astype(np.float64)
            out, *gradients = self._reference(inputs, head, first, score, reach)
            # The gradients of k and v are sums over all of a segment's queries.
            expected = gradients[: 1 if first else 3] if self.backward else [out]
            at = slice(start + first, start + length)
            samples += [((i, at, head), each) for i, each in enumerate(expected)]
        return samples

    def _reference(
        self, inputs: Array, head: int, first: int, score: Score | None, reach: int | None
    ) -> list[Array]:
        """The result and the gradients, from the queries that start at `first`."""
        (q, d_out), (k, v) = inputs[::3, first:], inputs[1:3]
        i, j = np.ogrid[first : len(k), : len(k)]
        scale = self.heads.width**-0.5
        s = q @ k.T * scale
        s, slope = score.reference(s, head, i, j) if score else (s, 1.0)
        if self.heads.causal:
            s[j > i] = -np.inf
        if reach is not None:
            s[np.abs(i - j) > reach] = -np.inf
        weights = np.exp(s - s.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        out = weights @ v
        d_s = weights * (d_out @ v.T - (d_out * out).sum(axis=1, keepdims=True)) * slope * scale
        return [out, d_s @ k, d_s.T @ q, weights.T @ d_out]
