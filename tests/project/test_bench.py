"""The benchmark's inputs, checks and verdicts. No time is judged here."""

import functools
import importlib.util
import json
import math

import numpy as np
import pytest
from support import is_sampled, run_python

import serrate as sr
from bench import encoder_inputs
from bench.attention_inputs import Heads, Job
from bench.attention_peers import attention_peers, block_mask
from bench.batches import DISTRIBUTIONS, Batch, draw_lengths
from bench.columnar_peers import columnar_peers
from bench.encoder_peers import encoder_peers
from bench.libraries import load
from bench.machine import Cpu
from bench.report import Target, footnotes, table_line
from bench.timing import Bench, Cell, Result, Way, largest_error, warm_up


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_lengths_use_up_the_rows(distribution):
    lengths = draw_lengths(distribution, 2**20)
    assert lengths.sum() == 2**20
    if distribution == "short":
        assert (lengths.min(), round(lengths.mean())) == (0, 8)
    elif distribution == "text":
        assert 1 <= lengths.min() < lengths.max() <= 2048
    else:
        assert np.sort(lengths)[-2:].tolist() == [2**20 // 100, 2**18]


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_lengths_use_up_a_few_rows_too(distribution):
    assert draw_lengths(distribution, 7).sum() == 7


def test_peers_that_are_missing_broken_or_inexact_are_shown():
    peers = [
        Way("absent", lambda: load("a_library_that_is_not_there")),
        Way("broken", lambda: lambda: 1 / 0),
        Way("inexact", lambda: lambda: np.full(2, 1.01)),
    ]
    cell = Cell("cell", lambda: lambda: np.zeros(2), [(..., np.ones(2))], peers)
    result = Bench(Cpu("cpu"), with_peers=True, cell_words=[]).measure(cell)
    entries = [entry.strip() for entry in table_line(result).strip("|").split("|")]
    assert entries[:4] == ["cell", "inexact", "skipped", "failed"]  # A wrong serrate gets no time.
    assert (entries[4][0], entries[5]) == ("~", "-")
    notes = "\n".join(footnotes([result]))
    assert "a_library_that_is_not_there is not installed" in notes
    assert "ZeroDivisionError" in notes


@pytest.mark.parametrize(("once", "timed", "warm_ups"), [(False, 2 * 5, 2), (True, 1, 0)])
def test_serrate_is_warmed_up_and_timed_in_every_round(once, timed, warm_ups, monkeypatch):
    machine, calls, warmed = Cpu("cpu"), [], []
    machine.rounds = 2
    monkeypatch.setattr("bench.timing.warm_up", lambda call: warmed.append(warm_up(int)))
    cell = Cell("cell", lambda: lambda: calls.append(1), [], calls=5, settles=True)
    Bench(machine, with_peers=False, cell_words=[], once=once).measure(cell)
    assert (len(calls), len(warmed)) == (1 + timed, warm_ups)  # The first call is checked.


@pytest.mark.parametrize("width", [1, 3])
def test_polars_and_awkward_do_the_same_job(width):
    for package in ("polars", "awkward", "pyarrow"):
        pytest.importorskip(package)
    machine = Cpu("cpu")
    machine.elements = 2**10
    batch = Batch(machine, "short", width)
    assert 0 in batch.lengths
    segments = [batch.segment(i) for i in range(batch.count)]
    expected = {
        "sum": np.stack([x.sum(0) for x in segments]),
        "softmax": np.concatenate([np.exp(x) / np.exp(x).sum(0) for x in segments]),
        "spread": np.stack([len(x) * x.var(0) if len(x) else x.sum(0) for x in segments]),
    }
    for workload, exact in expected.items():
        for way in columnar_peers(batch, workload):
            actual = way.arrange(way.prepare()())
            assert (actual.dtype, actual.shape) == (np.float32, exact.shape), (way.name, workload)
            np.testing.assert_allclose(actual, exact, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("backward", [False, True])
def test_attention_peers_do_the_same_job(backward):
    pytest.importorskip("torch")
    machine = Cpu("cpu")
    machine.elements = 2**18
    job = Job(machine, "short", Heads("float32", 2, 8), backward)
    for way in attention_peers(job):
        assert largest_error(way.arrange(way.prepare()()), job.samples()) < 1e-5, way.name


@pytest.mark.parametrize("causal", [False, True])
def test_flex_attention_gets_the_block_mask_that_it_would_build(causal):
    flex = pytest.importorskip("torch.nn.attention.flex_attention")
    machine = Cpu("cpu")
    machine.elements = 2**22
    job = Job(machine, "text", Heads("float32", 2, 8, causal), backward=False)
    ours = block_mask(job)
    theirs = flex.create_block_mask(ours.mask_mod, None, None, job.rows, job.rows, device="cpu")
    assert theirs.full_kv_num_blocks.any()
    for side in ("kv", "full_kv", "q", "full_q"):
        for name in (f"{side}_num_blocks", f"{side}_indices"):
            assert getattr(ours, name).equal(getattr(theirs, name)), name


@pytest.mark.parametrize("name", ["padded", "sorted", "flat", "ONNX padded", "ONNX sorted"])
def test_encoder_peers_do_the_same_job(name, monkeypatch):
    pytest.importorskip("onnxruntime" if "ONNX" in name else "transformers")
    monkeypatch.setattr("bench.encoder_peers.CPU_BATCH", 2)
    job, samples = three_texts()
    (way,) = [way for way in encoder_peers(job) if way.name == name]
    assert largest_error(way.arrange(way.prepare()()), samples) < 1e-5


@functools.cache
def three_texts():
    job = encoder_inputs.Job(Cpu("cpu"), "float32", 3)
    return job, job.samples()


def test_verdicts():
    results = [
        Result(cell, ratios={"x": x}) for cell, x in [("a 1", 2.0), ("a 2", 8.0), ("b", None)]
    ]
    assert "4.00 (target >= 3): met, on 2 of 3 cells" in Target("mean", "x", ">=", 3).verdict(
        results
    )
    assert "2.00 (target >= 3): MISSED" in Target("every", "x", ">=", 3).verdict(results)
    assert Target("every", "x", "<=", 3, "1").verdict(results).endswith("met")
    assert "8.00" in Target("every", "x", ">=", 3, "a 2").verdict(results)
    assert "not measured" in Target("every", "x", "<=", 3, "b").verdict(results)


@pytest.mark.slow
def test_every_row_runs_and_agrees_with_float64(device, tmp_path):
    files = ["--json", tmp_path / "figures.json", "--markdown", tmp_path / "table.md"]
    names = ["sum", "pack"] if is_sampled(device) else []
    options = ["--device", device, "--no-peers", "--once", "--log2-elements", 18]
    done = run_python("-m", "bench", *names, *options, *files)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "table.md").read_text() == done.stdout
    rows = json.loads((tmp_path / "figures.json").read_text())["rows"]
    cells = {"sum": 6, "softmax": 6, "spread": 6, "pack": 4}
    assert all(len(rows[name]) == cells[name] for name in names or cells)
    if device == sr.device("cpu") and importlib.util.find_spec("torch"):
        assert [len(rows[name]) for name in ("pooling", "log-probabilities")] == [4, 1]
        assert all(cell["ratios"]["own cost"] is not None for cell in rows["bridge"])
    # This row's figures are differences of two times, so noise may give them either sign.
    assert all(math.isfinite(cell["values"]["serrate"]) for cell in rows.pop("record", []))
    assert all(cell["values"]["serrate"] > 0 for cells in rows.values() for cell in cells)
