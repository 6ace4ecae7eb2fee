"""A gradient is right, or the call raises."""

import concurrent.futures
import dataclasses
import functools
import pickle
import types

import numpy as np
import pytest
from support import INF, NAN, tensor

import serrate as sr
from serrate._autograd.elementwise import _PARTIALS

GRADIENTS = {
    "grad": sr.grad,
    "fuse of grad": lambda f: sr.fuse(sr.grad(f)),
    "grad of fuse": lambda f: sr.grad(sr.fuse(f)),
}
every_order = pytest.mark.parametrize("gradient", GRADIENTS.values(), ids=GRADIENTS)


def in_thread(work, *args):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(work, *args).result()


EXITS = {
    "ufunc": np.square,
    "function": lambda x: np.concatenate([x, x]),
    "array": np.asarray,
    "array of a list": lambda x: np.array([x[0], x[1]]),
    "dlpack": np.from_dlpack,
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "arrow": lambda x: sr.Ragged(x, [2]).__arrow_c_array__(),
    "thread": lambda x: in_thread(sr.square, x),
    "a fused call in a thread": lambda x: in_thread(sr.fuse(sr.square), x),
}


@pytest.mark.parametrize("name", EXITS)
@every_order
def test_a_value_that_needs_a_gradient_cannot_leave(gradient, name):
    with pytest.raises(sr.TraceError):
        gradient(lambda x: sr.sum(sr.asarray(EXITS[name](x * 2))))(sr.ones(2))


@pytest.mark.parametrize("name", EXITS)
def test_a_constant_can(name):
    kept = []

    def f(x):
        kept.append(x * 2)
        EXITS[name](sr.stop_gradient(kept[0]))
        return sr.sum(kept[0])

    assert sr.grad(f)(sr.ones(2)).tolist() == [2, 2]
    EXITS[name](kept[0])


@pytest.mark.parametrize("where", [lambda work, x: work(x), in_thread], ids=["here", "in a thread"])
def test_explicit_reads_are_allowed(device, where):
    def f(x):
        r, first = sr.Ragged(x, [1, 1]), x[0]
        assert where(sr.Tensor.tolist, x) == where(sr.Tensor.numpy, x).tolist() == [3, 4]
        assert [where(read, first) for read in (sr.Tensor.item, float, bool)] == [3, 3, True]
        assert where(sr.Ragged.tolist, r) == [[3], [4]]
        assert "3." in where(repr, x)
        assert "3." in where(repr, r)
        return sr.sum(x)

    assert sr.grad(f)(tensor([3, 4], device, "float32")).tolist() == [1, 1]


@every_order
def test_a_backward_method_cannot_hide_a_closed_over_parameter(gradient):
    def f(w):
        class Scaled(sr.Module, where="X[~] -> X[~]"):
            def impl(self, x):
                return x * w

            def backward(self, grad, x):
                return (grad * w,)

        return Scaled()(sr.ones(()))

    with pytest.raises(sr.TraceError, match="closes over"):
        gradient(f)(2.0)


@every_order
def test_a_numpy_array_that_changes_before_the_backward_pass_is_noticed(gradient):
    scratch = np.ones(2, "float32")

    def f(x):
        y = sr.sum(x * scratch)
        scratch[:] += 1
        return y

    with pytest.raises((RuntimeError, sr.TraceError), match=r"shape \(2,\)"):
        gradient(f)(sr.ones(2))
    _, pullback = sr.vjp(sr.square, scratch)
    scratch[:] = 0
    with pytest.raises(RuntimeError, match="written to afterwards"):
        pullback(sr.ones(2))


class Scale(sr.Module, where="X[~] -> X[~]"):
    w: object

    def impl(self, x):
        return x * self.w


@pytest.mark.parametrize(
    "hide",
    [
        lambda w: types.SimpleNamespace(w=w),
        lambda w: types.SimpleNamespace(w=3.0),
        lambda w: {"model": types.SimpleNamespace(layers=[w.numpy()])},
        lambda w: Scale(sr.pipeline(Scale(w))),
        lambda w: Scale(lambda x: x * w),
        lambda w: [functools.partial(sr.multiply, w)],
    ],
)
def test_weights_never_come_back_as_their_own_gradient(hide):
    with pytest.raises(TypeError, match=r"argument 0 .* cannot rebuild"):
        sr.grad(lambda model: sr.ones(()))(hide(sr.ones(2)))


@every_order
def test_a_dataclass_keeps_its_other_attributes(gradient):
    @dataclasses.dataclass
    class Config:
        w: object
        act: object = sr.fuse(sr.square)
        scale = 1.0

    config = Config(sr.full((), 3.0), sr.fuse(lambda x: x * x))
    config.scale, config.extra = 5.0, sr.ones(())
    slopes = gradient(lambda c: c.act(c.w) * c.scale * c.extra)(config)
    assert (slopes.w.item(), slopes.extra.item(), slopes.scale) == (30, 45, 5.0)


PUBLIC = [name for name in _PARTIALS if hasattr(sr, name) and name != "where"]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_cotangent_of_zero_stays_zero(name):
    edges = np.float32([NAN, INF, -INF, 0, -1, 1, 3e38])
    operands = [each.ravel() for each in np.meshgrid(*[edges] * len(_PARTIALS[name]))]
    calls = [(getattr(sr, name), operands)]
    if len(operands) == 2:
        calls += [(lambda x, k=k: getattr(sr, name)(x, float(k)), [edges]) for k in edges]
        calls += [(lambda x, k=k: getattr(sr, name)(float(k), x), [edges]) for k in edges]
    for op, given in calls:
        y, pullback = sr.vjp(op, *given)
        assert not any(g.numpy().any() for g in pullback(sr.zeros_like(y)))


@pytest.mark.parametrize("reduce", [sr.mean, sr.max, sr.std, sr.logsumexp])
@every_order
def test_an_empty_segment_poisons_no_gradient(device, gradient, reduce):
    def slope(rows):
        r = sr.ragged(rows, device=device)
        f = gradient(lambda w: sr.sum((r - w * reduce(r, axis=1, keepdims=True) / w**2) ** 2))
        return f(sr.full((), 0.5, device=device)).item()

    assert slope([[1.0, 3.0], [], [4.0]]) == pytest.approx(slope([[1.0, 3.0], [4.0]]))


@every_order
def test_the_branch_not_taken_poisons_neither_derivative(device, gradient):
    first = gradient(lambda x: sr.sum(sr.where(x > 0, sr.sqrt(x) + x * sr.log(x), 0.0)))
    x = tensor([-1, 0, 4], device, "float32")
    assert first(x).tolist() == pytest.approx([0, 0, 1.25 + np.log(4)])
    assert sr.grad(lambda x: sr.sum(first(x)))(x).tolist() == pytest.approx([0, 0, 0.25 - 1 / 32])


@pytest.mark.parametrize("width", [64, 200])
def test_zero_cotangents_stay_zero_in_a_weighted_sum(device, width):
    rng = np.random.default_rng(0)
    rows, ids = rng.standard_normal((4, width), np.float32), [0, 1, 1, 2]
    bags = sr.Ragged(
        sr.asarray(ids, device=device), sr.Segments.from_lengths([3, 1], device=device)
    )

    @sr.fuse
    def pulled(f, x, upstream):
        return sr.vjp(f, x)[1](upstream)[0]

    weights = sr.Ragged(sr.asarray([2.0, 3.0, 4.0, INF], device=device), bags.segments)
    upstream = sr.asarray(rows[:2] * np.float32([[1], [0]]), device=device)
    table = sr.ones((3, width), device=device)
    got = pulled(lambda t: sr.sum(weights[..., None] * t[bags], axis=1), table, upstream)
    np.testing.assert_allclose(got.numpy(), np.outer([2, 7, 0], rows[0]), rtol=1e-6)

    rows[1] = NAN
    batch = sr.Ragged(sr.asarray(rows, device=device), bags.segments)
    upstream = sr.Ragged(sr.asarray([2.0, 0.0, 0.0, 3.0], device=device), bags.segments)
    got = pulled(lambda q: sr.sum(batch * q[:, None], axis=2), table[:2], upstream)
    np.testing.assert_allclose(got.numpy(), [2 * rows[0], 3 * rows[3]], rtol=1e-6)


def test_a_second_derivative_where_the_first_cotangent_is_zero():
    assert sr.grad(sr.grad(lambda x: sr.square(sr.sin(x))))(0.0).item() == 2
    assert sr.grad(sr.grad(lambda x: sr.square(sr.log(x))))(1.0).item() == 2


def test_a_python_float_is_as_wide_as_the_arrays_beside_it():
    value, slope = sr.value_and_grad(lambda k, x: sr.sum(k * x))(0.1, np.ones(1))
    assert (value.item(), slope.dtype) == (0.1, sr.float64)
