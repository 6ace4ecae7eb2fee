"""Attention through the PyTorch bridge, which keeps its results for the backward pass."""

import gc
import weakref

import pytest
from support.attention_calls import launches

import serrate as sr

torch = pytest.importorskip("torch")
from torch.utils.checkpoint import checkpoint  # noqa: E402

from serrate.torch import _routes, function  # noqa: E402
from serrate.torch._program import Plan  # noqa: E402

from .test_torch import where  # noqa: E402, F401

# ruff: noqa: F811

close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def _fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


@function
def biased(qkv, table, lengths):
    r = sr.Ragged(qkv, lengths)
    q, k, v = (r[:, :, i] for i in range(3))
    return sr.attention(q, k, v, causal=True, score=lambda s, h, i, j: s + table[h, i - j]).values


def looped(qkv, table, lengths):
    def one(rows):
        q, k, v = rows.permute(1, 2, 0, 3)
        ahead = torch.arange(len(rows), device=qkv.device)
        ahead = ahead[:, None] - ahead
        s = (q @ k.mT / 2 + table[:, ahead]).masked_fill(ahead < 0, -torch.inf)
        return (s.softmax(-1) @ v).transpose(0, 1)

    return torch.cat([*map(one, qkv.split(lengths.tolist()))])


def draw(lengths, where):
    qkv, table = (
        torch.randn(shape, dtype=torch.float64, device=where, requires_grad=True)
        for shape in ((sum(lengths), 3, 2, 4), (2, 12))
    )
    return qkv, table, torch.tensor(lengths, device=where)


def with_gradients(f, qkv, table, lengths):
    y = f(qkv, table, lengths)
    return y, *torch.autograd.grad(y.sin().sum(), (qkv, table))


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_both_passes_for_any_lengths(where, backend):
    f = torch.compile(biased, backend=backend, fullgraph=True, dynamic=True) if backend else biased
    with torch._dynamo.config.patch(error_on_recompile=True):
        for lengths in ([3, 0, 8, 2, 5], [1, 9, 2, 0, 7, 1], [11, 2, 1, 1, 1, 1, 0]):
            args = draw(lengths, where)
            close(with_gradients(f, *args), with_gradients(looped, *args))


def test_second_derivatives_forward_mode_and_checkpoints(where):
    qkv, table, lengths = args = draw([3, 0, 2], where)
    assert torch.autograd.gradgradcheck(biased, args, fast_mode=True)
    tangents = torch.randn_like(qkv), torch.randn_like(table)
    ours, theirs = (
        torch.func.jvp(lambda *x, f=f: f(*x, lengths), (qkv, table), tangents)
        for f in (biased, looped)
    )
    close(ours, theirs)
    again = with_gradients(lambda *x: checkpoint(biased, *x, use_reentrant=False), *args)
    close(again, with_gradients(looped, *args))


# What a function returns of attention's output, which is saved too.
RETURNS = {
    "itself": lambda out: out,
    "a view": lambda out: sr.reshape(out, (2, 5, -1)),
    "a part": lambda out: out[:1, :2],
    "another array": lambda out: -out,
}


@pytest.mark.parametrize("name", RETURNS)
@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_the_forward_pass_runs_once(name, backend):
    def attend(q, k, v):
        return RETURNS[name](sr.attention(q, k, v))

    f = torch.compile(function(attend), backend=backend) if backend else function(attend)
    leaves = [torch.randn(2, 5, 3, 4, requires_grad=True) for _ in range(3)]
    y = f(*leaves)
    g = torch.randn_like(y)
    _, pullback = sr.vjp(sr.fuse(attend), *(sr.asarray(x.detach()) for x in leaves))
    assert launches(y.backward, g) == launches(pullback, sr.asarray(g))
    close([x.grad for x in leaves], [*map(torch.from_dlpack, pullback(sr.asarray(g)))])


@pytest.mark.parametrize("name", ["itself", "a view"])
def test_a_write_to_the_saved_output_is_refused_and_nothing_leaks(name):
    f = function(lambda x: RETURNS[name](sr.attention(x, x, x)))
    y = f(torch.randn(2, 5, 3, 4, requires_grad=True))
    y.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
    gc.collect()
    before, gone = sr.stats("cpu").bytes_in_use, weakref.ref(y)
    del y
    assert gone() is None and sr.stats("cpu").bytes_in_use < before


def test_dropout_follows_a_seed_tensor_when_compiled(where):
    f = function(lambda x, seed: sr.attention(x, x, x, dropout=0.5, seed=seed))
    compiled = torch.compile(f, backend="aot_eager", fullgraph=True)
    x = torch.randn(2, 9, 4, device=where, requires_grad=True)
    results = []
    for g, seed in ((f, 1), (compiled, 1), (compiled, 2)):
        y = g(x, torch.tensor(seed, device=where))
        results.append(torch.stack([y, *torch.autograd.grad(y.sum(), x)]))
    assert torch.equal(results[0], results[1]) and not torch.equal(results[1], results[2])


def test_the_operator_passes_opcheck(where):
    plan = Plan(biased._fused, draw([3, 0, 8], where), {})
    key = _routes._register(_routes._Opaque(plan.program.saving(), False))
    torch.library.opcheck(torch.ops.serrate.call.default, (key, plan.tensors))


def test_a_score_that_reads_a_parameter_is_told_to_convert_it():
    x, table = sr.ones((1, 2, 4)), torch.nn.Parameter(torch.zeros(2))
    with pytest.raises(sr.TraceError, match=r"^attention: score failed.*sr\.asarray"):
        sr.attention(x, x, x, score=lambda s, h, i, j: s + table[j])
