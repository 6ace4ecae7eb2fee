"""What users have stored must open in every later release."""

import pickle
import sys

import pytest
from fusion import test_modules
from support import ROOT

import serrate as sr


def test_arrays_saved_in_format_1_still_load():
    # Never write this file again: it stands for those that users have saved.
    saved = pickle.loads((ROOT / "tests/data/arrays_format_1.pickle").read_bytes())
    assert (saved["tensor"].dtype, saved["tensor"].tolist()) == (sr.bfloat16, [[1.5, -2], [0, 3]])
    assert (saved["ragged"].dtype, saved["ragged"].tolist()) == (sr.int16, [[1, 2], [], [-3]])
    assert saved["segments"] == sr.Segments.from_lengths([2, 0, 1])
    assert (saved["dtype"], saved["device"]) == (sr.uint8, sr.cuda(1))
    assert saved["fused"](sr.ones(2)).item() == 2


def test_a_nested_batch_saved_in_format_2_still_loads():
    saved = pickle.loads((ROOT / "tests/data/arrays_format_2.pickle").read_bytes())
    assert (saved.dtype, saved.shape) == (sr.int16, (3, None, None, 2))
    assert saved.tolist() == [[[[1, 2], [3, 4]], []], [], [[[5, -6]]]]


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("depth", [1, 2, 8])
def test_only_a_nested_batch_needs_format_2(depth, protocol, device):
    r = sr.arange(4, device=device)
    for _ in range(depth):
        r = sr.Ragged(r, [1, 0, 2, 1])
    assert r.__reduce_ex__(protocol)[1][0] == min(depth, 2)
    back = pickle.loads(pickle.dumps(r[1:], protocol))
    assert (back.tolist(), back.device, back.ragged_axes) == (r.tolist()[1:], device, depth)


def test_a_damaged_nested_pickle_is_refused():
    r = sr.ragged([[[1, 2], [3]]], ragged_axes=2)
    restore, (version, kind, rows, outer, inner) = r.__reduce_ex__(4)
    for fields, cause in [
        ((), "2 to 8 ragged axes, got 0"),
        ((rows, *[inner] * 9), "2 to 8 ragged axes, got 9"),
        ((r, outer, inner), "values must be a Tensor"),
        ((rows, [2], inner), "segments of axis 1 must be a Segments"),
        ((rows, inner, inner), "lengths of axis 1 add up to 3, not to 2"),
        ((rows[1:], outer, inner), "lengths of axis 2 add up to 3, not to 2"),
    ]:
        with pytest.raises(ValueError, match=f"damaged: .*{cause}"):
            restore(version, kind, *fields)
    with pytest.raises(ValueError, match="values must be a Tensor"):
        restore(1, kind, r.values, outer)


def test_a_module_saved_in_format_1_still_loads(monkeypatch):
    monkeypatch.setitem(sys.modules, "test_modules", test_modules)  # The pickle names its class so.
    saved = pickle.loads((ROOT / "tests/data/module_format_1.pickle").read_bytes())
    assert (saved.width, saved(sr.ones(1)).tolist()) == (3, [1, 2, 3])


def test_a_grouping_saved_in_format_1_still_loads():
    saved = pickle.loads((ROOT / "tests/data/grouping_format_1.pickle").read_bytes())
    assert saved.group(sr.asarray([7, 8, 9])).tolist() == [[8], [], [7, 9], []]


def test_a_grouping_saved_in_format_2_still_loads():
    saved = pickle.loads((ROOT / "tests/data/grouping_format_2.pickle").read_bytes())
    assert saved.keys.tolist() == [-7, 2**62]
    assert saved.group(sr.asarray([7, 8, 9])).tolist() == [[8], [7, 9]]


def test_a_damaged_or_newer_pickle_is_refused():
    restore, (version, *fields, data) = sr.ones(3).__reduce_ex__(4)
    with pytest.raises(ValueError, match="11 pickled bytes"):
        restore(version, *fields, data[:-1])
    with pytest.raises(ValueError, match="Upgrade"):
        restore(3, *fields, data)


def test_format_1_cache_statistics_open():
    saved = b"cserrate._fuse\nCacheInfo\n(I3\nI1\ntR."
    assert pickle.loads(saved) == sr.CacheInfo(hits=3, misses=1)
