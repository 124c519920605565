"""What standardising misses in a column of numbers: wild values, blanks and common values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

FEWEST_ROWS = 3  # rarer values get no indicator, which teaches what to do with an unseen one
WILD = 10.0  # spans of a number's distinct values, less a fiftieth at each end
FLATTENED = 5.0  # times a column's spread without its wild values


def spoilt_by_standardising(numbers: NDArray[Any]) -> list[int]:
    return sorted([*checkboxes(numbers), *flattened(numbers)])


def checkboxes(numbers: NDArray[Any]) -> dict[int, float]:
    """The columns whose blanks would get their one value, if they were filled, and that value."""
    found = {}
    for j, values in enumerate(numbers.T):
        known = values[~np.isnan(values)]
        if len(values) - len(known) >= FEWEST_ROWS and len(np.unique(known)) == 1:
            found[j] = float(known[0])
    return found


def flattened(numbers: NDArray[Any]) -> list[int]:
    """The columns whose wild values dwarf the rest."""
    found = []
    for j, values in enumerate(numbers.T):
        known = values[~np.isnan(values)].astype(float)
        if (wild := are_wild(known, np.unique(known))).any():
            found += [j] * bool(known.std() > FLATTENED * known[~wild].std())
    return found


def are_wild(values: NDArray[Any], distinct: NDArray[Any]) -> Any:
    """Far from nearly all the distinct values, of which a code is one, however common."""
    known = distinct[~np.isnan(distinct)].astype(float)
    if len(known) < 3:
        return np.zeros(len(values), bool)
    low, high = known[[1 + len(known) // 50, -2 - len(known) // 50]]
    span = max(high - low, np.diff(known).min())
    return np.maximum(low - values, values - high) > WILD * span


def indicators(values: NDArray[Any], words: list[str]) -> Any:
    """A value between two levels shares theirs, so that a small change in it is a small change."""
    levels, blank = np.array(words, np.float32), np.isnan(values)
    order = levels.argsort()[: (~np.isnan(levels)).sum()]
    entries = [(np.ones(len(values)), blank, k) for k in np.flatnonzero(np.isnan(levels))]
    if len(order):
        given = np.nan_to_num(values).astype(np.float32)
        rest, below = np.modf(np.interp(given, levels[order], np.arange(len(order))))
        lower, upper = (order.take(below.astype(int) + k, mode="clip") for k in (0, 1))
        entries += [(1 - rest, ~blank, lower), (rest, ~blank, upper)]
    rows, shape = np.arange(len(values)), (len(values), len(levels))
    return sum(
        sparse.csr_array((share * counts, (rows, np.broadcast_to(k, len(rows)))), shape)
        for share, counts, k in entries
    )
