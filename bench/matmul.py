"""The matmul rows: square, skinny and odd matrices, and a matrix for each segment."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import serrate as sr
from bench.batches import Lengths, normal_values
from bench.libraries import SkippedError, load, place
from bench.machine import Machine
from bench.opencl import OpenCL
from bench.report import Row, Target
from bench.timing import SERRATE, Bench, Call, Cell, Result, Sample, Way, ratio

ODD_SHAPES = ((1, 4096, 4096), (4096, 64, 4096), (1000, 1001, 999))  # Rows, depth and columns.
HALVES = ("bfloat16", "float16")
TOLERANCES = {"float64": 1e-12, "float32": 1e-4, "float16": 2e-3, "bfloat16": 1e-2}
CHECKED = 4  # Rows at each end that are compared with float64.


def _shrunk(machine: Machine, size: int) -> int:
    """The size itself, unless fewer elements were asked for."""
    return math.ceil(size * math.sqrt(machine.elements / (2**27 if machine.is_gpu else 2**24)))


def _draw(*shape: int) -> NDArray[np.float32]:
    """Normal values. The generator is slow, so a long array repeats an odd number of them."""
    return np.resize(normal_values(2**22 + 1)[len(shape) :], shape)


def _typed(library: str, array: NDArray[Any], dtype: str, machine: Machine) -> Any:
    if library != SERRATE and not machine.is_gpu:
        # Aligned and in huge pages. Neither peer's own memory is both.
        return load(library).from_dlpack(_typed(SERRATE, array, dtype, machine))
    placed = place(library, array, machine)
    if library == "torch":
        return placed.to(getattr(load("torch"), dtype))
    return placed.astype(getattr(load(library), dtype))


def _exact(array: NDArray[Any], dtype: str) -> NDArray[np.float64]:
    """The values that a library is given, which for a half type are rounded."""
    return sr.asarray(array).astype(getattr(sr, dtype)).numpy().astype(np.float64)


def _repeats(machine: Machine, products: int) -> int:
    """Enough calls in a timing to hide the clock and the wait for a GPU."""
    return min(20, math.ceil((2**36 if machine.is_gpu else 2**27) / products))


def _with_rate(result: Result, products: int) -> Result:
    result.ratios["TFLOP/s"] = ratio(2e-9 * products, result.values[SERRATE])
    return result


def _dense(
    bench: Bench, name: str, dtype: str, shape: Sequence[int], against_torch: bool = False
) -> Result:
    machine = bench.machine
    rows, depth, columns = (_shrunk(machine, size) for size in shape)
    a, b = _draw(rows, depth), _draw(1, depth, columns)[0]

    def product(library: str, kind: str = dtype, on: Machine = machine) -> Call:
        x, y = (_typed(library, each, kind, on) for each in (a, b))
        return lambda: x @ y

    def through_cuda() -> Call:
        cuda = machine.under_cuda() if isinstance(machine, OpenCL) else None
        if cuda is None:
            raise SkippedError("CUDA does not have this device")
        call = product("torch", on=cuda)
        return lambda: (call(), cuda.synchronize())[0]

    def through_onednn() -> Call:
        if not load("torch").ops.mkldnn._is_mkldnn_bf16_supported():
            raise SkippedError("it has no bfloat16 GEMM for this CPU")
        return product("torch")

    peers, baselines = [], []
    if isinstance(machine, OpenCL):
        baselines = [Way("cuBLAS", through_cuda)]
    elif machine.is_gpu:
        peers = [Way("cuBLAS", lambda: product("torch"))]
    elif against_torch:
        peers = [Way("torch", through_onednn)]
    elif dtype in HALVES:
        baselines = [Way("float32", lambda: product(SERRATE, "float32"), checked=False)]
    else:
        peers = [Way(each, functools.partial(product, each)) for each in ("torch", "numpy")]
    exact_b = _exact(b, dtype)
    samples = [(at, _exact(a[at], dtype) @ exact_b) for at in np.s_[:CHECKED, -CHECKED:]]
    products = rows * depth * columns
    calls = _repeats(machine, products)
    serrate = functools.partial(product, SERRATE)
    tolerance, settles = TOLERANCES[dtype], not machine.is_gpu
    result = bench.measure(
        Cell(name, serrate, samples, peers, baselines, 0, tolerance, calls, settles)
    )
    for way in baselines:
        result.ratios["speedup"] = ratio(result.values[way.name], result.values[SERRATE])
    return _with_rate(result, products)


def _squares(dtypes: Sequence[str]) -> Callable[[Bench], Iterator[Result]]:
    def run(bench: Bench) -> Iterator[Result]:
        for dtype in dtypes:
            for size in (4096, 8192) if bench.machine.is_gpu else (256, 512, 1024, 2048):
                if bench.wants(name := f"{dtype} {size}"):
                    yield _dense(bench, name, dtype, (size,) * 3)

    return run


def _bfloat16(bench: Bench) -> Iterator[Result]:
    if bench.wants(name := "bfloat16 2048"):
        yield _dense(bench, name, "bfloat16", (2048,) * 3, against_torch=True)


def _odd(bench: Bench) -> Iterator[Result]:
    for dtype in ("float32", "bfloat16") if bench.machine.is_gpu else ("float32",):
        for shape in ODD_SHAPES:
            if bench.wants(name := f"{dtype} {'x'.join(map(str, shape))}"):
                yield _dense(bench, name, dtype, shape)


class _Grouped:
    """Rows in segments, and a square matrix for each segment."""

    def __init__(self, machine: Machine, lengths: Lengths, size: int, dtype: str) -> None:
        self.machine, self.lengths, self.dtype = machine, lengths, dtype
        self.offsets = np.concatenate([[0], np.cumsum(lengths)])
        self.values = _draw(int(lengths.sum()), size)
        self.weights = _draw(len(lengths), size, size)

    def _operands(self, library: str) -> list[Any]:
        return [_typed(library, x, self.dtype, self.machine) for x in (self.values, self.weights)]

    def serrate(self) -> Call:
        values, weights = self._operands(SERRATE)
        batch = sr.Ragged.from_lengths(values, self.lengths)
        return lambda: (batch @ weights).values

    def loop(self) -> Call:
        torch, lengths = load("torch"), self.lengths.tolist()
        values, weights = self._operands("torch")
        pairs = list(zip(values.split(lengths), weights, strict=True))

        def call() -> Any:
            out = torch.empty_like(values)
            for (rows, weight), target in zip(pairs, out.split(lengths), strict=True):
                torch.mm(rows, weight, out=target)
            return out

        return call

    def grouped_mm(self) -> Call:
        ends = place("torch", self.offsets[1:].astype(np.int32), self.machine)
        return functools.partial(load("torch")._grouped_mm, *self._operands("torch"), ends)

    def padded_bmm(self) -> Call:
        """Padded beforehand, and not unpadded."""
        torch = load("torch")
        values, weights = self._operands("torch")
        padded = torch.nn.utils.rnn.pad_sequence(values.split(self.lengths.tolist()), True)
        return functools.partial(torch.bmm, padded, weights)

    def samples(self) -> Iterator[Sample]:
        for index in np.flatnonzero(self.lengths)[[0, 1, -1]]:
            end = self.offsets[index + 1]
            at = np.s_[max(self.offsets[index], end - CHECKED) : end]
            weight = _exact(self.weights[index], self.dtype)
            yield at, _exact(self.values[at], self.dtype) @ weight

    def measure(self, bench: Bench, peers: Sequence[Way]) -> Result:
        products = self.values.size * self.values.shape[1]
        cell = Cell(
            self.dtype,
            self.serrate,
            list(self.samples()),
            peers,
            tolerance=TOLERANCES[self.dtype],
            calls=min(5, _repeats(self.machine, products)),
            settles=not self.machine.is_gpu,
        )
        result = bench.measure(cell)
        for way in peers if bench.with_peers else ():
            result.ratios[f"vs {way.name}"] = ratio(result.values[way.name], result.values[SERRATE])
        return _with_rate(result, products)


def _large_segments(bench: Bench) -> Iterator[Result]:
    machine, rng = bench.machine, np.random.default_rng(0)
    rows = _shrunk(machine, 2**17 if machine.is_gpu else 2**13)
    lengths = rng.multinomial(rows, rng.dirichlet(np.ones(64)))
    for dtype in ("float32", "bfloat16") if machine.is_gpu else ("float32",):
        if bench.wants(dtype):
            job = _Grouped(machine, lengths, _shrunk(machine, 1024), dtype)
            extra = [Way("grouped_mm", job.grouped_mm)] if machine.is_gpu else []
            if dtype == "float32":
                extra = [Way(way.name, _only_bfloat16) for way in extra]
            yield job.measure(bench, [Way("loop", job.loop), *extra])


def _only_bfloat16() -> Call:
    raise SkippedError("its kernel is for bfloat16")


def _short_segments(bench: Bench) -> Iterator[Result]:
    lengths = np.random.default_rng(0).geometric(1 / 9, _shrunk(bench.machine, 4096)) - 1
    if bench.wants("float32"):
        job = _Grouped(bench.machine, lengths, 64, "float32")
        yield job.measure(bench, [Way("loop", job.loop), Way("bmm", job.padded_bmm, checked=False)])


def _at_least(bound: float, word: str = "", column: str = "speedup") -> Target:
    return Target("every", column, ">=", bound, word)


ROWS = [
    Row(
        "matmul",
        "square matrices, ms",
        _squares(("float32", "float64")),
        [_at_least(0.9)],
        [_at_least(0.9, "float32"), _at_least(0.6, "float64")],
        [_at_least(0.6, "float32")],
    ),
    Row(
        "matmul-half",
        "the same in half types, ms",
        _squares(HALVES),
        [_at_least(0.8)],
        [_at_least(0.85)],
    ),
    Row("matmul-bfloat16", "bfloat16 against PyTorch, ms", _bfloat16, [_at_least(0.8)], None),
    Row("matmul-odd", "skinny and odd matrices, ms", _odd, [_at_least(0.5)], [_at_least(0.5)]),
    Row(
        "matmul-segments",
        "a 1024 by 1024 matrix for each of 64 uneven segments, ms",
        _large_segments,
        [_at_least(1, column="vs loop")],
        [_at_least(1.1, "float32", "vs loop"), _at_least(0.9, "bfloat16", "vs grouped_mm")],
    ),
    Row(
        "matmul-short",
        "a 64 by 64 matrix for each of 4,096 short segments, ms",
        _short_segments,
        [_at_least(3, column="vs loop"), _at_least(1.5, column="vs bmm")],
        [_at_least(2, column="vs bmm")],
    ),
]
