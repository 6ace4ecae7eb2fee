"""The encoder in ONNX Runtime, on the CPU.

The graph is written in the fused operators that ONNX Runtime's optimizer for BERT gives. An export
reaches those only when it matches the optimizer's patterns.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

import serrate as sr
from bench.encoder_inputs import EPS, HEADS, LAYERS, Job, Weights, bert_weights, joined_qkv
from bench.libraries import load
from bench.timing import Call

FUSED = "com.microsoft"


def _model(weights: Weights) -> Any:
    onnx, nodes, constants = load("onnx"), list[Any](), list[Any]()

    def constant(array: NDArray[Any]) -> str:
        constants.append(onnx.numpy_helper.from_array(array, name := f"constant{len(constants)}"))
        return name

    def node(op: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(onnx.helper.make_node(op, inputs, [name := f"node{len(nodes)}"], **attributes))
        return name

    def stored(name: str) -> str:
        return constant(weights[name])

    def product(name: str, x: str) -> str:
        return node("MatMul", x, constant(weights[f"{name}.dense.weight"].T))

    def norm(name: str, x: str, skip: str, bias: str) -> str:
        scale, shift = (stored(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        return node(
            "SkipLayerNormalization", x, skip, scale, shift, bias, domain=FUSED, epsilon=EPS
        )

    def output(name: str, x: str, skip: str) -> str:
        return norm(name, product(name, x), skip, stored(f"{name}.dense.bias"))

    words = node("Gather", stored("embeddings.word_embeddings.weight"), "ids")
    positions = node("Gather", stored("embeddings.position_embeddings.weight"), "positions")
    first_type = constant(weights["embeddings.token_type_embeddings.weight"][0])
    x = norm("embeddings", words, positions, first_type)
    for layer in LAYERS:
        qkv = (constant(joined_qkv(weights, layer, part).T) for part in ("weight", "bias"))
        mixed = node("Attention", x, *qkv, "lengths", domain=FUSED, num_heads=HEADS)
        x = output(f"{layer}.attention.output", mixed, x)
        up = f"{layer}.intermediate"
        hidden = node("BiasGelu", product(up, x), stored(f"{up}.dense.bias"), domain=FUSED)
        x = output(f"{layer}.output", hidden, x)
    result = node("LpNormalization", node("Flatten", node("MatMul", "shares", x)))

    describe, types = onnx.helper.make_tensor_value_info, onnx.TensorProto
    inputs = [describe(name, types.INT64, ["texts", "tokens"]) for name in ("ids", "positions")]
    inputs.append(describe("lengths", types.INT32, ["texts"]))
    inputs.append(describe("shares", types.FLOAT, ["texts", 1, "tokens"]))
    outputs = [describe(result, types.FLOAT, None)]
    graph = onnx.helper.make_graph(nodes, "encoder", inputs, outputs, constants)
    versions = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid(FUSED, 1)]
    return onnx.helper.make_model(graph, opset_imports=versions, ir_version=8)


@functools.cache
def _session() -> Any:
    runtime = load("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = sr.get_num_threads()
    # Its threads spin during a call, and would go on spinning into the next library's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    model = _model(bert_weights("float32")).SerializeToString()
    return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def onnx_runtime(job: Job, size: int | None = None) -> Call:
    """In sorted batches of `size` texts, or in one batch."""
    session = _session()
    feeds = [
        {
            "ids": ids,
            "positions": np.indices(ids.shape)[1],
            "lengths": mask.sum(1, dtype=np.int32),
            "shares": (mask / mask.sum(1, keepdims=True)).astype(np.float32)[:, None],
        }
        for ids, mask in job.padded(size)
    ]
    return lambda: [session.run(None, feed)[0] for feed in feeds]
