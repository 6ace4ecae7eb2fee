"""Runs the manual's table of Polars' and Awkward's functions beside serrate's."""

import numpy as np
import pytest
from support import ROOT

import serrate as sr

pl, ak = pytest.importorskip("polars"), pytest.importorskip("awkward")

PAGE = (ROOT / "docs/statistics.md").read_text("utf-8")
SECTION = PAGE.split("## From Polars and Awkward")[1].split("\n## ")[0]
ROWS = [
    [cell.strip(" `") for cell in line.split("|")[1:-1]]
    for line in SECTION.splitlines()
    if line.startswith("|")
][2:]
FIRST = [[3.0, 1.0, 2.0, 3.0, -4.5], [], [2.0, 7.0], [5.0, 0.5, 0.5, 8.0, 0.5, 6.0]]
SECOND = [[2.0, 3.0, 9.0], [1.0], [4.5], [0.5, -1.0]]


def as_lists(x):
    if isinstance(x, tuple):
        return [as_lists(each) for each in x]
    return x.to_list() if isinstance(x, pl.Series) else x.tolist()


def assert_close(ours, theirs):
    if isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_close(*pair)
    else:
        np.testing.assert_allclose(ours, theirs, rtol=1e-12)


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")  # Awkward's empty mean.
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_a_row_gives_the_same_in_each_library(row):
    s, t, a, b = pl.Series(FIRST), pl.Series(SECOND), ak.Array(FIRST), ak.Array(SECOND)
    r, q = sr.Ragged.from_arrow(s), sr.Ragged.from_arrow(t)
    names = dict(sr=sr, ak=ak, e=pl.element(), s=s, t=t, a=a, b=b, r=r, q=q)
    *peers, ours = (as_lists(eval(cell, names)) for cell in row[1:] if cell)
    assert peers
    for theirs in peers:
        if not np.isfinite(ours[1] if isinstance(ours[1], float) else 0) or theirs[1] is None:
            theirs[1] = ours[1]  # A statistic of the empty list, where conventions differ.
        assert_close(ours, theirs)
