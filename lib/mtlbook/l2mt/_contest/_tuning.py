"""Any model of the contest, fitted at each of some settings."""

import copy
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mtlbook.l2mt._matrices import Array
from mtlbook.l2mt._meta._class_means import class_mean_covariance
from mtlbook.l2mt._meta._experience import Loss, amplify
from mtlbook.l2mt._model import MultitaskModel, table1
from mtlbook.l2mt._penalties._fixed import Given
from mtlbook.l2mt._problem import Problem
from mtlbook.l2mt._solver._descent import Penalty

SINGLE_TASK = "single-task"
SHAPE_PARAMETERS = {"graph": "ridge", "clustered": "b", "sparse-repaired": "theta"}
SHAPED_BY_LAMBDA2 = ("graphical-lasso", "sparse-combination")  # elsewhere λ2 is only a scale


class Candidate(NamedTuple):
    """λ1 as `strength`, and a model's second setting, where None is that of `table1`."""

    shape: float | None
    strength: float


def fits(
    name: str,
    candidates: Iterable[Candidate],
    problem: Problem,
    loss: Loss,
    omega: Array | None = None,
    **limits: float,
) -> Iterator[MultitaskModel]:
    """Fit at each candidate, with warm starts. A model may bring its own Ω, of trace 1."""
    model, last_shape = None, None
    for shape, strength in candidates:
        if model is None or shape != last_shape:
            model = MultitaskModel(_penalty(name, omega, shape, problem), loss=loss)
            model.set_params(warm_start=True, **limits)
        model, last_shape = copy.copy(model), shape
        ratio = shape if shape and name in SHAPED_BY_LAMBDA2 else 1
        if name == "graphical-lasso":  # its Ω is near 2 λ2 / (λ1 d), so this gives the same ridge
            strength *= 2 * ratio / problem.n_features
        model.lambda1, model.lambda2 = strength, strength * ratio
        yield model.fit(problem)


def _penalty(name: str, omega: Array | None, shape: float | None, problem: Problem) -> Penalty:
    if omega is None and name.startswith("class-mean"):
        omega = class_mean_covariance(problem)
    if omega is not None:
        return Given(problem.n_tasks * (omega if shape is None else amplify(omega, shape)))
    penalty = Given() if name == SINGLE_TASK else table1()[name]
    if shape and name in SHAPE_PARAMETERS:
        penalty.set_params(**{SHAPE_PARAMETERS[name]: shape})
    return penalty
