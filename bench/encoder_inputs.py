"""An encoder of all-MiniLM-L6-v2's shape with random weights, its texts, and float64's results."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import serrate as sr
from bench.batches import Lengths, normal_values, sentence_lengths
from bench.libraries import to_host
from bench.machine import Machine
from bench.timing import Sample

Array = NDArray[np.float64]
Weights = dict[str, NDArray[np.float32]]

WORDS, POSITIONS, WIDTH, HIDDEN, HEADS, DEPTH, EPS = 30522, 512, 384, 1536, 12, 6, 1e-12
CONFIG: dict[str, Any] = {
    "vocab_size": WORDS,
    "max_position_embeddings": POSITIONS,
    "hidden_size": WIDTH,
    "intermediate_size": HIDDEN,
    "num_attention_heads": HEADS,
    "num_hidden_layers": DEPTH,
    "layer_norm_eps": EPS,
}
LAYERS = [f"encoder.layer.{i}" for i in range(DEPTH)]
QKV = [f"attention.self.{part}" for part in ("query", "key", "value")]


def rounded(array: NDArray[np.float32], dtype: str) -> NDArray[np.float32]:
    return sr.asarray(array).astype(getattr(sr, dtype)).astype(sr.float32).numpy()


def normal(shape: Sequence[int], start: int = 0) -> NDArray[np.float32]:
    """The generator is slow, so a long array repeats an odd number of values."""
    return np.resize(normal_values(2**20 + 1)[2 * start :], shape)


@functools.cache
def bert_weights(dtype: str) -> Weights:
    """A state dict for transformers' `BertModel`, rounded to the dtype."""
    tables = {"word": WORDS, "position": POSITIONS, "token_type": 2}
    shapes: dict[str, tuple[int, ...]] = {"embeddings.LayerNorm": (WIDTH,)}
    for layer in LAYERS:
        shapes |= {f"{layer}.{name}": (WIDTH, WIDTH) for name in [*QKV, "attention.output.dense"]}
        shapes[f"{layer}.intermediate.dense"] = HIDDEN, WIDTH
        shapes[f"{layer}.output.dense"] = WIDTH, HIDDEN
        shapes[f"{layer}.attention.output.LayerNorm"] = shapes[f"{layer}.output.LayerNorm"] = (
            WIDTH,
        )
    shapes = {
        **{f"embeddings.{name}_embeddings.weight": (rows, WIDTH) for name, rows in tables.items()},
        **{f"{name}.weight": shape for name, shape in shapes.items()},
        **{f"{name}.bias": shape[:1] for name, shape in shapes.items()},
    }
    return {
        name: rounded(
            normal(shape, 1009 * i) / np.float32(32)
            + np.float32(name.endswith("LayerNorm.weight")),
            dtype,
        )
        for i, (name, shape) in enumerate(shapes.items())
    }


def joined_qkv(weights: Weights, layer: str, part: str) -> NDArray[np.float32]:
    """The `weight` or `bias` of the one product that gives queries, keys and values."""
    return np.concatenate([weights[f"{layer}.{name}.{part}"] for name in QKV])


def scaled(machine: Machine, count: int) -> int:
    """The count itself, unless fewer elements were asked for."""
    return max(2, count * machine.elements // (2**27 if machine.is_gpu else 2**24))


@dataclass(frozen=True)
class Job:
    """Embeds a batch of texts, whose token ids are on the device."""

    machine: Machine
    dtype: str
    texts: int

    @property
    def name(self) -> str:
        return f"{self.dtype} {self.texts} texts"

    @property
    def weights(self) -> Weights:
        return bert_weights(self.dtype)

    @functools.cached_property
    def lengths(self) -> Lengths:
        return sentence_lengths(np.random.default_rng(0), scaled(self.machine, self.texts))

    @functools.cached_property
    def offsets(self) -> Lengths:
        return np.append(0, np.cumsum(self.lengths))

    @functools.cached_property
    def tokens(self) -> NDArray[np.int64]:
        return np.random.default_rng(1).integers(1, WORDS, int(self.offsets[-1]))

    @property
    def order(self) -> NDArray[np.int64]:
        """The texts, longest first."""
        return np.argsort(-self.lengths, kind="stable")

    def padded(self, size: int | None = None) -> list[tuple[NDArray[np.int64], NDArray[np.int64]]]:
        """Ids and masks in that order, for batches of `size` texts, or for one batch."""
        batches = []
        for texts in np.split(self.order, range(size, len(self.order), size) if size else 1):
            positions = np.arange(self.lengths[texts].max())
            mask = (positions < self.lengths[texts, None]).astype(np.int64)
            ids = self.tokens.take(self.offsets[texts, None] + positions, mode="clip")
            batches.append((ids * mask, mask))
        return batches

    def unsort(self, results: Sequence[Any]) -> NDArray[Any]:
        """The results of those batches, back in the texts' order."""
        return np.concatenate([to_host(each) for each in results])[np.argsort(self.order)]

    def samples(self) -> list[Sample]:
        """The longest text, the first and the last."""
        texts = {int(self.lengths.argmax()), 0, len(self.lengths) - 1}
        tokens = {i: self.tokens[self.offsets[i] : self.offsets[i + 1]] for i in texts}
        return [(i, exact_embedding(self.weights, ids)) for i, ids in tokens.items()]


def _linear(weights: Weights, name: str, x: Array) -> Array:
    return x @ weights[f"{name}.weight"].T.astype(np.float64) + weights[f"{name}.bias"]


def _norm(weights: Weights, name: str, x: Array) -> Array:
    z: Array = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + EPS)
    return z * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]


def _exact_attention(weights: Weights, layer: str, x: Array) -> Array:
    parts = (_linear(weights, f"{layer}.{name}", x) for name in QKV)
    q, k, v = (part.reshape(len(x), HEADS, -1).swapaxes(0, 1) for part in parts)
    p = np.exp(q @ k.swapaxes(1, 2) / math.sqrt(WIDTH // HEADS))
    mixed = (p / p.sum(2, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
    name = f"{layer}.attention.output"
    return _norm(weights, name, _linear(weights, f"{name}.dense", mixed) + x)


def exact_feed_forward(weights: Weights, layer: str, x: Array) -> Array:
    h = _linear(weights, f"{layer}.intermediate.dense", x)
    h *= (1 + np.vectorize(math.erf)(h / math.sqrt(2))) / 2
    return _norm(weights, f"{layer}.output", _linear(weights, f"{layer}.output.dense", h) + x)


def exact_embedding(weights: Weights, tokens: NDArray[np.int64]) -> Array:
    x = weights["embeddings.word_embeddings.weight"][tokens].astype(np.float64)
    x += weights["embeddings.position_embeddings.weight"][: len(x)]
    x = _norm(weights, "embeddings", x + weights["embeddings.token_type_embeddings.weight"][0])
    for layer in LAYERS:
        x = exact_feed_forward(weights, layer, _exact_attention(weights, layer, x))
    mean: Array = x.mean(0)
    return mean / np.linalg.norm(mean)
