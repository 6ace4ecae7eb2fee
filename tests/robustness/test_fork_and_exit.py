"""Forked children, and exits with work still alive."""

import pytest
from support import LIVE_THREADS, linux_only, output_of, run_python

import serrate as sr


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
