"""What fusing gathers and scans promises: no large intermediate, and no new trace."""

import numpy as np
import pytest
from support import MIXED, assert_near, assert_same, batch, bits, draw, rng_for, split, tensor

import serrate as sr

pytestmark = pytest.mark.kernels


def ids_for(lengths, limit, device):
    ids = rng_for(lengths).integers(0, limit, sum(lengths))
    return sr.Ragged.from_lengths(tensor(ids, device), lengths), split(ids, lengths)


def with_peak(device, function, *arguments):
    """The result, and the most bytes that the call held at once."""
    function(*arguments)
    sr.synchronize(device)
    sr.reset_peak(device)
    before = sr.stats(device).bytes_in_use
    result = function(*arguments)
    return result, sr.stats(device).bytes_peak - before


def bag(table, ids, weights):
    return sr.sum(sr.take(table, ids, axis=0) * weights[..., None], axis=1)


@pytest.mark.parametrize("heads", [(), (4,)])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_weighted_bag_writes_no_row(device, heads, dtype):
    table = draw((50, *heads, 128), dtype)
    (ids, indices), (weights, factors) = (
        ids_for(MIXED, 50, device),
        batch(MIXED, device, heads, dtype),
    )
    arguments = tensor(table, device, dtype), ids, weights
    sums, peak = with_peak(device, sr.fuse(bag), *arguments)
    rows = [table[i].astype("f8") * w[..., None] for i, w in zip(indices, factors, strict=True)]
    assert_near(sums, [each.sum(0) for each in rows])
    assert peak < sum(MIXED) * table[0].nbytes / 8


@pytest.mark.parametrize(
    "shape",
    [(15,), (16,), (23,), (2, 16), (50,), (64,), (100,), (5, 16), (3, 24), (2048,), (2500,)],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_fused_bag_has_the_bits_of_its_steps(device, shape, dtype):
    table, ids = tensor(draw((50, *shape), dtype), device), ids_for(MIXED, 50, device)[0]
    weights = batch(MIXED, device, shape[:-1], dtype)[0]
    pool = sr.fuse(lambda rows, weights: sr.sum(weights[..., None] * rows, axis=1))
    steps = bits(bag(table, ids, weights))
    assert bits(sr.fuse(bag)(table, ids, weights)) == bits(pool(table[ids], weights)) == steps


@pytest.mark.parametrize("shape", [(3,), (64,), (2, 24), (3, 5), (2500,)])
def test_gradients_of_a_bag_match_loops(device, shape):
    lengths = [5, 0, 40, 1, 300]
    table, upstream = draw((9, *shape)), draw((len(lengths), *shape), seed=1)
    (ids, indices), (weights, _) = ids_for(lengths, 9, device), batch(lengths, device, shape[:-1])
    pullback = sr.vjp(sr.fuse(bag), tensor(table, device), ids, weights)[1]
    of_table, _, of_weights = pullback(tensor(upstream, device))
    spread, flat = np.repeat(upstream, lengths, 0).astype("f8"), np.concatenate(indices)
    assert_near(of_weights.values, (table[flat] * spread).sum(-1))
    expected = np.zeros(table.shape)
    np.add.at(expected, flat, spread * weights.values.numpy()[..., None])
    assert_near(of_table, expected)


def test_the_backward_pass_of_attention_pooling_writes_only_gradients(device):
    def loss(tokens, scores):
        return sr.sum(sr.sin(sr.sum(sr.softmax(scores, axis=1)[..., None] * tokens, axis=1)))

    (tokens, _), (scores, _) = batch(MIXED, device, (128,)), batch(MIXED, device)
    gradients, peak = with_peak(device, sr.fuse(sr.grad(loss, (0, 1))), tokens, scores)
    assert peak < 1.2 * 4 * tokens.values.size
    for fused, eager in zip(gradients, sr.grad(loss, (0, 1))(tokens, scores), strict=True):
        assert_near(fused.values, eager.values.numpy())


@pytest.mark.parametrize("vocabulary", [300, 5000])
def test_log_probabilities_copy_no_logits(device, vocabulary):
    @sr.fuse
    def log_probabilities(logits, tokens):
        z = sr.slice_segments(logits[:, :-1], 1)
        chosen = sr.take_along_axis(z, tokens[:, 2:, None], axis=-1)
        return chosen[..., 0] - sr.logsumexp(z, axis=-1)

    lengths = [70, 1, 0, 130]
    logits, segments = batch(lengths, device, (vocabulary,))
    tokens, indices = ids_for(lengths, vocabulary, device)
    result, peak = with_peak(device, log_probabilities, logits, tokens)
    expected = [
        np.take_along_axis(z[1:-1], t[2:, None], 1)[:, 0]
        - np.logaddexp.reduce(z[1:-1], 1, dtype="f8")
        for z, t in zip(segments, indices, strict=True)
    ]
    assert_near(result, expected)
    assert peak < 4 * logits.values.size / 8


def pick(x, ids):
    return sr.take_along_axis(x, ids[..., None], axis=-1)[..., 0]


LOG_PROBABILITIES = {
    "logsumexp": lambda z, ids: pick(z, ids) - sr.logsumexp(z, axis=-1),
    "log_softmax": lambda z, ids: pick(sr.log_softmax(z, axis=-1), ids),
    "softmax": lambda z, ids: sr.log(pick(sr.softmax(z, axis=-1), ids)),
    "widened": lambda z, ids: pick(sr.log_softmax(sr.astype(z, sr.float32), axis=-1), ids),
}


@pytest.mark.parametrize("form", LOG_PROBABILITIES)
@pytest.mark.parametrize("is_ragged", [False, True])
def test_no_form_of_log_probabilities_writes_more_than_their_gradient(device, form, is_ragged):
    lengths, function = [7, 0, 13], sr.fuse(LOG_PROBABILITIES[form])
    logits, segments = batch(lengths, device, (5000,), "bfloat16")
    ids, indices = ids_for(lengths, 5000, device)
    arguments = (logits, ids) if is_ragged else (logits.values, ids.values)
    z, chosen = np.concatenate(segments).astype("f8"), (range(20), np.concatenate(indices))
    expected = z - np.logaddexp.reduce(z, 1, keepdims=True)

    result, peak = with_peak(device, function, *arguments)
    assert_near(sr.astype(result.values if is_ragged else result, sr.bfloat16), expected[chosen])
    assert peak < z.size / 4

    gradient = sr.fuse(sr.grad(lambda z, ids: sr.sum(function(z, ids))))(*arguments)
    expected = -np.exp(expected)
    expected[chosen] += 1
    assert_near(gradient.values if is_ragged else gradient, expected)


@pytest.mark.parametrize("shape", [(), (5,), (1,), (3, 1), (1, 5), (4, 1, 1), (4, 1, 5), (4, 3, 5)])
def test_an_element_of_a_computed_table_has_the_bits_of_its_steps(device, shape):
    def function(x, other, ids):
        return pick(sr.softmax(x * 0.5 - other, axis=-1), ids), pick(x - sr.max(x, axis=0), ids)

    x, other = tensor(draw((4, 3, 5)), device), tensor(draw(shape, seed=1), device)
    ids = tensor(np.arange(-5, 7).reshape(4, 3) % 9 - 4, device)
    for each in (ids, ids[:1], ids[:, :1]):
        fused, steps = sr.fuse(function)(x, other, each), function(x, other, each)
        assert list(map(bits, fused)) == list(map(bits, steps))


def test_advantages_and_returns_are_one_step(device):
    def advantages(rewards, values):
        deltas = rewards + 0.5 * sr.shift(values, -1, axis=1) - values
        result = sr.linear_scan(deltas, 0.25, axis=1, reverse=True)
        return result, result + values

    (rewards, _), (values, _) = batch(MIXED, device), batch(MIXED, device, seed=1)
    fused = sr.fuse(advantages)
    assert len(fused.explain(rewards, values).kernels) == 1
    assert list(map(bits, fused(rewards, values))) == list(map(bits, advantages(rewards, values)))


def test_a_gather_of_a_computed_table_waits_for_it(device):
    @sr.fuse
    def differences(r):
        doubled = 2 * r
        return doubled - sr.shift(doubled, 1, axis=1), sr.sum(sr.cumulative_sum(r, axis=1), axis=1)

    steps, sums = differences(sr.ragged([[1, 4, 9], [], [5]], device=device))
    assert (steps.tolist(), sums.tolist()) == ([[2, 6, 10], [], [10]], [20, 0, 5])


def test_tables_and_ids_that_a_function_closes_over(device):
    table, r = sr.ones((3, 2), device=device), sr.ragged([[2, 0], [1]], device=device)
    look_up = sr.fuse(lambda ids: sr.sum(table[ids], axis=1))
    assert look_up(r).tolist() == [[2, 2], [1, 1]]
    table[2] = 5
    assert look_up(r).tolist() == [[6, 6], [1, 1]]
    rows = table[r]
    pulled = sr.fuse(lambda x: sr.vjp(lambda x: x[r], x)[1](rows)[0])
    assert_same(pulled(table), table.numpy())
    assert sr.fuse(lambda i: r[i])(sr.argmax(r.lengths)).tolist() == [2, 0]


def test_the_gradient_of_a_hot_id_has_the_same_bits_every_time(device):
    ids, weights = rng_for("hot").integers(0, 1000, 200_000), draw((200_000, 4))
    ids[::2] = 7
    lookup, factors = tensor(ids, device), tensor(weights, device)
    gradient = sr.grad(lambda table: sr.sum(table[lookup] * factors))
    runs = [gradient(sr.zeros((1000, 4), device=device)) for _ in range(3)]
    assert len(set(map(bits, runs))) == 1
    expected = np.zeros((1000, 4))
    np.add.at(expected, ids, weights)
    assert_near(runs[0], expected)


def test_new_lengths_neither_retrace_nor_compile(device):
    def job(r, table, ids):
        best = sr.top_k(r[r > -1], 2, axis=1)[0]
        joined = sr.concat([best, sr.cumulative_sum(table[ids], axis=1)[:, ::2]], axis=1)
        return sr.sum(sr.sin(joined))

    gradient, table, counts = sr.fuse(sr.grad(job, (0, 1))), tensor(draw(9), device), set()
    for lengths in ([3, 0, 5], [40, 2500, 1, 0], [2, 2]):
        arguments = batch(lengths, device)[0], table, ids_for(lengths, 9, device)[0]
        of_rows, of_table = gradient(*arguments)
        counts.add(sr.stats(device).compilations)
        if device == sr.cpu():
            eager = sr.grad(job, (0, 1))(*arguments)
            assert_same(of_rows.values, eager[0].values.numpy())
            assert_near(of_table, eager[1].numpy())
    assert (gradient.cache_info().misses, len(counts)) == (1, 1)
