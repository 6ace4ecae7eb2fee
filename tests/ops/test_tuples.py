"""combinations and cartesian, against itertools."""

import itertools
import math

import numpy as np
import pytest
from support import DTYPES, assert_same, cases, draw, is_sampled, split, tensor

import serrate as sr

pytestmark = pytest.mark.kernels

LENGTHS = [4, 0, 1, 9, 2, 3, 0, 7]


def batch(device, lengths, dtype="int64"):
    """Each row holds its own index."""
    values = sr.arange(sum(lengths), dtype=getattr(sr, dtype), device=device)
    return sr.Ragged.from_lengths(values, lengths)


def skip_if_sampled(device):
    if is_sampled(device):
        pytest.skip("its kernels take seconds to compile")


def tuples_in(members):
    segments = zip(*(member.tolist() for member in members), strict=True)
    return [list(zip(*each, strict=True)) for each in segments]


def combinations_of(r, n):
    return [list(itertools.combinations(each, n)) for each in r.tolist()]


def products_of(a, b):
    return [list(itertools.product(*each)) for each in zip(a.tolist(), b.tolist(), strict=True)]


def test_combinations_of_every_size(device):
    for lengths in [LENGTHS] if is_sampled(device) else [LENGTHS, [], [0, 0], [2], [3]]:
        r = batch(device, lengths)
        for n in (2, 3, 10) if is_sampled(device) else range(1, 11):
            members = sr.combinations(r, n)
            assert isinstance(members, tuple) and len(members) == n
            assert tuples_in(members) == combinations_of(r, n)
            assert all(member.segments == members[0].segments for member in members)


def test_cartesian(device):
    edges = [] if is_sampled(device) else [([], []), ([0, 3], [2, 0]), ([1], [1])]
    for ours, theirs in [(LENGTHS, LENGTHS[::-1]), *edges]:
        a, b = batch(device, ours), batch(device, theirs)
        assert tuples_in(sr.cartesian(a, b)) == products_of(a, b)


def test_dtypes_and_strided_rows(device):
    for dtype, trailing in cases(device, 3, DTYPES, [(), (2, 3), (0,)]):
        data = draw((2 * sum(LENGTHS), *trailing), dtype)
        r = sr.Ragged.from_lengths(tensor(data, device, dtype)[::2], LENGTHS)
        rows = split(np.arange(sum(LENGTHS)), LENGTHS)
        ids = np.array([each for part in rows for each in itertools.combinations(part, 3)])
        for member, column in zip(sr.combinations(r, 3), ids.T, strict=True):
            assert_same(member.values, data[::2][column], dtype)
        ids = np.array([each for part in rows for each in itertools.product(part, part)])
        assert_same(sr.cartesian(batch(device, LENGTHS), r)[1].values, data[::2][ids[:, 1]], dtype)


def test_long_segments_and_long_tuples(device):
    skip_if_sampled(device)
    first, second = sr.combinations(batch(device, [1500, 2]))
    for member, expected in zip((first, second), np.triu_indices(1500, 1), strict=True):
        assert np.array_equal(member[0].to(sr.cpu()).numpy(), expected)
    r = batch(device, [71, 3, 70])  # The middle binomials of 71 overflow int64.
    assert tuples_in(sr.combinations(r, 69)) == combinations_of(r, 69)
    members = sr.combinations(r, 10_000)
    assert len(members) == 10_000 and members[-1].tolist() == [[], [], []]


def test_new_lengths_build_no_recipe(device):
    skip_if_sampled(device)
    fused = sr.fuse(lambda a, b: (sr.combinations(a[a != 1], 3), sr.cartesian(a, b)))
    for lengths in (LENGTHS, [2, 2], [4], [0], [12, 5]):
        a, b = batch(device, lengths), batch(device, [length + 1 for length in lengths])
        triples, pairs = fused(a, b)
        assert tuples_in(triples) == combinations_of(a[a != 1], 3)
        assert tuples_in(pairs) == products_of(a, b)
    assert fused.cache_info().misses == 1


def test_fields_share_their_tuples_only_while_they_share_segments():
    fused = sr.fuse(lambda x, y: (sr.combinations(x), sr.combinations(y), sr.cartesian(y, x)))
    x = batch(sr.cpu(), [3, 2])
    for y in (-x, batch(sr.cpu(), [1, 4]), sr.positions(x), batch(sr.cpu(), [3, 2])):
        of_x, of_y, of_both = fused(x, y)
        assert tuples_in(of_x) == combinations_of(x, 2)
        assert tuples_in(of_y) == combinations_of(y, 2)
        assert tuples_in(of_both) == products_of(y, x)

    def spread(*fields):
        return sr.sum(sum(b - a for a, b in map(sr.combinations, fields)), axis=1)

    one, three = (sr.fuse(spread).explain(*fields) for fields in ([x], [x, -x, sr.positions(x)]))
    assert len(three.kernels) == len(one.kernels)


@pytest.mark.parametrize("wrap", [lambda function: function, sr.fuse], ids=["eager", "fused"])
def test_too_many_tuples_are_refused_with_their_number(device, wrap):
    def zeros(lengths):
        return sr.Ragged.from_lengths(sr.zeros(sum(lengths), device=device), lengths)

    for lengths, n in [([10**6], 4), ([10**6, 5], 3), ([66] * 3, 33), ([1000] * 1000, 4)]:
        count = sum(math.comb(length, n) for length in lengths)
        with pytest.raises(MemoryError, match=f"combinations.* {count} tuples of {n} rows"):
            wrap(sr.combinations)(zeros(lengths), n)
    with pytest.raises(MemoryError, match=r"over 10\*\*36 tuples"):
        sr.combinations(zeros([1000]), 500)
    long = zeros([4 * 10**6, 1])
    with pytest.raises(MemoryError, match=f"cartesian.* {16 * 10**12 + 1} tuples"):
        wrap(sr.cartesian)(long, long)
    assert wrap(sr.combinations)(zeros([3]), 2)[0].tolist() == [[0, 0, 0]]


def test_bad_arguments():
    r = sr.ragged([[1, 2], [3]])
    for n in (0, -1, 2**40):
        with pytest.raises(ValueError, match=f"combinations: n must be from 1 to .* got {n}"):
            sr.combinations(r, n)
    with pytest.raises(TypeError, match="combinations"):
        sr.combinations(r, 2.5)
    with pytest.raises(TypeError, match="combinations"):
        sr.combinations(r.values)
    with pytest.raises(ValueError, match=r"cartesian: .* same number of segments, got 2 and 1"):
        sr.cartesian(r, r[:1])
