"""The `device` fixture, and which cases run on each device.

SERRATE_TEST_DEVICES, such as "cpu,cuda:0", narrows the devices. Each that it names must be there.
"""

import os
import zlib

import pytest
from support import is_sampled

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
    """On a sampled device each test keeps one of its cases, and always the same one."""
    cases_of = {}
    for item in items:
        device = item.callspec.params.get("device") if hasattr(item, "callspec") else None
        if device and is_sampled(device) and not item.get_closest_marker("every_case"):
            cases_of.setdefault((item.function, device), []).append(item)
    dropped = set()
    for cases in cases_of.values():
        dropped.update(sorted(cases, key=lambda item: zlib.crc32(item.name.encode()))[1:])
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


def pytest_terminal_summary(terminalreporter):
    for device in filter(is_sampled, named_devices() or sr.devices()):
        terminalreporter.write_line(
            f"Only a sample of the cases ran on {device}; SERRATE_TEST_CASES=all runs the rest."
        )
    for framework in [] if named_devices() else sr.frameworks():
        if not framework.available:
            terminalreporter.write_line(f"Skipped on {framework.name}: {framework.reason}")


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
