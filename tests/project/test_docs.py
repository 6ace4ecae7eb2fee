"""Runs the Python blocks of each page, in order and in one namespace, and follows its links.

A line that ends in `# -> value` must give that value; one in `# raises Name` must raise that.
"""

import ast
import re

import pytest
from support import ROOT

PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def statements(text):
    """Each statement of the page's blocks, numbered by its line on the page."""
    for block in BLOCK.finditer(text):
        yield from ast.parse("\n" * text.count("\n", 0, block.start(1)) + block[1]).body


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_do_what_they_say(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "example"}
    for package in re.findall(r"^import (polars|pyarrow|torch|transformers)\b", text, re.MULTILINE):
        pytest.importorskip(package)
    for statement in statements(text):
        last_line = text.split("\n")[statement.end_lineno - 1]
        code = compile(ast.Module([statement], []), str(page), "exec")
        if claim := re.search(r"# -> (.*)", last_line):
            value = eval(compile(ast.Expression(statement.value), str(page), "eval"), namespace)
            assert repr(value) == claim[1], last_line
        elif claim := re.search(r"# raises ([\w.]+)", last_line):
            with pytest.raises(eval(claim[1], namespace)):
                exec(code, namespace)
        else:
            exec(code, namespace)


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    pages = [page.name for page in ROOT.glob("docs/*.md")]
    assert [name for name in pages if f"(docs/{name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
