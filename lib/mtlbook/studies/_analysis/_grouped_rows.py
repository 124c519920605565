"""How much less a mean can be trusted when its rows come in groups, such as a patient's visits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, stdtrit

from mtlbook import gmtl
from mtlbook.studies._analysis._held_out import share_right
from mtlbook.studies._analysis._scorer import Floats

Integers = NDArray[np.int64]

# A change in accuracy as it is, and with rare cells weighted up; the goal; a lead over a constant;
# accuracy itself.
EFFECTS = ("cost", "gain", "goal", "lead", "accuracy")


def design_effect(values: NDArray[Any], weights: ArrayLike, groups: Integers | None) -> float:
    """The factor on the variance of a weighted mean: 1 for independent rows.

    It compares the groups' summed deviations with the rows' own, and allows for few groups by
    Student's t. It is never more than if each group's rows were all alike.
    """
    if groups is None or not np.any(weights):
        return 1.0
    group = np.unique(groups, return_inverse=True)[1]
    shares = np.broadcast_to(np.asarray(weights, float), group.shape)
    all_alike = float((np.bincount(group, shares) ** 2).sum() / (shares @ shares))
    deviations = shares * (values - np.average(values, weights=shares)).round(12)
    squares = np.bincount(group, deviations**2)
    if not squares.any() or (telling := squares.sum() ** 2 / (squares @ squares)) < 2:
        return all_alike  # too few groups vary to show how alike their rows are
    ratio = (np.bincount(group, deviations) ** 2).sum() / squares.sum()
    few = telling / (telling - 1) * (stdtrit(telling - 1, 0.975) / ndtri(0.975)) ** 2
    return float(np.clip(ratio * few, 1, all_alike))


def balanced_effect(values: NDArray[Any], truth: Integers, groups: Integers | None) -> float:
    """That of the mean over classes. How many rows a class has is then no matter of luck."""
    if groups is None:
        return 1.0
    by_class = pd.Series(values, dtype=float).groupby(truth)
    deviations = values - by_class.transform("mean").to_numpy()
    weights = (truth >= 0) / by_class.transform("size").to_numpy()
    # A lone group's deviations sum to 0 however alike its rows are, so they count as one.
    is_lone = in_lone_groups(truth, groups)
    rest = weights * ~is_lone
    variance = design_effect(deviations, rest, groups) * rest @ rest + weights @ is_lone
    return float(variance / (weights @ weights)) if weights.any() else 1.0


def in_lone_groups(parts: Integers, groups: Integers) -> NDArray[np.bool_]:
    """The rows of each class, or task, that has several rows and only one group."""
    by_part = pd.Series(groups).groupby(parts)
    return np.asarray((by_part.transform("nunique") == 1) & (by_part.transform("size") > 1))


def auroc_effect(chances: Floats, truth: Integers, groups: Integers | None) -> float:
    """The mean over classes, from each row's share of rightly ranked pairs (DeLong's)."""
    if groups is None or len(classes := np.unique(truth[known := truth >= 0])) < 2:
        return 1.0
    effects = []
    for k in classes:
        score, side = pd.Series(chances[known, k]), (truth[known] == k).astype(np.int64)
        below = (score.rank() - score.groupby(side).rank()).to_numpy() / np.bincount(side)[1 - side]
        effects.append(balanced_effect(np.where(side, below, 1 - below), side, groups[known]))
    return float(np.mean(effects))


def effects_by_cell(values: NDArray[Any], labels: Integers, groups: Integers | None) -> Floats:
    """That of each row of labels that occurs in full, in sorted order."""
    if groups is None:
        return np.ones(1)
    whole = np.flatnonzero((labels >= 0).all(axis=1))
    cell = np.unique(labels[whole], axis=0, return_inverse=True)[1].ravel()
    members = np.split(whole[cell.argsort(kind="stable")], np.bincount(cell).cumsum()[:-1])
    return np.array([design_effect(values[rows], 1, groups[rows]) for rows in members])


def effects_of_advice(
    tested: Sequence[tuple[Integers, NDArray[np.bool_]]],
    labels: Integers,
    groups: Integers,
    main: int,
    goal: str,
) -> Floats:
    """The (A, 5) `EFFECTS`, from each run's test rows and its hits at each α, 0 first."""
    rows, hits = map(np.hstack, zip(*tested, strict=True))
    rows, right = np.unique(rows), share_right(rows, hits)
    labels, groups, truth = labels[rows], groups[rows], labels[rows, main]
    _, cell, sizes = np.unique(labels, axis=0, return_inverse=True, return_counts=True)
    known, commonest = truth >= 0, np.bincount(truth[truth >= 0], minlength=1).argmax()

    def of_goal(values: NDArray[Any]) -> float:
        if goal != "worst-group" or (labels < 0).any(axis=1).all():
            return balanced_effect(values, truth, groups)
        cells, sizes, shares = gmtl.by_group(pooled := gmtl.pool_small_groups(labels, main), values)
        worst = cells[np.where(gmtl.judged(sizes), shares, 2).argmin()]
        return design_effect(values, (pooled == worst).all(axis=1), groups)

    return np.array(
        [
            [
                design_effect(each - right[0], known, groups),
                design_effect(each - right[0], known / sizes[cell.ravel()], groups),
                of_goal(each),
                design_effect(each - (truth == commonest), known, groups),
                design_effect(each, known, groups),
            ]
            for each in right
        ]
    )
