"""Making batches, and padding them."""

import numpy as np
from support import INF
from support.oracles import pad

from .arrays import Array, batch_of, cast, limit, require
from .nesting import at_any_depth


def _lengths(given):
    return given.data.astype(np.int64) if isinstance(given, Array) else given


class Ragged:
    @staticmethod
    def from_lengths(values, lengths):
        lengths = _lengths(lengths)
        require((lengths >= 0).all() and lengths.sum() == values.shape[0])
        return Array(values.data, values.dtype, (lengths, *values.levels))

    @staticmethod
    def from_offsets(values, offsets):
        return Ragged.from_lengths(values, np.diff(offsets.data))

    @staticmethod
    def from_padded(padded, lengths=None, mask=None, side="right"):
        if mask is None:
            lengths, size = _lengths(lengths), padded.shape[1]
            require((lengths <= size).all())
            indices = np.arange(size) if side == "right" else np.arange(size)[::-1]
            keep = indices < lengths[:, None]
        else:
            keep = mask.data != 0
        require(keep.shape == padded.shape[:2])
        return Array(padded.data[keep], padded.dtype, (keep.sum(axis=1),))


def _padded(x, fill, max_length, side):
    size = int(x.lengths.max(initial=0)) if max_length is None else max_length
    limit(len(x.lengths), size, *x.shape[2:])
    padded, present = pad(x.parts or [x.data], size, cast(fill, x.dtype).data, side)
    return Array(padded[: len(x.lengths)], x.dtype), Array(present[: len(x.lengths)], "bool")


def to_padded(x, fill=0, max_length=None, side="right", mask=None):
    if x.depth > 1:
        require(max_length is None and mask is None)
        x = Ragged.from_lengths(to_padded(x.values, fill, side=side), x.lengths)
    if mask is None:
        return _padded(x, fill, max_length, side)[0]
    keep = mask.data != 0
    require(np.array_equal(keep.sum(axis=1), x.lengths))
    padded = np.full(keep.shape + x.shape[2:], cast(fill, x.dtype).data)
    padded[keep] = x.data
    return Array(padded, x.dtype)


def pack_segments(
    data, lengths, max_length=None, fill=0, pad_minf=False, side="right", return_presence_mask=False
):
    require(not data.is_ragged and (data.is_float or not pad_minf))
    both = _padded(Ragged.from_lengths(data, lengths), -INF if pad_minf else fill, max_length, side)
    return both if return_presence_mask else both[0]


def unpack_segments(packed, lengths, max_length=None, side="right"):
    lengths = _lengths(lengths)
    if max_length is not None:
        require(max_length == packed.shape[1])
        lengths = np.minimum(lengths, max_length)
    return Array(Ragged.from_padded(packed, lengths, side=side).data, packed.dtype)


def _numbered(x, number):
    require(x.depth == 1)
    parts = [number(i, length) for i, length in enumerate(x.lengths)]
    return batch_of(parts, Array([], "int64"))


FUNCTIONS = {
    "Ragged": Ragged,
    "pack_segments": pack_segments,
    "unpack_segments": unpack_segments,
    "positions": at_any_depth(lambda x: _numbered(x, lambda i, length: np.arange(length))),
    "segment_ids": lambda x: _numbered(x, lambda i, length: np.full(length, i)),
}
