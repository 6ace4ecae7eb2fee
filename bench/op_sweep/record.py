"""What the sweep knows about one op, and the calls that it makes from that."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import serrate as sr
from bench.libraries import load
from bench.op_sweep.cases import DTYPES, FLOATS, LAYOUTS, SMALL, Case, Operands
from bench.timing import SERRATE, Call

Function = Callable[..., Any]  # Takes the library's module, and then the operands.
DIFFERENTIATED = ("x", "y", "over_one", "near_one", "keys", "row", "column", "weights")


@dataclass(frozen=True)
class Record:
    """One way to call an op. A peer is spelled the `"same"`, in its own way, or is None."""

    name: str  # The op, and after a colon what sets this call apart.
    function: Function
    operands: str = "x"  # Names from cases.py.
    dtypes: tuple[str, ...] = DTYPES
    numpy: Function | Literal["same"] | None = "same"
    torch: Function | Literal["same"] | None = "same"
    has_gradient: bool = True
    is_repeatable: bool = True  # False if the libraries' values differ, as random ones do.
    layouts: tuple[str, ...] = LAYOUTS

    @property
    def op(self) -> str:
        return self.name.partition(":")[0]

    def cases(self, large: int) -> Iterator[tuple[Case, bool]]:
        """Each case and whether it is of the gradient. They vary one thing at a time."""
        usual = self.dtypes[0]
        differentiates = self.has_gradient and usual in FLOATS and self.torch is not None
        for gradient in (False, True) if differentiates else (False,):
            for elements in (SMALL, large // 10):
                yield Case(elements, "contiguous", usual), gradient
            for layout in self.layouts:
                yield Case(large, layout, usual), gradient
        for dtype in self.dtypes[1:]:
            yield Case(large, "contiguous", dtype), False

    def call(self, library: str, operands: Operands, gradient: bool) -> Call | None:
        """None if the library has no such call. A gradient's call includes the forward pass."""
        own = {SERRATE: "same", "numpy": self.numpy, "torch": self.torch}[library]
        if own is None or (gradient and library == "numpy"):
            return None
        function = functools.partial(own if callable(own) else self.function, load(library))
        names = self.operands.split()
        values = [operands.get(name, library) for name in names]
        if not gradient:
            return functools.partial(function, *values)
        count = sum(name in DIFFERENTIATED for name in names)  # They come first.
        differentiate = _serrate_gradient if library == SERRATE else _torch_gradient
        return differentiate(function, values[:count], values[count:])


def _serrate_gradient(function: Function, inputs: list[Any], rest: list[Any]) -> Call:
    def call() -> Any:
        output, pullback = sr.vjp(lambda *inputs: function(*inputs, *rest), *inputs)
        return pullback(output)

    return call


def _torch_gradient(function: Function, inputs: list[Any], rest: list[Any]) -> Call:
    grad, leaves = load("torch").autograd.grad, [x.detach().requires_grad_() for x in inputs]

    def call() -> Any:
        output = function(*leaves, *rest)
        # Like serrate's, and like what `backward` leaves in `.grad`, they share no memory.
        given = _address(output[0] if isinstance(output, tuple) else output)
        return [g.clone() if _address(g) == given else g for g in grad(output, leaves, output)]

    return call


def _address(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())
