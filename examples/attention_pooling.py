"""Trains a PyTorch classifier whose attention pooling is serrate's, beside its padded twin.

Each sequence hides one of four marked tokens among noise, and the model learns to name it. The two
start from the same weights and see the same batches, so their losses should agree at every step.
"""

import copy
import sys
from collections.abc import Callable, Iterator

import torch
from torch import nn

import serrate as sr
import serrate.torch

TOKENS, CLASSES, WIDTH, BATCH, STEPS = 200, 4, 16, 64, 120

Pool = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


@serrate.torch.function
def ragged_pool(rows: sr.Tensor, lengths: sr.Tensor, query: sr.Tensor) -> sr.Tensor:
    batch = sr.Ragged.from_lengths(rows, lengths)
    weights = sr.softmax(batch @ query, axis=1)
    return sr.sum(weights[..., None] * batch, axis=1)


def padded_pool(rows: torch.Tensor, lengths: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
    padded = nn.utils.rnn.pad_sequence(list(torch.split(rows, lengths.tolist())), batch_first=True)
    is_padding = torch.arange(padded.shape[1], device=rows.device) >= lengths[:, None]
    weights = (padded @ query).masked_fill(is_padding, -torch.inf).softmax(dim=1)
    return (weights[..., None] * padded).sum(dim=1)


class Classifier(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(TOKENS, WIDTH)
        self.query = nn.Parameter(torch.zeros(WIDTH))
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, tokens: torch.Tensor, lengths: torch.Tensor, pool: Pool) -> torch.Tensor:
        logits: torch.Tensor = self.head(pool(self.embed(tokens), lengths, self.query))
        return logits


def batches() -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]:
    """Tokens end to end, their lengths, and labels."""
    generator = torch.Generator().manual_seed(0)
    for _ in range(STEPS):
        lengths = torch.randint(1, 60, (BATCH,), generator=generator)
        labels = torch.randint(CLASSES, (BATCH,), generator=generator)
        tokens = torch.randint(CLASSES, TOKENS, (int(lengths.sum()),), generator=generator)
        tokens[lengths.cumsum(0) - lengths + lengths // 2] = labels
        yield tokens, lengths, labels


def train(model: Classifier, pool: Pool, device: str) -> list[float]:
    optimizer, losses = torch.optim.SGD(model.to(device).parameters(), lr=0.5), []
    for batch in batches():
        tokens, lengths, labels = (each.to(device) for each in batch)
        loss = nn.functional.cross_entropy(model(tokens, lengths, pool), labels)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    return losses


def main() -> int:
    device = "cuda" if torch.cuda.is_available() and sr.cuda() in sr.devices() else "cpu"
    torch.manual_seed(0)
    model = Classifier()
    ours, twin = (train(copy.deepcopy(model), pool, device) for pool in (ragged_pool, padded_pool))
    print(f"step  serrate   padded  (on {device})")
    for step in (*range(0, STEPS, 20), STEPS - 1):
        print(f"{step:4}  {ours[step]:7.4f}  {twin[step]:7.4f}")
    gap = max(abs(a - b) for a, b in zip(ours, twin, strict=True))
    print(f"largest difference: {gap:.1e}")
    return 0 if gap < 1e-4 else 1


if __name__ == "__main__":
    sys.exit(main())
