"""Attention, with its masks but no score or dropout."""

import numpy as np
from support import EPSILON, INF
from support.attention_oracle import attend

from .arrays import HALVES, LARGEST, Array, accumulator, limit, require, roundings, sum_error
from .nesting import at_any_depth


def _segment(q, k, v, dtype, scale, **masks):
    """The result and its error. A score's error is a relative error of its weight."""
    limit(len(q), len(k), q.shape[1])
    out = attend(q, k, v, np.zeros((*q.shape[:2], v.shape[2])), scale=scale, **masks).out
    largest_q, largest_k, largest_v = (np.abs(x).max(initial=0) for x in (q, k, v))
    product = q.shape[2] * largest_q * largest_k
    of_score = roundings(q.shape[2] + 8, product * abs(scale), dtype)
    if not (of_score < 0.1 and product + largest_v * len(k) < LARGEST[accumulator(dtype)] / 2):
        return out, np.full(out.shape, INF)
    of_weight = 3 * of_score + EPSILON[dtype] * (dtype in HALVES)
    return out, np.full(
        out.shape, of_weight * largest_v + 2 * sum_error(len(k) + 8, largest_v, dtype)
    )


def attention(q, k, v, scale=None, **masks):
    require(q.is_float and q.dtype == k.dtype == v.dtype and q.ndim == k.ndim == v.ndim in (3, 4))
    require(q.shape[0] == k.shape[0] == v.shape[0] and q.shape[-1] == k.shape[-1])
    require(k.shape[2:-1] == v.shape[2:-1] and all(0 < x.shape[-1] <= 512 for x in (q, v)))
    require(q.ndim == 3 or (0 < k.shape[2] <= q.shape[2] and q.shape[2] % k.shape[2] == 0))
    sides = [x.parts if x.is_ragged else list(x.data) for x in (q, k, v)]
    require([len(x) for x in sides[1]] == [len(x) for x in sides[2]])
    if q.ndim == 3:
        sides = [[x[:, None] for x in side] for side in sides]
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    results = [_segment(*each, q.dtype, scale, **masks) for each in zip(*sides, strict=True)]
    out, error = (
        np.concatenate([[], *(each[i].ravel() for each in results)]).reshape(
            *q.data.shape[:-1], v.shape[-1]
        )
        for i in (0, 1)
    )
    return Array(out, q.dtype, q.levels, error)


FUNCTIONS = {"attention": at_any_depth(attention)}
