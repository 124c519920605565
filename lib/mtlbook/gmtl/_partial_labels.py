"""Rows that lack some labels: whether they are like the rest, and what they add to a table."""

import numpy as np
from numpy.typing import ArrayLike

from mtlbook.gmtl._arrays import Floats, Integers
from mtlbook.gmtl._weighting import per_unit_of_q

LEVEL, LEAST_GAP = 0.001, 0.02  # the gap is the share of a task's labels that would have to move
MOST_STEPS, SETTLED = 200, 1e-9


def unlike_tasks(labels: Integers, shape: tuple[int, ...]) -> list[int]:
    """The tasks whose classes have clearly other shares in the fully labelled rows than in all."""
    complete, unlike = (labels >= 0).all(axis=1), []
    for task, (column, size) in enumerate(zip(labels.T, shape, strict=True)):
        parts = column[complete], column[~complete & (column >= 0)]
        if all(map(len, parts)) and _differ(np.stack([np.bincount(p, None, size) for p in parts])):
            unlike.append(task)
    return unlike


def shared_out(labels: Integers, table: Floats, counts: ArrayLike = 1) -> Floats:
    """Each cell's expected count, if a row's missing labels follow `table`, given its others."""
    cells, sizes = _distinct(labels, table.shape, counts)
    return np.asarray(table * per_unit_of_q(cells, table, sizes).reshape(table.shape))


def likeliest_table(labels: Integers, start: Floats, pseudocount: float) -> Floats:
    """By EM. It is right if only a row's known labels decide whether its others are missing."""
    (cells, sizes), table = _distinct(labels, start.shape, 1), start
    for _ in range(MOST_STEPS):
        counts = table * per_unit_of_q(cells, table, sizes).reshape(table.shape) + pseudocount
        before, table = table, counts / counts.sum()
        if abs(table - before).sum() < SETTLED:
            break
    return table


def _distinct(
    labels: Integers, shape: tuple[int, ...], counts: ArrayLike
) -> tuple[Integers, Floats]:
    """The C distinct rows that have any label, and how many examples each has, as (C, 1)."""
    padded, weights = np.add(shape, 1), np.broadcast_to(counts, len(labels))
    sizes = np.bincount(np.ravel_multi_index(labels.T + 1, padded), weights)
    codes = 1 + np.flatnonzero(sizes[1:])  # 0 is a row with no label at all
    return np.transpose(np.unravel_index(codes, padded)) - 1, sizes[codes, None].astype(float)


def _differ(counts: Integers) -> bool:
    """Pearson's test of two samples' (2, K) counts, where the gap is large enough to matter."""
    from scipy.special import chdtrc

    counts = counts[:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    gap = abs(counts - expected)[0].sum() / counts[0].sum() / 2
    statistic = ((counts - expected) ** 2 / expected).sum()
    return bool(gap > LEAST_GAP and chdtrc(counts.shape[1] - 1, statistic) < LEVEL)
