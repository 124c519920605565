"""What the test rows say of the advice: its intervals, and the warnings about the model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from mtlbook import gmtl, studies
from mtlbook.studies._analysis import _luck
from mtlbook.studies._analysis._held_out import Heads, Outputs, RunOutputs, take
from mtlbook.studies._analysis._measures import around_least
from mtlbook.studies._analysis._tally import Tally

PRIOR = np.array([[0.73, 0.04], [0.02, 0.21]])
MODEL = gmtl.GaussianExample(PRIOR, separation=1)
ALPHAS = [0.0, 0.25, 0.5, 1.0]


def rows(n, seed):
    x, labels = MODEL.sample(n, PRIOR, seed)
    return Outputs(seed * n + np.arange(n), labels, Heads(tuple(MODEL.log_probs(x))))


def results_of(validation, tests, spread="seeds", goal="accuracy"):
    seeds, everything = range(len(tests)), [validation, *tests]
    labels = np.zeros((max(part.rows.max() for part in everything) + 1, 2), int)
    for part in everything:
        labels[part.rows] = part.labels

    def run(_, seed, main):
        return RunOutputs(seed, main, PRIOR, validation, tests[seed])

    tally = Tally.count(run, ["own"], seeds, labels, ALPHAS, goal)
    about = ("a", "b"), (("0", "1"),) * 2, ("own",), tuple(seeds), spread, False, 40, 0.05, goal
    return studies.PairResults(tally, "toy", *about)


@pytest.mark.parametrize("goal", ["accuracy", "balanced"])
def test_the_cost_s_interval_is_that_of_paired_shares_counted_row_by_row(goal):
    validation, test = rows(3000, 0), rows(3000, 1)
    noise = np.random.default_rng(0).normal(size=(2, 3000, 2)) * 2  # so that changes go both ways
    test = replace(test, heads=Heads(tuple(np.array(test.heads.arrays) + noise)))
    results = results_of(validation, [test], goal=goal)
    advice = results.recommend("a")
    before, after = test.heads.decide(PRIOR, [0, *advice.alphas], 0) == test.labels[:, 0]
    if goal != "accuracy":
        adjuster = RunOutputs(0, 0, PRIOR, validation, test).adjuster(goal)
        after = (adjuster.predict(test.heads.outputs) == test.labels)[:, 0]
    lost, won = ((changed.sum() + 1) / 3002 for changed in (before & ~after, after & ~before))
    ends = norm.interval(0.95, lost - won, np.sqrt((lost + won) / 3002))
    assert advice.helps
    np.testing.assert_allclose(advice.tested["cost"], [before.mean() - after.mean(), *ends])
    stated = results.on_test_rows("a").test
    assert all(value == pytest.approx(stated[k]) for k, (value, *_) in advice.tested.items())
    assert f"({-100 * ends[1]:+.1f} to {-100 * ends[0]:+.1f}) with no shift" in str(advice)


@pytest.mark.parametrize(("n", "slack"), [(40, 3), (1500, 1.5)])
def test_the_intervals_cover_the_exact_gains(n, slack):
    validation, covered, found = rows(2000, 0), [], []
    for seed in range(60, 160):
        results = results_of(validation, [rows(n, seed)])
        advice, severity = results.recommend("a"), results.scorer("a").shifts.severity
        answers = gmtl.predict(MODEL.log_probs(MODEL.points), PRIOR, [0, *advice.alphas])
        gains = np.diff(MODEL.accuracy(answers, results.shifts))[:, 0]
        exact = {
            "accuracy": MODEL.accuracy(answers, PRIOR)[0],
            "cost": -np.diff(MODEL.accuracy(answers, PRIOR))[0],
            "gain": gains.mean(),
            "harshest_gain": gains[severity == advice.harshest].mean(),
        }
        covered.append([low <= exact[k] <= high for k, (_, low, high) in advice.tested.items()])
        found.append(advice.tested["harshest_gain"])
    assert advice.helps and np.mean(covered, axis=0).min() >= 0.9
    values, lows, highs = np.transpose(found)
    assert np.mean(highs - lows) < slack * 3.92 * values.std()  # a huge interval would cover too


def test_folds_narrow_an_interval_and_seeds_on_the_same_rows_do_not():
    def width(tests, spread):
        return np.ptp(results_of(rows(2000, 0), tests, spread).recommend("a").tested["gain"])

    tests = [rows(2000, seed) for seed in range(1, 5)]
    assert width(tests[:1] * 4, "seeds") == pytest.approx(width(tests[:1], "seeds"))
    assert width(tests, "folds") == pytest.approx(width(tests[:1], "seeds") / 2, rel=0.2)


@pytest.mark.parametrize("seeds", [7, 14])  # whose shares of five rows add up to just under five
def test_the_smallest_group_that_is_judged_stays_so_with_more_seeds(seeds):
    test = rows(2000, 1)
    rare = np.flatnonzero((test.labels == [1, 0]).all(axis=1))
    test = take(test, ~np.isin(np.arange(2000), rare[gmtl.FEWEST_IN_GROUP :]))
    once, often = (
        results_of(rows(2000, 0), [test] * n, goal="worst-group").recommend("a").tested
        for n in (1, seeds)
    )
    for name in ("goal_before", "goal_after"):
        np.testing.assert_allclose(often[name], once[name])


def test_no_change_in_a_few_rows_is_not_certainty():
    scorer = results_of(rows(30, 0), [rows(30, 1)]).scorer("a")
    value, low, high = _luck.change(scorer, scorer.run_weights[:, 0], 0 * scorer.examples)
    assert value == 0 and low < -0.05 and high > 0.05


def test_a_goal_s_interval_is_that_of_the_measures():
    study = studies.load("waterbirds-fine-tuned")
    measures = study.measures().query("main == 'bird' and measure == 'worst-group'")
    row = measures.query("method == 'recommended' and rule == 'adjusted'").iloc[0]
    advice = study.results().recommend("bird")
    expected = row[["value", "low", "high"]].astype(float)
    np.testing.assert_allclose(advice.tested["goal_after"], expected, atol=1e-5)
    assert f" to {row.value:.1%} ({row.low:.1%} to {row.high:.1%})" in str(advice)


def test_a_model_that_only_matches_a_constant_is_named():
    def untrained(part):
        return replace(part, heads=Heads((np.tile([0, -50.0], (2000, 1)), part.heads.arrays[1])))

    results = results_of(untrained(rows(2000, 0)), [untrained(rows(2000, 1))])
    assert "beats a constant by more than luck" in " ".join(results.cautions("a"))
    assert "constant" not in " ".join(results.cautions("b"))


@pytest.mark.parametrize(("preset", "warned"), [({"learning_rate": 1e-7}, True), ({}, False)])
def test_networks_that_lose_to_scikit_learn_are_named(tmp_path, preset, warned):
    x, labels = MODEL.sample(3000, PRIOR, 0)
    table = pd.DataFrame(np.hstack([x, labels]), columns=[*"xyab"]).astype({"a": int, "b": int})
    settings = {"methods": ["stn"], "seeds": 1, "n_shifts": 20, "recipe": preset | {"epochs": 8}}
    study = studies.run(table, tmp_path, tasks=["a", "b"], jobs=1, **settings)
    notes = [*study.results().cautions("a")], studies.predict(study, table).attrs["notes"]
    assert ["favour a plain scikit-learn" in " ".join(each) for each in notes] == [warned] * 2


@pytest.mark.parametrize(("n_groups", "size"), [(1, 200), (4, 200), (12, 100)])
def test_the_worst_group_s_interval_holds_when_the_groups_are_alike(n_groups, size):
    rng, sizes = np.random.default_rng(0), np.full(n_groups, size)
    draws = rng.binomial(size, 0.85, (1000, n_groups)) / size
    low, high = np.transpose([around_least(values, sizes, 1) for values in draws])
    assert 0.93 < np.mean((low <= 0.85) & (high >= 0.85)) < 0.995
