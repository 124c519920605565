"""Every convex problem and convex step of Table 1, against CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import entr, expit

from mtlbook import l2mt
from mtlbook.l2mt._solver._descent import Setting

M, D, LAMBDA1, LAMBDA2 = 3, 4, 0.08, 0.05
SIMILARITY = np.array([[0, 1, 0], [2, 0, 0.5], [0, 0, 0]])
SINGULAR = np.array([[1.0, 0], [-1, 0], [0.5, 1]])


def power_trace(omega, r):
    # CVXPY 1.5 to 1.7.1 get sum_squares of a symmetric variable wrong here.
    return cp.trace(omega) if r == 1 else cp.square(cp.norm(omega, "fro"))


def penalties(penalty, coef, lambda1=LAMBDA1, lambda2=LAMBDA2):
    """The last two terms of (1) and their constraints, written from the table alone."""
    m = coef.shape[0]
    omega, g, constraints = cp.Variable((m, m), symmetric=True), 0, []
    match penalty:
        case l2mt.Given():
            free = cp.Variable((2, coef.shape[1]))
            return lambda1 / 2 * cp.sum_squares(free), [coef == SINGULAR @ free]
        case l2mt.Graph():
            pairs = sum(s * cp.sum_squares(coef[i] - coef[j]) for (i, j), s in EDGES)
            return lambda1 / 4 * pairs + lambda1 / 2 * penalty.ridge * cp.sum_squares(coef), []
        case l2mt.Clustered(a=a, b=b, c=c):
            constraints = [cp.trace(omega) == a, omega >> b * np.eye(m), omega << c * np.eye(m)]
        case l2mt.SparseCovariance(theta=theta):
            g = cp.sum(cp.multiply(np.where(np.eye(m), 1, theta), cp.abs(omega)))
        case l2mt.Schatten(r=r):
            g = power_trace(omega, r)
        case l2mt.SquaredSchatten(r=r):
            constraints = [power_trace(omega, r) <= 1]
    return lambda1 / 2 * cp.matrix_frac(coef, omega) + lambda2 * g, constraints


EDGES = list(np.ndenumerate(SIMILARITY))
LEARNT = [
    l2mt.Clustered(3, 0.2, 2),
    l2mt.SparseCovariance(1),
    l2mt.SparseCovariance(0.3),
    l2mt.Schatten(1),
    l2mt.Schatten(2),
    l2mt.SquaredSchatten(1),
    l2mt.SquaredSchatten(2),
]
CONVEX = [l2mt.Given(SINGULAR @ SINGULAR.T), l2mt.Graph(SIMILARITY), *LEARNT]


def tasks(sizes, d, loss, seed=0):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=d)
    features = [rng.normal(size=(n, d)) + 0.5 for n in sizes]
    values = [x @ (shared + 0.4 * rng.normal(size=d)) + rng.normal(size=len(x)) for x in features]
    if loss == "logistic":
        values = [np.where(v > np.median(v), 1, -1) for v in values]
    return l2mt.Problem(features, values)


def data_term(problem, coef, bias, loss):
    total = 0
    for i, (x, y) in enumerate(zip(problem.features, problem.targets, strict=True)):
        f = x @ coef[i] + bias[i]
        losses = cp.logistic(-cp.multiply(y, f)) if loss == "logistic" else (f - y) ** 2 / 2
        total += cp.sum(losses) / len(y)
    return total


def minimum(cost, constraints=()):
    return cp.Problem(cp.Minimize(cost), constraints).solve("CLARABEL")


@pytest.mark.parametrize("sizes", [(3, 4, 4), (9, 20, 14)], ids=["by-example", "by-feature"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("penalty", CONVEX, ids=lambda p: str(p)[:30])
def test_a_convex_fit_matches_cvxpy(penalty, loss, sizes):
    problem, coef = tasks(sizes, D, loss), cp.Variable((M, D))
    cost, constraints = penalties(penalty, coef)
    best = minimum(data_term(problem, coef, cp.Variable(M), loss) + cost, constraints)
    model = l2mt.MultitaskModel(penalty, LAMBDA1, LAMBDA2, loss=loss).fit(problem)
    assert model.objective_[-1] == pytest.approx(best, rel=1e-6)
    # The reported value is that of the reported weights.
    quadratic = np.trace(model.coef_.T @ np.linalg.pinv(model.covariance_, 1e-12) @ model.coef_)
    value = data_term(problem, cp.Constant(model.coef_), model.intercept_, loss).value
    setting = Setting(LAMBDA1, LAMBDA2, M, D, None)
    value += LAMBDA1 / 2 * quadratic + penalty._value(model.covariance_, setting)
    assert value == pytest.approx(best, rel=1e-6)


def weights(rank, seed=1):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(4, rank)) + 0.7) @ rng.normal(size=(rank, 6))


@pytest.mark.parametrize("rank", [1, 2, 4])
@pytest.mark.parametrize("penalty", [*LEARNT, l2mt.Clustered(4, 0.1, 1.5)], ids=str)
def test_a_convex_step_matches_cvxpy(penalty, rank):
    left, sigma, _ = np.linalg.svd(weights(rank))  # the same W'W, in a form that suits CVXPY
    best = minimum(*penalties(penalty, left[:, :rank] * sigma[:rank], 1.0, 0.7))
    assert penalty.step(weights(rank), 1.0, 0.7).value == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("rank", [1, 2, 4])
def test_the_steps_of_the_non_convex_rows_match_cvxpy(rank):
    coef, theta, a = weights(rank), cp.Variable((4, 4), symmetric=True), cp.Variable((4, 4))
    lasso = (cp.trace(coef @ coef.T @ theta) - 6 * cp.log_det(theta)) / 2 + cp.sum(cp.abs(theta))
    assert l2mt.GraphicalLasso().step(coef).value == pytest.approx(minimum(lasso), rel=1e-6)
    mix = (cp.sum_squares(coef.T - coef.T @ a) + 0.1 * np.sum(coef**2)) / 2 + cp.sum(cp.abs(a))
    best = minimum(mix, [cp.diag(a) == 0])
    assert l2mt.SparseCombination(0.1).step(coef).value == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("r", [1.5, 3])
def test_other_powers_match_a_search_over_the_weights(r, squared):
    problem, p = tasks((9, 20, 14), D, "squared"), 2 * r / (r + 1)
    lambda_r = (1 + 1 / r) * (LAMBDA1**r * LAMBDA2 * r / 2**r) ** (1 / (r + 1))

    def objective(flat):
        coef = flat.reshape(M, D)
        pairs = zip(problem.features, problem.targets, coef, strict=True)
        total = np.sum(np.linalg.svd(coef, compute_uv=False) ** p)
        penalty = LAMBDA1 / 2 * total ** (2 / p) if squared else lambda_r * total
        return sum(np.var(x @ w - y) for x, y, w in pairs) / 2 + penalty

    penalty = l2mt.SquaredSchatten(r) if squared else l2mt.Schatten(r)
    model = l2mt.MultitaskModel(penalty, LAMBDA1, LAMBDA2, loss="squared").fit(problem)
    assert model.objective_[-1] == pytest.approx(minimize(objective, np.ones(M * D)).fun, rel=1e-6)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize(
    "penalty",
    [
        l2mt.GraphicalLasso(),
        l2mt.SparseCombination(),
        l2mt.Schatten(0.5),
        l2mt.SquaredSchatten(0.5),
    ],
    ids=str,
)
def test_a_non_convex_fit_descends_to_where_neither_step_helps(penalty, loss):
    problem = tasks((19, 30, 24), D, loss)
    model = l2mt.MultitaskModel(penalty, LAMBDA1, 0.005, loss=loss).fit(problem)
    assert model.n_iter_ > 2 and (np.diff(model.objective_) < 0).all()
    fitted = data_term(problem, cp.Constant(model.coef_), model.intercept_, loss).value
    after = fitted + penalty.step(model.coef_, LAMBDA1, 0.005).value
    assert model.objective_[-1] == pytest.approx(after, rel=1e-6)
    again = l2mt.MultitaskModel(l2mt.Given(model.covariance_), LAMBDA1, loss=loss).fit(problem)
    np.testing.assert_allclose(again.coef_, model.coef_, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_tasks_of_very_unequal_scale(scale):
    problem, coef = tasks((9, 20, 14), D, "squared"), cp.Variable((M, D))
    problem = l2mt.Problem(problem.features, [problem.targets[0] * scale, *problem.targets[1:]])
    trace_norm = np.sqrt(2 * LAMBDA1 * LAMBDA2) * cp.normNuc(coef)
    best = minimum(data_term(problem, coef, cp.Variable(M), "squared") + trace_norm)
    model = l2mt.MultitaskModel(l2mt.Schatten(), LAMBDA1, LAMBDA2, loss="squared").fit(problem)
    assert model.objective_[-1] == pytest.approx(best, rel=1e-6)


def test_a_wide_trace_norm_fit_is_certified_by_its_dual():
    """At this size CVXPY is slow, but any feasible dual point bounds the minimum from below."""
    problem = tasks([20] * 6, 1000, "logistic")
    model = l2mt.MultitaskModel(l2mt.Schatten(), LAMBDA1, LAMBDA2, tol=1e-14).fit(problem)
    x, y = np.array(problem.features), np.array(problem.targets)
    p = expit(-y * model.decision_function(problem))
    p /= np.linalg.norm(np.einsum("in,ind->id", y * p / 20, x), 2) / np.sqrt(2 * LAMBDA1 * LAMBDA2)
    assert model.objective_[-1] == pytest.approx(np.sum(entr(p) + entr(1 - p)) / 20, rel=1e-6)
