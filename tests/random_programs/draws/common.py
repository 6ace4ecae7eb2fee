"""The register of draws, and the arguments that ops of many kinds take."""

import numpy as np

DRAWS = []
ARITHMETIC = ["add", "subtract", "multiply", "divide", "maximum"]
NOT_SCALAR, MATRICES = range(1, 9), range(2, 9)
SIDES = ["'left'", "'right'"]


def draw(weight, least_depth=1):
    """Registers a draw, which is then chosen in proportion to its weight."""
    return lambda function: DRAWS.append((function, weight, least_depth))


def with_size(form, axis, size):
    axis %= len(form)
    return (*form[:axis], size, *form[axis + 1 :])


def with_lengths(form, axis, lengths):
    """The ragged axes after it repeat or drop their lengths to fit."""
    form = list(with_size(form, axis, lengths))
    for inner in range(axis + 1, len(form)):
        if np.ndim(form[inner]) == 1:
            form[inner] = np.resize(form[inner], int(np.sum(form[inner - 1])))
    return tuple(form)


def with_ones(form, first, end):
    return (*form[:first], *[1] * (end - first), *form[end:])


def some_level(d, x):
    """One of the ragged axes."""
    return d.between(1, x.depth) if x.depth > 1 else 1


def some_run(d, x):
    """Axes up to the innermost ragged one, and perhaps trailing ones."""
    first = some_level(d, x) if d.chance(0.9) else 0
    return tuple(axis for axis in range(first, x.ndim) if axis <= x.depth or d.chance(0.25))


def some_axis(d, x):
    """Most often the innermost ragged one."""
    axis = x.depth if x.is_ragged and d.chance(0.6) else d.between(x.depth, x.ndim - 1)
    return axis - x.ndim if d.chance(0.3) else axis


def some_axes(d, x):
    if x.depth > 1 and d.chance(0.4):
        return some_run(d, x)
    if x.ndim and d.chance(0.7):
        return some_axis(d, x)
    return None if d.chance(0.3) else tuple(axis for axis in range(x.ndim) if d.chance(0.55))


def stretching(d, x, dtype=None, **options):
    """A new input that broadcasts to `x`."""
    ones = [d.chance(0.3) for _ in range(x.ndim)]
    first = d.between(0, x.ndim) if d.chance(0.3) else 0
    for axis in range(1, x.depth + 1):
        ones[axis] = ones[axis] or ones[axis - 1] or first > 0

    def change(form):
        return tuple(1 if one else size for one, size in zip(ones, form, strict=True))[first:]

    return d.like(x, change, dtype, **options)


def some_mask(d, x):
    if d.chance(0.4):
        return d.step(f"{x if d.chance(0.7) else d.pick()} > 0.25", "greater")
    if x.is_ragged and d.chance(0.3):
        level = some_level(d, x)
        return d.like(x, lambda form: form[: level + 1], "bool")
    return stretching(d, x, "bool")
