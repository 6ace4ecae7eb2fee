"""The same model in PyTorch, with each batch padded to its longest gloss."""

import numpy as np
import torch
from numpy.typing import NDArray

from examples.wordnet.glosses import Glosses
from examples.wordnet.model import BETAS, EPSILON, RATE, initial_weights


class PaddedLearner:
    def __init__(self, glosses: Glosses, vocabulary: int, device: str) -> None:
        self._device = device
        self._words, self._lengths = self._padded(glosses)
        self._labels = torch.tensor(glosses.labels, device=device)
        self._weights = {
            name: torch.tensor(x, device=device, requires_grad=True)
            for name, x in initial_weights(vocabulary).items()
        }
        self._optimizer = torch.optim.Adam(self._weights.values(), RATE, BETAS, EPSILON, fused=True)

    def learn(self, chosen: NDArray[np.int64]) -> float:
        ids = torch.tensor(chosen, device=self._device)
        lengths = self._lengths[ids]
        scores = self._logits(self._words[ids, : int(lengths.max())], lengths)
        loss = torch.nn.functional.cross_entropy(scores, self._labels[ids])
        self._optimizer.zero_grad()
        torch.autograd.backward(loss)
        self._optimizer.step()
        return float(loss.item())

    def predict(self, glosses: Glosses) -> list[int]:
        with torch.no_grad():
            return list(self._logits(*self._padded(glosses)).argmax(1).tolist())

    def _padded(self, glosses: Glosses) -> tuple[torch.Tensor, torch.Tensor]:
        lengths = [len(words) for words in glosses.words]
        longest = max(lengths)
        rows = [words + [0] * (longest - len(words)) for words in glosses.words]
        return torch.tensor(rows, device=self._device), torch.tensor(lengths, device=self._device)

    def _logits(self, words: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        table, query, head, bias = self._weights.values()
        vectors = torch.nn.functional.embedding(words, table)
        is_padding = torch.arange(words.shape[1], device=self._device) >= lengths[:, None]
        attention = (vectors @ query).masked_fill(is_padding, -torch.inf).softmax(1)
        return (attention[:, None] @ vectors)[:, 0] @ head + bias
