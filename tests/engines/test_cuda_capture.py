"""CUDA work in the scope of another library, here PyTorch: its streams, memory and graphs."""

import gc
import threading

import numpy as np
import pytest

import serrate as sr

torch = pytest.importorskip("torch")
close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def _on_the_gpu(gpu):
    if not torch.cuda.is_available():
        pytest.skip("needs PyTorch with CUDA")
    with torch.device("cuda", gpu.index), torch.cuda.device(gpu.index):
        yield
    sr.synchronize(gpu)


def allocate(size):
    memory = torch.empty(size, dtype=torch.uint8, device="cuda")
    return memory.data_ptr(), memory


def call(function, *tensors):
    def run():
        return torch.from_dlpack(function(*map(sr.from_dlpack, tensors)))

    return sr._core._call_in_scope(run, torch.cuda.current_stream().cuda_stream, allocate, True)


def captured(function, *tensors):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        return graph, call(function, *tensors)


def busy_stream():
    """An event that a second of work on the current stream comes before."""
    torch.cuda._sleep(2 * 10**9)
    return torch.cuda.current_stream().record_event()


@sr.fuse
def pool(x, lengths):
    r = sr.Ragged(x, lengths)
    return sr.sum(sr.softmax(r, axis=1) * r, axis=1)


def loop(x, lengths):
    return torch.stack([(r.softmax(0) * r).sum(0) for r in x.double().split(lengths)]).float()


def test_a_replay_sees_new_lengths_and_reports_bad_ones(gpu):
    x, lengths = torch.randn(9000, 8), torch.tensor([3000, 3000, 3000])
    call(pool, x, lengths)
    graph, y = captured(pool, x, lengths)
    lengths.add_(10**9)
    graph.replay()
    assert y.isnan().all()
    with pytest.raises(ValueError, match="add up to"):
        call(pool, x, lengths)
    for new in ([1, 8990, 9], [0, 20, 8980], [2048, 2049, 4903]):
        lengths.copy_(torch.tensor(new))
        graph.replay()
        close(y, loop(x, new))
        assert torch.equal(y, torch.from_dlpack(pool(sr.from_dlpack(x), sr.from_dlpack(lengths))))


def test_the_host_waits_for_nothing(gpu):
    x, lengths = torch.randn(9000, 8), torch.tensor([1, 8990, 9])
    segments = sr.Segments.from_lengths(sr.asarray([1, 8990, 9], device=gpu))
    scale = np.arange(8, dtype="float32")

    @sr.fuse
    def closed_over(x):
        return sr.sum(sr.Ragged(x, segments), axis=1) * sr.asarray(scale, device=gpu)

    call(pool, x, lengths), call(closed_over, x)
    segments = sr.Segments.from_lengths(sr.asarray([9, 8990, 1], device=gpu))
    slept = busy_stream()
    y, z = call(pool, x, lengths), call(closed_over, x)
    assert not slept.query()
    close(y, loop(x, [1, 8990, 9]))
    sums = torch.stack([rows.sum(0) for rows in x.split([9, 8990, 1])])
    close(z, sums * torch.arange(8), atol=1e-2, rtol=1e-4)


def test_a_bad_id_is_raised_by_a_later_call(gpu):
    take, table = sr.fuse(lambda table, ids: table[ids]), torch.ones(3, 2)
    assert call(take, table, torch.tensor([7])).isnan().all()
    with pytest.raises(IndexError, match="7 is out of range"):
        call(take, table, torch.tensor([1]))
    assert call(take, table, torch.tensor([1])).tolist() == [[1, 1]]


def test_memory_is_the_callers_and_goes_back_at_once(gpu):
    x, lengths = torch.randn(9000, 8), torch.tensor([1, 8990, 9])
    call(pool, x, lengths)
    before, own = torch.cuda.memory_allocated(), sr.stats(gpu).bytes_in_use
    with torch.cuda.stream(torch.cuda.Stream()):
        slept = busy_stream()
        y = call(pool, x, lengths)
        assert torch.cuda.memory_allocated() > before
        assert sr.stats(gpu).bytes_in_use == own
        del y
        assert torch.cuda.memory_allocated() == before
        assert not slept.query()


def test_own_buffers_are_ordered_against_the_callers_stream(gpu):
    table, x = sr.zeros(1 << 20, device=gpu), torch.ones(1 << 20)
    add = sr.fuse(lambda x: x + table)
    call(add, x)
    table[...] = 1
    torch.cuda.synchronize()
    busy_stream()
    table[...] = 2
    with torch.cuda.stream(torch.cuda.Stream()):
        first = call(add, x)
        busy_stream()
        second = call(add, x)
    table[...] = 7
    torch.cuda.synchronize()
    assert first.mean().item() == second.mean().item() == 3


def test_a_graph_keeps_host_data_and_what_it_closes_over(gpu):
    host, x = np.arange(9000, dtype="float32"), torch.ones(9000)
    held = [sr.full(9000, 2.0, device=gpu), sr.Segments.from_lengths([1, 8990, 9])]

    def sums(x):  # With a kernel that is compiled during the capture.
        rows = sr.fuse(lambda a, b, c: a * b + sr.abs(c))(x, held[0], sr.asarray(host, device=gpu))
        return sr.max(sr.Ragged(rows, held[1]), axis=1)

    graph, y = captured(sums, x)
    own = sr.stats(gpu).bytes_in_use
    host[:] = 0
    held.clear()
    assert sr.stats(gpu).bytes_in_use == own
    sr.full(9000, 5.0, device=gpu)
    for _ in range(2):
        graph.replay()
        assert y.tolist() == [2, 8992, 9001]


def test_a_read_is_refused_and_leaves_the_capture_valid(gpu):
    x, lengths = torch.randn(11, 8), torch.tensor([3, 0, 8])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for function in (lambda x, n: sr.Ragged(x, n).to_padded(), lambda x, n: x[x > 0]):
            with pytest.raises(RuntimeError, match=r"serrate cannot read.*max_length"):
                call(sr.fuse(function), x, lengths)
        y = call(pool, x, lengths)
    graph.replay()
    close(y, loop(x, [3, 0, 8]))


@pytest.mark.parametrize("in_thread", [False, True])
def test_any_drop_leaves_a_capture_valid(gpu, in_thread):
    x, side, capturing = torch.ones(1000), torch.cuda.Stream(), torch.cuda.Stream()
    doomed = [sr.ones(10, device=gpu) for _ in range(300)]
    doomed += [sr.from_dlpack(x), torch.from_dlpack(sr.ones(9, device=gpu))]
    source = 'extern "C" __global__ void nothing(int n) {}'
    doomed.append(sr.Binary(gpu, source))
    for stream in (side, capturing):
        with torch.cuda.stream(stream):
            with sr.stream(stream.cuda_stream):
                doomed += [sr.from_dlpack(x) + 1, sr.from_dlpack(x)]
                doomed.append(torch.from_dlpack(sr.ones(9, device=gpu)))
            doomed.append(sr.ones(1000, device=gpu))
            doomed.append(call(lambda x, own=doomed[-1]: x + own, x))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=capturing):
        y = x * 2
        if in_thread:
            other = threading.Thread(target=doomed.clear)
            other.start(), other.join()
        doomed.clear()
        gc.collect()
    graph.replay()
    assert y.mean().item() == 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_a_graph_lists_its_own_tiles_for_attention(gpu, dtype):
    """Neither segments from before the capture nor those made in it may keep the graph's list."""
    outside = sr.Segments.from_lengths([70, 9, 41]).to(gpu)

    @sr.fuse
    def attend(x, segments):
        r = sr.Ragged(x, segments)
        return sr.attention(r, r, r).values

    def expected(lengths):
        parts = [(r @ r.T / 4).softmax(1) @ r for r in x.double().split(lengths)]
        return torch.cat(parts).to(dtype)

    x, lengths = torch.randn(120, 16).to(dtype), torch.tensor([40, 40, 40])
    call(attend, x, lengths)
    captured(lambda x: attend(x, outside), x)
    close(call(lambda x: attend(x, outside), x), expected([70, 9, 41]), atol=5e-3, rtol=5e-3)
    graph, y = captured(attend, x, lengths)
    for new in ([1, 110, 9], [0, 20, 100]):
        lengths.copy_(torch.tensor(new))
        graph.replay()
        close(y, expected(new), atol=5e-3, rtol=5e-3)
