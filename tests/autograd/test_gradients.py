"""grad, vjp and their composition with fuse."""

import collections
import dataclasses

import numpy as np
import pytest
from support import assert_near, assert_same, batch, draw, output_of, tensor

import serrate as sr
from serrate import steps

ORDERS = {
    "grad of fuse": lambda fused: (sr.grad(fused), fused),
    "fuse of grad": lambda fused: (outer := sr.fuse(sr.grad(fused)), outer),
}


def test_gradients_have_their_arguments_structure(device):
    @dataclasses.dataclass
    class Record:
        weight: sr.Tensor
        gain: float

    x = tensor([1, 2], device, "float32")
    given = {
        "a": [x, x.astype(sr.float16)],
        "n": x.astype(sr.int32),
        "r": Record(x, 3.0),
        "f": 2.0,
        "i": 1,
    }

    def loss(p):
        return sr.sum(p["a"][1] * p["n"] + p["r"].weight * p["r"].gain * p["f"])

    value, g = sr.value_and_grad(loss)(given)
    assert (value.item(), g["n"], g["i"], g["f"].item()) == (23, None, None, 9)
    assert [(each.dtype, each.tolist()) for each in g["a"]] == [
        (sr.float32, [0, 0]),
        (sr.float16, [1, 2]),
    ]
    assert (g["r"].weight.tolist(), g["r"].gain) == ([6, 6], 3.0)


def test_argnums_aux_and_keywords():
    def f(a, b, *, scale):
        return sr.sum(a * b) * scale, {"a": a + 1}

    a, b = sr.asarray([1.0, 2.0]), np.float32([3, 4])
    (db, da), aux = sr.grad(f, argnums=(-1, 0), has_aux=True)(a, b, scale=2)
    assert (da.tolist(), db.tolist(), aux["a"].tolist()) == ([6, 8], [2, 4], [2, 3])
    (value, _), _ = sr.value_and_grad(f, has_aux=True)(a, b, scale=1)
    assert value.item() == 11


def test_a_pullback_takes_the_result_s_structure_again_and_again():
    x = sr.asarray([1.0, 2.0])
    out, pullback = sr.vjp(lambda x, y: {"p": x * y, "rest": (sr.argmax(x), x)}, x, x)
    assert out["p"].tolist() == [1, 4]
    for _ in range(2):
        dx, dy = pullback({"rest": (None, x), "p": sr.ones(2)})
        assert (dx.tolist(), dy.tolist()) == ([2, 4], [1, 2])
    with pytest.raises(ValueError, match=r"has shape \(2,\), but its gradient \(3,\)"):
        pullback({"p": sr.ones(3), "rest": None})
    with pytest.raises(ValueError, match="the result is a dict of 2"):
        pullback(sr.ones(2))
    _, pullback = sr.vjp(sr.exp, sr.ragged([[1.0], []]))
    with pytest.raises(ValueError, match="lengths differ"):
        pullback(sr.ragged([[], [1.0]]))


@pytest.mark.parametrize("transform", [lambda f: f, sr.fuse])
def test_no_two_gradients_share_memory(transform):
    both = transform(sr.grad(lambda a, b: sr.sum(a + b), argnums=(0, 1)))
    da, db = both(sr.ones(2), sr.ones(2))
    da *= 5
    assert db.tolist() == [1, 1]


def test_nested_gradients_keep_their_variables_apart():
    x = sr.asarray(3.0)
    assert sr.grad(lambda x: x * sr.grad(lambda y: x + y)(x))(x).item() == 1
    assert sr.grad(lambda y: x * y)(x).item() == 3
    assert sr.grad(sr.grad(sr.grad(lambda x: x**4 if x > 0 else x)))(x).item() == 72
    assert sr.grad(lambda x: x * sr.stop_gradient({"x": x})["x"])(x).item() == 3


@pytest.mark.parametrize("order", ORDERS)
def test_new_lengths_neither_retrace_nor_compile(device, order):
    counters = []

    def loss(weights, r):
        scores = sr.softmax(r @ weights["query"], axis=1)
        return sr.sum(sr.square(sr.sum(scores[..., None] * (r + weights["bias"]), axis=1)))

    weights = {"query": tensor(draw(4), device), "bias": tensor(draw(4, seed=1), device)}
    gradient, fused = ORDERS[order](sr.fuse(loss))
    batches = [batch(lengths, device, (4,))[0] for lengths in ([3, 0, 5], [1], [40, 2100, 1, 0])]
    results = []
    for r in batches:
        results.append(gradient(weights, r))
        counters.append(sr.stats(device).compilations)
    assert (fused.cache_info().misses, len(set(counters))) == (1, 1)
    for r, result in zip(batches, results, strict=True):
        for name, expected in sr.grad(loss)(weights, r).items():
            assert_near(result[name], expected.numpy(), name)


def test_the_backward_pass_fuses():
    def there_and_back(f, r):
        y, pullback = sr.vjp(f, r)
        return pullback(y)

    r, _ = batch([3, 0, 5], sr.cpu(), (4,))
    spread = sr.pipeline(
        ("x", steps.mean, "m"), (("x", "m"), steps.residuals), steps.square, steps.sum
    )
    for f in (spread, sr.fuse(lambda r: sr.softmax(r, axis=1))):
        y, pullback = sr.vjp(f, r)
        before = sr.stats(sr.cpu()).launches
        pullback(y)
        assert sr.stats(sr.cpu()).launches - before == 1
        assert len(sr.fuse(there_and_back).explain(f, r).kernels) == 1


def test_a_size_of_one_by_chance_does_not_stick():
    gradient = sr.fuse(sr.grad(lambda w, r: sr.sum(w * r.values)))
    for lengths in ([1], [2, 3], [1]):
        r, _ = batch(lengths, sr.cpu(), (2,))
        assert_near(gradient(sr.ones((1, 2)), r), r.values.numpy().sum(0, keepdims=True))


@pytest.mark.parametrize("order", ORDERS)
def test_a_size_of_one_that_depends_on_data_is_summed_over(device, order):
    r = sr.ragged([[[1.0, 2.0]], [[3.0, 4.0], [5.0, 6.0]]], device=device)
    by_segment, _ = ORDERS[order](sr.fuse(lambda r: sr.sum(r[0] * r)))
    assert by_segment(r).tolist() == [[[10, 14]], [[1, 2], [1, 2]]]
    by_column, _ = ORDERS[order](sr.fuse(lambda r, keep: sr.sum(r[:, :, keep] * r)))
    keep = tensor([False, True], device)
    assert by_column(r, keep).tolist() == [[[2, 5]], [[4, 11], [6, 17]]]


@pytest.mark.parametrize("order", ORDERS)
def test_a_batch_of_one_meets_one_whose_size_depends_on_data(device, order):
    gradient, _ = ORDERS[order](sr.fuse(lambda one, r, keep: sr.sum(r[keep] * one)))
    one, r = (sr.ragged(each, device=device) for each in ([[1.0, 1.0]], [[1.0], [2.0, 3.0]]))
    assert gradient(one, r, tensor([False, True], device)).tolist() == [[2, 3]]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(("extreme", "row"), [(sr.max, 0), (sr.min, 1)])
def test_the_extreme_of_stored_halves_keeps_its_gradient(device, order, dtype, extreme, row):
    def loss(x):
        return sr.sum(extreme(x / sr.sum(x, axis=1, keepdims=True), axis=0)[0])

    gradient, _ = ORDERS[order](sr.fuse(loss))
    found = gradient(tensor([[1, 2], [1, 6]], device, dtype))
    assert_near(found, np.array([[2 / 9, -1 / 9], [6 / 49, -1 / 49]]) * np.eye(2)[row][:, None])


def test_a_fused_function_is_differentiated_as_it_was_traced():
    def loss(w, x):
        for scale in (2.0, 5.0):
            x = sr.fuse(lambda x: x * w * scale)(x)  # noqa: B023
        return sr.sum(sr.fuse(lambda x: x)(x))

    dw, dx = sr.grad(loss, (0, 1))(sr.asarray(3.0), sr.ones(2))
    assert (dw.item(), dx.tolist()) == (120, [90, 90])


def test_item_assignment_raises():
    x = sr.ones(2)
    for write in (lambda x: x.__setitem__(0, 1.0), lambda x: sr.ones(2).__setitem__(..., x)):
        with pytest.raises(sr.TraceError, match="where"):
            sr.grad(write)(x)
    x += 1
    assert x.tolist() == [2, 2]


@pytest.mark.parametrize("transform", [lambda f: f, sr.fuse])
@pytest.mark.parametrize("written", ["argument", "captured"])
def test_a_write_to_a_saved_tensor_raises(device, transform, written):
    arrays = {name: tensor([1, 2], device, "float32") for name in ("argument", "captured")}
    _, pullback = sr.vjp(transform(lambda x: x * x * arrays["captured"]), arrays["argument"])
    assert_same(pullback(sr.ones(2, device=device))[0], [2, 8])
    arrays[written][1:][0] = 7
    with pytest.raises(RuntimeError, match=r"shape \(2,\) that .* saved .* was written"):
        pullback(sr.ones(2, device=device))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: sr.grad(sr.exp)(sr.ones(2)), ValueError, r"scalar.*got shape \(2,\)"),
        (lambda: sr.grad(sr.argmax)(sr.ones(2)), TypeError, "float Tensor, got int64"),
        (lambda: sr.grad(lambda x: 1.0)(sr.ones(2)), TypeError, "float Tensor, got float"),
        (lambda: sr.grad(lambda x: (x, x))(1.0), TypeError, "pass has_aux=True"),
        (lambda: sr.grad(sr.sum, has_aux=True)(1.0), TypeError, r"must return \(loss, aux\)"),
        (lambda: sr.grad(sr.sum)(sr.arange(3)), TypeError, "argument 0 is int64"),
        (lambda: sr.grad(sr.sum)(3), TypeError, "argument 0 is int"),
        (lambda: sr.grad(sr.sum, 1)(1.0), ValueError, r"got \(1,\) in a call with 1"),
    ],
)
def test_misuse_is_explained_and_leaves_no_tape_running(call, error, words):
    with pytest.raises(error, match=words):
        call()
    assert sr.grad(sr.square)(3.0).item() == 6


def test_a_long_chain_is_differentiated_and_freed_without_recursion():
    script = """
        def chain(x):
            for _ in range(200_000):
                x = x + 1.0
            return x

        print(sr.grad(chain)(sr.asarray(2.0)).item(), sr.stats("cpu").bytes_in_use)
    """
    assert output_of(script) == "1.0 0"


def test_numbers_in_named_tuples_and_ordered_dicts():
    pair = collections.namedtuple("pair", "a n")
    by_pair = sr.grad(lambda p: p.a * p.n)(pair(2.0, 3))
    by_dict = sr.grad(lambda p: p["a"] * p["n"])(collections.OrderedDict(a=2.0, n=3))
    assert (by_pair.a.item(), by_pair.n) == (by_dict["a"].item(), by_dict["n"]) == (3.0, None)


def test_a_list_for_a_pullback_keeps_its_digits():
    _, pullback = sr.vjp(sr.negative, sr.ones(1, dtype=sr.float64))
    assert pullback([0.1])[0].tolist() == [-0.1]


def test_a_fused_pullback_checks_its_gradient_on_every_call():
    pull = sr.fuse(lambda x, g: sr.vjp(sr.negative, x)[1](g)[0])
    rows = sr.ragged([[1.0, 2.0], [3.0]])
    for x, wrong in [(sr.ones(3), sr.ones(2)), (rows, sr.ragged([[1.0], [2.0, 3.0]]))]:
        assert pull(x, x).tolist() == (-x).tolist()
        with pytest.raises(ValueError, match=r"shape|lengths"):
            pull(x, wrong)


@pytest.mark.parametrize("transform", [lambda f: f, sr.fuse], ids=["eager", "fused"])
def test_std_of_equal_values_has_no_gradient_though_their_mean_rounds(device, transform):
    rows = sr.ragged([[0.1] * 7, [0.7] * 3, [1e6 + 0.1] * 11], device=device)
    pulled = transform(sr.grad(lambda r: sr.sum(sr.std(r, axis=1))))(rows)
    assert pulled.values.tolist() == [0.0] * 21


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_no_gradient_is_a_view_of_another(order):
    pull, _ = order(sr.fuse(lambda p: sr.sum(sr.square(p[0] + sr.reshape(p[1], (-1,))))))
    flat, column = pull((sr.ones(2), sr.ones((2, 1))))
    flat[...] = 0.0
    assert column.tolist() == [[4.0], [4.0]]
