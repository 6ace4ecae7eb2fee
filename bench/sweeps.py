"""Sum and softmax between the table's points, where a schedule changes and a cliff could hide."""

import functools
from collections.abc import Callable, Iterator

from bench.batches import Batch
from bench.ragged import softmax_cell, sum_cell
from bench.report import NEAR_CUDA, Row, Target
from bench.timing import Bench, Cell, Result

WIDTHS = (2, 3, 7, 24, 100, 768, 4096)
MEAN_LENGTHS = (1, 3, 30, 1000, 30_000, 1_000_000)
LOG2_SIZES = (10, 13, 16, 19, 22)


def _batches(bench: Bench) -> Iterator[Batch]:
    def wanted(kind: str, distribution: str, width: int, share: int = 1) -> Iterator[Batch]:
        if bench.wants(f"{kind} {distribution} {width}"):
            yield Batch(bench.machine, distribution, width, share, kind)

    for distribution in ("short", "text"):
        for width in WIDTHS:
            yield from wanted("width", distribution, width)
    for mean in MEAN_LENGTHS:
        for width in (1, 16):
            yield from wanted("mean", str(mean), width)
    for log2 in LOG2_SIZES:
        for distribution, width in (("short", 1), ("short", 32), ("text", 1)):
            if share := bench.machine.elements >> log2:
                yield from wanted(f"size 2^{log2}", distribution, width, share=share)
    for layout, width in (("misaligned", 1), ("misaligned", 128), ("transposed", 128)):
        for distribution in ("short", "text"):
            yield from wanted(layout, distribution, width)


def _sweep(cell: Callable[[Batch], Cell], bench: Bench) -> Iterator[Result]:
    for batch in _batches(bench):
        yield bench.measure(cell(batch))


_NO_CLIFF = [Target("every", "speedup", ">=", 0.9)]

ROWS = [
    Row(
        f"sweep-{name}",
        f"{name} by width, mean length, size and layout, ms",
        functools.partial(_sweep, cell),
        _NO_CLIFF,
        _NO_CLIFF,
        NEAR_CUDA,
    )
    for name, cell in (("sum", sum_cell), ("softmax", softmax_cell))
]
