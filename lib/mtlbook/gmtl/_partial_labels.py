"""Rows that lack some labels: whether they are like the rest, and what they add to a table."""

from functools import reduce

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mtlbook.gmtl._arrays import Floats, Integers, outer_sum
from mtlbook.gmtl._weighting import distinct_rows, per_unit_of_q

LEVEL, LEAST_GAP = 0.001, 0.02  # the gap is the share of a task's labels that would have to move
MOST_STEPS, SETTLED = 500, 1e-7
MIX_STEPS = 20


def unlike_tasks(labels: Integers, shape: tuple[int, ...], counts: ArrayLike = 1) -> list[int]:
    """The tasks whose classes have clearly other shares in the fully labelled rows than in all."""
    complete, weights = (labels >= 0).all(axis=1), np.broadcast_to(counts, len(labels))
    if complete.all():
        return []
    samples = (
        np.stack([_sizes(column[rows], size, weights[rows]) for rows in (complete, ~complete)])
        for column, size in zip(labels.T, shape, strict=True)
    )
    return [task for task, both in enumerate(samples) if differ(both)]


def unlabelled_gap(
    chances: Floats,
    labelled: ArrayLike,
    others: Integers,
    groups: Integers | None = None,
    parts: ArrayLike = 0,
) -> tuple[float, int]:
    """How much higher a score is on the rows that lack a task's label: 0, unless clear and large.

    Score k is class k's probability, and the last is that of the model's answer. Only rows with the
    same `others` are compared, since weights mend whatever the other labels explain. Rows with no
    label at all may have no such peers, so they are also compared with all the rest. Rows of
    different `parts` of a split never are.
    """
    lacks = ~np.asarray(labelled, bool)
    part, has_none = np.broadcast_to(parts, len(lacks)), lacks & (others < 0).all(axis=1)
    found = score_gap(chances, lacks, np.c_[others, part], groups)
    if found[0] or not others.shape[1]:  # with one task, the two comparisons are the same
        return found
    return score_gap(chances, has_none, part[:, None], groups)


def score_gap(
    chances: Floats, lacks: NDArray[np.bool_], strata: Integers, groups: Integers | None = None
) -> tuple[float, int]:
    """`unlabelled_gap` for any marked rows, against the rest of their stratum."""
    from scipy.special import ndtri

    if not lacks.any():
        return 0.0, 0
    stratum = np.unique(strata, axis=0, return_inverse=True)[1].ravel()

    def centred(values: Floats) -> Floats:
        return np.asarray(values - (np.bincount(stratum, values) / np.bincount(stratum))[stratum])

    if not (contrast := centred(lacks.astype(float))).any():
        return 0.0, 0
    scores, share = [*chances.T, chances.max(axis=1)], np.mean(lacks & (contrast != 0))
    group = np.arange(len(lacks)) if groups is None else np.unique(groups, return_inverse=True)[1]
    gaps, bar = [], -ndtri(LEVEL / 2 / len(scores))
    for score in scores:
        terms = np.bincount(group, contrast * centred(score)) / (contrast @ contrast)
        # A few rows that lack a class by luck hardly vary, so all rows' spread is a floor.
        error = max(np.linalg.norm(terms), centred(score).std() / np.linalg.norm(contrast))
        gap = float(terms.sum())
        gaps.append(gap * bool(abs(gap) > max(bar * error, LEAST_GAP / share)))
    which = int(np.abs(gaps).round(6).argmax())  # of two classes, always the first
    return gaps[which], which


def shared_out(labels: Integers, table: Floats, counts: ArrayLike = 1) -> Floats:
    """Each cell's expected count, if a row's missing labels follow `table`, given its others."""
    cells, numbers, _ = distinct_rows(labels, table.shape, (labels >= 0).any(axis=1))
    sizes = np.bincount(numbers, np.broadcast_to(counts, len(labels)), len(cells) + 1)[:-1]
    return _expected(cells, sizes.astype(float), table)


def completed_counts(labels: Integers, shape: tuple[int, ...]) -> Floats:
    """`shared_out` under the likeliest table, which EM finds.

    It is right if only a row's known labels decide whether its others are missing. One imagined row
    for each cell, with independent labels, settles what no row shows.
    """
    own = (_sizes(column, size) + 1 for column, size in zip(labels.T, shape, strict=True))
    table = reduce(np.multiply.outer, (each / each.sum() for each in own))
    cells, _, sizes = distinct_rows(labels, shape, (labels >= 0).any(axis=1))
    imagined = table.size * table
    for _ in range(MOST_STEPS):
        counts = _expected(cells, sizes, table)
        before, table = table, (counts + imagined) / (counts + imagined).sum()
        if abs(table - before).sum() < SETTLED:
            break
    return counts


def possible_classes(rows: Integers, shape: tuple[int, ...]) -> list[Floats]:
    """For each task, 0 at the classes that a row's label allows, and -inf elsewhere."""
    return [
        np.where((column[:, None] == np.arange(size)) | (column[:, None] < 0), 0.0, -np.inf)
        for column, size in zip(rows.T, shape, strict=True)
    ]


def memberships(labels: Integers, posterior: Floats, prior: Floats, known: Floats) -> Floats:
    """The (n, cells) chances of partly labelled rows, beside `known` counts of complete ones.

    The posteriors suppose `prior`, and held-out rows may have another mix, which EM finds.
    """
    allowed = np.exp(outer_sum(possible_classes(labels, prior.shape)))
    odds = allowed * (posterior.reshape(allowed.shape) + 1e-100) / prior.ravel()
    mix = prior.ravel()
    for _ in range(MIX_STEPS):
        mix = known + mix * ((1 / (odds @ mix)) @ odds)
    return np.asarray(odds * mix / (odds @ mix)[:, None])


def _expected(cells: Integers, sizes: Floats, table: Floats) -> Floats:
    return np.asarray(table * per_unit_of_q(cells, table, sizes[:, None]).reshape(table.shape))


def _sizes(column: Integers, n_classes: int, weights: Floats | None = None) -> Floats:
    return np.bincount(column + 1, weights, n_classes + 1)[1:].astype(float)


def differ(counts: Floats) -> bool:
    """Pearson's test of two samples' (2, K) counts, where the gap is large enough to matter."""
    from scipy.special import chdtrc

    if not counts.any(axis=1).all():
        return False
    counts = counts[:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    gap = abs(counts - expected)[0].sum() / counts[0].sum() / 2
    statistic = ((counts - expected) ** 2 / expected).sum()
    return bool(gap > LEAST_GAP and chdtrc(counts.shape[1] - 1, statistic) < LEVEL)
