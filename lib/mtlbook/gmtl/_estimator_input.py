"""What `AdjustedClassifier` makes of X and y, and what in them would mislead it."""

import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array

from mtlbook._words import some

MANY_COPIES, FEWEST_COPIES, FEW_DISPUTED = 0.1, 20, 0.05  # of the rows; rows; of those that recur
FROZEN = (
    "In fit, the estimator is frozen, so no fold is new to it. Give fit rows that it was not "
    "trained on, with the training rows' mix of labels, or α breaks the budget."
)
MINUS_ONE = (
    "In fit, the label -1 is a class here. If it means unknown, drop its rows, or use Adjuster."
)
COPIES = (
    "In fit, {:,} rows repeat an earlier one, with its labels. If they are copies, as after "
    "upsampling, α is chosen on memorised rows, and can do worse than your model alone. Give the "
    "rows as they were before, or give each copy its original's number in groups."
)


def sliceable(X: Any) -> Any:
    """scikit-learn cannot pick rows of a pandas Index, or of a text column's `values`."""
    return (
        np.asarray(X) if getattr(X, "ndim", 0) == 1 and not hasattr(X, "iloc") else indexable(X)[0]
    )


def review(estimator: Any, targets: list[NDArray[Any]]) -> None:
    """Say what scikit-learn allows, but would mislead here."""
    log = logging.getLogger("mtlbook.gmtl")
    if isinstance(estimator[-1] if isinstance(estimator, Pipeline) else estimator, FrozenEstimator):
        if len(targets) > 1:
            raise ValueError(
                f"estimator is frozen, so it cannot learn {len(targets)} tasks. Give the outputs "
                "of your trained models to Adjuster."
            )
        if lacking := {*targets[0].tolist()} - {*estimator.classes_}:
            raise ValueError(
                f"estimator is frozen, and lacks these classes of y: {some(sorted(lacking))}."
            )
        log.warning(FROZEN)
    if any(column.dtype.kind in "if" and column.min() == -1 and 0 in column for column in targets):
        log.warning(MINUS_ONE)


def doubt_copies(X: Any, labels: NDArray[Any]) -> None:
    """Log a caution if many rows recur. Those that are alike by chance often differ in a label."""
    import pandas as pd

    if sparse.issparse(X):
        X = X @ np.random.default_rng(0).random((X.shape[1], 2))
    elif not (hasattr(X, "shape") or isinstance(X[0], str) or _are_even_lists(X)):
        return  # as a table, its rows could take far more memory
    try:
        rows = pd.util.hash_pandas_object(pd.DataFrame(X), index=False).to_numpy()
    except (TypeError, ValueError):  # it is no table
        return
    sizes = np.unique(rows, return_counts=True)[1]
    n_copies = int(pd.DataFrame(labels).assign(row=rows).duplicated().sum())
    disputed = len(rows) - len(sizes) - n_copies
    is_many = n_copies > max(FEWEST_COPIES, MANY_COPIES * len(rows))
    if is_many and disputed <= FEW_DISPUTED * (sizes > 1).sum():
        logging.getLogger("mtlbook.gmtl").warning(COPIES.format(n_copies))


def _are_even_lists(X: Any) -> bool:
    return all(isinstance(row, list | tuple) and len(row) == len(X[0]) for row in X)


def task_columns(y: Any) -> list[NDArray[Any]]:
    """Each task's labels, in a type of their own."""
    import pandas as pd

    is_mixed = isinstance(y, pd.DataFrame | pd.Series | list)
    if (is_mixed or getattr(y, "dtype", None) == np.dtype(object)) and len(y):
        frame = pd.DataFrame(y)
        if frame.isna().any(axis=None):
            raise ValueError("y has a missing label. Drop its row, or use Adjuster.")
        columns = [np.array(column.tolist()) for _, column in frame.items()]
    else:
        array = check_array(y, input_name="y", dtype=None, ensure_2d=False)
        each = array.reshape(len(array), -1).T
        columns = [
            np.array(column.tolist()) if array.dtype == object else column for column in each
        ]
    for task, column in enumerate(columns):
        if column.dtype == object:
            raise ValueError(
                f"Unknown label type in column {task} of y: {type(column[0]).__name__}. Classes "
                "must be text or whole numbers, so convert it, as by astype(str)."
            )
        check_classification_targets(column)
    return columns
