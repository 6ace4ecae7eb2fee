"""What tells `torch.compile` that a function would now record something else.

A guard gives a number, which stays the same for as long as the compiled graph is right.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch

from serrate import _core, _recording
from serrate._core import Ragged, Segments
from serrate._errors import TraceError
from serrate._tree import LEAVES
from serrate.torch._program import Plan

Guard = Callable[[], int]

_changes = itertools.count(1)


def guard_for(plan: Plan, objects: tuple[Any, ...]) -> Guard:
    """`objects` are the arguments that Dynamo watches only by identity."""
    fused, (args, kwargs) = plan.program.fused, plan.specs

    def by_fingerprint() -> int:
        fingerprint = fused._fingerprinter.take(fused._function, objects, {})
        arrays = [_recording.value_id(x) for x in fingerprint.objects() if type(x) in LEAVES]
        return hash((fingerprint.key(), *arrays))

    if plan.is_pure:
        return by_fingerprint
    record = functools.partial(Plan, fused, args, kwargs, sees_real_tensors=True)
    first, is_on_gpu = record(), any(x.is_cuda for x in plan.tensors)

    def by_recording() -> int:
        if is_on_gpu and torch.cuda.is_current_stream_capturing():
            return 0  # The warm-up call has just been checked, and comparing would synchronize.
        try:
            return 0 if _is_repeat(first, record()) else next(_changes)
        except Exception:  # It is raised again, for the user to see, when Dynamo traces.
            return next(_changes)

    if by_recording() != 0:
        raise TraceError(
            "serrate.torch.function: under torch.compile, a function cannot change outside state "
            "or draw random numbers in Python. Pass such values as arguments."
        )
    return by_recording


def _is_repeat(first: Plan, again: Plan) -> bool:
    a, b = ((x.program.form[0].text(), x.structure, len(x.tensors)) for x in (first, again))
    arrays = first.program.captured, again.program.captured
    return a == b and not again.has_changed_state and all(map(_is_same, *arrays))


def _is_same(a: Any, b: Any) -> bool:
    """The very same array, or an equal one that the function has made again."""
    if _recording.value_id(a) == _recording.value_id(b) or type(a) is not type(b):
        return type(a) is type(b)
    if isinstance(a, Segments):
        return bool(a == b)
    if isinstance(a, Ragged):
        return _is_same(a.segments, b.segments) and _is_same(a.values, b.values)
    is_alike = (a.shape, a.dtype, a.device) == (b.shape, b.dtype, b.device)
    return is_alike and bool(_core.all((a == b) | ((a != a) & (b != b))))
