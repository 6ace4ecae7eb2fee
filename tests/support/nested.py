"""Seeded nested batches, and comparing them level by level."""

import numpy as np
from numpy.testing import assert_allclose

import serrate as sr


def draw_lengths(rng, count, depth, longest=4, shortest=0):
    """The lengths of each ragged axis, outermost first."""
    levels = []
    for _ in range(depth):
        levels.append(rng.integers(shortest, longest + 1, count))
        count = int(levels[-1].sum())
    return levels


def nest(rows, levels, device):
    x = sr.asarray(rows, device=device)
    for lengths in reversed(levels):
        x = sr.Ragged.from_lengths(x, lengths)
    return x


def nest_lists(rows, levels):
    """The same in Python alone."""
    items = list(rows)
    for lengths in reversed(levels):
        ends = np.cumsum(lengths)
        items = [items[end - length : end] for end, length in zip(ends, lengths, strict=True)]
    return items


def taken_apart(x):
    levels = []
    while isinstance(x, sr.Ragged):
        levels.append(x.lengths.tolist())
        x = x.values
    return levels, x.numpy()


def assert_equal_batches(actual, expected, note="", tolerance=0):
    (levels, rows), (wanted_levels, wanted_rows) = taken_apart(actual), taken_apart(expected)
    assert levels == wanted_levels, note
    assert_allclose(rows, wanted_rows, tolerance, tolerance, err_msg=note, strict=True)
