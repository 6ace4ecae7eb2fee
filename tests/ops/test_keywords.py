"""How compiled functions take their arguments."""

import pickle

import numpy as np
import pytest

import serrate as sr

X = sr.asarray([[1.0, 2.0], [3.0, 4.0]])


def test_an_argument_may_come_by_position_by_keyword_or_from_its_default():
    computed = "".join(["ax", "is"])  # Not interned.
    assert sr.sum(X, 1).tolist() == X.sum(1).tolist() == [3, 7]
    assert sr.sum(X, axis=1).tolist() == sr.sum(X, **{computed: 1}).tolist() == [3, 7]
    assert X.sum(dtype=sr.int32, keepdims=np.True_, axis=0).tolist() == [[4, 6]]
    assert sr.sum(X).item() == 10


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((X, 1, True), {}, "at most 2 of its arguments may be given by position, got 3"),
        ((X,) * 20, {}, "at most 2 of its arguments may be given by position, got 20"),
        ((X,), {"dim": 1}, "it has no keyword 'dim'"),
        ((), {"x": X}, "it has no keyword 'x'"),
        ((X, 1), {"axis": 1}, "'axis' is given twice"),
        ((), {"axis": 1}, "the argument 'x' is missing"),
        ((X,), {"keepdims": "no"}, "keepdims must be a bool, got str"),
    ],
)
def test_arguments_that_do_not_fit_are_named(arguments, keywords, message):
    with pytest.raises(TypeError, match=f"^sum: {message}"):
        sr.sum(*arguments, **keywords)


def test_a_function_pickles_by_its_name():
    assert pickle.loads(pickle.dumps(sr.softmax)) is sr.softmax
    assert (sr.softmax.__name__, repr(sr.softmax)) == ("softmax", "<built-in function softmax>")
