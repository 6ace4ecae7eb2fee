"""Item assignment and += write in place, and only what they name."""

import numpy as np
import pytest

import serrate as sr

RNG = np.random.default_rng(0)
SHAPE = (6, 5, 8)
IDS = np.array([4, -1, 0, 4, 2])
LAYOUTS = [
    ((6, 5, 8), lambda x: x),
    ((5, 8, 6), lambda x: x.__array_namespace__().permute_dims(x, (2, 0, 1))),
    ((6, 10, 11), lambda x: x[::-1, ::2, 1:9]),
    ((6, 5, 8), lambda x: x[:, ::-1, ::-1]),
]
KEYS = [
    (IDS,),
    (slice(None), IDS),
    (..., IDS),
    (IDS, IDS[::-1]),
    (IDS[:, None], slice(1, 4), IDS[:3]),
    (slice(None, None, -2), None, IDS[:, None], IDS[:2]),
    (2, slice(None), IDS),
    (IDS[:0],),
    (RNG.random(SHAPE) < 0.5,),
    (RNG.random(SHAPE[:2]) < 0.5,),
    (slice(1, None), RNG.random(SHAPE[1:]) < 0.5),
    (..., RNG.random(SHAPE[2]) < 0.5),
    (np.array(True),),
]


def numbered(shape, dtype="float32", first=0):
    return np.arange(first, first + np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def placed(item, device):
    if isinstance(item, tuple):
        return tuple(placed(each, device) for each in item)
    if isinstance(item, sr.Tensor | sr.Ragged):
        return item.to(device)
    return sr.asarray(item, device=device, copy=True) if isinstance(item, np.ndarray) else item


def test_every_key_layout_and_source(device):
    for stored, view in LAYOUTS:
        for key in KEYS:
            shape = np.empty(SHAPE)[key].shape
            for source in (shape, shape[-1:], (*shape[:-1], 1), None):
                value = -7 if source is None else numbered(source, first=1000)
                expected = numbered(stored)
                x = placed(expected, device)
                view(expected)[key] = value
                view(x)[placed(key, device)] = placed(value, device)
                assert x.tolist() == expected.tolist(), (stored, key, source)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "int64"])
def test_each_size_of_element(device, dtype):
    expected = numbered((6, 19), dtype)
    x = placed(expected, device)
    for key, value in [((IDS,), numbered((5, 19), dtype, 9)), ((expected % 3 == 0,), 3)]:
        expected[key] = value
        x[placed(key, device)] = placed(value, device)
    assert x.tolist() == expected.tolist()


def test_more_axes_than_a_kernel_has_parameters_for(device):
    expected = numbered((3,) * 8)
    x, key = placed(expected, device), (slice(None, None, 2),) * 7 + (np.array([2, 0, 2]),)
    expected[key] = value = -numbered(expected[key].shape)
    x[placed(key, device)] = placed(value, device)
    assert x.tolist() == expected.tolist()


def test_the_last_duplicate_wins(device):
    for rows, count, width in [(9, 100, 1), (5000, 200_000, 1), (200_000, 3000, 1), (50, 900, 4)]:
        ids = RNG.choice(RNG.integers(0, rows, count // 3), count)
        values, expected = numbered((count, width), first=1), np.zeros((rows, width), "float32")
        x = placed(expected, device)
        named, from_end = np.unique(ids[::-1], return_index=True)
        expected[named] = values[::-1][from_end]
        x[placed(ids - rows * RNG.integers(0, 2, count), device)] = placed(values, device)
        np.testing.assert_array_equal(x.to("cpu"), expected)


def test_sources_ids_and_masks_may_overlap_the_target(device):
    x = sr.asarray([3, 2, 0, 1], device=device)
    x[x] = x[::-1]
    assert x.tolist() == [2, 3, 0, 1]
    flags = sr.asarray(np.arange(3000) < 2000, device=device, copy=True)
    flags[flags[::-1]] = False
    assert flags.tolist() == (np.arange(3000) < 1000).tolist()


LENGTHS, COLUMNS = [3, 2, 4, 2], np.array([2, 0, -1])
BATCH_KEYS = [
    (COLUMNS, -1, slice(1, 3)),
    (COLUMNS,),
    (np.array([True, False, False, True]), slice(1, None)),
    (slice(None), np.array([0, 1, 0])),
    (slice(None), sr.ragged([[2, 0], [], [3], [1]])),
    (slice(None, None, -2), slice(None, None, -1)),
    (slice(1, 3), slice(None), COLUMNS),
    (slice(None), slice(1), COLUMNS),
    (slice(None), 0, COLUMNS),
    (..., np.array([True, False, True, False])),
    (2, COLUMNS),
    (sr.Ragged.from_lengths(sr.arange(11) % 3 == 1, LENGTHS), slice(None, None, 2)),
]


def elements(x):
    return np.ravel((x.values if isinstance(x, sr.Ragged) else x).tolist())


@pytest.mark.parametrize("key", BATCH_KEYS)
def test_a_batch_is_written_where_it_would_be_read(device, key):
    values = numbered((sum(LENGTHS), 4))
    old = sr.Ragged.from_lengths(values, LENGTHS)[key]  # Each element is its own flat index.
    first = sr.max(old, axis=1, keepdims=True) if isinstance(old, sr.Ragged) else old[0]
    for new in (-1, old + 100, first + 100):
        r = sr.Ragged.from_lengths(placed(values, device), LENGTHS)
        r[placed(key, device)] = placed(new, device)
        expected = values.copy()
        expected.flat[elements(old).astype(int)] = elements(sr.zeros_like(old) + new)
        assert r.values.tolist() == expected.tolist()


def test_a_bad_id_writes_nothing(device):
    x, r = sr.zeros((3, 4), device=device), sr.ragged([[0, 0], [0]], device=device)
    for target, key in [(x, [0, 3]), (x, ([0, 1], [1, 4])), (r, [0, 2]), (r, (slice(None), 1))]:
        with pytest.raises(IndexError, match="out of range"):
            target[key] = 1
    assert not elements(x).any() and not elements(r).any()


def test_a_bad_id_among_many_or_in_the_source_writes_nothing(device):
    x = sr.zeros(100_000, device=device)
    for count, bad in [(5, 100_000), (3000, -100_001), (50_000, 2**63 - 1)]:
        ids, values = RNG.integers(0, 100_000, count), sr.ones(count, device=device)
        good, ids[count // 2] = placed(ids, device), bad
        with pytest.raises(IndexError, match=f"index: {bad} .*size 100000"):
            x[placed(ids, device)] = values
        with pytest.raises(IndexError, match=f"index: {bad} "):
            x[good] = x[placed(ids, device)] + 1
    assert not sr.any(x != 0)
    x[good] = values
    assert sr.sum(x) == len(set(good.tolist()))


def test_a_mask_in_any_order_of_memory(device):
    mask = RNG.random(SHAPE) < 0.5
    for order in [(2, 0, 1), (1, 0, 2), (2, 1, 0)]:
        axes, host = (0, *(1 + each for each in order)), numbered((2, *SHAPE))
        expected = np.where(mask, -1, host).transpose(axes)
        in_that_order = sr.permute_dims(placed(host, device), axes)
        for x in (in_that_order, sr.asarray(in_that_order, copy=True)):
            x[:, sr.permute_dims(placed(mask, device), order)] = -1
            assert x.tolist() == expected.tolist()


def test_borrowed_memory_is_written():
    host = numbered((4, 6))
    sr.from_dlpack(host.T[::2])[[2, 0], 1] = -1
    assert np.argwhere(host < 0).tolist() == [[1, 0], [1, 4]]


def test_operators_act_as_if_the_operand_were_copied(device):
    expected = numbered((37, 37))
    x = placed(expected, device)
    for each in (expected, x):
        each += each
        each += each.T
        each[1:] -= each[:-1]
        each[::2, 3:] += each[0, 3:]
        each[:, ::-1] *= 2
    assert x.tolist() == expected.tolist()


def test_an_operator_counts_a_shared_element_once():
    host = np.zeros(6, "float32")
    windows = sr.from_dlpack(np.lib.stride_tricks.as_strided(host, (4, 3), (4, 4)))
    windows += 1
    assert host.tolist() == [1] * 6


def test_writes_take_no_memory_for_the_rest(device):
    table = sr.zeros((4096, 64), device=device)
    r, mask = sr.Ragged.from_lengths(table, [2048, 2048]), table == 0
    ids, row = sr.asarray([1, 5], device=device), sr.ones(64, device=device)
    sr.reset_peak(device)
    before = sr.stats(device).bytes_in_use
    table[mask] = 1
    table.T[ids] = 2
    table[ids, ids] = 3
    r[:, ids] = row
    r[:, :2] = 4
    table += row
    r *= 2
    assert sr.stats(device).bytes_peak - before < 16384
    assert table[:3, :2].tolist() == [[10, 10], [10, 10], [4, 6]]
