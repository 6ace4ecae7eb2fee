"""A call of every differentiable op, on operands where it is smooth."""

from typing import NamedTuple

import numpy as np

import serrate as sr
from support import rng_for, tensor
from support.elementwise_cases import OPS, arity

LENGTHS = [3, 0, 1, 4]
ROWS = sum(LENGTHS)
R, R3 = (None,), (None, 3)  # Ragged operands: the ragged axis, then the trailing shape.
KEEP = np.array([1, 0, 1, 0, 1, 1, 0, 1], bool)
HOLES = np.array([[1, 0, 1, 1, 0], [0] * 5, [0, 0, 1, 0, 0], [1, 1, 0, 1, 1]], bool)


class Case(NamedTuple):
    function: object
    shapes: tuple
    low: float = -2
    high: float = 2


def operand(shape, device, key, low=-1, high=1):
    is_ragged = shape[:1] == (None,)
    values = rng_for(key).uniform(low, high, (ROWS, *shape[1:]) if is_ragged else shape)
    x = tensor(values, device)
    return sr.Ragged.from_lengths(x, LENGTHS) if is_ragged else x


def keep(r):
    return r.with_values(tensor(KEEP, r.device))


def holes(x):
    return tensor(HOLES, x.device)


def _unary(names, low=-2, high=2):
    return {name: Case(getattr(sr, name), (R3,), low, high) for name in names.split()}


def _binary(names, low=-2, high=2):
    meetings = {"": ((2, 1, 3), (4, 1)), " per segment": (R3, (4, 1, 3)), " ragged": ((3,), R3)}
    cases = {}
    for name in names.split():
        op = getattr(sr, name)
        cases |= {name + label: Case(op, pair, low, high) for label, pair in meetings.items()}
        cases[f"{name} numbers"] = Case(
            lambda x, op=op: op(x, 1.3) + op(0.7, x), ((5,),), low, high
        )
    return cases


def _elementwise():
    cases = {}
    for name, op in OPS.items():
        if op.smooth:
            cases |= (_unary if arity(name) == 1 else _binary)(name, *op.smooth)
    return cases


def _reductions(names):
    cases = {}
    for name in names.split():
        op = getattr(sr, name)
        extra = {} if "softmax" in name else {"empty": 0}
        # log_softmax is -inf where the mask is false, which has no differences.
        finite = (lambda y: sr.where(sr.isinf(y), 0, y)) if name == "log_softmax" else (lambda y: y)
        cases |= {
            name: Case(lambda x, op=op: op(x, axis=(0, 2)), ((2, 3, 2),)),
            f"{name} segments": Case(lambda r, op=op, e=extra: op(r, axis=1, **e), (R3,)),
            f"{name} rows": Case(lambda r, op=op: op(r, axis=-1), (R3,)),
            f"{name} all": Case(lambda r, op=op: op(r, axis=None), (R,)),
            f"{name} where": Case(
                lambda r, op=op, e=extra, f=finite: f(op(r, axis=1, where=keep(r), **e)), (R3,)
            ),
        }
    return cases


def ids(x, numbers):
    return tensor(numbers, x.device, "int64")


def row_ids(x, limit):
    return sr.Ragged.from_lengths(ids(x, np.arange(ROWS) * 5 % limit - 1), LENGTHS)


def regrouped(x, weights):
    by = sr.group_by(ids(x, [2, 0, 2, 3, 0]), 4)
    return by.ungroup(sr.cumulative_sum(by.group(x), axis=1) * weights)


def _scans(names):
    cases = {}
    for name in names.split():
        op = getattr(sr, name)
        cases[name] = Case(lambda x, op=op: op(x, axis=0), ((4, 2),))
        cases[f"{name} reversed"] = Case(lambda r, op=op: op(r, axis=1, reverse=True), (R3,))
    return cases


_INDEXING = {
    **_scans("cumulative_sum cumulative_prod cumulative_max cumulative_min logcumsumexp"),
    **{
        f"rolling {op}": Case(lambda r, op=op: sr.rolling(r, 2, op, axis=1), (R3,))
        for op in ("sum", "mean", "max")
    },
    "rolling min": Case(lambda x: sr.rolling(x, 3, "min", axis=0), ((7, 2),)),
    "cumulative_sum initial": Case(lambda r: sr.cumulative_sum(r, 1, include_initial=True), (R,)),
    "linear_scan": Case(lambda r, decay: sr.linear_scan(r, decay, axis=1), (R3, R3)),
    "linear_scan number": Case(lambda x: sr.linear_scan(x, 0.9, reverse=True), ((5,),)),
    "linear_scan per segment": Case(
        lambda r, decay: sr.linear_scan(r, decay, axis=1, reverse=True), (R3, (4, 1, 1))
    ),
    "shift": Case(lambda r: sr.shift(r, 2, axis=1, fill=1.5), (R3,)),
    "shift back": Case(lambda x: sr.shift(x, -1, axis=-1), ((2, 3),)),
    "flip segments": Case(sr.flip, (R3,)),
    "merge_axes": Case(lambda r: sr.merge_axes(sr.Ragged(r, [1, 3]), 1), (R3,)),
    "sort": Case(lambda r: sr.sort(r, axis=1) * sr.positions(r)[..., None], (R3,)),
    "top_k": Case(lambda r: sr.top_k(r, 2, axis=1)[0], (R,)),
    "top_k dense": Case(lambda x: sr.top_k(x, 2, largest=False)[0], ((3, 5),)),
    "take": Case(lambda x: sr.take(x, row_ids(x, 3), axis=0), ((5, 2),)),
    "take elements": Case(lambda x: sr.take(x, ids(x, [[1, -1], [1, 0]]), axis=1), ((2, 3),)),
    "take fill": Case(lambda r: sr.take(r, ids(r, [0, -2, 2]), axis=1, fill=0.5), (R3,)),
    "take twice": Case(lambda x: x[row_ids(x, 3)][:, 1:][..., [1, 1]], ((5, 2),)),
    "take_along_axis": Case(lambda r: sr.take_along_axis(r, sr.positions(r) // 2, axis=1), (R,)),
    "take_along_axis one": Case(
        lambda r: sr.take_along_axis(r, row_ids(r, 3)[..., None], axis=-1), (R3,)
    ),
    "take_along_axis columns": Case(
        lambda x: sr.take_along_axis(x, ids(x, [[2, 0, 2]]), axis=0), ((4, 3),)
    ),
    "take_along_axis broadcast": Case(
        lambda x: sr.take_along_axis(x, ids(x, [[2], [0], [2]]), axis=1), ((1, 3),)
    ),
    "combinations": Case(lambda r: sr.stack(sr.combinations(r, 3), axis=2), (R3,)),
    "cartesian": Case(lambda a, b: sr.multiply(*sr.cartesian(a, b[:, 1:])), (R, R)),
    "slice_segments": Case(lambda r: sr.slice_segments(r, ids(r, [1, 0, 0, -3]), 3), (R3,)),
    "index ids": Case(lambda r: r[ids(r, [3, 0, 3, 1])], (R3,)),
    "index keep": Case(lambda r: r[r.lengths != 1][:, ::-2], (R,)),
    "index row": Case(lambda r: r[2:][:, -1], (R3,)),
    "index rows": Case(lambda r: r[keep(r)], (R3,)),
    "index mask": Case(lambda x: x[holes(x)], ((4, 5),)),
    "index pairs": Case(lambda x: x[ids(x, [0, 1, 1]), :, ids(x, [2, 0, 0])], ((2, 2, 3),)),
    "concat": Case(lambda a, b: sr.concat([a, b, a], axis=1), ((2, 3), (2, 1))),
    "concat batches": Case(lambda a, b: sr.concat([a, b[1:]]), (R3, R3)),
    "concat segments": Case(lambda a, b: sr.concat([b, a, a], axis=1), (R3, (1, 2, 3))),
    "concat trailing": Case(lambda a, b: sr.concat([a, b], axis=2), (R3, (4, 1, 2))),
    "stack": Case(lambda a, b: sr.stack([a, b], axis=-1), (R, R)),
    "ragged": Case(lambda a, b: sr.ragged([a, [], b]), ((2, 3), (1, 3))),
    "roll": Case(lambda r: sr.roll(r, (2, -1), axis=(1, 2)) * sr.positions(r)[..., None], (R3,)),
    "repeat": Case(lambda x: sr.repeat(x, [2, 0, 1], axis=1), ((2, 3),)),
    "tile": Case(lambda x: sr.tile(x, (2, 1, 2)), ((2, 3),)),
    "diff": Case(lambda r, x: sr.diff(r, axis=1, n=2, prepend=x), (R, (4, 1))),
    "moveaxis": Case(lambda x: sr.moveaxis(x, 0, -1), ((2, 3, 2),)),
    "matrix_transpose": Case(sr.matrix_transpose, ((2, 3),)),
    "unstack": Case(lambda x: sr.multiply(*sr.unstack(x)), ((2, 3),)),
    "meshgrid": Case(lambda a, b: sr.multiply(*sr.meshgrid(a, b)), ((2,), (3,))),
    "broadcast_arrays": Case(lambda a, b: sr.multiply(*sr.broadcast_arrays(a, b)), ((2, 1), (3,))),
    "unique_values": Case(sr.unique_values, ((2, 3),)),
    "unique_values segments": Case(lambda r: sr.unique_values(r, axis=1), (R,)),
    "unique_counts segments": Case(lambda r: sr.unique_counts(r, axis=1).values, (R,)),
    "rank": Case(lambda r: r * sr.astype(sr.rank(r, axis=1), r.dtype), (R3,)),
    **{
        name: Case(lambda x, name=name: getattr(sr, name)(x).values, ((2, 3),))
        for name in ("unique_all", "unique_counts", "unique_inverse")
    },
    **_unary("real conj"),
    "group_by": Case(regrouped, ((5, 2), (4, 1, 1))),
    "group_by keys": Case(
        lambda x: sr.sum(sr.group_by(ids(x, [9, -4, 9, 70, -4])).group(x), axis=1), ((5,),)
    ),
    "bincount": Case(lambda x: sr.bincount(ids(x, [2, 0, 2, 3, 0]), 5, weights=x), ((5,),)),
    "bincount rows": Case(lambda x: sr.bincount(ids(x, [2, 0, 2]), 4, weights=x), ((3, 2),)),
}


def attended(q, k, v, **options):
    """The logsumexp is -inf where a query sees no key, which has no differences."""
    out, logsumexp = sr.attention(q, k, v, return_logsumexp=True, **options)
    return out + sr.where(sr.isinf(logsumexp), 0, logsumexp)[..., None]


def scored(q, k, v, table, gain):
    def score(s, h, i, j):
        return sr.where((i + j) % 3 == 0, -sr.inf, sr.tanh(s * gain) * table[h, i - j])

    return attended(q, k, v, score=score, window=(2, 1))


_HEADS = (None, 4, 3), (None, 2, 3), (None, 2, 2)
_ATTENTION = {
    "attention": Case(sr.attention, _HEADS),
    "attention to itself": Case(lambda r: attended(r, r, r, causal=True), (R3,)),
    "attention dense q": Case(attended, ((4, 2, 2, 3), R3, R3)),
    "attention dense k": Case(lambda *x: attended(*x, window=(1, 0)), (R3, (4, 2, 3), (4, 2, 1))),
    "attention score": Case(scored, (*_HEADS, (4, 4), ())),
    "attention dropout": Case(lambda *x: attended(*x, dropout=0.4, seed=3, scale=0.3), _HEADS),
}

_PRODUCTS = [
    ((3,), (3,)),
    ((3,), (2, 3, 4)),
    ((2, 4, 3), (3,)),
    ((4, 3), (3, 2)),
    ((2, 4, 3), (3, 2)),
    ((2, 1, 4, 3), (3, 3, 2)),
    (R3, (3,)),
    (R3, (3, 2)),
    (R3, (4, 3, 2)),
    (R3, (1, 3, 2)),
    ((None, 2, 3), (3, 2)),
]

CASES = {
    **_elementwise(),
    **_unary("ceiling truncate"),
    **_reductions("sum prod mean max min var std logsumexp softmax log_softmax median"),
    "quantile": Case(lambda r: sr.quantile(r, 0.3, axis=1, empty=0), (R3,)),
    **{f"matmul {pair}": Case(sr.matmul, pair) for pair in _PRODUCTS},
    **_INDEXING,
    **_ATTENTION,
    "nearest": Case(lambda a, b: sr.exp(-sr.nearest(a, b, 2)[0]), (R3, R3)),
    "nearest dense b": Case(lambda a, b: sr.nearest(a, b, 2, metric="dot")[0], (R3, (4, 3, 3))),
    "nearest dense a": Case(
        lambda a, b: sr.exp(sr.nearest(a, b, metric="dot")[0]), ((4, 2, 3), R3)
    ),
    "pow integer": Case(lambda x: x**3 + x**2 + x**1 + x**0, ((5,),)),
    "var corrected": Case(lambda r: sr.var(r, axis=1, correction=1, keepdims=True, empty=1), (R3,)),
    "where": Case(lambda r, x: sr.where(keep(r), r, x), (R, (4, 1))),
    "clip": Case(lambda x, low, high: sr.clip(x, low - 1, high + 1), ((40,), (40,), ())),
    "astype": Case(lambda x: x.astype(sr.float64), ((3,),)),
    "asarray": Case(lambda x: sr.asarray(x, copy=True), ((3,),)),
    "to": Case(lambda r: sr.sin(r.to("cpu")).to(r.device), (R,)),
    "segment_outer": Case(sr.segment_outer, (R3, (None, 2))),
    "vecdot": Case(sr.vecdot, ((2, 1, 3), (4, 3))),
    "vecdot segments": Case(lambda a, b: sr.vecdot(a, b, axis=1), (R3, R3)),
    "tensordot": Case(
        lambda a, b: sr.tensordot(a, b, axes=((2, 0), (0, 2))), ((2, 3, 4), (4, 5, 2))
    ),
    "triu": Case(lambda x: sr.triu(x, 1), ((2, 3, 4),)),
    "tril": Case(sr.tril, (R3,)),
    "flip": Case(lambda x: sr.flip(x, 1), ((2, 3),)),
    "reshape": Case(lambda x: sr.reshape(x.T, (-1, 2)), ((3, 4),)),
    "layer_norm": Case(sr.layer_norm, ((2, 4), (4,), (4,))),
    "layer_norm ragged": Case(lambda r, b: sr.layer_norm(r, None, b, eps=0.1), (R3, (3,))),
    "rms_norm": Case(sr.rms_norm, ((4,),)),
    "rms_norm ragged": Case(lambda r, w: sr.rms_norm(r, w, eps=0.1), (R3, (3,))),
    "reshape rows": Case(
        lambda r: sr.reshape(sr.matrix_transpose(r), (-1, None, 3, 1, 2)), ((None, 3, 2),)
    ),
    "dropout": Case(lambda x: sr.dropout(x, 0.4, seed=1), ((3, 4),)),
    "dropout by segment": Case(lambda r: sr.dropout(r, 0.4, seed=[5, 6, 7, 8]), (R3,)),
    "broadcast_to": Case(lambda x: sr.broadcast_to(x, (2, 3, 4)), ((3, 1),)),
    "permute_dims": Case(lambda x: sr.permute_dims(x, (2, 0, 1)), ((2, 3, 4),)),
    "expand_dims": Case(lambda r: sr.expand_dims(r, (2, 4)), (R3,)),
    "squeeze": Case(lambda x: sr.squeeze(x, 1), ((2, 1, 3),)),
    "index": Case(lambda x: x[-1, ::-2, None, 1:], ((2, 5, 3),)),
    "index trailing": Case(lambda r: r[..., 1] * r[:, :, ::2].sum(axis=2), (R3,)),
    "index segment": Case(lambda r: r[-1] * r[2], (R3,), -1, 1),
    "index batch": Case(lambda r: r[1:], (R3,)),
    "Ragged": Case(lambda x: sr.Ragged.from_lengths(x, LENGTHS), ((ROWS, 2),)),
    "Ragged values": Case(lambda r: r.values, (R3,)),
    "Ragged to_padded": Case(lambda r: r.to_padded(7, mask=holes(r)), (R3,)),
    "Ragged from_padded": Case(lambda x: sr.Ragged.from_padded(x, mask=holes(x)), ((4, 5, 2),)),
    **{
        f"pack_segments {side} {limit}": Case(
            lambda x, s=side, n=limit: sr.pack_segments(x, LENGTHS, max_length=n, side=s, fill=1),
            ((ROWS, 2),),
        )
        for side in ("left", "right")
        for limit in (None, 2, 6)
    },
    **{
        f"unpack_segments {side} {size}": Case(
            lambda x, s=side, n=size: sr.unpack_segments(x, LENGTHS, max_length=n, side=s),
            ((4, size, 2),),
        )
        for side in ("left", "right")
        for size in (2, 6)
    },
}

# They give no floats, take no array whose values count, or are not ops at all.
WITHOUT_GRADIENT = """
    any all argmax argmin positions segment_ids
    arange empty empty_like eye full full_like ones ones_like randn zeros zeros_like argsort
    from_dlpack stop_gradient grad value_and_grad vjp fuse pipeline trace producer register_plugin
    tree_map
    cpu cuda opencl device devices best_device frameworks cpu_isa stats reset_peak stream
    rand rand_like randn_like linspace imag count_nonzero nonzero searchsorted isin
    finfo iinfo isdtype result_type can_cast broadcast_shapes
    synchronize empty_cache get_num_threads set_num_threads
""" + " ".join(name for name, op in OPS.items() if not op.smooth and name not in CASES)
