"""The `device` fixture, and which cases run on each device.

SERRATE_TEST_DEVICES, such as "cpu,cuda:0", narrows the devices. Each that it names must be there.
"""

import gc
import inspect
import itertools
import linecache
import os
import re
import zlib
from pathlib import Path

import numpy as np
import pytest
from support import has_float64, is_sampled

import serrate as sr


def named_devices():
    names = os.environ.get("SERRATE_TEST_DEVICES", "").replace(",", " ").split()
    return [sr.device(name) for name in names]


def pytest_sessionstart():
    for device in named_devices():
        try:
            sr.synchronize(device)
        except sr.DeviceUnavailableError as error:
            raise pytest.UsageError(f"SERRATE_TEST_DEVICES: {error}") from error


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", named_devices() or sr.devices(), ids=str, indirect=True)


def pytest_collection_modifyitems(config, items):
    """On a sampled device each test keeps one of its cases, and always the same one.

    Those of gradients keep none, since their rules are made of ops that have tests of their own.
    """
    cases_of = {}
    for item in items:
        device = item.callspec.params.get("device") if hasattr(item, "callspec") else None
        if device and is_sampled(device) and not item.get_closest_marker("every_case"):
            cases_of.setdefault((item.function, device), []).append(item)
    dropped = set()
    for cases in cases_of.values():
        kept = 0 if cases[0].path.parent.name == "autograd" else 1
        dropped.update(sorted(cases, key=lambda item: zlib.crc32(item.name.encode()))[kept:])
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)


def pytest_collection_finish():
    """Spares every later collection a walk over the imported libraries."""
    gc.collect()
    gc.freeze()


def failing_expression(frame):
    first, last, start, end = frame.positions
    lines = linecache.getlines(frame.filename)[first - 1 : last]
    lines[-1] = lines[-1][:end]
    return "".join(lines)[start:]


def holds_float64(value):
    if isinstance(value, list | tuple):
        return any(map(holds_float64, value))
    dtype = getattr(value, "dtype", value)
    return isinstance(dtype, str | sr.DType | np.dtype) and "float64" in str(dtype)


def asks_for_float64(error):
    """Whether the tests' code on the way to an error names float64, or passed on a value of it."""
    frames = inspect.getinnerframes(error.__traceback__)[1:]  # The first is the hook's.
    for frame, callee in itertools.zip_longest(frames, frames[1:]):
        if Path(__file__).parent not in Path(frame.filename).parents:
            continue
        names = re.findall(r"\w+", failing_expression(frame))
        values = [frame.frame.f_locals.get(name) for name in names]
        if callee:
            given = inspect.getargvalues(callee.frame)
            values += [given.locals.get(name) for name in [*given.args, given.varargs]]
        if "float64" in inspect.getsource(frame.frame) or holds_float64(values):
            return True
    return False


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skips a test that wants float64 of a device without it, but not if only serrate wants it."""
    try:
        return (yield)
    except Exception as error:
        refusal = re.search(r"(opencl:\d+) has no float64", str(error))
        if refusal and not has_float64(sr.device(refusal[1])) and asks_for_float64(error):
            pytest.skip(refusal[0])
        raise


def pytest_terminal_summary(terminalreporter):
    for device in filter(is_sampled, named_devices() or sr.devices()):
        terminalreporter.write_line(
            f"Only a sample of the cases ran on {device}; SERRATE_TEST_CASES=all runs the rest."
        )
    for framework in [] if named_devices() else sr.frameworks():
        if not framework.available:
            terminalreporter.write_line(f"Skipped on {framework.name}: {framework.reason}")


@pytest.fixture(autouse=True)
def _collect_only_between_tests(request):
    """Otherwise an earlier test's garbage could be freed while this one counts bytes."""
    if not request.node.get_closest_marker("huge"):
        gc.disable()
    yield
    gc.enable()


@pytest.fixture
def device(request):
    return request.param


@pytest.fixture
def gpu(device):
    if not isinstance(device, sr.Cuda):
        pytest.skip("needs a CUDA device")
    return device


@pytest.fixture
def accelerator(device):
    """A device that runs the kernels which CUDA and OpenCL share."""
    if device == sr.cpu():
        pytest.skip("needs a CUDA or OpenCL device")
    return device


@pytest.fixture
def opencl(device):
    if not isinstance(device, sr.OpenCL):
        pytest.skip("needs an OpenCL device")
    return device


@pytest.fixture
def _restore_threads():
    before = sr.get_num_threads()
    yield
    sr.set_num_threads(before)
