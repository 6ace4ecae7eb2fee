"""Trains through serrate with DistributedDataParallel, beside one process that takes whole batches.

A step costs what its rows cost, so `Ragged.split` gives each rank a near-equal share of the rows,
and with it an unequal share of the sequences. The two runs should end with the same weights.
"""

import datetime
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, Dataset

import serrate as sr
import serrate.torch

RANKS, FEATURES, CLASSES, WIDTH, BATCH, STEPS = 2, 8, 4, 16, 48, 40

Shard = tuple[sr.Ragged, torch.Tensor]


@serrate.torch.function
def attention_pool(rows: sr.Tensor, segments: sr.Segments, query: sr.Tensor) -> sr.Tensor:
    batch = sr.Ragged(rows, segments)
    return sr.sum(sr.softmax(batch @ query, axis=1)[..., None] * batch, axis=1)


class Classifier(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(FEATURES, WIDTH)
        self.query = nn.Parameter(torch.zeros(WIDTH))
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, batch: sr.Ragged) -> torch.Tensor:
        rows = self.project(torch.as_tensor(batch.values.numpy())).tanh()
        logits: torch.Tensor = self.head(attention_pool(rows, batch.segments, self.query))
        return logits


def whole_batch(step: int) -> Shard:
    """Noise, with the label's feature raised. Longest first, as bucketing by length leaves them."""
    rng = np.random.default_rng(step)
    lengths = np.sort(rng.geometric(1 / 30, BATCH))[::-1]
    labels = rng.integers(CLASSES, size=BATCH)
    values = rng.standard_normal((lengths.sum(), FEATURES), np.float32)
    values[np.arange(len(values)), labels.repeat(lengths)] += 1
    return sr.Ragged.from_lengths(values, lengths), torch.as_tensor(labels)


class Shards(Dataset[Shard]):  # type: ignore[misc, unused-ignore]
    """One rank's part of each batch. Every rank makes the same split, so none has to ask."""

    def __init__(self, rank: int, ranks: int) -> None:
        self.rank, self.ranks = rank, ranks

    def __len__(self) -> int:
        return STEPS

    def __getitem__(self, step: int) -> Shard:
        batch, labels = whole_batch(step)
        parts = batch.split(self.ranks)
        first = sum(len(part) for part in parts[: self.rank])
        return parts[self.rank], labels[first : first + len(parts[self.rank])]


def train(rank: int, ranks: int) -> dict[str, torch.Tensor]:
    """The final weights, and this rank's loss, rows and sequences at each step."""
    torch.manual_seed(0)
    model: nn.Module = Classifier()
    if ranks > 1:
        model = nn.parallel.DistributedDataParallel(model)
    # A worker process builds each Ragged, and hands it over as a pickle.
    loader = DataLoader(
        Shards(rank, ranks), batch_size=None, num_workers=1, multiprocessing_context="fork"
    )
    optimizer, log = torch.optim.SGD(model.parameters(), lr=0.5), []
    for batch, labels in loader:
        # DDP averages over ranks, so a mean per rank would favour the one with fewer sequences.
        loss = nn.functional.cross_entropy(model(batch), labels, reduction="sum") / BATCH
        optimizer.zero_grad()
        torch.autograd.backward(loss * ranks)
        optimizer.step()
        log.append((loss.item(), batch.segments.total, len(batch)))
    losses, rows, sequences = torch.tensor(log).T
    weights = nn.utils.parameters_to_vector(model.parameters()).detach()
    return {"weights": weights, "losses": losses, "rows": rows, "sequences": sequences}


def run_rank(rank: int, folder: Path) -> None:
    # For several machines, drop the interface and the file, and start the ranks with torchrun.
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    sr.set_num_threads(1)
    distributed.init_process_group(
        "gloo",
        init_method=f"file://{folder / 'rendezvous'}",
        rank=rank,
        world_size=RANKS,
        timeout=datetime.timedelta(minutes=2),
    )
    try:
        torch.save(train(rank, RANKS), folder / f"{rank}.pt")
        distributed.barrier()
    finally:
        distributed.destroy_process_group()


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        processes: Any = torch.multiprocessing
        processes.spawn(run_rank, (Path(folder),), nprocs=RANKS)
        runs = [torch.load(Path(folder, f"{rank}.pt")) for rank in range(RANKS)]
    ranks = {name: torch.stack([run[name] for run in runs]) for name in runs[0]}
    alone, losses = train(0, 1), ranks["losses"].sum(dim=0)
    print("step      DDP    alone  rows by rank  sequences by rank")
    for step in (*range(0, STEPS, 10), STEPS - 1):
        rows, sequences = (
            str(ranks[name][:, step].int().tolist()) for name in ("rows", "sequences")
        )
        print(
            f"{step:4}  {losses[step]:7.4f}  {alone['losses'][step]:7.4f}  {rows:12}  {sequences}"
        )
    share = (ranks["rows"].amax(dim=0) / alone["rows"]).mean().item()
    loss_gap = (losses - alone["losses"]).abs().max().item()
    weight_gap = (ranks["weights"] - alone["weights"]).abs().max().item()
    print(f"busiest rank's mean share of the rows: {share:.3f}")
    print(f"largest difference in a loss: {loss_gap:.1e}")
    print(f"largest difference in a weight: {weight_gap:.1e}")
    return 0 if loss_gap < 1e-4 and weight_gap < 1e-4 else 1


if __name__ == "__main__":
    sys.exit(main())
