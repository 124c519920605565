"""Harm that the main task's figures do not show: to other tasks, by old rows, by a stray label."""

import warnings

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from mtlbook import gmtl
from mtlbook.gmtl._guard import are_unlike

pytestmark = pytest.mark.filterwarnings("error")

PRIOR = np.array([[0.45, 0.05], [0.45, 0.05]])  # so α can only move the second task's answers
MODEL = gmtl.GaussianExample(PRIOR, separation=1)
X, LABELS = MODEL.sample(3000)
EVEN = np.full((2, 2), 0.25)


def fitted(labels=LABELS, **settings):
    return gmtl.Adjuster(kind="logits", **settings).fit(MODEL.log_joint(X), labels, PRIOR)


def batch(n, mix=PRIOR, seed=1):
    return MODEL.log_joint(MODEL.sample(n, mix, seed)[0])


def test_fit_names_a_task_that_pays_for_the_main_one(caplog):
    fitted(main=1)
    assert not caplog.records
    right = (fitted().predict(MODEL.log_joint(X)) == LABELS).mean(axis=0)
    (message,) = caplog.messages
    assert "α takes task 1 from 9" in message and f"to {right[1]:.0%}" in message


def test_adapting_names_any_task_that_it_could_harm(caplog):
    adjuster, (x, labels) = fitted(), MODEL.sample(5000, seed=1)
    caplog.clear()
    segment = x[:, 1] > np.quantile(x[:, 1], 0.7)
    outputs, truth = MODEL.log_joint(x[segment]), labels[segment]
    plain, adapted = gmtl.predict_joint(outputs, PRIOR, 0), adjuster.adapt(outputs, force=True)
    lost = (plain == truth).mean(axis=0) - (adapted == truth).mean(axis=0)
    assert lost[0] < 0.02 < 0.1 < lost[1]
    adjuster.adapt(batch(1000, [[0.1, 0.4], [0.1, 0.4]]))  # which outputs cannot tell from that
    (message,) = caplog.messages
    assert "task 1 could lose" in message and "main task alone" in str(
        adjuster.diagnose(batch(300))
    )


def test_earlier_rows_of_another_mix_are_left_out(caplog):
    adjuster, new = fitted(), batch(150, PRIOR[:, ::-1])
    old = batch(1000, [[0.5, 0], [0.5, 0]], seed=2)
    alone = adjuster.adapt(new)
    np.testing.assert_array_equal(adjuster.adapt(new, earlier=old), alone)
    assert "unlike the earlier rows" in caplog.text
    assert (adjuster.adapt(new, earlier=old, force=True) != alone).mean() > 0.2


def test_good_earlier_rows_do_not_hide_a_broken_batch():
    broken = MODEL.log_joint(0.05 * MODEL.sample(150, seed=1)[0] + X.mean(axis=0))
    with pytest.warns(UserWarning, match="Not adapted"):
        fitted().adapt(broken, earlier=batch(20_000))


@pytest.mark.parametrize("size", [1, 5, 20, 150])
def test_earlier_rows_of_the_same_mix_are_kept(size, caplog):
    adjuster, stream, dropped = fitted(), batch(9000, EVEN), 0
    for start in range(300, 9000, 150):
        rows, before = stream[start : start + size], stream[start - 300 : start]
        heads = adjuster._heads(rows)
        dropped += len(adjuster._window(heads, before, False)[0]) == size
    assert dropped <= 2


def test_a_stream_can_start_with_no_earlier_rows():
    adjuster, new = fitted(), batch(300)
    for nothing in ([], new[:0]):
        np.testing.assert_array_equal(adjuster.adapt(new, earlier=nothing), adjuster.adapt(new))
    with pytest.raises(ValueError, match="earlier must be like outputs, as one batch"):
        adjuster.adapt(new, earlier=[new, new, new])


@pytest.mark.parametrize("goal", ["balanced", "worst-group"])
def test_a_tiny_class_that_swallows_the_answers_is_named(goal, caplog):
    """One row has a third class, which the model thinks a little likelier in such rows."""
    model = gmtl.GaussianExample(np.outer([0.75, 0.25], [0.5, 0.5]), separation=1)
    x, labels = model.sample(3000)
    chances = np.c_[np.exp(model.log_probs(x)[0]), 1e-4 * np.exp(x[:, 1] / 2)]
    labels = np.where(x[:, 1] == np.sort(x[:, 1])[2400], 2, labels[:, 0])
    adjuster = gmtl.Adjuster(kind="probabilities", goal=goal)
    with warnings.catch_warnings(action="ignore"):  # that the worst group's α is not tuned
        adjuster.fit([chances], labels, gmtl.joint_prior(labels, [3]))
    share = (adjuster.predict([chances]) == 2).mean()
    assert f"{share:.0%} of the answers to class 2, which has only 1 label" in caplog.text


def test_a_stray_label_in_another_task_is_named_too(caplog):
    model = gmtl.GaussianExample(np.outer([0.9, 0.1], [0.5, 0.5]), separation=1)
    x, labels = model.sample(3000)
    main, other = np.exp(model.log_probs(x))
    chances = [main, np.c_[other, np.where(np.arange(3000) % 5, 1e-9, 2e-3)]]
    labels[0, 1] = 2
    adjuster = gmtl.Adjuster(kind="probabilities", goal="balanced")
    adjuster.fit(chances, labels, gmtl.joint_prior(labels, [2, 3]))
    share = (adjuster.predict(chances)[:, 1] == 2).mean()
    assert f"for task 1, α gives {share:.0%} of the answers to class 2" in caplog.text


@pytest.mark.parametrize(("training", "held_out"), [(EVEN, PRIOR), (PRIOR, EVEN), (PRIOR, PRIOR)])
def test_a_prior_of_resampled_rows_is_named(training, held_out, caplog):
    model = gmtl.GaussianExample(training, separation=1)
    x, labels = model.sample(3000, held_out)
    gmtl.Adjuster(kind="logits").fit(model.log_joint(x), labels, training)
    assert ("as after resampling" in caplog.text) == (training is EVEN)


def test_labels_of_minus_and_plus_one_are_named(caplog):
    signed, partial = LABELS * [1, 2] - [0, 1], np.where(X > 1, -1, LABELS)
    for labels in partial, signed:
        gmtl.joint_prior(labels, (2, 2))
        fitted(labels)
        assert caplog.text.count("task 1 are [-1, 1]") == 2 * (labels is signed)
    gmtl.joint_prior([-1, 0, 1], [3])
    assert "task 0 are [-1, 0, 1]" in caplog.text


def test_one_rare_class_that_was_raised_counts_as_resampling():
    assert gmtl.looks_resampled(np.array([0.4, 0.4, 0.2]), np.array([0.49, 0.49, 0.02]))


@pytest.mark.parametrize("goal", ["accuracy", "balanced", "worst-group"])
def test_labels_picked_by_a_feature_are_doubted_under_every_goal(goal, caplog):
    for picked, is_doubted in [(np.arange(len(X)) % 2 == 0, False), (abs(X[:, 0]) > 1, True)]:
        fitted(np.where(picked[:, None], LABELS, -1), goal=goal)
        assert ("have other outputs than those without" in caplog.text) == is_doubted


def test_a_frozen_estimator_is_not_taken_for_a_cross_validated_one(caplog):
    frozen = FrozenEstimator(LogisticRegression().fit(X, LABELS[:, 1]))
    for estimator in (frozen, make_pipeline("passthrough", frozen)):
        caplog.clear()
        gmtl.AdjustedClassifier(estimator).fit(X, LABELS[:, 1])
        assert "not trained on" in caplog.text
    with pytest.raises(ValueError, match="cannot learn 2 tasks"):
        gmtl.AdjustedClassifier(frozen).fit(X, LABELS)


def test_minus_one_beside_zero_is_pointed_out(caplog):
    gmtl.AdjustedClassifier().fit(X, 2 * LABELS[:, 0] - 1)
    assert "-1 is a class" not in caplog.text
    gmtl.AdjustedClassifier().fit(X, np.where(np.arange(len(X)) % 3, LABELS[:, 0], -1))
    assert "-1 is a class" in caplog.text


@pytest.mark.parametrize("shares", [[0.1] * 10, [0.95, 0.05]])
def test_a_small_batch_that_lacks_a_class_by_luck_is_not_unlike_the_earlier_rows(shares):
    rng, sure = np.random.default_rng(0), 0.9 * np.eye(len(shares)) + 0.1 / len(shares)
    draws = (sure[rng.choice(len(shares), 1020, p=shares)] for _ in range(200))
    assert sum(are_unlike(rows[20:], rows[:20]) for rows in draws) <= 1


def test_labels_that_one_class_lacks_do_not_pass_for_resampling(caplog):
    prior = np.array([[0.3, 0.2], [0.2, 0.3]])
    model = gmtl.GaussianExample(prior, separation=1)
    x, labels = model.sample(3000, [[0.22, 0.28], [0.2, 0.3]])
    labels[(labels[:, 0] == 1) & (np.arange(3000) % 10 > 0), 1] = -1
    adjuster = gmtl.Adjuster(kind="logits").fit(model.log_joint(x), labels, prior)
    assert gmtl.looks_resampled(prior, adjuster.mix_)
    assert "as after resampling" not in caplog.text
