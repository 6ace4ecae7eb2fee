"""The ragged workloads as the loops that a user might write: Numba on the CPU, CuPy on a GPU.

They take float32 alone, have no gradient and sum in any order, so they are timed beside the peers
and not as one of them.
"""

import functools
from typing import Any

import numpy as np

from bench.batches import Batch
from bench.libraries import load
from bench.timing import Call, Way

LOOP = "loop"

# A group of threads takes one column of one segment, and neighbouring groups the next columns.
_CUDA_SOURCE = """
#define EACH_ROW for (long long at = first + member * width; at < end; at += GROUP * width)
#define ACROSS(total, combined) for (int step = GROUP / 2; step > 0; step /= 2) { \\
  const float other = __shfl_xor_sync(lanes, total, step); total = combined; }

extern "C" __global__ void loop(const float* __restrict__ x, const long long* __restrict__ offsets,
                                float* __restrict__ out, long long count, long long width) {
  const long long group = (blockIdx.x * 256LL + threadIdx.x) / GROUP, segment = group / width;
  if (segment >= count) return;
  const int member = threadIdx.x % GROUP;
  const unsigned lanes = (~0u >> (32 - GROUP)) << (threadIdx.x % 32 - member);
  const long long first = offsets[segment] * width + group % width;
  const long long end = offsets[segment + 1] * width;
  float total = 0;
#if defined(softmax)
  float top = -3.4e38f;
  EACH_ROW top = fmaxf(top, x[at]);
  ACROSS(top, fmaxf(top, other))
  EACH_ROW total += expf(x[at] - top);
  ACROSS(total, total + other)
  const float scale = 1 / total;
  EACH_ROW out[at] = expf(x[at] - top) * scale;
#else
  EACH_ROW total += x[at];
  ACROSS(total, total + other)
#if defined(spread)
  const float mean = total / (offsets[segment + 1] - offsets[segment]);
  total = 0;
  EACH_ROW total += (x[at] - mean) * (x[at] - mean);
  ACROSS(total, total + other)
#endif
  if (member == 0) out[group] = total;
#endif
}
"""


def loop_way(batch: Batch, workload: str) -> Way:
    prepare = _cupy_loop if batch.machine.is_gpu else _numba_loop
    return Way(LOOP, lambda: prepare(batch, workload), compiles=True)


def _result_shape(batch: Batch, workload: str) -> tuple[int, ...]:
    return (batch.rows if workload == "softmax" else batch.count, *batch.trailing)


def _cupy_loop(batch: Batch, workload: str) -> Call:
    cupy, x, offsets = load("cupy"), batch.values("cupy"), batch.placed("cupy", "offsets")
    group = 1 if batch.width >= 16 else 4 if batch.rows < 32 * batch.count else 32
    kernel = cupy.RawKernel(_CUDA_SOURCE, "loop", (f"-DGROUP={group}", f"-D{workload}"))
    blocks = -(-batch.count * batch.width * group // 256)

    def call() -> Any:
        out = cupy.empty(_result_shape(batch, workload), np.float32)
        sizes = np.int64(batch.count), np.int64(batch.width)
        kernel((blocks,), (256,), (cupy.ascontiguousarray(x), offsets, out, *sizes))
        return out

    return call


def _numba_loop(batch: Batch, workload: str) -> Call:
    x, shape = batch.values("numpy"), _result_shape(batch, workload)
    loop = _compile(workload, batch.width == 1, batch.rows * batch.width >= 2**16)

    def call() -> Any:
        out = np.empty(shape, np.float32)
        loop(x, batch.offsets, out)
        return out

    return call


@functools.cache
def _compile(workload: str, is_column: bool, in_parallel: bool) -> Any:
    numba = load("numba")
    # Not "ninf" or "nnan": a maximum starts from -inf.
    jit = functools.partial(numba.njit, fastmath={"reassoc", "arcp", "afn", "contract", "nsz"})
    is_sum, is_softmax, zero = workload == "sum", workload == "softmax", np.float32(0)

    def of_column(x: Any, offsets: Any, out: Any) -> None:
        for segment in numba.prange(len(offsets) - 1):
            start, total = offsets[segment], zero
            rows = x[start : offsets[segment + 1]]
            if is_softmax:
                top, weights = np.float32(-np.inf), out[start : offsets[segment + 1]]
                for i in range(len(rows)):
                    top = max(top, rows[i])
                for i in range(len(rows)):
                    weights[i] = np.exp(rows[i] - top)
                    total += weights[i]
                for i in range(len(rows)):
                    weights[i] /= total
                continue
            for i in range(len(rows)):
                total += rows[i]
            if not is_sum:
                mean, total = total / np.float32(max(len(rows), 1)), zero
                for i in range(len(rows)):
                    total += (rows[i] - mean) * (rows[i] - mean)
            out[segment] = total

    def of_rows(x: Any, offsets: Any, out: Any) -> None:
        columns = x.shape[1]
        parts = min(len(offsets) - 1, 64)
        for part in numba.prange(parts):
            shift, total = np.empty(columns, np.float32), np.empty(columns, np.float32)
            for segment in range(
                part * (len(offsets) - 1) // parts, (part + 1) * (len(offsets) - 1) // parts
            ):
                start, end = offsets[segment], offsets[segment + 1]
                rows = x[start:end]
                for j in range(columns):
                    shift[j], total[j] = -np.inf if is_softmax else 0, 0
                for i in range(len(rows)):
                    for j in range(columns):
                        shift[j] = (
                            max(shift[j], rows[i, j]) if is_softmax else shift[j] + rows[i, j]
                        )
                if is_softmax:
                    weights = out[start:end]
                    for i in range(len(rows)):
                        for j in range(columns):
                            weights[i, j] = np.exp(rows[i, j] - shift[j])
                            total[j] += weights[i, j]
                    for i in range(len(rows)):
                        for j in range(columns):
                            weights[i, j] /= total[j]
                    continue
                for i in range(0 if is_sum else len(rows)):
                    for j in range(columns):
                        residual = rows[i, j] - shift[j] / np.float32(len(rows))
                        total[j] += residual * residual
                for j in range(columns):
                    out[segment, j] = shift[j] if is_sum else total[j]

    return jit(of_column if is_column else of_rows, parallel=in_parallel, error_model="numpy")
