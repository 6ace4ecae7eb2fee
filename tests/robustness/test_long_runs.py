"""Memory and every cache stay flat, however long a program runs on batches that never repeat."""

import ctypes
import gc
import resource
import sys
from pathlib import Path

import numpy as np
import pytest
from support import batch

import serrate as sr


class Heap(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = (
        ("before", ctypes.c_size_t * 7),
        ("in_use", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


def heap_bytes():
    report = getattr(ctypes.CDLL(None), "mallinfo2", None)
    if report is None:
        pytest.skip("needs glibc 2.33 or later")
    report.restype = Heap
    return report().in_use


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def loss(weights, r, targets, scale):
    scores = sr.softmax(r @ weights["query"] * scale, axis=1)
    pooled = sr.sum(r * scores[..., None], axis=1)
    return sr.mean(sr.square(pooled @ weights["output"] - targets))


class Training:
    """Learns the mean of a feature, by a fused step and an eager one in turn."""

    def __init__(self, device):
        self.device, self.rng = device, np.random.default_rng(0)
        self.weights = {name: sr.full(4, 0.5, device=device) for name in ("query", "output")}
        self.fused = sr.fuse(sr.value_and_grad(loss))

    def run(self, steps):
        for step in range(steps):
            lengths = self.rng.geometric(0.05, self.rng.integers(2, 40))
            values = self.rng.standard_normal((lengths.sum(), 4), np.float32)
            r = sr.Ragged.from_lengths(sr.asarray(values), lengths).to(self.device)
            targets = sr.mean(r[..., 0], axis=1)
            differentiate = self.fused if step % 2 else sr.value_and_grad(loss)
            error, gradients = differentiate(self.weights, r, targets, 1.0)
            self.weights = {name: w - 0.3 * gradients[name] for name, w in self.weights.items()}
            self.error = error.item()

    def usage(self):
        gc.collect()
        sr.synchronize(self.device)
        stats = sr.stats(self.device)
        exact = (stats.bytes_in_use, stats.compilations, self.fused.cache_info().misses)
        large = np.array([resident_bytes(), stats.bytes_cached])
        sr.empty_cache(self.device)  # The pool may be on the heap, and gains a rare size at times.
        return exact, np.array([heap_bytes(), 64 * sys.getallocatedblocks()]), large


@pytest.mark.every_case
@pytest.mark.parametrize("steps", [2000, pytest.param(100_000, marks=pytest.mark.huge)])
def test_training_on_new_lengths_holds_memory_flat(device, steps):
    training = Training(device)
    # Bounded caches of small blocks take that long to fill, unless earlier tests have filled them.
    training.run(max(1500, steps // 5))
    exact_before, small_before, large_before = training.usage()
    training.run(steps)
    exact, small, large = training.usage()
    assert training.error < 1e-3
    assert exact == exact_before
    # Less than the smallest allocation a step.
    assert (small - small_before < 16 * steps).all()
    assert (large - large_before <= 32 << 20).all()  # CUDA's pool grows by that at a time.


def test_the_trace_cache_is_bounded():
    scaled = sr.fuse(lambda x, k: x * k)
    x = sr.ones(2)

    def heap_after(factors):
        assert [scaled(x, k)[0].item() for k in factors] == list(factors)
        gc.collect()
        return heap_bytes()

    full = heap_after(range(1000))
    assert heap_after(range(1000, 3000)) - full < 16 * 2000


def test_a_batch_that_goes_back_and_forth_keeps_no_copies(accelerator):
    r, _ = batch([2] * 1000, sr.cpu())

    def bytes_after(trips):
        moved = r
        for _ in range(trips):
            moved = moved.to(accelerator).to(sr.cpu())
        assert moved.segments == r.segments
        sr.synchronize(accelerator)
        return [sr.stats(device).bytes_in_use for device in (sr.cpu(), accelerator)]

    assert bytes_after(2) == bytes_after(50)
