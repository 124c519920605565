"""Every model on one split of a long table: fitted on training rows, tuned on validation rows."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import torch  # noqa: F401  # the limit on threads reaches only what is already loaded
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning

from mtlbook import l2mt
from mtlbook.datasets import FEWEST_TRAINING_ROWS, Split, TaskTable, familiar_features
from mtlbook.studies._relate._mixed_effects import fit_mixed_effects
from mtlbook.studies._relate._new_tasks import NewTasks
from mtlbook.studies._relate._saved_model import SavedModel
from mtlbook.studies._relate._task_features import Array, Rows, TaskFeatures, task_means

SINGLE_TASK, BEST, CONSTANT = "single-task", "best-on-validation", "constant"
MIXED, FEATURE_FREE = "mixed-effects", "l2mt-feature-free"
MODELS = (SINGLE_TASK, "pooled", *l2mt.table1(), "l2mt", FEATURE_FREE, MIXED, CONSTANT)
STRENGTHS = np.geomspace(100, 1e-4, 13)  # λ1, for features and targets of variance 1
SPARSITY = {"graphical-lasso": (0.1, 5), "sparse-combination": (0.1, 1)}  # λ2 / λ1; a factor on λ1
LIMITS = {"tol": 1e-4, "max_iter": 200}  # held-out errors settle long before the objective does
N_SUBPROBLEMS = 24
SUREST = 30.0  # the score of a class that no training row has


class Outcome(NamedTuple):
    """One tuned model."""

    scores: Array  # (n, heads), for every row of the table
    covariance: Array  # trace 1, or 0 if no weights were learned
    validation_loss: float
    unconverged: int
    strengths: tuple[float, ...] = ()  # one a head; NaN where there is none to choose


class Fit(NamedTuple):
    """One head's weights for every task, at one strength."""

    coef: Array
    intercept: Array
    covariance: Array
    strength: float
    converged: bool


def compare(table: TaskTable, split: Split, seed: int) -> dict[str, Outcome]:
    """Tune each model. More than two classes are fitted one against the rest."""
    _, heads, unit = _heads(table, split.train, seed)
    outcomes = {}
    for name in MODELS:
        fits, losses = zip(*(head.tune(name, split.validation) for head in heads), strict=True)
        scores = [head.scores(fit, slice(None)) for head, fit in zip(heads, fits, strict=True)]
        outcomes[name] = Outcome(
            unit * np.column_stack(scores),
            np.mean([fit.covariance for fit in fits], axis=0),
            sum(losses),
            sum(not fit.converged for fit in fits),
            tuple(fit.strength for fit in fits),
        )
    return outcomes | {BEST: outcomes[winner([outcomes])]}


def winner(runs: Sequence[dict[str, Outcome]]) -> str:
    """The model with the least validation loss over these runs; on a tie, the earliest."""
    return min(MODELS, key=lambda m: round(sum(run[m].validation_loss for run in runs), 10))


def refit(table: TaskTable, runs: Sequence[dict[str, Outcome]], name: str, seed: int) -> SavedModel:
    """A model on all rows, at the middle one of the strengths that the runs chose."""
    strengths = np.sort([run[name].strengths for run in runs], axis=0)[(len(runs) - 1) // 2]
    features, heads, unit = _heads(table, np.arange(len(table.task)), seed)
    if table.left_out:
        features.add_tasks(table.left_out)
    whole = table.with_left_out()
    named = whole.features, whole.feature_names, whole.columns, np.arange(len(whole.task))
    sources = table.groups
    if sources is not None:  # the left-out tasks' rows have none
        sources = np.append(sources, -1 - np.arange(len(whole.task) - len(sources)))
    # A head may have had nothing to learn from in most runs, and something now.
    chosen = zip(heads, np.nan_to_num(strengths, nan=STRENGTHS[0]), strict=True)
    fits = [next(head.fits(name, [strength])) for head, strength in chosen]
    encoded = features.encode(whole.features, whole.columns, np.full_like(whole.task, -1))  # as new
    targets = _targets(whole.targets, whole.classes, 1)
    ends = pd.Series(table.targets).groupby(table.task).agg(["min", "max"])
    return SavedModel(
        name=name,
        lambda1=np.ma.masked_invalid([_lambda1(name, fit.strength) for fit in fits]).tolist(),
        task_column=table.task_column,
        label_column=table.label_column,
        tasks=list(table.tasks),
        classes=list(table.classes),
        feature_names=list(table.feature_names),
        columns=[(column.name, column.kind, column.day_first) for column in table.columns],
        features=features,
        familiar=familiar_features(*named, whole.task, sources),
        coef=[(unit * fit.coef).tolist() for fit in fits],
        intercept=[(unit * fit.intercept).tolist() for fit in fits],
        left_out=_fit_left_out(whole, features, fits, unit),
        label_range=None if table.classes else (whole.targets.min(), whole.targets.max()),
        task_ranges=[] if table.classes else ends.to_numpy().tolist(),
        new_tasks=NewTasks.fit(encoded, targets, whole.task, bool(table.classes)),
    )


def _fit_left_out(
    whole: TaskTable, made: TaskFeatures, fits: list[Fit], unit: float
) -> dict[str, list[tuple[float, float]]]:
    """Mixed effects on the average model's score. The other tasks show how far tasks stray."""
    m, task, means = len(fits[0].coef), whole.task, np.array(made.means, float)
    if len(whole.tasks) == m:
        return {}
    centres = np.nan_to_num(means[:-1] - means[-1]) * made.scale
    features = made.transform(whole.features, whole.columns, task) + centres[task]
    own, heads = np.split(task.argsort(kind="stable"), np.bincount(task).cumsum()[:-1]), []
    for fit, y in zip(fits, _targets(whole.targets, whole.classes, unit), strict=True):
        scores = features @ (weights := fit.coef.mean(axis=0)[:, None])
        found = fit_mixed_effects([(scores[rows], y[rows]) for rows in own], bool(whole.classes))
        at_centre = found.intercept_[:, None] + found.coef_ * (centres @ weights)
        heads.append(np.hstack([unit * at_centre, found.coef_])[m:])
    return dict(zip(whole.tasks[m:], np.stack(heads, axis=1).tolist(), strict=True))


def _lambda1(name: str, strength: float) -> float:
    return SPARSITY.get(name, (None, 1))[1] * strength


def _heads(table: TaskTable, train: Rows, seed: int) -> tuple[TaskFeatures, list["Head"], float]:
    """How the features are made, the heads, and the unit of their targets."""
    made = TaskFeatures.fit(table, train)
    features = made.transform(table.features, table.columns, table.task)
    trained, task = table.targets[train], table.task[train]
    unit = 1.0 if table.classes else float(np.std(trained - task_means(trained, task)[task])) or 1.0
    targets = _targets(table.targets, table.classes, unit)
    meta = {"n_problems": max(N_SUBPROBLEMS // len(targets), 8), "seed": seed}
    return made, [Head(table, train, features, y, meta) for y in targets], unit


def _targets(labels: Array, classes: Sequence[str], unit: float) -> list[Array]:
    positives = range(len(classes)) if len(classes) > 2 else [1]
    return [(labels == k).astype(float) for k in positives] if classes else [labels / unit]


def _log_odds(shares: Array, sizes: Rows, overall: float) -> Array:
    """A side that a task has not had gets half a row, among as many as all tasks need for that."""
    usual = abs(overall - shares)  # where a share is 0 or 1, that of the side which it lacks
    imagined = (overall - shares) / (1 + 2 * sizes * usual)
    return np.asarray(logit(shares + imagined * (shares % 1 == 0)).clip(-SUREST, SUREST))


class Head:
    """One target for all tasks: a number, or whether a row is of one class."""

    def __init__(
        self, table: TaskTable, train: Rows, features: Array, y: Array, meta: dict[str, int]
    ) -> None:
        self.task, self.features, self.y, self.meta = table.task, features, y, meta
        self.logistic = bool(table.classes)
        own = [train[table.task[train] == i] for i in range(len(table.tasks))]
        self.every = [(features[rows], y[rows]) for rows in own]
        # Without a random intercept, a task with one training label can only predict that label.
        self.varied = [i for i, rows in enumerate(own) if np.ptp(y[rows]) > 0]
        self.training = [self.every[i] for i in self.varied]
        means = np.array([y[rows].mean() for rows in own])
        sizes = np.array([*map(len, own)])
        self.constants = _log_odds(means, sizes, y[train].mean()) if self.logistic else means
        self.problem = l2mt.Problem(*zip(*self.training, strict=True)) if self.varied else None

    def tune(self, name: str, held: Rows) -> tuple[Fit, float]:
        """Weaken the penalty until the validation loss is clearly worse twice, or worse thrice."""
        fits, losses = [], []
        for fit in self.fits(name, STRENGTHS.tolist()):
            # Validation rows are few, and a probability's squared error is steadier than a count.
            guesses = expit(self.scores(fit, held)) if self.logistic else self.scores(fit, held)
            fits.append(fit)
            losses.append(np.nanmean(task_means((guesses - self.y[held]) ** 2, self.task[held])))
            if min(losses[-2:]) > 1.03 * min(losses) or min(losses[-3:]) > 1.002 * min(losses):
                break
        best = np.round(losses, 10).argmin()
        return fits[best], float(losses[best])

    def scores(self, fit: Fit, rows: Rows | slice) -> Array:
        task = self.task[rows]
        products = np.einsum("nd,nd->n", self.features[rows], fit.coef[task])
        return np.asarray(products + fit.intercept[task])

    def fits(self, name: str, strengths: Sequence[float]) -> Iterator[Fit]:
        """A fit at each strength, or just one for a model that has none."""
        m, d = len(self.every), self.features.shape[1]
        if name == CONSTANT or self.problem is None:
            yield Fit(np.zeros((m, d)), self.constants, np.zeros((m, m)), np.nan, True)
            return
        if name == MIXED:
            coef, intercept, omega, converged = fit_mixed_effects(self.every, self.logistic)
            yield Fit(coef, intercept, omega / np.trace(omega), np.nan, converged)
            return
        shape, _ = SPARSITY.get(name, (None, 1))
        candidates = [l2mt.Candidate(shape, _lambda1(name, strength)) for strength in strengths]
        loss: Literal["logistic", "squared"] = "logistic" if self.logistic else "squared"
        models = l2mt.fits(name, candidates, self.problem, loss, self._given(name), **LIMITS)
        for strength in strengths:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", ConvergenceWarning)
                model = next(models)
            stopped = any(warning.category is ConvergenceWarning for warning in caught)
            coef, intercept, omega = np.zeros((m, d)), self.constants.copy(), np.zeros((m, m))
            coef[self.varied], intercept[self.varied] = model.coef_, model.intercept_
            omega[np.ix_(self.varied, self.varied)] = model.covariance_
            yield Fit(coef, intercept, omega / (np.trace(omega) or 1), strength, not stopped)

    def _given(self, name: str) -> Array | None:
        """The Ω of a model that brings its own."""
        m = len(self.varied)
        if name == FEATURE_FREE and self.problem:
            return l2mt.feature_free_covariance(self.problem)
        if name == SINGLE_TASK:  # or tiny tasks would choose a penalty too strong for large ones
            sizes = np.array([len(y) for _, y in self.training])
            return np.diag(sizes / sizes.sum())
        if name != "l2mt":
            return np.ones((m, m)) / m if name == "pooled" else None
        if sum(len(y) >= FEWEST_TRAINING_ROWS for _, y in self.training) < 2:
            return np.eye(m) / m
        return l2mt.learn_covariance(self.training, regression=not self.logistic, **self.meta)
