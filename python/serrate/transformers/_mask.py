"""What a model gets in place of a 4-D mask: a description of which keys each query sees."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from transformers import masking_utils


def refuse(what: str) -> NoReturn:
    raise ValueError(
        f'serrate.transformers: cannot honour {what}. Use attn_implementation="eager".'
    )


class UnsupportedModelError(ValueError, AttributeError):
    """It is an AttributeError too, so that `hasattr` works on a Mask."""


@dataclasses.dataclass(eq=False)
class Mask:
    """It is no tensor, so a model that would compute with its mask raises an error instead."""

    shape: tuple[int, int, int, int]  # Of the 4-D mask that it stands for.
    left: int | None = None  # How far from its own key a query sees. None is no bound.
    right: int | None = None
    kept: torch.Tensor | None = None  # (B, keys): False for padding.
    texts: torch.Tensor | None = None  # (B, queries): equal within each text of a flattened batch.
    # The first query's own key, unless the last query's is the last one. A static cache has more.
    first_key: torch.Tensor | None = None
    # The layout that the first layer worked out, after the arguments that it depends on.
    cached: tuple[list[Any], Any] | None = None

    ndim = 4

    @property
    def is_bounded(self) -> bool:
        return self.left is not None or self.right is not None

    def _refuse_model(self, *_: Any) -> NoReturn:
        raise UnsupportedModelError(
            "serrate.transformers: this model is not supported, since it computes with its "
            'attention mask itself. Use attn_implementation="eager" or "sdpa".'
        )

    __add__ = __radd__ = __rsub__ = __mul__ = __rmul__ = __invert__ = __getitem__ = _refuse_model

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(torch.Tensor, name):
            self._refuse_model()
        raise AttributeError(name)


def make_mask(
    *,
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | torch.Tensor = 0,
    kv_offset: int = 0,
    mask_function: Callable[..., Any] = masking_utils.causal_mask_function,
    attention_mask: torch.Tensor | Mask | None = None,
    device: torch.device | str = "cpu",
    **_: Any,
) -> Mask:
    if isinstance(attention_mask, Mask):  # `generate` makes the masks of a static cache itself.
        return attention_mask
    mask = Mask((batch_size, 1, q_length, kv_length))
    _narrow(mask, mask_function)
    if attention_mask is not None:
        if attention_mask.ndim != 2:
            refuse(f"an attention mask of shape {tuple(attention_mask.shape)}")
        kept = attention_mask[:, kv_offset : kv_offset + kv_length].bool()
        mask.kept = torch.nn.functional.pad(kept, (0, kv_length - kept.shape[1]))
    first_key = q_offset - kv_offset
    if not mask.is_bounded:
        return mask
    if isinstance(first_key, torch.Tensor):
        mask.first_key = first_key
    elif first_key + q_length != kv_length:
        mask.first_key = torch.full((), first_key, device=device)
    return mask


def _code(factory: str, *arguments: Any) -> object:
    """What all the mask functions from one of transformers' factories have in common."""
    make = getattr(masking_utils, factory, None)
    return make and make(*arguments).__code__


_ALL_OF = _code("and_masks")
_LOOKS_BACK = _code("sliding_window_overlay", 1)
_LOOKS_AROUND = _code("sliding_window_bidirectional_overlay", 1)
_SAME_TEXT = _code("packed_sequence_mask_function", None)
_BY_POSITION = _code("remap_positions_for_packed_sequence", None, None)


def _narrow(mask: Mask, function: Any) -> None:
    """Adds a mask function's rule. It is recognized, since to run it would cost queries x keys."""
    if function is masking_utils.causal_mask_function:
        mask.right = 0
    elif function is not masking_utils.bidirectional_mask_function:
        _narrow_outside_graph(mask, function)


def _narrow_by_closure(mask: Mask, function: Any) -> None:
    code = getattr(function, "__code__", None)
    if code is None:
        refuse(f"the mask function {function!r}")
    elif code is _ALL_OF:
        for each in _captured(function, "mask_functions"):
            _narrow(mask, each)
    elif code is _BY_POSITION:  # Within a text, positions and indices differ by a constant.
        _narrow(mask, _captured(function, "mask_function"))
    elif code is _LOOKS_BACK:
        mask.left = _tighter(mask.left, _captured(function, "sliding_window") - 1)
    elif code is _LOOKS_AROUND:
        reach = _captured(function, "sliding_window")
        mask.left, mask.right = _tighter(mask.left, reach), _tighter(mask.right, reach)
    elif code is _SAME_TEXT and mask.texts is None:
        mask.texts = _captured(function, "packed_sequence_mask")
    else:
        refuse(f"the mask function {function.__qualname__}")


_compiler: Any = torch.compiler
_narrow_outside_graph = _compiler.disable(
    _narrow_by_closure, reason="serrate reads this mask from a closure, which Dynamo cannot"
)


def _captured(function: Any, name: str) -> Any:
    return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents


def _tighter(bound: int | None, other: int) -> int:
    return other if bound is None else min(bound, other)
