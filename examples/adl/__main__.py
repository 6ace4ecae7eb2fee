"""Runs the eight queries of IRIS-HEP's benchmark for analysis description languages (ADL).

It writes made-up collisions to Parquet, reads them back, checks each fused query against Awkward
Array, and plots the histograms.
"""

import argparse
import importlib.util
import sys
import tempfile
from pathlib import Path

import serrate as sr
from examples.adl.events import read, simulate, write
from examples.adl.histograms import Histogram, agree, plot
from examples.adl.queries import QUERIES


def run_queries(path: Path, device: sr.Device) -> list[Histogram]:
    """Prints a line for each histogram, and exits if Awkward's differs."""
    import awkward as ak

    from examples.adl import awkward_queries

    events, records = read(path, device), ak.from_parquet(path)
    histograms = []
    print(f"{'query':36}{'entries':>10}{'in Awkward':>12}")
    for number, (query, twin) in enumerate(zip(QUERIES, awkward_queries.QUERIES, strict=True), 1):
        title = f"{number}. {query.title}"
        for axis, ours, theirs in zip(query.axes, query.run(events), twin(records), strict=True):
            counts = ours.to(sr.cpu()).numpy()
            name = title if axis == query.axes[0] else f"   and its {axis.label}"
            print(f"{name:36}{counts.sum():10,}{theirs.sum():12,}", flush=True)
            if not agree(counts, theirs):
                sys.exit(f"adl: query {number} differs from Awkward's by {counts - theirs}")
            histograms.append(Histogram(title, axis, counts))
    return histograms


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.adl", description=__doc__)
    parser.add_argument("--events", type=int, default=200_000, help="default: %(default)s")
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda:N or opencl:N")
    parser.add_argument("--plot", type=Path, default="adl.png", help="default: %(default)s")
    parser.add_argument("--no-plot", action="store_true", help="needs no matplotlib")
    options = parser.parse_args()
    if options.events < 1:
        parser.error("--events must be at least 1")
    needed = ["pyarrow", "awkward"] + ["matplotlib"] * (not options.no_plot)
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        sys.exit(f"adl: needs {' and '.join(missing)}. Install them with: pip install '.[adl]'")
    try:
        device = sr.device(options.device)
        sr.synchronize(device)
    except (ValueError, sr.DeviceUnavailableError) as error:
        sys.exit(f"adl: {error}")

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.parquet")
        write(simulate(options.events), path)
        print(f"{options.events:,} events in {path.stat().st_size / 1e6:.1f} MB, on {device}\n")
        histograms = run_queries(path, device)
    print("\nAll histograms agree with Awkward's.")
    if not options.no_plot:
        try:
            plot(histograms, options.plot)
        except (OSError, ValueError) as error:
            sys.exit(f"adl: cannot write the plot: {error}")
        print(f"They are plotted in {options.plot}.")


if __name__ == "__main__":
    main()
