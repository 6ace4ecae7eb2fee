"""Attention within segments in PyTorch. Offsets, masks and padding are all made beforehand."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bench.attention_inputs import Job, Results
from bench.libraries import load, place
from bench.timing import Call, Way

FLASH, EFFICIENT, FLEX = "flash", "efficient", "flex"
FLEX_BLOCK = 128  # FlexAttention's default.


def _call(job: Job, forward: Callable[..., Any], arrays: Sequence[Any] = ()) -> Call:
    *inputs, d_out = arrays or job.arrays("torch")
    if not job.backward:
        return lambda: Results([forward(*inputs)])
    leaves, grad = [x.detach().requires_grad_() for x in inputs], load("torch").autograd.grad
    grad(forward(*leaves), leaves, d_out)  # The first imports modules for seconds.
    return lambda: Results(grad(forward(*leaves), leaves, d_out))


def _bounds(job: Job) -> tuple[Any, Any, int, int]:
    """The offsets and the longest length, of queries and keys. Empty segments are left out."""
    ends = np.cumsum(job.lengths[job.lengths > 0])
    offsets = place("torch", np.append(0, ends).astype(np.int32), job.machine)
    return offsets, offsets, int(job.lengths.max()), int(job.lengths.max())


def _flash(job: Job) -> Call:
    """FlashAttention-2, as `torch.nn.attention.varlen` calls it."""
    kernel, bounds = load("torch").ops.aten._flash_attention_forward, _bounds(job)
    return _call(job, lambda *qkv: kernel(*qkv, *bounds, 0.0, job.heads.causal, False)[0])


def _efficient(job: Job) -> Call:
    """The memory-efficient kernel, as nested tensors call it."""
    kernel = load("torch").ops.aten._efficient_attention_forward
    options = None, *_bounds(job), 0.0, int(job.heads.causal), job.backward

    def forward(*qkv: Any) -> Any:
        return kernel(*(x.unsqueeze(0) for x in qkv), *options)[0].squeeze(0)

    return _call(job, forward)


def block_mask(job: Job) -> Any:
    """What `create_block_mask` gives, without its compilation or its pass over every pair."""
    torch = load("torch")
    numbers = np.arange(len(job.lengths), dtype=np.int32)
    ids = place("torch", np.repeat(numbers, job.lengths), job.machine)

    def same_segment(batch: Any, head: Any, i: Any, j: Any) -> Any:
        return ids[i] == ids[j]

    def same_segment_and_causal(batch: Any, head: Any, i: Any, j: Any) -> Any:
        return (ids[i] == ids[j]) & (j <= i)

    def listed(blocks: Any) -> tuple[Any, Any]:
        blocks = blocks[None, None].int()
        return blocks.sum(-1).int(), torch.argsort(-blocks, dim=-1, stable=True).int()

    first, last = ids[::FLEX_BLOCK], ids[FLEX_BLOCK - 1 :: FLEX_BLOCK]
    seen = (first[:, None] <= last) & (first <= last[:, None])
    full = (first[:, None] == last) & (first == last[:, None])
    if job.heads.causal:
        seen, full = seen.tril(), full.tril(-1)
    return load("torch.nn.attention.flex_attention").BlockMask.from_kv_blocks(
        *listed(seen & ~full),
        *listed(full),
        BLOCK_SIZE=FLEX_BLOCK,
        mask_mod=same_segment_and_causal if job.heads.causal else same_segment,
    )


@functools.cache
def _compiled_flex() -> Any:
    """Every batch has the same number of rows, so new lengths compile nothing."""
    flex = load("torch.nn.attention.flex_attention").flex_attention
    return load("torch").compile(flex, dynamic=False, fullgraph=True)


def _as_flat(results: Results) -> Results:
    return Results([x[0].transpose(0, 1) for x in results.arrays])


def _flex(job: Job) -> Call:
    forward = functools.partial(_compiled_flex(), block_mask=block_mask(job))
    return _call(job, forward, [x.unsqueeze(0).transpose(1, 2) for x in job.arrays("torch")])


def _loop(job: Job) -> Call:
    torch, lengths = load("torch"), job.lengths[job.lengths > 0].tolist()
    attend = torch.nn.functional.scaled_dot_product_attention

    def forward(*qkv: Any) -> Any:
        segments = zip(*(x.unsqueeze(0).split(lengths, 1) for x in qkv), strict=True)
        parts = (attend(*(x.transpose(1, 2) for x in each)).transpose(1, 2) for each in segments)
        return torch.cat(list(parts), 1).squeeze(0)

    return _call(job, forward)


def _padded(job: Job) -> Way:
    lengths = job.lengths[job.lengths > 0]
    is_real = np.arange(lengths.max()) < lengths[:, None]

    def prepare() -> Call:
        torch, mask = load("torch"), place("torch", is_real, job.machine)
        pad = torch.nn.utils.rnn.pad_sequence
        arrays = [pad(x.split(lengths.tolist()), batch_first=True) for x in job.arrays("torch")]
        attend = torch.nn.functional.scaled_dot_product_attention
        forward = functools.partial(attend, attn_mask=mask[:, None, None])
        return _call(job, forward, [x.transpose(1, 2) for x in arrays])

    def unpad(results: Results) -> Results:
        return Results([x.transpose(1, 2)[is_real] for x in results.arrays])

    return Way("padded", prepare, arrange=unpad)


def attention_peers(job: Job) -> list[Way]:
    if not job.machine.is_gpu:
        return [Way("loop", lambda: _loop(job)), _padded(job)]
    efficient = Way(EFFICIENT, lambda: _efficient(job))
    if job.heads.dtype == "float32":
        return [efficient]
    flex = Way(FLEX, lambda: _flex(job), compiles=True, arrange=_as_flat)
    return [Way(FLASH, lambda: _flash(job)), efficient, flex]
