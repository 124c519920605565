"""The simplest estimate of how tasks relate: compare the differences of their class means."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from mtlbook.l2mt._problem import Problem, check_problem


def contrast(targets: NDArray[Any]) -> NDArray[np.float64]:
    """Row weights that give the upper class's mean minus the lower's.

    For real targets they give a multiple of the features' covariance with the target.
    """
    if targets.dtype.kind != "f":
        named = targets.dtype.kind not in "iu"
        targets = (np.unique(targets, return_inverse=True)[1] if named else targets).astype(float)
    if np.ptp(targets) == 0:
        return np.zeros(len(targets))
    centred: NDArray[np.float64] = targets - targets.mean()
    return 2 * centred / float(np.abs(centred).sum())


def class_mean_directions(problem: Problem) -> NDArray[np.float64]:
    """(m, d): each task's difference of class means, at length 1, or 0 if there is none."""
    pairs = zip(problem.features, problem.targets, strict=True)
    return np.asarray(normalize(np.array([x.T @ contrast(y) for x, y in pairs])))


def past_directions(problems: Sequence[Problem], width: int) -> NDArray[np.float64]:
    """(d, at most width): a projection on the directions in which past tasks' classes differed.

    A new task's difference of class means is mostly noise, and little of that lies in them.
    """
    directions = np.vstack([class_mean_directions(problem) for problem in problems])
    _, spread, axes = randomized_svd(directions, width + 1, random_state=0)
    noise = spread[width] if len(spread) > width else 0.0
    # Wiener's filter: keep the share of each direction's variance that is not noise.
    shares = 1 - (noise / np.maximum(spread[:width], 1e-12)) ** 2
    return np.asarray(axes[:width].T * shares.clip(0))


def class_mean_covariance(problem: Problem) -> NDArray[np.float64]:
    """Build Ω from the cosines between the tasks' differences of class means.

    This baseline is ours, and not in the paper.

    Parameters
    ----------
    problem : Problem

    Returns
    -------
    ndarray of shape (m, m)
        Positive semidefinite, with trace 1.

    Examples
    --------
    >>> x = [[0.0], [1.0]]
    >>> class_mean_covariance(Problem([x, x], [[0, 1], [1, 0]])).tolist()
    [[0.5, -0.5], [-0.5, 0.5]]
    """
    check_problem(problem)
    directions = class_mean_directions(problem)
    cosines = directions @ directions.T
    np.fill_diagonal(cosines, 1)
    return cosines / len(cosines)
