"""Trains a small transformer with serrate alone, in one fused step.

Each sequence repeats three random tokens for a random length, and the model predicts the next one.
No two batches have the same lengths, yet nothing is padded and the step builds one recipe.
"""

import argparse
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import serrate as sr

TOKENS, PERIOD, LONGEST, BATCH = 16, 3, 24, 32
WIDTH, HEADS, LAYERS, DROPOUT = 32, 4, 2, 0.1
STEPS, WARMUP, PEAK_RATE = 120, 10, 1e-2
BETA1, BETA2, WEIGHT_DECAY = 0.9, 0.99, 0.01

Tree = dict[str, Any]


def initial_parameters(device: sr.Device) -> Tree:
    seeds = iter(range(100))

    def matrix(rows: int, columns: int) -> sr.Tensor:
        return sr.randn((rows, columns), seed=next(seeds), device=device) / math.sqrt(rows)

    def norm() -> tuple[sr.Tensor, sr.Tensor]:
        return sr.ones(WIDTH, device=device), sr.zeros(WIDTH, device=device)

    def layer() -> Tree:
        return {
            "norms": [norm(), norm()],
            "qkv": matrix(WIDTH, 3 * WIDTH),
            "out": matrix(WIDTH, WIDTH),
            "up": matrix(WIDTH, 4 * WIDTH),
            "down": matrix(4 * WIDTH, WIDTH),
        }

    return {
        "tokens": matrix(TOKENS, WIDTH),
        "positions": matrix(LONGEST, WIDTH),
        "layers": [layer() for _ in range(LAYERS)],
        "norm": norm(),
        "head": matrix(WIDTH, TOKENS),
    }


def block(layer: Tree, x: sr.Ragged, seed: sr.Tensor) -> sr.Ragged:
    qkv = sr.layer_norm(x, *layer["norms"][0]) @ layer["qkv"]
    q, k, v = sr.unstack(sr.reshape(qkv, (-1, None, 3, HEADS, WIDTH // HEADS)), axis=2)
    mixed = sr.attention(q, k, v, causal=True, dropout=DROPOUT, seed=seed)
    x = x + sr.reshape(mixed, (-1, None, WIDTH)) @ layer["out"]
    hidden = sr.silu(sr.layer_norm(x, *layer["norms"][1]) @ layer["up"])
    result: sr.Ragged = x + sr.dropout(hidden @ layer["down"], DROPOUT, seed=seed)
    return result


def loss_of(parameters: Tree, tokens: sr.Ragged, targets: sr.Ragged, count: sr.Tensor) -> sr.Tensor:
    x = parameters["tokens"][tokens] + parameters["positions"][sr.positions(tokens)]
    for index, layer in enumerate(parameters["layers"]):
        x = block(layer, x, seed=count * LAYERS + index)
    logits = sr.layer_norm(x, *parameters["norm"]) @ parameters["head"]
    return -sr.mean(sr.take_along_axis(sr.log_softmax(logits), targets[..., None]).values)


@sr.fuse
def step(state: Tree, tokens: sr.Ragged, targets: sr.Ragged) -> tuple[Tree, sr.Tensor]:
    """One step of AdamW. Its count is a tensor, so the schedule and the seeds need no Python."""
    count = state["count"] + 1
    loss, gradients = sr.value_and_grad(loss_of)(state["parameters"], tokens, targets, count)
    means = sr.tree_map(lambda m, g: m + (1 - BETA1) * (g - m), state["means"], gradients)
    squares = sr.tree_map(lambda v, g: v + (1 - BETA2) * (g * g - v), state["squares"], gradients)
    rate = PEAK_RATE * sr.minimum(count / WARMUP, (1 + sr.cos(count * (math.pi / STEPS))) / 2)
    mean_bias, square_bias = 1 - BETA1**count, 1 - BETA2**count

    def update(p: sr.Tensor, m: sr.Tensor, v: sr.Tensor) -> sr.Tensor:
        direction = m / mean_bias / (sr.sqrt(v / square_bias) + 1e-8)
        change: sr.Tensor = rate * (direction + WEIGHT_DECAY * p)
        return p - change

    parameters = sr.tree_map(update, state["parameters"], means, squares)
    return {"parameters": parameters, "means": means, "squares": squares, "count": count}, loss


def batches(device: sr.Device) -> Iterator[tuple[sr.Ragged, sr.Ragged]]:
    """Tokens, and the token that follows each."""
    rng = np.random.default_rng(0)
    for _ in range(STEPS):
        lengths = rng.integers(2 * PERIOD, LONGEST, BATCH)
        rows = [np.resize(rng.integers(0, TOKENS, PERIOD), length + 1) for length in lengths]
        sequences = sr.ragged(rows, device=device)
        yield sequences[:, :-1], sequences[:, 1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=sr.device, help="by default, the best one")
    device = parser.parse_args().device or sr.best_device()
    parameters = initial_parameters(device)
    means, squares = (sr.tree_map(sr.zeros_like, parameters) for _ in range(2))
    count = sr.zeros((), dtype=sr.int64, device=device)
    state = {"parameters": parameters, "means": means, "squares": squares, "count": count}
    print(f"Training on {device}. A blind guess has a loss of {math.log(TOKENS):.3f}.")
    for number, batch in enumerate(batches(device), 1):
        state, loss = step(state, *batch)
        if number == 1 or number % 20 == 0:
            print(f"step {number:3}  loss {loss.item():.3f}", flush=True)
    print(f"recipes built: {step.cache_info().misses}")


if __name__ == "__main__":
    main()
