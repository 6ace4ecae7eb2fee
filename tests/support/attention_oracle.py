"""Attention and its gradients by the plain formula, in float64 NumPy, a segment at a time."""

from typing import NamedTuple

import numpy as np

from support import round_to


class Attended(NamedTuple):
    out: np.ndarray
    logsumexp: np.ndarray
    d_q: np.ndarray
    d_k: np.ndarray
    d_v: np.ndarray


def visible(queries, keys, causal=False, window=None):
    """Which keys each query sees. The last query lines up with the last key."""
    left, right = (np.inf if bound is None else bound for bound in window or (None, None))
    ahead = np.arange(keys) - (np.arange(queries)[:, None] + keys - queries)
    return (ahead >= -left) & (ahead <= (0 if causal else right))


def attend(
    q,
    k,
    v,
    d_out,
    d_logsumexp=None,
    *,
    scale=None,
    causal=False,
    window=None,
    score=None,
    dropout=1.0,
    dtype="float64",
):
    """One segment, whose arrays are (rows, heads, width). `d_x` is the cotangent of x.

    `score(s, h, i, j)` gives the new score and its derivative by `s`. `dropout` multiplies the
    weights, which are (heads, queries, keys). Each step's result is rounded to `dtype`.
    """

    def rounded(x):
        return x if dtype == "float64" else round_to(x, dtype).astype(np.float64)

    def by_group(x):
        return x.reshape(groups, heads // groups, *x.shape[1:]).sum(axis=1)

    (queries, heads, width), (keys, groups, _) = q.shape, k.shape
    scale = width**-0.5 if scale is None else scale
    q, k, v, d_out = (np.asarray(x, np.float64).swapaxes(0, 1) for x in (q, k, v, d_out))
    k, v = (x.repeat(heads // groups, axis=0) for x in (k, v))

    s, slope = rounded(rounded(q @ k.swapaxes(1, 2)) * scale), 1.0
    if score:
        s, slope = score(s, *np.ogrid[:heads, :queries, :keys])
    s = np.where(visible(queries, keys, causal, window), rounded(s), -np.inf)
    top = s.max(axis=2, keepdims=True, initial=-np.inf)
    is_blind = top == -np.inf
    weights = np.exp(s - np.where(is_blind, 0, top))
    total = np.where(is_blind, 1, weights.sum(axis=2, keepdims=True))
    weights = rounded(weights / total)
    out = (weights * dropout) @ v

    # The softmax's Jacobian is diag(w) - w w^T, and the gradient of the logsumexp is w.
    d_weights = rounded(d_out @ v.swapaxes(1, 2)) * dropout
    shift = (weights * d_weights).sum(axis=2, keepdims=True)
    if d_logsumexp is not None:
        shift -= d_logsumexp.T[..., None]
    d_products = rounded(rounded(weights * (d_weights - shift)) * slope * scale)
    d_q = d_products @ k
    d_k = by_group(d_products.swapaxes(1, 2) @ q)
    d_v = by_group((weights * dropout).swapaxes(1, 2) @ d_out)

    results = out, (top + np.log(total))[..., 0], d_q, d_k, d_v
    return Attended(*(rounded(x).swapaxes(0, 1) for x in results))
