"""Seeded valid, mutated and junk input for the shape notation and for pipeline steps.

A model of each says what must happen. Every refusal is a ValueError or TypeError with its owner's
name in front.
"""

import contextlib
import pickle
import random
import re
import sys

import numpy as np
import pytest

import serrate as sr

COUNTS = pytest.mark.parametrize("count", [600, pytest.param(100_000, marks=pytest.mark.huge)])


class Refused(Exception):
    """What a model raises where serrate must refuse."""


def require(condition):
    if not condition:
        raise Refused


def refusal(owner):
    return pytest.raises((ValueError, TypeError), match=f"^{owner}")


def run_seeds(check, count):
    """Each outcome must be common, or the cases would test little."""
    outcomes = []
    for seed in range(count):
        try:
            outcomes.append(check(random.Random(seed)))
        except (Exception, pytest.fail.Exception) as error:
            error.add_note(f"with seed {seed}")
            raise
    for outcome in ("malformed", "does not fit", "works"):
        assert outcomes.count(outcome) > count / 20, outcome


# The shape notation.

JUNK = [*"[]~*,->  \t\n0123ijnAB_.()-é²٣\0\ud800", "->", "[]", "9" * 19, "9" * 5000, "i " * 40]
FIELDS = [0, 1, 2, 2, 3, 3, np.int64(2), -1, 2**70, 2.0, True, None, "i", (2, 3), sr.ones(2)]
TERM = r"\s*(\w+)\s*\[([\w\s~*]*)\]\s*,?"


def draw_notation(rng):
    def term(symbols):
        start = rng.choice([[], [], [], ["~"], ["~"], ["b", "*"], ["~", "*"], ["~", "b", "*"]])
        axes = [*start, *rng.choices(symbols, k=rng.randint(0, 3))]
        return f"{rng.choice('ABC')}{rng.choice(['', '', ' '])}[{' '.join(axes)}]"

    inputs = [term("iijjk2é") for _ in range(rng.choice([0, 1, 1, 2, 2, 3]))]
    used = [each for each in "ijké" if each in "".join(inputs)]
    outputs = [term([*used, *used, "n", "3"]) for _ in range(rng.choice([1, 1, 2]))]
    outputs[0] = rng.choice([outputs[0], *inputs])
    gap = rng.choice([" ", ", ", "", "\n"])
    text = gap.join(inputs) + rng.choice([" -> ", "->"]) + gap.join(outputs)
    if rng.random() < 0.05:
        return "".join(rng.choices(JUNK, k=rng.randint(0, 12)))
    for _ in range(rng.choice([0, 0, 0, 1, 1, 3])):
        start = rng.randint(0, len(text))
        end = start + rng.choice([0, 0, 1, 1, 4])
        middle = rng.choice(["", text[start:end] * 2, *rng.sample(JUNK, 2)])
        text = text[:start] + middle + text[end:]
    return text


def model_terms(text):
    require(re.fullmatch(rf"(?:{TERM})*\s*", text))
    terms = [(name, re.findall(r"\w+|[~*]", axes)) for name, axes in re.findall(TERM, text)]
    for name, axes in terms:
        require(name.isidentifier() and "~" not in axes[1:])
        named = [each for each in axes if each != "~"]
        require(len(named) <= 32 and named.count("*") <= 1)
        require("*" not in axes or (axes.index("*") > 0 and named.index("*") <= 1))
        for each in axes:
            is_size = each.isdecimal() and len(each) <= 18
            require(each in "~*" or each.isidentifier() or is_size)
    return terms


def model_notation(text):
    require(text.count("->") == 1)
    inputs, outputs = map(model_terms, text.split("->"))
    known = {"n", *(each for _, axes in inputs for each in axes)}
    require(outputs and all(a in known or a.isdecimal() for _, axes in outputs for a in axes))
    return inputs, outputs


def is_shape(shape):
    sizes = [size for axis, size in enumerate(shape) if axis != 1 or size is not None]
    return len(shape) <= 32 and None not in sizes


def model_results(inputs, outputs, arrays, n):
    require(len(arrays) == len(inputs))
    bound = {}
    for (_, axes), x in zip(inputs, arrays, strict=True):
        shape = list(x.shape)
        for symbol in reversed(axes):
            require(shape or symbol == "~")
            sizes, shape = (shape, []) if symbol == "~" else (shape[-1:], shape[:-1])
            require(symbol == "~" or (symbol == "*") == (sizes == [None]))
            known = [int(symbol)] if symbol.isdecimal() else bound.setdefault(symbol, sizes)
            require(sizes == known)
        require(not shape)
    if isinstance(n, int | np.integer) and not isinstance(n, bool) and 0 <= n < 2**63:
        bound.setdefault("n", [int(n)])
    results = []
    for name, axes in outputs:
        require(all(each in bound or each.isdecimal() for each in axes))
        shape = [size for each in axes for size in bound.get(each) or [each] * each.isdecimal()]
        shape = [int(size) if isinstance(size, str) else size for size in shape]
        require(is_shape(shape))
        alike = [x for (each, _), x in zip(inputs, arrays, strict=True) if each == name]
        results.append((tuple(shape), (alike or arrays or [sr.ones(())])[0].dtype))
    return results


def zeros(shape, dtype):
    if None in shape:
        return sr.Ragged.from_lengths(sr.zeros((shape[0], *shape[2:]), dtype=dtype), [1] * shape[0])
    return sr.zeros(shape, dtype=dtype)


def is_small(shape):
    return np.prod([size or 1 for size in shape], dtype=float) < 1e4


def draw_arrays(rng, inputs):
    """Most often they fit."""
    sizes, arrays = {"~": rng.choice([[], [], [2], [3, 1], [2, None]]), "*": [None]}, []
    for _, axes in inputs:
        for each in axes:
            sizes.setdefault(each, [int(each) if each.isdecimal() else rng.randint(0, 3)])
        shape = [size for each in axes for size in sizes[each]]
        if rng.random() < 0.1:
            position = rng.randint(0, len(shape))
            shape[position : position + rng.randint(0, 1)] = rng.choice([[], [4], [None]])
        shape = shape if is_shape(shape) and is_small(shape) else [2]
        arrays.append(zeros(shape, rng.choice([sr.float32, sr.float64, sr.int8])))
    return arrays[1:] if rng.random() < 0.02 else arrays


def module_class(text, impl=lambda self: None):
    namespace = {"impl": impl, "__annotations__": {"n": int}}
    return type("Fuzzed", (sr.Module,), namespace, where=text)


def check_notation(rng):
    text, n, results = draw_notation(rng), rng.choice(FIELDS), []
    try:
        inputs, outputs = model_notation(text)
    except Refused:
        with refusal("Fuzzed: where= is malformed"):
            module_class(text)
        return "malformed"

    def impl(self, *arrays):
        made = tuple(zeros(*each) for each in results)
        return made if len(made) > 1 else made[0]

    module, arrays = module_class(text, impl)(n), draw_arrays(rng, inputs)
    call = rng.choice([module, sr.fuse(module), lambda *xs: sr.trace(module, *xs).lower()])
    try:
        results += model_results(inputs, outputs, arrays, n)
    except Refused:
        with refusal("Fuzzed: "):
            call(*arrays)
        return "does not fit"
    if not all(is_small(shape) for shape, _ in results):
        return "too large"
    call(*arrays)  # It raises unless what is declared is what impl gives.
    return "works"


@COUNTS
def test_the_notation_follows_its_model(count):
    run_seeds(check_notation, count)


def lines_run_by(function):
    count, before = 0, sys.gettrace()

    def on_event(*_):
        nonlocal count
        count += 1
        return on_event

    sys.settrace(on_event)
    try:
        with contextlib.suppress(ValueError):
            function()
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("form", ["A[{}] -> A[]", "A[i] -> A[{}]", "{} -> A[]", "A[] -> {}"])
@pytest.mark.parametrize("piece", ["i ", "A[i] ", "[", "7"])
def test_the_notation_takes_work_in_proportion_to_its_length(form, piece):
    few, many = (lines_run_by(lambda n=n: module_class(form.format(piece * n))) for n in (100, 400))
    assert many < 5 * few


# Pipeline steps.

NAMES = ["x", "y", "m", "self", "a b", ""]
NOT_NAMES = [0, 1.5, b"x", {"x"}, {"x": 1}, ("x", 0), [["x"]], (None,), sr.ones(1), np.ones(2)]


def mix(*values):
    """Tells its arguments and their order apart. It takes ints and tensors alike."""
    flat = [each for x in values for each in (x if isinstance(x, tuple) else [x])]
    return sum((2 * position + 3) * x for position, x in enumerate(flat)) % 1009


def fork(*values):
    return mix(*values) + 1, mix(*values) + 2


def draw_names(rng, known, counts):
    if rng.random() < 0.02:
        return rng.choice([*NOT_NAMES, mix])
    names = rng.choices(known if known and rng.random() < 0.95 else NAMES, k=rng.choice(counts))
    return names[0] if len(names) == 1 and rng.random() < 0.7 else rng.choice([tuple, list])(names)


def listed(names):
    names = list(names) if isinstance(names, tuple | list) else [names]
    require(all(isinstance(name, str) for name in names))
    return names


def draw_pipeline(rng):
    options, steps, known = {}, [], []

    def define(names):
        with contextlib.suppress(Refused):
            known.extend(listed(names))
        return names

    if rng.random() < 0.4:
        options["inputs"] = define(draw_names(rng, [], [0, 1, 1, 2, 3]))
    for index in range(rng.choice([0, *[1, 2, 3, 4, 6] * 6])):
        op = rng.choice([mix, mix, fork])
        step = [op]
        if (known or index == 0) and rng.random() < 0.5:
            step.insert(0, draw_names(rng, known, [0, 1, 1, 1, 2, 3]))
            define(step[0] if index == 0 and not options else ())
        if rng.random() < 0.5:
            step.append(define(draw_names(rng, [], [1] * 9 + [0, 2] + [2] * 20 * (op is fork))))
        if rng.random() < 0.06:
            position = rng.randint(0, len(step))
            junk = rng.choice([[], [None], ["x"], [mix], [rng.choice(NOT_NAMES)]])
            step[position : position + rng.randint(0, 1)] = junk
        is_bare = len(step) == 1 and rng.random() < 0.7
        steps.append(step[0] if is_bare else rng.choice([tuple, tuple, list])(step))
    if rng.random() < 0.3:
        options["outputs"] = draw_names(rng, known, [0, 1, 1, 2, 3])
    return steps, options


def model_step(step):
    match step if isinstance(step, tuple | list) else [step]:
        case [op] if callable(op):
            inputs, name = None, None
        case [op, name] if callable(op):
            inputs = None
        case [inputs, op]:
            name = None
        case [inputs, op, name]:
            pass
        case _:
            raise Refused
    require(callable(op))
    parts = name if name is None or isinstance(name, str) else listed(name)
    return None if inputs is None else listed(inputs), op, parts


def model_pipeline(steps, inputs=None, outputs=None):
    require(steps)
    steps = [model_step(step) for step in steps]
    parameters = steps[0][0] and list(dict.fromkeys(steps[0][0]))
    parameters = parameters if inputs is None else listed(inputs)
    known = set(parameters or [])
    require(len(known) == len(parameters or []))
    for names, _, defined in steps:
        require(known >= set(names or []))
        known.update([] if defined is None else listed(defined))
    outputs = None if outputs is None else listed(outputs)
    require(known >= set(outputs or []))
    return steps, parameters, outputs


def model_call(steps, parameters, outputs, arguments):
    require(parameters is None or len(arguments) == len(parameters))
    named, result = dict(zip(parameters or [], arguments, strict=False)), tuple(arguments)
    for names, op, defined in steps:
        previous = result if isinstance(result, tuple) else (result,)
        result = op(*(previous if names is None else [named[name] for name in names]))
        if isinstance(defined, list):
            result = result if isinstance(result, tuple) else (result,)
            require(len(result) == len(defined))
            named.update(zip(defined, result, strict=True))
        elif defined is not None:
            named[defined] = result
    return result if outputs is None else tuple(named[name] for name in outputs)


def as_ints(result):
    return tuple(map(as_ints, result)) if isinstance(result, tuple) else int(result)


def check_pipeline(rng):
    steps, options = draw_pipeline(rng)
    try:
        model = model_pipeline(steps, **options)
    except Refused:
        with refusal("pipeline"):
            sr.pipeline(*steps, **options)
        return "malformed"
    built, parameters = sr.pipeline(*steps, **options), model[1]
    built = pickle.loads(pickle.dumps(built)) if rng.random() < 0.2 else built
    count = len(parameters) if parameters is not None and rng.random() < 0.9 else rng.randint(0, 3)
    numbers = [rng.randrange(1000) for _ in range(count)]
    tensors, by_name = [sr.asarray(number) for number in numbers], {}
    if parameters and count == len(parameters):
        first = rng.randint(0, count)
        tensors, by_name = (
            tensors[:first],
            dict(zip(parameters[first:], tensors[first:], strict=True)),
        )
    try:
        expected = model_call(*model, numbers)
    except Refused:
        with refusal("pipeline"):
            built(*tensors, **by_name)
        return "does not fit"
    assert as_ints(built(*tensors, **by_name)) == expected
    if rng.random() < 0.2:
        built.explain(*tensors, **by_name)
    return "works"


@COUNTS
def test_pipelines_follow_their_model(count):
    run_seeds(check_pipeline, count)


def test_a_pipeline_compares_names_in_proportion_to_its_length():
    comparisons = []

    class Name(str):
        __hash__ = str.__hash__

        def __str__(self):
            return self

        def __eq__(self, other):
            comparisons.append(other)
            return super().__eq__(other)

    sr.pipeline(*((Name(i), mix, Name(i + 1)) for i in range(500)))
    assert 0 < len(comparisons) < 5 * 500
