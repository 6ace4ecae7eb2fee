"""How each kind of op is drawn. A draw adds a step, after any that make its operands."""

import numpy as np

from ..draft import Draft
from . import (  # noqa: F401  Each registers its draws.
    creation,
    elementwise,
    indexing,
    manipulation,
    nesting,
    packing,
    products,
    reductions,
    scans,
    sorting,
)
from .common import DRAWS


def draw_program(seed, depth=1):
    weights = {function: weight for function, weight, least in DRAWS if depth >= least}
    with np.errstate(all="ignore"):
        return Draft(seed, depth).finish(weights)
