"""Running one operation: its configuration, and the event that it gives."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any

from serrate import _core, _runtime
from serrate._devices import Device
from serrate._errors import TraceError
from serrate._thread_state import call_with


class Event:
    """An operation that has been queued on a device. Operations make these."""

    __module__ = "serrate"
    __slots__ = ("_end", "_result", "_start")

    def __init__(self, start: _runtime.Mark, end: _runtime.Mark, result: Any, /) -> None:
        self._start, self._end, self._result = start, end, result

    @property
    def result(self) -> Any:
        """What the plugin's function returned."""
        return self._result

    def done(self) -> bool:
        """Whether the device has finished the operation."""
        return self._end.reached()

    def wait(self) -> None:
        """Return once the device has finished the operation."""
        self._end.wait()

    def elapsed(self) -> float:
        """Wait, then give its seconds on the device's clock, copies and compilation included."""
        self._start.wait()
        self._end.wait()
        return self._end.seconds_since(self._start)


@dataclasses.dataclass(frozen=True)
class OperationConfig:
    """How to run one operation: on how many CPU `threads`, and `after` which events."""

    __module__ = "serrate"

    threads: int | None = None
    after: Sequence[Event] = ()

    def __post_init__(self) -> None:
        limit = _runtime.MAX_THREADS
        if self.threads is not None and not 1 <= operator.index(self.threads) <= limit:
            raise ValueError(
                f"OperationConfig: threads must be from 1 to {limit}, not {self.threads}."
            )
        after = (self.after,) if isinstance(self.after, Event) else tuple(self.after)
        for each in after:
            if not isinstance(each, Event):
                raise TypeError(
                    f"OperationConfig: after must hold Events, got a {type(each).__name__}."
                )
        object.__setattr__(self, "after", after)


def perform(
    name: str, device: Device, config: OperationConfig | None, work: Callable[[], object]
) -> Event:
    """Calls `work`, which queues an operation on `device`, as `config` asks."""
    if not isinstance(config, OperationConfig | None):
        raise TypeError(f"{name}: config must be an OperationConfig, not {type(config).__name__}.")
    if _core._is_tracing():
        raise TraceError(f"{name}: it writes to memory, so call it outside the fused function.")
    for event in config.after if config else ():
        event._end.precede(device)
    start = _runtime.Mark(device)
    if config and config.threads:
        result = call_with(
            _runtime.thread_override, _runtime.override_threads, config.threads, work
        )
    else:
        result = work()
    return Event(start, _runtime.Mark(device), result)
