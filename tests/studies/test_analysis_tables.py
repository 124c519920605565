"""The analyses on the Gaussian example, whose true accuracies are known by quadrature."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mtlbook import gmtl
from mtlbook.studies._analysis import _batch_trial
from mtlbook.studies._analysis._batch_trial import adaptation_table
from mtlbook.studies._analysis._evidence import Evidence
from mtlbook.studies._analysis._held_out import Heads, Outputs, RunOutputs
from mtlbook.studies._analysis._rule_tables import budget_table, rules_table
from mtlbook.studies._analysis._uncertainty import intervals_table, reversal_table

MODEL = gmtl.GaussianExample([[0.6, 0.05], [0.1, 0.25]])
SHIFT = np.array([[0.05, 0.25], [0.6, 0.1]])


def outputs(n, seed, shift=None, joint=True):
    x, labels = MODEL.sample(n, shift, seed)
    heads = Heads((MODEL.log_joint(x),) if joint else tuple(MODEL.log_probs(x)))
    return Outputs(np.arange(n), labels, heads)


def evidence(n=20_000, runs=1, joint=True, main=0):
    held_out = outputs(2000, 1, joint=joint), outputs(n, 2, joint=joint)
    runs = [RunOutputs(seed, main, MODEL.prior, *held_out) for seed in range(runs)]
    return Evidence(runs, MODEL.prior, {"severe": SHIFT[None]}, np.array([0, 0.5, 1]), 0.02)


def relabelled(given, labels):
    (run,) = given.runs
    return replace(given, runs=[replace(run, test=replace(run.test, labels=labels))])


def bayes_rate(shift, main=0):
    answers = gmtl.predict_under(MODEL.log_joint(MODEL.points), MODEL.prior, shift)
    return MODEL.accuracy(answers, shift, main)


@pytest.fixture(autouse=True)
def few_batches(monkeypatch):
    monkeypatch.setattr(_batch_trial, "MOST_BATCHES", 20)


@pytest.mark.parametrize("main", [0, 1])
def test_adapting_a_batch_reaches_the_bayes_rate(main):
    batch = outputs(20_000, 3, SHIFT)
    adapted = evidence(main=main).runs[0].adjuster().adapt(batch.heads.outputs)
    right = (adapted == batch.labels)[:, main]
    assert right.mean() == pytest.approx(bayes_rate(SHIFT, main), abs=0.01)


def test_the_trial_agrees_with_quadrature():
    row = adaptation_table(evidence()).set_index(["severity", "batch_size"]).loc["severe", 500]
    plain = gmtl.predict_joint(MODEL.log_joint(MODEL.points), MODEL.prior, [0, 1])
    expected = [*MODEL.accuracy(plain, SHIFT), bayes_rate(SHIFT), bayes_rate(SHIFT), 0.7]
    found = row[["alpha_0", "alpha_1", "oracle", "adapted", "commonest"]]
    np.testing.assert_allclose(found, expected, atol=0.02)
    assert row["em_distance"] < 0.15 < row["shift_distance"]
    assert row["distinct_in_batch"] < 500 < row["distinct"] < 20 * 500


def test_test_labels_do_not_reach_the_estimate(monkeypatch):
    """With no shift the same rows are drawn whatever their labels, so only scores may change."""
    given = replace(evidence(2000), bins={})
    flipped = relabelled(given, 1 - given.labels)
    monkeypatch.setattr(gmtl, "scored_mix", lambda *_: None)  # or the flipped mix is reweighted
    honest, misled = adaptation_table(given), adaptation_table(flipped)
    for rule in ("em", "adapted", "batch_alpha", "budget"):
        np.testing.assert_allclose(misled[rule], 1 - honest[rule])


def test_the_trial_takes_missing_labels():
    given = evidence(2000, joint=False)
    labels = np.where(np.random.default_rng(0).random((2000, 2)) < 0.3, -1, given.labels)
    table = adaptation_table(relabelled(given, labels))
    assert table.notna().all(axis=None)
    unshifted = table.set_index(["severity", "batch_size"]).loc["none", 500]
    assert unshifted["alpha_0"] == pytest.approx(bayes_rate(MODEL.prior), abs=0.03)


def test_the_rules_agree_with_quadrature():
    row = rules_table(evidence(60_000)).set_index(["severity", "alpha"]).loc["uniform", 1]
    found = row[["paper", "summed", "joint_argmax", "joint_summed"]]
    np.testing.assert_allclose(found, [0.711, 0.736, 0.758, 0.758], atol=0.008)


def test_separate_heads_have_no_joint_columns():
    table = rules_table(evidence(100, joint=False))
    assert table.columns[table.isna().all()].tolist() == ["joint_argmax", "joint_summed"]


def test_seeds_that_share_examples_do_not_narrow_an_interval():
    once, five_times = evidence(500), evidence(500, runs=5)
    pd.testing.assert_frame_equal(intervals_table(once), intervals_table(five_times))


def test_folds_with_their_own_examples_do():
    given = evidence(500, runs=2)
    first, second = given.runs
    second = replace(second, test=replace(second.test, rows=second.test.rows + 500))
    shared, folded = (intervals_table(e) for e in (given, replace(given, runs=[first, second])))
    np.testing.assert_allclose(folded["effective_size"], 2 * shared["effective_size"])
    assert (folded["high"] - folded["low"] < 0.75 * (shared["high"] - shared["low"])).all()


def test_a_collapse_is_flagged():
    table = reversal_table(evidence(100)).groupby("beta").first()
    assert table.loc[[0, 2], "collapsed"].tolist() == [False, True]
    assert table.loc[[0, 2], "tau"].tolist() == pytest.approx([1, -1])
    assert table.loc[1, "total_variation"] == pytest.approx(0.35)


def test_an_absent_cell_is_flagged():
    given = evidence(2000)
    labels = np.where((given.labels == [1, 0]).all(axis=1)[:, None], 0, given.labels)
    table = intervals_table(relabelled(given, labels))
    unshifted, severe = table.iloc[0], table.iloc[-1]
    assert unshifted["covered"] == pytest.approx(0.9)  # the training mix has the cell too
    assert severe["effective_size"] > 100
    assert (severe["covered"], severe["collapsed"]) == (pytest.approx(0.4), True)


def test_the_exact_search_keeps_the_budget_and_goes_at_least_as_far():
    table = budget_table(evidence(500, joint=False))
    assert (table["spent"] <= table["budget"] + 1e-7).all()
    alphas = table.pivot(index="budget", columns="search", values="alpha")
    assert (alphas["exact"] >= alphas["grid"]).all()
    assert (alphas["exact"] > alphas["grid"]).any()
