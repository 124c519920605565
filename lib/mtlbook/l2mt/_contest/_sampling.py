"""Multitask problems drawn from a collection of classes, with no example in two roles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from mtlbook._errors import InputError
from mtlbook.l2mt._problem import Problem

POOLS = ("training", "validation", "test")
POOL_SHARES = (0.45, 0.2, 0.35)
ROLE_SHARES = (0.45, 0.2, 0.35)
FEWEST_TASKS, MOST_TASKS = 4, 8


class SplitProblem(NamedTuple):
    """The same tasks three times: rows to fit on, rows to tune on and rows to be judged on."""

    train: Problem
    validation: Problem
    test: Problem
    pairs: NDArray[np.int64]  # (m, 2): the classes labelled +1 and -1


@dataclass(frozen=True, eq=False)
class ProblemSampler:
    """Draws problems of four to eight tasks, each a random pair of classes.

    Every example is first given a pool and a role, once. The pool says whether it serves the
    meta-learner's training, validation or test problems. The role says whether it is a task's
    training, validation or test example. Build one with `from_classes`.

    Attributes
    ----------
    features : sparse matrix or ndarray of shape (n, d)
    labels, pools, roles : ndarray of shape (n,)
        Pools and roles are 0 for training, 1 for validation and 2 for test.
    classes : tuple of three ndarrays
        The classes that each pool's problems draw from.
    seed : int
    """

    features: Any
    labels: NDArray[np.int64]
    pools: NDArray[np.int64]
    roles: NDArray[np.int64]
    classes: tuple[NDArray[np.int64], ...]
    seed: int

    @classmethod
    def from_classes(
        cls,
        inputs: Any,
        labels: NDArray[np.int64],
        *,
        n_words: int = 5000,
        unseen_classes: bool = False,
        seed: int = 0,
    ) -> "ProblemSampler":
        """Split the examples, and scale them by what the training pool alone shows.

        Parameters
        ----------
        inputs : sparse matrix or ndarray of shape (n, d)
            Sparse whole numbers are word counts, and become tf-idf. Other sparse values are taken
            to be weighted already, and dense features are centred. Every row gets length 1.
        labels : ndarray of shape (n,)
            Text is numbered in its sorted order.
        n_words : int
            How many of the commonest words to keep, for sparse inputs.
        unseen_classes : bool
            Keep a random half of the classes for the test problems only.
        seed : int
        """
        inputs = inputs if sparse.issparse(inputs) else np.asarray(inputs)
        labels = np.asarray(labels)
        if labels.dtype.kind in "OU" and any(isinstance(each, str) for each in labels.flat):
            if not all(isinstance(each, str) for each in labels.flat):
                raise ValueError("labels has text, and a missing value or a number; use one kind.")
            labels = np.unique(labels, return_inverse=True)[1]
        if inputs.ndim != 2 or np.shape(labels) != inputs.shape[:1]:
            raise ValueError(
                f"inputs must be (n, d) and labels (n,), got {inputs.shape} and {np.shape(labels)}."
            )
        labels = labels.astype(np.int64) if labels.dtype.kind in "iub" else labels  # int8 overflows
        inputs = inputs.astype(float) if inputs.dtype == object else inputs
        _require_finite(inputs)
        rng = np.random.default_rng(seed)
        pools = _deal(labels, POOL_SHARES, rng)
        roles = _deal(labels * len(POOLS) + pools, ROLE_SHARES, rng)
        seen = tested = rng.permutation(np.unique(labels))
        if unseen_classes:
            seen, tested = np.array_split(seen, 2)
        if len(tested) < 2:
            raise InputError(f"Problems need two classes or more, but have {len(tested)}.")
        known = (pools == 0) & np.isin(labels, seen)
        return cls(_scale(inputs, known, n_words), labels, pools, roles, (seen, seen, tested), seed)

    def rows(
        self, pool: str, index: int, sizes: Sequence[int]
    ) -> tuple[NDArray[np.int64], list[list[NDArray[np.int64]]]]:
        """The class pairs (m, 2) of a problem and, for each role and task, its row numbers."""
        if pool not in POOLS:
            raise ValueError(f"pool must be one of {POOLS}, got {pool!r}.")
        if any(size < 2 or size % 2 for size in sizes):
            raise ValueError(f"sizes must be even and at least 2, got {tuple(sizes)}.")
        number = POOLS.index(pool)
        rng = np.random.default_rng([self.seed, number, index])
        n_tasks = rng.integers(FEWEST_TASKS, MOST_TASKS + 1)
        pairs = np.array([rng.choice(self.classes[number], 2, False) for _ in range(n_tasks)])
        rows = []
        for role, size in enumerate(sizes):
            stock = np.flatnonzero((self.pools == number) & (self.roles == role))
            rows.append([self._balanced(stock, pair, size // 2, rng) for pair in pairs])
        return pairs, rows

    def draw(
        self, pool: str, index: int, n_train: int = 20, n_validation: int = 40, n_test: int = 200
    ) -> SplitProblem:
        """Problem number `index` of the "training", "validation" or "test" pool.

        The sizes count a task's examples, half from each class. A task with a small class gets
        as many as that class allows. A problem keeps its class pairs when the sizes change.
        """
        pairs, rows = self.rows(pool, index, (n_train, n_validation, n_test))
        train, validation, test = (
            Problem(
                [self.features[task] for task in role],
                [np.repeat([1.0, -1.0], len(task) // 2) for task in role],
            )
            for role in rows
        )
        return SplitProblem(train, validation, test, pairs)

    def class_means(self) -> NDArray[np.float64]:
        """Each class's mean over every example, which no learner can know: (classes, d)."""
        # Negative labels come last, where they find their own row as an index.
        members = self.labels == np.r_[: self.labels.max() + 1, self.labels.min() : 0][:, None]
        return np.asarray(members / np.maximum(members.sum(axis=1), 1)[:, None] @ self.features)

    def _balanced(
        self, stock: NDArray[np.int64], pair: NDArray[np.int64], each: int, rng: np.random.Generator
    ) -> NDArray[np.int64]:
        sides = [rng.permutation(stock[self.labels[stock] == label]) for label in pair]
        each = min(each, *map(len, sides))
        if each == 0:
            raise InputError(
                f"Class {pair[np.argmin([len(side) for side in sides])]} has too few examples "
                "to fill three roles in three pools; each class needs about 25."
            )
        return np.concatenate([side[:each] for side in sides])


def _require_finite(inputs: Any) -> None:
    cells = sparse.coo_array(inputs) if sparse.issparse(inputs) else None
    if len(odd := np.argwhere(~np.isfinite(inputs if cells is None else cells.data))):
        row, column = odd[0] if cells is None else (cells.row[odd[0, 0]], cells.col[odd[0, 0]])
        raise InputError(
            f"inputs[{row}, {column}] is NaN or infinite. Fill in such values, or drop their rows."
        )


def _deal(
    groups: NDArray[np.int64], shares: Sequence[float], rng: np.random.Generator
) -> NDArray[np.int64]:
    """Send the given shares of every group to parts 0, 1, 2, ..."""
    parts = np.empty(len(groups), np.int64)
    for group in np.unique(groups):
        rows = rng.permutation(np.flatnonzero(groups == group))
        parts[rows] = np.searchsorted(np.cumsum(shares), (np.arange(len(rows)) + 0.5) / len(rows))
    return parts


def _scale(inputs: Any, known: NDArray[np.bool_], n_words: int) -> Any:
    if not sparse.issparse(inputs):
        return normalize(inputs - inputs[known].mean(axis=0, dtype=np.float64))
    if n_words < 1:
        raise ValueError(f"n_words must be positive, got {n_words}.")
    counts = sparse.csr_array(inputs, dtype=np.float64)
    documents = (counts[known] != 0).sum(axis=0)
    kept = counts[:, np.argsort(-documents, kind="stable")[:n_words]]
    if (counts.data % 1).any():  # as in RCV1, which comes as tf-idf
        return sparse.csr_array(normalize(kept))
    kept.sum_duplicates()
    kept.data = np.sign(kept.data) * np.log1p(abs(kept.data))  # hashed counts have signs
    return sparse.csr_array(TfidfTransformer().fit(kept[known]).transform(kept))
