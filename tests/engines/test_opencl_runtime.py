"""Finding OpenCL devices, their memory, and what cannot be shared with other libraries."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, hardware_of, output_of, run_python

import serrate as sr

WHY_UNAVAILABLE = """
    try:
        sr.ones(3, device="opencl:63")
    except sr.DeviceUnavailableError as error:
        print(len(sr.frameworks()[2].hardware), sr.sum(sr.ones(3)).item(), error)
"""


def empty(size, device):
    return sr.empty(size, dtype=sr.uint8, device=device)


def test_no_platform_leaves_the_cpu_and_says_what_to_install(tmp_path):
    printed = output_of(WHY_UNAVAILABLE, OCL_ICD_VENDORS=tmp_path, OCL_ICD_FILENAMES=None)
    assert printed.startswith("0 3.0 opencl:63 is not available")
    assert "pocl-opencl-icd" in printed


def test_a_broken_platform_hides_no_other(opencl, tmp_path):
    vendors = Path(os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors"))
    if not (vendors.is_dir() and shutil.which("c++")):
        pytest.skip("needs a folder of platforms, and a C++ compiler")
    source, library = ROOT / "tests/cpp/broken_platform.cpp", tmp_path / "broken.so"
    subprocess.run(["c++", "-std=c++17", "-shared", "-fPIC", source, "-o", library], check=True)
    shutil.copytree(vendors, tmp_path, dirs_exist_ok=True)
    (tmp_path / "0-broken.icd").write_text(f"{library}\n")
    (tmp_path / "0-absent.icd").write_text(f"{tmp_path}/absent.so\n")
    printed = output_of(WHY_UNAVAILABLE, OCL_ICD_VENDORS=f"{tmp_path}/")
    count = len(sr.frameworks()[2].hardware)
    assert printed.startswith(f"{count} 3.0")
    assert f"the number of OpenCL devices is {count}" in printed
    assert "Broken: OpenCL could not list the devices (error -5)" in printed


def test_the_pool_serves_nearby_sizes_until_it_is_emptied(opencl):
    size = 1 << 20
    sr.empty_cache(opencl)
    for extra in range(1000, 1010):
        empty(size + extra, opencl)
    assert size <= sr.stats(opencl).bytes_cached <= size * 9 // 8
    sr.empty_cache(opencl)
    assert sr.stats(opencl).bytes_cached == 0


def test_the_pool_is_bounded_and_gives_way_when_memory_runs_out(opencl):
    script = """
        device, held = sr.opencl(0), []
        memory = sr.frameworks()[2].hardware[0].memory
        sr.empty(memory // 32, dtype=sr.uint8, device=device)
        try:
            while len(held) < 20:
                held.append(sr.empty(memory // 16, dtype=sr.uint8, device=device))
        except MemoryError as error:
            print(len(held), sr.stats(device).bytes_cached, "opencl:0" in str(error))
        held.clear()
        print(sr.stats(device).bytes_cached / memory, sr.asarray([5], device=device).item())
    """
    if hardware_of(opencl).kind != "cpu" or opencl.index != 0:
        pytest.skip("would take a shared GPU's whole memory")
    assert output_of(script, POCL_MEMORY_LIMIT=1, SERRATE_POISON=None) == "16 0 True\n0.25 5"


def test_more_than_the_largest_allocation_is_refused_with_the_limit(opencl):
    with pytest.raises(MemoryError, match=f"{opencl}, whose largest allocation is"):
        empty(hardware_of(opencl).memory + 1, opencl)
    assert sr.asarray([1], device=opencl).tolist() == [1]


def test_a_tensor_is_exported_only_as_a_copy_to_the_cpu(opencl):
    x = sr.asarray([1.0, 2.0], device=opencl)
    assert x.__dlpack_device__() == (4, opencl.index)
    for options in ({}, {"max_version": (1, 0)}, {"dl_device": (1, 0), "copy": False}):
        with pytest.raises(BufferError, match="copy"):
            x.__dlpack__(**options)
    assert sr.from_dlpack(x).tolist() == [1, 2]
    if np.lib.NumpyVersion(np.__version__) >= "2.1.0":
        assert np.from_dlpack(x, device="cpu").tolist() == [1, 2]


def test_poison_fills_new_buffers(opencl):
    script = "print(0 in sr.empty(100, dtype=sr.uint8, device=sys.argv[1]).tolist())"
    assert output_of(script, opencl, SERRATE_POISON=1) == "False"


def test_exit_is_clean_with_work_queued(opencl):
    script = (
        "import sys, serrate as sr\n"
        "x = sr.ones(1 << 22, device=sys.argv[1])\n"
        "for _ in range(9): x = x + x"
    )
    done = run_python("-c", script, opencl)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_child_process_inherits_the_whole_list_of_drivers():
    script = """
        import subprocess
        sr.devices()
        subprocess.run(["printenv", "OCL_ICD_FILENAMES"], check=True)
    """
    assert output_of(script, OCL_ICD_FILENAMES="absent.so:gone.so") == "absent.so:gone.so"
