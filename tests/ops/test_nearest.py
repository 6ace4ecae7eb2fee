"""nearest, against a stable sort of every pair's cost in float64."""

import numpy as np
import pytest
from support import FLOATS, INF, NAN, assert_same, cases, is_sampled, rng_for, split, tensor

import serrate as sr

pytestmark = pytest.mark.kernels

METRICS = ["sqeuclidean", "dot"]
# Around a warp, a lane's keys, a task and a tile, with empty segments on either side.
QUERIES = [3, 0, 1, 5, 0, 2, 270, 4, 6]
KEYS = [31, 4, 0, 33, 0, 1, 129, 2100, 17]


def neighbours(x, y, k, metric):
    x, y = np.asarray(x, np.float64)[:, None], np.asarray(y, np.float64)
    with np.errstate(invalid="ignore"):
        cost = -(x * y).sum(-1) if metric == "dot" else ((x - y) ** 2).sum(-1)
    order = np.argsort(cost, axis=1, kind="stable")[:, :k]
    missing = (0, 0), (0, k - order.shape[1])
    best = np.pad(np.take_along_axis(cost, order, 1), missing, constant_values=INF)
    return -best if metric == "dot" else best, np.pad(order, missing, constant_values=-len(y) - 1)


def points(lengths, width, key, reach=4):
    """Small integers, so that every sum is exact and many tie."""
    rows = rng_for(key, width).integers(-reach, reach + 1, (sum(lengths), width))
    return rows.astype(np.float32)


def batch(rows, lengths, device, dtype=None):
    return sr.Ragged.from_lengths(tensor(rows, device, dtype), lengths)


def rows_of(x):
    return x.values if isinstance(x, sr.Ragged) else sr.reshape(x, (-1, x.shape[-1]))


def check(results, xs, ys, k, metric, dtype="float32"):
    expected = [neighbours(x, y, k, metric) for x, y in zip(xs, ys, strict=True)]
    values, indices = (np.concatenate(each) for each in zip(*expected, strict=True))
    assert (results[0].dtype, results[1].dtype) == (getattr(sr, dtype), sr.int64)
    assert_same(rows_of(results[1]), indices, (k, metric))
    assert_same(rows_of(results[0]), tensor(values, sr.cpu(), dtype), (k, metric))


def check_batches(x, queries, y, keys, k, metric, device, dtype="float32"):
    a, b = batch(x, queries, device, dtype), batch(y, keys, device, dtype)
    results = sr.nearest(a, b, k, metric=metric)
    check(results, split(x, queries), split(y, keys), k, metric, dtype)


@pytest.mark.parametrize("metric", METRICS)
def test_any_k_and_width(device, metric):
    for width, k in [(3, 1), (3, 16), (1, 32), (2, 33), (4, 100), (0, 2), (5, 3), (130, 7)]:
        x, y = points(QUERIES, width, "a"), points(KEYS, width, "b")
        check_batches(x, QUERIES, y, KEYS, k, metric, device)


def test_every_float_dtype(device):
    x, y = points(QUERIES, 3, "a"), points(KEYS, 3, "b")
    for dtype, metric in cases(device, 4, FLOATS, METRICS):
        check_batches(x, QUERIES, y, KEYS, 5, metric, device, dtype)


def test_integers_give_doubles_and_dtypes_promote():
    values, indices = sr.nearest(sr.ragged([[[2**30 + 1]]]), sr.ragged([[[2**30 - 1], [2**30]]]))
    assert (values.dtype, values.tolist(), indices.tolist()) == (sr.float64, [[[1]]], [[[1]]])
    x = sr.ones((1, 2, 3), dtype=sr.float16)
    assert sr.nearest(x, x.astype(sr.float64))[0].dtype == sr.float64


def test_64_bit_integers_are_subtracted_before_they_are_rounded(device):
    if is_sampled(device):
        pytest.skip("it would compile too many kernels")
    now, top = 1_700_000_000_000_000_000, 2**63 - 1
    xs = [[now + 3], [-now], [1], [-top], [top], [5]]
    ys = [[now + 100, now + 4], [9 - now, -now - 2], [-top, 3, 2], [top, 2**62], [top - 9, top], []]
    a, b = (sr.ragged(each, device=device)[..., None] for each in (xs, ys))
    values, indices = sr.nearest(a, b)
    assert indices.values[:, 0].tolist() == [1, 1, 2, 1, 1, -1]
    assert values.values[:, 0].tolist() == [1, 4, 1, float((top + 2**62) ** 2), 0, INF]


def test_integers_and_lists_are_not_rounded_to_float32():
    seconds = sr.asarray([[[1_700_000_050], [1_700_000_001]]], dtype=sr.int32)
    values, indices = sr.nearest(sr.asarray([[[1.7e9]]]), seconds)
    assert (values.dtype, values.tolist(), indices.tolist()) == (sr.float32, [[[1]]], [[[1]]])
    assert sr.nearest([[[1_700_000_001.5]]], seconds)[0].tolist() == [[[0.25]]]
    assert sr.nearest(sr.asarray([[[0.1]]], dtype=sr.float64), [[[0.1]]])[0].tolist() == [[[0]]]


def test_points_far_from_the_origin_keep_their_accuracy(device):
    x, y = points([9], 3, "a") + 2**23, points([200], 3, "b") + 2**23
    check_batches(x, [9], y, [200], 4, "sqeuclidean", device)


@pytest.mark.parametrize("metric", METRICS)
def test_nan_comes_after_infinity_and_before_missing(device, metric):
    x, y = points([4, 3], 2, "a"), points([6, 70], 2, "b")
    x[1, 0], x[5, 1], y[[0, 3, 9], 0], y[[1, 40], 1], y[2, 0] = NAN, INF, NAN, INF, -INF
    for k in (2, 8, 72):
        check_batches(x, [4, 3], y, [6, 70], k, metric, device)


@pytest.mark.parametrize("metric", METRICS)
def test_few_queries_among_many_keys(device, metric):
    queries, keys = [2, 1, 2, 1], [13_000, 3, 4400, 0]
    x, y = points(queries, 3, "a"), points(keys, 3, "b", reach=30)
    y[13_001], x[1] = NAN, NAN
    for k in (5,) if is_sampled(device) else (1, 5, 40):
        check_batches(x, queries, y, keys, k, metric, device)


@pytest.mark.parametrize("width", [3, 6])
def test_dense_and_strided_operands(device, width):
    x = points([60], 2 * width, "a").reshape(3, 20, -1)
    t = tensor(x, device)
    rows = x.reshape(60, -1)[::-1, 1::2]
    r = sr.Ragged.from_lengths(sr.reshape(t, (60, -1))[::-1, 1::2], [50, 0, 10])
    operands = [
        (t[:, ::-3, ::2], x[:, ::-3, ::2]),
        (sr.broadcast_to(t[1, :, width:], (3, 20, width)), [x[1, :, width:]] * 3),
        (sr.matrix_transpose(t)[..., :width], x.transpose(0, 2, 1)[..., :width]),
        (r, split(rows, [50, 0, 10])),
    ]
    for a, xs in operands:
        for b, ys in operands:
            results = sr.nearest(a, b, 9)
            assert type(results[0]) is type(results[1]) is type(a)
            check(results, xs, ys, 9, "sqeuclidean")


def test_no_queries_or_no_keys(device):
    x, none = sr.ones((2, 1, 5), device=device), sr.ones((2, 0, 5), device=device)
    assert sr.nearest(none, x, 3)[0].shape == (2, 0, 3)
    assert sr.nearest(x[:0], x[:0])[1].shape == (0, 1, 1)
    values, indices = sr.nearest(x, none)
    assert (values.tolist(), indices.tolist()) == ([[[INF]]] * 2, [[[-1]]] * 2)


def test_a_segment_has_the_same_sorted_bits_in_any_batch(device):
    r = batch(rng_for("bits").normal(size=(207, 19)), [7, 200], device, "float32")
    together, alone = sr.nearest(r, r, 40), sr.nearest(r[1:], r[1:], 40)
    for whole, part in zip(together, alone, strict=True):
        assert_same(whole[1], part[0].numpy())
    assert (np.diff(alone[0][0].numpy()) >= 0).all()


def test_no_gradient_passes_through_a_missing_neighbour():
    a, b = sr.ragged([[[1.0]], [[NAN]]]), sr.Ragged.from_lengths(sr.asarray([[4.0]]), [1, 0])
    gradient = sr.grad(lambda both: sr.sum(sr.nearest(*both, 2)[0]))
    for each in (gradient, sr.fuse(gradient)):
        assert [g.tolist() for g in each((a, b))] == [[[[-6]], [[0]]], [[[6]], []]]


def test_indices_are_plain_integers_under_a_gradient():
    def loss(a):
        values, indices = sr.nearest(a, sr.asarray([[[0.0], [3.0]]]))
        return sr.sum(values * indices + indices.astype(sr.float32))

    for each in (sr.grad(loss), sr.grad(sr.fuse(loss)), sr.fuse(sr.grad(loss))):
        assert each(sr.asarray([[[1.0], [5.0]]])).tolist() == [[[0], [4]]]


def test_new_lengths_and_widths_build_no_recipe():
    fused = sr.fuse(lambda a, b: sr.nearest(a + 0, b, 2))
    for queries, keys, width in [([2, 3], [4, 1], 3), ([5, 0, 2], [0, 3, 9000], 5)]:
        x, y = points(queries, width, "a"), points(keys, width, "b")
        results = fused(batch(x, queries, sr.cpu()), batch(y, keys, sr.cpu()))
        check(results, split(x, queries), split(y, keys), 2, "sqeuclidean")
    assert fused.cache_info().misses == 1


def test_bad_arguments_are_named():
    x = sr.ones((2, 4, 3))
    for b, options, error, text in [
        (x, {"metric": "cosine"}, ValueError, "'sqeuclidean' or 'dot', got 'cosine'"),
        (x, {"k": 0}, ValueError, "k must be 1 or more, got 0"),
        (x, {"k": 1.5}, TypeError, "nearest"),
        (x, {"k": 2**62}, (ValueError, MemoryError, OverflowError), str(2**62)),
        (x[0], {}, ValueError, r"\(B, rows, width\)"),
        (x[:1], {}, ValueError, "same number of segments"),
        (x[..., :2], {}, ValueError, "same last size"),
    ]:
        with pytest.raises(error, match=text):
            sr.nearest(x, b, **options)
