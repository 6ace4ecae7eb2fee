"""Nested batches in pipelines and modules."""

import numpy as np
import pytest

import serrate as sr
from serrate import steps

DOCUMENTS = [[[1.0, 3.0], [5.0], [8.0, 2.0, 2.0]], [], [[2.0, 6.0, 4.0]]]
PIPELINES = {
    "once": [steps.argmax],
    "softmax": [steps.softmax, steps.max],
    "spread": [("x", steps.mean, "m"), (("x", "m"), steps.residuals), steps.square, steps.sum],
}


@pytest.mark.parametrize("width", [(), (2,)])
@pytest.mark.parametrize("name", PIPELINES)
def test_steps_follow_the_law(name, width):
    r = sr.ragged(DOCUMENTS, ragged_axes=2)
    r = r[..., None] * [1, -2] if width else r
    run = sr.pipeline(*PIPELINES[name])
    for batch in r, sr.Ragged(r, [2, 1]):
        whole = run(batch)
        for index, part in enumerate(batch):
            assert whole[index].tolist() == run(part).tolist()


def test_steps_work_on_the_innermost_axis(device):
    r = sr.ragged(DOCUMENTS, device=device, ragged_axes=2)
    assert steps.sum(r).tolist() == [[4, 5, 12], [], [12]]
    assert sr.pipeline(steps.max, steps.sum)(r).tolist() == [16, 0, 6]
    assert sr.pipeline(steps.max, steps.sum, steps.sum)(r).tolist() == [16, 0, 6]


def test_a_step_reduces_a_shallower_batch_after_a_deeper_one():
    r = sr.ragged(DOCUMENTS, ragged_axes=2)
    both = sr.pipeline(
        ("x", steps.sum, "a"), ("y", steps.sum, "b"), inputs=("x", "y"), outputs=("a", "b")
    )
    assert both(r, sr.max(r, axis=2))[1].tolist() == [16, 0, 6]


def pooling(where):
    class Pool(sr.Module, where=where):
        def impl(self, x, weights):
            return sr.sum(x * weights[..., None], axis=x.ragged_axes)

    return Pool()


@pytest.mark.parametrize(
    "where",
    [
        "X[b * * d] W[b * *] -> X[b * d]",
        "X[~ * d] W[~ *] -> X[~ d]",
        "X[~ * * d] W[~ * *] -> X[~ * d]",
    ],
)
def test_a_module_declares_ragged_axes(where):
    r = sr.ragged(DOCUMENTS, ragged_axes=2)
    layer, x = pooling(where), r[..., None]
    for run in layer, sr.fuse(layer):
        assert run(x, r).tolist() == [[[10], [25], [72]], [], [[56]]]
        with pytest.raises(ValueError, match=r"lengths|segments"):
            run(x, r.with_values(sr.Ragged(r.flat_values, [3, 3, 2, 1])))
    assert sr.trace(layer, x, r) is not None
    assert sr.grad(lambda r: sr.sum(layer(x, r)))(r).tolist() == DOCUMENTS


def test_a_module_refuses_another_depth():
    r = sr.ragged(DOCUMENTS, ragged_axes=2)
    with pytest.raises(ValueError, match=r"'d' in X\[b \* d\] meets an axis .* that is ragged"):
        pooling("X[b * d] W[b * *] -> X[b d]")(r, r)
    with pytest.raises(ValueError, match="is not ragged"):
        pooling("X[b * * d] W[b * *] -> X[b * d]")(sr.ragged([np.ones((1, 1, 1))]), r)
    for where, message in [
        ("X[b * d *] -> X[b]", "those follow axis 0"),
        ("X[b *] -> X[b * *]", "no input has"),
        (f"X[b {'* ' * 9}] -> X[b]", "at most 8 ragged axes"),
    ]:
        with pytest.raises(ValueError, match=message):
            pooling(where)


def test_a_module_with_its_own_backward_and_forward():
    class Double(sr.Module):
        def forward(self, x):
            return x

        def impl(self, x):
            return 2 * x

        def backward(self, grad, x):
            return (3 * grad,)

    r = sr.ragged(DOCUMENTS, ragged_axes=2)
    gradient = sr.grad(lambda r: sr.sum(Double()(r) * sr.stop_gradient(r)))
    for run in gradient, sr.fuse(gradient):
        assert run(r).tolist() == (3 * r).tolist()
    assert sr.tree_map(sr.negative, {"r": r})["r"].tolist() == (-r).tolist()
