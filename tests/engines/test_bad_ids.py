"""On a GPU an id out of range reads as NaN, and its error goes to the thread that gave it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import FLOATS, NAN, assert_same, run_python, small_integers, split, tensor

import serrate as sr

pytestmark = [pytest.mark.kernels, pytest.mark.every_case]

TABLE = small_integers(3, 2, 4)
IDS = [2, 7, -3]


def picked(table, ids=IDS):
    nothing = np.full(table.shape[1:], NAN)
    return np.stack([table[i] if -len(table) <= i < len(table) else nothing for i in ids])


def result_before_the_error(function, x, ids):
    result = function(x, ids)
    with pytest.raises(IndexError, match="out of range"):
        sr.synchronize(x.device)
    return result


# Each takes TABLE and IDS.
GATHERS = {
    "elements": (lambda x, i: x[:, 0, 0][i], picked(TABLE[:, 0, 0])),
    "rows": (lambda x, i: sr.take(x, i, axis=0), picked(TABLE)),
    "from nothing": (lambda x, i: x[:0][i], picked(TABLE[:0])),
    "last axis": (lambda x, i: sr.take(x, i, axis=2), picked(TABLE.T).T),
    "first of a pair": (lambda x, i: x[i, 0 * i + 1], picked(TABLE[:, 1])),
    "last of a pair": (lambda x, i: x.mT[0 * i + 1, i], picked(TABLE[1].T)),
    "first of three": (lambda x, i: x[i, 0 * i, 0 * i], picked(TABLE[:, 0, 0])),
    "along an axis": (
        lambda x, i: sr.take_along_axis(x[:, 0], i[:, None], axis=1),
        [[TABLE[0, 0, 2]], [NAN], [TABLE[2, 0, -3]]],
    ),
    "along computed rows": (
        lambda x, i: sr.take_along_axis(sr.where(x[:, 0] == 99, 0.5, 1.5), i[:, None], axis=1),
        [[1.5], [NAN], [1.5]],
    ),
    "summed within rows": (lambda x, i: sr.sum(x[i], axis=2), picked(TABLE).sum(2)),
    "summed over rows": (lambda x, i: sr.sum(x[i], axis=(1, 2)), picked(TABLE).sum((1, 2))),
    "gathered again": (lambda x, i: x[i][i % 3], picked(TABLE)[[2, 1, 0]]),
    "gathered again within rows": (
        lambda x, i: sr.take(x[i], i % 2, axis=1),
        picked(TABLE)[:, [0, 1, 1]],
    ),
    "from gathered rows": (lambda x, i: x[i % 3][i], picked(TABLE[[2, 1, 0]])),
    "from within gathered rows": (
        lambda x, i: sr.take(x[i % 3], i, axis=2),
        picked(TABLE[[2, 1, 0]].T).T,
    ),
}


@pytest.mark.parametrize("name", GATHERS)
def test_a_bad_id_reads_as_nan_and_spoils_no_other(accelerator, name):
    job, expected = GATHERS[name]
    x, ids = tensor(TABLE, accelerator), tensor(IDS, accelerator)
    for function in (job, sr.fuse(job)):
        assert_same(result_before_the_error(function, x, ids), expected)


def test_a_missing_row_of_a_segment_reads_as_nan(accelerator):
    r = sr.ragged([[1.0, 2.0], [3.0], [], [4.0, 5.0]], device=accelerator)
    assert_same(result_before_the_error(lambda r, k: r[:, k], r, 1), [2, NAN, NAN, 5])


@pytest.mark.parametrize("dtype", [*FLOATS, "int16"])
def test_a_bad_id_in_each_dtype(accelerator, dtype):
    ids = tensor(IDS, accelerator)
    for table in (TABLE, TABLE[:, 0, 0]):
        expected = picked(table) if dtype in FLOATS else np.nan_to_num(picked(table))
        x = tensor(table, accelerator, dtype)
        assert_same(result_before_the_error(lambda x, i: x[i], x, ids), expected)


def test_a_bad_id_spoils_only_its_own_bag(accelerator):
    lengths = [3, 40, 2100, 3, 40, 2100]
    ids = np.arange(sum(lengths)) % 3
    ids[[1, 40, 2100]] = 3
    bags = sr.Ragged.from_lengths(tensor(ids, accelerator), lengths)
    total = sr.fuse(lambda x, bags: sr.sum(x[bags], axis=1))
    sums = result_before_the_error(total, tensor(TABLE[:, 0], accelerator), bags)
    assert_same(sums, [rows.sum(0) for rows in split(picked(TABLE[:, 0], ids), lengths)])


def test_the_gradient_of_a_bad_id_raises(accelerator):
    x, ids = tensor(TABLE, accelerator), tensor(IDS * 20, accelerator)
    with pytest.raises(IndexError, match="7 is out of range"):
        sr.grad(lambda x: sr.sum(x[ids]))(x).numpy()


def test_each_thread_gets_its_own_error(accelerator):
    x = tensor([1.0, 2.0], accelerator)
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        threads = {5: first, 6: second}
        for bad, thread in threads.items():
            result = thread.submit(sr.take, x, tensor([1, bad], accelerator)).result()
            assert_same(result, [2, NAN])
        assert_same(x[[1]], [2])
        sr.synchronize(accelerator)
        for bad, thread in threads.items():
            with pytest.raises(IndexError, match=f"{bad} is out of range"):
                thread.submit(x.tolist).result()
            assert thread.submit(x.tolist).result() == [1, 2]


def test_the_error_of_a_thread_that_ended_is_printed_and_goes_to_no_other(accelerator):
    script = """if True:
        import os, sys, threading, serrate as sr
        x = sr.ones(2, device=sys.argv[1])
        ids = sr.asarray([9], device=x.device)
        before, results = sr.stats(x.device).bytes_in_use, []
        for job in [lambda: x[ids]] * 150 + [lambda: results.append(x.tolist())]:
            thread = threading.Thread(target=job)
            thread.start(), thread.join()
            while os.path.exists(f"/proc/self/task/{thread.native_id}"):
                pass
        print(results, x.tolist(), sr.stats(x.device).bytes_in_use - before)
    """
    done = run_python("-c", script, accelerator)
    assert done.stdout == "[[1.0, 1.0]] [1.0, 1.0] 0\n", done.stderr
    assert done.stderr.count("IndexError: index: 9 is out of range") == 150
