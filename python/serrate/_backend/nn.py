"""The NN plugin: activations, and their gradients from the forward input `x`."""

from __future__ import annotations

from collections.abc import Callable

from serrate import _core
from serrate._backend.operands import HasDevice, read, write
from serrate._backend.shared_tensor import SharedTensor
from serrate._core import Tensor
from serrate._fuse import fuse


def sigmoid(backend: HasDevice, x: object, out: SharedTensor) -> None:
    """out = 1 / (1 + exp(-x))."""
    write("sigmoid", backend, "out", out, _core.sigmoid(read(backend, x)))


def relu(backend: HasDevice, x: object, out: SharedTensor) -> None:
    """out = max(x, 0)."""
    write("relu", backend, "out", out, _core.relu(read(backend, x)))


def tanh(backend: HasDevice, x: object, out: SharedTensor) -> None:
    """out = tanh(x)."""
    write("tanh", backend, "out", out, _core.tanh(read(backend, x)))


def softmax(backend: HasDevice, x: object, out: SharedTensor) -> None:
    """out = the softmax of x along its last axis."""
    write("softmax", backend, "out", out, _core.softmax(read(backend, x)))


def log_softmax(backend: HasDevice, x: object, out: SharedTensor) -> None:
    """out = the log of the softmax of x along its last axis."""
    write("log_softmax", backend, "out", out, _core.log_softmax(read(backend, x)))


def sigmoid_grad(backend: HasDevice, x: object, grad: object, out: SharedTensor) -> None:
    """out = the gradient at x, given that of sigmoid(x)."""
    _backward("sigmoid_grad", _sigmoid_rule, backend, x, grad, out)


def relu_grad(backend: HasDevice, x: object, grad: object, out: SharedTensor) -> None:
    """out = the gradient at x, given that of relu(x). It is 0 at 0."""
    _backward("relu_grad", _relu_rule, backend, x, grad, out)


def tanh_grad(backend: HasDevice, x: object, grad: object, out: SharedTensor) -> None:
    """out = the gradient at x, given that of tanh(x)."""
    _backward("tanh_grad", _tanh_rule, backend, x, grad, out)


def softmax_grad(backend: HasDevice, x: object, grad: object, out: SharedTensor) -> None:
    """out = the gradient at x, given that of softmax(x)."""
    _backward("softmax_grad", _softmax_rule, backend, x, grad, out)


def log_softmax_grad(backend: HasDevice, x: object, grad: object, out: SharedTensor) -> None:
    """out = the gradient at x, given that of log_softmax(x)."""
    _backward("log_softmax_grad", _log_softmax_rule, backend, x, grad, out)


def _backward(
    op: str,
    rule: Callable[[Tensor, Tensor], Tensor],
    backend: HasDevice,
    x: object,
    grad: object,
    out: SharedTensor,
) -> None:
    point, upstream = read(backend, x), read(backend, grad)
    if point.shape != upstream.shape:
        raise ValueError(f"{op}: grad must have x's shape {point.shape}, got {upstream.shape}.")
    write(op, backend, "out", out, rule(point, upstream))


# These two do not subtract from 1, which would lose every digit where the curves flatten.
@fuse
def _sigmoid_rule(x: Tensor, grad: Tensor) -> Tensor:
    return grad * _core.sigmoid(x) * _core.sigmoid(-x)


@fuse
def _tanh_rule(x: Tensor, grad: Tensor) -> Tensor:
    return grad / _core.square(_core.cosh(x))


@fuse
def _relu_rule(x: Tensor, grad: Tensor) -> Tensor:
    return _core.where(x > 0, grad, 0)


@fuse
def _softmax_rule(x: Tensor, grad: Tensor) -> Tensor:
    weights = _core.softmax(x)
    return weights * (grad - _core.sum(grad * weights, axis=-1, keepdims=True))


@fuse
def _log_softmax_rule(x: Tensor, grad: Tensor) -> Tensor:
    return grad - _core.softmax(x) * _core.sum(grad, axis=-1, keepdims=True)
