"""Adds `backend.standardize(x, out)`, which runs on every device."""

import serrate as sr


@sr.fuse
def _standardized(x: sr.Tensor, eps: float) -> sr.Tensor:
    centred = x - sr.mean(x, axis=-1, keepdims=True)
    return centred * sr.rsqrt(sr.mean(centred * centred, axis=-1, keepdims=True) + eps)


def standardize(
    backend: sr.Backend, x: sr.SharedTensor, out: sr.SharedTensor, eps: float = 1e-5
) -> None:
    """Scale x to mean 0 and variance 1 along its last axis."""
    if out.shape != x.shape:
        raise ValueError(f"standardize: out must have shape {x.shape}, got {out.shape}.")
    result = _standardized(x.read(backend.device), eps)
    out.write_only(backend.device)[...] = result
