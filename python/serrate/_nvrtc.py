"""Finds the NVRTC library that pip installed, which is on no system search path."""

import os
import sys

# Where NVIDIA's wheels put it, newest first.
_WHEEL_PATHS = ("nvidia/cu13/lib/libnvrtc.so.13", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")


def _ask_pathfinder() -> str:
    import importlib

    try:
        pathfinder = importlib.import_module("cuda.pathfinder")
        return str(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path or "")
    except (ImportError, OSError, RuntimeError):
        return ""


def _search_wheels() -> str:
    paths = (os.path.join(folder, name) for name in _WHEEL_PATHS for folder in sys.path)
    return next(filter(os.path.isfile, paths), "")


def locate() -> str:
    """Return the path of NVRTC, or "" to leave the search to the system."""
    return _ask_pathfinder() or _search_wheels()
