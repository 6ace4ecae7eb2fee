"""The three ways in which a call meets PyTorch, each with its gradient.

On real tensors it runs at once, and an autograd.Function takes over its results. Under `torch.func`
and forward mode it is recorded first, and runs inside such a Function. Where PyTorch traces, it is
recorded first, and becomes the operator `serrate::call`.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from serrate import _recording
from serrate._autograd.backward import check_unchanged
from serrate._core import Segments
from serrate._errors import TraceError
from serrate._fuse import Fused
from serrate._tracing import flat
from serrate._tree import Leaf
from serrate.torch import _sizes
from serrate.torch._exchange import HasNoMemory, as_tensors, library
from serrate.torch._program import Plan, Program

_C: Any = torch._C
_NAME = "serrate.torch.function"
_TRACING_MODES = [getattr(_C._TorchDispatchModeKey, key) for key in ("FAKE", "PROXY", "FUNCTIONAL")]


def invoke(
    fused: Fused[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    fresh: bool = False,
    is_derivative: bool = False,
) -> Any:
    """If the results must be `fresh`, they share no memory with each other or with an input."""
    if not (_is_transformed() or is_traced()):
        try:
            differentiates = _C.is_grad_enabled()
            return _LIBRARY.call(fused, args, kwargs, differentiates, fresh, not is_derivative)
        except HasNoMemory:
            pass
    if _C._is_tracing():
        raise TraceError(
            f"{_NAME}: torch.jit.trace would freeze the result. Use torch.export or torch.compile."
        )
    plan = Plan(fused, args, kwargs)
    return plan.result(apply(plan.program, plan.tensors, is_derivative))


def _is_transformed() -> bool:
    return bool(_C._are_functorch_transforms_active() or forward_ad._current_level >= 0)


def is_traced() -> bool:
    if _C._len_torch_dispatch_stack() and any(map(_C._get_dispatch_mode, _TRACING_MODES)):
        return True
    return bool(
        _C._is_tracing()
        or (
            _C._len_torch_function_stack()
            and _C._dispatch_tls_is_dispatch_key_included(_C.DispatchKey.PreDispatch)
        )
    )


def _save(ctx: Any, program: Any, tensors: Sequence[Any], saved: Sequence[Any] = ()) -> None:
    """`program` has the fields of a Program, and `saved` are results that it need not recompute."""
    tape = watched = None
    # PyTorch notices writes to its own tensors, and a tape those to serrate's.
    if arrays := [each for each in program[2] if type(each) is not Segments]:
        tape = _recording.Tape()
        watched = [*map(tape.watch, arrays)]
    ctx.saved = program, tape, watched, len(tensors)
    ctx.save_for_backward(*tensors, *saved)
    ctx.set_materialize_grads(False)


def _gradients(ctx: Any, needs: Sequence[bool], upstream: Sequence[Any]) -> Sequence[Any]:
    (fused, form, captured), tape, watched, count = ctx.saved
    if tape is not None:
        check_unchanged(_NAME, tape, watched)
    tensors = ctx.saved_tensors
    given, arrays = [], [*tensors[:count], *captured, *tensors[count:]]
    for index, g in enumerate(upstream):
        if g is not None:
            given.append(index)
            arrays.append(g if g.layout is torch.strided else g.to_dense())
    args = form, tuple(needs), tuple(given), *arrays
    # They must be fresh, since PyTorch keeps one as `.grad` and adds to it in place.
    pulled = invoke(fused._relative(flat.vjp), args, {}, True, True)
    if len(pulled) == len(needs):
        return tuple(pulled)
    supply = iter(pulled)
    return [next(supply) if need else None for need in needs]


# Eager calls


class _Ran(torch.autograd.Function):
    """Its backward pass is a fused function that crosses the bridge too, so gradients nest."""

    @staticmethod
    def forward(
        ctx: Any, program: Any, given: list[Any], saved: list[Any], *tensors: Any
    ) -> tuple[Any, ...]:
        # A view would hold the result that it is of, which holds this node.
        _save(ctx, program, tensors, saved and [each.detach() for each in as_tensors(saved)])
        return tuple(as_tensors(given))

    @staticmethod
    def backward(ctx: Any, *upstream: Any) -> tuple[Any, ...]:
        return None, None, None, *_gradients(ctx, ctx.needs_input_grad[3:], upstream)


# `Function.apply` adds only what torch.func needs, and that takes another route.
_LIBRARY = library(attach=_C._FunctionBase.__dict__["apply"].__get__(None, _Ran))


# Calls that are recorded on shapes first


def apply(program: Program, tensors: Sequence[Any], is_derivative: bool = False) -> Sequence[Any]:
    """The program's results, which may be followed by what it saves for its backward pass."""
    if _is_transformed():
        return _transformed(_Opaque(program, is_derivative), *tensors)
    if _C.is_grad_enabled() and any(x.requires_grad for x in tensors):
        saving = program.saving()
        if saving.saved_count and _sizes.can_hold_results(saving, tensors):
            program = saving
    key = _register(_Opaque(program, is_derivative))
    outputs: Sequence[Any] = torch.ops.serrate.call(key, [*tensors])
    return outputs


class _Opaque:
    """A program in a form that PyTorch does not look into."""

    def __init__(self, program: Program, is_derivative: bool) -> None:
        self.program, self.is_derivative = program, is_derivative

    def run(self, tensors: Sequence[Any]) -> list[Any]:
        fused, args = self.program.evaluate(tensors)
        outputs = _LIBRARY.call(fused, args, {}, False, True, not self.is_derivative)
        return [each.contiguous() for each in outputs]


class _Transformed(torch.autograd.Function):
    @staticmethod
    def forward(call: _Opaque, *tensors: Any) -> tuple[Any, ...]:
        if not is_traced():
            try:
                return tuple(call.run(tensors))
            except HasNoMemory:
                pass
        return tuple(torch.ops.serrate.call(_register(call), [*tensors]))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        _save(ctx, inputs[0].program, inputs[1:])
        ctx.mark_non_differentiable(*(x for x in output if not x.is_floating_point()))
        ctx.save_for_forward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, *upstream: Any) -> tuple[Any, ...]:
        return None, *_gradients(ctx, ctx.needs_input_grad[1:], upstream)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        tensors = ctx.saved_tensors
        pairs = enumerate(zip(tensors, tangents, strict=True))
        moved = {i: t for i, (x, t) in pairs if t is not None and x.is_floating_point()}
        fused, args = ctx.saved[0].jvp(tensors, moved)
        return invoke(fused, args, {}, True, True)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], call: _Opaque, *tensors: Any) -> tuple[Any, Any]:
        """One call for each entry, since lengths may differ between them."""
        if info.batch_size == 0:
            raise ValueError(f"{_NAME}: vmap needs at least one entry.")
        rows = [
            [x] * info.batch_size if axis is None else x.unbind(axis)
            for x, axis in zip(tensors, axes[1:], strict=True)
        ]
        outputs = [_transformed(call, *each) for each in zip(*rows, strict=True)]
        stacked = tuple(map(torch.stack, zip(*outputs, strict=True)))
        return stacked, (0,) * len(stacked)


_transformed: Callable[..., tuple[Any, ...]] = _Transformed.apply

# A graph names a program by its key, and PyTorch does not say when it has dropped one.
_programs: dict[str, _Opaque] = {}


def _register(call: _Opaque) -> str:
    """PyTorch's caches on disk see only the key, so it covers all that shapes the results."""
    fused, (function, *layout), captured = call.program
    kinds = [(x.device, _kind(x)) for x in captured]
    text = repr((function.text(), layout, kinds, call.is_derivative))
    name = getattr(fused, "__name__", "function")
    key = stem = f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    while (known := _programs.setdefault(key, call)) is not call and not _is_same(known, call):
        key = f"{stem}-{len(_programs)}" if key == stem else f"{key}+"
    return key


def _kind(x: Leaf) -> object:
    return len(x) if isinstance(x, Segments) else (x.dtype, x.shape)


def _is_same(a: _Opaque, b: _Opaque) -> bool:
    """Two programs with one key may still differ in a closed-over array or a backward method."""
    memory = [[*map(_recording.value_id, each.program.captured)] for each in (a, b)]
    return not a.program.form[0].has_owners() and memory[0] == memory[1]


def _found(key: str) -> _Opaque:
    if key not in _programs:
        raise RuntimeError(
            f"{_NAME}: this graph calls {key}, which was traced in another process. A serrate "
            "function is not saved with an exported program, so export it again here."
        )
    return _programs[key]


def _save_operands(ctx: Any, inputs: tuple[Any, ...], output: list[Any]) -> None:
    program = _found(inputs[0]).program
    saved = output[len(output) - program.saved_count :]
    ctx.mark_non_differentiable(*saved)
    _save(ctx, program, inputs[1], saved)


_OPERATOR = "serrate::call"
torch.library.define(
    _OPERATOR, "(str key, Tensor[] tensors) -> Tensor[]", tags=[torch.Tag.pt2_compliant_tag]
)
torch.library.impl(_OPERATOR, "default", lambda key, tensors: _found(key).run(tensors))
torch.library.register_fake(
    _OPERATOR, lambda key, tensors: _sizes.empty_results(_found(key).program, tensors)
)
torch.library.register_autograd(
    _OPERATOR,
    lambda ctx, upstream: (None, [*_gradients(ctx, ctx.needs_input_grad[1], upstream)]),
    setup_context=_save_operands,
)
