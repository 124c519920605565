"""Turning down text and many-valued categories that say nothing of a network's tasks.

A network would learn such a column by heart, and stop before it had learnt the others. Yet the
column may matter together with another, so a faded network only competes with a plain one.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from mtlbook.networks._backbones._backbone import Standardise

CLEAR = 8  # standard errors, from which a column has its full weight
FAINTEST = 0.1
SHUFFLES, MOST_ROWS = 50, 20_000


def fade(
    network: torch.nn.Module, matrix: Any, labels: NDArray[np.int64], blocks: Sequence[slice]
) -> bool:
    """Scale each block of a network's inputs by its evidence in these rows. Says if any changed."""
    rng, weights = np.random.default_rng(0), np.ones(matrix.shape[1], np.float32)
    sample = rng.permutation(len(labels))[:MOST_ROWS]
    for block in blocks:
        own = matrix[:, block][sample]
        best = max(evidence(own[task >= 0], task[task >= 0], rng) for task in labels[sample].T)
        weights[block] = np.clip(best / CLEAR, FAINTEST, 1)
    for part in network.modules():
        if isinstance(part, Standardise):
            part.scale /= torch.from_numpy(weights / weights.max())
    return bool(np.ptp(weights))


def evidence(features: Any, classes: NDArray[np.int64], rng: np.random.Generator) -> float:
    """By how many standard errors the classes differ more in these features than shuffled ones."""
    if len(np.unique(classes)) < 2:
        return 0
    expected = np.outer(np.bincount(classes) / len(classes), features.sum(axis=0))

    def spread(classes: NDArray[np.int64]) -> float:
        members = sparse.csr_array((np.ones(len(classes)), (classes, np.arange(len(classes)))))
        return float((((members @ features).toarray() - expected) ** 2).sum())

    by_luck = [spread(rng.permutation(classes)) for _ in range(SHUFFLES)]
    return float((spread(classes) - np.mean(by_luck)) / (np.std(by_luck) + 1e-9))
