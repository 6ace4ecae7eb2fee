"""Every gradient rule against central differences, and at the points where those cannot tell."""

import inspect

import numpy as np
import pytest
from support import INF, NAN, assert_near, assert_same, tensor
from support.gradient_cases import CASES, WITHOUT_GRADIENT, operand

import serrate as sr

pytestmark = pytest.mark.kernels

STEP = 1e-6


def test_every_function_has_a_case_or_is_declared_to_have_no_gradient():
    functions = {name for name, x in vars(sr).items() if inspect.isroutine(x) and name[0] != "_"}
    covered = {name.split()[0] for name in CASES} | set(WITHOUT_GRADIENT.split())
    assert functions - covered == set()


def weighted(y):
    """A scalar whose upstream gradient has both signs, and depends on `y`."""
    return sr.sum(sr.sin(y * 1.7 + 0.3))


def along(gradients, directions):
    return sum(sr.sum(g * d) for g, d in zip(gradients, directions, strict=True))


def check_two_orders(name, device, transform):
    function, shapes, low, high = CASES[name]
    point = [operand(shape, device, (name, i), low, high) for i, shape in enumerate(shapes)]
    directions = [operand(shape, device, (name, i, "d")) for i, shape in enumerate(shapes)]
    everything = tuple(range(len(shapes)))
    loss = transform(lambda *xs: weighted(function(*xs)))

    def slope(*xs):
        return along(sr.grad(loss, everything)(*xs), directions)

    for f in (loss, slope):
        gradients = sr.grad(f, everything)(*point)
        assert [(g.shape, g.dtype) for g in gradients] == [(x.shape, x.dtype) for x in point]
        ahead, behind = (
            f(*(x + step * d for x, d in zip(point, directions, strict=True))).item()
            for step in (STEP, -STEP)
        )
        expected = (ahead - behind) / (2 * STEP)
        assert along(gradients, directions).item() == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_two_orders_match_differences(device, name):
    check_two_orders(name, device, lambda f: f)


@pytest.mark.parametrize("name", CASES)
def test_two_orders_match_differences_through_fuse(name):
    check_two_orders(name, sr.cpu(), sr.fuse)


def pulled(f, values, device, upstream=None):
    y, pullback = sr.vjp(f, tensor(values, device, "float32"))
    return pullback(sr.ones_like(y) if upstream is None else tensor(upstream, device, "float32"))[0]


@pytest.mark.parametrize("upstream", [6, -6])
def test_ties_share_evenly(device, upstream):
    assert_near(
        pulled(sr.max, [2, 1, 2, 2], device, upstream), np.array([2, 0, 2, 2]) * upstream / 6
    )
    assert_same(pulled(sr.min, [1, NAN, 1], device, upstream), [0, upstream, 0])
    assert_same(pulled(lambda x: sr.maximum(x, 1), [0, 1, 2], device), [0, 0.5, 1])


def test_prod_is_exact_at_zeros(device):
    rows = [[2, 3, 4], [2, 0, 4], [0, 0, 4]]
    expected = [[12, 8, 6], [0, 8, 0], [0, 0, 0]]
    assert_same(pulled(lambda x: sr.prod(x, axis=1), rows, device), expected)
    first = sr.grad(lambda x: sr.grad(sr.prod)(x)[0])
    for row, mixed in zip(rows, ([0, 4, 3], [0, 4, 0], [0, 4, 0]), strict=True):
        assert_same(first(tensor(row, device, "float32")), mixed)


@pytest.mark.parametrize(
    ("f", "values", "expected"),
    [
        (sr.std, [3, 3], [0, 0]),
        (lambda x: sr.var(x, correction=1, empty=5), [3], [0]),
        (sr.logsumexp, [-INF, -INF], [0, 0]),
        (sr.logsumexp, [-INF, 1e30], [0, 1]),
        (sr.tanh, [-500, 0, INF], [0, 1, 0]),
        (sr.sigmoid, [-INF, 0, 500], [0, 0.25, 0]),
        (sr.gelu, [-INF, 0, INF], [0, 0.5, 1]),
        (sr.silu, [-INF, -1e30, 0, 1e30, INF], [0, 0, 0.5, 1, 1]),
        (sr.relu, [-1, 0, 1], [0, 0, 1]),
        (sr.floor, [NAN, 0.5], [0, 0]),
        (lambda x: x**x, [0, 1], [0, 1]),
        (lambda x: sr.hypot(x, x * 0), [0, -2], [0, -1]),
        (lambda x: sr.atan2(INF, x), [-1, 2], [0, 0]),
        (lambda x: sr.atan2(x, 1), [-INF, 0], [0, 1]),
        (lambda x: sr.atan2(1, x), [INF, 0], [0, -1]),
        (lambda x: sr.logaddexp(x, -INF), [-INF, 1], [0, 1]),
    ],
)
def test_flat_and_singular_points_give_no_nan(device, f, values, expected):
    assert_near(pulled(f, values, device), np.array(expected, float))


@pytest.mark.parametrize(
    "name", ["sum", "prod", "mean", "max", "var", "std", "logsumexp", "softmax", "log_softmax"]
)
def test_what_where_leaves_out_gets_exactly_zero(device, name):
    def loss(x):
        y = getattr(sr, name)(x, axis=1, where=sr.isfinite(x))
        return sr.sum(sr.sin(sr.where(sr.isfinite(y), y, 0)))

    x = tensor([[1, NAN, 2, INF], [NAN, NAN, -INF, NAN]], device, "float32")
    for gradient in (sr.grad(loss), sr.grad(lambda x: sr.sum(sr.square(sr.grad(loss)(x))))):
        g = gradient(x).numpy()
        assert np.isfinite(g).all() and not g[~np.isfinite(x.numpy())].any()
    assert sr.grad(loss)(x).numpy().any()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_gradients_accumulate_in_float32(device, dtype):
    x, ones = tensor(0, device, dtype), tensor(np.ones(4096), device, dtype)
    broadcast = sr.grad(lambda x: sr.sum(x * ones))(x)
    reused = sr.grad(lambda x: sum([x] * 2560))(x)
    assert (broadcast.dtype, broadcast.item(), reused.item()) == (x.dtype, 4096, 2560)
