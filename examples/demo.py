"""Finds the most unusual paragraphs of a text, with one fused pipeline over a ragged batch.

A word's surprisal is -log2 of its share of the text. Each paragraph is a segment of surprisals.
"""

import argparse
import collections
import io
import signal
import statistics
import sys
import textwrap
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from numpy.typing import NDArray

import serrate as sr
from examples.paragraphs import RULES, TextError, join_words, read_text, spelling, split_text
from serrate import steps

SHOWN = 5
ENOUGH_WORDS = 10  # In a shorter paragraph, one rare word decides the mean.

summarize = sr.pipeline(
    ("surprisal", steps.mean, "mean"),
    (("surprisal", "mean"), steps.residuals),
    steps.square,
    (steps.sum, "spread"),
    ("surprisal", steps.softmax, "weights"),
    outputs=("mean", "spread", "weights"),
)


def with_serrate(surprisal: sr.Ragged) -> Sequence[sr.Tensor]:
    """Each paragraph's mean and spread, and its words' weights, padded to a matrix."""
    mean, spread, weights = summarize(surprisal)
    padded = weights.to_padded()
    sr.synchronize(surprisal.device)
    return mean, spread, padded


def with_numpy(surprisals: Sequence[NDArray[np.float64]]) -> Sequence[NDArray[np.float64]]:
    """The same, a paragraph at a time."""
    mean, spread = np.empty(len(surprisals)), np.empty(len(surprisals))
    padded = np.zeros((len(surprisals), max(map(len, surprisals))))
    for i, x in enumerate(surprisals):
        mean[i] = x.mean()
        spread[i] = np.square(x - mean[i]).sum()
        weights = np.exp(x - x.max())
        padded[i, : len(x)] = weights / weights.sum()
    return mean, spread, padded


def surprisals_of(paragraphs: Sequence[Sequence[str]]) -> list[NDArray[np.float64]]:
    spellings = [[spelling(word) for word in paragraph] for paragraph in paragraphs]
    counts = collections.Counter(word for paragraph in spellings for word in paragraph)
    total = counts.total()
    return [np.log2([total / counts[word] for word in paragraph]) for paragraph in spellings]


def milliseconds(function: Callable[[Any], object], argument: object) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        function(argument)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def compare_on_each_device(surprisals: Sequence[NDArray[np.float64]]) -> Sequence[NDArray[Any]]:
    """Checks serrate against NumPy, prints both times, and returns serrate's results."""
    expected = with_numpy(surprisals)
    numpy_time = milliseconds(with_numpy, surprisals)
    print(f"{'NumPy loop':18}{numpy_time:9.3f} ms")
    for device in sr.devices():
        batch = sr.ragged(surprisals, dtype=sr.float32, device=device)
        results = [result.numpy() for result in with_serrate(batch)]
        for actual, exact in zip(results, expected, strict=True):
            if not np.allclose(actual, exact, rtol=1e-4, atol=1e-5):
                sys.exit(f"demo: serrate on {device} differs from NumPy, which is a bug")
        elapsed = milliseconds(with_serrate, batch)
        ratio = numpy_time / elapsed
        speed = f"{ratio:.1f}x the speed" if ratio >= 1 else f"{1 / ratio:.1f}x the time"
        print(f"{f'serrate on {device}':18}{elapsed:9.3f} ms   {speed}, same answer")
    print(f"\nThe pipeline runs as:\n{summarize.explain(batch)}")
    return results


def show_most_unusual(
    unit: str, paragraphs: Sequence[Sequence[str]], results: Sequence[NDArray[Any]]
) -> None:
    mean, spread, weights = results
    candidates = [i for i, words in enumerate(paragraphs) if len(words) >= ENOUGH_WORDS]
    print(f"\nThe most unusual {unit}s, by mean surprisal:")
    for i in sorted(candidates or range(len(paragraphs)), key=lambda i: -mean[i])[:SHOWN]:
        words, rarest = paragraphs[i], weights[i].argmax()
        print(f"\n{unit.title()} {i + 1}: mean {mean[i]:.2f} bits a word, spread {spread[i]:.1f}")
        print(f"  rarest word: {words[rarest]} (weight {weights[i, rarest]:.2f})")
        excerpt = join_words(words[:100])
        print(textwrap.fill(excerpt, 96, initial_indent="  ", subsequent_indent="  ", max_lines=3))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def warn(name: str, warning: str | None) -> None:
    if warning:
        sys.stdout.flush()
        advice = "If words look wrong, remove what is stray, or convert the file to UTF-8."
        print(f"demo: {name}: {warning}.\n{advice}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.demo", description=__doc__)
    parser.add_argument("file", nargs="?", help="a text file (default: the Python reference)")
    name = parser.parse_args().file
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # End quietly under `| head`.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # The terminal may lack the text's alphabet.

    text, warning = "\n\n".join(topics.values()), None
    try:
        if name:
            text, warning = read_text(Path(name).expanduser())
        warn(name, warning)
        unit, paragraphs = split_text(text)
    except TextError as error:
        sys.exit(f"demo: {name}: {error}")
    lengths = [len(words) for words in paragraphs]
    shortest = f"{min(lengths):,} to " if min(lengths) < max(lengths) else ""
    sizes = f"{counted(len(lengths), unit)} of {shortest}{counted(max(lengths), 'word')}"
    print(f"{name or 'The Python reference'}: {sizes}, {sum(lengths):,} in all")
    print(f"{RULES[unit]}\n")
    try:
        results = compare_on_each_device(surprisals_of(paragraphs))
    except MemoryError:
        sys.exit(f"demo: {name}: too little memory to pad {sizes} to one length")
    show_most_unusual(unit, paragraphs, results)
    warn(name, warning)  # Again, as the results may have scrolled it out of sight.


if __name__ == "__main__":
    main()
