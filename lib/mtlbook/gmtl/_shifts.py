"""Test distributions of the labels: drawing them, and measuring how far they are."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mtlbook._compute import FEW_CELLS, blocks, compiled, in_threads
from mtlbook.gmtl._arrays import Floats, Integers, as_floats, softmax_rows
from mtlbook.gmtl._checks import check_alphas, check_count, check_prior, check_shifts

STREAM_BLOCK = 2**17  # numbers drawn from one seed; changing it changes every seeded result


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

    Examples
    --------
    >>> shifts = sample_shifts([[0.6, 0.05], [0.1, 0.25]], 3)
    >>> shifts.shape, shifts.sum(axis=(1, 2))
    ((3, 2, 2), array([1., 1., 1.]))
    """
    table = check_prior(prior)
    n, seed = check_count("n", n), check_count("seed", seed)
    cells, shifts = table.flatten(), np.empty((n, table.size))
    perturb = _perturb_together if table.size <= FEW_CELLS else _perturb

    def draw(rows: slice) -> None:
        # A stream for each block and purpose, so that neither threads nor n change a draw.
        shares, scales, picks, noises = np.random.default_rng([seed, rows.start]).spawn(4)
        block = noises.standard_normal(out=shifts[rows])
        n_swaps = (shares.uniform(0, 0.5, len(block)) * table.size).astype(np.int64)
        sigmas = scales.uniform(1e-12, 5, len(block))
        perturb(cells, n_swaps, picks.random(2 * n_swaps.sum()), sigmas, block)

    in_threads(draw, blocks(n, table.size, STREAM_BLOCK))
    return shifts.reshape(n, *table.shape)


def _exp(x: Any) -> Any:
    """e^x to 13 digits for |x| < 70, which is 14 standard deviations of the widest noise.

    It is Padé's [5/5] fraction for e^(x/256), squared 8 times. Unlike the system's exp, that
    compiles to vector instructions.
    """
    small = x / 256
    square = small * small
    even = 1 + square * (1 / 9 + square * (1 / 1008))
    odd = small * (1 / 2 + square * (1 / 72 + square * (1 / 30240)))
    power = (even + odd) / (even - odd)
    for _ in range(8):
        power *= power
    return power


def _tilt(table: Floats, sigma: float, row: Floats) -> None:
    """Replace standard noise by the softmax of log `table` + `sigma` noise."""
    total = 0.0
    for cell in range(len(row)):
        row[cell] = table[cell] * _exp(sigma * row[cell])
        total += row[cell]
    scale = 1 / total
    for cell in range(len(row)):
        row[cell] *= scale


@compiled("void(f8[::1], i8[::1], f8[::1], f8[::1], f8[:, ::1])", _exp, _tilt)
def _perturb(
    prior: Floats, n_swaps: Integers, picks: Floats, sigmas: Floats, noise: Floats
) -> None:
    """Turn each row of standard noise into q. Pairs come from a partial shuffle."""
    n_cells, used = len(prior), 0
    cells, swapped = np.empty(n_cells, np.uint32), np.empty(n_cells)
    for row in range(len(noise)):
        for cell in range(n_cells):
            cells[cell], swapped[cell] = cell, prior[cell]
        for here in range(2 * n_swaps[row]):
            there = np.uint32(here + int(picks[np.uint64(used + here)] * (n_cells - here)))
            cells[here], cells[there] = cells[there], cells[here]
        used += 2 * n_swaps[row]
        for pair in range(n_swaps[row]):
            left, right = cells[2 * pair], cells[2 * pair + 1]
            swapped[left], swapped[right] = prior[right], prior[left]
        _tilt(swapped, sigmas[row], noise[row])


def _perturb_together(
    prior: Floats, n_swaps: Integers, picks: Floats, sigmas: Floats, noise: Floats
) -> None:
    """As `_perturb`, one step of every row's shuffle at a time."""
    cells, swapped = (np.tile(each, (len(noise), 1)) for each in (np.arange(len(prior)), prior))
    used = 2 * (n_swaps.cumsum() - n_swaps)
    for here in range(2 * n_swaps.max()):
        rows = np.flatnonzero(2 * n_swaps > here)
        there = here + (picks[used[rows] + here] * (len(prior) - here)).astype(np.int64)
        cells[rows, here], cells[rows, there] = cells[rows, there], cells[rows, here]
        if here % 2:
            left, right = cells[rows, here - 1], cells[rows, here]
            swapped[rows, left], swapped[rows, right] = prior[right], prior[left]
    noise[:] = swapped * _exp(sigmas[:, None] * noise)
    noise /= noise.sum(axis=1, keepdims=True)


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
    ndarray of shape prior.shape or (B,) + prior.shape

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
    shifts : array of shape prior.shape or (S,) + prior.shape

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
