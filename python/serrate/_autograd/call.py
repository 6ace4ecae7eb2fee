"""What a gradient rule is, and what it is given."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from serrate import _recording

if TYPE_CHECKING:
    from serrate._core import _Either

Array: TypeAlias = "_Either[Any]"  # A Tensor or a Ragged: one rule serves both.


class Call(NamedTuple):
    """An op on a tape. Scalar inputs are Python numbers."""

    graph: _recording.Graph
    node: int
    attrs: Any  # A named tuple with the members of the op's attribute struct in csrc/ops/.
    inputs: list[Any]
    result: Array
    wanted: list[bool]  # For each input.
    results: list[Array]  # Of an op with several, in place of `result`.

    def again(self, first: Any) -> Any:
        """The same op on another first input."""
        return self.graph.call_again(self.node, [first])


class Rule(NamedTuple):
    """`pull(call, g, i)` is the gradient of input i, given `g` for the result, or None for zeros.

    It reads no size, so that a traced gradient serves any batch. It may return another float
    dtype, and if the op `broadcasts`, the shape that the input was broadcast to. If there is a
    `prepare(call, g)`, it runs once for all the inputs, and `pull` gets its result as `g`. For an
    op with several results, `g` maps the indices of some of them to their gradients.
    """

    pull: Callable[[Call, Any, int], Any]
    broadcasts: bool = False
    reads_values: bool = True
    prepare: Callable[[Call, Any], Any] | None = None


@functools.cache
def fused(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a long rule, so that an eager backward pass too takes a few kernels and not twenty."""
    from serrate._fuse import fuse  # It imports the rules.

    return fuse(function)


widened = _recording.widened  # Half types become float32. Anything else stays as it is.
