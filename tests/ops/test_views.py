"""Basic indexing, shape changes and assignment, with NumPy as the model."""

import numpy as np
import pytest
from support import DTYPES, LAYOUTS, assert_same, batch, cases, draw, rng_for, tensor, view

import serrate as sr

pytestmark = pytest.mark.kernels

BLOCK = np.arange(4 * 5 * 6, dtype=np.float32).reshape(4, 5, 6)


def random_key(rng, shape):
    def bound(size):
        return None if rng.random() < 0.4 else int(rng.integers(-size - 2, size + 3))

    key = [
        int(rng.integers(-size, size))
        if size and rng.random() < 0.25
        else slice(bound(size), bound(size), int(rng.choice([1, 1, 2, -1, -3])))
        for size in shape
    ]
    start, stop = sorted(rng.integers(0, len(key) + 1, 2))
    if rng.random() < 0.5:
        key[start:stop] = [...]
    if rng.random() < 0.3:
        key.insert(start, None)
    return tuple(key)


def test_random_indices_of_random_views(device):
    rng, whole = rng_for("indexing"), tensor(BLOCK, device)
    for _ in range(300):
        x, expected = whole, BLOCK
        for _ in range(2):
            key = random_key(rng, expected.shape)
            x, expected = x[key], np.asarray(expected[key])
            assert_same(x, expected, key)


def test_random_assignments(device):
    rng, x, expected = rng_for("assignment"), tensor(BLOCK, device), BLOCK.copy()
    for step in range(150):
        key = random_key(rng, BLOCK.shape)
        shape = expected[key].shape
        source = draw(shape[rng.integers(len(shape) + 1) :], seed=step)
        x[key], expected[key] = (step, step) if step % 3 == 0 else (tensor(source, device), source)
        assert_same(x, expected, key)


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (4, IndexError),
        ((0, -6), IndexError),
        (2**70, IndexError),
        ((0, 0, 0, 0), IndexError),
        ((..., 0, ...), IndexError),
        (slice(None, None, 0), ValueError),
        (1.0, (TypeError, IndexError)),
        ("a", (TypeError, IndexError)),
    ],
    ids=str,
)
def test_bad_indices(device, key, error):
    x = tensor(BLOCK, device)
    with pytest.raises(error):
        x[key]
    with pytest.raises(error):
        x[key] = 0
    assert_same(x, BLOCK)


def test_slice_bounds_may_be_huge_or_numpy_integers(device):
    x = sr.arange(5, device=device)
    assert x[-(2**70) : 2**70 : 2**70].tolist() == [0]
    assert x[:: -(2**63)].tolist() == [4]
    assert x[np.int8(1) : np.uint64(3)].tolist() == [1, 2]
    assert [each.item() for each in x] == [0, 1, 2, 3, 4]


# Each is written so that NumPy can run it too.
VIEWS = {
    "reshape": lambda xp, x: xp.reshape(x, (10, -1)),
    "reshape by list": lambda xp, x: x.reshape([2, 2, 30]),
    "reshape of a slice": lambda xp, x: xp.reshape(x[:, :, ::2], (20, 3)),
    "permute_dims": lambda xp, x: xp.permute_dims(x, [2, 0, -2]),
    "expand_dims": lambda xp, x: xp.expand_dims(x, axis=-2),
    "squeeze": lambda xp, x: xp.squeeze(x[:1, :, 2:3], axis=(0, -1)),
    "broadcast_to": lambda xp, x: xp.broadcast_to(x[:, :1], (2, 4, 3, 6)),
    "T": lambda xp, x: x[0].T,
    "mT": lambda xp, x: x.mT,
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_sees_later_writes(device, name):
    x = sr.zeros(BLOCK.shape, device=device)
    derived = VIEWS[name](sr, x)
    x[...] = tensor(BLOCK, device)
    assert_same(derived, VIEWS[name](np, BLOCK))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reshape_keeps_row_major_order(device, layout):
    x = view(BLOCK, layout, device)
    for shape in [(-1,), (2, 2, 5, 6), (4, 30), (20, 1, 6), (3, 40), (4, 5, 3, 2)]:
        assert_same(sr.reshape(x, shape), BLOCK.reshape(shape), shape)


def test_reshape_obeys_copy(device):
    x = tensor(BLOCK, device)
    copied = sr.reshape(x, (-1,), copy=True)
    x[...] = 0
    assert_same(copied, BLOCK.ravel())
    with pytest.raises(ValueError, match="copy"):
        sr.reshape(x.mT, (-1,), copy=False)


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()], ids=str)
def test_flip_copies(device, axis):
    x = tensor(BLOCK, device)
    flipped = sr.flip(x, axis=axis)
    x[...] = 0
    assert_same(flipped, np.flip(BLOCK, axis))


@pytest.mark.parametrize(
    ("name", "argument"),
    [
        ("reshape", (7, -1)),
        ("reshape", (-1, -1)),
        ("reshape", (-2, -60)),
        ("reshape", (2**61 + 15, 8)),  # The product wraps around to 120.
        ("permute_dims", (0, 1)),
        ("permute_dims", (0, 1, 1)),
        ("broadcast_to", (5, 6)),
        ("broadcast_to", (4, 5, 12)),
        ("squeeze", 1),
    ],
    ids=str,
)
def test_impossible_shapes_name_the_op(name, argument):
    with pytest.raises(ValueError, match=name):
        getattr(sr, name)(sr.asarray(BLOCK), argument)


def test_assignment_copies_every_dtype_between_layouts(device):
    for dtype, layout in cases(device, 10, DTYPES, LAYOUTS):
        values = draw((37, 19), dtype)
        target = view(np.zeros_like(values), layout, device, dtype)
        target[...] = view(values, "reversed", device, dtype)
        assert_same(target, values, (dtype, layout))


@pytest.mark.parametrize("size", [9, 300_000])
def test_overlapping_writes_read_the_old_values(device, size):
    for target, source in [np.s_[1:, :-1], np.s_[:-1, 1:], np.s_[:, ::-1], np.s_[:, 4:5]]:
        old = np.arange(size)
        assigned, added = old.copy(), old.copy()
        assigned[target], added[target] = old[source], old[target] + old[source]
        x, y = tensor(old, device), tensor(old, device)
        x[target] = x[source]
        y[target] += y[source]
        assert_same(x, assigned, (target, source))
        assert_same(y, added, (target, source))


def test_adding_a_matrix_to_its_own_transpose(device):
    values = draw((200, 200))
    x = tensor(values, device)
    x += x.T
    assert_same(x, values + values.T)


def test_in_place_operators_write_through_to_the_base(device):
    base = tensor([1, 2, 3, 4], device)
    part = same = base[1::2]
    part *= 6
    part -= 2
    part //= 2
    part <<= 1
    assert part is same
    assert base.tolist() == [1, 10, 3, 22]


def test_in_place_operators_keep_shape_and_kind(device):
    x = tensor([1, 2], device)
    with pytest.raises(ValueError):
        x += tensor([[1, 2], [3, 4]], device)
    with pytest.raises(TypeError):
        x /= 2
    with pytest.raises(ValueError):
        x[:] = tensor([1, 2, 3], device)
    assert x.tolist() == [1, 2]


def test_read_only_and_broadcast_tensors_refuse_writes(device):
    frozen = np.zeros((2, 3), np.float32)
    frozen.flags.writeable = False
    offsets = sr.Segments.from_lengths([0, 0], device=device).offsets
    for x in (sr.asarray(frozen), sr.broadcast_to(sr.zeros(3, device=device), (2, 3)), offsets):
        for target in (x, x[1, ...], sr.expand_dims(x, axis=0)):
            with pytest.raises(ValueError, match="read-only"):
                target[...] = 1
            with pytest.raises(ValueError, match="read-only"):
                target += 1
        assert not x.numpy().any()
    assert not sr.asarray(frozen).numpy().flags.writeable


def test_triangles(device):
    shapes = [(1, 1), (5, 3), (2, 3, 70, 129), (0, 4)]
    for dtype, shape, layout in cases(device, 6, DTYPES, shapes, ("offset", "transposed")):
        values = draw(shape, dtype)
        x = view(values, layout, device, dtype)
        for k in (0, 2, -1, 200, -200):
            assert_same(sr.triu(x, k=k), np.triu(values, k), (dtype, shape, layout, k))
            assert_same(sr.tril(x, k=k), np.tril(values, k), (dtype, shape, layout, k))


def test_triangles_of_each_segment(device):
    r, segments = batch([2, 0, 40, 7], device, (5,))
    assert_same(sr.triu(r, k=-1), [np.triu(rows, -1) for rows in segments])


def test_triangles_clear_nan_and_take_any_diagonal(device):
    x = sr.full((2, 2), np.nan, device=device)
    assert_same(sr.triu(x), [[np.nan, np.nan], [0, np.nan]])
    assert_same(sr.triu(x, k=2**63 - 1), np.zeros((2, 2)))
    assert_same(sr.tril(x, k=-(2**63)), np.zeros((2, 2)))
    with pytest.raises(ValueError, match="tril"):
        sr.tril(x[0])


def test_an_assigned_list_is_read_in_the_dtype_of_the_target(device):
    x = sr.zeros(2, dtype=sr.float64, device=device)
    x[:] = [0.1, 0.2]
    assert x.tolist() == [0.1, 0.2]
    with pytest.raises(OverflowError, match="300"):
        sr.zeros(2, dtype=sr.uint8, device=device)[:] = [1, 300]


def test_an_assigned_value_may_have_more_leading_axes_of_size_one(device):
    x = sr.zeros((2, 3), device=device)
    x[0] = sr.ones((1, 1, 3), device=device)
    assert x.tolist() == [[1, 1, 1], [0, 0, 0]]


def test_a_huge_view_of_high_rank_prints_briefly(device):
    assert len(repr(sr.broadcast_to(sr.ones((), device=device), (100,) * 9))) < 200


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reshape_of_a_ragged_keeps_its_segments(device, layout):
    r = sr.Ragged.from_lengths(view(BLOCK, layout, device), [3, 0, 1])
    for shape in [(-1, None, 30), (3, None, -1, 2), [-1, None, 5, 1, 3, -1]]:
        got = r.reshape(shape)
        assert got.segments == r.segments
        assert_same(got.values, BLOCK.reshape(4, *shape[2:]), shape)


def test_reshape_of_a_ragged_is_a_view_where_it_can_be(device):
    r = sr.Ragged.from_lengths(sr.zeros((4, 12), device=device), [3, 1])
    heads = sr.reshape(r[..., 4:8], (-1, None, 2, 2), copy=False)
    heads += 1
    assert r.values.tolist() == [[0] * 4 + [1] * 4 + [0] * 4] * 4
    with pytest.raises(ValueError, match="copy=False"):
        sr.reshape(sr.permute_dims(heads, (0, 1, 3, 2)), (-1, None, 4), copy=False)


def test_a_shape_for_a_ragged_keeps_the_first_two_axes_of_a_tensor(device):
    f = sr.fuse(lambda x: sr.reshape(x, (-1, None, 2, -1)))
    for shape in ((2, 3, 4), (3, 5, 6)):
        x = np.arange(np.prod(shape)).reshape(shape)
        assert f(sr.asarray(x, device=device)).tolist() == x.reshape(*shape[:2], 2, -1).tolist()
    with pytest.raises(ValueError, match="reshape"):
        sr.reshape(sr.zeros((2, 3, 4), device=device), (-1, None, 2))


def test_one_fused_reshape_serves_every_batch(device):
    f = sr.fuse(lambda r: sr.sum(sr.reshape(r + 1, (-1, None, -1, 3)), axis=-1))
    for lengths in ([2, 3], [7], [0, 0], []):
        got = f(sr.Ragged.from_lengths(sr.ones((sum(lengths), 6), device=device), lengths))
        assert got.shape == (len(lengths), None, 2)
        assert got.tolist() == [[[6, 6]] * n for n in lengths]
    assert f.cache_info().misses == 1


@pytest.mark.parametrize(
    "shape",
    [
        -1,
        (-1, 6),
        (None, 6),
        (2, -1, 6),
        (3, None, 6),
        (-1, None, 4),
        (-1, None, -1, -1),
        (-1, None),
    ],
)
def test_reshape_of_a_ragged_changes_only_its_rows(shape):
    with pytest.raises(ValueError, match="reshape"):
        sr.reshape(sr.Ragged.from_lengths(sr.zeros((4, 6)), [3, 1]), shape)
