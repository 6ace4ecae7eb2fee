"""Each op follows the law op(r)[i] == op(r[i]) on nested batches: eager, fused and in its gradient.

The cases count axes from the end, so one function serves every depth. The law leads down to one
ragged axis, where each op has tests against an oracle.
"""

import numpy as np
import pytest
from support import rng_for
from support.nested import assert_equal_batches, draw_lengths, nest

import serrate as sr

TOLERANCE = 2e-5
WIDTH = 4
REDUCTIONS = (
    *("sum", "prod", "mean", "max", "min", "var", "std", "logsumexp", "median"),
    *("argmax", "argmin", "count_nonzero"),
)
SCANS = ["cumulative_sum", "cumulative_prod", "cumulative_max", "cumulative_min", "logcumsumexp"]


def constant(like, *shape):
    return sr.asarray(rng_for("constant").normal(size=shape).astype("float32"), device=like.device)


def ints(like, values):
    return sr.asarray(values, device=like.device)


def ones(like, *trailing):
    """A shape that broadcasts against all of `like` but for these trailing sizes."""
    return (1,) * (like.ndim - len(trailing)) + trailing


def inner(x, axis=-1):
    return sr.mean(x, axis=axis, keepdims=True, empty=0)


def outer(x, axes=(-2, -1)):
    return sr.mean(x, axis=axes, keepdims=True, empty=0)


def rounded(x):
    return sr.round(x * 2)


def by_name(names, call):
    return {name: lambda s, v, t, u, name=name: call(getattr(sr, name), s, v) for name in names}


def prefixed(prefix, cases):
    return {f"{prefix}-{name}": case for name, case in cases.items()}


# s and v have rows of shape () and (WIDTH,). So have t and u, with other innermost lengths.
CASES = {
    **prefixed("inner", by_name(REDUCTIONS, lambda f, s, v: f(s, axis=-1))),
    **prefixed("rows", by_name(REDUCTIONS, lambda f, s, v: f(v, axis=-2, keepdims=True))),
    **prefixed("trailing", by_name(["sum", "median", "softmax"], lambda f, s, v: f(v, axis=-1))),
    **prefixed("all", by_name(["mean", "median", "softmax"], lambda f, s, v: f(v, axis=(-2, -1)))),
    **prefixed("run", by_name(["sum", "var", "median"], lambda f, s, v: f(v, axis=(-3, -2)))),
    **prefixed(
        "run-all", by_name(["logsumexp", "softmax"], lambda f, s, v: f(v, axis=(-3, -2, -1)))
    ),
    **by_name([*SCANS, "softmax", "log_softmax"], lambda f, s, v: f(v, axis=-2)),
    **by_name(["sort", "argsort", "rank", "flip", "diff"], lambda f, s, v: f(v, axis=-2)),
    **prefixed("trailing", by_name(["sort", "flip", "diff"], lambda f, s, v: f(v, axis=-1))),
    **by_name(["layer_norm", "rms_norm", "triu", "zeros_like"], lambda f, s, v: f(v)),
    "run-argmax": lambda s, v, t, u: sr.argmax(s, axis=(-2, -1), empty=-1),
    "masked": lambda s, v, t, u: sr.mean(v, axis=-2, where=s > 0, empty=0),
    "masked-segments": lambda s, v, t, u: sr.sum(v, axis=(-3, -2), where=inner(s)[..., None] > 0),
    "pool-twice": lambda s, v, t, u: sr.sum(sr.tanh(sr.sum(v, axis=-2)), axis=-2),
    "centre": lambda s, v, t, u: (v - inner(v, -2)) * sr.rsqrt(inner(v * v, -2) + 1),
    "centre-run": lambda s, v, t, u: v - outer(v, (-3, -2)),
    "three-depths": lambda s, v, t, u: sr.where(inner(t) > 0, s * outer(t), inner(t)),
    "outer-in-inner": lambda s, v, t, u: sr.sum(s * outer(t), axis=-1) * outer(t)[..., 0],
    "inner-in-run": lambda s, v, t, u: sr.sum(v * inner(u, -2), axis=(-3, -2)),
    "inner-in-rows": lambda s, v, t, u: sr.sum(v * inner(u, -2) + outer(u, (-3, -2)), axis=-1),
    "weights": lambda s, v, t, u: sr.sum(sr.softmax(s, axis=-1)[..., None] * v, axis=-2),
    "bias": lambda s, v, t, u: v * constant(s, WIDTH) + constant(s, *ones(v, WIDTH)),
    "linear_scan": lambda s, v, t, u: sr.linear_scan(s, sr.sigmoid(inner(t)), axis=-1),
    "initial": lambda s, v, t, u: sr.cumulative_sum(v, axis=-2, include_initial=True),
    "shift": lambda s, v, t, u: sr.shift(v, 1, -2, fill=7) + sr.shift(v, -1, -1),
    "roll": lambda s, v, t, u: sr.roll(v, (2, 1), axis=(-2, -1)),
    "rolling": lambda s, v, t, u: (
        sr.rolling(v, 2, "mean", axis=-2) + sr.rolling(v, 3, "max", axis=-1)
    ),
    "flip-outer": lambda s, v, t, u: sr.flip(v, axis=(-3, -1)),
    "top_k": lambda s, v, t, u: (*sr.top_k(s, 2), *sr.top_k(v, 2)),
    "quantile": lambda s, v, t, u: sr.quantile(s, 0.3, axis=-1, empty=0),
    "unique": lambda s, v, t, u: (
        sr.unique_values(rounded(s), axis=-1),
        *sr.unique_counts(rounded(s), axis=-1),
    ),
    "searchsorted": lambda s, v, t, u: (
        sr.searchsorted(sr.sort(s), t),
        sr.searchsorted(s * 0, 1.0),
    ),
    "isin": lambda s, v, t, u: (sr.isin(rounded(s), rounded(t)), sr.isin(0, rounded(t))),
    "combinations": lambda s, v, t, u: sr.combinations(v),
    "cartesian": lambda s, v, t, u: sr.cartesian(s, u),
    "nearest": lambda s, v, t, u: tuple(sr.nearest(v, u, 2)),
    "attention": lambda s, v, t, u: sr.attention(v, u, u, causal=True),
    "attention-pooling": lambda s, v, t, u: sr.attention(inner(u, -2), v, v),
    "matmul": lambda s, v, t, u: sr.relu(v @ constant(s, WIDTH, 3) + 1),
    "matmul-vector": lambda s, v, t, u: v @ constant(s, WIDTH),
    "matmul-own": lambda s, v, t, u: v @ sr.sum(u[..., None] * u[..., None, :], axis=-3),
    "matmul-pooled": lambda s, v, t, u: sr.sum(
        v @ constant(s, WIDTH, WIDTH) * inner(u, -2), axis=-2
    ),
    "matmul-outer": lambda s, v, t, u: v @ constant(s, WIDTH, WIDTH) + outer(u, (-3, -2)),
    "vecdot": lambda s, v, t, u: (sr.vecdot(v, v), sr.vecdot(s, s)),
    "embedding": lambda s, v, t, u: sr.sum(
        constant(s, 2, WIDTH)[sr.astype(s > 0, sr.int64)] * v, axis=-2
    ),
    "positions": lambda s, v, t, u: sr.positions(v),
    "reshape": lambda s, v, t, u: sr.reshape(v, (-1, *v.shape[1:-1], 2, 2))[..., ::-1, 0],
    "repeat": lambda s, v, t, u: sr.repeat(v, 2, axis=-1),
    "stack": lambda s, v, t, u: sr.stack([s, -s], axis=-1),
    "concat-trailing": lambda s, v, t, u: sr.concat([v, inner(u, -2), outer(u, (-3, -2))], axis=-1),
    "concat-inner": lambda s, v, t, u: sr.concat([constant(s, *ones(s)), s, inner(t), t], axis=-1),
    "concat-outer": lambda s, v, t, u: sr.concat([v, u[..., 1:, :, :]], axis=-3),
    "merge": lambda s, v, t, u: sr.merge_axes(v, -3),
    "slices": lambda s, v, t, u: v[..., ::-1, 1:3, 1:],
    "slice_segments": lambda s, v, t, u: sr.slice_segments(v, 1, sr.sum(s > 0, axis=-1) + 1),
    "mask-rows": lambda s, v, t, u: v[s > 0],
    "mask-segments": lambda s, v, t, u: v[sr.sum(s, axis=-1) > 0],
    "take-rows": lambda s, v, t, u: sr.take(v, sr.argsort(s), axis=-2),
    "take-segments": lambda s, v, t, u: sr.take(v, sr.argsort(sr.sum(s, axis=-1)), axis=-3),
    "take-fill": lambda s, v, t, u: sr.take(v, ints(s, [0, -1, 9]), axis=-2, fill=5),
    "take-shared": lambda s, v, t, u: sr.take(v, ints(s, [1, 0]), axis=-3, fill=5),
    "take-columns": lambda s, v, t, u: v[..., ints(s, [3, 0, 0])],
    "take-best": lambda s, v, t, u: sr.take_along_axis(
        v, sr.argmax(s, axis=-1, keepdims=True)[..., None], axis=-2, fill=0
    ),
    "take-best-segments": lambda s, v, t, u: (
        sr.take_along_axis(v, sr.top_k(sr.sum(s, axis=-1), 2)[1][..., None, None], axis=-3)
        if s.ragged_axes > 1
        else v[sr.top_k(sr.sum(s, axis=-1), 2)[1]]
    ),
    "take-labels": lambda s, v, t, u: sr.take_along_axis(
        sr.log_softmax(v, axis=-1), sr.argmin(v, axis=-1, keepdims=True), axis=-1
    ),
}


def operands(device, depth, count=3, seed=0):
    rng = rng_for(depth, count, seed)
    levels = draw_lengths(rng, count, depth - 1, 3, shortest=int(count == 1))
    levels[0][1:2] = 0
    levels = levels[:1] + draw_lengths(rng, int(levels[0].sum()), depth - 2, 3)
    made = []
    for _ in range(2):
        (lengths,) = draw_lengths(rng, int(levels[-1].sum()), 1, 5)
        for trailing in ((), (WIDTH,)):
            rows = rng.normal(size=(lengths.sum(), *trailing)).astype("float32")
            made.append(nest(rows, [*levels, lengths], device))
    return made


def results_of(case, arguments):
    results = case(*arguments)
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def gradient_of(case):
    def loss(*arguments):
        floats = [x for x in results_of(case, arguments) if x.dtype == sr.float32]
        finite = [sr.where(sr.isfinite(x), x, 0) for x in floats]
        return sum((sr.sum(sr.sin(x)) for x in finite), sr.sum(arguments[0]) * 0)

    return sr.grad(loss, argnums=(0, 1, 2, 3))


def check_law(case, arguments):
    whole = results_of(case, arguments)
    for i in range(len(arguments[0])):
        alone = results_of(case, [x[i] for x in arguments])
        for ours, theirs in zip(whole, alone, strict=True):
            assert_equal_batches(ours[i], theirs, f"entry {i}", TOLERANCE)


def check_fused(case, batches):
    fused = sr.fuse(case)
    for arguments in batches:
        for ours, theirs in zip(
            results_of(fused, arguments), results_of(case, arguments), strict=True
        ):
            assert_equal_batches(ours, theirs, "fused", TOLERANCE)
    return fused


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("depth", [2, 3])
@pytest.mark.parametrize("differentiates", [False, True], ids=["value", "gradient"])
def test_the_law(device, name, depth, differentiates):
    case = gradient_of(CASES[name]) if differentiates else CASES[name]
    batches = [operands(device, depth, count, seed) for count, seed in ((4, 0), (1, 1), (6, 2))]
    check_law(case, batches[0])
    assert check_fused(case, batches).cache_info().misses <= (2 if differentiates else 1)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("levels", [[[], []], [[0, 0], []], [[2, 1], [0, 0, 0]]], ids=str)
def test_batches_with_no_rows(device, name, levels):
    levels = [np.array(lengths, "int64") for lengths in levels]
    arguments = [
        nest(np.zeros((0, *shape), "float32"), levels, device) for shape in [(), (WIDTH,)] * 2
    ]
    for case in (CASES[name], gradient_of(CASES[name])):
        check_law(case, arguments)
        check_fused(case, [arguments])


@pytest.mark.parametrize("depth", [2, 3])
def test_a_seed_for_each_entry_draws_what_the_entry_draws_alone(device, depth):
    _, v, _, _ = operands(device, depth)

    def noisy(v, seed):
        return sr.dropout(v, 0.5, seed=seed), sr.attention(v, v, v, dropout=0.5, seed=seed)

    check_law(noisy, [v, sr.asarray([5, 6, 7], device=device)])
