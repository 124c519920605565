"""Features that give a label away, and rows that give each other away."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook.datasets._data import MISSING, Column

COPY, NEARLY = "is a copy of", "nearly gives away"
SAMPLE, FEWEST_POINTS = 3000, 7
SAME_ORDER = 0.995  # a rank correlation that leaves a tenth of the error
MANY_COPIES, FEWEST_COPIES = 0.02, 10  # a share of the rows, and a number
LONG_TEXT = 80  # characters; shorter texts, such as titles, do recur by chance


def column_leak(column: Column, codes: NDArray[np.int64]) -> str | None:
    """How a column gives a label away: by its category, or by a few words or thresholds."""
    if column.kind == "category":
        levels = np.unique(column.values, return_inverse=True)[1].astype(np.float32)
        blank = np.where(column.values == "", np.nan, levels)
        return _by_level(blank, codes) or (_by_level(levels, codes) and NEARLY)
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.tree import DecisionTreeClassifier

    rows = _shuffled(codes != MISSING)
    values, truth = column.values[rows], codes[rows]
    leaves = 2 * len(np.unique(truth))
    if leaves < 4 or len(rows) < 10 * leaves:
        return None
    if values.dtype == object:
        words = CountVectorizer(token_pattern=r"\w+", max_features=2000, binary=True)
        # Being filled in at all can tell, as a reason for cancelling does.
        values = words.fit_transform([f"_{bool(text)} {text}" for text in values])
    else:
        values = values.reshape(len(rows), -1)
    tree = DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0).fit(values, truth)
    return NEARLY if _explains((tree.predict(values) == truth).sum(), truth) else None


def number_leak(values: NDArray[np.float32], codes: NDArray[np.int64]) -> str | None:
    """How a number gives a label away: by each of a few values, or by thresholds."""
    few = len(np.unique(values[:1000])) <= max(codes.max() + 2, 100)
    if few and (leak := _by_level(values, codes)):
        return leak
    rows = _shuffled(codes != MISSING)  # or a table sorted by its label would settle the ties
    truth = codes[rows[np.argsort(values[rows], kind="stable")]]
    # In the order of the values, each row on the wrong side of a threshold makes two changes.
    changes = np.count_nonzero(np.diff(truth))
    return NEARLY if changes and _explains(len(truth) - changes / 2, truth) else None


def regression_leak(values: NDArray[np.float32], targets: NDArray[np.float64]) -> str | None:
    """How a number gives another away: in other units, or in the same order, as its log does."""
    rows = _shuffled(~np.isnan(values))
    both = pd.DataFrame({"x": values[rows], "y": targets[rows]})
    if len(rows) < FEWEST_POINTS:
        return None
    linear, by_rank = (abs(both.corr(way).to_numpy()[0, 1]) for way in ("pearson", "spearman"))
    return COPY if linear > 1 - 1e-9 else NEARLY if by_rank > SAME_ORDER else None


def copied_rows(
    numbers: NDArray[Any], columns: Sequence[Column], labels: NDArray[Any]
) -> list[str]:
    """A note if many rows repeat others. Rows that are alike by chance often differ in a label."""
    n, rows = len(labels), np.zeros(len(labels), np.int64)
    twins = float(n)  # that a row would have by chance, if the columns were independent

    def told_apart(values: NDArray[Any]) -> NDArray[np.int64]:
        return np.asarray(pd.factorize(rows * (n + 1) + pd.factorize(values)[0] + 1)[0])

    for values in (
        *numbers.T,
        *(part for column in columns for part in np.atleast_2d(column.values.T)),
    ):
        rows = told_apart(values)
        if rows.max() + 1 > (1 - MANY_COPIES) * n:
            return []
        twins *= ((np.bincount(pd.factorize(values)[0] + 1) / n) ** 2).sum()
    sizes = np.bincount(rows)
    for values in labels.T:
        rows = told_apart(values)
    copies, disagreements = n - rows.max() - 1, rows.max() + 1 - len(sizes)
    texts = [column.values for column in columns if column.kind == "text"]
    long = rows[[any(len(own[row]) >= LONG_TEXT for own in texts) for row in range(n)]]
    is_chance = copies < n * twins and len(long) - len(np.unique(long)) < MANY_COPIES * n
    if copies < FEWEST_COPIES or is_chance or disagreements > 0.05 * (sizes > 1).sum():
        return []
    return [
        f"Warning: {copies:,} rows repeat an earlier row in every feature and label. If they are "
        "copies, the test rows include training rows, which flatters every score. Delete them, or "
        "set group_column."
    ]


def _by_level(values: NDArray[np.float32], codes: NDArray[np.int64]) -> str | None:
    n_classes, known = int(codes.max()) + 1, (codes != MISSING) & ~np.isnan(values)
    levels, level = np.unique(values[known], return_inverse=True)
    pairs, sizes = np.unique(level * n_classes + codes[known], return_counts=True)
    n, n_seen = known.sum(), len(np.unique(codes[known]))
    if n_seen < 2 or n < 2 * len(levels):
        return None
    if len(pairs) == len(levels) == n_seen:
        return COPY
    best = np.zeros(len(levels), np.int64)
    np.maximum.at(best, pairs // n_classes, sizes)
    return NEARLY if n >= 10 * len(levels) and _explains(best.sum(), codes[known]) else None


def _shuffled(wanted: NDArray[np.bool_]) -> NDArray[np.int64]:
    rows = np.flatnonzero(wanted)
    return np.random.default_rng(0).choice(rows, min(len(rows), SAMPLE), replace=False)


def _explains(n_right: float, truth: NDArray[np.int64]) -> bool:
    """Whether nine tenths of the majority guess's errors are gone."""
    return bool(len(truth) - n_right <= (len(truth) - np.bincount(truth).max()) / 10)
