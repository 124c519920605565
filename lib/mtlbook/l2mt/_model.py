"""The estimator for problem (1) of the L2MT supplement."""

import copy
from collections.abc import Iterable, Sequence
from functools import partial
from numbers import Integral
from typing import Any, Literal, Self
from warnings import warn

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from mtlbook._errors import log_once
from mtlbook.l2mt._matrices import Array, Matrix, finite, positive
from mtlbook.l2mt._penalties._fixed import Given, Graph
from mtlbook.l2mt._penalties._sparse import GraphicalLasso, SparseCombination, SparseCovariance
from mtlbook.l2mt._penalties._spectral import Clustered, Schatten, SquaredSchatten
from mtlbook.l2mt._problem import Problem, check_features, headings
from mtlbook.l2mt._solver._descent import Penalty, Setting, descend
from mtlbook.l2mt._solver._weight_step import WeightStep

Features = Problem | Sequence[Matrix]
Targets = Sequence[ArrayLike] | None
LARGEST_SLIP = 1e-4  # of a prediction, as a share of the targets' range
NOT_SCALE_FREE = Schatten, SparseCovariance, GraphicalLasso
ODD_SPREAD = 30  # of targets, or its inverse; from about there, usual λ miss for those penalties
LARGE_TARGETS = "The targets are large, so {} hardly penalises at this lambda1, and may overfit."
SMALL_TARGETS = "The targets are small, so at this lambda1 {} may set every weight to 0."
RESCALE = " Divide the targets by their standard deviation within tasks."


def table1() -> dict[str, Penalty]:
    """The rows of Table 1 by name, with r = 1 and 2, and the sparse row also as repaired.

    Examples
    --------
    >>> table1()["schatten-2"]
    Schatten(r=2.0)
    """
    return {
        "graph": Graph(),
        "clustered": Clustered(),
        "graphical-lasso": GraphicalLasso(),
        "sparse": SparseCovariance(1.0),
        "sparse-repaired": SparseCovariance(0.5),
        "schatten-1": Schatten(1.0),
        "schatten-2": Schatten(2.0),
        "squared-schatten-1": SquaredSchatten(1.0),
        "squared-schatten-2": SquaredSchatten(2.0),
        "sparse-combination": SparseCombination(),
    }


class MultitaskModel(BaseEstimator):  # type: ignore[misc]
    """Linear models for m tasks, tied by a task covariance Ω.

    It minimises  Σ_i (task i's mean loss) + (λ1/2) tr(W Ω⁻¹ W') + λ2 g(Ω)  over the weights W,
    the unpenalised biases and Ω.

    Parameters
    ----------
    penalty : optional
        The function g: `Given`, `Graph`, `Clustered`, `GraphicalLasso`, `SparseCovariance`,
        `Schatten`, `SquaredSchatten` or `SparseCombination`. By default Ω = I.
    lambda1 : float
    lambda2 : float, optional
        By default equal to `lambda1`.
    loss : {"logistic", "squared"}
        The logistic loss needs the same two labels in every task. The squared loss is half the
        squared residual.
    tol : float
        Stop when a few steps in a row gain less than this share of the first two terms.
    max_iter : int
    warm_start : bool
        Start from the last fit, if it had as many tasks and the same kind of penalty.

    Attributes
    ----------
    coef_ : ndarray of shape (m, d)
    intercept_ : ndarray of shape (m,)
    covariance_ : ndarray of shape (m, m)
        Ω. It may be singular, and its trace is whatever g makes it.
    objective_ : ndarray of shape (steps,)
        The objective at each Ω visited. It never rises.
    n_iter_ : int
    n_features_in_ : int
    classes_ : ndarray of shape (2,)
        For the logistic loss. A positive score means the second.

    Examples
    --------
    >>> x = np.array([[-2.0], [-1.0], [1.0], [2.0]])
    >>> model = MultitaskModel(Schatten()).fit([x, x], [[0, 0, 1, 1], [1, 1, 0, 0]])
    >>> model.predict([[[3.0]], [[3.0]]])
    [array([1]), array([0])]
    >>> np.sign(model.covariance_)
    array([[ 1., -1.],
           [-1.,  1.]])
    """

    coef_: Array
    intercept_: Array
    covariance_: Array
    classes_: NDArray[Any]
    n_iter_: int
    _last: tuple[object, Array, Array]  # what a warm start needs
    _headings: Sequence[str] = ()

    def __init__(
        self,
        penalty: Penalty | None = None,
        lambda1: float = 0.01,
        lambda2: float | None = None,
        *,
        loss: Literal["logistic", "squared"] = "logistic",
        tol: float = 1e-9,
        max_iter: int = 1000,
        warm_start: bool = False,
    ) -> None:
        self.penalty, self.lambda1, self.lambda2, self.loss = penalty, lambda1, lambda2, loss
        self.tol, self.max_iter, self.warm_start = tol, max_iter, warm_start

    def fit(self, features: Features, targets: Targets = None) -> Self:
        """Fit to a `Problem`, or to lists of (n_i, d) features and (n_i,) targets."""
        return self._fit(as_problem(features, targets), self.warm_start)

    def path(self, problem: Problem, lambda1s: Iterable[float]) -> list[Self]:
        """Fitted copies, one for each λ1. Each starts from the last, so go from large to small."""
        problem, models = as_problem(problem, None), list[Self]()
        for lambda1 in lambda1s:
            model = copy.copy(models[-1] if models else self)
            model.lambda1 = lambda1
            models.append(model._fit(problem, warm=bool(models)))
        return models

    def decision_function(self, features: Features) -> list[Array]:
        """Each task's (n_i,) scores."""
        if not hasattr(self, "coef_"):
            raise NotFittedError("Call fit before using this MultitaskModel.")
        tasks = features.features if isinstance(features, Problem) else check_features(features)
        headings(features, self._headings)
        if (shape := (len(tasks), tasks[0].shape[1])) != self.coef_.shape:
            raise ValueError(f"features has (tasks, columns) {shape}, not {self.coef_.shape}")
        return [x @ w + b for x, w, b in zip(tasks, self.coef_, self.intercept_, strict=True)]

    def predict(self, features: Features) -> list[NDArray[Any]]:
        """Each task's (n_i,) labels, or its values under the squared loss."""
        scores = self.decision_function(features)
        if self.loss == "squared":
            return scores
        return [self.classes_[(score > 0).astype(int)] for score in scores]

    def predict_proba(self, features: Features) -> list[Array]:
        """Each task's (n_i, 2) class probabilities, under the logistic loss."""
        if self.loss != "logistic":
            raise ValueError(f"probabilities need loss='logistic'; got {self.loss!r}")
        return [expit(np.column_stack([-s, s])) for s in self.decision_function(features)]

    def errors(self, features: Features, targets: Targets = None) -> Array:
        """Each task's error rate, or its mean squared error under the squared loss: (m,)."""
        problem = as_problem(features, targets)
        pairs = zip(self.predict(problem), problem.targets, strict=True)
        if self.loss == "squared":
            return np.array([np.mean((guess - y) ** 2) for guess, y in pairs])
        labels = {label for y in problem.targets for label in y.tolist()}
        if unseen := labels - set(self.classes_.tolist()):
            raise ValueError(f"targets holds {unseen}, but the classes are {self.classes_}")
        return np.array([np.mean(guess != y) for guess, y in pairs])

    def _fit(self, problem: Problem, warm: bool) -> Self:
        penalty, rows = Given() if self.penalty is None else self.penalty, problem._rows
        if not isinstance(penalty, Penalty):
            raise ValueError(f"penalty must be an object such as Schatten(); got {penalty!r}")
        if not isinstance(self.max_iter, Integral) or self.max_iter < 1:
            raise ValueError(f"max_iter must be a positive integer; got {self.max_iter!r}")
        lambda1, tol = positive("lambda1", self.lambda1), positive("tol", self.tol)
        lambda2 = lambda1 if self.lambda2 is None else positive("lambda2", self.lambda2)
        y, classes = encode(problem, self.loss)
        centred = y - (rows.sums(y) / rows.sizes)[rows.task]
        if isinstance(penalty, NOT_SCALE_FREE) and classes is None:
            _mind_units(type(penalty).__name__, float(centred.std()), lambda1)
        setting = Setting(lambda1, lambda2, rows.m, rows.d, partial(rows.combine, centred))
        variable, start = penalty._start(setting), None
        if warm and hasattr(self, "_last"):
            kind, last, predictions = self._last
            if kind == (type(penalty), self.loss, rows.m):
                variable = penalty._resume(last, setting)
                start = predictions if len(predictions) == rows.n else None
        refit = WeightStep(rows, y, self.loss == "logistic", lambda1, tol / 10, start)
        solved = None
        if refit.iteration and (form := penalty._trace_form(setting)):
            solved = refit.iteration.together(variable, form)
        variable, fit, trace, converged = descend(
            penalty,
            refit,
            solved.omega if solved else variable,
            setting,
            tol=tol,
            max_iter=self.max_iter,
            noise=tol / 100 if refit.iteration else 0.0,  # Newton's last step leaves far less
            roughly=refit if refit.iteration else None,
            solved=solved,
        )
        if not (converged and fit.converged):
            advice = f"raise max_iter, tol or lambda1 ({lambda1:g}), or standardise the data"
            warn(f"{penalty!r} did not converge: {advice}.", ConvergenceWarning, stacklevel=3)
        # Inner products of very unequal features lose the small ones.
        elif refit.slip(fit) > LARGEST_SLIP * (np.ptp(y) or np.inf) + 1e-13 * abs(y).max():
            advice = f"standardise the data, or raise lambda1 ({lambda1:g})"
            warn(f"rounding has spoilt the fit: {advice}.", ConvergenceWarning, stacklevel=3)
        self.coef_, self._headings = fit.coef, problem._headings
        self.intercept_, self.covariance_ = fit.bias, fit.omega.copy()
        self.objective_, self.n_iter_, self.n_features_in_ = np.array(trace), len(trace), rows.d
        if classes is not None:
            self.classes_ = classes
        self._last = (type(penalty), self.loss, rows.m), variable, fit.predictions
        return self


def _mind_units(penalty: str, spread: float, lambda1: float) -> None:
    if spread > ODD_SPREAD * max(1, lambda1):
        log_once("mtlbook.l2mt", LARGE_TARGETS.format(penalty) + RESCALE)
    elif 0 < spread < min(1 / ODD_SPREAD, lambda1):
        log_once("mtlbook.l2mt", SMALL_TARGETS.format(penalty) + RESCALE)


def as_problem(features: Features, targets: Targets) -> Problem:
    """Accept a `Problem`, or its two lists."""
    if isinstance(features, Problem) and targets is None:
        return features
    if isinstance(features, Problem) or targets is None:
        raise ValueError("give either a Problem alone, or features and targets")
    return Problem(features, targets)


def encode(problem: Problem, loss: str) -> tuple[Array, NDArray[Any] | None]:
    """All targets as one vector of numbers, ±1 for the logistic loss, and the classes."""
    y = np.concatenate(problem.targets)
    if loss == "squared":
        return finite("targets", y, 1), None
    if loss != "logistic":
        raise ValueError(f"loss must be 'logistic' or 'squared'; got {loss!r}")
    if len({isinstance(own[0], str) for own in problem.targets}) > 1:
        raise ValueError("targets has text in some tasks and numbers in others; use one kind")
    classes = np.unique(y)
    if len(classes) != 2:
        hint = ". For regression, pass loss='squared'" * (len(classes) > 2)
        raise ValueError(f"the logistic loss needs two labels; targets has {len(classes)}{hint}")
    signs = np.where(y == classes[1], 1.0, -1.0)
    if (pure := np.abs(problem._rows.sums(signs)) == problem.sizes).any():
        raise ValueError(f"targets[{pure.argmax()}] has one class, so its best bias is infinite")
    return signs, classes
