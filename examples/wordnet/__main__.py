"""Learns to tell, from a WordNet gloss, which of the 45 lexicographer files its synset is in.

The model is serrate's alone. If PyTorch is installed, its padded twin then trains from the same
weights on the same batches. The data is WordNet 3.0, Copyright 2006 by Princeton University.
"""

import argparse
import collections
import importlib.util
import statistics
import sys
import time
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

import serrate as sr
from examples.wordnet.glosses import DataError, Glosses, read
from examples.wordnet.model import Learner

BATCH = 1024


class Model(Protocol):
    def learn(self, chosen: NDArray[np.int64]) -> float: ...
    def predict(self, glosses: Glosses) -> list[int]: ...


def train(name: str, model: Model, size: int, held_out: Glosses, epochs: int) -> str:
    """Shows its progress, and returns a line of the summary."""
    rng, seconds = np.random.default_rng(1), []
    for epoch in range(1, epochs + 1):
        batches, losses = np.array_split(rng.permutation(size), -(-size // BATCH)), []
        label, start = f"{name:15} epoch {epoch}/{epochs}", time.perf_counter()
        for done, chosen in enumerate(batches, 1):
            losses.append(model.learn(chosen))
            if sys.stdout.isatty():
                print(f"{label}  {done / len(batches):4.0%}", end="\r", flush=True)
        seconds.append(time.perf_counter() - start)
        accuracy = np.mean(np.equal(model.predict(held_out), held_out.labels))
        print(f"{label}  loss {np.mean(losses):.3f}  held out {accuracy:.1%}", flush=True)
    return f"{name:15} {accuracy:8.1%} {statistics.median(seconds):12.2f}"


def padded_twin(training: Glosses, vocabulary: int, device: sr.Device) -> Model | None:
    if isinstance(device, sr.OpenCL) or importlib.util.find_spec("torch") is None:
        return None
    import torch

    from examples.wordnet.padded import PaddedLearner

    torch.set_num_threads(sr.get_num_threads())
    can_run = isinstance(device, sr.Cpu) or torch.cuda.is_available()
    return PaddedLearner(training, vocabulary, str(device)) if can_run else None


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.wordnet", description=__doc__)
    parser.add_argument("folder", type=Path, help="with data.noun, such as /usr/share/wordnet")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--device", help="cpu, cuda:N or opencl:N (default: the best)")
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    try:
        device = sr.device(options.device) if options.device else sr.best_device()
        sr.synchronize(device)
        training, held_out, vocabulary = read(options.folder)
    except (DataError, ValueError, sr.DeviceUnavailableError) as error:
        sys.exit(f"wordnet: {error}")

    size = len(training.labels)
    print("WordNet 3.0, Copyright 2006 by Princeton University")
    print(f"{size:,} glosses to train on and {len(held_out.labels):,} held out, on {device}\n")
    commonest = collections.Counter(training.labels).most_common(1)[0][0]
    lines = [f"{'majority class':15} {np.mean(np.equal(held_out.labels, commonest)):8.1%}"]
    model = Learner(training, vocabulary, device)
    lines.append(train("serrate", model, size, held_out, options.epochs))
    if twin := padded_twin(training, vocabulary, device):
        lines.append(train("padded PyTorch", twin, size, held_out, options.epochs))
    else:
        lines.append(f"padded PyTorch is not installed, or cannot use {device}")
    print(f"\n{'':15} held out  s per epoch", *lines, sep="\n")


if __name__ == "__main__":
    main()
