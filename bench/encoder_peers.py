"""The encoder in Hugging Face transformers, and rewritten in PyTorch with no padding.

Sorting, padding, masks, offsets and positions are all made beforehand.
"""

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.encoder_inputs import CONFIG, EPS, HEADS, LAYERS, WIDTH, Job, bert_weights, joined_qkv
from bench.encoder_onnx import onnx_runtime
from bench.libraries import load, place
from bench.machine import Machine
from bench.timing import Call, Way

# Texts in a sorted batch. Smaller ones hold less padding, and larger ones need fewer launches.
CPU_BATCH, GPU_BATCHES = 8, (128, 256, 512)


def in_torch(array: NDArray[np.float32], dtype: str, machine: Machine) -> Any:
    """A copy in PyTorch's own memory, which is aligned."""
    return place("torch", array, machine).to(getattr(load("torch"), dtype), copy=True)


def compiled(function: Callable[..., Any]) -> Any:
    return load("torch").compile(function, dynamic=False, fullgraph=True)


@functools.lru_cache(maxsize=1)
def _tensors(dtype: str, machine: Machine) -> dict[str, Any]:
    weights = dict(bert_weights(dtype))
    for layer in LAYERS:
        for part in ("weight", "bias"):
            weights[f"{layer}.qkv.{part}"] = joined_qkv(weights, layer, part)
    first_type = weights["embeddings.token_type_embeddings.weight"][0]
    weights["positions"] = weights["embeddings.position_embeddings.weight"] + first_type
    return {name: in_torch(array, dtype, machine) for name, array in weights.items()}


@functools.lru_cache(maxsize=1)
def _bert(dtype: str, machine: Machine) -> Any:
    transformers, tensors = load("transformers"), _tensors(dtype, machine)
    config = transformers.BertConfig(**CONFIG, attn_implementation="sdpa")
    with load("torch").device(machine.name):
        model = transformers.BertModel(config, add_pooling_layer=False)
    model.load_state_dict({name: tensors[name] for name in model.state_dict()}, assign=True)
    return model.eval()


def _hugging_face(job: Job, size: int | None = None) -> Call:
    """With the pooling that sentence-transformers adds."""
    torch, model = load("torch"), _bert(job.dtype, job.machine)
    batches = [[place("torch", x, job.machine) for x in batch] for batch in job.padded(size)]

    def embed(ids: Any, mask: Any) -> Any:
        x = model(input_ids=ids, attention_mask=mask).last_hidden_state
        mean = (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return torch.nn.functional.normalize(mean)

    call: Call = torch.inference_mode()(lambda: [embed(*batch) for batch in batches])
    return call


def _fastest(calls: Sequence[Call], machine: Machine) -> Call:
    def seconds(call: Call) -> float:
        start = time.perf_counter()
        call()
        machine.synchronize()
        return time.perf_counter() - start

    return min(calls, key=lambda call: min(seconds(call) for _ in range(3)))


def _sorted(job: Job) -> Call:
    if not job.machine.is_gpu:
        return _hugging_face(job, CPU_BATCH)
    return _fastest([_hugging_face(job, size) for size in GPU_BATCHES], job.machine)


def _attend(qkv: Any, offsets: Any, longest: int) -> Any:
    """By PyTorch's variable-length kernels on CUDA. The CPU has none, so it loops over texts."""
    torch, qkv = load("torch"), qkv.view(len(qkv), 3, HEADS, -1)
    if not qkv.is_cuda:
        texts = qkv.permute(1, 2, 0, 3).unsqueeze(1).split(offsets.diff().tolist(), 3)
        attend = torch.nn.functional.scaled_dot_product_attention
        return torch.cat([attend(*text).transpose(1, 2) for text in texts], 1).reshape(-1, WIDTH)
    aten, bounds = torch.ops.aten, (offsets, offsets, longest, longest)
    if qkv.dtype == torch.float32:
        out = aten._efficient_attention_forward(*qkv[None].unbind(2), None, *bounds, 0.0, 0, False)
    else:
        out = aten._flash_attention_forward(*qkv.unbind(1), *bounds, 0.0, False, False)
    return out[0].reshape(-1, WIDTH)


@functools.cache
def _attend_operator() -> Any:
    """The compiler sees it as one call, as it does `torch.nn.attention.varlen`."""
    torch, name = load("torch"), "bench::attend"
    torch.library.define(name, "(Tensor qkv, Tensor offsets, int longest) -> Tensor")
    torch.library.impl(name, "CompositeExplicitAutograd", _attend)
    torch.library.register_fake(name, lambda qkv, *_: qkv.new_empty(qkv.shape[0], WIDTH))
    return torch.ops.bench.attend.default


class Flat:
    """The rows of all texts in one matrix, with one product for queries, keys and values."""

    def __init__(self, job: Job, compiles: bool) -> None:
        self.ops, self.tensors = load("torch.nn.functional"), _tensors(job.dtype, job.machine)
        self.attend = _attend_operator() if compiles else _attend

    def linear(self, name: str, x: Any) -> Any:
        return self.ops.linear(x, self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"])

    def norm(self, name: str, x: Any) -> Any:
        weight, bias = (self.tensors[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return self.ops.layer_norm(x, (WIDTH,), weight, bias, EPS)

    def feed_forward(self, layer: str, x: Any) -> Any:
        hidden = self.ops.gelu(self.linear(f"{layer}.intermediate.dense", x))
        return self.norm(f"{layer}.output", self.linear(f"{layer}.output.dense", hidden).add_(x))

    def embed(self, tokens: Any, positions: Any, rows: Any, offsets: Any, longest: int) -> Any:
        x = self.ops.embedding(tokens, self.tensors["embeddings.word_embeddings.weight"])
        x = self.norm(
            "embeddings", x.add_(self.ops.embedding(positions, self.tensors["positions"]))
        )
        for layer in LAYERS:
            mixed = self.attend(self.linear(f"{layer}.qkv", x), offsets, longest)
            out = self.linear(f"{layer}.attention.output.dense", mixed)
            x = self.feed_forward(layer, self.norm(f"{layer}.attention.output", out.add_(x)))
        mean = self.ops.embedding_bag(rows, x, offsets, mode="mean", include_last_offset=True)
        return self.ops.normalize(mean)


def _inference(function: Callable[..., Any], compiles: bool, *arguments: Any) -> Call:
    run = load("torch").inference_mode()(compiled(function) if compiles else function)
    return functools.partial(run, *arguments)


def _flat(job: Job, compiles: bool) -> Call:
    rows = np.arange(len(job.tokens))
    positions = rows - np.repeat(job.offsets[:-1], job.lengths)
    arrays = job.tokens, positions, rows, job.offsets
    inputs = [place("torch", each.astype(np.int32), job.machine) for each in arrays]
    return _inference(Flat(job, compiles).embed, compiles, *inputs, int(job.lengths.max()))


def encoder_peers(job: Job) -> list[Way]:
    ways = [
        Way("padded", lambda: _hugging_face(job), arrange=job.unsort),
        Way("sorted", lambda: _sorted(job), arrange=job.unsort),
        Way("flat", lambda: _flat(job, False)),
        Way("compiled", lambda: _flat(job, True), compiles=True),
    ]
    if not job.machine.is_gpu:
        ways.append(Way("ONNX padded", lambda: onnx_runtime(job), arrange=job.unsort))
        ways.append(Way("ONNX sorted", lambda: onnx_runtime(job, CPU_BATCH), arrange=job.unsort))
    return ways


def feed_forward_peers(job: Job, rows: NDArray[np.float32]) -> list[Way]:
    def prepare(compiles: bool) -> Call:
        x = in_torch(rows, job.dtype, job.machine)
        return _inference(Flat(job, compiles).feed_forward, compiles, LAYERS[0], x)

    return [
        Way("eager", lambda: prepare(False)),
        Way("compiled", lambda: prepare(True), compiles=True),
    ]
