"""The analyses of a tally, against brute force on each example's prediction."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import weightedtau

from mtlbook import gmtl, studies
from mtlbook.studies._analysis._held_out import Heads, Outputs, RunOutputs
from mtlbook.studies._analysis._tally import Tally

VALIDATION, TEST = 0, 1  # on a tally's split axis
ALPHAS = [0.0, 0.25, 0.5, 1.0]
BINS = {"mild": (0.5, 2), "moderate": (0, 0.5), "strong": (-0.5, 0), "severe": (-2, -0.5)}
SKILL = {"nps": 1.0, "stn": 1.5}


def simulate(prior, seeds=(0, 1, 2), spread="folds", missing=0.1, n=900, skill=SKILL):
    """Results, and the runs behind them, of models that see each label through normal noise."""
    rng, prior = np.random.default_rng(0), np.asarray(prior) / np.sum(prior)
    truth = np.transpose(np.unravel_index(rng.choice(prior.size, n, p=prior.ravel()), prior.shape))
    labels = np.where(rng.random(truth.shape) < missing, -1, truth)
    runs = {}
    for method, seed, main in product(skill, seeds, range(prior.ndim)):
        fold = (np.arange(n) - (seed if spread == "folds" else 0)) % 5
        fitted = gmtl.joint_prior(labels[fold > 1], prior.shape)
        heads = [
            skill[method] * (skill[method] * np.eye(k)[truth[:, t]] + rng.normal(size=(n, k)))
            + np.log(np.moveaxis(fitted, t, 0).reshape(k, -1).sum(axis=1))
            for t, k in enumerate(prior.shape)
        ]
        test, validation = (
            Outputs(rows, labels[rows], Heads(tuple(head[rows] for head in heads)))
            for rows in (np.flatnonzero(fold == 0), np.flatnonzero(fold == 1))
        )
        runs[method, seed, main] = RunOutputs(seed, main, fitted, validation, test)
    results = studies.PairResults(
        tally=Tally.count(lambda *key: runs[key], list(skill), seeds, labels, ALPHAS),
        study="toy",
        tasks=tuple("abc"[: prior.ndim]),
        classes=tuple(tuple(map(str, range(k))) for k in prior.shape),
        methods=tuple(skill),
        seeds=tuple(seeds),
        spread=spread,
        recorded=False,
        n_shifts=120,
        budget=0.02,
    )
    return results, runs


@pytest.fixture(scope="module")
def pair():
    return simulate([[0.62, 0.1], [0.08, 0.2]])


@pytest.fixture(scope="module", params=["two tasks", "three tasks"])
def case(request, pair):
    if request.param == "two tasks":
        return pair
    return simulate(0.6 ** np.arange(12.0).reshape(2, 3, 2), spread="seeds")


def shifted(results, runs, alphas, split="test"):
    """Pooled accuracy with no shift and then under each, with an α for each run."""
    parts = [getattr(run, split) for run in runs]
    labels, main = np.concatenate([part.labels for part in parts]), runs[0].main
    answers = np.concatenate(
        [
            gmtl.predict(part.heads.arrays, run.prior, alpha)
            for part, run, alpha in zip(parts, runs, alphas, strict=True)
        ]
    )
    plain = (answers == labels)[labels[:, main] >= 0, main].mean()
    return plain, gmtl.shifted_accuracy(labels, answers, results.prior, results.shifts, main)


def binned(results, *arguments):
    plain, each = shifted(results, *arguments)
    tau = gmtl.weighted_tau(results.prior, results.shifts).round(12)
    members = [each[(low <= tau) & (tau < high)] for low, high in BINS.values()]
    return np.array([plain, *(some.mean() if len(some) else np.nan for some in members)])


def own(runs, method, main):
    return [run for key, run in runs.items() if key[::2] == (method, main)]


def select(table, **values):
    return table[(table[list(values)] == list(values.values())).all(axis=1)]


def budget_alpha(results, run, budget):
    accuracy = [shifted(results, [run], [alpha], "validation")[0] for alpha in ALPHAS]
    return max(a for a, v in zip(ALPHAS, accuracy, strict=True) if v >= accuracy[0] - budget)


def cautious_alpha(run, budget):
    """The last α before the cost, plus 1.81 standard errors, first passes the budget."""
    labels = run.validation.labels[run.validation.labels[:, 0] >= 0]
    answers = gmtl.predict(run.validation.heads.arrays, run.prior, ALPHAS)
    right = (answers[:, run.validation.labels[:, 0] >= 0, 0] == labels[:, 0]) * 1
    net = pd.DataFrame((right - right[0]).T).groupby([*labels.T]).sum()
    bounds = (1.81 * net.abs().sum() ** 0.5 - net.sum()) / len(labels)
    return ALPHAS[(bounds <= budget).cummin().sum() - 1]


def test_sweep_and_oracle_match_brute_force(case):
    results, runs = case
    sweep, oracle = results.sweep(), results.oracle()
    for (main, task), method in product(enumerate(results.tasks), results.methods):
        mine = own(runs, method, main)
        expected = np.array([binned(results, mine, [alpha] * 3) for alpha in ALPHAS])
        for alpha, accuracy in zip(ALPHAS, expected, strict=True):
            rows = select(sweep, main=task, method=method, alpha=alpha)
            assert list(rows["severity"]) == ["none", *BINS]
            np.testing.assert_allclose(rows["accuracy"], accuracy)
            np.testing.assert_allclose(rows["gain"], accuracy - expected[0], atol=1e-12)
        spread = np.std([binned(results, [run], [1.0]) for run in mine], axis=0, ddof=1)
        np.testing.assert_allclose(rows["sd"], spread)
        rows = select(oracle, main=task, method=method)
        np.testing.assert_allclose(rows["accuracy"], expected.max(axis=0))
        reached = rows["accuracy"].notna().to_numpy()
        best = np.take(ALPHAS, expected.round(12).argmax(axis=0))
        np.testing.assert_array_equal(rows["oracle_alpha"], np.where(reached, best, np.nan))


def test_each_run_spends_the_budget_on_its_own_validation_rows(case):
    results, runs = case
    table, disagreements = results.within_budget([0.0, 0.03]), 0
    for (main, task), budget in product(enumerate(results.tasks), (0.0, 0.03)):
        mine = own(runs, "nps", main)
        alphas = [budget_alpha(results, run, budget) for run in mine]
        disagreements += len(set(alphas)) > 1
        assert list(results.chosen_alphas("nps", task, budget)) == alphas
        rows = select(table, main=task, method="nps", budget=budget)
        np.testing.assert_allclose(rows["accuracy"], binned(results, mine, alphas))
        gains = [
            binned(results, [run], [alpha]) - binned(results, [run], [0])
            for run, alpha in zip(mine, alphas, strict=True)
        ]
        np.testing.assert_allclose(rows["gain_sd"], np.std(gains, axis=0, ddof=1), atol=1e-12)
    assert disagreements  # or pooling the validation rows would pass too


def test_majority_rate_and_cells(case):
    results, runs = case
    labels = np.concatenate([run.test.labels for run in own(runs, "stn", 1)])
    row = select(results.in_distribution(), main="b", method="stn").iloc[0]
    assert row["majority"] == pytest.approx((labels[:, 1] == 0).sum() / (labels[:, 1] >= 0).sum())
    expected = binned(results, own(runs, "stn", 1), [0] * 3)
    assert row["accuracy"] == pytest.approx(expected[0])
    cells = select(results.cell_accuracies(), main="b", method="stn")
    assert cells["share"] @ cells["accuracy"] == pytest.approx(expected[0])
    harshest = expected[~np.isnan(expected)][-1]
    assert cells["shifted_share"] @ cells["accuracy"] == pytest.approx(harshest)
    distinct = len(results.seeds) if results.spread == "seeds" else 1
    assert cells["examples"].sum() == (labels[:, 1] >= 0).sum() / distinct
    assert cells["cell"].str.startswith("?, ").any()


def test_the_forecast_comes_from_validation_rows_and_the_outcome_from_test_rows(pair):
    results, runs = pair
    run, row = runs["nps", 1, 0], select(results.diagnose(), main="a", method="nps", seed=1).iloc[2]
    labels = run.validation.labels
    right = gmtl.predict(run.validation.heads.arrays, run.prior, 0.5)[:, 0] == labels[:, 0]
    cells = np.array([right[(labels == cell).all(axis=1)].mean() for cell in np.ndindex(2, 2)])
    plain = right[(labels >= 0).all(axis=1)].mean()
    assert row["uniform_edge"] == pytest.approx(cells.mean() - plain)
    assert row["mirror_edge"] == pytest.approx(
        gmtl.shift_path(run.prior, 2).ravel() @ cells - plain
    )
    outcome = binned(results, [run], [0.5])
    assert row["change"] == pytest.approx(outcome[-1] - outcome[0])


@pytest.mark.parametrize(("spread", "seeds"), [("seeds", (0, 1)), ("folds", (0, 1, 5, 6))])
def test_effective_size_counts_each_example_once(spread, seeds):
    results, runs = simulate([[0.6, 0.1, 0], [0.1, 0.2, 0]], seeds, spread)
    tests = [run.test for run in own(runs, "nps", 0)]
    _, first = np.unique(np.concatenate([test.rows for test in tests]), return_index=True)
    labels = np.concatenate([test.labels for test in tests])[first]
    table = results.scorer("a").shifts
    expected = gmtl.effective_sample_size(labels, results.prior, results.shifts)
    np.testing.assert_allclose(table["effective_size"], expected)
    assert results.scorer("a").severities["effective_size"][0] == (labels[:, 0] >= 0).sum()
    np.testing.assert_allclose(table["covered"], results.shifts[:, :, :2].sum(axis=(1, 2)))
    q = results.shifts[7].ravel()
    assert table["tau"][7] == pytest.approx(weightedtau(results.prior.ravel(), q).statistic)
    assert table["total_variation"][7] == pytest.approx(abs(q - results.prior.ravel()).sum() / 2)


def test_the_scorer_takes_any_counts(pair):
    results, runs = pair
    scorer, correct = results.scorer("b"), results.correct("stn", "b")
    each = scorer.per_shift(correct)
    np.testing.assert_allclose(each[:, 2], shifted(results, own(runs, "stn", 1), [0.5] * 3)[1])
    by_severity = [each[scorer.shifts["severity"] == name].mean(axis=0) for name in BINS]
    np.testing.assert_allclose(by_severity, scorer.pooled(correct)[1:])
    np.testing.assert_allclose(scorer.per_run(scorer.examples), 1)
    with pytest.raises(ValueError, match=r"correct must have shape \(3, ..., 9\), got \(2, 4, 9\)"):
        scorer.pooled(correct[:2])


def test_an_empty_bin_stays_in_the_analyses_and_out_of_the_file():
    results, _ = simulate(0.95 ** np.arange(100.0).reshape(10, 10), seeds=(0,))
    bins = results.scorer("a").severities.set_index("severity")
    assert bins.loc["severe", "shifts"] == 0
    assert bins["shifts"].sum() == results.n_shifts
    for table in (results.sweep(), results.oracle(), results.within_budget()):
        severe = select(table, severity="severe")
        assert len(severe)
        assert severe[["accuracy", "gain"]].isna().all(axis=None)
    table = results.table()
    assert list(table)[:6] == ["main", "auxiliary", "method", "alpha", "severity", "accuracy"]
    assert table["accuracy"].between(0, 1).all()
    assert table["sd"].isna().all()  # one run
    assert not table.duplicated(["main", "method", "alpha", "severity"]).any()


def test_a_uniform_prior_has_no_severity(pair):
    tally = replace(pair[0].tally, priors=np.full((3, 2, 2), 0.25))
    results = replace(pair[0], tally=tally)
    assert set(results.table()["severity"]) == {"none"}
    assert "not measured" in str(results.recommend("a"))
    assert np.isnan(results.on_test_rows("a").test["harshest_gain"])


def test_the_recommendation_matches_brute_force():
    results, runs = simulate([[0.8, 0.1], [0.05, 0.05]], n=5000)
    advice = results.recommend("a", budget=0.05)
    mine = own(runs, "stn", 0)
    alphas = tuple(cautious_alpha(run, 0.05) for run in mine)
    assert (advice.method, advice.helps, advice.alphas) == ("stn", True, alphas)
    before = [shifted(results, [run], [0], "validation") for run in mine]
    after = [shifted(results, [r], [a], "validation") for r, a in zip(mine, alphas, strict=True)]
    (plain, each), (plain_after, each_after) = (zip(*both, strict=True) for both in (before, after))
    assert advice.accuracy == pytest.approx(np.mean(plain))
    assert advice.cost == pytest.approx(np.mean(plain) - np.mean(plain_after))
    assert advice.gain == pytest.approx(np.mean(each_after) - np.mean(each))
    gains = [
        binned(results, [run], [alpha], "validation") - binned(results, [run], [0], "validation")
        for run, alpha in zip(mine, alphas, strict=True)
    ]
    assert f"severe shift it gains {100 * np.mean(gains, axis=0)[-1]:.1f} points" in str(advice)


@pytest.mark.parametrize(("split", "matters"), [(TEST, False), (VALIDATION, True)])
def test_only_validation_rows_move_the_recommendation(pair, split, matters):
    results, correct = pair[0], pair[0].tally.correct.copy()
    correct[1, :, :, split] = 0
    spoilt = replace(results, tally=replace(results.tally, correct=correct))
    assert (spoilt.recommend("a") != results.recommend("a")) == matters


def test_no_fold_s_choice_rests_on_another_fold_s_rows(pair):
    results, correct = pair[0], pair[0].tally.correct.copy()
    correct[1, 1:, :, VALIDATION] = 0
    before = results.recommend("a")
    after = replace(results, tally=replace(results.tally, correct=correct)).recommend("a")
    assert (after.methods, before.methods) == (("stn", "nps", "nps"), ("stn",) * 3)
    assert after.alphas[0] == before.alphas[0]


def test_test_rows_that_go_against_the_advice_are_a_warning():
    results, _ = simulate([[0.8, 0.1], [0.05, 0.05]], n=20_000)
    assert results.recommend("a").helps and not results.cautions("a")
    correct = results.tally.correct.copy()
    correct[:, :, :, TEST, :, 1:] //= 2
    spoilt = " ".join(replace(results, tally=replace(results.tally, correct=correct)).cautions("a"))
    assert all(
        words in spoilt for words in ("past the budget", "below a constant", "gains nothing")
    )


def test_one_lucky_answer_is_no_reason_to_adjust(pair):
    results = pair[0]
    correct = results.tally.correct[..., :1, :].repeat(len(ALPHAS), axis=-2)
    rare = (results.tally.cells == [1, 0]).all(axis=1)
    correct[..., -1, rare] += 1
    advice = replace(results, tally=replace(results.tally, correct=correct)).recommend("a")
    assert advice.harshest_gain > 0.005
    assert (advice.helps, advice.alphas) == (False, (0, 0, 0))
    assert "no adjustment helps here" in str(advice)


@pytest.mark.parametrize(("lost", "helps"), [(0, True), (0.5, False)])
def test_an_adjustment_must_gain_more_than_it_costs(lost, helps):
    results, _ = simulate([[0.8, 0.1], [0.05, 0.05]], n=5000, missing=0)
    examples = results.tally.examples[:, None, :, None, None] * 1000  # leaves no room for luck
    correct = np.broadcast_to(0.6 * examples, results.tally.correct.shape).copy()
    correct[..., 1:, 0] *= 1 - lost  # in the commonest cell, which a harsh shift hardly weighs
    correct[..., 1:, 1:] *= 1.2
    tally = replace(results.tally, examples=results.tally.examples * 1000, correct=correct)
    advice = replace(results, tally=tally).recommend("a", budget=1)
    assert advice.harshest_gain > 0.05
    assert advice.helps == helps


def test_names_are_checked(pair):
    results = pair[0]
    assert results.roles("b") == ["b", "a"]
    with pytest.raises(ValueError, match="no task 'c'"):
        results.roles("c")
    with pytest.raises(ValueError, match="no rule 'join'"):
        results.sweep("join")
    with pytest.raises(ValueError, match="budgets"):
        results.within_budget([])
    with pytest.raises(ValueError, match="budget"):
        results.recommend("a", budget=2)
