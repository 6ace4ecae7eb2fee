"""A program: its lines, and how they run on serrate or on the oracle."""

import dataclasses
import functools
import re
from collections.abc import Callable

import numpy as np
from support import INF, NAN

import serrate as sr

from .inputs import Sizes, draw_array
from .oracle import library


@dataclasses.dataclass
class Input:
    """Its form and bounds follow from the sizes and the values so far, so it fits any sizes."""

    name: str
    form: Callable
    dtype: str
    kind: str
    bounds: Callable | None
    layout: str
    repeated_axis: int | None

    def draw(self, rng, sizes, values):
        form, bounds = self.form(sizes, values), self.bounds and self.bounds(values)
        return draw_array(rng, form, self.dtype, self.kind, bounds, self.repeated_axis)

    def __str__(self):
        return f"{self.name} = input({self.kind}, {self.layout})"


@dataclasses.dataclass
class Step:
    name: str
    source: str
    ops: list
    accumulates: bool  # Whether it may add or multiply its terms in any order.

    @functools.cached_property
    def operands(self):
        return list(dict.fromkeys(re.findall(r"\b[vx]\d+\b", self.source)))

    @functools.cached_property
    def _code(self):
        return compile(self.source, str(self), "eval")

    def run(self, values, device):
        return eval(self._code, {"sr": sr, "device": device, "inf": INF, "nan": NAN}, values)

    def expect(self, values):
        return eval(self._code, {"sr": library, "device": None, "inf": INF, "nan": NAN}, values)

    def __str__(self):
        return f"{self.name} = {self.source}"


@dataclasses.dataclass
class Program:
    seed: int
    lines: list
    outputs: list
    rounds: list[Sizes]  # It is drawn and traced on the first, and replayed on the others.

    @functools.cached_property
    def steps(self):
        return [line for line in self.lines if isinstance(line, Step)]

    def leading_to(self, names):
        """The steps that these values depend on."""
        needed = set(names)
        for step in reversed(self.steps):
            if step.name in needed:
                needed.update(step.operands)
        return [step for step in self.steps if step.name in needed]

    def listing(self, values):
        notes = {name: f"  # {x.dtype} {x.shape}" for name, x in values.items()}
        lines = [f"{line}{notes.get(line.name, '')}" for line in self.lines]
        return "\n".join([*lines, f"return {', '.join(self.outputs)}"])


def generator_for(seed, turn, line):
    return np.random.default_rng((seed, turn, line))


def function_of(steps, outputs, device):
    """From a dict of inputs to a list of outputs."""

    def run(inputs):
        values = dict(inputs)
        for step in steps:
            values[step.name] = step.run(values, device)
        return [values[name] for name in outputs]

    return run
