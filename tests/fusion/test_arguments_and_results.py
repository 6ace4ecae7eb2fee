"""What goes in and out of a fused call: containers, results, and values that it stores."""

import collections
import dataclasses
import pickle
import types

import numpy as np
import pytest

import serrate as sr

WARM = 4  # Calls enough for a pure function to be skipped.


def test_a_stored_value_is_real_afterwards(device):
    model = types.SimpleNamespace(h=sr.zeros(2, device=device), history=[])

    @sr.fuse
    def step(x):
        model.h = model.h + x
        model.history.append(sr.sum(model.h))

    for _ in range(WARM):
        step(sr.ones(2, device=device))
    assert (model.h.tolist(), [each.item() for each in model.history]) == ([4, 4], [2, 4, 6, 8])


def test_a_gradient_flows_through_a_stored_value():
    kept = {}
    store = sr.fuse(lambda x: kept.update(y=x * x))
    assert sr.grad(lambda x: store(x) or kept["y"] * 2)(3.0).item() == 12


FAILURES = [lambda x: x + sr.ones(3), lambda x: x[sr.asarray([7, 0])]]


@pytest.mark.parametrize("fail", FAILURES, ids=["while recording", "while running"])
def test_a_call_that_raises_takes_back_what_it_stored(fail):
    model = types.SimpleNamespace(weights={"w": sr.ones(2)}, history=[])
    total = sr.zeros(2)

    @sr.fuse
    def step(then):
        nonlocal total
        model.history.append(model.weights["w"] + 1)
        model.weights = {"w": then(model.weights["w"] * 2)}
        total = total + model.weights["w"]
        return total, model.weights, model.history[-1]

    step(sr.positive)
    with pytest.raises((ValueError, IndexError)):
        step(fail)
    step.explain(sr.positive)
    step(sr.positive)
    assert (model.weights["w"].tolist(), total.tolist()) == ([4, 4], [6, 6])
    assert [each[0].item() for each in model.history] == [2, 3]


def test_a_value_that_cannot_be_taken_back_is_computed_while_its_inputs_last():
    kept, x = collections.deque(), sr.ones(2)
    with pytest.raises(ZeroDivisionError):
        sr.fuse(lambda x: kept.extend([x + 1, x + 2]) or 1 / 0)(x)
    assert kept[0].tolist() == [2, 2]
    x += 1
    with pytest.raises(sr.TraceError, match="raised"):
        kept[1].tolist()


@pytest.mark.parametrize("wrap", [sr.fuse, sr.grad])
def test_only_the_containers_around_arrays_are_copied(wrap):
    log = []

    def f(state):
        log.append(1)
        return sr.sum(state["x"]) * len(state["log"])

    state = {"x": np.ones(()), "log": log}
    assert (wrap(f)(state)["x"] if wrap is sr.grad else wrap(f)(state)).item() == 1
    with pytest.raises(sr.TraceError, match="changed the original"):
        wrap(lambda given: state.update(step=1) or sr.sum(given["x"]))(state)


def test_arrays_of_text_ride_along():
    batch = {"x": np.ones(2), "names": np.array(["a", "b"])}
    assert sr.fuse(lambda b: b["x"] * len(b["names"]))(batch).tolist() == [2, 2]


def test_containers_are_rebuilt_without_their_constructors():
    class Scaled(dict):
        def __init__(self, scale=1.0, **items):
            super().__init__(items)
            self.scale = scale

    class Attributes(dict):
        def __init__(self, **items):
            super().__init__(items)
            self.__dict__ = self

    class Doubled(collections.namedtuple("Doubled", "w")):
        def __new__(cls, w):
            return super().__new__(cls, w * 2)

    def loss(p):
        return p["a"].b.w * p.scale

    p = Scaled(3, a=Attributes(b=Doubled(sr.ones(()))))
    value, slopes = sr.value_and_grad(loss)(p)
    assert (value.item(), slopes["a"].b.w.item()) == (6, 3)
    mirror = Scaled(w=sr.ones(()))
    mirror.w = mirror["w"]
    assert sr.grad(lambda p: p.w * 2)(mirror)["w"].item() == 2
    make = sr.fuse(lambda x: Doubled(x))
    assert [make(sr.ones(())).w.item() for _ in range(WARM)] == [2] * WARM


@pytest.mark.parametrize("make", [sr.ones, np.ones])
@pytest.mark.parametrize("wrap", [sr.fuse, sr.grad, lambda f: sr.fuse(sr.grad(f))])
def test_a_change_to_an_argument_reaches_the_caller(make, wrap):
    @dataclasses.dataclass
    class State:
        w: object
        log: list
        count: int = 0

    def f(state):
        state.count += 1
        state.log.append(sr.sum(state.w) * state.count)
        return state.log[-1]

    w, log = make(2), []
    state, function = State(w, log), wrap(f)
    for _ in range(WARM):
        function(state)
    assert (state.count, [each.item() for each in log]) == (4, [2, 4, 6, 8])
    assert state.w is w
    assert state.log is log


def test_results_are_the_very_objects():
    state, x = {"w": sr.ones(1)}, sr.ones(2)
    f = sr.fuse(lambda x: (x, state, *[x + 1] * 2, x.shape))
    for _ in range(WARM):
        same, returned, first, second, shape = f(x)
        assert (same is x, returned is state, first is second) == (True, True, True)
        assert pickle.loads(pickle.dumps(shape)) == shape == (2,)


def test_a_numpy_array_that_changes_under_a_recorded_op_is_refused():
    scratch = np.ones(2, "float32")

    @sr.fuse
    def f(x):
        y = x * scratch
        scratch[:] += 1
        return y

    def g(a):
        y = a * 2
        scratch[:] += 1
        return y

    for call in (lambda: f(sr.ones(2)), lambda: sr.fuse(g)(scratch)):
        with pytest.raises(sr.TraceError, match=r"another library's array of shape \(2,\)"):
            call()
