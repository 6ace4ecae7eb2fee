"""Modules, their shape notation, and graphs."""

import pickle
import re

import numpy as np
import pytest
from support import assert_near, draw, tensor

import serrate as sr

TRANSFORMS = {
    "eager": sr.grad,
    "grad of fuse": lambda f: sr.grad(sr.fuse(f)),
    "fuse of grad": lambda f: sr.fuse(sr.grad(f)),
    "pipeline": lambda f: sr.grad(sr.pipeline(f)),
}


class Linear(sr.Module, where="X[~ i] -> X[~ width]"):
    weight: sr.Tensor
    width: int = 2

    def impl(self, x):
        return x @ self.weight


class Stack(sr.Module):
    layers: list

    def forward(self, x):
        return sr.Spec((*x.shape[:-1], self.layers[-1].width), x.dtype)

    def impl(self, x):
        for layer in self.layers:
            x = sr.tanh(layer(x))
        return x


class Scale(sr.Module, where="X[~] -> X[~]"):
    by: float

    def impl(self, x):
        return x * self.by

    def simplify(self, x):
        before = sr.producer(x)
        if before is None or before.op != "Scale":
            return None
        by = self.by * before.attrs["by"]
        return before.inputs[0] if by == 1 else Scale(by)(before.inputs[0])


def identity(where):
    class Identity(sr.Module, where=where):
        def impl(self, x, *others):
            return x

    return Identity()


def ops(graph):
    return [node.op for node in graph.nodes]


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_modules_hold_parameters(device, transform):
    weights, x = [draw((3, 2)), draw((2, 2))], draw((5, 3))
    model = Stack([Linear(tensor(each, device)) for each in weights])
    r = sr.Ragged.from_lengths(tensor(x, device), [2, 0, 3])
    gradient = TRANSFORMS[transform](lambda model, r: sr.sum(model(r)))(model, r)
    hidden = np.tanh(x.astype(float) @ weights[0])
    last = 1 - np.tanh(hidden @ weights[1]) ** 2
    assert (type(gradient), gradient.layers[0].width) == (Stack, 2)
    assert_near(gradient.layers[1].weight, hidden.T @ last)
    assert_near(gradient.layers[0].weight, x.T @ (last @ weights[1].T * (1 - hidden**2)))


def test_a_fused_module_sees_new_parameters_without_tracing_again():
    layer = Linear(sr.eye(2))
    fused = sr.fuse(layer)
    assert fused(sr.ones(2)).tolist() == [1, 1]
    layer.weight = layer.weight * 3
    assert (fused(sr.ones(2)).tolist(), fused.cache_info().misses) == ([3, 3], 1)


BUILT_INS = """sum mean max min argmax argmin matmul
    sinh cosh tanh cos tan log2 exp2 truncate ceiling floor triu tril"""


@pytest.mark.parametrize("name", BUILT_INS.split())
def test_built_ins_work_inside_modules(device, name):
    def op(library, x):
        spelling = (
            {"truncate": "trunc", "ceiling": "ceil"}.get(name, name) if library is np else name
        )
        return getattr(library, spelling)(*[x] * (2 if name == "matmul" else 1))

    values = np.random.default_rng(0).uniform(0.2, 1.4, (3, 3))
    expected = op(np, values)

    class Wrapped(sr.Module):
        def forward(self, x):
            return sr.Spec(expected.shape, sr.int64 if "arg" in name else x.dtype)

        def impl(self, x):
            return op(sr, x)

    x = tensor(values, device)
    np.testing.assert_allclose(sr.fuse(Wrapped())(x).numpy(), expected, rtol=1e-12)
    nudges = 1e-6 * np.eye(9).reshape(9, 3, 3)
    slopes = [np.sum(op(np, values + d) - op(np, values - d)) / 2e-6 for d in nudges]
    gradient = sr.grad(lambda x: sr.sum(Wrapped()(x) * 1.0))(x)
    np.testing.assert_allclose(gradient.numpy().ravel(), slopes, atol=1e-6)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_backward_replaces_the_gradient_of_impl(transform):
    class Split(sr.Module, where="X[~] Y[~] -> X[~] X[~] X[~]"):
        def impl(self, x, y):
            return sr.floor(x), x * y, x

        def backward(self, grad, x, y):
            return grad[0] * x + grad[1] + grad[2], None

    def loss(x):
        first, second, _ = Split()(x, x)
        return sr.sum(first * 2 + second * 10)

    gradient = TRANSFORMS[transform](loss)
    assert gradient(sr.asarray([1.5, -2.0])).tolist() == [13, 6]
    assert sr.grad(lambda x: sr.sum(gradient(x)))(sr.ones(2)).tolist() == [2, 2]


def test_a_wrong_backward_is_explained():
    class Wrong(sr.Module, where="X[~] -> X[~]"):
        gives: object

        def impl(self, x):
            return x

        def backward(self, grad, x):
            return self.gives(grad)

    for gives, error, words in [
        (lambda g: g, TypeError, "must return a tuple .* 1 inputs, got a Tensor"),
        (lambda g: (g[0],), ValueError, r"has shape \(2,\), but backward gives it \(\)"),
        (sr.ones(2), TypeError, "cannot have parameters.*Pass them as inputs"),
    ]:
        with pytest.raises(error, match=f"Wrong: .*{words}"):
            sr.grad(lambda x, gives=gives: sr.sum(Wrong(gives)(x)))(sr.ones(2))


def test_a_module_is_one_node_until_it_is_lowered():
    calls = []

    class Outer(sr.Module, where="X[b * d] -> X[b d]"):
        inner: sr.Module
        note: str = "kept"

        def impl(self, r):
            calls.append(1)
            return sr.sum(self.inner(r), axis=1)

    module, r = Outer(Stack([Linear(sr.eye(2))])), sr.ragged([[[1.0, 2.0]], []])
    graph = sr.trace(lambda module, r: sr.exp(module(r)), module, r)
    assert (ops(graph), graph.nodes[0].attrs, calls) == (["Outer", "exp"], {"note": "kept"}, [])
    assert graph.nodes[0].inputs[0].shape == (2, None, 2)
    assert sr.producer(graph.nodes[1].inputs[0]).op == "Outer"
    lowered = graph.lower()
    assert ops(lowered) == ops(lowered.lower()) == ["matmul", "tanh", "sum", "exp"]
    assert lowered.nodes[2].attrs == {"axis": (1,), "keepdims": False}
    assert sr.producer(r) is None


def test_nodes_show_the_settings_of_their_ops():
    def attrs(function, x):
        return [node.attrs for node in sr.trace(function, x).nodes]

    x = sr.ones((2, 3))
    assert attrs(lambda x: sr.permute_dims(x, (-1, 0)), x) == [{"axes": (1, 0)}]
    assert attrs(lambda x: sr.reshape(x, (-1, 2)), x) == [{"shape": (-1, 2)}]
    assert attrs(lambda x: sr.flip(x, axis=1), sr.ragged([[1.0, 2.0], []])) == [{"axis": (1,)}]


def test_simplify_cancels_and_merges():
    x = sr.ones(2)
    merged = sr.trace(lambda x: Scale(2.0)(Scale(3.0)(x)), x)
    assert [(node.op, node.attrs) for node in merged.nodes] == [("Scale", {"by": 6.0})]
    cancelled = sr.fuse(lambda x: Scale(0.5)(Scale(2.0)(x)) + 1)
    assert ops(sr.trace(cancelled, x)) == cancelled.explain(x).kernels[0].ops == ["add"]
    assert sr.grad(lambda x: sr.sum(cancelled(x)))(x).tolist() == [1, 1]


def test_endless_modules_name_their_cycle_and_ending_ones_run():
    class Ping(sr.Module, where="X[~] -> X[~]"):
        left: int

        def impl(self, x):
            return Pong(self.left - 1)(x + 1) if self.left else x

    class Pong(Ping):
        def impl(self, x):
            return Ping(self.left)(x)

    x = sr.zeros(())
    assert Ping(20)(x).item() == 20
    for run in (Ping(-1), sr.fuse(Ping(-1)), lambda x: sr.trace(Ping(-1), x).lower()):
        with pytest.raises(RecursionError, match=r"Ping -> Pong -> Ping|Pong -> Ping -> Pong"):
            run(x)


@pytest.mark.parametrize(
    ("where", "index"),
    [
        ("A[i -> A[i]", 4),
        ("A[i] A[i]", 9),
        ("A[i] ->", 7),
        ("A(i) -> A[i]", 1),
        ("A[i ~] -> A[i]", 4),
        ("A[* i] -> A[i]", 2),
        ("A[i] -> A[k]", 10),
        ("A[i] -> A[i] -> A[i]", 13),
        ("A[i i *] -> A[i]", 6),
        ("A[2i] -> A[i]", 2),
        (f"A[{'9' * 19}] -> A[]", 2),
        (f"A[{'i ' * 33}] -> A[]", 66),
    ],
)
def test_a_malformed_where_points_at_the_fault(where, index):
    with pytest.raises(ValueError, match=re.escape(f"\n    {where}\n    {' ' * index}^")):
        identity(where)


@pytest.mark.parametrize("transform", [lambda f: f, sr.fuse])
def test_inputs_must_fit_where_on_every_call(transform):
    pair = transform(identity("A[~ i j] B[~ j] -> A[~ i j]"))
    assert pair(sr.ones((4, 2, 3)), sr.ones((4, 3))).shape == (4, 2, 3)
    for second, words in [
        ((4, 5), r"'j' is 3 in A\[~ i j\], but 5 in B\[~ j\]"),
        ((6, 3), "'~' is 4 in .*, but 6"),
        ((), r"B\[~ j\] does not fit shape \(\)"),
    ]:
        with pytest.raises(ValueError, match=f"Identity: {words}"):
            pair(sr.ones((4, 2, 3)), sr.ones(second))
    with pytest.raises(ValueError, match="that is ragged"):
        transform(identity("A[b n] -> A[b n]"))(sr.ragged([[1.0]]))
    with pytest.raises(ValueError, match="that is not ragged"):
        transform(identity("A[b *] -> A[b *]"))(sr.ones((2, 2)))


@pytest.mark.parametrize("size", [-1, 2**70, 2.0, None, "3", sr.ones(1)], ids=repr)
def test_a_field_that_gives_a_size_must_hold_one(size):
    class Fill(sr.Module, where="A[] -> A[2 n]"):
        n: int

        def impl(self, x):
            return sr.broadcast_to(x, (2, 3))

    assert Fill(3)(1.0).shape == (2, 3)
    with pytest.raises(ValueError, match=r"Fill: the field 'n' in A\[2 n\] must be a size"):
        Fill(size)(1.0)


@pytest.mark.parametrize("shape", [(None,), (2, 2, None), (-2,), (1,) * 33, ("2",)])
def test_a_declared_shape_must_be_that_of_some_array(shape):
    class Odd(sr.Module):
        def forward(self, x):
            return sr.Spec(shape, x.dtype)

        def impl(self, x):
            return x

    with pytest.raises(ValueError, match="Odd: it declares the shape"):
        sr.trace(Odd(), sr.ones(2))


def test_checking_shapes_ties_a_trace_to_no_size():
    fused = sr.fuse(identity("A[b * d] B[b d] -> A[b * d]"))
    for count in (2, 5):
        fused(sr.ragged([[[1.0, 2.0]]] * count), sr.ones((count, 2)))
    assert fused.cache_info().misses == 1


def test_impl_must_give_what_is_declared():
    with pytest.raises(TypeError, match="Bare: a Module declares its result"):

        class Bare(sr.Module):
            def impl(self, x):
                return x

    for where, words in [
        (
            "A[i] B[] -> A[]",
            r"declares float32 of shape \(\), but impl gives float32 of shape \(2,\)",
        ),
        ("A[i] B[] -> B[i]", "declares int64 .* but impl gives float32"),
        ("A[i] B[] -> A[i] A[i]", "declares a tuple of 2, but impl gives one result"),
    ]:
        with pytest.raises(ValueError, match=words):
            identity(where)(sr.ones(2), 3)


def test_a_module_pickles():
    copy = pickle.loads(pickle.dumps(Stack([Linear(sr.eye(2))])))
    assert copy.layers[0](sr.ones(2)).tolist() == [1, 1]
    with pytest.raises(ValueError, match="Upgrade"):
        copy.__setstate__({"version": 2})


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_what_a_constructor_sets_counts_as_a_field(transform):
    class Scale(sr.Module, where="X[~] -> X[~]"):
        width: int

        def __post_init__(self):
            self.weight, self.gain = sr.ones(self.width), 3.0

        def impl(self, x):
            return x * self.weight * self.gain

    pulled = transform(lambda scale: sr.sum(scale(sr.ones(2))))(Scale(2))
    assert (pulled.weight.tolist(), pulled.gain) == ([3.0, 3.0], 3.0)


def test_simplify_does_not_reach_past_the_argument_of_grad():
    class Flip(sr.Module, where="X[~] -> X[~]"):
        def impl(self, x):
            return -x

        def simplify(self, x):
            before = sr.producer(x)
            return before.inputs[0] if before and before.op == "Flip" else None

    slope = sr.fuse(lambda x: sr.grad(Flip())(Flip()(x)))
    assert slope(sr.asarray(2.0)).item() == -1.0


class Pulls(sr.Module, where="X[~] -> X[~]"):
    pull: object

    def impl(self, x):
        return sr.exp(x)

    def backward(self, grad, x):
        return (self.pull(x),)


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_backward_must_keep_the_lengths(transform):
    regrouped = Pulls(lambda x: sr.Ragged.from_lengths(x.values, [1, 2]))
    with pytest.raises(ValueError, match="lengths"):
        transform(lambda x: sr.sum(regrouped(x)))(sr.ragged([[1.0, 2.0], [3.0]]))


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_a_gradient_shares_no_memory_with_the_argument(transform):
    x = sr.ones(2)
    transform(lambda x: sr.sum(Pulls(lambda x: x)(x)))(x)[0] = 5.0
    assert x.tolist() == [1.0, 1.0]


def test_backward_leaves_no_mark_on_a_lowered_graph():
    class Outer(sr.Module, where="X[~] -> X[~]"):
        def impl(self, x):
            return Pulls(sr.exp)(x)

    graph = sr.trace(lambda x: Outer()(Pulls(sr.exp)(x)), sr.ones(2))
    assert [node.op for node in graph.lower().nodes] == ["exp", "exp"]


def test_a_fixed_size_is_checked_on_every_fused_call():
    class Point(sr.Module, where="X[3] -> X[3]"):
        def impl(self, x):
            return -x

    fused = sr.fuse(Point())
    assert fused(sr.ones(3)).tolist() == [-1.0] * 3
    with pytest.raises(ValueError, match="meets the size 2"):
        fused(sr.ones(2))
