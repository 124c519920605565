"""Accuracy for every alpha at once."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from mtlbook._compute import blocks
from mtlbook.gmtl._arrays import Array, Floats, Integers, outer_sum
from mtlbook.gmtl._checks import (
    check_labelled,
    check_main,
    check_number,
    check_outputs,
    check_prior,
)
from mtlbook.gmtl._held_out_mix import scored_weights
from mtlbook.gmtl._rule import decide

INSET = 1e-7  # at a corner two cells tie, and rounding would pick the winner


def alpha_path(
    outputs: Array, labels: ArrayLike, prior: ArrayLike, main: int = 0, max_alpha: float = 1.0
) -> tuple[Floats, Floats]:
    """The main task's accuracy under the paper's rule, as an exact step function of alpha.

    Each cell's score is a line in alpha, so a prediction changes only at the corners of their
    upper envelope. ``select_alpha(*alpha_path(...), budget)`` is the budget rule with no grid.
    Rows whose mix of labels clearly differs from the prior are weighted to follow it.

    Parameters
    ----------
    outputs : list of T arrays of shape (n, K_t), or one array of shape (n, K_1, ..., K_T)
        Logits or log probabilities, of separate heads or of a joint head.
    labels : array of shape (n, T)
        Rows with no main label (-1) are left out.
    prior : array of shape (K_1, ..., K_T)
    main : int
    max_alpha : float

    Returns
    -------
    alphas : ndarray of shape (M,)
        Increasing: 0, the right end of each step (less 1e-7, to stay off the tie), `max_alpha`.
    accuracies : ndarray of shape (M,)
        Each holds at its alpha and back to the step before: plot with ``step(where="pre")``.

    Examples
    --------
    >>> alphas, accuracies = alpha_path([np.log([[2, 1]])], [1], [0.8, 0.2])
    >>> alphas.round(6), accuracies
    (array([0. , 0.5, 1. ]), array([0., 0., 1.]))
    """
    table = check_prior(prior)
    heads = check_outputs(outputs, table.shape)
    rows = check_labelled(labels, len(heads[0]), table.shape)
    ends = np.unique([0, check_number("max_alpha", max_alpha)])
    at_ends = grid_accuracy(heads, rows, table, main, ends, "joint")

    bonus, answer = -np.log(table).ravel(), np.indices(table.shape)[main].ravel()
    weights = scored_weights(rows, table, main)
    places, changes = [np.zeros(0)], [np.zeros(0)]
    for part in blocks(len(rows), table.size):
        scores = outer_sum([head[part].astype(np.float64) for head in heads])
        for moved, old, new, alpha in _corners(scores, bonus, ends[-1]):
            truth = rows[part][moved, main]
            change = ((answer[new] == truth) * 1.0 - (answer[old] == truth)) * weights[part][moved]
            places.append(alpha[change != 0])
            changes.append(change[change != 0])

    corners = np.concatenate(places)
    order = corners.argsort()
    gained = np.append(0, np.concatenate(changes)[order].cumsum())
    inner = np.unique((corners - INSET).round(9))
    inner = inner[(inner > 0) & (inner < ends[-1])]
    total = weights.sum()
    correct = (at_ends[0] * total).round(6) + gained[np.searchsorted(corners[order], inner)]
    return np.insert(ends, 1, inner), np.insert(at_ends, 1, (correct / total).clip(0, 1))


def grid_accuracy(
    heads: list[Array], rows: Integers, prior: Floats, main: int, alphas: Floats, rule: str
) -> Floats:
    """The main task's accuracy at each alpha, for arguments that are checked already."""
    check_main(main, prior.ndim)
    weights = scored_weights(rows, prior, main)
    if not weights.any():
        raise ValueError(f"labels has {len(rows)} rows, but none with a label for task {main}.")
    correct = np.zeros(len(alphas))
    for part in blocks(len(rows), len(alphas)):
        decided = decide([head[part] for head in heads], prior, alphas, rule)
        correct += (decided[:, :, main] == rows[part, main]) @ weights[part]
    return np.asarray(np.minimum(correct / weights.sum(), 1))  # rounding can pass 1


def _corners(
    scores: Floats, bonus: Floats, max_alpha: float
) -> Iterator[tuple[Integers, Integers, Integers, Floats]]:
    """Walk the envelopes: the rows that turn, their old and new cells, and at which alpha."""
    rows, winner = np.arange(len(scores)), scores.argmax(axis=1)
    while len(rows):
        behind = scores[rows, winner, None] - scores[rows]
        faster = bonus - bonus[winner, None]
        meets = np.divide(behind, faster, out=np.full_like(behind, np.inf), where=faster > 0)
        successor, alpha = meets.argmin(axis=1), meets.min(axis=1)
        turns = alpha <= max_alpha + INSET
        yield rows[turns], winner[turns], successor[turns], alpha[turns]
        rows, winner = rows[turns], successor[turns]
