"""Attention's dropout: one mask in every pass and on every device, and how random that is."""

import numpy as np
import pytest
from support import assert_same, split, tensor
from support.attention_calls import KEYS, QUERIES, Problem, assert_attended, both_passes, launches

import serrate as sr


def masks_of(queries, keys, heads, p, seed, device="cpu"):
    """Whether each pair is kept, as (heads, queries, keys) for each segment."""
    q = sr.Ragged.from_lengths(sr.zeros((sum(queries), heads, 1), device=device), queries)
    k = sr.Ragged.from_lengths(sr.zeros((sum(keys), 1), device=device), keys)
    v = sr.eye(max(keys), device=device)[sr.positions(k)]
    kept = sr.attention(q, k, v, dropout=p, seed=seed).values.numpy() > 0
    return [x[..., :n].swapaxes(0, 1) for x, n in zip(split(kept, queries), keys, strict=True)]


@pytest.mark.parametrize("has_score", [False, True])
def test_every_device_and_pass_draws_one_mask(device, has_score):
    problem, masks = Problem(), [x / 0.7 for x in masks_of(QUERIES, KEYS, 4, 0.3, 5)]
    score = (lambda s, h, i, j: s * 2) if has_score else None
    results = sr.fuse(both_passes)(*problem.on(device), dropout=0.3, seed=5, score=score)
    assert_attended(results, problem.expected(masks, scale=8**-0.5 * (2 if has_score else 1)))


def test_the_mask_is_uniform_and_uncorrelated():
    first, second = (np.array(masks_of([256] * 4, [256] * 4, 4, 0.5, s)) * 2.0 - 1 for s in (0, 1))
    products = [first, first * second]
    for axis in range(4):
        products += [
            first * np.roll(first, step, axis) for step in ((1, 3) if axis < 2 else (1, 2, 16))
        ]
    steps = first * np.roll(first, 1, 2)
    products += [first * first.swapaxes(2, 3) * (1 - np.eye(256)), steps * np.roll(steps, 1, 3)]
    assert max(abs(x.mean()) for x in products) < 5 / np.sqrt(first.size)
    for axis in (2, 3):  # The counts of a query, or of a key, vary as those of coins do.
        assert first.sum(axis).var() == pytest.approx(256, rel=0.1)
    assert np.mean(masks_of([512], [512], 4, 0.1, 2)) == pytest.approx(0.9, abs=0.002)


def test_each_kind_of_seed(device):
    def masks(lengths, seed):
        seed = seed if isinstance(seed, int) else tensor(seed, device, "int64")
        return [x.tolist() for x in masks_of(lengths, lengths, 2, 0.5, seed, device)]

    assert masks([9, 9], 7) == masks([9, 9], np.array(7)) != masks([9, 9], -7)
    assert masks([9, 9], 7)[0] != masks([9, 9], 7)[1]
    assert masks([3, 9, 9], [1, 2, 2])[1:] == masks([9], [2]) * 2 != masks([9], [3]) * 2


def test_a_new_seed_or_chance_records_and_compiles_nothing(device):
    given, f, counts = Problem().on(device), sr.fuse(both_passes), set()
    for p, seed in [(0.1, 0), (0.5, 2**63 + 5), (1, 32)]:
        out, _, _, _, of_v = f(*given, dropout=p, seed=seed)
        counts.add(sr.stats(device).compilations)
    assert (len(counts), f.cache_info().misses) == (1, 1)
    assert not out.values.numpy().any() and not of_v.values.numpy().any()


def test_a_chance_of_0_is_plain_attention():
    given = [sr.randn((2, 5, 4), seed=0)] * 3
    assert launches(lambda: sr.attention(*given, dropout=0, seed=1)) == 1
    assert_same(sr.attention(*given, dropout=0.0), sr.attention(*given).numpy())


@pytest.mark.parametrize(
    ("p", "seed", "error"),
    [
        (0.5, None, ValueError),
        (-0.1, 0, ValueError),
        (1.5, 0, ValueError),
        (np.nan, 0, ValueError),
        (0.5, 1.5, TypeError),
        (0.5, sr.ones(()), TypeError),
        (0.5, sr.arange(2), ValueError),
    ],
)
def test_bad_chances_and_seeds_are_refused(p, seed, error):
    with pytest.raises(error, match=r"^attention"):
        sr.attention(*Problem().on("cpu")[:3], dropout=p, seed=seed)
