"""Attention's operands, options and errors, and how its results go through graphs and tapes."""

import itertools

import numpy as np
import pytest
from support import assert_near, assert_same, in_scope, tensor
from support.attention_calls import Problem, assert_attended, both_passes, launches

import serrate as sr

OPTIONS = [
    {},
    {"causal": True, "scale": 0.7},
    {"window": (2, 1)},
    {"window": (None, -1)},
    {"window": [1, 5], "causal": True},
    {"window": (2**62, 0), "scale": -1},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("wrap", [lambda f: f, sr.fuse], ids=["eager", "fused"])
def test_both_passes(device, options, wrap):
    problem = Problem()
    assert_attended(wrap(both_passes)(*problem.on(device), **options), problem.expected(**options))


def test_any_operand_may_be_dense(device):
    problem = Problem([2, 2, 2], [5, 5, 5])
    for dense in itertools.product([False, True], repeat=3):
        kinds = zip(problem.on(device), (*dense, dense[0], dense[0]), strict=True)
        given = [r.to_padded() if is_dense else r for r, is_dense in kinds]
        results = both_passes(*given, causal=True)
        assert [*map(type, results)] == [*map(type, given[3:] + given[:3])]
        assert_attended(results, problem.expected(causal=True))


@pytest.mark.parametrize("heads", [1, 3])
def test_rank_3_is_one_head(device, heads):
    problem = Problem(heads=heads, groups=1)
    given = [r[:, :, 0] if r.shape[2] == 1 else r for r in problem.on(device)]
    results = both_passes(*given)
    assert [x.shape for x in results] == [x.shape for x in given[3:] + given[:3]]
    assert_attended(results, problem.expected())


def _heads_first(x):
    return sr.permute_dims(sr.asarray(sr.permute_dims(x, (0, 2, 1, 3)), copy=True), (0, 2, 1, 3))


# With whether the kernels can read it in place.
VIEWS = {
    "a projection's slice": (lambda x: sr.concat([x, x], axis=3)[..., x.shape[3] :], True),
    "heads first": (_heads_first, True),
    "backwards": (lambda x: sr.asarray(x[::-1, ::-1, ::-1], copy=True)[::-1, ::-1, ::-1], True),
    "misaligned": (lambda x: sr.concat([x[..., :1], x], axis=3)[..., 1:], False),
    "every other": (lambda x: sr.repeat(x, 2, axis=3)[..., ::2], False),
}


@pytest.mark.parametrize("name", VIEWS)
def test_views_are_copied_only_if_they_must_be(device, name):
    (make, is_in_place), problem = VIEWS[name], Problem([3, 3], [4, 4])
    *plain, d_logsumexp = [r.to_padded() for r in problem.on(device)]
    views = [*map(make, plain)]
    assert_attended(both_passes(*views, d_logsumexp), problem.expected())
    if device == sr.cpu():
        assert launches(sr.attention, *views[:3]) == (1 if is_in_place else 4)


@pytest.mark.parametrize(("queries", "keys"), [([], []), ([0, 0], [2, 1]), ([2, 1], [0, 0])])
def test_nothing_to_attend_to_or_with(device, queries, keys):
    given = Problem(queries, keys).on(device)
    out, logsumexp, *gradients = both_passes(*given)
    assert_same(logsumexp.values, np.full(given[4].values.shape, -np.inf))
    for x, like in zip((out, *gradients), (given[3], *given[:3]), strict=True):
        assert_same(x.values, np.zeros(like.values.shape))


def test_only_the_logsumexp_is_used(device):
    problem = Problem()
    problem.arrays[3][...] = 0
    q, k, v, _, weights = problem.on(device)
    _, pullback = sr.vjp(lambda *x: sr.attention(*x, return_logsumexp=True)[1], q, k, v)
    assert_attended(pullback(weights), problem.expected()[2:])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_the_logsumexp_has_the_compute_type(dtype):
    out, logsumexp = sr.attention(*Problem().on("cpu", dtype)[:3], return_logsumexp=True)
    assert (out.dtype.name, logsumexp.dtype.itemsize) == (dtype, max(out.dtype.itemsize, 4))


def test_new_scales_windows_and_sizes_build_no_recipe():
    given = sr.fuse(lambda x, scale, left: sr.attention(x, x, x, scale=scale, window=(left, 0)))
    default = sr.fuse(sr.attention)
    for count, width in itertools.product([2, 3, 4], [4, 6]):
        x = sr.Ragged.from_lengths(sr.randn((7 * count, count, width), seed=1), [7] * count)
        expected = sr.attention(x, x, x, scale=1 / count, window=(count, 0))
        assert_same(given(x, 1 / count, count).values, expected.values.numpy())
        assert_same(
            default(x, x, x).values, sr.attention(x, x, x, scale=width**-0.5).values.numpy()
        )
    assert given.cache_info().misses == default.cache_info().misses == 1


def test_lengths_that_depend_on_data(device):
    def loss(q, k, v):
        keep = k[:, :, 0, 0] > 0
        return sr.sum(sr.sin(sr.attention(q[q[:, :, 0, 0] > -1], k[keep], v[keep])))

    given = Problem().on(device)[:3]
    expected = sr.grad(loss, (0, 1, 2))(*given)
    for f in (sr.fuse(sr.grad(loss, (0, 1, 2))), sr.grad(sr.fuse(loss), (0, 1, 2))):
        assert_attended(f(*given), [each.values.numpy() for each in expected])


def _ones(*shape, lengths=(2, 1), dtype="float32"):
    return sr.Ragged.from_lengths(sr.ones((sum(lengths), *shape), dtype=dtype), list(lengths))


X = _ones(2, 4)
MISMATCHES = {
    "one float dtype, got float32, float64": (X, _ones(2, 4, dtype="float64"), X),
    "one float dtype, got int32": (_ones(4, dtype="int32"),) * 3,
    "for one head": (_ones(), X, X),
    "same number of segments": (X, X[:1], X[:1]),
    "same last size": (X, _ones(2, 3), X),
    "same number of heads": (X, X, _ones(4)),
    "2 heads of k and v must divide the 3": (_ones(3, 4), X, X),
    "at least one head": (X, _ones(0, 4), _ones(0, 4)),
    "segment 0 has 2 rows in one and 1": (X, X, _ones(2, 4, lengths=(1, 2))),
    "equal lengths in every": (X, sr.ones((2, 2, 2, 4)), _ones(2, 4, lengths=(1, 3))),
    "equal lengths": (X, sr.ones((2, 2, 2, 4)), sr.ones((2, 3, 2, 4))),
    "1 to 512 elements, got 513": (X, X, _ones(2, 513)),
    "1 to 512 elements, got 0": (_ones(0), _ones(0), _ones(4)),
    "a segment may have at most": (sr.broadcast_to(sr.ones(4), (1, 2**30, 4)),) * 3,
    "Split the batch": (sr.broadcast_to(sr.ones(4), (2**20, 2**10, 2, 4)),) * 3,
}


@pytest.mark.parametrize("reason", MISMATCHES)
def test_mismatches_are_refused_with_the_shapes(reason):
    q, k, v = MISMATCHES[reason]
    for f in (sr.attention, sr.fuse(sr.attention)):
        with pytest.raises(TypeError if "dtype" in reason else ValueError, match=reason) as caught:
            f(q, k, v)
        assert str(caught.value).startswith(
            f"attention of q {q.shape}, k {k.shape} and v {v.shape}"
        )


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"window": (-1, -1)}, ValueError),
        ({"window": (-1, 7), "causal": True}, ValueError),
        ({"window": 3}, TypeError),
        ({"window": (1, 2, 3)}, TypeError),
        ({"window": (1.5, 2)}, TypeError),
        ({"scale": np.nan}, ValueError),
        ({"scale": "1"}, TypeError),
        ({"score": 1}, TypeError),
        ({"causal": "yes"}, TypeError),
    ],
    ids=str,
)
def test_bad_options_are_refused(options, error):
    with pytest.raises(error, match=r"^attention"):
        sr.attention(X, X, X, **options)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"causal": sr.ones((2, 2)) > 0}, "a bool for causal.*use score"),
        ({"scale": sr.ones(2)}, "a number for scale.*use score"),
        ({"dropout": "half"}, "a number for dropout"),
        ({"window": (np.inf, 0)}, r"window .* None for no bound, got \(inf, 0\)"),
        ({"window": (1, 2, 3)}, r"window must be \(left, right\).*got \(1, 2, 3\)"),
        ({"dropout": 0.5, "seed": 2**64}, f"seed must fit in 64 bits, got {2**64}"),
    ],
)
def test_an_error_names_the_option(options, text):
    with pytest.raises((TypeError, ValueError), match=f"^attention: .*{text}"):
        sr.attention(X, X, X, **options)


def test_huge_equal_scores_share_the_gradient_evenly(device):
    x = sr.ones((1, 6, 4), device=device)
    d_v = sr.grad(lambda v: sr.sum(sr.attention(x * 2e4, x * 2e4, v)))(x)
    assert_near(d_v, np.ones((1, 6, 4)))


def test_operands_must_share_a_device(accelerator):
    with pytest.raises(sr.DeviceMismatchError, match=r"^attention"):
        sr.attention(X.to(accelerator), X, X)


def test_a_graph_shows_one_call():
    graph = sr.trace(lambda x: sr.attention(x, x, x, return_logsumexp=True), X)
    assert [node.op for node in graph.nodes if node.op != "size"] == ["attention"]
    assert repr(graph.lower()) == repr(graph)
    plan = sr.fuse(sr.attention).explain(X, X, X)
    assert [kernel.ops for kernel in plan.kernels] == [["attention"]]


def _loss(q, k, v):
    return sr.sum(sr.sin(sr.attention(q, k, v)))


def test_a_fused_call_saves_the_forward_pass():
    def twice(q, k, v):
        return _loss(sr.attention(q, k, k), k, v)

    given = Problem().on("cpu")[:3]
    _, pullback = sr.vjp(sr.fuse(twice), *given)
    # One for the loss's gradient, one for each backward pass, and one to sum those of k.
    assert launches(pullback, sr.ones(())) == 4
    assert_attended(
        pullback(sr.ones(())), [g.values.numpy() for g in sr.grad(twice, (0, 1, 2))(*given)]
    )
    plan = sr.fuse(sr.grad(twice)).explain(*given)
    assert sum(kernel.ops == ["attention"] for kernel in plan.kernels) == 2


def test_a_fused_call_with_no_gradient_keeps_nothing():
    def deep(x):
        for _ in range(8):
            x = sr.attention(x, x, x)
        return x

    x = sr.ones((64, 16, 64))
    sr.reset_peak("cpu")
    before = sr.stats("cpu").bytes_in_use
    sr.fuse(deep)(x)
    assert sr.stats("cpu").bytes_peak - before < 3 * 4 * x.size


@pytest.mark.parametrize("inner", [lambda f: f, sr.fuse], ids=["eager", "fused"])
@pytest.mark.parametrize("outer", [lambda f: f, sr.fuse], ids=["eager", "fused"])
def test_a_write_to_a_result_reaches_neither_the_other_nor_the_backward_pass(inner, outer):
    attend = inner(lambda *x: sr.attention(*x, return_logsumexp=True))

    def doubled(*x):
        out, logsumexp = attend(*x)
        out *= 2
        logsumexp += 1
        return out, logsumexp

    def run(q, k, v, d_out, d_logsumexp):
        return sr.vjp(doubled, q, k, v)[1]((d_out / 2, d_logsumexp))

    problem = Problem()
    assert_attended(outer(run)(*problem.on("cpu")), problem.expected()[2:])


def test_a_write_after_the_tape_has_stopped_is_refused():
    for f in (sr.attention, sr.fuse(sr.attention)):
        out, pullback = sr.vjp(f, X, X, X)
        out += 1
        with pytest.raises(RuntimeError, match="was written to afterwards"):
            pullback(X)


@pytest.mark.every_case
@pytest.mark.parametrize("is_dense", [False, True])
def test_lengths_of_k_and_v_are_compared_on_the_device(accelerator, is_dense):
    def attend(x, lengths, others):
        r = sr.Ragged(x, lengths)
        k = sr.reshape(x, (2, 2, 4)) if is_dense else r
        return sr.attention(r, k, sr.Ragged(x, others)).values

    x = sr.ones((4, 4), device=accelerator)
    even, uneven = (tensor(n, accelerator, "int64") for n in ([2, 2], [1, 3]))
    assert_near(in_scope(sr.fuse(attend), x, even, even + 0), np.ones((4, 4)))
    result = in_scope(sr.fuse(attend), x, even, uneven)
    with pytest.raises(ValueError, match="length"):
        sr.synchronize(accelerator)
    assert np.isnan(result.numpy()).all()


def test_calls_on_the_same_queries_and_other_keys(device):
    """A GPU keeps lists of tiles with the segments. These keys share a total and a maximum."""
    segments = None
    for keys in 2 * [*itertools.permutations([1, 2, 40])]:
        problem = Problem([3, 40, 9], list(keys))
        q, *rest = problem.on(device)
        segments = segments or q.segments
        assert_attended(both_passes(sr.Ragged(q.values, segments), *rest), problem.expected())


def test_a_later_call_on_the_same_segments_is_one_launch(device):
    q, k, v, *_ = Problem().on(device)
    sr.attention(q, k, v)
    before = sr.stats(device).launches
    sr.attention(q, k, v)
    assert sr.stats(device).launches == before + 1
