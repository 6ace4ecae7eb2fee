"""Batches with several ragged axes inside bridged functions."""

import pytest

import serrate as sr

torch = pytest.importorskip("torch")
from serrate.torch import function  # noqa: E402

close = torch.testing.assert_close
ROUTES = {
    "eager": lambda f: f,
    "compiled": lambda f: torch.compile(f, backend="aot_eager", fullgraph=True, dynamic=True),
}


@pytest.fixture(params=ROUTES)
def route(request):
    torch.manual_seed(0)
    torch.compiler.reset()
    return ROUTES[request.param]


def nested(x, inner, outer):
    return sr.Ragged(sr.Ragged(x, inner), outer)


def test_two_levels_of_pooling(route):
    @function
    def pool(x, inner, outer):
        r = nested(x, inner, outer)
        sentences = sr.sum(sr.attention(r, r, r), axis=2)
        return sr.sum(sr.tanh(sentences), axis=1), sentences

    run = route(lambda *args: pool(*args))
    for inner, outer in [([2, 0, 1, 3], [3, 0, 1]), ([1, 4, 2, 2, 0], [2, 3])]:
        x = torch.randn(sum(inner), 6, requires_grad=True)
        documents, sentences = run(x, torch.tensor(inner), torch.tensor(outer))
        rows = torch.stack([((s @ s.T / 6**0.5).softmax(1) @ s).sum(0) for s in x.split(inner)])
        expected = torch.stack([each.tanh().sum(0) for each in rows.split(outer)])
        close(documents, expected)
        close(sentences.values(), rows)
        assert sentences.offsets().diff().tolist() == outer
        close(*(torch.autograd.grad(y.square().sum(), x) for y in (documents, expected)))


def test_a_nested_batch_is_passed_or_closed_over(route):
    ids = sr.ragged([[[0, 2], []], [[2]]], ragged_axes=2)
    closes = function(lambda table: sr.sum(table[ids], axis=(1, 2)))
    takes = function(lambda table, ids: sr.sum(table[ids], axis=(1, 2)))
    table = torch.tensor([1.0, 2.0, 4.0], requires_grad=True)
    y = route(lambda table: closes(table) + takes(table, ids))(table)
    assert y.tolist() == [10, 8]
    assert torch.autograd.grad(y.sum(), table)[0].tolist() == [2, 0, 4]


def test_a_jagged_tensor_becomes_the_inner_level(route):
    x = torch.tensor([1.0, 2.0, 4.0], requires_grad=True)
    jagged = torch.nested.nested_tensor_from_jagged(x, torch.tensor([0, 2, 2, 3]))
    squares = function(lambda r, outer: sr.square(sr.Ragged(r, outer)).values)
    y = route(lambda *args: (squares(*args) + args[0]).values())(jagged, torch.tensor([2, 1]))
    assert y.tolist() == [2, 6, 20]
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [3, 5, 9]


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_nested_result_is_refused(route, requires_grad):
    f = function(lambda *args: {"r": 2 * nested(*args)})
    args = torch.ones(3, requires_grad=requires_grad), torch.tensor([2, 1]), torch.tensor([2])
    with pytest.raises(Exception, match=r"2 ragged axes, .* Return its \.flat_values"):
        route(lambda *args: f(*args))(*args)
    assert function(lambda *args: nested(*args).flat_values)(*args).tolist() == [1, 1, 1]
