"""The PyTorch bridge with CUDA graphs, streams and PyTorch's allocator."""

import gc

import pytest

import serrate as sr

torch = pytest.importorskip("torch")
from serrate.torch import function  # noqa: E402

from .test_torch import LENGTHS, check_pool, jagged, leaves, pool, where  # noqa: E402, F401

# ruff: noqa: F811

pytestmark = pytest.mark.usefixtures("gpu", "where")
close = torch.testing.assert_close
total = function(lambda x, lengths: sr.sum(sr.Ragged.from_lengths(x, lengths), axis=1))


def looped(x, query, lengths):
    parts = x.split(lengths.tolist())
    return torch.stack([(rows @ query).softmax(0) @ rows for rows in parts])


def captured(step):
    """A graph of `step` after one warm-up call, and the results that its replays write."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = step()
    return graph, results


def keep_busy():
    torch.cuda._sleep(4 * 10**8)


@pytest.mark.parametrize("width", [1, 40])
def test_a_replay_sees_new_values_and_lengths(where, width):
    x = torch.randn(6000, width, dtype=torch.float64, device=where, requires_grad=True)
    query = torch.randn(width, dtype=torch.float64, device=where, requires_grad=True)
    lengths = torch.full((4,), 1500, device=where)

    def step(f=pool):
        y = f(x, query, lengths)
        return y.detach(), *torch.autograd.grad(y.sin().sum(), (x, query))

    graph, results = captured(step)
    for new in ([1, 0, 5998, 1], [6000, 0, 0, 0], [3000, 40, 2900, 60]):
        lengths.copy_(torch.tensor(new))
        x.detach().normal_()
        graph.replay()
        close(results, step(looped))


def capped(s, h, i, j):
    return sr.tanh(s) - sr.abs(i - j) * 0.125


OPS = {
    "max": lambda r: sr.max(r, axis=1, empty=0),
    "argmax": lambda r: sr.argmax(r, axis=1, empty=0) * sr.sum(r, axis=1),
    "std": lambda r: sr.std(r, axis=1, empty=0),
    "logsumexp": lambda r: sr.logsumexp(r, axis=1, empty=0),
    "center": lambda r: (r - sr.mean(r, axis=1, keepdims=True)).values,
    "scan": lambda r: sr.cumulative_sum(r, axis=1).values,
    "rolling": lambda r: sr.rolling(r, 50, "mean", axis=1).values,
    "sort": lambda r: sr.sort(r[..., 0], axis=1).values,
    "positions": lambda r: (r * sr.positions(r)[..., None]).values,
    "lengths": lambda r: sr.sum(r, axis=1) * r.lengths[:, None],
    "flip": lambda r: sr.flip(r, axis=1).values,
    "shift": lambda r: sr.shift(r, 1, axis=1).values,
    "padded": lambda r: r.to_padded(max_length=5000),
    "attention": lambda r: sr.attention(r, r, r, causal=True).values,
    "attention options": lambda r: sr.attention(r, r, r, score=capped, dropout=0.2, seed=1).values,
    "matmul": lambda r: (r @ sr.sum(r[..., None] * r[..., None, :], axis=1)).values,
}


@pytest.mark.parametrize("name", OPS)
def test_each_kind_of_op_follows_new_lengths_in_a_replay(where, name):
    f = function(lambda x, lengths: OPS[name](sr.Ragged(x, lengths)))
    x = torch.randn(5000, 3, dtype=torch.float64, device=where)
    lengths = torch.full((5,), 1000, device=where)

    def step(x=x, lengths=lengths):
        y = f(leaf := x.detach().requires_grad_(), lengths)
        return y.detach(), *torch.autograd.grad(y.square().sum(), leaf)

    graph, results = captured(step)
    for new in ([2, 0, 4993, 3, 2], [2500, 40, 2400, 60, 0]):
        lengths.copy_(torch.tensor(new))
        graph.replay()
        close([each.cpu() for each in results], [*step(x.cpu(), lengths.cpu())])


def test_bad_lengths_in_a_replay_give_nan_and_then_an_error(gpu, where):
    x, lengths = torch.ones(4, device=where), torch.tensor([1, 3], device=where)
    graph, result = captured(lambda: total(x, lengths))
    lengths[0] = 2**40
    graph.replay()
    assert result.isnan().all()
    with pytest.raises(ValueError, match="lengths"):
        sr.synchronize(gpu)
    lengths[0] = 1
    graph.replay()
    assert result.tolist() == [1, 3]


def test_a_replay_of_a_nested_tensor_sees_new_offsets(where):
    center = function(lambda r: r - sr.mean(r, axis=1, keepdims=True))
    batch = jagged(torch.arange(4.0, device=where), [0, 2, 4])
    graph, result = captured(lambda: (center(batch) + batch).values())
    batch.offsets().copy_(torch.tensor([0, 3, 4]))
    graph.replay()
    assert result.tolist() == [-1, 1, 3, 3]


def test_constants_and_closed_over_arrays_outlive_a_capture(gpu, where):
    tables = [sr.arange(3.0, device=gpu)]
    shifted = function(lambda x: x * tables[0] + sr.asarray([1.0, 2.0, 3.0], device=gpu))
    x = torch.ones(3, device=where)
    graph, result = captured(lambda: shifted(x))
    assert shifted(x).tolist() == [1, 3, 5]
    tables[0] = sr.full(3, 9.0, device=gpu)
    others = [sr.full(3, 7.0, device=gpu) for _ in range(8)]
    x.fill_(2)
    graph.replay()
    assert (result.tolist(), others[0].tolist()) == ([1, 4, 7], [7] * 3)


def test_dropping_objects_leaves_a_capture_valid(gpu, where):
    x, side = torch.ones(1000, device=where), torch.cuda.Stream()
    with sr.stream(side.cuda_stream):
        objects = [sr.from_dlpack(x + 1), sr.ones(1000, device=gpu) * 2]
    objects += [
        torch.from_dlpack(sr.ones(9, device=gpu)),
        sr.Segments.from_lengths([9], device=gpu),
    ]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        objects.clear()
        gc.collect()
        y = x * 3
    graph.replay()
    assert y.sum().item() == 3000


def test_a_size_that_depends_on_data_is_refused_in_a_capture(where):
    positive, x = function(lambda x: x[x > 0]), torch.tensor([1.0, -1.0], device=where)
    with pytest.raises(RuntimeError, match="serrate cannot"):
        captured(lambda: positive(x))
    assert positive(x).tolist() == [1]


def test_memory_comes_from_pytorch(where):
    x, lengths = torch.ones(2**20, device=where), torch.tensor([2**20], device=where)
    sort = function(lambda x, lengths: sr.sort(sr.Ragged(x, lengths), axis=1).values)
    sort(x, lengths)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = sort(x, lengths)
    assert torch.cuda.memory_allocated() - before == result.nbytes
    assert torch.cuda.max_memory_allocated() - before > result.nbytes


def test_record_stream_protects_a_result(where):
    double, side = function(lambda x: x * 2), torch.cuda.Stream()
    ones, sevens = (torch.full((2**20,), each, device=where) for each in (1.0, 7.0))
    result = double(ones)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        keep_busy()
        seen = result.mean()
    result.record_stream(side)
    del result
    later = double(sevens)
    torch.cuda.synchronize()
    assert (seen.item(), later[0].item()) == (2, 14)


def test_the_current_stream_holds_with_arguments_on_the_cpu(gpu, where):
    source = torch.zeros(4, device=where)
    table = sr.from_dlpack(source)
    look_up = function(lambda ids: table[ids.to(gpu)])
    look_up(torch.tensor([1]))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        keep_busy()
        source.fill_(5)
        assert look_up(torch.tensor([1])).tolist() == [5]


def test_lengths_on_the_gpu_make_the_host_wait_for_nothing(where):
    (x, query), lengths = leaves(where), torch.tensor(LENGTHS, device=where)
    for _ in range(3):
        pool(x, query, lengths).sum().backward()
    keep_busy()
    slept = torch.cuda.current_stream().record_event()
    result = pool(x, query, lengths)
    result.sum().backward(retain_graph=True)
    assert not slept.query()
    check_pool(result, x, query)


@pytest.mark.parametrize("bad", [[5, -1], [2, 1], [2**40, 4 - 2**40], [9, 9]])
def test_bad_lengths_give_nan_and_then_an_error(where, bad):
    x, good = torch.ones(4, device=where), torch.tensor([1, 3], device=where)
    assert total(x, torch.tensor(bad, device=where)).isnan().all()
    with pytest.raises(ValueError, match="lengths"):
        total(x, good)
    assert total(x, good).tolist() == [1, 3]


NESTED_OPS = {
    "inner": lambda r: sr.softmax(r, axis=2).flat_values,
    "each level": lambda r: sr.max(sr.sum(r, axis=2), axis=1, empty=0),
    "both levels": lambda r: sr.std(r, axis=(1, 2), empty=0),
    "center": lambda r: (r - sr.mean(r, axis=(1, 2), keepdims=True)).flat_values,
    "merged": lambda r: sr.cumulative_sum(sr.merge_axes(r, 1), axis=1).values,
}


@pytest.mark.parametrize("name", NESTED_OPS)
def test_a_nested_batch_follows_new_lengths_in_a_replay(where, name):
    f = function(lambda x, inner, outer: NESTED_OPS[name](sr.Ragged(sr.Ragged(x, inner), outer)))
    x = torch.randn(5000, 3, dtype=torch.float64, device=where)
    levels = torch.full((5,), 1000, device=where), torch.tensor([2, 2, 1], device=where)

    def step(x, *levels):
        y = f(leaf := x.detach().requires_grad_(), *levels)
        return y.detach(), *torch.autograd.grad(y.square().sum(), leaf)

    graph, results = captured(lambda: step(x, *levels))
    for new in ([[2, 0, 4993, 3, 2], [0, 4, 1]], [[2500, 40, 2400, 60, 0], [1, 3, 1]]):
        for level, lengths in zip(levels, new, strict=True):
            level.copy_(torch.tensor(lengths))
        graph.replay()
        close([each.cpu() for each in results], [*step(x.cpu(), *map(torch.tensor, new))])


@pytest.mark.parametrize("bad", [0, 1], ids=["inner", "outer"])
def test_bad_lengths_at_either_level_give_nan_and_then_an_error(gpu, where, bad):
    f = function(lambda x, inner, outer: sr.sum(sr.Ragged(sr.Ragged(x, inner), outer), axis=(1, 2)))
    x = torch.ones(6, device=where)
    levels = torch.tensor([1, 3, 2], device=where), torch.tensor([1, 2], device=where)
    graph, result = captured(lambda: f(x, *levels))
    levels[bad][0] = 2**40
    graph.replay()
    assert result.isnan().all()
    with pytest.raises(ValueError, match="lengths"):
        sr.synchronize(gpu)
    levels[bad][0] = 1
    graph.replay()
    assert result.tolist() == [1, 5]


def test_stored_levels_are_first_merged_in_a_capture(gpu, where):
    ids = sr.ragged([[[0, 2], []], [[2]]], ragged_axes=2, device=gpu)
    f = function(lambda table: sr.sum(table[ids], axis=(1, 2)))
    table = torch.tensor([1.0, 2.0, 4.0], device=where)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = f(table)
    assert f(table).tolist() == [5, 4]
    table *= 2
    graph.replay()
    assert result.tolist() == [10, 8]
