"""The sizes of a program's results, in terms of PyTorch's symbolic sizes.

serrate infers shapes from numbers. So this varies each symbol in turn, fits a sum or a product to
what follows, and checks the fit at other values. A symbol that nothing fits becomes a constant, so
PyTorch compiles again when it changes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from serrate import _recording
from serrate._devices import OpenCL
from serrate._errors import TraceError
from serrate._tracing import flat
from serrate.torch._exchange import torch_dtype
from serrate.torch._program import Program, example_size, spec_of

_Values = dict[Any, int]  # By symbol.
_Infer = Callable[[_Values], list[int] | None]  # All the results' sizes, or None if those are bad.
_Fit = Callable[[dict[Any, Any]], Any]  # One size, from numbers or from symbolic sizes.

_guard: Callable[[Any], None] = torch._check

_FAR = 100_003  # Beyond the bounds that slices commonly have.


def can_hold_results(program: Program, tensors: Sequence[torch.Tensor]) -> bool:
    specs = _infer(program, tensors, [[*map(example_size, x.shape)] for x in tensors])
    return not any(
        _recording.UNKNOWN in _recording.sizes(x) or isinstance(x.device, OpenCL) for x in specs
    )


def empty_results(program: Program, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    specs = _infer(program, tensors, [[*map(example_size, x.shape)] for x in tensors])
    if any(_recording.UNKNOWN in _recording.sizes(x) for x in specs):
        raise TraceError(
            "serrate.torch.function: the size of a result depends on data, so torch.compile, "
            "export and fake tensors cannot know it. Give a fixed size, as in "
            "to_padded(max_length=...), select with where(...), or call the function outside the "
            "compiled code."
        )
    sizes = iter(_symbolic(program, tensors))
    is_meta = any(x.is_meta for x in tensors)
    return [
        torch.empty(
            [next(sizes) for _ in range(x.ndim)],
            dtype=torch_dtype(x.dtype),
            device="meta" if is_meta else str(x.device),
        )
        for x in specs
    ]


def _infer(program: Program, tensors: Sequence[torch.Tensor], shapes: list[list[int]]) -> list[Any]:
    graph = _recording.record(
        lambda inputs: [*flat.evaluate(program.form, *inputs, *program.captured)],
        [*map(spec_of, tensors, shapes)],
    )
    return [*map(graph.value, graph.outputs())]


def _symbol(size: Any) -> Any:
    return None if isinstance(size, int) or size.node.expr.is_number else size.node.expr


def _symbolic(program: Program, tensors: Sequence[torch.Tensor]) -> list[Any]:
    symbols = {key: size for x in tensors for size in x.shape if (key := _symbol(size)) is not None}
    start = {key: example_size(size) for key, size in symbols.items()}

    def infer(values: _Values) -> list[int] | None:
        shapes = [[values.get(_symbol(n), example_size(n)) for n in x.shape] for x in tensors]
        try:
            specs = _infer(program, tensors, shapes)
        except (TypeError, ValueError, IndexError, OverflowError):
            return None
        return [size for x in specs for size in _recording.sizes(x)]

    groups = _groups(start, infer)
    fits = _fitted(groups, start, infer)
    if fits is None:  # Each symbol is kept only if the fit still holds with it.
        kept: list[list[Any]] = []
        for group in groups:
            kept += [group] if _fitted([*kept, group], start, infer) is not None else []
        groups, fits = kept, _fitted(kept, start, infer) or []
    free = {key for group in groups for key in group}
    for key in symbols.keys() - free:
        _guard(symbols[key] == start[key])
    for first, *others in groups:
        for key in others:
            _guard(symbols[key] == symbols[first] + (start[key] - start[first]))
    return [fit(symbols) for fit in fits]


def _moved(start: _Values, steps: Sequence[tuple[list[Any], int]]) -> _Values:
    return start | {key: start[key] + step for group, step in steps for key in group}


def _groups(start: _Values, infer: _Infer) -> list[list[Any]]:
    """The symbols that can change, with those that must change together."""
    groups = [[key] for key in start if infer(_moved(start, [([key], 1)])) is not None]
    tied = [key for key in start if [key] not in groups]
    for spread in (0, 1):  # Offsets are one more than what has a row for each segment.
        for key in [*tied]:
            group = [other for other in tied if 0 <= start[other] - start[key] <= spread]
            if key in tied and len(group) > 1 and infer(_moved(start, [(group, 1)])) is not None:
                groups.append(group)
                tied = [other for other in tied if other not in group]
    return groups


def _fitted(groups: list[list[Any]], start: _Values, infer: _Infer) -> list[_Fit] | None:
    base = infer(start) or []
    moves = [infer(_moved(start, [(group, 1)])) or base for group in groups]
    probes = [_moved(start, [(group, 7 + 3 * i) for i, group in enumerate(groups)])]
    for group in groups:
        least = min(start[key] for key in group)
        probes += [_moved(start, [(group, step)]) for step in (_FAR, 2 - least)]
    # A size that the function refuses is an error when it runs too, so it needs no fit.
    found = [(values, sizes) for values in probes if (sizes := infer(values)) is not None]
    if groups and (not found or found[0][0] is not probes[0]):
        return None
    fits = []
    for index, size in enumerate(base):
        slopes = {g[0]: moved[index] - size for g, moved in zip(groups, moves, strict=True)}
        candidates = _candidates(size, {key: n for key, n in slopes.items() if n}, start)
        holding = (f for f in candidates if all(f(at) == sizes[index] for at, sizes in found))
        if (fit := next(holding, None)) is None:
            return None
        fits.append(fit)
    return fits


def _candidates(size: int, slopes: _Values, start: _Values) -> list[_Fit]:
    rest = size - sum(slope * start[key] for key, slope in slopes.items())
    factor = size // max(math.prod(start[key] for key in slopes), 1)
    return [
        lambda values: sum(slope * values[key] for key, slope in slopes.items()) + rest,
        lambda values: math.prod(values[key] for key in slopes) * factor,
    ]
