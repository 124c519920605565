"""Held-out rows and new batches that would mislead the advice, if it did not notice them."""

import json
import re
from dataclasses import replace
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import norm
from sklearn.metrics import recall_score, roc_auc_score

from mtlbook import InputError, gmtl, studies
from mtlbook.studies._analysis import _recommendation
from mtlbook.studies._analysis._held_out import HELD_OUT, Heads, Outputs, RunOutputs
from mtlbook.studies._analysis._measures import Answers, _auroc
from mtlbook.studies._analysis._row_cautions import of_tiny_classes
from mtlbook.studies._analysis._second_opinion import _against_adjusting
from mtlbook.studies._deployment._committee import Committee, NewBatch, _median

PRIOR = np.array([[0.7, 0.05], [0.04, 0.21]])
MODEL = gmtl.GaussianExample(PRIOR, separation=1)
NO_RARE_GROUP, NO_SECOND_CLASS = [[0.74, 0.05], [0, 0.21]], [[0.9, 0.1], [0, 0]]
ONE_RARE_CLASS = [[0.45, 0.45], [0.05, 0.05]]


def save(path, mix, seed, n=3000, sharpen=1, shown=None):
    x, labels = MODEL.sample(n, mix, seed)
    a, b = (head * sharpen for head in MODEL.log_probs(x))
    if shown:
        labels = np.where(np.isin(np.arange(n), shown(labels))[:, None], labels, -1)
    np.savez(path, a=a, b=b, a_labels=labels[:, 0], b_labels=labels[:, 1])
    return path


def study_of(folder, validation=PRIOR, test=PRIOR, seeds=(0, 1, 2), sharpen=1, **settings):
    mixes = {"validation": validation, "test": test, "train_labels": PRIOR}
    data = {
        part: save(folder / f"{part}.npz", mix, seed, sharpen=sharpen)
        for (part, mix), seed in zip(mixes.items(), seeds, strict=True)
    }
    fields = {"data": data | {"kind": "logits"}, "tasks": ["a", "b"], "n_shifts": 40}
    return studies.run(fields, folder / "study", **settings)


def cautions(study):
    return " ".join(study.results().cautions("a"))


def test_test_rows_without_the_worst_group_do_not_undo_its_adjustment(tmp_path):
    study = study_of(tmp_path, test=[[0.78, 0], [0, 0.22]], goal="worst-group")
    tested = study.results().recommend("a").tested
    assert tested["goal_after"][0] < tested["goal_before"][0]
    assert "Too few test rows are of the group '0 + 1', '1 + 0'" in cautions(study)
    assert "does not rise" not in cautions(study) and "cannot confirm the advice" in cautions(study)


def test_what_the_validation_rows_lack_is_named(tmp_path):
    lacking = study_of(tmp_path, NO_RARE_GROUP, goal="worst-group")
    assert "Too few validation rows are of the group '1 + 0'" in cautions(lacking)
    assert "validation rows lack the class '1'" in cautions(study_of(tmp_path, NO_SECOND_CLASS))
    balanced = study_of(tmp_path, NO_SECOND_CLASS, goal="balanced")
    assert balanced.results().recommend("a").alphas == (0,) and "lack the" in cautions(balanced)
    assert balanced.results(alphas=[0.33]).recommend("b").helps
    assert not cautions(study_of(tmp_path))


@pytest.mark.parametrize("goal", ["accuracy", "balanced", "worst-group"])
def test_no_test_row_needs_every_label(tmp_path, goal):
    saved = dict(np.load(save(tmp_path / "test.npz", PRIOR, 1)))
    saved["a_labels"][::2] = saved["b_labels"][1::2] = -1
    np.savez(tmp_path / "test.npz", **saved)
    data = {"validation": save(tmp_path / "v.npz", PRIOR, 0), "test": tmp_path / "test.npz"}
    fields = {"data": data | {"kind": "logits"}, "tasks": ["a", "b"], "n_shifts": 40}
    study = studies.run(fields, tmp_path / "study", goal=goal)
    assert len(studies.predict(study, data["test"])) == 3000


def test_the_validation_rows_are_no_test_rows(tmp_path):
    assert "no second opinion" in cautions(study_of(tmp_path, seeds=(0, 0, 2)))


def test_a_goal_s_loss_to_a_constant_is_told_with_its_gain(tmp_path):
    weak = gmtl.GaussianExample(PRIOR, separation=0.3)
    for seed, part in enumerate(("validation", "test")):
        x, labels = weak.sample(3000, PRIOR, seed)
        a, b = weak.log_probs(x)
        np.savez(tmp_path / f"{part}.npz", a=a, b=b, a_labels=labels[:, 0], b_labels=labels[:, 1])
    data = {part: tmp_path / f"{part}.npz" for part in ("validation", "test")} | {"kind": "logits"}
    study = studies.run({"data": data, "tasks": ["a", "b"]}, tmp_path / "study", goal="balanced")
    assert "It does beat it on your goal" in cautions(study)
    advised, given = (
        " ".join(studies.predict(study, data["test"], alpha=alpha).attrs["notes"])
        for alpha in (None, 1)
    )
    assert "on calibrated outputs" in advised and "another rule" in given


def test_overconfidence_leaves_the_auroc_as_it_is(tmp_path):
    study = study_of(tmp_path, sharpen=30)
    test = study.outputs(None, "own", "a").test
    found = study.measures().query("main == 'a' and measure == 'auroc' and method == 'own'")
    expected = roc_auc_score(test.labels[:, 0], np.diff(test.heads.arrays[0]))
    assert found.query("rule == 'plain'").value.item() == pytest.approx(expected, abs=1e-3)


def test_labels_that_were_not_picked_at_random_overrule_nothing_in_doubt(tmp_path):
    def evaluated(shown):
        batch = save(tmp_path / "new.npz", [[0.03, 0.01], [0.1, 0.86]], 5, shown=shown)
        return studies.evaluate(study, batch)

    study = study_of(tmp_path)
    biased = evaluated(lambda labels: np.flatnonzero(labels[:, 0] == 0)[:50])
    scores = biased.measures.query("main == 'a' and measure == 'accuracy'").set_index("rule").value
    assert scores["plain"] > scores["adapted"] + 0.2 and biased.use["a"] == "adapted"
    assert "unlike the rest" in " ".join(biased.notes)
    notes = evaluated(lambda labels: np.arange(50)).notes
    others = [note for note in notes if "the adapted answers have" not in note]
    assert len(others) == 2 and all("Rare classes often pay" in note for note in others)


def test_labels_on_most_rows_overrule_however_they_were_picked(tmp_path):
    study, (x, labels) = study_of(tmp_path), MODEL.sample(400, [[0.1, 0.1], [0.4, 0.4]], 5)
    a, b = MODEL.log_probs(x)
    # Every row that the model doubts is of the first class, which adapting would deny.
    odds = a[:, 1] - a[:, 0]
    truth = np.where(odds > np.quantile(odds, 0.88), -1, odds > 0)
    truth[odds.argmin()] = 1  # or they would pass for the model's own answers
    np.savez(tmp_path / "new.npz", a=a, b=b, a_labels=truth, b_labels=labels[:, 1])
    found = studies.evaluate(study, tmp_path / "new.npz")
    assert found.diagnosis.shift == "labels" and "unlike the rest" in " ".join(found.notes)
    assert found.use["a"] == "plain"


def test_the_study_s_own_rows_are_noticed_and_kept(tmp_path):
    study = study_of(tmp_path)
    own, new = (
        studies.evaluate(study, tmp_path / f"{part}.npz") for part in ("validation", "test")
    )
    assert "the study's own" in own.notes[0] and not new.notes
    for out, folder in [
        ("study/report-2.html", study.folder),
        ("validation.npz", tmp_path / "study"),
        ("train_labels.npz", study.folder),
        ("study/results.csv", study.folder),
        ("photo.JPG", study.folder),
    ]:
        (tmp_path / "photo.JPG").touch()
        with pytest.raises(InputError, match="would replace"):
            studies.check_destination(tmp_path / out, tmp_path / "new.npz", folder)
    studies.check_destination(tmp_path / "answers.csv", tmp_path / "new.npz", study.folder)


def test_the_advised_command_names_the_method_and_adapting_tells_its_range(tmp_path):
    study, batch = study_of(tmp_path), tmp_path / "new.npz"
    assert "Expect" not in str(studies.evaluate(study, save(batch, PRIOR[::-1], 5)))
    save(batch, PRIOR[::-1], 5, shown=lambda _: np.arange(50))
    found = studies.evaluate(study, batch, method="own")
    assert "use `mtlbook predict --adapt --method own`. Expect" in str(found)
    low, high = found.intervals["a"]["adapted"]
    assert low < found.expected["a"]["adapted"] < high
    notes = studies.predict(study, batch, adapt=True).attrs["notes"]
    assert f"({low:.0%} to {high:.0%}) adapted" in " ".join(notes)


def test_adapting_to_no_shift_still_tells_what_it_could_lose(tmp_path):
    study, batch = study_of(tmp_path), save(tmp_path / "new.npz", PRIOR, 4, n=20)
    found = studies.evaluate(study, batch)
    assert found.diagnosis.shift == "none" and found.intervals["a"]["gain"][0] < -0.05
    notes = studies.predict(study, batch, adapt=True).attrs["notes"]
    assert any(note.startswith("a: ") and "could lose" in note for note in notes)


def test_a_column_that_has_moved_is_not_taken_for_a_label_shift(tmp_path):
    x, labels = MODEL.sample(3000, PRIOR, 0)
    dates = pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(3000) % 14, unit="D")
    table = pd.DataFrame({"x": x[:, 0], "y": x[:, 1], "a": labels[:, 0], "b": labels[:, 1]})
    settings = {"methods": ["stn"], "seeds": 1, "n_shifts": 20, "recipe": {"epochs": 5}}
    study = studies.run(table.assign(day=dates), tmp_path, tasks=["a", "b"], jobs=1, **settings)
    new = pd.DataFrame(MODEL.sample(3000, PRIOR[::-1, ::-1], 1)[0], columns=["x", "y"])
    assert studies.evaluate(study, new.assign(day=dates)).diagnosis.shift == "labels"

    later = new.assign(day=dates + pd.Timedelta(days=14))
    found = studies.evaluate(study, later)
    assert (found.diagnosis.shift, found.use["a"], found.expected) == ("other", "plain", {})
    assert "'day' unlike in training" in str(found) and '"columns": ["day"]' in found.to_json()
    with pytest.warns(UserWarning, match="Not adapted"):
        guarded = studies.predict(study, later, adapt=True)
    assert guarded.equals(studies.predict(study, later, alpha=0))
    assert (
        "familiar"
        not in (studies.record(study, tmp_path / "r", "").folder / "study.json").read_text()
    )


def test_another_goal_is_not_lost_or_given_another_rule_s_forecast_in_silence(tmp_path):
    study = study_of(tmp_path, goal="worst-group")
    batch = save(tmp_path / "new.npz", PRIOR, 5, n=500, shown=lambda _: [])
    assert "`mtlbook predict`. That rule has no forecast" in str(studies.evaluate(study, batch))
    for adapt in (False, True):
        notes = " ".join(studies.predict(study, batch, adapt=adapt).attrs["notes"])
        assert ("gives up the goal worst-group" in notes) == adapt


def test_a_given_alpha_gives_up_a_goal_aloud_and_a_refusal_to_adapt_keeps_it(tmp_path):
    study = study_of(tmp_path, goal="worst-group")
    batch = save(tmp_path / "new.npz", PRIOR, 5, sharpen=0.3)
    plain = studies.predict(study, batch, alpha=0)
    assert "--alpha gives up the study's goal" in " ".join(plain.attrs["notes"])
    with pytest.warns(UserWarning, match="answers of the study's own rule"):
        refused = studies.predict(study, batch, adapt=True)
    assert refused.equals(studies.predict(study, batch)) and not refused.equals(plain)


@pytest.mark.parametrize(("goal", "named"), [("worst-group", "'1 + 0'"), ("balanced", "'1'")])
def test_labels_without_the_rare_cases_do_not_overrule_a_goal(tmp_path, goal, named):
    study = study_of(tmp_path, goal=goal)
    found = studies.evaluate(study, save(tmp_path / "new.npz", [[1, 0], [0, 0]], 5, n=400))
    scores = found.measures.query("main == 'a' and measure == @goal").set_index("rule").value
    assert scores["plain"] > scores["recommended"] + 0.02 and found.use["a"] == "recommended"
    (note,) = (note for note in found.notes if "for a, under 5 labelled rows" in note)
    assert named in note and "commonest" not in " ".join(found.notes)


def test_a_goal_is_scored_by_class_where_no_row_has_a_group(tmp_path):
    study, batch = study_of(tmp_path, goal="worst-group"), save(tmp_path / "new.npz", PRIOR, 5)
    np.savez(batch, **dict(np.load(batch)) | {"b_labels": np.full(3000, -1)})
    found = studies.evaluate(study, batch)
    assert "labelled rows, by balanced: plain" in str(found) and "commonest" not in str(found.notes)
    np.savez(batch, **(arrays := dict(np.load(batch))) | {"a_labels": 1 - arrays["a_labels"]})
    assert "always giving the commonest" in " ".join(studies.evaluate(study, batch).notes)


def test_groups_too_small_to_tune_alpha_on_are_still_protected(tmp_path):
    study = study_of(tmp_path, [[0.79, 0.0005], [0.0005, 0.209]], goal="worst-group")
    advice = study.results().recommend("a")
    assert advice.alphas == (1,) and "α is not tuned in 1 run of 1" in cautions(study)
    assert advice.tested["goal_after"][1] > advice.tested["goal_before"][2]
    assert "not tuned" not in cautions(study_of(tmp_path, goal="worst-group"))


def test_one_run_that_does_not_adjust_cannot_drown_the_others():
    weak = gmtl.GaussianExample(ONE_RARE_CLASS, separation=0.05)
    x, labels = weak.sample(4000, seed=0)
    part = Outputs(np.arange(4000), labels, Heads(tuple(weak.log_probs(x))))
    advice = SimpleNamespace(goal="balanced", alphas=(1, 1, 0, 1, 1))
    runs = [RunOutputs(0, 0, weak.prior, part, part)] * 5
    answers, chances = Committee(advice, runs, [part.heads] * 5, (), [], None).at(None)
    assert 0.2 < answers.mean() < 0.8 and (answers == chances.argmax(axis=1)).all()


@pytest.mark.parametrize("adjusts", [(1, 0, 1), (0, 1, 0), (1, 1, 1)])
def test_where_a_goal_s_runs_disagree_the_study_says_what_predict_does(
    tmp_path, monkeypatch, adjusts
):
    offer = _recommendation._offer
    monkeypatch.setattr(
        _recommendation, "_offer", lambda *given: (*offer(*given)[:2], np.array(adjusts, bool))
    )
    x, labels = gmtl.GaussianExample(ONE_RARE_CLASS, separation=0.5).sample(2000, seed=0)
    table = pd.DataFrame({"x": x[:, 0], "a": labels[:, 0]})
    settings = {"goal": "balanced", "n_shifts": 40, "seeds": 3, "recipe": {"epochs": 10}}
    study = studies.run(table, tmp_path, tasks=["a"], jobs=1, **settings)
    advised, plain = (studies.predict(study, table, alpha=alpha) for alpha in (None, 0))
    notes = " ".join(advised.attrs["notes"])
    change = 100 * ((advised.a == table.a).mean() - (plain.a == table.a).mean())
    if sum(adjusts) == 1:
        assert "α = 0, 0." in notes and "predict follows the others" in notes and abs(change) < 1
    elif sum(adjusts) == 2:
        said = float(re.search(r"uses those runs alone.*? by (\S+) points", notes)[1])
        assert (
            abs(said - change)
            < abs(-100 * study.results().recommend("a").tested["cost"][0] - change) / 2
        )
    else:
        assert "found that α helps" not in notes


def test_the_balanced_goal_has_a_rival_that_weighs_the_classes(tmp_path):
    x, labels = gmtl.GaussianExample(ONE_RARE_CLASS, separation=0.5).sample(1000, seed=0)
    settings = {"goal": "balanced", "n_shifts": 40, "seeds": 1, "recipe": {"epochs": 1}}
    table = pd.DataFrame({"x": x[:, 0], "a": labels[:, 0]})
    study = studies.run(table, tmp_path, tasks=["a"], jobs=1, **settings)
    scores = study.measures().query("measure == 'balanced'").set_index("method").value
    assert scores["class-weighted"] > scores["reference"] + 0.05


def test_labels_that_show_the_advice_losing_to_a_constant_bring_a_warning(tmp_path):
    study, batch = study_of(tmp_path), save(tmp_path / "new.npz", PRIOR, 5, n=1000)
    assert "commonest training class" not in " ".join(studies.evaluate(study, batch).notes)
    arrays = dict(np.load(batch))
    np.savez(batch, **arrays | {"a_labels": np.roll(arrays["a_labels"], 1)})
    assert "for a, always giving the commonest" in " ".join(studies.evaluate(study, batch).notes)


@pytest.mark.parametrize("goal", ["balanced", "worst-group"])
def test_a_class_that_some_folds_lack_still_counts(tmp_path, goal):
    rng, person = np.random.default_rng(0), np.arange(600) // 6
    label = np.where(person < 3, 2, person % 2)
    table = pd.DataFrame({"x": label % 2 + rng.normal(size=600) / 2, "a": label, "group": person})
    settings = {"goal": goal, "n_shifts": 40, "recipe": {"epochs": 3}}
    study = studies.run(table, tmp_path, tasks=["a"], jobs=1, **settings)
    tests = [study.outputs(None, "nps", "a", seed).test for seed in range(5)]
    truth = np.concatenate([test.labels[:, 0] for test in tests])
    answers = np.concatenate([test.heads.arrays[0].argmax(axis=1) for test in tests])
    recalls = recall_score(truth, answers, average=None)
    quoted = study.results().recommend("a").tested["goal_before"][0]
    assert quoted == pytest.approx(recalls.mean() if goal == "balanced" else recalls.min())


def test_harsh_shifts_that_rest_on_few_test_rows_are_told(tmp_path):
    thin = study_of(tmp_path, test=[[0.78, 0.001], [0.001, 0.218]]).results().scorer("a")
    size = thin.severities["effective_size"].dropna().iloc[-1]
    assert size < 30 and f"worth only {size:.0f} examples" in thin.caution
    assert not study_of(tmp_path).results().scorer("a").caution
    blind = study_of(tmp_path, test=[[0.78, 0], [0, 0.22]]).results().scorer("a")
    assert "lies on untested groups" in blind.caution


@pytest.mark.parametrize("by_class", [False, True])
def test_rows_with_no_label_at_all_are_compared_with_the_rest(tmp_path, by_class):
    def shown(labels):
        keeps = np.where(labels[:, 0] == 0, 0.1, 0.9) if by_class else 0.5
        return np.flatnonzero(np.random.default_rng(9).random(len(labels)) < keeps)

    parts = enumerate(["validation", "test", "train_labels"])
    data = {part: save(tmp_path / f"{part}.npz", PRIOR, k, shown=shown) for k, part in parts}
    fields = {"data": data | {"kind": "logits"}, "tasks": ["a", "b"], "n_shifts": 40}
    said = cautions(studies.run(fields, tmp_path / "study"))
    assert ("without a label are unlike" in said) == by_class


@pytest.mark.parametrize("goal", ["accuracy", "balanced", "worst-group"])
def test_a_goal_names_tiny_classes_of_any_task_and_their_cure(tmp_path, goal):
    x, labels = MODEL.sample(600, seed=0)
    table = pd.DataFrame(x).add_prefix("x").assign(a=labels[:, 0], b=labels[:, 1])
    table.loc[:2, "b"] = 7
    quick = {"seeds": 1, "methods": ["stn"], "recipe": {"epochs": 1}, "n_shifts": 20, "jobs": 1}
    study = studies.run(table, tmp_path, tasks=["a", "b"], goal=goal, **quick)
    for said in cautions(study), " ".join(studies.predict(study, table[:50]).attrs["notes"]):
        assert ("'7' of b has under 5" in said) == ("--min-class-count 4" in said)
        assert ("--min-class-count 4" in said) == (goal != "accuracy")
    quick["data"] = {"min_class_count": 4}
    cured = studies.run(table, tmp_path, tasks=["a", "b"], goal=goal, **quick)
    assert "training rows, yet" not in cautions(cured)


def test_a_worst_group_below_chance_is_said_to_miss_the_goal(tmp_path):
    assert "goal is missed" not in cautions(study_of(tmp_path, goal="worst-group"))
    for part in ("validation", "test"):  # the model now takes the other task for this one
        arrays = dict(np.load(tmp_path / f"{part}.npz"))
        leaning = np.eye(2)[arrays["b_labels"]] * 9
        np.savez(tmp_path / f"{part}.npz", **arrays | {"a": leaning, "b": 0 * leaning})
    data = {part: tmp_path / f"{part}.npz" for part in ("validation", "test", "train_labels")}
    fields = {"data": data | {"kind": "logits"}, "tasks": ["a", "b"], "n_shifts": 40}
    assert "goal is missed" in cautions(studies.run(fields, tmp_path / "b", goal="worst-group"))


def test_a_class_with_no_row_at_all_is_not_called_tiny():
    sizes = [np.array([[50, 50, 0], [80, 80, 0]])]
    assert not [*of_tiny_classes(["a"], [("x", "y", "z")], sizes)]


@pytest.mark.parametrize(("positives", "gap"), [(8, 1.5), (15, 2), (30, 1)])
def test_the_auroc_interval_of_few_rows_seldom_flatters(positives, gap):
    rng, truth = np.random.default_rng(0), (np.arange(100) < positives).astype(int)
    area, lows = norm.cdf(gap / 2**0.5), []
    for _ in range(400):
        chances = softmax(np.c_[np.zeros(100), rng.normal(gap * truth)], axis=1)
        run = Answers(np.arange(100), truth[:, None], truth, chances)
        lows.append(_auroc([run], 0, np.bincount(truth), 1)[1])
    assert np.mean(np.array(lows) > area) <= 0.04  # 2.5%, and the luck of 400 draws
    assert np.quantile(lows, 0.9) > area - 0.1, "nor is it needlessly wide"


def test_the_advice_and_the_table_give_one_interval_for_a_rare_class(tmp_path):
    study = study_of(tmp_path, test=[[0.9, 0.09], [0.005, 0.005]], goal="balanced")
    rows = study.measures().query("main == 'a' and method == 'own' and measure == 'balanced'")
    shown = rows.set_index("rule").loc["plain", ["value", "low", "high"]]
    assert study.results().recommend("a").tested["goal_before"] == pytest.approx([*shown], abs=1e-4)


def test_with_no_labels_adapting_is_advised_on_a_condition_and_its_risk_is_logged(tmp_path, caplog):
    study, batch = study_of(tmp_path), tmp_path / "new.npz"
    save(batch, PRIOR[::-1], 5, shown=lambda _: [])
    for call in (studies.evaluate, lambda *given: studies.predict(*given, adapt=True)):
        caplog.clear()
        call(study, batch)
        assert "for a, adapting is a bet" in caplog.text
    found = json.loads(studies.evaluate(study, batch).to_json())
    assert "--adapt` if you know that only the mix" in found["summary"] and "a" in found["unproven"]
    labelled = studies.evaluate(study, save(batch, PRIOR[::-1], 5, shown=lambda _: np.arange(50)))
    assert labelled.use["a"] == "adapted" and "if you know" not in str(labelled)
    assert "a" not in labelled.unproven


def test_a_class_that_adapting_gives_up_is_named(tmp_path):
    study, batch = study_of(tmp_path), tmp_path / "new.npz"
    for mix, is_lost in [([[0, 0], [0.5, 0.5]], True), (PRIOR, False)]:
        save(batch, mix, 5, shown=lambda _: [])
        said = studies.predict(study, batch, adapt=True).attrs["notes"]
        for notes in said, studies.evaluate(study, batch).notes:
            assert any("for a, the adapted answers have '0' in" in n for n in notes) == is_lost


def test_the_budget_is_not_promised_under_a_shift(tmp_path):
    study, batch = study_of(tmp_path, budget=0.05), tmp_path / "new.npz"
    for mix, alpha, warns in [
        (PRIOR[::-1], None, True),
        (PRIOR, None, False),
        (PRIOR[::-1], 0, False),
    ]:
        notes = studies.predict(study, save(batch, mix, 5), alpha=alpha).attrs["notes"]
        assert any("cost of α was measured with no shift" in note for note in notes) == warns


def test_a_fully_labelled_batch_is_not_asked_for_more_labels(tmp_path):
    study, batch = study_of(tmp_path, goal="worst-group"), tmp_path / "new.npz"
    for shown, cure in [
        (None, "has no more of them"),
        (lambda _: np.arange(99), "Label more rows"),
    ]:
        found = studies.evaluate(study, save(batch, NO_RARE_GROUP, 5, shown=shown))
        assert any(cure in note for note in found.notes)


def test_with_no_shift_the_forecast_is_for_the_training_mix():
    x, labels = MODEL.sample(3000, PRIOR, 0)
    adjuster = gmtl.Adjuster(kind="logits").fit(MODEL.log_probs(x), labels, PRIOR)
    heads = MODEL.log_probs(MODEL.sample(40, PRIOR, 1)[0])
    found, beliefs = (
        adjuster.diagnose(heads),
        np.exp(adjuster.calibration_.apply(heads)).sum(axis=2),
    )
    assert found.shift == "none" and found.overstated == 0
    assert found.accuracy == pytest.approx(beliefs[np.arange(40), heads[0].argmax(axis=1)].mean())


@pytest.mark.parametrize(("high", "verb"), [(0.01, "do not confirm"), (-0.001, "contradict")])
def test_only_an_interval_can_contradict_the_advice(high, verb):
    tested = {"cost": (0, 0, 0), "gain": (0, 0, 0), "harshest_gain": (-0.002, -0.01, high)}
    facts = {"helps": True, "goal": "accuracy", "budget": 0.02, "harshest": "severe", "gain": 0}
    case, advice = SimpleNamespace(classes=[()]), SimpleNamespace(tested=tested, **facts)
    (said,) = _against_adjusting(case, advice)
    assert said.startswith(verb)


def test_calibrating_is_not_promised_under_a_shift(tmp_path):
    # A model that was trained on even classes gains from calibrating, until they are even again.
    def weighted(name, mix, seed):
        with np.load(save(path := tmp_path / f"{name}.npz", mix, seed)) as arrays:
            moved = {**arrays, "a": arrays["a"] - np.log(PRIOR.sum(axis=1))}
        np.savez(path, **moved)
        return path

    data = {name: weighted(name, PRIOR, seed) for seed, name in enumerate(["validation", "test"])}
    study = studies.run({"data": data | {"kind": "logits"}}, tmp_path / "study", tasks=["a", "b"])
    for mix, warns in [(PRIOR[::-1], True), (PRIOR, False)]:
        notes = studies.predict(study, weighted("new", mix, 5), calibrate=True).attrs["notes"]
        assert any("cost of calibrating" in note for note in notes) == warns
        notes = studies.evaluate(study, tmp_path / "new.npz").notes
        assert any(note.startswith("Warning: for a, calibrating") for note in notes) == warns


def test_forcing_a_changed_batch_is_logged(tmp_path, caplog):
    study, batch = study_of(tmp_path), save(tmp_path / "new.npz", PRIOR, 5, sharpen=0.1)
    studies.predict(study, batch, adapt=True, force=True)
    assert "the examples themselves have changed" in caplog.text


def test_a_few_labels_that_overrule_a_changed_batch_leave_no_condition(tmp_path):
    study, mix = study_of(tmp_path), [[0.02, 0.03], [0.9, 0.05]]
    batch = save(tmp_path / "new.npz", mix, 1, sharpen=0.5, shown=lambda _: np.arange(30))
    assert "use `mtlbook predict --adapt --force`." in str(studies.evaluate(study, batch))


def test_adapting_with_no_shift_says_what_its_forecast_supposes(tmp_path):
    study = study_of(tmp_path)
    for mix, says in [(PRIOR, True), (PRIOR[::-1], False)]:
        notes = studies.predict(study, save(tmp_path / "new.npz", mix, 5), adapt=True).attrs[
            "notes"
        ]
        assert any("suppose the training mix" in note for note in notes) == says


@pytest.mark.parametrize("mix", [PRIOR, np.full((2, 2), 0.25)])
def test_labels_that_are_missing_by_the_inputs_do_not_pass_for_a_shift(mix):
    x, labels = MODEL.sample(3000, mix, 0)
    heads = MODEL.log_probs(x)
    lacking = np.random.default_rng(99).random(3000) < np.where(heads[0].argmax(axis=1), 0.9, 0.2)
    labels[lacking, 1] = -1
    adjuster = gmtl.Adjuster(kind="logits").fit(heads, labels, PRIOR)
    for new, shift in [(PRIOR, "none"), (PRIOR[::-1], "labels")]:
        batches = (MODEL.log_probs(MODEL.sample(500, new, seed)[0]) for seed in range(1, 11))
        assert sum(adjuster.diagnose(batch).shift == shift for batch in batches) >= 9


def test_labels_that_cannot_rule_out_a_loss_leave_the_warning(tmp_path):
    study, batch = study_of(tmp_path), tmp_path / "new.npz"
    with np.load(save(batch, PRIOR[::-1], 5)) as stored:
        arrays = dict(stored)
    plain, adapted = (
        studies.predict(study, batch, **how)["a"].astype(int)
        for how in ({"alpha": 0}, {"adapt": True})
    )
    # Adapting mends as many of these rows as it spoils, and the examples seem otherwise sound.
    truth = arrays["a_labels"]
    mended, spoilt = (
        np.flatnonzero((rule == truth) & (plain != adapted))[:4] for rule in (adapted, plain)
    )
    shown = np.r_[mended, spoilt, np.flatnonzero(plain == adapted)[:24]]
    found = studies.evaluate(study, save(batch, PRIOR[::-1], 5, shown=lambda _: shown))
    assert "--adapt` if you know" in str(found)
    assert any("too few to rule out a loss" in note for note in found.notes)


def test_a_run_that_sees_another_shift_has_no_part_in_the_forecast(tmp_path, monkeypatch):
    study = study_of(tmp_path)
    batch = NewBatch(study, save(tmp_path / "new.npz", PRIOR, 5), {}, labelled=False)
    one = batch.committees(None, None, device="cpu", weights=None)["a", "b"]["a"]
    sound = one.diagnosis
    said = iter([sound, sound, replace(sound, shift="labels", p_labels=1, accuracy=0)])
    monkeypatch.setattr(gmtl.Adjuster, "diagnose", lambda *_, **__: next(said))
    three = replace(one, runs=one.runs * 3, heads=one.heads * 3).diagnosis
    assert (three.shift, three.accuracy) == ("none", pytest.approx(sound.accuracy))


def test_guessed_labels_do_not_narrow_a_forecast_as_true_ones_do():
    x, labels = MODEL.sample(1000, PRIOR, 0)
    heads, batch = MODEL.log_probs(x), MODEL.log_probs(MODEL.sample(5000, PRIOR[::-1], 1)[0])
    lacking = np.random.default_rng(99).random(1000) < np.where(heads[0].argmax(axis=1), 0.5, 0.9)
    whole, part = (
        np.ptp(
            gmtl.Adjuster(kind="logits").fit(heads, each, PRIOR).diagnose(batch).intervals["plain"]
        )
        for each in (labels, np.where(np.c_[0 * lacking, lacking], -1, labels))
    )
    assert part > 1.5 * whole


@pytest.mark.parametrize(
    ("shifts", "verdict"),
    [("none none labels", "none"), ("labels labels none", "labels"), ("other other none", "other")],
)
def test_most_runs_give_the_verdict_whatever_their_order(shifts, verdict):
    for p_labels in permutations([0.2, 0.5, 0.9]):
        runs = [
            SimpleNamespace(shift=s, p_labels=p * (s != "other"), p_none=0.5 * (s == "none"))
            for s, p in zip(shifts.split(), p_labels, strict=True)
        ]
        assert _median(runs).shift == verdict


@pytest.mark.parametrize("calibrate", [False, True])
def test_predict_sees_no_shift_where_evaluate_sees_none(tmp_path, monkeypatch, calibrate):
    study = study_of(tmp_path, budget=0.05, sharpen=3)
    batch, own = save(tmp_path / "new.npz", PRIOR[::-1], 5, sharpen=3), Committee.diagnosis.func

    def first_sees_none(self):
        return replace(own(self), shift="none" if self.advice.main == "a" else "labels")

    monkeypatch.setattr(Committee, "diagnosis", property(first_sees_none))
    assert studies.evaluate(study, batch).diagnosis.shift == "none"
    notes = studies.predict(study, batch, calibrate=calibrate).attrs["notes"]
    assert "have shifted" not in " ".join(notes)


def test_validation_labels_out_of_step_with_their_rows_are_named(tmp_path):
    data = {name: save(tmp_path / f"{name}.npz", PRIOR, k) for k, name in enumerate(HELD_OUT)}
    arrays = dict(np.load(data["validation"]))
    np.savez(data["validation"], **arrays | {"a_labels": arrays["a_labels"][::-1]})
    fields = {"data": data | {"kind": "logits"}, "tasks": ["a", "b"], "n_shifts": 40}
    results = studies.run(fields, tmp_path / "study").results()
    said = ["each label belongs to its row" in " ".join(results.cautions(task)) for task in "ab"]
    assert said == [True, False]


def test_saved_outputs_in_another_order_than_their_classes_are_named(tmp_path, caplog):
    rng, data = np.random.default_rng(0), {"kind": "logits"}
    for part, order in zip(HELD_OUT, ([0, 1, 2, 3], [0, 1, 3, 2]), strict=True):
        labels = rng.integers(4, size=400)
        logits = (rng.normal(size=(400, 4)) + 2 * np.eye(4)[labels])[:, order]
        data[part] = tmp_path / f"{part}.npz"
        np.savez(data[part], a=logits, a_labels=labels, a_classes=[*"wxyz"])
    studies.run({"data": data, "tasks": ["a"], "n_shifts": 40}, tmp_path / "study")
    assert re.search("in the test outputs, the columns .* that of '[yz]'", caplog.text)
    assert "in the validation outputs" not in caplog.text


def test_changed_outputs_may_be_another_model_s(tmp_path):
    study = study_of(tmp_path)
    for sharpen in 1, 5:
        batch = save(tmp_path / "new.npz", PRIOR, 3, sharpen=sharpen)
        for notes in (
            studies.evaluate(study, batch).notes,
            studies.predict(study, batch).attrs["notes"],
        ):
            assert ("study's own model" in " ".join(notes)) == (sharpen > 1)


def test_a_warning_about_a_file_of_outputs_is_logged(tmp_path, caplog):
    data = {name: save(tmp_path / f"{name}.npz", PRIOR, k) for k, name in enumerate(HELD_OUT)}
    np.savez(data["validation"], **np.load(data["validation"]), a_classes=[1, 0])
    studies.run({"data": data | {"kind": "logits"}, "tasks": ["a"], "n_shifts": 40}, tmp_path / "s")
    assert re.search("Warning: Validation outputs: .* names or positions", caplog.text)
