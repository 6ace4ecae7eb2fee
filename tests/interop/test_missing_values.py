"""Masks, None and nulls are refused on every way in, and other libraries' columns are read."""

import numpy as np
import pytest

import serrate as sr

WAYS_IN = [
    sr.asarray,
    sr.sum,
    lambda x: sr.asarray(x, dtype=sr.int64, copy=True),
    lambda x: sr.add(sr.ones(3), x),
    lambda x: sr.concat([sr.ones(3), x]),
    lambda x: sr.ones(9)[x],
    lambda x: sr.ones(3).__setitem__(..., x),
    lambda x: sr.Ragged(x, [3]),
    sr.Segments.from_lengths,
]
MASKED = np.ma.masked_equal([4, -9999, 6], -9999)


@pytest.mark.parametrize(
    ("source", "error", "what"),
    [
        (MASKED, ValueError, "masked"),
        (list(MASKED), ValueError, "masked"),
        ([4, None, 6], TypeError, "None"),
        (np.array([4, None, 6]), TypeError, "None"),
    ],
)
def test_a_hidden_value_is_named(source, error, what):
    for way in WAYS_IN:
        with pytest.raises(error, match=rf"\[1\] is {what}"):
            way(source)
    for nest in (sr.asarray, sr.ragged):
        with pytest.raises(error, match=rf"\[1, 1\] is {what}"):
            nest([np.arange(3), source])


def test_a_mask_is_seen_by_dlpack_and_by_fuse():
    for way in (sr.from_dlpack, sr.fuse(sr.sum)):
        with pytest.raises(ValueError, match=r"masked.*filled"):
            way(MASKED)


def test_a_masked_integer_is_no_index():
    with pytest.raises(ValueError, match="masked"):
        sr.ones(3)[np.ma.array(1, mask=True)]


def test_a_mask_that_hides_nothing_is_fine():
    for way in (sr.asarray, sr.from_dlpack, lambda x: sr.ragged([x])[0]):
        assert way(np.ma.masked_equal([4, 6], 0)).tolist() == [4, 6]


@pytest.fixture(params=["pyarrow", "chunked", "polars", "awkward"])
def column(request):
    pa = pytest.importorskip("pyarrow")
    if request.param == "polars":
        return pytest.importorskip("polars").Series
    if request.param == "awkward":
        return pytest.importorskip("awkward").Array
    if request.param == "chunked":
        return lambda items: pa.chunked_array([pa.array(items)[:1], pa.array(items)[1:]])
    return pa.array


def test_a_null_in_a_column_is_named(column):
    with pytest.raises(ValueError, match=r"\[1\] is null"):
        sr.asarray(column([4, None, 6]))
    with pytest.raises(ValueError, match=r"\[1, 2\] is null"):
        sr.ragged([[1], column([4.0, 5.0, None])])
    for lists in ([[1], [2, None]], [[1], None]):
        with pytest.raises(ValueError, match=r"list 1 .*null"):
            sr.ragged(column(lists), dtype=sr.int64)
    with pytest.raises(ValueError, match=r"list 1 .*null"):
        sr.asarray(column([[1], [None]]))
    assert np.isnan(sr.asarray(column([1.0, np.nan])).tolist()).tolist() == [False, True]


def test_ragged_reads_a_column_as_from_arrow_does(device, column):
    lists = [[1700000030.5, 0.1], [], [3.0]]
    assert (sr.ragged(column(lists)).dtype, sr.ragged(column(lists)).tolist()) == (
        sr.float64,
        lists,
    )
    r = sr.ragged(column([[1, 2], []]), sr.int8, device)
    assert (r.dtype, r.device, r.tolist()) == (sr.int8, device, [[1, 2], []])
    assert sr.concat([r, sr.ragged(column([[], []]), device=device)]).dtype == sr.int8


def test_a_column_of_strings_is_refused(column):
    with pytest.raises(TypeError, match="string"):
        sr.ragged(column([["a"], ["b"]]))


def test_a_null_in_a_table_or_a_fixed_size_list_is_named():
    pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    table = {"a": [1, 2, 3], "b": [4, 5, None]}
    rows = pl.Series([[0, None], [1, 4], [2, 5], [3, None]], dtype=pl.Array(pl.Int64, 2))[1:]
    for source in (pa.table(table), pl.DataFrame(table), rows):
        with pytest.raises(ValueError, match=r"\[2, 1\] is null"):
            sr.asarray(source)
    assert sr.ragged(rows[:2]).tolist() == sr.asarray(rows[:2]).tolist() == [[1, 4], [2, 5]]


def test_a_null_in_pandas_is_named_but_a_nan_is_a_number():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": [np.nan, 1.0], "b": pd.array([1, None], "Int64")})
    for source, index in ((frame["b"], "1"), (frame["b"].array, "1"), (frame, "1, 1")):
        with pytest.raises(ValueError, match=rf"\[{index}\] is null"):
            sr.asarray(source)
    assert sr.isnan(sr.asarray(frame["a"])).tolist() == [True, False]
