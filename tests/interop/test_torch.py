"""The PyTorch bridge."""

import copy
import gc
import io

import numpy as np
import pytest
from support import output_of, run_python

import serrate as sr

torch = pytest.importorskip("torch")
from serrate.torch import function  # noqa: E402

LENGTHS = [3, 1, 0, 4]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def where(device):
    is_cuda = isinstance(device, sr.Cuda) and torch.cuda.is_available()
    if device != sr.cpu() and not is_cuda:
        pytest.skip(f"PyTorch cannot use {device}")
    return torch.device(str(device))


@function
def pool(x, query, lengths):
    r = sr.Ragged.from_lengths(x, lengths)
    return sr.sum(sr.softmax(r @ query, axis=1)[..., None] * r, axis=1)


def looped_pool(x, query):
    return torch.stack([(rows @ query).softmax(0) @ rows for rows in x.split(LENGTHS)])


def leaves(where, dtype=torch.float64):
    return [
        torch.randn(shape, dtype=dtype, device=where, requires_grad=True)
        for shape in ((8, 2), (2,))
    ]


def check_pool(result, x, query, **tolerance):
    expected = looped_pool(x.double(), query.double())
    torch.testing.assert_close(result.double(), expected, **tolerance)
    ours, theirs = (torch.autograd.grad(y.sin().sum(), (x, query)) for y in (result, expected))
    torch.testing.assert_close(ours, theirs, **tolerance)


def jagged(values, offsets, lengths=None):
    offsets, lengths = (
        each and torch.tensor(each, device=values.device) for each in (offsets, lengths)
    )
    return torch.nested.nested_tensor_from_jagged(values, offsets, lengths)


def test_importing_serrate_does_not_import_torch():
    assert output_of("print('torch' in sys.modules)") == "False"


def test_two_orders_pass_gradcheck(where):
    inputs = (*leaves(where), torch.tensor(LENGTHS))
    assert torch.autograd.gradcheck(pool, inputs)
    assert torch.autograd.gradgradcheck(pool, inputs)


def test_strided_inputs_gradients_and_results(where):
    x = torch.randn(4, 16, dtype=torch.float64, device=where, requires_grad=True)
    query = torch.randn(1, dtype=torch.float64, device=where, requires_grad=True).expand(2)
    strided = x.T[::2, 1::2]
    check_pool(pool(strided, query, LENGTHS), strided, query)
    backwards = function(lambda x: x[::-1, ::-2])(x)
    assert torch.equal(backwards, x.flip(0, 1)[:, ::2])
    backwards.sum().backward()
    assert x.grad.tolist() == [[0, 1] * 8] * 4


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_and_autocast(where, dtype):
    x, query = leaves(where, dtype)
    result = pool(x, query, LENGTHS)
    assert result.dtype == dtype
    check_pool(result, x, query, rtol=0.05, atol=0.05)
    layer = torch.nn.Linear(2, 2, device=where)
    with torch.autocast(where.type, dtype):
        pool(layer(x.float()), layer.bias, LENGTHS).sum().backward()
    assert layer.weight.grad.dtype == torch.float32 and layer.weight.grad.any()


def test_several_outputs_and_inputs_that_need_no_gradient(where):
    @function
    def several(inputs, scale, note=None):
        a, b = inputs["a"], inputs["b"]
        return {"product": a * b * scale, "log": sr.log(a - a), "best": sr.argmax(a), "note": note}

    a = torch.tensor([1.0, 2.0], device=where, requires_grad=True)
    b = torch.tensor([3.0, 4.0], device=where)
    out = several({"a": a, "b": b}, 2, note="kept")
    assert (out["note"], out["best"].item(), out["best"].requires_grad) == ("kept", 1, False)
    out["product"].sum().backward()  # The unused log would give NaN.
    assert (a.grad.tolist(), b.grad) == ([6, 8], None)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not several({"a": a, "b": b}, 2)["product"].requires_grad


def test_a_changed_input_is_noticed():
    x = torch.ones(2, requires_grad=True) * 2
    result = function(sr.square)(x)
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_jagged_tensors_cross_both_ways(where):
    center = function(lambda r: r - sr.mean(r, axis=1, keepdims=True))
    values = torch.tensor([[1.0], [3.0], [7.0], [9.0], [5.0]], device=where, requires_grad=True)
    x = jagged(values, [0, 2, 2, 5])
    result = center(x)
    assert result.offsets() is x.offsets()
    (result * x).values().sum().backward()
    assert values.grad.ravel().tolist() == [-2, 2, 0, 4, -4]
    made = function(lambda x: sr.Ragged.from_lengths(x * 2, [4, 1]))(values)
    assert [len(each) for each in made.unbind()] == [4, 1]


@pytest.mark.parametrize(("offsets", "lengths"), [([0, 3, 5], [2, 1]), ([1, 2, 4], None)])
def test_jagged_tensors_with_holes(where, offsets, lengths):
    values = torch.arange(5.0, device=where)[:, None].requires_grad_()
    x = jagged(values, offsets, lengths)
    sums = function(lambda r: sr.sum(r, axis=1))(x)
    sums.sum().backward()
    expected = ([1, 3], [1, 1, 0, 1, 0]) if lengths else ([1, 5], [0, 1, 1, 1, 0])
    assert (sums.ravel().tolist(), values.grad.ravel().tolist()) == expected


def test_new_lengths_trace_nothing_and_nothing_is_kept(where):
    total = function(lambda r: sr.sum(sr.exp(r), axis=1))
    sr.synchronize(str(where))
    gc.collect()
    before = sr.stats(str(where)).bytes_in_use
    for offsets in ([0, 2, 5], [0, 1, 1, 9]):
        values = torch.zeros(offsets[-1], 2, device=where, requires_grad=True)
        total(jagged(values, offsets)).sum().backward()
        assert values.grad.tolist() == [[1, 1]] * offsets[-1]
    del values
    sr.synchronize(str(where))
    gc.collect()
    assert (total.cache_info().misses, sr.stats(str(where)).bytes_in_use) == (1, before)


def test_it_runs_on_the_current_stream(gpu, where):
    x, query = leaves(where)
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    check_pool(pool(x, query, sr.Segments.from_lengths(LENGTHS, device=gpu)), x, query)
    segments = sr.Segments.from_lengths(LENGTHS, device=gpu)
    with torch.cuda.stream(side):
        late = torch.zeros_like(x)
        torch.cuda._sleep(10**8)
        late = late + x
        check_pool(pool(late, query, segments), x, query)


def test_what_cannot_cross_is_explained():
    with pytest.raises(TypeError, match="must be strided or jagged"):
        function(sr.exp)(torch.ones(2).to_sparse())
    with pytest.raises(BufferError, match="no dtype"):
        function(sr.exp)(torch.ones(2, dtype=torch.complex64))


def test_the_example_learns_as_its_padded_twin_does():
    done = run_python("-m", "examples.attention_pooling")
    assert done.returncode == 0, done.stdout + done.stderr
    _, first, *_, last, _ = (line.split() for line in done.stdout.splitlines())
    assert float(last[1]) < float(first[1]) / 10


@pytest.mark.parametrize("f", [lambda a, b: a + b, lambda a, b: sr.negative(a + b) * -1])
def test_gradients_accumulate_apart(where, f):
    a, b = (torch.ones(3, device=where, requires_grad=True) for _ in range(2))
    upstream = torch.ones(3, device=where)
    for _ in range(3):
        function(f)(a, b).backward(upstream)
    assert (a.grad.tolist(), b.grad.tolist(), upstream.tolist()) == ([3] * 3, [3] * 3, [1] * 3)


def test_a_result_that_views_an_input_is_a_view_to_pytorch(where):
    hidden = torch.arange(6.0, device=where, requires_grad=True) * 1
    tail = function(lambda x: x[1:])(hidden[1::2])
    assert (tail.tolist(), tail.data_ptr()) == ([3, 5], hidden[3:].data_ptr())
    with pytest.raises(RuntimeError, match="view"):
        tail.mul_(2)


def test_a_flat_function_has_a_gradient_of_zeros(where):
    x = torch.ones(2, device=where, requires_grad=True)
    function(sr.floor)(x).sum().backward()
    assert x.grad.tolist() == [0, 0]


def test_an_input_that_no_result_follows_has_no_gradient(where):
    x, frozen, unused = (torch.ones(2, device=where, requires_grad=True) for _ in range(3))
    f = function(lambda x, frozen, unused: (x * sr.stop_gradient(frozen), unused * 2))
    f(x, frozen, unused)[0].sum().backward()
    assert (x.grad.tolist(), frozen.grad, unused.grad) == ([1, 1], None, None)
    tangent = torch.func.jvp(lambda b: f(x, b, unused)[0], (frozen,), (x.detach(),))[1]
    assert tangent.tolist() == [0, 0]


def test_two_results_of_a_nested_tensor_with_holes_add(where):
    batch, double = jagged(torch.arange(5.0, device=where), [0, 3, 5], [2, 1]), function(sr.square)
    assert (double(batch) + double(batch)).values().tolist() == [0, 2, 18]


def test_each_result_has_the_offsets_of_its_own_batch(where):
    rows, lengths = torch.ones(3, 1, device=where), torch.tensor([1, 2], device=where)
    nest = function(lambda x, n: (r := sr.Ragged.from_lengths(x, n), r * 2))
    (a, doubled), (again, _) = nest(rows, lengths), nest(rows, lengths)
    assert doubled.offsets() is a.offsets() is again.offsets()
    assert nest(rows, lengths.flip(0))[0].offsets().tolist() == [0, 2, 3]
    b = jagged(rows, [0, 1, 3])
    from_a, from_b = function(lambda a, b: (-a, -b))(a, b)
    assert from_a.offsets() is a.offsets()
    assert from_b.offsets() is b.offsets()


@pytest.mark.parametrize("is_passed", [False, True])
def test_a_write_to_a_saved_serrate_tensor_is_noticed(is_passed):
    x, gain = torch.ones(2, requires_grad=True), sr.ones(2)
    y = function(sr.multiply)(x, gain) if is_passed else function(lambda x: x * gain)(x)
    gain[0] = 5.0
    with pytest.raises(RuntimeError, match="written to afterwards"):
        y.sum().backward()


def test_a_bridged_function_sees_changes_and_writes(where):
    settings = {"gain": 2.0}

    @function
    def scale(x, mean):
        mean += sr.mean(sr.stop_gradient(x))
        return x * mean * settings["gain"]

    x, mean = torch.ones(2, device=where, requires_grad=True), torch.zeros((), device=where)
    for step, settings["gain"] in enumerate([2.0] * 4 + [3.0], start=1):
        version, x.grad = mean._version, None
        scale(x, mean).sum().backward()
        assert (mean.item(), x.grad.tolist()) == (step, [step * settings["gain"]] * 2)
        assert mean._version > version
    assert scale.cache_info().misses == 1


def test_a_write_that_would_lose_a_gradient_is_refused(where):
    @function
    def accumulate(total, x):
        total += x

    total, x = torch.zeros(2, device=where), torch.ones(2, device=where, requires_grad=True)
    with pytest.raises(sr.TraceError, match="stop_gradient"):
        accumulate(total, x)
    with torch.no_grad():
        accumulate(x, x + total)
    assert (total.tolist(), x.tolist()) == ([0, 0], [2, 2])


@pytest.mark.parametrize("is_passed", [False, True])
def test_serrate_does_not_lose_its_own_gradient_in_the_bridge(is_passed):
    def f(w):
        y = function(sr.square)(w) if is_passed else function(lambda: w * w)()
        return sr.sum(sr.asarray(y))

    with pytest.raises(sr.TraceError, match="gradient"):
        sr.grad(f)(sr.ones(2))


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.tensor([2.0]))
        self.register_buffer("gain", torch.tensor([1.0]))
        self.square = function(sr.square)

    @function
    def forward(self, x):
        return x * (self.w * self.w) * self.gain * (10 if self.training else 1)


def test_closed_over_tensors_get_gradients_and_are_checked(where):
    layer, x = Layer().to(where), torch.tensor([3.0], device=where)
    assert [layer.train(mode)(x).item() for mode in (False, False, False, True)] == [12] * 3 + [120]
    layer(x).backward()
    assert layer.w.grad.tolist() == [120]
    y = layer(x)
    layer.gain.mul_(5)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_pytorch_may_not_write_under_a_recorded_op():
    scale = torch.ones(2)
    with pytest.raises(sr.TraceError, match="had PyTorch write"):
        function(lambda x: (x * scale, scale.add_(1))[0])(torch.ones(2))


def test_a_module_with_bridged_functions_is_copied_and_saved():
    layer, file, x = Layer(), io.BytesIO(), torch.tensor([3.0])
    torch.save(layer, file)
    file.seek(0)
    for twin in (copy.deepcopy(layer), torch.load(file, weights_only=False)):
        twin.w.data += 1
        assert (twin.square(twin(x)).item(), layer(x).item()) == (270**2, 120)


def test_numpy_arrays_may_change_before_the_backward_pass():
    w, mask = torch.ones(2, requires_grad=True), np.ones(2, "float32")
    total = 0
    for mask[:] in (1, 2):
        total = total + function(lambda x, m: x * m * mask)(w, mask).sum()
    total.backward()
    assert w.grad.tolist() == [5, 5]


def test_a_stored_value_that_needs_a_gradient_is_refused():
    log, w = [], torch.ones(2, requires_grad=True)
    with pytest.raises(sr.TraceError, match="stored a value that needs a gradient"):
        function(lambda x: log.append(x * x) or x * 2)(w)
    function(lambda x: log.append(sr.stop_gradient(x * 3)) or x * 2)(w).sum().backward()
    assert (log[-1].tolist(), w.grad.tolist()) == ([3, 3], [2, 2])


def test_sparse_zero_and_expanded_gradients(where):
    double, x = function(lambda x: x * 2), torch.ones(3, 2, device=where, requires_grad=True)
    ids = torch.tensor([1, 1], device=where)
    for then, expected in [
        (torch.sgn, [0, 0, 0]),
        (lambda y: torch.nn.functional.embedding(ids, y, sparse=True), [0, 4, 0]),
        (torch.positive, [2, 2, 2]),
    ]:
        (slope,) = torch.autograd.grad(then(double(x)).sum(), x)
        assert (slope.to_dense() + 0)[:, 0].tolist() == expected


def test_offsets_that_numpy_has_changed_are_read_again():
    x, total = jagged(torch.arange(4.0), [0, 1, 4]), function(lambda r: sr.sum(r, axis=1))
    assert total(x).tolist() == [0, 6]
    x.offsets().numpy()[1] = 3
    assert total(x).tolist() == [3, 3]


def test_a_write_to_what_was_copied_on_the_way_in_is_refused():
    @function
    def bump(x):
        x += 1

    for x in (torch.tensor([1j]).conj().imag, jagged(torch.ones(5), [0, 3, 5], [2, 1])):
        with pytest.raises(ValueError, match="read-only"):
            bump(x)


def test_bridged_functions_fuse_into_one_another(where):
    x, query = leaves(where)
    check_pool(function(lambda x, q: pool(x, q, LENGTHS) * 1)(x, query), x, query)
