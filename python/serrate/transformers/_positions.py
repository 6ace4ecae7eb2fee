"""Finds the texts of a flattened batch from its position ids."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
import transformers

_HIGHEST_FIRST_POSITION = 2  # RoBERTa's. Most models count from 0.

# These use `position_ids` for their embeddings, and give them to neither masks nor attention.
_KEEP_THEIR_POSITIONS = (
    "DistilBertModel",
    "EsmcModel",
    "GPTBigCodeModel",
    "GteModel",
    "JinaEmbeddingsV3Model",
    "ModernBertModel",
)


def text_ids(position_ids: torch.Tensor) -> torch.Tensor:
    """Numbers the texts in each row.

    In a flattened row, each position follows the one before or goes back to the lowest. Any other
    row, such as [0, 1, 1, 2], is one text.
    """
    restarts = position_ids.diff(prepend=position_ids[:, :1] - 1) != 1
    lowest = position_ids.amin(1, keepdim=True)
    is_first = (position_ids == lowest) & (lowest <= _HIGHEST_FIRST_POSITION)
    is_flattened = (is_first | ~restarts).all(1, keepdim=True)
    return (restarts & is_flattened).cumsum(1)


def pass_on_positions(implementation: str) -> None:
    """Has those models tell attention where texts start, when they use this implementation."""
    for name in _KEEP_THEIR_POSITIONS:
        model = getattr(transformers, name, None)
        if model is not None and not hasattr(model.forward, "passes_on_positions"):
            model.forward = _with_text_ids(model.forward, implementation)


def _with_text_ids(forward: Callable[..., Any], implementation: str) -> Callable[..., Any]:
    index = list(inspect.signature(forward).parameters).index("position_ids") - 1

    @functools.wraps(forward)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        positions = args[index] if index < len(args) else kwargs.get("position_ids")
        if positions is not None and self.config._attn_implementation == implementation:
            kwargs.setdefault("seq_idx", text_ids(positions.reshape(-1, positions.shape[-1])))
        return forward(self, *args, **kwargs)

    vars(wrapper)["passes_on_positions"] = True
    return wrapper
