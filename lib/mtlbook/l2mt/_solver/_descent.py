"""One descent method for every row of Table 1.

With W and b at their best, the first two terms of (1) are a smooth convex function of Ω, even
where Ω is singular. So we take proximal gradient steps on Ω alone. Plain alternation is slower
by far whenever the best Ω is singular, because it cannot turn the range of a singular Ω.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple, Protocol, TypeVar
from warnings import warn

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from mtlbook.l2mt._matrices import Array, finite, positive, spectrum

PATIENCE = 3  # the step lengths are erratic, so progress is judged over several steps
LEAP_EVERY = 10
MOST_SHRINKS = 40  # of one step, by four each time
ROUGH = 0.03  # the error allowed in a step's value, as a share of the gain that it promises


class Setting(NamedTuple):
    """What a penalty may need to know of the problem."""

    lambda1: float
    lambda2: float
    m: int
    d: int
    directions: Callable[[], Array]  # (m, d): a rough guess at each task's weights


class Fit(Protocol):
    """The terms of (1) that do not hold g, at one Ω."""

    @property
    def omega(self) -> Array: ...
    @property
    def value(self) -> float: ...
    @property
    def gradient(self) -> Array: ...
    @property
    def scatter(self) -> Array: ...


class Step(NamedTuple):
    """The best Ω for fixed weights, and the two penalties of (1) there."""

    covariance: Array
    value: float


class TraceForm(NamedTuple):
    """A g that amounts to the trace, for which W and Ω can be found together."""

    free: Array  # (m, m): 1 where the best Ω may be other than zero, and else 0
    cost: float  # λ2 g = cost tr Ω; or, if this is 0, g is the bound tr Ω ≤ 1


class Penalty(BaseEstimator, ABC):  # type: ignore[misc]
    """A function g of problem (1). Its *variable* is Ω, unless g is simpler in another."""

    def step(self, coef: ArrayLike, lambda1: float = 1.0, lambda2: float = 1.0) -> Step:
        """The Ω-step: minimise (λ1/2) tr(W Ω⁻¹ W') + λ2 g(Ω) for fixed weights.

        Parameters
        ----------
        coef : array-like of shape (m, d)
            W', one row a task.
        lambda1, lambda2 : float

        Returns
        -------
        covariance : ndarray of shape (m, m)
        value : float
            The minimum. It is infinite if a fixed singular Ω does not allow these weights.
        """
        weights = finite("coef", coef, 2)
        lambdas = positive("lambda1", lambda1), positive("lambda2", lambda2)
        setting = Setting(*lambdas, len(weights), weights.shape[1], lambda: weights)
        step, converged = self._step(weights, setting)
        if not converged:
            warn("The Ω-step did not converge.", ConvergenceWarning, stacklevel=2)
        return step

    def _step(self, coef: Array, setting: Setting) -> tuple[Step, bool]:
        refit = partial(FixedWeights, scatter=coef @ coef.T, lambda1=setting.lambda1)
        found = descend(self, refit, self._start(setting), setting, tol=1e-13, max_iter=20_000)
        return Step(found.fit.omega, found.trace[-1]), found.converged

    @abstractmethod
    def _start(self, setting: Setting) -> Array:
        """Check the parameters, and give a feasible variable."""

    def _resume(self, variable: Array, setting: Setting) -> Array:
        """A feasible variable near one from an earlier fit."""
        return variable

    def _trace_form(self, setting: Setting) -> TraceForm | None:
        """g as a trace, if it is one."""
        return None

    def _covariance(self, variable: Array) -> Array | None:
        """Ω, or None outside the domain of g."""
        return variable

    def _value(self, variable: Array, setting: Setting) -> float:
        """λ2 g, for a feasible variable."""
        return 0.0

    def _gradient(self, variable: Array, fit: Fit, setting: Setting) -> Array:
        """The derivative of all that `_prox` does not cover."""
        return fit.gradient

    def _prox(self, point: Array, length: float, origin: Array, setting: Setting) -> Array | None:
        """Minimise `length` λ2 g + |· - `point`|² / 2, or give None if g is not convex."""
        return None

    def _leap(self, variable: Array, fit: Fit, setting: Setting) -> Array | None:
        """A closed-form step for the current W, which copes with tasks of very unequal scale."""
        return None


class FixedWeights:
    """(λ1/2) tr(W (Ω + shift I)⁻¹ W'), which is infinite if W leaves that matrix's range."""

    def __init__(self, omega: Array, scatter: Array, lambda1: float, shift: float = 0.0) -> None:
        values, vectors = spectrum(omega + shift * np.eye(len(omega)))
        inside, outside = vectors[:, values > 0], vectors[:, values == 0]
        inverse = inside / values[values > 0] @ inside.T
        leaves = np.trace(outside.T @ scatter @ outside) > 1e-13 * np.trace(scatter)
        self.omega, self.scatter = omega, scatter
        self.value = np.inf if leaves else lambda1 / 2 * float(np.vdot(inverse, scatter))
        self.gradient = -lambda1 / 2 * inverse @ scatter @ inverse


F = TypeVar("F", bound=Fit)


class Descent(NamedTuple, Generic[F]):
    """Where a descent ended, and the objective after each step."""

    variable: Array
    fit: F
    trace: list[float]
    converged: bool


def descend(
    penalty: Penalty,
    refit: Callable[[Array], F],
    variable: Array,
    setting: Setting,
    *,
    tol: float,
    max_iter: int,
    noise: float = 0.0,
    roughly: Callable[[Array, float], F] | None = None,
    solved: F | None = None,
) -> Descent[F]:
    """Lower `refit(Ω).value` + λ2 g until a few steps gain less than `tol` of the first term.

    `noise` is the relative error of that term, if it is more than rounding. `roughly(Ω, slack)` is
    a quicker `refit` that may miss by `slack`. `solved` is the fit at `variable`, if the two were
    found together, so that neither can improve on its own.
    """
    omega = penalty._covariance(variable)
    assert omega is not None
    fit = solved or refit(omega)
    trace = [fit.value + penalty._value(variable, setting)]
    length = error = 0.0  # the next step's length, and the slack that `fit` was allowed
    blocked = False  # by an Ω too ill-conditioned to try, which may have been better

    def accept(trial: Array | None, slack: float = 0.0) -> bool:
        """Move to `trial` if it is better."""
        nonlocal variable, fit, error, blocked
        if trial is None or (omega := penalty._covariance(trial)) is None:
            return False
        try:
            new = roughly(omega, slack) if roughly else refit(omega)
        except np.linalg.LinAlgError:
            blocked = True
            return False
        value = new.value + penalty._value(trial, setting)
        if better := value < trace[-1]:
            variable, fit, error = trial, new, slack if roughly else 0.0
            trace.append(value)
        return better

    def slide() -> bool:
        """Take a proximal gradient step, and choose the next one's length."""
        nonlocal length
        origin, slope = variable, penalty._gradient(variable, fit, setting)
        if not length:
            length = 0.3 * float((np.linalg.norm(origin) or 1) / (np.linalg.norm(slope) or 1))
        for _ in range(MOST_SHRINKS):
            if (trial := penalty._prox(origin - length * slope, length, origin, setting)) is None:
                return False
            move = trial - origin
            squared = float(np.vdot(move, move))
            invisible = max(noise, 1e-15) * length * fit.value
            if squared <= invisible or squared <= 1e-30 * np.vdot(origin, origin):
                return False  # it promises less than the values can show
            if accept(trial, ROUGH * min(squared / length, fit.value)):
                turn = penalty._gradient(variable, fit, setting) - slope
                length = barzilai_borwein(move, turn) or 4 * length
                return True
            length /= 4
        length = 0.0  # only the projection's own rounding was left to move it
        return False

    def leap(slack: float) -> None:
        if fit is not solved:
            accept(penalty._leap(variable, fit, setting), slack)

    leap(ROUGH**2 * fit.value)
    for iteration in range(1, max_iter + 1):
        moved, before = slide(), trace[-1]
        stalled = len(trace) > PATIENCE and trace[-1 - PATIENCE] - before <= tol * fit.value
        if stalled or not moved:
            leap(0.0)
            if error > tol * fit.value / 10:
                accept(variable)  # only an exact fit may end the descent
            if not before - trace[-1] > tol * fit.value / PATIENCE:
                return Descent(variable, fit, trace, not blocked)
        elif iteration % LEAP_EVERY == 0:
            leap(error)
    if error:
        accept(variable)
    return Descent(variable, fit, trace, False)


def barzilai_borwein(move: Array, turn: Array) -> float:
    """One over the curvature that the last step met, or 0 if it met none."""
    curvature = float(np.vdot(move, turn))
    if curvature <= 0:
        return 0.0
    long, short = float(np.vdot(move, move)) / curvature, curvature / float(np.vdot(turn, turn))
    return long if short > long / 2 else short
