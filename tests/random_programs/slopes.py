"""The oracle for gradients: a program's slope along a direction, by central differences.

Each step is differenced at the values that serrate gave its operands, so both take the same
branches. At a kink the two one-sided slopes differ, and that difference is allowed.
"""

import dataclasses

import numpy as np
from support import EPSILON, INF

from .oracle.arrays import LARGEST, SMALLEST, accumulator, magnitude

_DISTANCE = 1e-6
_NOISE = 8 * EPSILON["float64"]


def _largest(arrays):
    return max((magnitude(each).max(initial=0) for each in arrays), default=0)


def _difference(step, values, tangents):
    """The tangent of the step's result, how far off it may be, and the stride that was taken."""
    moving = [name for name in step.operands if name in tangents]
    speed = _largest(tangents[name] for name in moving) or 1
    stride = _DISTANCE / speed

    def at(distance):
        moved = dict(values)
        for name in moving:
            x = values[name]
            data = np.where(tangents[name] == 0, x.data, x.data + distance * tangents[name])
            moved[name] = dataclasses.replace(x, data=data, anchor=x.data)
        return step.expect(moved)

    middle = at(0)
    distances = stride, -stride, stride / 2
    ahead, behind, nearer = ((at(each).data - middle.data) / each for each in distances)
    # At an inflection, such as rms_norm has at 0, both sides err alike. Half the stride shows it.
    doubt = np.maximum(np.abs(ahead - behind), 2 * np.abs(ahead - nearer))
    jumps = np.abs(ahead) * stride > 0.1 * np.maximum(np.abs(middle.data), 1)
    doubt = np.where(jumps | (doubt > 1e3 * speed), INF, doubt)  # Or it is near a pole.
    error = 0 if middle.error is None else middle.error / EPSILON[accumulator(middle.dtype)]
    doubt = doubt + _NOISE * (np.abs(middle.data) + error) / stride
    known = np.isfinite(doubt)
    return np.where(known, (ahead + behind) / 2, 0), np.where(known, doubt, INF), stride


def moving_steps(steps, values, inputs):
    """Those that a gradient may flow through."""
    reached = set(inputs)
    for step in steps:
        if values[step.name].is_float and reached.intersection(step.operands):
            reached.add(step.name)
    return [step for step in steps if step.name in reached]


def slope(steps, values, direction, weights):
    """Of the outputs' weighted sum. Also, for each value, its tangent and the doubt about that."""
    tangents, doubts = dict(direction), dict.fromkeys(direction, 0)
    for step in steps:
        tangents[step.name], doubts[step.name], stride = _difference(step, values, tangents)
        for name in set(step.operands) & set(tangents):
            doubts[name] = doubts[name] + _NOISE * magnitude(values[name].data) / stride
    total = sum(np.sum(weights[name].data * tangents[name]) for name in weights if name in tangents)
    return total, tangents, doubts


def allowance(steps, values, tangents, doubts, adjoints):
    """How far a gradient's slope may be from the oracle's, and the size of the terms in both.

    An error in one value's tangent counts as much as the gradient at that value, its adjoint.
    """
    allowed = size = 0
    by_name = {step.name: step for step in steps}
    for name, tangent in tangents.items():
        dtype, adjoint, speed = values[name].dtype, magnitude(adjoints[name].data), np.abs(tangent)
        size += np.sum(adjoint * speed)
        if name in by_name:  # Terms may cancel within a step, where they leave no trace.
            operands = [each for each in by_name[name].operands if each in tangents]
            hidden = _largest(tangents[each] for each in operands)
            if by_name[name].accumulates:
                hidden *= 1 + _largest(values[each].data for each in by_name[name].operands)
            speed = speed + hidden
        eps = 2 * EPSILON[dtype] + 32 * EPSILON[accumulator(dtype)]
        allowed += np.sum((eps * adjoint + SMALLEST[dtype]) * speed)
        allowed += np.sum(np.where(adjoint > 0, adjoint * doubts[name], 0))
    return allowed, size


def is_tame(steps, values, rng):
    """Whether every value and slope is finite, and so small that no gradient can overflow."""
    names = {name for step in steps for name in (step.name, *step.operands)}
    floats = {name: values[name] for name in names if values[name].is_float}
    if not all(np.isfinite(x.data).all() for x in floats.values()):
        return False
    growth = max((x.data.size for x in floats.values()), default=1)
    growth *= 1 + _largest(x.data for x in floats.values())
    for step in steps:
        moving = floats.keys() & step.operands
        direction = {name: rng.uniform(1, 2, floats[name].data.shape) for name in sorted(moving)}
        tangent, doubt, _ = _difference(step, values, direction)
        growth *= 1 + np.max(np.abs(tangent) + doubt, initial=0)
    return growth < min((LARGEST[x.dtype] for x in floats.values()), default=INF)
