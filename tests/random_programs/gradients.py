"""Checks a program's gradient: eager, as fuse of grad, and as grad of fuse."""

import numpy as np

import serrate as sr

from . import slopes
from .compare import Mismatch, assert_form, check_stable, same_bits, variants
from .inputs import to_device, to_host
from .oracle.arrays import rounded
from .program import function_of


def _weighted_sum(outputs, weights):
    pairs = zip(outputs, weights, strict=True)
    return sum(sr.sum(output * weight) for output, weight in pairs)


class Gradients:
    """Of a weighted sum of the float outputs. It keeps its traces from one round to the next."""

    def __init__(self, program, values, device, counts):
        self._device, self._counts = device, counts
        self._outputs = [name for name in program.outputs if values[name].is_float]
        self._steps = program.leading_to(self._outputs)
        used = {name for step in self._steps for name in step.operands}
        self._inputs = sorted(name for name in used if name[0] == "x" and values[name].is_float)
        self._moving = slopes.moving_steps(self._steps, values, self._inputs)
        forward = function_of(self._steps, self._outputs, device)

        def loss_through(function):
            return lambda floats, rest, weights: _weighted_sum(function(floats | rest), weights)

        self._modes = {
            "grad": sr.grad(loss_through(forward)),
            "fuse of grad": sr.fuse(sr.grad(loss_through(forward))),
            "grad of fuse": sr.grad(loss_through(sr.fuse(forward))),
        }

    def _adjoints(self, inputs, values, weights):
        """The gradient at every step's result, found by adding zeros to each."""

        def loss(zeros):
            run = dict(inputs)
            for step in self._steps:
                y = step.run(run, self._device)
                run[step.name] = y + zeros[step.name] if step.name in zeros else y
            return _weighted_sum([run[name] for name in self._outputs], weights)

        moved = {step.name: values[step.name] for step in self._moving}
        zeros = {name: x.holding(np.full(x.data.shape, -0.0)) for name, x in moved.items()}
        found = sr.grad(loss)({name: to_device(x, self._device) for name, x in zeros.items()})
        return {name: to_host(x) for name, x in found.items()}

    def check(self, inputs, values, rng):
        if not self._moving:
            return
        weights = {}
        for name in self._outputs:
            y = values[name]
            data = np.where(np.isfinite(y.data), rng.standard_normal(y.data.shape), 0)
            weights[name] = y.holding(rounded(data, y.dtype))
        placed = [to_device(x, self._device) for x in weights.values()]
        floats = {name: inputs[name] for name in self._inputs}
        rest = {name: x for name, x in inputs.items() if name not in floats}
        adjoints, checked = self._adjoints(inputs, values, placed), []
        for mode, function in self._modes.items():
            try:
                found = {name: to_host(x) for name, x in function(floats, rest, placed).items()}
            except (ValueError, IndexError):
                if mode != "grad":
                    check_stable(self._steps, values)
                raise
            self._counts[f"gradients: {mode}"] += 1
            for name in floats:
                assert_form(found[name], values[name], f"the {mode} for {name}")
            if not any(all(same_bits(found[n], other[n]) for n in found) for other in checked):
                self._check_slope(mode, found, values, weights, adjoints, rng)
                checked.append(found)

    def _check_slope(self, mode, gradient, values, weights, adjoints, rng):
        finite = {name: np.isfinite(x.data) for name, x in gradient.items()}
        if not all(x.all() for x in finite.values()) and slopes.is_tame(self._moving, values, rng):
            raise Mismatch(f"the {mode} is not finite, though every value and slope is")
        direction = {name: x * rng.standard_normal(x.shape) for name, x in finite.items()}
        actual = sum(np.sum(x.data * direction[n], where=finite[n]) for n, x in gradient.items())
        expected, *found = slopes.slope(self._moving, values, direction, weights)
        allowed, size = slopes.allowance(self._moving, values, *found, adjoints | gradient)
        if abs(actual - expected) > allowed and mode != "grad":  # Fusing may move the values.
            for run in variants(self._steps, values, 64):
                other, *found = slopes.slope(self._moving, run, direction, weights)
                more, _ = slopes.allowance(self._moving, run, *found, adjoints | gradient)
                allowed = max(allowed, 2 * abs(other - expected) + more)
        if abs(actual - expected) > allowed:
            raise Mismatch(
                f"the {mode} has the slope {actual}, not {expected} within {allowed:.3g}"
            )
        if mode == "grad":
            share = allowed / size if size else None
            grade = "zero" if share is None else "to 0.1%" if share < 1e-3 else "to 10%"
            self._counts[f"slopes: {grade if share is None or share < 0.1 else 'undecided'}"] += 1
