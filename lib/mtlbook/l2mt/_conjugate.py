"""The logistic W-step by nonlinear conjugate gradients, which needs no factorisation.

Write W' = Ω U / λ1, so that the penalty is <U, W'> / 2 even where Ω is singular. At the optimum U
equals the *pull*: each task's examples, summed with their residuals as weights. Preconditioned by
Ω, the downhill direction is the pull less U, and the curvature is at least 1. So a short gradient
shows that little is left to gain.

The kernel is written in plain loops, which Numba compiles in a third of the time.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mtlbook._compute import compiled
from mtlbook.l2mt._checks import Array
from mtlbook.l2mt._problem import Rows

TINY = 1e-15  # the loss is flat far from the boundary, and we divide by its curvature


class Iterate(NamedTuple):
    """The best W and b for one Ω. It stands in for `Weights`."""

    omega: Array
    value: float
    predictions: Array
    gradient: Array
    state: Array  # (2, m, d + 1): the pull, and W' with the centred features' bias
    means: Array
    converged: bool = True

    @property
    def coef(self) -> Array:
        return self.state[1, :, :-1].copy()

    @property
    def bias(self) -> Array:
        return np.asarray(self.state[1, :, -1] - np.vecdot(self.means, self.coef))

    @property
    def scatter(self) -> Array:
        return self.coef @ self.coef.T


def iterate(
    rows: Rows, y: Array, omega: Array, lambda1: float, tol: float, last: Iterate | None
) -> Iterate | None:
    """Solve from the last Ω's solution, or give up when Newton's method would have been quicker."""
    state = np.zeros((2, rows.m, rows.d + 1)) if last is None else last.state.copy()
    (x, means), f, steps = rows.centred, np.empty(rows.n), 50 + rows.d // 2
    value = _descend(x, rows.task, y, rows.share, omega / lambda1, tol, steps, state, f)
    if value == np.inf:
        return None
    pull = state[0, :, :-1]
    return Iterate(omega, value, f, pull @ pull.T / (-2 * lambda1), state, means)


def _inner(a: Array, b: Array) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


def _add(a: Array, scale: float, b: Array) -> None:
    for k in range(len(a)):
        a[k] += scale * b[k]


def _mix(omega: Array, u: Array, out: Array) -> None:
    """Set `out` to Ω U, but for the last column, which is the biases'."""
    for i in range(len(u)):
        out[i, :-1] = 0.0
        for j in range(len(u)):
            for k in range(u.shape[1] - 1):
                out[i, k] += omega[i, j] * u[j, k]


def _predict(x: Array, task: NDArray[np.int64], coef: Array, out: Array) -> None:
    for j in range(len(x)):
        total, i = 0.0, task[j]
        for k in range(x.shape[1]):
            total += x[j, k] * coef[i, k]
        out[j] = total


def _differentiate(f: Array, y: Array, share: Array, residual: Array, bend: Array) -> None:
    """Minus the loss's first derivative, and its second, at each prediction."""
    for j in range(len(y)):
        wrong = 1 / (1 + np.exp(y[j] * f[j]))
        residual[j], bend[j] = share[j] * y[j] * wrong, share[j] * wrong * (1 - wrong)


def _search(
    f: Array,
    way: Array,
    y: Array,
    share: Array,
    residual: Array,
    bend: Array,
    rise: float,
    stiffness: float,
) -> float:
    """Move `f` along `way` to near the lowest point, by Newton's method within a bracket.

    At distance t the penalty's slope is rise + t stiffness. The distance is returned.
    """
    t, low, high = 0.0, 0.0, np.inf
    slope = first = rise - _inner(residual, way)
    for _ in range(30):
        if abs(slope) <= abs(first) / 10:
            break
        low, high = (t, high) if slope < 0 else (low, t)
        curvature = stiffness + TINY
        for j in range(len(f)):
            curvature += bend[j] * way[j] ** 2
        step = -slope / curvature
        if not low < t + step < high:
            step = (low + high) / 2 - t
        t += step
        _add(f, step, way)
        _differentiate(f, y, share, residual, bend)
        slope = rise + t * stiffness - _inner(residual, way)
    return t


@compiled(
    "f8(f8[:, ::1], i8[::1], f8[::1], f8[::1], f8[:, :], f8, i8, f8[:, :, ::1], f8[::1])",
    *(_inner, _add, _mix, _predict, _differentiate, _search),
)
def _descend(
    x: Array,
    task: NDArray[np.int64],
    y: Array,
    share: Array,
    omega: Array,
    tol: float,
    steps: int,
    state: Array,
    f: Array,
) -> float:
    """Update `state` and the predictions `f`, and give the value, or infinity on failure."""
    pull, coef = state[0], state[1]
    m, d, n = len(pull), pull.shape[1] - 1, len(y)
    # U; then the downhill direction and that of the search, each in U and in W' with the biases.
    work = np.zeros((5, m, d + 1))
    flat, coef_flat = work.reshape(5, -1), coef.reshape(-1)
    u, down_u, down_w, way_u, way_w = flat[0], flat[1], flat[2], flat[3], flat[4]
    residual, bend, way_f, mass = np.empty(n), np.empty(n), np.empty(n), np.empty(m)
    for i in range(m):
        for k in range(d):
            work[0, i, k] = pull[i, k]
    _mix(omega, pull, coef)
    _predict(x, task, coef, f)
    _differentiate(f, y, share, residual, bend)
    squared, value = np.inf, float(m)  # m is more than the value of the model that is zero
    for _ in range(steps):
        pull[:], mass[:] = 0.0, TINY
        for j in range(n):
            i, weight = task[j], residual[j]
            mass[i] += bend[j]
            for k in range(d + 1):
                pull[i, k] += weight * x[j, k]
        for i in range(m):
            for k in range(d + 1):
                work[1, i, k] = pull[i, k] - work[0, i, k]
        overlap = _inner(down_u, down_w)
        _mix(omega, work[1], work[2])
        for i in range(m):
            work[2, i, d] = pull[i, d] / mass[i]
        previous, squared = squared, _inner(down_u, down_w)
        if squared <= tol * value:
            value = _inner(u, coef_flat) / 2
            for j in range(n):
                value += share[j] * np.logaddexp(0.0, -y[j] * f[j])
            if squared <= tol * value:
                return value
        keep = max((squared - overlap) / previous, 0.0)  # Polak and Ribière's rule
        if squared + keep * _inner(down_u, way_w) <= 0:
            keep = 0.0  # that way would lead uphill
        for k in range(len(u)):
            way_u[k], way_w[k] = down_u[k] + keep * way_u[k], down_w[k] + keep * way_w[k]
        work[3, :, d] = 0.0  # the biases are not penalised
        _predict(x, task, work[4], way_f)
        t = _search(f, way_f, y, share, residual, bend, _inner(u, way_w), _inner(way_u, way_w))
        _add(u, t, way_u)
        _add(coef_flat, t, way_w)
    return np.inf
