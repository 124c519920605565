"""The L2MT solvers against CVXPY and scikit-learn: python tests/benchmarks/l2mt.py

Times are CPU time on one thread, and include each side's set-up from plain arrays. CVXPY gets the
most compact form of each problem, and the faster of its solvers that reaches our objective.
SCS meets its constraints only roughly, so its objective can fall slightly below the true minimum.
"""

import time
import warnings
from functools import partial

import cvxpy as cp
import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import threadpool_limits

from mtlbook import l2mt

LAMBDA, ACCURACY = 0.05, 1e-6
M = 6  # tasks
SMALL, LARGE = (30, 60), (20, 1000)  # rows a task and features; the second is L2MT's own
SMALL_DRAWS = 5  # both sides' times depend on the draw
CVXPY_SOLVERS = {"CLARABEL": {}, "SCS": {"eps": 1e-7}}
rng = np.random.default_rng(0)


def timed(works):
    """Each one's result and best time. They take turns, so a slow spell of the host hits all."""
    results, best, rounds, begun = {}, dict.fromkeys(works, np.inf), 0, time.process_time()
    while rounds < 2 or time.process_time() < begun + 2:
        for name, work in works.items():
            end = time.process_time() + 0.1
            while (start := time.process_time()) < end:
                results[name] = work()
                best[name] = min(best[name], time.process_time() - start)
        rounds += 1
    return results, best


def compare(name, ours, rivals, target, judge=float):
    """Print a row against the fastest rival whose objective is as good as ours."""
    results, best = timed({"ours": ours} | rivals)
    value, seconds, runs = judge(results["ours"]), best["ours"], []
    for rival in rivals:
        gap = (judge(results[rival]) - value) / abs(value)
        runs.append((gap > ACCURACY, best[rival], rival, gap))
    _, their_seconds, rival, gap = min(runs)
    print(
        f"| {name} | {1e3 * seconds:.3g} | {rival} | {1e3 * their_seconds:,.1f} "
        f"| {their_seconds / seconds:,.1f} × | {target} × | {gap:+.0e} |",
        flush=True,
    )
    return rival


def tasks(m, n, d):
    weights = rng.normal(size=(m, 2)) @ rng.normal(size=(2, d)) + rng.normal(size=(m, d)) / 3
    x = rng.normal(size=(m, n, d))
    return x, np.sign(
        np.einsum("ind,id->in", x, weights) / np.sqrt(d) + rng.normal(size=(m, n)) / 3
    )


def solvers(build):
    def solve(solver):
        return build().solve(solver, **CVXPY_SOLVERS[solver])

    return {f"CVXPY, {solver}": partial(solve, solver) for solver in CVXPY_SOLVERS}


def simplex():
    kappa = rng.normal(size=1000)

    def ours():
        mu = l2mt.simplex_qp(kappa, 1.0)
        return mu @ mu + mu @ kappa

    def build():
        mu = cp.Variable(len(kappa), nonneg=True)
        return cp.Problem(cp.Minimize(cp.sum_squares(mu) + kappa @ mu), [cp.sum(mu) == 1])

    compare("`simplex_qp`, 1,000 entries", ours, solvers(build), 100)


def penalty_terms(name, coef):
    """The last two terms of (1) over λ, for the default parameters and a complete graph."""
    omega, identity = cp.Variable((M, M), symmetric=True), np.eye(M)
    if name == "graph":
        return cp.sum_squares(np.linalg.cholesky((M + 0.1) * identity - 1).T @ coef) / 2, []
    if name == "sparse":
        return np.sqrt(2) * cp.sum(cp.norm(coef, axis=1)), []
    # Many small cones solve far faster than one large cone.
    blocks = range(0, coef.shape[1], 10)
    trace = sum(cp.matrix_frac(coef[:, k : k + 10], omega) for k in blocks) / 2
    upper = 0.1 + 0.9 * M / 2
    g, constraints = {
        "clustered": (0, [cp.trace(omega) == M, omega >> identity / 10, omega << upper * identity]),
        "sparse-repaired": (cp.sum(cp.multiply((1 + identity) / 2, cp.abs(omega))), []),
        "schatten-1": (cp.trace(omega), []),
        "schatten-2": (cp.sum_squares(omega), []),
        "squared-schatten-1": (0, [cp.trace(omega) <= 1]),
        "squared-schatten-2": (0, [cp.sum_squares(omega) <= 1]),
    }[name]
    return trace + g, constraints


def table1(name, penalty, x, y, only=None):
    _, n, d = x.shape

    def build():
        coef, bias = cp.Variable((M, d)), cp.Variable(M)
        margins = cp.hstack([cp.multiply(y[i], x[i] @ coef[i] + bias[i]) for i in range(M)])
        cost, constraints = penalty_terms(name, coef)
        return cp.Problem(
            cp.Minimize(cp.sum(cp.logistic(-margins)) / n + LAMBDA * cost), constraints
        )

    def ours():
        return l2mt.MultitaskModel(penalty, LAMBDA, tol=ACCURACY / 10).fit(x, y).objective_[-1]

    rivals = {rival: work for rival, work in solvers(build).items() if only in (None, rival)}
    return compare(f"{name}, {M} × {n} × {d}", ours, rivals, 50)


def single_task(loss, m, n, d):
    x, y = tasks(m, n, d)

    def objective(fitted):
        coef, bias = fitted
        f = np.einsum("ind,id->in", x, coef) + bias[:, None]
        losses = np.logaddexp(0, -y * f) if loss == "logistic" else (f - y) ** 2 / 2
        return losses.sum() / n + LAMBDA / 2 * np.sum(coef**2)

    def ours():
        model = l2mt.MultitaskModel(lambda1=LAMBDA, loss=loss, tol=ACCURACY).fit(x, y)
        return model.coef_, model.intercept_

    def theirs(make):
        fits = [make().fit(*task) for task in zip(x, y, strict=True)]
        return np.vstack([f.coef_ for f in fits]), np.hstack([f.intercept_ for f in fits])

    logistic = partial(LogisticRegression, C=1 / (LAMBDA * n), tol=1e-4)
    makers = (
        {solver: partial(logistic, solver=solver) for solver in ("lbfgs", "newton-cg")}
        if loss == "logistic"
        else {"Ridge": partial(Ridge, LAMBDA * n)}
    )
    rivals = {f"scikit-learn, {name}": partial(theirs, make) for name, make in makers.items()}
    compare(f"single-task {loss}, {m} × {n} × {d}", ours, rivals, 1, objective)


def main():
    warnings.filterwarnings("ignore", "Solution may be inaccurate")  # the last column shows it
    print("| Problem (tasks × rows × features) | Ours, ms | Rival | Rival, ms | Speed-up | Target "
          "| Rival's objective over ours, less 1 |\n|---|--:|---|--:|--:|--:|--:|")  # fmt: skip
    simplex()
    convex = l2mt.table1() | {"graph": l2mt.Graph(np.ones((M, M)))}
    del convex["graphical-lasso"], convex["sparse-combination"]
    winners = {}
    for _ in range(SMALL_DRAWS):
        x, y = tasks(M, *SMALL)
        for name, penalty in convex.items():
            winners[name] = table1(name, penalty, x, y)
    x, y = tasks(M, *LARGE)
    for name, penalty in convex.items():  # this one is slow, so only the last winner runs
        table1(name, penalty, x, y, winners[name])
    for loss in ("logistic", "squared"):
        for shape in [(6, 20, 1000), (6, 100, 1000), (20, 200, 20), (4, 2000, 100)]:
            single_task(loss, *shape)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
