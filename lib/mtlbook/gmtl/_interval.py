"""How far a shifted accuracy can be trusted."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mtlbook.gmtl._arrays import Floats, as_floats
from mtlbook.gmtl._checks import check_labels, check_number, check_prior, check_shifts
from mtlbook.gmtl._weighting import cell_weights, occupied_cells

Z = NormalDist().inv_cdf(0.975)


class Interval(NamedTuple):
    """An estimate and its 95% interval."""

    accuracy: Floats
    low: Floats
    high: Floats


def accuracy_interval(
    labels: ArrayLike,
    correct: ArrayLike,
    prior: ArrayLike,
    shifts: ArrayLike,
    main: int = 0,
    *,
    design_effect: float = 1.0,
) -> Interval:
    """The mean of `shifted_accuracy` over some shifts, with a 95% interval.

    It is Wilson's interval for an effective number of examples: Kish's, or fewer if the estimate's
    own variance says so (after Korn and Graubard, 1998). It allows for the luck of the test set,
    not for that of training, nor for cells that have no test example.

    Parameters
    ----------
    labels : array of shape (n, T)
        List each test example once, however many models have seen it.
    correct : array of shape (n,) or (A, n)
        Whether the main task's answer was right, or the share of the models that were right.
    prior : array of shape (K_1, ..., K_T)
    shifts : array of shape prior.shape or (S,) + prior.shape
    main : int
    design_effect : float
        If the examples come in groups, how many of them are worth one independent example.
        Below 1 it counts as 1.

    Returns
    -------
    accuracy, low, high : float or ndarray of shape (A,)

    Examples
    --------
    >>> found = accuracy_interval([0] * 10, [1] * 8 + [0] * 2, [0.5, 0.5], [0.5, 0.5])
    >>> np.round(found, 2)
    array([0.8 , 0.49, 0.94])
    """
    table = check_prior(prior)
    tables, _ = check_shifts("shifts", shifts, table.shape)
    rows, hits = check_labels("labels", labels, table.shape), as_floats("correct", correct)
    if hits.ndim > 2 or hits.shape[-1:] != (len(rows),) or not ((hits >= 0) & (hits <= 1)).all():
        raise ValueError(
            f"correct must hold a number from 0 to 1 for each of the {len(rows)} rows of labels, "
            f"with or without an extra first axis; got shape {hits.shape}."
        )
    cells, cell_of_row, examples = occupied_cells(rows, table.shape, main)
    weights = cell_weights(cells, table, tables)
    totals = weights @ examples
    if not len(totals) or not totals.all():
        raise ValueError(f"shifts must each give some example weight, got the totals {totals}.")
    weights /= totals[:, None]

    def per_cell(values: Floats) -> Floats:
        return np.array([np.bincount(cell_of_row, v, len(cells) + 1)[:-1] for v in values])

    sums, squares = per_cell(np.atleast_2d(hits)), per_cell(np.atleast_2d(hits) ** 2)
    by_shift = sums @ weights.T
    accuracy = by_shift.mean(axis=1).clip(0, 1)
    # The delta method: an example in a cell moves the mean by weight * hit - offset.
    weight, offset = weights.mean(axis=0), by_shift @ weights / len(weights)
    variance = (weight**2 * squares - 2 * weight * offset * sums + offset**2 * examples).sum(axis=1)
    bernoulli = accuracy * (1 - accuracy)
    inverse_size = np.maximum(weight**2 @ examples, variance / np.maximum(bernoulli, 1e-9))
    inverse_size *= max(check_number("design_effect", design_effect), 1)
    parts = accuracy, *wilson(accuracy, inverse_size)
    return Interval(*(part if hits.ndim == 2 else part[0] for part in parts))


def wilson(share: Floats, inverse_size: Floats) -> tuple[Floats, Floats]:
    """The 95% interval of a share of `1 / inverse_size` examples."""
    pull = Z**2 * inverse_size
    centre = (share + pull / 2) / (1 + pull)
    radius = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return (centre - radius).clip(0, share), (centre + radius).clip(share, 1)
