"""Attention's kernels, forward and backward, at the seams of their tiles and schedules.

A GPU compiles kernels for each dtype, pair of widths and score, so most tests share a few of those.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import INF, LAYOUTS, NAN, draw, is_sampled, rng_for, round_to, split, tensor, view
from support.attention_cases import Case, Variant
from support.attention_oracle import Attended, attend, visible

import serrate as sr

pytestmark = pytest.mark.kernels

# On CUDA the first takes the portable kernel, and the others take tensor cores.
SINGLE, HALF = Variant("float32", 24, 40), Variant("bfloat16", 64, 64)
WIDE_HALF = Variant("bfloat16", 128, 128)
OTHER_VARIANTS = [
    Variant("float32", 1, 1),
    Variant("float32", 32, 32),
    Variant("float32", 130, 96),
    Variant("float32", 512, 512),
    Variant("float64", 72, 3),
    Variant("float16", 3, 5),
    Variant("float16", 8, 8),
    Variant("bfloat16", 24, 40),
    Variant("float16", 32, 32),
    Variant("bfloat16", 72, 80),
    Variant("float16", 96, 96),
    Variant("bfloat16", 192, 128),
    Variant("float16", 256, 256),
    Variant("bfloat16", 512, 264),
]

# Tiles have 16 to 128 rows. The schedule changes at 32 rows, and again at 256 or 512.
SEAMS = [0, 1, 2, 15, 16, 17, 31, 32, 33, 0, 63, 64, 65, 127, 128, 129, 255, 256, 257, 513, 0]
MIXED = [5, 0, 33, 1, 290, 16, 100]
# Queries and keys: empty sides, decoding, and each side short, medium or long.
CROSS = [(0, 7), (9, 0), (0, 0), (1, 1), (1, 300), (3, 33), (32, 20), (17, 130), (33, 2), (70, 0)]
CROSS += [(64, 65), (100, 290), (270, 1), (260, 0), (300, 40), (0, 280), (257, 384), (0, 40)]
QUERIES, KEYS = zip(*CROSS, strict=True)

MASKS = {"full": {}, "causal": {"causal": True}, "window": {"window": (37, 5)}}
WINDOWS = [(0, 0), (1, 0), (0, 1), (15, 16), (64, 0), (128, 127), (None, 3), (3, None), (999, 999)]

shared_variants = pytest.mark.parametrize("variant", [SINGLE, HALF], ids=str)


def assert_same_bits(actual, expected):
    for name, x, y in zip(Attended._fields, actual, expected, strict=True):
        assert_array_equal(x.view(np.uint64), y.view(np.uint64), err_msg=name)


@pytest.mark.parametrize("variant", [SINGLE, HALF, WIDE_HALF], ids=str)
@pytest.mark.parametrize("mask", MASKS)
def test_lengths_on_each_side_of_every_seam(device, variant, mask):
    Case.draw(variant, SEAMS).check(device, **MASKS[mask])


@pytest.mark.parametrize("variant", [SINGLE, HALF, WIDE_HALF], ids=str)
@pytest.mark.parametrize("mask", MASKS)
def test_keys_of_other_lengths(device, variant, mask):
    Case.draw(variant, QUERIES, KEYS).check(device, **MASKS[mask])


@pytest.mark.parametrize("variant", OTHER_VARIANTS, ids=str)
def test_dtypes_and_widths(device, variant):
    case = Case.draw(variant, [*MIXED, 2, 70], [*MIXED, 70, 9], logsumexp=True)
    case.check(device)
    case.check(device, causal=True)


@shared_variants
def test_tiles_that_stream_thousands_of_rows(device, variant):
    """From 4,096 rows on they have a list of their own."""
    case = Case.draw(variant, [520, 3, 4100, 1, 1025], [4096, 3, 520, 4200, 1025], heads=1)
    case.check(device, causal=True)


@shared_variants
@pytest.mark.parametrize(("heads", "groups"), [(1, 1), (3, 3), (6, 2), (5, 1)])
def test_grouped_heads(device, variant, heads, groups):
    Case.draw(variant, MIXED, heads=heads, groups=groups).check(device, causal=True)


@shared_variants
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_windows(device, variant, window):
    Case.draw(variant, [*MIXED, 150, 20], [*MIXED, 20, 150]).check(device, window=window)


@shared_variants
def test_a_query_that_sees_no_key_gives_zeros_and_passes_no_gradient(device, variant):
    case = Case.draw(variant, [20, 100, 400, 6, 2], [3, 30, 70, 0, 300], logsumexp=True)
    results = case.run(device, window=(4, 1))
    case.compare(results, case.expected(window=(4, 1)))
    for got, queries, keys in zip(case.split(results), case.queries, case.keys, strict=True):
        seen = visible(queries, keys, window=(4, 1))
        blind, unseen = ~seen.any(axis=1), ~seen.any(axis=0)
        assert blind.any() or unseen.any()
        assert (got.logsumexp[blind] == -INF).all()
        for zeros in (got.out[blind], got.d_q[blind], got.d_k[unseen], got.d_v[unseen]):
            assert not zeros.any()


@shared_variants
@pytest.mark.parametrize(("queries", "keys"), [([3, 40], [0, 0]), ([0, 0], [3, 40]), ([0], [0])])
def test_a_side_with_no_rows_at_all(device, variant, queries, keys):
    Case.draw(variant, queries, keys).check(device)


@shared_variants
@pytest.mark.parametrize("scale", [-0.2, 0.0, 0.01])
def test_scales(device, variant, scale):
    Case.draw(variant, MIXED).check(device, scale=scale, causal=True)


@shared_variants
@pytest.mark.parametrize("sign", [1, -1])
def test_products_whose_exponentials_are_out_of_range(device, variant, sign):
    """Every product is near 160 or -160, and exact, since the operands are multiples of 1/4."""
    case = Case.draw(variant, MIXED)
    case.q, case.k = np.round(case.q * 4) / 4, np.round(case.k * 4) / 4
    case.q[..., 0], case.k[..., 0] = 40 * sign, 32
    got, expected = case.run(device, scale=0.125), case.expected(scale=0.125)
    # This column multiplies sums that cancel by the large values.
    for each in (got, *expected):
        each.d_q[..., 0] = each.d_k[..., 0] = 0
    case.compare(got, expected)


@shared_variants
def test_a_maximum_that_keeps_rising_or_comes_first(device, variant):
    """Each tile of keys outweighs all before it for the first head, and none for the second."""
    case = Case.draw(variant, [20, 100, 300], [30, 250, 256])
    case.q[..., 0] = [4, -4]
    case.k[:, 0, 0] = np.concatenate([np.arange(length) for length in case.keys])
    got, expected = case.run(device, scale=0.125), case.expected(scale=0.125)
    for each in (got, *expected):
        each.d_q[..., 0] = 0
    case.compare(got, expected)


@shared_variants
def test_the_cotangent_of_the_logsumexp(device, variant):
    case = Case.draw(variant, QUERIES, KEYS, heads=4, groups=2, logsumexp=True)
    case.check(device, causal=True)
    case.d_out[:] = 0
    case.check(device)


def among_nans(values, device, dtype):
    """As when q, k and v are slices of one projection. The view stays aligned."""
    padded = np.pad(values, [(1, 1), (1, 2), (8, 16)], constant_values=NAN)
    return tensor(padded, device, dtype)[1:-1, 1:-2, 8:-16]


def heads_first(values, device, dtype):
    return sr.permute_dims(tensor(values.swapaxes(0, 1).copy(), device, dtype), (1, 0, 2))


@shared_variants
def test_strides_change_no_bit(device, variant):
    case = Case.draw(variant, MIXED, heads=4, groups=2)
    expected = case.run(device)
    places = [lambda x, *rest, name=name: view(x, name, *rest) for name in LAYOUTS]
    for place in (among_nans, heads_first, *places):
        assert_same_bits(case.run(device, case.operands(device, place)), expected)


@shared_variants
def test_operands_broadcast_over_heads(device, variant):
    def broadcast(values, device, dtype):
        return sr.broadcast_to(tensor(values[:, :1], device, dtype), values.shape)

    case = Case.draw(variant, MIXED, heads=4, groups=2)
    for x in (case.q, case.k, case.v, case.d_out):
        x[:] = x[:, :1]
    case.check(device, case.operands(device, broadcast))


@shared_variants
@pytest.mark.parametrize("dense", ["q", "kv", "qkv", "v"])
@pytest.mark.parametrize(("queries", "keys"), [(1, 70), (20, 20), (270, 40)])
def test_dense_operands(device, variant, dense, queries, keys):
    """They are stored as (B, H, L, D), like PyTorch's."""

    def stacked(r):
        x = sr.reshape(r.values, (3, -1, *r.values.shape[1:])).numpy().swapaxes(1, 2)
        return sr.permute_dims(tensor(x.copy(), device, variant.dtype), (0, 2, 1, 3))

    lengths = [queries] * 3 if "q" in dense else [queries, 0, 35]
    case = Case.draw(variant, lengths, [keys] * 3 if "v" in dense else [0, keys, 35], 4, 2)
    named = zip("qkvq", case.operands(device), strict=True)
    case.check(device, [stacked(r) if name in dense else r for name, r in named], causal=True)


@shared_variants
@pytest.mark.parametrize("poison", [NAN, INF])
def test_nan_never_crosses_segments(device, variant, poison):
    queries = [3, 5, 4, 33, 40, 1, 270, 9, 20, 2, 70, 300, 7]
    keys = [3, 5, 4, 33, 40, 50, 270, 9, 0, 2, 13, 300, 7]
    case = Case.draw(variant, queries, keys, logsumexp=True)
    clean = case.split(case.run(device))
    for segment in case.segments()[1::2]:
        for x in segment:
            x[:] = poison
    poisoned = case.split(case.run(device))
    for got, expected in zip(poisoned[::2], clean[::2], strict=True):
        assert_same_bits(got, expected)
    assert not any(np.isfinite(got.out).any() for got in poisoned[1::2])


@shared_variants
@pytest.mark.parametrize("mask", MASKS)
def test_a_segment_has_the_same_bits_in_any_batch(device, variant, mask):
    case = Case.draw(variant, [7, 600, 32, 40, 1, 257, 90], [7, 600, 32, 40, 500, 20, 0], 4, 2)
    together = case.split(case.run(device, **MASKS[mask]))
    for ids in ([0], [1], [2], [3], [4], [5], [6, 5, 4, 3, 2, 1, 0], [3, 3, 3], [2, 0] * 40):
        other = case.take(ids)
        for i, got in zip(ids, other.split(other.run(device, **MASKS[mask])), strict=True):
            assert_same_bits(got, together[i])


@pytest.mark.usefixtures("_restore_threads")
@pytest.mark.parametrize(
    ("queries", "keys", "groups"),
    [([700, *MIXED], None, 2), ([400, 5], [600, 5], 1), ([1, 9], [5000, 1700], 1)],
    ids=["whole problems", "one cut up", "decoding"],
)
def test_the_number_of_threads_changes_no_bit(queries, keys, groups):
    case = Case.draw(SINGLE, queries, keys, heads=4, groups=groups)
    sr.set_num_threads(1)
    expected = case.run(sr.cpu(), causal=True)
    sr.set_num_threads(3)
    assert_same_bits(case.run(sr.cpu(), causal=True), expected)


@pytest.mark.usefixtures("_restore_threads")
def test_threads_recover_swamped_weights_with_the_same_bits():
    case = Case.draw(SINGLE, [400], heads=2)
    biases = draw((2, 400))
    biases[1, :250] = -1e30
    sr.set_num_threads(1)
    alone, expected = with_biases(case, sr.cpu(), biases, causal=True)
    case.compare(alone, expected)
    sr.set_num_threads(3)
    assert_same_bits(with_biases(case, sr.cpu(), biases, causal=True)[0], alone)


@pytest.mark.usefixtures("_restore_threads")
def test_threads_share_the_deltas_of_a_half_type():
    case = Case.draw(HALF, [3, 500, 20], [5, 400, 900], heads=4, groups=2, logsumexp=True)
    sr.set_num_threads(1)
    alone = case.run(sr.cpu(), causal=True)
    case.compare(alone, case.expected(causal=True))
    sr.set_num_threads(16)
    assert_same_bits(case.run(sr.cpu(), causal=True), alone)


@shared_variants
def test_a_few_queries_with_thousands_of_keys(device, variant):
    """The CPU merges chunks of keys. Here some are hidden, and the window starts inside one."""
    case = Case.draw(variant, [1, 2, 7], [5000, 1600, 3300])
    case.check(device, window=(3100, 0))
    biases = draw((2, 5000))
    biases[0, :3200] = biases[1, 1000:] = -INF
    case.compare(*with_biases(case, device, biases))


def test_results_that_the_cpu_writes_past_its_caches():
    """That takes 16 MiB."""
    case = Case.draw(Variant("float64", 128, 128), [3, 13], heads=4, groups=4)
    many = case.take([0, 1] * 256)
    alone = case.split(case.run(sr.cpu()))
    for got, expected in zip(many.split(many.run(sr.cpu())), alone * 256, strict=True):
        assert_same_bits(got, expected)


@pytest.mark.parametrize("variant", [HALF, Variant("float16", 32, 32)], ids=str)
@pytest.mark.parametrize(
    "lengths", [[2, 3, 5, 8] * 8, [60, 200], [700]], ids=["short", "medium", "long"]
)
@pytest.mark.parametrize(("scale", "offset"), [(None, 0), (1.0, 0), (None, 4)])
def test_half_types_err_at_most_twice_as_much_as_the_plain_formula(
    device, variant, lengths, scale, offset
):
    """An offset that all keys and values share has to cancel in the gradient of q."""
    case = Case.draw(variant, lengths, groups=2)
    case.k, case.v = (round_to(x + offset, variant.dtype) for x in (case.k, case.v))
    got = case.run(device, scale=scale)
    exact, plain = (case.expected(scale=scale, dtype=each) for each in ("float64", variant.dtype))
    for i, name in enumerate(Attended._fields):
        want, peer = (np.concatenate([each[i] for each in results]) for results in (exact, plain))
        assert np.linalg.norm(got[i] - want) <= 2 * np.linalg.norm(peer - want), name


@shared_variants
def test_a_hundred_thousand_segments(device, variant):
    """They are copies of a few, whose bits they must have."""
    few = Case.draw(variant, [1, 0, 2, 1, 0, 3, 0, 0], [2, 0, 2, 0, 1, 3, 0, 0], heads=1)
    few.check(device)
    copies = 500 if is_sampled(device) else 12_500
    arrays = (np.tile(x, (copies, 1, 1)) for x in (few.q, few.k, few.v, few.d_out))
    many = Case(variant, few.queries * copies, few.keys * copies, *arrays, None)
    for got, expected in zip(many.run(device), few.run(device), strict=True):
        assert (got.reshape(copies, *expected.shape) == expected).all()


@pytest.mark.parametrize(
    ("variant", "copies"), [(HALF, 200), (Variant("float16", 256, 256), 60)], ids=str
)
def test_more_tiles_than_a_gpu_has_blocks(gpu, variant, copies):
    """Persistent blocks then take them through cursors, which each call has to start anew."""
    few = Case.draw(variant, [40, 270], heads=1)
    many, alone = few.take([0, 1] * copies), few.run(gpu)
    operands = many.operands(gpu)
    for _ in range(2):
        for got, expected in zip(many.run(gpu, operands), alone, strict=True):
            assert (got.reshape(copies, *expected.shape) == expected).all()


@shared_variants
def test_random_batches(device, variant):
    for seed in range(6 if is_sampled(device) else 25):
        rng = rng_for("attention", seed)
        longest = rng.choice([4, 40, 140, 400], rng.integers(1, 7))
        queries = rng.integers(longest).tolist()
        keys = queries if rng.random() < 0.5 else rng.integers(rng.permutation(longest)).tolist()
        groups, shared = rng.integers(1, 4, 2).tolist()
        window = tuple(int(rng.integers(n)) if n else None for n in rng.choice([0, 5, 200], 2))
        case = Case.draw(variant, queries, keys, groups * shared, groups, seed, rng.random() < 0.5)
        case.check(device, **[{}, {"causal": True}, {"window": window}][seed % 3])


def cap_and_slopes(s, h, i, j):
    return 3 * sr.tanh(s / 3) - (h + 1) * sr.abs(i - j) * 0.125


def cap_and_slopes_oracle(s, h, i, j):
    return 3 * np.tanh(s / 3) - (h + 1) * np.abs(i - j) * 0.125, np.cosh(s / 3) ** -2


@shared_variants
@pytest.mark.parametrize("mask", MASKS)
def test_a_score_with_a_soft_cap_and_slopes(device, variant, mask):
    case = Case.draw(variant, [*MIXED, 2, 40], [*MIXED, 40, 9], 4, 2, logsumexp=True)
    got = case.run(device, score=cap_and_slopes, **MASKS[mask])
    expected = case.expected(score=cap_and_slopes_oracle, **MASKS[mask])
    case.compare(got, expected, exact_logsumexp=False)  # Tensor cores come with a fast tanh.


def with_biases(case, device, biases, **options):
    """What serrate and the oracle give with a bias for each head and key."""
    table = tensor(biases, device, "float32")
    return (
        case.run(device, score=lambda s, h, i, j: s + table[h, j], **options),
        case.expected(score=lambda s, h, i, j: (s + biases[h, j], 1), **options),
    )


@shared_variants
def test_a_score_with_a_lookup(device, variant):
    """The table ends with the longest segment, so a tile's padding must raise no error."""
    case = Case.draw(variant, MIXED, heads=4, groups=2)
    case.compare(*with_biases(case, device, draw((4, max(MIXED)))))
    with pytest.raises(IndexError, match="out of range"):
        with_biases(case, device, draw((4, max(MIXED) - 1)))


@shared_variants
@pytest.mark.parametrize("hidden", [-INF, -1e30, float(np.finfo(np.float32).min)])
def test_a_score_that_hides_whole_tiles_of_keys(device, variant, hidden):
    case = Case.draw(variant, [3, 40, 290], [140, 200, 290], heads=4, groups=2)
    biases = np.zeros((4, 290))
    biases[0, :135] = biases[1, 1:] = biases[2, ::2] = hidden
    case.compare(*with_biases(case, device, biases))


@shared_variants
def test_a_score_that_hides_every_key(device, variant):
    case = Case.draw(variant, MIXED, heads=4, groups=2, logsumexp=True)
    biases = np.zeros((4, max(MIXED)))
    biases[0] = biases[3, :20] = -INF
    case.compare(*with_biases(case, device, biases, causal=True))
    # A finite bias hides nothing when all keys have it. It swamps the scores, which gives a mean.
    # It swamps the logsumexp too, from which the backward pass has to recover the weights.
    biases[0] = biases[3, :20] = -1e30
    case.compare(*with_biases(case, device, biases, causal=True))


def dropout_factors(case, device, **options):
    """What multiplies each weight. Equal scores and an identity for v put them in the result."""
    width = case.variant.value_width
    q, k, v, _ = case.operands(device)
    positions = np.concatenate([np.arange(length) for length in case.keys])
    columns = []
    for start in range(0, max(case.keys), width):
        identity = positions[:, None, None] == start + np.arange(width)
        ones = tensor(np.broadcast_to(identity, case.v.shape), device, case.variant.dtype)
        out = sr.attention(q * 0, k, sr.Ragged(ones, v.segments), **options)
        columns.append(out.values.numpy())
    weights = split(np.concatenate(columns, axis=2), case.queries)
    return [w[..., :keys].swapaxes(0, 1) * keys for w, keys in zip(weights, case.keys, strict=True)]


@shared_variants
def test_dropout_has_one_mask_in_every_pass(device, variant):
    case = Case.draw(variant, [*MIXED, 3, 40], [*MIXED, 70, 9], 4, 2, logsumexp=True)
    options = {"dropout": 0.25, "seed": 7}
    factors = dropout_factors(case, device, **options)
    kept = [each > 0 for each in factors]
    for each, mask in zip(factors, kept, strict=True):
        assert_allclose(each, mask / 0.75, rtol=0.02)
    longest = kept[4]
    assert abs(longest.mean() - 0.75) < 0.005
    for axis in range(3):  # Independent draws agree with a chance of 0.75**2 + 0.25**2.
        assert abs((longest == np.roll(longest, 1, axis)).mean() - 0.625) < 0.005
    for mask, on_cpu in zip(kept, dropout_factors(case, sr.cpu(), **options), strict=True):
        assert_array_equal(mask, on_cpu > 0)
    for masks in MASKS.values():
        pairs = zip(case.segments(), kept, strict=True)
        expected = [attend(*segment, dropout=mask / 0.75, **masks) for segment, mask in pairs]
        case.compare(case.run(device, **options, **masks), expected, masks)


def test_dropout_with_a_seed_for_each_segment_has_the_same_bits_in_any_batch(device):
    case, seeds = Case.draw(HALF, MIXED), np.arange(len(MIXED)) + 11
    together = case.split(case.run(device, dropout=0.5, seed=tensor(seeds, device)))
    ids = [4, 6, 0, 4]
    other = case.take(ids)
    results = other.run(device, dropout=0.5, seed=tensor(seeds[ids], device))
    for i, got in zip(ids, other.split(results), strict=True):
        assert_same_bits(got, together[i])
