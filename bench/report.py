"""Rows of the table, their targets, and their Markdown."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from bench.timing import Bench, Result


@dataclass(frozen=True)
class Target:
    """A bound on a column: on its geometric mean, or on every cell with each word in `word`."""

    over: Literal["mean", "every"]
    column: str
    relation: Literal[">=", "<="]
    bound: float
    word: str = ""

    def verdict(self, results: Sequence[Result]) -> str:
        chosen = [each for each in results if set(self.word.split()) <= set(each.cell.split())]
        column = [(each.values | each.ratios).get(self.column) for each in chosen]
        figures = [figure for figure in column if figure is not None]
        cells = f"{self.word} cell".strip()
        mean = f"geometric mean of {cells}s" if self.word else "geometric mean"
        scope = mean if self.over == "mean" else f"worst {cells}"
        goal = f"(target {self.relation} {self.bound:g})"
        if not figures:
            return f"{self.column}, {scope}: not measured {goal}"
        worst = min if self.relation == ">=" else max
        figure = statistics.geometric_mean(figures) if self.over == "mean" else worst(figures)
        met = figure >= self.bound if self.relation == ">=" else figure <= self.bound
        partial = f", on {len(figures)} of {len(column)} cells" if None in column else ""
        outcome = "met" if met else "MISSED"
        return f"{self.column}, {scope}: {_number(figure)} {goal}: {outcome}{partial}"


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    run: Callable[[Bench], Iterator[Result]]
    cpu: Sequence[Target]
    cuda: Sequence[Target] | None  # None where the row does not involve the device.
    opencl: Sequence[Target] = ()


NEAR_CUDA = (Target("every", "x cuda", "<=", 1.5),)  # For OpenCL's memory-bound rows.


def table_header(result: Result) -> str:
    columns = [*result.values, *result.ratios]
    rules = ["-" * (_width(column) - 1) + ":" for column in columns]
    return _line("cell", columns, columns) + "\n" + _line("-" * _NAME_WIDTH, columns, rules)


def table_line(result: Result) -> str:
    figures = result.values | result.ratios
    entries = [_entry(figure, result.notes.get(column, "")) for column, figure in figures.items()]
    return _line(result.cell, list(figures), entries)


def footnotes(results: Sequence[Result]) -> Iterator[str]:
    cells_by_note: dict[tuple[str, str], list[str]] = {}
    for result in results:
        for way, note in result.notes.items():
            cells_by_note.setdefault((way, note), []).append(result.cell)
    for (way, note), cells in cells_by_note.items():
        yield f"{way} ({'all cells' if len(cells) == len(results) else ', '.join(cells)}) {note}"


_NAME_WIDTH = 28


def _width(column: str) -> int:
    return max(len(column), 8)


def _line(name: str, columns: Sequence[str], entries: Sequence[str]) -> str:
    padded = [entry.rjust(_width(column)) for column, entry in zip(columns, entries, strict=True)]
    return "| " + " | ".join([name.ljust(_NAME_WIDTH), *padded]) + " |"


def _entry(figure: float | None, note: str) -> str:
    if figure is None:
        return note.partition(":")[0] or "-"
    return ("~" if note else "") + _number(figure)


def _number(figure: float) -> str:
    return f"{figure:.0f}" if figure >= 100 else f"{figure:#.3g}"
