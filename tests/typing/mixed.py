"""Each line marked `error` must be one for mypy and for pyright, and no other line may be."""

from typing import Literal, TypeVar

import numpy as np

import serrate as sr
from serrate import steps

D = TypeVar("D", bound=sr.Device)

c = sr.zeros(3)
g = sr.zeros(3, device=sr.cuda(0))
g1 = sr.zeros(3, device=sr.cuda(1))
o = sr.zeros(3, device=sr.opencl(0))
rc = sr.ragged([[1.0], [2.0, 3.0]])
rg = sr.ragged([[1.0], [2.0, 3.0]], device=sr.cuda(0))
either = sr.sum(rg, axis=-1)
n = np.zeros(3)


def operators() -> None:
    _ = c + g  # error
    _ = g + c  # error
    _ = g - g1  # error
    _ = g * o  # error
    _ = g / c  # error
    _ = g // c  # error
    _ = g % c  # error
    _ = g**c  # error
    _ = g & c  # error
    _ = g | c  # error
    _ = g ^ c  # error
    _ = g << c  # error
    _ = g >> c  # error
    _ = g == c  # error
    _ = g != c  # error
    _ = g < c  # error
    _ = g <= g1  # error
    _ = g > o  # error
    _ = g >= c  # error
    _ = rg + rc  # error
    _ = rg * c  # error
    _ = c * rg  # error
    _ = rg == rc  # error
    _ = rc < g  # error
    _ = either + c  # error
    _ = rc + either  # error
    _ = 2 * g + c  # error
    _ = -g + c  # error


def in_place(x: sr.Tensor[sr.Cuda[Literal[0]]], r: sr.Ragged[sr.Cpu]) -> None:
    r *= g  # error
    x += c  # error


def numpy_is_on_the_cpu(x: sr.Tensor[sr.Cuda[Literal[0]]]) -> None:
    _ = g + n  # error
    _ = n + g  # error
    _ = n * rg  # error
    _ = n < g  # error
    _ = (n + c) + g  # error
    _ = g + [1.0] + c  # error  # noqa: RUF005
    sr.add(n, g)  # error
    sr.matmul(c, g)  # error
    sr.vecdot(g, n)  # error
    sr.tensordot(g, c)  # error
    _ = rg @ c  # error
    sr.add(rg, n)  # error
    sr.add(sr.exp(n), g)  # error
    sr.where(n > 0, g, 0)  # error
    sr.clip(g, n)  # error
    sr.clip(n, g)  # error
    sr.sum(g, where=n > 0)  # error
    g.sum(where=n > 0)  # error
    sr.softmax(g, where=n > 0)  # error
    rg.with_values(n)  # error
    g[...] = n  # error
    x -= n  # error


def inline() -> None:
    _ = sr.zeros(3, device=sr.cuda(0)) + sr.zeros(3, device=sr.cuda(1))  # error
    _ = sr.zeros(3, device=sr.cuda(6)) + sr.zeros(3, device=sr.cuda(7))  # error
    _ = sr.zeros(3, device=sr.opencl()) + sr.zeros(3, device=sr.opencl(7))  # error
    _ = sr.zeros(3, device=sr.cuda()) + sr.zeros(3, device=sr.opencl())  # error
    _ = sr.zeros(3) + sr.ones(3, device=sr.cuda())  # error
    _ = g + sr.ones(3)  # error
    _ = g + sr.ones(3, device=sr.cpu())  # error
    _ = g + sr.full(3, 1)  # error
    _ = g + sr.arange(3)  # error
    _ = g + sr.eye(3)  # error
    _ = g + sr.randn(3)  # error
    _ = sr.dropout(g, 0.1, seed=c)  # error
    _ = sr.layer_norm(g, g, c)  # error
    _ = sr.rms_norm(g, c)  # error
    _ = g + sr.asarray([1.0])  # error
    _ = g + sr.asarray(n)  # error
    _ = g + sr.asarray(c)  # error
    _ = g + sr.from_dlpack(n)  # error
    _ = g + sr.zeros_like(c)  # error
    _ = g + sr.ones_like(g, device=sr.cpu())  # error
    _ = g + sr.flip(c)  # error
    _ = g + sr.reshape(c, 3)  # error
    _ = g + sr.sum(c)  # error
    _ = g + sr.softmax(c)  # error
    _ = g + g.to(sr.cpu())  # error
    _ = g + c.move_to(sr.cuda(1))  # error
    _ = rg + sr.ragged([[1.0]])  # error
    _ = rg + sr.ragged([c, c])  # error
    _ = rg + sr.Ragged(c, [3])  # error
    _ = rg + sr.Ragged.from_lengths(n, [3])  # error
    sr.add(sr.zeros(3, device=sr.cuda(0)), sr.zeros(3, device=sr.cuda(1)))  # error
    sr.add(sr.zeros(3), sr.zeros(3, device=sr.cuda(1)))  # error


def functions() -> None:
    sr.add(c, g)  # error
    sr.maximum(g, g1)  # error
    sr.less(g, o)  # error
    sr.multiply(rg, rc)  # error
    sr.multiply(rg, c)  # error
    sr.multiply(c, rg)  # error
    sr.multiply(either, c)  # error
    sr.where(c > 0, g, g)  # error
    sr.where(g > 0, c, 0)  # error
    sr.where(g > 0, 0, g1)  # error
    sr.where(rg > 0, rg, rc)  # error
    sr.clip(g, c)  # error
    sr.clip(g, g, g1)  # error
    sr.clip(rg, max=rc)  # error
    sr.sum(g, where=c > 0)  # error
    sr.mean(rg, axis=1, where=rc > 0)  # error
    sr.var(rg, axis=2, where=rc > 0)  # error
    sr.max(rc, axis=-1, where=rg > 0)  # error
    sr.softmax(g, where=c > 0)  # error
    sr.log_softmax(rc, axis=1, where=rg > 0)  # error
    steps.residuals(rg, c)  # error


def methods() -> None:
    g.sum(where=c > 0)  # error
    c.std(axis=0, where=g > 0)  # error
    rg.mean(axis=1, where=rc > 0)  # error
    rg.with_values(c)  # error
    rg.to_padded(mask=c)  # error
    sr.Ragged.from_padded(g, mask=c)  # error
    g[0] = c  # error
    g[:] = g1  # error
    rg[0] = c  # error
    rc[...] = rg  # error


@sr.fuse
def scale(x: sr.Ragged[D], by: sr.Tensor[D]) -> sr.Ragged[D]:
    return x * by


@sr.fuse
def on_cpu(x: sr.Tensor[sr.Cpu]) -> sr.Tensor[sr.Cpu]:
    return x + g  # error


class Model:
    @sr.fuse
    def score(self, x: sr.Tensor[sr.Cpu]) -> sr.Tensor[sr.Cpu]:
        return x

    @sr.fuse
    def add(self, x: sr.Tensor[D], y: sr.Tensor[D]) -> sr.Tensor[D]:
        return x + y


def fused() -> None:
    scale(rg, c)  # error
    scale(rg, by=g1)  # error
    scale(rc, sr.zeros(3, device=sr.cuda()))  # error
    scale.explain(rg, c)  # error
    _ = scale(rg, g) + rc  # error
    on_cpu(g)  # error
    Model().score(g)  # error
    Model().add(g, c)  # error


def pipelines() -> None:
    add = sr.pipeline((("x", "y"), sr.add), steps.sum)
    add(c, g)  # error
    add(rg, g1)  # error
    add(g, y=o)  # error
    add(x=g, y=c)  # error
    add(g, n)  # error
    _ = add(g, g) + c  # error
    _ = add(n, n) + g  # error
    (add | steps.square)(c, g)  # error
    placing = sr.pipeline(sr.add, device=sr.cuda(0))
    placing(n, c)  # error
    _ = placing(n, [1.0]) + c  # error
    both = sr.pipeline((("x", "y"), sr.add, "z"), outputs=("x", "z"))
    both(c, g)  # error
    _ = both(g, g)[0] + c  # error


def indexing() -> None:
    _ = g[c]  # error
    _ = g[n]  # error
    _ = g[rc]  # error
    _ = rg[:, c]  # error
    g[c] = 1  # error
    sr.take(g, rc)  # error
    sr.take_along_axis(rg, c)  # error
    sr.slice_segments(rg, c)  # error
    sr.concat([rg, rc])  # error
    sr.stack([g, c])  # error
    sr.linear_scan(rg, c, axis=1)  # error
    sr.group_by(g, 2).group(c)  # error
    _ = sr.top_k(rg, 1)[1] + c  # error


def annotations(index: int) -> None:
    _a: sr.Tensor[sr.Cpu] = g  # error
    _b: sr.Tensor[sr.Cuda[Literal[0]]] = sr.zeros(3)  # error
    _c: sr.Tensor[sr.Cuda[Literal[0]]] = sr.zeros(3, device=sr.cuda(1))  # error
    _d: sr.Ragged[sr.Cpu] = either  # error
    _e: sr.Tensor = rg + g  # error
    _ = sr.zeros(3, device=sr.cuda(index)) + c  # error


def nested_batches() -> None:
    r = sr.Ragged.from_lengths(rg, [2])
    _ = r + rc  # error
    _ = r.values + c  # error
    _ = r.flat_values + c  # error
    _ = r[0] + c  # error
    _ = sr.merge_axes(r, 1) + c  # error
    _ = sr.ragged([[[1]]], ragged_axes=2) + g  # error
    r.with_flat_values(c)  # error
    r.with_values(rc)  # error


def other_arguments_are_still_checked() -> None:
    sr.mean(c, correction=1)  # error
    sr.sum(c, axes=1)  # error
    sr.zeros(3, device=0)  # error
    sr.pack_segments(c, [3], side="up")  # error
    _ = c + "1"  # error
