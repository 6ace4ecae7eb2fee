"""A quick set of the seeded random programs, and checks that they cover every op and have teeth."""

import inspect
import os
from pathlib import Path

import pytest
from random_programs.check import Failure, check_seed
from random_programs.draws import draw_program
from random_programs.inputs import ALL_LAYOUTS, DISTRIBUTIONS
from random_programs.program import Input
from support import DTYPES, run_python

import serrate as sr

NOT_OPS = {
    *("cpu", "cuda", "opencl", "device", "devices", "best_device", "frameworks", "cpu_isa"),
    *("synchronize", "empty_cache", "stats", "reset_peak", "stream", "register_plugin"),
    *("set_num_threads", "get_num_threads", "from_dlpack"),
    *("can_cast", "finfo", "iinfo", "isdtype", "result_type", "broadcast_shapes"),
    *("fuse", "pipeline", "trace", "producer", "grad", "value_and_grad", "vjp"),
    "imag",  # It refuses every dtype, since none is complex.
}


def test_programs_agree_with_the_oracle(device):
    # Elsewhere every program costs dozens of compilations.
    count, devices = (250, ["cpu"]) if device == sr.cpu() else (1, ["cpu", device])
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")]))
    options = [f"--count={count}", *(f"--device={each}" for each in devices)]
    done = run_python("-m", "random_programs", *options, PYTHONPATH=path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"programs: {count}" in done.stdout


def test_every_op_dtype_layout_and_distribution_is_drawn():
    programs = [draw_program(seed) for seed in range(1200)]
    ops = {op for program in programs for step in program.steps for op in step.ops}
    public = {name: getattr(sr, name) for name in dir(sr) if not name.startswith("_")}
    functions = {name for name, x in public.items() if callable(x) and not inspect.isclass(x)}
    assert functions - ops == NOT_OPS
    inputs = [line for program in programs for line in program.lines if isinstance(line, Input)]
    assert {each.dtype for each in inputs} == set(DTYPES)
    assert {each.layout for each in inputs} == set(ALL_LAYOUTS)
    assert {program.rounds[1].distribution for program in programs} == set(DISTRIBUTIONS)
