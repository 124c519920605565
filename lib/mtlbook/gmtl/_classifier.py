"""GMTL around any scikit-learn classifier."""

import zlib
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted

from mtlbook.gmtl._adjuster import Adjuster
from mtlbook.gmtl._arrays import Floats
from mtlbook.gmtl._checks import check_number
from mtlbook.gmtl._diagnosis import FEWEST_TO_TRUST, ROWS_TO_CHECK, WORTH_WARNING
from mtlbook.gmtl._estimator_input import doubt_copies, review, sliceable, task_columns
from mtlbook.gmtl._prior import joint_prior

MOST_KEPT = 10  # fold models of a task; with more folds they hardly differ


class _FoldModel(NamedTuple):
    fitted: Any
    columns: Any  # of a kernel, those of its training rows
    has_class: NDArray[np.bool_]

    def chances(self, X: Any) -> Floats:
        own = self.fitted.predict_proba(_only(X, self.columns))
        whole = np.zeros((len(own), len(self.has_class)))
        whole[:, self.has_class] = own
        return whole


class AdjustedClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """One copy of a classifier for each task, and the GMTL rule over their probabilities.

    `y` has a column for each task, of any labels. With one column, the rule is logit adjustment.
    The other tasks are summed out, so `predict` always agrees with `predict_proba`. Alpha is chosen
    for the `main` column, and the others can lose more than the budget.

    Parameters
    ----------
    estimator : classifier with `predict_proba`, optional
        By default, logistic regression. `X` reaches it as it is, so it may be a pipeline.
        A step that learns from the labels belongs in it: outside, it sees every fold.
    alpha : float, optional
        By default it is chosen for `goal`, on cross-validated outputs.
    goal, budget, main
        As in `Adjuster`.
    cv : int, splitter or iterable of splits
        A number of shuffled folds, or scikit-learn's kind of splits, which must test each row once.

    Attributes
    ----------
    estimators_ : list
        One for each task, fitted on all the rows.
    classes_ : ndarray, or for several tasks a list of them
    alpha_ : float
    adjuster_ : Adjuster
        Give it `outputs(X)` to diagnose or adapt to a batch.

    Examples
    --------
    >>> from mtlbook.gmtl import GaussianExample
    >>> X, labels = GaussianExample([[0.6, 0.05], [0.1, 0.25]]).sample(500)
    >>> y = np.array(["no", "yes"])[labels]
    >>> AdjustedClassifier(goal="worst-group").fit(X, y).predict([[3, -3]]).tolist()
    [['yes', 'no']]
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        alpha: float | None = None,
        goal: str = "accuracy",
        budget: float = 0.02,
        main: int = 0,
        cv: Any = 3,
    ) -> None:
        self.estimator, self.alpha, self.goal = estimator, alpha, goal
        self.budget, self.main, self.cv = budget, main, cv

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the classifiers, and choose alpha on outputs for rows that they did not see.

        Give `groups` if several rows are of one person or object, so that each stays in one fold.
        Otherwise alpha looks cheaper than it is on new ones.
        """
        if y is None:
            raise ValueError(
                "AdjustedClassifier requires y to be passed, but the target y is None."
            )
        if not hasattr(self._estimator, "predict_proba"):
            raise ValueError(f"estimator must have predict_proba, got {self._estimator!r}.")
        adjuster = Adjuster(
            self.budget, self.main, kind="probabilities", rule="marginal", goal=self.goal
        )
        if self.alpha is not None:
            adjuster.budget = 1  # a given α has none to overspend
        targets = task_columns(y)
        check_consistent_length(X, targets[0])
        review(self._estimator, targets)
        self.estimators_ = [clone(self._estimator).fit(X, column) for column in targets]
        classes = [model.classes_ for model in self.estimators_]
        labels = np.transpose([*map(np.searchsorted, classes, targets)])
        if groups is None:
            doubt_copies(sliceable(X), labels)
        is_count = isinstance(self.cv, int | np.integer)
        folds = int(self.cv) if is_count else check_cv(self.cv, targets[0], classifier=True)
        by_task = map(partial(self._held_out, X, folds, groups), targets, classes)
        held_out, self._fold_models = map(list, zip(*by_task, strict=True))
        self._tasks = [*getattr(y, "columns", ())]
        prior = joint_prior(labels, [*map(len, classes)])
        self.adjuster_ = adjuster.fit(held_out, labels, prior, held_out=True)
        if self.alpha is not None:
            adjuster.alpha_ = check_number("alpha", self.alpha)
        self.alpha_, self.classes_ = adjuster.alpha_, classes if len(classes) > 1 else classes[0]
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimators_[0], name):
                setattr(self, name, getattr(self.estimators_[0], name))
            elif hasattr(self, name):  # from an earlier fit
                delattr(self, name)
        return self

    def outputs(self, X: Any) -> list[Floats]:
        """Each task's probabilities for `adjuster_`, each row's from one of the folds' models.

        It has seen only those, and would take the outputs of `estimators_` for a changed batch.
        """
        return self._from_folds(sliceable(X), self._final_outputs(X))

    def _from_folds(self, X: Any, final: list[Floats]) -> list[Floats]:
        # The same for the same batch, though a parallel forest's last digits vary.
        rng = np.random.default_rng(zlib.crc32(final[0].round(6).tobytes()))
        for chances, models in zip(final, getattr(self, "_fold_models", ()), strict=False):
            turn = rng.integers(len(models), size=len(chances))
            for k in np.unique(turn):
                rows = np.flatnonzero(turn == k)
                chances[rows] = models[k].chances(_safe_indexing(X, rows))
        return final

    def predict_proba(self, X: Any) -> Floats | list[Floats]:
        """Probabilities (n, K) under alpha, or for several tasks a list of them."""
        adjusted = self._adjusted(X)
        return adjusted if len(adjusted) > 1 else adjusted[0]

    def predict(self, X: Any) -> NDArray[Any]:
        """Labels of shape (n,), or for several tasks (n, T). It cautions as `Adjuster` does."""
        adjusted = self._adjusted(X)
        pairs = zip(self.estimators_, adjusted, strict=True)
        answers = [model.classes_[chances.argmax(axis=1)] for model, chances in pairs]
        alike = len({column.dtype.kind for column in answers}) == 1
        return np.array(answers, None if alike else object).T if answers[1:] else answers[0]

    def score(self, X: Any, y: Any) -> float:
        """The accuracy on the main task. `y` has all the tasks, or that one alone."""
        if tasks := getattr(self, "_tasks", ()):
            main, names = tasks[self.main], getattr(y, "columns", [getattr(y, "name", None)])
            if {*names} <= {*tasks} - {main}:
                raise ValueError(f"y lacks the main task, {main!r}.")
            if main in getattr(y, "columns", ()):
                y = y[[main]]
        answers, columns = self.predict(X), task_columns(y)
        if len(columns) not in (1, len(self.estimators_)):
            raise ValueError(f"y must have the tasks of fit, but has {len(columns)} columns.")
        answers = answers[:, self.main] if answers.ndim > 1 else answers
        # As a list, the answers lose the object type that tasks of unlike types share.
        return float(accuracy_score(columns[self.main if columns[1:] else 0], answers.tolist()))

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self._estimator)
        tags.input_tags, tags.target_tags.multi_output = inner.input_tags, True
        return tags

    @property
    def _estimator(self) -> Any:
        return LogisticRegression() if self.estimator is None else self.estimator

    def _adjusted(self, X: Any) -> list[Floats]:
        outputs = self._final_outputs(X)
        # It can check only the folds' outputs, but it merely tallies a small batch.
        is_tallied = self.alpha is None and len(outputs[0]) < FEWEST_TO_TRUST
        adjusted = self.adjuster_.predict_proba(outputs, force=not is_tallied)
        self._check_budget(X, outputs, adjusted[self.main].argmax(axis=1))
        return adjusted

    def _check_budget(self, X: Any, outputs: list[Floats], answers: NDArray[Any]) -> None:
        """The folds' models are slow, so they are asked only if α changes many answers."""
        has_budget = (
            self.alpha is None and self.goal == "accuracy" and len(answers) >= FEWEST_TO_TRUST
        )
        has_rows = hasattr(X, "shape") or isinstance(X, list | tuple)  # unlike a spent generator
        if not (has_budget and has_rows and hasattr(self, "_fold_models")):
            return
        if (answers != outputs[self.main].argmax(axis=1)).mean() > WORTH_WARNING:
            rows = np.random.default_rng(0).permutation(len(answers))[:ROWS_TO_CHECK]
            sample = _safe_indexing(sliceable(X), rows)
            self.adjuster_.predict(self._from_folds(sample, [head[rows] for head in outputs]))

    def _final_outputs(self, X: Any) -> list[Floats]:
        check_is_fitted(self)
        return [model.predict_proba(X) for model in self.estimators_]

    def _held_out(
        self, X: Any, folds: Any, groups: Any, target: NDArray[Any], classes: NDArray[Any]
    ) -> tuple[Floats, list[_FoldModel]]:
        """Not `cross_val_predict`, which recodes the labels that a `class_weight` names."""
        codes, chances = np.searchsorted(classes, target), np.zeros((len(target), len(classes)))
        if isinstance(folds, int):
            if np.bincount(codes).min() >= folds:
                splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
            else:
                splitter = KFold if groups is None else GroupKFold
            folds = splitter(folds, shuffle=True, random_state=0)
        X, splits = sliceable(X), [*folds.split(X, codes, groups)]
        if not np.array_equal(np.sort(np.hstack([test for _, test in splits])), range(len(codes))):
            raise ValueError(f"cv must test each row once, got {self.cv!r}.")
        kept: list[_FoldModel] = []
        for train, test in splits:
            seen = _safe_indexing(X, train)
            columns = train if get_tags(self._estimator).input_tags.pairwise else None
            fitted = clone(self._estimator).fit(_only(seen, columns), target[train])
            model = _FoldModel(fitted, columns, np.isin(classes, fitted.classes_))
            chances[test] = model.chances(_safe_indexing(X, test))
            kept += [model] * (len(kept) < MOST_KEPT)
        return chances, kept


def _only(X: Any, columns: Any) -> Any:
    return X if columns is None else check_array(X, accept_sparse="csr")[:, columns]
