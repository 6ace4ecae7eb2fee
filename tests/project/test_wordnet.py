"""The WordNet example, on a small folder in WordNet's format."""

import re

import pytest
from support import rng_for, run_python

from examples.wordnet.glosses import FILES


@pytest.fixture
def folder(tmp_path):
    """One word of each gloss gives its label away."""
    rng = rng_for("wordnet")
    for name in FILES:
        lines = ["  1 A line of the licence | with a bar  "]
        for offset, label in enumerate(rng.integers(0, 5, 1500)):
            words = [f"noise{i}" for i in rng.integers(0, 50, rng.integers(0, 12))]
            gloss = " ".join([*words[:3], f"clue{label}", *words[3:]])
            lines.append(f"{offset:08} {label:02} n 01 word 0 000 | {gloss}  ")
        (tmp_path / name).write_text("\r\n".join(lines), "utf-8-sig")
    return tmp_path


def test_it_learns_as_its_padded_twin_does(folder):
    done = run_python("-m", "examples.wordnet", folder, "--device", "cpu", "--epochs", 4)
    assert done.returncode == 0, done.stderr
    accuracies = dict(
        re.findall(r"^(serrate|majority class) +([\d.]+)%", done.stdout, re.MULTILINE)
    )
    assert float(accuracies["serrate"]) > 95 and float(accuracies["majority class"]) < 30
    losses = [float(each) for each in re.findall(r"loss ([\d.]+)", done.stdout)]
    assert losses[4:] in ([], pytest.approx(losses[:4], abs=2e-3))


def test_a_wrong_folder_or_line_is_named(folder):
    (folder / "data.verb").write_text("00000001 45 v 01 word 0 000 | a gloss")
    for given, words in [(folder, "line 1 of .*data.verb"), (folder / "absent", "wordnet-base")]:
        done = run_python("-m", "examples.wordnet", given, "--device", "cpu")
        assert done.returncode == 1 and re.match(f"wordnet: .*{words}", done.stderr)
