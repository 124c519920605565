"""Accuracy under a shift, estimated by weighting an unshifted test set."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mtlbook._compute import BLOCK, blocks
from mtlbook.gmtl._arrays import Floats, Integers, as_numpy
from mtlbook.gmtl._checks import check_labels, check_main, check_prior, check_shifts


def cell_weights(cells: ArrayLike, prior: ArrayLike, shifts: ArrayLike) -> Floats:
    """The importance weight q / p of each row of labels, under each shift.

    Where a label is missing, both tables are first summed over that task. With counts per row,
    ``(weights @ correct) / (weights @ examples)`` is the estimate of `shifted_accuracy`.

    Parameters
    ----------
    cells : array of shape (C, T)
        Class numbers, and -1 for a missing label.
    prior : array of shape (K_1, ..., K_T)
    shifts : array of shape (S,) + prior.shape or prior.shape

    Returns
    -------
    ndarray of shape (S, C), or (C,) for one shift

    Examples
    --------
    >>> cell_weights([[0, 1], [1, -1]], [[0.4, 0.1], [0.1, 0.4]], [[0.1, 0.2], [0.3, 0.4]])
    array([2. , 1.4])
    """
    table = check_prior(prior)
    tables, single = check_shifts("shifts", shifts, table.shape)
    weights = ratios(check_labels("cells", cells, table.shape), table, tables)
    return weights[0] if single else weights


def shifted_accuracy(
    labels: ArrayLike, predictions: ArrayLike, prior: ArrayLike, shifts: ArrayLike, main: int = 0
) -> Any:
    """Estimate the main task's accuracy under each shift, as the GMTL authors do.

    Examples that have a main label are weighted by `cell_weights`, and the weights normalised.

    Parameters
    ----------
    labels : array of shape (n, T)
        Class numbers, and -1 for a missing label.
    predictions : array of shape (A, n, T) or (n, T)
    prior : array of shape (K_1, ..., K_T)
    shifts : array of shape (S,) + prior.shape or prior.shape
    main : int
        The task that is scored.

    Returns
    -------
    ndarray of shape (S, A)
        Less the axes that the arguments lack. NaN where a shift gives no example any weight.

    Examples
    --------
    Always answering the common class, before and after the classes trade places:

    >>> labels, predictions = [[0], [0], [0], [1]], [[0], [0], [0], [0]]
    >>> shifted_accuracy(labels, predictions, [0.75, 0.25], [[0.75, 0.25], [0.25, 0.75]])
    array([0.75, 0.25])
    """
    table = check_prior(prior)
    tables, single = check_shifts("shifts", shifts, table.shape)
    rows = check_labels("labels", labels, table.shape)
    predicted = as_numpy("predictions", predictions)
    if predicted.ndim > 3 or predicted.shape[-2:] != rows.shape:
        raise ValueError(
            f"predictions must have the labels' shape {rows.shape}, with or without an extra "
            f"first axis; got {predicted.shape}."
        )
    cells, cell_of_row, examples = occupied_cells(rows, table.shape, main)
    tally = [examples]
    for answers in predicted.reshape(-1, *rows.shape):
        correct = check_labels("predictions", answers, table.shape)[:, main] == rows[:, main]
        tally.append(np.bincount(cell_of_row, correct, len(cells) + 1)[:-1])
    sums = tables.reshape(-1, table.size) @ per_unit_of_q(cells, table, np.transpose(tally))
    with np.errstate(invalid="ignore"):
        accuracy = np.minimum(sums[:, 1:] / sums[:, :1], 1)  # rounding can pass 1
    return accuracy[0 if single else slice(None), 0 if predicted.ndim == 2 else slice(None)]


def effective_sample_size(
    labels: ArrayLike, prior: ArrayLike, shifts: ArrayLike, main: int = 0
) -> Any:
    """How many unweighted examples the estimate of `shifted_accuracy` is worth.

    This is Kish's (sum of weights)² / (sum of squared weights), over the rows with a main label.

    Parameters
    ----------
    labels, prior, shifts, main
        As in `shifted_accuracy`. List each example once, however many models have seen it.

    Returns
    -------
    float or ndarray of shape (S,)
        0 where a shift gives no example any weight.

    Examples
    --------
    >>> effective_sample_size([0, 0, 0, 1], [0.75, 0.25], [[0.75, 0.25], [0, 1]])
    array([4., 1.])
    """
    table = check_prior(prior)
    tables, single = check_shifts("shifts", shifts, table.shape)
    rows = check_labels("labels", labels, table.shape)
    cells, _, examples = occupied_cells(rows, table.shape, main)
    sizes = np.zeros(len(tables))
    for part in blocks(len(tables), table.size):
        weights = ratios(cells, table, tables[part])
        squares = weights**2 @ examples
        np.divide((weights @ examples) ** 2, squares, out=sizes[part], where=squares > 0)
    return float(sizes[0]) if single else sizes


def occupied_cells(
    rows: Integers, shape: tuple[int, ...], main: int
) -> tuple[Integers, Integers, Any]:
    """The C distinct rows with a main label, each row's number (C if none), and their counts."""
    check_main(main, len(shape))
    scored = rows[:, main] >= 0
    if not scored.any():
        raise ValueError(f"labels has {len(rows)} rows, but none with a label for task {main}.")
    return distinct_rows(rows, shape, scored)


def distinct_rows(
    rows: Integers, shape: tuple[int, ...], kept: NDArray[np.bool_] | np.bool_
) -> tuple[Integers, Integers, Any]:
    """The C distinct rows among the kept, each row's number (C if none), and their counts."""
    padded = tuple(size + 1 for size in shape)
    codes = np.ravel_multi_index(tuple(rows.T + 1), padded)
    # Counting is quicker than sorting, but T binary tasks have 3^T codes to count.
    if codes.max() > max(BLOCK, len(codes)):
        listed, places = np.unique(codes, return_inverse=True)
    else:
        listed, places = np.arange(codes.max() + 1), codes
    counts = np.bincount(places[kept], minlength=len(listed))
    occupied = np.flatnonzero(counts)
    number = np.full(len(counts), len(occupied))
    number[occupied] = np.arange(len(occupied))
    cells = np.transpose(np.unravel_index(listed[occupied], padded)) - 1
    return cells, number[places], counts[occupied]


def _by_missing(cells: Integers, prior: Floats) -> Iterator[tuple[Integers, Integers, Floats, Any]]:
    """The cells that lack the same tasks: which, those tasks, p without them, and places in p."""
    patterns = (cells < 0) @ (1 << np.arange(prior.ndim))
    for pattern in np.unique(patterns):
        members = np.flatnonzero(patterns == pattern)
        missing = np.flatnonzero(cells[members[0]] < 0)
        p = prior.sum(axis=tuple(missing), keepdims=True)
        places = np.ravel_multi_index(tuple(cells[members].T), p.shape, mode="clip")
        yield members, missing, p, places


def ratios(cells: Integers, prior: Floats, shifts: Floats) -> Floats:
    """`cell_weights`, for any tables and with no checks."""
    weights = np.empty((len(cells), len(shifts)))
    for members, missing, p, places in _by_missing(cells, prior):
        q = shifts.sum(axis=tuple(missing + 1), keepdims=True) if missing.size else shifts
        weights[members] = (q.reshape(-1, p.size)[:, places] / p.ravel()[places]).T
    return weights.T


def per_unit_of_q(cells: Integers, prior: Floats, counts: Floats) -> Floats:
    """The matrix that takes a flattened q to ``weights @ counts``, for distinct cells."""
    total = np.zeros((*prior.shape, counts.shape[1]))
    for members, _, p, places in _by_missing(cells, prior):
        spread = np.zeros((p.size, counts.shape[1]))
        spread[places] = counts[members]
        total += spread.reshape(*p.shape, -1) / p[..., None]
    return total.reshape(prior.size, -1)
