"""The source tree against the architecture page."""

import re
from pathlib import Path

from support import ROOT

LAYOUT = (ROOT / "docs/architecture.md").read_text("utf-8").partition("## Layout")[2]
FOLDERS = re.findall(r"^\| `((?:csrc/|cuda|opencl)[\w/]*?)/` \|", LAYOUT, re.MULTILINE)
ENGINES = {"cpu", "cuda", "opencl"}


def includes():
    """(file, its folder, the folder of a header that it includes), by the folders' last names."""
    for folder in FOLDERS:
        for path in (ROOT / folder).rglob("*.[ch]pp"):
            for used in re.findall(r'^#include "(\w+)/', path.read_text("utf-8"), re.MULTILINE):
                yield path.relative_to(ROOT).as_posix(), Path(folder).name, used


def test_the_page_lists_every_folder_of_the_core():
    listed = {"/".join(folder.split("/")[:2]) for folder in FOLDERS}
    found = {f"csrc/{path.name}" for path in (ROOT / "csrc").iterdir() if path.is_dir()}
    assert listed == {*found, "cuda", "opencl"}


def test_each_folder_uses_only_those_above_it():
    order = [Path(folder).name for folder in FOLDERS]
    assert [path for path, own, used in includes() if order.index(used) > order.index(own)] == []


def test_the_rest_knows_an_engine_only_by_its_interface():
    users = {path for path, own, used in includes() if used in ENGINES and used != own}
    # The module tells CUDA how to find the NVRTC that pip installed.
    assert users == {"csrc/ops/engines.cpp", "csrc/bindings/module.cpp"}


def test_the_page_leads_from_each_op_to_files_that_exist():
    section = LAYOUT.partition("## From an op to its kernel")[2].partition("\n## ")[0]
    named = []
    for table in re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE):
        header, _, *rows = (line.split("|") for line in table.splitlines())
        for row in rows:
            for title, cell in zip(header, row, strict=True):
                for folder in re.findall(r"`(\S+/)`", title):
                    named += [ROOT / folder / name for name in re.findall(r"`(\S+)`", cell)]
    assert len(named) > 20
    assert [path for path in named if not path.exists()] == []
