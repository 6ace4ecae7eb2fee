"""take and take_along_axis with a fill, against NumPy on a source that has the fill appended."""

import numpy as np
import pytest

import serrate as sr

pytestmark = pytest.mark.kernels

ROWS = [[1.0, 2.0, 3.0], [], [4.0]]


def picked(items, i, fill):
    return items[i] if -len(items) <= i < len(items) else fill


@pytest.mark.parametrize("shape", [(3, 4, 2), (3, 0, 2)])
def test_dense_axes(shape):
    x = np.arange(np.prod(shape)).reshape(shape)
    for axis, size in enumerate(shape):
        padded = np.insert(x, size, -7, axis)
        for ids_shape in [(), (9,), (2, 3), (*shape[:axis], 9, *shape[axis + 1 :])]:
            ids = np.random.default_rng(axis).integers(-6, 6, ids_shape)
            inside = np.where((-size <= ids) & (ids < size), ids % max(size, 1), size)
            taken = sr.take(x, ids, axis=axis, fill=-7)
            np.testing.assert_array_equal(taken.numpy(), padded.take(inside, axis), strict=True)
        taken = sr.take_along_axis(x, ids, axis, fill=-7).numpy()
        np.testing.assert_array_equal(taken, np.take_along_axis(padded, inside, axis), strict=True)


@pytest.mark.parametrize("rows", [ROWS, [[], [], []]])
def test_rows_of_segments(device, rows):
    r, ids = sr.ragged(rows, device=device), [0, -1, 2, -4]
    expected = [[picked(row, i, -9) for i in ids] for row in rows]
    assert sr.take(r, ids, axis=1, fill=-9).tolist() == expected
    assert sr.take_along_axis(r, [ids], axis=1, fill=-9).tolist() == expected


def test_other_forms_of_a_batch():
    r, ids = sr.ragged(ROWS), sr.ragged([[3, -3], [0], [-1, -2]])
    assert sr.take(r, -1, axis=1, fill=0.5).tolist() == [3, 0.5, 4]
    assert sr.take(r, ids, axis=1, fill=0).tolist() == [[0, 1], [0], [4, 0]]
    assert sr.take(r.values[:3], ids, fill=9).tolist() == [[9, 1], [1], [3, 2]]
    assert sr.take(r, [2, 3, -3, -4], axis=0, fill=0).tolist() == [[4], [], [1, 2, 3], []]
    assert sr.take(r, 3, axis=0, fill=0).tolist() == []
    wide = sr.stack([r, -r], axis=-1)
    assert sr.take(wide, 1, axis=1, fill=7).tolist() == [[2, -2], [7, 7], [7, 7]]
    assert sr.take(wide, 2, axis=2, fill=7).tolist() == [[7, 7, 7], [], [7]]
    column = sr.astype(r, sr.int8)[..., None] - 2
    assert sr.take_along_axis(wide, column, fill=7).tolist() == [[[-1], [2], [-3]], [], [[7]]]


def test_extreme_ids_never_wrap_into_range():
    x = sr.asarray([1, 2])
    unsigned = np.array([2**64 - 1, 2**63, 1], np.uint64)
    assert sr.take(x, unsigned, fill=2**62 + 1).tolist() == [2**62 + 1, 2**62 + 1, 2]
    assert sr.take(x, [-(2**63), 2**63 - 1, -2], fill=0).tolist() == [0, 0, 1]


@pytest.mark.parametrize(("dtype", "fill"), [("int32", np.nan), ("uint8", -1), ("bool", 2)])
@pytest.mark.parametrize("op", [sr.take, sr.take_along_axis])
def test_a_fill_must_fit(op, dtype, fill):
    with pytest.raises(ValueError, match=f"{op.__name__}: {dtype} cannot hold the fill"):
        op(np.ones(2, dtype), [0], fill=fill)


def test_new_fills_and_lengths_share_a_recipe():
    last = sr.fuse(lambda r, fill: sr.take(r * 2, -1, axis=1, fill=fill))
    assert last(sr.ragged(ROWS), 0.0).tolist() == [6, 0, 8]
    assert last(sr.ragged([[], [5.0]]), -1.5).tolist() == [-1.5, 10]
    assert last.cache_info().misses == 1


def test_a_fill_takes_no_gradient_and_gives_none():
    def total(r):
        ends = sr.take(r, [0, -2], axis=1, fill=np.nan)
        return sr.sum(ends * ends, where=~sr.isnan(ends))

    assert sr.grad(total)(sr.ragged(ROWS)).tolist() == [[2, 4, 0], [], [8]]
    pick = sr.fuse(lambda x, ids: sr.take_along_axis(sr.exp(x), ids, fill=5))
    assert pick(sr.zeros((2, 3)), sr.asarray([[3], [-3]])).tolist() == [[5], [1]]
