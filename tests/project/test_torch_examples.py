"""The example that trains under torch.compile."""

import pytest
from support import run_python

pytest.importorskip("torch")

from examples import compiled_training


def test_every_batch_cuts_the_same_budget_in_a_new_way():
    lengths = {tuple(each.tolist()) for _, each, _ in compiled_training.batches()}
    assert len(lengths) == compiled_training.STEPS
    budgets = {(len(each), sum(each)) for each in lengths}
    assert budgets == {(compiled_training.BATCH, compiled_training.BUDGET)}


def test_the_compiled_model_learns_as_the_eager_one_does_and_compiles_once():
    done = run_python(compiled_training.__file__, TORCH_LOGS="recompiles,perf_hints")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Recompiling" not in done.stderr
    if "(on cuda)" in done.stdout:
        assert "skipping cudagraphs" not in done.stderr
    losses = [float(line.split()[1]) for line in done.stdout.splitlines()[1:-1]]
    assert losses[-1] < losses[0] / 10
