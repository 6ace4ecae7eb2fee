"""Arrow columns as people store them: nulls, structs, times, dictionaries and list views."""

import numpy as np
import pytest

import serrate as sr

pa = pytest.importorskip("pyarrow")

from_arrow = sr.Ragged.from_arrow
FILL = 1


def as_lists(result):
    if isinstance(result, dict):
        return {name: r.tolist() for name, r in result.items()}
    return result.tolist()


def has_null(item):
    return item is None or (isinstance(item, list) and any(map(has_null, item)))


def filled(item, kind):
    if not pa.types.is_fixed_size_list(kind):
        return FILL if item is None else item
    items = [None] * kind.list_size if item is None else item
    return [filled(each, kind.value_type) for each in items]


def expected(column, fields=None, nulls="raise", fill=None):
    """What `from_arrow` must give, by loops over `to_pylist()`; None if it must raise."""
    lists, item = column.to_pylist(), column.type.value_type
    if None in lists and nulls == "raise" and fill is None:
        return None
    is_struct = pa.types.is_struct(item)
    kinds = {name: item[name].type for name in fields or item.names} if is_struct else {"": item}
    result = {name: [[] for _ in lists] for name in kinds}
    for index, rows in enumerate(lists):
        for row in rows or []:
            parts = {name: row and row[name] for name in kinds} if is_struct else {"": row}
            if fill is not None or not any(map(has_null, parts.values())):
                for name, part in parts.items():
                    result[name][index].append(filled(part, kinds[name]))
            elif nulls != "drop":
                return None
    return result if is_struct else result[""]


def check(column, source=None, fields=None):
    for options in {}, {"nulls": "empty"}, {"nulls": "drop"}, {"fill": FILL}:
        wanted, given = expected(column, fields, **options), column if source is None else source
        if wanted is None:
            with pytest.raises(ValueError, match=r"from_arrow: list \d+ .*null"):
                from_arrow(given, fields=fields, **options)
        else:
            assert as_lists(from_arrow(given, fields=fields, **options)) == wanted


def draw_type(rng):
    def element():
        kind = [pa.bool_(), pa.uint8(), pa.int64(), pa.float32(), pa.null()][rng.integers(5)]
        if rng.random() < 0.3:
            kind = pa.dictionary([pa.int8(), pa.uint32()][rng.integers(2)], kind)
        while rng.random() < 0.25:
            kind = pa.list_(kind, rng.integers(3))
        return kind

    item = pa.struct({name: element() for name in "abc"}) if rng.random() < 0.5 else element()
    lists = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view, lambda x: pa.list_(x, 2)]
    return lists[rng.integers(5)](item)


def draw_array(rng, kind, length, nulls):
    """A slice at every level, whose nulls cover real items."""
    skipped = int(rng.integers(11))
    count = skipped + length + int(rng.choice([0, 2, 900], p=[0.5, 0.47, 0.03]))
    if pa.types.is_null(kind):
        return pa.nulls(count)[skipped:][:length]
    valid = rng.random(count) >= rng.choice([0, nulls])
    buffers, children = [np.packbits(valid, bitorder="little")], None
    if pa.types.is_dictionary(kind):
        entries = draw_array(rng, kind.value_type, int(rng.choice([1, 5, 120])), nulls)
        indices = np.where(valid, rng.integers(len(entries), size=count), 127)
        buffers = [pa.py_buffer(x) for x in (*buffers, indices.astype(str(kind.index_type)))]
        return pa.DictionaryArray.from_buffers(kind, length, buffers, entries, offset=skipped)
    if pa.types.is_struct(kind):
        children = [draw_array(rng, each.type, count, nulls) for each in kind]
    elif pa.types.is_fixed_size_list(kind):
        children = [draw_array(rng, kind.value_type, count * kind.list_size, nulls)]
    elif kind.num_fields:
        sizes = rng.integers(4, size=count)
        parts = [np.cumsum([rng.integers(3), *sizes])]
        total = int(parts[0][-1] + rng.choice([0, 2000], p=[0.9, 0.1]))
        if "view" in str(kind):
            is_ordered = rng.random() < 0.3
            parts = [parts[0][:-1] if is_ordered else rng.integers(total - sizes + 1), sizes]
        buffers += [each.astype("int64" if "large" in str(kind) else "int32") for each in parts]
        children = [draw_array(rng, kind.value_type, total, nulls)]
    elif pa.types.is_boolean(kind):
        buffers.append(np.packbits(rng.random(count) < 0.5))
    else:
        buffers.append(rng.integers(100, size=count).astype(kind.to_pandas_dtype()))
    buffers = [pa.py_buffer(each) for each in buffers]
    return pa.Array.from_buffers(kind, length, buffers, offset=skipped, children=children)


@pytest.mark.parametrize("seed", range(4))
def test_random_columns_read_as_their_python_lists(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        kind, nulls = draw_type(rng), rng.choice([0, 0.1, 0.6])
        chunks = [draw_array(rng, kind, rng.integers(7), nulls) for _ in range(rng.integers(4))]
        for chunk in chunks:
            chunk.validate(full=True)
        column = chunks[0] if len(chunks) == 1 else pa.chunked_array(chunks, kind)
        check(column)
        if pa.types.is_struct(kind.value_type):
            check(column, fields=["c", "a"])


EVENTS = pa.array(
    [
        [{"pt": 1.5, "charge": -1, "name": "e"}, None, {"pt": 2.5, "charge": None, "name": None}],
        None,
        [],
        [{"pt": None, "charge": 1, "name": "mu"}, {"pt": 4.0, "charge": 1, "name": None}],
    ]
)


def test_only_the_fields_that_are_read_drop_a_row():
    both = from_arrow(EVENTS, "drop", fields=iter(["charge", "pt"]))
    assert list(both) == ["charge", "pt"]
    assert both["pt"].segments == both["charge"].segments
    assert (both["pt"] * both["charge"]).tolist() == [[-1.5], [], [], [4]]
    assert from_arrow(EVENTS, "drop", fields=["pt"])["pt"].tolist() == [[1.5, 2.5], [], [], [4]]
    with pytest.raises(ValueError, match=r"list 1 has a null element in the field 'pt'.*fill="):
        from_arrow(EVENTS[2:], fields=["charge", "pt"])
    with pytest.raises(TypeError, match=r"ragged: a list<struct> .*Ragged\.from_arrow"):
        sr.ragged(EVENTS)


def test_values_in_one_run_are_shared():
    values = pa.array(range(6))
    structs = pa.StructArray.from_arrays([values, pa.array([None, *range(5)])], ["x", "y"])
    for r in (
        from_arrow(pa.ListArray.from_arrays([0, 2, 6], values), "drop"),
        from_arrow(pa.ListArray.from_arrays([0, 2, 6], structs), fill=0)["x"],
        from_arrow(pa.ListArray.from_arrays([0, 2, 6], values.view(pa.timestamp("s")))),
        from_arrow(pa.ListViewArray.from_arrays([0, 6, 2], [2, 0, 4], values)),
        from_arrow(pa.FixedSizeListArray.from_arrays(values, 3)),
    ):
        assert r.values.numpy().ctypes.data == values.buffers()[1].address


@pytest.mark.parametrize(
    "kind",
    [
        *(pa.date32(), pa.date64(), pa.time32("s"), pa.time32("ms"), pa.time64("us")),
        *(pa.time64("ns"), pa.timestamp("s"), pa.timestamp("ns", "Asia/Tokyo"), pa.duration("ms")),
    ],
    ids=str,
)
def test_times_are_their_integers(kind):
    dtype = f"int{kind.bit_width}"
    top = np.iinfo(dtype).max
    times = pa.array([0, top, None, -7], dtype).view(kind)
    for items in times, times.dictionary_encode():
        r = from_arrow(pa.ListArray.from_arrays([1, 2, 4], items), fill=-1)
        assert (r.dtype.name, r.tolist()) == (dtype, [[top], [-1, -7]])


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        *(("uint8", -1), ("int8", 128), ("int64", 0.5), ("int64", np.nan), ("int64", np.inf)),
        *(("int64", 2.0**63), ("bool", 2), ("float32", 1e300), ("float32", 2**24 + 1)),
        *(("float64", 10**400), ("uint64", np.int8(-1)), ("uint8", -1.0)),
    ],
    ids=lambda each: str(each)[:8],
)
def test_a_fill_must_fit_even_without_nulls(dtype, fill):
    with pytest.raises(ValueError, match=f"the {dtype} elements cannot hold fill="):
        from_arrow(pa.array([[]], pa.list_(pa.type_for_alias(dtype))), fill=fill)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("uint64", 2**64 - 1), ("int8", -3.0), ("bool", 0), ("float32", 0.1), ("float16", np.nan)],
)
def test_a_fill_keeps_the_dtype(dtype, fill):
    r = from_arrow(pa.array([[None]], pa.list_(pa.type_for_alias(dtype))), fill=fill)
    np.testing.assert_array_equal(r.values.numpy(), np.array([fill], dtype), strict=True)


def test_bad_options():
    for options, error, cause in (
        ({"nulls": "drop", "fill": 0}, ValueError, "not both"),
        ({"fields": ["pt"], "fill": "0"}, TypeError, "fill must be a bool, an int or a float"),
        ({"fields": ["charge"], "fill": np.nan}, ValueError, "field 'charge' cannot hold fill=nan"),
        ({"fields": ["pt"], "fill": np.timedelta64(1, "ns")}, TypeError, "fill must be"),
        ({"fields": "pt"}, TypeError, "list of names, got 'pt'"),
        ({"fields": []}, ValueError, "fields is empty"),
        ({"fields": ["eta"]}, ValueError, r"no field 'eta'. Choose from \[.*'pt'"),
    ):
        with pytest.raises(error, match=f"from_arrow: .*{cause}"):
            from_arrow(EVENTS, **options)
    with pytest.raises(TypeError, match="fields= needs a list of structs, got list<int64>"):
        from_arrow(pa.array([[1]]), fields=["x"])
    twins = pa.StructArray.from_arrays([pa.array([1]), pa.array([2])], ["x", "x"])
    with pytest.raises(ValueError, match="2 fields are named 'x'"):
        from_arrow(pa.ListArray.from_arrays([0, 1], twins))


@pytest.mark.parametrize(("start", "size"), [(-1, 1), (2, 2), (1, -1), (2**63 - 1, 2**63 - 1)])
def test_a_view_outside_its_child_is_refused(start, size):
    starts, sizes = np.zeros(2, np.int64), np.ones(2, np.int64)
    views = pa.LargeListViewArray.from_arrays(starts, sizes, pa.array([1, 2, 3]))
    starts[1], sizes[1] = start, size  # PyArrow shares these.
    with pytest.raises(ValueError, match=f"malformed: a list has {size} items from offset {start}"):
        from_arrow(views)


@pytest.mark.parametrize("index", [-1, 2])
def test_an_index_outside_its_dictionary_is_refused(index):
    items = pa.DictionaryArray.from_arrays([0, index], [5, 6], safe=False)
    with pytest.raises(ValueError, match=f"malformed: .*index {index} into a dictionary of 2"):
        from_arrow(pa.ListArray.from_arrays([0, 2], items))


def test_parquet_through_pyarrow_polars_and_awkward(tmp_path):
    parquet, pl, ak = map(pytest.importorskip, ("pyarrow.parquet", "polars", "awkward"))
    rng, path = np.random.default_rng(0), tmp_path / "events.parquet"
    kinds = {
        "hits": pa.list_(pa.int64()),
        "jets": pa.list_(pa.struct({"pt": pa.float32(), "tag": pa.bool_()})),
    }
    table = pa.table({name: draw_array(rng, kind, 40, 0.3) for name, kind in kinds.items()})
    writers = (
        lambda: parquet.write_table(table, path, row_group_size=16),
        lambda: pl.DataFrame(table).write_parquet(path, row_group_size=16),
        lambda: ak.to_parquet(ak.from_arrow(table), path, row_group_size=16),
    )
    for write in writers:
        write()
        for read in parquet.read_table, pl.read_parquet, ak.from_parquet:
            stored = read(path)
            for name in kinds:
                check(table[name][3:37], stored[name][3:37])
