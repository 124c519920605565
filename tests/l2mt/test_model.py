"""The estimator: its solvers, its conventions and its errors."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge

from mtlbook import l2mt
from mtlbook._errors import log_once
from mtlbook.l2mt import MultitaskModel, Problem
from mtlbook.l2mt._solver import _ridge
from mtlbook.l2mt._solver._descent import Setting
from mtlbook.l2mt._solver._iterative import Iteration

TRACES = ["sparse", "schatten-1", "squared-schatten-1"]


def tasks(sizes=(20, 30, 25), d=5, seed=0):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=d)
    features = [rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.7) for n in sizes]
    values = [x @ shared + rng.normal(size=len(x)) for x in features]
    return features, [(v > np.median(v)).astype(int) for v in values]


def by_newton(model, features, targets):
    return clone(model).fit([sparse.csr_array(x) for x in features], targets)


@pytest.mark.parametrize(
    ("sizes", "d"), [((20, 30), 5), ((6, 9), 40), ((90, 200), 100), ([8] * 12, 3)]
)
def test_the_default_is_single_task_learning(sizes, d):
    features, targets = tasks(sizes, d)
    logistic = MultitaskModel(lambda1=0.1).fit(features, targets)
    squared = MultitaskModel(lambda1=0.1, loss="squared").fit(features, targets)
    for i, (x, y) in enumerate(zip(features, targets, strict=True)):
        judge = LogisticRegression(C=10 / len(y), solver="newton-cholesky", tol=1e-10).fit(x, y)
        np.testing.assert_allclose(logistic.coef_[i], judge.coef_[0], atol=1e-5)
        probabilities = logistic.predict_proba(features)[i]
        np.testing.assert_allclose(probabilities, judge.predict_proba(x), atol=1e-5)
        assert logistic.errors(features, targets)[i] == pytest.approx(1 - judge.score(x, y))
        expected = Ridge(0.1 * len(y)).fit(x, y).predict(x)
        np.testing.assert_allclose(squared.predict(features)[i], expected, atol=1e-9)
        assert squared.errors(features, targets)[i] == pytest.approx(np.mean((expected - y) ** 2))


@pytest.mark.parametrize(
    "limits", [{}, {"MAX_EXAMPLES": 0}, {"MAX_EXAMPLES": 0, "MAX_COEFFICIENTS": 0}]
)
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize("d", [5, 15])
def test_every_solver_and_storage_gives_one_answer(monkeypatch, limits, kind, d):
    features, targets = tasks((8, 12, 10), d)
    expected = MultitaskModel(l2mt.Schatten(2)).fit(features, targets)
    for name, limit in limits.items():
        monkeypatch.setattr(_ridge, name, limit)
    model = MultitaskModel(l2mt.Schatten(2)).fit([kind(x) for x in features], targets)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-4)
    np.testing.assert_allclose(model.intercept_, expected.intercept_, atol=1e-4)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.sampled_from(sorted(l2mt.table1())),
    st.lists(st.integers(1, 12), min_size=1, max_size=4),
    st.integers(1, 6),
    st.sampled_from([10, 0.3, 0.03]),
    st.integers(0, 99),
)
def test_the_order_of_the_tasks_does_not_matter(name, sizes, d, lambda1, seed):
    features, targets = tasks(sizes, d, seed)
    model = MultitaskModel(l2mt.table1()[name], lambda1, loss="squared")
    forward, backward = (
        model.fit(features, targets),
        clone(model).fit(features[::-1], targets[::-1]),
    )
    assert forward.objective_[-1] == pytest.approx(backward.objective_[-1], rel=1e-6, abs=1e-12)
    assert np.linalg.eigvalsh(forward.covariance_)[0] > -1e-12


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.sampled_from(["graph", "clustered", "sparse-repaired", "squared-schatten-2", *TRACES]),
    st.sampled_from([3, 0.1, 1e-4]),
    st.sampled_from([0, 2]),
    st.integers(0, 99),
)
def test_conjugate_gradients_agree_with_newton_on_any_scale(name, lambda1, decades, seed):
    features, targets = tasks((9, 30, 14), 8, seed)
    features = [(x + 3) * np.logspace(0, decades, 8) for x in features]
    model = MultitaskModel(l2mt.table1()[name], lambda1)
    newton = by_newton(model, features, targets)
    assert model.fit(features, targets).objective_[-1] == pytest.approx(newton.objective_[-1], 1e-7)
    for ours, theirs in zip(*(m.predict_proba(features) for m in (model, newton)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_conjugate_gradients_finish_an_easy_problem_and_give_up_a_hard_one():
    features, targets = tasks((90, 90), 40)
    y, hard = 2.0 * np.concatenate(targets) - 1, [x * np.logspace(0, 4, 40) for x in features]

    def solve(features):
        return Iteration(Problem(features, targets)._rows, y, 0.01, 1e-10).weights(np.eye(2))

    assert solve(hard) is None
    for x, labels, coef in zip(features, targets, solve(features).coef, strict=True):
        judge = LogisticRegression(C=100 / 90, solver="newton-cholesky", tol=1e-10).fit(x, labels)
        np.testing.assert_allclose(coef, judge.coef_[0], atol=1e-4)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.sampled_from(TRACES), st.sampled_from([0.1, 0.02]), st.integers(0, 99))
def test_one_joint_solve_finds_the_optimum_of_a_trace_penalty(name, lambda1, seed):
    features, targets = tasks((20, 30, 25, 12), 12, seed)
    penalty, setting = l2mt.table1()[name], Setting(lambda1, 0.03, 4, 12, None)
    y, rows = 2.0 * np.concatenate(targets) - 1, Problem(features, targets)._rows
    found = Iteration(rows, y, lambda1, 1e-10).together(np.eye(4) / 4, penalty._trace_form(setting))
    judge = by_newton(MultitaskModel(penalty, lambda1, 0.03, tol=1e-12), features, targets)
    value = found.value + penalty._value(found.omega, setting)
    assert value == pytest.approx(judge.objective_[-1], rel=1e-8)
    np.testing.assert_allclose(found.omega, judge.covariance_, atol=1e-3)
    np.testing.assert_allclose(found.coef, judge.coef_, atol=1e-3)
    np.testing.assert_allclose(found.bias, judge.intercept_, atol=1e-3)


@pytest.mark.parametrize("name", TRACES)
def test_what_a_trace_penalty_switches_off_is_exactly_zero(name):
    features, targets = tasks()
    features[2] = features[2] / 20
    model = MultitaskModel(l2mt.table1()[name], 0.05).fit(features, targets)
    rank = np.linalg.matrix_rank(by_newton(model, features, targets).covariance_)
    assert (
        np.linalg.matrix_rank(model.covariance_) == np.linalg.matrix_rank(model.coef_) == rank < 3
    )
    if name != "squared-schatten-1":
        assert not model.set_params(lambda1=5).fit(features, targets).coef_.any()


@pytest.mark.parametrize("name", TRACES)
def test_a_loose_fit_keeps_a_task_whose_weights_are_tiny(name):
    features, targets = tasks((40, 40, 40))
    features[2] = features[2] * 1000
    model = MultitaskModel(l2mt.table1()[name], 1e-3, tol=1e-3).fit(features, targets)
    best = by_newton(clone(model).set_params(tol=1e-9), features, targets).objective_[-1]
    assert model.objective_[-1] == pytest.approx(best, rel=3e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("max_iter", [1, 2, 1000])
@pytest.mark.parametrize("name", ["clustered", "schatten-2", "sparse-combination"])
def test_the_weights_are_the_best_for_the_covariance_wherever_a_fit_stops(name, max_iter):
    features, targets = tasks((20, 30, 25), 15)
    model = MultitaskModel(l2mt.table1()[name], max_iter=max_iter).fit(features, targets)
    judge = by_newton(MultitaskModel(l2mt.Given(model.covariance_)), features, targets)
    np.testing.assert_allclose(model.coef_, judge.coef_, atol=2e-4)


def test_a_fit_that_ends_on_a_long_step_is_still_exact():
    features, targets = tasks((20, 30, 25), 15)
    model = MultitaskModel(l2mt.SparseCombination(), 0.1, warm_start=True).fit(features, targets)
    model.set_params(lambda2=100).fit(features, targets)  # one step takes all the mixing to zero
    judge = by_newton(MultitaskModel(l2mt.Given(np.eye(3) / 1.1), 0.1), features, targets)
    np.testing.assert_allclose(model.coef_, judge.coef_, atol=1e-4)


def test_a_singular_covariance_confines_the_weights():
    features, targets = tasks()
    coef = MultitaskModel(l2mt.Given(np.ones((3, 3)))).fit(features, targets).coef_
    np.testing.assert_allclose(coef, coef[[0, 0, 0]], atol=1e-12)
    assert coef.any()
    assert not MultitaskModel(l2mt.Given(np.zeros((3, 3)))).fit(features, targets).coef_.any()
    assert l2mt.Given(np.ones((2, 2))).step([[1.0], [-1.0]]).value == np.inf


def test_the_default_graph_joins_only_tasks_that_agree():
    features, targets = tasks((80, 80, 80))
    omega = MultitaskModel(l2mt.Graph()).fit(features, [*targets[:2], 1 - targets[2]]).covariance_
    assert omega[0, 1] > 1 and omega[0, 2] == pytest.approx(0, abs=1e-12)


def test_separable_data_and_a_tiny_penalty():
    x = np.array([[-300.0], [-1], [1], [200]])
    model = MultitaskModel(lambda1=1e-9).fit([x], [["no", "no", "yes", "yes"]])
    assert model.predict([x])[0].tolist() == ["no", "no", "yes", "yes"]
    assert model.objective_[-1] < 1e-6


@pytest.mark.parametrize("name", ["graph", "clustered", "sparse-repaired", *TRACES])
def test_a_path_equals_separate_fits_even_after_the_weights_were_zero(name):
    problem, template = Problem(*tasks()), MultitaskModel(l2mt.table1()[name])
    for lambda1, model in zip([9, 0.1, 0.01], template.path(problem, [9, 0.1, 0.01]), strict=True):
        cold = clone(template).set_params(lambda1=lambda1).fit(problem)
        assert model.objective_[-1] == pytest.approx(cold.objective_[-1], rel=1e-6)
    assert not hasattr(template, "coef_") and template.lambda1 == 0.01


def test_a_warm_start_saves_steps_and_follows_new_parameters():
    problem = Problem(*tasks())
    model = MultitaskModel(l2mt.Clustered(), warm_start=True)
    cold = model.fit(problem).n_iter_
    assert model.fit(problem).n_iter_ < cold
    assert np.trace(model.set_params(penalty__a=1.0).fit(problem).covariance_) == pytest.approx(1)
    assert model.fit(*tasks((9, 9))).covariance_.shape == (2, 2)


def test_running_out_of_steps_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        MultitaskModel(l2mt.Schatten(2), max_iter=1).fit(*tasks())


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"lambda1": 0}, "lambda1 must be a positive number; got 0"),
        ({"lambda2": np.nan}, "lambda2 must be"),
        ({"loss": "hinge"}, "loss must be.*hinge"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"penalty": "schatten"}, "penalty must be"),
        ({"penalty": l2mt.Schatten(-1)}, "r must be"),
        ({"penalty": l2mt.Clustered(a=3, c=0.5)}, "m=3, a=3, b=0.1 and c=0.5"),
        ({"penalty": l2mt.Given(np.eye(2))}, r"omega must have shape \(3, 3\)"),
        ({"penalty": l2mt.Given(-np.eye(3))}, "semidefinite"),
        ({"penalty": l2mt.Graph(-np.ones((3, 3)))}, "must not be negative"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        MultitaskModel(**parameters).fit(*tasks())


@pytest.mark.parametrize(
    ("features", "targets", "message"),
    [
        (np.eye(2), [0, 1], "one matrix a task"),
        ([np.eye(2), np.eye(3)], [[0, 1], [0, 1, 1]], r"widths are \[2, 3\]"),
        ([np.eye(2)], [[0, 1, 1]], r"targets\[0\] must have shape \(2,\)"),
        ([np.eye(2)], [[0, 1], [0, 1]], "targets has 2 tasks"),
        ([np.eye(2) * np.nan], [[0, 1]], r"features\[0\] must be finite"),
        ([sparse.eye_array(2) * np.inf], [[0, 1]], r"features\[0\] must be finite"),
        ([np.eye(2)], [[0, np.nan]], r"targets\[0\] must be finite"),
        ([np.eye(2), np.empty((0, 2))], [[0, 1], []], "task 1 has none"),
        ([np.eye(2)] * 2, [[0, 1], [1, 1]], r"targets\[1\] has one class"),
        ([np.eye(3)], [[0, 1, 2]], "needs two labels"),
        ([np.eye(2)], None, "features and targets"),
        ([np.eye(2)] * 2, [[0, 1], ["0", "1"]], "text in some tasks and numbers in others"),
        ([np.eye(3)], [["a", "b", None]], r"targets\[0\] has a missing value"),
        ([np.eye(3)], [pd.Series(["a", "b", np.nan])], r"targets\[0\] has a missing value"),
        ([np.eye(3)], [np.ma.masked_equal([0, 1, -9], -9)], r"targets\[0\] has a missing value"),
        ([np.ma.masked_equal(np.eye(2), 0)], [[0, 1]], "some are masked"),
    ],
)
def test_bad_data_are_named(features, targets, message):
    with pytest.raises(ValueError, match=message):
        MultitaskModel().fit(features, targets)


def test_named_columns_keep_one_order():
    table, y = pd.DataFrame({"a": [0.0, 1, 2, 3], "b": [1.0, 0, 1, 0]}), [0, 0, 1, 1]
    model, swapped = MultitaskModel().fit([table], [y]), table[["b", "a"]]
    assert model.errors([table.values], [y]) == model.errors([table.add_suffix("!")], [y]) == 0
    for wrong in (
        lambda: model.predict([swapped]),
        lambda: model.errors([swapped], [y]),
        lambda: Problem([table, swapped], [y, y]),
    ):
        with pytest.raises(ValueError, match="another order than 'a', 'b'"):
            wrong()


@pytest.mark.parametrize("size", [1, 1e4, 1e5, 1e7])
def test_a_huge_column_gives_ridge_s_fit_or_a_warning(size, recwarn):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 30)) * np.append(size, np.ones(29))
    y = x[:, 1] + rng.normal(size=20)
    ours = MultitaskModel(loss="squared").fit([x], [y]).predict([x])[0]
    gap = abs(ours - Ridge(0.01 * 20, solver="svd").fit(x, y).predict(x)).max()
    assert (gap > 1e-3) == any("rounding has spoilt" in str(w.message) for w in recwarn)
    assert (gap > 1e-3) == (size > 1e5)


def test_predicting_checks_its_input():
    features, targets = tasks()
    with pytest.raises(NotFittedError):
        MultitaskModel().predict(features)
    model = MultitaskModel().fit(features, targets)
    assert model.predict([x[:0] for x in features])[0].shape == (0,)
    with pytest.raises(ValueError, match=r"\(2, 5\), not \(3, 5\)"):
        model.predict(features[:2])
    with pytest.raises(ValueError, match=r"targets holds \{-1\}"):
        model.errors(features, [2 * y - 1 for y in targets])


def test_importing_the_models_loads_neither_torch_nor_cvxpy():
    code = "import sys, mtlbook.l2mt; assert not {'torch', 'cvxpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", TRACES)
@pytest.mark.parametrize("scale", [1, 1e3, 1e6])
def test_a_task_with_constant_features_gets_no_weights(name, scale):
    features, targets = tasks()
    features = [features[0] * scale, features[1] * scale, np.zeros_like(features[2])]
    model = MultitaskModel(l2mt.table1()[name], tol=1e-6).fit(features, targets)
    best = by_newton(clone(model).set_params(tol=1e-9), features, targets).objective_[-1]
    assert model.objective_[-1] == pytest.approx(best, rel=1e-5)
    assert np.abs(model.coef_[2]).max() <= 1e-3 * np.abs(model.coef_).max()


def test_a_warm_start_from_a_full_covariance_reaches_the_diagonal_one():
    model = MultitaskModel(l2mt.SparseCovariance(0.2), warm_start=True).fit(*tasks())
    assert model.covariance_[0, 1]
    model.set_params(penalty__theta=1.0).fit(*tasks())
    np.testing.assert_allclose(model.covariance_, by_newton(model, *tasks()).covariance_, atol=1e-3)


def test_a_step_that_never_helps_is_not_shrunk_to_nothing():
    class Stuck(l2mt.Schatten):
        def _prox(self, point, length, origin, setting):
            return origin + 1e3 * np.eye(len(origin))  # never better, and never nearer

    features, targets = tasks()
    found = MultitaskModel(Stuck(2), lambda1=0.1, loss="squared").fit(features, targets)
    assert np.isfinite(found.coef_).all()


def test_many_badly_scaled_tasks_get_ridge_s_fit():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(130, 12, 5)) * 10 ** rng.uniform(-1, 7, (130, 1, 5))
    targets = rng.normal(size=(130, 12))
    model = MultitaskModel(loss="squared").fit(features, targets)
    for x, y, ours in zip(features, targets, model.predict(features), strict=True):
        np.testing.assert_allclose(ours, Ridge(0.12, solver="svd").fit(x, y).predict(x), atol=1e-5)


def test_a_covariance_that_cannot_be_tried_gives_a_warning_and_the_fit_so_far(monkeypatch):
    def only_unrelated(rows, omega, tol):
        return _ridge.ByExample(rows, omega if omega[0, 1] == 0 else -1e9 * omega)

    monkeypatch.setattr("mtlbook.l2mt._solver._weight_step.solver", only_unrelated)
    with pytest.warns(ConvergenceWarning, match=r"lambda1 \(0.1\)"):
        model = MultitaskModel(l2mt.Schatten(), 0.1, loss="squared").fit(*tasks())
    assert np.isfinite(model.coef_).all()


def test_biases_that_rounding_has_moved_give_a_warning(monkeypatch):
    def rounding(self, *given, solve=_ridge.ByExample.solve):
        found = solve(self, *given)
        return found._replace(bias=found.bias + 0.01)

    monkeypatch.setattr(_ridge.ByExample, "solve", rounding)
    with pytest.warns(ConvergenceWarning, match="rounding has spoilt"):
        MultitaskModel(loss="squared").fit(*tasks((4, 4)))


def test_another_letter_case_does_not_hide_another_order():
    (x, *_), (y, *_) = tasks(d=3)
    model = MultitaskModel().fit([pd.DataFrame(x, columns=[*"abc"])], [y])
    with pytest.raises(ValueError, match="another order"):
        model.predict([pd.DataFrame(x, columns=[*"Acb"])])
    assert len(model.predict([pd.DataFrame(x, columns=[*"abb"])])[0]) == len(y)


@pytest.mark.filterwarnings("error")
def test_the_targets_own_rounding_is_no_spoilt_fit():
    x, y = (np.random.default_rng(0).normal(size=shape) for shape in ((3, 10, 40), (3, 10)))
    for targets, level in ((np.where(y > 0, 0.3, 0.1 + 0.2), 0.3), (y + 1e12, 1e12)):
        assert MultitaskModel(loss="squared").fit(x, targets).intercept_ == pytest.approx(level)


def test_a_column_of_another_name_gets_a_caution(caplog):
    (x, *_), (y, *_) = tasks(d=3)
    first, other = (pd.DataFrame(x, columns=[*names]) for names in ("abc", "zab"))
    model = MultitaskModel().fit([first], [y])
    model.predict([first]), model.predict([x]), model.predict([pd.DataFrame(x)])
    assert not caplog.records
    model.predict([other]), model.predict([other])
    Problem([first, other.rename(columns={"z": "y"})], [y] * 2)
    assert [message.split("'")[1] for message in caplog.messages] == ["z", "y"]


def test_common_slips_are_named():
    features, targets = tasks()
    with pytest.raises(ValueError, match="dict's values"):
        MultitaskModel().fit(dict(zip("abcdef", features, strict=False)), targets)
    with pytest.raises(ValueError, match="For regression, pass loss='squared'"):
        MultitaskModel().fit(features, [x[:, 0] for x in features])
    for choose in (l2mt.feature_free_covariance, l2mt.class_mean_covariance):
        with pytest.raises(ValueError, match=r"must be Problem.features, targets.; got list"):
            choose([*features])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", sorted(l2mt.table1().keys() - {"sparse-combination"}))
def test_a_penalty_that_depends_on_the_targets_units_says_so(name, caplog):
    rng = np.random.default_rng(0)
    x = [rng.normal(size=(12, 8)) for _ in range(3)]
    y = [each[:, 0] + rng.normal(size=12) for each in x]
    model = l2mt.MultitaskModel(l2mt.table1()[name], 1, loss="squared", tol=1e-6, max_iter=100)
    log_once.cache_clear()
    small = model.fit(x, [each + 1000 * k for k, each in enumerate(y)]).coef_
    assert not caplog.text
    large = model.fit(x, [1e4 * each for each in y]).coef_ / 1e4
    assert ("targets are large" in caplog.text) != np.allclose(small, large, atol=0.02)
    small = model.set_params(lambda1=0.1).fit(x, y).coef_
    tiny = model.fit(x, [1e-3 * each for each in y]).coef_ / 1e-3
    assert ("targets are small" in caplog.text) != np.allclose(small, tiny, atol=0.02)
