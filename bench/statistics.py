"""The row for statistics of each segment, against Polars and Awkward Array on the CPU."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import serrate as sr
from bench.batches import draw_lengths
from bench.libraries import load
from bench.report import Row, Target
from bench.timing import Bench, Call, Cell, Result, Way

Values = NDArray[np.float64]

ELEMENTS, MEAN_LENGTHS, WINDOW = 10**6, (10, 1000), 5
CHECKED_SEGMENTS = 50


@dataclass(frozen=True)
class Statistic:
    """One job in each library's words. Empty segments give 0, so that results can be compared."""

    serrate: Callable[[sr.Ragged], Any]
    of_segment: Callable[[Values], Any]
    polars: Callable[[Any, Any], Any]  # Given the module and the column.
    awkward: Callable[[Any, Any], Any]


def _ranks(x: Values) -> Values:
    return np.asarray(((x[:, None] > x).sum(1) + (x[:, None] >= x).sum(1) + 1) / 2)


def _rolling_means(x: Values) -> list[Any]:
    return [x[max(0, i - WINDOW + 1) : i + 1].mean() for i in range(len(x))]


# Awkward has none of the four, so these are written with its sort and its flat arrays.


def _awkward_median(ak: Any, x: Any) -> Any:
    ordered, counts = ak.to_numpy(ak.flatten(ak.sort(x))), ak.to_numpy(ak.num(x))
    starts = np.cumsum(counts) - counts
    low, high = (ordered.take(starts + n // 2, mode="clip") for n in (counts - 1, counts))
    return np.where(counts > 0, (low + high) / 2, 0)


def _awkward_rank(ak: Any, x: Any) -> Any:
    """Ordinal ranks, which are less work, and the same where there are no ties."""
    counts = ak.to_numpy(ak.num(x))
    starts = np.repeat(np.cumsum(counts) - counts, counts)
    ranks = np.empty(len(starts))
    ranks[ak.to_numpy(ak.flatten(ak.argsort(x))) + starts] = np.arange(1, len(starts) + 1) - starts
    return ranks


def _awkward_rolling_mean(ak: Any, x: Any) -> Any:
    """Differences of one running sum, which is fast but lets a NaN spoil all later windows."""
    counts = np.minimum(ak.to_numpy(ak.flatten(ak.local_index(x))) + 1, WINDOW)
    sums = np.concatenate([[0], np.cumsum(ak.to_numpy(ak.flatten(x)))])
    return (sums[1:] - sums[np.arange(1, len(sums)) - counts]) / counts


STATISTICS = {
    "median": Statistic(
        lambda r: sr.median(r, axis=1, empty=0),
        lambda x: [np.median(x) if len(x) else 0],
        lambda pl, x: x.list.median().fill_null(0),
        _awkward_median,
    ),
    "rank": Statistic(
        lambda r: sr.rank(r, axis=1).values,
        _ranks,
        lambda pl, x: x.list.eval(pl.element().rank()),
        _awkward_rank,
    ),
    "rolling mean": Statistic(
        lambda r: sr.rolling(r, WINDOW, "mean", axis=1).values,
        _rolling_means,
        lambda pl, x: x.list.eval(pl.element().rolling_mean(WINDOW, min_samples=1)),
        _awkward_rolling_mean,
    ),
    "distinct count": Statistic(
        lambda r: sr.unique_values(r, axis=1).lengths,
        lambda x: [len(set(x))],
        lambda pl, x: x.list.n_unique(),
        lambda ak, x: ak.to_numpy(ak.num(ak.run_lengths(ak.sort(x)))),
    ),
}


def _from_polars(frame: Any) -> Any:
    column = frame["x"]
    return (column.to_arrow().flatten() if column.dtype.is_nested() else column).to_numpy()


def _cell(name: str, statistic: Statistic, values: Values, lengths: NDArray[np.int64]) -> Cell:
    offsets = np.concatenate([[0], np.cumsum(lengths)])

    def with_serrate() -> Call:
        return functools.partial(statistic.serrate, sr.Ragged.from_lengths(values, lengths))

    def with_polars(engine: str) -> Call:
        pl, lists = load("polars"), load("pyarrow").LargeListArray.from_arrays(offsets, values)
        query = pl.DataFrame({"x": lists}).lazy().select(statistic.polars(pl, pl.col("x")))
        return lambda: query.collect(engine=engine)

    def with_awkward() -> Call:
        ak = load("awkward")
        return functools.partial(statistic.awkward, ak, ak.unflatten(values, lengths))

    spans = itertools.pairwise(offsets[: CHECKED_SEGMENTS + 1])
    expected = np.concatenate([statistic.of_segment(values[start:end]) for start, end in spans])
    peers = [
        Way("polars", functools.partial(with_polars, "in-memory"), arrange=_from_polars),
        Way("polars streaming", functools.partial(with_polars, "streaming"), arrange=_from_polars),
        Way("awkward", with_awkward),
    ]
    samples = [(np.s_[: len(expected),], expected)]
    return Cell(name, with_serrate, samples, peers, tolerance=1e-9, settles=True)


def _statistics_rows(bench: Bench) -> Iterator[Result]:
    values = np.random.default_rng(1).standard_normal(min(ELEMENTS, bench.machine.elements))
    for (job, statistic), length in itertools.product(STATISTICS.items(), MEAN_LENGTHS):
        if bench.wants(name := f"{job} {length}"):
            lengths = draw_lengths(str(length), len(values))
            yield bench.measure(_cell(name, statistic, values, lengths))


_TARGETS = [Target("mean", "speedup", ">=", 3), Target("every", "speedup", ">=", 1)]

ROWS = [
    Row("statistics", "of float64 segments, by mean length, ms", _statistics_rows, _TARGETS, None)
]
