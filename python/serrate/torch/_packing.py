"""Arguments and results as nested tuples of tensors and constants, for Dynamo's graphs."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch._dynamo import comptime, exc, guards

from serrate._errors import TraceError
from serrate._tree import DictDetail, Structure, built

_F = TypeVar("_F", bound=Callable[..., Any])


def constant(function: _F) -> _F:
    """Dynamo runs it while it traces, and keeps the result."""
    return cast(_F, torch.compiler.assume_constant_result(function))  # type: ignore[no-untyped-call]


_PLAIN = (torch.Tensor, bool, int, float, str, type(None), torch.dtype, torch.device)

_attributes: list[str] = []
_objects: dict[str, Any] = {}  # Those that graphs name, by identity.


def local(context: Any, name: str) -> Any:
    return context.get_local(name)._i_will_not_complain_if_bc_breaks_VariableTracker()


def side_effects(context: Any) -> Any:
    return context._i_will_not_complain_if_bc_breaks_InstructionTranslator().output.side_effects


def _keep(context: Any) -> None:
    """Dynamo passes only constants to `constant` functions, so this hands over any object."""
    variable = local(context, "x").realize()
    if variable.source is not None:
        guards.install_guard(variable.source.make_guard(guards.GuardBuilder.ID_MATCH))
    elif not variable.is_python_constant():
        raise exc.Unsupported("serrate.torch.function: make this argument outside compiled code.")
    x = variable.value if hasattr(variable, "value") else variable.as_python_constant()
    _objects.pop(hex(id(x)), None)
    _objects[hex(id(x))] = x


@constant
def _last_kept() -> str:
    return next(reversed(_objects))


def _find_attributes(context: Any) -> None:
    """Fields, and what else was set on the object, before or in the compiled code."""
    variable = local(context, "x").realize()
    fields = [field.name for field in dataclasses.fields(variable.value)]
    stored = side_effects(context).store_attr_mutations.get(variable, {})
    _attributes[:] = {*fields, *getattr(variable.value, "__dict__", ()), *stored}


@constant
def _last_attributes() -> tuple[str, ...]:
    return tuple(sorted(_attributes))


def _attributes_of(x: object) -> tuple[str, ...]:
    comptime.comptime(_find_attributes)
    return _last_attributes()


def _name_of(x: object) -> str:
    comptime.comptime(_keep)
    return _last_kept()


def _refuse_scalar(_: Any) -> None:
    raise exc.Unsupported(
        "serrate.torch.function: torch.compile cannot tell a NumPy scalar from an array, whose "
        "dtype would count. Pass a Python number or a tensor."
    )


def pack(x: Any) -> tuple[Any, ...]:
    """A tag, and what it takes to make `x` again."""
    if isinstance(x, _PLAIN):
        return "plain", x
    if isinstance(x, np.ndarray):  # To Dynamo it is a tensor already.
        if x.ndim == 0:
            comptime.comptime(_refuse_scalar)
        return "plain", torch.from_numpy(x)
    if type(x) is tuple or type(x) is list:
        return "tuple" if type(x) is tuple else "list", [pack(each) for each in x]
    if type(x) is dict:
        return "dict", [pack(each) for each in x.values()], [*x]
    if isinstance(x, tuple):
        return "record", [pack(each) for each in x], None, _name_of(type(x))
    if dataclasses.is_dataclass(x):
        names = _attributes_of(x)
        return "record", [pack(getattr(x, name)) for name in names], names, _name_of(type(x))
    return "object", _name_of(x)


def unpack(packed: Sequence[Any]) -> Any:
    tag, content, *rest = packed
    if tag == "plain":  # A symbolic number becomes a constant of this graph.
        is_symbolic = isinstance(content, torch.SymInt | torch.SymFloat | torch.SymBool)
        return content.node.pytype(content) if is_symbolic else content
    if tag == "object":
        return _objects[content]
    items = [*map(unpack, content)]
    if tag == "record":
        return built(_objects[rest[1]], rest[0], items)
    if tag == "dict":
        return built(dict, DictDetail(tuple(rest[0])), items)
    return items if tag == "list" else tuple(items)


def objects_in(packed: Sequence[Any]) -> list[Any]:
    if packed[0] in ("plain", "object"):
        return [_objects[packed[1]]] if packed[0] == "object" else []
    return [x for each in packed[1] for x in objects_in(each)]


def describe_result(structure: Structure, indices: Any = None) -> Any:
    """The result in the form of `pack`, with each tensor's index for a tag."""
    indices = indices or itertools.count()
    if structure is None:
        return "tensor", next(indices)
    kind, detail, children = structure
    if children is None and isinstance(detail, _PLAIN):
        return "plain", detail
    items = tuple(describe_result(child, indices) for child in children or ())
    if kind is tuple or kind is list:
        return kind.__name__, items
    if kind is dict:
        return "dict", items, detail.keys
    if children is not None and _is_made_by_constructor(kind, detail):
        return "record", items, detail, kind
    raise TraceError(
        f"serrate.torch.function: under torch.compile, a function cannot return a {kind.__name__}. "
        "Return tensors in a tuple, list, dict, or a dataclass with only plain fields."
    )


def _is_made_by_constructor(kind: Any, names: Any) -> bool:
    """Dynamo makes a record by calling its type, which must then do no more than store items."""
    if issubclass(kind, tuple):
        return "_fields" in vars(next(each for each in kind.__mro__ if "__new__" in vars(each)))
    if issubclass(kind, dict) or hasattr(kind, "__post_init__"):
        return False
    fields = {field.name for field in dataclasses.fields(kind) if field.init}
    return fields == {*names} and inspect.getfile(kind.__init__).startswith("<")


def make_result(described: Any, tensors: Sequence[Any]) -> Any:
    tag, content = described[0], described[1]
    if tag == "tensor":
        return tensors[content]
    if tag == "plain":
        return content
    items = [make_result(each, tensors) for each in content]
    if tag == "record" and described[2] is None:
        return described[3](*items)
    if tag == "record":
        return described[3](**dict(zip(described[2], items, strict=True)))
    if tag == "dict":
        return dict(zip(described[2], items, strict=True))
    return items if tag == "list" else tuple(items)
