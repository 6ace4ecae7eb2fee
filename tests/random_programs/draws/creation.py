"""Ops that make arrays, random ones too."""

from support import FLOATS, UNSIGNED

from .common import draw


@draw(2)
def random(d):
    x, seed = d.pick(), f"seed={d.between(0, 99)}"
    shape = tuple(d.choice([1, 2, 3, 4]) for _ in range(d.between(0, 3)))
    name = d.choice(["rand", "randn"])
    choices = [
        f"sr.{name}({shape}, {seed}, dtype=sr.{d.choice(FLOATS)}, device=device)",
        f"sr.{name}_like({x}, {seed})",
        f"sr.dropout({x}, {d.choice([0.0, 0.1, 0.5])}, {seed})",
    ]
    d.step(d.choice(choices))


@draw(3)
def create(d):
    dtype, x, n = d.dtype(), d.pick(), d.choice([0, 1, 3, 4, 33])
    on, like = f"dtype=sr.{dtype}, device=device", f"{x}{d.options(dtype=(0.5, f'sr.{dtype}'))}"
    shape = tuple(d.choice([1, 2, 3, 4]) for _ in range(d.between(0, 3)))
    lists = [[d.between(0, 9) for _ in range(d.between(0, 4))] for _ in range(3)]
    choices = [
        f"sr.{d.choice(['zeros', 'ones'])}({shape}, {on})",
        f"sr.{d.choice(['zeros_like', 'ones_like'])}({like})",
        f"sr.full({shape}, {d.number(dtype)}, {on})",
        f"sr.full_like({x}, {d.number(x.dtype)})",
        f"sr.ones_like(sr.empty({shape}, {on}))",
        f"sr.zeros_like(sr.empty_like({like}))",
        f"sr.eye({n}, {d.between(0, 4)}, k={d.between(-2, 2)}, {on})",
        f"sr.asarray({lists[0]}, {on})",
        f"sr.ragged({lists}, {on})",
    ]
    if dtype != "bool":
        start = d.between(0 if dtype in UNSIGNED else -3, 3)
        step = d.choice([1, 2, 0.25] if dtype in FLOATS else [1, 2])
        choices += [f"sr.arange({start}, {n}, {step}, {on})"]
    if dtype in FLOATS:
        choices += [f"sr.linspace(-1.5, 2.1, {n}, endpoint={d.chance(0.5)}, {on})"]
    d.step(d.choice(choices))
