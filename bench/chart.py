"""Draws the main ragged rows: serrate among the floor, the loop and the fastest peer."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.libraries import load
from bench.loops import LOOP
from bench.timing import FLOOR, SERRATE, Result

CHARTED = ("sum", "softmax", "spread")
PEER = "fastest peer"
# Marker and colour. The markers differ so that colour is not needed.
STYLES = {
    FLOOR: ("|", "black"),
    LOOP: ("s", "#aaaaaa"),
    PEER: ("^", "#d55e00"),
    SERRATE: ("o", "#0072b2"),
}


def _times(result: Result) -> dict[str, float | None]:
    ours, speedup = result.values[SERRATE], result.ratios.get("speedup")
    return result.values | {PEER: ours and speedup and ours * speedup}


def draw(results: Mapping[str, Sequence[Result]], title: str, path: Path) -> None:
    load("matplotlib").rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    names = [name for name in CHARTED if name in results]
    figure = load("matplotlib.figure").Figure(figsize=(9, 3), layout="constrained")
    (panels,) = figure.subplots(1, len(names), sharex=True, sharey=True, squeeze=False)
    for name, panel in zip(names, panels, strict=True):
        cells = [result.cell for result in results[name]]
        for way, (marker, colour) in STYLES.items():
            times = [_times(result).get(way) for result in results[name]]
            panel.plot(times, cells, marker, color=colour, label=way)
        panel.set(
            title=name, xscale="log", xlabel="ms (less is better)", ylim=(len(cells) - 0.5, -0.5)
        )
        panel.xaxis.set_major_formatter("{x:g}")
        panel.grid(color="#eeeeee")
    figure.suptitle(title)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(
        path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None
    )
