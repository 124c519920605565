"""Adapting to a batch of any size, by averaging over the shifts that could have made it."""

import numpy as np
from numpy.typing import ArrayLike

from mtlbook._compute import compiled
from mtlbook.gmtl._adaptation import likelihoods
from mtlbook.gmtl._arrays import Array, Floats, softmax_rows
from mtlbook.gmtl._checks import check_prior
from mtlbook.gmtl._shifts import shift_path

CENTRES = (0.0, 0.5, 1.0)  # along `shift_path`: the prior, its root, and uniform
STRENGTHS = (0.5, 2.0, 8.0, 32.0, 128.0, 512.0)  # each Dirichlet's total weight, in examples
NO_SHIFT = 0.5  # the chance, before the batch is seen, that nothing has moved
NEGLIGIBLE = 1e-3  # a belief with less weight than this changes no answer that matters
SWEEPS = 200
GOLDEN = (5**0.5 - 1) / 2  # its multiples, less their whole parts, spread most evenly


def adapt_posterior(log_joint: Array, prior: ArrayLike) -> Floats:
    """Each example's posterior, given that the whole batch has one unknown label distribution q.

    EM lets each row vote for its own cell, which overfits when cells outnumber rows. Here q has
    several Dirichlet priors, and "no shift" is one more. Each is weighed by how well it foretells
    the batch, and labels a row from the *other* rows (collapsed variational Bayes). This method is
    ours, and in neither paper.

    Parameters
    ----------
    log_joint, prior
        As in `estimate_prior`.

    Returns
    -------
    ndarray of shape (n, K_1, ..., K_T)
        Probabilities. Their mean estimates the batch's label distribution.

    Examples
    --------
    Twenty clear examples of the rare class turn a doubtful one.

    >>> batch = np.log([[0.01, 0.99]] * 20 + [[0.7, 0.3]])
    >>> adapt_posterior(batch, [0.8, 0.2])[-1].round(1)
    array([0., 1.])
    """
    table = check_prior(prior)
    likelihood, cells = likelihoods(log_joint, table), table.ravel() / table.sum()
    # An order that the rows' contents decide, so that sorting a batch changes no answer. Like rows
    # are spread evenly through it, since one sweep would take a run of them for evidence.
    marks = np.einsum("nc,c->n", likelihood, np.random.default_rng(0).random(len(cells)))
    order = marks.argsort()[np.argsort((np.arange(len(marks)) + 0.5) * GOLDEN % 1)]
    likelihood, shares = np.ascontiguousarray(likelihood[order]), np.empty(likelihood.shape)
    beliefs = [size * centre for centre in shift_path(cells, CENTRES) for size in STRENGTHS]
    evidence = [_sweep(likelihood, belief, 1, shares) for belief in beliefs]
    unshifted = np.log(likelihood @ cells).sum() + np.log(len(beliefs) * NO_SHIFT / (1 - NO_SHIFT))
    *weights, calm = softmax_rows(np.array([[*evidence, unshifted]]))[0]

    posterior = calm * likelihood * cells / (likelihood @ cells)[:, None]
    for weight, belief in zip(weights, beliefs, strict=True):
        if weight > NEGLIGIBLE:
            _sweep(likelihood, belief, SWEEPS, shares)
            posterior += weight * shares
    alike = np.unique(marks, return_inverse=True)[1]
    shares[:] = 0.0
    np.add.at(shares, alike[order], posterior)  # equal rows get one answer, wherever they stood
    posterior = shares[alike]
    posterior /= posterior.sum(axis=1, keepdims=True)
    return np.asarray(posterior.reshape(-1, *table.shape))


@compiled("f8(f8[:, ::1], f8[::1], i8, f8[:, ::1])")
def _sweep(likelihood: Floats, belief: Floats, sweeps: int, shares: Floats) -> float:
    """Share each row out by the counts of the others. The first sweep gives the log evidence."""
    (n, n_cells), counts, evidence = likelihood.shape, belief.copy(), 0.0
    shares[:] = 0.0
    for sweep in range(sweeps):
        before = counts.copy()
        for i in range(n):
            mass = total = 0.0
            for c in range(n_cells):
                counts[c] = max(counts[c] - shares[i, c], belief[c])  # rounding aside, it is so
                mass, total = mass + counts[c] * likelihood[i, c], total + counts[c]
            for c in range(n_cells):
                shares[i, c] = counts[c] * likelihood[i, c] / mass
                counts[c] += shares[i, c]
            evidence += 0.0 if sweep else np.log(mass / total)
        if np.abs(counts - before).sum() < 1e-3 * n:
            break
    return evidence
