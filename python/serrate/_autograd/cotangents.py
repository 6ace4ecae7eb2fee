"""Summing the contributions to each node's gradient, at a cost in proportion to their sizes.

A slice or a gather reads little of an array. Padding its gradient with zeros to the size of the
whole would make a loop over rows quadratic, so such pieces wait, and are added in one pass.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import Any, TypeAlias

from serrate import _core, _recording
from serrate._autograd.call import Array, Call, widened
from serrate._autograd.indexing import scatter_all

SLICES = frozenset(("index", "slice", "index_segment", "slice_batch"))
# These give a view of any array, so a piece's path may go through them.
_VIEWS = SLICES | {"values", "permute_dims", "expand_dims", "squeeze"}

# Overlapping pieces could take far more memory than the whole, so their size is checked this often.
_CHECK_PERIOD = 16
# A scatter of its own fuses with the ops around it, which is worth a few passes over the whole.
_MAX_LONE_GATHERS = 8


# A path, which is the nodes of the views that lead from the whole to the piece, and its gradient.
_Piece: TypeAlias = tuple[tuple[int, ...], Array]


class Cotangents:
    """The contributions so far. The order in which they are summed depends on no size."""

    def __init__(self, graph: _recording.Graph) -> None:
        self._graph = graph
        self._sums: dict[int, Any] = {}  # For an op with several results, a dict by their indices.
        self._pieces: dict[int, list[_Piece]] = {}  # Those that came after the node's sum.
        self._piece_elements: Counter[int] = Counter()
        self._gathers: dict[int, list[tuple[Call, Array]]] = {}
        self._gather_counts: Counter[int] = Counter()
        self._first_copies: list[int] = []

    def __contains__(self, node: int) -> bool:
        return node in self._sums or node in self._pieces or node in self._gathers

    def add(self, node: int, g: Any) -> None:
        if node in self._pieces:
            self._embed(node)
        sums = self._sums
        sums[node] = _core.add(widened(sums[node]), widened(g)) if node in sums else g

    def add_result(self, node: int, index: int, g: Any) -> None:
        self._sums.setdefault(node, {})[index] = g

    def add_slice(self, source: int, node: int, g: Array) -> None:
        """`g` is the gradient of `node`, which is one of the SLICES of `source`."""
        self._add_piece(source, ((node,), g))

    def defer_gather(self, source: int, call: Call, g: Array) -> bool:
        """Keeps the gradient of a gather, if there are enough of them to share one scatter."""
        source = self._first_copy(source)
        self._gather_counts[source] += 1
        if self._gather_counts[source] <= _MAX_LONE_GATHERS:
            return False
        self._gathers.setdefault(source, []).append((call, g))
        return True

    def pass_through_view(self, node: int) -> bool:
        """Hands a view's source the few pieces that are all of its gradient, as in `x[i:][0]`."""
        pieces = self._pieces.get(node)
        has_more = node in self._sums or node in self._gathers
        if pieces is None or len(pieces) >= _CHECK_PERIOD or has_more:
            return False
        name, _, sources = self._graph.describe(node)
        if name not in _VIEWS:
            return False
        for path, g in self._pieces.pop(node):
            self._add_piece(sources[0], ((node, *path), g))
        return True

    def pop(self, node: int) -> Any:
        """The node's gradient, once it has all its contributions."""
        if node in self._pieces:
            self._embed(node)
        if node in self._gathers:
            for g in scatter_all(self._gathers.pop(node)):
                self.add(node, g)
        return self._sums.pop(node)

    def _add_piece(self, node: int, piece: _Piece) -> None:
        # A reshape may copy, so no path goes through it. One that has pieces is the first copy.
        if node not in self._pieces and self._graph.describe(node)[0] == "reshape":
            node = self._first_copy(node)
        pieces = self._pieces.setdefault(node, [])
        pieces.append(piece)
        if len(pieces) % _CHECK_PERIOD == 0:
            self._piece_elements[node] += sum(_elements(g) or 0 for _, g in pieces[-_CHECK_PERIOD:])
            whole = _elements(self._graph.value(node))
            if whole is not None and self._piece_elements[node] > 2 * whole:
                self._embed(node)

    def _embed(self, node: int) -> None:
        pieces, earlier = self._pieces.pop(node), self._sums.pop(node, None)
        del self._piece_elements[node]
        is_lone = len(pieces) == 1  # Then a plain sum is as cheap, and it fuses.
        if earlier is not None and not is_lone:
            pieces.insert(0, ((), earlier))
        paths, gs = zip(*pieces, strict=True)
        self._sums[node] = self._graph.embed(paths, gs, self._graph.value(node))
        if earlier is not None and is_lone:
            self._sums[node] = _core.add(widened(earlier), widened(self._sums[node]))

    def _first_copy(self, node: int) -> int:
        """The first node that is the same view, since a loop may take `x.T` anew in each turn."""
        if self._graph.describe(node)[0] not in (*_VIEWS, "reshape"):
            return node
        if not self._first_copies:
            seen: dict[object, int] = {}
            for each in range(len(self._graph)):
                name, attrs, sources = self._graph.describe(each)
                is_view = name in _VIEWS or name == "reshape"
                key = (name, attrs, self._first_copies[sources[0]]) if is_view else each
                self._first_copies.append(seen.setdefault(key, each))
        return self._first_copies[node]


def _elements(x: Array) -> int | None:
    """Its size, unless that depends on data. A trace is not specialized on it."""
    sizes = _recording.sizes(x.flat_values if isinstance(x, _core.Ragged) else x)
    return None if _recording.UNKNOWN in sizes else math.prod(sizes)
