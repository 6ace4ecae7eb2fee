"""Polars and Awkward Array on the ragged workloads. Each starts from its own layout, on the CPU."""

import functools
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bench.batches import Batch
from bench.libraries import load
from bench.timing import Call, Way

Workload = Literal["sum", "softmax", "spread"]


def columnar_peers(batch: Batch, workload: Workload) -> list[Way]:
    if batch.machine.is_gpu:
        return []
    from_polars = functools.partial(_from_polars, batch)
    return [
        Way("polars", lambda: _polars(batch, workload), arrange=from_polars),
        Way("awkward", lambda: _awkward(batch, workload), arrange=_from_awkward),
    ]


def _polars(batch: Batch, workload: Workload) -> Call:
    """A list column for each feature, since Polars reduces only lists of numbers.

    Arithmetic on whole lists is several times faster than `over`, `group_by` or a reduction inside
    `list.eval`.
    """
    pl, lists = load("polars"), load("pyarrow").LargeListArray
    features = np.ascontiguousarray(batch.values("numpy").reshape(batch.rows, batch.width).T)
    columns = {str(i): lists.from_arrays(batch.offsets, each) for i, each in enumerate(features)}
    query, x = pl.DataFrame(columns).lazy(), pl.all()
    if workload == "sum":
        query = query.select(x.list.sum())
    elif workload == "softmax":
        query = query.select((x - x.list.max()).list.eval(pl.element().exp()))
        query = query.select(x / x.list.sum())
    else:
        query = query.select(x - x.list.mean()).select((x * x).list.sum().fill_null(0))
    return lambda: query.collect(engine="streaming")


def _from_polars(batch: Batch, frame: Any) -> NDArray[Any]:
    columns = [each.to_arrow().flatten() if each.dtype.is_nested() else each for each in frame]
    return np.stack([each.to_numpy() for each in columns], axis=1).reshape(-1, *batch.trailing)


def _awkward(batch: Batch, workload: Workload) -> Call:
    ak = load("awkward")
    x = ak.unflatten(batch.values("numpy"), batch.lengths)
    counts = np.maximum(batch.lengths, 1).astype(np.float32).reshape(-1, *[1] * (x.ndim - 1))

    def softmax() -> Any:
        if not batch.trailing:  # Its own takes only the last axis.
            return ak.softmax(x, axis=-1)
        weights = np.exp(x - ak.max(x, axis=1, keepdims=True, mask_identity=False))
        return weights / ak.sum(weights, axis=1, keepdims=True)

    def spread() -> Any:
        residuals = x - ak.sum(x, axis=1, keepdims=True) / counts
        return ak.sum(residuals * residuals, axis=1)

    return {"sum": lambda: ak.sum(x, axis=1), "softmax": softmax, "spread": spread}[workload]


def _from_awkward(array: Any) -> NDArray[Any]:
    ak = load("awkward")
    is_ragged = isinstance(array.type.content, ak.types.ListType)
    return np.asarray(ak.to_numpy(ak.flatten(array, axis=1) if is_ragged else array))
