"""The attention rows. A cell is named by its lengths, its heads x their width, and its passes.

`both` is the forward pass, then the backward pass from a given cotangent. 8x128 is causal.
"""

import functools
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import serrate as sr
from bench.attention_inputs import Heads, Job, Results, Score
from bench.attention_peers import EFFICIENT, FLASH, FLEX, attention_peers
from bench.machine import Cuda, Machine
from bench.memory import serrate_peak
from bench.report import NEAR_CUDA, Row, Target
from bench.timing import SERRATE, Bench, Call, Cell, Result, Way, ratio

LENGTHS = ("short", "sentence", "text", "long")
ENCODER, DECODER = Heads("bfloat16", 12, 64), Heads("bfloat16", 8, 128, causal=True)
GPU_FLOAT32, CPU_FLOAT32 = Heads("float32", 12, 32), Heads("float32", 12, 64)
TOLERANCES = {"float32": 1e-4, "bfloat16": 2e-2}
PLAIN = "plain"
CAP = 30.0
REACH = 64  # To each side, which ModernBERT calls a window of 128.

SCORES = {
    "cap": Score(
        lambda s, h, i, j: CAP * sr.tanh(s / CAP),
        lambda s, h, i, j: (CAP * np.tanh(s / CAP), np.cosh(s / CAP) ** -2),
    ),
    "alibi": Score(
        lambda s, h, i, j: s - 2.0 ** ((h + 1) * (-8 / ENCODER.number)) * sr.abs(i - j),
        lambda s, h, i, j: (s - 2.0 ** ((h + 1) * (-8 / ENCODER.number)) * np.abs(i - j), 1.0),
    ),
}


def _jobs(
    bench: Bench, shapes: Sequence[Heads], lengths: Sequence[str] = LENGTHS, kind: str = ""
) -> Iterator[Job]:
    for heads, distribution, backward in itertools.product(shapes, lengths, (False, True)):
        job = Job(bench.machine, distribution, heads, backward)
        if bench.wants(f"{kind} {job.name}"):
            yield job


def _usual_heads(machine: Machine) -> list[Heads]:
    """OpenCL has none: it runs the float32 row alone."""
    if isinstance(machine, Cuda):
        return [ENCODER]
    return [] if machine.is_gpu else [CPU_FLOAT32]


def _ours(job: Job, **options: Any) -> Call:
    segments = sr.Segments.from_lengths(job.lengths, device=job.machine.device)
    q, k, v, d_out = (sr.Ragged(x, segments) for x in job.arrays(SERRATE))
    attend = functools.partial(sr.attention, causal=job.heads.causal, **options)
    if job.backward:
        return lambda: Results([x.values for x in sr.vjp(attend, q, k, v)[1](d_out)])
    return lambda: Results([attend(q, k, v).values])


def _against_peers(bench: Bench, job: Job) -> Result:
    peers, tolerance = attention_peers(job), TOLERANCES[job.heads.dtype]
    return bench.measure(Cell(job.name, lambda: _ours(job), job.samples(), peers, (), 0, tolerance))


def _attention(bench: Bench) -> Iterator[Result]:
    if not bench.machine.is_gpu:
        yield from (_against_peers(bench, job) for job in _jobs(bench, [CPU_FLOAT32], LENGTHS[:3]))
    if not isinstance(bench.machine, Cuda):
        return
    for job in _jobs(bench, [ENCODER, DECODER]):
        result = _against_peers(bench, job)
        if bench.with_peers:
            times = result.values
            varlen = min(filter(None, (times[FLASH], times[EFFICIENT])), default=None)
            result.ratios["vs varlen"] = ratio(varlen, times[SERRATE])
            result.ratios["vs flex"] = ratio(times[FLEX], times[SERRATE])
        yield result


def _float32(bench: Bench) -> Iterator[Result]:
    if bench.machine.is_gpu:
        yield from (_against_peers(bench, job) for job in _jobs(bench, [GPU_FLOAT32]))


def _against_plain(
    bench: Bench, job: Job, kind: str, score: Score | None = None, reach: int | None = None
) -> Result:
    ours = functools.partial(_ours, job, score=score and score.function, window=(reach, reach))
    plain, tolerance = Way(PLAIN, lambda: _ours(job), checked=False), TOLERANCES[job.heads.dtype]
    samples = job.samples(score, reach)
    result = bench.measure(Cell(f"{kind} {job.name}", ours, samples, (), [plain], 0, tolerance))
    result.ratios["x plain"] = ratio(result.values[SERRATE], result.values[PLAIN])
    return result


def _scores(bench: Bench) -> Iterator[Result]:
    lengths = LENGTHS[1:] if bench.machine.is_gpu else LENGTHS[1:3]
    for kind, score in SCORES.items():
        for job in _jobs(bench, _usual_heads(bench.machine), lengths, kind):
            yield _against_plain(bench, job, kind, score)


def _window(bench: Bench) -> Iterator[Result]:
    for job in _jobs(bench, _usual_heads(bench.machine), ["long"], "window"):
        yield _against_plain(bench, job, "window", reach=REACH)


def _memory(bench: Bench) -> Iterator[Result]:
    for job in _jobs(bench, _usual_heads(bench.machine), ["short", "long"]):
        used = serrate_peak(_ours(job), bench.machine)
        elements = job.rows * job.heads.number * job.heads.width * (4 if job.backward else 1)
        outputs = elements * sr.finfo(getattr(sr, job.heads.dtype)).bits // 8
        megabytes = {SERRATE: used / 1e6, "outputs": outputs / 1e6}
        yield Result(job.name, {**megabytes}, {"x outputs": used / outputs})


def print_first_calls(device: str, dtype: str, width: str) -> None:
    """The seconds that the first forward pass takes, and then the first backward pass."""
    values = sr.ones((600, 2, int(width)), dtype=getattr(sr, dtype), device=device)
    x = sr.Ragged.from_lengths(values, [10, 90, 500])
    for call in (lambda: sr.attention(x, x, x), lambda: sr.vjp(sr.attention, x, x, x)[1](x)):
        sr.synchronize(x.device)
        start = time.perf_counter()
        call()
        sr.synchronize(x.device)
        print(time.perf_counter() - start)


def _first_calls(bench: Bench) -> Iterator[Result]:
    """In a new process, with serrate's cache of kernels empty and the driver's off."""
    heads = ENCODER
    names = [f"{heads.dtype} {heads} {each}" for each in ("forward", "backward")]
    if not isinstance(bench.machine, Cuda) or not any(map(bench.wants, names)):
        return
    script = "import sys, bench.attention as a; a.print_first_calls(*sys.argv[1:])"
    command = [sys.executable, "-c", script, bench.machine.name, heads.dtype, str(heads.width)]
    with tempfile.TemporaryDirectory() as cache:
        settings = {**os.environ, "SERRATE_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        done = subprocess.run(command, env=settings, capture_output=True, text=True, check=False)
    for name, seconds in itertools.zip_longest(names, done.stdout.split()):
        notes = {} if seconds else {SERRATE: f"failed: {done.stderr.strip()[-200:]}"}
        yield Result(name, {SERRATE: float(seconds) if seconds else None}, notes=notes)


def _in_each_pass(column: str, mean: float, every: float) -> list[Target]:
    means = [Target("mean", column, ">=", mean, word) for word in ("forward", "both")]
    return [*means, Target("every", column, ">=", every)]


def _at_most(column: str, bound: float) -> tuple[list[Target], list[Target]]:
    """For the CPU and for CUDA."""
    return ([Target("every", column, "<=", bound)],) * 2


ROWS = [
    Row(
        "attention",
        "attention, in float32 on the CPU and bfloat16 on CUDA, ms",
        _attention,
        _in_each_pass("speedup", 3, 1.2),
        _in_each_pass("vs varlen", 2.2, 1) + _in_each_pass("vs flex", 1.6, 1),
    ),
    Row(
        "attention-float32",
        "attention in float32 on a GPU, ms",
        _float32,
        [],
        _in_each_pass("speedup", 2.5, 1),
        NEAR_CUDA,
    ),
    Row("attention-score", "a soft cap and ALiBi, ms", _scores, *_at_most("x plain", 1.3)),
    Row("attention-window", "64 keys to each side, ms", _window, *_at_most("x plain", 0.2)),
    Row("attention-memory", "attention's peak memory, MB", _memory, *_at_most("x outputs", 1.1)),
    Row(
        "attention-compile",
        "attention's first call on CUDA, s",
        _first_calls,
        [],
        [Target("every", SERRATE, "<=", 3)],
    ),
]
