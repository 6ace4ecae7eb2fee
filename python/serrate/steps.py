"""Ready-made steps for `serrate.pipeline`.

They work along a Ragged's innermost ragged axis, or a Tensor's last axis. A pipeline removes no
dense axis after its first reduction: a dense value of lower rank than that reduction's input, like
a 0-D value, counts as one element along the axis. So no step ever mixes entries of the batch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from serrate import _axis, _core
from serrate._convert import asarray
from serrate._core import Ragged, Tensor

if TYPE_CHECKING:
    from serrate._core import _A, _D, _On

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


def _reduce(reduction: Callable[..., Any], x: Tensor | Ragged) -> Tensor:
    x = x if isinstance(x, Ragged) else asarray(x)
    lost = _axis.has_lost_axis(x)
    _axis.note_reduction(x)
    result: Tensor = reduction(x[..., None] if lost else x, axis=-1 if lost else _axis.axis_of(x))
    return result


def sum(x: Tensor[_D] | Ragged[_D]) -> Tensor[_D]:
    """The sum along the pipeline's axis."""
    return _reduce(_core.sum, x)


def mean(x: Tensor[_D] | Ragged[_D]) -> Tensor[_D]:
    """The mean along the pipeline's axis."""
    return _reduce(_core.mean, x)


def prod(x: Tensor[_D] | Ragged[_D]) -> Tensor[_D]:
    """The product along the pipeline's axis."""
    return _reduce(_core.prod, x)


def max(x: Tensor[_D] | Ragged[_D]) -> Tensor[_D]:
    """The largest element along the pipeline's axis."""
    return _reduce(_core.max, x)


def min(x: Tensor[_D] | Ragged[_D]) -> Tensor[_D]:
    """The smallest element along the pipeline's axis."""
    return _reduce(_core.min, x)


def var(x: Tensor[_D] | Ragged[_D]) -> Tensor[_D]:
    """The variance along the pipeline's axis."""
    return _reduce(_core.var, x)


def std(x: Tensor[_D] | Ragged[_D]) -> Tensor[_D]:
    """The standard deviation along the pipeline's axis."""
    return _reduce(_core.std, x)


def logsumexp(x: Tensor[_D] | Ragged[_D]) -> Tensor[_D]:
    """log(sum(exp(x))) along the pipeline's axis."""
    return _reduce(_core.logsumexp, x)


def argmax(x: Tensor[_D] | Ragged[_D]) -> Tensor[_D]:
    """The index of the largest element along the pipeline's axis."""
    return _reduce(_core.argmax, x)


def argmin(x: Tensor[_D] | Ragged[_D]) -> Tensor[_D]:
    """The index of the smallest element along the pipeline's axis."""
    return _reduce(_core.argmin, x)


def softmax(x: _A) -> _A:
    """The softmax along the pipeline's axis."""
    axis = () if _axis.has_lost_axis(x) else _axis.axis_of(x)
    result: _A = _core.softmax(cast("Any", x), axis=axis)
    return result


def residuals(x: _On[_D, _A], m: Tensor[_D] | Ragged[_D]) -> _A:
    """`x` less `m`, a reduction of it along the pipeline's axis."""
    array: Any = x if isinstance(x, Ragged) else asarray(cast("Tensor", x))
    if m.ndim == array.ndim - 1:
        m = _core.expand_dims(m, axis=_axis.axis_of(array))
    result: _A = array - m
    return result


def square(x: _A) -> _A:
    """x * x."""
    return _core.square(x)
