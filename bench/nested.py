"""The rows for nested batches: what a second ragged axis costs, and pooling over both."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import serrate as sr
from bench.batches import WIDTHS, Batch, Lengths, draw_lengths
from bench.libraries import load, place
from bench.ragged import Array, softmax_cell, sum_cell
from bench.report import Row, Target
from bench.timing import SERRATE, Bench, Call, Cell, Result, Way, ratio

ONE_LEVEL, BY_HAND = "one level", "by hand"
SMALL_ELEMENTS = 2**14


def _batches(bench: Bench) -> Iterator[Batch]:
    """Sentences, for the inner level."""
    shares = {"small": bench.machine.elements // SMALL_ELEMENTS, "large": 1}
    for (size, share), width in itertools.product(shares.items(), WIDTHS):
        if bench.wants(f"{size} sentence {width}"):
            yield Batch(bench.machine, "sentence", width, share, size)


def _document_lengths(batch: Batch) -> Lengths:
    return draw_lengths("short", batch.count)


def _documents(batch: Batch) -> sr.Ragged:
    lengths = place(SERRATE, _document_lengths(batch), batch.machine)
    return sr.Ragged.from_lengths(batch.ragged, lengths)


def _beside(baseline: str, result: Result) -> Result:
    result.ratios[f"x {baseline}"] = ratio(result.values[SERRATE], result.values[baseline])
    return result


def _inner_cell(op: Callable[..., Any], batch: Batch, flat: Cell) -> Cell:
    """`flat` is the op's cell on one level, whose samples suit the rows of the nested result."""
    one_level = Way(ONE_LEVEL, lambda: functools.partial(op, batch.ragged, axis=1), checked=False)
    return Cell(
        batch.name,
        lambda: functools.partial(op, _documents(batch), axis=2),
        flat.samples,
        baselines=[one_level],
        calls=flat.calls,
        arrange=lambda nested: nested.flat_values,
    )


def _sum_rows(bench: Bench) -> Iterator[Result]:
    for batch in _batches(bench):
        yield _beside(ONE_LEVEL, bench.measure(_inner_cell(sr.sum, batch, sum_cell(batch))))


def _softmax_rows(bench: Bench) -> Iterator[Result]:
    for batch in _batches(bench):
        yield _beside(ONE_LEVEL, bench.measure(_inner_cell(sr.softmax, batch, softmax_cell(batch))))


def _pool(documents: sr.Ragged) -> Any:
    means: Any = sr.mean(documents, axis=2)
    return sr.max(means, axis=1, empty=0)


def _pool_by_hand(sentences: sr.Ragged, documents: sr.Segments) -> Any:
    means: Any = sr.mean(sentences, axis=1)
    return sr.max(sr.Ragged(means, documents), axis=1, empty=0)


def _pool_with_awkward(batch: Batch) -> Call:
    """Its own mean would compute in float64."""
    ak, lengths = load("awkward"), _document_lengths(batch)
    documents = ak.unflatten(ak.unflatten(batch.values("numpy"), batch.lengths), lengths)
    counts = batch.lengths.astype(np.float32).reshape(-1, *[1] * len(batch.trailing))
    counts = ak.unflatten(counts, lengths)
    return lambda: ak.max(ak.sum(documents, axis=2) / counts, axis=1, mask_identity=False)


def _pool_cell(batch: Batch) -> Cell:
    lengths = _document_lengths(batch)
    ends = np.cumsum(lengths)

    def expected(document: int) -> Array:
        sentences = range(ends[document] - lengths[document], ends[document])
        return np.asarray(np.max([batch.segment(i).mean(axis=0) for i in sentences], axis=0))

    def by_hand() -> Call:
        return functools.partial(_pool_by_hand, batch.ragged, _documents(batch).segments)

    filled = np.flatnonzero(lengths)
    chosen = [int(i) for i in (*filled[:16], *filled[-16:])]
    awkward = Way("awkward", functools.partial(_pool_with_awkward, batch))
    return Cell(
        batch.name,
        lambda: functools.partial(_pool, _documents(batch)),
        [(chosen, np.stack([expected(i) for i in chosen]))],
        [] if batch.machine.is_gpu else [awkward],
        [Way(BY_HAND, by_hand)],
        calls=sum_cell(batch).calls,
    )


def _pool_rows(bench: Bench) -> Iterator[Result]:
    for batch in _batches(bench):
        yield _beside(BY_HAND, bench.measure(_pool_cell(batch)))


_AS_ONE_LEVEL = [Target("every", f"x {ONE_LEVEL}", "<=", 1.1)]
_AS_BY_HAND = [Target("every", f"x {BY_HAND}", "<=", 1.1)]

ROWS = [
    Row("nested-sum", "sum over the inner axis, ms", _sum_rows, _AS_ONE_LEVEL, _AS_ONE_LEVEL),
    Row(
        "nested-softmax",
        "softmax over the inner axis, ms",
        _softmax_rows,
        _AS_ONE_LEVEL,
        _AS_ONE_LEVEL,
    ),
    Row(
        "nested-pool",
        "the mean over tokens, and then the maximum over sentences, ms",
        _pool_rows,
        _AS_BY_HAND,
        _AS_BY_HAND,
    ),
]
