"""Ready-made steps for `serrate.pipeline`.

They work along a Ragged's ragged axis, or a Tensor's last axis. A pipeline removes that axis
once: a dense value of lower rank than the input of its first reduction has lost it already and,
like a 0-D value, counts as one element along it. So no step ever mixes segments.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from serrate import _axis, _core
from serrate._convert import asarray
from serrate._core import Ragged, Tensor

__all__ = [
    "argmax",
    "argmin",
    "logsumexp",
    "max",
    "mean",
    "min",
    "prod",
    "residuals",
    "softmax",
    "square",
    "std",
    "sum",
    "var",
]

_Array = TypeVar("_Array", Tensor, Ragged)


def _reduce(reduction: Callable[..., Any], x: Tensor | Ragged) -> Tensor:
    x = x if isinstance(x, Ragged) else asarray(x)
    lost = _axis.has_lost_axis(x)
    _axis.note_reduction(x)
    result: Tensor = reduction(x[..., None] if lost else x, axis=1 if isinstance(x, Ragged) else -1)
    return result


def sum(x: Tensor | Ragged) -> Tensor:
    """The sum along the pipeline's axis."""
    return _reduce(_core.sum, x)


def mean(x: Tensor | Ragged) -> Tensor:
    """The mean along the pipeline's axis."""
    return _reduce(_core.mean, x)


def prod(x: Tensor | Ragged) -> Tensor:
    """The product along the pipeline's axis."""
    return _reduce(_core.prod, x)


def max(x: Tensor | Ragged) -> Tensor:
    """The largest element along the pipeline's axis."""
    return _reduce(_core.max, x)


def min(x: Tensor | Ragged) -> Tensor:
    """The smallest element along the pipeline's axis."""
    return _reduce(_core.min, x)


def var(x: Tensor | Ragged) -> Tensor:
    """The variance along the pipeline's axis."""
    return _reduce(_core.var, x)


def std(x: Tensor | Ragged) -> Tensor:
    """The standard deviation along the pipeline's axis."""
    return _reduce(_core.std, x)


def logsumexp(x: Tensor | Ragged) -> Tensor:
    """log(sum(exp(x))) along the pipeline's axis."""
    return _reduce(_core.logsumexp, x)


def argmax(x: Tensor | Ragged) -> Tensor:
    """The place of the largest element along the pipeline's axis."""
    return _reduce(_core.argmax, x)


def argmin(x: Tensor | Ragged) -> Tensor:
    """The place of the smallest element along the pipeline's axis."""
    return _reduce(_core.argmin, x)


def softmax(x: _Array) -> _Array:
    """The softmax along the pipeline's axis."""
    if isinstance(x, Ragged):
        return _core.softmax(x, axis=1)
    return _core.softmax(x, axis=() if _axis.has_lost_axis(x) else -1)


def residuals(x: _Array, m: Tensor) -> _Array:
    """`x` less `m`, a reduction of it along the pipeline's axis."""
    if not isinstance(x, (Tensor, Ragged)):
        x = asarray(x)
    if m.ndim != x.ndim - 1:
        return x - m
    return x - (m[:, None] if isinstance(x, Ragged) else m[..., None])


def square(x: _Array) -> _Array:
    """x * x."""
    return _core.square(x)
