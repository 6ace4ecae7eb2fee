"""tree_map."""

import collections
import operator
import re
import types

import numpy as np
import pytest

import serrate as sr

Pair = collections.namedtuple("Pair", "left right")


class Scale(sr.Module, where="X[~] -> X[~]"):
    weight: sr.Tensor
    power: float

    def impl(self, x):
        return x * self.weight**self.power


def one():
    return sr.ones(1)


def test_it_keeps_containers_and_what_is_not_an_array():
    r = sr.ragged([[1.0], [2.0, 3.0]])
    tree = collections.OrderedDict(
        pair=Pair(np.ones(1), [r, "name", None]), scale=Scale(one(), 2.0), rest=(r.segments, 0.5)
    )
    doubled = sr.tree_map(operator.add, tree, collections.OrderedDict(reversed(tree.items())))
    assert type(doubled) is collections.OrderedDict and list(doubled) == list(tree)
    assert doubled["pair"].left.tolist() == [2] and doubled["pair"].right[1:] == ["name", None]
    assert doubled["pair"].right[0].tolist() == [[2], [4, 6]]
    assert doubled["rest"][0] is tree["rest"][0] and doubled["rest"][1] == 0.5
    assert doubled["scale"](one()).tolist() == [4] and tree["scale"](one()).tolist() == [1]


def test_it_takes_what_grad_gives():
    params = {"scale": Scale(one() * 3, 2.0), "ids": sr.arange(2), "shift": 1.0, "steps": 7}
    gradients = sr.grad(lambda p: sr.sum(p["scale"](one()) + p["shift"] * 4))(params)
    new = sr.tree_map(lambda p, g: p - g, params, gradients)
    assert new["scale"].weight.tolist() == [-3] and new["scale"].power == 2
    assert new["ids"] is params["ids"] and new["shift"].item() == -3 and new["steps"] == 7


def test_another_tree_may_give_a_number_for_each_array():
    assert sr.tree_map(operator.mul, [one(), one()], [2, 0.5])[1].tolist() == [0.5]


def test_a_fused_optimizer_builds_one_recipe(device):
    @sr.fuse
    def step(model, rate):
        gradients = sr.grad(lambda m: sr.sum((m(sr.ones_like(m.weight)) - 3) ** 2))(model)
        return sr.tree_map(lambda p, g: p - rate * g, model, gradients)

    model, expected = Scale(sr.ones(1, device=device), 1.0), 1
    for rate in (0.1, 0.2, 0.3, 0.3, 0.3):
        model, expected = step(model, rate), expected - rate * 2 * (expected - 3)
    assert model.weight.item() == pytest.approx(expected) and step.cache_info().misses == 1


@pytest.mark.parametrize(
    ("tree", "other", "words"),
    [
        ({"a": [one()]}, {"a": (one(),)}, "tree['a'] is of type list in the first and of type tu"),
        ({"a": one()}, {"b": one()}, "tree['a'] is present in the first and missing in tree 3"),
        ([one()], [one(), one()], "tree[1] is missing in the first and present in tree 3"),
        (Pair(1, one()), Pair(1, [one()]), "tree.right is of type Tensor in the first and of"),
        (
            [Scale(one(), 1)],
            [Scale(None, 1)],
            "tree[0].weight is of type Tensor in the first and N",
        ),
        (["name"], [one()], "tree[0] is of type str in the first and of type Tensor"),
    ],
)
def test_a_mismatch_is_named_by_its_path(tree, other, words):
    with pytest.raises(ValueError, match=f"tree_map: .*{re.escape(words)}"):
        sr.tree_map(lambda x, *_: x, tree, tree, other)


def test_arrays_that_it_cannot_reach_are_refused():
    with pytest.raises(TypeError, match=r"tree\[0\] holds arrays in a SimpleNamespace"):
        sr.tree_map(sr.exp, [types.SimpleNamespace(weight=one())])
    with pytest.raises(TypeError, match="expected a function first, got a list"):
        sr.tree_map([one()], sr.exp)
