"""How a batch of rows meets `attention`, which is worked out once for all layers.

No layout gathers tokens. Padding and texts become segments of the rows as they lie. What segments
cannot express, such as holes or a static cache, is looked up for each score.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from serrate.transformers._mask import Mask, refuse
from serrate.transformers._positions import text_ids


class Layout(NamedTuple):
    """With only a window, each row of the batch is a segment."""

    window: tuple[int | None, int | None]
    query_lengths: torch.Tensor | None = None  # Of the segments, when the rows are joined.
    key_lengths: torch.Tensor | None = None
    kept: torch.Tensor | None = None  # (B, keys): those that any query may see.
    first: torch.Tensor | None = None  # (B, queries): the first and last key that each may see.
    last: torch.Tensor | None = None
    # Whether each group of heads has segments of its own. A cache is joined that way with no copy.
    by_group: bool = False

    @property
    def looks_up(self) -> bool:
        return self.kept is not None or self.first is not None


_BOUNDARIES = ("cu_seq_lens_q", "cu_seq_lens_k", "seq_idx", "position_ids")


def layout_of(mask: Mask, query: torch.Tensor, groups: int, options: dict[str, Any]) -> Layout:
    given = [options.get(name) for name in _BOUNDARIES]
    if torch.compiler.is_compiling():
        return _layout(mask, query, groups, *given)
    # A layout made for inference cannot be saved for a backward pass.
    key = [*given, groups, torch.is_inference_mode_enabled()]
    if mask.cached is None or any(a is not b for a, b in zip(mask.cached[0], key, strict=True)):
        mask.cached = key, _layout(mask, query, groups, *given)
    return mask.cached[1]


def _layout(
    mask: Mask,
    query: torch.Tensor,
    groups: int,
    query_offsets: Any = None,
    key_offsets: Any = None,
    texts: Any = None,
    positions: Any = None,
) -> Layout:
    rows, queries, keys = query.shape[0], query.shape[2], mask.shape[3]
    window = mask.left, mask.right
    may_read = _may_read_values(query)
    kept = None if mask.kept is None else mask.kept.expand(rows, -1)
    if may_read and kept is not None and kept.all():
        kept = None
    if query_offsets is not None or key_offsets is not None:
        if query_offsets is None or key_offsets is None:
            refuse("one of cu_seq_lens_q and cu_seq_lens_k without the other")
        if kept is not None or mask.first_key is not None:
            refuse("cu_seq_lens_q together with padding or a static cache")
        return Layout(window, query_offsets.diff(), key_offsets.diff())

    # As in transformers, a batch with an attention mask is not a flattened one.
    if mask.texts is not None:
        texts = mask.texts
    elif mask.kept is not None or queries == 1 or not (mask.is_bounded or queries == keys):
        texts = None
    elif texts is None and positions is not None and positions.shape[1:] == (queries,):
        texts = text_ids(positions)
    starts = None if texts is None else _starts(texts.expand(rows, queries))
    if may_read and starts is not None and not starts[:, 1:].any():
        starts = None

    if mask.first_key is not None or (starts is not None and queries != keys):
        return _by_query(mask, query, kept, starts)
    if starts is not None:
        lengths = _run_lengths(starts.flatten(), may_read)
        return Layout(window, lengths, lengths)
    if kept is None:
        return Layout(window)
    if may_read and (_starts(kept) & kept).sum(1).max() <= 1:
        return _around_padding(mask, kept, queries, groups)
    return Layout(window, kept=kept)


def _may_read_values(query: torch.Tensor) -> bool:
    if torch.compiler.is_compiling():
        return False
    return not (query.is_cuda and torch.cuda.is_current_stream_capturing())


def _starts(ids: torch.Tensor) -> torch.Tensor:
    """Where a run of equal ids starts, in each row."""
    return torch.nn.functional.pad(ids[:, 1:] != ids[:, :-1], (1, 0), value=True)


def _run_lengths(starts: torch.Tensor, may_read: bool) -> torch.Tensor:
    """If their number cannot be read, there is one for each element, and the last ones are 0."""
    runs = starts.cumsum(0) - 1
    lengths = torch.zeros_like(runs).scatter_add(0, runs, torch.ones_like(runs))
    return lengths[: int(runs[-1]) + 1] if may_read else lengths


def _around_padding(mask: Mask, kept: torch.Tensor, queries: int, groups: int) -> Layout:
    """Padding gets segments that have only keys or only queries, and so cost no scores."""
    keys = kept.shape[1]
    length = kept.sum(1)
    before = (kept.cumsum(1) == 0).sum(1)
    after = keys - before - length
    early = late = none = torch.zeros_like(length)
    if mask.is_bounded:  # Or else it may be cross-attention, whose mask says nothing of queries.
        early, late = (before - (keys - queries)).clamp(min=0), after.clamp(max=queries)
    lengths = (
        torch.stack([none, early, queries - early - late, none, late], 1),
        torch.stack([before, none, length, after, none], 1),
    )
    has_cache = queries != keys and (mask.is_bounded or queries == 1)
    of_queries, of_keys = (x.repeat(1, groups if has_cache else 1).flatten() for x in lengths)
    return Layout((mask.left, mask.right), of_queries, of_keys, by_group=has_cache)


def _by_query(
    mask: Mask, query: torch.Tensor, kept: torch.Tensor | None, starts: torch.Tensor | None
) -> Layout:
    rows, queries, keys = query.shape[0], query.shape[2], mask.shape[3]
    first_key = keys - queries if mask.first_key is None else mask.first_key.to(query.device)
    own = (torch.arange(queries, device=query.device) + first_key).expand(rows, -1)
    first = own - (keys if mask.left is None else mask.left)
    last = own + (keys if mask.right is None else mask.right)
    if starts is not None:
        if mask.right != 0:
            refuse("a flattened batch with a cache, unless attention is causal")
        # A row's first text goes on from what is in the cache.
        later_starts = torch.where(starts & (own > first_key), own, 0)
        first = first.maximum(later_starts.cummax(1).values)
    return Layout((None, None), kept=kept, first=first.int(), last=last.int())
