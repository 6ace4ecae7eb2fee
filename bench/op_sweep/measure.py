"""Times the cells. There are thousands, so a call gets about a millisecond, and its best counts."""

import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bench.op_sweep.cases import Case, Operands
from bench.op_sweep.record import Record
from bench.timing import SERRATE, Call, wait_until_idle

SECONDS_PER_CALL = 5e-4
SECONDS_PER_BATCH = 1e-4  # Short calls are timed together, which hides the clock and the wait.
SUSPECT = 0.5  # A cell under this ratio is timed again, so that noise does not head the list.
RETRIES = 2
SECONDS_STALLED = 2e-3  # A call this slow may have waited for a core that a peer spins on.
REFUSALS = (TypeError, RuntimeError)  # How a peer says that it lacks a dtype.


@dataclass(frozen=True)
class Cell:
    record: Record
    case: Case
    gradient: bool

    @property
    def name(self) -> str:
        return self.record.name + (" gradient" if self.gradient else "")


@dataclass(frozen=True)
class Timing:
    cell: Cell
    seconds: float
    peer: str  # The faster one.
    peer_seconds: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def cells_with_operands(cells: Sequence[Cell], device: str) -> Iterator[tuple[Cell, Operands]]:
    """A case at a time, so that its operands are made once and then freed."""
    by_case = defaultdict(list)
    for cell in cells:
        by_case[cell.case].append(cell)
    for case, its_cells in by_case.items():
        operands = Operands(case, device)
        for cell in its_cells:
            yield cell, operands


def measure(
    cell: Cell, operands: Operands, peers: Sequence[str], wait: Callable[[], None]
) -> Timing | None:
    """None if no peer can do it."""
    calls, best = {}, {}
    for library in (*peers, SERRATE):
        if call := cell.record.call(library, operands, cell.gradient):
            with contextlib.suppress(*(() if library == SERRATE else REFUSALS)):
                best[library], calls[library] = _time(call, 1, wait), call
    rivals = [library for library in calls if library != SERRATE]
    if not rivals:
        return None

    def take_turn(library: str) -> None:
        end = time.perf_counter() + SECONDS_PER_CALL
        while time.perf_counter() < end:
            count = math.ceil(SECONDS_PER_BATCH / best[library])
            best[library] = min(best[library], _time(calls[library], count, wait))

    take_turn(SERRATE)
    for library in sorted(rivals, key=best.__getitem__):
        if best[library] < max(3 * min(best[rival] for rival in rivals), SECONDS_PER_CALL):
            take_turn(library)
    peer = min(rivals, key=best.__getitem__)
    for _ in range(RETRIES):
        if best[peer] < SUSPECT * best[SERRATE]:
            if best[SERRATE] > SECONDS_STALLED:
                wait_until_idle()
            take_turn(SERRATE)
    return Timing(cell, best[SERRATE], peer, best[peer])


def _time(call: Call, count: int, wait: Callable[[], None]) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    wait()
    return (time.perf_counter() - start) / count
