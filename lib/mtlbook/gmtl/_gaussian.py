"""Two binary tasks whose posteriors are known exactly."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mtlbook.gmtl._arrays import Floats, Integers, as_floats, as_numpy, log_softmax, softmax_rows
from mtlbook.gmtl._checks import check_count, check_main, check_number, check_prior, check_shifts

CELLS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
# Consecutive Fibonacci numbers. Unlike a square grid, their lattice lines up with no boundary.
N_POINTS, STRIDE = 75025, 46368
MARGIN = 5.0  # standard deviations around the means that the points cover


class GaussianExample:
    """The model x ~ N(separation * (2y - 1, 2y' - 1), I), for testing rules without training.

    Parameters
    ----------
    prior : array of shape (2, 2)
        The training distribution of (y, y').
    separation : float
        From 0, where x says nothing, to 5.

    Examples
    --------
    >>> from mtlbook.gmtl import predict_joint
    >>> example = GaussianExample([[0.6, 0.05], [0.1, 0.25]])
    >>> decided = predict_joint(example.log_joint(example.points), example.prior, alpha=1)
    >>> print(example.accuracy(decided, np.full((2, 2), 0.25)).round(3))
    0.758
    """

    def __init__(self, prior: ArrayLike, separation: float = 0.7) -> None:
        self.prior = check_prior(prior)
        if self.prior.shape != (2, 2):
            raise ValueError(f"prior must have shape (2, 2), got {self.prior.shape}.")
        self.separation = check_number("separation", separation, high=5)
        self._means = self.separation * (2 * CELLS - 1)

    @cached_property
    def points(self) -> Floats:
        """The (N, 2) inputs over which `accuracy` integrates."""
        steps = np.outer(np.arange(N_POINTS), [1, STRIDE]) % N_POINTS
        return np.asarray((2 * (steps + 0.5) / N_POINTS - 1) * (self.separation + MARGIN))

    def sample(
        self, n: int, shift: ArrayLike | None = None, seed: int = 0
    ) -> tuple[Floats, Integers]:
        """Draw (n, 2) inputs and (n, 2) labels under `shift`, by default under the prior."""
        q = check_shifts("shift", self.prior if shift is None else shift, (2, 2))[0].ravel()
        rng = np.random.default_rng(check_count("seed", seed))
        cells = rng.choice(4, check_count("n", n), p=q / q.sum())
        return self._means[cells] + rng.standard_normal((n, 2)), CELLS[cells]

    def log_joint(self, x: ArrayLike) -> Floats:
        """The true (n, 2, 2) log p(y, y' | x) under the prior: a perfect joint head."""
        inputs = as_floats("x", x)
        if inputs.shape[1:] != (2,):
            raise ValueError(f"x must have shape (n, 2), got {inputs.shape}.")
        # The means are equally far from 0, so the densities' quadratic terms cancel.
        return log_softmax(inputs @ self._means.T + np.log(self.prior).ravel()).reshape(-1, 2, 2)

    def log_probs(self, x: ArrayLike) -> list[Floats]:
        """The true (n, 2) log p(y | x) and log p(y' | x): two perfect separate heads."""
        joint = self.log_joint(x)
        return [np.logaddexp(joint[:, :, 0], joint[:, :, 1]), np.logaddexp(*joint.swapaxes(0, 1))]

    def accuracy(self, predictions: ArrayLike, shifts: ArrayLike, main: int = 0) -> Any:
        """A rule's expected accuracy by quadrature, good to about 0.0005.

        Parameters
        ----------
        predictions : array of shape (A, N, 2) or (N, 2)
            The rule's answers at `points`.
        shifts : array of shape (S, 2, 2) or (2, 2)
        main : int

        Returns
        -------
        ndarray of shape (S, A)
            Less the axes that the arguments lack.
        """
        check_main(main, 2)
        tables, single = check_shifts("shifts", shifts, (2, 2))
        answers = as_numpy("predictions", predictions)
        if answers.ndim > 3 or answers.shape[-2:] != self.points.shape:
            raise ValueError(
                f"predictions must be made at the {N_POINTS} points, got shape {answers.shape}."
            )
        says_one = answers[..., main] @ self._mass.T
        per_cell = np.where(CELLS[:, main], says_one, 1 - says_one)
        return tables.reshape(4 if single else (-1, 4)) @ per_cell.T

    @cached_property
    def _mass(self) -> Floats:
        """Each cell's distribution over the points."""
        return softmax_rows(self._means @ self.points.T - (self.points**2).sum(axis=1) / 2)
