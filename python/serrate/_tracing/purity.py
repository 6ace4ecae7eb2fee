"""What each kind of Python object can make a traced function depend on.

The compiled walk that takes a call's fingerprint asks these questions, and remembers the answers.
Every answer errs towards "opaque", which only means that the function runs on each call.
"""

from __future__ import annotations

import abc
import builtins
import collections
import dataclasses
import dis
import enum
import functools
import types
from collections.abc import Iterator
from typing import Any, Generic, Literal

import numpy as np

from serrate import _core
from serrate._devices import Device


class Kind(enum.IntFlag):
    """How the instances of a class are read."""

    HAS_PARTS = 1  # Through `parts`, and not through their attributes.
    ALL_ATTRIBUTES = 2  # And not only those that some code names.
    IS_CONTAINER = 4  # An argument's parts are arguments.
    IS_FOREIGN = 8  # Another library's array.
    IS_FIXED = 16  # The class itself never changes.
    LISTS_PARTS = 32  # Its attribute `_parts` is all that an instance depends on.


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _special(text: str) -> frozenset[str]:
    return frozenset(f"__{name}__" for name in text.split())


# Python calls special methods that no code names, so all of a class's count, except these.
UNUSED_METHODS = _special(
    "module doc dict weakref slots annotations annotate_func annotations_cache firstlineno "
    "static_attributes abstractmethods orig_bases parameters type_params match_args "
    "dataclass_fields dataclass_params init_subclass repr getstate setstate reduce "
    "getnewargs replace del"
)
CONSTRUCTORS = _special("new init post_init")  # These count only if the class itself is reached.
IMPLIED_NAMES = _names("impl forward backward simplify keys")  # serrate or Python calls these.

_HARMLESS_ATTRIBUTES = _special("call array_namespace") | CONSTRUCTORS
_REFLECTING_METHODS = _names("format format_map")  # A template can name any attribute.
_OPAQUE_OPCODES = _names("IMPORT_NAME LOAD_BUILD_CLASS MATCH_CLASS")
_PURE_BUILTINS = _names(
    "abs all any bool callable complex dict divmod enumerate filter float format frozenset int "
    "isinstance issubclass iter len list map max min next pow range repr reversed round set slice "
    "sorted str sum super tuple zip"
)
_PURE_MODULES = _names("math _operator itertools")
# Those of serrate's own functions and methods that read or change the state of the process.
_IMPURE = _names(
    "stats reset_peak empty_cache synchronize stream set_num_threads get_num_threads cache_info"
)
_PLAIN_BASES = (object, tuple, types.SimpleNamespace, Generic, abc.ABC)
_NATIVE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE, which no class statement sets.


def _is_own(module: object) -> bool:
    parts = str(module).split(".")
    return parts[0] == "serrate" and parts[1:2] not in (["_backend"], ["torch"])


def names_in(function: types.FunctionType) -> tuple[tuple[str, ...] | bool | None, set[str]]:
    """The globals that a function uses, and the attributes that it names.

    The first is None if it is opaque, and True if it is a constant that lives as long as Python.
    """
    code, used, attributes = function.__code__, dict[str, None](), set[str]()
    module = function.__globals__.get("__name__")
    wraps_repr = module in ("dataclasses", "reprlib") and code.co_name == "wrapper"
    if wraps_repr or code.co_qualname.startswith("__create_fn__."):
        return (), attributes  # A dataclass's generated method.
    if _is_own(module):
        is_nested = "<locals>" in code.co_qualname
        return None if code.co_name in _IMPURE else () if is_nested else True, attributes
    formats = False
    for step in instructions(code):
        if step.opname in _OPAQUE_OPCODES:
            return None, set()
        if step.opcode in dis.hasname:
            is_attribute = step.opname.endswith(("_ATTR", "_METHOD"))
            attributes.add(step.argval) if is_attribute else used.setdefault(step.argval)
        is_template = isinstance(step.argval, str) and "%" in step.argval
        formats = formats or is_template or step.opname.startswith("FORMAT")
    reflects = any(name.startswith("__") for name in attributes - _HARMLESS_ATTRIBUTES)
    if reflects or attributes & (_IMPURE | _REFLECTING_METHODS):
        return None, set()
    if formats or used.keys() & {"str", "repr", "format"}:
        attributes.add("__repr__")
    return tuple(used), attributes


def instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from instructions(constant)


def kind_of(cls: type) -> int:
    """A `Kind`. Native state shows only through a class's descriptors, which are opaque."""
    is_own = _is_own(cls.__module__)
    is_record = dataclasses.is_dataclass(cls)
    has_metaclass = type(cls) not in (type, abc.ABCMeta)
    is_plain = not has_metaclass and all(
        base in _PLAIN_BASES or not (base.__flags__ & _NATIVE or vars(base).get("__slots__"))
        for base in cls.__mro__
    )
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    is_standard = cls in _PLAIN_BASES or cls.__module__ == "enum"
    is_namespace = issubclass(cls, types.SimpleNamespace)
    lists_parts = is_own and "_parts" in getattr(cls, "__annotations__", ())
    flags = {
        Kind.HAS_PARTS: not is_plain,
        Kind.ALL_ATTRIBUTES: (is_own and not lists_parts) or is_record or is_namespace,
        Kind.IS_CONTAINER: is_record or is_named_tuple or issubclass(cls, dict),
        Kind.IS_FOREIGN: hasattr(cls, "__dlpack__") and not issubclass(cls, np.generic),
        Kind.LISTS_PARTS: lists_parts,
        Kind.IS_FIXED: is_own or is_standard or cls.__flags__ & _NATIVE,
    }
    return sum(flag for flag, holds in flags.items() if holds)


def parts(x: Any) -> tuple[Any, ...] | Literal[True] | None:
    """All that `x` depends on besides its class. True if it is a constant, None if opaque."""
    kind = type(x)
    if is_constant(x):
        return True
    if isinstance(x, type):
        return tuple(x) if isinstance(x, enum.EnumType) else None
    if isinstance(x, np.dtype) or kind in (int, complex, range, bytes):
        return (hex(x) if kind is int else repr(x),)
    if isinstance(x, Device):
        return (x.index,)
    if isinstance(x, np.number | np.bool_):
        return (x.tobytes().hex(),)
    if isinstance(x, enum.Enum):
        return x.name, x.value
    if isinstance(x, dict):
        factory = x.default_factory if isinstance(x, collections.defaultdict) else None
        base: Any = collections.OrderedDict if isinstance(x, collections.OrderedDict) else dict
        return tuple(base.items(x)), factory
    if dataclasses.is_dataclass(x):
        return tuple(getattr(x, field.name, None) for field in dataclasses.fields(x))
    if kind is types.MemberDescriptorType and dataclasses.is_dataclass(x.__objclass__):
        return ()
    read = _READERS.get(kind)
    found: tuple[Any, ...] | None = read and read(x)
    return found


def _of_container(method: Any) -> tuple[str] | None:
    """A class may borrow a method, as in `__getattr__ = dict.__getitem__`."""
    return (method.__qualname__,) if method.__objclass__ in (dict, tuple) else None


_READERS: dict[type, Any] = {
    slice: lambda x: (x.start, x.stop, x.step),
    set: tuple,
    frozenset: tuple,
    functools.partial: lambda x: (x.func, x.args, x.keywords),
    property: lambda x: (x.fget, x.fset, x.fdel),
    staticmethod: lambda x: (x.__func__,),
    types.MethodDescriptorType: _of_container,
    types.WrapperDescriptorType: _of_container,
    type(dis.Positions.lineno): lambda x: (),  # A named tuple's field.
}


def is_constant(x: object) -> bool:
    """Whether it is a pure native function, a class of values, a dtype or the like."""
    if x is Ellipsis or x is NotImplemented or isinstance(x, _core.DType):
        return True
    if not isinstance(x, type | types.BuiltinFunctionType):
        return False
    name, module = x.__name__, x.__module__
    if _is_own(module):
        return name not in _IMPURE
    if module == "builtins" and getattr(builtins, name, None) is x:
        return name in _PURE_BUILTINS or (isinstance(x, type) and issubclass(x, Exception))
    if isinstance(x, type) and issubclass(x, np.number | np.bool_):
        return module == "numpy"
    return module in _PURE_MODULES or x in (functools.partial, functools.reduce, tuple.__new__)
