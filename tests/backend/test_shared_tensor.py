"""SharedTensor copies exactly when it must."""

import itertools
import random

import numpy as np
import pytest
from support import assert_same, draw

import serrate as sr

CPU = sr.cpu()


def transfers(*devices):
    return np.array([sr.stats(each).transfers for each in devices])


def test_it_starts_with_nothing_to_read(device):
    x = sr.SharedTensor((2, 3))
    assert (x.shape, x.dtype, x.size, x.current) == ((2, 3), sr.float32, 6, set())
    for read in (x.read, x.read_write):
        with pytest.raises(ValueError, match=r"nothing has been written.*write_only"):
            read(device)
    x.write_only(device)[...] = 4
    assert x.current == {device}
    assert x.read(device).tolist() == [[4] * 3] * 2
    assert repr(x) == f"SharedTensor(shape=(2, 3), dtype=float32, current={{{device}}})"


def test_from_array_keeps_its_own_writable_copy(device):
    source = sr.broadcast_to(sr.asarray([1, 2], device=device), (2, 2))
    x = sr.SharedTensor.from_array(source)
    assert (x.dtype, x.current) == (sr.int64, {device})
    x.read_write(device)[0, 0] = 9
    assert (x.read(CPU).tolist(), source.tolist()) == ([[9, 2], [1, 2]], [[1, 2], [1, 2]])
    host = np.zeros(2)
    sr.SharedTensor.from_array(host).write_only(CPU)[...] = 1
    assert not host.any()


def test_what_read_gives_cannot_be_written(device):
    x = sr.SharedTensor.from_array([1.0, 2.0])
    for target in (x.read(device), x.read(device)[1:]):
        with pytest.raises(ValueError, match="read-only"):
            target[0] = 5
    assert not x.read(CPU).numpy().flags.writeable


def test_consuming_what_it_gives_loses_nothing(device):
    x = sr.SharedTensor.from_array([1.0, 2.0])
    for give in (x.read, x.read_write, x.write_only):
        give(CPU).move_to(device)
        assert x.read(CPU).tolist() == [1, 2]


def test_a_tour_of_cpu_cuda_and_opencl_makes_exactly_the_copies_needed():
    route = cpu, cuda, opencl = CPU, sr.cuda(0), sr.opencl(0)
    if not set(route) <= set(sr.devices()):
        pytest.skip("needs a CUDA and an OpenCL device")
    x, start = sr.SharedTensor(3), transfers(*route)

    def check(current, counts):
        assert (x.current, list(transfers(*route) - start)) == (current, counts)

    x.write_only(cpu)[...] = 1
    check({cpu}, [0, 0, 0])
    sr.Backend(cuda).scal(2, x)
    sr.Backend(cuda).scal(3, x)
    check({cuda}, [1, 1, 0])
    sr.Backend(opencl).axpy(1, x, x)
    check({opencl}, [1, 2, 1])
    assert x.read(cpu).tolist() == [12, 12, 12]
    check({opencl, cpu}, [2, 2, 2])
    for each in route * 2:
        x.read(each)
    check({cpu, cuda, opencl}, [3, 3, 2])


def test_random_uses_match_a_model_of_values_and_copies():
    devices, rng = sr.devices(), random.Random(0)
    if len(devices) < 2:
        pytest.skip("needs a second device")
    x, value, current = sr.SharedTensor.from_array([0.0]), 0, {CPU}
    for step in range(1, 200):
        target = rng.choice(devices)
        use = rng.choice(["read", "read", "read_write", "write_only", "drop"])
        if use == "drop" and current == {target}:
            continue
        before = transfers(*devices).sum()
        given = getattr(x, use)(target)
        copies = use.startswith("read") and target not in current
        assert transfers(*devices).sum() - before == 2 * copies  # Each end counts it.
        if use.startswith("read"):
            assert given.item() == value
        if "write" in use:
            given[...] = value = step
        current = {"read": current | {target}, "drop": current - {target}}.get(use, {target})
        assert x.current == current


def test_drop_frees_a_copy_but_not_the_last_current_one(accelerator):
    x = sr.SharedTensor.from_array(draw(1000))
    sr.synchronize(accelerator)
    before = sr.stats(accelerator).bytes_in_use
    x.read_write(accelerator)
    with pytest.raises(ValueError, match=f"{accelerator} has the only current copy"):
        x.drop(accelerator)
    x.read(CPU)
    x.drop(accelerator)
    x.drop(accelerator)
    assert (x.current, sr.stats(accelerator).bytes_in_use) == ({CPU}, before)
    assert_same(x.read(accelerator), draw(1000))


def test_reshape_keeps_every_copy_and_resize_none(device):
    x = sr.SharedTensor.from_array(draw((2, 6)))
    x.read(device)
    before = transfers(device)
    x.reshape((3, -1))
    assert x.read(device).shape == x.shape == (3, 4)
    assert transfers(device) == before
    for shape in (5, (5, -1), (-1, -1), (0, -1)):
        with pytest.raises(ValueError, match=r"SharedTensor\.reshape"):
            x.reshape(shape)
    assert_same(x.read(device), draw((2, 6)).reshape(3, 4))
    x.resize(5)
    assert (x.shape, x.current, x.write_only(device).shape) == ((5,), set(), (5,))


def test_a_missing_device_changes_nothing():
    x = sr.SharedTensor.from_array([1.0])
    for use, name in itertools.product((x.read, x.read_write, x.write_only), ("cuda", "opencl")):
        with pytest.raises(sr.DeviceUnavailableError):
            use(f"{name}:63")
    assert (x.current, x.read(CPU).item()) == ({CPU}, 1)


def test_bad_shapes_and_use_under_fuse_are_refused():
    with pytest.raises(ValueError, match=r"sizes from 0, got \(2, -1\)"):
        sr.SharedTensor((2, -1))
    with pytest.raises(TypeError, match="a shape is an int or a sequence"):
        sr.SharedTensor((2.0,))
    x = sr.SharedTensor.from_array([1.0])
    with pytest.raises(sr.TraceError, match="pass the Tensor in"):
        sr.fuse(lambda y: y + x.read(CPU))(sr.ones(1))


def test_a_late_write_counts_on_a_current_copy_and_is_reported_on_a_stale_one(accelerator):
    x = sr.SharedTensor.from_array([1.0, 2.0])
    kept = x.read_write(sr.cpu())
    x.read(accelerator)
    kept[0] = 5.0
    assert x.current == {sr.cpu()}
    assert x.read(accelerator).tolist() == [5, 2]

    x.read_write(accelerator)[1] = 6.0
    kept[0] = 7.0
    with pytest.raises(ValueError, match="copy on cpu was written while it was stale"):
        x.read(sr.cpu())
    assert x.read(sr.cpu()).tolist() == [5, 6]
