"""What reductions and softmax should give: the definitions, in float64 or exact integers."""

import numpy as np

from support import FLOATS, INF, NAN, UNSIGNED

REDUCTIONS = (
    "sum", "prod", "mean", "max", "min", "var", "std", "logsumexp", "any", "all", "argmax", "argmin"
)  # fmt: skip


def result_dtype(name, dtype):
    if name in ("any", "all"):
        return "bool"
    if name in ("argmax", "argmin"):
        return "int64"
    if dtype in FLOATS or name in ("max", "min"):
        return dtype
    if name in ("sum", "prod"):
        return "uint64" if dtype in UNSIGNED else "int64"
    return "float32"


def _limits(dtype):
    if dtype.kind == "f":
        return -INF, INF
    return (False, True) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def of_nothing(name, dtype):
    lowest, highest = _limits(np.dtype(dtype))
    fixed = {"sum": 0, "prod": 1, "logsumexp": -INF, "any": False, "all": True}
    return {**fixed, "max": lowest, "min": highest, "argmax": -1, "argmin": -1}.get(name, NAN)


def _logsumexp(x, axis):
    top = x.max(axis)
    top = np.where(np.isfinite(top), top, 0)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(x - top).sum(axis))


def reduce(name, rows, **options):
    """The reduction of `rows` along their first axis."""
    if rows.dtype.kind == "f" or name in ("mean", "var", "std", "logsumexp"):
        rows = rows.astype(np.float64)
    function = _logsumexp if name == "logsumexp" else getattr(np, name)
    if len(rows) == 0:
        like = function(np.ones((2, *rows.shape[1:]), rows.dtype), axis=0)
        return np.full_like(like, of_nothing(name, rows.dtype))
    # NumPy sums pairwise, and so accurately, only along a contiguous axis.
    return np.asarray(function(np.asfortranarray(rows), axis=0, **options))


def reduce_segments(name, segments, **options):
    return np.stack([reduce(name, segment, **options) for segment in segments])


def reduce_axes(name, array, axes):
    """The reduction of a dense array over some axes, which count as one in row-major order."""
    axes = sorted(axis % array.ndim for axis in axes)
    moved = np.moveaxis(array, axes, range(len(axes)))
    count = int(np.prod(moved.shape[: len(axes)]))
    return reduce(name, moved.reshape(count, *moved.shape[len(axes) :]))


def reduce_selected(name, rows, keep):
    """Column by column, over the rows that `keep` selects. Indices count all rows."""
    keep, results = np.broadcast_to(keep, rows.shape), []
    for column in np.ndindex(rows.shape[1:]):
        indices = np.flatnonzero(keep[:, *column])
        result = reduce(name, rows[indices, *column])
        if name.startswith("arg"):
            result = indices[result] if len(indices) else -(len(rows) + 1)
        results.append(result)
    return np.reshape(results, rows.shape[1:])


def log_softmax(rows, keep=True):
    """Along the first axis."""
    rows = np.where(keep, rows.astype(np.float64), -INF)
    with np.errstate(invalid="ignore"):
        return np.where(keep, rows - reduce("logsumexp", rows), -INF)


def softmax(rows, keep=True):
    return np.exp(log_softmax(rows, keep))


def pad(segments, length, fill, side):
    """The padded array and its presence mask."""
    padded = np.full((len(segments), length, *segments[0].shape[1:]), fill, segments[0].dtype)
    present = np.zeros(padded.shape[:2], bool)
    for i, segment in enumerate(segments):
        kept = segment[:length]
        start = 0 if side == "right" else length - len(kept)
        padded[i, start : start + len(kept)] = kept
        present[i, start : start + len(kept)] = True
    return padded, present
