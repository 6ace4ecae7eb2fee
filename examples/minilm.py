"""A BERT sentence encoder, such as all-MiniLM-L6-v2, on batches with no padding and no mask."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import serrate as sr


@dataclass
class Linear:
    weight: sr.Tensor  # (inputs, outputs)
    bias: sr.Tensor

    def __call__(self, x: sr.Ragged) -> sr.Ragged:
        return x @ self.weight + self.bias


@dataclass
class Norm:
    weight: sr.Tensor
    bias: sr.Tensor
    eps: float

    def __call__(self, x: sr.Ragged) -> sr.Ragged:
        return sr.layer_norm(x, self.weight, self.bias, eps=self.eps)


@dataclass
class SelfAttention:
    heads: int
    qkv: Linear
    out: Linear
    norm: Norm

    def __call__(self, x: sr.Ragged) -> sr.Ragged:
        qkv = sr.reshape(self.qkv(x), (-1, None, 3, self.heads, -1))
        mixed = sr.attention(qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2])
        return self.norm(self.out(sr.reshape(mixed, (-1, None, -1))) + x)


@dataclass
class FeedForward:
    up: Linear
    down: Linear
    norm: Norm

    def __call__(self, x: sr.Ragged) -> sr.Ragged:
        return self.norm(self.down(sr.gelu(self.up(x))) + x)


@dataclass
class Encoder:
    words: sr.Tensor
    positions: sr.Tensor
    norm: Norm
    layers: list[tuple[SelfAttention, FeedForward]]


@sr.fuse
def embed(model: Encoder, tokens: sr.Ragged) -> sr.Tensor:
    """A unit vector for each text, from its token ids."""
    x = model.norm(model.words[tokens] + model.positions[sr.positions(tokens)])
    for self_attention, feed_forward in model.layers:
        x = feed_forward(self_attention(x))
    mean = sr.mean(x, axis=1)
    return mean * sr.rsqrt(sr.sum(mean * mean, axis=1, keepdims=True))


def from_bert(
    config: Mapping[str, Any],
    weights: Mapping[str, NDArray[np.float32]],
    device: sr.Device,
    dtype: sr.DType = sr.float32,
) -> Encoder:
    """From the configuration and the state dict of transformers' `BertModel`."""

    def tensor(array: NDArray[np.float32]) -> sr.Tensor:
        return sr.asarray(np.ascontiguousarray(array), dtype=dtype, device=device)

    def linear(*names: str) -> Linear:
        """Layers that read the same input are joined, so that they are one product."""
        weight = np.concatenate([weights[f"{name}.weight"] for name in names])
        bias = np.concatenate([weights[f"{name}.bias"] for name in names])
        return Linear(tensor(weight.T), tensor(bias))

    def norm(name: str) -> Norm:
        weight, bias = (tensor(weights[f"{name}.LayerNorm.{part}"]) for part in ("weight", "bias"))
        return Norm(weight, bias, config["layer_norm_eps"])

    def layer(name: str) -> tuple[SelfAttention, FeedForward]:
        qkv = linear(*(f"{name}.attention.self.{part}" for part in ("query", "key", "value")))
        out, heads = linear(f"{name}.attention.output.dense"), config["num_attention_heads"]
        up, down = linear(f"{name}.intermediate.dense"), linear(f"{name}.output.dense")
        return (
            SelfAttention(heads, qkv, out, norm(f"{name}.attention.output")),
            FeedForward(up, down, norm(f"{name}.output")),
        )

    # Every token of a single text has type 0, so that row is added once, here.
    first_type = weights["embeddings.token_type_embeddings.weight"][0]
    return Encoder(
        tensor(weights["embeddings.word_embeddings.weight"]),
        tensor(weights["embeddings.position_embeddings.weight"] + first_type),
        norm("embeddings"),
        [layer(f"encoder.layer.{i}") for i in range(config["num_hidden_layers"])],
    )
