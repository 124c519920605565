"""What the meta-learner learns from: problems, covariances, and how well each did."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from mtlbook.l2mt._matrices import Array, compose, finite, spectrum
from mtlbook.l2mt._meta._class_means import class_mean_covariance
from mtlbook.l2mt._model import MultitaskModel
from mtlbook.l2mt._penalties._fixed import Given
from mtlbook.l2mt._problem import Problem

Loss = Literal["logistic", "squared"]
USUAL_LAMBDA1 = 0.03  # for a sampler's rows, of length 1


@dataclass(frozen=True, eq=False)
class Experience:
    """One past problem, the covariances tried on it, and the outcome of each.

    Attributes
    ----------
    problem : Problem
        The training rows of its m tasks.
    covariances : ndarray of shape (k, m, m)
    relative_errors : ndarray of shape (k,)
        Each covariance's test error, divided by that of single-task learning.
    """

    problem: Problem
    covariances: Array
    relative_errors: Array

    def __post_init__(self) -> None:
        covariances = check_covariances(self.covariances, self.problem.n_tasks)
        errors = finite("relative_errors", self.relative_errors, 1)
        if len(errors) != len(covariances):
            raise ValueError(
                f"relative_errors must have shape ({len(covariances)},), got {errors.shape}."
            )
        object.__setattr__(self, "covariances", covariances)
        object.__setattr__(self, "relative_errors", errors)


def check_covariances(covariances: ArrayLike, n_tasks: int) -> Array:
    omegas = finite("covariances", covariances, 3)
    if omegas.shape[1:] != (n_tasks, n_tasks):
        raise ValueError(f"covariances must be (k, {n_tasks}, {n_tasks}), got {omegas.shape}.")
    return omegas


def unit_trace(covariances: Array) -> Array:
    """Scale (k, m, m) covariances to trace 1. One that is all zero relates nothing: I/m."""
    identity = np.eye(covariances.shape[-1])
    traces = np.trace(covariances, axis1=1, axis2=2)[:, None, None]
    scaled = covariances / np.where(traces > 0, traces, 1)
    return np.where(traces > 0, scaled, identity / len(identity))


def task_errors(model: MultitaskModel, problem: Problem, regression: bool = False) -> Array:
    """(m,): error rates on targets of ±1, whatever the loss; or mean squared errors."""
    pairs = zip(model.decision_function(problem), problem.targets, strict=True)
    if regression:
        return np.array([np.mean((scores - y) ** 2) for scores, y in pairs])
    return np.array([np.mean((scores > 0) != (y > 0)) for scores, y in pairs])


def relative_error(error: Any, single_task_error: Any, n_examples: Any = np.inf) -> Any:
    """The ratio of two mean errors. Given `n_examples`, each gets one mistake more.

    Without that, a single-task error of 0 gives 1 for a model as perfect, and else NaN.
    """
    ours, alone = (np.asarray(each) + 1 / n_examples for each in (error, single_task_error))
    return np.where(ours == alone, 1.0, ours / np.where(alone > 0, alone, np.nan))


def amplify(covariance: Array, gain: float) -> Array:
    """Multiply the relations between tasks by `gain`, and drop any negative eigenvalue."""
    diagonal = np.diag(covariance.diagonal())
    return compose(*spectrum(diagonal + gain * (covariance - diagonal)))


def probes(problem: Problem, count: int, rng: np.random.Generator) -> Array:
    """(count, m, m): the class-mean Ω at random gains, with random relations added.

    Table 1's fits are few and alike. These show the meta-learner what else an Ω can do.
    """
    m, centre = problem.n_tasks, class_mean_covariance(problem)
    found = []
    for _ in range(count):
        noise = np.triu(rng.normal(size=(m, m)), 1) * rng.uniform(0, 0.7) / m**1.5
        found.append(amplify(amplify(centre, rng.uniform(0, 3)) + noise + noise.T, 1))
    return unit_trace(np.array(found))


def errors_under(
    omega: Array,
    train: Problem,
    test: Problem,
    lambda1s: Sequence[float],
    loss: Loss,
    regression: bool = False,
) -> float:
    """The least mean test error that a trace-1 Ω reaches over `lambda1s`."""
    models = MultitaskModel(Given(len(omega) * omega), loss=loss, tol=1e-3).path(train, lambda1s)
    return min(float(task_errors(model, test, regression).mean()) for model in models)


def gather_experience(
    train: Problem,
    test: Problem,
    *,
    n_probes: int = 20,
    lambda1s: Sequence[float] | None = None,
    loss: Loss = "squared",
    regression: bool = False,
    seed: int = 0,
) -> Experience:
    """Try Ω = I/m and some random covariances on a past problem, and note how each does.

    Parameters
    ----------
    train, test : Problem
        The same tasks. Class labels are +1 and -1.
    n_probes : int
        The number of random covariances. They are scattered around `class_mean_covariance`.
    lambda1s : sequence of float, optional
        Each Ω is scaled to trace m, and credited with its best result over these. The default is
        0.03 for rows of length 1, and else that times the features' total variance within a task.
    loss : {"squared", "logistic"}
    regression : bool
        Measure squared errors.
    seed : int

    Returns
    -------
    Experience
        Its first covariance is I/m: single-task learning, with relative error 1.
    """
    lambda1s = [USUAL_LAMBDA1 * _spread(train)] if lambda1s is None else lambda1s
    if n_probes < 1 or len(lambda1s) == 0:
        raise ValueError(f"n_probes and lambda1s must not be empty, got {n_probes}, {lambda1s}.")
    labels = np.unique(np.concatenate([*train.targets, *test.targets]))
    if not regression and not set(labels.tolist()) <= {-1, 1}:
        raise ValueError(f"targets must be +1 or -1 unless regression=True, got {labels[:5]}.")
    m = train.n_tasks
    omegas = np.array([np.eye(m) / m, *probes(train, n_probes, np.random.default_rng(seed))])
    errors = np.array([errors_under(w, train, test, lambda1s, loss, regression) for w in omegas])
    # Beside tiny targets, a whole mistake more would make every ratio 1.
    mistake = (min(1, 10 * np.concatenate(test.targets).var()) or 1) if regression else 1
    return Experience(train, omegas, relative_error(errors, errors[0], test.sizes.sum() / mistake))


def _spread(problem: Problem) -> float:
    """The unit of λ1. If fits are hardly penalised, any Ω that shrinks them looks good."""
    squares = np.concatenate([(x * x).sum(axis=1) for x in problem.features])
    if np.allclose(squares[squares > 0], 1, atol=1e-4):
        return 1.0
    each = [((x * x).mean(axis=0) - x.mean(axis=0) ** 2).sum() for x in problem.features]
    return float(np.mean(each)) if np.mean(each) > 0 else 1.0
