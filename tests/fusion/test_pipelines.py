"""Pipelines: wiring by name, the axis that steps reduce, joining and pickling."""

import pickle

import numpy as np
import pytest
from support import (
    LENGTHS,
    MIXED,
    ROOT,
    assert_near,
    assert_same,
    batch,
    cases,
    draw,
    oracles,
    tensor,
)

import serrate as sr
from serrate import steps

REDUCING_STEPS = [name for name in oracles.REDUCTIONS if name not in ("any", "all")]
CENTER = (("x", steps.mean, "m"), (("x", "m"), steps.residuals))


def extremes(x):
    return steps.min(x), steps.max(x)


@pytest.mark.kernels
@pytest.mark.parametrize("trailing", [(), (128,)], ids=str)
def test_spread_is_one_step_for_any_lengths(device, trailing):
    spread = sr.pipeline(*CENTER, steps.square, steps.sum)
    for name in ("tiny", "boundaries", "equal", *(() if trailing else ("skewed",))):
        r, segments = batch(LENGTHS[name], device, trailing)
        expected = [np.nan_to_num(oracles.reduce("var", rows)) * len(rows) for rows in segments]
        assert_near(spread(r), expected, name)
    assert spread.cache_info().misses == 1
    assert len(spread.explain(r).kernels) == 1


@pytest.mark.parametrize("name", REDUCING_STEPS)
def test_a_step_reduces_the_ragged_axis_or_else_the_last(device, name):
    p = sr.pipeline(getattr(steps, name))
    r, segments = batch([3, 5], device, (3,))
    expected = oracles.reduce_segments(name, segments)
    np.testing.assert_allclose(p(r).numpy(), expected, atol=1e-5, strict=False)
    for (shape,) in cases(device, 1, [(5,), (4, 5), (3, 4, 5)]):
        result, expected = (
            p(tensor(draw(shape), device)),
            oracles.reduce_axes(name, draw(shape), [-1]),
        )
        assert result.shape == expected.shape
        np.testing.assert_allclose(result.numpy(), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "of_one_element"),
    [("sum", [3, 7]), ("max", [3, 7]), ("logsumexp", [3, 7]), ("var", [0, 0]), ("argmin", [0, 0])],
)
def test_a_second_reduction_sees_one_element(name, of_one_element):
    p = sr.pipeline(steps.sum, getattr(steps, name))
    assert p(sr.asarray([[1.0, 2.0], [3.0, 4.0]])).tolist() == of_one_element
    assert p(sr.ragged([[1.0, 2.0], [7.0]])).tolist() == of_one_element
    assert p(sr.ragged([[[3.0, 7.0]]])).tolist() == [of_one_element]
    assert p(sr.asarray(3.0)).tolist() == of_one_element[0]


def test_softmax_uses_the_same_axis(device):
    r, segments = batch(MIXED, device, (3,))
    assert_near(sr.pipeline(steps.softmax)(r), [oracles.softmax(rows) for rows in segments])
    assert_near(sr.pipeline(steps.softmax)(r[0]), oracles.softmax(segments[0].T).T)
    assert_same(sr.pipeline(steps.max, steps.softmax)(r[0]), np.ones(5))


def test_residuals_do_not_confuse_the_axes_of_a_square(device):
    x = tensor([[1, 3], [10, 20]], device, "float32")
    assert_same(sr.pipeline(*CENTER)(x), [[-1, 1], [-5, 5]])
    assert_same(
        sr.pipeline(*CENTER)(sr.ragged([x, x * 2])),
        [[[-4.5, -8.5], [4.5, 8.5]], [[-9, -17], [9, 17]]],
    )


def test_every_form_of_step():
    p = sr.pipeline(
        (("a", "b"), sr.multiply),
        sr.negative,
        (sr.abs,),
        (steps.square, "squared"),
        ("a", sr.negative, "minus_a"),
        (("squared", "minus_a"), sr.add),
    )
    a, b = sr.asarray(2), sr.asarray(3)
    assert p(a, b).item() == p(a, b=b).item() == p(b=b, a=a).item() == 34


def test_without_names_the_arguments_go_to_the_first_op():
    assert sr.pipeline(sr.subtract, steps.sum)(sr.asarray([5, 7]), 1).item() == 10


def test_tuples_spread_into_arguments_and_names():
    x = sr.asarray([4, 9, 6])
    assert sr.pipeline(extremes, sr.subtract)(x).item() == -5
    named = sr.pipeline((extremes, ("low", "high")), (("high", "low"), sr.subtract))
    assert named(x).item() == 5
    assert [each.item() for each in sr.pipeline(extremes)(x)] == [4, 9]


def test_outputs_are_a_tuple_and_may_name_inputs():
    p = sr.pipeline(("x", steps.sum, "total"), outputs=("total", "x"))
    assert [each.tolist() for each in p(sr.asarray([1, 2]))] == [3, [1, 2]]
    (only,) = sr.pipeline(("x", steps.sum, "total"), outputs=("total",))(sr.asarray([1, 2]))
    assert only.item() == 3


def test_joined_and_nested_pipelines_fuse(device):
    center, energy = sr.pipeline(*CENTER), sr.pipeline(steps.square, steps.sum)
    r = sr.ragged([[0.0, 4.0], [], [1.0, 1.0, 4.0]], device=device)
    for p in (center | energy, sr.pipeline(center, energy)):
        assert p(r).tolist() == [8, 0, 6]
        assert len(p.explain(r).kernels) == 1
    assert (center | energy)(x=r).tolist() == [8, 0, 6]


def test_a_join_is_the_second_pipeline_of_the_first():
    first, second = sr.pipeline(steps.sum), sr.pipeline(steps.max)
    x = sr.asarray([[1, 2], [3, 4]])
    assert (first | second)(x).tolist() == second(first(x)).tolist() == 7


def test_a_pipeline_runs_inside_fuse():
    center = sr.pipeline(*CENTER)
    f = sr.fuse(lambda r: center(r * 2) + 1)
    r = sr.ragged([[1.0, 2.0], [5.0]])
    assert (f(r).tolist(), len(f.explain(r).kernels)) == ([[0, 2], [1]], 1)


def test_host_data_is_placed_on_the_device(device):
    p = sr.pipeline(sr.add, steps.sum, device=str(device))
    result = p([[1, 2], [3, 4]], np.array([10, 20]))
    assert (result.device, result.tolist()) == (device, [33, 37])
    assert p([[5, 5], [0, 0], [1, 1]], np.array([0, 0])).tolist() == [10, 0, 2]
    assert p.cache_info().misses == 1


def test_lists_of_unequal_length_become_a_ragged(device):
    p = sr.pipeline(steps.sum, device=device)
    assert p([[1, 2], [], [4]]).tolist() == [3, 0, 4]
    assert p([np.ones(2), np.ones(3)]).tolist() == [2, 3]


def test_a_python_number_counts_as_one_element():
    assert sr.pipeline(*CENTER)(3.0).item() == 0


@pytest.mark.parametrize(
    ("parts", "options", "mentions"),
    [
        ([("x", sr.exp), ("typo", sr.exp)], {}, "typo"),
        ([("x", sr.exp), ("later", sr.exp), (sr.exp, "later")], {}, "later"),
        ([("typo", sr.exp)], {"inputs": ("x",)}, "typo"),
        ([("x", sr.exp, "y")], {"outputs": ("y", "typo")}, "typo"),
    ],
)
def test_unknown_names_are_found_when_it_is_built(parts, options, mentions):
    with pytest.raises(ValueError, match=mentions):
        sr.pipeline(*parts, **options)


def test_any_string_is_a_name():
    twice = sr.pipeline(("self", sr.square, ""), (("", ""), sr.add))
    assert twice(self=sr.asarray(3)).item() == 18
    assert len(twice.explain(self=sr.asarray(3)).kernels) == 1
    assert sr.pipeline(lambda self: -self)(self=sr.asarray(3)).item() == -3


@pytest.mark.parametrize("parts", [[], [3], [()], [("x", "y")], [("x", sr.exp, "y", "z")]])
def test_malformed_steps(parts):
    with pytest.raises((TypeError, ValueError), match="step"):
        sr.pipeline(*parts)


def test_wrong_arguments():
    p, x = sr.pipeline((("a", "b"), sr.add)), sr.ones(1)
    for args, keywords in [((x,), {}), ((x, x, x), {}), ((x, x), {"a": x}), ((x,), {"c": x})]:
        with pytest.raises(TypeError):
            p(*args, **keywords)


def test_an_error_keeps_its_type_and_names_its_step():
    class QuotaError(Exception):
        def __init__(self, used, limit):
            super().__init__(f"{used} of {limit}")

    def overdraw(x):
        raise QuotaError(11, 10)

    with pytest.raises(QuotaError, match=r"(?s)11 of 10") as caught:
        sr.pipeline(sr.exp, sr.exp, overdraw)(sr.ones(1))
    assert caught.match(r"step 2.*overdraw")


def test_an_error_on_a_later_call_names_its_step_too():
    p = sr.pipeline((("a", "b"), sr.add, "c"), (("c", "d"), sr.multiply), inputs=("a", "b", "d"))
    p(sr.ones(2), sr.ones(2), sr.ones(2))
    with pytest.raises(ValueError, match=r"step 1.*multiply"):
        p(sr.ones(3), sr.ones(3), sr.ones(4))


def test_a_used_pipeline_pickles_with_its_options(device):
    p = sr.pipeline(*CENTER, (sr.abs, "distance"), outputs=("m", "distance"), device=device)
    p([0.0])
    mean, distance = pickle.loads(pickle.dumps(p))(x=[1.0, 5.0])
    assert (mean.item(), distance.tolist(), mean.device) == (3, [2, 2], device)


def test_a_pipeline_saved_in_format_1_still_loads():
    # Written by version 0.1.0 from `pipeline(*CENTER, square, sum) | pipeline(sr.sqrt)`.
    # Never write it again: it stands for the files that users have saved.
    saved = ROOT / "tests/data/pipeline_format_1.pickle"
    norm = pickle.loads(saved.read_bytes())
    assert norm(x=sr.ragged([[1.0, 3.0, 1.0, 3.0], []])).tolist() == [2, 0]
