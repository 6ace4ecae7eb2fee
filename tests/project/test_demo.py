"""The demo, and the text files it must cope with."""

import math
import re
import textwrap

import pytest
from support import run_python

import serrate as sr
from examples.paragraphs import (
    RULES,
    TextError,
    join_words,
    read_text,
    spelling,
    split_paragraphs,
    split_text,
)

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
        ("koi8_r", "Вчера вечером мы долго гуляли по городу. Затем начался сильный дождь."),
        ("cp866", "Вчера вечером мы долго гуляли по городу. Затем начался сильный дождь."),
        (
            "euc_jp",  # A sentence or two can be taken for Korean.
            "昨日の夜は友達と一緒に町を歩きました。それから強い雨が降り始めたので、家に帰りました。"
            "ところが、かぎをどこかでなくしてしまって、なかなか入ることができなかった。"
            "今日は朝から天気が良かったので、近所の公園まで散歩に行きました。"
            "池のそばのベンチに座って、コーヒーを飲みながら本を読みました。",
        ),
        ("gbk", "今天的天气很好。我们一起去公园散步。\n\n他说这本书是他读过的最有意思的一本。"),
    ],
)
def test_code_pages_are_read_and_reported_as_guesses(saved, encoding, text):
    read, warning = read_text(saved(text.encode(encoding)))
    guess = re.fullmatch(r"byte 0x.. at line 1, .* read as (\w+), a guess", warning)[1]
    assert read == text == text.encode(encoding).decode(guess)
    for certain in ("utf-8", "utf-8-sig", "utf-16"):
        assert read_text(saved(text.encode(certain))) == (text, None)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"], ids=repr)
@pytest.mark.parametrize("text", [TEXT, "Café au lait.\n\nNaïve résumé.\n\n", "Plain\n\n\n\n"])
def test_a_stray_byte_is_named_whether_or_not_the_file_is_refused(saved, text, newline):
    path = saved((text + "Où ").replace("\n", newline).encode() + b"\x92 and \xff")
    try:
        message = read_text(path)[1]
    except TextError as error:
        message = str(error)
    assert message.startswith("byte 0x92 at line 5, column 4 is not UTF-8, ")


def test_a_guess_is_reported_before_the_results_and_after(saved):
    script = "import sys; from examples.demo import main; sys.stderr = sys.stdout; main()"
    lines = run_python("-c", script, saved(TEXT.encode("cp1252"))).stdout.splitlines()
    assert "byte 0xE8 at line 1, column 3 is not UTF-8" in lines[0]
    assert lines[:2] == lines[-2:] and "3 lines of 1 to 3 words" in lines[2]


SIX = [
    f"Mr. No. {i} runs on. " + "It has words enough to wrap, “twice.” " * (i + 3) for i in range(6)
]


@pytest.mark.parametrize("width", [4, 20, 38, 60, 66, 72, 80, 120])
@pytest.mark.parametrize(
    ("between", "first", "rest"),
    [
        ("\n\n", "", ""),
        ("\n", "    ", ""),
        ("\n", "\t", "  "),
        ("\n\n", "  ", ""),
        ("\n\n", "  ", "  "),
        ("\n\n", "", "   "),
    ],
    ids=["spaced", "indented", "a tab and a margin", "both", "a margin", "hanging"],
)
def test_wrapping_does_not_change_the_paragraphs(width, between, first, rest):
    wrapper = textwrap.TextWrapper(width, first, rest, break_long_words=False)
    text = between.join(map(wrapper.fill, SIX))
    assert split_text(text) == ("paragraph", [each.split() for each in SIX])


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        (
            "A title\n\nNo stop\nA stop.\nThe end",
            "line",
            ["A title", "No stop", "A stop.", "The end"],
        ),
        ("  One.\n  Two.\n  Three.", "line", ["One.", "Two.", "Three."]),
        ("One.\n\nTwo.", "paragraph", ["One.", "Two."]),
        (
            "Not\nindented\n  Short.\n  Two\nlines",
            "paragraph",
            ["Not indented", "Short.", "Two lines"],
        ),
    ],
)
def test_lines_are_counted_where_paragraphs_are_too_few(text, unit, expected):
    assert split_text(text) == (unit, [each.split() for each in expected])


def test_a_wrapped_list_item_is_no_first_line_indent():
    text = "Buy:\n- eggs\n- bread and\n  butter\n10. tea or\n    coffee"
    assert split_paragraphs(text) == [text.split()]


def test_each_han_or_kana_character_is_a_word():
    [words] = split_paragraphs("「猫だ。」GPU 2 台 한국 말")
    assert words == ["「猫", "だ。」", "GPU", "2", "台", "한국", "말"]
    assert join_words(split_paragraphs("猫である。名前は a b")[0]) == "猫である。名前は a b"


@pytest.mark.parametrize(
    "text",
    [
        "\n\n" + TEXT.replace("\n\n", "\n \t\n\n\n") + "\n\n\x1a",
        TEXT.replace("\n\n", "\n\n* * *\n\n"),
        TEXT.replace(" ", "\N{NO-BREAK SPACE}").rstrip(),
        TEXT.replace("è", "e\N{COMBINING GRAVE ACCENT}").replace("It", "\ufeffIt"),
        TEXT.replace("costs", "\x1b[1;32mcosts\x1b[0m\0"),
    ],
    ids=[
        "blank lines",
        "a rule",
        "no-break spaces",
        "invisible marks",
        "control codes",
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
        split_text(read_text(saved(data))[0])


def test_an_unusable_file_gets_one_line_that_names_it(saved, tmp_path):
    for path in (saved(b""), tmp_path / "missing.txt", tmp_path):
        done = run_demo(path)
        assert (done.returncode, done.stdout) == (1, "")
        assert re.fullmatch(rf"demo: {re.escape(str(path))}: .+\n", done.stderr)


def test_the_rarest_words_come_first_on_any_terminal(saved):
    done = run_demo(saved("a a a\n\na \u03a9\n\nb a b".encode()), PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (0, "")
    assert f"3 paragraphs of 2 to 3 words, 8 in all\n{RULES['paragraph']}" in done.stdout
    assert re.findall(r"Paragraph (\d)", done.stdout) == ["2", "3", "1"]
    common, rare = math.log2(8 / 5), math.log2(8)
    assert f"mean {(common + rare) / 2:.2f} bits a word, spread {(rare - common) ** 2 / 2:.1f}" in (
        done.stdout
    )
    assert f"rarest word: ? (weight {1 / (1 + math.exp(common - rare)):.2f})" in done.stdout


def test_one_word(saved):
    done = run_demo(saved(b"Hi"))
    assert "1 paragraph of 1 word, 1 in all" in done.stdout
    ratios = re.findall(r"([\d.]+)x the (?:speed|time)", done.stdout)
    assert min(map(float, ratios)) >= 1


def test_the_default_text_runs_on_every_device():
    done = run_demo()
    assert done.returncode == 0, done.stderr
    checked = re.findall(r"serrate on (\S+) .* same answer", done.stdout)
    assert checked == [str(device) for device in sr.devices()]
    assert done.stdout.count("rarest word") == 5
