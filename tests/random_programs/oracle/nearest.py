"""The values of `nearest`. Its indices are left out, since a rounding may change them."""

import numpy as np
from support import FLOATS, INF

from .arrays import LARGEST, Array, accumulator, limit, magnitude, promoted, require, roundings
from .nesting import at_any_depth


def _terms(x, y, metric):
    x, y = x.astype(np.float64)[:, None], y.astype(np.float64)
    return -x * y if metric == "dot" else (x - y) ** 2


def _moved(costs, anchors, error):
    """The costs in the order of their anchors, each of which has that error.

    Rounding decides the order within a run of anchors that are closer than their errors, unless
    all are equal. That is a kink: each moves as the run's fastest does, so its two one-sided slopes
    span those of the run.
    """
    order = np.argsort(anchors, axis=1, kind="stable")
    costs, anchors, error = (np.take_along_axis(x, order, 1) for x in (costs, anchors, error))
    is_first = np.ones(costs.shape, bool)
    is_first[:, 1:] = ~(np.diff(anchors) <= error[:, 1:] + error[:, :-1])

    def largest_in_run(x):
        largest = np.maximum.reduceat(x.ravel(), np.flatnonzero(is_first))
        return largest[np.cumsum(is_first) - 1].reshape(x.shape)

    is_kink = largest_in_run(anchors) > -largest_in_run(-anchors)
    return np.where(is_kink, anchors + largest_in_run(costs - anchors), costs)


def _segment(x, y, anchor_of_x, anchor_of_y, k, metric, dtype):
    """The costs of the best k, and their error."""
    limit(len(x), len(y), x.shape[1])
    terms, anchors = _terms(x, y, metric), _terms(anchor_of_x, anchor_of_y, metric)
    doubt = roundings(x.shape[1] + 4, magnitude(anchors).sum(-1), dtype)
    costs = _moved(terms.sum(-1), anchors.sum(-1), doubt)[:, :k]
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
    return (Array(-costs if metric == "dot" else costs, dtype, a.levels, error),)


FUNCTIONS = {"nearest": at_any_depth(nearest)}
