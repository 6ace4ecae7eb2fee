"""Prints serrate's times beside each peer's and the floor, with the ratios and their targets.

A ragged cell is named by its lengths and its width. `speedup` is the fastest peer's time over
serrate's. `floor` is the time to move the bytes that must be moved, at the speed of a large copy.
`loop` is a Numba or CuPy kernel written for that one job, and `vs loop` its time over serrate's.
A `~` marks a peer that strays from the float64 reference; it still counts. No peer runs on OpenCL:
there `x cuda` is serrate's time over its own through CUDA, if that drives the same GPU.
"""

import argparse
import dataclasses
import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import serrate as sr
from bench import (
    adl,
    attention,
    chart,
    dense,
    encoder,
    gradients,
    group_by,
    indexing,
    inside_torch,
    matmul,
    maxsim,
    nearest,
    nested,
    overhead,
    ragged,
    scaling,
    statistics,
    sweeps,
    tasks,
)
from bench.cliffs import gathers, host, narrow, scatter_add, selection, sorting, writes
from bench.libraries import versions
from bench.machine import Cpu, Cuda, Machine
from bench.opencl import OpenCL
from bench.report import Row, footnotes, table_header, table_line
from bench.timing import SERRATE, Bench, Result, ratio

MODULES = (
    ragged,
    gradients,
    attention,
    encoder,
    maxsim,
    nearest,
    nested,
    indexing,
    gathers,
    selection,
    writes,
    scatter_add,
    group_by,
    tasks,
    adl,
    host,
    inside_torch,
    dense,
    narrow,
    matmul,
    overhead,
    sweeps,
    scaling,
    statistics,
    sorting,
)
ROWS = {row.name: row for module in MODULES for row in module.ROWS}


def parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda:N or opencl:N")
    parser.add_argument("--cells", default="", help="only cells with these words, as 'short 128'")
    parser.add_argument("--no-peers", action="store_true", help="time serrate and the floor only")
    parser.add_argument(
        "--log2-elements", type=int, metavar="N", help="default: 24, or 27 on a GPU"
    )
    parser.add_argument("--once", action="store_true", help="check each way, and time one call")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write the tables here")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw sum, softmax and spread")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"no row is named {unknown[0]}; choose from {', '.join(ROWS)}")
    if options.log2_elements is not None and options.log2_elements < 18:
        parser.error("--log2-elements must be at least 18")
    if options.chart and options.rows and set(options.rows).isdisjoint(chart.CHARTED):
        parser.error(f"--chart needs one of the rows {', '.join(chart.CHARTED)}")
    return options


def open_machine(name: str) -> Machine:
    return {"cuda": Cuda, "opencl": OpenCL}.get(name.partition(":")[0], Cpu)(name)


def beside_cuda(row: Row, bench: Bench, cuda: Bench) -> Iterator[Result]:
    """The two take turns, a cell at a time."""
    for result, yardstick in zip(row.run(bench), row.run(cuda), strict=False):  # OpenCL has fewer.
        result.values["cuda"] = yardstick.values[SERRATE]
        result.ratios["x cuda"] = ratio(result.values[SERRATE], result.values["cuda"])
        if SERRATE in yardstick.notes:
            result.notes["cuda"] = yardstick.notes[SERRATE]
        yield result


def run_row(
    row: Row, bench: Bench, cuda: Bench | None, show: Callable[[str], None]
) -> list[Result]:
    targets = row.cuda if bench.machine.is_gpu else row.cpu
    if targets is not None and isinstance(bench.machine, OpenCL):
        targets = row.opencl
    show(f"\n## {row.name}: {row.title}\n")
    if targets is None:
        show("Measured with --device cpu only.")
        return []
    results: list[Result] = []
    for result in beside_cuda(row, bench, cuda) if cuda else row.run(bench):
        if not results:
            show(table_header(result))
        show(table_line(result))
        results.append(result)
    show("" if results else "No cell is chosen, or none runs on this device.")
    for line in (*(target.verdict(results) for target in targets), *footnotes(results)):
        show(f"- {line}")
    return results


def main(arguments: Sequence[str] | None = None) -> int:
    options, start = parse_arguments(arguments), time.perf_counter()
    try:
        machine = open_machine(options.device)
    except (ValueError, sr.DeviceUnavailableError) as error:
        sys.exit(f"bench: {error}")
    if options.log2_elements:
        machine.elements = 2**options.log2_elements
    with_peers = machine.has_peers and not options.no_peers
    bench = Bench(machine, with_peers, options.cells.split(), options.once)
    cuda = None
    if isinstance(machine, OpenCL) and (same_gpu := machine.under_cuda()):
        same_gpu.elements, same_gpu.shares_gpu = machine.elements, True
        cuda = dataclasses.replace(bench, machine=same_gpu)
    lines: list[str] = []
    results: dict[str, list[Result]] = {}

    # The files are rewritten as the run goes, so that one cut short leaves what it measured.
    def show(line: str) -> None:
        print(line, flush=True)
        lines.append(line)
        if options.markdown:
            options.markdown.write_text("\n".join(lines) + "\n")

    setup = f"{machine.name}: {machine.describe()}; {machine.elements:,} float32 elements"
    show(f"# serrate on {setup}")
    for name in options.rows or ROWS:
        results[name] = run_row(ROWS[name], bench, cuda, show)
        if options.json:
            record = {"setup": setup, "versions": versions(), "rows": results}
            options.json.write_text(json.dumps(record, indent=1, default=dataclasses.asdict))
    if options.chart:
        chart.draw(results, setup, options.chart)
    used = ", ".join(f"{name} {version}" for name, version in versions().items())
    show(f"\nWith {used}, in {time.perf_counter() - start:.0f} s.")
    return int(any(SERRATE in result.notes for row in results.values() for result in row))


if __name__ == "__main__":
    sys.exit(main())
