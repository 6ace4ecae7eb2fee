"""The kernels on OpenCL devices smaller than the one at hand, and in Oclgrind's simulator."""

import re
import shutil
import textwrap
from pathlib import Path

import pytest
from support import ROOT, output_of, run_python

OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")  # Where Debian's package puts it.
SMALL = "local_bytes=512 allocation_bytes=400000 parameter_bytes=1024 float64=0"


def run_every_kernel(device, **settings):
    arguments = ["-q", "-p", "no:cacheprovider", ROOT / "tests/engines/test_every_kernel.py"]
    done = run_python("-m", "pytest", *arguments, SERRATE_TEST_DEVICES=device, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout


@pytest.mark.parametrize("limits", ["group_size=1", f"group_size=37 {SMALL}"], ids=["one", "odd"])
@pytest.mark.every_case
def test_a_smaller_device(opencl, limits):
    run_every_kernel(opencl, SERRATE_OPENCL_LIMITS=limits, SERRATE_POISON=1)


@pytest.mark.skipif(not OCLGRIND.exists(), reason="needs Oclgrind: apt-get install oclgrind")
@pytest.mark.parametrize(("group_size", "local_bytes"), [(256, 32768), (13, 256)])
def test_oclgrind_finds_no_race_or_bad_access(tmp_path, group_size, local_bytes):
    log = tmp_path / "oclgrind.log"
    run_every_kernel(
        "opencl:0",
        OCL_ICD_VENDORS=OCLGRIND,
        OCL_ICD_FILENAMES=None,
        OCLGRIND_CHECK_API=1,
        OCLGRIND_DATA_RACES=1,
        OCLGRIND_UNIFORM_WRITES=1,
        OCLGRIND_MAX_WGSIZE=group_size,
        OCLGRIND_LOCAL_MEM_SIZE=local_bytes,
        OCLGRIND_NUM_THREADS=1,
        OCLGRIND_LOG=log,
        SERRATE_POISON=None,  # Its guard bytes would hide an overrun.
    )
    assert log.read_text() == ""


def test_limits_change_no_bit_of_a_sum(opencl):
    script = """
        import numpy as np
        values = np.random.default_rng(0).standard_normal((5120, 3), np.float32)
        r = sr.Ragged.from_lengths(sr.asarray(values, device=sys.argv[1]), [20, 900, 4200])
        print(sr.sum(r, axis=1).numpy().tobytes().hex())
    """
    limits = ("", "group_size=1", "kernel_group_size=40")
    sums = {output_of(script, opencl, SERRATE_OPENCL_LIMITS=f"nvidia=0 {each}") for each in limits}
    assert len(sums) == 1


def test_what_a_small_device_cannot_do_is_an_error(opencl):
    script = """
        for size, dtype in ((3, sr.float64), (100_001, sr.float32)):
            try:
                sr.ones(size, dtype=dtype, device=sys.argv[1])
            except (TypeError, MemoryError) as error:
                print(type(error).__name__, error)
    """
    first, second = output_of(script, opencl, SERRATE_OPENCL_LIMITS=SMALL).splitlines()
    assert re.match("TypeError.*float64", first)
    assert re.match("MemoryError.*400004.*400000", second)


@pytest.mark.parametrize("word", ["size=3", "group_size=0", "group_size=2x", "float64"])
def test_a_bad_limit_is_named(opencl, word):
    script = "sr.ones(1, device=sys.argv[1])"
    done = run_python(
        "-c", f"import sys, serrate as sr; {script}", opencl, SERRATE_OPENCL_LIMITS=word
    )
    assert f"SERRATE_OPENCL_LIMITS has '{word}'" in done.stderr


def test_no_kernel_has_a_double_literal():
    """A device without float64 may refuse one, and the others would compute with it."""
    table = (ROOT / "csrc/include/serrate/elementwise.def").read_text()
    texts = [
        text for row in re.findall(r'^SERRATE_OP\(.*?"(.*?)", "(.*?)"', table, re.M) for text in row
    ]
    for path in [*ROOT.glob("csrc/gpu/kernels/*.h"), *ROOT.glob("opencl/*.cl")]:
        texts.append(re.sub(r'//.*|".*?"', "", path.read_text()))
    assert len(texts) > 100
    assert (
        re.findall(
            r"(?<![\w.])(?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[-+]?\d+)?(?![\w.])", "\n".join(texts)
        )
        == []
    )


def test_only_a_test_that_asks_for_float64_is_skipped_without_it(opencl, tmp_path):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    shutil.copytree(ROOT / "tests/support", tmp_path / "support")
    source = """
        import numpy as np, serrate as sr
        from support import tensor

        widen = eval("lambda x: x.astype(sr.float64)")  # Stands for an op that should not.

        def test_dtype(device):
            sr.ones(2, dtype=sr.float64, device=device)

        def test_data(device):
            tensor(np.ones(2), device)

        def test_op(device):
            expected = np.ones(2)
            assert widen(sr.ones(2, device=device)).tolist() == expected.tolist()
    """
    (tmp_path / "test_it.py").write_text(textwrap.dedent(source))
    settings = {"SERRATE_TEST_DEVICES": opencl, "SERRATE_OPENCL_LIMITS": "float64=0"}
    done = run_python("-m", "pytest", "-q", tmp_path, **settings)
    assert done.stdout.startswith("ssF"), done.stdout + done.stderr
