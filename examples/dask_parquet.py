"""Runs a pipeline over a Parquet list column on a Dask cluster, one row group per task.

A segment's result does not depend on the rest of its batch, so the workers give the same bits as
one process that reads everything. Their memory follows the row group, and not the file.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, LocalCluster

import serrate as sr
from serrate import steps

WORKERS, LISTS_PER_GROUP, LONGEST, GROUP_COUNTS = 2, 1000, 1000, (4, 32)

SPREAD = sr.pipeline(("x", steps.mean, "m"), (("x", "m"), steps.residuals), steps.square, steps.sum)

# PyArrow and Dask are only partly annotated.
ParquetFile: Any = pq.ParquetFile
ParquetWriter: Any = pq.ParquetWriter


class Partition(NamedTuple):
    file: Path
    row_group: int
    column: str


def write_sample(path: Path, column: str, groups: int) -> Path:
    rng = np.random.default_rng(0)
    schema = pa.schema({column: pa.large_list(pa.float32())})
    with ParquetWriter(path, schema, use_dictionary=False) as writer:
        for _ in range(groups):
            lengths = rng.integers(0, LONGEST, LISTS_PER_GROUP)
            batch = sr.Ragged.from_lengths(rng.random(lengths.sum(), np.float32), lengths)
            writer.write_table(pa.table({column: pa.array(batch)}))
    return path


def partitions_of(path: Path, column: str) -> list[Partition]:
    partitions: list[Partition] = []
    for file in sorted(path.resolve().rglob("*.parquet")) if path.is_dir() else [path.resolve()]:
        with ParquetFile(file) as parquet:
            if column not in (names := parquet.schema_arrow.names):
                raise ValueError(f"{file} has no column {column!r}, only {names}.")
            partitions += [Partition(file, i, column) for i in range(parquet.num_row_groups)]
    if not partitions:
        raise ValueError(f"{path} has no Parquet row groups.")
    return partitions


def read(partition: Partition) -> Any:
    # An I/O thread that reads ahead keeps the row group's bytes until it is next scheduled, so on
    # a busy machine a worker would hold those of earlier tasks too.
    with ParquetFile(partition.file, pre_buffer=False) as parquet:
        table = parquet.read_row_group(partition.row_group, [partition.column], use_threads=False)
    return table[partition.column]


def run_partition(partition: Partition, pipeline: Callable[[sr.Ragged], Any]) -> Any:
    """A task. The pipeline arrives as a pickle, and its result leaves as one."""
    return pipeline(sr.Ragged.from_arrow(read(partition), nulls="empty"))


def run_in_one_process(partitions: list[Partition]) -> Any:
    column = pa.chunked_array([chunk for each in partitions for chunk in read(each).chunks])
    return SPREAD(sr.Ragged.from_arrow(column, nulls="empty"))


def peak_bytes() -> int:
    """The most that serrate has held in this process, plus the most that Arrow has."""
    return sr.stats(sr.cpu()).bytes_peak + int(pa.default_memory_pool().max_memory())


def compare(client: Any, partitions: list[Partition]) -> bool:
    """Prints a row of the table. Peaks never fall, so smaller inputs must come first."""
    expected = run_in_one_process(partitions)
    result = sr.concat(client.gather(client.map(run_partition, partitions, pipeline=SPREAD)))
    is_same = bool(result.numpy().tobytes() == expected.numpy().tobytes())
    on_disk = sum(file.stat().st_size for file in {each.file for each in partitions})
    sizes = on_disk, peak_bytes(), max(client.run(peak_bytes).values())
    cells = "".join(f"{size / 1e6:16.1f}" for size in sizes)
    print(f"{len(partitions):10}{cells}  {'yes' if is_same else 'NO'}")
    return is_same


def local_cluster() -> Any:
    """For several machines, give `Client` a scheduler's address instead of this."""
    cluster: Any = LocalCluster
    return cluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        host="127.0.0.1",
        # The scheduler serves its health page even with no dashboard. Keep that on loopback too.
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", type=Path, help="a Parquet file, or a folder of them")
    parser.add_argument("column", nargs="?", default="x", help="a list column (default: x)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        samples = (
            write_sample(Path(folder, f"{groups}.parquet"), arguments.column, groups)
            for groups in GROUP_COUNTS
        )
        try:
            paths = [arguments.path] if arguments.path else samples
            inputs = [partitions_of(path, arguments.column) for path in paths]
            sr.Ragged.from_arrow(read(inputs[0][0])[:0])  # Checks the type before workers start.
        except (OSError, TypeError, ValueError) as error:
            parser.error(str(error))
        connect: Any = Client
        with local_cluster() as cluster, connect(cluster) as client:
            print("partitions         file MB  one process MB       worker MB  same bits")
            matches = [compare(client, partitions) for partitions in inputs]
    return 0 if all(matches) else 1


if __name__ == "__main__":
    sys.exit(main())
