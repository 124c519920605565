"""From a long table's columns to each task's centred features, by training rows alone."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse

from mtlbook.datasets import Column, TaskTable
from mtlbook.networks import TableEncoder, checkboxes

Array = NDArray[np.float64]
Rows = NDArray[np.int64]
MOST_ENCODED = 100  # the models are dense, and a small task cannot fit more weights anyway
FAINT = 0.5  # a singular value; an indicator that one row has would give 1
SLIP_ROWS, SLIP_SIZE = 0.05, 0.05  # of the filled cells; of a feature's spread between tasks


class TaskFeatures(BaseModel):
    """What the training rows taught. `means` has a row a task, and a last one for any other.

    So has `fillers`, with the means of the features of dates and of lists of numbers.
    """

    encoder: TableEncoder | None = None
    directions: list[list[float]] = []
    means: list[list[float | None]] = []
    scale: list[float] = []
    ticks: dict[int, float] = {}  # the one value of each number that is a checkbox
    fillers: list[list[float | None]] = []

    @classmethod
    def fit(cls, table: TaskTable, train: Rows) -> Self:
        fitted, nothing = cls(ticks=checkboxes(table.features[train])), table.features[:, :0]
        task, is_fixed = table.task[train], np.zeros(0, bool)
        if table.columns:
            fitted.encoder = TableEncoder.fit(nothing, table.columns, train, False)
            if (amounts := fitted.encoder.amounts(nothing, table.columns)[train]).size:
                fitted.fillers = [*_listed(_feature_means(amounts, task)), [0] * amounts.shape[1]]
            wide = fitted._wide(table.features, table.columns, table.task)[train]
            is_fixed = _moves(wide, task) <= fitted.encoder.jitter(nothing, table.columns)
            if wide.shape[1] > MOST_ENCODED:
                # Mixed with the others, the fixed columns would get their slopes.
                within, between = _leading(wide, ~is_fixed), _leading(wide, is_fixed)
                fitted.directions = np.vstack([within, between]).round(6).tolist()
                is_fixed = np.repeat([False, True], [len(within), len(between)])
        features = fitted.encode(table.features, table.columns, table.task)[train]
        means = _feature_means(features, task)
        known = np.ma.masked_invalid(means)
        spread = np.nan_to_num(features - means[task]).std(axis=0)
        varies = spread > 1e-9 * abs(known).filled(0).max(axis=0)  # not just by rounding
        varies &= ~_only_slips(features, task, known.std(axis=0).filled(0))
        encoded = slice(table.features.shape[1], None)
        varies[encoded] &= ~is_fixed
        if fitted.directions:  # new rows can lie far along one that training rows hardly took
            spread[encoded] = spread[encoded].clip(FAINT / np.sqrt(len(train)))
        fitted.means = _listed(np.vstack([means, known.mean(axis=0).filled(np.nan)]))
        fitted.scale = (1 / np.where(varies, spread, np.inf)).tolist()
        return fitted

    def add_tasks(self, table: TaskTable) -> None:
        """Give more tasks their own `means`, before the last row, which fills their gaps."""
        if self.encoder and self.fillers:
            amounts = self.encoder.amounts(table.features[:, :0], table.columns)
            self.fillers[-1:-1] = _listed(_feature_means(amounts, table.task))
        task = table.task + len(self.means) - 1
        own = _feature_means(self.encode(table.features, table.columns, task), table.task)
        self.means[-1:-1] = _listed(np.where(np.isnan(own), np.array(self.means[-1], float), own))

    def transform(self, numbers: Array, columns: Sequence[Column], task: Rows) -> Array:
        """Centre within each task, and scale. A blank becomes its task's mean."""
        centred = self.encode(numbers, columns, task) - np.array(self.means, float)[task]
        return np.asarray(np.nan_to_num(centred) * self.scale)

    def encode(self, numbers: Array, columns: Sequence[Column], task: Rows) -> Array:
        """Every column as numbers, not yet centred."""
        numbers = numbers.copy()
        for j, tick in self.ticks.items():
            numbers[:, j] = ~np.isnan(numbers[:, j]) & ((numbers[:, j] != 0) | (tick == 0))
        if self.encoder is None:
            return numbers
        wide = self._wide(numbers, columns, task)
        dense = wide @ np.transpose(self.directions) if self.directions else wide.toarray()
        return np.hstack([numbers, dense])

    def never_had(self, numbers: Array, columns: Sequence[Column], task: Rows) -> NDArray[np.bool_]:
        """For each number and column, the cells that are ignored, as their task had only blanks."""
        lost = np.zeros((len(task), len(columns)), bool)
        if self.encoder and (unknown := np.isnan(np.array(self.fillers, float))).any():
            is_new = unknown[task] & ~np.isnan(self.encoder.amounts(numbers[:, :0], columns))
            for j, block in TableEncoder.places(numbers[:, :0], columns).items():
                lost[:, j] = is_new[:, block].any(axis=1)
        lacks = np.isnan(np.array(self.means, float))[task, : numbers.shape[1]]
        return np.hstack([lacks & ~np.isnan(numbers), lost])

    def _wide(self, numbers: Array, columns: Sequence[Column], task: Rows) -> Any:
        """The encoder gives a blank date that of all tasks, which can be years from this one's."""
        assert self.encoder
        wide = self.encoder.transform(nothing := numbers[:, :0], columns)
        if not self.fillers:
            return wide
        amounts, own = self.encoder.amounts(nothing, columns), np.array(self.fillers, float)
        lacks = np.isnan(own)
        for j, block in TableEncoder.places(nothing, columns).items():
            if columns[j].kind == "date":  # its weekday too, which is never NaN
                lacks[:, block] = lacks[:, [block.start]]
        filled = np.where(np.isnan(amounts) | lacks[task], np.nan_to_num(own)[task], amounts)
        return sparse.hstack([sparse.csr_array(filled), wide[:, own.shape[1] :]], "csr", np.float32)


def _listed(values: Array) -> list[list[float | None]]:
    return list(np.ma.masked_invalid(values).tolist())


def _moves(wide: Any, task: Rows) -> Array:
    """About each sparse column's spread within tasks, and exactly 0 where there is none."""
    _, firsts, own = np.unique(task, return_index=True, return_inverse=True)
    return np.asarray(np.sqrt((wide - wide[firsts[own]]).power(2).mean(axis=0) / 2))


def _leading(wide: Any, chosen: NDArray[np.bool_]) -> Array:
    """The chosen columns, or if they are many their leading directions, less the empty ones."""
    from sklearn.decomposition import TruncatedSVD

    if chosen.sum() <= MOST_ENCODED:
        own = np.eye(chosen.sum())
    else:
        found = TruncatedSVD(min(MOST_ENCODED, wide.shape[0]), random_state=0).fit(wide[:, chosen])
        own = found.components_[found.singular_values_ > FAINT]
    directions = np.zeros((len(own), len(chosen)))
    directions[:, chosen] = own
    return directions


def _only_slips(features: Array, task: Rows, between_tasks: Array) -> NDArray[np.bool_]:
    """One corrected record would set the unit of a fixed feature, and give it a huge slope."""
    off = abs(features - pd.DataFrame(features).groupby(task).transform("median").to_numpy())
    is_seldom = (off > 0).sum(axis=0) < SLIP_ROWS * (off >= 0).sum(axis=0)
    return np.asarray(is_seldom & (np.nan_to_num(off).max(axis=0) <= SLIP_SIZE * between_tasks))


def _feature_means(features: Array, task: Rows) -> Array:
    return np.column_stack([task_means(column, task) for column in features.T])


def task_means(values: Array, task: Rows) -> Array:
    """Each task's mean, leaving out NaN. It is NaN for a task with no value."""
    known = ~np.isnan(values)
    counts = np.bincount(task, known)
    return np.bincount(task, np.where(known, values, 0)) / np.where(counts > 0, counts, np.nan)


def likeliest_class(scores: Array) -> Rows:
    """From each head's score on the last axis. Two classes have one head, for the second."""
    return np.asarray(scores.argmax(axis=-1) if scores.shape[-1] > 1 else scores[..., 0] > 0)
