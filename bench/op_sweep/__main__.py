"""Times every public op and its gradient beside NumPy and PyTorch, and prints the worst first.

`ratio` is the faster peer's time over serrate's; on CUDA the peer is PyTorch. `growth` is a large
call's time over that of a tenth of it. An interrupted run prints what it has measured.
"""

import argparse
import contextlib
import dataclasses
import functools
import sys
import time
import warnings
from collections.abc import Callable, Sequence

import serrate as sr
from bench.libraries import load
from bench.op_sweep.cases import DTYPES, LAYOUTS
from bench.op_sweep.measure import Cell, Timing, cells_with_operands, measure
from bench.op_sweep.records import RECORDS
from bench.timing import SERRATE

CLIFF = 0.33
STEEP = 20  # Over 10, since a sort grows a little faster, and a larger array leaves the caches.


def parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.op_sweep", description=__doc__)
    parser.add_argument("ops", nargs="*", help="such as sum, or sum:axis=0 (default: all)")
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda:N")
    parser.add_argument("--elements", type=int, help="in a large case: 10^6, or 4 x 10^6 on CUDA")
    parser.add_argument("--dtype", action="append", choices=DTYPES, help="only these")
    parser.add_argument("--layout", action="append", choices=LAYOUTS, help="only these")
    parser.add_argument(
        "--under", type=float, default=CLIFF, help="list all cells under this ratio"
    )
    parser.add_argument("--warm", action="store_true", help="only fill the kernel cache")
    parser.add_argument(
        "--shard", default="1/1", metavar="I/N", help="every Nth record, from the Ith"
    )
    options = parser.parse_args(arguments)
    known = {name for record in RECORDS for name in (record.name, record.op)}
    if unknown := [name for name in options.ops if name not in known]:
        parser.error(f"no record is named {unknown[0]}")
    index, _, count = options.shard.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        parser.error(f"--shard must be I/N with I from 1 to N, not {options.shard}")
    options.shard = slice(int(index) - 1, None, int(count))
    if options.device.partition(":")[0] not in ("cpu", "cuda"):
        parser.error(f"no peer runs on {options.device}")
    if options.elements is None:
        options.elements = 10**6 if options.device == "cpu" else 4 * 10**6
    if options.elements < 10**4:
        parser.error("--elements must be at least 10000")
    return options


def choose_cells(options: argparse.Namespace) -> list[Cell]:
    records = [r for r in RECORDS if not options.ops or {r.name, r.op} & set(options.ops)]
    return [
        Cell(record, case, gradient)
        for record in records[options.shard]
        for case, gradient in record.cases(options.elements)
        if case.dtype in (options.dtype or DTYPES) and case.layout in (options.layout or LAYOUTS)
    ]


def print_ratios(timings: Sequence[Timing], under: float) -> None:
    """The ten worst, and any others under the given ratio."""
    count = sum(timing.ratio < under for timing in timings)
    print(f"{count} of {len(timings)} cells are under {under}x.\n")
    print("| op | shape | layout | dtype | serrate, µs | peer, µs | peer | ratio |")
    print("|---|---|---|---|--:|--:|---|--:|")
    for timing in sorted(timings, key=lambda timing: timing.ratio)[: max(count, 10)]:
        case = timing.cell.case
        print(
            f"| {timing.cell.name} | {case.shape[0]} x {case.shape[1]} | {case.layout} "
            f"| {case.dtype} | {timing.seconds * 1e6:.1f} | {timing.peer_seconds * 1e6:.1f} "
            f"| {timing.peer} | {timing.ratio:.3f} |"
        )


def print_growth(timings: Sequence[Timing], large: int) -> None:
    by_cell = {(timing.cell.name, timing.cell.case): timing for timing in timings}
    rows = []
    for (name, case), after in by_cell.items():
        before = by_cell.get((name, dataclasses.replace(case, elements=large // 10)))
        if before and case.elements == large:
            growth = after.seconds / before.seconds
            rows.append((growth, after.peer_seconds / before.peer_seconds, name))
    count = sum(growth > STEEP for growth, _, _ in rows)
    print(
        f"\n{count} of {len(rows)} calls take over {STEEP} times as long at ten times the size.\n"
    )
    print("| op | growth | the peer's |\n|---|--:|--:|")
    for growth, of_peer, name in sorted(rows, reverse=True)[: max(count, 10)]:
        print(f"| {name} | {growth:.1f} | {of_peer:.1f} |")


def main(arguments: Sequence[str] | None = None) -> int:
    options, start = parse_arguments(arguments), time.perf_counter()
    peers: tuple[str, ...] = ("numpy", "torch")
    wait: Callable[[], None] = functools.partial(sr.synchronize, options.device)
    if options.device != "cpu" and not options.warm:
        peers, wait = ("torch",), functools.partial(load("torch").cuda.synchronize, options.device)
    timings, failures = [], []
    with contextlib.suppress(KeyboardInterrupt), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The peers warn of overflow, and of strided operands.
        for cell, operands in cells_with_operands(choose_cells(options), options.device):
            try:
                if options.warm:
                    if call := cell.record.call(SERRATE, operands, cell.gradient):
                        call()
                elif timing := measure(cell, operands, peers, wait):
                    timings.append(timing)
            except Exception as error:
                failures.append(f"{cell.name}, {cell.case}: {type(error).__name__}: {error}")
    if not options.warm:
        print_ratios(timings, options.under)
        print_growth(timings, options.elements)
    for failure in failures:
        print(f"Failed: {failure}")
    print(f"\nOn {options.device}, in {time.perf_counter() - start:.0f} s.")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
