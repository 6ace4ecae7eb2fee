"""Whole tasks, forward and backward: serrate against padded and scatter PyTorch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import serrate as sr
from bench import task_peers as peers
from bench.batches import Batch
from bench.indexing import discounted
from bench.libraries import place, release_memory
from bench.machine import Machine
from bench.memory import serrate_peak, torch_peak
from bench.ragged import Array, softmax_reference
from bench.report import Row, Target
from bench.task_peers import CLIP, GAMMA, HEADS, LAMBDA, SLOPE
from bench.timing import SERRATE, Bench, Call, Cell, Result, Sample, Way, ratio


@dataclass(frozen=True)
class Task:
    """Each way's call returns the array that is checked, unless that would be padded."""

    serrate: Callable[[], Call]
    padded: Callable[[], Call]
    scatter: Callable[[], Call]
    samples: list[Sample]


def _normal(seed: int, *shape: int) -> Array:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _rows_of(batch: Batch, segment: int) -> slice:
    return slice(*batch.offsets[segment : segment + 2])


def _ppo_loss(new: Any, values: Any, old: Any, rewards: Any) -> Any:
    fixed = sr.stop_gradient(values)
    deltas = rewards + GAMMA * sr.shift(fixed, -1, axis=1) - fixed
    advantages = sr.linear_scan(deltas, GAMMA * LAMBDA, axis=1, reverse=True)
    odds = sr.exp(new - old)
    gain = sr.minimum(odds * advantages, sr.clip(odds, 1 - CLIP, 1 + CLIP) * advantages)
    return sr.sum(sr.mean(0.5 * (values - (advantages + fixed)) ** 2 - gain, axis=1))


def _ppo(machine: Machine) -> Task:
    batch = Batch(machine, "text", 1, share=4)
    inputs = [_normal(seed, batch.rows) * (0.2, 1)[seed % 2] for seed in range(4)]

    def with_serrate() -> Call:
        given = [batch.ragged.with_values(place(SERRATE, x, machine)) for x in inputs]
        step: Any = sr.fuse(sr.value_and_grad(_ppo_loss, (0, 1)))
        return lambda: step(*given)[1][0].values

    def gradient(rows: slice) -> Array:
        new, values, old, rewards = (x[rows].astype(np.float64) for x in inputs)
        advantages = discounted(rewards + GAMMA * np.append(values[1:], 0) - values, GAMMA * LAMBDA)
        odds = np.exp(new - old)
        is_free = odds * advantages <= odds.clip(1 - CLIP, 1 + CLIP) * advantages
        return np.asarray(-odds * advantages * is_free / len(odds))

    samples: list[Sample] = [(at, gradient(at)) for at in (_rows_of(batch, i) for i in (0, 1))]
    return Task(
        with_serrate,
        lambda: peers.padded_ppo(batch, inputs),
        lambda: peers.scatter_ppo(batch, inputs),
        samples,
    )


def _pooling_loss(tokens: Any, query: Any) -> Any:
    weights = sr.softmax(tokens @ query, axis=1)
    return 0.5 * sr.sum(sr.square(sr.sum(weights[..., None] * tokens, axis=1)))


def _pooling(machine: Machine) -> Task:
    batch = Batch(machine, "text", 128)
    query = _normal(0, batch.width) / 8

    def with_serrate() -> Call:
        step: Any = sr.fuse(sr.value_and_grad(_pooling_loss, (0, 1)))
        given = place(SERRATE, query, machine)
        return lambda: step(batch.ragged, given)[1][0].values

    def gradient(tokens: Array) -> Array:
        weights = softmax_reference(tokens @ query)
        pooled = weights @ tokens
        of_scores = weights * ((tokens - pooled) @ pooled)
        return np.asarray(np.outer(weights, pooled) + np.outer(of_scores, query))

    last = batch.count - 1
    return Task(
        with_serrate,
        lambda: peers.padded_pooling(batch, query),
        lambda: peers.scatter_pooling(batch, query),
        [(_rows_of(batch, i), gradient(batch.segment(i))) for i in (0, last)],
    )


def _graph_loss(x: Any, a: Any, neighbours: Any) -> Any:
    sending, receiving = sr.sum(x * a[0], axis=-1), sr.sum(x * a[1], axis=-1)
    scores = sr.take(sending, neighbours, axis=0) + receiving[:, None]
    weights = sr.softmax(sr.where(scores > 0, scores, SLOPE * scores), axis=1)
    mixed = sr.sum(weights[..., None] * sr.take(x, neighbours, axis=0), axis=1)
    return 0.5 * sr.sum(sr.square(mixed)), mixed


def _graph_attention(machine: Machine) -> Task:
    batch = Batch(machine, "short", 64)  # A segment for each node, and a row for each edge.
    x, a = _normal(0, batch.count, HEADS, 16), _normal(1, 2, HEADS, 16) / 4
    sources = np.random.default_rng(2).integers(0, batch.count, batch.rows)

    def with_serrate() -> Call:
        neighbours = sr.Ragged(place(SERRATE, sources, machine), batch.ragged.segments)
        step: Any = sr.fuse(sr.value_and_grad(_graph_loss, (0, 1), has_aux=True))
        given = [place(SERRATE, each, machine) for each in (x, a)]
        return lambda: step(*given, neighbours)[0][1]

    def mixed(node: int) -> Array:
        sent = x[sources[_rows_of(batch, node)]].astype(np.float64)
        scores = (sent * a[0]).sum(-1) + (x[node] * a[1]).sum(-1)
        weights = softmax_reference(np.maximum(scores, SLOPE * scores))
        return np.asarray((weights[..., None] * sent).sum(0))

    return Task(
        with_serrate,
        lambda: peers.padded_graph_attention(batch, x, a, sources),
        lambda: peers.scatter_graph_attention(batch, x, a, sources),
        [(np.s_[:32], np.stack([mixed(node) for node in range(32)]))],
    )


_TASKS = {"ppo": _ppo, "pooling": _pooling, "graph": _graph_attention}


def _measure(name: str, task: Task, bench: Bench) -> Result:
    machine = bench.machine
    rivals = [Way("padded", task.padded, checked=False), Way("scatter", task.scatter)]
    result = bench.measure(Cell(name, task.serrate, task.samples, rivals))
    step = task.serrate()
    step()  # What a Segments keeps is then in place.
    own = serrate_peak(step, machine) / 1e6
    others = [
        torch_peak(way.prepare(), machine) / 1e6 for way in rivals if result.values.get(way.name)
    ]
    release_memory(machine)
    least = min(others, default=None)
    result.ratios |= {"MB": own, "peer's MB": least, "x memory": ratio(own, least)}
    return result


def _rows(bench: Bench) -> Iterator[Result]:
    for name, make in _TASKS.items():
        if bench.wants(name):
            yield _measure(name, make(bench.machine), bench)


_TARGETS = [Target("every", "speedup", ">=", 3), Target("every", "x memory", "<=", 0.5)]

ROWS = [Row("tasks", "whole tasks, forward and backward, ms", _rows, _TARGETS, _TARGETS)]
