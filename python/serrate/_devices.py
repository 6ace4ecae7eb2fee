"""Devices, their counters and CUDA streams."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterator
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    Protocol,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    overload,
)

from serrate import _core

if TYPE_CHECKING:  # A TypeVar takes a default only from Python 3.13.
    import typing_extensions

    _Index_co = typing_extensions.TypeVar("_Index_co", bound=int, covariant=True, default=Any)
else:
    _Index_co = TypeVar("_Index_co", bound=int, covariant=True)

_MAX_INDEX = 2**31 - 1


class Device:
    """Names a device. It is a hashable value, and making one starts no driver."""

    __module__ = "serrate"
    __slots__ = ("_index",)
    _framework: ClassVar[str]

    def __init__(self, index: SupportsIndex = 0) -> None:
        self._index = operator.index(index)
        if not 0 <= self._index <= _MAX_INDEX:
            raise ValueError(f"{self._framework}: {index} is not a device index; they start at 0.")

    @property
    def index(self) -> int:
        """Which of its framework's devices this is."""
        return self._index

    def __str__(self) -> str:
        return f"{self._framework}:{self._index}"

    def __repr__(self) -> str:
        return f"serrate.device('{self}')"

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Device) and str(self) == str(other))

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)


class Cpu(Device):
    """The host's processors."""

    __module__ = "serrate"
    __slots__ = ()
    _framework: ClassVar[Literal["cpu"]] = "cpu"

    def __str__(self) -> str:
        return self._framework


class Cuda(Device, Generic[_Index_co]):
    """An NVIDIA GPU."""

    __module__ = "serrate"
    __slots__ = ()
    _framework: ClassVar[Literal["cuda"]] = "cuda"


class OpenCL(Device, Generic[_Index_co]):
    """An OpenCL device."""

    __module__ = "serrate"
    __slots__ = ()
    _framework: ClassVar[Literal["opencl"]] = "opencl"


class _TorchDevice(Protocol):
    @property
    def type(self) -> str: ...


class _PlainDevice(Protocol):
    _framework: ClassVar[str]  # Device has this, but its subclasses have narrower types.


# Device types that a type checker can tell apart, and those that turn the check off. If the two
# overlapped, mypy would turn it off wherever that avoids an error.
KnownDevice: TypeAlias = Cpu | Cuda[Any] | OpenCL[Any]
UnknownDevice: TypeAlias = _PlainDevice | str | _TorchDevice
DeviceLike: TypeAlias = Device | UnknownDevice


@functools.cache
def make(framework: int, index: int) -> Device:
    """The device that the core knows by these numbers."""
    return (Cpu, Cuda, OpenCL)[framework](index)


def cpu() -> Cpu:
    """The CPU."""
    return Cpu()


# One overload per index: mypy would infer a TypeVar from the other operand, and miss the mismatch.
@overload
def cuda(i: Literal[0] = 0) -> Cuda[Literal[0]]: ...
@overload
def cuda(i: Literal[1]) -> Cuda[Literal[1]]: ...
@overload
def cuda(i: Literal[2]) -> Cuda[Literal[2]]: ...
@overload
def cuda(i: Literal[3]) -> Cuda[Literal[3]]: ...
@overload
def cuda(i: Literal[4]) -> Cuda[Literal[4]]: ...
@overload
def cuda(i: Literal[5]) -> Cuda[Literal[5]]: ...
@overload
def cuda(i: Literal[6]) -> Cuda[Literal[6]]: ...
@overload
def cuda(i: Literal[7]) -> Cuda[Literal[7]]: ...
@overload
def cuda(i: SupportsIndex) -> Cuda[Any]: ...
def cuda(i: SupportsIndex = 0) -> Cuda[Any]:
    """The i-th CUDA device."""
    return Cuda(i)


@overload
def opencl(i: Literal[0] = 0) -> OpenCL[Literal[0]]: ...
@overload
def opencl(i: Literal[1]) -> OpenCL[Literal[1]]: ...
@overload
def opencl(i: Literal[2]) -> OpenCL[Literal[2]]: ...
@overload
def opencl(i: Literal[3]) -> OpenCL[Literal[3]]: ...
@overload
def opencl(i: Literal[4]) -> OpenCL[Literal[4]]: ...
@overload
def opencl(i: Literal[5]) -> OpenCL[Literal[5]]: ...
@overload
def opencl(i: Literal[6]) -> OpenCL[Literal[6]]: ...
@overload
def opencl(i: Literal[7]) -> OpenCL[Literal[7]]: ...
@overload
def opencl(i: SupportsIndex) -> OpenCL[Any]: ...
def opencl(i: SupportsIndex = 0) -> OpenCL[Any]:
    """The i-th OpenCL device."""
    return OpenCL(i)


def device(name: DeviceLike) -> Device:
    """The device for a string such as "cuda:1", or for a `torch.device`.

    >>> sr.device("cuda:1") == sr.cuda(1)
    True
    """
    return _core._device(name)


device.__module__ = "serrate"  # Pickles name it.


def devices() -> list[Device]:
    """Every usable device, the CPU first."""
    return _core._devices()


def best_device() -> Device:
    """The first GPU if there is one, else the CPU."""
    return _core._best_device()


class Stats(NamedTuple):
    """A device's counters at one moment.

    It counts kernel `launches` and `compilations`, and `transfers` to or from other devices. Of
    serrate's own memory, arrays hold `bytes_in_use`, which has reached `bytes_peak`, and the pool
    keeps `bytes_cached` for later.
    """

    launches: int
    compilations: int
    transfers: int
    bytes_in_use: int
    bytes_peak: int
    bytes_cached: int


def stats(device: DeviceLike) -> Stats:
    """A snapshot of a device's counters."""
    return Stats(*_core._stats(device))


class _HasStream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


@contextlib.contextmanager
def stream(handle: int | _HasStream) -> Iterator[None]:
    """Queue this thread's work on a CUDA stream, given as a handle or by `__cuda_stream__`.

    It applies to the stream's own device. The others keep their streams.
    """
    number = handle.__cuda_stream__()[1] if hasattr(handle, "__cuda_stream__") else handle
    if not isinstance(number, int):
        raise TypeError(
            f"stream: needs an int or an object with __cuda_stream__, got {type(handle).__name__}."
        )
    if not 0 <= number < 2**64:
        raise ValueError(f"stream: {number} is not a stream handle.")
    choice = _core._enter_stream(0 if number == 1 else number)  # Both name the legacy stream.
    try:
        yield
    finally:
        _core._leave_stream(choice)
