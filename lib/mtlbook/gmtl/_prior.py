"""The training distribution of the labels."""

import logging
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mtlbook.gmtl._arrays import Floats
from mtlbook.gmtl._checks import check_count, check_labels, check_number, doubt_signs
from mtlbook.gmtl._partial_labels import completed_counts, unlike_tasks

MAX_CELLS = 10**8  # 800 MB for the table alone
UNLIKE = (
    "joint_prior counted only the fully labelled rows, where task %s has other class shares than "
    "in the rest. That misleads α and calibration. Pass partial=True to count every row."
)


def joint_prior(
    labels: ArrayLike, n_classes: Sequence[int], pseudocount: float = 1.0, *, partial: bool = False
) -> Floats:
    """Estimate p(y, y', ...) from the rows that have every label.

    Parameters
    ----------
    labels : array of shape (n, T)
        Class numbers, and -1 for a missing label.
    n_classes : sequence of T int
    pseudocount : float
        Added to every cell's count. It may be 0 only if no cell is empty.
    partial : bool
        If the partly labelled rows have clearly other class shares, count them too, by EM.
        Without it, that case logs a caution to "mtlbook.gmtl".

    Returns
    -------
    ndarray of shape n_classes

    Examples
    --------
    >>> joint_prior([[0, 0], [0, 0], [0, 0], [1, 1], [1, -1]], (2, 2))
    array([[0.5  , 0.125],
           [0.125, 0.25 ]])
    """
    if np.ndim(n_classes) != 1 or not len(n_classes):
        raise ValueError(f"n_classes must list one number for each task, got {n_classes!r}.")
    shape = tuple(check_count("n_classes", size, low=1) for size in n_classes)
    if math.prod(shape) > MAX_CELLS:
        raise ValueError(f"n_classes {shape} makes more than the limit of {MAX_CELLS:,} cells.")
    pseudocount = check_number("pseudocount", pseudocount)
    rows = check_labels("labels", labels, shape)
    complete = rows[(rows >= 0).all(axis=1)]
    if not len(complete):
        raise ValueError(f"labels has {len(rows)} rows, but none with a label for every task.")
    for doubt in doubt_signs(rows, shape):
        logging.getLogger("mtlbook.gmtl").warning("In joint_prior, %s", doubt)
    cells = np.ravel_multi_index(tuple(complete.T), shape)
    counts = np.bincount(cells, minlength=math.prod(shape)) + pseudocount
    if empty := int((counts == 0).sum()):
        raise ValueError(f"pseudocount must be positive, because {empty} cell(s) have no example.")
    if (unlike := unlike_tasks(rows, shape)) and partial:
        counts = completed_counts(rows, shape) + pseudocount
    elif unlike:
        logging.getLogger("mtlbook.gmtl").warning(UNLIKE, unlike[0])
    return np.reshape(counts / counts.sum(), shape)
