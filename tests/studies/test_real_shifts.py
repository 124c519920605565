"""Held-out rows of another mix, the measures, goals and `evaluate`, against exact answers."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from typer.testing import CliRunner

from mtlbook import gmtl, studies
from mtlbook._files import sources_dir
from mtlbook.cli import app
from mtlbook.studies._deployment._evaluate import _overruled
from mtlbook.studies._deployment._evaluation import FLAGS

PRIOR = np.array([[0.73, 0.04], [0.02, 0.21]])
EVEN = np.full((2, 2), 0.25)
MODEL = gmtl.GaussianExample(PRIOR, separation=1)


def save(path, n, mix, seed, labelled=None, move=0):
    x, labels = MODEL.sample(n, mix, seed)
    a, b = MODEL.log_probs(x * (0.3 if move else 1) + move)
    shown = np.where(np.arange(n)[:, None] < (n if labelled is None else labelled), labels, -1)
    np.savez(path, a=a, b=b, a_labels=shown[:, 0], b_labels=shown[:, 1])
    return path, labels


def make_study(folder, mix, n=40_000, seed=0, **settings):
    parts = {"validation": mix, "test": mix, "train_labels": PRIOR}
    data = {
        p: save(folder / f"{p}.npz", n, q, 3 * seed + k)[0]
        for k, (p, q) in enumerate(parts.items())
    }
    fields = {"data": data | {"kind": "logits"}, "tasks": ["a", "b"], "n_shifts": 100}
    return studies.run(fields, folder / "study", **settings)


@pytest.fixture(scope="module")
def balanced(tmp_path_factory):
    return make_study(tmp_path_factory.mktemp("balanced"), EVEN)


@pytest.fixture(scope="module")
def unshifted(tmp_path_factory):
    return make_study(tmp_path_factory.mktemp("unshifted"), PRIOR, 4000)


def exact(alphas, shifts):
    return MODEL.accuracy(gmtl.predict(MODEL.log_probs(MODEL.points), PRIOR, alphas), shifts)


def test_every_table_is_right_on_balanced_held_out_rows(balanced):
    results = balanced.results()
    severity = results.scorer("a").shifts.severity
    truth = {
        name: exact([0, 1], results.shifts[severity == name]).mean(0) for name in set(severity)
    }
    truth["none"] = exact([0, 1], PRIOR)
    tables = [results.sweep().query("main == 'a'"), balanced.table("intervals")]
    for table in [*tables, balanced.table("rules").rename(columns={"paper": "accuracy"})]:
        for name, expected in truth.items():
            found = table[(table.severity == name) & table.alpha.isin([0, 1])].accuracy
            np.testing.assert_allclose(found, expected, atol=0.012)
    trial = balanced.table("adaptation").query("severity == 'none' and batch_size == 500").iloc[0]
    np.testing.assert_allclose(
        trial[["alpha_0", "alpha_1"]].astype(float), truth["none"], atol=0.012
    )
    assert trial["calibrated"] > truth["none"][0] - 0.02
    spent = balanced.table("budget").query("budget == 0.02")
    assert (truth["none"][0] - exact(spent.alpha, PRIOR) < 0.026).all()
    assert results.in_distribution().majority[0] == pytest.approx(0.77, abs=0.01)


def test_results_csv_keeps_the_test_set_as_it_is_beside_the_training_mix(balanced):
    rows = pd.read_csv(balanced.folder / "results.csv").query("main == 'a' and severity == 'none'")
    np.testing.assert_allclose(rows.accuracy, exact(rows.alpha, EVEN), atol=0.012)
    np.testing.assert_allclose(rows.no_shift, exact(rows.alpha, PRIOR), atol=0.012)
    worst = exact(rows.alpha, np.eye(4).reshape(4, 2, 2)).min(axis=0)
    np.testing.assert_allclose(rows.worst_group, worst, atol=0.02)


def test_the_advice_quotes_its_true_cost_and_the_user_is_told(balanced, unshifted):
    advice = balanced.results().recommend("a")
    assert (
        0 < advice.cost == pytest.approx(np.subtract(*exact([0, *advice.alphas], PRIOR)), abs=0.005)
    )
    assert "in the test rows differs from that in training" in " ".join(
        balanced.results().cautions("a")
    )
    assert not unshifted.results().cautions("a")


def test_the_measures_are_scikit_learn_s(balanced):
    test = balanced.outputs(None, "own", "a").test
    truth, scores = test.labels[:, 0], test.heads.arrays[0]
    answers = scores.argmax(axis=1)
    groups = pd.Series(answers == truth).groupby([*test.labels.T]).mean()
    expected = {
        "accuracy": [metrics.accuracy_score(truth, answers)],
        "balanced": [metrics.balanced_accuracy_score(truth, answers)],
        "auroc": [metrics.roc_auc_score(truth, scores[:, 1])],
        "recall": metrics.recall_score(truth, answers, average=None),
        "group": groups,
        "worst-group": [groups.min()],
    }
    table = pd.read_csv(balanced.folder.parents[1] / "measures.csv")
    table = table.query("main == 'a' and method == 'own' and rule == 'plain'")
    for name, values in expected.items():
        np.testing.assert_allclose(table[table.measure == name].value, values, atol=1e-5)
    assert (
        (table.low < table.value) & (table.value < table.high) & (table.high - table.low < 0.04)
    ).all()


def test_predict_applies_the_goal_and_test_rows_play_no_part_in_it(tmp_path):
    study = make_study(tmp_path, EVEN, 6000, goal="worst-group")
    test, advice = study.outputs(None, "own", "a").test, study.results().recommend("a")
    found = studies.predict(study, tmp_path / "test.npz", probabilities=True)
    worst = (found.a.astype(int) == test.labels[:, 0]).groupby([*test.labels.T]).mean().min()
    stated = study.results().on_test_rows("a").test
    assert worst == pytest.approx(stated.goal_after) and worst > stated.goal_before + 0.25
    assert list(found) == ["id", "a", "b", "a:0", "a:1", "b:0", "b:1"]
    assert ((found["a:1"] > found["a:0"]) == (found.a == "1")).all()
    save(tmp_path / "test.npz", 6000, PRIOR[::-1], 9)
    again = studies.run(study.folder / "study.yml", tmp_path / "again")
    assert again.results().recommend("a") == advice


def test_the_recommendation_keeps_its_budget_where_the_printed_rule_does_not(tmp_path):
    kept = []
    for seed in range(30):
        results = make_study(tmp_path, PRIOR, 500, seed, n_shifts=20).results()
        alphas = [0, *results.recommend("a").alphas, *results.chosen_alphas("own", "a")]
        plain, *others = exact(alphas, PRIOR)
        kept.append(plain - np.array(others) <= 0.02)
    cautious, printed = np.mean(kept, axis=0)
    assert cautious >= 0.9 > printed


@pytest.mark.parametrize(
    ("mix", "move", "shift", "use"),
    [
        (PRIOR, 0, "none", "plain"),
        (PRIOR[::-1], 0, "labels", "adapted"),
        (PRIOR, 0.4, "other", "plain"),
    ],
)
def test_evaluate_names_the_shift_and_the_rule(unshifted, tmp_path, mix, move, shift, use):
    batch, _ = save(tmp_path / "new.npz", 500, mix, 7, labelled=0, move=move)
    found = json.loads(studies.evaluate(unshifted, batch).to_json())
    assert (found["shift"], found["use"]["a"], found["measures"]) == (shift, use, [])
    assert bool(found["expected"]) == (shift != "other")


def test_a_few_dozen_labels_measure_each_rule_in_a_report(unshifted, tmp_path):
    batch, labels = save(tmp_path / "new.npz", 500, PRIOR[::-1], 7, labelled=40)
    words = [
        "evaluate",
        str(unshifted.folder),
        str(batch),
        "--json",
        "--out",
        str(tmp_path / "r.html"),
    ]
    ran = CliRunner().invoke(app, words)
    table = pd.DataFrame(json.loads(ran.stdout)["measures"]).query(
        "main == 'a' and measure == 'accuracy'"
    )
    adapted = studies.predict(unshifted, batch, adapt=True).a.astype(int) == labels[:, 0]
    assert table.set_index("rule").value["adapted"] == pytest.approx(adapted[:40].mean())
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("with no shift", "in this batch", "on 40 rows"))


def test_labels_overrule_a_diagnosis_that_was_fooled(unshifted, tmp_path):
    batch, _ = save(tmp_path / "new.npz", 500, PRIOR[::-1], 7)
    plain = studies.predict(unshifted, batch, alpha=0).a.astype(int)
    truth = plain ^ (np.arange(500) % 50 == 0)  # or they would pass for the model's own answers
    np.savez(batch, **{**np.load(batch), "a_labels": truth, "b_labels": np.full(500, -1)})
    found = studies.evaluate(unshifted, batch)
    assert (found.diagnosis.shift, found.use["a"]) == ("labels", "plain")


def test_predict_does_not_adapt_to_another_shift_unless_forced(unshifted, tmp_path):
    batch, _ = save(tmp_path / "new.npz", 500, PRIOR, 7, move=0.4)
    with pytest.warns(UserWarning, match="Not adapted.*--force"):
        guarded = studies.predict(unshifted, batch, adapt=True)
    assert guarded.equals(studies.predict(unshifted, batch, alpha=0))
    forced = studies.predict(unshifted, batch, adapt=True, force=True)
    assert not guarded.equals(forced)
    assert any("Adapting could do harm" in note for note in forced.attrs["notes"])


def test_force_hides_no_forecast(unshifted, tmp_path):
    batch, _ = save(tmp_path / "new.npz", 500, PRIOR[::-1], 7)
    asked, forced = (studies.predict(unshifted, batch, adapt=True, force=f) for f in (False, True))
    assert forced.attrs["notes"] == asked.attrs["notes"]
    assert any("Expect an accuracy" in note for note in forced.attrs["notes"])


def test_on_adult_the_harmful_slices_are_caught_and_a_label_shift_is_not(tmp_path):
    table = pd.read_csv(sources_dir() / "data/adult.csv.gz").query("split == 'test'")
    study = studies.run("adult", tmp_path, seeds=1, methods=["stn"], jobs=1, n_shifts=20)
    plain = study.measures().query("main == 'income' and measure == 'accuracy' and rule == 'plain'")
    accuracy = plain.set_index("method").value
    assert accuracy["stn"] > accuracy["reference"] - 0.01 > 0.85
    slices = {
        "sex == 'Female'": "labels",
        "`education-num` >= 13": "other",
        "workclass.str.startswith('Self')": "other",
        "`marital-status` == 'Married-civ-spouse'": "other",
    }
    for rows, shift in slices.items():
        batch = table.query(rows).head(500).drop(columns=["income", "sex"])
        assert studies.evaluate(study, batch).diagnosis.shift == shift, rows


def test_less_evidence_ends_adapting_than_starts_it():
    labels = np.zeros((40, 1), int)

    def advice(proposed, ahead):
        """Of ten rows where the rules differ, the one that is `ahead` gets seven."""
        rows = np.arange(40)
        wrong = {rule: rows < 3 if rule == ahead else (rows >= 3) & (rows < 10) for rule in FLAGS}
        answers = {rule: (said.astype(int), None) for rule, said in wrong.items()}
        return _overruled(proposed, answers, labels, None, "accuracy", 0, ["plain", "adapted"])

    assert advice("adapted", ahead="plain") == advice("plain", ahead="adapted") == "plain"


@pytest.mark.parametrize(("mix", "move"), [(PRIOR, 0), (EVEN, 0), (PRIOR, 0.4)])
def test_a_plain_predict_warns_of_changed_examples_alone(unshifted, tmp_path, mix, move):
    path, _ = save(tmp_path / "new.npz", 2000, mix, 9, move=move)
    notes = " ".join(studies.predict(unshifted, path).attrs["notes"])
    assert ("they themselves have changed" in notes) == bool(move)


def test_the_study_s_own_rows_are_not_called_changed(unshifted, tmp_path):
    held_out = unshifted.outputs(None, "own", "a").validation
    by_heart = (9 * np.eye(2)[labels] for labels in held_out.labels.T)
    a, b = map(np.vstack, zip(held_out.heads.arrays, by_heart, strict=True))
    np.savez(path := tmp_path / "own.npz", a=a, b=b)
    assert studies.evaluate(unshifted, path).diagnosis.shift == "other"
    assert "have changed" not in " ".join(studies.predict(unshifted, path).attrs["notes"])


def test_a_label_or_two_overrule_nothing():
    def advice(n):
        truth = np.ones((n, 1), int)
        said = {"plain": (np.zeros(n, int), None), "adapted": (truth[:, 0], None)}
        return _overruled("plain", said, truth, None, "accuracy", 0, ["adapted"])

    assert [*map(advice, (1, 4, 5))] == ["plain", "plain", "adapted"]


@pytest.mark.parametrize(("n_rare", "advice"), [(5, "recommended"), (100, "plain")])
def test_rules_that_agree_on_a_few_rare_rows_are_not_taken_to_be_level_there(n_rare, advice):
    labels = np.repeat([[0], [1]], [45, n_rare], axis=0)
    said = {"plain": (labels[:, 0], None), "recommended": (np.arange(len(labels)) >= 38, None)}
    assert _overruled("recommended", said, labels, None, "balanced", 0, ["plain"]) == advice


@pytest.mark.parametrize(
    ("goal", "instead"), [("accuracy", "--alpha 0"), ("balanced", "leave out")]
)
def test_whoever_doubts_adapting_keeps_the_study_s_goal(unshifted, tmp_path, goal, instead):
    found = studies.evaluate(unshifted, save(tmp_path / "new.npz", 2000, EVEN, 9)[0])
    found = replace(found, goal=goal, use={"a": "adapted"}, unproven=("a",))
    assert instead in str(found).partition("If not, ")[2][:20]
