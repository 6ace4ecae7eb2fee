"""`cimport serrate`, in extensions that are built against the installed package."""

import ctypes
import importlib.util
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, assert_same, draw, split

import serrate as sr

LENGTHS = [5, 0, 1, 40]


def build(name, folder, *command):
    for package in ("Cython", "setuptools"):
        pytest.importorskip(package, reason="needs Cython and setuptools")
    subprocess.run([sys.executable, "-m", *command], cwd=folder, check=True)
    spec = importlib.util.spec_from_file_location(name, next(folder.glob(f"{name}.*.so")))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def build_text(name, folder, text):
    (folder / f"{name}.pyx").write_text(text)
    return build(name, folder, "Cython.Build.Cythonize", "-3", "--inplace", f"{name}.pyx")


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    text = (ROOT / "tests/cython/probe.pyx").read_text()
    return build_text("probe", tmp_path_factory.mktemp("probe"), text)


def at(address, count, dtype):
    return np.frombuffer(ctypes.string_at(address, count * np.dtype(dtype).itemsize), dtype)


def test_the_example(tmp_path):
    source = shutil.copytree(ROOT / "examples/cython", tmp_path / "source")
    offline = ["--no-build-isolation", "--no-deps", "--no-index", "--target", tmp_path]
    example = build("drawdown", tmp_path, "pip", "install", *offline, source)
    prices = draw((sum(LENGTHS), 2, 3))
    falls = [(np.maximum.accumulate(x) - x).max(0, initial=0) for x in split(prices, LENGTHS)]
    assert_same(example.max_drawdown(sr.Ragged.from_lengths(prices, LENGTHS)), falls)


def test_the_manuals_cython_does_what_it_says(tmp_path):
    (text,) = re.findall(
        r"^```cython\n(.*?)^```", (ROOT / "docs/cython.md").read_text(), re.S | re.M
    )
    page = build_text("page", tmp_path, text)
    assert page.count_rises(sr.ragged([[1.0, 3.0, 2.0, 5.0], [], [7.0]])).tolist() == [2, 0, 0]


def test_views_share_values_and_offsets(probe):
    values = draw((sum(LENGTHS), 2, 3))
    batch = sr.Ragged.from_lengths(values, LENGTHS)
    _view, address, offsets, sizes = probe.ragged_fields(batch, sr.float32)
    assert (address, sizes) == (values.ctypes.data, (4, 46, 6, 40))
    assert at(offsets, 5, np.int64).tolist() == [0, 5, 5, 6, 46]
    assert probe.ragged_fields(batch, "float32")[2] == offsets
    assert probe.tensor_fields(batch.values, np.float32)[1:] == (address, 276, (46, 2, 3))


def test_slices_and_strided_values_arrive_in_row_major_order(probe):
    values = draw((sum(LENGTHS), 4), "int16")
    _view, address, offsets, sizes = probe.ragged_fields(
        sr.Ragged.from_lengths(values, LENGTHS)[2:][:, :, ::-2], sr.int16
    )
    assert (at(offsets, 3, np.int64).tolist(), sizes) == ([0, 1, 41], (2, 41, 2, 40))
    assert at(address, 82, np.int16).tolist() == values[5:, ::-2].ravel().tolist()


def test_nothing_scalars_and_bfloat16(probe):
    assert probe.ragged_fields(sr.ragged([]), sr.float32)[3] == (0, 0, 1, 0)
    _view, address, size, shape = probe.tensor_fields(sr.ones((), dtype=sr.bfloat16), sr.bfloat16)
    assert (at(address, size, np.uint16).tolist(), shape) == ([0x3F80], ())


def test_a_view_outlives_its_tensor(probe):
    x = sr.full(2**20, 7, dtype=sr.int8)
    before = sr.stats("cpu").bytes_in_use
    view, address, size, _ = probe.tensor_fields(x, sr.int8)
    x.move_to("cpu")
    assert sr.stats("cpu").bytes_in_use == before
    assert set(at(address, size, np.int8)) == {7}
    del view
    assert sr.stats("cpu").bytes_in_use <= before - 2**20


def test_a_new_tensor_is_the_memory_that_it_hands_out(probe):
    x, address, size = probe.new_fields((2, 3), sr.int64)
    assert (x.shape, x.dtype, x.numpy().ctypes.data, size) == ((2, 3), sr.int64, address, 6)


def test_bad_arguments_are_refused(probe):
    batch = sr.ragged([[1.0], []])
    with pytest.raises(TypeError, match="RaggedView: expected a Ragged, got Tensor"):
        probe.ragged_fields(batch.values, sr.float32)
    with pytest.raises(TypeError, match="RaggedView: expected float64, got float32"):
        probe.ragged_fields(batch, sr.float64)
    with pytest.raises(ValueError, match=r"one ragged axis, got shape \(1, None, None\)"):
        probe.ragged_fields(sr.Ragged(batch, [2]), sr.float32)
    with pytest.raises(ValueError, match="-1"):
        probe.new_fields((-1,), sr.float32)
    with pytest.raises(sr.TraceError, match="RaggedView"):
        sr.fuse(lambda r: probe.ragged_fields(r, sr.float32))(batch)
    with pytest.raises(sr.TraceError, match="NewTensor"):
        sr.fuse(lambda r: probe.new_fields(2, sr.float32))(batch)


def test_memory_on_another_device_is_refused(probe, accelerator):
    with pytest.raises(ValueError, match=f"TensorView: .* CPU, got one on {accelerator}"):
        probe.tensor_fields(sr.ones(2, device=accelerator), sr.float32)
