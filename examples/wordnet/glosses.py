"""Reads WordNet's glosses as lists of word ids, each with its lexicographer file as a label."""

import collections
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CLASSES = 45
FILES = ("data.noun", "data.verb", "data.adj", "data.adv")
UNKNOWN = 0  # The id of every word that training meets only once, or never.

_WORD = re.compile(r"\w+|[^\w\s]")
_SYNSET = re.compile(r"\d{8} ([0-3]\d|4[0-4]) [^|]*\|\s*(\S.*)")


class DataError(Exception):
    """The folder does not hold WordNet's data files."""


@dataclass(frozen=True)
class Glosses:
    words: list[list[int]]
    labels: list[int]


def read(folder: Path) -> tuple[Glosses, Glosses, int]:
    """Nine tenths to train on, a tenth to hold out, and the size of the vocabulary."""
    synsets = [each for name in FILES for each in _synsets_in(folder / name)]
    if len(synsets) < 10:
        raise DataError(f"{folder} has {len(synsets)} glosses, too few to hold out a tenth")
    shuffled = [synsets[i] for i in np.random.default_rng(0).permutation(len(synsets))]
    held_out, training = shuffled[: len(synsets) // 10], shuffled[len(synsets) // 10 :]
    counts = collections.Counter(word for words, _ in training for word in words)
    known = (word for word, count in counts.items() if count > 1)
    ids = {word: index for index, word in enumerate(known, UNKNOWN + 1)}

    def encoded(part: list[tuple[list[str], int]]) -> Glosses:
        words = [[ids.get(word, UNKNOWN) for word in words] for words, _ in part]
        return Glosses(words, [label for _, label in part])

    return encoded(training), encoded(held_out), len(ids) + 1


def _synsets_in(path: Path) -> list[tuple[list[str], int]]:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise DataError(
            f"cannot read {path}: {error}. Debian's wordnet-base puts it in /usr/share/wordnet"
        ) from None
    synsets = []
    for number, line in enumerate(lines, 1):
        if line.startswith(" ") or not line:  # The licence's lines are indented.
            continue
        if not (match := _SYNSET.match(line)):
            raise DataError(f"line {number} of {path} is not a synset with a gloss: {line[:40]!r}")
        synsets.append((_WORD.findall(match[2].lower()), int(match[1])))
    return synsets
