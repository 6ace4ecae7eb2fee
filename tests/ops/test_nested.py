"""Nested batches against Python's own lists: structure, reductions, indexing, writes and errors."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import rng_for
from support.nested import draw_lengths, nest, nest_lists, taken_apart

import serrate as sr

ALL = slice(None)


def lists_of(x):
    levels, rows = taken_apart(x)
    return nest_lists(rows.tolist(), levels)


def numbered(levels, device, width=None):
    """A batch whose elements count up, and the same as lists."""
    total = int(np.sum(levels[-1]))
    rows = np.arange(total * (width or 1)).reshape((total, width) if width else (total,))
    return nest(rows, levels, device), nest_lists(rows.tolist(), levels)


@pytest.fixture
def documents(device):
    return numbered([[3, 0, 1], [2, 0, 1, 3]], device)[0]


def test_levels_share_their_memory_and_segments(documents):
    inner = documents.values
    assert (documents.shape, documents.ragged_axes) == ((3, None, None), 2)
    assert (inner.shape, inner.ragged_axes) == ((4, None), 1)
    assert (documents.lengths.tolist(), inner.lengths.tolist()) == ([3, 0, 1], [2, 0, 1, 3])
    for view in (sr.merge_axes(documents, 1), documents[2], documents[1:]):
        view += 1
    documents.flat_values += 3
    documents.values -= 2
    with pytest.raises(AttributeError, match="call with_values"):
        documents.values = inner + 1
    assert lists_of(documents) == [[[2, 3], [], [4]], [], [[7, 8, 9]]]
    assert lists_of(documents.with_flat_values(-inner.values)) == lists_of(-documents)
    assert lists_of(documents.to("cpu")) == lists_of(documents)


def test_merging_each_pair_of_axes(device):
    x, lists = numbered(draw_lengths(rng_for("merge"), 4, 3), device, 2)

    def merged(items, axis):
        return [merged(each, axis - 1) for each in items] if axis else [*itertools.chain(*items)]

    for axis in range(3):
        assert lists_of(sr.merge_axes(x, axis)) == merged(lists, axis)
        assert lists_of(sr.fuse(sr.merge_axes)(x, axis - 5)) == merged(lists, axis)
    assert sr.merge_axes(x, 1).max_length == max(map(len, merged(lists, 1)))


def test_one_outer_table_merges_with_several_inner_ones(device):
    outer = sr.Segments.from_lengths([2, 1], device)
    rows = sr.arange(6, device=device)
    for lengths, sums in [([1, 2, 3], [3, 12]), ([3, 2, 1], [10, 5])] * 2:
        assert sr.sum(sr.Ragged(sr.Ragged(rows, lengths), outer), axis=(1, 2)).tolist() == sums


def test_one_inner_table_merges_with_several_outer_ones(device):
    inner = sr.Ragged(sr.arange(6, device=device), [1, 2, 3])
    for lengths, sums in [([2, 1], [3, 12]), ([1, 2], [0, 15])] * 2:
        assert sr.sum(sr.Ragged(inner, lengths), axis=(1, 2)).tolist() == sums


def reduced(items, first, end, combine):
    """Over the axes from `first` up to `end`, which is past the innermost ragged one."""
    if first > 0:
        return [reduced(each, first - 1, end - 1, combine) for each in items]
    for _ in range(end - 1):
        items = [*itertools.chain(*items)]
    return combine(np.array(items, "float64").reshape(len(items), 3)).tolist()


@pytest.mark.parametrize(
    ("count", "depth", "longest"), [(5, 2, 4), (300, 2, 20), (2, 2, 300), (6, 3, 9), (9, 8, 3)]
)
def test_reductions_over_each_run_of_axes(device, count, depth, longest):
    rng = rng_for(count, depth, longest)
    levels = draw_lengths(rng, count, depth, longest)
    rows = rng.normal(size=(levels[-1].sum(), 6)).astype("float32")
    x, lists = nest(rows, levels, device)[..., ::2], nest_lists(rows[:, ::2], levels)
    oracles = {
        sr.sum: lambda rows: rows.sum(0),
        sr.max: lambda rows: rows.max(0, initial=-math.inf),
        sr.logsumexp: lambda rows: np.logaddexp.reduce(rows, 0, initial=-math.inf),
    }
    for first, (op, oracle) in itertools.product(range(depth + 1), oracles.items()):
        kept, result = taken_apart(op(x, axis=tuple(range(first, depth + 1))))
        expected = reduced(lists, first, depth + 1, oracle)
        for _ in kept:
            expected = [*itertools.chain(*expected)]
        assert kept == [lengths.tolist() for lengths in levels[: max(first - 1, 0)]]
        assert_allclose(result, expected, 1e-5, 1e-6 * math.sqrt(len(rows)))


def test_inner_ops_give_the_bits_of_one_level(device):
    rng = rng_for("bits")
    levels = draw_lengths(rng, 20, 2, 40)
    x = nest(rng.normal(size=(levels[-1].sum(), 5)).astype("float32"), levels, device)
    assert lists_of(sr.softmax(x, axis=2).values) == lists_of(sr.softmax(x.values, axis=1))
    assert lists_of(sr.sum(x, axis=(1, 2))) == lists_of(sr.sum(sr.merge_axes(x, 1), axis=1))


def test_chains_fuse_at_each_level(documents, device):
    def standardized(x):
        centred = x - sr.mean(x, axis=2, keepdims=True)
        return centred * sr.rsqrt(sr.mean(centred * centred, axis=2, keepdims=True) + 1e-5)

    def pooled(ids, table):
        return sr.max(sr.tanh(sr.mean(table[ids], axis=2)), axis=1)

    table = sr.ones((6, 8), device=device)
    assert len(sr.fuse(standardized).explain(documents * 1.0).kernels) == 1
    assert len(sr.fuse(pooled).explain(documents, table).kernels) == 3  # The first checks the ids.


def indexed(items, key):
    if not key:
        return items
    first, rest = key[0], key[1:]
    if isinstance(first, int):
        return indexed(items[first], rest)
    picked = items[first] if isinstance(first, slice) else [items[i] for i in first]
    return [indexed(each, rest) for each in picked]


def flattened(items):
    return [x for each in items for x in flattened(each)] if isinstance(items, list) else [items]


def keys_for(depth, count):
    """Seeded keys with at most one list of ids, which is not beside an int among the last axes."""
    rng = rng_for("keys", depth)
    choices = [0, -1, ALL, ALL, slice(1, None), slice(None, None, -2), slice(9, None), [1, 0, 1]]
    for _ in range(count):
        key = [choices[i] for i in rng.integers(len(choices), size=depth + 1)]
        if sum(isinstance(each, list) for each in key) <= 1:
            yield (*key, [ALL, slice(1, None)][rng.integers(2)])


@pytest.mark.parametrize("depth", [2, 3, 4])
def test_reads_and_writes_by_any_key(device, depth):
    levels = draw_lengths(rng_for("indexing", depth), 3, depth, shortest=2)
    on_each_axis = [(*[ALL] * axis, [1, 0]) for axis in range(depth + 1)]
    for key in [*on_each_axis, *keys_for(depth, 60)]:
        x, lists = numbered(levels, device, 2)
        expected = indexed(lists, key)
        assert lists_of(x[key]) == expected, key
        after = np.arange(x.flat_values.size)
        after[flattened(expected)] *= -1
        x[key] = -x[key]
        assert x.flat_values.numpy().ravel().tolist() == after.tolist(), key


def test_keys_serve_new_lengths_when_fused(device):
    for key in keys_for(2, 12):
        fused = sr.fuse(lambda x, key=key: x[key] * 1)
        for count in (3, 5):
            x, lists = numbered(draw_lengths(rng_for(count), count, 2, shortest=2), device, 2)
            assert lists_of(fused(x)) == indexed(lists, key), key


def test_masks_and_ids_pick_along_their_own_last_axis(documents):
    is_long = sr.sum(documents * 0 + 1, axis=2) > 1
    assert lists_of(documents[documents % 2 == 0]) == [[[0], [], [2]], [], [[4]]]
    assert lists_of(documents[is_long]) == [[[0, 1]], [], [[3, 4, 5]]]
    assert lists_of(documents[is_long, -1]) == [[1], [], [5]]
    order = sr.argsort(sr.sum(documents, axis=2), descending=True)
    assert lists_of(documents[:, order]) == [[[2], [0, 1], []], [], [[3, 4, 5]]]

    best = sr.argmax(sr.sum(documents, axis=2), axis=1, keepdims=True)
    taken = sr.take_along_axis(documents, best[..., None], axis=1, fill=0)
    assert lists_of(taken) == [[[2]], [[]], [[3, 4, 5]]]

    documents[is_long, 1:] = 9
    assert lists_of(documents) == [[[0, 9], [], [2]], [], [[3, 9, 9]]]
    documents[documents == 9] = sr.min(documents, axis=2, keepdims=True)
    assert lists_of(documents) == [[[0, 0], [], [2]], [], [[3, 3, 3]]]
    documents[...] = sr.sum(documents, axis=(1, 2), keepdims=True)
    documents[:, :, sr.positions(documents)[:, :, :1]] = -1
    assert lists_of(documents) == [[[-1, 2], [], [-1]], [], [[-1, 9, 9]]]


def test_gradients_of_parts(device):
    x = numbered([[2, 0, 1], [2, 1, 2]], device)[0] * 1.0

    def loss(x):
        parts = x[0], x[1:], x[[2, 2]], x[0][1], x.to_padded(5), sr.concat([x, x[:1]])
        return sum(sr.sum(part) * 10**i for i, part in enumerate(parts))

    expected = [[[210_001, 210_001], [211_001]], [], [[110_210, 110_210]]]
    assert lists_of(sr.grad(loss)(x)) == lists_of(sr.fuse(sr.grad(loss))(x)) == expected


def test_padding_and_splitting(documents):
    assert documents.to_padded(-1).tolist() == [
        [[0, 1, -1], [-1, -1, -1], [2, -1, -1]],
        [[-1, -1, -1]] * 3,
        [[3, 4, 5], [-1, -1, -1], [-1, -1, -1]],
    ]
    assert documents.to_padded(9, side="left")[2].tolist() == [[9] * 3, [9] * 3, [3, 4, 5]]
    assert [part.flat_values.size for part in documents.split(2)] == [3, 3]
    assert lists_of(sr.concat(documents.split(5))) == lists_of(documents)


def test_new_lengths_inside_a_fused_function(device):
    @sr.fuse
    def pooled(rows, inner, outer):
        x = sr.Ragged.from_lengths(sr.Ragged.from_lengths(rows, inner), outer)
        return sr.sum(x[x > 0], axis=(1, 2)), sr.merge_axes(x, 1).lengths

    for lengths, sums in [(([1, 2, 3], [2, 1]), [3, 12]), (([4, 0, 1, 1], [1, 0, 3]), [6, 0, 9])]:
        given = [sr.asarray(each, device=device) for each in lengths]
        totals, sizes = pooled(sr.arange(6, device=device), *given)
        assert (totals.tolist(), sum(sizes.tolist())) == (sums, 6)
    assert pooled.cache_info().misses == 1


def deepened(x, times):
    for _ in range(times):
        x = sr.Ragged.from_lengths(x, [len(x)])
    return x


def regrouped(x, outer=(3, 0, 1), inner=(2, 0, 1, 3)):
    return sr.Ragged(sr.Ragged(x.flat_values, inner), outer)


REFUSED = {
    "axis 1 of ragged shape .3, None, None. can only be reduced together with axis 2": (
        lambda x: sr.sum(x, axis=1)
    ),
    "softmax: .* axis 0 .* together with axes .1, 2.": lambda x: sr.softmax(x * 1.0, axis=(0, 2)),
    "sort: .* along axis 1 .* Axis 2 runs": lambda x: sr.sort(x, axis=1),
    "take_along_axis: along axis 1 .* size 1": lambda x: sr.take_along_axis(x, x[:, :, :1], axis=1),
    "vecdot: .* along axis 1": lambda x: sr.vecdot(x, x, axis=1),
    "on axis 1 segment 0 has 3 rows in one and 1": lambda x: x + regrouped(x, outer=(1, 2, 1)),
    "on axis 2 segment 1 has 0 rows in one and 1": lambda x: x + regrouped(x, inner=(2, 1, 0, 3)),
    "isin: .* on axis 1 segment 0": lambda x: sr.isin(regrouped(x, outer=(1, 2, 1)), x),
    "concat: .* on axis 1 segment 0": lambda x: sr.concat([x, regrouped(x, (1, 2, 1))], axis=2),
    "the same rank.* pass x.:, :, None.": lambda x: x + sr.sum(x, axis=2),
    "2 meets ragged axis 2.\n.* pass x.:, None, None.": lambda x: (
        x + sr.ones((2,), device=x.device)
    ),
    "lengths of axis 1 add up to 5, but the values have 4 segments": lambda x: regrouped(x, [5]),
    "at most 8 ragged axes": lambda x: deepened(x, 7),
    "none follows axis 2": lambda x: sr.merge_axes(x, 2),
    "the same ragged axes": lambda x: sr.concat([x, sr.sum(x, axis=2, keepdims=True)]),
    "ids on ragged axis 2": lambda x: sr.take(x, sr.sum(x * 0, axis=2), axis=2),
    "must start with .3, None.": lambda x: sr.isin(sr.ones((3, 2, 1), device=x.device), x),
    "only the trailing axes": lambda x: sr.expand_dims(x, axis=2),
    "start with .-1, None, None.": lambda x: sr.reshape(x, (-1, None, 1)),
    "needs an axis after the ragged one": lambda x: x @ sr.ones((3, 3), device=x.device),
    "segment_outer: .* pass x.values": lambda x: sr.segment_outer(x, x),
    "segment_ids: takes one ragged axis": sr.segment_ids,
    "max_length= takes one ragged axis": lambda x: x.to_padded(max_length=2),
    "attention: .* one rank, got shapes .3, None, 1. and": lambda x: sr.attention(
        sr.sum(x[..., None] * 1.0, axis=2), x[..., None] * 1.0, x[..., None] * 1.0
    ),
    "the last axis must be dense": sr.layer_norm,
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_breaks_the_law_is_refused(documents, message):
    for call in (REFUSED[message], sr.fuse(REFUSED[message])):
        with pytest.raises(ValueError, match=message):
            call(documents)
    assert sr.sum(documents, axis=(1, 2)).tolist() == [3, 0, 12]


def test_a_fused_call_checks_every_level_again(documents):
    add = sr.fuse(sr.add)
    add(documents, regrouped(documents))
    with pytest.raises(ValueError, match="on axis 1"):
        add(documents, regrouped(documents, outer=(1, 2, 1)))


@pytest.mark.parametrize(
    "key", [(ALL, 0), (ALL, ALL, 0), (ALL, ALL, None), (0, 3), (ALL, [[True]])], ids=str
)
def test_bad_keys(documents, key):
    with pytest.raises(IndexError):
        lists_of(documents[key])
