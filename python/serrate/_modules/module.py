"""The Module class, and one call of a module."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, dataclass_transform

from serrate import _core, _recording
from serrate._convert import asarray
from serrate._core import Ragged, Tensor
from serrate._dtypes import is_float
from serrate._modules.notation import Notation, Spec, check_declared
from serrate._pickle import check_version
from serrate._thread_state import call_with
from serrate._tracing.regions import enclose, shape_of, shapes_agree, tied_to
from serrate._tree import Leaf, flatten, unflatten

_STATE_VERSION = 1

_deferring = ContextVar("deferring", default=False)


def record(function: Callable[..., Any], leaves: list[Leaf], defers: bool) -> _recording.Graph:
    """If it `defers`, a module only declares its results, and `impl` waits for lowering."""
    return call_with(
        _deferring.get, _deferring.set, defers, lambda: _recording.record(function, leaves)
    )


@dataclass_transform(eq_default=False)
class Module:
    """A named op that is built from other ops. Its annotated fields make its constructor.

    A subclass defines `impl(self, *inputs)`, and declares its result with `where="..."` or
    `forward(self, *specs)`. It may define `backward(self, grad, *inputs)` and
    `simplify(self, *inputs)`. Fields that hold arrays or modules are its parameters.

    >>> class Scale(sr.Module, where="X[~] -> X[~]"):
    ...     factor: float
    ...
    ...     def impl(self, x):
    ...         return x * self.factor
    >>> Scale(2.0)(sr.ragged([[1.0], [2.0, 3.0]])).tolist()
    [[2.0], [4.0, 6.0]]
    """

    __module__ = "serrate"
    _notation: ClassVar[Notation | None] = None
    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, where: str | None = None, **others: Any) -> None:
        super().__init_subclass__(**others)
        dataclasses.dataclass(eq=False)(cls)
        name = cls.__name__
        if not callable(getattr(cls, "impl", None)):
            raise TypeError(f"{name}: a Module needs an impl(self, *inputs) method.")
        if where is not None:
            if not isinstance(where, str):
                raise TypeError(f"{name}: where= must be a str, got {type(where).__name__}.")
            cls._notation = Notation(name, where, cls.__dataclass_fields__)
        elif "forward" in vars(cls):
            cls._notation = None
        if cls._notation is None and not hasattr(cls, "forward"):
            raise TypeError(
                f'{name}: a Module declares its result, with where="X[~] -> X[~]" beside its base '
                "class or with a forward(self, *specs) method."
            )

    def __call__(self, *inputs: Any) -> Any:
        try:
            return ModuleCall(self, inputs).run()
        except RecursionError as error:
            raise _naming_the_cycle(error, type(self).__name__) from None

    def __getstate__(self) -> dict[str, Any]:
        return {"version": _STATE_VERSION, "fields": vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(type(self).__name__, state["version"], _STATE_VERSION)
        vars(self).update(state["fields"])


def _naming_the_cycle(error: RecursionError, name: str) -> RecursionError:
    """Each module on the stack adds its name to the error, until a name repeats."""
    callers: list[str] | None = vars(error).setdefault("_modules", [])
    if callers is None:
        return error
    if name not in callers:
        callers.append(name)
        return error
    cycle = [name, *reversed(callers[callers.index(name) :])]
    error.args = (f"{name}: these modules call one another without end: {' -> '.join(cycle)}.",)
    vars(error)["_modules"] = None
    return error


class ModuleCall:
    """A module and its inputs. It is the region that stands for them in a graph."""

    def __init__(self, module: Any, inputs: Sequence[Any]) -> None:
        self.name = type(module).__name__
        self.has_backward = hasattr(module, "backward")
        self.leaves: list[Leaf] = []
        self._inputs = flatten(
            _with_arrays(inputs) if module._notation else tuple(inputs), self.leaves
        )
        self.input_count = len(self.leaves)
        self._module = flatten(module, self.leaves)
        if self.has_backward and len(self.leaves) > self.input_count:
            raise TypeError(
                f"{self.name}: a module with a backward method cannot have parameters, since that "
                "gives only the inputs' gradients. Pass them as inputs."
            )
        self.attrs = {name: x for name, x in vars(module).items() if not _is_parameter(x)}
        self.is_deferred = False
        self._original = module

    def run(self) -> Any:
        module, leaves, self.leaves, self._original = self._original, self.leaves, [], None
        inputs = unflatten(self._inputs, iter(leaves))
        declared = self._declare(module, inputs)
        self._is_tuple = not isinstance(declared, Spec)
        self._specs = specs = (declared,) if isinstance(declared, Spec) else declared
        for spec in specs:
            check_declared(self.name, spec)
        is_tracing = _core._is_tracing()
        if is_tracing and hasattr(module, "simplify"):
            simpler = module.simplify(*inputs)
            if simpler is not None:
                return self._whole(self._checked("simplify", simpler))
        self.is_deferred = is_tracing and _deferring.get() and not _recording.is_taping()
        if self.is_deferred:
            device = next((each.device for each in leaves), _core._device("cpu"))
            results: list[Any] = [
                _recording.placeholder(_sizes(each.shape), each.dtype, device) for each in specs
            ]
        else:
            results = self._implement(module, leaves)
        if is_tracing or (self.has_backward and _recording.is_taping()):
            results = enclose(self, leaves, results)
        return self._whole(results)

    def lower(self, leaves: list[Leaf]) -> list[Leaf]:
        """The results of a deferred call, from other leaves of the same shapes."""
        try:
            return self._implement(
                unflatten(self._module, iter(leaves[self.input_count :])), leaves
            )
        except RecursionError as error:
            raise _naming_the_cycle(error, self.name) from None

    def inputs_from(self, leaves: list[Leaf]) -> tuple[Any, ...]:
        inputs: tuple[Any, ...] = unflatten(self._inputs, iter(leaves))
        return inputs

    def backward(
        self, inputs: list[Leaf], wanted: tuple[bool, ...], grads: Mapping[int, Any]
    ) -> Sequence[Any]:
        given, module = self.inputs_from(inputs), unflatten(self._module, iter(()))
        # Copies, since other ops may share these gradients and `backward` may write to them.
        upstream = {index: _core.positive(g) for index, g in grads.items()}
        if len(grads) < len(self._specs):  # Only impl knows this call's sizes, and its lengths.
            unused = self._implement(module, inputs, checked=False)
            upstream = {i: upstream.get(i, _core.zeros_like(x)) for i, x in enumerate(unused)}
        pulled = module.backward(self._whole([upstream[i] for i in sorted(upstream)]), *given)
        if not isinstance(pulled, tuple | list) or len(pulled) != len(given):
            count = f" of {len(pulled)}" if isinstance(pulled, tuple | list) else ""
            raise TypeError(
                f"{self.name}: backward must return a tuple with a gradient, or None, for each of "
                f"its {len(given)} inputs, got a {type(pulled).__name__}{count}."
            )
        gradients: list[Any] = []
        for index, (x, g) in enumerate(zip(given, pulled, strict=True)):
            gradients += self._gradient_leaves(index, x, g)
        return gradients

    def _gradient_leaves(self, index: int, x: Any, g: Any) -> list[Any]:
        of_input: list[Any] = []
        of_gradient: list[Any] = []
        flatten(x, of_input)
        if g is None or not any(map(is_float, of_input)):
            return [None] * len(of_input)
        flatten(g, of_gradient)
        shapes = [[shape_of(leaf) for leaf in each] for each in (of_input, of_gradient)]
        if len(of_input) != len(of_gradient) or not all(map(shapes_agree, *shapes)):
            raise ValueError(
                f"{self.name}: input {index} has shape {', '.join(map(str, shapes[0]))}, but "
                f"backward gives it {', '.join(map(str, shapes[1])) or type(g).__name__}."
            )
        return [
            tied_to(self.name, each, leaf) if is_float(leaf) else None
            for each, leaf in zip(of_gradient, of_input, strict=True)
        ]

    def _declare(self, module: Any, inputs: Sequence[Any]) -> Spec | tuple[Spec, ...]:
        if module._notation is not None:
            declared: Spec | tuple[Spec, ...] = module._notation.results(inputs, module)
            return declared
        specs = [
            Spec(shape_of(x), x.dtype) if isinstance(x, Tensor | Ragged) else x for x in inputs
        ]
        declared = module.forward(*specs)
        if isinstance(declared, Spec):
            return declared
        if not isinstance(declared, tuple) or not all(isinstance(x, Spec) for x in declared):
            raise TypeError(
                f"{self.name}: forward must return a Spec or a tuple of them, got {declared!r}."
            )
        return declared

    def _implement(self, module: Any, leaves: list[Leaf], checked: bool = True) -> list[Any]:
        # With a backward method, impl may do what no gradient could flow through.
        if self.has_backward and (_core._is_tracing() or _recording.is_taping()):
            leaves = [_recording.enter_region(each) for each in leaves]
        result = module.impl(*self.inputs_from(leaves))
        return self._checked("impl", result) if checked else list(result)

    def _checked(self, method: str, result: Any) -> list[Any]:
        results = list(result) if isinstance(result, tuple) else [result]
        if isinstance(result, tuple) != self._is_tuple or len(results) != len(self._specs):
            got = f"a tuple of {len(results)}" if isinstance(result, tuple) else "one result"
            wanted = f"a tuple of {len(self._specs)}" if self._is_tuple else "one result"
            raise ValueError(f"{self.name}: it declares {wanted}, but {method} gives {got}.")
        for x, spec in zip(results, self._specs, strict=True):
            is_array = isinstance(x, Tensor | Ragged)
            if not (is_array and shapes_agree(shape_of(x), spec.shape) and x.dtype == spec.dtype):
                got = f"{x.dtype} of shape {shape_of(x)}" if is_array else f"a {type(x).__name__}"
                raise ValueError(
                    f"{self.name}: it declares {spec.dtype} of shape {tuple(spec.shape)}, but "
                    f"{method} gives {got}."
                )
        return results

    def _whole(self, results: Sequence[Any]) -> Any:
        return tuple(results) if self._is_tuple else results[0]


def _with_arrays(inputs: Sequence[Any]) -> tuple[Any, ...]:
    """Numbers become 0-D tensors beside the first array, whose dtype a float adopts."""
    first = next((x for x in inputs if isinstance(x, Tensor | Ragged)), None)
    device = None if first is None else first.device
    dtype = first.dtype if first is not None and is_float(first) else None
    return tuple(
        asarray(x, dtype=dtype if isinstance(x, float) else None, device=device)
        if isinstance(x, int | float)
        else x
        for x in inputs
    )


def _is_parameter(value: object) -> bool:
    leaves: list[Leaf] = []
    flatten(value, leaves)
    parts = (
        value.values()
        if isinstance(value, dict)
        else value
        if isinstance(value, list | tuple)
        else [value]
    )
    return bool(leaves) or any(isinstance(each, Module) for each in parts)


def _sizes(shape: Sequence[int | None]) -> list[int]:
    names: dict[int | None, int] = {None: _recording.RAGGED, -1: _recording.UNKNOWN}
    return [names.get(size, size or 0) for size in shape]
