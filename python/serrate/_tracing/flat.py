"""A recorded call and its derivatives, as functions from dense arrays to dense arrays.

Another library's autograd knows only dense arrays. Each takes a `Form`, and then the arrays.
"""

from __future__ import annotations

from itertools import compress
from typing import Any, TypeAlias

from serrate import _core, _recording
from serrate._autograd.backward import Recording
from serrate._core import Ragged
from serrate._dtypes import is_float

# (recorded function, number of inputs that are the other library's tensors, ragged inputs). Each
# ragged input is the indices of its values and its offsets among those. Captured arrays come next,
# and last any results that the call saved for its backward pass.
Form: TypeAlias = tuple[_recording.RecordedFunction, int, tuple[tuple[int, int], ...]]


def evaluate(form: Form, *inputs: Any) -> tuple[Any, ...]:
    function, count, nested = form
    batches = [Ragged.from_offsets(inputs[values], inputs[offsets]) for values, offsets in nested]
    results = function([*inputs[:count], *batches, *inputs[count:]])
    return tuple([x.flat_values if isinstance(x, Ragged) else x for x in results])


def vjp(form: Form, needs: tuple[bool, ...], given: tuple[int, ...], *arrays: Any) -> Any:
    """The gradients of the inputs that need one. The arrays end with those of `given` results."""
    inputs, grads = arrays[: len(arrays) - len(given)], arrays[len(arrays) - len(given) :]
    wanted = [*needs, *[False] * (len(inputs) - len(needs))]  # Captured and saved arrays need none.
    recording = Recording(lambda xs: [*evaluate(form, *xs)], inputs, wanted)
    pulled = recording.pull(dict(zip(given, grads, strict=True)))
    # An optimizer skips a parameter whose gradient is None, but not one whose gradient is zero.
    for i, is_connected in enumerate(recording.connected(given)):
        if is_connected and pulled[i] is None:
            pulled[i] = _core.zeros_like(inputs[i])
    return tuple(compress(pulled, wanted))


def jvp(form: Form, moved: tuple[int, ...], *arrays: Any) -> Any:
    """The results' tangents, or None for integers. The arrays end with those of `moved` inputs.

    A VJP is linear in its cotangents, so the JVP is the VJP of the VJP, taken at any point.
    """
    inputs, tangents = arrays[: len(arrays) - len(moved)], arrays[len(arrays) - len(moved) :]
    results, needs = evaluate(form, *inputs), tuple(i in moved for i in range(len(inputs)))
    floats = tuple(i for i, x in enumerate(results) if is_float(x))
    zeros = [_core.zeros_like(results[i]) for i in floats]
    recording = Recording(
        lambda grads: [*vjp(form, needs, floats, *inputs, *grads)], zeros, [True] * len(zeros)
    )
    pushed = recording.pull(dict(enumerate(tangents)))
    found = {i: zero if g is None else g for i, zero, g in zip(floats, zeros, pushed, strict=True)}
    return tuple(found.get(i) for i in range(len(results)))
