"""Arrow's lists of lists, in both directions."""

import numpy as np
import pytest

import serrate as sr
from serrate import _recording

pa = pytest.importorskip("pyarrow")

DOCUMENTS = [[[1.0, 3.0], [], [8.0]], [], [[2.0, 6.0, 4.0]]]
LAYOUTS = ["list", "large_list", "list_view", "large_list_view", "fixed"]


def with_nulls(rng, count, nulls):
    return pa.array(rng.random(count) < 0.2) if nulls else None


def lists_over(rng, items, layout, nulls):
    """Lists over a slice of `items`. Null ones hide items, and views overlap in any order."""
    items = items[1:]
    if layout == "fixed":
        count = len(items) // 2
        mask = with_nulls(rng, count, nulls)
        return pa.FixedSizeListArray.from_arrays(items[: 2 * count], 2, mask=mask)
    count = len(items) * 3 // 4
    mask = with_nulls(rng, count, nulls)
    if layout.endswith("view"):
        kind = pa.ListViewArray if layout == "list_view" else pa.LargeListViewArray
        starts = rng.integers(0, len(items) - 2, count)
        return kind.from_arrays(starts, rng.integers(0, 3, count), items, mask=mask)
    kind = pa.ListArray if layout == "list" else pa.LargeListArray
    return kind.from_arrays(np.sort(rng.integers(0, len(items), count + 1)), items, mask=mask)


def numbers(rng, count, nulls):
    return pa.array(rng.integers(1, 99, count), mask=rng.random(count) < 0.2 * nulls)


def cleaned(lists, depth, row):
    """Null lists are empty, and `row` gives a list of what a row becomes."""
    if depth == 1:
        return [new for each in lists or [] for new in row(each)]
    return [cleaned(each, depth - 1, row) for each in lists or []]


def dropped(value):
    return [] if value is None else [value]


def filled(value):
    return [-1 if value is None else value]


@pytest.mark.parametrize("seed", range(24))
def test_any_layouts_sliced_and_chunked_with_nulls_at_every_level(seed):
    rng = np.random.default_rng(seed)
    depth, nulls = [2, 2, 3, 4, 8][seed % 5], seed % 3 > 0
    column = numbers(rng, 40 * depth**2, nulls)
    for level in range(depth):
        column = lists_over(rng, column, rng.choice(LAYOUTS[: 5 if level else 4]), nulls)
    column = pa.chunked_array([column[3:], column[:0], column[1:4]])
    lists = column.to_pylist()
    for options, row in [({"nulls": "drop"}, dropped), ({"fill": -1}, filled)]:
        r = sr.Ragged.from_arrow(column, **options)
        assert r.shape == (len(lists), *[None] * depth)
        assert r.tolist() == cleaned(lists, depth + 1, row)
    if not nulls:
        assert sr.ragged(column).tolist() == lists
    exported = pa.array(r[1:])
    exported.validate(full=True)
    assert exported.to_pylist() == r.tolist()[1:]


@pytest.mark.parametrize("seed", range(6))
def test_structs_share_their_segments_and_may_hold_lists(seed):
    rng = np.random.default_rng(seed)
    tags = lists_over(rng, numbers(rng, 120, True), LAYOUTS[seed % 4], True)[:80]
    fields = [tags, numbers(rng, 80, True), numbers(rng, 80, True)]
    column = pa.StructArray.from_arrays(fields, ["tags", "x", "y"], mask=with_nulls(rng, 80, True))
    for _ in range(2):
        column = lists_over(rng, column, rng.choice(LAYOUTS[:4]), True)
    lists = column.to_pylist()

    def expected(name, row):
        def field(struct):
            struct = struct or dict.fromkeys(["tags", "x", "y"])
            if row is dropped and None in (struct["x"], struct["y"]):
                return []
            return [cleaned(struct[name], 1, row)] if name == "tags" else row(struct[name])

        return cleaned(lists, 3, field)

    for options, row in [({"nulls": "drop"}, dropped), ({"fill": -1}, filled)]:
        found = sr.Ragged.from_arrow(column, **options)
        assert [*found] == ["tags", "x", "y"]
        for name, r in found.items():
            assert r.tolist() == expected(name, row)
        for a, b in [(found["x"].values, found["y"].values)]:
            assert _recording.table_id(a) == _recording.table_id(b)


@pytest.mark.parametrize(
    ("lists", "nulls", "message"),
    [
        ([[[[1]]], None], "raise", "list 2 is null"),
        ([[[[1]]], [[], None]], "raise", r"list \[2, 1\] is null"),
        ([[], [[[1]], [], [[], [2], None]]], "raise", r"list \[2, 2, 2\] is null"),
        ([None, [None, [[1], [2, None]]]], "empty", r"list \[2, 1, 1\] has a null element"),
    ],
)
def test_a_null_is_named_by_its_place(lists, nulls, message):
    column = pa.chunked_array([pa.array([[[[7]]]]), pa.array(lists)])
    with pytest.raises(ValueError, match=message):
        sr.Ragged.from_arrow(column, nulls)


def test_fixed_size_lists_inside_all_others_are_trailing_axes():
    kind = pa.list_(pa.list_(pa.list_(pa.list_(pa.int8(), 2)), 1))
    lists = [[[[[1, 2], [3, 4]]], [[]]], []]
    r = sr.Ragged.from_arrow(pa.array(lists, kind))
    assert (r.shape, r.tolist()) == ((2, None, None, None, 2), lists)
    own = pa.large_list(pa.large_list(pa.large_list(pa.list_(pa.int8(), 2))))
    assert pa.field(r).type == pa.array(r).type == own
    assert sr.Ragged.from_arrow(pa.chunked_array([], kind)).shape == (0, None, None, None, 2)


def test_too_many_levels_are_refused():
    kind = pa.int8()
    for _ in range(8):
        kind = pa.list_(kind)
    with pytest.raises(ValueError, match="at most 8 ragged axes, not 9, got list<list<"):
        sr.ragged(pa.array([], pa.list_(kind)))
    with pytest.raises(ValueError, match="not 9, but the field 'deep' is list<"):
        sr.Ragged.from_arrow(pa.array([], pa.list_(pa.struct({"deep": kind}))))


def test_values_are_shared_both_ways():
    column = pa.array([[[9.0]], *DOCUMENTS])[1:]
    r = sr.Ragged.from_arrow(column)
    assert np.shares_memory(r.flat_values.numpy(), column.values.values.to_numpy())
    assert np.shares_memory(r.flat_values.numpy(), pa.array(r).values.values.to_numpy())


def test_a_requested_type():
    r = sr.ragged(DOCUMENTS, ragged_axes=2)
    kind = pa.large_list(pa.list_(pa.int16()))
    exported = pa.Array._import_from_c_capsule(*r.__arrow_c_array__(kind.__arrow_c_schema__()))
    assert (exported.type, exported.to_pylist()) == (kind, DOCUMENTS)
    with pytest.raises(TypeError, match="must nest as large_list<large_list<float32>>"):
        pa.array(r, type=pa.list_(pa.float32()))


def test_ragged_gives_a_column_the_axes_that_are_asked_for():
    even = [[[1, 2], [3, 4]], [], [[5, 6]]]
    fixed = pa.array(even, pa.list_(pa.list_(pa.int64(), 2)))
    for column, count, shape in [
        (pa.array(even), None, (3, None, None)),
        (pa.array(even), 1, (3, None, 2)),
        (fixed, None, (3, None, 2)),
        (fixed, 2, (3, None, None)),
    ]:
        r = sr.ragged(column, sr.int8, ragged_axes=count)
        assert (r.shape, r.dtype, r.tolist()) == (shape, sr.int8, even)
    with pytest.raises(ValueError, match="axis 2 must have one length, got 0 to 3"):
        sr.ragged(pa.array(DOCUMENTS), ragged_axes=1)
    with pytest.raises(ValueError, match="ragged_axes=3 needs sequences on axis 3"):
        sr.ragged(pa.array(DOCUMENTS), ragged_axes=3)
    untyped = sr.ragged(pa.array([[], []]), ragged_axes=2)
    assert sr.concat([untyped, sr.ragged(even, ragged_axes=2)]).dtype == sr.int64
    columns = [pa.array(each, pa.list_(pa.float64())) for each in DOCUMENTS]
    assert sr.ragged(columns, ragged_axes=2).tolist() == DOCUMENTS


def test_parquet_polars_and_awkward(tmp_path):
    pq, pl, ak = map(pytest.importorskip, ["pyarrow.parquet", "polars", "awkward"])
    r = sr.ragged(DOCUMENTS, ragged_axes=2)
    pq.write_table(pa.table({"text": pa.array(r)}), tmp_path / "text.parquet", row_group_size=2)
    stored = pq.read_table(tmp_path / "text.parquet")["text"]
    series, array = pl.Series(r), ak.from_arrow(pa.array(r))
    assert series.to_list() == array.to_list() == DOCUMENTS
    for column in stored, series, array, ak.Array(DOCUMENTS):
        assert sr.ragged(column).tolist() == DOCUMENTS
    assert sr.ragged(ak.Array(DOCUMENTS)[[2, 0], :, 1:]).tolist() == [[[6, 4]], [[3], [], []]]
