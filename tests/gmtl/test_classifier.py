import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from mtlbook import gmtl

PRIOR = np.array([[0.73, 0.04], [0.03, 0.2]])
MODEL = gmtl.GaussianExample(PRIOR, separation=1)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([gmtl.AdjustedClassifier()])
def test_scikit_learn_s_own_checks(estimator, check):
    check(estimator)


def test_one_task_is_logit_adjustment():
    x, labels = MODEL.sample(500)
    y = np.array(["no", "yes"])[labels[:, 0]]
    plain = LogisticRegression().fit(x, y).predict_proba(x) / (np.bincount(labels[:, 0]) + 1)
    found = gmtl.AdjustedClassifier(alpha=1).fit(x, y).predict_proba(x)
    np.testing.assert_allclose(found, plain / plain.sum(axis=1, keepdims=True))


def test_boosted_trees_in_a_pipeline_lift_the_worst_group():
    (x, labels), (new, truth) = MODEL.sample(4000), MODEL.sample(4000, np.full((2, 2), 0.25), 1)
    y = pd.DataFrame({"bird": np.array(["land", "water"])[labels[:, 0]], "place": labels[:, 1]})
    trees = HistGradientBoostingClassifier(max_iter=30, max_depth=2)
    worst = []
    for settings in ({"alpha": 0}, {"goal": "worst-group"}):
        model = clone(make_pipeline(StandardScaler(), gmtl.AdjustedClassifier(trees, **settings)))
        right = (model.fit(x, y).predict(new)[:, 0] == "water") == truth[:, 0]
        worst.append(min(right[(truth == cell).all(axis=1)].mean() for cell in np.ndindex(2, 2)))
    assert worst[1] > worst[0] + 0.2


@pytest.mark.parametrize("names", [[2, 1], ["no", "yes"], [-1, 1]])
def test_class_weights_follow_the_labels_however_they_are_spelt(names):
    inputs, labels = gmtl.GaussianExample([[0.7, 0.1], [0.1, 0.1]], separation=1).sample(600)

    def fitted(names):
        model = LogisticRegression(class_weight=dict(zip(names, (1, 5), strict=True)), tol=1e-9)
        adjusted = gmtl.AdjustedClassifier(model, goal="balanced", cv=KFold(3))
        return adjusted.fit(inputs, np.array(names)[labels[:, 0]]).predict(inputs) == names[1]

    np.testing.assert_array_equal(fitted(names), fitted([0, 1]))


def test_score_finds_the_main_task_by_name():
    inputs, labels = gmtl.GaussianExample([[0.4, 0.1], [0.2, 0.3]]).sample(200)
    frame = pd.DataFrame(labels, columns=["a", "b"])
    model = gmtl.AdjustedClassifier().fit(inputs, frame)
    assert model.score(inputs, frame[["b", "a"]]) == model.score(inputs, labels)


def test_scikit_learn_s_default_folds_are_stratified():
    inputs, labels = MODEL.sample(300)
    order = labels[:, 0].argsort()
    default, stratified = (
        gmtl.AdjustedClassifier(cv=cv).fit(inputs[order], labels[order, 0]).adjuster_.accuracies_
        for cv in (None, StratifiedKFold())
    )
    np.testing.assert_array_equal(default, stratified)


def test_the_adjuster_knows_the_outputs_that_it_is_given():
    """A tree's leaves differ from fold to fold, so the final tree's would look like a change."""
    tree = DecisionTreeClassifier(max_depth=4, random_state=0)
    model = gmtl.AdjustedClassifier(tree).fit(*MODEL.sample(3000, PRIOR, 0))

    def shifts(mix, outputs=model.outputs):
        batches = (MODEL.sample(2000, mix, seed)[0] for seed in range(1, 9))
        return [model.adjuster_.diagnose(outputs(x)).shift for x in batches]

    assert "other" not in shifts(PRIOR) + shifts(PRIOR[::-1, ::-1])
    assert shifts(PRIOR[::-1, ::-1]) == ["labels"] * 8
    assert "other" in shifts(PRIOR, model._final_outputs)


def test_outputs_repeat_and_take_a_kernel_as_the_features_that_it_came_from():
    (x, labels), new = MODEL.sample(300, PRIOR, 0), MODEL.sample(50, PRIOR, 1)[0]
    plain = gmtl.AdjustedClassifier(KNeighborsClassifier(), cv=20).fit(x, labels)
    kernel = gmtl.AdjustedClassifier(KNeighborsClassifier(metric="precomputed"), cv=20)
    kernel.fit(pairwise_distances(x), labels)
    np.testing.assert_array_equal(plain.outputs(new), kernel.outputs(pairwise_distances(new, x)))
    np.testing.assert_array_equal(
        plain.outputs(new), kernel.outputs(pairwise_distances(new, x).tolist())
    )
    assert [*map(len, plain._fold_models)] == [10, 10]


def test_a_label_that_a_frozen_estimator_lacks_is_not_taken_for_another():
    x, labels = MODEL.sample(300)
    frozen = FrozenEstimator(LogisticRegression().fit(x, np.array(["cat", "dog"])[labels[:, 0]]))
    y = np.array(["cat", "cow", "dog"])[labels.sum(axis=1)]
    for estimator in (frozen, make_pipeline("passthrough", frozen)):
        with pytest.raises(ValueError, match="lacks these classes of y: 'cow'"):
            gmtl.AdjustedClassifier(estimator).fit(x, y)


@pytest.mark.parametrize("n_rare", [0, 1])
def test_a_frozen_estimator_keeps_a_class_that_a_fold_lacks(n_rare):
    x, labels = MODEL.sample(300)
    y = labels.sum(axis=1)
    frozen = FrozenEstimator(LogisticRegression().fit(x, y))
    rows = np.r_[np.flatnonzero(y < 2), np.flatnonzero(y == 2)[:n_rare]]
    model = gmtl.AdjustedClassifier(frozen).fit(x[rows], y[rows])
    np.testing.assert_allclose(model.outputs(x)[0], frozen.predict_proba(x))


def test_a_new_fit_forgets_the_old_feature_names():
    x, labels = MODEL.sample(300)
    model = gmtl.AdjustedClassifier().fit(pd.DataFrame(x, columns=["a", "b"]), labels)
    assert not hasattr(model.fit(x, labels), "feature_names_in_")


@pytest.mark.skipif(sklearn.__version__.startswith("1.8."), reason="it scores text against numbers")
def test_score_refuses_labels_of_another_type_or_length():
    x, labels = MODEL.sample(300)
    model = gmtl.AdjustedClassifier().fit(x, labels)
    for wrong, message in (labels.astype(str), "Mix of label"), (labels[:1], "inconsistent"):
        with pytest.raises(ValueError, match=message):
            model.score(x, wrong)


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.DataFrame, sparse.csr_array])
def test_upsampled_rows_are_named_unless_their_groups_are_given(caplog, form):
    x, y = MODEL.sample(400)
    rows = np.r_[np.arange(400), np.flatnonzero(y[:, 0])]
    model = gmtl.AdjustedClassifier(goal="balanced")
    model.fit(form(x), y).fit(form(x.round()), y).fit(form(x[rows]), y[rows], groups=rows)
    assert "repeat" not in caplog.text
    model.fit(form(x[rows]), y[rows])
    assert f"{y[:, 0].sum()} rows repeat" in caplog.text


def test_labels_that_are_intervals_are_refused_by_column():
    x, y = MODEL.sample(100)
    with pytest.raises(ValueError, match="column 1 of y: Interval"):
        gmtl.AdjustedClassifier().fit(x, pd.DataFrame({"a": y[:, 0], "b": pd.qcut(x[:, 0], 2)}))


def test_another_library_s_table_of_mixed_labels_is_read_as_pandas_is():
    x, y = MODEL.sample(100)
    labels = {"a": y[:, 0], "b": np.array(["no", "yes"])[y[:, 1]]}
    ours, theirs = (gmtl.AdjustedClassifier().fit(x, f(labels)) for f in (pd.DataFrame, pa.table))
    assert (ours.predict(x) == theirs.predict(x)).all()
