"""The values of `nearest`. Its indices are left out, since a rounding may change them."""

import numpy as np
from support import FLOATS, INF

from .arrays import LARGEST, Array, accumulator, limit, promoted, require, roundings


def _terms(x, y, metric):
    x, y = x.astype(np.float64)[:, None], y.astype(np.float64)
    return -x * y if metric == "dot" else (x - y) ** 2


def _segment(x, y, anchor_of_x, anchor_of_y, k, metric, dtype):
    """The costs of the best k, and their error."""
    limit(len(x), len(y), x.shape[1])
    terms = _terms(x, y, metric)
    order = np.argsort(_terms(anchor_of_x, anchor_of_y, metric).sum(-1), axis=1, kind="stable")
    costs = np.take_along_axis(terms.sum(-1), order[:, :k], 1)
    size = np.abs(terms).sum(-1).max(initial=0)
    error = (
        roundings(x.shape[1] + 4, size, dtype) if size < LARGEST[accumulator(dtype)] / 2 else INF
    )
    costs = np.pad(costs, ((0, 0), (0, k - costs.shape[1])), constant_values=INF)
    return costs, np.full(costs.shape, error)


def nearest(a, b, k=1, metric="sqeuclidean"):
    require(a.ndim == b.ndim == 3 and a.shape[0] == b.shape[0] and a.shape[2] == b.shape[2])
    dtype = promoted(a, b) if promoted(a, b) in FLOATS else "float64"
    sides = [x.parts if x.is_ragged else list(x.data) for x in (a, b, a.anchored(), b.anchored())]
    results = [_segment(*each, k, metric, dtype) for each in zip(*sides, strict=True)]
    costs, error = (
        np.concatenate([[], *(each[i].ravel() for each in results)]).reshape(*a.data.shape[:-1], k)
        for i in (0, 1)
    )
    return (Array(-costs if metric == "dot" else costs, dtype, a.lengths, error),)


FUNCTIONS = {"nearest": nearest}
