"""The eight ADL queries of `examples.adl`, from events in memory to their histograms."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import serrate as sr
from bench.libraries import SkippedError, load, place
from bench.machine import Machine
from bench.report import Row, Target
from bench.timing import SERRATE, Bench, Call, Cell, Result, Way
from examples.adl.events import Events, Particles, Sample, simulate
from examples.adl.queries import QUERIES

ELEMENTS_PER_EVENT = 64  # So by default 2**18 events, with 840,000 jets, on a CPU.


def _events(sample: Sample, machine: Machine) -> Events:
    def particles(name: str) -> Particles:
        lengths, columns = sample.collections[name]
        segments = sr.Segments.from_lengths(place(SERRATE, lengths, machine))
        return {x: sr.Ragged(place(SERRATE, columns[x], machine), segments) for x in columns}

    met = {name: place(SERRATE, x, machine) for name, x in sample.met.items()}
    return Events(particles("jets"), particles("muons"), particles("electrons"), met)


def _records(sample: Sample) -> Any:
    ak = load("awkward")
    lists = {name: ak.unflatten(ak.zip(x), n) for name, (n, x) in sample.collections.items()}
    return ak.zip(lists | {"met": ak.zip(sample.met)}, depth_limit=1)


def _cell(bench: Bench, index: int, events: Events, records: Callable[[], Any]) -> Cell:
    """Awkward's counts are the reference, so without it serrate's go unchecked."""

    def awkward() -> Call:
        given = records()
        from examples.adl import awkward_queries

        return functools.partial(awkward_queries.QUERIES[index], given)

    samples = []
    if bench.with_peers:
        with contextlib.suppress(SkippedError):
            samples = list(enumerate(awkward()()))
    ours = functools.partial(QUERIES[index].run, events)
    peers = [] if bench.machine.is_gpu else [Way("awkward", awkward)]
    # A rare entry is rounded into the next bin.
    return Cell(f"query {index + 1}", lambda: ours, samples, peers, tolerance=2e-3)


def _queries(bench: Bench) -> Iterator[Result]:
    sample = simulate(bench.machine.elements // ELEMENTS_PER_EVENT)
    events, records = _events(sample, bench.machine), functools.cache(lambda: _records(sample))
    for index in range(len(QUERIES)):
        if bench.wants(f"query {index + 1}"):
            yield bench.measure(_cell(bench, index, events, records))


ROWS = [
    Row(
        "adl",
        "the IRIS-HEP ADL queries, each to its histograms, ms",
        _queries,
        [Target("mean", "speedup", ">=", 3)],
        [],
    )
]
