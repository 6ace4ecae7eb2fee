"""Finding arrays inside objects that `grad` cannot rebuild, and so could give no gradient."""

from __future__ import annotations

from serrate._tracing.reach import holds
from serrate._tree import Structure, is_float_array, others_in


def check_rebuildable(index: int, structure: Structure) -> None:
    """Raises TypeError if an argument has floats that its gradient would have to leave out."""
    for other in others_in(structure):
        is_whole = structure is not None and structure[2] is None
        if is_whole or holds(other, is_float_array):
            raise TypeError(
                f"grad: argument {index} {'is' if is_whole else 'holds arrays in'} a "
                f"{type(other).__name__}, which serrate cannot rebuild around gradients. Keep "
                "parameters in tuples, lists, dicts, dataclasses or modules, and pass what needs "
                "no gradient as another argument."
            )
