"""The sizes, layouts and dtypes that each op is tried in, and its operands in each library."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import serrate as sr
from bench.libraries import load

BOOL = ("bool",)
INTEGERS = ("uint8", "int64")
FLOATS = ("float32", "float16", "float64")
NUMBERS = FLOATS + INTEGERS
DTYPES = NUMBERS + BOOL
LAYOUTS = ("contiguous", "transposed", "sliced", "narrow")
SMALL = 256
SEGMENT_LENGTH = 16  # On average.


@dataclass(frozen=True)
class Case:
    """A matrix. It is square unless it is `narrow`; a `sliced` one is half of each stored row."""

    elements: int
    layout: str
    dtype: str

    @property
    def shape(self) -> tuple[int, int]:
        columns = 4 if self.layout == "narrow" else math.isqrt(self.elements) // 4 * 4
        return self.elements // columns, columns


@dataclass(frozen=True)
class Runs:
    """What a peer has in place of a `Segments`. It is not charged for making any of it."""

    lengths: Any
    starts: Any
    ids: Any  # The segment of each row.
    present: Any  # Which places of the padded batch hold a row.


class Operands:
    """The operands of one case, by name. Each is drawn once, and is the same in every library."""

    def __init__(self, case: Case, device: str) -> None:
        self.case, self.device = case, device
        self._drawn: dict[str, Any] = {}
        self._placed: dict[tuple[str, str], Any] = {}

    def get(self, name: str, library: str) -> Any:
        if name == "like":  # The keywords of a function that creates an array.
            device = "cpu" if library == "numpy" else self.device
            return {"dtype": getattr(load(library), self.case.dtype), "device": device}
        if name == "shape":
            return self.case.shape
        if (name, library) not in self._placed:
            if name not in self._drawn:
                self._drawn[name] = _draw(name, self.case)
            place = self._segments if name.endswith("segments") else self._laid_out
            self._placed[name, library] = place(self._drawn[name], library)
        return self._placed[name, library]

    def _segments(self, lengths: NDArray[Any], library: str) -> Any:
        if library == "serrate":
            return sr.Segments.from_lengths(self._copy(lengths, library))
        starts, ids = np.cumsum(lengths) - lengths, np.repeat(np.arange(len(lengths)), lengths)
        present = np.arange(lengths.max()) < lengths[:, None]
        return Runs(*(self._copy(each, library) for each in (lengths, starts, ids, present)))

    def _laid_out(self, array: NDArray[Any], library: str) -> Any:
        if array.ndim == 2 and self.case.layout == "transposed":
            return self._copy(array.T, library).T
        if array.ndim == 2 and self.case.layout == "sliced":
            return self._copy(np.hstack([array, array]), library)[:, : array.shape[1]]
        return self._copy(array, library)

    def _copy(self, array: NDArray[Any], library: str) -> Any:
        array = array.copy(order="C")
        if library == "torch":
            return load("torch").from_numpy(array).to(self.device)
        return sr.asarray(array, device=self.device) if library == "serrate" else array


_Draw = Callable[[np.random.Generator, Case], NDArray[Any]]


def _draw(name: str, case: Case) -> NDArray[Any]:
    return _DRAWS[name](np.random.default_rng(list(name.encode())), case)


def _values(floats: tuple[float, float], integers: tuple[int, int]) -> _Draw:
    def draw(random: np.random.Generator, case: Case) -> NDArray[Any]:
        if case.dtype in FLOATS:
            low, high = floats
            return (random.random(case.shape, np.float32) * (high - low) + low).astype(case.dtype)
        if case.dtype in BOOL:
            return random.integers(0, 2, case.shape, np.bool_)
        high = min(integers[1], np.iinfo(case.dtype).max)
        return random.integers(integers[0], high, case.shape, np.dtype(case.dtype))

    return draw


def _lengths(random: np.random.Generator, case: Case) -> NDArray[Any]:
    rows = case.shape[0]
    cuts = np.sort(random.integers(0, rows, max(rows // SEGMENT_LENGTH, 2) - 1))
    return np.diff(cuts, prepend=0, append=rows)


def _nonempty_lengths(random: np.random.Generator, rows: int) -> NDArray[Any]:
    """`reduceat` is wrong for an empty segment."""
    cuts = np.unique(random.integers(1, rows, max(rows // SEGMENT_LENGTH, 2) - 1))
    return np.diff(cuts, prepend=0, append=rows)


_plain = _values((0.1, 0.9), (1, 100))  # In the domain of nearly every function.
_keys = _values((-100, 100), (0, 2**20))
_DRAWS: dict[str, _Draw] = {
    "x": _plain,
    "y": _plain,
    "target": _plain,  # The only one that is written.
    "over_one": _values((1.5, 3), (1, 4)),
    "near_one": _values((0.999, 1.001), (1, 2)),
    "zeros": lambda random, case: np.zeros(case.shape, case.dtype),
    "ones": lambda random, case: np.ones(case.shape, case.dtype),
    "keys": _keys,
    "sorted": lambda random, case: np.sort(_keys(random, case).ravel()[:1000]),
    "row": lambda random, case: _plain(random, case)[0],
    "column": lambda random, case: _plain(random, case)[:, 0],
    "weights": lambda random, case: np.resize(_plain(random, case), (case.shape[1], 16)),
    "mask": lambda random, case: random.integers(0, 2, case.shape, np.bool_),
    "row_ids": lambda random, case: random.permutation(case.shape[0]),
    "column_ids": lambda random, case: random.permutation(case.shape[1]),
    "ids": lambda random, case: random.integers(0, case.shape[1], case.shape),
    "lengths": _lengths,
    "segments": lambda random, case: _nonempty_lengths(random, case.shape[0]),
    "outer_segments": lambda random, case: _nonempty_lengths(random, len(_draw("segments", case))),
    "flat_segments": lambda random, case: _nonempty_lengths(random, math.prod(case.shape)),
}
