"""Estimating the test distribution of the labels from unlabelled examples, and using it."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from mtlbook._compute import blocks
from mtlbook.gmtl._arrays import (
    Array,
    Floats,
    Integers,
    as_numpy,
    log_softmax,
    marginals,
    outer_sum,
    softmax_rows,
)
from mtlbook.gmtl._checks import (
    check_alphas,
    check_count,
    check_joint,
    check_number,
    check_outputs,
    check_prior,
    check_shift,
)
from mtlbook.gmtl._kinds import doubt_scores
from mtlbook.gmtl._rule import predict_joint

LOG_FLOOR = -35.0  # a cell this rare no longer matters, yet can grow back in a few steps
LOG_NEGLIGIBLE = -200.0  # raising a likelihood to this changes nothing, and avoids slow denormals


def estimate_prior(
    log_joint: Array,
    prior: ArrayLike,
    *,
    strength: float = 0.0,
    tol: float = 1e-6,
    max_iter: int = 10_000,
) -> Floats:
    """Estimate a batch's label distribution q by EM (Saerens et al., 2002).

    It maximises ``sum_i log sum_c p(c | x_i) q(c) / p(c) + strength * sum_c p(c) log q(c)``, which
    is concave. The estimate is only as good as the posteriors' calibration: see `calibrate`.

    Parameters
    ----------
    log_joint : array of shape (n, K_1, ..., K_T)
        Log posteriors of the unlabelled examples, up to a constant in each row.
    prior : array of shape (K_1, ..., K_T)
        The label distribution under which those posteriors hold.
    strength : float
        Dirichlet pseudocounts: this many imagined examples in all, spread as the prior is.
    tol : float
        Stop once the objective per example is proved to be within this of its maximum.
    max_iter : int
        Rounds of three EM steps. Running out of them gives a `ConvergenceWarning`.

    Returns
    -------
    ndarray of shape (K_1, ..., K_T)

    Examples
    --------
    >>> estimate_prior(np.log([[0.9, 0.1]] * 2 + [[0.1, 0.9]]), [0.5, 0.5]).round(3)
    array([0.708, 0.292])
    """
    table = check_prior(prior)
    pseudocounts = check_number("strength", strength) * table.ravel() / table.sum()
    tol, max_iter = check_number("tol", tol), check_count("max_iter", max_iter, low=1)
    likelihood = likelihoods(log_joint, table)
    total = len(likelihood) + pseudocounts.sum()

    def step(log_q: Floats) -> tuple[Floats, float]:
        """One EM step as a change of log q, and the objective before it."""
        q = np.exp(log_q)
        evidence = likelihood @ q
        growth = ((1 / evidence) @ likelihood + pseudocounts / q) / total
        change = np.maximum(np.log(growth), LOG_FLOOR - log_q)
        return change, np.log(evidence).sum() + pseudocounts @ log_q

    # Plain EM crawls, so each round extrapolates two steps (SQUAREM; Varadhan and Roland, 2008).
    log_q, longest = _normalised(np.log(table).ravel()), 4.0
    for _ in range(max_iter):
        first, _ = step(log_q)
        if first.max() <= tol:  # by concavity, the largest growth bounds what is left to gain
            break
        second, reached = step(log_q + first)
        bend, q = second - first, np.exp(log_q)
        length = np.clip(np.sqrt((q @ first**2) / (q @ bend**2 + 1e-300)), 1, longest)
        leap = _normalised(log_q + 2 * length * first + length**2 * bend)
        third, value = step(leap)
        if value >= reached - 1e-13 * total:  # no worse, rounding aside
            log_q, longest = leap + third, longest * (4 if length == longest else 1)
        else:
            log_q, longest = log_q + first + second, max(1.0, length / 4)
    else:
        from sklearn.exceptions import ConvergenceWarning

        message = f"EM did not reach tol={tol:g} in max_iter={max_iter} rounds; raise either."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return softmax_rows(log_q[None]).reshape(table.shape)


def shrink_prior(log_joint: Array, prior: ArrayLike, estimate: ArrayLike) -> Floats:
    """Pull an estimate from `estimate_prior` back towards the prior, in the manner of James-Stein.

    Let G be twice the log of the batch's likelihood ratio, estimate to prior. With no shift, G is
    about d, the number of free parameters: the cells less one, or the rows if they are fewer. The
    share ``1 - d / G`` of the estimated change is kept, and none if G is below d.

    Parameters
    ----------
    log_joint, prior
        As in `estimate_prior`.
    estimate : array of shape (K_1, ..., K_T)

    Returns
    -------
    ndarray of shape (K_1, ..., K_T)

    Examples
    --------
    >>> batch = np.log([[0.9, 0.1]] * 2 + [[0.1, 0.9]])
    >>> shrink_prior(batch, [0.5, 0.5], [0.7, 0.3])
    array([0.5, 0.5])
    >>> shrink_prior(batch.repeat(100, axis=0), [0.5, 0.5], [0.7, 0.3]).round(3)
    array([0.694, 0.306])
    """
    table = check_prior(prior)
    shift = check_shift("estimate", estimate, table.shape)
    likelihood = likelihoods(log_joint, table)
    # A rounded table does not quite sum to 1, and every row would count that as evidence.
    shifted, unshifted = (likelihood @ q.ravel() / q.sum() for q in (shift, table))
    evidence = 2 * np.log(shifted / unshifted).sum()
    by_chance = min(table.size - 1, len(likelihood))
    kept = 1 - by_chance / evidence if evidence > by_chance else 0.0
    return np.asarray(table + kept * (shift - table))


def default_estimates(log_joint: Array, prior: Floats) -> tuple[Floats, Floats]:
    """EM's estimate, before and after shrinking. Both settings were chosen on the garment pairs."""
    estimate = estimate_prior(log_joint, prior, strength=prior.size**0.5)
    return estimate, shrink_prior(log_joint, prior, estimate)


def estimate_alpha(log_joint: Array, prior: ArrayLike, alphas: ArrayLike | None = None) -> float:
    """The alpha whose assumed shift, `shift_path(prior, alpha)`, best explains a batch.

    This is `estimate_prior` with one free number instead of one for each cell.

    Parameters
    ----------
    log_joint, prior
        As in `estimate_prior`.
    alphas : array of shape (A,), optional
        The candidates; by default 0, 0.01, ..., 1. The smallest wins a tie.

    Examples
    --------
    A batch with as many clear examples of the rare class as of the common one:

    >>> estimate_alpha(np.log([[0.999, 0.001], [0.001, 0.999]]), [0.8, 0.2])
    1.0
    """
    table = check_prior(prior)
    grid = np.linspace(0, 1, 101) if alphas is None else np.unique(check_alphas("alphas", alphas))
    likelihood, path = likelihoods(log_joint, table), np.outer(1 - grid, np.log(table))
    with np.errstate(divide="ignore"):
        fit = np.log(likelihood @ softmax_rows(path).T).mean(axis=0)
    return float(grid[np.argmax(fit >= fit.max() - 1e-12)])


def reweight(log_joint: Array, prior: ArrayLike, shift: ArrayLike) -> Floats:
    """Move log posteriors from the prior p to a label distribution q, by the factor q / p.

    Parameters
    ----------
    log_joint, prior
        As in `estimate_prior`.
    shift : array of shape (K_1, ..., K_T)
        q, which may hold zeros. An example that q rules out altogether gets q as its posterior.

    Returns
    -------
    ndarray of shape (n, K_1, ..., K_T)
        Normalised log posteriors.

    Examples
    --------
    >>> np.exp(reweight(np.log([[0.8, 0.2]]), [0.8, 0.2], [0.3, 0.7]))
    array([[0.3, 0.7]])
    """
    table = check_prior(prior)
    with np.errstate(divide="ignore"):
        log_q = np.log(check_shift("shift", shift, table.shape)).ravel()
    scores = _flat(log_joint, table) + (log_q - np.log(table).ravel())
    scores[np.isinf(scores.max(axis=1))] = log_q
    return log_softmax(scores).reshape(-1, *table.shape)


def predict_under(log_joint: Array, prior: ArrayLike, shift: ArrayLike) -> Integers:
    """Each task's most probable class under q: `reweight`, then sum the other tasks out.

    With true posteriors and the true q, no rule has a higher accuracy on any task.

    Parameters
    ----------
    log_joint, prior, shift
        As in `reweight`.

    Returns
    -------
    ndarray of shape (n, T)

    Examples
    --------
    >>> predict_under(np.log([[0.7, 0.3]]), prior=[0.9, 0.1], shift=[0.5, 0.5])
    array([[1]])
    """
    table = check_prior(prior)
    flat = _flat(log_joint, table)
    decided = np.empty((len(flat), table.ndim), dtype=np.int64)
    for rows in blocks(len(flat), table.size):
        moved = reweight(flat[rows].reshape(-1, *table.shape), table, shift)
        decided[rows] = predict_joint(moved, table, 0, rule="marginal")
    return decided


def _flat(log_joint: Array, prior: Floats) -> Array:
    flat = as_numpy("log_joint", check_joint("log_joint", log_joint, prior.shape))
    doubt_scores("log_joint", None, [flat])
    return flat


def likelihoods(log_joint: Array, prior: Floats) -> Floats:
    """p(x | cell), scaled so that each row's largest is 1."""
    scores: Floats = _flat(log_joint, prior) - np.log(prior).ravel()
    if not len(scores):
        raise ValueError("log_joint must have at least one row to estimate from, but has none.")
    scores -= scores.max(axis=1, keepdims=True)
    return np.exp(np.maximum(scores, LOG_NEGLIGIBLE, out=scores), out=scores)


def _normalised(log_q: Floats) -> Floats:
    return np.maximum(log_softmax(log_q[None]), LOG_FLOOR).ravel()


def tilt(outputs: Array, prior: Floats, alpha: float) -> list[Floats]:
    """Each task's (n, K_t) probabilities under alpha, with the other tasks summed out."""
    heads, parts = check_outputs(outputs, prior.shape), []
    for rows in blocks(len(heads[0]), prior.size) or [slice(0)]:
        # A sum of int8 logits would overflow, and one of float16 lose its decimals.
        wide = [head[rows].astype(np.promote_types(head.dtype, np.float32)) for head in heads]
        if alpha == 0 and len(wide) > 1:  # summing out would break ties by its rounding
            parts.append([softmax_rows(head.astype(np.float64)) for head in wide])
            continue
        scores = outer_sum(wide) - alpha * np.log(prior).ravel()
        parts.append(marginals(softmax_rows(scores).reshape(-1, *prior.shape)))
    return [np.concatenate(task) for task in zip(*parts, strict=True)]
