"""The `device` fixture. SERRATE_TEST_DEVICES, such as "cpu,cuda:0", narrows it."""

import os

import pytest

import serrate as sr


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        names = os.environ.get("SERRATE_TEST_DEVICES", "").replace(",", " ").split()
        devices = [sr.device(name) for name in names] or sr.devices()
        metafunc.parametrize("device", devices, ids=str, indirect=True)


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
