"""The shipped meta-learner: its symmetries, its statistics, and what was recorded of it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy import sparse
from scipy.stats import ortho_group
from sklearn.linear_model import Ridge

from mtlbook import l2mt
from mtlbook._files import sources_dir
from mtlbook.l2mt._meta._feature_free import _alone, _centred


def tasks(seed, m=4, d=6):
    rng = np.random.default_rng(seed)
    features = [rng.normal(size=(rng.integers(4, 30), d)) for _ in range(m)]
    weights = rng.normal(size=d) + rng.normal(size=(m, d))
    return features, [x @ w for x, w in zip(features, weights, strict=True)]


def covariance(features, targets):
    return l2mt.feature_free_covariance(l2mt.Problem(features, targets))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 7), st.integers(2, 40))
def test_only_the_tasks_relations_matter(seed, m, d):
    features, targets = tasks(seed, m, d)
    omega, rng = covariance(features, targets), np.random.default_rng(seed)
    assert np.linalg.eigvalsh(omega).min() > -1e-12
    assert omega.diagonal() == pytest.approx(1 / m)
    turn, signs = 37 * ortho_group.rvs(d, random_state=seed), rng.choice([-1, 1], m)
    order = rng.permutation(m)
    other = covariance(
        [sparse.csr_array(features[i] @ turn + 5) for i in order],
        [signs[i] * 3 * targets[i] + 1 for i in order],
    )
    assert other == pytest.approx((omega * np.outer(signs, signs))[np.ix_(order, order)], abs=1e-6)


def test_the_left_out_fit_is_that_of_refitting_without_each_row():
    (x, *_), (y, *_) = tasks(0)
    x, y = _centred(x, y)
    ridge = Ridge((x**2).sum(axis=1).mean())
    guesses = [
        ridge.fit(np.delete(x, k, 0), np.delete(y, k)).predict(x[[k]])[0] for k in range(len(y))
    ]
    assert _alone(x, y)[3] == pytest.approx(y @ guesses / np.linalg.norm(guesses), abs=1e-4)


def test_it_relates_like_tasks_and_leaves_a_stranger_apart():
    rng = np.random.default_rng(0)
    x, (shared, other) = rng.normal(size=(4, 40, 10)), np.eye(10)[:2]
    omega = 4 * covariance(x, [x[i] @ w > 0 for i, w in enumerate([shared] * 3 + [other])])
    assert omega[:3, :3].min() > 0.3 > abs(omega[3, :3]).max()


@pytest.mark.parametrize("flat", ["features", "targets", "one row"])
def test_a_task_with_nothing_to_learn_from_is_left_alone(flat):
    features, targets = tasks(1)
    rows = slice(1 if flat == "one row" else None)
    features[0] = features[0][rows] * (flat != "features")
    targets[0] = targets[0][rows] * (flat != "targets")
    assert covariance(features, targets)[0, 1:] == pytest.approx(0, abs=1e-9)


def test_as_recorded_it_is_never_clearly_behind_single_task_learning():
    table = pd.read_csv(sources_dir() / "data/recorded/l2mt-left-out/results.csv")
    ours = table[table.model == "l2mt-feature-free"]
    assert len(ours) == 5
    assert (ours.relative_error - 2 * ours.standard_error <= 1).all()


def test_a_rare_label_is_kept_when_a_large_task_is_thinned():
    x = np.random.default_rng(0).normal(size=(3, 2991, 4))
    y = np.isin(np.arange(2991), np.arange(1, 9))  # between two of the evenly spaced rows
    x[:, y, 0] += 3
    assert 3 * l2mt.feature_free_covariance(l2mt.Problem(x, [y] * 3)).min() > 0.5
