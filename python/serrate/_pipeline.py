"""Composing steps into one fused callable."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar, overload

import numpy as np

import serrate
from serrate import _axis, _core
from serrate._convert import asarray, ragged
from serrate._fuse import CacheInfo, Fused
from serrate._pickle import check_version

if TYPE_CHECKING:
    from serrate._core import _D, _Either, _To
    from serrate._devices import Cpu, DeviceLike, UnknownDevice
    from serrate._sources import Argument, Numbers, Setting, Target, TuplePipeline
else:
    Target = TypeVar("Target")

_Named: TypeAlias = str | Sequence[str]
_Names: TypeAlias = tuple[str, ...]
_STATE_VERSION = 1
_ROWS = (list, tuple, np.ndarray)


class _Step(NamedTuple):
    inputs: _Names | None  # None: the previous step's result.
    op: Callable[..., Any]
    outputs: str | _Names | None  # One name for the whole result, or one for each of its parts.


class Pipeline(Generic[Target]):
    """Steps composed into one fused callable. `pipeline` makes one, and `p | q` joins two.

    Its type parameter is the device on which it places NumPy arrays and lists.
    """

    __module__ = "serrate"
    _parts: tuple[object, ...]  # All that a call's fingerprint need visit.

    def __init__(
        self,
        *steps: Any,
        inputs: _Named | None = None,
        outputs: _Named | None = None,
        device: DeviceLike | None = None,
    ) -> None:
        if not steps:
            raise ValueError("pipeline: needs at least one step.")
        self._steps = [_parse_step(index, step) for index, step in enumerate(steps)]
        first = self._steps[0].inputs
        self._inputs = _names("inputs", inputs) if inputs is not None else _unique(first)
        self._outputs = None if outputs is None else _names("outputs", outputs)
        self._device = None if device is None else _core._device(device)
        self._fused = Fused(self._run)
        wiring = [(step.inputs, step.outputs) for step in self._steps]
        settings = repr((wiring, self._inputs, self._outputs, self._device))
        self._parts = (settings, *(step.op for step in self._steps))
        self.__name__ = "pipeline"
        self._check_names()

    def _check_names(self) -> None:
        known = dict.fromkeys(self._inputs or ())
        if len(known) < len(self._inputs or ()):
            raise ValueError(f"pipeline: inputs must differ, got {self._inputs}.")

        def check(names: _Names | None, user: str) -> None:
            for name in names or ():
                if name not in known:
                    raise ValueError(f"pipeline: {user} names {name!r}, but has only {[*known]}.")

        for index, step in enumerate(self._steps):
            check(step.inputs, _label(index, step.op))
            if step.outputs is not None:
                known.update(dict.fromkeys(_names("a step's name", step.outputs)))
        check(self._outputs, "outputs")

    @overload
    def __call__(
        self, x: _core._Array[_D], /, *args: Argument[_D], **kwargs: Argument[_D]
    ) -> _Either[_D]: ...
    @overload
    def __call__(
        self, /, *args: _core._Array[_D] | Setting, **kwargs: _core._Array[_D] | Setting
    ) -> _Either[_D]: ...
    @overload
    def __call__(
        self,
        /,
        *args: _core._Array[Target] | Numbers | Setting,
        **kwargs: _core._Array[Target] | Numbers | Setting,
    ) -> _Either[Target]: ...
    @overload
    def __call__(self, /, *args: Argument[_D], **kwargs: Argument[_D]) -> _Either[_D]: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = self._arguments(args, kwargs)
        return self._fused(*args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> _core.Plan:
        """The fused steps that a call with these arguments takes. Nothing is computed."""
        args, kwargs = self._arguments(args, kwargs)
        return self._fused.explain(*args, **kwargs)

    def cache_info(self) -> CacheInfo:
        """How many calls reused a trace (`hits`), and how many traced (`misses`)."""
        return self._fused.cache_info()

    def __or__(self, other: Callable[..., Any]) -> Pipeline[Target]:
        if not callable(other):
            return NotImplemented
        return Pipeline(self, other, inputs=self._inputs, device=self._device)

    def __repr__(self) -> str:
        return f"pipeline({', '.join(_name_of(step.op) for step in self._steps)})"

    def _arguments(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments as arrays; all by position if the pipeline has named parameters."""
        if self._inputs is not None and (kwargs or len(args) != len(self._inputs)):
            rest = self._inputs[len(args) :]
            if len(args) > len(self._inputs) or set(rest) != set(kwargs):
                raise TypeError(
                    f"pipeline: takes the arguments {self._inputs}, got {len(args)} by position "
                    f"and {tuple(kwargs)} by name."
                )
            args, kwargs = (*args, *(kwargs[name] for name in rest)), {}
        return (
            tuple([self._placed(each) for each in args]),
            {name: self._placed(each) for name, each in kwargs.items()},
        )

    def _placed(self, argument: Any) -> Any:
        if isinstance(argument, np.ndarray):
            return asarray(argument, device=self._device)
        if type(argument) is not list or not _holds_numbers(argument):
            return argument
        nested = argument and all(isinstance(each, _ROWS) for each in argument)
        if nested and len({len(each) for each in argument}) > 1:
            return ragged(argument, device=self._device)
        return asarray(argument, device=self._device)

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        return _axis.as_one_pipeline(lambda: self._run_steps(args, kwargs))

    def _run_steps(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        named = dict(zip(self._inputs or (), args, strict=False))
        result: Any = args
        for index, step in enumerate(self._steps):
            if step.inputs is not None:
                result = tuple(named[name] for name in step.inputs)
            given = result if isinstance(result, tuple) else (result,)
            result = _run_step(index, step, given, kwargs if index == 0 else {})
            if isinstance(step.outputs, str):
                named[step.outputs] = result
            elif step.outputs is not None:
                named.update(zip(step.outputs, result, strict=True))
        return result if self._outputs is None else tuple(named[name] for name in self._outputs)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": _STATE_VERSION,
            "steps": [(step.inputs, _stored(step.op), step.outputs) for step in self._steps],
            "inputs": self._inputs,
            "outputs": self._outputs,
            "device": self._device and str(self._device),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version("pipeline", state["version"], _STATE_VERSION)
        steps = [
            (inputs, getattr(serrate, op) if isinstance(op, str) else op, outputs)
            for inputs, op, outputs in state["steps"]
        ]
        Pipeline.__init__(
            self, *steps, inputs=state["inputs"], outputs=state["outputs"], device=state["device"]
        )


@overload
def pipeline(
    *steps: Any, inputs: _Named | None = None, outputs: None = None, device: UnknownDevice
) -> Pipeline: ...
@overload
def pipeline(
    *steps: Any, inputs: _Named | None = None, outputs: None = None, device: _To
) -> Pipeline[_To]: ...
@overload
def pipeline(
    *steps: Any, inputs: _Named | None = None, outputs: None = None, device: None = None
) -> Pipeline[Cpu]: ...
@overload
def pipeline(
    *steps: Any, inputs: _Named | None = None, outputs: _Named, device: DeviceLike | None = None
) -> TuplePipeline: ...
def pipeline(
    *steps: Any,
    inputs: _Named | None = None,
    outputs: _Named | None = None,
    device: DeviceLike | None = None,
) -> Pipeline:
    """Compose steps into one fused callable.

    A step is `op`, `(op,)`, `(inputs, op)`, `(op, name)` or `(inputs, op, name)`; its default
    input is the previous step's result. The parameters are `inputs`, or else the first step's.
    `outputs` names what to return as a tuple; the default is the last result. NumPy arrays and
    lists given to the pipeline go on `device`.

    >>> from serrate import steps
    >>> variance = sr.pipeline(
    ...     ("x", steps.mean, "m"), (("x", "m"), steps.residuals), steps.square, steps.mean
    ... )
    >>> variance(sr.ragged([[1.0, 3.0], [5.0]])).tolist()
    [1.0, 0.0]
    """
    return Pipeline(*steps, inputs=inputs, outputs=outputs, device=device)


def _parse_step(index: int, step: Any) -> _Step:
    parts = tuple(step) if isinstance(step, (tuple, list)) else (step,)
    if 1 <= len(parts) <= 2 and callable(parts[0]):
        parts = (None, *parts)
    if not 2 <= len(parts) <= 3 or not callable(parts[1]):
        raise TypeError(
            f"pipeline: step {index} must be op, (op,), (inputs, op), (op, name) or "
            f"(inputs, op, name) with a callable op, got {step!r}."
        )
    inputs, op = parts[:2]
    outputs = parts[2] if len(parts) == 3 else None
    if outputs is not None and not isinstance(outputs, str):
        outputs = _names(f"the name of step {index}", outputs)
    return _Step(
        None if inputs is None else _names(f"the inputs of step {index}", inputs), op, outputs
    )


def _names(what: str, given: object) -> _Names:
    names = tuple(given) if isinstance(given, (tuple, list)) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"pipeline: {what} must be a string or a tuple of them, got {given!r}.")
    return tuple(map(str, names))


def _unique(names: _Names | None) -> _Names | None:
    return None if names is None else tuple(dict.fromkeys(names))


def _name_of(op: Callable[..., Any]) -> str:
    return str(getattr(op, "__name__", type(op).__name__))


def _label(index: int, op: Callable[..., Any]) -> str:
    return f"step {index} ({_name_of(op)})"


def _stored(op: Callable[..., Any]) -> object:
    """One of serrate's own functions by its public name, which every release keeps."""
    return _name_of(op) if getattr(serrate, _name_of(op), None) is op else op


def _holds_numbers(items: Sequence[Any]) -> bool:
    for item in items:
        if not isinstance(item, (list, tuple)):
            return isinstance(item, (int, float, np.generic, np.ndarray))
        if item:
            return _holds_numbers(item)
    return True


def _run_step(index: int, step: _Step, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Trace one step. Errors gain its label, both now and whenever the trace is replayed."""
    label = "pipeline " + _label(index, step.op)
    outer = _core._exchange_scope(label)
    try:
        if outer:
            _core._exchange_scope(f"{outer}: {label}")
        result = step.op(*args, **kwargs)
        if isinstance(step.outputs, tuple):
            count = len(result) if isinstance(result, (tuple, list)) else 1
            if count != len(step.outputs):
                raise ValueError(f"it gave {count} results for the names {step.outputs}.")
            result = tuple(result) if isinstance(result, (tuple, list)) else (result,)
        return result
    except Exception as error:
        if error.args == (str(error),):
            error.args = (f"{label}: {error}",)
        else:  # Its arguments are data, such as a missing key, that callers may rely on.
            error.add_note(f"in {label}")
        raise
    finally:
        _core._exchange_scope(outer)
