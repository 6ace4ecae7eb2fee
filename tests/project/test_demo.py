"""The demo, and the text files it must cope with."""

import math
import re
import textwrap

import pytest
from support import run_python

import serrate as sr
from examples.paragraphs import PARAGRAPH_RULE, TextError, read_text, spelling, split_paragraphs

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
    ("encoding", "text"),
    [
        ("cp1252", "Café au lait.\n\nNaïve résumé."),
        ("cp1252", "Die Größe der Bäume überrascht mich.\n\nSchöne Grüße aus München."),
        ("cp1252", "El niño comió mañana.\n\n¿Qué pasó?"),
        ("cp1252", "It\u2019s a “nice” day — isn\u2019t it?"),
        ("cp1251", "Вчера вечером мы долго гуляли по городу. Затем начался сильный дождь."),
        ("gbk", "今天的天气很好。我们一起去公园散步。\n\n他说这本书是他读过的最有意思的一本。"),
    ],
)
def test_code_pages_are_read_and_reported_as_guesses(saved, encoding, text):
    read, guess = read_text(saved(text.encode(encoding)))
    assert read == text == text.encode(encoding).decode(guess)
    for certain in ("utf-8", "utf-8-sig", "utf-16"):
        assert read_text(saved(text.encode(certain))) == (text, None)


@pytest.mark.parametrize("text", [TEXT, "Café au lait.\n\nNaïve résumé."])
def test_a_stray_byte_in_utf8_is_never_silent(saved, text):
    done = run_demo(saved(text.encode() + b"\xff x"))
    assert re.fullmatch(r"\s*demo: .*(stray bytes|damaged).*save it as UTF-8\.?\n", done.stderr)


SIX = [f"Paragraph {i} runs on. It has enough words to need wrapping, “twice.”" for i in range(6)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A title\n\n" + "\n".join(SIX), ["A title", *SIX]),
        ("\n".join(textwrap.fill(each, 30, initial_indent="    ") for each in SIX), SIX),
        ("\n\n".join(textwrap.fill(each, 30) for each in SIX), SIX),
    ],
    ids=["a title and one-line paragraphs", "indented and wrapped", "spaced and wrapped"],
)
def test_layouts(text, expected):
    assert split_paragraphs(text) == [paragraph.split() for paragraph in expected]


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
    assert (done.returncode, done.stderr) == (0, "")
    assert f"3 paragraphs of 2 to 3 words, 8 in all\n{PARAGRAPH_RULE}" in done.stdout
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
