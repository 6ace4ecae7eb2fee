"""The sizes and values of a program's inputs, and their way to a device and back."""

from typing import NamedTuple

import numpy as np
from support import DTYPES, FLOATS, INF, LAYOUTS, NAN, tensor, view

import serrate as sr

from .oracle.arrays import Array, limit, rounded

ALL_LAYOUTS = (*LAYOUTS, "broadcast")
_DTYPE_NAMES = {getattr(sr, name): name for name in DTYPES}


def _some(rng, choices, most):
    return [rng.choice(choices) for _ in range(rng.randint(1, most))]


def _among_short(rng, length):
    lengths = [length, *_some(rng, range(4), 3)]
    rng.shuffle(lengths)
    return lengths


# How often each is drawn. The engines change schedule at 32 and 2,048 rows.
DISTRIBUTIONS = {
    "no segments": (4, lambda rng: []),
    "all empty": (4, lambda rng: _some(rng, [0], 3)),
    "one segment": (6, lambda rng: [rng.randint(1, 9)]),
    "short": (45, lambda rng: _some(rng, range(7), 5)),
    "none empty": (20, lambda rng: _some(rng, range(1, 12), 4)),
    "many": (2, lambda rng: _some(rng, range(5), 70)),
    "near 32": (15, lambda rng: _some(rng, [0, 1, 15, 16, 17, 31, 32, 33, 64, 65], 4)),
    "near 2,048": (2, lambda rng: _among_short(rng, rng.randint(2047, 2049))),
    "skewed": (2, lambda rng: _among_short(rng, rng.choice([257, 700, 4099, 8200]))),
}


def _cut(rng, count):
    cuts = sorted(rng.randint(0, count) for _ in range(rng.randint(1, 4)))
    return np.diff([0, *cuts, count]).tolist()


# Ways to divide that many segments among those of the ragged axis before theirs.
_DIVISIONS = (*[_cut] * 5, lambda rng, count: [count], lambda rng, count: [1] * count)


class Sizes(NamedTuple):
    distribution: str
    lengths: list  # Of the innermost ragged axis.
    width: int
    other: int  # A second dense size.
    outer: tuple = ()  # The lengths of the other ragged axes, outermost first.

    @property
    def batch(self):
        """The form of a batch with no trailing axes."""
        levels = *self.outer, self.lengths
        return len(levels[0]), *levels


def equal_by_chance(size, depth):
    *outer, lengths = ([size] * size ** (level + 1) for level in range(depth))
    return Sizes("equal by chance", lengths, size, size, tuple(outer))


def draw_sizes(rng, depth):
    weights = [weight for weight, _ in DISTRIBUTIONS.values()]
    (name,) = rng.choices(list(DISTRIBUTIONS), weights)
    levels = [DISTRIBUTIONS[name][1](rng)]
    for _ in range(depth - 1):
        levels.insert(0, rng.choice(_DIVISIONS)(rng, len(levels[0])))
    *outer, lengths = levels
    if sum(lengths) > 250:
        return Sizes(name, lengths, rng.choice([1, 2, 3, 4]), rng.choice([1, 2]), tuple(outer))
    widths = rng.choice([[1, 2, 3, 4]] * 15 + [[7, 8, 16, 24]] * 4 + [[0, 33, 100, 128]])
    return Sizes(name, lengths, rng.choice(widths), rng.choice([1, 2, 2, 3, 4, 5]), tuple(outer))


def _floats(rng, shape, kind):
    if kind == "ties":
        return rng.integers(-4, 5, shape) / 2
    if kind == "positive":
        return rng.uniform(0.2, 1.2, shape)
    data = rng.standard_normal(shape)
    if kind == "wide":
        return data * 10 ** rng.uniform(-4, 4, shape)
    if kind == "special":
        special = rng.choice([NAN, INF, -INF, -INF, 0.0, -0.0], shape)
        return np.where(rng.random(shape) < min(0.2, 4 / max(np.size(data), 1)), special, data)
    return data


def _integers(rng, shape, dtype, kind, bounds):
    if dtype == "bool":
        return rng.random(shape) < (0.9 if kind == "positive" else 0.5)
    limits = np.iinfo(dtype)
    if bounds is None and kind in ("wide", "special"):
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    low, high = bounds or (kind == "positive" or -5, 6)
    low = np.maximum(low, max(limits.min, -(2**62)))
    return rng.integers(low, np.clip(high, low + 1, min(limits.max, 2**62)), shape)


def draw_array(rng, form, dtype, kind, bounds=None, repeated_axis=None):
    """`bounds` is a range for integers. The data is constant along `repeated_axis`, if any."""
    levels = tuple(np.array(size, np.int64) for size in form if np.ndim(size) == 1)
    shape = (int(levels[-1].sum()), *form[len(levels) + 1 :]) if levels else tuple(form)
    limit(*shape)
    if dtype in FLOATS:
        data = rounded(_floats(rng, shape, kind), dtype)
    else:
        data = _integers(rng, shape, dtype, kind, bounds)
    if repeated_axis is not None and shape:
        data = np.broadcast_to(_first_along(data, repeated_axis), shape)
    return Array(data, dtype, levels)


def _first_along(data, axis):
    return data[*[slice(None)] * (axis % data.ndim), :1]


def to_device(x, device, layout="contiguous", repeated_axis=None):
    if x.data.ndim == 0:
        values = tensor(x.data, device, x.dtype)
    elif layout == "broadcast":
        first = tensor(_first_along(x.data, repeated_axis), device, x.dtype)
        values = sr.broadcast_to(first, x.data.shape)
    else:
        values = view(np.ascontiguousarray(x.data), layout, device, x.dtype)
    for lengths in reversed(x.levels):
        values = sr.Ragged.from_lengths(values, lengths.tolist())
    return values


def to_host(x):
    levels = []
    while isinstance(x, sr.Ragged):
        levels.append(x.lengths.numpy().copy())
        x = x.values
    return Array(x.numpy().copy(), _DTYPE_NAMES[x.dtype], tuple(levels))
