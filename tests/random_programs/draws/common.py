"""The register of draws, and the arguments that ops of many kinds take."""

WEIGHTS = {}
ARITHMETIC = ["add", "subtract", "multiply", "divide", "maximum"]
NOT_SCALAR, MATRICES = range(1, 9), range(2, 9)
SIDES = ["'left'", "'right'"]


def draw(weight):
    """Registers a draw, which is then chosen in proportion to its weight."""
    return lambda function: WEIGHTS.setdefault(function, weight)


def with_size(form, axis, size):
    axis %= len(form)
    return (*form[:axis], size, *form[axis + 1 :])


def some_axis(d, x):
    """Most often the ragged one."""
    axis = 1 if x.is_ragged and d.chance(0.6) else d.between(int(x.is_ragged), x.ndim - 1)
    return axis - x.ndim if d.chance(0.3) else axis


def some_axes(d, x):
    if x.ndim and d.chance(0.7):
        return some_axis(d, x)
    return None if d.chance(0.3) else tuple(axis for axis in range(x.ndim) if d.chance(0.55))


def stretching(d, x, dtype=None, **options):
    """A new input that broadcasts to `x`."""
    ones = [d.chance(0.3) for _ in range(x.ndim)]
    first = d.between(0, x.ndim) if d.chance(0.3) else 0
    if x.is_ragged and (ones[0] or first):
        ones[1] = True

    def change(form):
        return tuple(1 if one else size for one, size in zip(ones, form, strict=True))[first:]

    return d.like(x, change, dtype, **options)


def some_mask(d, x):
    if d.chance(0.4):
        return d.step(f"{x if d.chance(0.7) else d.pick()} > 0.25", "greater")
    if x.is_ragged and d.chance(0.3):
        return d.like(x, lambda form: form[:2], "bool")
    return stretching(d, x, "bool")
