"""Seeded random programs: fusing one must not change what its ops give one at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import serrate as sr

UNARY = [sr.tanh, sr.abs, sr.negative, lambda x: x * 0.5, lambda x: x[..., None], sr.triu]
BINARY = [sr.add, sr.subtract, sr.maximum, lambda a, b: sr.where(a > 0.123, a, b)]
REDUCTIONS = [sr.sum, sr.mean, sr.max, sr.var, sr.logsumexp]


def draw_step(rng, pool):
    """A function from the values so far to one more. It may not fit their shapes."""
    a = len(pool) - 1 - min(rng.geometric(0.5) - 1, len(pool) - 1)
    b = rng.integers(len(pool))
    axes = tuple(axis for axis in range(pool[a].ndim) if rng.random() < 0.4)
    axes = (1,) if pool[a].ndim > 1 and rng.random() < 0.5 else axes
    unary, binary, reduce = (each[rng.integers(len(each))] for each in (UNARY, BINARY, REDUCTIONS))
    keepdims = rng.random() < 0.6
    choices = [
        lambda v: unary(v[a]),
        lambda v: binary(v[a], v[b]),
        lambda v: binary(v[b], v[a]),
        lambda v: binary(v[a], v[b]),
        lambda v: reduce(v[a], axis=axes, keepdims=keepdims, empty=0.25),
        lambda v: reduce(v[a], axis=axes, keepdims=keepdims, empty=0.25, where=v[b] > 0.321),
        lambda v: sr.softmax(v[a], axis=axes),
        lambda v: v[a][:, None],
        lambda v: v[a][1:],
        lambda v: v[a].with_values(v[a].values + 1),
        lambda v: v[a].to_padded(0.5),
        lambda v: sr.positions(v[a]).astype(sr.float64),
    ]
    return choices[rng.integers(len(choices))]


def draw_inputs(rng, device, lengths, width):
    count, total = len(lengths), sum(lengths)

    def dense(*shape):
        return sr.asarray(rng.normal(size=shape), device=device)

    batches = [dense(total, width), dense(width, total).T, dense(total)]
    return [
        dense(width),
        dense(count, 1, width),
        dense(count, width),
        dense(count, 4, width),
        *(sr.Ragged.from_lengths(values, lengths) for values in batches),
    ]


def assert_same(fused, eager):
    assert (type(fused), fused.shape) == (type(eager), eager.shape)
    if isinstance(eager, sr.Ragged):
        assert fused.segments == eager.segments
        fused, eager = fused.values, eager.values
    assert_allclose(fused.numpy(), eager.numpy(), rtol=1e-10, atol=1e-10)


def check_program(seed, device):
    rng = np.random.default_rng(seed)
    first = draw_inputs(rng, device, [3, 3, 3], 3)  # Equal sizes, which later prove to be chance.
    pool, program = list(first), []
    while len(program) < 10:
        step = draw_step(rng, pool)
        try:
            pool.append(step(pool))
        except (ValueError, IndexError, TypeError, AttributeError):
            continue
        program.append(step)
    kept = [-1, *rng.integers(-len(program), 0, 2)]

    def run(values, kept=kept):
        values = list(values)
        for step in program:
            values.append(step(values))
        return [values[index] for index in kept]

    fused = sr.fuse(run)
    unpruned = sr.fuse(lambda values: run(values, range(-len(program), 0)))
    unpruned(first)
    later = [([5, 0, 2], 3), ([1, 40], 2), ([2, 1, 0, 4], 4), ([2], 3), ([0, 0], 2)]
    for inputs in (first, *(draw_inputs(rng, device, *sizes) for sizes in later)):
        try:
            expected = run(inputs)
        except ValueError:
            with pytest.raises(ValueError):
                unpruned(inputs)
        else:
            for actual, eager in zip(fused(inputs), expected, strict=True):
                assert_same(actual, eager)


def test_fused_programs_agree_with_their_steps(device):
    # On a GPU every program costs dozens of compilations, and the fuser is the same.
    for seed in range(400 if device == sr.cpu() else 2):
        check_program(seed, device)
