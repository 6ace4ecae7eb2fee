"""An OpenCL device as the machine under test, and the same GPU under CUDA as its yardstick."""

import ctypes
from collections.abc import Iterator
from ctypes import byref, c_size_t, c_uint64, c_void_p

import serrate as sr
from bench.machine import Cuda, Machine

_CPU_TYPE, _GPU_TYPE, _ALL_TYPES = 2, 4, 0xFFFFFFFF
_TYPE, _MAX_ALLOCATION, _MEMORY, _NAME = 0x1000, 0x1010, 0x101F, 0x102B
_READ_WRITE = 1


class OpenCL(Machine):
    """Copies in a context of its own. No peer runs on OpenCL."""

    is_gpu, has_peers, shares_gpu, line_bytes, rounds = True, False, True, 32, 15

    def __init__(self, name: str) -> None:
        super().__init__(name)
        sr.synchronize(self.device)  # Says why, if the device cannot be used.
        self._loader = ctypes.CDLL("libOpenCL.so.1")
        gpus_first = sorted(self._devices(), key=lambda device: not self._is_real_gpu(device))
        self._handle = gpus_first[int(name.partition(":")[2] or 0)]
        self.elements = 2**27 if self._is_real_gpu(self._handle) else 2**22
        size = min(4 * self.elements, self._number(self._handle, _MAX_ALLOCATION))
        self.copy_bytes, self._size = 2 * size, c_size_t(size)

        context = self._create("clCreateContext", None, 1, byref(self._handle), None, None)
        self._queue = self._create("clCreateCommandQueue", context, self._handle, c_uint64(0))
        self._buffers = [
            self._create("clCreateBuffer", context, c_uint64(_READ_WRITE), self._size, None)
            for _ in range(2)
        ]
        pattern = (byref(c_uint64(1)), c_size_t(8))
        self._enqueue("clEnqueueFillBuffer", self._buffers[0], *pattern, c_size_t(0), self._size)

    def describe(self) -> str:
        name = ctypes.create_string_buffer(1024)
        self._call("clGetDeviceInfo", self._handle, _NAME, c_size_t(len(name)), name, None)
        return name.value.decode()

    def synchronize(self) -> None:
        sr.synchronize(self.device)

    def copy(self) -> None:
        self._enqueue("clEnqueueCopyBuffer", *self._buffers, c_size_t(0), c_size_t(0), self._size)

    def free_bytes(self) -> int:
        """OpenCL does not say what other programs use."""
        used = sr.stats(self.device).bytes_in_use + self.copy_bytes
        return self._number(self._handle, _MEMORY) - used

    def under_cuda(self) -> Machine | None:
        """A CUDA device of the same model, if there is one."""
        machines = (Cuda(str(each)) for each in sr.devices() if isinstance(each, sr.Cuda))
        return next((each for each in machines if each.describe() == self.describe()), None)

    def _devices(self) -> Iterator[c_void_p]:
        for platform in self._handles("clGetPlatformIDs"):
            yield from self._handles("clGetDeviceIDs", platform, c_uint64(_ALL_TYPES))

    def _handles(self, function: str, *subject: object) -> list[c_void_p]:
        handles, count = (c_void_p * 64)(), ctypes.c_uint32()
        failed = getattr(self._loader, function)(*subject, len(handles), handles, byref(count))
        return [] if failed else [c_void_p(handle) for handle in handles[: count.value]]

    def _is_real_gpu(self, device: c_void_p) -> bool:
        return self._number(device, _TYPE) & (_CPU_TYPE | _GPU_TYPE) == _GPU_TYPE

    def _number(self, device: c_void_p, query: int) -> int:
        answer = c_uint64()
        self._call("clGetDeviceInfo", device, query, c_size_t(8), byref(answer), None)
        return answer.value

    def _create(self, function: str, *arguments: object) -> c_void_p:
        create, status = getattr(self._loader, function), ctypes.c_int32()
        create.restype = c_void_p
        handle = create(*arguments, byref(status))
        if status.value:
            raise RuntimeError(f"{function} failed with OpenCL error {status.value}")
        return c_void_p(handle)

    def _enqueue(self, function: str, *arguments: object) -> None:
        """Also waits, so that `synchronize` has only serrate's queue to wait for."""
        self._call(function, self._queue, *arguments, 0, None, None)
        self._call("clFinish", self._queue)

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._loader, function)(*arguments):
            raise RuntimeError(f"{function} failed with OpenCL error {status}")
