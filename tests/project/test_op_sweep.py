"""The sweep leaves no op out, and each record's peers do the same job. No time is judged here."""

import inspect

import numpy as np
import pytest

import serrate as sr
from bench.op_sweep.__main__ import main
from bench.op_sweep.cases import SMALL, Case, Operands
from bench.op_sweep.measure import REFUSALS
from bench.op_sweep.records import RECORDS, WITHOUT_RECORD

TOLERANCES = {"float16": 2e-2, "float32": 1e-4}


def test_every_public_function_has_a_record_or_a_reason():
    public = {name for name in dir(sr) if name[0] != "_" and inspect.isroutine(getattr(sr, name))}
    recorded = {
        record.op for record in RECORDS if not hasattr(sr.Tensor, record.op) or record.op in public
    }
    excused = {name for names in WITHOUT_RECORD.values() for name in names.split()}
    assert public - excused == recorded
    assert excused <= public
    assert len({record.name for record in RECORDS}) == len(RECORDS)


def arrays(result):
    results = result if isinstance(result, tuple | list) else [result]
    return [np.array(x.detach() if hasattr(x, "detach") else x) for x in results]


@pytest.mark.filterwarnings("ignore")
def test_records_agree_with_their_peers():
    pytest.importorskip("torch")
    operands, wrong = {}, []
    for record in RECORDS:
        for large, gradient in record.cases(10 * SMALL):
            if large.elements == SMALL:
                continue
            case = Case(SMALL, large.layout, large.dtype)
            given = operands.setdefault(case, Operands(case, "cpu"))
            ours, agreed = arrays(record.call("serrate", given, gradient)()), 0
            for peer in ("numpy", "torch"):
                if (call := record.call(peer, given, gradient)) is None:
                    continue
                try:
                    theirs = arrays(call())
                except REFUSALS:
                    continue
                agreed += 1
                if not agree(ours, theirs, record.is_repeatable, TOLERANCES.get(case.dtype, 1e-6)):
                    wrong.append((record.name, case, gradient, peer))
            if not agreed and case.dtype == record.dtypes[0]:
                wrong.append((record.name, case, gradient, "no peer"))
    assert not wrong


def agree(ours, theirs, is_repeatable, tolerance):
    if [x.shape for x in ours] != [x.shape for x in theirs]:
        return False
    pairs = zip(ours, theirs, strict=True)
    return not is_repeatable or all(np.allclose(x, y, tolerance, tolerance) for x, y in pairs)


def test_the_worst_cells_are_printed_first(capsys):
    pytest.importorskip("torch")
    assert (
        main(["sum:axis=0", "abs", "--shard", "2/2", "--elements", "10000", "--under", "inf"]) == 0
    )
    table = capsys.readouterr().out.split("\n\n")[1].splitlines()[2:]
    ratios = [float(line.split("|")[-2]) for line in table]
    assert len(ratios) == 17
    assert ratios == sorted(ratios)
    assert all(line.startswith("| sum:axis=0") for line in table)
