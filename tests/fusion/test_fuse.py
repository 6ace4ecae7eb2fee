"""Tracing: what is fused, what is cached, what is guarded and what is refused."""

import collections
import inspect

import numpy as np
import pytest
from support import (
    LENGTHS,
    MIXED,
    WIDTHS,
    assert_near,
    assert_same,
    batch,
    cases,
    draw,
    is_sampled,
    lengths_for,
    oracles,
    rng_for,
    tensor,
    trailing_for,
)

import serrate as sr

pytestmark = pytest.mark.kernels


def standardize(r):
    """Each segment with mean 0 and variance near 1."""
    centered = r - sr.mean(r, axis=1, keepdims=True)
    return centered * sr.rsqrt(sr.mean(centered * centered, axis=1, keepdims=True) + 0.5)


def standardized(rows):
    return (rows - oracles.reduce("mean", rows)) / np.sqrt(oracles.reduce("var", rows) + 0.5)


def traces(f):
    return f.cache_info().misses


def test_a_chain_of_passes_at_every_width(device):
    fused = sr.fuse(standardize)
    for (width,) in cases(device, 3, WIDTHS):
        for name in LENGTHS:
            r, segments = batch(lengths_for(name, width), device, trailing_for(width))
            assert_near(fused(r), [standardized(rows) for rows in segments], (width, name))


def test_attention_pooling_mixes_widths(device):
    @sr.fuse
    def pool(r, query):
        weights = sr.softmax(sr.sum(r * query, axis=-1, keepdims=True), axis=1)
        return sr.sum(weights * r, axis=1)

    (r, segments), query = batch(MIXED, device, (24,)), draw(24) / 8
    expected = [oracles.softmax(rows @ query.astype(np.float64)) @ rows for rows in segments]
    assert_near(pool(r, tensor(query, device)), expected)


# Each step keeps its values within a few units, and the shape (B, None, D).
RANDOM_STEPS = [
    lambda a, b: sr.tanh(a + b),
    lambda a, b: sr.maximum(a, -b) * 0.5,
    lambda a, b: a - sr.mean(b, axis=1, keepdims=True),
    lambda a, b: sr.softmax(a, axis=1) - b,
    lambda a, b: sr.sin(sr.max(a, axis=1, keepdims=True)) * b,
    lambda a, b: a * sr.cos(sr.mean(b, axis=2, keepdims=True)),
    lambda a, b: a[..., ::-1] + sr.sigmoid(b[..., :1]),
    lambda a, b: sr.tanh(a) * sr.std(b),
    lambda a, b: a.with_values(sr.abs(b.values)) / (sr.positions(a)[..., None] + 1),
    lambda a, b: b + sr.tanh(sr.logsumexp(a, axis=(1, 2)))[:, None, None],
]


def test_random_graphs_match_eager_execution(device):
    def program(seed, a, b):
        rng, values = rng_for("graph", seed), [a, b]
        for _ in range(7):
            left, right = rng.integers(max(len(values) - 4, 0), len(values), 2)
            values.append(
                RANDOM_STEPS[rng.integers(len(RANDOM_STEPS))](values[left], values[right])
            )
        return values[-1], values[4], sr.min(values[-2], axis=1)

    fused = sr.fuse(program)
    for seed in range(60 if device == sr.cpu() else 1 if is_sampled(device) else 3):
        for lengths in ([4, 0, 1, 37], MIXED):
            a, b = (batch(lengths, device, (3,), "float64", seed=i)[0] for i in (0, 1))
            for got, eager in zip(fused(seed, a, b), program(seed, a, b), strict=True):
                assert got.shape == eager.shape
                got, eager = (getattr(each, "values", each).numpy() for each in (got, eager))
                np.testing.assert_allclose(got, eager, rtol=1e-11, atol=1e-11, err_msg=f"{seed=}")


@pytest.mark.parametrize("dtype", [sr.float16, sr.bfloat16], ids=str)
def test_a_half_argmax_finds_a_maximum_that_another_step_stored(dtype):
    @sr.fuse
    def best(column, row):
        products = column * row
        top = sr.max(products, axis=1, keepdims=True)
        for _ in range(140):  # It fills the step, so the next computes the products again.
            top = sr.sin(top)
        return top, sr.argmax(products, axis=1)

    column, row = sr.asarray([[1.1], [-1.3]], dtype=dtype), sr.asarray([0.7, 1.7], dtype=dtype)
    assert best(column, row)[1].tolist() == [1, 0]


def test_long_chains_and_many_operands(device):
    @sr.fuse
    def weighted(terms):
        squares = [term * term for term in terms]
        total = sum(i * square for i, square in enumerate(squares))
        for _ in range(300):
            total = total + 1
        return total, squares

    total, squares = weighted([sr.full(100, i, device=device) for i in range(50)])
    assert total.tolist() == [sum(i**3 for i in range(50)) + 300] * 100
    assert [square[99].item() for square in squares] == [i * i for i in range(50)]


@pytest.mark.parametrize(
    "function",
    [standardize, lambda r: sr.softmax(r * 2, axis=1), lambda r: sr.var(sr.relu(r), axis=1) + 1],
    ids=["standardize", "softmax", "variance"],
)
def test_a_segment_chain_is_one_step(function):
    fused, (r, _) = sr.fuse(function), batch(MIXED, sr.cpu(), (3,))
    assert len(fused.explain(r).kernels) == 1
    before = sr.stats(sr.cpu()).launches
    fused(r)
    assert sr.stats(sr.cpu()).launches == before + 1


def test_a_fused_chain_keeps_no_intermediates(device):
    r, _ = batch([5, 300, 0, 3000] * 100, device, (3,))
    spread = sr.fuse(lambda r: sr.sum(sr.square(standardize(r)), axis=1))
    sr.synchronize(device)
    sr.reset_peak(device)
    before = sr.stats(device).bytes_in_use
    spread(r)
    assert sr.stats(device).bytes_peak - before < r.values.size * 4 / 10


def test_the_plan_says_where_fusion_stopped():
    f = sr.fuse(lambda r: sr.exp(r) / sr.max(sr.sum(r, axis=1)))
    plan = f.explain(sr.ragged([[1.0, 2.0], [3.0]]))
    assert len(plan.kernels) > 1
    assert all(word in str(plan) for word in ("sum", "max", "exp"))


def test_dead_code_is_not_run():
    f = sr.fuse(lambda x: [sr.sum(x, axis=0), x + 1][1])
    assert len(f.explain(sr.ones((2, 2))).kernels) == 1


def test_new_lengths_cost_no_trace_and_no_compilation(device):
    fused = sr.fuse(lambda r: -standardize(r))  # No other test has compiled this.
    fused(batch([2, 3], device, (3,))[0])
    others = [LENGTHS["tiny"], LENGTHS["boundaries"], LENGTHS["skewed"], [0, 0], [1, 0]]
    for lengths in others:
        r, segments = batch(lengths, device, (3,), layout="offset" if lengths[0] else "contiguous")
        before = sr.stats(device).compilations
        result = fused(r)
        assert sr.stats(device).compilations == before
        assert_near(result, [-standardized(rows) for rows in segments])
    assert (fused.cache_info().hits, traces(fused)) == (len(others), 1)


def test_new_leading_sizes_and_floats_compile_nothing(device):
    f = sr.fuse(lambda x, scale: sr.mean(x * scale, axis=0))
    f(sr.ones((2, 4), device=device), 0.25)
    inputs = [sr.ones((rows, 4), device=device) for rows in (3, 64, 5000)]
    compilations = sr.stats(device).compilations
    assert [f(x, 0.25)[0].item() for x in inputs] == [0.25] * 3
    assert traces(f) == 1
    assert [f(inputs[0], scale)[0].item() for scale in (1.0, 0.0, -8.0)] == [1, 0, -8]
    assert sr.stats(device).compilations == compilations


def test_a_size_of_one_broadcasts_whatever_was_traced(device):
    add = sr.fuse(lambda a, b: a + b)
    for a, b in [(3, 3), (1, 3), (3, 1), (1, 1), (4, 4)]:
        result = add(sr.arange(a, device=device), sr.arange(b, device=device))
        assert_same(result, np.arange(a) + np.arange(b))


def test_replay_checks_shapes_and_lengths_again(device):
    add = sr.fuse(lambda a, b: a + b)
    r, other = (sr.ragged(each, device=device) for each in ([[1], [2, 3]], [[1, 2], [3]]))
    add(r, r)
    add(r.values, r.values)
    for a, b in [(r, other), (r.values, r.values[1:])]:
        with pytest.raises(ValueError, match="add"):
            add(a, b)
    assert add(other, other).tolist() == [[2, 4], [6]]


@pytest.mark.parametrize(
    "read",
    [
        len,
        lambda r: r.shape[0],
        lambda r: r.max_length,
        lambda r: r.segments.total,
        lambda r: len(r.segments),
        lambda r: r.values.shape[0],
        lambda r: r.values.size,
        lambda r: len(sr.sum(r, axis=1)),
        lambda r: len(list(r.lengths)),
    ],
)
def test_a_size_that_was_read_is_guarded(read):
    f = sr.fuse(lambda r: r * 0 + read(r))
    for lengths in ([2, 3], [4, 1], [2, 2, 3], [3, 2]):
        r = sr.ragged([[0] * length for length in lengths])
        assert f(r)[0][0].item() == read(r)


def test_a_shape_that_is_returned_is_guarded():
    f = sr.fuse(lambda x: x.shape)
    assert [f(sr.ones(size)) for size in (2, 4)] == [(2,), (4,)]


def test_reading_the_width_rank_or_dtype_does_not_guard_the_rest():
    f = sr.fuse(lambda r: r * r.shape[-1] * r.ndim if r.dtype == sr.float32 else r)
    for lengths in ([2, 3], [4, 1, 7]):
        r, segments = batch(lengths, sr.cpu(), (4,))
        assert_same(f(r), [rows * 12 for rows in segments])
    assert traces(f) == 1


def test_arguments_that_compare_equal_are_told_apart():
    f, x = sr.fuse(lambda x, k: x * k), sr.asarray([True])
    assert [f(x, k).dtype for k in (True, 1, 1.0)] == [sr.bool, sr.int64, sr.float32]
    assert [np.signbit(f(x, k).item()) for k in (0.0, -0.0)] == [False, True]
    assert f(x.astype(sr.int8), 1).dtype == sr.int8


def test_python_arguments_steer_the_trace():
    @sr.fuse
    def pool(x, how="sum", *, axis=None, scale=1.0):
        return getattr(sr, how)(x, axis=axis) * (scale if scale > 0 else 0.0)

    x = sr.asarray([[1.0, 2.0], [3.0, 4.0]])
    assert pool(x).item() == 10
    assert pool(x, "max", axis=0).tolist() == [3, 4]
    assert pool(how="max", x=x, axis=1).tolist() == [2, 4]
    assert [pool(x, scale=scale).item() for scale in (2.0, -2.0)] == [20, 0]


def test_the_cache_drops_the_least_recently_used_recipe():
    f, x = sr.fuse(lambda x, k: x[k]), sr.arange(200)
    for k in range(1, 200):
        assert (f(x, k).item(), f(x, 0).item()) == (k, 0)
    assert traces(f) == 200
    assert (f(x, 1).item(), traces(f)) == (1, 201)


def test_the_same_tensor_twice_is_not_remembered():
    f, x, y = sr.fuse(lambda a, b: a - b), sr.asarray([5, 6]), sr.asarray([1, 1])
    assert (f(x, x).tolist(), f(x, y).tolist()) == ([0, 0], [4, 5])


def test_tensors_made_inside_are_new_on_every_call(device):
    @sr.fuse
    def f(x):
        constants = sr.zeros(2, device=device), sr.asarray([5, 6], device=device)
        return *constants, x + sr.arange(2, device=device), x * 1

    x = sr.ones(2, device=device)
    for result in (*f(x), *f(x), *f(x)):
        result[...] = 9
    assert [result.tolist() for result in f(x)] == [[0, 0], [5, 6], [1, 2], [1, 1]]


def test_equal_results_do_not_share_memory():
    first, second = sr.fuse(lambda x: (x + 1, x + 1))(sr.zeros(1))
    first[0] = 9
    assert second.tolist() == [1]


def test_containers_go_in_and_come_out(device):
    pair = collections.namedtuple("pair", "low high")

    @sr.fuse
    def f(inputs):
        r, (bounds, label) = inputs["batch"], inputs["rest"]
        return {label: [sr.clip(r, bounds.low, bounds.high), None], "same": pair(r, 7)}

    r = sr.ragged([[1, 5], [9]], device=device)
    for high in (6, 3):
        result = f({"batch": r, "rest": [pair(2, sr.asarray(high, device=device)), "clipped"]})
        assert result["clipped"][0].tolist() == [[2, min(5, high)], [high]]
        assert result["clipped"][1] is None
        assert (result["same"].low.tolist(), result["same"].high) == (r.tolist(), 7)
    assert traces(f) == 1


def test_fused_functions_nest_into_one_step(device):
    inner = sr.fuse(standardize)
    outer, (r, segments) = sr.fuse(lambda r: inner(inner(r))), batch(MIXED, device)
    assert_near(outer(r), [standardized(standardized(rows)) for rows in segments])
    assert len(outer.explain(r).kernels) == 1


def test_a_fused_function_looks_like_the_original():
    fused = sr.fuse(standardize)
    assert (fused.__name__, fused.__doc__) == (standardize.__name__, standardize.__doc__)
    assert inspect.signature(fused) == inspect.signature(standardize)


def test_methods_and_numpy_arguments():
    class Scaler:
        factor = 3

        @sr.fuse
        def apply(self, x):
            return x * self.factor

    scaler = Scaler()
    assert [scaler.apply(np.array([n])).tolist() for n in (1, 2)] == [[3], [6]]


STRUCTURAL = {
    "from_lengths": lambda r: sr.max(sr.Ragged.from_lengths(r.values * 2, r.lengths + 0), axis=1),
    "from_offsets": lambda r: sr.Ragged.from_offsets(r.values, r.offsets) + r,
    "segments": lambda r: sr.Ragged(r.values + 1, r.segments),
    "pack": lambda r: sr.pack_segments(r.values + 1, r.lengths, pad_minf=True, side="left"),
    "cut": lambda r: sr.unpack_segments(r.to_padded(max_length=2), r.segments, max_length=2),
    "mask": lambda r: sr.Ragged.from_padded(r.to_padded(), mask=r.to_padded()[..., 0] > 0),
    "reshape": lambda r: sr.reshape(r.values * 2, (-1,))[1::2],
    "transpose": lambda r: sr.flip(sr.permute_dims(r.values + 1, (1, 0)), axis=1),
    "one segment": lambda r: r[-1] * 2,
    "some segments": lambda r: sr.max(r[1:] * 2, axis=1),
    "numbering": lambda r: sr.positions(r) + sr.segment_ids(r),
    "lengths": lambda r: sr.max(r, axis=1) * r.lengths[:, None],
    "like": lambda r: sr.triu(sr.ones_like(r.values)),
}


@pytest.mark.parametrize("name", STRUCTURAL)
def test_structure_follows_new_lengths_without_a_new_trace(device, name):
    fused = sr.fuse(STRUCTURAL[name])
    for lengths in ([2, 0, 3], [40, 1, 1, 7], [2, 2]):
        r, _ = batch(lengths, device, (3,))
        np.testing.assert_equal(fused(r).tolist(), STRUCTURAL[name](r).tolist())
    assert traces(fused) == 1


def test_segments_are_arguments_and_results(device):
    f = sr.fuse(lambda x, segments: (sr.sum(sr.Ragged(x, segments), axis=1), segments))
    for lengths in ([1, 3], [2, 0, 2]):
        segments = sr.Segments.from_lengths(lengths, device=device)
        sums, returned = f(sr.ones(4, device=device), segments)
        assert (sums.tolist(), returned) == (lengths, segments)
    with pytest.raises(ValueError, match="5"):
        f(sr.ones(5, device=device), segments)


@pytest.mark.parametrize(
    "peek",
    [
        lambda x: bool(x[0, 0]),
        lambda x: float(sr.sum(x)),
        lambda x: x.tolist(),
        lambda x: x.numpy(),
        np.asarray,
        np.from_dlpack,
        lambda x: x.__setitem__(0, 1),
        lambda x: sr.Ragged.from_padded(x, mask=x > 0).segments.total,
        lambda x: sr.Ragged.from_padded(x, mask=x > 0).values.shape[0] + 1,
    ],
)
def test_python_cannot_see_traced_data(peek):
    assert issubclass(sr.TraceError, TypeError)
    with pytest.raises(sr.TraceError):
        sr.fuse(peek)(sr.ones((2, 2)))
    assert sr.sum(sr.ones(2)).item() == 2


def test_a_failed_trace_is_not_cached():
    divisors = [0, 2]
    f = sr.fuse(lambda x: x * (1 / divisors.pop(0)))
    with pytest.raises(ZeroDivisionError):
        f(sr.ones(1))
    assert f(sr.ones(1)).tolist() == [0.5]


def launches_of(device, function, *arguments):
    before = sr.stats(device).launches
    function(*arguments)
    return sr.stats(device).launches - before


@pytest.mark.parametrize(
    "dense", [lambda r: r.sum(axis=1), lambda r: r.values, lambda r: r.to_padded()]
)
def test_a_trace_of_one_row_stays_fused_for_other_batches(device, dense):
    def function(r):
        return sr.softmax(dense(r)) * 2

    f = sr.fuse(function)
    assert f(sr.ragged([[3.0]], device=device)).sum().item() == 2
    r = sr.ragged([[1.0, 2.0], [0.0, 1.0, 0.5]], device=device)
    assert launches_of(device, f, r) == launches_of(device, sr.fuse(function), r)
    assert_same(f(r), function(r).numpy())
    assert f.cache_info().misses == 1


def test_a_trace_of_a_square_stays_fused_for_other_heights(device):
    def function(x, w):
        return sr.softmax(x * w), w + 1

    f = sr.fuse(function)
    x, w = sr.ones((5, 3), device=device), sr.ones(3, device=device)
    f(sr.ones((3, 3), device=device), w)
    assert launches_of(device, f, x, w) == launches_of(device, sr.fuse(function), x, w)


def test_each_call_gets_its_own_copy_of_a_reshaped_constant(device):
    f = sr.fuse(lambda: sr.asarray([1, 2], device=device).reshape((2, 1)))
    for _ in range(3):
        f()[0] = 5
    assert f().tolist() == [[1], [2]]


def test_repeated_ops_on_shapes_that_were_equal_in_the_trace():
    f = sr.fuse(lambda a, b, c, d: (sr.softmax(a * b), sr.softmax(c * d)))
    for first, second in [((3, 4), (3, 4)), ((3, 4), (5, 2)), ((2, 6), (2, 6))]:
        x, y = draw(first), draw(second)
        got = f(*(sr.asarray(each) for each in (x, x, y, y)))
        for result, each in zip(got, (x, y), strict=True):
            assert_near(result, np.exp(each**2) / np.exp(each**2).sum(-1, keepdims=True))
    with pytest.raises(ValueError, match="5 meets 4"):
        f(sr.ones((3, 4)), sr.ones((3, 4)), sr.ones((3, 5)), sr.ones((3, 4)))
    assert f.cache_info().misses == 1


def test_repeated_views_keep_their_own_memory():
    def function(*matrices):
        return [(x.T[1:], (x @ x).T[1:], (x + 1).reshape((-1,))[2:]) for x in matrices]

    matrices = [np.arange(9.0).reshape(3, 3) + i for i in range(3)]
    got = sr.fuse(function)(*map(sr.asarray, matrices))
    for results, expected in zip(got, function(*matrices), strict=True):
        for result, each in zip(results, expected, strict=True):
            assert_same(result, each)
