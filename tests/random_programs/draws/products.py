"""Matrix products, attention and nearest neighbours."""

from ..draft import rank_of
from ..oracle.arrays import require
from .common import NOT_SCALAR, draw, some_axis, some_level, with_ones, with_size


@draw(5)
def matmul(d):
    x, columns = d.pick(ranks=NOT_SCALAR), d.choice([1, 2, 3, 5, 8, 17, 40])
    require(x.shape[-1] is not None)
    forms = [lambda f: (f[-1],), lambda f: (f[-1], columns), lambda f: (f[-1], columns)]
    if not x.is_ragged:
        forms += [lambda f: (*f[:-2], f[-1], columns), lambda f: (2, *[1] * len(f[2:]), f[-1], 3)]
    elif x.ndim == x.depth + 2:
        level = some_level(d, x)
        forms += [lambda f: (*with_ones(f[:-2], level, x.depth), f[-1], columns)] * 2
    other = d.pick(False, [1, 2]) if d.chance(0.2) else d.like(x, d.choice(forms))
    d.step(d.choice([f"{x} @ {other}", f"sr.matmul({x}, {other})"]), "matmul", accumulates=True)


@draw(4)
def contraction(d):
    name, size = d.choice(["segment_outer", "vecdot", "tensordot"]), d.choice([1, 2, 5, 17])
    if name == "segment_outer":
        x = d.pick(True, [3])
        rest = d.pick(True, [3]) if d.chance(0.4) else d.like(x, lambda f: with_size(f, -1, size))
    elif name == "vecdot":
        x = d.pick(ranks=NOT_SCALAR)
        rest = (
            f"{d.pick() if d.chance(0.4) else d.like(x)}, axis={some_axis(d, x) % x.ndim - x.ndim}"
        )
    else:
        x = d.pick(ragged=False)
        count = d.between(0, min(x.ndim, 2))
        rest = f"{d.like(x, lambda form: (*form[len(form) - count :], size))}, axes={count}"
    d.step(f"sr.{name}({x}, {rest})", accumulates=True)


@draw(3)
def attention(d):
    q, width = d.pick(ranks=[3, 4]), d.choice([1, 3, 8])
    k = d.choice([q, d.like(q), d.pick(ranks=[rank_of(q.form)])])
    v = k if d.chance(0.4) else d.like(k, lambda form: with_size(form, -1, width))
    window = d.choice([0, 2, None]), d.choice([0, 1, None])
    options = d.options(
        causal=(0.3, True), window=(0.3, window), scale=(0.3, d.choice([0.25, -1.0]))
    )
    d.step(f"sr.attention({q}, {k}, {v}{options})", accumulates=True)


@draw(2)
def nearest(d):
    a = d.pick(ranks=[3])
    b = d.choice([a, d.like(a), d.pick(ranks=[3])])
    k, options = d.choice([1, 2, 3, 40]), d.options(metric=(0.5, "'dot'"))
    d.step(f"sr.nearest({a}, {b}, {k}{options})[0]", accumulates=True)
