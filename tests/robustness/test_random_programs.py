"""A quick set of the seeded random programs, and checks that they cover every op and have teeth."""

import functools
import inspect
import os

import pytest
from random_programs.check import Failure, check_seed
from random_programs.draws import draw_program
from random_programs.inputs import ALL_LAYOUTS, DISTRIBUTIONS
from random_programs.oracle import library
from random_programs.program import Input
from support import DTYPES, ROOT, is_sampled, run_python

import serrate as sr
from serrate._autograd.rules import RULES

NOT_OPS = {
    *("cpu", "cuda", "opencl", "device", "devices", "best_device", "frameworks", "cpu_isa"),
    *("synchronize", "empty_cache", "stats", "reset_peak", "stream", "register_plugin"),
    *("set_num_threads", "get_num_threads", "from_dlpack"),
    *("can_cast", "finfo", "iinfo", "isdtype", "result_type", "broadcast_shapes"),
    *("fuse", "pipeline", "trace", "producer", "grad", "value_and_grad", "vjp", "tree_map"),
    "imag",  # It refuses every dtype, since none is complex.
}

program_for = functools.cache(draw_program)


def test_programs_agree_with_the_oracle(device):
    # Elsewhere every program costs dozens of compilations.
    count = 266 if device == sr.cpu() else 1 if is_sampled(device) else 4
    devices = dict.fromkeys([sr.cpu(), device])
    path = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.getenv("PYTHONPATH")]))
    options = [f"--count={count}", *(f"--device={each}" for each in devices)]
    done = run_python("-m", "random_programs", *options, PYTHONPATH=path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"programs: {count}" in done.stdout


def test_every_op_dtype_layout_and_distribution_is_drawn():
    programs = [program_for(seed) for seed in range(1200)]
    programs += [program_for(seed, 2) for seed in range(30)]
    ops = {op for program in programs for step in program.steps for op in step.ops}
    public = {name: getattr(sr, name) for name in dir(sr) if not name.startswith("_")}
    functions = {name for name, x in public.items() if callable(x) and not inspect.isclass(x)}
    assert functions - ops == NOT_OPS
    inputs = [line for program in programs for line in program.lines if isinstance(line, Input)]
    assert {each.dtype for each in inputs} == set(DTYPES)
    assert {each.layout for each in inputs} == set(ALL_LAYOUTS)
    assert {program.rounds[1].distribution for program in programs} == set(DISTRIBUTIONS)


def only_when_traced(fault, op):
    return lambda *args, **options: (fault if sr._core._is_tracing() else op)(*args, **options)


def refuse(*args, **options):
    raise ValueError("refused")


def without(name):
    return lambda op: lambda *args, **options: op(*args, **{**options, name: None})


# Each makes a faulty op from the true one.
FAULTY_OPS = {
    "eight roundings off": ("tanh", lambda op: lambda x: op(x) * (1 + 2**-20)),
    "a wrong dtype": ("argsort", lambda op: lambda *a, **k: op(*a, **k).astype(sr.int32)),
    "a lost mask": ("softmax", without("where")),
    "a lost empty value": ("mean", without("empty")),
    "a lost NaN": ("maximum", lambda op: lambda a, b: sr.where(sr.greater(a, b), a, op(b, b))),
    "wrong lengths": ("slice_segments", lambda op: lambda r, start, stop: op(r, start)),
    "a refusal": ("segment_outer", lambda op: refuse),
    "other bits when fused": (
        "divide",
        lambda op: only_when_traced(lambda a, b: op(1, op(b, a)), op),
    ),
    "another sum when fused": ("sum", lambda op: only_when_traced(without("where")(op), op)),
}


def is_caught(name, depth=1):
    """By one of the first programs that use the op."""
    for seed in range(2000):
        if any(name in step.ops for step in program_for(seed, depth).steps):
            try:
                check_seed(seed, [sr.cpu()], gradients_every=1, depth=depth)
            except Failure:
                return True
    return False


@pytest.mark.parametrize("fault", FAULTY_OPS)
def test_a_faulty_op_is_caught(monkeypatch, fault):
    name, spoil = FAULTY_OPS[fault]
    monkeypatch.setattr(sr, name, spoil(getattr(sr, name)))
    assert is_caught(name)


def test_lengths_that_are_wrong_at_an_inner_level_are_caught(monkeypatch):
    def merge_axes(x, axis, op=sr.merge_axes):
        y = op(x, axis)
        if getattr(y, "ragged_axes", 0) < 2:
            return y
        return y.with_values(sr.Ragged(y.values.values, sr.flip(y.values.lengths)))

    monkeypatch.setattr(sr, "merge_axes", merge_axes)
    assert is_caught("merge_axes", depth=3)


def test_awkward_catches_a_fault_that_the_first_oracle_shares(monkeypatch):
    pytest.importorskip("awkward")
    for module in (sr, library):
        monkeypatch.setattr(module, "subtract", module.add)
    assert is_caught("subtract", depth=2)


@pytest.mark.parametrize("name", ["multiply", "var", "linear_scan", "matmul"])
@pytest.mark.parametrize("traced", [False, True], ids=["always", "when fused"])
def test_a_gradient_that_is_one_percent_off_is_caught(monkeypatch, name, traced):
    rule = RULES[name]

    def pull(*args):
        return rule.pull(*args) * 1.01

    spoiled = rule._replace(pull=only_when_traced(pull, rule.pull) if traced else pull)
    monkeypatch.setitem(RULES, name, spoiled)
    assert is_caught(name)
