"""Operators such as += under fuse and grad: every name sees the write, or the call raises."""

import concurrent.futures

import numpy as np
import pytest
from support import tensor

import serrate as sr

WARM = 4  # Calls enough for a pure function to be skipped.
GRADIENTS = {
    "grad": sr.grad,
    "fuse of grad": lambda f: sr.fuse(sr.grad(f)),
    "grad of fuse": lambda f: sr.grad(sr.fuse(f)),
}
every_order = pytest.mark.parametrize("gradient", GRADIENTS.values(), ids=GRADIENTS)


def tripled_parts(x):
    parts = [x * x, x * 2]
    for part in parts:
        part *= 3
    return sr.sum(parts[0] + parts[1])


@every_order
def test_a_write_shows_through_every_name(device, gradient):
    x = tensor([1, 2], device, "float32")
    assert sr.fuse(tripled_parts)(x).item() == 33
    assert gradient(tripled_parts)(x).tolist() == [12, 18]


@every_order
def test_the_backward_pass_reads_what_was_there_before(gradient):
    def f(x):
        scale = sr.full(2, 2.0)
        h = sr.exp(x) * scale
        scale += 1
        h *= h
        h @= sr.eye(2)
        return sr.sum(h * scale)

    x = np.float32([0.5, -1])
    np.testing.assert_allclose(gradient(f)(x).numpy(), 24 * np.exp(2 * x), rtol=1e-6)


@every_order
def test_a_write_to_the_differentiated_argument(gradient):
    def accumulate(x):
        total = sr.zeros(2)
        for _ in range(3):
            total += x * x
            x *= 2
        return sr.sum(total)

    x = sr.ones(2)
    assert (gradient(accumulate)(x).tolist(), x.tolist()) == ([42, 42], [8, 8])


@pytest.mark.parametrize("inner", GRADIENTS.values(), ids=GRADIENTS)
@every_order
def test_second_derivatives_through_writes(gradient, inner):
    def fourth_power(x):
        h = x * x
        h *= h
        return h

    assert gradient(inner(fourth_power))(2.0).item() == 48


def test_a_step_updates_its_argument_and_what_it_closes_over(device):
    velocity, w = sr.zeros(1, device=device), sr.full(1, 100.0, device=device)
    state, view = {"velocity": velocity}, w[...]

    @sr.fuse
    def step(w, rate):
        state["velocity"] += sr.grad(lambda w: sr.sum(w * 2))(w)
        w -= rate * state["velocity"]

    for _ in range(WARM):
        step(w, 0.5)
    assert (view.tolist(), velocity.tolist(), step.cache_info().misses) == ([90], [8], 1)


def test_writes_reach_numpy_arguments_batches_and_views():
    @sr.fuse
    def f(host, r, x, lengths):
        host += 1
        r -= sr.min(r, axis=1, keepdims=True)
        rows = sr.Ragged(x, lengths)
        rows *= 2
        head = host[:1]
        head *= 10
        return head, rows

    host, r, x = np.zeros(2), sr.ragged([[3, 1], [5]]), sr.asarray([1, 2, 3])
    head, rows = f(host, r, x, [1, 2])
    assert (host.tolist(), r.tolist(), x.tolist()) == ([10, 1], [[2, 0], [0]], [2, 4, 6])
    head += 1
    rows += 1
    assert (host.tolist(), x.tolist()) == ([11, 1], [3, 5, 7])


def test_a_view_that_is_returned_shows_a_write():
    @sr.fuse
    def f(x):
        y = x * 1
        head, tail = y[:2], y[1:]
        head += 10
        return y, tail

    assert [each.tolist() for each in f(sr.arange(3))] == [[10, 11, 2], [11, 2]]


def through_a_view(x):
    y = x * 1
    head = y[:1]
    head += x[1:]
    return sr.sum(y)


def to_what_has_a_view(x):
    y = sr.zeros(2)
    head = y[:1]
    y += x
    return sr.sum(head)


def behind_stop_gradient(x):
    y = x * 1
    constant = sr.stop_gradient(y)
    constant += 1
    return sr.sum(y * y)


@pytest.mark.parametrize("f", [through_a_view, to_what_has_a_view, behind_stop_gradient])
@pytest.mark.parametrize("transform", [sr.fuse, *GRADIENTS.values()])
def test_reading_a_stale_view_is_refused(transform, f):
    with pytest.raises(sr.TraceError, match="written in place"):
        transform(f)(sr.ones(2))


def test_arguments_that_share_memory(device):
    @sr.fuse
    def f(a, b):
        a += 1
        return b * 1

    x = sr.zeros(4, device=device)
    assert [f(x[:2], x[2:]).tolist() for _ in range(WARM)] == [[0, 0]] * WARM
    with pytest.raises(sr.TraceError, match="shares memory"):
        f(x[:2], x[1:3])
    assert f(x, x).tolist() == x.tolist() == [5, 5, 1, 1]


def test_a_call_that_raises_has_written_nothing(device):
    @sr.fuse
    def f(w, other, ids):
        w += 1
        other += w[ids]

    w, other = sr.zeros(2, device=device), sr.zeros(2, device=device)
    good, bad = tensor([0, 1], device), tensor([0, 9], device)
    for _ in range(WARM):
        f(w, other, good)
    read_only = sr.broadcast_to(other[0], (2,))
    for error, arguments in [
        (IndexError, (other, bad)),
        (ValueError, (sr.zeros(3, device=device), good)),
        (ValueError, (read_only, good)),
    ]:
        with pytest.raises(error):
            f(w, *arguments)
    assert (w.tolist(), other.tolist()) == ([4, 4], [10, 10])


def test_what_was_written_cannot_be_read_until_the_call_ends():
    count = sr.zeros((), dtype=sr.int64)

    def elsewhere(x):
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(sr.negative, x).result()

    def bump(read):
        alias = count
        alias += 1
        return read(count)

    for read in (int, elsewhere):
        with pytest.raises(sr.TraceError):
            sr.fuse(bump)(read)
    assert count.item() == 0


def test_a_pullback_notices_a_traced_write():
    def f(x):
        y, pullback = sr.vjp(sr.exp, x)
        y += 1
        return pullback(y)

    for function in (f, sr.fuse(f)):
        with pytest.raises(RuntimeError, match="written to afterwards"):
            function(sr.ones(2))
