"""What a new process loads, and the settings that choose its instruction set and poison."""

import re

import pytest
from support import ROOT, linux_only, output_of, run_python

import serrate as sr

ISAS = ["baseline", "avx2", "avx512", "avx512_bf16", "amx"]


def test_the_instruction_set_can_be_capped():
    best = ISAS.index(output_of("print(sr.cpu_isa())", SERRATE_CPU_ISA=None))
    for level, cap in enumerate(ISAS):
        allowed = {ISAS[min(level, best)]}
        if cap == "avx512_bf16" and ISAS[best] == "avx512":
            allowed.add(cap)  # An Intel processor that has it uses it only by name.
        assert output_of("print(sr.cpu_isa())", SERRATE_CPU_ISA=cap) in allowed


def test_a_misspelt_instruction_set_is_reported():
    done = run_python("-c", "import serrate as sr; sr.exp(sr.ones(9))", SERRATE_CPU_ISA="avx3")
    assert done.returncode == 1
    assert "SERRATE_CPU_ISA" in done.stderr
    assert "avx3" in done.stderr


def test_poison_fills_new_buffers(device):
    script = "print(sr.empty(4096, dtype=sr.uint8, device=sys.argv[1]).tolist().count(0) < 100)"
    assert output_of(script, device, SERRATE_POISON=1) == "True"


def test_poison_fills_a_large_buffer_to_its_end(device):
    script = """
        x = sr.empty(21_000_003, dtype=sr.uint8, device=sys.argv[1]).numpy()
        print(x.min() == x.max() > 0)
    """
    assert output_of(script, device, SERRATE_POISON=1) == "True"


@pytest.mark.slow
@pytest.mark.parametrize("isa", ISAS)
def test_the_kernel_tests_pass_poisoned_on_each_instruction_set(device, isa):
    if device != sr.cpu():
        pytest.skip("instruction sets belong to the CPU")
    if output_of("print(sr.cpu_isa())", SERRATE_CPU_ISA=isa) != isa:
        pytest.skip(f"this processor has no {isa}")
    arguments = ["-m", "pytest", "-qx", "-p", "no:cacheprovider", "-m", "kernels"]
    settings = {"SERRATE_CPU_ISA": isa, "SERRATE_POISON": 1, "SERRATE_TEST_DEVICES": "cpu"}
    if isa == sr.cpu_isa():  # The other tests run every case on it, without the poison.
        settings["SERRATE_TEST_CASES"] = "sample"
    # The sets past avx512 add only matmul kernels.
    only = ["-k", "matmul"] if ISAS.index(isa) > ISAS.index("avx512") else []
    # Collecting the other files would take seconds, to import PyTorch and its like.
    files = sorted(ROOT.glob("tests/*/test_*.py"))
    marked = [file for file in files if re.search(r"mark\.kernels", file.read_text("utf-8"))]
    done = run_python(*arguments, *only, *marked, **settings)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]


@linux_only
def test_importing_and_naming_devices_loads_no_driver_and_no_peer():
    script = """
        sr.cuda(0), sr.opencl(0), sr.exp(sr.ones(3))
        maps = open("/proc/self/maps").read()
        print([name for name in ("libcuda.", "libnvrtc", "libOpenCL", "libtorch") if name in maps])
    """
    assert output_of(script) == "[]"
