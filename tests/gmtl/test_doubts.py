"""Outputs, labels and forecasts that would be wrong in silence."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from mtlbook import gmtl
from mtlbook._errors import log_once
from mtlbook.gmtl._track_record import GroupRecord

PRIOR = np.array([[0.6, 0.15], [0.1, 0.15]])
MODEL = gmtl.GaussianExample(PRIOR, separation=1)
X, LABELS = MODEL.sample(3000)
HEADS = MODEL.log_probs(X)
CROSSED = [[0.3, 0.1], [0.5, 0.1]]
CHANCES = [np.exp(head) for head in HEADS]


def fitted(outputs=HEADS, labels=LABELS, kind="logits", prior=PRIOR):
    return gmtl.Adjuster(kind=kind).fit(outputs, labels, prior)


def copies(adjuster, folder):
    adjuster.save(folder / "a.json")
    return adjuster, gmtl.Adjuster.load(folder / "a.json"), pickle.loads(pickle.dumps(adjuster))


@pytest.mark.parametrize(("kind", "outputs"), [("logits", HEADS), ("probabilities", CHANCES)])
def test_one_row_does_not_pass_for_two_examples(tmp_path, kind, outputs):
    for adjuster in copies(fitted(outputs, kind=kind), tmp_path):
        with pytest.raises(ValueError, match="one example"):
            adjuster.predict([head[0] for head in outputs])
    lone = [head[:, 1] for head in CHANCES]
    for form in (lone, [head[:, None] for head in lone]):
        adjuster = fitted(form, kind="probabilities")
        assert (adjuster.predict([head[:2] for head in lone]) == adjuster.predict(lone)[:2]).all()


def test_the_rule_refuses_one_row_too():
    with pytest.raises(ValueError, match="one example"):
        gmtl.predict([head[0] for head in HEADS], PRIOR, 0)
    assert gmtl.predict([np.array([3.0, -1])] * 2, PRIOR, 0).tolist() == [[1, 1], [0, 0]]


@pytest.mark.parametrize(
    "call",
    [
        lambda: gmtl.predict(CHANCES, PRIOR, 1),
        lambda: gmtl.predict([head[:, 1] for head in CHANCES], PRIOR, 1),
        lambda: gmtl.predict_joint(np.exp(MODEL.log_joint(X)), PRIOR, 1),
        lambda: gmtl.estimate_prior(np.exp(MODEL.log_joint(X)), PRIOR),
        lambda: gmtl.reweight(np.exp(MODEL.log_joint(X)), PRIOR, PRIOR),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_functions_notice_probabilities_once(call, caplog):
    log_once.cache_clear()
    call(), call()
    assert caplog.text.count("Take their log") == 1


def test_named_series_must_keep_their_order():
    named = [pd.Series(head[:, 1], name=name) for name, head in zip("ab", CHANCES, strict=True)]
    with pytest.raises(ValueError, match="their order was"):
        fitted(named, kind="probabilities").predict(named[::-1])


def test_labels_in_another_order_are_noticed(caplog):
    fitted()
    assert not caplog.messages
    fitted(labels=LABELS[::-1])
    assert "say nothing" in caplog.text


def test_a_budget_is_seldom_overspent_in_silence(caplog):
    model = gmtl.GaussianExample([[0.85, 0.05], [0.05, 0.05]], separation=1)
    overspent, silent = 0, 0
    for seed in range(100):
        caplog.clear()
        x, labels = model.sample(60, seed=seed)
        alphas = [0, fitted(model.log_probs(x), labels, prior=model.prior).alpha_]
        answers = gmtl.predict(model.log_probs(model.points), model.prior, alphas)
        plain, hedged = model.accuracy(answers, model.prior)
        overspent += plain - hedged > 0.05
        silent += plain - hedged > 0.05 and "only roughly" not in caplog.text
    assert overspent >= 10
    assert silent <= 3


@pytest.mark.parametrize(
    ("kept", "labels", "cause"),
    [
        (LABELS[:, 0] == 1, LABELS, "no label is of the class 0."),
        (LABELS.any(axis=1), LABELS, "no row has the labels [0, 0]."),
        (
            (LABELS[:, 0] == 1) | (np.arange(3000) < 600),
            LABELS | [0, -1],
            "do not follow the prior",
        ),
    ],
)
def test_rows_picked_by_their_labels_put_the_budget_in_doubt_and_not_the_model(
    caplog, kept, labels, cause
):
    adjuster = fitted([head[kept] for head in HEADS], labels[kept])
    assert cause in caplog.text and "calibrating" not in caplog.text
    assert adjuster._record == type(adjuster._record)()


def test_a_calibration_of_many_classes_is_not_judged_on_its_own_few_rows(caplog):
    rng = np.random.default_rng(6)
    labels = rng.integers(200, size=800)
    exact = 3 * (rng.normal(size=(800, 200)) + 3 * np.eye(200)[labels])
    fitted([exact], labels, prior=np.full(200, 1 / 200))
    assert "calibrating" not in caplog.text


def test_a_model_that_needs_calibrating_is_named_and_again_when_adapting_is_refused(caplog):
    tilted = [HEADS[0] + [0, 3], HEADS[1]]
    adjuster = fitted(tilted)
    assert "calibrating gains" in caplog.text
    with pytest.warns(UserWarning, match="Not adapted.*Yet calibrating gains"):
        adjuster.adapt([head / 5 for head in tilted])


def votes(rng, rows):
    """A good head and a useless one, both always sure, which one temperature cannot suit."""
    labels = rng.integers(2, size=(rows, 2))
    said = labels ^ (rng.random((rows, 2)) < [0.1, 0.5])
    return [np.eye(2)[column] for column in said.T], labels


def test_a_forecast_agrees_with_the_validation_labels(tmp_path, monkeypatch):
    monkeypatch.setattr("mtlbook.gmtl._calibration.WORTH_IT", np.inf)  # so that calibration fails
    rng = np.random.default_rng(0)
    adjuster = fitted(*votes(rng, 3000), "probabilities", np.full((2, 2), 0.25))
    batch, _ = votes(rng, 3000)
    for each in copies(adjuster, tmp_path):
        found = each.diagnose(batch)
        assert found.accuracy == pytest.approx(0.9, abs=0.02)
        assert found.intervals["plain"][0] < 0.9 < found.intervals["plain"][1]
    older = json.loads((tmp_path / "a.json").read_text())
    del older["record"], older["flat"]
    (tmp_path / "a.json").write_text(json.dumps(older))
    assert gmtl.Adjuster.load(tmp_path / "a.json").diagnose(batch).accuracy < 0.8


def test_a_forecast_that_a_drift_would_spoil_says_by_how_much(caplog):
    rng = np.random.default_rng(0)

    def drawn(centre):
        logits = rng.normal(centre, 0.8, 3000)
        return [logits], 1 * (rng.random(3000) < 1 / (1 + np.exp(-logits)))

    outputs, labels = drawn(-0.8)
    adjuster = fitted(outputs, labels, prior=np.bincount(labels) / 3000)
    batch, truth = drawn(-0.98)
    found, right = adjuster.diagnose(batch), adjuster.adapt(batch)[:, 0] == truth
    assert found.shift == "labels"
    assert found.adapted_accuracy - found.overstated == pytest.approx(right.mean(), abs=0.03)
    assert "points too high" in str(found) and "points too high" in caplog.text


def test_a_classifier_keeps_a_group_in_one_fold():
    copied, y, groups = (
        X[:300].repeat(3, axis=0),
        LABELS[:300].repeat(3, axis=0),
        np.arange(900) // 3,
    )

    def held_out_accuracy(cv, **given):
        model = gmtl.AdjustedClassifier(KNeighborsClassifier(1), cv=cv).fit(copied, y, **given)
        return model.adjuster_.accuracies_[0]

    assert held_out_accuracy(3) > 0.95
    assert held_out_accuracy(np.int64(3), groups=groups) < 0.85
    assert held_out_accuracy(GroupKFold(3), groups=groups) < 0.85
    assert held_out_accuracy(KFold(3).split(copied)) == held_out_accuracy(KFold(3))


def test_a_smoothed_prior_of_many_tasks_is_not_held_against_its_own_labels(caplog):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(500, 8))
    gmtl.AdjustedClassifier().fit(features, features + rng.normal(size=(500, 8)) > 1.5)
    assert "do not follow" not in caplog.text


def test_a_given_alpha_has_no_budget_to_doubt(caplog):
    gmtl.AdjustedClassifier(alpha=0).fit(X[:30], LABELS[:30])
    assert "budget" not in caplog.text
    gmtl.AdjustedClassifier().fit(X[:30], LABELS[:30])
    assert "budget" in caplog.text


def test_a_rare_class_in_two_groups_is_in_every_training_fold():
    groups = np.arange(200) // 10
    for second in range(1, 20):
        y = np.isin(groups, [0, second])
        assert gmtl.AdjustedClassifier().fit(X[:200], y, groups).classes_.tolist() == [False, True]


def test_a_classifier_scores_labels_in_any_usual_form():
    y = pd.DataFrame({"a": LABELS[:, 0] == 1, "b": np.array(["no", "yes"])[LABELS[:, 1]]})
    model = gmtl.AdjustedClassifier(main=1).fit(X, y)
    expected = (model.predict(X)[:, 1] == y["b"]).mean()
    for form in (y, y.assign(c=0)[["c", "b", "a"]], y.to_numpy(), y["b"]):
        assert model.score(X, form) == expected
    with pytest.raises(ValueError, match="3 columns"):
        model.score(X, y.assign(c=0).to_numpy())
    for other in (y["a"], y[["a"]]):
        with pytest.raises(ValueError, match="lacks the main task, 'b'"):
            model.score(X, other)


@pytest.mark.parametrize("form", [list, lambda y: pd.Series(y, dtype="string")])
def test_a_missing_label_is_no_class(form):
    with pytest.raises(ValueError, match="missing label"):
        gmtl.AdjustedClassifier().fit(X[:30], form(["a", "b", np.nan] * 10))


def test_predict_says_for_each_shifted_batch_that_the_budget_does_not_hold(caplog):
    adjuster = fitted()
    shifted = MODEL.log_probs(MODEL.sample(3000, shift=CROSSED, seed=1)[0])
    unshifted = MODEL.log_probs(MODEL.sample(3000, seed=2)[0])
    changed = adjuster.predict(unshifted) != gmtl.predict(unshifted, PRIOR, 0)
    assert changed[:, 0].mean() > 0.05
    adjuster.predict([head[:199] for head in shifted])
    timid = fitted()
    timid.alpha_ = 0.05
    timid.predict(shifted)
    assert "only with no shift" not in caplog.text
    for _ in range(2):
        answers = adjuster.predict(shifted)
    assert caplog.text.count("only with no shift") == 2
    assert (answers == gmtl.predict(shifted, PRIOR, adjuster.alpha_)).all()


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
@pytest.mark.parametrize("size", [1, 7, 199])
def test_a_stream_of_small_batches_is_told_that_it_goes_unchecked(caplog, method, size):
    shifted = MODEL.sample(400, shift=CROSSED, seed=1)[0]
    timid, classifier = fitted(), gmtl.AdjustedClassifier
    timid.alpha_ = 0.05
    for model, read, is_told in [
        (timid, MODEL.log_probs, False),
        (classifier(alpha=1).fit(X, LABELS), np.asarray, False),
        (fitted(), MODEL.log_probs, True),
        (classifier().fit(X, LABELS), np.asarray, True),
    ]:
        caplog.clear()
        for start in range(0, 200, size):
            assert not caplog.text
            getattr(model, method)(read(shifted[start : start + size]))
        assert caplog.text.count("too small to check") == is_told


def test_a_small_batch_leaves_the_pickle_as_it_was():
    before = pickle.dumps(adjuster := fitted())
    adjuster.predict([head[:5] for head in HEADS])
    assert pickle.dumps(adjuster) == before


def test_a_long_calm_stream_does_not_hide_later_changes(caplog):
    adjuster = fitted()
    is_changed = (adjuster.predict(HEADS) != gmtl.predict(HEADS, PRIOR, 0))[:, 0]
    for rows in [np.flatnonzero(~is_changed)[:100]] * 50 + [np.flatnonzero(is_changed)[:100]] * 6:
        adjuster.predict([head[rows] for head in HEADS])
    assert caplog.text.count("too small to check") == 1
    assert "100% of the main task's last 200 answers" in caplog.text


def test_probabilities_get_the_same_check_unless_forced(caplog):
    adjuster, shifted = fitted(), MODEL.log_probs(MODEL.sample(3000, shift=CROSSED, seed=1)[0])
    adjuster.predict_proba(MODEL.log_probs(MODEL.sample(3000, seed=2)[0]))
    adjuster.predict_proba(shifted, adapt=True)
    unchecked = adjuster.predict_proba(shifted, force=True)
    assert "only with no shift" not in caplog.text
    np.testing.assert_array_equal(adjuster.predict_proba(shifted), unchecked)
    assert "only with no shift" in caplog.text


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, np.ndarray.tolist])
def test_a_classifier_says_so_too_unless_it_was_given_its_alpha(caplog, form, method):
    answer = getattr(gmtl.AdjustedClassifier().fit(form(X), LABELS), method)
    shifted = form(MODEL.sample(3000, shift=CROSSED, seed=1)[0])
    answer(form(MODEL.sample(3000, seed=2)[0]))
    getattr(gmtl.AdjustedClassifier(alpha=1).fit(form(X), LABELS), method)(shifted)
    assert "only with no shift" not in caplog.text
    answer(shifted)
    assert "only with no shift" in caplog.text


@pytest.mark.parametrize("form", [pd.Index, pd.array, iter])
def test_the_check_of_the_budget_stops_no_answer(form):
    texts = [f"w{tenth}".replace("-", "m") for tenth in (X[:, 0] * 3).astype(int)]
    reader = make_pipeline(CountVectorizer(), LogisticRegression())
    model = gmtl.AdjustedClassifier(reader, budget=0.2).fit(pd.array(texts), LABELS[:, 0])
    assert (model.predict(texts) != model.estimators_[0].predict(texts)).mean() > 0.05
    assert (model.predict(form(texts)) == model.predict(texts)).all()


def test_probabilities_do_not_blame_alpha_for_summing_out(caplog):
    rng, prior = np.random.default_rng(0), np.full((4, 4), 1 / 16)
    chances = rng.dirichlet(np.ones(16), 3000)
    cells = (chances.cumsum(axis=1) < rng.random((3000, 1))).sum(axis=1)
    heads, labels = chances.reshape(-1, 4, 4), np.column_stack(divmod(cells, 4))
    adjuster = gmtl.Adjuster(kind="probabilities").fit(heads, labels, prior)
    shifted = heads[heads[:, 0].sum(axis=1) > 0.3]
    assert adjuster.diagnose(shifted).shift != "none"
    adjuster.predict_proba(shifted)  # under an even prior, α changes nothing
    assert "only with no shift" not in caplog.text


def test_two_stacked_heads_do_not_pass_for_a_joint_one(caplog):
    fitted(MODEL.log_joint(X))
    tied = np.array([[0.475, 0.025], [0.025, 0.475]])
    cells = (rng := np.random.default_rng(0)).choice(4, 6000, p=tied.ravel())
    labels = np.column_stack(np.divmod(cells, 2))
    x = labels * [1.5, 4] + rng.normal(size=labels.shape)
    weighted = LogisticRegression(class_weight="balanced").fit(x, cells).predict_proba(x)
    fitted(weighted.reshape(-1, 2, 2), labels, "probabilities", tied)
    assert "as two heads" not in caplog.text
    fitted(np.stack(HEADS, axis=1))
    assert "as two heads" in caplog.text


def test_a_goal_that_the_model_alone_meets_better_is_named(caplog):
    gmtl.Adjuster(kind="logits", goal="balanced").fit(HEADS, LABELS, PRIOR)
    assert "own answers meet" not in caplog.text
    # The class-weighted head knows the class only through the other task, which α discounts.
    prior = np.array([[0.6, 0.29, 0.04], [0.01, 0.01, 0.05]])
    prior = np.vstack([prior, prior[1, ::-1]]) / 1.07
    cells = np.random.default_rng(0).choice(9, 6000, p=prior.ravel())
    main, other = (labels := np.column_stack(np.divmod(cells, 3))).T
    heads = [np.log(prior / prior.sum(axis=1, keepdims=True)).T[other], 9 * np.eye(3)[other]]
    answers = gmtl.Adjuster(kind="logits", goal="balanced").fit(heads, labels, prior).predict(heads)
    own, adjusted = (
        balanced_accuracy_score(main, each) for each in (heads[0].argmax(axis=1), answers[:, 0])
    )
    assert f"{own:.0%} against {adjusted:.0%} on these rows" in caplog.text


def many_classes(n, size=14, seed=0):
    """Exact log probabilities of a model that is right about half of the time."""
    rng, mix = np.random.default_rng(seed), np.full(size, 1 / size)
    truth = rng.choice(size, n, p=mix)
    evidence = 1.7 * (rng.normal(size=(n, size)) + 1.7 * np.eye(size)[truth])
    return evidence + np.log(mix), truth[:, None]


@pytest.mark.parametrize("n", [60, 600])
def test_rows_picked_by_their_answer_are_no_batch_of_that_class(tmp_path, n):
    prior = np.full((14, 2), 1 / 28)

    def draw(n, seed):
        (a, first), (b, second) = many_classes(n, 14, seed), many_classes(n, 2, seed + 1)
        return a, b, np.hstack([first, second])

    *heads, labels = draw(1500, 0)
    a, b, truth = draw(20_000, 2)
    flagged, real = (np.flatnonzero(own == 3)[:n] for own in (a.argmax(axis=1), truth[:, 0]))
    adjuster = fitted(heads, labels, prior=prior)
    for each in copies(adjuster, tmp_path):
        assert each.diagnose([a[flagged], b[flagged]]).shift == "other"
        assert each.diagnose([a[real], b[real]]).shift != "other"
    state = json.loads((tmp_path / "a.json").read_text())
    del state["by_group"]  # as an older file is
    (tmp_path / "a.json").write_text(json.dumps(state))
    older = gmtl.Adjuster.load(tmp_path / "a.json").diagnose([a[real], b[real]])
    assert older.accuracy == adjuster.diagnose([a[real], b[real]]).accuracy


@pytest.mark.parametrize("order", [[0, 1, 2, 4, 3, *range(5, 14)], sorted(range(14), key=str)])
def test_columns_in_another_order_are_named(caplog, order):
    logits, labels = many_classes(1500)
    fitted([logits], labels, prior=np.full(14, 1 / 14))
    assert "another order" not in caplog.text
    fitted([logits[:, order]], labels, prior=np.full(14, 1 / 14))
    right = np.mean(logits.argmax(axis=1) == labels[:, 0])
    assert "another order" in caplog.text and f"to {right:.0%}." in caplog.text


@pytest.mark.parametrize(
    "confusions",
    [
        [[900, 100, 0], [160, 240, 0], [0, 100, 0]],  # a rare class is a neighbour's extreme
        [[700, 1300, 0], [5, 95, 0], [0, 0, 100]],  # class weights give a rare class many rows
        [[0, 0, 0]] * 3,
    ],
)
def test_a_model_s_own_confusions_are_no_wrong_order(confusions):
    truth, answers = np.indices((3, 3)).reshape(2, -1).repeat(np.ravel(confusions), axis=1)
    assert not gmtl.of_column_order(answers, truth, "abc")


def test_luck_and_groups_show_no_wrong_order():
    rng, names = np.random.default_rng(0), [*map(str, range(40))]
    assert not gmtl.of_column_order(*rng.integers(40, size=(2, 400)), names)
    by_group = [1, 1, 0, 0, *[2] * 6], [0, 0, 1, 1, *[2] * 6], range(10)
    answers, truth, groups = np.repeat(by_group, 30, axis=1)
    assert gmtl.of_column_order(answers, truth, "abc")
    assert not gmtl.of_column_order(answers, truth, "abc", groups)
    truth, groups = np.arange(700) % 3, np.arange(7).repeat([300, 200, 100, 40, 30, 20, 10])
    assert gmtl.of_column_order((truth + 1) % 3, truth, "abc", groups)


@pytest.mark.parametrize("missed", [[[[0, 0], [0, 0]]], [[[1e6, 0], [0, 0]]] * 2])
def test_a_damaged_record_of_groups_is_refused_at_once(tmp_path, missed):
    fitted().save(path := tmp_path / "a.json")
    state = json.loads(path.read_text())
    state["by_group"]["missed"] = missed
    path.write_text(json.dumps(state))
    with pytest.raises(ValueError, match="by_group does not fit"):
        gmtl.Adjuster.load(path)


@pytest.mark.parametrize("share", [0.8, 1])
@pytest.mark.parametrize("seed", range(4))
def test_a_true_batch_of_one_class_is_adapted_to_by_a_model_of_0_and_1(share, seed):
    rng = np.random.default_rng(seed)
    confusions = rng.dirichlet(np.full(12, 0.5), 12) * 0.8 + 0.2 * np.eye(12)

    def draw(n, mix):
        truth = rng.choice(12, n, p=mix)
        return [rng.multinomial(1, confusions[truth]).astype(float)], truth[:, None]

    prior = np.full(12, 1 / 12)
    adjuster = fitted(*draw(3000, prior), "probabilities", prior)
    for own in np.eye(12)[:4]:
        assert adjuster.diagnose(draw(500, share * own + (1 - share) * prior)[0]).shift == "labels"


def test_only_many_and_clearly_lacking_misses_rule_a_label_shift_out():
    def is_ruled_out(size, missed, effect=1, n=10_000):
        record = GroupRecord(np.array([size, 50.0]), np.array([[missed, 0.0]]))
        return record.p_labels(np.array([1.0, 0]), np.zeros((n, 1), int), effect) < 1

    assert is_ruled_out(200, 60) and not is_ruled_out(200, 60, effect=20)
    assert not (is_ruled_out(9000, 800) or is_ruled_out(4, 2) or is_ruled_out(0, 0))
    assert not (is_ruled_out(200, 60, n=20) or is_ruled_out(200, 198, n=1))
    labels = np.array([[0, 0], [1, 1], [0, -1]])
    assert GroupRecord.of(labels.clip(0), labels, (2, 2)) is None
