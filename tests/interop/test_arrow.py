"""Ragged batches from and to Arrow, through PyArrow and Polars."""

import ctypes
import gc
import threading
import weakref

import numpy as np
import pytest
from support import DTYPES, assert_same, batch, bits, draw, output_of

import serrate as sr

pa = pytest.importorskip("pyarrow")

ARROW_DTYPES = [dtype for dtype in DTYPES if dtype != "bfloat16"]
LISTS = [[1, 2], [], [3], [4, 5, 6]]
from_arrow = sr.Ragged.from_arrow


@pytest.fixture
def pl():
    return pytest.importorskip("polars")


def address(r):
    return r.values.numpy().ctypes.data


def list_array(offsets, values, null=None):
    mask = None if null is None else pa.array(null)
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values, mask=mask)


class Producer:
    """Hands over capsules that a test has prepared."""

    def __init__(self, capsules):
        self.capsules = capsules

    def __arrow_c_array__(self, requested_schema=None):
        return self.capsules


def struct_in(capsule):
    """An ArrowArray as words: length, null count, offset, two counts, buffers, children, ..."""
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return words(signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"arrow_array"))


def words(pointer):
    return (ctypes.c_int64 * 10).from_address(pointer)


def child_of(struct):
    return words(words(struct[6])[0])


@pytest.mark.parametrize("trailing", [(), (3,), (2, 1, 3), (0,), (2, 0)], ids=str)
@pytest.mark.parametrize("dtype", ARROW_DTYPES)
def test_there_and_back(dtype, trailing):
    r, segments = batch([3, 0, 9, 1], sr.cpu(), trailing, dtype)
    element = pa.from_numpy_dtype(np.dtype(dtype))
    for size in reversed(trailing):
        element = pa.list_(element, size)
    for array, kind in (pa.array(r), pa.large_list), (pa.array(r, pa.list_(element)), pa.list_):
        array.validate(full=True)
        assert array.type == kind(element)
        assert array.to_pylist() == r.tolist()
        back = from_arrow(array)
        assert (back.dtype, back.shape, bits(back)) == (r.dtype, r.shape, bits(r))
        assert_same(from_arrow(array[2:]), segments[2:])
    assert pa.field(r).type == pa.large_list(element)


def test_one_chunk_is_shared_read_only_and_kept_alive():
    gc.collect()
    before = pa.total_allocated_bytes()
    array = pa.array([list(range(1000)), [7]])
    start = array.values.buffers()[1].address
    r, chunked = from_arrow(array), from_arrow(pa.chunked_array([array[:0], array]))
    assert address(r) == address(chunked) == start
    with pytest.raises(ValueError, match="read-only"):
        r.values[0] = 1
    last = r[1]
    del array, r, chunked
    assert pa.total_allocated_bytes() >= before + 8000
    assert last.tolist() == [7]
    del last
    assert pa.total_allocated_bytes() == before


def test_several_chunks_are_copied():
    array = pa.array(LISTS)
    r = from_arrow(pa.chunked_array([array[2:], array[:0], array]))
    assert r.tolist() == LISTS[2:] + LISTS
    r.values[...] = 0
    assert array.to_pylist() == LISTS


def test_nothing_at_all():
    kind = pa.list_(pa.list_(pa.int16(), 3))
    for empty in pa.chunked_array([], kind), pa.array([], kind), pa.array([[[1, 2, 3]]], kind)[1:]:
        r = from_arrow(empty)
        assert (r.shape, r.dtype) == ((0, None, 3), sr.int16)
        assert pa.array(r, kind).equals(pa.array([], kind))
    untyped = from_arrow(pa.array([[], []]))
    assert (untyped.tolist(), untyped.dtype) == ([[], []], sr.float32)


@pytest.mark.parametrize("dtype", ["bool", "int32"])
def test_slices_at_every_level_skip_the_nulls_outside_them(dtype):
    leaves = pa.array([None] * 5 + draw((66,), dtype).tolist())[5:]
    pairs = pa.FixedSizeListArray.from_arrays(leaves, 2, mask=pa.array([True] * 3 + [False] * 30))
    rows = pa.FixedSizeListArray.from_arrays(pairs[3:], 3)[1:]
    array = list_array([0, 1, 3, 3, 8, 9], rows, [True, False, False, False, True])[1:4]
    assert from_arrow(array).tolist() == array.to_pylist()


def test_null_lists():
    array = pa.array([[1], None, [2, 3], None])
    with pytest.raises(ValueError, match=r"from_arrow: list 2 is null.*nulls='empty'"):
        from_arrow(pa.chunked_array([array[:1], array]))
    r = from_arrow(array, nulls="empty")
    assert r.tolist() == [[1], [], [2, 3], []]
    assert address(r) == array.values.buffers()[1].address
    with pytest.raises(ValueError, match="nulls must be 'raise', 'empty' or 'drop', got 'skip'"):
        from_arrow(array, nulls="skip")


def test_a_null_list_hides_its_values_even_null_ones():
    null = [False, True, False]
    flat = list_array([0, 1, 4, 5], pa.array([1, 8, None, 9, 2]), null)
    assert from_arrow(flat, nulls="empty").tolist() == [[1], [], [2]]
    rows = pa.array([[1, 2], None, [None, 9], [3, 4]], pa.list_(pa.int8(), 2))
    wide = list_array([0, 1, 3, 4], rows, null)
    assert from_arrow(wide, nulls="empty").tolist() == [[[1, 2]], [], [[3, 4]]]


@pytest.mark.parametrize("nulls", ["raise", "empty"])
def test_null_elements_raise_unless_dropped_or_filled(nulls):
    pairs = pa.list_(pa.list_(pa.int8(), 2))
    for array in (
        pa.array([[1], [], [None, 2]]),
        pa.array([[], [], [None]]),
        pa.array([[[1, 2]], [], [None]], pairs),
        pa.array([[[1, 2]], [], [[3, None]]], pairs),
    ):
        with pytest.raises(ValueError, match="from_arrow: list 2 has a null element"):
            from_arrow(array, nulls=nulls)


def test_unaligned_buffers():
    def shifted(values):
        return pa.py_buffer(np.frombuffer(b"\0" + values.tobytes(), np.uint8).copy()[1:])

    values = pa.Array.from_buffers(pa.float64(), 3, [None, shifted(np.array([1.0, 2, 3]))])
    buffers = [None, shifted(np.array([0, 2, 3]))]
    array = pa.Array.from_buffers(pa.large_list(pa.float64()), 2, buffers, children=[values])
    r = from_arrow(array)
    assert address(r) % 8 == 0
    assert sr.sum(r, axis=1).tolist() == [3, 3]


def test_buffers_that_hold_nothing_may_be_absent():
    for lists in [], [[], []]:
        capsules = pa.array(lists, pa.list_(pa.int8())).__arrow_c_array__()
        struct = struct_in(capsules[1])
        struct[1] = -1  # Nulls not counted, and no bitmap.
        words(struct[5])[0] = words(child_of(struct)[5])[1] = 0
        if not lists:
            words(struct[5])[1] = 0
        assert from_arrow(Producer(capsules)).tolist() == lists


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda struct: struct.__setitem__(2, -1), "offset -1"),
        (lambda struct: struct.__setitem__(2, 2**62), "needs a buffer of"),
        (lambda struct: struct.__setitem__(1, 1), "lacks its validity buffer"),
        (lambda struct: struct.__setitem__(4, 0), "has 0 children"),
        (lambda struct: child_of(struct).__setitem__(0, 5), "6 items of a child that has 5"),
        (lambda struct: words(child_of(struct)[5]).__setitem__(1, 0), "lacks its data buffer"),
        (lambda struct: words(words(struct[5])[1]).__setitem__(0, -1), "start at -1"),
        (lambda struct: words(words(struct[5])[1]).__setitem__(1, 9), "fall from 9 to 2"),
    ],
)
def test_a_malformed_array_is_refused(damage, cause):
    capsules = sr.ragged(LISTS).__arrow_c_array__()
    damage(struct_in(capsules[1]))
    with pytest.raises(ValueError, match=f"from_arrow: the Arrow array is malformed: .*{cause}"):
        from_arrow(Producer(capsules))


def test_capsules_must_be_the_right_ones_and_unused():
    schema, array = pa.array(LISTS).__arrow_c_array__()
    with pytest.raises(TypeError, match="capsule named 'arrow_schema'"):
        from_arrow(Producer((array, schema)))
    assert from_arrow(Producer((schema, array))).tolist() == LISTS
    with pytest.raises(ValueError, match="released already"):
        from_arrow(Producer((schema, array)))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (pa.array([["a"]]), "bools, integers or floats, got list<string>"),
        (pa.array([[{"x": 1, "s": "a"}]]), r"the field 's' is string. .*fields=\[...\]"),
        (pa.array([[{"p": {"x": 1}}]]), "the field 'p' is struct. Unnest"),
        (pa.array([[1]], pa.list_(pa.decimal128(5))), "got list<decimal>. Cast"),
        (list_array([0, 1], pa.array(["a"]).dictionary_encode()), "got list<dictionary<string>>"),
        (pa.chunked_array([[1.5]]), "must be a list, got float64. .*asarray"),
        (pa.table({"x": LISTS}), r"got struct. Pass one column of \['x'\]"),
        (LISTS, "__arrow_c_stream__, got list"),
    ],
)
def test_unsupported_types_are_named(given, cause):
    with pytest.raises(TypeError, match=f"from_arrow: .*{cause}"):
        from_arrow(given)


def test_a_failing_stream_gives_its_reason():
    def batches():
        raise RuntimeError("the disk is gone")
        yield

    reader = pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int8()}), batches())
    # PyArrow's only lazy streams are tables, which from_arrow refuses before it reads a chunk.
    from serrate._arrow_abi import Stream

    with pytest.raises(OSError, match=r"from_arrow: the Arrow stream failed: .*the disk is gone"):
        Stream("from_arrow", reader.__arrow_c_stream__()).next_chunk()


def test_parquet_with_several_row_groups(tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    r, segments = batch([i % 7 for i in range(100)], sr.cpu(), (2,))
    parquet.write_table(pa.table({"x": pa.array(r)}), tmp_path / "x.parquet", row_group_size=30)
    column = parquet.read_table(tmp_path / "x.parquet")["x"]
    assert column.num_chunks == 4
    assert_same(from_arrow(column), segments)
    assert_same(from_arrow(column[25:95]), segments[25:95])


@pytest.mark.parametrize("trailing", [(), (2, 3)], ids=str)
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32"])
def test_polars_there_and_back(pl, dtype, trailing):
    r, segments = batch([3, 0, 9, 1], sr.cpu(), trailing, dtype)
    series = pl.Series(r)
    assert series.to_list() == r.tolist()
    assert from_arrow(series).dtype == r.dtype
    assert_same(from_arrow(series[2:]), segments[2:])
    assert_same(from_arrow(pl.concat([series[2:], series], rechunk=False)), segments[2:] + segments)


def test_polars_nulls_and_strings(pl):
    frame = pl.DataFrame({"x": LISTS, "keep": [True, True, False, True]})
    masked = frame.select(pl.when("keep").then("x"))["x"]
    assert from_arrow(masked, nulls="empty").tolist() == [[1, 2], [], [], [4, 5, 6]]
    assert from_arrow(pl.Series([[], []])).tolist() == [[], []]
    with pytest.raises(TypeError, match="string"):
        from_arrow(pl.Series([["a"]]))


def test_an_export_shares_contiguous_values_and_copies_others():
    r = sr.ragged(LISTS)
    assert pa.array(r).values.buffers()[1].address == address(r)
    assert pa.array(r[2:]).to_pylist() == LISTS[2:]
    assert address(from_arrow(r)) == address(r)
    for layout in "column gaps", "reversed", "transposed":
        strided, _ = batch([2, 0, 3], sr.cpu(), (4,), layout=layout)
        assert pa.array(strided).to_pylist() == strided.tolist()


def test_requested_types():
    for kind in pa.list_(pa.float32()), pa.large_list(pa.field("x", pa.uint8(), nullable=False)):
        cast = pa.array(sr.ragged(LISTS), type=kind)
        assert (cast.type, cast.to_pylist()) == (kind, LISTS)
    with pytest.raises(TypeError, match="must nest as large_list<int64> does, got int64"):
        pa.array(sr.ragged(LISTS), type=pa.int64())
    request = pa.list_view(pa.int64()).__arrow_c_schema__()
    unchanged = pa.array(Producer(sr.ragged(LISTS).__arrow_c_array__(request)))
    assert (unchanged.type, unchanged.to_pylist()) == (pa.large_list(pa.int64()), LISTS)


@pytest.mark.parametrize(
    ("value", "dtype"), [(-1, "uint64"), (300, "int8"), (1.5, "int32"), (2**53 + 1, "float64")]
)
def test_a_requested_type_must_hold_the_values(value, dtype):
    with pytest.raises(ValueError, match=f"the requested {dtype} cannot hold {value}"):
        pa.array(sr.ragged([[0, value]]), type=pa.list_(pa.from_numpy_dtype(np.dtype(dtype))))


def test_what_arrow_cannot_hold():
    with pytest.raises(TypeError, match="Arrow has no bfloat16"):
        pa.array(sr.ragged(LISTS, dtype=sr.bfloat16))
    with pytest.raises(sr.TraceError, match="__arrow_c_array__"):
        sr.fuse(lambda r: pa.array(r))(sr.ragged(LISTS))


def test_an_export_needs_the_cpu(accelerator):
    with pytest.raises(TypeError, match=r'\.to\("cpu"\)'):
        sr.ragged(LISTS, device=accelerator).__arrow_c_array__()


def test_exported_memory_lives_until_it_is_released():
    for export in pa.array, sr.Ragged.__arrow_c_array__:
        values = np.arange(6)
        alive, exported = weakref.ref(values), export(sr.Ragged.from_lengths(values, [2, 4]))
        del values
        assert alive() is not None
        del exported
        assert alive() is None


def test_release_on_another_thread_without_the_gil():
    values = np.arange(6)
    alive, (_, capsule) = weakref.ref(values), sr.Ragged(values, [6]).__arrow_c_array__()
    del values
    struct = struct_in(capsule)
    release = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(struct[8])  # ctypes drops the GIL to call.
    thread = threading.Thread(target=release, args=(ctypes.addressof(struct),))
    thread.start()
    thread.join()
    assert (struct[8], alive()) == (0, None)


def test_arrow_loads_on_first_use_and_exit_is_clean_with_exports_alive(pl):
    script = """
        print([name for name in sys.modules if "arrow" in name])
        import polars, pyarrow
        r = sr.ragged([[1.0, 2.0], [3.0]])
        kept = [pyarrow.array(r), polars.Series(r), r.__arrow_c_array__()]
        kept += [sr.Ragged.from_arrow(each) for each in kept[:2]]
        kept += [pyarrow.array(kept[-1]), kept]
    """
    assert output_of(script) == "[]"


@pytest.mark.parametrize("dtype", ARROW_DTYPES)
def test_a_tensor_is_a_column(pl, dtype):
    values = draw((21,), dtype)
    for part in slice(None), slice(3, None), slice(None, None, -2), slice(0):
        x = sr.asarray(values)[part]
        array = pa.array(x)
        array.validate(full=True)
        assert array.equals(pa.array(values[part]))
        assert pl.Series(x).to_list() == values[part].tolist()


def test_a_tensor_is_shared_and_follows_a_requested_type():
    x = sr.arange(4)
    assert pa.array(x).buffers()[1].address == x.numpy().ctypes.data
    assert pa.array(x, pa.float32()).equals(pa.array([0, 1, 2, 3], pa.float32()))
    assert pa.table({"x": x})["x"].to_pylist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="the requested uint8 cannot hold -1"):
        pa.array(x - 1, pa.uint8())
    with pytest.raises(TypeError, match="must nest as int64 does, got list<int64>"):
        pa.array(x, pa.list_(pa.int64()))


def test_tensors_that_are_no_column(device):
    for shape in (), (2, 3):
        with pytest.raises(TypeError, match=r"must be 1-D.*got shape"):
            pa.array(sr.zeros(shape))
    with pytest.raises(sr.TraceError, match="__arrow_c_array__"):
        sr.fuse(lambda x: pa.array(x + 1))(sr.zeros(3))
    x = sr.ones((2, 3), device=device)
    if device != sr.cpu():
        with pytest.raises(TypeError, match=r'Tensor on .*\.to\("cpu"\)'):
            pa.array(x[0])
    assert sr.ragged(x).tolist() == sr.ragged(list(x)).tolist() == x.tolist()
    assert sr.ragged(x).device == sr.asarray([x[0]]).device == device
