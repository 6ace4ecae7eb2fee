"""Programs at the limits work, and past them get a refusal that leaves the library usable."""

import functools
import sys

import numpy as np
import pytest
from support import assert_same, batch, is_sampled, output_of, small_integers, tensor

import serrate as sr

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# Leaves the process this many MiB more than it has mapped, as `ulimit -v` would.
LIMIT_MEMORY = """
        import resource

        def limit_memory(spare):
            mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (mapped + (spare << 20), resource.RLIM_INFINITY))
"""


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), 1.0)


def test_the_highest_rank_works(device):
    values = small_integers(*[1] * 26, 2, 3, 1, 2, 1, 2)
    x = tensor(values, device)
    backwards = sr.permute_dims(x, tuple(reversed(range(32))))
    assert_same(sr.sum(backwards + x, axis=(0, 27)), (values.T + values).sum(axis=(0, 27)))
    assert sr.asarray(nested(32), device=device).shape == (1,) * 32


# Each is given a tensor of rank 32.
PAST_THE_RANK = {
    "index": lambda x: x[None],
    "expand_dims": lambda x: sr.expand_dims(x, axis=0),
    "stack": lambda x: sr.stack([x, x]),
    "reshape": lambda x: sr.reshape(x, (1,) * 33),
    "broadcast_to": lambda x: sr.broadcast_to(x, (1,) * 33),
    "tile": lambda x: sr.tile(x, (1,) * 33),
    "zeros": lambda x: sr.zeros((1,) * 33),
    "asarray": lambda x: sr.asarray(nested(100_000)),
    "take": lambda x: sr.take(x, sr.ragged([[0]]), axis=0),
    "pack_segments": lambda x: sr.pack_segments(x, [1]),
    "Ragged": lambda x: sr.Ragged.from_lengths(x, [1]),
}


@pytest.mark.parametrize("op", PAST_THE_RANK)
def test_a_higher_rank_is_refused(op):
    with pytest.raises(ValueError, match=f"{op}.* 32"):
        PAST_THE_RANK[op](sr.ones((1,) * 32))


def test_too_many_parts_are_refused():
    with pytest.raises(ValueError, match=f"unstack.*{2**24}, got {2**40}"):
        sr.unstack(sr.empty((2**40, 0)))


@pytest.mark.parametrize("wrap", [lambda f: f, sr.fuse], ids=["eager", "fused"])
def test_a_result_too_large_is_refused_under_the_name_of_its_op(device, wrap):
    with pytest.raises(MemoryError, match=f"^exp: cannot allocate {2**47} bytes"):
        wrap(lambda x: sr.exp(x))(sr.broadcast_to(sr.ones(1, device=device), (2**45,)))


def test_tile_refuses_before_it_computes(device):
    x = sr.ones((10, 10), device=device)
    launches = sr.stats(device).launches
    with pytest.raises(MemoryError, match=f"^tile: .*{400 * 2**42} bytes"):
        sr.tile(x, (2**40, 4))
    assert sr.stats(device).launches == launches


def test_nesting_past_pythons_limit_is_refused():
    same = sr.fuse(lambda tree: tree)
    loop = [np.ones(1)]
    loop.append(loop)
    assert same(loop)[0].tolist() == [1]
    with pytest.raises(RecursionError):
        same(nested(100_000))
    assert same([[sr.ones(1)]])[0][0].tolist() == [1]


def test_six_hundred_operands_in_one_fused_function(device):
    if is_sampled(device):
        pytest.skip("takes minutes to compile; SERRATE_TEST_CASES=all runs it")
    lengths = [3, 0, 40]
    values = small_integers(600, sum(lengths), 2)
    operands = [sr.Ragged.from_lengths(tensor(each, device), lengths) for each in values]

    def total(operands):
        return sr.sum(sum(k % 5 * each for k, each in enumerate(operands)).values)

    result, gradients = sr.fuse(sr.value_and_grad(total))(operands)
    weights = np.arange(600) % 5
    assert result.item() == weights @ values.sum(axis=(1, 2))
    for weight, gradient in zip(weights, gradients, strict=True):
        assert_same(gradient.values, np.full_like(values[0], weight))


def test_the_gradient_of_a_concat_grows_little_faster_than_its_parts():
    def size_of_graph(count):
        parts = [sr.ones(1 + k % 3) for k in range(count)]
        gradient = sr.grad(lambda parts: sr.sum(sr.concat(parts) * sr.arange(2 * count)))
        assert sr.concat(gradient(parts)).tolist() == list(range(2 * count))
        return sum(len(node.inputs) for node in sr.trace(gradient, parts).nodes)

    assert size_of_graph(300) < 20 * size_of_graph(30)


def test_a_long_chain_of_masks(device):
    r, segments = batch([40, 0, 9], device)

    def filtered(r):
        for _ in range(300):
            r = r[r > 0]
        return r

    assert_same(sr.fuse(filtered)(r), [each[each > 0] for each in segments])


def test_a_long_chain_of_owners_is_freed():
    script = """
        import numpy as np
        x = sr.ones(3)
        for _ in range(100_000):
            x = sr.from_dlpack(np.from_dlpack(x))
        print(x.tolist())
        del x
    """
    assert output_of(script) == "[1.0, 1.0, 1.0]"


def test_buffers_that_together_pass_the_memory_are_refused():
    script = """
        third, held = sr.frameworks()[0].hardware[0].memory // 3, []
        try:
            while len(held) < 1000:
                held.append(sr.empty(third, dtype=sr.uint8))
        except MemoryError as error:
            print(len(held) >= 3, f"with {third * len(held)} in use" in str(error))
    """
    assert output_of(script, SERRATE_POISON=None) == "True True"


@linux_only
def test_running_out_of_address_space_empties_the_pool_and_then_says_so():
    script = """
        sr.ones(1)
        limit_memory(300)
        print([sr.max(sr.ones(size << 20, dtype=sr.uint8)).item() for size in (150, 250, 100)])
        try:
            sr.exp(sr.broadcast_to(sr.ones(1), (100 << 20,)))
        except MemoryError as error:
            text = str(error)
            print(sr.stats(sr.cpu()).bytes_cached, text.split(" on ")[0], "ulimit" in text)
        print(sr.sum(sr.ones(1 << 20)).item())
    """
    assert output_of(LIMIT_MEMORY + script, SERRATE_NUM_THREADS=1).splitlines() == [
        "[1, 1, 1]",
        f"0 exp: cannot allocate {400 << 20} bytes True",
        "1048576.0",
    ]


@linux_only
def test_threads_that_cannot_start_are_done_without():
    script = """
        limit_memory(60)
        print(sr.sum(sr.ones(1 << 22)).item())
    """
    assert output_of(LIMIT_MEMORY + script, SERRATE_NUM_THREADS=200) == "4194304.0"


@linux_only
def test_every_kernel_family_survives_running_out_at_any_point():
    script = """
        r = sr.Ragged.from_lengths(sr.randn((200_000, 4), seed=0), [7, 0, 150_000, 49_993])

        def step(r):
            order = sr.argsort(r[..., 0], axis=1)
            rows = sr.take(r.values, order, axis=0) @ r.values[:4]
            return sr.sum(sr.cumulative_sum(sr.softmax(rows, axis=1), axis=1).to_padded())

        step, bits = sr.grad(step), lambda r: r.values.numpy().tobytes()
        expected, outcomes = bits(step(r)), set()
        for spare in range(0, 120, 3):
            sr.empty_cache(sr.cpu())
            limit_memory(spare)
            try:
                result = step(r)
            except MemoryError:
                result = None
            limit_memory(1 << 20)
            outcomes.add("refused" if result is None else bits(result) == expected)
            del result
        print(sorted(map(str, outcomes)))
    """
    assert output_of(LIMIT_MEMORY + script, SERRATE_NUM_THREADS=2) == "['True', 'refused']"
