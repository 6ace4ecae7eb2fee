"""How each kind of op is drawn. A draw adds a step, after any that make its operands."""

import numpy as np

from ..draft import Draft
from . import (  # noqa: F401  Each registers its draws.
    creation,
    elementwise,
    indexing,
    manipulation,
    packing,
    products,
    reductions,
    scans,
    sorting,
)
from .common import WEIGHTS


def draw_program(seed):
    with np.errstate(all="ignore"):
        return Draft(seed).finish(WEIGHTS)
