"""The GMTL decision rule."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mtlbook._compute import BLOCK, blocks, in_threads
from mtlbook.gmtl._arrays import (
    Array,
    Floats,
    as_numpy,
    first_best,
    is_tensor,
    outer_sum,
    two_factors,
)
from mtlbook.gmtl._checks import check_alphas, check_choice, check_heads, check_joint, check_prior
from mtlbook.gmtl._kinds import doubt_scores
from mtlbook.gmtl._pruning import pruned_winners

RULES = ("joint", "marginal")
WORTH_COMPILING = 500_000  # with fewer scores than this, plain arrays take a few milliseconds
SAFE_EXPONENT = 60  # exp(-60) is far from underflow, in float32 too


def predict(
    log_probs: Sequence[Array], prior: ArrayLike, alpha: ArrayLike, rule: str = "joint"
) -> Array:
    """Label examples by the score ``sum_t log p(y_t | x) - alpha * log p(y_1, ..., y_T)``.

    With one task this is logit adjustment. Memory use does not grow with the number of rows.

    Parameters
    ----------
    log_probs : T arrays or tensors of shape (n, K_t)
        Each task's log probabilities, where -inf is allowed. Logits give the same answer.
        A binary task may have just the second class's logit, of shape (n,) or (n, 1).
    prior : array of shape (K_1, ..., K_T)
        The training distribution of the labels; positive everywhere.
    alpha : float or array of shape (A,)
        0 is ordinary prediction, and 1 assumes that all cells are equally likely.
    rule : {"joint", "marginal"}
        "joint" takes the best cell, as the paper does. "marginal" gives each task its best class
        after summing the other tasks out. Ties go to the lowest class numbers.

    Returns
    -------
    integers of shape (n, T), or (A, n, T) for A alphas
        A tensor on the inputs' device if they are tensors.

    Examples
    --------
    >>> log_probs = [np.log([[0.6, 0.4]]), np.log([[0.9, 0.1]])]
    >>> predict(log_probs, [[0.6, 0.05], [0.1, 0.25]], alpha=[0, 1])[:, 0].tolist()
    [[0, 0], [1, 0]]
    """
    table = check_prior(prior)
    heads = check_heads("log_probs", log_probs, table.shape)
    doubt_scores("log_probs", log_probs, heads)
    return decide(heads, table, alpha, rule)


def predict_joint(
    log_joint: Array, prior: ArrayLike, alpha: ArrayLike, rule: str = "joint"
) -> Array:
    """Label examples as `predict` does, from a joint posterior that need not factorise.

    Parameters
    ----------
    log_joint : array or tensor of shape (n, K_1, ..., K_T)
        log p(y_1, ..., y_T | x), up to a constant in each row.
    prior, alpha, rule
        As in `predict`.

    Returns
    -------
    integers of shape (n, T), or (A, n, T) for A alphas

    Examples
    --------
    >>> posterior = np.log([[[0.5, 0.2], [0.1, 0.2]]])
    >>> predict_joint(posterior, [[0.7, 0.05], [0.1, 0.15]], alpha=[0, 1])[:, 0].tolist()
    [[0, 0], [0, 1]]
    """
    table = check_prior(prior)
    heads = [check_joint("log_joint", log_joint, table.shape)]
    doubt_scores("log_joint", None, heads)
    return decide(heads, table, alpha, rule)


def decide(heads: list[Array], prior: Floats, alpha: ArrayLike, rule: str) -> Array:
    """The rule for checked heads: one for each task, or a single one over all the cells."""
    check_choice("rule", rule, RULES)
    given = check_alphas("alpha", alpha)
    alphas, n_rows = given.flatten(), len(heads[0])
    devices = {str(head.device) for head in heads if is_tensor(head)}
    if len(devices) > 1:
        raise ValueError(f"log_probs must all be on one device, got {sorted(devices)}.")
    xp: Any = sys.modules["torch"] if devices else np
    device = devices.pop() if devices else "cpu"
    precision = xp.float32 if device.startswith("mps") else xp.float64  # Apple GPUs lack float64

    def place(array: Array) -> Array:
        array = array if xp is np or is_tensor(array) else array.copy()  # torch may not share it
        return xp.asarray(array, dtype=precision, device=device)

    bonus = np.ascontiguousarray(-np.log(prior))
    placed = place(bonus)
    summed = rule == "marginal" and prior.ndim > 1
    factored = summed and len(heads) > 1 and alphas.max() * np.ptp(bonus) < SAFE_EXPONENT
    pruned = not summed and device == "cpu" and n_rows * prior.size * given.size > WORTH_COMPILING
    decided = xp.empty((len(alphas), n_rows, prior.ndim), dtype=xp.int64, device=device)

    def work(rows: slice) -> None:
        part, out = [place(head[rows]) for head in heads], decided[:, rows]
        if pruned:
            lead, last = two_factors([as_numpy("log_probs", head) for head in part])
            pruned_winners(lead, last, bonus, alphas, as_numpy("predictions", out))
        elif factored:
            _sum_out_heads(xp, part, placed, alphas, out)
        else:
            (_sum_out if summed else _best_cell)(xp, outer_sum(part), placed, alphas, out)

    widths = [head.shape[1] for head in heads]
    width = prior.size // min(widths) if (pruned or factored) and len(heads) > 1 else prior.size
    if pruned:
        in_threads(work, blocks(n_rows, width))
    else:
        for rows in blocks(n_rows, width, BLOCK if device == "cpu" else 64 * BLOCK):
            work(rows)
    return decided if given.ndim else decided[0]


def _best_cell(xp: Any, scores: Array, bonus: Array, alphas: Floats, out: Array) -> None:
    for index, alpha in enumerate(alphas.tolist()):
        cell = xp.argmax(scores + alpha * bonus.reshape(-1), axis=1)
        for task, size in enumerate(bonus.shape):
            out[index, :, task] = cell // math.prod(bonus.shape[task + 1 :]) % size


def _sum_out(xp: Any, scores: Array, bonus: Array, alphas: Floats, out: Array) -> None:
    for index, alpha in enumerate(alphas.tolist()):
        adjusted = scores + alpha * bonus.reshape(-1)
        mass = _scaled_exp(xp, adjusted).reshape(-1, *bonus.shape)
        for task in range(bonus.ndim):
            others = tuple(axis + 1 for axis in range(bonus.ndim) if axis != task)
            out[index, :, task] = first_best(xp, mass.sum(axis=others))


def _sum_out_heads(xp: Any, heads: list[Array], bonus: Array, alphas: Floats, out: Array) -> None:
    """For separate heads the sum is a matrix product, and the joint table is never built."""
    for task, head in enumerate(heads):
        own = _scaled_exp(xp, head)
        others = _scaled_exp(xp, outer_sum(heads[:task] + heads[task + 1 :]))
        table = xp.moveaxis(bonus - bonus.max(), task, -1).reshape(-1, head.shape[1])
        for index, alpha in enumerate(alphas.tolist()):
            out[index, :, task] = first_best(xp, own * (others @ xp.exp(alpha * table)))


def _scaled_exp(xp: Any, scores: Array) -> Array:
    return xp.exp(scores - xp.amax(scores, axis=1, keepdims=True))
