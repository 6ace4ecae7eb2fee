"""Docstrings, their examples, and the reference that is made from them."""

import doctest
import inspect
import re

import numpy as np
import pytest

import serrate as sr
from tools import reference

NAMES = sorted({*reference.public_names(sr), *reference.OPTIONAL})
ENTRIES = [entry for name in NAMES for entry in reference.entries(name)]
CLASSES = [value for name in NAMES if inspect.isclass(value := getattr(sr, name, None))]


def test_every_public_name_has_a_docstring():
    # A dataclass without one is given its signature, which is no sentence.
    assert [entry.name for entry in ENTRIES if not entry.doc.split("\n\n")[0].endswith(".")] == []


def test_a_class_describes_each_of_its_fields():
    fields = [(owner, name) for owner in CLASSES for name in reference.fields_of(owner)]
    assert (sr.Stats, "launches") in fields
    assert [(owner, name) for owner, name in fields if f"`{name}`" not in owner.__doc__] == []


@pytest.mark.parametrize(
    "entry", [entry for entry in ENTRIES if ">>>" in entry.doc], ids=lambda entry: entry.name
)
def test_examples_do_what_they_say(entry):
    if "import torch" in entry.doc:
        pytest.importorskip("torch")
    namespace = {"sr": sr, "np": np, "__name__": "example"}
    examples = doctest.DocTestParser().get_doctest(entry.doc, namespace, entry.name, None, 0)
    assert doctest.DocTestRunner(verbose=False).run(examples).failed == 0


def test_every_function_has_a_signature():
    members = [vars(sr), *(dict(inspect.getmembers(each)) for each in (sr.Tensor, sr.Ragged))]
    for name, member in (item for each in members for item in each.items()):
        if inspect.isroutine(member) and not name.startswith("_"):
            assert isinstance(inspect.signature(member), inspect.Signature), name


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (sr.add, "(x1, x2, /)"),
        (sr.ceiling, "(x, /)"),
        (sr.get_num_threads, "()"),
        (sr.shift, "(x, /, n, axis=None, *, fill=0)"),
        (sr.matmul, "(x1, x2, /, *, precision='full')"),
        (sr.meshgrid, "(*args, indexing='xy')"),
        (sr.Ragged.from_lengths, "(values, lengths)"),
        (sr.ones(1).to_device, "(device, /, *, stream=None)"),
        (sr.ones(1).reshape, "(shape, *, copy=None)"),
        (sr.ones(1).tolist, "()"),
    ],
)
def test_compiled_functions_show_their_parameters(function, expected):
    assert str(inspect.signature(function)) == expected
    assert "--" not in function.__doc__


def test_the_reference_has_every_name_once():
    headings = re.findall(r"^##+ `(.*)`", "".join(reference.pages().values()), re.MULTILINE)
    members = {f"steps.{name}" for name in sr.steps.__all__} | {"Backend.gemm", "torch.function"}
    members |= {f"Ragged.{name}" for name in dir(sr.Ragged) if not name.startswith("_")}
    assert {*NAMES, *members} <= set(headings)
    assert len(headings) == len(set(headings))


def test_a_new_elementwise_op_needs_no_listing_but_another_function_does(monkeypatch, tmp_path):
    def cbrt(x, /):
        """The cube root."""

    monkeypatch.setattr(sr, "cbrt", cbrt, raising=False)
    with pytest.raises(LookupError, match="Add cbrt to TOPICS"):
        reference.pages()

    table = tmp_path / "elementwise.def"
    table.write_text(reference.ELEMENTWISE_TABLE.read_text("utf-8") + "SERRATE_OP(cbrt, 1)\n")
    monkeypatch.setattr(reference, "ELEMENTWISE_TABLE", table)
    page = reference.pages()["reference/elementwise-functions.md"]
    assert "cbrt(x, /)\n```\n\nThe cube root." in page


def test_arithmetic_in_a_docstring_is_not_markup():
    assert reference.markdown("x**2 * `a * b`.\n\n>>> 2 * 3\n6") == (
        "x\\*\\*2 \\* `a * b`.\n\n```pycon\n>>> 2 * 3\n6\n```"
    )
