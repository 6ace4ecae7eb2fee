"""How time and memory grow when a batch has ten times the segments, or segments ten times as long.

The other rows check these ops' results, and tests/robustness/test_huge.py does at larger sizes.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import serrate as sr
from bench.batches import DISTRIBUTIONS, Lengths, draw_lengths
from bench.memory import serrate_peak
from bench.ragged import SPREAD
from bench.report import Row, Target
from bench.timing import SERRATE, Bench, Call, Cell, Result, Way, ratio

FACTOR = 10
BASELINE = "a tenth"


def _pooled(r: sr.Ragged) -> Any:
    return sr.sum(sr.sum(sr.softmax(r, axis=1) * r, axis=1))


OPS: dict[str, Callable[[sr.Ragged], Any]] = {
    "softmax": lambda r: sr.softmax(r, axis=1),
    "spread": SPREAD,
    "gradient": sr.fuse(sr.grad(_pooled)),
    "scan": lambda r: sr.cumulative_sum(r, axis=1),
    "mask": lambda r: r[r > 0],
}
GROWTHS: dict[str, Callable[[Lengths], Lengths]] = {
    "more": lambda lengths: np.tile(lengths, FACTOR),
    "longer": lambda lengths: lengths * FACTOR,
}


def _batch(lengths: Lengths, bench: Bench) -> sr.Ragged:
    values = sr.randn(int(lengths.sum()), seed=0, device=bench.machine.device)
    return sr.Ragged.from_lengths(values, lengths)


def _compare(name: str, small: Call, large: Call, bench: Bench) -> Result:
    result = bench.measure(Cell(name, lambda: large, (), baselines=[Way(BASELINE, lambda: small)]))
    result.ratios["x time"] = ratio(result.values[SERRATE], result.values[BASELINE])
    result.ratios["x memory"] = ratio(*(serrate_peak(f, bench.machine) for f in (large, small)))
    return result


def _scaling(bench: Bench) -> Iterator[Result]:
    for distribution in DISTRIBUTIONS:
        lengths = draw_lengths(distribution, bench.machine.elements)
        for growth, grown in GROWTHS.items():
            names = {f"{op} {distribution} {growth}": call for op, call in OPS.items()}
            if not any(map(bench.wants, names)):
                continue
            batches = _batch(lengths, bench), _batch(grown(lengths), bench)
            for name in filter(bench.wants, names):
                small, large = (functools.partial(names[name], each) for each in batches)
                yield _compare(name, small, large, bench)


_ABOUT_TENFOLD = [Target("every", column, "<=", 1.5 * FACTOR) for column in ("x time", "x memory")]

ROWS = [Row("scaling", "ten times the rows at width 1, ms", _scaling, *[_ABOUT_TENFOLD] * 3)]
