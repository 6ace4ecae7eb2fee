"""A program while it is drawn. Only the oracle says what fits, so a seed is the same anywhere."""

import random
import re

import numpy as np
from support import DTYPES, FLOATS, INF, NAN, SIGNED, UNSIGNED

from .inputs import ALL_LAYOUTS, draw_sizes, equal_by_chance
from .oracle.arrays import REFUSALS, TooLarge, rounded
from .program import Input, Program, Step, generator_for

_RAGGED_FORMS = (
    lambda s: s.batch,
    lambda s: (*s.batch, s.width),
    lambda s: (*s.batch, s.width),
    lambda s: (*s.batch, s.other, s.width),
)
_DENSE_FORMS = (
    lambda s: (),
    lambda s: (s.width,),
    lambda s: (sum(s.lengths),),
    lambda s: (sum(s.lengths), s.width),
    lambda s: (s.width, sum(s.lengths)),
    lambda s: (len(s.lengths), s.width),
    lambda s: (len(s.lengths), 1, s.width),
    lambda s: (len(s.lengths), s.other, s.width),
    lambda s: (s.other, 2, len(s.lengths), s.width),
)


def rank_of(form):
    """With all ragged axes counted as one, so that a draw serves every depth."""
    return len(form) - max(sum(np.ndim(size) for size in form) - 1, 0)


class Name(str):
    """A value's name, through which a draw sees the value that it has on the first sizes."""

    def __getattr__(self, attribute):
        return getattr(self.value, attribute)


class Draft:
    def __init__(self, seed, depth):
        """`depth` is the number of ragged axes in a fresh input."""
        self.seed, self.depth, self.rng = seed, depth, random.Random(seed + ((depth - 1) << 64))
        self.choice, self.between = self.rng.choice, self.rng.randint
        self._is_by_chance = self.chance(0.25)
        if self._is_by_chance:
            self.sizes = equal_by_chance(3 if depth == 1 else self.choice([1, 2, 3]), depth)
        else:
            self.sizes = draw_sizes(self.rng, depth)
        self._lines, self._values, self._names = [], {}, []
        self._usual_dtype = self.choice([*["float32"] * 6, *["float64"] * 4, *FLOATS, None, None])
        self._kinds = ["normal"] * 8 + ["positive"] * 3 + ["ties"] * 2 + ["wide"]
        self._kinds += ["special"] * 10 * self.chance(0.15)

    def chance(self, probability):
        return self.rng.random() < probability

    def dtype(self):
        return self._usual_dtype if self._usual_dtype and self.chance(0.8) else self.choice(DTYPES)

    def integer_dtype(self):
        return self.choice(["int64", "int32", self.choice(SIGNED + UNSIGNED)])

    def number(self, dtype):
        """One that the dtype holds."""
        if dtype == "bool":
            return self.chance(0.5)
        if dtype in FLOATS:
            usual = [0.5, 0.3, -1.7, 2.0, 1.0, 0.0, 2, 3, -1]
            return self.choice(usual if self.chance(0.95) else [INF, -INF, NAN, -0.0])
        return self.between(0 if dtype in UNSIGNED else -3, 7)

    def options(self, **options):
        """The source of keyword arguments, each with its probability."""
        chosen = (f", {name}={value}" for name, (p, value) in options.items() if self.chance(p))
        return "".join(chosen)

    def _add(self, line, value):
        name = Name(line.name)
        name.value = self._values[line.name] = value
        self._lines.append(line)
        self._names.append(name)
        return name

    def input(self, form, dtype=None, bounds=None, kind=None):
        """`form` takes the sizes and the values so far, and `bounds` those values."""
        layouts = ALL_LAYOUTS if bounds is None else ALL_LAYOUTS[:-1]
        layout = "contiguous" if self.chance(0.4) else self.choice(layouts)
        repeated_axis = self.between(0, 5) if layout == "broadcast" else None
        name, kind = f"x{len(self._lines)}", kind or self.choice(self._kinds)
        line = Input(name, form, dtype or self.dtype(), kind, bounds, layout, repeated_axis)
        rng = generator_for(self.seed, 0, len(self._lines))
        return self._add(line, line.draw(rng, self.sizes, self._values))

    def like(self, x, change=tuple, dtype=None, **options):
        """A new input, whose form is a change of that of `x`."""
        dtype = dtype or (x.dtype if self.chance(0.8) else None)
        return self.input(lambda _, values: change(values[x].form), dtype, **options)

    def fresh(self, ragged=None, ranks=range(9)):
        forms = _RAGGED_FORMS * 3 * (ragged is not False) + _DENSE_FORMS * (not ragged)
        form = self.choice([form for form in forms if rank_of(form(self.sizes)) in ranks])
        return self.input(lambda sizes, _: form(sizes))

    def pick(self, ragged=None, ranks=range(9)):
        """A value so far, most often the latest that fits."""
        for x in reversed(self._names):
            if ragged in (None, x.is_ragged) and rank_of(x.form) in ranks and self.chance(0.7):
                return x
        return self.fresh(ragged, ranks)

    def step(self, source, op=None, accumulates=False):
        """`op` names an operator or method. Functions are found in the source."""
        ops = re.findall(r"sr\.([\w.]+)\(", source) + [op] * bool(op)
        line = Step(f"v{len(self._lines)}", source, ops, accumulates)
        result = line.expect(self._values)
        data = rounded(result.data, result.dtype) if result.is_float else result.data
        return self._add(line, result.holding(data))

    def finish(self, draws):
        """Applies draws, given with their weights, until there are enough steps that fit."""
        wanted = self.between(2, 8) if self.chance(0.95) else self.between(9, 20)
        while sum(isinstance(line, Step) for line in self._lines) < wanted:
            before = len(self._lines)
            try:
                self.rng.choices(list(draws), list(draws.values()))[0](self)
            except (*REFUSALS, TooLarge):
                del self._lines[before:], self._names[before:]
        steps = [line for line in self._lines if isinstance(line, Step)]
        used = {name for step in steps for name in step.operands}
        outputs = [each.name for each in steps if self.chance(0.15 if each.name in used else 0.8)]
        rounds = [self.sizes, draw_sizes(self.rng, self.depth)]
        if self._is_by_chance:
            rounds.append(draw_sizes(self.rng, self.depth))
            if self.depth > 1:
                rounds[2] = rounds[2]._replace(width=self.sizes.width, other=self.sizes.other)
        elif self.chance(0.6) and sum(rounds[1].lengths) * self.sizes.width < 20_000:
            # A trace is replayed only while the trailing sizes stay.
            rounds[1] = rounds[1]._replace(width=self.sizes.width, other=self.sizes.other)
        return Program(self.seed, self._lines, sorted({*outputs, steps[-1].name}), rounds)
