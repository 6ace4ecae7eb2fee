"""What this machine has."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from serrate import _runtime
from serrate._devices import Device


class Hardware(NamedTuple):
    """A usable `device`, with its `name` and its number of `compute_units`.

    `kind` is "cpu", "gpu" or "accelerator", and `memory` is in bytes.
    """

    name: str
    kind: str
    memory: int
    compute_units: int
    device: Device


class FrameworkInfo(NamedTuple):
    """The CPU, CUDA or OpenCL, by `name`, with a list of its `hardware`.

    If it is not `available`, `reason` says why and what to do.
    """

    name: str
    available: bool
    reason: str
    hardware: list[Hardware]


def frameworks() -> list[FrameworkInfo]:
    """The CPU, CUDA and OpenCL, in that order, with their devices. It starts their drivers."""
    return [
        FrameworkInfo(name, available, reason, [Hardware(*each) for each in hardware])
        for name, available, reason, hardware in _runtime.frameworks()
    ]


def describe(found: Iterable[FrameworkInfo]) -> str:
    lines = []
    for framework in found:
        state = "available" if framework.available else f"not available: {framework.reason}"
        lines.append(f"{framework.name}: {state}")
        lines += [
            f"  {each.device}  {each.name} ({each.kind}, {each.memory / 2**30:.1f} GiB, "
            f"{each.compute_units} compute units)"
            for each in framework.hardware
        ]
    return "\n".join(lines)
