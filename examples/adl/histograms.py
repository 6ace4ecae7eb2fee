"""What the queries fill, and how two results are compared and drawn."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

BINS = 100


class Axis(NamedTuple):
    """Equal bins from 0 up to `end`."""

    label: str
    end: float


MET = Axis("missing $E_T$ (GeV)", 200)
JET_PT = Axis("jet $p_T$ (GeV)", 200)
TRIJET_PT = Axis("trijet $p_T$ (GeV)", 300)
BTAG = Axis("largest b-tag", 1)
SUM_PT = Axis("sum of jet $p_T$ (GeV)", 600)
TRANSVERSE_MASS = Axis("transverse mass (GeV)", 200)


class Histogram(NamedTuple):
    title: str
    axis: Axis
    counts: NDArray[np.int64]


def agree(ours: NDArray[np.int64], theirs: NDArray[np.int64]) -> bool:
    """Two libraries round differently, so a rare entry crosses an edge or a cut."""
    return bool(np.abs(ours - theirs).sum() <= 2 + theirs.sum() // 5000)


def plot(histograms: Sequence[Histogram], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 10), layout="constrained")
    for place, (title, axis, counts) in enumerate(histograms, 1):
        panel = figure.add_subplot(3, 3, place, title=title, xlabel=axis.label, ylabel="entries")
        panel.stairs(counts, np.linspace(0, axis.end, BINS + 1), fill=True)
    figure.savefig(path)
