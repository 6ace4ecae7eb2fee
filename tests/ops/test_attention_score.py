"""Attention's `score`: what it may do, its gradients, and what it may not."""

import numpy as np
import pytest
from support import assert_near, assert_same, rng_for, tensor
from support.attention_calls import Problem, assert_attended, both_passes

import serrate as sr

TABLE = rng_for("table").normal(size=(4, 17)).astype("float32")


def _in_place(xp, t, s, h, i, j):
    s *= 2
    i += 1
    return s + t[0, i]


# Each takes an array library, and TABLE as one of its arrays.
SCORES = {
    "soft cap": lambda xp, t, s, h, i, j: 2 * xp.tanh(s / 2),
    "hidden keys": lambda xp, t, s, h, i, j: xp.where((i + j + h) % 3 == 0, -np.inf, s * s),
    "relative bias": lambda xp, t, s, h, i, j: s + t[h, i - j + t.shape[1] // 2],
    "a row, then an element": lambda xp, t, s, h, i, j: s + t[h][i - j],
    "slopes": lambda xp, t, s, h, i, j: s - xp.exp(t[:, 0])[h] * xp.abs(i - j),
    "take and clip": lambda xp, t, s, h, i, j: s * xp.take(t[1, ::2], xp.clip(i - j, 0, 3)),
    "single elements": lambda xp, t, s, h, i, j: s * xp.mean(t) + t[2, 3] * xp.sin(s * t[0, :1]),
    "a column": lambda xp, t, s, h, i, j: s * t[:, :1][h][0 * i],
    "a table of ids": lambda xp, t, s, h, i, j: s + t[h, xp.argsort(t[0])[j]],
    "integers": lambda xp, t, s, h, i, j: i * j % 3,
    "a number": lambda xp, t, s, h, i, j: 1.5,
    "an array": lambda xp, t, s, h, i, j: t[0, 0],
    "like": lambda xp, t, s, h, i, j: xp.maximum(s, xp.exp(xp.zeros_like(s)) - 1.5),
    "in place": _in_place,
}


def oracle(score, table=TABLE):
    def with_slope(s, h, i, j):
        def at(x):
            value = score(np, table.astype("float64"), x, h, i.copy(), j)
            return np.broadcast_to(value, s.shape).astype("float64")

        with np.errstate(invalid="ignore"):
            return at(s.copy()), np.nan_to_num((at(s + 1e-6) - at(s - 1e-6)) / 2e-6)

    return with_slope


def scored(score, table):
    return lambda *pair: score(sr, table, *pair)


# NumPy gives these other meanings on whole arrays than on one pair.
ON_ARRAYS = {
    "a row, then an element": lambda xp, t, s, h, i, j: s + t[h, i - j],
    "a column": lambda xp, t, s, h, i, j: s * t[h, 0],
}


@pytest.mark.parametrize("name", SCORES)
def test_both_passes(device, name):
    def run(table, *given):
        return both_passes(*given, score=scored(SCORES[name], table), window=(6, 7))

    problem = Problem()
    expected = problem.expected(score=oracle(ON_ARRAYS.get(name, SCORES[name])), window=(6, 7))
    for f in (run, sr.fuse(run)):
        assert_attended(f(tensor(TABLE, device), *problem.on(device)), expected)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("wrap", [lambda f: f, sr.fuse], ids=["eager", "fused"])
def test_gradients_reach_what_it_reads(device, name, wrap):
    problem, direction = Problem(), rng_for("direction").normal(size=TABLE.shape)

    def expected_loss(table):
        score = oracle(ON_ARRAYS.get(name, SCORES[name]), table)
        out, logsumexp, *_ = problem.expected(score=score, causal=True)
        finite = np.nan_to_num(logsumexp, neginf=0)
        return (out * problem.arrays[3]).sum() + (finite * problem.arrays[4]).sum()

    q, k, v, *cotangents = problem.on(device)
    options = {"causal": True, "return_logsumexp": True}
    attend = wrap(lambda t: sr.attention(q, k, v, score=scored(SCORES[name], t), **options))
    (gradient,) = sr.vjp(attend, tensor(TABLE, device))[1](tuple(cotangents))
    ahead, behind = (expected_loss(TABLE + step * direction) for step in (1e-6, -1e-6))
    expected = (ahead - behind) / 2e-6
    assert (gradient.numpy() * direction).sum() == pytest.approx(expected, rel=1e-4, abs=1e-4)


def test_a_half_table_and_half_operands(device):
    table, problem = tensor(TABLE, device, "float16"), Problem()
    halves, score = problem.on(device, "float16")[:3], SCORES["relative bias"]

    def loss(table, *operands):
        return sr.sum(sr.attention(*operands, score=scored(score, table)), dtype=sr.float32)

    gradient = sr.grad(loss)(table, *halves)
    assert gradient.dtype == sr.float16
    assert_near(gradient, sr.grad(loss)(*(x.astype(sr.float32) for x in (table, *halves))).numpy())


def test_a_gradient_of_a_table_stores_only_scores_inside_the_window():
    x = sr.ones((1, 4000, 2, 64))

    def loss(table):
        return sr.sum(
            sr.attention(x, x, x, window=(31, 0), score=lambda s, h, i, j: s + table[i - j])
        )

    sr.reset_peak("cpu")
    before = sr.stats("cpu").bytes_in_use
    sr.grad(loss)(sr.zeros(32))
    assert sr.stats("cpu").bytes_peak - before < 128 * (4000 * 2 * 32)  # Half a vector for each.


def test_stop_gradient_holds_inside():
    q, k, v = Problem().on("cpu")[:3]

    def loss(q, gain):
        return sr.sum(sr.attention(q, k, v, score=lambda s, h, i, j: sr.stop_gradient(s * gain)))

    of_q, of_gain = sr.grad(loss, (0, 1))(q, sr.ones(()))
    assert not of_q.values.numpy().any() and of_gain.item() == 0


def test_new_captured_values_record_and_compile_nothing(device):
    problem, state = Problem(), {}
    q, k, v = problem.on(device)[:3]

    def score(s, h, i, j):
        return s * state["gain"] + state["table"][h, j]

    f, counts = sr.fuse(lambda q: sr.attention(q, k, v, score=score)), set()
    for gain, table in [(0.5, TABLE), (0.5, -TABLE), (0.5, TABLE[:, :11].copy()), (2.5, TABLE)]:
        state.update(gain=gain, table=tensor(table, device))
        expected = oracle(lambda xp, t, s, h, i, j, gain=gain: s * gain + t[h, j], table)
        assert_attended([f(q)], problem.expected(score=expected)[:1])
        counts.add(sr.stats(device).compilations)
    assert (len(counts), f.cache_info().misses) == (1, 1)


def test_a_size_that_it_reads_is_guarded():
    q, k, v = Problem().on("cpu")[:3]

    def attend(t):
        return sr.attention(q, k, v, score=scored(SCORES["relative bias"], t))

    fused = sr.fuse(attend)
    for width in (17, 17, 17, 30):
        table = sr.randn((4, width), seed=0)
        assert_same(fused(table).values, attend(table).values.numpy())


def test_the_backward_pass_uses_what_the_forward_pass_saw():
    problem, gains = Problem(), [2.0]
    q, k, v, *cotangents = problem.on("cpu")
    options = {"score": lambda s, h, i, j: s * gains[0], "return_logsumexp": True}
    _, pullback = sr.vjp(lambda *x: sr.attention(*x, **options), q, k, v)
    gains[0] = 5.0
    assert_attended(pullback(tuple(cotangents)), problem.expected(scale=2 * 8**-0.5)[2:])


def test_only_a_pair_inside_the_window_may_be_out_of_range(device):
    x, table = sr.ones((1, 40, 4), device=device), sr.zeros(3, device=device)

    def attend(left):
        return sr.attention(x, x, x, window=(left, 0), score=lambda s, h, i, j: s + table[i - j])

    assert_near(attend(2), np.ones((1, 40, 4)))
    with pytest.raises(IndexError, match="3 is out of range"):
        attend(3).numpy()


def test_a_bad_index_is_reported_with_the_size_of_its_own_axis(device):
    x, table = sr.ones((1, 2, 2, 4), device=device), sr.zeros((2, 11), device=device)
    with pytest.raises(IndexError, match=r" 100 is out of range.* 11\b"):
        sr.attention(x, x, x, score=lambda s, h, i, j: s + table[h, j * 100]).numpy()


class Halved(sr.Module, where="X[~] -> X[~]"):
    def impl(self, x):
        return x / 2


def test_it_may_call_modules_and_fused_functions():
    problem, negated = Problem(), sr.fuse(sr.negative)
    results = both_passes(*problem.on("cpu"), score=lambda s, h, i, j: negated(Halved()(s)))
    assert_attended(results, problem.expected(scale=-0.5 * 8**-0.5))


def _writes(s, h, i, j, table=sr.zeros(())):  # noqa: B008
    table += 1
    return s


ROW = sr.ones(9)
REFUSED = {
    "cannot apply sum": lambda s, h, i, j: sr.sum(s),
    r"array of shape \(9,\)": lambda s, h, i, j: s + ROW,
    r"array of shape \(4,\)": lambda s, h, i, j: sr.asarray(TABLE)[:, i],
    "cannot apply softmax": lambda s, h, i, j: sr.softmax(s[None]),
    "index only a tensor that it closes over": lambda s, h, i, j: (ROW * s)[j],
    "cannot write": _writes,
    "got bool": lambda s, h, i, j: i > j,
    "an array or a number": lambda s, h, i, j: None,
    r"score failed.*sr\.asarray": lambda s, h, i, j: s + TABLE[h, j],
    r"score failed.*sr\.tanh": lambda s, h, i, j: np.tanh(s),
    "too large": lambda s, h, i, j: sum((s * (n + 0.5) for n in range(70)), s),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_is_not_elementwise_is_refused(reason):
    x = sr.ones((1, 2, 4))
    for f in (sr.attention, sr.fuse(sr.attention)):
        with pytest.raises((sr.TraceError, TypeError, ValueError), match=f"^attention.*{reason}"):
            f(x, x, x, score=REFUSED[reason])
    assert_same(sr.attention(x, x, x) + 1, np.full((1, 2, 4), 2))  # No trace is left open.


def test_it_cannot_branch_on_a_pair():
    x = sr.ones((1, 2, 4))
    with pytest.raises(sr.TraceError, match="use where"):
        sr.attention(x, x, x, score=lambda s, h, i, j: s if i > j else -s)
