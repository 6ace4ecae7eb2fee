"""Converting tensors from and to PyTorch. The common case never leaves C++."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import torch

from serrate import _bridge, _core
from serrate._core import Ragged, Segments
from serrate._fuse import Fused
from serrate._tree import Leaf, flatten, unflatten
from serrate.torch import _nested

# In the order of the C++ enum.
_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"
_DTYPES = [getattr(torch, name) for name in _NAMES.split()]

_batch_of = Fused(Ragged.from_offsets)


class HasNoMemory(BaseException):
    """A fake or meta tensor, or a subclass with its own dispatch. User code must not catch it."""


def check_kind(x: torch.Tensor) -> None:
    if x.layout != torch.strided or x.is_nested or not (x.is_cpu or x.is_cuda or x.is_meta):
        raise TypeError(
            "serrate.torch.function: a tensor must be strided or jagged, and on the CPU or CUDA, "
            f"got {x.layout} on {x.device}."
        )


def _prepare(visit: _bridge.Visit, x: torch.Tensor) -> Any:
    if x.layout == torch.jagged:
        values, offsets, is_copy = _nested.packed(x)
        rows, cuts = (_take(visit, each, is_copy) for each in (values, offsets))
        batch = _batch_of(rows, cuts)
        count = len(visit.tensors)
        known = (None, None) if is_copy else (offsets, cast(Any, x)._maybe_max_seqlen)
        visit.nested.append(_nested.Given(batch, count - 2, count - 1, *known))
        if any(rows is each for each in visit.differentiated):
            visit.differentiated.append(batch)
        return batch
    return _take(visit, x, False)


def _take(visit: _bridge.Visit, x: torch.Tensor, is_copy: bool) -> Any:
    """A write to a copy would be lost, so that is read-only."""
    check_kind(x)
    if x.is_meta or torch._C._dispatch_keys(x).has(torch._C.DispatchKey.Python):
        raise HasNoMemory
    if x.is_neg() or x._is_zerotensor():
        x, is_copy = x.clone(), True
    leaf = visit.take_plain(x, is_copy)
    if leaf is None:
        raise TypeError(
            f"serrate.torch.function: cannot reach the memory of a {x.dtype} tensor. In place of "
            "is_grads_batched=True or vectorize=True, use torch.func.vmap or torch.func.jacrev."
        )
    return leaf


def _empty(shape: tuple[int, ...], strides: tuple[int, ...], dtype: int, gpu: int) -> torch.Tensor:
    return torch.empty_strided(shape, strides, dtype=_DTYPES[dtype], device=gpu)


def torch_dtype(dtype: _core.DType) -> torch.dtype:
    found: torch.dtype = getattr(torch, dtype.name)
    return found


def as_tensors(given: Sequence[Any]) -> list[Any]:
    """What `Visit.give` describes as views become views, so that PyTorch knows what they share."""
    return [_view(*each) if type(each) is tuple else each for each in given]


def _view(base: torch.Tensor, shape: Any, strides: Any, offset: int) -> torch.Tensor:
    return base.as_strided(shape, strides, base.storage_offset() + offset)


def _arrays_of(result: Any) -> list[Leaf]:
    leaves: list[Leaf] = []
    flatten(result, leaves)
    return [each for each in leaves if type(each) is not Segments]


def _rebuild(result: Any, outputs: Sequence[Any], visit: _bridge.Visit) -> Any:
    leaves: list[Leaf] = []
    structure, supply = flatten(result, leaves), iter(as_tensors(outputs))
    return unflatten(structure, (_result(each, supply, visit) for each in leaves))


def _result(leaf: Leaf, outputs: Iterator[Any], visit: _bridge.Visit) -> Any:
    if not isinstance(leaf, Ragged):
        return leaf if type(leaf) is Segments else next(outputs)
    _nested.check_result(leaf)
    values = next(outputs)
    offsets = _nested.offsets_of(
        leaf, values, visit.nested, lambda: visit.give([leaf.offsets], True)[0]
    )
    longest = _nested.longest_of(leaf, offsets, visit.nested)
    return torch.nested.nested_tensor_from_jagged(values, offsets, max_seqlen=longest)


def library(attach: Callable[..., Any]) -> _bridge.Library:
    """`attach` gives a call's results their gradient."""
    return _bridge.Library(
        torch.Tensor.__dlpack_c_exchange_api__,
        torch.Tensor,
        (torch.Tensor, torch.nn.Parameter),
        prepare=_prepare,
        empty=_empty,
        written=torch.autograd.graph.increment_version,
        attach=attach,
        arrays_of=_arrays_of,
        rebuild=_rebuild,
    )
