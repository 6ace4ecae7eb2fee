"""Awkward Array as a second oracle for the steps on nested batches that it can run.

It knows nothing of serrate's law, so it checks the first oracle's reading of it too. Its dtypes
and NaNs differ, so it gets finite values in float64.
"""

import dataclasses
import functools
import importlib.util
import itertools
import types

import numpy as np
from support import INF, NAN
from support.nested import nest_lists

from .compare import Mismatch, assert_expected

IS_INSTALLED = importlib.util.find_spec("awkward") is not None
_MOST_ELEMENTS = 2000
_ARITHMETIC = ("add", "subtract", "multiply", "divide", "maximum", "minimum", "greater", "less")
_REDUCTIONS = ("sum", "prod", "max", "min", "mean", "argmax", "argmin", "count_nonzero")


class _Unsupported(Exception):
    pass


def _need(condition):
    if not condition:
        raise _Unsupported


@dataclasses.dataclass
class _Operand:
    """An array of the first oracle, which gives Awkward's when it is indexed."""

    array: object

    def __getattr__(self, name):
        raise _Unsupported

    def __getitem__(self, key):
        x = self.array
        if isinstance(key, _Operand):
            _need(x.is_ragged and (key.array.dtype == "bool" or not key.array.is_ragged))
            return _lists(x)[_lists(key.array, "bool" if key.array.dtype == "bool" else "int64")]
        _need(all(isinstance(each, slice) for each in (key if isinstance(key, tuple) else [key])))
        return _lists(x)[key]


def _lists(x, dtype="float64"):
    import awkward as ak

    _need(x.data.size > 0)  # It loses the trailing sizes of what is empty.
    array = ak.from_numpy(np.ascontiguousarray(x.data, dtype), regulararray=True)
    for lengths in reversed(x.levels):
        array = ak.unflatten(array, lengths)
    return array


@functools.cache
def _functions():
    import awkward as ak

    def innermost(x, axis):
        """A batch with no trailing axes, in which the run of axes has become the last one."""
        _need(x.is_ragged and x.data.ndim == 1 and axis not in (None, ()))
        axes = sorted(np.atleast_1d(axis) % x.ndim)
        _need(axes[0] > 0)
        array = _lists(x)
        for _ in axes[1:]:
            array = ak.flatten(array, axis=-1)
        return array, len(axes)

    def reduce(name, x, axis, keepdims=False, empty=None, **options):
        _need(x.is_float and not options)
        array, count = innermost(x, axis)
        result = getattr(ak, name)(array, axis=-1, mask_identity=empty is not None)
        result = result if empty is None else ak.fill_none(result, empty, axis=-1)
        return result[..., *[None] * count] if keepdims else result

    def sort(name, x, axis=-1, descending=False):
        return getattr(ak, name)(innermost(x, axis)[0], ascending=not descending, stable=True)

    def softmax(x, axis, **options):
        _need(x.is_float and not options and isinstance(axis, int))
        array = innermost(x, axis)[0]
        return ak.softmax(array - ak.max(array, -1, keepdims=True, mask_identity=False), axis=-1)

    def arithmetic(name, *operands):
        shapes = [getattr(x, "shape", ()) for x in operands]
        _need(len(shapes[0]) == len(shapes[1]) and operands[0].dtype == operands[1].dtype)
        _need(operands[0].is_float)
        return getattr(np, name)(*map(_lists, operands))

    def concat(parts, axis):
        parts = [each.array for each in parts]
        _need(axis is not None and len({(x.depth, x.dtype) for x in parts}) == 1)
        _need(axis % parts[0].ndim <= parts[0].depth)
        return ak.concatenate(list(map(_lists, parts)), axis % parts[0].ndim)

    def unwrapping(function):
        return lambda *operands, **options: function(
            *(x.array if isinstance(x, _Operand) else x for x in operands), **options
        )

    functions = {
        **{name: functools.partial(reduce, name) for name in _REDUCTIONS},
        **{name: functools.partial(sort, name) for name in ("sort", "argsort")},
        **{name: functools.partial(arithmetic, name) for name in _ARITHMETIC},
        "softmax": softmax,
        "concat": concat,
        "merge_axes": lambda x, axis: ak.flatten(_lists(x), axis % x.ndim + 1),
        "positions": lambda x: ak.local_index(_lists(x), x.depth),
        "combinations": lambda x, n: ak.unzip(ak.combinations(_lists(x), n, axis=x.depth)),
        "cartesian": lambda a, b: ak.unzip(ak.cartesian([_lists(a), _lists(b)], axis=a.depth)),
    }
    return {name: unwrapping(function) for name, function in functions.items()}


def _flattened(items, rank):
    for _ in range(rank - 1):
        items = itertools.chain.from_iterable(items)
    return list(items)


def _zeros(items):
    return [_zeros(each) for each in items] if isinstance(items, list) else 0


def _fits_float64(x):
    return x.data.size <= _MOST_ELEMENTS and np.all(np.abs(x.data.astype(np.float64)) < 2**53)


def agrees(step, values, expected):
    """Whether Awkward can run the step. It raises Mismatch if serrate's result is not Awkward's."""
    actual, operands = values[step.name], [values[name] for name in step.operands]
    if not (IS_INSTALLED and any(x.depth > 1 for x in operands)):
        return False
    functions = _functions()
    is_call = step.source.startswith("sr.") and set(step.ops) <= functions.keys()
    if not (is_call or step.ops == ["index"]) or "dtype=" in step.source:
        return False
    if not (all(map(_fits_float64, operands)) and 0 < actual.data.size <= _MOST_ELEMENTS):
        return False
    names = {"sr": types.SimpleNamespace(**functions), "inf": INF, "nan": NAN}
    try:
        lists = eval(step.source, names, {n: _Operand(values[n]) for n in step.operands}).tolist()
    except _Unsupported:
        return False
    if _zeros(lists) != nest_lists(np.zeros(actual.data.shape, int).tolist(), actual.levels):
        raise Mismatch(f"{step.name} has the form {actual.form}, but Awkward gives {lists}")
    data = np.reshape(_flattened(lists, actual.ndim), actual.data.shape)
    # A zero may have either sign, and Awkward's own float64 errs as much as serrate may.
    error = 0.0 if expected.error is None else 2 * expected.error
    theirs = dataclasses.replace(expected, data=data, error=error)
    assert_expected(actual, theirs, f"beside Awkward, {step.name}")
    return True
