"""A fused call sees all that the plain function would, and keeps none of it alive."""

import collections
import dataclasses
import enum
import functools
import gc
import math
import sys
import types
import weakref

import numpy as np
import pytest
from support import tensor

import serrate as sr
from serrate import steps

WARM = 4  # Calls enough for a pure function to be skipped.


class Scale(sr.Module, where="X[~] -> X[~]"):
    w: sr.Tensor
    factor: float = 1.0

    def impl(self, x):
        return x * self.w * self.factor


def runs_of(function, call):
    """How often `call` enters the function, counted without giving it a side effect."""
    entered = []
    sys.setprofile(lambda frame, event, _: entered.append((event, frame.f_code)))
    try:
        call()
    finally:
        sys.setprofile(None)
    return entered.count(("call", function.__code__))


# Each defines f(x), which gives x * 2, and change(), after which it gives x * 3.
CHANGES = {
    "global": "k = 2\ndef f(x): return x * k\ndef change(): globals().update(k=3)",
    "cell": """
def make(k):
    def change():
        nonlocal k
        k = 3.0
    return lambda x: x * k, change
f, change = make(2.0)""",
    "default": "def f(x, k=2): return x * k\ndef change(): f.__defaults__ = (3,)",
    "helper": """
def g(x): return x * 2
def f(x): return g(x)
def change(): globals().update(g=lambda x: x * 3)""",
    "a helper's global": """
k = 2
def g(x): return [x * k for _ in "a"][0]
def f(x): return g(x)
def change(): globals().update(k=3)""",
    "a shadowed builtin": """
def f(x): return x * abs(-2)
def change(): globals().update(abs=lambda _: 3)""",
    "item": "d = {'a': [2]}\ndef f(x): return x * d['a'][0]\ndef change(): d['a'][0] = 3",
    "length": "d = [0, 0]\ndef f(x): return x * len(d)\ndef change(): d.append(0)",
    "set": "d = {1, 2}\ndef f(x): return x * len(d)\ndef change(): d.add(3)",
    "deque": "d = deque([2])\ndef f(x): return x * d[0]\ndef change(): d.appendleft(3)",
    "order": """
d = OrderedDict(a=2, b=3)
def f(x): return x * next(iter(d.values()))
def change(): d.move_to_end('a')""",
    "attribute": "o = Space(k=2)\ndef f(x): return x * o.k\ndef change(): o.k = 3",
    "attribute by text": """
o = Space(k=2)
def f(x): return x * getattr(o, 'k')
def change(): o.k = 3""",
    "vars": "o = Space(k=2)\ndef f(x): return x * o.__dict__['k']\ndef change(): o.k = 3",
    "class attribute": """
class A: k = 2
class B(A): pass
o = B()
def f(x): return x * o.k
def change(): A.k = 3""",
    "new instance attribute": """
class A: k = 2
o = A()
def f(x): return x * o.k
def change(): o.k = 3""",
    "property": """
class A:
    hidden = 2
    k = property(lambda self: self.hidden)
o = A()
def f(x): return x * o.k
def change(): o.hidden = 3""",
    "slot": """
class A: __slots__ = ('k',)
o = A()
o.k = 2
def f(x): return x * o.k
def change(): o.k = 3""",
    "dataclass with slots": """
@dataclass(slots=True)
class A: k: int
o = A(2)
def f(x): return x * o.k
def change(): o.k = 3""",
    "special method": """
class A:
    k = 2
    def __getitem__(self, i): return self.k
o = A()
def f(x): return x * o[0]
def change(): o.k = 3""",
    "constructor": """
k = 2
class A:
    def __init__(self): self.k = k
def f(x): return x * A().k
def change(): globals().update(k=3)""",
    "a function's attribute": "def f(x): return x * f.k\nf.k = 2\ndef change(): f.k = 3",
    "a module's attribute": """
m = Module('m')
m.k = 2
def f(x): return x * m.k
def change(): m.k = 3""",
    "a module's computed attribute": """
m, ks = Module('m'), [2]
m.__getattr__ = lambda name: ks[0]
def f(x): return x * m.k
def change(): ks[0] = 3""",
    "partial": """
g = partial(lambda x, k: x * k, k=2)
def f(x): return g(x)
def change(): g.keywords['k'] = 3""",
    "enum": """
K = Enum('K', {'two': 2, 'three': 3})
k = K.two
def f(x): return x * k.value
def change(): globals().update(k=K.three)""",
    "an enum's attribute": """
K = Enum('K', 'a')
k = K.a
k.size = 2
def f(x): return x * k.size
def change(): k.size = 3""",
    "a fused function's attribute": """
g = sr.fuse(lambda x: x * g.k)
g.k, f = 2, g
def change(): g.k = 3""",
    "a whole namespace": """
o, old = Space(k=2), Space(k=2)
def f(x): return x * (2 if o == old else 3)
def change(): o.k = 3""",
    "text": """
class A:
    k = 2
    def __repr__(self): return str(self.k)
o = A()
def f(x): return x * int(f'{o}')
def change(): o.k = 3""",
    "a template": """
class A: k = 2
def f(x): return x * int('{0.k}'.format(A))
def change(): A.k = 3""",
    "a registry": """
class A:
    k = 2
    def __class_getitem__(cls, name): return cls.k
def f(x): return x * A['a']
def change(): A.k = 3""",
    "keys": """
class A:
    names = 'ab'
    def keys(self): return self.names
    def __getitem__(self, name): return 0
o = A()
def f(x): return x * len({**o})
def change(): o.names = 'abc'""",
    "a dict of attributes": """
class A(dict): __getattr__ = dict.__getitem__
o = A(k=2)
def f(x): return x * o.k
def change(): o['k'] = 3""",
    "a huge int": """
k = 2 << 70
def f(x): return x * (k >> 70)
def change(): globals().update(k=3 << 70)""",
    "NumPy scalar": """
k = np.float32(2)
def f(x): return x * k
def change(): globals().update(k=np.float32(3))""",
    "NumPy array": "k = np.full(1, 2, 'f')\ndef f(x): return x * (k + 0)\ndef change(): k[0] = 3",
    "new tensor": """
k = sr.full(1, 2.0)
def f(x): return x * k
def change(): globals().update(k=sr.full(1, 3.0))""",
    "written tensor": "k = sr.full(1, 2.0)\ndef f(x): return x * k\ndef change(): k[0] = 3",
    "a tensor's value": "k = sr.full((), 2)\ndef f(x): return x * int(k)\ndef change(): k[...] = 3",
    "a tensor's size": """
k = sr.ones(2)
def f(x): return x * k.shape[0]
def change(): globals().update(k=sr.ones(3))""",
    "lengths in a list of tensors": """
k = sr.full((), 2)
def f(x): return x * sr.Segments.from_lengths([k, k]).lengths[0]
def change(): k[...] = 3""",
    "segments": """
k = sr.Segments.from_lengths([2, 1])
def f(x): return x * k.max_length
def change(): globals().update(k=sr.Segments.from_lengths([3, 0]))""",
    "a module's parameter": """
layer = Scale(sr.full(1, 2.0))
f = lambda x: sr.pipeline(layer)(x)
def change(): layer.w = sr.full(1, 3.0)""",
    "a global of a module's impl": """
k = 2
class Times(sr.Module, where='X[~] -> X[~]'):
    def impl(self, x): return x * k
f = Times()
def change(): globals().update(k=3)""",
    "a module's setting": """
layer = Scale(sr.ones(1), 2.0)
chain = sr.pipeline(sr.fuse(layer))
def f(x): return chain(x)
def change(): layer.factor = 3.0""",
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_between_calls_is_seen(name):
    names = {"sr": sr, "np": np, "Scale": Scale, "Space": types.SimpleNamespace}
    names |= {"Module": types.ModuleType, "partial": functools.partial, "Enum": enum.Enum}
    names |= {"deque": collections.deque, "OrderedDict": collections.OrderedDict}
    names |= {"dataclass": dataclasses.dataclass, "__name__": __name__}
    exec(CHANGES[name], names)
    f, x = sr.fuse(names["f"]), sr.ones(1)
    slope = sr.grad(lambda x: sr.sum(f(x)))
    assert [(f(x).item(), slope(x).item()) for _ in range(WARM)] == [(2, 2)] * WARM
    names["change"]()
    assert [(f(x).item(), slope(x).item()) for _ in range(WARM)] == [(3, 3)] * WARM


def test_a_method_sees_its_object(device):
    class Model:
        def __init__(self, w):
            self.w, self.training = tensor([w], device, "float32"), True

        @sr.fuse
        def forward(self, x):
            return x * self.w * (2 if self.training else 1)

    first, second, x = Model(1), Model(5), sr.ones(1, device=device)
    assert [model.forward(x).item() for model in (first, second) * WARM] == [2, 10] * WARM
    first.w, second.training = first.w * 3, False
    assert [model.forward(x).item() for model in (first, second)] == [6, 5]
    assert Model.forward.cache_info().misses == 1


def test_a_function_that_changes_nothing_is_not_run_again():
    layers, options = [Scale(sr.ones(1)), Scale(sr.ones(1), 2.0)], {"eps": 0.5, "on": sr.cpu()}

    def loss(layers, r):
        for layer in layers:
            r = layer(r)
        return sr.sum(steps.mean(r)) * math.sqrt(options["eps"]) + sr.ones((), device=options["on"])

    step = sr.fuse(sr.value_and_grad(loss))
    for _ in range(WARM):
        step(layers, sr.ragged([[1.0], [2.0, 3.0]]))
    layers[0].w, r = sr.full(1, 4.0), sr.ragged([[1.0, 2.0], [3.0], [4.0]])
    assert runs_of(loss, lambda: step(layers, r)) == 0
    value, gradients = step(layers, r)
    expected, slopes = sr.value_and_grad(loss)(layers, r)
    assert value.item() == pytest.approx(expected.item())
    assert [each.w.item() for each in gradients] == pytest.approx([g.w.item() for g in slopes])


def test_side_effects_happen_on_every_call(capsys):
    log, counter, rng = [], types.SimpleNamespace(n=0), np.random.default_rng(0)

    def count(x):
        counter.n += 1
        return x + counter.n

    f, g, h = sr.fuse(count), sr.fuse(lambda x: log.append(1)), sr.fuse(lambda x: print("hi"))
    noisy, x = sr.fuse(lambda x: x + rng.random()), sr.zeros((), dtype=sr.float64)
    assert [(f(x).item(), g(x), h(x))[0] for _ in range(WARM)] == [1, 2, 3, 4]
    assert (len(log), capsys.readouterr().out) == (WARM, "hi\n" * WARM)
    assert [noisy(x).item() for _ in range(WARM)] == list(np.random.default_rng(0).random(WARM))


def test_new_floats_seeds_counts_and_sizes_build_no_recipe(device):
    @sr.fuse
    def f(x, ids, rate, seed, count):
        noise = sr.randn((len(x),), seed=seed, device=device)
        sums = sr.sum(sr.group_by(ids, count).group(x * rate + noise), axis=1)
        return sums / count + (ids[0] + 3)

    compilations = set()
    for n in (4, 3, 2, 7, 300, 70_000):
        x, ids = np.arange(n % 5 + 2, dtype="float32"), np.arange(n % 5 + 2) % 2
        noisy = x * (n - 3.0) + sr.randn(x.shape, seed=n).numpy()
        result = f(tensor(x, device), tensor(ids, device), n - 3.0, n, n).numpy()
        np.testing.assert_allclose(result, np.bincount(ids, noisy, n) / n + 3, rtol=1e-5)
        compilations.add(sr.stats(device).compilations)
    assert (f.cache_info().misses, len(compilations)) == (1, 1)


def test_a_schedule_builds_no_recipe_for_the_backward_pass(device):
    f, x = sr.fuse(lambda x, power: sr.sum(x**power)), sr.full(2, 2.0, device=device)
    compilations = set()
    for power in (0.5, 0.0, 1.0, 3.0):
        slope = sr.grad(f)(x, power).tolist()
        assert slope == pytest.approx([power * 2 ** (power - 1)] * 2)
        compilations.add(sr.stats(device).compilations)
    assert len(compilations) == 1


def test_a_backward_method_sees_its_settings():
    class Reverse(sr.Module, where="X[~] -> X[~]"):
        strength: float

        def impl(self, x):
            return x * 1

        def backward(self, grad, x):
            grad *= -self.strength * gain
            return (grad,)

    layer = Reverse(1.0)
    slope = sr.grad(sr.fuse(lambda x: layer(x) + x))
    for layer.strength, gain in [(1.0, 1)] * WARM + [(3.0, 1)] * WARM + [(3.0, 2)]:
        assert slope(1.0).item() == 1 - layer.strength * gain


def test_a_shape_in_text_is_guarded():
    f = sr.fuse(lambda x: str(x.shape))
    assert [f(sr.ones(size)) for size in [2] * WARM + [5]] == ["(2,)"] * WARM + ["(5,)"]


def test_a_cache_keeps_no_model_or_argument_alive():
    class Holder(sr.Module, where="X[~] -> X[~]"):
        owner: object

        def impl(self, x):
            return x * self.owner.w

    class Model:
        def __init__(self):
            self.w, self.layer = sr.ones(100_000), Holder(self)

        @sr.fuse
        def forward(self, r):
            return sr.sum(self.layer(r[0]))

    gc.collect()
    before = sr.stats(sr.cpu()).bytes_in_use
    model, r = Model(), sr.Ragged(sr.ones(100_000), [100_000])
    for _ in range(WARM):
        assert model.forward(r).item() == sr.sum(sr.grad(model.forward)(r)).item() == 100_000
    alive = weakref.ref(model)
    del model, r
    gc.collect()
    assert (alive(), sr.stats(sr.cpu()).bytes_in_use) == (None, before)
