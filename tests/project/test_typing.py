"""Devices as types: what mypy and pyright say of tests/typing/, and that the stubs are true."""

import inspect
import json
import re
import subprocess
import sys
import typing
from pathlib import Path
from typing import Literal

import pytest
from support import ROOT

import serrate as sr

HEADERS = ROOT / "csrc/include/serrate"
CASES = ROOT / "tests/typing"
FILES = sorted(path.name for path in CASES.glob("*.py"))


def output_of(checker, *arguments):
    """Run a checker on the installed package, as a user does."""
    pytest.importorskip(checker.partition(".")[0], reason="needs the type checkers")
    command = [sys.executable, "-m", checker, *arguments]
    done = subprocess.run(command, cwd=CASES, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr * (not done.stdout)


def mypy_errors(scratch):
    _, text = output_of("mypy", "--strict", "--config-file=", f"--cache-dir={scratch}", *FILES)
    assert re.search(r"checked \d+ source files", text), text
    for name, line, message in re.findall(r"^(\S+):(\d+): error: (.*)", text, re.MULTILINE):
        yield (name, int(line)), message


def pyright_errors(_scratch):
    _, text = output_of("pyright", "--outputjson", "--pythonpath", sys.executable, *FILES)
    assert text.startswith("{"), text
    for each in json.loads(text)["generalDiagnostics"]:
        yield (Path(each["file"]).name, each["range"]["start"]["line"] + 1), each["message"]


@pytest.mark.parametrize("errors", [mypy_errors, pyright_errors], ids=["mypy", "pyright"])
def test_exactly_the_marked_lines_are_errors(errors, tmp_path):
    marked = {
        (name, number): f"no error in: {line.strip()}"
        for name in FILES
        for number, line in enumerate((CASES / name).read_text("utf-8").split("\n"), 1)
        if "  # error" in line
    }
    found = dict(errors(tmp_path))
    wrong = [(*at, (marked | found)[at]) for at in sorted(marked.keys() ^ found.keys())]
    assert not wrong, "\n".join("{}:{}: {}".format(*each) for each in wrong)


def test_the_correct_code_runs_and_gives_the_classes_that_it_claims(monkeypatch):
    claims = []

    def check(value, claimed):
        claims.append(claimed)
        kind = typing.get_origin(claimed) or claimed
        assert isinstance(value, sr.Device if issubclass(kind, sr.Device) else kind)

    monkeypatch.setattr(typing, "assert_type", check)
    for name in ("cuda", "opencl", "best_device"):
        monkeypatch.setattr(sr, name, lambda i=0: sr.cpu())
    source, module = (CASES / "correct.py").read_text("utf-8"), {"__name__": __name__}
    exec(compile(source, CASES / "correct.py", "exec"), module)
    for function in filter(inspect.isfunction, module.values()):
        if function.__annotations__.get("return", True) is None:
            function()
    assert len(claims) == source.count("assert_type(")


def test_the_stubs_match_the_modules():
    modules = ("serrate._core", "serrate._arrow_abi", "serrate._lists")
    status, text = output_of("mypy.stubtest", "--concise", "--allowlist=allowlist.txt", *modules)
    assert status == 0, text


def test_every_cpp_op_on_arrays_takes_typed_ones():
    text = "".join(path.read_text("utf-8") for path in HEADERS.glob("*.hpp"))
    op = r"^(?:SERRATE_API|inline) [^(\n]*?(\w+)\(const (?:Array|Tensor|Ragged|Operand)&"
    untyped = set(re.findall(op, text, re.MULTILINE)) - {"operator"}
    typed = set(re.findall(r"^SERRATE_ON(?:_\d)?\((\w+)", text, re.MULTILINE))
    typed |= set(re.findall(r"^\S.* (\w+)\(const On<", text, re.MULTILINE)) - {"untyped"}
    assert untyped == typed, "on_ops.hpp needs a line for each op"


def test_the_package_is_marked_as_typed():
    assert (Path(sr.__file__).parent / "py.typed").is_file()


@pytest.mark.parametrize("kind", [sr.Tensor, sr.Ragged, sr.Pipeline])
@pytest.mark.parametrize("device_type", [sr.Cpu, sr.Cuda[Literal[0]], sr.OpenCL[Literal[7]]])
def test_annotations_evaluate(kind, device_type):
    def function(x: kind[device_type] | None): ...

    annotation, _ = typing.get_args(typing.get_type_hints(function)["x"])
    assert (typing.get_origin(annotation), typing.get_args(annotation)) == (kind, (device_type,))


def test_the_package_needs_no_typing_extensions():
    code = "import sys; sys.modules['typing_extensions'] = None; import serrate; serrate.ones(1)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
