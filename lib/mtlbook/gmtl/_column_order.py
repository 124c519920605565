"""Whether a head's columns are in another order than the classes that its labels name."""

from collections.abc import Sequence

import numpy as np

from mtlbook._words import quote
from mtlbook.gmtl._arrays import Floats, Integers
from mtlbook.gmtl._held_out_mix import cell_counts
from mtlbook.gmtl._track_record import CLEARLY, beats_luck

MOST_CLASSES = 2000  # their table of confusions grows with the square


def of_column_order(
    answers: Integers, truth: Integers, names: Sequence[str], groups: Integers | None = None
) -> str:
    """Why the columns seem mixed up, if they do. Of two classes, that is worse than chance.

    Each half of the rows, or of their `groups`, finds the best order for the other. It must raise
    accuracy, and also balanced accuracy, since class weights can fake the former.
    """
    if not 2 < (size := len(names)) <= MOST_CLASSES:
        return ""
    rows = np.flatnonzero(truth >= 0)
    units = np.unique(rows if groups is None else groups[rows], return_inverse=True)[1]
    answers, truth = answers[rows], truth[rows]
    gains, is_odd = -1.0 * (answers == truth), units % 2 == 1
    for half in is_odd, ~is_odd:
        gains[half] += _best_order(answers[~half], truth[~half], size)[answers[half]] == truth[half]
    balanced = gains / np.bincount(truth, minlength=1)[truth]
    if not (_is_clear(gains, units) and _is_clear(balanced, units)):
        return ""
    order = _best_order(answers, truth, size)
    mended = 1.0 * (order[answers] == truth) - (answers == truth)
    column = int(np.bincount(answers, mended).argmax())
    return (
        f"the columns seem to be in another order than the classes: that of {quote(names[column])} "
        f"better fits the label {quote(names[order[column]])}. Reordered, they would take accuracy "
        f"from {np.mean(answers == truth):.0%} to {np.mean(order[answers] == truth):.0%}."
    )


def _is_clear(gains: Floats, units: Integers) -> bool:
    """Whether their sum passes the luck of the rows, and of their groups."""
    if not beats_luck(gains):
        return False
    apart = np.bincount(units, gains - gains.mean())
    return bool(gains.sum() > CLEARLY * np.sqrt(len(apart) * apart.var(ddof=1)))


def _best_order(answers: Integers, truth: Integers, size: int) -> Integers:
    """For each column, its class. A tie leaves it in place."""
    from scipy.optimize import linear_sum_assignment

    confusions = cell_counts(np.column_stack([answers, truth]), (size, size))
    return np.asarray(linear_sum_assignment(confusions + np.eye(size) / size, maximize=True)[1])
