"""A record for each public op, and the reason for each public function that has none.

A peer that refuses a dtype is left out of that cell. Where serrate promises new memory and a peer
gives a view, as for `flip`, the peer copies it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.op_sweep.cases import BOOL, DTYPES, FLOATS, INTEGERS, NUMBERS
from bench.op_sweep.in_segments import IN_SEGMENTS
from bench.op_sweep.record import Function, Record

WITHOUT_RECORD = {
    "is about devices or memory": "best_device cpu cpu_isa cuda device devices empty_cache "
    "frameworks get_num_threads opencl register_plugin reset_peak set_num_threads stats stream "
    "synchronize",
    "is about dtypes or shapes": "broadcast_shapes can_cast finfo iinfo isdtype result_type",
    "transforms or inspects a function": "fuse grad pipeline producer stop_gradient trace tree_map "
    "value_and_grad vjp",
    "is timed by the benchmark's ADL queries": "cartesian combinations",
    "is another name for an op": "ceiling truncate",
    "has nothing to do without complex numbers": "conj imag real",
    "has rows of its own in the benchmark": "attention nearest segment_outer",
}

_TORCH_NAMES = {"bitwise_invert": "bitwise_not", "equal": "eq"}


def _named(name: str, *arguments: Any, **keywords: Any) -> Function:
    return lambda xp, *operands: getattr(xp, name)(*operands, *arguments, **keywords)


def _functional(name: str) -> Function:
    return lambda torch, *operands: getattr(torch.nn.functional, name)(*operands)


def _alike(names: str, operands: str, dtypes: tuple[str, ...], **fields: Any) -> Iterator[Record]:
    for name in names.split():
        torch = _named(_TORCH_NAMES.get(name, name))
        yield Record(name, _named(name), operands, dtypes, **{"torch": torch, **fields})


def _elementwise() -> Iterator[Record]:
    flat = {"has_gradient": False}
    yield from _alike("acos asin asinh atan atanh cos cosh sin sinh tan tanh", "x", FLOATS)
    yield from _alike("exp exp2 expm1 log log10 log1p log2 reciprocal sqrt", "x", FLOATS)
    yield from _alike("acosh", "over_one", FLOATS)
    yield from _alike("erf rsqrt sigmoid", "x", FLOATS, numpy=None)
    yield from _alike("abs negative square", "x", NUMBERS)
    yield Record("positive", _named("positive"), "x", NUMBERS, torch=_named("clone"))
    yield from _alike("ceil floor round sign trunc", "keys", NUMBERS, **flat)
    yield from _alike("isfinite isinf isnan signbit", "x", FLOATS, **flat)
    yield from _alike("add divide maximum minimum multiply remainder subtract", "x y", NUMBERS)
    yield from _alike("atan2 copysign hypot logaddexp", "x y", FLOATS)
    yield from _alike("pow", "x over_one", NUMBERS)
    yield from _alike("nextafter", "x y", FLOATS, **flat)
    yield from _alike("floor_divide greater greater_equal less less_equal", "x y", NUMBERS, **flat)
    yield from _alike("equal not_equal", "x y", DTYPES, **flat)
    yield from _alike("bitwise_and bitwise_or bitwise_xor", "x y", INTEGERS + BOOL)
    yield from _alike("bitwise_invert", "x", INTEGERS + BOOL)
    yield from _alike("bitwise_left_shift bitwise_right_shift", "x over_one", INTEGERS)
    yield from _alike("logical_and logical_or logical_xor", "x y", BOOL)
    yield from _alike("logical_not", "x", BOOL)
    for name in ("gelu", "relu", "silu"):
        yield Record(name, _named(name), "x", FLOATS, numpy=None, torch=_functional(name))
    yield Record("add:row", _named("add"), "x row", NUMBERS)
    yield Record("add:column", lambda xp, x, column: x + column[:, None], "x column", NUMBERS)
    yield Record("multiply:scalar", lambda xp, x: x * 2, "x", NUMBERS)
    yield Record("pow:scalar", lambda xp, x: x**2, "x", NUMBERS)
    yield Record("floor_divide:scalar", lambda xp, x: x // 7, "keys", NUMBERS, has_gradient=False)
    yield Record("clip", _named("clip", 2, 50), "keys", NUMBERS)
    yield Record("where", lambda xp, x, y, mask: xp.where(mask, x, y), "x y mask")
    for dtype in ("float32", "int32"):
        yield Record(
            f"astype:{dtype}",
            lambda xp, x, dtype=dtype: x.astype(getattr(xp, dtype)),
            torch=lambda torch, x, dtype=dtype: x.to(getattr(torch, dtype), copy=True),
            has_gradient=False,
        )


def _reductions() -> Iterator[Record]:
    for axis in (None, 0, 1):
        dim = (0, 1) if axis is None else axis

        def record(name: str, *more: Any, axis: int | None = axis, **fields: Any) -> Record:
            suffix = "" if axis is None else f":axis={axis}"
            return Record(name + suffix, _named(name, axis=axis), *more, **fields)

        yield record("sum")
        yield record("mean", "x", FLOATS)
        yield record("prod", "near_one", NUMBERS, torch=_named("prod", *[axis][: axis is not None]))
        yield record("logsumexp", "x", FLOATS, numpy=None, torch=_named("logsumexp", dim))
        yield record("count_nonzero", torch=_named("count_nonzero", dim), has_gradient=False)
        # NumPy stops at the first element that settles it, so these are given none.
        yield record("all", "x", NUMBERS, has_gradient=False)
        yield record("any", "zeros", BOOL + NUMBERS)
        for name in ("max", "min"):
            yield record(name, "keys", NUMBERS, torch=_named(f"a{name}", dim))
            yield record(f"arg{name}", "keys", NUMBERS, has_gradient=False)
        yield record("median", "keys", FLOATS, torch=_named("quantile", 0.5, axis))
        for name in ("std", "var"):
            yield record(name, "x", FLOATS, torch=_named(name, dim, correction=0))
    yield Record("quantile", _named("quantile", 0.9, axis=1), "keys", FLOATS)
    yield Record(
        "vecdot", _named("vecdot"), "x y", FLOATS, torch=lambda t, *xs: t.linalg.vecdot(*xs)
    )
    yield Record("matmul", _named("matmul"), "x weights", ("float32", "float64", "int64"))
    yield Record("matmul:vector", _named("matmul"), "x row", FLOATS)
    yield Record("matmul:left", lambda xp, x, column: column @ x, "x column", FLOATS)
    yield Record("tensordot", _named("tensordot"), "x y", FLOATS)


def _shifted(xp: Any, x: Any, axis: int) -> Any:
    result = xp.zeros_like(x)
    before = (slice(None),) * axis
    result[(*before, slice(1, None))] = x[(*before, slice(-1))]
    return result


def _along_an_axis() -> Iterator[Record]:
    for axis in (0, 1):

        def record(name: str, *more: Any, axis: int = axis, **fields: Any) -> Record:
            return Record(f"{name}:axis={axis}", _named(name, axis=axis), *more, **fields)

        yield record("cumulative_sum", torch=_named("cumsum", axis))
        yield record("cumulative_prod", "near_one", NUMBERS, torch=_named("cumprod", axis))
        for name in ("max", "min"):
            yield record(
                f"cumulative_{name}",
                "keys",
                NUMBERS,
                numpy=lambda n, x, f=f"{name}imum", a=axis: getattr(n, f).accumulate(x, a),
                torch=lambda t, x, f=f"cum{name}", a=axis: getattr(t, f)(x, a).values,
            )
        for name in ("logcumsumexp", "softmax", "log_softmax"):
            yield record(name, "x", FLOATS, numpy=None, torch=_named(name, axis))
        yield record("diff", "x", NUMBERS)
        yield record("sort", "keys", NUMBERS, torch=lambda t, x, a=axis: t.sort(x, a).values)
        yield record(
            "argsort",
            "keys",
            NUMBERS,
            numpy=_named("argsort", axis=axis, stable=True),
            torch=_named("argsort", dim=axis, stable=True),
            has_gradient=False,
        )

        def ranked(xp: Any, x: Any, axis: int = axis) -> Any:
            return xp.argsort(xp.argsort(x, axis=axis, stable=True), axis) + 1

        yield Record(
            f"rank:axis={axis}",
            _named("rank", axis=axis, ties="ordinal"),
            "keys",
            NUMBERS,
            numpy=ranked,
            torch=ranked,
            has_gradient=False,
        )
        shifted = lambda xp, x, axis=axis: _shifted(xp, x, axis)  # noqa: E731
        yield Record(f"shift:axis={axis}", _named("shift", 1, axis), numpy=shifted, torch=shifted)
        pairs = lambda xp, x, axis=axis: x + _shifted(xp, x, axis)  # noqa: E731
        rolling = _named("rolling", 2, "sum", axis=axis)
        yield Record(f"rolling:axis={axis}", rolling, "x", FLOATS, pairs, pairs)
        yield Record(f"roll:axis={axis}", _named("roll", 3, axis))
        yield Record(
            f"repeat:axis={axis}",
            _named("repeat", 2, axis),
            torch=_named("repeat_interleave", 2, axis),
        )
        for name in ("concat", "stack"):
            yield Record(
                f"{name}:axis={axis}",
                lambda xp, *xs, f=name, a=axis: getattr(xp, f)(xs, axis=a),
                "x y",
            )
    # Neither peer has a recurrence, but one that does not decay is their running sum.
    cumsum = _named("cumsum", 1)
    yield Record("linear_scan", _named("linear_scan", 1.0, 1), "x", FLOATS, cumsum, cumsum)
    for name, eps in (("layer_norm", 1e-5), ("rms_norm", 1e-6)):
        yield Record(
            name,
            _named(name),
            "x row",
            FLOATS,
            numpy=None,
            torch=lambda t, x, w, f=name, eps=eps: getattr(t.nn.functional, f)(
                x, w.shape, w, eps=eps
            ),
        )
    yield Record(
        "top_k",
        lambda xp, x: xp.top_k(x, 2)[0],
        "keys",
        NUMBERS,
        numpy=lambda xp, x: np.sort(np.partition(x, -2)[:, -2:])[:, ::-1],
        torch=lambda torch, x: torch.topk(x, 2).values,
    )


def _assign(target: Any, index: Any, value: Any) -> Any:
    target[index] = value
    return target


def _indexing() -> Iterator[Record]:
    flat: dict[str, Any] = {"has_gradient": False}
    yield Record("__getitem__:rows", lambda xp, x, ids: x[ids], "x row_ids")
    yield Record("__getitem__:columns", lambda xp, x, ids: x[:, ids], "x column_ids")
    yield Record("__getitem__:mask", lambda xp, x, mask: x[mask], "x mask")
    yield Record("__getitem__:slice", lambda xp, x: x[1:, ::2])
    yield Record("__setitem__:all", lambda xp, x, y: _assign(x, ..., y), "target y", **flat)
    yield Record("__setitem__:rows", lambda xp, *xs: _assign(*xs), "target row_ids y", **flat)
    yield Record("__setitem__:mask", lambda xp, x, m: _assign(x, m, True), "target mask", **flat)
    yield Record("__imul__", lambda xp, x, y: x.__imul__(y), "target ones", NUMBERS, **flat)
    yield Record(
        "take", _named("take", axis=0), "x row_ids", torch=lambda t, x, ids: x.index_select(0, ids)
    )
    yield Record(
        "take_along_axis",
        _named("take_along_axis", axis=1),
        "x ids",
        torch=lambda t, x, ids: x.gather(1, ids),
    )
    yield Record(
        "nonzero", _named("nonzero"), "x", BOOL + NUMBERS, torch=_named("nonzero", as_tuple=True)
    )
    yield Record("searchsorted", _named("searchsorted"), "sorted keys", NUMBERS, **flat)
    yield Record("isin", _named("isin"), "keys sorted", NUMBERS, **flat)
    yield Record(
        "unique_values",
        _named("unique_values"),
        "keys",
        NUMBERS,
        _named("unique"),
        _named("unique"),
        **flat,
    )
    for name in ("counts", "inverse"):
        peer = _named("unique", **{f"return_{name}": True})
        yield Record(
            f"unique_{name}", _named(f"unique_{name}"), "keys", NUMBERS, peer, peer, **flat
        )
    yield Record(
        "unique_all",
        lambda xp, x: xp.unique_all(x).values,
        "keys",
        NUMBERS,
        torch=lambda torch, x: torch.unique(x, return_inverse=True, return_counts=True)[0],
        **flat,
    )
    by_sorting = lambda xp, x, ids: x[xp.argsort(ids, stable=True)]  # noqa: E731
    yield Record(
        "group_by",
        lambda xp, x, ids: xp.group_by(ids, len(x)).group(x).values,
        "x row_ids",
        numpy=by_sorting,
        torch=by_sorting,
    )
    yield Record(
        "bincount",
        lambda xp, ids: xp.bincount(ids, len(ids)),
        "row_ids",
        numpy=lambda np, ids: np.bincount(ids, minlength=len(ids)),
        torch=lambda torch, ids: torch.bincount(ids, minlength=len(ids)),
        has_gradient=False,
    )


def _shapes() -> Iterator[Record]:
    yield Record("asarray:copy", _named("asarray", copy=True), has_gradient=False)
    yield Record("from_dlpack", _named("from_dlpack"), has_gradient=False)
    yield Record("reshape", _named("reshape", (-1,)))
    yield Record("flip", _named("flip", (0, 1)), numpy=lambda xp, x: xp.flip(x).copy())
    yield Record("roll", _named("roll", 3))
    yield Record("tile", _named("tile", (2, 2)))
    yield from _alike("tril triu", "x", DTYPES)
    yield Record("expand_dims", _named("expand_dims", 0), torch=_named("unsqueeze", 0))
    yield Record("squeeze", lambda xp, x: xp.squeeze(x[None], 0))
    yield Record("moveaxis", _named("moveaxis", 0, 1))
    yield Record("permute_dims", _named("permute_dims", (1, 0)), torch=_named("permute", (1, 0)))
    yield Record("matrix_transpose", _named("matrix_transpose"), torch=lambda torch, x: x.mT)
    yield Record("broadcast_to", lambda xp, x: xp.broadcast_to(x, (2, *x.shape)))
    yield Record(
        "broadcast_arrays", _named("broadcast_arrays"), "x row", torch=_named("broadcast_tensors")
    )
    yield Record(
        "meshgrid",
        _named("meshgrid", indexing="ij"),
        "column row",
        torch=lambda t, *xs: tuple(each.contiguous() for each in t.meshgrid(*xs, indexing="ij")),
    )
    yield Record(
        "unstack", lambda xp, x: xp.unstack(x[:1000]), torch=lambda torch, x: x[:1000].unbind()
    )


def _creation() -> Iterator[Record]:
    def record(
        name: str, function: Function, dtypes: tuple[str, ...] = DTYPES, **fields: Any
    ) -> Record:
        if not name.endswith("_like"):
            fields |= {"operands": "shape like", "layouts": ("contiguous", "narrow")}
        return Record(name, function, dtypes=dtypes, has_gradient=False, **fields)

    for name, fill in (("zeros", ()), ("ones", ()), ("full", (1,)), ("empty", ())):
        is_repeatable = name != "empty"
        make = lambda xp, shape, like, f=name, v=fill: getattr(xp, f)(shape, *v, **like)  # noqa: E731
        yield record(name, make, is_repeatable=is_repeatable)
        yield record(f"{name}_like", _named(f"{name}_like", *fill), is_repeatable=is_repeatable)
    yield record("eye", lambda xp, shape, like: xp.eye(*shape, **like))
    yield record("arange", lambda xp, s, like: xp.arange(s[0] * s[1], **like), ("int64", "float32"))
    yield record("linspace", lambda xp, s, like: xp.linspace(0, 1, s[0] * s[1], **like), FLOATS)
    random: dict[str, Any] = {"numpy": None, "is_repeatable": False}
    for name in ("rand", "randn"):
        yield record(
            name,
            lambda xp, shape, like, f=name: getattr(xp, f)(shape, seed=0, **like),
            FLOATS,
            torch=lambda torch, shape, like, f=name: getattr(torch, f)(shape, **like),
            **random,
        )
        name = f"{name}_like"
        yield record(name, _named(name, seed=0), FLOATS, torch=_named(name), **random)
    yield Record(
        "dropout",
        _named("dropout", 0.5, seed=0),
        "x",
        FLOATS,
        torch=_functional("dropout"),
        **random,
    )


def _segment_ids(xp: Any, x: Any, lengths: Any) -> Any:
    if xp is np:
        return np.repeat(np.arange(len(lengths)), lengths)
    return xp.repeat_interleave(lengths, output_size=len(x))


def _positions(xp: Any, x: Any, lengths: Any) -> Any:
    starts = xp.cumsum(lengths, 0) - lengths
    return xp.arange(len(x), device=x.device) - starts[_segment_ids(xp, x, lengths)]


def _presence(xp: Any, lengths: Any) -> Any:
    return xp.arange(int(lengths.max()), device=lengths.device) < lengths[:, None]


def _pack(xp: Any, x: Any, lengths: Any) -> Any:
    present = _presence(xp, lengths)
    return _assign(
        xp.zeros((*present.shape, x.shape[1]), dtype=x.dtype, device=x.device), present, x
    )


def _segments() -> Iterator[Record]:
    def record(name: str, function: Function, peer: Function, **fields: Any) -> Record:
        return Record(name, function, "x lengths", numpy=peer, torch=peer, **fields)

    for name, peer in (("segment_ids", _segment_ids), ("positions", _positions)):
        yield record(
            name,
            lambda xp, x, lengths, f=name: (
                getattr(xp, f)(xp.Ragged.from_lengths(x, lengths)).values
            ),
            peer,
            dtypes=("float32",),
            has_gradient=False,
        )
    yield record(
        "slice_segments",
        lambda xp, x, lengths: xp.slice_segments(xp.Ragged.from_lengths(x, lengths), 1).values,
        lambda xp, x, lengths: x[_positions(xp, x, lengths) >= 1],
    )
    yield Record(
        "merge_axes",
        lambda xp, x, inner, outer: xp.merge_axes(xp.Ragged(xp.Ragged(x, inner), outer), 1).lengths,
        "x segments outer_segments",
        ("float32",),
        numpy=lambda xp, x, inner, outer: xp.add.reduceat(inner.lengths, outer.starts),
        torch=lambda xp, x, inner, outer: xp.zeros_like(outer.lengths).index_add_(
            0, outer.ids, inner.lengths
        ),
        has_gradient=False,
    )
    yield record("pack_segments", _named("pack_segments"), _pack)
    yield record(
        "unpack_segments",
        lambda xp, x, lengths: xp.unpack_segments(xp.pack_segments(x, lengths), lengths),
        lambda xp, x, lengths: _pack(xp, x, lengths)[_presence(xp, lengths)],
    )
    concat = lambda xp, x, y: xp.concat([x, y])  # noqa: E731
    yield Record(
        "ragged",
        lambda xp, x, y: xp.ragged([x, y]).values,
        "x y",
        DTYPES,
        concat,
        concat,
        has_gradient=False,
    )


RECORDS = (
    *_elementwise(),
    *_reductions(),
    *_along_an_axis(),
    *_indexing(),
    *_shapes(),
    *_creation(),
    *_segments(),
    *IN_SEGMENTS,
)
