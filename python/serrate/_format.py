"""How arrays print. Only what is shown leaves the device."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from serrate import _core, _recording
from serrate._core import Ragged, Segments, Tensor

_EDGE = 3  # Entries shown at each end of a long axis.
_MOST = 1000  # Elements shown in full.
_MOST_SEGMENTS = 28  # Innermost segments shown, at any depth.
_MOST_CORNERS = 20_000  # Beyond this, as at a high rank, even the ends are too many to read.


def show(x: Tensor | Ragged) -> str:
    name = type(x).__name__
    try:
        facts = f"dtype={x.dtype}, device={x.device})"
    except ValueError:
        return f"{name}(<consumed by move_to>)"
    if _core._is_stand_in(x) or _core._is_tracing():
        return f"{name}(<traced>, shape={x.shape}, {facts}"
    x = _recording.stop_gradient(x)  # So any thread may read it.
    if isinstance(x, Tensor):
        shape = f"shape={x.shape}, " if x.size == 0 or x.size > _MOST else ""
        return f"Tensor({_text(x, len('Tensor('))}, {shape}{facts}"
    indent = len("Ragged([")
    depth = f"ragged_axes={x.ragged_axes}, " if x.ragged_axes > 1 else ""
    body = _entries(x, range(len(x)), indent, _MOST_SEGMENTS)
    return f"Ragged({body}, lengths={_text(x.lengths, indent, most=20)}, {depth}{facts}"


def _entries(x: Tensor | Ragged, entries: range, indent: int, budget: int) -> str:
    """`x[entries]`, in at most `budget` innermost segments. Slicing would visit all inside it."""
    if isinstance(x, Tensor):
        return _text(x[entries.start : entries.stop], indent - 1, most=50)
    most = min(2 * _EDGE + 1, budget)
    first, last = min(_EDGE, (most + 1) // 2), min(_EDGE, most // 2)
    shown = entries if len(entries) <= most else [*entries[:first], *entries[len(entries) - last :]]
    offsets, values = x.offsets, x.values
    texts = [
        _entries(values, range(*offsets[at : at + 2].tolist()), indent + 1, budget // len(shown))
        for at in shown
    ]
    if len(shown) < len(entries) and last:
        texts.insert(first, "...")
    elif len(shown) < len(entries):
        texts[-1] += ", ..."
    return "[" + (",\n" + " " * indent).join(texts) + "]"


def show_segments(segments: Segments) -> str:
    if _core._is_stand_in(segments) or _core._is_tracing():
        return f"Segments(<traced>, device={segments.device})"
    return f"Segments(lengths={_text(segments.lengths, 17, most=20)}, device={segments.device})"


def _text(x: Tensor, indent: int, most: int = _MOST) -> str:
    if math.prod(min(size, 2 * _EDGE + 1) for size in x.shape) > _MOST_CORNERS:
        return "[...]"
    cut = x.size > most
    return np.array2string(
        _corners(x) if cut else x.numpy(),
        separator=", ",
        prefix=" " * indent,
        threshold=0 if cut else most,
        edgeitems=_EDGE,
    )


def _corners(x: Tensor) -> NDArray[Any]:
    """The ends of each long axis, around one entry that NumPy prints as "..."."""
    ends = [slice(None, _EDGE + 1), slice(-_EDGE, None)]
    parts = [ends if size > 2 * _EDGE + 1 else [slice(None)] for size in x.shape]
    corners = None
    for part in itertools.product(*parts):
        block = x[part].numpy()
        if corners is None:
            corners = np.empty([min(size, 2 * _EDGE + 1) for size in x.shape], block.dtype)
        corners[part] = block
    assert corners is not None
    return corners
