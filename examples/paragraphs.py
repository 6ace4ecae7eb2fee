"""Reads a text file, however it was saved, as paragraphs of words."""

import re
import unicodedata
from pathlib import Path

import charset_normalizer

PARAGRAPH_RULE = "A paragraph ends at a blank line, or at a line that ends a sentence."

# Unicode, and Windows' commonest code pages. Among all of them, a short text is often misread.
_ENCODINGS = [
    *("ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "big5", "gb18030"),
]
_DOCUMENTS = {
    b"%PDF": "a PDF",
    b"PK\x03\x04": "a Word, Office or zip file",
    b"{\\rtf": "an RTF file",
}
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")  # As in a saved terminal session.
_SENTENCE_END = re.compile(r"[.!?\u2026\u3002\uff01\uff1f]\W*$")  # Quotes or brackets may follow.


class TextError(Exception):
    """The file holds no text that can be used."""


def read_text(path: Path) -> tuple[str, str | None]:
    """The text, and the name of its encoding if that had to be guessed."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise TextError(f"cannot read it: {error.strerror}") from error
    for signature, kind in _DOCUMENTS.items():
        if data.startswith(signature):
            raise TextError(f"it is {kind}; save it as plain text first")
    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise TextError("it is not text, or its encoding is unknown or damaged; save it as UTF-8")
    is_certain = match.bom or match.encoding in ("ascii", "utf_8")
    return str(match), None if is_certain else match.encoding


def split_paragraphs(text: str) -> list[list[str]]:
    """The words of each paragraph, by PARAGRAPH_RULE."""
    blocks: list[list[str]] = [[]]
    for line in text.replace("\r\r\n", "\n").splitlines():
        words = _words(line)
        blocks[-1] += words
        if not words or _SENTENCE_END.search(" ".join(words[-2:])):
            blocks.append([])
    # Punctuation alone, such as a row of stars, is not a paragraph.
    paragraphs = [words for words in blocks if any(map(str.isalnum, "".join(words)))]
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
