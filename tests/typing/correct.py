"""No line may be an error. The tests also run each function, with the CPU for every device."""

import dataclasses
from typing import Any, Literal, TypeAlias, TypeVar, assert_type

import numpy as np

import serrate as sr
from serrate import Ragged, Tensor, steps

Cpu: TypeAlias = sr.Cpu
Gpu: TypeAlias = sr.Cuda[Literal[0]]
D = TypeVar("D", bound=sr.Device)
Known = TypeVar("Known", bound=sr.Cpu | sr.Cuda | sr.OpenCL)

c = sr.ones(3)
g = sr.ones(3, device=sr.cuda(0))
rc = sr.ragged([[[1.0, 2.0, 3.0]], [[4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]])
rg = rc.to(sr.cuda(0))
n = np.ones(3)


def devices(index: int = 0) -> None:
    assert_type(sr.cpu(), Cpu)
    assert_type(sr.cuda(), Gpu)
    assert_type(sr.cuda(i=7), sr.Cuda[Literal[7]])
    assert_type(sr.opencl(3), sr.OpenCL[Literal[3]])
    assert_type(sr.cuda(index), sr.Cuda[Any])
    assert_type(sr.opencl(8), sr.OpenCL[Any])
    assert_type(g.device, Gpu)


def nested_batches(depth: int = 2) -> None:
    r = sr.ragged([[[1.0, 3.0], []], [[2.0]]], device=sr.cuda(0), ragged_axes=2)
    r = (r - sr.max(r, axis=2, keepdims=True))[r > 0][:2]
    _batch: Ragged[Gpu] = r
    assert_type(r.ragged_axes, int)
    assert_type(r.flat_values, Tensor[Gpu])
    assert_type(r.values.lengths, Tensor[Gpu])
    assert_type(r[0].values, Tensor[Gpu])
    assert_type(next(iter(sr.exp(r).to(sr.cpu()))).lengths, Tensor[Cpu])
    assert_type(r.with_flat_values(r.flat_values).values.lengths, Tensor[Gpu])
    assert_type(sr.sum(r, axis=2), Ragged[Gpu])
    assert_type(sr.sum(r, axis=(1, 2)), Tensor[Gpu])
    assert_type(sr.merge_axes(r, 1).lengths, Tensor[Gpu])
    assert_type(Ragged.from_lengths(rg, [2]).values.lengths, Tensor[Gpu])
    assert_type(Ragged.from_offsets(rc, [0, 2])[0].lengths, Tensor[Cpu])
    assert_type(Ragged(rg, [2]), Ragged[Gpu])
    assert_type(sr.ragged([[[1]], []], ragged_axes=depth).device, Cpu)
    assert_type(sr.ragged([rg, rg], ragged_axes=2).device, Gpu)
    assert_type(sr.ragged([[g], [g, g]], ragged_axes=2).device, Gpu)
    assert_type(sr.ragged([[1]], ragged_axes=1), Ragged[Cpu])


def batches_of_unknown_values(values: Any, like: Ragged[D]) -> list[Ragged]:
    def from_lengths() -> Ragged:
        return Ragged.from_lengths(values, [1])

    def with_values() -> Ragged[D]:
        return like.with_values(values)

    return [from_lengths(), with_values(), Ragged.from_lengths(like.values, [1])]


def creation() -> None:
    assert_type(sr.zeros((2, 3), dtype=sr.int8), Tensor[Cpu])
    assert_type(sr.empty([2], device=g.device), Tensor[Gpu])
    assert_type(sr.full(3, 1.5, device=sr.opencl()), Tensor[sr.OpenCL[Literal[0]]])
    assert_type(sr.arange(3), Tensor[Cpu])
    assert_type(sr.eye(3, device=sr.cuda()), Tensor[Gpu])
    assert_type(sr.randn(3, seed=1), Tensor[Cpu])
    assert_type(sr.rand(3, seed=sr.argmax(g)), Tensor[Gpu])
    assert_type(sr.dropout(rg, 0.1, seed=sr.argmax(g)), Ragged[Gpu])
    assert_type(sr.layer_norm(rg, g, g, eps=0.1), Ragged[Gpu])
    assert_type(sr.rms_norm(n, n), Tensor[Cpu])
    assert_type(sr.tree_map(sr.silu, [g]), list[Tensor[Gpu]])
    assert_type(sr.reshape(rg, (-1, None, 3)), Ragged[Gpu])
    assert_type(sr.zeros_like(rg), Ragged[Gpu])
    assert_type(sr.ones_like(n), Tensor[Cpu])
    assert_type(sr.full_like(rg, 1, device=sr.cpu()), Ragged[Cpu])
    assert_type(sr.asarray([[1, 2]]), Tensor[Cpu])
    assert_type(sr.asarray(n, dtype=np.float32), Tensor[Cpu])
    assert_type(sr.asarray(g), Tensor[Gpu])
    assert_type(sr.asarray(n, device=sr.cuda()), Tensor[Gpu])
    assert_type(sr.from_dlpack(g), Tensor[Gpu])
    assert_type(sr.ragged([n, [], [1.0]]), Ragged[Cpu])
    assert_type(sr.ragged([g, g]), Ragged[Gpu])
    _ = sr.ragged([g, []]) + g[0]
    assert_type(sr.ragged([c, n]), Ragged[Cpu])
    assert_type(sr.ragged([c, g], device=sr.cuda()), Ragged[Gpu])
    assert_type(Ragged(g, [1, 2]), Ragged[Gpu])
    assert_type(Ragged(n, [1, 2]), Ragged[Cpu])
    assert_type(Ragged.from_offsets(g, [0, 3]), Ragged[Gpu])
    assert_type(Ragged.from_padded(g[None], mask=g[None] > 0), Ragged[Gpu])
    assert_type(Ragged.from_padded(c[None], mask=n[None] > 0), Ragged[Cpu])


def moves() -> None:
    assert_type(c.to(sr.cuda()) + g, Tensor[Gpu])
    assert_type(rg.to_device(sr.cpu()), Ragged[Cpu])
    assert_type((g + 1).move_to(sr.cpu()), Tensor[Cpu])
    assert_type((rc + 1).move_to(g.device), Ragged[Gpu])
    assert_type(rg.astype(sr.int32), Ragged[Gpu])
    assert_type(g.astype(sr.int32, device=sr.cpu()), Tensor[Cpu])
    assert_type(sr.astype(rc, sr.int32, device=sr.cuda()), Ragged[Gpu])


def operators() -> None:
    assert_type(g + g * 2, Tensor[Gpu])
    assert_type(1 / -g, Tensor[Gpu])
    assert_type(np.float32(2) * g, Tensor[Gpu])
    assert_type(g - rg, Ragged[Gpu])
    assert_type(2**rg % g, Ragged[Gpu])
    assert_type((rg == rg) & ~(g < 1), Ragged[Gpu])
    assert_type(0 < g, Tensor[Gpu])  # noqa: SIM300
    assert_type(abs(rg), Ragged[Gpu])
    x, r = g + 0, rg + 0
    x += 1
    r *= x
    x[0] = g[1]
    x[:] = [1, 2, 3]
    r[0] = 0
    assert_type(x, Tensor[Gpu])
    assert_type(r, Ragged[Gpu])


def numpy_is_on_the_cpu() -> None:
    assert_type(c + n, Tensor[Cpu])
    assert_type(n + c, Tensor[Cpu])
    assert_type(n * rc, Ragged[Cpu])
    assert_type(rc < n, Ragged[Cpu])
    assert_type(sr.exp(n), Tensor[Cpu])
    assert_type(sr.add(n, 1), Tensor[Cpu])
    assert_type(sr.add(n, rc), Ragged[Cpu])
    assert_type(sr.where(n > 0, c, 0), Tensor[Cpu])
    assert_type(sr.where(n > 0, 0, rc), Ragged[Cpu])
    assert_type(sr.clip(rc, n), Ragged[Cpu])
    assert_type(sr.clip(n, 0, 1), Tensor[Cpu])
    assert_type(sr.sum(n), Tensor[Cpu])
    assert_type(sr.sum(c, where=n > 0), Tensor[Cpu])
    assert_type(c.sum(where=n > 0), Tensor[Cpu])
    assert_type(sr.softmax(rc, where=n > 0), Ragged[Cpu])
    assert_type(sr.softmax(n), Tensor[Cpu])
    assert_type(sr.flip(n), Tensor[Cpu])
    assert_type(sr.pack_segments(n, [1, 2]), Tensor[Cpu])
    assert_type(rc.with_values(n), Ragged[Cpu])
    x = c + 0
    x += n
    x[...] = n
    _ = np.asarray(c) + np.sum(c.numpy())


def functions() -> None:
    assert_type(sr.exp(g), Tensor[Gpu])
    assert_type(sr.exp(rg), Ragged[Gpu])
    assert_type(rg[..., None] @ g[None], Ragged[Gpu])
    assert_type(sr.matmul(g, g), Tensor[Gpu])
    assert_type(sr.vecdot(g, g), Tensor[Gpu])
    assert_type(sr.add(1, 2), Tensor[Cpu])
    assert_type(sr.add(1, g), Tensor[Gpu])
    assert_type(sr.add(g, rg), Ragged[Gpu])
    assert_type(sr.where(g > 0, g, 0), Tensor[Gpu])
    assert_type(sr.where(g > 0, 0, rg), Ragged[Gpu])
    assert_type(sr.clip(g, max=g), Tensor[Gpu])
    assert_type(sr.clip(rg, 0, rg), Ragged[Gpu])
    assert_type(sr.clip(g, rg), Ragged[Gpu])
    assert_type(sr.softmax(rg, axis=1, where=rg > 0), Ragged[Gpu])
    assert_type(sr.expand_dims(rg, axis=-1), Ragged[Gpu])
    assert_type(sr.broadcast_to(g, (2, 3)).T, Tensor[Gpu])


def reductions() -> None:
    assert_type(sr.sum(g, axis=-1, dtype=sr.float64), Tensor[Gpu])
    assert_type(sr.mean(rg), Tensor[Gpu])
    assert_type(sr.var(rg, axis=1, correction=1, where=rg > 0), Tensor[Gpu])
    assert_type(sr.max(rg, axis=(1, 2), keepdims=True, empty=0), Tensor[Gpu])
    assert_type(sr.min(rg, axis=2), Ragged[Gpu])
    assert_type(g.sum(axis=0), Tensor[Gpu])
    assert_type(rg.std(1, correction=1), Tensor[Gpu])
    assert_type(rg.argmax(axis=2), Ragged[Gpu])


def a_result_of_unknown_kind_passes_for_both() -> None:
    scores = sr.sum(rg, axis=-1)
    assert_type(scores.device, Gpu)
    assert_type(sr.softmax(sr.add(scores, 1) * 2, axis=1).values, Tensor[Gpu])
    assert_type(sr.where(scores > 0, scores, 0).to(sr.cpu()).lengths, Tensor[Cpu])
    _batch: Ragged[Gpu] = rg.sum(axis=-1)
    _dense: Tensor[Gpu] = scores.sum(axis=-1)


def batches() -> None:
    assert_type(rg.values, Tensor[Gpu])
    assert_type(rg.lengths, Tensor[Gpu])
    assert_type(rg[0], Tensor[Gpu])
    assert_type(rg[0, 0], Tensor[Gpu])
    assert_type(rg[1:], Ragged[Gpu])
    assert_type(rg[..., None], Ragged[Gpu])
    assert_type(next(iter(rg)), Tensor[Gpu])
    assert_type(rg.split(2)[0], Ragged[Gpu])
    assert_type(rg.with_values(g), Ragged[Gpu])
    assert_type(rg.to_padded(), Tensor[Gpu])
    assert_type(sr.positions(rg), Ragged[Gpu])


def lengths_may_be_anywhere() -> None:
    assert_type(Ragged(g, rc.segments), Ragged[Gpu])
    assert_type(Ragged.from_lengths(c, rg.lengths), Ragged[Cpu])
    packed, mask = sr.pack_segments(g, rc.lengths, return_presence_mask=True)
    assert_type(mask, Tensor[Gpu])
    assert_type(sr.unpack_segments(packed, np.array([1, 2])), Tensor[Gpu])


def opting_out(index: int = 0, device: sr.Device | str = "cpu", bare: Tensor = c) -> None:
    assert_type(sr.zeros(3, device="cpu"), Tensor[Any])
    assert_type(sr.zeros(3, device=sr.device("cpu")), Tensor[Any])
    assert_type(rc.to(sr.best_device()), Ragged[Any])
    _ = sr.zeros(3, device=device) + g
    _ = sr.ragged([[1]], device=device) + g[0]
    _ = sr.zeros(3, device=sr.cuda(index)) + g
    _ = (bare + g, g + bare, bare + c, bare + n, rg * bare)
    _ = (bare + bare + g, sr.add(bare, bare) + g, sr.where(bare > 0, bare, 0) + g)
    _ = (sr.sum(bare) + g, bare.sum(axis=0) + g, sr.softmax(bare) + g, sr.clip(bare, 0) + g)
    _ = (sr.asarray(bare) + g, sr.zeros_like(bare) + g)
    _ = sr.ragged([bare]) + g[0]
    _ = sr.zeros(3, device=bare.device) + g
    _ = c.to(bare.device) + g
    _ = sr.pipeline(sr.exp)(bare) + sr.pipeline(("x", sr.exp))(x=bare) + g


def bare_annotations_keep_their_kind(x: Tensor = c, r: Ragged = rc) -> None:
    assert_type(x + x * 2, Tensor)
    assert_type(x + r * r, Ragged)
    assert_type(sr.exp(r), Ragged)
    assert_type(sr.add(x, 1), Tensor)
    assert_type(sr.add(x, r), Ragged)
    assert_type(sr.add(r, r), Ragged)
    assert_type(sr.where(x > 0, x, 0), Tensor)
    assert_type(sr.where(r > 0, x, r), Ragged)
    assert_type(sr.clip(x, x, 1), Tensor)
    assert_type(sr.clip(r, max=r), Ragged)
    assert_type(sr.softmax(r, where=r > 0), Ragged)
    assert_type(sr.sum(x, where=x > 0), Tensor)
    assert_type(sr.sum(r, axis=1, where=r > 0), Tensor)
    assert_type(sr.sum(r, axis=2), Ragged)
    assert_type(x.sum(axis=0), Tensor)
    assert_type(r.sum(axis=1), Tensor)
    assert_type(r.sum(axis=2), Ragged)
    assert_type(sr.sum(r, axis=-1).values, Tensor)
    assert_type(sr.zeros_like(r, device="cpu"), Ragged)
    assert_type(Ragged(x, [3]).with_values(x).to_padded(), Tensor)


def untyped_values_opt_out(array: Any = n, arrays: Any = (n, n), device: Any = "cpu") -> None:
    _ = (sr.asarray(array) + g, sr.ragged(arrays) + g[0], Ragged(array, [3]) + g[0])
    _ = (sr.zeros_like(c, device=device) + g, sr.sum(array) + g)


def an_optional_device_is_passed_on(device: sr.Device | str | None = None) -> None:
    x = sr.zeros(3, device=device)
    _ = x + sr.asarray(n, device=device) + sr.ragged([[n]], device=device)


def a_device_chosen_at_run_time_agrees_with_itself(fast: bool = False) -> None:
    device = sr.cuda() if fast else sr.cpu()
    x = sr.zeros(3, device=device)
    _ = x + x * c.to(device)


def centre(x: Ragged[D]) -> Ragged[D]:
    return x - sr.mean(x, axis=1, keepdims=True) + sr.zeros(3, device=x.device)


def beside(x: Tensor[Known]) -> Tensor[Known]:
    return assert_type(sr.zeros(3, device=x.device), Tensor[Known])


@sr.fuse
def scale(x: Ragged[D], by: Tensor[D]) -> Ragged[D]:
    return x * by


class Model:
    @sr.fuse
    def score(self, x: Tensor[Gpu]) -> Tensor[Gpu]:
        return x + 1

    @sr.fuse
    def double(self, x: Tensor[D]) -> Tensor[D]:
        return x * 2


def fused() -> None:
    beside(g)
    assert_type(centre(rg), Ragged[Gpu])
    assert_type(scale(rg, g), Ragged[Gpu])
    assert_type(scale(rc, by=c), Ragged[Cpu])
    assert_type(sr.fuse(centre)(rg), Ragged[Gpu])
    assert_type(Model().score(g), Tensor[Gpu])
    assert_type(Model().double(g), Tensor[Gpu])
    assert_type(scale.cache_info().hits, int)


def indexing() -> None:
    ids, rows = sr.argsort(g), sr.positions(rg)
    assert_type(g[ids], Tensor[Gpu])
    assert_type(c[np.zeros(2, int)], Tensor[Cpu])
    assert_type(g[rows], Ragged[Gpu])
    assert_type(rg[rows > 0], Ragged[Gpu])
    assert_type(rg[[0]], Ragged[Gpu])
    assert_type(rg[:, 1:], Ragged[Gpu])
    assert_type(sr.take(g, rows), Ragged[Gpu])
    assert_type(sr.take_along_axis(g, ids), Tensor[Gpu])
    assert_type(sr.slice_segments(rg, 1), Ragged[Gpu])
    assert_type(sr.concat([g, g]), Tensor[Gpu])
    assert_type(sr.concat([rg, rg], axis=1), Ragged[Gpu])
    assert_type(sr.linear_scan(rg, 0.5, axis=1), Ragged[Gpu])
    assert_type(sr.rolling(sr.cumulative_max(rg, axis=1), 3, "mean", axis=1), Ragged[Gpu])
    assert_type(sr.top_k(rg, 1)[0], Ragged[Gpu])
    assert_type(sr.rank(rg, ties="min"), Ragged[Gpu])
    assert_type(sr.unique_values(sr.positions(rg), axis=1), Ragged[Gpu])
    assert_type(sr.unique_counts(sr.positions(rg), axis=1).counts, Ragged[Gpu])
    assert_type(sr.searchsorted(sr.positions(rg), g[None]), Tensor[Gpu])
    assert_type(sr.take(g, ids, fill=0), Tensor[Gpu])
    assert_type(sr.combinations(rg, 3)[0], Ragged[Gpu])
    assert_type(sr.cartesian(rg, rg), tuple[Ragged[Gpu], Ragged[Gpu]])
    by = sr.group_by(ids, 3)
    assert_type(by.ungroup(by.group(g)), Tensor[Gpu])
    assert_type(sr.group_by(ids).keys, Tensor[Gpu])
    assert_type(sr.bincount(ids, 3, weights=g), Tensor[Gpu])


@dataclasses.dataclass
class Weights:
    w: Tensor[Gpu]


def weigh(weights: Weights, more: dict[str, Tensor[Gpu]]) -> Tensor[Gpu]:
    return weights.w * more["w"]


def pipelines() -> None:
    assert_type(steps.sum(rg), Tensor[Gpu])
    assert_type(steps.softmax(rg), Ragged[Gpu])
    assert_type(steps.residuals(rg, steps.mean(rg)), Ragged[Gpu])
    add = sr.pipeline((("x", "y"), sr.add)) | steps.sum
    assert_type(add(rg, g).device, Gpu)
    assert_type(add(x=g, y=2.0).device, Gpu)
    assert_type(add(n, c).device, Cpu)
    assert_type(add(c, n).device, Cpu)
    assert_type(sr.pipeline(sr.add, device=sr.cuda())(n, [1.0]).device, Gpu)
    _total: Tensor[Gpu] = add(g, g)
    _ = sr.pipeline(weigh)(Weights(g), {"w": g}) + g
    x, z = sr.pipeline((("x", "y"), sr.add, "z"), outputs=("x", "z"))(rg, g)
    assert_type((x + z).device, Gpu)
