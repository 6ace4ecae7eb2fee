"""Ctrl-C leaves nothing behind, wherever it strikes."""

import itertools
import sys

import pytest
from support import output_of

import serrate as sr
from serrate import _axis, _core, _recording, _runtime
from serrate._modules import module


def test_an_interrupt_during_a_trace_leaves_the_library_usable(device):
    def interrupted(x):
        sr.exp(x)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sr.pipeline(sr.exp, interrupted)(sr.ones(2, device=device))
    assert (sr.ones(2, device=device) + 1).tolist() == [2, 2]


def test_interrupts_at_any_moment_leave_the_library_usable(device):
    script = """
        import signal
        r = sr.Ragged.from_lengths(sr.ones(40, device=sys.argv[1]), [30, 10])

        def gradient():
            loss = sr.pipeline(lambda r: sr.sum((r * r).values))
            return sr.grad(loss)(r).values.tolist()

        gradient()
        sr.synchronize(r.device)
        before = sr.stats(r.device).bytes_in_use
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        sys.unraisablehook = lambda _: signal.setitimer(signal.ITIMER_REAL, 1e-4)
        for moment in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-5 + moment * 7e-6)
                while True:
                    gradient()
            except KeyboardInterrupt:
                pass
            assert gradient() == [2] * 40
            assert (r + r).values[0].item() == 2
        sr.synchronize(r.device)
        print(sr.stats(r.device).bytes_in_use <= before)
    """
    assert output_of(script, device) == "True"


def test_an_interrupt_takes_effect_between_the_steps_of_a_fused_call():
    script = """
        import signal

        @sr.fuse
        def long(x, count):
            count += 1
            for _ in range(3000):
                x = x @ x
            return x

        x, count = sr.eye(400), sr.zeros(())
        long(x[:2, :2], count)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        before = sr.stats("cpu").launches
        while sr.stats("cpu").launches == before:  # Until the signal comes after the recording.
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.2)
                long(x, count)
            except KeyboardInterrupt:
                pass
        print(sr.stats("cpu").launches - before < 3000, count.item())
    """
    # Many threads could finish the call before the signal.
    assert output_of(script, SERRATE_NUM_THREADS=1) == "True 1.0"


class Double(sr.Module, where="X[~] -> X[~]"):
    def impl(self, x):
        return x * 2


def with_one_thread(x):
    sr.Backend("cpu").scal(2, sr.SharedTensor.from_array(x), config=sr.OperationConfig(threads=1))


STATEFUL = {
    "grad": lambda x: sr.grad(lambda y: sr.sum(y * y))(x),
    "pipeline": lambda x: sr.pipeline(sr.exp, sr.sum)(x),
    "lower": lambda x: sr.trace(Double(), x).lower(),
    "threads": with_one_thread,
}


def thread_state():
    return (
        _core._is_tracing(),
        _recording.is_taping(),
        _runtime.thread_override(),
        _axis._first_rank.get(),
        module._deferring.get(),
    )


def interrupting_at(point):
    """Python looks for signals as a function starts, and after a compiled one returns."""
    points = itertools.count()

    def profile(frame, event, argument):
        if event in ("call", "c_return") and next(points) == point:
            raise KeyboardInterrupt

    return profile


# An interrupt that strikes while a generator is closed cannot be raised.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", STATEFUL)
def test_an_interrupt_at_each_place_leaves_the_thread_as_it_was(name):
    x, before = sr.ones(3), thread_state()
    STATEFUL[name](x)
    for point in itertools.count():
        profile = interrupting_at(point)
        try:
            sys.setprofile(profile)
            STATEFUL[name](x)
            if sys.getprofile() is profile:  # Raising removes it, so no point was left.
                sys.setprofile(None)
                break
        except KeyboardInterrupt:
            assert thread_state() == before, point
    assert point > 10
