"""One recorded call, as a function from PyTorch's tensors to its tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.nested._internal.nested_tensor import nested_view_from_values_offsets
from torch.utils._python_dispatch import _disable_current_modes

from serrate import _core, _dlpack, _recording
from serrate._core import Ragged, Segments
from serrate._errors import TraceError
from serrate._fuse import Fused, with_tensors
from serrate._thread_state import call_with
from serrate._tracing import flat
from serrate._tree import Leaf, Structure, flatten, unflatten
from serrate.torch import _nested
from serrate.torch._exchange import check_kind

Invocation = tuple[Fused[..., Any], tuple[Any, ...]]  # A fused function, and its arguments.

_UNBACKED_SIZE = 97  # Stands in for a size that has no example.


class Program(NamedTuple):
    fused: Fused[..., Any]  # Caches the fused forward, VJP and JVP.
    form: flat.Form
    captured: list[Leaf]  # The arrays that it reads besides PyTorch's.

    @property
    def saved_count(self) -> int:
        return self.form[0].saved_count()

    def saving(self) -> Program:
        """This program, with what it saves for a backward pass as its last results."""
        function, count, nested = self.form
        return self._replace(form=(function.saving(), count, nested))

    def evaluate(self, tensors: Sequence[Any]) -> Invocation:
        return self.fused._relative(flat.evaluate), (self.form, *tensors, *self.captured)

    def jvp(self, tensors: Sequence[Any], tangents: dict[int, Any]) -> Invocation:
        arrays = *tensors, *self.captured, *tangents.values()
        return self.fused._relative(flat.jvp), (self.form, tuple(tangents), *arrays)


def example_size(size: Any) -> int:
    """What a symbolic size is in the example, read without a guard."""
    if isinstance(size, int):
        return size
    return _UNBACKED_SIZE if size.node.hint is None else int(size.node.hint)


def spec_of(x: torch.Tensor, sizes: Sequence[int]) -> Any:
    """An array like `x` with no memory."""
    return _recording.placeholder(sizes, x.dtype, "cpu" if x.is_meta else x.device)


class Plan:
    """A call that is recorded on its tensors' shapes alone, so that PyTorch can run it as an op."""

    def __init__(
        self,
        fused: Fused[..., Any],
        args: Any,
        kwargs: dict[str, Any],
        sees_real_tensors: bool = False,
    ) -> None:
        """Under Dynamo, what the function closes over is real, and fake modes would refuse it."""
        self._fused = fused
        self._modes: Any = _disable_current_modes if sees_real_tensors else contextlib.nullcontext
        self.tensors: list[torch.Tensor] = []
        self._leaves: list[Leaf] = []
        self._nested: list[_nested.Given] = []
        self._longest: dict[int, Any] = {}  # What nested arguments know, by their offsets.
        self._taken: dict[int, tuple[torch.Tensor, Any]] = {}
        self._structure: Structure = None
        # For each result: None if it is dense, or else its offsets, or their index in the outputs.
        self._offsets: list[Any] = []
        self.argument_count = 0  # The other tensors are closed over.
        self.specs: Any = None  # The arguments and keywords, with no tensors.
        self.has_changed_state = False
        self.is_pure = False  # Whether its fingerprint says all that it depends on.
        importer: Any = _dlpack.importer
        work = partial(with_tensors, self._record, args, kwargs)
        self.program: Program = call_with(importer.get, importer.set, self._take, work)

    def _take(self, x: Any) -> Any:
        if not isinstance(x, torch.Tensor):
            return None
        if id(x) not in self._taken:
            is_nested = x.layout == torch.jagged
            self._taken[id(x)] = x, self._take_nested(x) if is_nested else self._take_dense(x)
        return self._taken[id(x)][1]

    def _take_dense(self, x: torch.Tensor) -> Any:
        check_kind(x)
        self.tensors.append(x)
        self._leaves.append(spec_of(x, [*map(example_size, x.shape)]))
        return self._leaves[-1]

    def _take_nested(self, x: Any) -> Any:
        values, offsets, lengths = _nested.parts(x)
        if lengths is not None:
            raise _refusal("take a nested tensor with holes", "Call .contiguous() on it first")
        self._take_dense(values)
        self._take_dense(offsets)
        trailing = map(example_size, values.shape[1:])
        batch = spec_of(values, [example_size(offsets.shape[0]) - 1, _recording.RAGGED, *trailing])
        count = len(self.tensors)
        self._nested.append(_nested.Given(batch, count - 2, count - 1, offsets))
        self._longest[id(offsets)] = x._maybe_max_seqlen
        return batch

    def _record(self, args: Any, kwargs: dict[str, Any], _: object) -> Program:
        fused, self.argument_count = self._fused, len(self.tensors)
        self.specs = args, kwargs
        take = partial(fused._fingerprinter.take, fused._function, args, kwargs)
        before, snapshot = take(), fused._snapshot(args, kwargs)
        try:
            call, outputs = _recording.record_call(before, self._outputs, args, kwargs, [])
            call.plan(fused._traces)
            is_same = before.key() is not None and before.is_same(take())
            self.is_pure = is_same and not call.has_read_elements()
            self.has_changed_state = snapshot.has_changed()
        finally:
            snapshot.restore()
        if call.has_writes() or call.has_stored(self._leaves, outputs):
            raise _refusal("write to or store a tensor", "Return the new value instead")
        batches = [each.batch for each in self._nested]
        function, captured = call.function([*self._leaves, *batches], outputs)
        indices = tuple((each.values_at, each.offsets_at) for each in self._nested)
        return Program(fused, (function, len(self._leaves), indices), captured)

    def _outputs(self, /, *args: Any, **kwargs: Any) -> list[Leaf]:
        results: list[Any] = []
        with self._modes():
            self._structure = flatten(self._fused._function(*args, **kwargs), results)
        if any(isinstance(each, Segments) for each in results):
            raise _refusal("return Segments", "Return their lengths or offsets instead")
        for each in results:
            _nested.check_result(each)
        outputs = [_recording.alias(x.values if isinstance(x, Ragged) else x) for x in results]
        tables: dict[int, Any] = {_table(each.batch): each.offsets for each in self._nested}
        for x in results:
            if isinstance(x, Ragged) and _table(x) not in tables:
                tables[_table(x)] = len(outputs)
                outputs.append(_core.positive(x.offsets))
            self._offsets.append(tables[_table(x)] if isinstance(x, Ragged) else None)
        return outputs

    def results(self, outputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """The function's tensors, from the program's."""
        found = [outputs[x] if isinstance(x, int) else x for x in self._offsets]
        nest: Any = nested_view_from_values_offsets  # The public one refuses to be traced.
        return [
            y if x is None else nest(y, x, max_seqlen=self._longest.get(id(x)))
            for y, x in zip(outputs, found, strict=False)
        ]

    @property
    def structure(self) -> Structure:
        return self._structure

    def result(self, outputs: Sequence[torch.Tensor]) -> Any:
        return unflatten(self._structure, iter(self.results(outputs)))


def _table(batch: Ragged) -> int:
    return _recording.table_id(batch)[0]


def _refusal(action: str, advice: str) -> TraceError:
    return TraceError(
        f"serrate.torch.function: under torch.compile, export and torch.func, a function cannot "
        f"{action}. {advice}."
    )
