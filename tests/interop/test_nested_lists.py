"""Nested batches from and to Python's lists, and how they print."""

import numpy as np
import pytest

import serrate as sr

DOCUMENTS = [[[1.0, 3.0], [], [8.0]], [], [[2.0, 6.0, 4.0]]]


def random_lists(rng, depth, trailing=()):
    if depth == 0:
        return rng.integers(0, 99, (rng.integers(0, 3), *trailing)).tolist()
    return [random_lists(rng, depth - 1, trailing) for _ in range(rng.integers(0, 4))]


@pytest.mark.parametrize("trailing", [(), (2,)])
@pytest.mark.parametrize("depth", [1, 2, 3, 8])
def test_lists_come_back(depth, trailing, device):
    rng = np.random.default_rng(depth)
    lists = [random_lists(rng, depth - 1, trailing) for _ in range(6)]
    r = sr.ragged(lists, device=device, ragged_axes=depth)
    assert (r.shape, r.dtype) == ((6, *[None] * depth, *trailing), sr.int64)
    assert r.tolist() == lists


def test_anything_may_stand_for_inner_levels(device):
    block = np.arange(12).reshape(2, 3, 2)
    inner = sr.ragged([[[1], []], [[2, 3]]], device=device, ragged_axes=2)
    objects = np.empty(2, object)
    objects[:] = [np.array([4, 5]), np.array([6])]
    given = [
        block,
        inner,
        ([range(2), np.array([7]), sr.asarray([8, 9], device=device)], block[0], inner[1], []),
        sr.asarray(block, device=device),
        [objects],
        np.array([]),
        sr.ragged([[[1, 2]], []], device=device),
    ]
    expected = [
        block.tolist(),
        inner.tolist(),
        [[[0, 1], [7], [8, 9]], block[0].tolist(), [[2, 3]], []],
        block.tolist(),
        [[[4, 5], [6]]],
        [],
        [[[1, 2]], []],
    ]
    r = sr.ragged(given, device=device, ragged_axes=3)
    assert (r.tolist(), r.dtype, r.device) == (expected, sr.int64, device)
    assert sr.ragged(block, ragged_axes=2).tolist() == block.tolist()


def test_a_list_of_batches(device):
    parts = [sr.ragged(each, device=device) for each in DOCUMENTS]
    r = sr.ragged(parts, ragged_axes=2)
    assert (r.tolist(), r.device) == (DOCUMENTS, device)
    assert sr.ragged(parts, sr.int8, "cpu", ragged_axes=2).flat_values.numpy().dtype == np.int8
    assert sr.ragged([parts, []], ragged_axes=3).tolist() == [DOCUMENTS, []]
    wide = [[[]], [[[1, 2]]]]
    assert sr.ragged(map(sr.ragged, wide), ragged_axes=2).tolist() == wide


@pytest.mark.parametrize("lists", [[], [[]], [[], [[]]], [[[[]]]]])
def test_no_numbers_make_no_dtype(lists):
    r = sr.ragged(lists, ragged_axes=3)
    assert (r.tolist(), r.dtype, r.ndim) == (lists, sr.float32, 4)
    assert sr.concat([r, sr.ragged([[[[1]]]], ragged_axes=3)]).dtype == sr.int64


def test_numbers_keep_their_value():
    assert sr.ragged([[[0.1], np.zeros(1)]], ragged_axes=2).tolist() == [[[0.1], [0]]]
    with pytest.raises(ValueError, match=r"dtype=sr\.float32 to round it\.$"):
        sr.ragged([[[1700000001.5], []]], ragged_axes=2)


@pytest.mark.parametrize("wrap", [lambda f: f, sr.fuse], ids=["eager", "fused"])
def test_gradients_reach_listed_arrays(wrap, device):
    def loss(x, block, part):
        mixed = sr.ragged([[x, [5.0]], block, part], ragged_axes=2)
        alike = sr.ragged([part, part], ragged_axes=2)
        weights = sr.asarray([1.0, 2.0, 3.0], device=device)
        return sr.sum(sr.sum(mixed, axis=(1, 2)) * weights) + sr.sum(sr.max(alike, axis=2))

    x, block = sr.ones(2, device=device), sr.ones((2, 1), device=device)
    gradient = wrap(sr.grad(loss, argnums=(0, 1, 2)))
    for lists, expected in [
        ([[1.0, 2.0], [3.0]], [[3, 5], [5]]),
        ([[1.0], [4.0, 3.0]], [[5], [5, 3]]),
    ]:
        gradients = gradient(x, block, sr.ragged(lists, device=device))
        assert [each.tolist() for each in gradients] == [[1, 1], [[2], [2]], expected]


@pytest.mark.parametrize(
    ("lists", "given", "needed"),
    [
        (DOCUMENTS, None, 2),
        ([[[[1], [2, 3]]]], 1, 3),
        ([[[[1], [2, 3]]]], 2, 3),
        ([[np.ones(2), np.ones(3)]], None, 2),
        ([np.ones((1, 2)), np.ones((1, 3))], None, 2),
        ([[sr.ones(2), sr.ones(3)]], None, 2),
        ([sr.ragged([[1]])], None, 2),
        ([sr.ragged(DOCUMENTS, ragged_axes=2), []], 2, 3),
    ],
)
def test_uneven_lists_are_told_the_count_that_fits(lists, given, needed):
    with pytest.raises((TypeError, ValueError), match=rf"with ragged_axes={needed}\.$"):
        sr.ragged(lists, ragged_axes=given)
    assert sr.ragged(lists, ragged_axes=needed).ragged_axes == needed


@pytest.mark.parametrize(
    ("lists", "count", "error", "message"),
    [
        (DOCUMENTS, 0, ValueError, "from 1 to 8, got 0"),
        (DOCUMENTS, 9, ValueError, "from 1 to 8, got 9"),
        (DOCUMENTS, True, TypeError, "an integer, got True"),
        (DOCUMENTS, 2.0, TypeError, "an integer, got 2.0"),
        (DOCUMENTS, 3, ValueError, r"on axis 3, but the item at \[0, 0, 0\] is the scalar 1.0"),
        ([[[1]], [[2], 3]], 2, ValueError, r"on axis 2, but the item at \[1, 1\] is the scalar 3"),
        ([[], np.ones(2)], 2, ValueError, r"on axis 2, but the item at \[1\] is an array with"),
        ([[[1], np.array(1)]], 2, ValueError, r"segment \[0, 1\] must be a sequence of rows"),
        ([[[1]], None], 2, TypeError, r"item at \[1\] is None"),
        ([[[1]], [[], None]], 2, TypeError, r"item at \[1, 1\] is None"),
        ([[[1]], [[], [2, None]]], 2, TypeError, r"item at \[1, 1, 1\] is None"),
        ([np.ones((2, 1)), [[None]]], 2, TypeError, r"item at \[1, 0, 0\] is None"),
        ([[[1]], "ab"], 2, TypeError, r"item at \[1\] must hold numbers, got a str"),
        ([[[1], "ab"]], 2, TypeError, r"item at \[0, 1\] must hold numbers, got a str"),
        ([[[1, "a"]]], 2, TypeError, r"a str at \[0, 0, 1\]"),
        ([[[[[[[[[[1], [2, 3]]]]]]]]]], 8, ValueError, "axis 9, but ragged_axes is at most 8"),
    ],
)
def test_refusals(lists, count, error, message):
    with pytest.raises(error, match=message):
        sr.ragged(lists, ragged_axes=count)


def test_a_list_that_holds_itself_is_refused():
    loop = []
    loop += [loop, loop]
    with pytest.raises(ValueError, match="nest at most"):
        sr.ragged(loop, ragged_axes=2)


def test_repr():
    assert repr(sr.ragged(DOCUMENTS, ragged_axes=2)) == (
        "Ragged([[[1., 3.],\n"
        "         [],\n"
        "         [8.]],\n"
        "        [],\n"
        "        [[2., 6., 4.]]], lengths=[3, 0, 1], ragged_axes=2, dtype=float32, device=cpu)"
    )


@pytest.mark.parametrize(("depth", "length"), [(2, 100), (8, 4)])
def test_repr_stays_short(depth, length, device):
    r = sr.arange(length ** (depth + 1), device=device)
    for _ in range(depth):
        r = sr.Ragged(r, np.full(len(r) // length, length))
    text = repr(r)
    assert text.count("\n") < 80
    assert "..." in text
    assert text.replace(" ", "").startswith("Ragged(" + "[" * (depth + 1) + "0,1,2,")
