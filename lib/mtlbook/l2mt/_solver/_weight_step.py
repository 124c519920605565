"""The W-step: problem (1) for a fixed Ω, by conjugate gradients or Newton's method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from mtlbook.l2mt._matrices import Array
from mtlbook.l2mt._problem import Rows
from mtlbook.l2mt._solver._iterative import Iterate, Iteration
from mtlbook.l2mt._solver._ridge import ByExample, Solution, Solver, solver

MAX_NEWTON_STEPS = 100
MIN_CURVATURE = 1e-12  # the logistic loss is flat far from the boundary, and we divide by this


@dataclass(frozen=True, eq=False)
class Weights:
    """The best W and b for one Ω."""

    rows: Rows
    omega: Array
    lambda1: float
    ridge: Solver
    point: Solution
    value: float  # the first two terms of (1)
    converged: bool

    @property
    def bias(self) -> Array:
        return self.point.bias

    @property
    def predictions(self) -> Array:
        """(n,): the scores with their biases."""
        return self.point.scores + self.point.bias[self.rows.task]

    @cached_property
    def coef(self) -> Array:
        """W', of shape (m, d)."""
        return self.ridge.coef(self.point.unknowns)

    @cached_property
    def gradient(self) -> Array:
        """The derivative of `value` by Ω: -(λ1/2) Ω⁻¹ W'W Ω⁻¹, defined even if Ω is singular."""
        if isinstance(self.ridge, ByExample):
            spread = self.rows.members * self.point.dual[:, None]
            products = spread.T @ self.rows.gram @ spread
        else:
            combined = self.rows.combine(self.point.dual)
            products = combined @ combined.T
        return np.asarray((products + products.T) / (-4 * self.lambda1))

    @property
    def scatter(self) -> Array:
        """S = W'W."""
        if isinstance(self.ridge, ByExample):
            return -2 / self.lambda1 * self.omega @ self.gradient @ self.omega
        return self.coef @ self.coef.T


class WeightStep:
    """Fit W and b for one Ω after another, each time starting from the last predictions."""

    def __init__(
        self, rows: Rows, y: Array, logistic: bool, lambda1: float, tol: float, start: Array | None
    ) -> None:
        self.rows, self.y, self.logistic, self.lambda1, self.tol = rows, y, logistic, lambda1, tol
        self.start = start
        # With more features than examples, factorising on the examples' side is cheaper.
        iterative = logistic and not rows.sparse and rows.d <= rows.n
        self.iteration = Iteration(rows, y, lambda1, tol) if iterative else None

    def __call__(self, omega: Array, slack: float = 0.0) -> Weights | Iterate:
        if self.iteration:
            if found := self.iteration.weights(omega, slack):
                self.start = found.predictions
                return found
            self.iteration = None
        ridge, converged = solver(self.rows, omega / self.lambda1, self.tol), True
        if self.logistic:
            point, converged = self.newton(ridge)
        else:
            point = ridge.solve(self.rows.share, self.y)
        fit = Weights(self.rows, omega, self.lambda1, ridge, point, self.value(point), converged)
        self.start = fit.predictions
        return fit

    def value(self, point: Solution) -> float:
        """The loss plus the quadratic penalty."""
        f = point.scores + point.bias[self.rows.task]
        losses = np.logaddexp(0, -self.y * f) if self.logistic else (f - self.y) ** 2 / 2
        return float(self.rows.share @ losses + point.dual @ point.scores / 2)

    def slip(self, fit: Weights | Iterate) -> float:
        """The largest gap between predictions that only rounding can set apart."""
        others = [self.rows.scores(fit.coef) + fit.bias[self.rows.task]]
        if isinstance(fit, Weights) and not self.logistic:
            others.append(self.y - fit.point.dual / self.rows.share)
        return float(abs(np.array(others) - fit.predictions).max())

    def newton(self, ridge: Solver) -> tuple[Solution, bool]:
        """Iteratively reweighted least squares, halving any step that does not help."""
        task = self.rows.task
        f = np.zeros(self.rows.n) if self.start is None else self.start
        point, value = None, self.rows.m * np.log(2)  # the model that is zero throughout
        for _ in range(MAX_NEWTON_STEPS):
            wrong = expit(-self.y * f)
            curvature = np.maximum(wrong * (1 - wrong), MIN_CURVATURE)
            weights = self.rows.share * curvature
            trial = ridge.solve(weights, f + self.y * wrong / curvature)
            # Newton's error squares, so the excess left is about the step's fourth power.
            if weights @ (trial.scores + trial.bias[task] - f) ** 4 <= self.tol * value:
                return trial, True
            point = point or Solution(*map(np.zeros_like, trial))
            for _ in range(40):
                if (lower := self.value(trial)) <= value:
                    point, value = trial, lower
                    break
                trial = Solution(*((a + b) / 2 for a, b in zip(point, trial, strict=True)))
            f = point.scores + point.bias[task]
        return point or trial, False
