"""The examples that use several processes, each run as a user runs it."""

import importlib.util
import sys

import pytest
from support import ROOT, output_of, run_python


def needs(*packages):
    missing = [name for name in packages if importlib.util.find_spec(name) is None]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


@pytest.fixture(autouse=True)
def _in_the_repository(monkeypatch):
    monkeypatch.chdir(ROOT)


def rows_printed_by(example, *arguments):
    done = run_python("-m", f"examples.{example}", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return [line.split() for line in done.stdout.splitlines()[1:]]


@needs("distributed", "pyarrow")
def test_dask_gives_the_same_bits_in_memory_that_follows_the_partition():
    small, large = rows_printed_by("dask_parquet")
    assert small[-1] == large[-1] == "yes"
    file, one_process, worker = (float(large[i]) / float(small[i]) for i in (1, 2, 3))
    assert file > 7
    assert one_process > 3
    assert worker < 1.5
    assert float(large[3]) < float(large[1]) / 4


@needs("distributed", "pyarrow")
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_dask_task_frees_its_partition_without_the_collector_or_another_thread(tmp_path):
    script = """
        import gc, pathlib, pickle, pyarrow
        from examples import dask_parquet as example

        file = example.write_sample(pathlib.Path(sys.argv[1], "x.parquet"), "x", 2)
        gc.disable()
        threads = set(os.listdir("/proc/self/task"))
        for partition in example.partitions_of(file, "x"):
            example.run_partition(partition, pickle.loads(pickle.dumps(example.SPREAD)))
            print(pyarrow.total_allocated_bytes(), sr.stats("cpu").bytes_in_use)
        print(threads.issuperset(os.listdir("/proc/self/task")))
    """
    assert output_of(script, tmp_path, SERRATE_NUM_THREADS=1) == "0 0\n0 0\nTrue"


@needs("distributed", "pyarrow")
def test_dask_on_a_given_folder(tmp_path):
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = pa.table({"id": [1, 2, 3, 4], "prices": [[1.5, 2.0], None, [], [4.0, 0.1, 7.0]]})
    for name in "ab":
        parquet.write_table(table, tmp_path / f"{name}.parquet", row_group_size=3)
    (row,) = rows_printed_by("dask_parquet", tmp_path, "prices")
    assert (row[0], row[-1]) == ("4", "yes")
    refused = run_python("-m", "examples.dask_parquet", tmp_path, "id")
    assert refused.returncode == 2
    assert "must be a list, got int64" in refused.stderr


@needs("torch")
def test_ddp_on_balanced_shards_matches_one_process():
    *steps, share, loss_gap, weight_gap = rows_printed_by("ddp_training")
    assert float(steps[-1][1]) < float(steps[0][1]) / 3
    assert 0.5 <= float(share[-1]) < 0.53
    assert float(loss_gap[-1]) < 1e-5
    assert float(weight_gap[-1]) < 1e-5
