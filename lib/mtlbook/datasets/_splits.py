"""Which rows each run trains, validates and tests on."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook.datasets._data import TEST, TRAIN, VALIDATION, LabelledData, Split

N_FOLDS = 5
MAX_FOLDED_ROWS = 20_000  # above this, one fifth is a large enough test set
LARGE_GROUP = 0.05  # of the rows that a run does not test on
FAIR_SIZE = 3  # how many times a fifth's odds against the other rows may be off 1 to 4


def is_cross_validated(data: LabelledData) -> bool:
    """Whether runs test on different folds: the data has no split, and at most 20,000 rows."""
    return data.split is None and len(data) <= MAX_FOLDED_ROWS


def split_rows(data: LabelledData, seed: int) -> Split:
    """The rows of one run.

    The data's own split is obeyed; if it has no validation rows, a fixed fifth of its training
    rows become them. Otherwise there are five fixed folds, balanced on strata and labels, which
    no group crosses. A run tests on fold `seed % 5` (above 20,000 rows, always on fold 0), and
    validates on a fifth of the rest.

    Parameters
    ----------
    data : LabelledData
    seed : int
        The run's seed. It only chooses the fold.

    Returns
    -------
    Split
        Three sorted arrays of row numbers.

    Examples
    --------
    >>> from mtlbook.datasets import load
    >>> data = load("yeast", ["class1", "class2"])
    >>> [len(rows) for rows in split_rows(data, seed=0)]
    [1546, 387, 484]

    Five runs test each row once.

    >>> sorted(row for seed in range(5) for row in split_rows(data, seed).test) == list(range(2417))
    True
    """
    fold = seed % N_FOLDS if is_cross_validated(data) else 0
    rows = np.arange(len(data), dtype=np.int64)
    if data.split is None:
        _require(data, rows, N_FOLDS + 2, "Five folds need")
        part = np.where(_folds(data, rows, seed=0) == fold, TEST, TRAIN)
    else:
        part = data.split.copy()
        for name, number in (("training", TRAIN), ("test", TEST)):
            if number not in part:
                raise InputError(f"The split has no {name} rows. Add some, or use no split.")
    if VALIDATION not in part:
        rest = rows[part == TRAIN]
        _require(data, rest, 2, "To set validation rows aside, the training part needs")
        part[_validation_rows(data, rest, fold)] = VALIDATION
    return Split(rows[part == TRAIN], rows[part == VALIDATION], rows[part == TEST])


def distinct_splits(data: LabelledData) -> list[Split]:
    """One for each fold, or the only one."""
    return [split_rows(data, seed) for seed in range(N_FOLDS if is_cross_validated(data) else 1)]


def hold_out(data: LabelledData) -> LabelledData:
    """Write the validation rows into a split that has none."""
    split = np.full(len(data), TRAIN, np.int64)
    _, validation, test = split_rows(data, seed=0)
    split[validation], split[test] = VALIDATION, TEST
    return replace(data, split=split)


def _require(data: LabelledData, rows: NDArray[np.int64], least: int, purpose: str) -> None:
    units = "rows" if data.groups is None else "groups"
    count = len(rows) if data.groups is None else len(np.unique(data.groups[rows]))
    if count < least:
        raise InputError(
            f"{purpose} at least {least} {units}, and there are {count}. "
            f"Add {units}, or give a split column with training, validation and test rows."
        )


def _validation_rows(data: LabelledData, rest: NDArray[np.int64], run: int) -> NDArray[np.int64]:
    """The first fifth has the largest group. If that matters, those of a fair size take turns."""
    folds = _folds(data, rest, seed=run + 1)
    fifths: list[NDArray[np.int64]] = [rest[folds == k] for k in range(folds.max() + 1)]
    if data.groups is None:
        return fifths[0]
    sizes = np.unique(data.groups[rest], return_counts=True)[1]
    if sizes.max() <= max(LARGE_GROUP * len(rest), sizes.min()):
        return fifths[0]

    def misfit(rows: NDArray[np.int64]) -> float:
        odds = (N_FOLDS - 1) * len(rows) / (len(rest) - len(rows))
        return max(odds, 1 / odds) if (data.labels[rows] >= 0).any(axis=0).all() else np.inf

    fair = [
        rows for rows in (*sorted(fifths[1:], key=misfit), fifths[0]) if misfit(rows) < FAIR_SIZE
    ]
    return fair[run % len(fair)] if fair else min(fifths, key=misfit)


def _folds(data: LabelledData, rows: NDArray[np.int64], seed: int) -> NDArray[np.int64]:
    """Deal the rows like cards, sorted by stratum and labels so that each fold gets its share."""
    # Tasks go by name, so that the order in which they were asked for changes nothing.
    keys = data.labels[rows][:, np.argsort(data.tasks)].T
    if data.strata is not None:
        keys = np.vstack([data.strata[rows], keys])
    order = np.lexsort([np.random.default_rng(seed).random(len(rows)), *keys[::-1]])
    folds = np.empty(len(rows), np.int64)
    if data.groups is None:
        folds[order] = np.arange(len(rows)) % N_FOLDS
    else:
        cells = np.append(0, np.cumsum(np.diff(keys[:, order]).any(axis=0)))
        folds[order] = _deal_groups(data.groups[rows][order], cells)
    return folds


def _deal_groups(groups: NDArray[np.int64], cells: NDArray[np.int64]) -> NDArray[np.int64]:
    """Give each group, largest first, to the fold with the least of its cells, then of rows."""
    _, first, groups, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    members = np.split(cells[np.argsort(groups, kind="stable")], np.cumsum(sizes)[:-1])
    in_cell = [[0] * (cells[-1] + 1) for _ in range(N_FOLDS)]
    in_fold = [0] * N_FOLDS
    folds = np.empty(len(sizes), np.int64)
    for group in np.lexsort([first, -sizes]):
        own = members[group].tolist()
        _, _, fold = min(
            (sum(map(in_cell[k].__getitem__, own)), in_fold[k], k) for k in range(N_FOLDS)
        )
        for cell in own:
            in_cell[fold][cell] += 1
        in_fold[fold] += len(own)
        folds[group] = fold
    return folds[groups]
