"""The peers' ways to do the ragged workloads, with their ids and offsets built beforehand."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.batches import Batch
from bench.libraries import SkippedError, load
from bench.timing import Call, Way

Reduce = Callable[[Any, str], Any]  # Rows and "sum" or "max" to a row per segment.
Gather = Callable[[Any], Any]  # A row per segment, to each of its rows.
Forward = Callable[[Any], Any]  # A workload, as a function of the values alone.
Formula = Callable[[Any, Any, Any, Reduce, Gather], Any]


# Each workload is written once, over a library's own reduction and gather.


def sum_formula(library: Any, x: Any, counts: Any, reduce: Reduce, gather: Gather) -> Any:
    return reduce(x, "sum")


def softmax_formula(library: Any, x: Any, counts: Any, reduce: Reduce, gather: Gather) -> Any:
    weights = library.exp(x - gather(reduce(x, "max")))
    return weights / gather(reduce(weights, "sum"))


def spread_formula(library: Any, x: Any, counts: Any, reduce: Reduce, gather: Gather) -> Any:
    residuals = x - gather(reduce(x, "sum") / counts)
    return reduce(residuals * residuals, "sum")


def sum_peers(batch: Batch) -> list[Way]:
    ways = [
        Way("segment_reduce", lambda: _segment_reduce(batch, sum_formula)),
        Way("index_add_", lambda: _index_add(batch)),
        Way("embedding_bag", lambda: _embedding_bag(batch)),
        Way("jax.jit", lambda: _jitted(batch, sum_formula), compiles=True),
    ]
    return [*ways, Way("reduceat", lambda: _reduceat(batch))]


def chain_peers(batch: Batch, formula: Formula) -> list[Way]:
    return [
        Way("segment_reduce", lambda: _segment_reduce(batch, formula)),
        Way("torch.compile", lambda: _compiled_scatter(batch, formula), compiles=True),
        Way("jax.jit", lambda: _jitted(batch, formula), compiles=True),
    ]


def pack_peers(batch: Batch) -> list[Way]:
    return [
        Way("mask assignment", lambda: _mask_assignment(batch)),
        Way("to_padded_tensor", lambda: _jagged_to_padded(batch)),
    ]


def unpack_peers(batch: Batch) -> list[Way]:
    return [Way("mask selection", lambda: _mask_selection(batch))]


def _counts(batch: Batch, library: str) -> Any:
    """The lengths, shaped to divide a row per segment."""
    return batch.placed(library, "lengths").reshape((-1, *(1 for _ in batch.trailing)))


def _segment_reduce(batch: Batch, formula: Formula) -> Call:
    return functools.partial(segment_reduce_form(batch, formula), batch.values("torch"))


def segment_reduce_form(batch: Batch, formula: Formula) -> Forward:
    torch, counts = load("torch"), _counts(batch, "torch")
    offsets, ids = batch.placed("torch", "offsets"), batch.placed("torch", "ids")

    def reduce(rows: Any, how: str) -> Any:
        return torch.segment_reduce(rows, how, offsets=offsets, unsafe=True)

    return lambda x: formula(torch, x, counts, reduce, lambda each: each.index_select(0, ids))


def _index_add(batch: Batch) -> Call:
    x, ids = batch.values("torch"), batch.placed("torch", "ids").long()
    return lambda: x.new_zeros((batch.count, *batch.trailing)).index_add_(0, ids, x)


def _embedding_bag(batch: Batch) -> Call:
    torch, table = load("torch"), batch.values("torch").reshape(batch.rows, batch.width)
    rows = torch.arange(batch.rows, device=table.device)
    starts, bag = batch.placed("torch", "offsets")[:-1], torch.nn.functional.embedding_bag
    return lambda: bag(rows, table, starts, mode="sum").reshape(batch.count, *batch.trailing)


def _reduceat(batch: Batch) -> Call:
    # reduceat refuses a start at the very end, and gives an empty segment the next row.
    name = "cupy" if batch.machine.is_gpu else "numpy"
    library, x, offsets = load(name), batch.values(name), batch.placed(name, "offsets")
    empty = library.flatnonzero(batch.placed(name, "lengths") == 0)
    starts = offsets[offsets < batch.rows]

    def call() -> Any:
        sums = library.empty((batch.count, *batch.trailing), np.float32)
        library.add.reduceat(x, starts, axis=0, out=sums[: len(starts)])
        sums[empty] = 0
        return sums

    return call


@functools.cache
def _compile_scatter(formula: Formula) -> Any:
    torch = load("torch")

    def scatter_form(x: Any, counts: Any, ids: Any) -> Any:
        def reduce(rows: Any, how: str) -> Any:
            shape = (counts.shape[0], *rows.shape[1:])
            if how == "sum":
                return rows.new_zeros(shape).index_add(0, ids, rows)
            index = ids if rows.ndim == 1 else ids[:, None].expand_as(rows)
            return rows.new_full(shape, -torch.inf).scatter_reduce(0, index, rows, "amax")

        return formula(torch, x, counts, reduce, lambda each: each[ids])

    load("torch._dynamo").config.recompile_limit = 200  # A sweep has many shapes.
    return torch.compile(scatter_form, dynamic=False, fullgraph=True)


def _compiled_scatter(batch: Batch, formula: Formula) -> Call:
    return functools.partial(compiled_form(batch, formula), batch.values("torch"))


def compiled_form(batch: Batch, formula: Formula) -> Forward:
    counts = _counts(batch, "torch").float()
    ids, compiled = batch.placed("torch", "ids").long(), _compile_scatter(formula)
    # Only the number of segments is left open, so that one compilation serves each width.
    load("torch._dynamo").maybe_mark_dynamic(counts, 0)
    return lambda x: compiled(x, counts, ids)


def jax_form(batch: Batch, formula: Formula) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """A function to jit, and its arguments, of which the values come first."""
    jax = load("jax")

    def segment_form(x: Any, counts: Any, ids: Any) -> Any:
        def reduce(rows: Any, how: str) -> Any:
            op = jax.ops.segment_sum if how == "sum" else jax.ops.segment_max
            return op(rows, ids, num_segments=batch.count, indices_are_sorted=True)

        return formula(jax.numpy, x.T if turned else x, counts, reduce, lambda each: each[ids])

    # JAX has no strides, so there the transposition is part of the function.
    turned = not batch.values("numpy").flags.c_contiguous
    values = batch.values("jax").T if turned else batch.values("jax")
    return segment_form, (values, _counts(batch, "jax"), batch.placed("jax", "ids"))


def _jitted(batch: Batch, formula: Formula) -> Call:
    form, inputs = jax_form(batch, formula)
    jitted = load("jax").jit(form)
    return lambda: jitted(*inputs).block_until_ready()


def require_room_to_pad(batch: Batch) -> None:
    # A kernel that overflowed its 32-bit indices would take the shared CUDA context with it.
    if batch.machine.is_gpu and batch.padded_elements >= 2**31:
        raise SkippedError("the padded tensor has over 2^31 elements")
    needed = 2 * 4 * batch.padded_elements
    if needed > batch.machine.free_bytes():
        raise SkippedError(f"{needed / 1e9:.1f} GB would not fit in memory")


def presence_mask(batch: Batch) -> Any:
    lengths = batch.placed("torch", "lengths")
    return load("torch").arange(batch.max_length, device=lengths.device) < lengths[:, None]


def _mask_assignment(batch: Batch) -> Call:
    require_room_to_pad(batch)
    x, mask = batch.values("torch"), presence_mask(batch)

    def call() -> Any:
        result = x.new_zeros((*mask.shape, *batch.trailing))
        result[mask] = x
        return result

    return call


def padded(batch: Batch, fill: float = 0) -> Any:
    """The batch as a PyTorch tensor of shape (B, L, ...)."""
    require_room_to_pad(batch)
    x, mask = batch.values("torch"), presence_mask(batch)
    result = x.new_full((*mask.shape, *batch.trailing), fill)
    result[mask] = x
    return result


def _mask_selection(batch: Batch) -> Call:
    rows, mask = padded(batch), presence_mask(batch)
    return lambda: rows[mask]


def _jagged_to_padded(batch: Batch) -> Call:
    if batch.width == 1:
        raise SkippedError("at width 1, jagged tensors take many seconds or fault")
    require_room_to_pad(batch)
    jagged = load("torch").nested.nested_tensor_from_jagged(
        batch.values("torch"), batch.placed("torch", "offsets"), max_seqlen=batch.max_length
    )
    return lambda: jagged.to_padded_tensor(0.0)
