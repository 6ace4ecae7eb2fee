"""Gradients of Python loops over the pieces of an array: their values, order and cost."""

import numpy as np
import pytest

import serrate as sr

COUNT = 40  # More than the backward pass handles one by one.
LENGTHS = np.arange(COUNT) % 4
OFFSETS = [0, *np.cumsum(LENGTHS).tolist()]
SHAPE = (OFFSETS[-1], 3)


def as_batch(x):
    return sr.Ragged(x, LENGTHS)


def rows_of(x, first, last):
    return x[OFFSETS[first] : OFFSETS[last]]


def each(pick):
    return lambda x: [pick(x, i) for i in range(COUNT)]


def each_of_batch(pick):
    return lambda x: each(pick)(as_batch(x))


def peeled(x):
    for _ in range(COUNT):
        head, x = x[0], x[1:]
        yield head


# The same code runs on NumPy's arrays, unless it has an oracle beside it.
LOOPS = {
    "rows": each(lambda x, i: x[i]),
    "columns": each(lambda x, i: x[:, i % 3]),
    "windows": each(lambda x, i: x[i : i + 5]),
    "long windows": each(lambda x, i: x[i % 7 :][::-1]),
    "elements": each(lambda x, i: x[i:, 1][0]),
    "transposed": each(lambda x, i: x.T[:, i]),
    "reshaped": each(lambda x, i: x.T.reshape((-1,))[i : i + 2]),
    "peeled": peeled,
    "with the whole": each(lambda x, i: x if i % 19 == 5 else x[i]),
    "gathers": each(lambda x, i: x[[i, 3, i]]),
    "gathers of a view": each(lambda x, i: x.T[[[i % 3], [0]], [i, 2]] if i % 2 else x.T[[1]]),
    "gathers and slices": each(lambda x, i: x[[[i, 1]]] if i % 2 else x[i:][:2]),
    "unstack": (sr.unstack, list),
    "segments": (lambda x: list(as_batch(x)), each(lambda x, i: rows_of(x, i, i + 1))),
    "runs of segments": (
        each_of_batch(lambda r, i: r[i // 2 : i + 1].values),
        each(lambda x, i: rows_of(x, i // 2, i + 1)),
    ),
    "ragged gathers": (
        each(lambda x, i: sr.take(x, sr.ragged([[i, 2], [i]], device=x.device), axis=0).values),
        each(lambda x, i: x[[i, 2, i]]),
    ),
}


@pytest.mark.parametrize("fused", [False, True], ids=["eager", "fused"])
@pytest.mark.parametrize("name", LOOPS)
def test_two_orders_of_gradient(name, fused):
    check_two_orders("cpu", name, fused)


@pytest.mark.parametrize("name", ["rows", "gathers", "segments"])
def test_two_orders_of_gradient_on_an_accelerator(accelerator, name):
    check_two_orders(accelerator, name, fused=False)


def check_two_orders(device, name, fused):
    loop, oracle = LOOPS[name] if isinstance(LOOPS[name], tuple) else [LOOPS[name]] * 2
    host = np.random.default_rng(0).integers(-3, 4, SHAPE).astype(np.float32)
    weights = np.zeros(host.size)
    for i, ids in enumerate(oracle(np.arange(host.size).reshape(SHAPE))):
        np.add.at(weights, np.ravel(ids), i % 5 + 1)
    weights = weights.reshape(SHAPE)

    def loss(x):
        return sum(sr.sum(piece * piece * piece) * (i % 5 + 1) for i, piece in enumerate(loop(x)))

    def both(x):
        first, pullback = sr.vjp(sr.grad(loss), x)
        return first, pullback(x + 1)[0]

    first, second = (sr.fuse(both) if fused else both)(sr.asarray(host, device=device))
    np.testing.assert_array_equal(first.numpy(), 3 * weights * host**2)
    np.testing.assert_array_equal(second.numpy(), 6 * weights * host * (host + 1))


@pytest.mark.parametrize("size", [8, 1000])
def test_overlapping_pieces_are_summed_last_to_first_at_any_size(device, size):
    grads = np.random.default_rng(1).normal(size=(COUNT, 8)).astype(np.float32)
    _, pullback = sr.vjp(each(lambda x, i: x[:8]), sr.zeros(size, device=device))
    (gradient,) = pullback([sr.asarray(g, device=device) for g in grads])
    np.testing.assert_array_equal(gradient.numpy()[:8], np.cumsum(grads[::-1], axis=0)[-1])


def test_split(device):
    r = as_batch(sr.ones(SHAPE, device=device))
    parts, pullback = sr.vjp(lambda r: r.split(20), r)
    (gradient,) = pullback([part * i for i, part in enumerate(parts)])
    assert gradient.tolist() == [row for i, part in enumerate(parts) for row in (part * i).tolist()]


def test_half_pieces_are_summed_in_float32(device):
    x = sr.ones(2, dtype=sr.bfloat16, device=device)
    gradient = sr.grad(lambda x: sum(x[0].astype(sr.float32) for _ in range(300)))(x)
    assert gradient.tolist() == [300, 0]


@pytest.mark.parametrize("name", ["rows", "elements", "transposed", "segments", "gathers"])
def test_the_whole_is_covered_only_a_few_times(name):
    loop = LOOPS[name][0] if isinstance(LOOPS[name], tuple) else LOOPS[name]
    gradient = sr.grad(lambda x: sum(sr.sum(piece * piece) for piece in loop(x)))
    plan = sr.fuse(gradient).explain(sr.ones(SHAPE))
    passes = [
        kernel for kernel in plan.kernels if kernel.over in (str(SHAPE), f"({COUNT}, None, 3)")
    ]
    assert 0 < len(passes) < COUNT / 2


def test_a_fused_loop_over_segments_serves_other_lengths(device):
    def loss(r):
        kept = r[r > 0]
        return sum(sr.sum(r[i] * r[i]) + sr.sum(kept[i]) + sr.sum(kept[i:]) for i in range(3))

    gradient = sr.fuse(sr.grad(loss))
    for rows in ([[1.0, -2.0], [], [3.0]], [[4.0], [-1.0, 2.0, 5.0], [-3.0, 1.0]]):
        expected = [[2 * v + (i + 2) * (v > 0) for v in row] for i, row in enumerate(rows)]
        assert gradient(sr.ragged(rows, device=device)).tolist() == expected
    assert gradient.cache_info().misses == 1


def test_a_loop_through_the_bridge():
    torch = pytest.importorskip("torch")
    from serrate.torch import function

    x = torch.arange(COUNT * 3.0).reshape(COUNT, 3).requires_grad_()
    function(lambda x: sum(sr.sum(x[i:][:2] ** 2) for i in range(COUNT)))(x).backward()
    assert torch.equal(x.grad, torch.cat([2 * x[:1], 4 * x[1:]]))
