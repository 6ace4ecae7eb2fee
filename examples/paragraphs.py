"""Reads a text file, however it was saved, as paragraphs of words."""

import itertools
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import charset_normalizer

ENOUGH_TO_RANK = 3
RULES = {
    "paragraph": "A paragraph starts after a blank line, or at a first-line indent.",
    "line": f"Lines are counted, as the layout shows fewer than {ENOUGH_TO_RANK} paragraphs.",
}

# Unicode, and the commonest code pages. Among all of them, a short text is often misread: cp1250
# alone would claim French.
_ENCODINGS = [
    *("ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "cp1251", "koi8_r", "cp866", "cp1253", "cp1255", "cp1256"),
    *("cp932", "euc_jp", "cp949", "big5", "gb18030"),
]
_DOCUMENTS = {
    b"%PDF": "a PDF",
    b"PK\x03\x04": "a Word, Office or zip file",
    b"{\\rtf": "an RTF file",
}
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")  # As in a saved terminal session.
_LIST_ITEM = re.compile(r" *([-*\u2022]|\d+[.)]) +")
# Chinese and Japanese have no spaces, so each Han or kana character counts as a word.
_UNSPACED = "\u3005\u3041-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
_WORD = re.compile(rf"[^\w\s]*[{_UNSPACED}][^\w\s]*|[^\s{_UNSPACED}]+")
_ADDED_SPACE = re.compile(rf"(?<=[{_UNSPACED}\u3001-\u301f\uff01-\uff65]) (?=[{_UNSPACED}])")


class TextError(Exception):
    """The file holds no text that can be used."""


def read_text(path: Path) -> tuple[str, str | None]:
    """The text, and a warning if its encoding had to be guessed."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise TextError(f"cannot read it: {error.strerror}") from error
    for signature, kind in _DOCUMENTS.items():
        if data.startswith(signature):
            raise TextError(f"it is {kind}; save it as plain text first")
    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise TextError(f"{_why_not_utf8(data)}, and it is not text in another known encoding")
    if match.bom or match.encoding in ("ascii", "utf_8"):
        return str(match), None
    return str(match), f"{_why_not_utf8(data)}, so all of it was read as {match.encoding}, a guess"


def _why_not_utf8(data: bytes) -> str:
    try:
        data.decode("utf-8")
    except UnicodeDecodeError as error:
        lines = data[: error.start + 1].replace(b"\r\r\n", b"\n").splitlines()
        column = len(lines[-1][:-1].decode("utf-8-sig")) + 1
        return f"byte 0x{data[error.start]:02X} at line {len(lines)}, column {column} is not UTF-8"
    return "it holds NUL bytes" if 0 in data else "it does not look like UTF-8 text"


def split_text(text: str) -> tuple[str, list[list[str]]]:
    """The unit that was counted, which is a key of RULES, and the words of each."""
    unit, pieces = "paragraph", split_paragraphs(text)
    if len(pieces) < ENOUGH_TO_RANK:
        lines = _words_of(_lines(text))
        if len(lines) > len(pieces):
            unit, pieces = "line", lines
    if not pieces:
        raise TextError("it holds no words")
    return unit, pieces


def split_paragraphs(text: str) -> list[list[str]]:
    """The words of each paragraph, by its layout alone."""
    paragraphs: list[list[str]] = []
    for is_blank, group in itertools.groupby(_lines(text), key=lambda line: not line.strip()):
        if is_blank:
            continue
        block = list(group)
        indents = [len(line) - len(line.lstrip()) for line in block]
        margin = min(indents)
        # Under a hanging indent, as in code or a list, the indented lines continue the one above.
        hangs = indents[0] == margin and 2 * indents.count(margin) <= len(block)
        item_indents = {item.end() for item in map(_LIST_ITEM.match, block) if item}
        paragraphs.append([])
        for line, indent in zip(block, indents, strict=True):
            if indent > margin and not hangs and indent not in item_indents:
                paragraphs.append([])
            paragraphs[-1].append(line)
    return _words_of(map(" ".join, paragraphs))


def _lines(text: str) -> list[str]:
    plain = _COLOUR_CODE.sub("", text).replace("\r\r\n", "\n")
    visible = "".join(c for c in plain if c.isprintable() or c.isspace())
    return unicodedata.normalize("NFC", visible).expandtabs().splitlines()


def _words_of(pieces: Iterable[str]) -> list[list[str]]:
    """Punctuation alone, such as a row of stars, does not count."""
    return [_WORD.findall(piece) for piece in pieces if any(map(str.isalnum, piece))]


def join_words(words: Iterable[str]) -> str:
    return _ADDED_SPACE.sub("", " ".join(words))


def spelling(word: str) -> str:
    """What two words share if they differ only in case and in the punctuation around them."""
    punctuation = "".join(c for c in word if unicodedata.category(c)[0] in "PS")
    bare = word.strip(punctuation) or word
    return bare.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
