"""Records of the reductions and scans along the ragged axis.

A peer uses its own segment reduction where it has one, and otherwise pads the batch. Each op is
tried on the rows of a matrix (`:ragged`) and on its elements, at width 1 (`:ragged-flat`).
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bench.op_sweep.cases import BOOL, DTYPES, FLOATS, NUMBERS, Runs
from bench.op_sweep.record import Function, Record

Peer = Callable[[Any, Any, Runs], Any]  # Takes the library's module, the rows and their segments.


def _aligned(vector: Any, x: Any) -> Any:
    return vector.reshape(-1, *[1] * (x.ndim - 1))


def _fold(name: str) -> Peer:
    """The "sum", "prod", "max" or "min" of each segment."""
    ufunc = getattr(np, {"sum": "add", "prod": "multiply"}.get(name, f"{name}imum"))

    def fold(xp: Any, x: Any, runs: Runs) -> Any:
        if xp is np:
            return ufunc.reduceat(x, runs.starts)
        return xp.segment_reduce(x, name, lengths=runs.lengths, unsafe=True)

    return fold


_sum, _max = _fold("sum"), _fold("max")


def _mean(xp: Any, x: Any, runs: Runs) -> Any:
    if xp is np:
        return _sum(xp, x, runs) / _aligned(runs.lengths, x).astype(x.dtype)
    return xp.segment_reduce(x, "mean", lengths=runs.lengths, unsafe=True)


def _var(xp: Any, x: Any, runs: Runs) -> Any:
    return _mean(xp, (x - _mean(xp, x, runs)[runs.ids]) ** 2, runs)


def _logsumexp(xp: Any, x: Any, runs: Runs) -> Any:
    top = _max(xp, x if xp is np else x.detach(), runs)
    return top + xp.log(_sum(xp, xp.exp(x - top[runs.ids]), runs))


def _softmax(xp: Any, x: Any, runs: Runs) -> Any:
    weights = xp.exp(x - _max(xp, x if xp is np else x.detach(), runs)[runs.ids])
    return weights / _sum(xp, weights, runs)[runs.ids]


def _log_softmax(xp: Any, x: Any, runs: Runs) -> Any:
    return x - _logsumexp(xp, x, runs)[runs.ids]


def _padded(xp: Any, x: Any, runs: Runs, fill: Any = 0) -> Any:
    batch = xp.full((*runs.present.shape, *x.shape[1:]), fill, dtype=x.dtype, device=x.device)
    batch[runs.present] = x
    return batch


def _arg(name: str, opposite: str) -> Peer:
    def arg(xp: Any, x: Any, runs: Runs) -> Any:
        return getattr(_padded(xp, x, runs, getattr(x, opposite)().item()), name)(1)

    return arg


def _scan(numpy: Function | None, torch: Function) -> Peer | tuple[None, Peer]:
    def scan(xp: Any, x: Any, runs: Runs) -> Any:
        return (numpy if numpy and xp is np else torch)(_padded(xp, x, runs, 1))[runs.present]

    return scan if numpy else (None, scan)


def _records(
    name: str,
    operand: str,
    dtypes: tuple[str, ...],
    peers: Peer | tuple[Peer | None, Peer | None],
    has_gradient: bool = True,
) -> Iterator[Record]:
    def ours(sr: Any, x: Any, segments: Any) -> Any:
        result = getattr(sr, name)(sr.Ragged(x, segments), axis=1)
        return result.values if isinstance(result, sr.Ragged) else result

    def flat(function: Function) -> Function:
        return lambda xp, x, segments: function(xp, x.reshape((-1,)), segments)

    numpy, torch = peers if isinstance(peers, tuple) else (peers, peers)
    yield Record(f"{name}:ragged", ours, f"{operand} segments", dtypes, numpy, torch, has_gradient)
    yield Record(
        f"{name}:ragged-flat",
        flat(ours),
        f"{operand} flat_segments",
        dtypes,
        numpy and flat(numpy),
        torch and flat(torch),
        has_gradient,
        layouts=("contiguous",),
    )


def _reductions() -> Iterator[Record]:
    yield from _records("sum", "x", DTYPES, _sum)
    yield from _records("prod", "near_one", NUMBERS, _fold("prod"))
    yield from _records("mean", "x", FLOATS, _mean)
    yield from _records("var", "x", FLOATS, _var)
    yield from _records("std", "x", FLOATS, lambda xp, x, runs: xp.sqrt(_var(xp, x, runs)), False)
    yield from _records("logsumexp", "x", FLOATS, _logsumexp)
    for name, opposite in (("max", "min"), ("min", "max")):
        yield from _records(name, "keys", NUMBERS, _fold(name))
        yield from _records(f"arg{name}", "keys", NUMBERS, _arg(f"arg{name}", opposite), False)

    def of_truth(ufunc: np.ufunc) -> tuple[Peer, None]:
        return lambda xp, x, runs: ufunc.reduceat(x.astype(bool, copy=False), runs.starts), None

    yield from _records("any", "zeros", BOOL + NUMBERS, of_truth(np.logical_or), False)
    yield from _records("all", "x", NUMBERS, of_truth(np.logical_and), False)
    yield from _records("count_nonzero", "x", DTYPES, of_truth(np.add), False)


def _scans() -> Iterator[Record]:
    yield from _records("softmax", "x", FLOATS, _softmax)
    yield from _records("log_softmax", "x", FLOATS, _log_softmax)
    cumsum, cumprod = (lambda x: x.cumsum(1)), (lambda x: x.cumprod(1))
    yield from _records("cumulative_sum", "x", DTYPES, _scan(cumsum, cumsum))
    yield from _records("cumulative_prod", "near_one", NUMBERS, _scan(cumprod, cumprod))
    cummax = _scan(lambda x: np.maximum.accumulate(x, 1), lambda x: x.cummax(1).values)
    cummin = _scan(lambda x: np.minimum.accumulate(x, 1), lambda x: x.cummin(1).values)
    yield from _records("cumulative_max", "keys", NUMBERS, cummax)
    yield from _records("cumulative_min", "keys", NUMBERS, cummin)
    yield from _records("logcumsumexp", "x", FLOATS, _scan(None, lambda x: x.logcumsumexp(1)))


IN_SEGMENTS = (*_reductions(), *_scans())
