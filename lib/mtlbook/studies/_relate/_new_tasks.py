"""The model for tasks that `relate` has not seen.

The tasks' own weights say what happens within a task. Between tasks a feature can vary far more,
and mean something else, so their average can do much worse than a constant.
"""

from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy.special import expit, logit

from mtlbook.studies._relate._task_features import Array, Rows, likeliest_class, task_means

STRENGTHS = (np.inf, 10, 1, 0.1, 0.01, 1e-3)  # a row, for features of variance 1; inf is a constant
N_FOLDS = 5


class NewTasks(BaseModel):
    """One ridge model of all rows, tuned on whole tasks that were held out.

    `errors` are those on such tasks: its own, and a constant's.
    """

    centre: list[float]
    scale: list[float]
    weights: list[list[float]] = []  # for each head, its intercept and then its slopes
    errors: tuple[float, float] = (0, 0)

    @classmethod
    def fit(cls, features: Array, targets: list[Array], task: Rows, logistic: bool) -> Self:
        from sklearn.preprocessing import StandardScaler

        with np.errstate(invalid="ignore", divide="ignore"):  # a column may be blank throughout
            scaler = StandardScaler().fit(features)
        centre, scale = np.nan_to_num([scaler.mean_, (scaler.var_ > 0) / scaler.scale_]).tolist()
        model = cls(centre=centre, scale=scale)
        x, y, fold = model._design(features), np.column_stack(targets), task % N_FOLDS
        scores = np.zeros((len(STRENGTHS), *y.shape))
        for held in (fold == k for k in np.unique(fold)):
            scores[:, held] = [x[held] @ _ridge(x[~held], y[~held], s, logistic) for s in STRENGTHS]

        def by_task(losses: Array) -> Array:
            return np.array([task_means(each, task).mean() for each in losses])

        errors = by_task((((expit(scores) if logistic else scores) - y) ** 2).sum(axis=2))
        best = int(errors.argmin())
        if logistic:
            errors = by_task(1.0 * (likeliest_class(scores) != likeliest_class(y - 0.5)))
        model.weights = _ridge(x, y, STRENGTHS[best], logistic).T.tolist()
        model.errors = float(errors[best]), float(errors[0])
        return model

    def scores(self, features: Array) -> Array:
        """A column for each head."""
        return np.asarray(self._design(features) @ np.transpose(self.weights))

    def _design(self, features: Array) -> Array:
        standard = np.nan_to_num((features - self.centre) * self.scale)
        return np.column_stack([np.ones(len(features)), standard])


def _ridge(x: Array, y: Array, strength: float, logistic: bool) -> Array:
    """The (1 + d, heads) weights. The first column of `x` is the intercept's."""
    from sklearn.linear_model import LogisticRegression, Ridge

    if strength == np.inf:
        mean = y.mean(axis=0)
        start = logit(mean.clip(1e-6, 1 - 1e-6)) if logistic else mean
        return np.vstack([start, np.zeros((x.shape[1] - 1, len(mean)))])
    penalty = strength * len(x)
    if not logistic:
        fit = Ridge(penalty).fit(x[:, 1:], y)
        return np.append(fit.intercept_, fit.coef_)[:, None]
    # An average row of each label, since the other tasks may lack one.
    rows = np.vstack([x[:, 1:], np.zeros((2, x.shape[1] - 1))])
    model = LogisticRegression(C=4 / penalty, max_iter=1000)  # its loss curves a quarter as much
    fits = (model.fit(rows, [*column, 0, 1]) for column in y.T)
    return np.column_stack([np.append(fit.intercept_, fit.coef_) for fit in fits])
