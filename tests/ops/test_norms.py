"""layer_norm and rms_norm."""

import numpy as np
import pytest
from support import EPSILON, FLOATS, INF, NAN, cases, has_float64, rng_for, round_to, tensor, view

import serrate as sr

NORMS = ("layer_norm", "rms_norm")


def normal(*shape, dtype="float32", mean=0):
    return round_to(mean + rng_for(shape).normal(size=shape), dtype).astype(np.float64)


def host(x):
    x = x.values if isinstance(x, sr.Ragged) else x
    return x.to("cpu").astype(sr.float64).numpy()


def oracle(name, x, weight=1, bias=0, eps=None):
    x = x.astype(np.longdouble)
    x = x - x.mean(-1, keepdims=True) if name == "layer_norm" else x
    eps = {"layer_norm": 1e-5, "rms_norm": 1e-6}[name] if eps is None else eps
    return (x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight + bias).astype(np.float64)


def oracle_gradients(name, x, weight, g):
    """Of x and the weight, from each row's whole Jacobian."""
    width, eps = x.shape[-1], {"layer_norm": 1e-5, "rms_norm": 1e-6}[name]
    centring = np.eye(width) - (name == "layer_norm") / width
    of_x = []
    for row, upstream in zip(x @ centring, g * weight, strict=True):
        root = np.sqrt(row @ row / width + eps)
        of_x.append(upstream @ (centring / root - np.outer(row, row) / (width * root**3)))
    return np.array(of_x), (g * oracle(name, x)).sum(0)


def assert_close(actual, expected, dtype):
    # A half type is rounded once, after the arithmetic.
    rounding, working = EPSILON[dtype] / 2, min(EPSILON[dtype], EPSILON["float32"])
    scale = np.abs(expected).max(initial=1)
    np.testing.assert_allclose(host(actual), expected, rtol=rounding, atol=16 * working * scale)


def test_every_dtype_and_width(device):
    for name, dtype, width in cases(device, 2, NORMS, FLOATS, (1, 5, 64, 100, 384, 2100)):
        if dtype == "float64" and not has_float64(device):
            continue
        x, parameters = normal(23, width, dtype=dtype), normal(2, width, dtype=dtype)
        parameters = parameters[: 1 + (name == "layer_norm")]
        r = sr.Ragged.from_lengths(tensor(x, device, dtype), [20, 0, 3])
        y = getattr(sr, name)(r, *(tensor(each, device, dtype) for each in parameters))
        assert y.dtype == r.dtype and y.lengths.tolist() == [20, 0, 3]
        assert_close(y, oracle(name, x, *parameters), dtype)


@pytest.mark.parametrize("mean", [1e3, -1e7])
def test_a_large_mean_costs_no_accuracy(device, mean):
    x = normal(9, 100, mean=mean)
    assert_close(sr.layer_norm(tensor(x, device, "float32")), oracle("layer_norm", x), "float32")


def test_special_rows(device):
    rows = np.array([[1e17] * 3, [0.1] * 3, [0] * 3, [1, NAN, 2], [1, INF, 2], [1e30, 0, -1e30]])
    x = tensor(rows, device, "float32")
    np.testing.assert_array_equal(host(sr.layer_norm(x)), [[0] * 3] * 3 + [[NAN] * 3] * 3)
    np.testing.assert_array_equal(host(sr.rms_norm(x))[2:], [[0] * 3] + [[NAN] * 3] * 3)


def test_the_result_has_the_dtype_of_x():
    x, weight = normal(4, 8, dtype="float16", mean=300), normal(8)  # Its squares overflow float16.
    for name in NORMS:
        y = getattr(sr, name)(tensor(x, "cpu", "float16"), weight)
        assert y.dtype == sr.float16
        assert_close(y, oracle(name, x, weight), "float16")
    y = sr.layer_norm(sr.asarray([1, 3]), [0.5, 2.0], bias=[1, 1], eps=0)
    assert y.dtype == sr.float32 and y.tolist() == [0.5, 3]


@pytest.mark.parametrize("shape", [(0, 4), (4, 0), (7,), (2, 3, 70)], ids=str)
def test_other_shapes_and_strides(shape):
    x = normal(*shape)
    y = sr.rms_norm(view(x, "transposed", "cpu", "float32"), eps=0.5)
    assert_close(y, oracle("rms_norm", x, eps=0.5) if x.size else x, "float32")


@pytest.mark.parametrize("name", NORMS)
def test_a_residual_joins_the_one_kernel_and_eps_builds_no_recipe(name):
    x, skip, (bias, weight) = normal(6, 96), normal(6, 96, mean=1), normal(2, 96)
    given = [tensor(each, "cpu", "float32") for each in (x, skip, bias, weight)]
    layer = sr.fuse(lambda x, skip, b, w, eps: -getattr(sr, name)(x + b + skip, w, eps=eps))
    for eps in (1e-12, 0.5, 0.0):
        assert_close(layer(*given, eps), -oracle(name, x + bias + skip, weight, eps=eps), "float32")
    assert layer.cache_info().misses == 1
    halves = [sr.astype(each, sr.bfloat16) for each in given]
    assert [len(layer.explain(*each, 0.1).kernels) for each in (given, halves)] == [1, 1]


def test_gradients_far_from_zero_and_in_half_types(device):
    for name, dtype, wrap in cases(device, 1, NORMS, ["float32", "bfloat16"], [None, sr.fuse]):
        x, (weight,) = normal(11, 70, dtype=dtype, mean=100), normal(1, 70, dtype=dtype)
        g = normal(12, 70, dtype=dtype)[1:]

        def pull(x, weight, g, name=name):
            return sr.vjp(getattr(sr, name), x, weight)[1](g)

        given = [tensor(each, device, dtype) for each in (x, weight, g)]
        pulled = (wrap(pull) if wrap else pull)(*given)
        for actual, expected in zip(pulled, oracle_gradients(name, x, weight, g), strict=True):
            assert actual.dtype == given[0].dtype
            assert_close(actual, expected, dtype)


def test_a_row_that_is_left_out_passes_no_nan_to_the_gradients():
    def loss(x, weight):
        return sr.sum(sr.layer_norm(x, weight)[0])

    x = sr.asarray([[1.0, 2.0, 4.0], [NAN, 0.0, 1.0]])
    of_x, of_weight = sr.grad(loss, (0, 1))(x, sr.ones(3))
    assert of_x[1].tolist() == [0, 0, 0]
    assert_close(of_weight, oracle("layer_norm", host(x[0])), "float32")


@pytest.mark.parametrize("wrap", [lambda f: f, sr.fuse], ids=["eager", "fused"])
def test_bad_arguments_are_named(wrap):
    x, norm = sr.ones((2, 3)), wrap(sr.layer_norm)
    norm(x, sr.ones(3))
    for arguments, options, words in [
        ((x, sr.ones(4)), {}, r"weight must have shape \(3,\).*\(2, 3\), got \(4,\)"),
        ((x, sr.ones(1)), {}, r"weight must have shape \(3,\)"),
        ((x, None, x), {}, r"bias must have shape \(3,\).*got \(2, 3\)"),
        ((sr.ragged([[1.0], []]),), {}, "last axis must be dense.*ragged"),
        ((sr.ones(()),), {}, "needs an axis"),
        ((x,), {"eps": -1.0}, "eps must be finite and at least 0, got -1"),
        ((x,), {"eps": NAN}, "eps must be"),
    ]:
        with pytest.raises(ValueError, match=f"layer_norm: .*{words}"):
            norm(*arguments, **options)
    with pytest.raises(TypeError, match="layer_norm: expected a number for eps, got NoneType"):
        sr.layer_norm(x, eps=None)
