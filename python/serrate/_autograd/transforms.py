"""grad, value_and_grad, vjp and stop_gradient."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from serrate import _core, _recording
from serrate._arguments import Substitution
from serrate._autograd.backward import Recording
from serrate._autograd.hidden import check_rebuildable
from serrate._convert import asarray
from serrate._core import Ragged, Segments, Tensor
from serrate._dtypes import is_float
from serrate._errors import DeviceMismatchError
from serrate._tracing.regions import shape_of, shapes_agree, tied_to
from serrate._tree import LEAVES, Leaf, Structure, flatten, unflatten

_T = TypeVar("_T")


def stop_gradient(x: _T) -> _T:
    """`x`, as a constant that no gradient flows through. It may be a tuple, dict or module too."""
    leaves: list[Leaf] = []
    structure = flatten(x, leaves)
    stopped: _T = unflatten(structure, map(_recording.stop_gradient, leaves))
    return stopped


def vjp(f: Callable[..., Any], /, *args: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`f(*args)`, and its pullback: from a gradient shaped like that, one for each argument.

    >>> sums, pullback = sr.vjp(lambda r: sr.sum(r, axis=1), sr.ragged([[1.0, 2.0], [3.0]]))
    >>> pullback(sr.asarray([10.0, 20.0]))[0].tolist()
    [[10.0, 10.0], [20.0]]
    """
    run = _Run(f, args, {}, range(len(args)))

    def pullback(grad: Any) -> tuple[Any, ...]:
        given: dict[int, Any] = {}
        _match(run.structure, grad, enumerate(run.results), given)
        return run.pull(given)

    return run.output, pullback


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives `f`'s result, and its gradient for the arguments at `argnums`.

    `f` returns a 0-D float Tensor, or with `has_aux` a pair of that and anything else.
    """
    if not callable(f):
        raise TypeError(f"grad: expected a function, got a {type(f).__name__}.")
    several = isinstance(argnums, Sequence)
    asked = [
        operator.index(each) for each in (argnums if isinstance(argnums, Sequence) else [argnums])
    ]

    @functools.wraps(f, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        chosen = _chosen(asked, args)
        run = _Run(f, args, kwargs, chosen, check=functools.partial(_check_loss, has_aux))
        gradients = run.pull({0: _core.ones_like(run.results[0])})
        return run.output, gradients if several else gradients[0]

    return differentiated


def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives `f`'s gradient, or with `has_aux` the pair of that and `f`'s second.

    A gradient has its argument's dtype and structure. Unused floats get zeros, and integers None.

    >>> sr.grad(lambda r: sr.sum(r * r))(sr.ragged([[1.0, 2.0], [3.0]])).tolist()
    [[2.0, 4.0], [6.0]]
    """
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


class _Run:
    """One call of `f`, recorded for the arguments at `chosen`."""

    def __init__(
        self,
        f: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        chosen: Sequence[int],
        check: Callable[[Any], None] = lambda output: None,
    ) -> None:
        self._leaves: list[Leaf] = []
        options = functools.cache(lambda: _like_arrays_in(args))
        borrowed: list[Tensor] = []

        def adopt(foreign: object) -> Tensor:
            borrowed.append(asarray(foreign))
            return borrowed[-1]

        self._arguments = [
            flatten(_with_tensors(args[i], options), self._leaves, adopt) for i in chosen
        ]
        for index, structure in zip(chosen, self._arguments, strict=True):
            check_rebuildable(index, structure)
        self.structure: Structure = None

        def on_leaves(leaves: list[Leaf]) -> list[Leaf]:
            supply, given = iter(leaves), list(args)

            def replace(x: Any, in_dataclass: bool) -> Any:
                return next(supply) if _is_array(x) or (_is_real(x) and not in_dataclass) else x

            # A tensor that occurs several times in the arguments gets a gradient for each.
            substitution = Substitution(replace, shares=False)
            for index in chosen:
                given[index] = substitution.apply(args[index])
            output = substitution.call(f, *given, **kwargs)
            check(output)
            results: list[Leaf] = []
            self.structure = flatten(output, results)
            return results

        self._recording = Recording(on_leaves, self._leaves, [True] * len(self._leaves), borrowed)
        self.results = self._recording.results
        self.output = unflatten(self.structure, iter(self.results))

    def pull(self, grads: dict[int, Any]) -> tuple[Any, ...]:
        # Rules pass arrays on untouched, but a write to one gradient must not show in another.
        given = [x for x in (*self._leaves, *self.results) if not isinstance(x, Segments)]
        taken = {_recording.memory_id(each) for each in (*grads.values(), *given)}
        gradients: list[Any] = []
        for leaf, g in zip(self._leaves, self._recording.pull(grads), strict=True):
            if g is None:
                g = (
                    _core.zeros_like(leaf)
                    if isinstance(leaf, Tensor | Ragged) and is_float(leaf)
                    else None
                )
            elif _recording.memory_id(g) in taken:
                g = _core._copy(g)
            else:
                taken.add(_recording.memory_id(g))
            gradients.append(g)
        supply = iter(gradients)
        return tuple(_without_integers(unflatten(each, supply)) for each in self._arguments)


def _chosen(asked: Sequence[int], args: Sequence[Any]) -> list[int]:
    chosen = [each + len(args) if each < 0 else each for each in asked]
    if not all(0 <= each < len(args) for each in chosen) or len(set(chosen)) < len(chosen):
        raise ValueError(
            f"grad: argnums must name different positional arguments, got {tuple(asked)} in a call "
            f"with {len(args)}."
        )
    for index in chosen:
        argument = args[index]
        given = asarray(argument) if isinstance(argument, np.ndarray) else argument
        is_single = isinstance(given, Tensor | Ragged | Segments | int | np.integer | str | None)
        if is_single and not is_float(given):
            kind = getattr(argument, "dtype", type(argument).__name__)
            raise TypeError(
                f"grad: argument {index} is {kind}, and only floats have gradients. Convert it "
                "with astype, or choose another argument with argnums."
            )
    return chosen


def _check_loss(has_aux: bool, output: Any) -> None:
    if has_aux and not (isinstance(output, tuple | list) and len(output) == 2):
        raise TypeError(
            f"grad: with has_aux the function must return (loss, aux), got {type(output).__name__}."
        )
    loss = output[0] if has_aux else output
    if not isinstance(loss, Tensor | Ragged):
        hint = " For a pair, pass has_aux=True." if isinstance(loss, tuple) else ""
        raise TypeError(
            f"grad: the function must return a 0-D float Tensor, got {type(loss).__name__}.{hint}"
        )
    if not is_float(loss):
        raise TypeError(f"grad: the function must return a 0-D float Tensor, got {loss.dtype}.")
    if loss.ndim != 0:
        raise ValueError(
            f"grad: the function must return a scalar, a 0-D Tensor, got shape {shape_of(loss)}. "
            "Sum it, or use vjp."
        )


def _match(structure: Structure, grad: Any, results: Any, given: dict[int, Any]) -> None:
    """Pairs the parts of `grad` with the numbered `results`. None stands for zeros."""
    if structure is None:
        index, result = next(results)
        if grad is not None and is_float(result):
            given[index] = _checked_gradient(grad, result)
        return
    kind, detail, children = structure
    if not children:
        return
    parts: Any = [None] * len(children) if grad is None else grad
    if grad is not None and issubclass(kind, dict):
        fits = isinstance(grad, dict) and set(grad) == set(detail.keys)
        parts = fits and [*(grad[k] for k in detail.keys), *[None] * len(detail.attributes or ())]
    elif grad is not None and not issubclass(kind, tuple | list):
        parts = isinstance(grad, kind) and [getattr(grad, name) for name in detail]
    if not isinstance(parts, tuple | list) or len(parts) != len(children):
        raise ValueError(
            f"pullback: the result is a {kind.__name__} of {len(children)}, so its gradient must "
            f"be one like it, got a {type(grad).__name__} that is not."
        )
    for child, part in zip(children, parts, strict=True):
        _match(child, part, results, given)


def _checked_gradient(grad: Any, result: Tensor | Ragged) -> Tensor | Ragged:
    g: Tensor | Ragged
    if isinstance(grad, (Tensor, Ragged)):
        g = grad
    elif isinstance(grad, int | float | np.generic | list | tuple):
        g = asarray(grad, dtype=result.dtype, device=result.device)
    else:
        g = asarray(grad)
    is_alike = _recording.sizes(g) == _recording.sizes(result)
    if not is_alike and not shapes_agree(shape_of(g), shape_of(result)):
        raise ValueError(
            f"pullback: the result has shape {shape_of(result)}, but its gradient {shape_of(g)}."
        )
    if g.device != result.device:
        raise DeviceMismatchError(
            f"pullback: the result is on {result.device}, but its gradient on {g.device}. Move it "
            f"with .to('{result.device}')."
        )
    return _recording.converted(tied_to("pullback", g, result), result.dtype)


def _like_arrays_in(args: Sequence[Any]) -> dict[str, Any]:
    """How a Python float becomes a tensor: beside the first float array, and as wide as any."""
    floats: list[Any] = []

    def note(x: Any, _: bool) -> Any:
        if is_float(x) or (isinstance(x, np.ndarray) and x.dtype.kind == "f"):
            floats.append(x)
        return x

    Substitution(note).apply(tuple(args))
    is_wide = any("float64" in str(x.dtype) for x in floats)
    device = getattr(floats[0], "device", None) if floats else None
    return {"dtype": _core.float64 if is_wide else None, "device": device}


def _is_array(x: object) -> bool:
    return type(x) in LEAVES or (hasattr(type(x), "__dlpack__") and not isinstance(x, np.generic))


def _is_real(x: object) -> bool:
    return isinstance(x, float | np.floating)


# The numbers in a module or a dataclass are its settings, and stay.


def _with_tensors(tree: Any, options: Callable[[], dict[str, Any]]) -> Any:
    def replace(x: Any, in_dataclass: bool) -> Any:
        if in_dataclass or not _is_real(x):
            return x
        return asarray(x, **options() if type(x) is float else {"device": options()["device"]})

    return Substitution(replace, shares=False).apply(tree)


def _without_integers(tree: Any) -> Any:
    def replace(x: Any, in_dataclass: bool) -> Any:
        return None if isinstance(x, int | np.integer) and not in_dataclass else x

    return Substitution(replace, shares=False).apply(tree)
