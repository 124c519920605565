"""A meta-learner for any table: it reads statistics of pairs of tasks, and never a feature.

It is our proposal. `data/derive/feature_free.py` trains it, and tests it on data that it never saw.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from mtlbook._files import source_file
from mtlbook.l2mt._matrices import Array
from mtlbook.l2mt._meta._class_means import contrast
from mtlbook.l2mt._problem import Problem, check_problem, dense

MOST_ROWS = 300  # of a task: enough for its statistics, whose cost is cubic
FEWEST_RARE = 30  # rows of the rarer label are kept besides, if it has so many
MOST_TASKS = 64  # in the training problems; the network is never asked about more
WEIGHTS = "data/feature-free.safetensors"


def feature_free_covariance(problem: Problem) -> Array:
    """Choose Ω with the meta-learner that comes with the book. It needs no past problems.

    This learner is ours, and not in the paper. Swapping a task's labels negates its relations, and
    no rotation or common scaling of the features changes them.

    Parameters
    ----------
    problem : Problem
        Training rows only, with two labels or real targets.

    Returns
    -------
    ndarray of shape (m, m)
        Positive semidefinite, with 1/m on the diagonal.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(2, 30, 5))
    >>> omega = feature_free_covariance(Problem(x, [x[0, :, 0] > 0, x[1, :, 0] < 0]))
    >>> bool(omega[0, 1] < 0)
    True
    """
    check_problem(problem)
    return np.asarray(correlations(_weights(), *pair_statistics(problem)) / problem.n_tasks)


@cache
def _weights() -> dict[str, Any]:
    return load_file(source_file(WEIGHTS))


def correlations(weights: Mapping[str, Any], signed: Any, unsigned: Any, xp: Any = np) -> Any:
    """The network, for NumPy or torch. It gives A, and Ω is the correlation matrix of AA'."""

    def half(first: Any) -> Any:
        hidden = xp.tanh(first + unsigned @ weights["unsigned"] + weights["bias"])
        return xp.tanh(hidden @ weights["hidden"] + weights["hidden_bias"]) @ weights["out"]

    first, identity = signed @ weights["signed"], xp.eye(len(signed))
    # Odd in the signed statistics, so that no task's choice of labels matters.
    mixing = identity + (1 - identity) * (half(first) - half(-first)) / len(signed) ** 0.5
    mixing = mixing / (mixing**2).sum(1)[:, None] ** 0.5
    return mixing @ mixing.T


def pair_statistics(problem: Problem) -> tuple[Array, Array]:
    """Two (m, m, k) arrays: what changes sign with either task's labels, and what does not."""
    m, tasks = problem.n_tasks, list(map(_centred, problem.features, problem.targets))
    means, ridges, by_mean, by_ridge = map(np.array, zip(*(_alone(*t) for t in tasks), strict=True))
    sizes = np.minimum(problem.sizes, MOST_ROWS)[:, None]
    signed = []
    for directions in (_unit(means), _unit(ridges)):
        # Row i: how well each task's direction predicts task i.
        scores = [directions @ x.T for x, _ in tasks]
        fit = np.array([_unit(s) @ y for s, (_, y) in zip(scores, tasks, strict=True)])
        cosines, apart = directions @ directions.T, 1 - np.eye(m)
        fit, reach = fit * apart, np.array([s.std(axis=1) for s in scores])
        clear = np.tanh((fit * sizes**0.5 + (fit * sizes**0.5).T) / 6)
        signed += [cosines, 2 * fit, 2 * fit.T, clear, np.tanh(clear @ clear * 4 / m)]
    own = np.column_stack([by_mean, by_ridge, np.log(sizes / 20) / 2])
    overall = np.log(min(m, MOST_TASKS) / 6) / 2, np.sqrt(np.mean(clear**2)) * 2, by_ridge.mean()
    seen = reach / np.maximum(reach + reach.diagonal(), 1e-300)  # do task i's rows vary that way?
    parts = own[:, None], own[None], np.dstack([seen, seen.T]), np.array(overall)
    unsigned = [np.broadcast_to(part, (m, m, part.shape[-1])) for part in parts]
    return np.dstack(signed), np.dstack(unsigned)


def _centred(features: Any, targets: Any) -> tuple[Array, Array]:
    """A task's centred rows, and its centred targets at length 1."""
    rows, (labels, sizes) = _spaced(len(targets), MOST_ROWS), np.unique(targets, return_counts=True)
    rare = np.flatnonzero(targets == labels[sizes.argmin()])
    if len(labels) == 2 and np.isin(rows, rare).sum() < FEWEST_RARE:
        rows = np.union1d(rows, rare[_spaced(len(rare), FEWEST_RARE)])
    x = dense(features[rows])
    return x - x.mean(axis=0), _unit(contrast(targets[rows]))


def _spaced(n: int, most: int) -> Any:
    return np.linspace(0, n - 1, min(n, most)).round().astype(int)


def _alone(x: Array, y: Array) -> tuple[Array, Array, float, float]:
    """A task's class-mean and ridge directions, and each one's fit to rows that it did not see."""
    gram = x @ x.T
    gram = gram / (gram.diagonal().mean() or 1)
    inverse = np.linalg.inv(gram + np.eye(len(y)) + 1e6 / len(y))  # the last term frees the bias
    dual = inverse @ y
    by_mean = gram @ y - gram.diagonal() * y
    by_ridge = y - dual / np.maximum(inverse.diagonal(), 1e-12)
    return y @ x, dual @ x, float(_unit(by_mean) @ y), float(_unit(by_ridge) @ y)


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-150))
