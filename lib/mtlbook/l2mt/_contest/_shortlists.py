"""Models compared on equal terms: each is tuned by the same two steps.

First a wide grid is tried on the validation problems, and the best few settings are kept. Then
each problem's own validation rows choose among those.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtlbook.l2mt._contest._sampling import SplitProblem
from mtlbook.l2mt._contest._tuning import SINGLE_TASK, Candidate, fits
from mtlbook.l2mt._matrices import Array
from mtlbook.l2mt._meta._experience import Loss, task_errors
from mtlbook.l2mt._model import table1

MODELS = (SINGLE_TASK, *table1(), "class-mean", "class-mean-amplified")
FEATURE_FREE, ORACLE = "l2mt-feature-free", "class-mean-oracle"
STRENGTHS = (0.3, 0.1, 0.03, 0.01, 0.001, 0.0001)  # λ1, for rows of length 1
SHAPES = {  # the second setting, for the models that have one
    "graph": (0.3, 1.0, 3.0, 10.0),  # the ridge
    "clustered": (0.5, 0.7, 0.8, 0.9),  # b
    "graphical-lasso": (1.0, 3.0, 10.0, 30.0),  # λ2 / λ1
    "sparse-repaired": (0.02, 0.05, 0.1, 0.5),  # θ
    "sparse-combination": (0.3, 1.0, 3.0, 10.0),  # λ2 / λ1
    "class-mean-amplified": (0.5, 1.5, 2.0, 3.0),  # the gain
    "l2mt": (0.4, 0.55, 0.7, 1.0),  # the gain: a quadratic f misses how errors soar at low rank
    ORACLE: (0.4, 0.55, 0.7, 1.0),  # the gain
    FEATURE_FREE: (0.0, 0.5, 0.8, 1.0),  # the gain, where 0 falls back on single-task learning
}
SHORTLIST = 3
TOLERANCE = 1e-3  # of each fit's objective


class Outcome(NamedTuple):
    """How one tuned model did on one problem, and what it cost."""

    covariance: Array
    validation_error: float
    test_errors: Array  # (m,)
    fits: int
    weight_steps: int
    seconds: float


def grid(name: str) -> list[Candidate]:
    return [Candidate(shape, s) for shape in SHAPES.get(name, (1.0,)) for s in STRENGTHS]


def survey(name: str, split: SplitProblem, loss: Loss, omega: Array | None = None) -> Array:
    """The test error at every point of the model's grid. Call it on validation problems only."""
    models = fits(name, grid(name), split.train, loss, omega, tol=TOLERANCE)
    return np.array([task_errors(model, split.test).mean() for model in models])


def shortlist(name: str, surveys: Sequence[Array]) -> list[Candidate]:
    """The candidates with the least mean error over the surveyed problems, best first."""
    order = np.argsort(np.mean(surveys, axis=0).round(12), kind="stable")
    return [grid(name)[index] for index in order[:SHORTLIST]]


def tune(
    name: str,
    candidates: Sequence[Candidate],
    split: SplitProblem,
    loss: Loss,
    omega: Array | None = None,
) -> Outcome:
    """Choose a candidate on the problem's validation rows, the earliest on a tie, and test it."""
    start = time.process_time()
    models = list(fits(name, candidates, split.train, loss, omega, tol=TOLERANCE))
    errors = np.round([task_errors(model, split.validation).mean() for model in models], 12)
    best = models[errors.argmin()]
    steps, seconds = sum(model.n_iter_ for model in models), time.process_time() - start
    tested = task_errors(best, split.test)
    return Outcome(best.covariance_, float(errors.min()), tested, len(models), steps, seconds)
