"""The device under test: problem sizes, synchronisation, and the copy that sets the floor.

The copy uses neither serrate nor a peer, so the floor depends on none of the contestants.
"""

import ctypes
import os
import platform
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import serrate as sr


class Machine(ABC):
    is_gpu: bool
    has_peers = True
    shares_gpu = False  # Whether contexts take turns on it, each starting with a slow switch.
    elements: int  # In the input of one cell.
    line_bytes: int  # The least that memory delivers at a time.
    copy_bytes: int  # Read plus written by `copy`.
    rounds: int  # Timings of each way, at most.

    def __init__(self, name: str) -> None:
        self.name = name
        self.device = sr.device(name)

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def copy(self) -> None: ...

    @abstractmethod
    def free_bytes(self) -> int: ...


class Cpu(Machine):
    is_gpu, elements, line_bytes, copy_bytes, rounds = False, 2**24, 64, 2**28, 9

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._threads = sr.get_num_threads()
        self._pool = ThreadPoolExecutor(self._threads)
        self._source = np.ones(self.copy_bytes // 2, np.uint8)
        self._target = np.ones_like(self._source)

    def describe(self) -> str:
        model = _system_field("/proc/cpuinfo", "model name") or platform.machine()
        return f"{model}, {self._threads} threads, {sr.cpu_isa()}"

    def synchronize(self) -> None:
        """Calls on the CPU return when they are done."""

    def copy(self) -> None:
        self._share_out(len(self._source), lambda s: np.copyto(self._target[s], self._source[s]))

    def allocate_and_fill(self, count: int) -> NDArray[np.float32]:
        """A new array of `count` ones. Faulting its pages in can cost more than the floor."""
        array = np.empty(count, np.float32)
        self._share_out(count, lambda part: array[part].fill(1))
        return array

    def free_bytes(self) -> int:
        if available := _system_field("/proc/meminfo", "MemAvailable"):
            return int(available.split()[0]) * 1024
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def _share_out(self, count: int, work: Callable[[slice], None]) -> None:
        share = -(-count // self._threads)
        list(self._pool.map(work, (slice(i, i + share) for i in range(0, count, share))))


class Cuda(Machine):
    """Calls the driver on the primary context, which serrate and all its peers share."""

    is_gpu, elements, line_bytes, copy_bytes, rounds = True, 2**27, 32, 2**30, 15

    def __init__(self, name: str) -> None:
        super().__init__(name)
        sr.synchronize(self.device)  # Says why, if the device cannot be used.
        self.index = int(name.partition(":")[2] or 0)
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._handle, context = ctypes.c_int(), ctypes.c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", ctypes.byref(self._handle), self.index)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), self._handle)
        self._call("cuCtxSetCurrent", context)
        self._size = ctypes.c_size_t(self.copy_bytes // 2)
        self._source, self._target = ctypes.c_uint64(), ctypes.c_uint64()
        for pointer in (self._source, self._target):
            self._call("cuMemAlloc_v2", ctypes.byref(pointer), self._size)

    def describe(self) -> str:
        name = ctypes.create_string_buffer(256)
        self._call("cuDeviceGetName", name, len(name), self._handle)
        return name.value.decode()

    def synchronize(self) -> None:
        self._call("cuCtxSynchronize")

    def copy(self) -> None:
        self._call("cuMemcpyDtoD_v2", self._target, self._source, self._size)

    def free_bytes(self) -> int:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self._call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        return free.value

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._driver, function)(*arguments):
            raise RuntimeError(f"{function} failed with CUDA error {status}")


def _system_field(path: str, key: str) -> str:
    """The value of `key: value` in a file under /proc, or nothing."""
    lines = Path(path).read_text().splitlines() if Path(path).exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(key)), "")
