"""Checks a range of seeds. Prints each that fails, with its program, then counts of what ran."""

import argparse
import collections
import os
import sys
import textwrap
import time

import serrate as sr

from .workers import results


def _print_counts(counts):
    groups = collections.defaultdict(list)
    for name, count in sorted(counts.items()):
        group, _, member = name.partition(": ")
        groups[group].append(f"{member} {count:,}".strip().replace(" ", "\0"))
    for group, members in groups.items():
        lines = textwrap.fill(f"{group}: {', '.join(members)}", 100, subsequent_indent="    ")
        print(lines.replace("\0", " "))


def main():
    parser = argparse.ArgumentParser(prog="python -m random_programs", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many seeds")
    parser.add_argument("--depth", type=int, help="the inputs' ragged axes; by default 1, 2 or 3")
    parser.add_argument("--device", action="append", help="give several to compare their engines")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="then start no more")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    os.environ["SERRATE_POISON"] = "1"
    names, start = options.device or ["cpu"], time.monotonic()
    for name in names:
        sr.synchronize(name)
    every = range(options.first, options.first + options.count)
    seeds = (seed for seed in every if time.monotonic() - start < options.seconds)
    totals = collections.Counter(failures=0)
    for counts, report in results(seeds, names, options.processes, options.depth):
        totals.update(counts)
        if report:
            totals["failures"] += 1
            print(report, flush=True)
    _print_counts(totals)
    print(f"on {' and '.join(names)} in {time.monotonic() - start:.0f} s")
    return int(totals["failures"] > 0)


if __name__ == "__main__":
    sys.exit(main())
