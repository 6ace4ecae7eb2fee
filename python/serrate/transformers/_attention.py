"""The function that a model's attention layers call."""

from __future__ import annotations

import math
from typing import Any

import torch
from transformers.utils import output_capturing

import serrate as sr
from serrate.torch import function
from serrate.transformers._layout import Layout, layout_of
from serrate.transformers._mask import Mask, refuse

# Models pass on keywords of every kind. These are the ones that would change attention.
_UNSUPPORTED = (
    "alibi",
    "block_indices",
    "block_table",
    "head_mask",
    "indices",
    "position_bias",
    "sinks",
)


def attention_forward(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: Mask | torch.Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: torch.Tensor | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """Takes (B, heads, tokens, width), and gives (B, tokens, heads, width) and no weights."""
    for name in _UNSUPPORTED:
        if options.get(name) is not None:
            refuse(name)
    if options.get("output_attentions") or _collects_weights():
        refuse("output_attentions, since the weights are never stored")
    layout = _checked_layout(module, query, key, attention_mask, options)

    operands = [query, key, value]
    if torch.is_autocast_enabled(query.device.type) and query.dtype != torch.float64:
        operands = [x.to(torch.get_autocast_dtype(query.device.type)) for x in operands]
    rows, heads, queries, _ = query.shape
    groups = key.shape[1]
    seed = torch.randint(2**62, (), device=query.device) if dropout else None
    tables = [
        None if x is None else x.to(query.device)
        for x in (layout.query_lengths, layout.key_lengths, layout.kept, layout.first, layout.last)
    ]
    operands = [_arranged(x, layout, groups) for x in operands]
    out, logsumexp = _attend(
        *operands, layout.window, *tables, heads, scaling, softcap, dropout, seed
    )
    out = _restored(out, layout, (rows, queries, heads), groups)
    if s_aux is not None:  # A sink is one more score in the softmax, with no value.
        logsumexp = _restored(logsumexp[..., None], layout, (rows, queries, heads), groups)
        out = (out * torch.sigmoid(logsumexp - s_aux[:, None])).to(out.dtype)
    return out.contiguous(), None


def _collects_weights() -> bool:
    """Whether the running model wants them. Its layers may not be told, as when its config asks."""
    collector: Any = output_capturing._active_collector
    if torch.compiler.is_compiling() and not collector.compiling:
        return False  # Only a part of the model is compiled, and Dynamo cannot read a ContextVar.
    return any(name.endswith("attentions") for name in collector.get() or ())


def _arranged(x: torch.Tensor, layout: Layout, groups: int) -> torch.Tensor:
    """(B, heads, tokens, width) as `_attend` takes it."""
    if layout.looks_up:
        # A score knows its head but not its segment, so the rows become heads of one segment.
        return x.flatten(0, 1).transpose(0, 1)[None]
    if layout.by_group:
        return x.reshape(x.shape[0], groups, -1, *x.shape[2:]).transpose(2, 3).flatten(0, 2)
    return x.transpose(1, 2) if layout.query_lengths is None else x.transpose(1, 2).flatten(0, 1)


def _restored(
    out: torch.Tensor, layout: Layout, sizes: tuple[int, int, int], groups: int
) -> torch.Tensor:
    """A result of `_attend` as (B, tokens, heads, width)."""
    rows, queries, heads = sizes
    width = out.shape[-1]
    if layout.looks_up:
        out = out.reshape(queries, rows, heads, width).transpose(0, 1)
    elif layout.by_group:
        out = out.reshape(rows, groups, queries, -1, width).transpose(1, 2)
    return out.reshape(*sizes, width)


def _checked_layout(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    mask: Mask | torch.Tensor | None,
    options: dict[str, Any],
) -> Layout:
    shape = query.shape[0], 1, query.shape[2], key.shape[2]
    if mask is None:  # The model makes no masks, so its layers say what they want.
        causal, window = options.get("is_causal"), options.get("sliding_window")
        causal = getattr(module, "is_causal", True) if causal is None else causal
        reach = None if window is None else window - 1
        mask = Mask(shape, reach, 0 if causal else reach)
        options = {**options, "position_ids": None, "seq_idx": None}
    if not isinstance(mask, Mask):
        refuse(f"a custom attention mask of shape {tuple(mask.shape)}")
    if mask.is_bounded and mask.shape[2] != shape[2]:
        refuse(f"a mask for {mask.shape[2]} queries, where there are {shape[2]}")
    if mask.shape[3] != shape[3]:
        if mask.is_bounded or mask.kept is not None or mask.texts is not None:
            refuse(f"a mask for {mask.shape[3]} keys, where there are {shape[3]}")
        mask = Mask(shape)
    return layout_of(mask, query, key.shape[1], options)


@function
def _attend(
    q: Any,
    k: Any,
    v: Any,
    window: tuple[int | None, int | None],
    query_lengths: Any,
    key_lengths: Any,
    kept: Any,
    first: Any,
    last: Any,
    heads: int,
    scale: float | None,
    softcap: float | None,
    dropout: float,
    seed: Any,
) -> Any:
    def score(s: Any, h: Any, i: Any, j: Any) -> Any:
        if softcap is not None:
            s = sr.tanh(s / softcap) * softcap
        if kept is not None:
            s = sr.where(kept[h // heads, j], s, -math.inf)
        if first is not None:
            s = sr.where((first[h // heads, i] <= j) & (j <= last[h // heads, i]), s, -math.inf)
        return s

    if query_lengths is not None:
        q, k = sr.Ragged(q, query_lengths), sr.Ragged(k, key_lengths)
        v = k.with_values(v)
    is_plain = softcap is None and kept is None and first is None
    out, logsumexp = sr.attention(
        q,
        k,
        v,
        scale=scale,
        window=window,
        score=None if is_plain else score,
        dropout=dropout,
        seed=seed,
        return_logsumexp=True,
    )
    return (out, logsumexp) if query_lengths is None else (out.values, logsumexp.values)
