"""Runs a program in every way, and raises Failure where two of them disagree."""

import collections
import contextlib
import textwrap
import traceback

import numpy as np

import serrate as sr

from . import second_oracle
from .compare import (
    Mismatch,
    Unstable,
    assert_expected,
    assert_same_bits,
    assert_within_rounding,
    check_stable,
    same_bits,
)
from .draws import draw_program
from .gradients import Gradients
from .inputs import to_device, to_host
from .oracle.arrays import HALVES, REFUSALS, TooLarge
from .program import Input, function_of, generator_for


class Failure(AssertionError):
    pass


def _assert_refuses(function, inputs, device, what):
    try:
        function(inputs)
        sr.synchronize(device)  # An id out of range may raise only now.
    except REFUSALS:
        return
    raise Mismatch(f"{what} accepts operands that do not fit")


def _may_differ(steps, values):
    """The values whose bits fusing may change."""
    names, unrounded = set(), set()
    for step in steps:
        y = values[step.name]
        operands = [values[name].data for name in step.operands]
        reads_sign_of_nan = {"signbit", "copysign"} & {*step.ops} and np.isnan(operands[-1]).any()
        if (step.accumulates and y.is_float) or reads_sign_of_nan:
            names.add(step.name)
        if (names | unrounded).intersection(step.operands):
            names.add(step.name)
        if y.dtype in HALVES and "astype" not in step.ops:
            unrounded.add(step.name)
    return names


class _Runner:
    """One program on one device."""

    def __init__(self, program, device, counts):
        self.program, self.device, self.counts = program, device, counts
        self.fused = sr.fuse(function_of(program.steps, program.outputs, device))
        self.first_inputs = self.gradients = None
        self.inputs, self.values = {}, {}

    def run_round(self, turn, with_gradients):
        """Whether the program fits that round's sizes."""
        self.inputs, self.values = {}, {}
        if not self._run_steps(turn):
            return False
        self.first_inputs = self.first_inputs or self.inputs
        with self.unless_unstable():
            self._run_fused()
        if with_gradients:
            self.gradients = self.gradients or Gradients(
                self.program, self.values, self.device, self.counts
            )
            with self.unless_unstable():
                rng = generator_for(self.program.seed, turn, len(self.program.lines))
                self.gradients.check(self.inputs, self.values, rng)
        for name, x in self.inputs.items():
            assert_same_bits(to_host(x), self.values[name], f"afterwards the input {name}")
        return True

    @contextlib.contextmanager
    def unless_unstable(self):
        try:
            yield
        except Unstable:
            self.counts["comparisons that rounding leaves undecided"] += 1

    def _run_steps(self, turn):
        """Checks each against the oracle, which gets serrate's values of the operands."""
        program, placed = self.program, {}
        for index, line in enumerate(program.lines):
            if isinstance(line, Input):
                rng = generator_for(program.seed, turn, index)
                x = self.values[line.name] = line.draw(rng, program.rounds[turn], self.values)
                placed[line.name] = to_device(x, self.device, line.layout, line.repeated_axis)
                self.inputs[line.name] = placed[line.name]
                self.counts.update([f"layouts: {line.layout}", f"dtypes: {line.dtype}"])
                continue
            try:
                expected = line.expect(self.values)
            except REFUSALS:
                self._check_refusal(line, placed)
                return False
            placed[line.name] = line.run(placed, self.device)
            self.values[line.name] = to_host(placed[line.name])
            assert_expected(self.values[line.name], expected, line.name)
            if second_oracle.agrees(line, self.values, expected):
                self.counts[f"beside Awkward: {line.ops[0]}"] += 1
            self.counts.update(["steps", *(f"ops: {op}" for op in set(line.ops))])
        return True

    def _check_refusal(self, step, placed):
        _assert_refuses(function_of([step], [], self.device), placed, self.device, step.name)
        self.counts["refusals"] += 1
        if self.first_inputs is None:
            return
        steps = self.program.steps[: self.program.steps.index(step) + 1]
        fused = sr.fuse(function_of(steps, [each.name for each in steps], self.device))
        fused({name: self.first_inputs[name] for name in self.inputs})
        with self.unless_unstable():
            try:
                _assert_refuses(fused, self.inputs, self.device, f"replayed, {step.name}")
            except Mismatch:
                check_stable(steps[:-1], self.values)
                raise

    def _run_fused(self):
        hits, may_differ = (
            self.fused.cache_info().hits,
            _may_differ(self.program.steps, self.values),
        )
        try:
            results = [to_host(x) for x in self.fused(self.inputs)]
        except REFUSALS:
            check_stable(self.program.steps, self.values)
            raise
        self.counts[
            "fused: replays" if self.fused.cache_info().hits > hits else "fused: traces"
        ] += 1
        for name, result in zip(self.program.outputs, results, strict=True):
            if name in may_differ:
                self.assert_close(name, result, "fused")
            else:
                assert_same_bits(result, self.values[name], f"fused, {name}")
                self.counts["fused: outputs that must have the same bits"] += 1

    def assert_close(self, name, result, how):
        if same_bits(result, self.values[name]):
            self.counts[f"{how}: outputs that need not have the same bits, but do"] += 1
            return
        steps = self.program.leading_to([name])
        assert_within_rounding(result, steps, self.values, f"{how}, {name}")
        self.counts[f"{how}: outputs that differ by rounding"] += 1


def _compare_engines(first, other):
    if all(same_bits(first.values[name], other.values[name]) for name in first.inputs):
        for name in first.program.outputs:
            with first.unless_unstable():
                first.assert_close(name, other.values[name], f"{other.device} and {first.device}")


def check_seed(seed, devices, counts=None, gradients_every=3, depth=1):
    """Gradients double the time, so only some seeds check them. `counts` gains what ran."""
    counts = collections.Counter() if counts is None else counts
    program = draw_program(seed, depth)
    runners = [_Runner(program, device, counts) for device in devices]
    counts.update(["programs", f"depths: {depth}"])
    for turn, sizes in enumerate(program.rounds):
        try:
            with np.errstate(all="ignore"):
                finished = []
                for runner in runners:
                    finished += [runner] * runner.run_round(turn, seed % gradients_every == 0)
                for runner in finished[1:]:
                    _compare_engines(finished[0], runner)
            counts[f"lengths: {sizes.distribution}"] += 1
        except TooLarge:
            counts["rounds cut short for their size"] += 1
        except Exception as error:
            problem = str(error) if isinstance(error, Mismatch) else traceback.format_exc(-3)
            details = f"{problem.strip()}\nround {turn}: {sizes}\n{program.listing(runner.values)}"
            details = textwrap.indent(details, "    ")
            raise Failure(
                f"seed {seed} at depth {depth} fails on {runner.device}:\n{details}"
            ) from error
