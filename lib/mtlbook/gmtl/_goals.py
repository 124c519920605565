"""Choosing α: within a budget of accuracy, or for the rare classes or the worst group."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mtlbook.gmtl._arrays import Floats, Integers, as_floats
from mtlbook.gmtl._checks import check_alphas, check_number
from mtlbook.gmtl._held_out_mix import cell_counts

GOALS = ("accuracy", "balanced", "worst-group")
GIVES_UP = (
    "adapting aims at plain accuracy, and gives up the goal {}. Rare classes and groups can fare "
    "far worse. Predict without it to keep the goal."
)
FINE_ALPHAS = np.arange(251) / 100  # past 1, since a rare group may also be a hard one
FEWEST_IN_GROUP = 5  # a smaller group would be the worst by luck
IMPOSSIBLE = 0.002  # what a pseudocount alone gives a group, with 500 training rows
SMOOTHING = 0.05  # of α. A few rows make each step of the curve, so its very peak is luck too
CLIFF, CLEARANCE = 0.01, 0.02  # of accuracy, past the budget; of α
ROUNDING = 1e-7  # a loss equal to the budget is within it, in float32 too


def select_alpha(alphas: ArrayLike, accuracies: ArrayLike, budget: float) -> float:
    """The largest alpha whose accuracy is within `budget` of the accuracy at alpha = 0.

    Accuracy can fall and recover as alpha grows, so every alpha is considered.

    Parameters
    ----------
    alphas : array of shape (A,)
        In any order; one of them must be 0.
    accuracies : array of shape (A,)
        Measured on validation data, from 0 to 1.
    budget : float
        Absolute: 0.02 allows two points.

    Examples
    --------
    >>> select_alpha([0, 0.5, 1], [0.90, 0.88, 0.80], budget=0.02)
    0.5
    """
    grid, scores = check_alphas("alphas", alphas), as_floats("accuracies", accuracies)
    budget = check_number("budget", budget, high=1)
    if grid.ndim != 1 or scores.shape != grid.shape:
        raise ValueError(
            f"alphas and accuracies must be lists of one length, got shapes {grid.shape} and "
            f"{scores.shape}."
        )
    if grid.min() != 0:
        raise ValueError(f"alphas must include 0, the budget's baseline; got {grid}.")
    if scores.min() < 0 or scores.max() > 1 + ROUNDING:
        raise ValueError(f"accuracies must be from 0 to 1, got {scores}.")
    return float(grid[scores >= scores[grid.argmin()] - budget - ROUNDING].max())


def clear_of_cliffs(alphas: Floats, accuracies: Floats, budget: float) -> float:
    """`select_alpha` on a path's steps up to 1, but never next to one that is far past the budget.

    Rows with equal outputs turn together. At the very edge, new outputs' last digits would tip
    them all.
    """
    steep = np.flatnonzero(accuracies < accuracies[0] - budget - CLIFF)
    starts, ends = alphas[steep - 1] - CLEARANCE, np.append(0, alphas[steep] + CLEARANCE)
    tried = np.append(alphas, starts).clip(0, 1)
    clear = tried[(tried >= ends[starts.searchsorted(tried)]) | (tried == 0)]
    return select_alpha(clear, accuracies[alphas.searchsorted(clear)], budget)


def by_group(
    labels: Integers, right: NDArray[np.generic], counts: ArrayLike = 1
) -> tuple[Integers, Floats, Floats]:
    """The G rows of labels that occur in full, their sizes, and their accuracies (..., G).

    Each row stands for `counts` examples, of which (..., n) were `right`.
    """
    weights = np.broadcast_to(counts, len(labels))
    kept = (labels >= 0).all(axis=1) & (weights > 0)
    groups, group = np.unique(labels[kept], axis=0, return_inverse=True)
    sizes = np.bincount(group.ravel(), weights[kept]).astype(np.float64)
    sums = np.apply_along_axis(lambda row: np.bincount(group.ravel(), row[kept]), -1, right)
    return groups, sizes, sums / sizes


def judged(sizes: Floats) -> NDArray[np.bool_]:
    """The groups that are large enough to count as the worst."""
    return np.asarray(sizes >= min(FEWEST_IN_GROUP, sizes.max()))


def pool_small_groups(labels: Integers, main: int, counts: ArrayLike = 1) -> Integers:
    """The labels, with one group for each main class that has none large enough to judge.

    Its worst group does no better than the whole class. Left out, it would let a constant answer
    score 100%. The other tasks' labels there are past any class number.
    """
    is_whole = (labels >= 0).all(axis=1)
    groups, group = np.unique(labels[is_whole], axis=0, return_inverse=True)
    sizes = np.bincount(group.ravel(), np.broadcast_to(counts, len(labels))[is_whole])
    is_pooled = ~np.isin(labels[:, main], [-1, *groups[sizes >= FEWEST_IN_GROUP, main]])
    is_other = np.arange(labels.shape[1]) != main
    return np.where(is_pooled[:, None] & is_other, np.int64(2**31), labels)


def goal_value(
    goal: str, labels: Integers, right: NDArray[np.generic], main: int, counts: ArrayLike = 1
) -> Floats:
    """How well answers meet a goal on these rows as they are. The rest is as in `by_group`."""
    if goal == "worst-group" and np.any((labels >= 0).all(axis=1) * np.asarray(counts)):
        _, sizes, accuracies = by_group(pool_small_groups(labels, main, counts), right, counts)
        return np.asarray(accuracies[..., judged(sizes)].min(axis=-1))
    _, sizes, recalls = by_group(labels[:, [main]], right, counts)
    return np.asarray(np.average(recalls, axis=-1, weights=sizes if goal == "accuracy" else None))


def too_few_to_choose(goal: str, labels: Integers, prior: Floats, counts: ArrayLike = 1) -> bool:
    """Whether a group that may be the worst has too few of these rows to have a say in α."""
    if goal != "worst-group":
        return False
    sizes = cell_counts(labels, prior.shape, counts)
    exists = (sizes > 0) | (prior > IMPOSSIBLE)
    return bool((exists & (sizes < FEWEST_IN_GROUP)).any())


def goal_alpha(goal: str, labels: Integers, prior: Floats, values: Floats) -> float:
    """The best α by these rows, or else 1, which treats all groups as equally common."""
    return 1.0 if too_few_to_choose(goal, labels, prior) else best_alpha(values)


def best_alpha(values: Floats) -> float:
    """The middle of the best stretch of `FINE_ALPHAS`; of equals, the one nearest to 1."""
    kernel = np.exp(-0.5 * (np.subtract.outer(FINE_ALPHAS, FINE_ALPHAS) / SMOOTHING) ** 2)
    smooth = kernel @ values / kernel.sum(axis=1)
    best = FINE_ALPHAS[smooth >= smooth.max() - 1e-9]
    return float(best[np.abs(best - 1).argmin()])
