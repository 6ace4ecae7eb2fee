"""The method: check every way against float64, then time them in turns and take medians."""

import math
import random
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.libraries import SkippedError, release_memory, to_host
from bench.machine import Machine

Call = Callable[[], Any]
Sample = tuple[Any, NDArray[Any]]  # An index into a result, and what float64 says is there.

SERRATE, FLOOR = "serrate", "floor"
SECONDS_PER_WAY = 0.3  # After which a way has no more turns than it needs.
SECONDS_TO_GIVE_UP = 2.0  # A peer that takes this long is timed on its checked call alone.
SECONDS_TO_SETTLE = 0.5  # The longest wait for spinning threads.
SECONDS_TO_WARM_UP = 0.06  # Threads that have just woken may share a core for a while.
SECONDS_PER_LOOK = 0.01  # A scheduler tick or more, so that a spinning thread's time shows.


@dataclass(frozen=True)
class Way:
    """One way to do a job. `prepare` builds its inputs, untimed, and returns the call to time."""

    name: str
    prepare: Callable[[], Call]
    checked: bool = True
    compiles: bool = False  # On its first call with each new input.
    arrange: Callable[[Any], Any] = lambda output: output  # As the samples expect it; untimed.


@dataclass(frozen=True)
class Cell:
    name: str
    serrate: Callable[[], Call]
    samples: Sequence[Sample]
    peers: Sequence[Way] = ()
    baselines: Sequence[Way] = ()  # Yardsticks that are not rivals; they run without peers too.
    floor_bytes: int = 0
    tolerance: float = 1e-4
    calls: int = 1  # In one timing, for calls too short to time alone.
    settles: bool = False  # Whether each timing waits for others' threads to stop spinning.
    loop: Way | None = None  # A user's own kernel, which has a ratio of its own.
    arrange: Callable[[Any], Any] = lambda output: output  # As a Way's, for serrate's output.


@dataclass
class Result:
    cell: str
    values: dict[str, float | None] = field(default_factory=dict)  # By way; None if it did not run.
    ratios: dict[str, float | None] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)  # By way.


@dataclass(frozen=True)
class Bench:
    machine: Machine
    with_peers: bool
    cell_words: Sequence[str]
    once: bool = False  # Times one call of each way, which shows only that a row works.
    _loaded: set[str] = field(default_factory=set)  # Peers that have paid for their first use.

    def wants(self, cell: str) -> bool:
        return all(word in cell.split() for word in self.cell_words)

    def measure(self, cell: Cell) -> Result:
        """Times in milliseconds, with serrate's ratios to the fastest peer and to the floor."""
        peers = cell.peers if self.with_peers else ()
        loops = [cell.loop] if cell.loop and self.with_peers else []
        ways = [Way(SERRATE, cell.serrate, arrange=cell.arrange), *cell.baselines, *peers, *loops]
        if cell.floor_bytes:
            ways.append(Way(FLOOR, lambda: self.machine.copy, checked=False))
        result = Result(cell.name, dict.fromkeys(way.name for way in ways))
        calls, first_times = self._check(ways, cell, result)
        seconds = {
            way.name: first_times[way.name]
            for way in peers
            if way.name in self._loaded and first_times.get(way.name, 0) > SECONDS_TO_GIVE_UP
        }
        self._loaded.update(way.name for way in peers if way.name in calls and not way.compiles)
        calls = {name: call for name, call in calls.items() if name not in seconds}
        seconds |= self._race(calls, cell, peers)
        calls.clear()
        release_memory(self.machine)

        if FLOOR in seconds:
            seconds[FLOOR] *= cell.floor_bytes / self.machine.copy_bytes
        result.values.update({name: value * 1e3 for name, value in seconds.items()})
        if peers:
            fastest = min((seconds[way.name] for way in peers if way.name in seconds), default=None)
            result.ratios["speedup"] = ratio(fastest, seconds.get(SERRATE))
        for way in loops:
            result.ratios[f"vs {way.name}"] = ratio(seconds.get(way.name), seconds.get(SERRATE))
        if cell.floor_bytes:
            result.ratios["x floor"] = ratio(seconds.get(SERRATE), seconds.get(FLOOR))
        return result

    def _check(
        self, ways: Iterable[Way], cell: Cell, result: Result
    ) -> tuple[dict[str, Call], dict[str, float]]:
        """Runs each way once, as a warm-up too. Returns those fit to time, and how long they took.

        An inexact peer still races: float32 atomics drift on long segments, and that should not
        count for serrate. An inexact serrate does not.
        """
        calls, seconds = {}, {}
        for way in ways:
            try:
                call = way.prepare()
                elapsed, output = self._time(call, 1)
                error = largest_error(way.arrange(output), cell.samples) if way.checked else 0.0
                del output
            except SkippedError as reason:
                result.notes[way.name] = f"skipped: {reason}"
                continue
            except Exception as failure:
                first_line = str(failure).strip().partition("\n")[0]
                result.notes[way.name] = f"failed: {type(failure).__name__}: {first_line[:200]}"
                continue
            if error > cell.tolerance:
                result.notes[way.name] = f"inexact: off by {error:.1e} of the largest value"
            if error <= cell.tolerance or way.name != SERRATE:
                calls[way.name], seconds[way.name] = call, elapsed
        return calls, seconds

    def _race(self, calls: dict[str, Call], cell: Cell, peers: Sequence[Way]) -> dict[str, float]:
        if self.once:
            return {name: self._time(call, 1)[0] for name, call in calls.items()}

        def take_turn(call: Call) -> float:
            if cell.settles:
                wait_until_idle()
                warm_up(call)
            return self._time(call, cell.calls)[0]

        times = {name: [take_turn(call)] for name, call in calls.items()}
        rivals = {way.name: times[way.name][0] for way in peers if way.name in times}
        outclassed = {name for name, first in rivals.items() if first > 3 * min(rivals.values())}
        # Ways that settle are close rivals, and a drift in speed would decide between them.
        least_turns = self.machine.rounds if cell.settles else 3
        for turn in range(1, self.machine.rounds):
            # In a new order each turn, since a call inherits the caches of the one before it.
            for name, call in random.Random(turn).sample(list(calls.items()), len(calls)):
                needed = name == SERRATE or (turn < least_turns and name not in outclassed)
                if needed or sum(times[name]) < SECONDS_PER_WAY:
                    times[name].append(take_turn(call))
        return {name: statistics.median(each) / cell.calls for name, each in times.items()}

    def _time(self, call: Call, repeat: int) -> tuple[float, Any]:
        if self.machine.shares_gpu:
            self.machine.synchronize()
            call()
        self.machine.synchronize()
        start = time.perf_counter()
        for _ in range(repeat - 1):
            call()
        output = call()
        self.machine.synchronize()
        return time.perf_counter() - start, output


def in_microseconds(cell: Cell, bench: Bench) -> Iterator[Result]:
    if bench.wants(cell.name):
        result = bench.measure(cell)
        result.values = {way: value and value * 1e3 for way, value in result.values.items()}
        yield result


def wait_until_idle() -> None:
    """OpenBLAS's threads spin for a tenth of a second after a call, on the next library's cores.

    It gives up on threads that were told to spin for ever.
    """
    for _ in range(round(SECONDS_TO_SETTLE / SECONDS_PER_LOOK)):
        used = time.process_time()
        time.sleep(SECONDS_PER_LOOK)
        if time.process_time() - used < SECONDS_PER_LOOK / 10:
            return


def warm_up(call: Call) -> None:
    """Wakes a library's own threads, and the cores under them."""
    end = time.perf_counter() + SECONDS_TO_WARM_UP
    while time.perf_counter() < end:
        call()


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return None if numerator is None or not denominator else numerator / denominator


def largest_error(output: Any, samples: Iterable[Sample]) -> float:
    """Over the samples, each relative to its largest expected value."""
    worst = 0.0
    for index, expected in samples:
        actual = to_host(output[index])
        if actual.shape != expected.shape or not np.isfinite(actual).all():
            return math.inf
        scale = float(np.abs(expected).max(initial=0)) or 1.0
        worst = max(worst, float(np.abs(actual - expected).max(initial=0)) / scale)
    return worst
