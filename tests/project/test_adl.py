"""The ADL example, on a few events."""

import importlib.util
import re
import sys

import numpy as np
import pytest

from examples.adl.__main__ import main
from examples.adl.histograms import agree


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["adl", *map(str, arguments)])
    main()


def test_the_queries_agree_with_awkward_and_are_plotted(monkeypatch, capsys, tmp_path):
    pytest.importorskip("pyarrow")
    pytest.importorskip("awkward")
    picture, can_plot = tmp_path / "adl.png", importlib.util.find_spec("matplotlib") is not None
    run(monkeypatch, "--events", 3000, f"--plot={picture}" if can_plot else "--no-plot")
    printed = capsys.readouterr().out
    entries = re.findall(r"^.* ([\d,]+) +[\d,]+$", printed, re.MULTILINE)
    assert len(entries) == 9 and min(int(each.replace(",", "")) for each in entries) > 200
    assert "All histograms agree" in printed
    assert not can_plot or picture.read_bytes().startswith(b"\x89PNG")


def test_only_a_rare_entry_may_change_bins():
    counts = np.array([500, 300, 200])
    assert agree(counts, np.array([499, 301, 200]))
    assert not agree(counts, np.array([498, 302, 200]))


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "awkward", None)
    with pytest.raises(SystemExit, match=r"^adl: needs .*awkward.*\[adl\]'$"):
        run(monkeypatch)
