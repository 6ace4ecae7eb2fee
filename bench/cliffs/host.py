"""Rows where the host's own work decides: loops over pieces, long lists, and a busy core."""

import contextlib
import functools
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import serrate as sr
from bench.batches import normal_values
from bench.libraries import has_torch, load, place
from bench.report import Row, Target
from bench.timing import SERRATE, Bench, Call, Cell, Result, Way

_LENGTH, _WIDTH = 16, 64

# Each reads every row of `x` once, in pieces of _LENGTH rows.
_LOOPS: dict[str, Callable[[Any, int], Any]] = {
    "unstack": lambda x, n: sr.unstack(sr.reshape(x, (n, -1))),
    "slices": lambda x, n: [x[i * _LENGTH : (i + 1) * _LENGTH] for i in range(n)],
    "segments": lambda x, n: sr.Ragged(x, [_LENGTH] * n),
    "gathers": lambda x, n: [
        x[ids] for ids in sr.unstack(sr.reshape(sr.arange(n * _LENGTH, device=x.device), (n, -1)))
    ],
}


def _count(bench: Bench, full: int) -> int:
    """`full` parts, or fewer in a small run."""
    return min(full, full * bench.machine.elements // 2**24)


def _loop_gradient(bench: Bench, name: str, fused: bool, count: int) -> Call:
    host = normal_values(count * _LENGTH * _WIDTH).reshape(-1, _WIDTH)
    gradient = sr.grad(lambda x: sum(sr.sum(each * each) for each in _LOOPS[name](x, count)))
    x = place(SERRATE, host, bench.machine)
    return functools.partial(sr.fuse(gradient) if fused else gradient, x)


def _loop_rows(bench: Bench) -> Iterator[Result]:
    count = _count(bench, 3000) // 10 * 10
    expected = 2 * normal_values(count * _LENGTH * _WIDTH).reshape(-1, _WIDTH)
    for name in _LOOPS:
        for fused in (False, True):
            if not bench.wants(cell := f"{name} {'fused' if fused else 'eager'}"):
                continue
            prepare = functools.partial(_loop_gradient, bench, name, fused)
            tenth = Way("a tenth", functools.partial(prepare, count // 10), checked=False)
            result = bench.measure(
                Cell(cell, functools.partial(prepare, count), [(..., expected)], (), [tenth])
            )
            whole, part = result.values[SERRATE], result.values[tenth.name]
            result.ratios["x linear"] = whole / (10 * part) if whole and part else None
            yield result


def _list_cell(bench: Bench, library: str, width: int) -> Cell:
    machine = bench.machine
    lengths = np.random.default_rng(0).integers(1, 2 * _LENGTH, _count(bench, 10_000))
    values = normal_values(int(lengths.sum()) * width).reshape(-1, width)

    def parts(library: str) -> list[Any]:
        hosts = np.split(values, np.cumsum(lengths)[:-1])
        return [place(library, each.copy(), machine) for each in hosts]

    def with_serrate() -> Call:
        given = parts(library)
        return lambda: sr.ragged(given).values

    def with_peer() -> Call:
        if library == "numpy":
            return functools.partial(np.concatenate, parts(library))
        return functools.partial(load("torch").cat, parts("torch"))

    return Cell(f"{library} {width}", with_serrate, [(..., values)], [Way("cat", with_peer)])


def _list_rows(bench: Bench) -> Iterator[Result]:
    libraries = [SERRATE, *([] if bench.machine.is_gpu else ["numpy"])]
    if bench.with_peers and has_torch(bench.machine):
        libraries.append("torch")
    for library in libraries:
        for width in (1, _WIDTH):
            if bench.wants(f"{library} {width}"):
                yield bench.measure(_list_cell(bench, library, width))


@contextlib.contextmanager
def _busy_process() -> Iterator[None]:
    script = "print(flush=True)\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            process.stdout.readline()
            yield
        finally:
            process.kill()


def _milliseconds(call: Call, threads: int, calls: int) -> float:
    """The mean, since a median would hide the few calls that wait."""
    before = sr.get_num_threads()
    sr.set_num_threads(threads)
    try:
        call()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return (time.perf_counter() - start) * 1e3 / calls
    finally:
        sr.set_num_threads(before)


def _busy_rows(bench: Bench) -> Iterator[Result]:
    x = sr.asarray(normal_values(1 << 18))
    square = sr.reshape(x[: 1 << 14], (128, 128))
    ops: dict[str, Call] = {
        "add": lambda: x + x,
        "softmax": functools.partial(sr.softmax, sr.reshape(x, (-1, 64)), axis=1),
        "matmul": lambda: square @ square,
    }
    calls, threads = _count(bench, 1000), sr.get_num_threads()
    for name, call in ops.items():
        if bench.wants(name):
            idle = _milliseconds(call, threads, calls)
            with _busy_process():
                alone, busy = (_milliseconds(call, count, calls) for count in (1, threads))
            values: dict[str, float | None] = {SERRATE: busy, "one thread": alone, "idle": idle}
            yield Result(name, values, {"x one thread": busy / alone})


_LINEAR = [Target("every", "x linear", "<=", 2)]
_HALF_OF_CAT = [Target("every", "speedup", ">=", 0.5)]

ROWS = [
    Row("pieces", "gradient of a loop over 3,000 pieces, ms", _loop_rows, _LINEAR, _LINEAR),
    Row("parts", "ragged of a list of 10,000 arrays, ms", _list_rows, _HALF_OF_CAT, _HALF_OF_CAT),
    Row(
        "busy",
        "threaded ops beside one busy process, ms",
        _busy_rows,
        [Target("every", "x one thread", "<=", 2)],
        None,
    ),
]
