"""Reads a text file, however it was saved, as paragraphs of words."""

import codecs
import itertools
import re
import unicodedata
from pathlib import Path

# UTF-32's little-endian mark starts with UTF-16's, so it goes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_DOCUMENTS = {
    b"%PDF": "a PDF",
    b"PK\x03\x04": "a Word, Office or zip file",
    b"{\\rtf": "an RTF file",
}
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")  # As in a saved terminal session.


class TextError(Exception):
    """The file holds no text that can be used."""


def read_text(path: Path) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise TextError(f"cannot read it: {error.strerror}") from error
    for signature, kind in _DOCUMENTS.items():
        if data.startswith(signature):
            raise TextError(f"it is {kind}; save it as plain text first")
    for encoding in _likely_encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if not _has_many_zeros(text.encode()):
            return text, encoding.removesuffix("-sig")
    raise TextError("it is not text in UTF-8, UTF-16, UTF-32 or Windows-1252; save it as UTF-8")


def _likely_encodings(data: bytes) -> list[str]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return [encoding]
    if _has_many_zeros(data):  # In UTF-16, a space or a Latin letter has one zero byte.
        return ["utf-16-le" if data[1::2].count(0) > data[::2].count(0) else "utf-16-be"]
    # Almost any bytes pass for Windows-1252, so one zero is enough to doubt it.
    return ["utf-8"] if 0 in data else ["utf-8", "windows-1252"]


def _has_many_zeros(data: bytes) -> bool:
    return data.count(0) > len(data) / 30


def split_paragraphs(text: str) -> list[list[str]]:
    """Blank lines divide paragraphs. If there are none between the words, every line is one."""
    lines = [_words(line) for line in text.replace("\r\r\n", "\n").splitlines()]
    blocks = [list(block) for filled, block in itertools.groupby(lines, bool) if filled]
    joined = [list(itertools.chain.from_iterable(block)) for block in blocks]
    # Punctuation alone, such as a row of stars, is not a paragraph.
    paragraphs = [
        words
        for words in (blocks[0] if len(blocks) == 1 else joined)
        if any(character.isalnum() for word in words for character in word)
    ]
    if not paragraphs:
        raise TextError("it holds no words")
    return paragraphs


def _words(line: str) -> list[str]:
    visible = "".join(c for c in _COLOUR_CODE.sub("", line) if c.isprintable() or c.isspace())
    return unicodedata.normalize("NFC", visible).split()


def spelling(word: str) -> str:
    """What two words share if they differ only in case and in the punctuation around them."""
    punctuation = "".join(c for c in word if unicodedata.category(c)[0] in "PS")
    bare = word.strip(punctuation) or word
    return bare.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
