"""The peer libraries: imported on first use, set up for a fair race, and given their inputs."""

import ctypes
import functools
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import serrate as sr
from bench.machine import Machine

PEERS = (
    *("numpy", "torch", "jax", "cupy", "numba", "numexpr", "pyarrow", "polars", "awkward"),
    *("transformers", "onnxruntime"),
)


class SkippedError(Exception):
    """A way cannot run here. The message goes in the table."""


@functools.cache
def load(name: str) -> Any:
    # JAX would take three quarters of the GPU, and Inductor's workers would start during timings.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    os.environ.setdefault("NUMBA_NUM_THREADS", str(sr.get_num_threads()))
    os.environ.setdefault("POLARS_MAX_THREADS", str(sr.get_num_threads()))
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # The profiler would log into the table.
    try:
        library = importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise SkippedError(f"{error.name} is not installed") from error
    if name in ("torch", "numexpr"):
        library.set_num_threads(sr.get_num_threads())
    if name == "numpy":
        _set_openblas_threads(sr.get_num_threads())
    return library


def has_torch(machine: Machine) -> bool:
    """Whether PyTorch is installed, and drives the device."""
    if isinstance(machine.device, sr.OpenCL) or importlib.util.find_spec("torch") is None:
        return False
    return bool(load("torch").cuda.is_available()) if machine.is_gpu else True


def _set_openblas_threads(count: int) -> None:
    """NumPy has no call for this, so ask the OpenBLAS that its wheel brings."""
    for path in (Path(np.__file__).parents[1] / "numpy.libs").glob("*openblas*"):
        openblas = ctypes.CDLL(str(path))
        for name in ("scipy_openblas_set_num_threads64_", "openblas_set_num_threads64_"):
            if hasattr(openblas, name):
                getattr(openblas, name)(count)


def versions() -> dict[str, str]:
    """Of the peers that have been used."""
    return {name: str(sys.modules[name].__version__) for name in PEERS if name in sys.modules}


def place(library: str, array: NDArray[Any], machine: Machine) -> Any:
    """`array` as one of the library's own, on the machine's device."""
    index = int(machine.name.partition(":")[2] or 0)
    if library == "serrate":
        return sr.asarray(array, device=machine.device)
    if library == "torch":
        return load("torch").from_numpy(array).to(machine.name)
    if library == "jax":
        jax = load("jax")
        return jax.device_put(array, jax.devices("gpu" if machine.is_gpu else "cpu")[index])
    if library == "cupy":
        load("cupy").cuda.Device(index).use()
        return load("cupy").asarray(array)
    return array


def to_host(array: Any) -> NDArray[Any]:
    library = type(array).__module__.partition(".")[0]
    if isinstance(array, sr.Tensor):
        array = array.numpy()
    elif library == "torch":
        array = array.cpu().double() if array.is_floating_point() else array.cpu()
    elif library == "cupy":
        array = array.get()
    return np.asarray(array)


def release_memory(machine: Machine) -> None:
    """Empties the pools, so that one cell's leftovers cannot starve the next."""
    sr.empty_cache(machine.device)
    if machine.is_gpu and "torch" in sys.modules:
        load("torch").cuda.empty_cache()
    if machine.is_gpu and "cupy" in sys.modules:
        load("cupy").get_default_memory_pool().free_all_blocks()
