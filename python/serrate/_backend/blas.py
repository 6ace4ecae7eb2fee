"""The BLAS plugin. As in BLAS, a vector is all of a tensor's elements, whatever its shape."""

from __future__ import annotations

import numpy as np

from serrate import _core
from serrate._backend.operands import HasDevice, check_output, read, write
from serrate._backend.shared_tensor import SharedTensor
from serrate._core import Tensor
from serrate._dtypes import FLOATS, HALVES
from serrate._fuse import fuse


def asum(backend: HasDevice, x: object, out: SharedTensor) -> None:
    """out = the sum of |x|."""
    check_output("asum", "out", out)
    write("asum", backend, "out", out, _asum(read(backend, x), out.dtype))


def nrm2(backend: HasDevice, x: object, out: SharedTensor) -> None:
    """out = the Euclidean norm of x. No square overflows or underflows on the way."""
    check_output("nrm2", "out", out, _core.float32)
    write("nrm2", backend, "out", out, _nrm2(read(backend, x), out.dtype))


def dot(backend: HasDevice, x: object, y: object, out: SharedTensor) -> None:
    """out = the sum of x * y."""
    check_output("dot", "out", out)
    write("dot", backend, "out", out, _dot(*_pair("dot", backend, x, y), out.dtype))


def axpy(backend: HasDevice, alpha: object, x: object, y: SharedTensor) -> None:
    """y = alpha * x + y."""
    check_output("axpy", "y", y)
    factor = _factor("axpy", backend, alpha)
    write("axpy", backend, "y", y, _axpy(factor, *_pair("axpy", backend, x, y)))


def scal(backend: HasDevice, alpha: object, x: SharedTensor) -> None:
    """x = alpha * x."""
    check_output("scal", "x", x)
    write("scal", backend, "x", x, read(backend, x) * _factor("scal", backend, alpha))


def copy(backend: HasDevice, x: object, y: SharedTensor) -> None:
    """y = x."""
    check_output("copy", "y", y)
    write("copy", backend, "y", y, _shaped_like("copy", read(backend, x), y))


def swap(backend: HasDevice, x: SharedTensor, y: SharedTensor) -> None:
    """Exchange the values of x and y."""
    check_output("swap", "x", x)
    check_output("swap", "y", y)
    if x.dtype != y.dtype:
        raise TypeError(f"swap: x and y must have one dtype, got {x.dtype} and {y.dtype}.")
    first, second = _pair("swap", backend, x, y)
    saved = first.astype(x.dtype, copy=True)
    write("swap", backend, "x", x, second.reshape(x.shape))
    write("swap", backend, "y", y, saved)


def gemm(
    backend: HasDevice,
    a: object,
    b: object,
    c: SharedTensor,
    alpha: object = 1,
    beta: object = 0,
    trans_a: bool = False,
    trans_b: bool = False,
) -> None:
    """c = alpha * a @ b + beta * c, with a or b transposed if asked. Beta 0 does not read c."""
    check_output("gemm", "c", c)
    left, right = read(backend, a), read(backend, b)
    if min(left.ndim, right.ndim) < 2:
        raise ValueError(
            f"gemm: a and b must be matrices, got shapes {left.shape} and {right.shape}."
        )
    scale, c_scale = _factor("gemm", backend, alpha), _factor("gemm", backend, beta)
    left, right = left.mT if trans_a else left, right.mT if trans_b else right
    if c.dtype != left.dtype or c.dtype != right.dtype:
        left, right = _widened(left, c.dtype), _widened(right, c.dtype)
    try:
        result = left @ right
    except ValueError as error:
        raise ValueError(f"gemm: {error}") from None
    if result.shape != c.shape:
        raise ValueError(f"gemm: c must have shape {result.shape}, got {c.shape}.")
    if c_scale != 0:
        result = _combine(scale, result, c_scale, read(backend, c))
    elif isinstance(scale, Tensor) or scale != 1:
        result = result * scale
    write("gemm", backend, "c", c, result)


def _shaped_like(op: str, x: Tensor, y: Tensor | SharedTensor) -> Tensor:
    if x.size != y.size:
        raise ValueError(
            f"{op}: x and y must have as many elements, got shapes {x.shape} and {y.shape}."
        )
    return x.reshape(y.shape)


def _pair(op: str, backend: HasDevice, x: object, y: object) -> tuple[Tensor, Tensor]:
    second = read(backend, y)
    return _shaped_like(op, read(backend, x), second), second


def _factor(op: str, backend: HasDevice, alpha: object) -> Tensor | float:
    if isinstance(alpha, np.generic):
        alpha = alpha.item()
    if isinstance(alpha, int | float):
        return alpha
    factor = read(backend, alpha)
    if factor.size != 1:
        raise ValueError(f"{op}: alpha must be one number, got shape {factor.shape}.")
    return factor.reshape(())


def _widened(x: Tensor, dtype: _core.DType) -> Tensor:
    """`x` in a type that loses nothing which a result of `dtype` could hold."""
    if x.dtype in FLOATS or dtype in FLOATS:
        dtype = _core._promote(x.dtype, dtype)
    return x.astype(_core.float32 if dtype in HALVES else dtype, copy=False)


@fuse
def _asum(x: Tensor, dtype: _core.DType) -> Tensor:
    return _core.sum(abs(_widened(x, dtype)))


@fuse
def _nrm2(x: Tensor, dtype: _core.DType) -> Tensor:
    x = _widened(x, dtype)
    largest = _core.max(abs(x), empty=0)
    scale = _core.where((largest > 0) & _core.isfinite(largest), largest, 1)
    return scale * _core.sqrt(_core.sum(_core.square(x / scale)))


@fuse
def _dot(x: Tensor, y: Tensor, dtype: _core.DType) -> Tensor:
    return _core.sum(_widened(x, dtype) * _widened(y, dtype))


@fuse
def _axpy(alpha: Tensor | float, x: Tensor, y: Tensor) -> Tensor:
    return _widened(x, y.dtype) * alpha + y


@fuse
def _combine(alpha: Tensor | float, x: Tensor, beta: Tensor | float, y: Tensor) -> Tensor:
    return x * alpha + y * beta
