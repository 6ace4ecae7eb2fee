"""The ragged inputs: three distributions of lengths at two widths, each built once."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import serrate as sr
from bench.libraries import place
from bench.machine import Machine
from bench.timing import Bench

Lengths = NDArray[np.int64]

DISTRIBUTIONS = ("short", "text", "skewed")
WIDTHS = (1, 128)


def sentence_lengths(rng: np.random.Generator, count: int) -> Lengths:
    return np.clip(rng.lognormal(3.2, 0.6, count), 1, 256).astype(np.int64)


def text_lengths(rng: np.random.Generator, count: int) -> Lengths:
    return np.clip(rng.lognormal(5.0, 0.8, count), 1, 2048).astype(np.int64)


@functools.cache
def draw_lengths(distribution: str, rows: int) -> Lengths:
    """Shuffled lengths that sum to `rows`. A number names geometric lengths with that mean."""
    rng = np.random.default_rng(0)
    draws: dict[str, Callable[[int], Lengths]] = {
        "short": lambda count: rng.geometric(1 / 9, count) - 1,
        "text": lambda count: text_lengths(rng, count),
        "sentence": lambda count: sentence_lengths(rng, count),
        "long": lambda count: np.clip(rng.lognormal(7.5, 0.8, count), 1, 16384).astype(np.int64),
        "skewed": lambda count: np.minimum(rng.zipf(1.7, count) - 1, max(rows // 100, 1)),
    }
    if distribution.isdecimal():
        draws[distribution] = lambda count: rng.geometric(1 / (int(distribution) + 1), count) - 1
    parts = [np.array([rows // 4] if distribution == "skewed" else [], np.int64)]
    left = rows - int(parts[0].sum())
    while left > 0:
        ends = np.cumsum(draws[distribution](2**16))
        ends = np.minimum(ends[: np.searchsorted(ends, left) + 1], left)
        parts.append(np.diff(ends, prepend=0))
        left -= int(ends[-1])
    return rng.permutation(np.concatenate(parts))


@functools.cache
def normal_values(count: int) -> NDArray[np.float32]:
    return np.random.default_rng(1).standard_normal(count, np.float32)


@functools.cache
def _placed_values(library: str, machine: Machine) -> Any:
    return place(library, normal_values(machine.elements), machine)


class Batch:
    """One cell's input. All batches share their values, and differ in how these are cut."""

    def __init__(
        self, machine: Machine, distribution: str, width: int, share: int = 1, kind: str = ""
    ) -> None:
        """It has one in `share` of the machine's elements.

        `kind` begins its name. "misaligned" and "transposed" also say how its values lie.
        """
        self.machine, self.width, self._kind = machine, width, kind
        self._skipped = int(kind == "misaligned")
        self.rows = (machine.elements // share - self._skipped) // width
        self.trailing = () if width == 1 else (width,)
        self.name = f"{kind} {distribution} {width}".strip()
        self.lengths = draw_lengths(distribution, self.rows)
        self.offsets = np.concatenate([[0], np.cumsum(self.lengths)])
        self.count, self.max_length = len(self.lengths), int(self.lengths.max())
        self.row_bytes = 4 * width
        self.bytes = self.rows * self.row_bytes + self.offsets.nbytes
        self.padded_elements = self.count * self.max_length * width
        self._placed: dict[tuple[str, str], Any] = {}

    @functools.cached_property
    def ids(self) -> NDArray[np.int32]:
        return np.repeat(np.arange(self.count, dtype=np.int32), self.lengths)

    @functools.cached_property
    def ragged(self) -> sr.Ragged:
        return sr.Ragged.from_lengths(self.values("serrate"), self.placed("serrate", "lengths"))

    def values(self, library: str) -> Any:
        end = self._skipped + self.rows * self.width
        elements = _placed_values(library, self.machine)[self._skipped : end]
        if self._kind == "transposed":
            return elements.reshape((self.width, self.rows)).T
        return elements.reshape((self.rows, *self.trailing))

    def placed(self, library: str, attribute: str) -> Any:
        """`lengths`, `offsets` or `ids`, as an array of that library."""
        if (library, attribute) not in self._placed:
            array = place(library, getattr(self, attribute), self.machine)
            self._placed[library, attribute] = array
        return self._placed[library, attribute]

    def segment(self, index: int) -> NDArray[np.float64]:
        rows: NDArray[np.float32] = self.values("numpy")
        return rows[self.offsets[index] : self.offsets[index + 1]].astype(np.float64)

    def windows(self) -> list[range]:
        """The segments that results are checked on: the first, middle, last and longest."""
        size, longest = min(32, (self.count + 1) // 2), int(self.lengths.argmax())
        starts = (0, self.count // 2, self.count - size)
        return [*(range(start, start + size) for start in starts), range(longest, longest + 1)]


_batch = functools.cache(Batch)


def batches(bench: Bench, distributions: Sequence[str] = DISTRIBUTIONS) -> Iterator[Batch]:
    for distribution in distributions:
        for width in WIDTHS:
            if bench.wants(f"{distribution} {width}"):
                yield _batch(bench.machine, distribution, width)
