"""Test distributions of the labels: drawing them, and measuring how far they are."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mtlbook.gmtl._checks import (
    Floats,
    as_floats,
    check_alphas,
    check_count,
    check_prior,
    check_shifts,
)
from mtlbook.gmtl._compute import blocks
from mtlbook.gmtl._scores import softmax_rows


def sample_shifts(prior: ArrayLike, n: int, seed: int = 0) -> Floats:
    """Draw test distributions by the recipe of the GMTL authors.

    Of the K entries of log p, floor(u K) disjoint pairs are swapped, with u uniform on (0, 0.5).
    Each then gets normal noise, whose standard deviation is uniform on (1e-12, 5).

    Parameters
    ----------
    prior : array of shape (K_1, ..., K_T)
    n : int
        How many to draw. A larger `n` extends the list that a smaller one gives.
    seed : int

    Returns
    -------
    ndarray of shape (n, K_1, ..., K_T)
    """
    table = check_prior(prior)
    n, log_prior, n_cells = check_count("n", n), np.log(table).ravel(), table.size
    shares, scales, shuffles, noises = np.random.default_rng(check_count("seed", seed)).spawn(4)
    n_swaps = (shares.uniform(0, 0.5, (n, 1)) * n_cells).astype(np.int64)
    sigma = scales.uniform(1e-12, 5, (n, 1))
    shifts = np.empty((n, n_cells))
    for rows in blocks(n, n_cells):
        block = noises.standard_normal(out=shifts[rows])
        block *= sigma[rows]
        cells = shuffles.permuted(np.broadcast_to(np.arange(n_cells), block.shape), axis=1)
        swapped = np.arange(n_cells // 2) < n_swaps[rows]
        left, right = cells[:, : n_cells - 1 : 2][swapped], cells[:, 1::2][swapped]
        offset = np.repeat(np.arange(len(block)) * n_cells, n_swaps[rows, 0])
        centre = np.tile(log_prior, len(block))
        centre[offset + left], centre[offset + right] = log_prior[right], log_prior[left]
        block += centre.reshape(block.shape)
        softmax_rows(block)
    return shifts.reshape(n, *table.shape)


def shift_path(prior: ArrayLike, beta: ArrayLike) -> Floats:
    """The distributions q proportional to ``prior ** (1 - beta)``.

    They are the prior at 0, uniform at 1, and in the prior's reverse order beyond, on a grid of
    any size. GMTL with a given alpha assumes the one with ``beta = alpha``.

    Parameters
    ----------
    prior : array of shape (K_1, ..., K_T)
    beta : float or array of shape (B,)

    Returns
    -------
    ndarray of shape prior.shape or (B, *prior.shape)

    Examples
    --------
    >>> shift_path([0.8, 0.2], [0, 1, 2])
    array([[0.8, 0.2],
           [0.5, 0.5],
           [0.2, 0.8]])
    """
    table, betas = check_prior(prior), check_alphas("beta", beta)
    path = softmax_rows(np.outer(1 - betas, np.log(table)))
    return path.reshape(*betas.shape, *table.shape)


def total_variation(prior: ArrayLike, shifts: ArrayLike) -> Any:
    """The share of probability that must move to turn the prior into each shift.

    Parameters
    ----------
    prior : array of shape (K_1, ..., K_T)
    shifts : array of shape prior.shape or (S, *prior.shape)

    Returns
    -------
    float or ndarray of shape (S,)

    Examples
    --------
    >>> total_variation([0.75, 0.25], [0.25, 0.75])
    0.5
    """
    table = as_floats("prior", prior)
    check_shifts("prior", table, table.shape)
    tables, single = check_shifts("shifts", shifts, table.shape)
    distance = np.abs(tables - table).reshape(-1, table.size).sum(axis=1) / 2
    return float(distance[0]) if single else distance
