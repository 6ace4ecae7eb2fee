"""serrate's ops again, under the same names, in float64 and exact integers."""

import types

import numpy as np
from support import DTYPES
from support.oracles import REDUCTIONS

from . import (
    attention,
    creation,
    elementwise,
    indexing,
    manipulation,
    nearest,
    nesting,
    packing,
    products,
    reductions,
    scans,
)
from .arrays import Array

OPERATORS = {
    "add": ("+", "add"),
    "subtract": ("-", "sub"),
    "multiply": ("*", "mul"),
    "divide": ("/", "truediv"),
    "floor_divide": ("//", "floordiv"),
    "remainder": ("%", "mod"),
    "pow": ("**", "pow"),
    "bitwise_and": ("&", "and"),
    "bitwise_or": ("|", "or"),
    "bitwise_xor": ("^", "xor"),
    "bitwise_left_shift": ("<<", "lshift"),
    "bitwise_right_shift": (">>", "rshift"),
    "less": ("<", "lt"),
    "less_equal": ("<=", "le"),
    "greater": (">", "gt"),
    "greater_equal": (">=", "ge"),
    "matmul": ("@", "matmul"),
}

_FAMILIES = (
    attention,
    nearest,
    creation,
    elementwise,
    indexing,
    manipulation,
    nesting,
    packing,
    products,
    reductions,
    scans,
)
FUNCTIONS = {name: f for family in _FAMILIES for name, f in family.FUNCTIONS.items()}
library = types.SimpleNamespace(**FUNCTIONS, **{dtype: dtype for dtype in DTYPES})


def _add_methods():
    for name, (_, special) in OPERATORS.items():
        setattr(Array, f"__{special}__", lambda a, b, f=FUNCTIONS[name]: f(a, b))
        setattr(Array, f"__r{special}__", lambda a, b, f=FUNCTIONS[name]: f(b, a))
    for name in (*REDUCTIONS, "astype", "reshape"):
        setattr(Array, name, lambda *args, f=FUNCTIONS[name], **options: f(*args, **options))
    Array.__getitem__ = indexing.index
    Array.to_padded = packing.to_padded
    Array.with_values = lambda x, values: packing.Ragged.from_lengths(values, x.lengths)
    Array.with_flat_values = nesting.with_flat_values
    Array.mT = property(FUNCTIONS["matrix_transpose"])
    Array.flat_values = property(lambda x: Array(x.data, x.dtype))
    Array.segments = property(lambda x: x.lengths)
    Array.offsets = property(lambda x: Array(np.cumsum([0, *x.lengths]), "int64"))


_add_methods()
