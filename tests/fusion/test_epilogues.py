"""Matmul epilogues. Most operands hold small integers, so that every order of summing is exact."""

import numpy as np
import pytest
from support import (
    FLOATS,
    INF,
    LAYOUTS,
    NAN,
    assert_near,
    assert_same,
    bits,
    draw,
    is_sampled,
    round_to,
    small_integers,
    split,
    tensor,
    view,
)

import serrate as sr

# Rows, depth and columns: partial tiles, several blocks of the depth, split-K, and whole tiles.
SHAPES = [(5, 3, 2), (131, 70, 129), (70, 300, 530), (40, 5000, 24), (600, 128, 512)]
LENGTHS = [70, 0, 1, 600, 0, 256, 257, 33, 0]
REDUCTIONS = {"max": (np.max, -INF), "min": (np.min, INF), "sum": (np.sum, 0)}


many_kernels = pytest.mark.usefixtures("unsampled")


@pytest.fixture
def unsampled(device):
    if is_sampled(device):
        pytest.skip("it would compile too many kernels")


def integers(*shapes):
    return [small_integers(*shape, seed=i).astype("float64") for i, shape in enumerate(shapes)]


def on(device, dtype, *arrays):
    return [tensor(array, device, dtype) for array in arrays]


def ragged(values, lengths, device, dtype="float32"):
    return sr.Ragged.from_lengths(tensor(values, device, dtype), lengths)


def by_row(per_segment, lengths):
    return np.repeat(per_segment, lengths, axis=0)


def times(rows, lengths, w):
    """Each segment by its own matrix, or all by the one."""
    if w.ndim == 2:
        return rows @ w
    return np.concatenate([part @ own for part, own in zip(split(rows, lengths), w, strict=True)])


def steps(function, *arguments):
    return [list(kernel.ops) for kernel in function.explain(*arguments).kernels]


def in_one_kernel(function, *arguments):
    assert len(steps(function, *arguments)) == 1
    return function(*arguments)


def launches(device, function, *arguments):
    function(*arguments)
    before = sr.stats(device).launches
    function(*arguments)
    return sr.stats(device).launches - before


@sr.fuse
def layer(x, w, bias, skip):
    return sr.relu(x @ w + bias) + skip


def expected_layer(x, w, bias, skip, dtype="float32"):
    return round_to(np.maximum(x @ w + bias, 0) + skip, dtype)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", FLOATS)
def test_bias_activation_and_residual(device, dtype):
    for rows, depth, columns in SHAPES[1:2] if is_sampled(device) else SHAPES:
        host = integers((rows, depth), (depth, columns), (columns,), (rows, columns))
        got = in_one_kernel(layer, *on(device, dtype, *host))
        assert_same(got, expected_layer(*host, dtype), (rows, depth, columns))


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@many_kernels
def test_operands_of_any_layout(device, dtype):
    x, w, bias, skip = host = integers((136, 64), (64, 72), (72,), (136, 72))
    a, b = on(device, dtype, x, w)
    for layout in LAYOUTS:
        got = layer(a, b, view(bias, layout, device, dtype), view(skip, layout, device, dtype))
        assert_same(got, expected_layer(*host, dtype), layout)
    for shape in [(136, 1), (1, 72), (1, 1), ()]:
        (other,) = integers(shape)
        got = in_one_kernel(layer, a, b, *on(device, dtype, other, skip))
        assert_same(got, expected_layer(x, w, other, skip, dtype), shape)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@many_kernels
def test_several_outputs_of_other_dtypes(device, dtype):
    @sr.fuse
    def outputs(x, w, keep, scale):
        product = x @ w
        return product, product > 2, sr.where(keep, product.astype(sr.float32) * scale, -1)

    for rows, depth, columns in [(131, 70, 129), (600, 128, 512)]:
        x, w = integers((rows, depth), (depth, columns))
        keep = draw((rows, columns), "bool")
        got = in_one_kernel(outputs, *on(device, dtype, x, w), tensor(keep, device), 0.25)
        assert [each.dtype for each in got] == [getattr(sr, dtype), sr.bool, sr.float32]
        assert_same(got[0], round_to(x @ w, dtype))
        assert_same(got[1], x @ w > 2)
        assert_same(got[2], np.where(keep, round_to(x @ w, dtype) * 0.25, -1))


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_batches(device, dtype):
    forms = [
        ((3, 20, 16), (3, 16, 24), (3, 1, 24), (3, 20, 24)),
        ((3, 20, 16), (16, 24), (24,), (3, 20, 24)),
        ((3, 20, 16), (16, 24), (3, 1, 24), (20, 24)),
        ((70, 1, 16), (16, 24), (70, 1, 24), (24,)),
        ((2, 1, 4, 20, 16), (3, 1, 16, 24), (2, 3, 1, 1, 24), (3, 4, 20, 1)),
        ((3000, 2, 16), (16, 24), (3000, 1, 24), (24,)),
    ]
    for left, right, bias, skip in forms[: 1 if is_sampled(device) else None]:
        host = integers(left, right, bias, skip)
        got = in_one_kernel(layer, *on(device, dtype, *host))
        assert_same(got, expected_layer(*host, dtype), left)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("shared", [True, False], ids=["shared", "own"])
@many_kernels
def test_a_value_for_each_segment_and_row(device, dtype, shared):
    for lengths in (LENGTHS, [1, 0, 2] * 400, [9]):
        count, total = len(lengths), sum(lengths)
        matrices = (32, 72) if shared else (count, 32, 72)
        x, w, bias, skip = integers((total, 32), matrices, (count, 1, 72), (total, 1))
        r, s = ragged(x, lengths, device, dtype), ragged(skip, lengths, device, dtype)
        got = in_one_kernel(layer, r, *on(device, dtype, w, bias), s)
        expected = np.maximum(times(x, lengths, w) + by_row(bias[:, 0], lengths), 0) + skip
        assert_same(got, split(round_to(expected, dtype), lengths), count)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@many_kernels
def test_segment_outer(device, dtype):
    update = sr.fuse(lambda r, s, state, decay: state * decay + sr.segment_outer(r, s))
    count, total = len(LENGTHS), sum(LENGTHS)
    x, y, state, decay = integers((total, 24), (total, 40), (count, 24, 40), (count, 1, 1))
    r, s = (ragged(each, LENGTHS, device, dtype) for each in (x, y))
    outer = np.stack([a.T @ b for a, b in zip(split(x, LENGTHS), split(y, LENGTHS), strict=True)])
    got = in_one_kernel(update, r, s, *on(device, dtype, state, decay))
    assert_same(got, round_to(state * decay + outer, dtype))


@many_kernels
def test_views_that_add_or_remove_segments(device):
    @sr.fuse
    def wrapped(r, w, bias, shift):
        hidden = r.with_values(r.values @ w + bias)
        return hidden, hidden.values, sr.relu(hidden + shift).values * 2

    x, w, bias, shift = integers((9, 4), (4, 6), (6,), (3, 1, 6))
    arguments = ragged(x, [4, 0, 5], device), *on(device, "float32", w, bias, shift)
    hidden, values, last = in_one_kernel(wrapped, *arguments)
    assert_same(last, np.maximum(x @ w + bias + by_row(shift[:, 0], [4, 0, 5]), 0) * 2)
    values += 1
    assert_same(hidden, split(x @ w + bias + 1, [4, 0, 5]))


@many_kernels
def test_rows_that_are_matrices(device):
    x, w, bias, skip = integers((9, 3, 4), (4, 6), (3, 1, 1, 6), (3, 6))
    r = ragged(x, [4, 0, 5], device)
    for each, rows in [(bias[0, 0], bias[0, 0]), (bias, by_row(bias[:, 0], [4, 0, 5]))]:
        got = layer(r, *on(device, "float32", w, each, skip))
        assert_same(got, split(expected_layer(x, w, rows, skip), [4, 0, 5]))


@many_kernels
def test_two_batches_of_the_same_rows(device):
    @sr.fuse
    def recut(r, w, other, shift):
        return other.with_values((r @ w).values) + shift

    x, w, shift = integers((9, 4), (2, 4, 6), (3, 1, 6))
    r, other = ragged(x, [7, 2], device), ragged(x, [4, 0, 5], device)
    got = recut(r, tensor(w, device, "float32"), other, tensor(shift, device, "float32"))
    assert_same(got.values, times(x, [7, 2], w) + by_row(shift[:, 0], [4, 0, 5]))


@many_kernels
def test_sizes_that_leave_no_gemm(device):
    for rows, depth, columns in [(4, 0, 3), (0, 5, 3), (4, 5, 0), (1, 5, 3), (4, 5, 1)]:
        host = integers((rows, depth), (depth, columns), (columns,), (rows, columns))
        assert_same(layer(*on(device, "float32", *host)), expected_layer(*host))
    host = integers((4, 5), (5,), (4,), ())
    assert_same(layer(*on(device, "float32", *host)), expected_layer(*host))


@many_kernels
def test_a_product_that_comes_to_be_broadcast(device):
    tail = sr.fuse(lambda x, w, skip: x[2:] @ w + skip)
    for rows in (6, 3):
        x, w, skip = integers((rows, 5), (5, 3), (4, 3))
        assert_same(tail(*on(device, "float32", x, w, skip)), x[2:] @ w + skip)
    assert tail.cache_info().misses == 1


@many_kernels
def test_what_an_epilogue_cannot_hold(device):
    x, w, table, *terms = integers((4, 5), (5, 3), (7, 3), *[(4, 3)] * 30)
    a, b, rows, *others = on(device, "float32", x, w, table, *terms)
    ids = [6, 0, 2, 2]
    gathers = sr.fuse(lambda x, w, table, ids: x @ w + table[ids])
    assert_same(gathers(a, b, rows, tensor(ids, device)), x @ w + table[ids])
    assert_same(sr.fuse(lambda x, w, terms: sum(terms, x @ w))(a, b, others), sum(terms, x @ w))


def test_products_that_feed_each_other():
    @sr.fuse
    def block(x, gate, up, down):
        hidden = sr.relu(x @ gate) * (x @ up)
        return hidden @ down + x, (x @ gate) @ down @ up + x @ gate

    x, gate, up, down = host = integers((6, 4), (4, 8), (4, 8), (8, 4))
    first, second = block(*on(sr.cpu(), "float32", *host))
    assert_same(first, (np.maximum(x @ gate, 0) * (x @ up)) @ down + x)
    assert_same(second, x @ gate @ down @ up + x @ gate)
    assert all("matmul" in ops for ops in steps(block, *on(sr.cpu(), "float32", *host)))


def test_work_before_a_reduction_goes_where_it_moves_least():
    def centred(x):
        return x - sr.mean(x, axis=-1, keepdims=True)

    def both(x):
        return x, centred(x)

    x, w, bias, skip = host = integers((6, 4), (4, 8), (8,), (6, 8))
    arguments, total = on(sr.cpu(), "float32", *host), x @ w + bias + skip
    after = sr.fuse(lambda x, w, bias, skip: centred(x @ w + bias + skip))
    assert [ops.count("add") for ops in steps(after, *arguments)] == [0, 2]
    assert_same(after(*arguments), total - total.mean(-1, keepdims=True))
    kept = sr.fuse(lambda x, w, bias, skip: both(x @ w + bias + skip))
    assert [ops.count("add") for ops in steps(kept, *arguments)] == [2, 0]
    assert_same(kept(*arguments)[0], total)
    assert_same(kept(*arguments)[1], total - total.mean(-1, keepdims=True))


@many_kernels
def test_the_backward_pass(device):
    def loss(r, first, bias, second):
        return sr.sum(sr.square(sr.relu(r @ first + bias) @ second))

    gradients = sr.fuse(sr.grad(loss, argnums=(0, 1, 2)))
    x, first, bias, second = integers((9, 4), (4, 6), (6,), (6, 3))
    bias += 0.5  # Keeps clear of relu's corner.
    arguments = ragged(x, [4, 0, 5], device), *on(device, "float32", first, bias, second)
    hidden = np.maximum(x @ first + bias, 0)
    pulled = 2 * hidden @ second @ second.T * (hidden > 0)
    got = gradients(*arguments)
    assert_same(got[0].values, pulled @ first.T)
    assert_same(got[1], x.T @ pulled)
    assert_same(got[2], pulled.sum(0))
    with_epilogues = [ops for ops in steps(gradients, *arguments) if "matmul" in ops[:-1]]
    assert len(with_epilogues) == 3


def reduced(name, rows, lengths, dtype="float32"):
    function, identity = REDUCTIONS[name]
    return round_to([function(part, 0, initial=identity) for part in split(rows, lengths)], dtype)


@pytest.mark.kernels
@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_reductions_over_segments(device, name, dtype):
    function = sr.fuse(lambda r, w, bias: getattr(sr, name)(r @ w + bias, axis=1))
    forms = [
        (LENGTHS, 128, 512, True),
        (LENGTHS, 300, 7, True),
        (LENGTHS, 16, 70, False),
        ([1, 0, 2] * 400, 16, 72, True),
        ([0, 0], 16, 8, True),
    ]
    for lengths, depth, columns, shared in forms[: 1 if is_sampled(device) else None]:
        matrices = (depth, columns) if shared else (len(lengths), depth, columns)
        x, w, bias = integers((sum(lengths), depth), matrices, (columns,))
        x[500:501, 3] = NAN
        x = np.sign(x)  # The parts round a half product if they run apart, so it must be exact.
        r = ragged(x, lengths, device, dtype)
        got = in_one_kernel(function, r, *on(device, dtype, w, bias))
        expected = reduced(name, times(x, lengths, w) + bias, lengths, dtype)
        assert_same(got, expected, (len(lengths), depth, columns))


@pytest.mark.kernels
@pytest.mark.parametrize("name", ["max", "sum"])
@many_kernels
def test_segments_that_end_at_every_row_of_a_tile(device, name):
    function = sr.fuse(lambda r, w: getattr(sr, name)(r @ w, axis=1))
    # The long segment's partial results are folded in groups.
    for lengths, columns in [(list(range(131)), 264), ([3, 33_000, 0, 65], 24)]:
        x, w = map(np.sign, integers((sum(lengths), 16), (16, columns)))
        x[np.cumsum(lengths)[3::7] - 1, 3] = NAN
        got = function(ragged(x, lengths, device, "float16"), tensor(w, device, "float16"))
        assert_same(got, reduced(name, x @ w, lengths, "float16"), columns)


@many_kernels
def test_options_of_a_reduction(device):
    lengths = [4, 0, 5]
    x, w = integers((9, 4), (4, 6))
    keep = draw((9, 1), "bool")
    arguments = ragged(x, lengths, device), tensor(w, device, "float32")
    mask, top = ragged(keep, lengths, device, "bool"), reduced("max", x @ w, lengths)
    sums = reduced("sum", x @ w, lengths)
    for function, expected in [
        (lambda p: sr.max(p, axis=1, keepdims=True), top[:, None]),
        (lambda p: sr.max(p, axis=1, empty=7), np.where(top == -INF, 7, top)),
        (
            lambda p: sr.max(p, axis=1, where=mask),
            reduced("max", np.where(keep, x @ w, -INF), lengths),
        ),
        (lambda p: sr.mean(p, axis=1, empty=0), sums / np.maximum(lengths, 1)[:, None]),
        (lambda p: sr.sum(sr.relu(sr.max(p, axis=1)), axis=-1), np.maximum(top, 0).sum(-1)),
    ]:
        fused = sr.fuse(lambda r, w, function=function: function(r @ w))
        assert {"max", "sum"} & set(steps(fused, *arguments)[0])
        assert_near(fused(*arguments), expected)


@many_kernels
def test_a_half_sum_rounds_only_where_it_is_cast(device):
    x, w = np.full((300, 2), 1.0), np.array([[1.0, 1.0], [2**-10, 2**-10]])
    total = sr.fuse(lambda r, w: sr.sum(r @ w, axis=1) - 300)
    got = total(ragged(x, [300], device, "bfloat16"), tensor(w, device, "bfloat16"))
    assert_same(got, round_to([[300 * 2**-10] * 2], "bfloat16"))
    cast = sr.fuse(lambda r, w: sr.sum((r @ w * 3).astype(sr.bfloat16), axis=1))
    got = cast(ragged(x[:87], [87], device), tensor(w, device, "float32"))
    assert_same(got, [[260, 260]])  # 261 is a tie, which the unrounded terms would break upward.


@many_kernels
def test_a_product_that_is_also_needed_whole(device):
    centred = sr.fuse(lambda r, w: r @ w - sr.max(r @ w, axis=1, keepdims=True))
    x, w = integers((9, 4), (4, 6))
    got = centred(ragged(x, [4, 0, 5], device), tensor(w, device, "float32"))
    assert_same(got.values, x @ w - by_row(reduced("max", x @ w, [4, 0, 5]), [4, 0, 5]))


@many_kernels
def test_a_reduced_product_is_not_stored(device):
    best = sr.fuse(lambda r, w: sr.max(r @ w, axis=1))
    x, w = integers((4000, 8), (8, 128))
    r, matrix = ragged(x, [3000, 0, 1000], device), tensor(w, device, "float32")
    sr.reset_peak(device)
    before = sr.stats(device).bytes_in_use
    assert_same(best(r, matrix), reduced("max", x @ w, [3000, 0, 1000]))
    assert sr.stats(device).bytes_peak - before < 4000 * 128


def test_a_half_row_has_the_same_bits_alone():
    x, w, bias = on(sr.cpu(), "bfloat16", draw((9000, 8)), draw((8, 8)), draw((8,)))
    r = sr.Ragged.from_lengths(x, [1] * 9000)
    whole = layer(r, w, bias, r)
    for i in range(8):
        assert bits(layer(r[i : i + 1], w, bias, r[i : i + 1])) == bits(whole[i : i + 1])


def test_one_operand_that_batches_with_different_segments_read():
    r, q = (sr.Ragged.from_lengths(sr.ones((3, 2)), lengths) for lengths in ([2, 1], [1, 2]))
    w, b = sr.zeros((2, 2)), sr.asarray([[[10.0]], [[20.0]]])
    chained = sr.fuse(lambda r, q: q.with_values((r @ w + b).values) * b)
    assert chained(r, q).values[:, 0].tolist() == [100, 200, 400]
    assert chained(r, r).values[:, 0].tolist() == [100, 100, 400]

    @sr.fuse
    def both(r, q):
        product = r.values @ w
        return r.with_values(product) + b, q.with_values(product) + b

    assert [x.values[:, 0].tolist() for x in both(r, q)] == [[10, 10, 20], [10, 20, 20]]


def test_a_result_too_large_for_the_caches():
    host = integers((4200, 4), (4, 1040), (1040,), (4200, 1))
    arguments = on(sr.cpu(), "float32", *host)
    assert_same(layer(*arguments), expected_layer(*host))
    assert launches(sr.cpu(), layer, *arguments) == 1


@pytest.mark.parametrize("columns", [5, 70])
def test_a_sum_has_the_same_bits_with_any_threads_and_in_any_batch(columns):
    total = sr.fuse(lambda r, w: sr.sum(r @ w, axis=1))
    lengths, x, w = [100, 9000, 3, 700], draw((9803, 64)), draw((64, columns))
    r, matrix = ragged(x, lengths, sr.cpu()), tensor(w, sr.cpu())
    threads = sr.get_num_threads()
    try:
        results = []
        for count in (1, 2, 5):
            sr.set_num_threads(count)
            results.append(total(r, matrix))
    finally:
        sr.set_num_threads(threads)
    assert len({bits(each) for each in results}) == 1
    assert bits(total(r[1:2], matrix)) == bits(results[0][1:2])
    assert_near(results[0], reduced("sum", x.astype("float64") @ w, lengths, "float64"))
