"""The example that trains a transformer."""

import re

from support import run_python


def test_it_learns_with_one_recipe():
    done = run_python("-m", "examples.train_transformer", "--device", "cpu")
    assert done.returncode == 0, done.stderr
    losses = [float(each) for each in re.findall(r"step +\d+  loss ([\d.]+)", done.stdout)]
    assert losses[0] > 2.7 and losses[-1] < 0.6  # No model can know a sequence's first tokens.
    assert done.stdout.endswith("recipes built: 1\n")
