"""Weighted least squares under a task covariance, solved on the smaller side of the data.

Each solver minimises  Σ_j weight_j (score_j + bias_task(j) - target_j)² / 2 + tr(W Ω⁻¹ W') / 2,
so its Ω is that of problem (1) divided by λ1. None inverts Ω, which may be singular.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from mtlbook.l2mt._matrices import Array, spectrum
from mtlbook.l2mt._problem import Rows

# Beyond these sizes a factorisation costs more than conjugate gradients.
MAX_EXAMPLES, MAX_COEFFICIENTS = 2500, 600
# Below this size one solve for all tasks is quicker than a loop over unrelated ones.
MIN_APART = 150
MOST_TO_FACTORISE = 3e7  # numbers, once conjugate gradients have failed
ILL_CONDITIONED = (
    "the problem is too ill-conditioned to solve; standardise the data, or raise lambda1"
)
Map = Callable[[Array], Array]


class Solution(NamedTuple):
    """A point in the coordinates of one solver. Blending the fields blends the points."""

    unknowns: Array
    bias: Array
    scores: Array  # without the bias
    dual: Array  # W = Σ_j dual_j x_j Ω[task(j)], so that tr(W Ω⁻¹ W') = dual @ scores


class Solver(Protocol):
    """The ridge problem for one Ω."""

    def solve(self, weights: Array, targets: Array) -> Solution:
        """The minimiser for these (n,) weights and targets."""

    def coef(self, unknowns: Array) -> Array:
        """W', of shape (m, d)."""


def solver(rows: Rows, omega: Array, tol: float = 0.0) -> Solver:
    """The cheapest solver for these examples."""
    unrelated = np.count_nonzero(omega) == np.count_nonzero(omega.diagonal())
    many_small = rows.m > 30 and rows.m * rows.d <= rows.n  # a loop would cost more than it saves
    if unrelated and rows.m > 1 and min(rows.n, rows.m * rows.d) > MIN_APART and not many_small:
        return Apart(rows, omega)
    if rows.n <= min(rows.m * rows.d, MAX_EXAMPLES):
        return ByExample(rows, omega)
    return ByFeature(rows, omega, tol)


class ByExample:
    """One unknown an example, with the kernel Ω[task(j), task(k)] x_j'x_k."""

    def __init__(self, rows: Rows, omega: Array) -> None:
        self.rows, self.omega = rows, omega
        self.kernel = omega.repeat(rows.sizes, axis=1).repeat(rows.sizes, axis=0)
        self.kernel *= rows.gram

    def solve(self, weights: Array, targets: Array) -> Solution:
        rows, system = self.rows, self.kernel.copy()
        system.flat[:: rows.n + 1] += 1 / weights
        solved = solve_positive(system, np.column_stack([rows.members, targets]))
        sums = rows.sums(solved)  # free biases make each task's dual variables sum to zero
        bias = solve_positive(sums[:, :-1], sums[:, -1])
        dual = solved[:, -1] - solved[:, :-1] @ bias
        return Solution(dual, bias, self.kernel @ dual, dual)

    def coef(self, unknowns: Array) -> Array:
        return self.omega @ self.rows.combine(unknowns)


class ByFeature:
    """The unknown is V, where W = V R' and Ω = R R', so that the penalty is |V|² / 2."""

    def __init__(self, rows: Rows, omega: Array, tol: float) -> None:
        self.values, vectors = spectrum(omega)
        self.rows, self.root = rows, vectors * np.sqrt(self.values)
        self.last = np.zeros(rows.m * rows.d)
        self.rtol = float(np.clip(10 * tol, 1e-9, 1e-4))  # the objective misses by its square

    def solve(self, weights: Array, targets: Array) -> Solution:
        rows, mass = self.rows, self.rows.sums(weights)

        def pull(values: Array) -> Array:
            """From residuals to V, with the biases already at their best."""
            centred = values - (rows.sums(weights * values) / mass)[rows.task]
            return (self.root.T @ rows.combine(weights * centred)).ravel()

        if rows.m * rows.d <= MAX_COEFFICIENTS:
            unknowns = None
        elif rows.m * rows.d <= rows.n:  # the tasks' scatter matrices are smaller than the data
            scatter = rows.scatter(weights)
            spread, axes = spectrum(scatter.mean(axis=0))
            curvature = 1 + np.outer(self.values, spread)  # exact, if all tasks scatter alike
            unknowns = self.iterate(
                lambda v: (self.root.T @ (scatter @ self.coef(v)[..., None])[..., 0]).ravel(),
                lambda v: ((v.reshape(curvature.shape) @ axes / curvature) @ axes.T).ravel(),
                pull(targets),
            )
        else:
            pairs = zip(rows.features, rows.slices, strict=True)
            diagonal = 1 + self.root.T**2 @ np.array([weights[i] @ (x * x) for x, i in pairs])
            unknowns = self.iterate(
                lambda v: pull(rows.scores(self.coef(v))),
                lambda v: v / diagonal.ravel(),
                pull(targets),
            )
        if unknowns is None:
            unknowns = solve_positive(self.hessian(rows.scatter(weights)), pull(targets))
        scores = rows.scores(self.coef(unknowns))
        bias = rows.sums(weights * (targets - scores)) / mass
        return Solution(unknowns, bias, scores, weights * (targets - scores - bias[rows.task]))

    def iterate(self, curve: Map, precondition: Map, right: Array) -> Array | None:
        """Solve v + curve(v) = right, by conjugate gradients. None asks for a factorisation."""
        hessian, guide = (
            LinearOperator((len(right),) * 2, each, dtype=float)
            for each in (lambda v: v + curve(v), precondition)
        )
        self.last, unfinished = cg(hessian, right, self.last, rtol=self.rtol, M=guide)
        if unfinished and self.rows.m**3 + len(right) ** 2 > MOST_TO_FACTORISE:
            raise np.linalg.LinAlgError(ILL_CONDITIONED)
        return None if unfinished else self.last

    def hessian(self, scatter: Array) -> Array:
        """I plus the sum over tasks of (R_i R_i') ⊗ (the task's weighted scatter matrix)."""
        size = self.rows.m * self.rows.d
        blocks = np.tensordot(self.root[:, :, None] * self.root[:, None, :], scatter, (0, 0))
        hessian = blocks.transpose(0, 2, 1, 3).reshape(size, size)
        hessian.flat[:: size + 1] += 1
        return hessian

    def coef(self, unknowns: Array) -> Array:
        return self.root @ unknowns.reshape(self.rows.m, self.rows.d)


class Apart:
    """A diagonal Ω, which leaves m separate problems."""

    def __init__(self, rows: Rows, omega: Array) -> None:
        self.rows = rows
        self.parts = [solver(part, omega[i, i].reshape(1, 1)) for i, part in enumerate(rows.apart)]

    def solve(self, weights: Array, targets: Array) -> Solution:
        pairs = zip(self.parts, self.rows.slices, strict=True)
        solutions = [part.solve(weights[rows], targets[rows]) for part, rows in pairs]
        self.edges = np.cumsum([len(solution.unknowns) for solution in solutions])[:-1]
        return Solution(*map(np.concatenate, zip(*solutions, strict=True)))

    def coef(self, unknowns: Array) -> Array:
        pairs = zip(self.parts, np.split(unknowns, self.edges), strict=True)
        return np.vstack([part.coef(own) for part, own in pairs])


def solve_positive(matrix: Array, right: Array) -> Array:
    """Solve a positive definite system, overwriting `matrix`."""
    _, solved, failed = lapack.dposv(matrix.T, right, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError(ILL_CONDITIONED)
    return np.asarray(solved)
