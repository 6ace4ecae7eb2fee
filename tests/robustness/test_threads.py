"""How many threads the CPU uses, beside other users of OpenMP, and calls from many threads."""

import os
import re
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import LIVE_THREADS, linux_only, output_of, run_python

import serrate as sr

UNSET = {"SERRATE_NUM_THREADS": None, "OMP_NUM_THREADS": None}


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
