"""How each family of ops is drawn. A draw adds a step, after any that make its operands."""

import numpy as np
from support import DTYPES, FLOATS, UNSIGNED
from support.elementwise_cases import OPS, arity
from support.oracles import REDUCTIONS, result_dtype

from .draft import Draft
from .oracle import OPERATORS
from .oracle.arrays import require

_WEIGHTS = {}
_UNARY = [name for name in OPS if arity(name) == 1]
_UNARY += ["truncate", "ceiling", "real", "conj", "stop_gradient"]
_BINARY = [name for name in OPS if arity(name) == 2]
_ARITHMETIC = ["add", "subtract", "multiply", "divide", "maximum"]
_NOT_SCALAR, _MATRICES = range(1, 9), range(2, 9)
_SIDES = ["'left'", "'right'"]


def draw_program(seed):
    with np.errstate(all="ignore"):
        return Draft(seed).finish(_WEIGHTS)


def _draw(weight):
    return lambda function: _WEIGHTS.setdefault(function, weight)


def _with(form, axis, size):
    axis %= len(form)
    return (*form[:axis], size, *form[axis + 1 :])


def _axis(d, x):
    """Most often the ragged one."""
    axis = 1 if x.is_ragged and d.chance(0.6) else d.between(int(x.is_ragged), x.ndim - 1)
    return axis - x.ndim if d.chance(0.3) else axis


def _axes(d, x):
    if x.ndim and d.chance(0.7):
        return _axis(d, x)
    return None if d.chance(0.3) else tuple(axis for axis in range(x.ndim) if d.chance(0.55))


def _stretching(d, x, dtype=None, **options):
    """A new input that broadcasts to `x`."""
    ones = [d.chance(0.3) for _ in range(x.ndim)]
    first = d.between(0, x.ndim) if d.chance(0.3) else 0
    if x.is_ragged and (ones[0] or first):
        ones[1] = True

    def change(form):
        return tuple(1 if one else size for one, size in zip(ones, form, strict=True))[first:]

    return d.like(x, change, dtype, **options)


def _partner(d, x):
    """An operand to go with `x`. One of the values so far may fit only by chance."""
    if d.chance(0.25):
        return f"({d.number(x.dtype if d.chance(0.8) else 'float32')})" if x.is_float else _small(d)
    return d.pick() if d.chance(0.6) else _stretching(d, x)


def _small(d):
    return str(d.choice([0, 1, 2, 3, 7, 0.5, True]))


def _mask(d, x):
    if d.chance(0.4):
        return d.step(f"{x if d.chance(0.7) else d.pick()} > 0.25", "greater")
    if x.is_ragged and d.chance(0.3):
        return d.like(x, lambda form: form[:2], "bool")
    return _stretching(d, x, "bool")


def _ids(d, x, axis, form):
    """Valid ids into a dense axis. `form` gets a number of them, 0 if the axis is empty."""
    count = d.between(0, 5)
    return d.input(
        lambda sizes, v: form(sizes, v[x].form, count if v[x].shape[axis] else 0),
        d.integer_dtype(),
        lambda v: (-v[x].shape[axis], v[x].shape[axis]),
    )


def _vector(sizes, form, count):
    return (count,)


def _slice(d):
    start, stop = (d.choice(["", "", d.between(-4, 4), d.between(-40, 40)]) for _ in range(2))
    return f"{start}:{stop}:{d.choice(['', '', '', 2, 3, -1, -2])}"


@_draw(16)
def unary(d):
    name, x = d.choice(_UNARY), d.pick()
    low, high = (name in OPS and OPS[name].smooth) or (-2, 2)
    if high < 2 and d.chance(0.7):  # Into the domain, or most results would be NaN.
        x = d.step(f"sr.tanh({x})")
    elif low > 0 and d.chance(0.7):
        x = d.step(f"sr.hypot({x}, 1.25)")
    d.step(f"sr.{name}({x})")


@_draw(26)
def binary(d):
    name, x = d.choice(_ARITHMETIC if d.chance(0.4) else _BINARY), d.pick()
    if name.startswith("bitwise") and x.is_float:
        x = d.like(x, dtype=d.integer_dtype())
    a, b = d.rng.sample([x, _partner(d, x)], 2)
    if name in OPERATORS and d.chance(0.6):
        d.step(f"{a} {OPERATORS[name][0]} {b}", name)
    else:
        d.step(f"sr.{name}({a}, {b})")


@_draw(4)
def selection(d):
    x = d.pick()
    if d.chance(0.6):
        a, b = d.rng.sample([x, _partner(d, x)], 2)
        d.step(f"sr.where({_mask(d, x)}, {a}, {b})")
    else:
        low, high = (d.choice([None, d.number(x.dtype), _stretching(d, x, x.dtype)]) for _ in "ab")
        d.step(f"sr.clip({x}, {low}, {high})")


@_draw(4)
def cast(d):
    x, dtype = d.pick(), d.choice([d.dtype(), d.choice(DTYPES)])
    d.step(d.choice([f"sr.astype({x}, sr.{dtype})", f"{x}.astype(sr.{dtype})"]), "astype")


@_draw(18)
def reduction(d):
    name, x = d.choice([*REDUCTIONS, "sum", "sum", "mean", "max"]), d.pick()
    dtype = result_dtype(name, x.dtype)
    options = f"axis={_axes(d, x)}" + d.options(keepdims=(0.5, True))
    if name in ("sum", "prod") and d.chance(0.15):
        dtype = d.choice(DTYPES[1:])
        options += f", dtype=sr.{dtype}"
    if name in ("var", "std"):
        options += d.options(correction=(0.4, d.choice([1, 1, 2, 0.5])))
    options += d.options(empty=(0.5, d.number(dtype)))
    options += f", where={_mask(d, x)}" if d.chance(0.3) else ""
    source = f"sr.{name}({x}, {options})" if d.chance(0.8) else f"{x}.{name}({options})"
    y = d.step(source, name, accumulates=True)
    if "keepdims" in options and d.chance(0.5):
        name = d.choice(_ARITHMETIC)
        d.step(f"sr.{name}({x}, {y})")


@_draw(3)
def quantile(d):
    x = d.pick()
    options = f"axis={_axes(d, x)}" + d.options(keepdims=(0.5, True), empty=(0.5, 2))
    options += f", where={_mask(d, x)}" if d.chance(0.3) else ""
    if d.chance(0.4):
        d.step(f"sr.median({x}, {options})", accumulates=True)
    else:
        d.step(f"sr.quantile({x}, {d.choice([0, 0.1, 0.25, 0.7, 1])}, {options})", accumulates=True)


@_draw(5)
def softmax(d):
    name, x = d.choice(["softmax", "log_softmax"]), d.pick(ranks=_NOT_SCALAR)
    where = f", where={_mask(d, x)}" if d.chance(0.3) else ""
    d.step(f"sr.{name}({x}, axis={_axes(d, x)}{where})", accumulates=True)


@_draw(3)
def norm(d):
    name, x = d.choice(["layer_norm", "rms_norm"]), d.pick(ranks=_NOT_SCALAR)
    options = d.options(eps=(0.6, d.choice([0.01, 0.5])))
    for parameter in ["weight", "bias"] if name == "layer_norm" else ["weight"]:
        if d.chance(0.6) and x.shape[-1] is not None:
            options += f", {parameter}={d.like(x, lambda form: form[-1:])}"
    d.step(f"sr.{name}({x}{options})", accumulates=True)


@_draw(7)
def scan(d):
    name = d.choice(["cumulative_sum", "cumulative_prod", "logcumsumexp", "linear_scan"])
    x = d.pick(ranks=_NOT_SCALAR)
    options = f"axis={_axis(d, x)}" + d.options(reverse=(0.4, True))
    if name == "linear_scan":
        decay = d.choice([0.9, -0.5, 1, 0.0]) if d.chance(0.4) else _stretching(d, x)
        options = f"{d.pick() if d.chance(0.15) else decay}, {options}"
    elif name != "logcumsumexp":
        dtype = f"sr.{d.choice(DTYPES[1:])}"
        options += d.options(include_initial=(0.25, True), dtype=(0.15, dtype))
    d.step(f"sr.{name}({x}, {options})", accumulates=True)


@_draw(3)
def window(d):
    x = d.pick(ranks=_NOT_SCALAR)
    axis = _axis(d, x)
    if d.chance(0.35):
        options = d.options(reverse=(0.4, True))
        d.step(
            f"sr.cumulative_{d.choice(['max', 'min'])}({x}, axis={axis}{options})", accumulates=True
        )
    else:
        size, op = (
            d.choice([1, 2, 3, d.between(4, 40), 2**62]),
            d.choice(["sum", "mean", "max", "min"]),
        )
        d.step(f"sr.rolling({x}, {size}, {op!r}, axis={axis})", accumulates=True)


@_draw(5)
def move_along(d):
    x = d.pick(ranks=_NOT_SCALAR)
    axis, n = _axis(d, x), d.choice([1, -1, d.between(-5, 5), d.between(-40, 40)])
    choices = [
        f"sr.shift({x}, {n}, axis={axis}{d.options(fill=(0.5, d.number(x.dtype)))})",
        f"sr.shift({x}, {n}, axis={axis})",
        f"sr.flip({x}, axis={_axes(d, x)})",
        f"sr.roll({x}, {n}, axis={axis if d.chance(0.8) else None})",
        f"sr.{d.choice(['triu', 'tril'])}({x}, k={d.between(-2, 2)})",
    ]
    d.step(d.choice(choices))


@_draw(4)
def sort(d):
    x = d.pick(ranks=_NOT_SCALAR)
    axis, name = _axis(d, x), d.choice(["sort", "argsort", "top_k"])
    if name == "top_k":
        k, options = d.choice([0, 1, 2, 3, 40]), d.options(largest=(0.4, False))
        d.step(f"sr.top_k({x}, {k}, axis={axis}{options})[{d.between(0, 1)}]")
        return
    y = d.step(f"sr.{name}({x}, axis={axis}{d.options(descending=(0.5, True))})")
    if name == "argsort" and d.chance(0.5):
        d.step(f"sr.take_along_axis({d.choice([x, d.like(x)])}, {y}, axis={axis})")


@_draw(6)
def basic_index(d):
    x = d.pick()
    key = [d.choice([":", ":", _slice(d), _slice(d), d.between(-2, 1)]) for _ in range(x.ndim)]
    cut = d.between(0, x.ndim)
    key = key[:cut] if d.chance(0.6) else ["...", *key[cut:]]
    if d.chance(0.3) or not key:
        key.insert(d.between(2 * x.is_ragged, max(len(key), 2)), None)
    require(not x.is_ragged or None not in key[:2] or key[0] == "...")
    d.step(f"{x}[{', '.join(map(str, key))}]", "index")


@_draw(4)
def array_index(d):
    x = d.pick(ranks=_NOT_SCALAR)
    axis = d.between(0, x.ndim - 1)
    before = ":, " * axis
    if x.is_ragged and axis == 1:
        by_value = x.ndim == 2 and d.chance(0.5)
        key = d.step(f"{x} > 0", "greater") if by_value else d.like(x, lambda f: f[:2], "bool")
        before = ""
    elif d.chance(0.4):
        end = axis + 1 if x.is_ragged else d.between(axis + 1, x.ndim)
        key = d.like(x, lambda form: form[axis:end], "bool")
    else:
        key = _ids(d, x, axis, _vector)
        if not x.is_ragged and axis + 1 < x.ndim and d.chance(0.4):
            other = d.between(axis + 1, x.ndim - 1)
            column = _ids(d, x, other, lambda sizes, form, count: (count, 1))
            key = f"{key}, {':, ' * (other - axis - 1)}{column}"
    d.step(f"{x}[{before}{key}]", "index")


def _ragged_ids(sizes, form, count):
    return len(sizes.lengths), [length * bool(form[0]) for length in sizes.lengths]


def _ids_in_segments(d, x, ragged, trailing):
    """Ragged ids are valid. Dense ones are not, where a segment is empty."""
    count = d.between(0, 3)

    def form(sizes, values):
        segments, lengths, *rest = values[x].form
        rows = np.minimum(lengths * 2, (np.arange(segments) + count) % 5) if ragged else count
        return segments, rows, *trailing(rest)

    def bounds(values):
        _, rows, *rest = form(None, values)
        lengths = np.repeat(values[x].lengths, rows) if ragged else values[x].lengths[:, None]
        lengths = lengths.reshape(lengths.shape + (1,) * len(rest))
        return -lengths, lengths

    return d.input(form, d.integer_dtype(), bounds)


def _perhaps_outside(d, x, ids):
    """The ids and no option, or ids that may be out of range and a fill."""
    if d.chance(0.7):
        return ids, ""
    return d.step(f"{ids} + {ids}", "add"), f", fill={d.number(x.dtype)}"


@_draw(4)
def take(d):
    x = d.pick(ragged=d.chance(0.4), ranks=_NOT_SCALAR)
    axis = d.between(0, x.ndim - 1)
    if not x.is_ragged and d.chance(0.6):
        axis, ids = 0, _ids(d, x, 0, _ragged_ids)
    elif x.is_ragged and axis == 1:
        ids = _ids_in_segments(d, x, True, lambda rest: ())
    else:
        ids = _ids(d, x, axis, _vector)
    if axis == 0 and d.chance(0.3):
        d.step(f"{x}[{ids}]")
    else:
        ids, fill = _perhaps_outside(d, x, ids)
        d.step(f"sr.take({x}, {ids}, axis={axis}{fill})")


@_draw(3)
def take_along_axis(d):
    x = d.pick(ranks=_NOT_SCALAR)
    axis = _axis(d, x) % x.ndim
    if d.chance(0.2):
        ids = d.step(f"sr.argmax({x}, axis={axis}, keepdims=True)")
    elif x.is_ragged and axis == 1:
        trailing = d.choice([tuple, lambda rest: [1] * len(rest)])
        ids = _ids_in_segments(d, x, d.chance(0.6), trailing)
    else:
        ids = _ids(d, x, axis, lambda sizes, form, count: _with(form, axis, count))
    ids, fill = _perhaps_outside(d, x, ids)
    d.step(f"sr.take_along_axis({x}, {ids}, axis={axis}{fill})")


@_draw(1.5)
def slice_segments(d):
    x = d.pick(ragged=True)

    def bound():
        if d.chance(0.4):
            return d.choice([None, d.between(-4, 4)])
        return d.like(x, lambda form: form[:1], d.integer_dtype())

    d.step(f"sr.slice_segments({x}, {bound()}, {bound()})")


@_draw(2)
def tuples(d):
    x = d.pick(ragged=True)
    if d.chance(0.5):
        n = d.between(1, 4)
        d.step(f"sr.combinations({x}, {n})[{d.between(0, n - 1)}]")
    else:
        other = d.choice([d.like(x), d.pick(ragged=True)])
        d.step(f"sr.cartesian({x}, {other})[{d.between(0, 1)}]")


@_draw(2)
def grouping(d):
    x, count = d.pick(ragged=False, ranks=_NOT_SCALAR), d.choice([1, 2, 3, 5, 40])
    ids = d.like(x, lambda form: form[:1], d.integer_dtype(), bounds=lambda _: (0, count))
    by = f"sr.group_by({ids}, {count})" if d.chance(0.6) else f"sr.group_by({ids})"
    groups = d.step(f"{by}.group({x})", "group")
    if d.chance(0.3):
        d.step(f"{by}.keys")
    if d.chance(0.5):
        name = d.choice(["cumulative_sum", "softmax", "flip"])
        changed = d.step(f"sr.{name}({groups}, axis=1)", accumulates=True)
        d.step(f"{by}.ungroup({changed})", "ungroup")


@_draw(1)
def bincount(d):
    x, count = d.pick(ragged=False, ranks=_NOT_SCALAR), d.choice([1, 2, 3, 5, 40])
    ids = d.like(x, lambda form: form[:1], d.integer_dtype(), bounds=lambda _: (0, count))
    weights = f", weights={x}" if d.chance(0.7) else ""
    d.step(f"sr.bincount({ids}, {count}{weights})", accumulates=True)


def _joining(d, x, axis):
    """A new input to join to `x` along the axis."""
    size, axis = d.between(0, 3), axis % x.ndim
    if not x.is_ragged or (axis > 1 and d.chance(0.6)):
        return d.like(x, lambda form: _with(form, axis, size))
    if axis == 0:
        return d.like(x, lambda form: (size, [2, 0, 33][:size], *form[2:]))
    if axis == 1 and d.chance(0.5):
        return d.like(x, lambda form: _with(form, 1, form[1][::-1] // 2))
    for_all = d.chance(0.3)
    return d.like(x, lambda f: _with((1 if for_all else f[0], 1, *f[2:]), axis, size))


@_draw(5)
def join(d):
    x = d.pick(ranks=_NOT_SCALAR)
    axis, name = d.between(-x.ndim, x.ndim - 1), d.choice(["concat"] * 3 + ["stack", "diff"])
    if name == "diff":
        ends = [f", {end}={_joining(d, x, axis)}" for end in ("prepend", "append") if d.chance(0.3)]
        d.step(f"sr.diff({x}, axis={axis}{''.join(ends)})")
        return
    parts = [x]
    for _ in range(d.between(0, 2) or 1):
        if d.chance(0.4):
            parts.append(d.pick(ranks=[x.ndim]) if x.ndim < 5 else x)
        else:
            parts.append(d.like(x) if name == "stack" else _joining(d, x, axis))
    d.rng.shuffle(parts)
    axis = None if name == "concat" and d.chance(0.1) else axis
    d.step(f"sr.{name}([{', '.join(parts)}], axis={axis})")


@_draw(5)
def rearrange(d):
    x = d.pick()
    fixed = 2 * x.is_ragged
    order = (*range(fixed), *d.rng.sample(range(fixed, x.ndim), x.ndim - fixed))
    axis, other = (d.between(fixed, max(x.ndim - 1, fixed)) for _ in range(2))
    choices = [
        f"sr.permute_dims({x}, {order})",
        f"sr.moveaxis({x}, {axis}, {other})",
        f"sr.matrix_transpose({x})",
        f"sr.expand_dims({x}, axis={d.between(fixed, x.ndim)})",
        f"sr.squeeze({x}, axis={x.shape.index(1) if 1 in x.shape else 0})",
        f"sr.repeat({x}, {d.between(0, 3)}, axis={d.choice([axis, axis, None])})",
    ]
    if not x.is_ragged:
        shape = d.choice([(-1,), (-1, 1), (1, -1), (-1, 2), (3, -1), (-1, 1, 3)])
        choices += [f"sr.reshape({x}, {shape})", f"{x}.reshape({shape})", f"{x}.mT"]
        choices += [f"sr.tile({x}, {tuple(d.between(1, 2) for _ in range(d.between(1, 3)))})"]
    require(x.ndim < 6)
    d.step(d.choice(choices))


@_draw(2.5)
def spread(d):
    x, which = d.pick(ragged=False), d.between(0, 1)
    kind = d.between(0, 4)
    if kind == 0:  # These two read sizes, which a trace has only for its inputs.
        x = d.like(x)
        d.step(f"sr.broadcast_to({_stretching(d, x)}, (2, *{x}.shape))")
    elif kind == 1:
        x = d.fresh(ranks=_NOT_SCALAR)
        axis = d.between(0, x.ndim - 1)
        require((x.shape[axis] or 0) < 40)
        d.step(f"sr.unstack({x}, axis={axis})[{-which}]")
    elif kind == 2:
        d.step(f"sr.broadcast_arrays({x}, {_stretching(d, x)})[{which}]")
    elif kind == 3:
        x, indexing = d.pick(False, [1]), d.choice(["xy", "ij"])
        other = d.input(lambda sizes, _: (sizes.other,), x.dtype)
        d.step(f"sr.meshgrid({x}, {other}, indexing='{indexing}')[{which}]")
    else:
        axis = d.between(0, x.ndim - 1)
        counts = d.like(x, lambda f: (f[axis],), d.integer_dtype(), bounds=lambda _: (0, 3))
        d.step(f"sr.repeat({x}, {counts}, axis={axis})")


@_draw(4)
def search(d):
    name = d.choice(["searchsorted", "isin", "count_nonzero", "nonzero", "unique", "unique"])
    x = d.pick(ragged=False if name in ("nonzero", "unique") else None)
    if name == "searchsorted":
        vector, options = d.pick(False, [1]), f"side={d.choice(_SIDES)}"
        if d.chance(0.3):
            options += f", sorter={d.step(f'sr.argsort({vector})')}"
        else:
            vector = d.step(f"sr.sort({vector})")
        require(vector.dtype == x.dtype or vector.is_float == x.is_float)
        d.step(f"sr.searchsorted({vector}, {x}, {options})")
    elif name == "isin":
        members = d.pick() if d.chance(0.8) else d.number(x.dtype)
        if getattr(members, "is_ragged", False):  # Its segments must be those of x at any size.
            members = d.step(f"{x}[:, ::2]" if x.is_ragged else f"{members}.values")
        d.step(f"sr.isin({x}, {members}{d.options(invert=(0.3, True))})")
    elif name == "count_nonzero":
        d.step(f"sr.count_nonzero({x}, axis={_axes(d, x)}{d.options(keepdims=(0.5, True))})")
    elif name == "nonzero":
        d.step(f"sr.nonzero({x})[{d.between(0, x.ndim - 1)}]")
    else:
        name, count = d.choice([("values", 0), ("counts", 2), ("inverse", 2), ("all", 4)])
        d.step(f"sr.unique_{name}({x})" + (f"[{d.between(0, count - 1)}]" if count else ""))


@_draw(2)
def rank(d):
    x = d.pick(ranks=_NOT_SCALAR)
    ties, options = (
        d.choice(["average", "min", "dense", "ordinal"]),
        d.options(descending=(0.5, True)),
    )
    d.step(f"sr.rank({x}, axis={_axis(d, x)}, ties={ties!r}{options})")


@_draw(2)
def search_segments(d):
    x, name = d.pick(True, [2]), d.choice(["searchsorted", "unique_values", "unique_counts"])
    if name == "searchsorted":
        keys = d.like(x, d.choice([tuple, lambda form: (form[0], 3)]), x.dtype)
        d.step(f"sr.searchsorted({d.step(f'sr.sort({x})')}, {keys}, side={d.choice(_SIDES)})")
    else:
        d.step(f"sr.{name}({x}, axis=1)" + (f"[{d.between(0, 1)}]" * (name == "unique_counts")))


@_draw(3)
def pad(d):
    x = d.pick(ragged=True)
    options = d.options(max_length=(0.4, d.choice([0, 1, 3, 4, 33])), side=(0.5, d.choice(_SIDES)))
    if d.chance(0.5):
        d.step(f"{x}.to_padded({d.number(x.dtype)}{options})", "to_padded")
        return
    options += d.options(fill=(0.5, d.number(x.dtype))) or d.options(pad_minf=(0.4, True))
    masks = d.chance(0.4)
    options += f", return_presence_mask=True)[{d.between(0, 1)}]" if masks else ")"
    d.step(f"sr.pack_segments({x}.values, {x}.segments{options}")


@_draw(3)
def unpad(d):
    x, side = d.pick(ragged=False, ranks=_MATRICES), d.options(side=(0.5, d.choice(_SIDES)))
    if d.chance(0.4):
        mask = d.like(x, lambda form: form[:2], d.choice(["bool", "bool", "uint8", "int64"]))
        rows = d.step(f"sr.Ragged.from_padded({x}, mask={mask})")
        if d.chance(0.5):
            d.step(f"{rows}.to_padded({d.number(x.dtype)}, mask={mask})", "to_padded")
        return
    cuts = d.chance(0.25)

    def bounds(values):
        return 0, values[x].shape[1] + 1 + 2 * cuts

    lengths = d.like(x, lambda form: form[:1], d.integer_dtype(), bounds=bounds)
    if cuts:
        d.step(f"sr.unpack_segments({x}, {lengths}, max_length={x.shape[1]}{side})")
    else:
        d.step(f"sr.{d.choice(['unpack_segments', 'Ragged.from_padded'])}({x}, {lengths}{side})")


@_draw(4)
def segments(d):
    x = d.pick(ragged=True)
    if d.chance(0.6):
        choices = [f"sr.positions({x})", f"sr.segment_ids({x})", f"{x}.values", f"{x}.offsets"]
        d.step(d.choice(choices))
        return
    values = d.step(f"{x}.values * 2") if d.chance(0.6) else d.pick(False, _NOT_SCALAR)
    choices = [
        f"{x}.with_values({values})",
        f"sr.Ragged.from_lengths({values}, {x}.segments)",
        f"sr.Ragged.from_offsets({values}, {x}.offsets)",
    ]
    d.step(d.choice(choices))


@_draw(5)
def matmul(d):
    x, columns = d.pick(ranks=_NOT_SCALAR), d.choice([1, 2, 3, 5, 8, 17, 40])
    require(x.shape[-1] is not None)
    forms = [lambda f: (f[-1],), lambda f: (f[-1], columns), lambda f: (f[-1], columns)]
    if not x.is_ragged:
        forms += [lambda f: (*f[:-2], f[-1], columns), lambda f: (2, *[1] * len(f[2:]), f[-1], 3)]
    elif x.ndim == 3:
        forms += [lambda f: (f[0], f[-1], columns)] * 2
    other = d.pick(False, [1, 2]) if d.chance(0.2) else d.like(x, d.choice(forms))
    d.step(d.choice([f"{x} @ {other}", f"sr.matmul({x}, {other})"]), "matmul", accumulates=True)


@_draw(4)
def contraction(d):
    name, size = d.choice(["segment_outer", "vecdot", "tensordot"]), d.choice([1, 2, 5, 17])
    if name == "segment_outer":
        x = d.pick(True, [3])
        rest = d.pick(True, [3]) if d.chance(0.4) else d.like(x, lambda f: _with(f, 2, size))
    elif name == "vecdot":
        x = d.pick(ranks=_NOT_SCALAR)
        rest = f"{d.pick() if d.chance(0.4) else d.like(x)}, axis={_axis(d, x) % x.ndim - x.ndim}"
    else:
        x = d.pick(ragged=False)
        count = d.between(0, min(x.ndim, 2))
        rest = f"{d.like(x, lambda form: (*form[len(form) - count :], size))}, axes={count}"
    d.step(f"sr.{name}({x}, {rest})", accumulates=True)


@_draw(3)
def attention(d):
    q, width = d.pick(ranks=[3, 4]), d.choice([1, 3, 8])
    k = d.choice([q, d.like(q), d.pick(ranks=[q.ndim])])
    v = k if d.chance(0.4) else d.like(k, lambda form: _with(form, -1, width))
    window = d.choice([0, 2, None]), d.choice([0, 1, None])
    options = d.options(
        causal=(0.3, True), window=(0.3, window), scale=(0.3, d.choice([0.25, -1.0]))
    )
    d.step(f"sr.attention({q}, {k}, {v}{options})", accumulates=True)


@_draw(2)
def nearest(d):
    a = d.pick(ranks=[3])
    b = d.choice([a, d.like(a), d.pick(ranks=[3])])
    k, options = d.choice([1, 2, 3, 40]), d.options(metric=(0.5, "'dot'"))
    d.step(f"sr.nearest({a}, {b}, {k}{options})[0]", accumulates=True)


@_draw(2)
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


@_draw(3)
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
