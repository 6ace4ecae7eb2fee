"""The demo, and the text files it must cope with."""

import math
import re

import pytest
from support import run_python

import serrate as sr
from examples.paragraphs import TextError, read_text, spelling, split_paragraphs

TEXT = "Crème brûlée,\ntwice.\n\nIt costs €5\n"
PARAGRAPHS = [["Crème", "brûlée,", "twice."], ["It", "costs", "€5"]]


@pytest.fixture
def saved(tmp_path):
    def save(data):
        path = tmp_path / "my notes.txt"
        path.write_bytes(data)
        return path

    return save


def run_demo(*arguments, **settings):
    return run_python("-m", "examples.demo", *arguments, **settings)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"], ids=repr)
@pytest.mark.parametrize(
    ("encoding", "mark"),
    [
        ("windows-1252", ""),
        *((name, mark) for name in ("utf-8", "utf-16-le", "utf-16-be") for mark in ("", "\ufeff")),
        ("utf-32-le", "\ufeff"),
    ],
)
def test_encodings_and_line_ends(saved, encoding, mark, newline):
    text, _ = read_text(saved((mark + TEXT.replace("\n", newline)).encode(encoding)))
    assert split_paragraphs(text) == PARAGRAPHS


@pytest.mark.parametrize(
    "text",
    [
        "\n\n" + TEXT.replace("\n\n", "\n \t\n\n\n") + "\n\n\x1a",
        TEXT.replace("\n\n", "\n\n* * *\n\n"),
        TEXT.replace(" ", "\N{NO-BREAK SPACE}").rstrip(),
        TEXT.replace("è", "e\N{COMBINING GRAVE ACCENT}").replace("It", "\ufeffIt"),
        TEXT.replace("costs", "\x1b[1;32mcosts\x1b[0m\0"),
        "Crème brûlée, twice.\nIt costs €5",
    ],
    ids=[
        "blank lines",
        "a rule",
        "no-break spaces",
        "invisible marks",
        "control codes",
        "a paragraph a line",
    ],
)
def test_untidy_text(saved, text):
    assert split_paragraphs(read_text(saved(text.encode()))[0]) == PARAGRAPHS


def test_case_and_punctuation_do_not_make_a_new_word():
    words = ["Don't", '"don\N{RIGHT SINGLE QUOTATION MARK}t,"', "(DON'T)", "--"]
    assert [spelling(word) for word in words] == ["don't"] * 3 + ["--"]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "no words"),
        (b"\xef\xbb\xbf \r\n...\n", "no words"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (b"\xff\xfea\0b", "not text"),
        (b"%PDF-1.7 and more", "PDF"),
    ],
)
def test_files_without_text(saved, data, reason):
    with pytest.raises(TextError, match=reason):
        split_paragraphs(read_text(saved(data))[0])


def test_an_unusable_file_gets_one_line_that_names_it(saved, tmp_path):
    for path in (saved(b""), tmp_path / "missing.txt", tmp_path):
        done = run_demo(path)
        assert (done.returncode, done.stdout) == (1, "")
        assert re.fullmatch(rf"demo: {re.escape(str(path))}: .+\n", done.stderr)


def test_the_rarest_words_come_first_on_any_terminal(saved):
    done = run_demo(saved("a a a\n\na \u03a9\n\nb a b".encode()), PYTHONIOENCODING="ascii")
    assert done.returncode == 0, done.stderr
    assert re.findall(r"Paragraph (\d)", done.stdout) == ["2", "3", "1"]
    common, rare = math.log2(8 / 5), math.log2(8)
    assert f"mean {(common + rare) / 2:.2f} bits a word, spread {(rare - common) ** 2 / 2:.1f}" in (
        done.stdout
    )
    assert f"rarest word: ? (weight {1 / (1 + math.exp(common - rare)):.2f})" in done.stdout


def test_the_default_text_runs_on_every_device():
    done = run_demo()
    assert done.returncode == 0, done.stderr
    checked = re.findall(r"serrate on (\S+) .* same answer", done.stdout)
    assert checked == [str(device) for device in sr.devices()]
    assert done.stdout.count("rarest word") == 5
