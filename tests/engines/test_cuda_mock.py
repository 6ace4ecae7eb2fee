"""What needs two GPUs, or several drivers and NVRTCs, against the mocks in cpp/mock_cuda.cpp."""

import re
import shutil
import subprocess
import textwrap

import pytest
from support import ROOT, output_of

# Their minor versions are above those of any NVRTC that the system may have.
WHEELS = {
    1290: "old/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
    1390: "old/nvidia/cu13/lib/libnvrtc.so.13",
    1391: "new/nvidia/cu13/lib/libnvrtc.so.13",
}

PREAMBLE = """
import serrate._nvrtc
sys.modules["cuda.pathfinder"] = None
sys.path[:] = [*sys.argv[1:], *(each for each in sys.path if "-packages" not in each)]
"""


@pytest.fixture(scope="module")
def mocks(tmp_path_factory):
    if not shutil.which("c++"):
        pytest.skip("needs a C++ compiler")
    folder = tmp_path_factory.mktemp("cuda")
    declared = "".join(
        (ROOT / "cuda" / name).read_text() for name in ("driver.hpp", "compiler.hpp")
    )
    required = re.sub(r"#define SERRATE_OPTIONAL.*?\n\n", "", declared, flags=re.DOTALL)
    rest = folder / "rest.cpp"
    rest.write_text(
        "".join(
            f'extern "C" [[gnu::weak]] int {name}() {{ return 0; }}\n'
            for name in re.findall(r"X\(\w+, (\w+)", required)
        )
    )
    for version, name in {0: "libcuda.so.1", **WHEELS}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        sources = [ROOT / "tests/cpp/mock_cuda.cpp", rest]
        command = ["c++", "-shared", "-fPIC", f"-DNVRTC_VERSION={version}", *sources]
        subprocess.run([*command, "-o", folder / name], check=True)
    return folder


def printed_by(script, mocks, driver=13, capability=9):
    return output_of(
        PREAMBLE + textwrap.dedent(script),
        mocks / "old",
        mocks / "new",
        LD_LIBRARY_PATH=mocks,
        MOCK_DRIVER=driver,
        MOCK_CAPABILITY=capability,
        SERRATE_CACHE_BYTES=0,
        SERRATE_CACHE_DIR=mocks / "cache",
        SERRATE_NVRTC=None,
        SERRATE_POISON=None,
    ).split()


@pytest.mark.parametrize(
    ("driver", "capability", "chosen"), [(12, 9, 1290), (13, 9, 1391), (14, 9, 1391), (13, 7, 1290)]
)
def test_the_newest_nvrtc_that_serves_the_driver_and_the_gpu(mocks, driver, capability, chosen):
    printed = printed_by('sr.ones(3, device="cuda:0")', mocks, driver, capability)
    assert printed == [f"nvrtc:{chosen}", "cuda:0@0"]


def test_an_nvrtc_that_is_too_new_is_named(mocks):
    script = f"""
        os.environ["SERRATE_NVRTC"] = "{mocks / WHEELS[1390]}"
        print(sr.frameworks()[1].reason)
    """
    reason = " ".join(printed_by(script, mocks, driver=12))
    assert "serrate[cuda12]" in reason
    assert "libnvrtc.so.13 is for CUDA 13, and the driver for CUDA 12" in reason


def streams_used(script, mocks):
    """The streams of the two GPUs, at each call of `use`."""
    use = "def use(): [sr.ones(3, device=sr.cuda(i)) for i in (0, 1)]\n"
    launches = re.findall(r"@(\d+)", " ".join(printed_by(use + textwrap.dedent(script), mocks)))
    return [(int(a), int(b)) for a, b in zip(launches[::2], launches[1::2], strict=True)]


def test_a_stream_applies_to_its_own_device(mocks):
    script = """
        with sr.stream(200):
            use()
            with sr.stream(100):
                use()
                with sr.stream(201):
                    use()
                with sr.stream(0):
                    use()
                assert [sr._core._current_stream(sr.cuda(i)) for i in (0, 1)] == [100, 200]
            use()
        use()
    """
    expected = [(0, 200), (100, 200), (100, 201), (0, 0), (0, 200), (0, 0)]
    assert streams_used(script, mocks) == expected


def test_streams_belong_to_a_thread_and_may_be_left_in_any_order(mocks):
    script = """
        import threading
        first, second = sr.stream(100), sr.stream(200)
        first.__enter__(), second.__enter__()
        other = threading.Thread(target=use)
        other.start(), other.join()
        for scope in (first, second):
            scope.__exit__(None, None, None)
            use()
    """
    assert streams_used(script, mocks) == [(0, 0), (0, 200), (0, 0)]


CAPTURING = """
    import ctypes, threading
    driver, gpu = ctypes.CDLL("libcuda.so.1"), sr.cuda(0)
    owner = type("Owner", (), {"__del__": lambda self: os.write(1, b"released ")})
    def in_scope(stream, function):
        return sr._core._call_in_scope(function, stream, lambda size: (256, owner()), True)
"""


@pytest.mark.parametrize("stream", [110, 111], ids=["non-blocking", "blocking"])
def test_a_captured_call_makes_no_illegal_call(mocks, stream):
    script = f"""
    x, lengths = sr.ones((9000, 4), device=gpu), sr.full(3, 3000, device=gpu)
    outside = sr.Segments.from_lengths([1, 8990, 9])
    @sr.fuse
    def pool(x, lengths):
        r = sr.Ragged(x[sr.arange(9000, device=gpu)], lengths)
        return sr.sum(sr.softmax(r, axis=1) * r, axis=1) + sr.sum(sr.Ragged(x, outside), axis=1)
    driver.mock_capture({stream})
    with sr.stream(120):
        in_scope({stream}, lambda: pool(x, lengths))
    try:
        in_scope({stream}, x.numpy)
    except RuntimeError as error:
        print("refused" if "serrate cannot read" in str(error) else error)
    """
    printed = printed_by(CAPTURING + script, mocks)
    assert not [word for word in printed if word.startswith("illegal")]
    assert {word for word in printed if "@" in word} == {"cuda:0@0", f"cuda:0@{stream}"}
    assert {"refused", "released"} <= set(printed)


@pytest.mark.parametrize("stream", [110, 111], ids=["non-blocking", "blocking"])
@pytest.mark.parametrize("drop", ["doomed.clear()", "other.start(), other.join()"])
def test_no_drop_makes_an_illegal_call(mocks, stream, drop):
    script = f"""
    doomed = [sr.ones(3, device=gpu) for _ in range(300)]
    for handle in (0, 120, {stream}):
        with sr.stream(handle):
            doomed += [sr.ones(3, device=gpu), sr.from_dlpack(sr.ones(3, device=gpu))]
            doomed.append(sr.ones(3, device=gpu).__dlpack__(stream=handle or 1))
        doomed.append(sr.ones(3, device=gpu))
        doomed.append(in_scope(handle, lambda: doomed[-1] + 1))
    other = threading.Thread(target=doomed.clear)
    driver.mock_capture({stream})
    with sr.stream({stream}):
        {drop}
    driver.mock_capture(0)
    sr.synchronize(gpu)
    print(f"used:{{sr.stats(gpu).bytes_in_use}}")
    """
    printed = printed_by(CAPTURING + script, mocks)
    assert not [word for word in printed if word.startswith("illegal")]
    assert printed.count("released") == 3
    assert "used:0" in printed
