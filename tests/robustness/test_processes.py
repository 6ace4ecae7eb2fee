"""Settings, threads, fork and exit. Most need an interpreter of their own."""

import os
import re
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import ROOT, output_of, run_python

import serrate as sr

ISAS = ["baseline", "avx2", "avx512", "avx512_bf16", "amx"]
UNSET = {"SERRATE_NUM_THREADS": None, "OMP_NUM_THREADS": None}

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc or sets affinity")


def test_the_thread_count_can_be_set():
    before = sr.get_num_threads()
    sr.set_num_threads(before + 1)
    with ThreadPoolExecutor(1) as pool:
        seen_elsewhere = pool.submit(sr.get_num_threads).result()
    sr.set_num_threads(before)
    assert seen_elsewhere == before + 1
    for bad in (0, -2):
        with pytest.raises(ValueError, match=str(bad)):
            sr.set_num_threads(bad)
    assert sr.get_num_threads() == before


@pytest.mark.parametrize(
    ("settings", "threads"),
    [
        ({"SERRATE_NUM_THREADS": 6, "OMP_NUM_THREADS": 4}, 6),
        ({"OMP_NUM_THREADS": 4}, 4),
        ({"OMP_NUM_THREADS": "7,2"}, 7),
        ({"SERRATE_NUM_THREADS": "", "OMP_NUM_THREADS": 4}, 4),
    ],
    ids=str,
)
def test_the_thread_count_comes_from_the_environment(settings, threads):
    assert output_of("print(sr.get_num_threads())", **UNSET | settings) == str(threads)


@linux_only
def test_the_default_thread_count_stays_within_the_affinity():
    assert (
        1 <= int(output_of("print(sr.get_num_threads())", **UNSET)) <= len(os.sched_getaffinity(0))
    )


PINNING = [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}]

# A thread that has been joined stays listed until it is next scheduled, with the flag PF_EXITING.
LIVE_THREADS = """
import contextlib, os, pathlib

def live_threads():
    live = set()
    for name in os.listdir("/proc/self/task"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            status = pathlib.Path("/proc/self/task", name, "stat").read_text()
            if not int(status.rpartition(")")[2].split()[6]) & 4:
                live.add(int(name))
    return live
"""

# Prints the count of threads, and that of the cores which they may run on.
CORES_USED = f"""{LIVE_THREADS}
import serrate as sr
before = live_threads() - {{os.getpid()}}
sr.exp(sr.ones(1 << 22))
team = live_threads() - before
print(sr.get_num_threads(), len(set().union(*map(os.sched_getaffinity, team))))
"""


def assert_pinning_costs_nothing(first, pinning):
    unpinned = output_of("print(sr.get_num_threads())", **UNSET)
    done = run_python("-c", first + CORES_USED, **UNSET | pinning)
    assert done.returncode == 0, done.stderr
    threads, cores = done.stdout.split()
    assert threads == unpinned
    assert int(cores) >= int(threads)


@linux_only
@pytest.mark.parametrize("pinning", PINNING, ids=str)
@pytest.mark.parametrize("first", ["serrate", "torch"])
def test_pinning_costs_no_threads(first, pinning):
    pytest.importorskip(first)
    assert_pinning_costs_nothing(f"import {first}", pinning)


@linux_only
def test_pinning_by_another_copy_of_openmp_costs_no_threads(tmp_path):
    script = "print(*(line.split()[-1] for line in open('/proc/self/maps') if '/libgomp' in line))"
    if not (loaded := output_of(script).split()):
        pytest.skip("needs libgomp")
    # With the same soname it would be taken for ours.
    name = re.match(r"libgomp[^.]*", Path(loaded[0]).name)[0].encode() + b".so"
    copy = tmp_path / "libgomp-other.so"
    copy.write_bytes(Path(loaded[0]).read_bytes().replace(name, name.upper()))
    assert_pinning_costs_nothing(f"import ctypes; ctypes.CDLL('{copy}')", PINNING[0])


@linux_only
@pytest.mark.parametrize("pinning", [{}, *PINNING], ids=str)
def test_a_narrow_affinity_holds_with_or_without_pinning(pinning):
    first = "import os; os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])"
    assert run_python("-c", first + CORES_USED, **UNSET | pinning).stdout == "1 1\n"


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


@linux_only
def test_the_child_of_a_parent_with_threads_starts_with_one():
    script = """
        import signal
        r = sr.Ragged.from_lengths(sr.ones(1 << 22), [1 << 21] * 2)
        total = sr.fuse(lambda r: sr.sum(r + r, axis=1))
        total(r)
        if os.fork() == 0:
            signal.alarm(60)
            print(sr.get_num_threads(), total(r).tolist(), flush=True)
            os._exit(0)
        os.wait()
        print(sr.get_num_threads())
    """
    lines = output_of(script, SERRATE_NUM_THREADS=3).splitlines()
    assert lines == ["1 [4194304.0, 4194304.0]", "3"]


@linux_only
@pytest.mark.parametrize("parent", ["pass", "import serrate", "count_team(2)"])
def test_a_forked_child_and_its_own_child_use_the_threads_that_they_ask_for(parent):
    script = f"""if True:
        import os, signal, warnings
        warnings.simplefilter("ignore", DeprecationWarning)

        def count_team(threads):
            import serrate as sr
            sr.set_num_threads(threads)
            before = len(live_threads())
            assert sr.sum(sr.ones(1 << 22)).item() == 1 << 22
            try:
                sr.ones(3)[sr.arange(1 << 22)]
            except IndexError:
                return sr.get_num_threads(), 1 + len(live_threads()) - before

        {parent}
        for threads in (3, 4):
            if os.fork() != 0:
                os.wait()
                break
            signal.alarm(60)
            print(*count_team(threads), flush=True)
    """
    done = run_python("-c", LIVE_THREADS + script)
    assert done.stdout == "3 3\n4 4\n", done.stderr


@linux_only
@pytest.mark.parametrize("preloaded", [[], ["serrate"]], ids=str)
def test_a_forkservers_child_has_the_default_threads(preloaded):
    script = f"""
        import multiprocessing
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload({preloaded})
        sr.exp(sr.ones(1 << 22))
        with context.Pool(1) as pool:
            print(pool.apply(eval, ["__import__('serrate').get_num_threads()"]))
    """
    assert output_of(script, SERRATE_NUM_THREADS=3) == "3"


def test_a_child_finds_plugins_that_another_thread_was_adding():
    script = """
        import signal, threading, time

        class Slow:
            @property
            def __all__(self):
                adding.set()
                time.sleep(0.2)
                return ["answer"]

            def answer(self, backend):
                print(42, flush=True)

        adding = threading.Event()
        threading.Thread(target=sr.register_plugin, args=[Slow()]).start()
        adding.wait()
        if os.fork() == 0:
            signal.alarm(20)
            sr.Backend(sr.cpu()).answer()
            os._exit(0)
        os.wait()
    """
    assert output_of(script) == "42"


@linux_only
@pytest.mark.parametrize("before", ["pass", "import serrate"])
def test_a_child_computes_after_only_pytorch_has_used_openmp(before):
    pytest.importorskip("torch")
    script = (
        f"import os, signal, torch; {before}\n"
        "torch.set_num_threads(3)\n"
        "torch.ones(1 << 22).exp()\n"
        "if os.fork() == 0:\n"
        "    signal.alarm(60)\n"
        "    import serrate as sr\n"
        "    print(sr.sum(sr.ones(1 << 22)).item(), flush=True)\n"
        "    os._exit(0)\n"
        "os.wait()"
    )
    assert run_python("-c", script, SERRATE_NUM_THREADS=3).stdout == "4194304.0\n"


@linux_only
def test_a_child_computes_whatever_other_threads_were_doing():
    script = """
        import signal, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        segments = sr.Segments.from_lengths([3, 40_000])
        total = sr.fuse(lambda r, k: sr.sum(r * k, axis=1))

        def compute(k):
            r = sr.Ragged(sr.ones(segments.total), sr.Segments.from_offsets(segments.offsets))
            return total(r * sr.Ragged(r.values, segments), k).tolist() == [3 * k, 40_000 * k]

        def work():
            while all(map(compute, range(100))):
                pass

        for _ in range(2):
            threading.Thread(target=work, daemon=True).start()
        statuses = set()
        for k in range(50):
            if os.fork() == 0:
                signal.alarm(60)
                os._exit(0 if compute(k) else 1)
            statuses.add(os.wait()[1])
        print(statuses)
    """
    assert output_of(script) == "{0}"


@linux_only
@pytest.mark.parametrize("order", ["serrate, torch", "torch, serrate"])
def test_no_thread_starts_again_beside_pytorch_whatever_the_counts(order):
    pytest.importorskip("torch")
    script = f"""if True:
        import time, {order}
        x = torch.ones(1 << 22)
        steps = [x.sum, serrate.asarray(x.numpy()).sum]

        def threads_after(step):
            assert step().item() == 1 << 22
            return live_threads()

        for theirs, ours in [(4, 2), (2, 4), (3, 3), (1, 3), (5, 3)]:
            torch.set_num_threads(theirs)
            serrate.set_num_threads(ours)
            time.sleep(0.25)  # The longest that a busy machine makes serrate do without its team.
            known = set().union(*map(threads_after, steps * 2))
            print(len(set().union(*map(threads_after, steps * 10)) - known))
    """
    done = run_python("-c", LIVE_THREADS + script)
    assert done.stdout.split() == ["0"] * 5, done.stderr


@linux_only
@pytest.mark.parametrize("openmp", [1, 2, 3, 8])
def test_a_team_has_the_count_asked_for_and_ends_with_its_caller(openmp):
    script = """
        import signal, threading, time
        signal.alarm(60)
        before = len(live_threads())

        def work():
            assert sr.sum(sr.ones(1 << 22)).item() == 1 << 22
            print(len(live_threads()) - before)

        threading.Thread(target=work).start()
        while len(live_threads()) > before:
            time.sleep(0.01)
    """
    script = LIVE_THREADS + textwrap.dedent(script)
    assert output_of(script, SERRATE_NUM_THREADS=3, OMP_NUM_THREADS=openmp) == "3"


@pytest.mark.parametrize("order", ["serrate, torch, sklearn", "sklearn, torch, serrate"])
def test_other_users_of_openmp_keep_their_threads_in_either_import_order(order):
    pytest.importorskip("torch")
    pytest.importorskip("sklearn")
    script = (
        f"import {order}, numpy, sklearn.cluster, threadpoolctl\n"
        "torch.set_num_threads(2)\n"
        "before = threadpoolctl.threadpool_info()\n"
        "serrate.set_num_threads(3)\n"
        "points = numpy.repeat([[0.0], [8.0]], 1 << 18, axis=0)\n"
        "for _ in range(2):\n"
        "    centers = sklearn.cluster.KMeans(2, n_init=1).fit(points).cluster_centers_\n"
        "    sums = serrate.sum(serrate.asarray(points)), torch.from_numpy(points).sum()\n"
        "    print(round(centers.sum()), *map(int, sums))\n"
        "print(threadpoolctl.threadpool_info() == before)"
    )
    done = run_python("-c", script)
    assert done.stdout == "8 2097152 2097152\n" * 2 + "True\n", done.stderr


@linux_only
def test_a_gpu_opened_before_a_fork_is_unavailable_in_the_child(device):
    if device == sr.cpu():
        pytest.skip("needs a GPU")
    script = """
        x = sr.ones(3, device=sys.argv[1])
        if os.fork() == 0:
            try:
                x + x
            except sr.DeviceUnavailableError as error:
                print("fork" in str(error), flush=True)
            os._exit(0)
        os.wait()
        print((x + x).tolist())
    """
    assert output_of(script, device).splitlines() == ["True", "[2.0, 2.0, 2.0]"]


# Each is given a batch with rows of 8.
RELEASING = {
    "add": lambda r: r + r,
    "sum": lambda r: sr.sum(r, axis=1),
    "softmax": lambda r: sr.softmax(r, axis=1),
    "scan": lambda r: sr.cumulative_sum(r, axis=1),
    "sort": lambda r: sr.sort(r, axis=1),
    "matmul": lambda r: r @ r.values[:8],
    "pack": lambda r: r.to_padded(),
    "slice": lambda r: r[:, 1:],
    "concat": lambda r: sr.concat([r, r], axis=1),
    "cast": lambda r: r.astype(sr.float64),
    "assign": lambda r: r.values.__setitem__(..., 1.0),
    "ones": lambda r: sr.ones_like(r),
    "fused": sr.fuse(lambda r: r * r + 1),
}


@pytest.mark.parametrize("name", RELEASING)
def test_ops_release_the_gil(name):
    """With no forced switches, the other thread gets to run only if the op lets it."""
    r = sr.Ragged.from_lengths(sr.ones((1 << 17, 8)), [1 << 16] * 2)
    ran, start = [], threading.Event()
    other = threading.Thread(target=lambda: ran.append(start.wait()))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        start.set()
        for _ in range(2000):
            if not ran:
                RELEASING[name](r)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_exit_is_clean_with_exports_traces_and_threads_alive(device):
    script = """
        import threading
        import numpy as np
        borrowed = sr.asarray(np.ones(1 << 20, np.float32))
        x = borrowed.to(sys.argv[1])
        f = sr.fuse(lambda y: y * x)
        where = (1, 0) if isinstance(x.device, sr.OpenCL) else None  # It exports only copies.
        kept = [borrowed.numpy(), np.from_dlpack(borrowed), f(x).__dlpack__(dl_device=where), f]
        kept.append(kept)
        busy = threading.Event()

        def work():
            while True:
                f(x)
                busy.set()

        threading.Thread(target=work, daemon=True).start()
        print(busy.wait(60))
    """
    assert output_of(script, device) == "True"


@linux_only
@pytest.mark.parametrize(
    "call",
    ["sr.top_k(x, 2)", "sr.reshape(x, [Size()])", "sr.from_dlpack(Lender(3))"],
    ids=["an op", "an argument's method", "a lender's finalizer"],
)
def test_exit_is_clean_with_a_daemon_thread_inside(call):
    """Python's debugging allocator aborts if an object is freed without the GIL."""
    script = f"""
        import threading, time
        import numpy as np
        x, busy = sr.ones(1 << 20), threading.Event()

        def wait(self):
            busy.set()
            while True:
                time.sleep(0.001)

        class Size:
            __index__ = wait

        class Lender(np.ndarray):
            __del__ = wait

        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)

        def work():
            while True:
                {call}
                busy.set()

        sys.modules["slow_exit"] = SlowExit()
        threading.Thread(target=work, daemon=True).start()
        print(busy.wait(60))
    """
    assert output_of(script, PYTHONMALLOC="debug") == "True"


def test_threads_trace_and_compute_side_by_side(device):
    shared = sr.Segments.from_lengths([3, 0, 40_000], device=device)
    fused = sr.fuse(lambda r, k: sr.sum(r * k, axis=1))

    def work(k):
        r = sr.Ragged(sr.ones(shared.total, device=device), shared)
        own = sr.fuse(lambda r: sr.sum(r * float(k), axis=1))
        results = fused(r, float(k % 5)) + 0, own(r), sr.sum(r, axis=1)
        return [each.tolist() for each in results]

    with ThreadPoolExecutor(4) as pool:
        for k, results in enumerate(pool.map(work, range(60))):
            assert results == [[3 * n, 0, 40_000 * n] for n in (k % 5, k, 1)]


def test_the_floating_point_mode_is_left_alone():
    assert sr.sum(sr.full(1 << 20, 2.0**-140)).item() == 2.0**-120
    assert sys.float_info.min / 2 > 0
