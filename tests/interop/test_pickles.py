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
        restore(version + 1, *fields, data)


def test_format_1_cache_statistics_open():
    saved = b"cserrate._fuse\nCacheInfo\n(I3\nI1\ntR."
    assert pickle.loads(saved) == sr.CacheInfo(hits=3, misses=1)
