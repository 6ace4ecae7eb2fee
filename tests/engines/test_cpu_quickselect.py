"""Quantiles of lines that defeat the CPU's pivots, so that its quickselect must halve their range.

The lines come from McIlroy's adversary, played against a model of `draw_sample`, `partition` and
`quickselect` in csrc/cpu/kernels/sort.cpp. Keep the model in step with them.
"""

import numpy as np
import pytest
from support import rng_for

import serrate as sr

pytestmark = pytest.mark.kernels

COUNT = 501  # Too many for a sorting network, and few enough for samples of 8.
PASSES = 12  # The quickselect gives up on pivots after 8.


def sampled(keys):
    fractions = ((len(keys) * 0x85EBCA6B + i * 0x9E3779B9) % 2**32 for i in range(1, 9))
    return [keys[fraction * len(keys) >> 32] for fraction in fractions]


def partitioned(keys, is_below, itemsize):
    """Both parts, in the order that this instruction set leaves them in."""
    vector_bytes = {"baseline": 16, "avx2": 32}.get(sr.cpu_isa(), 64)
    lanes = vector_bytes // itemsize
    block, at_once = (4 * lanes, 1) if vector_bytes == 16 else (8 * lanes, lanes)
    lower, upper = [], []

    def put(start, stop, step):
        for first in range(start, stop, step):
            lower.extend(filter(is_below, keys[first : first + step]))
            upper[:0] = (key for key in keys[first : first + step] if not is_below(key))

    odd_end = block + len(keys) % lanes
    begin, end = block + len(keys) % block, len(keys) - block
    put(block, odd_end, 1)
    put(odd_end, begin, at_once)
    while begin < end:
        if begin - len(lower) <= len(keys) - len(upper) - end:
            put(begin, begin + block, at_once)
            begin += block
        else:
            put(end - block, end, at_once)
            end -= block
    put(0, block, at_once)
    put(len(keys) - block, len(keys), at_once)
    return lower, upper


def adversarial(ordered, rank):
    """Those keys, placed so that every sample holds the ones at the far end from `rank`.

    A place is given its key only when it is first sampled.
    """
    spends_low = rank >= COUNT // 2
    unused = list(range(COUNT))
    ranks, places = {}, list(range(COUNT))
    for _ in range(PASSES):
        sample = sampled(places)
        for place in sample:
            if place not in ranks:
                ranks[place] = unused.pop(0 if spends_low else -1)
        pivot = sorted(ranks[place] for place in sample)[1 + 6 * rank // len(places)]
        below = {place for place in places if ranks.get(place, COUNT // 2) < pivot}
        lower, upper = partitioned(places, below.__contains__, ordered.itemsize)
        places, rank = (upper, rank - len(lower)) if spends_low else (lower, rank)
    rng_for("adversary").shuffle(unused)
    return ordered[[ranks[place] if place in ranks else unused.pop() for place in range(COUNT)]]


def sorted_lines(dtype):
    """Over the whole range, adjacent at each of its ends, and with many ties in the middle."""
    steps = np.arange(COUNT, dtype=dtype)
    if np.dtype(dtype).kind == "f":
        spread = np.sinh(np.linspace(-80, 80, COUNT)).astype(dtype)
        lines = [spread, 1 + steps * np.finfo(dtype).eps]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        spread = np.sort(rng_for("spread").integers(low, high, COUNT, dtype))
        lines = [spread, low + steps, high - steps[::-1]]
    return [*lines, np.concatenate([spread[:100], spread[100:400:50].repeat(50), spread[400:]])]


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64", "float32", "float64"])
def test_pivots_that_keep_failing(dtype):
    for ordered in sorted_lines(dtype):
        for q in (0, 0.25, 0.5, 0.75, 1):
            rank = int(q * (COUNT - 1))
            x = sr.asarray(adversarial(ordered, rank))
            assert sr.quantile(x, q).item() == float(ordered[rank]), q


@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_the_next_key_is_found_too(dtype):
    ordered = np.arange(COUNT, dtype=dtype) * 2
    for rank in range(120, 380, 13):
        x = sr.asarray(adversarial(ordered, rank))
        assert sr.quantile(x, (rank + 0.5) / (COUNT - 1)).item() == pytest.approx(2 * rank + 1)
