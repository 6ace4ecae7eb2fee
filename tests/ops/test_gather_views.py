"""Gathers from strided views and selection by masks: their results, and the memory they take."""

import numpy as np
import pytest

import serrate as sr

pytestmark = pytest.mark.kernels

BASE = np.arange(40 * 6 * 8 * 16, dtype="float32").reshape(40, 6, 8, 16) % 1021
IDS = np.array([3, 0, -1, 3])

VIEWS = {
    "mixed": lambda xp, x: xp.permute_dims(x, (1, 3, 0, 2))[::-1, 1::3, :, ::-2],
    "columns": lambda xp, x: x[..., 1:9],
    "rows": lambda xp, x: x[:, :-1],
    "reversed": lambda xp, x: x[::-1, ::-1, ::-1, ::-1],
    "transposed": lambda xp, x: xp.permute_dims(x, (3, 2, 1, 0)),
    "broadcast": lambda xp, x: xp.broadcast_to(x[:, :1, :, :1], x.shape),
    "unaligned": lambda xp, x: xp.reshape(xp.reshape(x, (-1,))[1:-767], (39, 6, 8, 16)),
}

GATHERS = [
    lambda xp, x, ids: x[ids],
    lambda xp, x, ids: x[:, ids],
    lambda xp, x, ids: x[ids, ids, ids],
    lambda xp, x, ids: x[ids, ids, ids, ids] + 1,
    lambda xp, x, ids: xp.take_along_axis(x[:2], ids[None, None, None, :1], axis=3),
    lambda xp, x, ids: xp.sum(x[ids], axis=3),
    lambda xp, x, ids: xp.sum(x[ids], axis=0),
    lambda xp, x, ids: xp.sum(x[ids, ids], axis=(1, 2)),
]


def extra_bytes(device, call):
    sr.reset_peak(device)
    before = sr.stats(device).bytes_in_use
    result = call()
    return result, sr.stats(device).bytes_peak - before


@pytest.mark.parametrize("name", VIEWS)
def test_gathers_read_a_view(device, name):
    x, ids = VIEWS[name](sr, sr.asarray(BASE, device=device)), sr.asarray(IDS, device=device)
    for gather in GATHERS[5:6] if isinstance(device, sr.OpenCL) else GATHERS:  # It compiles slowly.
        expected = gather(np, VIEWS[name](np, BASE), IDS)
        fused = sr.fuse(lambda x, ids, gather=gather: gather(sr, x, ids))
        np.testing.assert_array_equal(fused(x, ids).numpy(), expected)


def test_one_recipe_serves_every_stride_without_a_copy(device):
    host = np.arange(2000 * 64, dtype="float32").reshape(2000, 64)
    table, ids = sr.asarray(host, device=device, copy=True), sr.asarray(IDS, device=device)
    fused = sr.fuse(lambda x, ids: (x[ids], x[ids, ids]))
    compiled = set()
    for key in (np.s_[:, :32], np.s_[:, 1:33], np.s_[::-1, ::2], np.s_[::3, :31:-1]):
        (rows, elements), extra = extra_bytes(device, lambda key=key: fused(table[key], ids))
        np.testing.assert_array_equal(rows.numpy(), host[key][IDS])
        np.testing.assert_array_equal(elements.numpy(), host[key][IDS, IDS])
        assert extra < host.nbytes / 20
        compiled.add(sr.stats(device).compilations)
    assert len(compiled) == 1
    assert fused.cache_info().misses == 1


def test_rows_of_a_narrowed_batch():
    host = BASE.reshape(-1, 16)
    batch = sr.Ragged.from_lengths(sr.asarray(host), [900, 20, 1000])
    np.testing.assert_array_equal(batch[..., :8][:, -1].numpy(), host[[899, 919, 1919], :8])


@pytest.mark.parametrize("chance", [0.3, 0, 0.001, 1])
def test_nonzero_counts_any_byte_but_zero(device, chance):
    rng = np.random.default_rng(0)
    for size in (0, 1, 63, 4096, 70_001):
        raw = (rng.integers(1, 256, size + 3) * (rng.random(size + 3) < chance)).astype("uint8")
        mask = sr.asarray(raw.view(bool), device=device)
        for start in (0, 3):
            found = sr.nonzero(mask[start : start + size])[0].numpy()
            np.testing.assert_array_equal(found, np.flatnonzero(raw[start : start + size]))


def test_a_sparse_mask_takes_little_memory(device):
    host = np.arange(9_000_000) % 1_000_003 == 5
    mask = sr.asarray(host, device=device)
    found, extra = extra_bytes(device, lambda: sr.nonzero(mask)[0])
    np.testing.assert_array_equal(found.numpy(), np.flatnonzero(host))
    assert extra < len(host) / 100
