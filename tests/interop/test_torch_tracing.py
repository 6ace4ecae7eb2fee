"""The PyTorch bridge under torch.compile, export, fake tensors and function transforms."""

import collections
import dataclasses
import functools
import types

import numpy as np
import pytest

import serrate as sr

torch = pytest.importorskip("torch")
from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

from serrate.torch import _routes, function  # noqa: E402
from serrate.torch._program import Plan  # noqa: E402

from .test_torch import jagged, pool, where  # noqa: E402, F401

# ruff: noqa: F811

close = torch.testing.assert_close
Pair = collections.namedtuple("Pair", "first second")


@pytest.fixture(autouse=True)
def _fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def loop(x, query, lengths):
    return torch.stack([(rows @ query).softmax(0) @ rows for rows in x.split(lengths.tolist())])


def draw(lengths, where, dtype=torch.float32):
    x, query = (
        torch.randn(shape, device=where, dtype=dtype, requires_grad=True)
        for shape in ((sum(lengths), 6), (6,))
    )
    return x, query, torch.tensor(lengths, device=where)


def with_gradients(f, x, query, lengths):
    y = f(x, query, lengths)
    return y, *torch.autograd.grad(y.sin().sum(), (x, query))


def compiled(f, backend="aot_eager", **options):
    return torch.compile(f, backend=backend, **{"fullgraph": True, **options})


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_one_graph_serves_all_lengths(where, backend):
    f = compiled(lambda x, q, n: pool(x * 2, q, n) + 1, backend, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for lengths in ([3, 0, 8], [1, 9, 2, 0, 7], [20, 2]):
            args = draw(lengths, where)
            expected = with_gradients(lambda x, q, n: loop(x * 2, q, n) + 1, *args)
            close(with_gradients(f, *args), expected)


SHAPES = {
    "sum": (lambda a, b: sr.concat([a, b, a]), True),
    "product": (lambda a, b: sr.reshape(a[:, None] * b, (-1,)), True),
    "difference": (lambda a, b: a[1:], True),
    "bounded": (lambda a, b: a[:5], False),
    "strided": (lambda a, b: a[::2], False),
    "read": (lambda a, b: b / len(a), False),
}


@pytest.mark.parametrize("name", SHAPES)
def test_symbolic_sizes_are_right_or_compiled_again(name):
    f, is_general = SHAPES[name]
    bridged = function(f)
    outer = compiled(lambda a, b: (y := bridged(a, b)) + torch.arange(len(y)), dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=is_general):
        for sizes in [(4, 3), (9, 5), (3, 8)]:
            a, b = (torch.randn(size, requires_grad=True) for size in sizes)
            y, expected = outer(a, b), bridged(a, b)
            close(y, expected + torch.arange(len(y)))
            grad = functools.partial(torch.autograd.grad, inputs=(a, b), allow_unused=True)
            close(grad(y.sum()), grad(expected.sum()))


def test_sizes_that_must_change_together():
    @function
    def scaled(x, offsets, weights):
        return sr.sum(sr.Ragged.from_offsets(x, offsets), axis=1) * weights

    f = compiled(lambda *args: scaled(*args) * 1, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for offsets in ([0, 2, 7], [0, 1, 1, 4, 9]):
            args = torch.ones(offsets[-1]), torch.tensor(offsets), torch.ones(len(offsets) - 1)
            assert f(*args).tolist() == np.diff(offsets).tolist()


def test_structures_and_settings_cross_torch_compile():
    @dataclasses.dataclass
    class Out:
        total: object
        note: str

    @function
    def f(pair, layer, segments, *, how, scale):
        total = getattr(sr, how)(sr.Ragged(pair.first * layer.total, segments), axis=1) * scale
        return {"out": Out(total, how), "rest": [Pair(pair.second + 1, None)]}

    segments = sr.Segments.from_lengths([2, 1])
    plain = function(lambda x, cuts, lengths: sr.sum(sr.Ragged(x, cuts) + sr.Ragged(x, lengths), 1))
    assert compiled(lambda x: plain(x, segments, [2, 1]))(torch.ones(3)).tolist() == [4, 2]
    g = compiled(lambda x: f(Pair(x, x), Out(x, "in"), [2, 1], how="sum", scale=0.5))
    result = g(torch.full((3,), 2.0))
    assert (result["out"].total.tolist(), result["out"].note) == ([4, 2], "sum")
    assert (result["rest"][0].first.tolist(), result["rest"][0].second) == ([3] * 3, None)


def test_numpy_arrays_functions_and_dtypes_are_arguments_under_compile():
    f = function(lambda x, n, how, dtype: sr.astype(how(sr.Ragged(x, n), axis=1), dtype))
    g = compiled(lambda x, lengths: f(x, lengths, add_up, sr.float64))
    for lengths in ([2, 1], [0, 3]):
        close(g(torch.ones(3), np.array(lengths)), torch.tensor(lengths, dtype=torch.float64))


@dataclasses.dataclass
class Doubled:
    value: object
    gain = 1

    def __post_init__(self):
        self.value, self.gain = self.value * 2, 5


def test_a_dataclass_is_not_initialized_twice_under_compile():
    read, make, x = function(lambda d: d.value * d.gain), function(Doubled), torch.ones(1)
    assert compiled(lambda x: read(Doubled(x)))(x).item() == 10
    assert compiled(lambda d: read(d) + 0)(Doubled(x)).item() == 10
    assert compiled(lambda x: make(x).value + 0, fullgraph=False)(x).item() == 2


def add_up(r, axis):
    return sr.sum(r, axis=axis)


def test_two_functions_in_one_graph_keep_their_own_results():
    pair = function(lambda x: (x + 1, x + 2))
    named = function(lambda x: {"y": x * 2})
    f = compiled(lambda x: (named(pair(x)[1]), pair(x * 3)))
    first, second = f(torch.ones(1))
    assert (first["y"].item(), [each.item() for each in second]) == (6, [4, 5])


def test_a_captured_value_that_changes_compiles_again():
    settings = types.SimpleNamespace(gain=2.0, table=sr.ones(1))
    scale = function(lambda x: x * settings.gain * settings.table)
    f, x = compiled(lambda x: scale(x) + 0), torch.ones(1, requires_grad=True)
    first = f(x)
    settings.gain = 3.0
    second = f(x)
    settings.table = sr.full(1, 5.0)
    results = [first, second, f(x)]
    assert [each.item() for each in results] == [2, 3, 15]
    assert [torch.autograd.grad(each, x)[0].item() for each in results] == [2, 3, 15]


def test_a_method_compiles_again_when_its_module_changes_mode():
    class Layer(torch.nn.Module):
        def forward(self, x):
            return self.scaled(x, self.weight) + 0

        @function
        def scaled(self, x, weight):
            return x * weight * (2 if self.training else 3)

    layer, x = Layer(), torch.ones(1)
    layer.weight = torch.nn.Parameter(torch.full((1,), 5.0))
    f = compiled(layer)
    assert [layer.train(mode) and f(x).item() for mode in (True, False, True)] == [10, 15, 10]


GAIN = 1.0


def set_attribute(layer, gain):
    layer.gain = gain


def set_global(_, gain):
    global GAIN
    GAIN = gain


def set_item(layer, gain):
    layer.settings["gain"] = gain


def set_mode(layer, gain):
    layer.train(gain > 2)


class Stateful(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.settings, self.calls = 1.0, {"gain": 1.0}, 0

    @function
    def forward(self, x):
        return x * self.gain * self.settings["gain"] * GAIN * (5 if self.training else 1)


@pytest.mark.parametrize("change", [set_attribute, set_global, set_item, set_mode])
def test_a_function_sees_what_the_compiled_code_has_set(change):
    def step(layer, x, gain):
        change(layer, gain)
        return layer(x) + 0

    def results(f):
        layer = Stateful()
        set_global(layer, 1.0)
        return [f(layer, torch.ones(1), gain).item() for gain in (2.0, 3.0, 1.0)]

    assert results(compiled(step, fullgraph=False)) == results(step)
    torch.compiler.reset()
    with pytest.raises(Exception, match="the compiled code has changed"):
        results(compiled(step))


def test_a_change_that_the_function_does_not_read_breaks_no_graph():
    def step(layer, x):
        layer.calls += 1
        return layer(x)

    assert compiled(step)(Stateful(), torch.ones(1)).item() == 5
    assert compiled(Stateful())(torch.ones(1)).item() == 5


def test_ops_on_closed_over_tensors_and_numpy_scalars_run_eagerly_under_compile():
    weight, x = torch.full((1, 1), 3.0, requires_grad=True), torch.ones(1, 1)
    project, scale = function(lambda x: x @ weight.T), function(lambda x, gain: x * gain)
    gain = np.sqrt(4)
    y = compiled(lambda x: scale(project(x), gain), fullgraph=False)(x)
    assert (y.item(), y.dtype, torch.autograd.grad(y, weight)[0].item()) == (6, torch.float32, 2)


@pytest.mark.parametrize("make", [np.array, torch.tensor])
def test_a_number_in_an_array_that_changes_compiles_again(make):
    gain = make(2.0)
    scale = function(lambda x: x * float(gain))
    f = compiled(lambda x: scale(x) + 0)
    assert [f(torch.ones(1)).item() for _ in range(2)] == [2, 2]
    gain[...] = 3
    assert f(torch.ones(1)).item() == 3


def test_a_function_with_state_runs_eagerly_under_compile():
    draws = np.random.default_rng(0)
    noisy = function(lambda x: x * draws.random())
    f = compiled(lambda x: noisy(x) + 0, fullgraph=False)
    assert len({f(torch.ones(1)).item() for _ in range(3)}) == 3


def bump(x):
    x += 1
    return x


WEIGHT = torch.full((3,), 2.0)
REFUSED = {
    "a size that depends on data": (lambda x: x[x > 0], [1, 1]),
    "a closed-over tensor": (lambda x: x * WEIGHT, [2, 0, 2]),
    "a write": (bump, [2, 1, 2]),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_compiled_is_a_graph_break_or_an_error(name):
    f, expected = REFUSED[name]
    bridged = function(f)
    for _ in range(2):
        x = torch.tensor([1.0, 0.0, 1.0])
        assert compiled(lambda x: bridged(x) * 1, fullgraph=False)(x).tolist() == expected
    torch.compiler.reset()
    with pytest.raises(Exception, match=r"serrate\.torch\.function"):
        compiled(lambda x: bridged(x) * 1)(x)


def test_nested_tensors_cross_torch_compile(where):
    center = function(lambda r: r - sr.mean(r, axis=1, keepdims=True))
    values = torch.tensor([[1.0], [3.0], [7.0], [9.0], [5.0]], device=where, requires_grad=True)
    result = compiled(lambda x: (center(x) * x).values())(jagged(values, [0, 2, 2, 5]))
    result.sum().backward()
    assert values.grad.ravel().tolist() == [-2, 2, 0, 4, -4]


class Pool(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.query = torch.nn.Parameter(torch.randn(6))

    @function
    def forward(self, x, lengths):
        return pool(x, sr.asarray(self.query), lengths)


class Outer(Pool):
    def forward(self, x, lengths):
        return pool(x, self.query, lengths)


@pytest.mark.parametrize("kind", [Pool, Outer], ids=["closed over", "passed"])
def test_export_and_make_fx_freeze_nothing(where, kind):
    model, (x, _, lengths) = kind().to(where), draw([3, 0, 8], where)
    rows, count = torch.export.Dim("rows"), torch.export.Dim("count")
    exported = torch.export.export(
        model, (x.detach(), lengths), dynamic_shapes=({0: rows}, {0: count})
    )
    x, _, other = draw([5, 5, 1, 2], where)
    for traced in (exported.module(), make_fx(model)(*draw([3, 0, 8], where)[::2])):
        y, expected = traced(x, other), loop(x, model.query, other)
        close(y, expected)
        close(*(torch.autograd.grad(each.sum(), x) for each in (y, expected)))


def test_fake_and_meta_tensors_give_shapes():
    with FakeTensorMode():
        fake = draw([3, 0, 8], "cpu")
    for args in (fake, draw([3, 0, 8], "meta")):
        y, slope, _ = with_gradients(pool, *args)
        assert (y.shape, slope.shape, type(y), y.device) == (
            (3, 6),
            (11, 6),
            type(slope),
            args[0].device,
        )


TRANSFORMS = {
    "grad": lambda f: torch.func.grad(lambda q: f(q).square().sum()),
    "jacrev": torch.func.jacrev,
    "jacfwd": torch.func.jacfwd,
    "hessian": lambda f: torch.func.hessian(lambda q: f(q).square().sum()),
    "vmap": lambda f: lambda q: torch.func.vmap(f)(torch.stack([q, q * 2])),
    "vmap of grad": lambda f: TRANSFORMS["vmap"](TRANSFORMS["grad"](f)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_function_transforms(where, name):
    x, query, lengths = draw([3, 0, 4], where, torch.float64)
    registered = len(_routes._programs)
    ours, theirs = (TRANSFORMS[name](lambda q, f=f: f(x, q, lengths))(query) for f in (pool, loop))
    close(ours, theirs)
    assert len(_routes._programs) == registered


def test_a_transform_under_torch_compile():
    x, query, lengths = (each.detach() for each in draw([3, 0, 4], "cpu"))
    ours, theirs = (TRANSFORMS["grad"](lambda q, f=f: f(x, q, lengths)) for f in (pool, loop))
    close(compiled(ours)(query), theirs(query))


def test_forward_mode_passes_gradcheck(where):
    args = draw([3, 1, 0, 2], where, torch.float64)
    assert torch.autograd.gradcheck(pool, args, check_forward_ad=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_jit_trace_is_refused():
    with pytest.raises(sr.TraceError, match=r"serrate.*torch\.export"):
        torch.jit.trace(lambda x: function(sr.square)(x), torch.ones(1))


@pytest.mark.parametrize("f", [pool, function(lambda x, q, n: (x[1:].T, q, n * 2))])
def test_the_operator_passes_opcheck(where, f):
    plan = Plan(f._fused, draw([3, 0, 8], where), {})
    key = _routes._register(_routes._Opaque(plan.program, False))
    torch.library.opcheck(torch.ops.serrate.call.default, (key, plan.tensors))
