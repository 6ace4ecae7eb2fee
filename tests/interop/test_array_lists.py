"""`ragged` of a long list of one library's arrays, which are joined by their addresses."""

import numpy as np
import pytest

import serrate as sr

LENGTHS = [i * 7 % 5 for i in range(60)]


@pytest.fixture(params=["serrate", "numpy", "torch"])
def make(request, device):
    """Turns a NumPy array into the library's own, on the device if it can be there."""
    if request.param == "serrate":
        return lambda host: sr.asarray(host, device=device, copy=True)
    if request.param == "numpy":
        return np.array
    torch = pytest.importorskip("torch")
    where = str(device) if isinstance(device, sr.Cuda) and torch.cuda.is_available() else "cpu"
    return lambda host: torch.tensor(host, device=where)


def hosts(dtype, trailing):
    rng = np.random.default_rng(0)
    return [rng.integers(0, 100, (length, *trailing)).astype(dtype) for length in LENGTHS]


@pytest.mark.parametrize("trailing", [(), (3,), (2, 4), (0,)])
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "int64"])
def test_dtypes_and_shapes(make, dtype, trailing):
    parts = hosts(dtype, trailing)
    r = sr.ragged([[], *map(make, parts), []])
    assert r.lengths.tolist() == [0, *LENGTHS, 0]
    np.testing.assert_array_equal(r.values.numpy(), np.concatenate(parts), strict=True)


def test_views_and_large_parts(make):
    parts = [*hosts("float32", (4,)), np.arange(4e5, dtype="float32").reshape(-1, 4)]
    views = [np.s_[1:, :2], np.s_[::2, 2:], np.s_[:, ::2]] * 21
    r = sr.ragged([make(part)[view] for part, view in zip(parts, views, strict=False)])
    expected = np.concatenate([part[view] for part, view in zip(parts, views, strict=False)])
    np.testing.assert_array_equal(r.values.numpy(), expected)


def test_many_parts_at_every_alignment(make):
    rng = np.random.default_rng(0)
    host = rng.integers(0, 256, 50_000, np.uint8)
    whole = make(host)
    spans = [np.s_[i % 19 : i % 19 + (40_000 if i % 7 == 0 else i)] for i in range(300)]
    r = sr.ragged([whole[span] for span in spans])
    np.testing.assert_array_equal(r.values.numpy(), np.concatenate([host[span] for span in spans]))


def test_the_result_is_a_copy_as_asked_for(make, device):
    part = make(np.int32([1, 2]))
    plain, converted = sr.ragged([part]), sr.ragged([part, part], sr.float32, device)
    part[0] = 7
    assert plain.tolist() == [[1, 2]]
    assert converted.tolist() == [[1, 2], [1, 2]]
    assert (converted.dtype, converted.device) == (sr.float32, device)


def test_a_part_that_differs_keeps_the_general_rules(make):
    ints = make(np.int32([[1, 2]]))
    assert sr.ragged([ints, make(np.float32([[0.5, 1]]))]).tolist() == [[[1, 2]], [[0.5, 1]]]
    with pytest.raises(ValueError, match="trailing shapes must agree"):
        sr.ragged([ints, make(np.int32([[1, 2, 3]]))])
    with pytest.raises(ValueError, match="segment 1 must be a sequence"):
        sr.ragged([ints, make(np.array(1, "int32"))])


def test_byte_order_and_negative_strides():
    x = np.arange(4, dtype="int32")
    assert sr.ragged([x, x.astype(">i4")]).tolist() == [[0, 1, 2, 3]] * 2
    assert sr.ragged([x, x[::-1]]).tolist() == [[0, 1, 2, 3], [3, 2, 1, 0]]


def test_what_dlpack_leaves_out_of_a_pytorch_tensor():
    torch = pytest.importorskip("torch")
    x = torch.tensor([1.0, 2.0])
    assert sr.ragged([x, torch._neg_view(x)]).tolist() == [[1, 2], [-1, -2]]
    with pytest.raises(BufferError, match="require gradient"):
        sr.ragged([x, x.clone().requires_grad_()])


def test_tensors_keep_their_gradient_and_a_trace_its_lengths():
    def weighted(a, b):
        return sr.sum(sr.sum(sr.ragged([a, [], b]), axis=1) * sr.arange(3))

    gradient = sr.grad(weighted, (0, 1))
    for call in (gradient, sr.fuse(gradient)):
        for n, m in [(2, 3), (3, 2)]:
            a, b = call(sr.ones(n), sr.ones(m))
            assert (a.tolist(), b.tolist()) == ([0] * n, [2] * m)
