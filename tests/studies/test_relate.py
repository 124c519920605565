"""`relate`, from a table to its files."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import sem
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from mtlbook import InputError, studies
from mtlbook.cli import app
from mtlbook.datasets import Split
from mtlbook.datasets._user._task_table import TaskTable
from mtlbook.studies._relate import _rivals
from mtlbook.studies._relate._mixed_effects import fit_mixed_effects
from mtlbook.studies._relate._new_tasks import NewTasks
from mtlbook.studies._relate._relating import summarise
from mtlbook.studies._relate._task_features import TaskFeatures

NAMES = ["=1+1", "NA", "a$_b", "<b>", "opposite"]


@pytest.fixture(autouse=True)
def few_subproblems(monkeypatch):
    monkeypatch.setattr(_rivals, "N_SUBPROBLEMS", 8)


def planted(n_test=100, d=8):
    """Four tasks with the same weights, and a fifth with their opposite."""
    rng = np.random.default_rng(0)
    parts = np.tile(np.repeat(["train", "validation", "test"], [10, 15, n_test]), 5)
    task = np.repeat(NAMES, len(parts) // 5)
    x = rng.normal(size=(len(task), d))
    y = x.sum(axis=1) * np.where(task == "opposite", -1, 1) + rng.normal(size=len(task))
    x[rng.random(x.shape) < 0.01] = np.nan
    return pd.DataFrame(x).add_prefix("x").assign(task=task, y=y, split=parts)


def relate(frame, folder):
    folder.mkdir(exist_ok=True)
    frame.to_csv(folder / "table.csv", index=False)
    return studies.relate(folder / "table.csv", "task", "y", folder)


def test_the_command_finds_planted_relations_and_writes_a_report(tmp_path):
    planted().to_csv(tmp_path / "t.csv", index=False)
    arguments = ["--task", "task", "--label", "y", "--out", str(tmp_path / "out")]
    ran = CliRunner().invoke(app, ["relate", str(tmp_path / "t.csv"), *arguments])
    assert ran.exit_code == 0, ran.exception
    results = pd.read_csv(tmp_path / "out/results.csv", index_col="model")
    np.testing.assert_allclose(results.relative_error, results.error / results.error["single-task"])
    assert results.relative_error[["schatten-1", "l2mt", "best-on-validation"]].max() < 0.9
    found = studies.Relations.load(tmp_path / "out")
    assert found.hurt("pooled", clearly=True)[0] == "opposite" and not found.hurt("single-task")
    assert "Sharing helps." in ran.output and f"{found.recommended} is saved" in ran.output
    beaten = found.results.assign(error=found.results.error.where(results.index != "constant", 0))
    assert "no better than one constant" in replace(found, results=beaten).verdict
    relations = found.covariances["schatten-1"][found.tasks.index("opposite")]
    assert (relations < 0).sum() == 4 and set(found.tasks) == set(NAMES)
    report = (tmp_path / "out/report.html").read_text()
    assert "Sharing helps" in report and "&lt;b&gt;" in report and "<b>" not in report
    assert (
        f"<code>{found.recommended}</code> is saved" in report
        and ".md" not in report.split("<body")[1][:4000]
    )
    assert found.helped("schatten-1") and "opposite" not in found.helped("pooled")
    assert "'=1+1" in (tmp_path / "out/task_errors.csv").read_text()


def test_test_rows_change_no_model_and_units_change_only_the_error(tmp_path):
    frame = planted(n_test=5, d=3)
    first = relate(frame, tmp_path)
    frame.loc[frame.split == "test", ["x0", "y"]] *= -7
    second = relate(frame.assign(y=frame.y * 1024, x1=frame.x1 / 1024), tmp_path)
    for name, omega in first.covariances.items():
        np.testing.assert_allclose(second.covariances[name], omega, atol=1e-6)
    assert first.recommended == second.recommended
    assert first._model.lambda1 == second._model.lambda1
    assert (second.results.error > 1024**2 * first.results.error).all()
    pd.testing.assert_frame_equal(studies.Relations.load(tmp_path).results, second.results)


def test_the_first_fold_of_a_process_keeps_to_one_thread(tmp_path):
    code = """
import sys, threadpoolctl
from mtlbook import studies
from mtlbook.studies._relate import _rivals

def watched(*given, compare=_rivals.compare):
    outcomes = compare(*given)
    print({pool["num_threads"] for pool in threadpoolctl.threadpool_info()})
    return outcomes

_rivals.compare, _rivals.N_SUBPROBLEMS = watched, 8
studies.relate(sys.argv[1] + "/table.csv", "task", "y", sys.argv[1], jobs=1)
"""
    planted().to_csv(tmp_path / "table.csv", index=False)
    command, variables = [sys.executable, "-c", code, tmp_path], {"OMP_NUM_THREADS": "4"}
    assert subprocess.check_output(command, env=os.environ | variables, text=True) == "{1}\n"


def test_three_classes_of_which_some_tasks_lack_one(tmp_path):
    frame = planted(n_test=30, d=2)
    frame["y"] = np.digitize(frame.y, [-0.7, 0.7])
    frame.loc[frame.task == "NA", "y"] = frame.y.clip(upper=1)
    frame.loc[(frame.task == "<b>") & (frame.split == "train"), "y"] = 2
    errors = relate(frame, tmp_path).task_errors.set_index(["task", "model"]).error
    tested = frame[(frame.task == "<b>") & (frame.split == "test")]
    np.testing.assert_allclose(errors["<b>"].drop("mixed-effects"), np.mean(tested.y != 2))
    assert errors["NA"].drop("constant").max() < 0.5
    labels = studies.Relations.load(tmp_path).predict(frame, probabilities=True)
    chances = labels[["y:0", "y:1", "y:2"]].to_numpy()
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert (labels.y.astype(int) == chances.argmax(axis=1)).all()
    assert (labels.y.astype(int) == frame.y).mean() > 0.5


def test_the_standard_error_is_the_spread_over_test_sets():
    rng, task = np.random.default_rng(0), np.repeat([0, 1, 2], [30, 60, 120])
    split = Split(task[:0], task[:0], np.arange(len(task)))
    alone, shared = (
        _rivals.Outcome(np.full((len(task), 1), guess), np.eye(3), 0, 0) for guess in (0, 0.3)
    )
    run = {"single-task": alone, "pooled": shared, "best-on-validation": alone}
    table = TaskTable(task[:, None], task, rng.normal(0, 2, len(task)), "abc", (), [split], [])
    found = summarise(table, [run]).results.set_index("model")
    # A row's loss changes by 0.09 - 0.6 y, and the tasks count equally.
    spread = 0.6 * 2 * np.sqrt(1 / 30 + 1 / 60 + 1 / 120) / 3
    expected = spread / found.error["single-task"]
    assert found.standard_error["pooled"] == pytest.approx(expected, rel=0.2)


def test_blanks_take_their_own_task_s_training_mean():
    features = np.array([[1, 5], [3, 5], [np.nan, 5], [10, np.nan], [12, np.nan], [99, 4]])
    task = np.repeat([0, 1], 3)
    fitted = TaskFeatures.fit(TaskTable(features, task, task, "ab", (), [], []), [0, 1, 3, 4])
    scaled = fitted.transform(features, (), task)
    np.testing.assert_allclose(scaled, np.column_stack([[-1, 1, 0, -1, 1, 88], np.zeros(6)]))


@pytest.mark.parametrize("name", ["results.csv", "report.html", "relations.json"])
def test_a_file_that_relate_did_not_write_is_kept(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="would be replaced"):
        relate(planted(), tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_relating_again_keeps_an_edited_report(tmp_path):
    relate(planted(), tmp_path)
    (tmp_path / "report.ipynb").write_text("mine")
    relate(planted(), tmp_path)
    assert [path.read_text() for path in tmp_path.glob("*.ipynb")] == ["mine"]


def test_the_saved_model_predicts_known_tasks_by_their_own_weights_and_others_by_all(tmp_path):
    frame = planted(n_test=20, d=3).assign(shade=lambda f: np.where(f.index % 3, "dark", "light"))
    frame["y"] += 4 * (frame.shade == "dark")
    relate(frame, tmp_path)
    new = pd.DataFrame({"task": ["NA", "opposite", "new", ""], "shade": "dark", "x0": 2.0})
    new.assign(x1=0, x2=1).to_csv(tmp_path / "new.csv", index=False)
    command = ["predict", str(tmp_path), str(tmp_path / "new.csv"), "--out"]
    ran = CliRunner().invoke(app, [*command, str(tmp_path / "labels.csv")])
    assert "2 rows of new or blank tasks: 'new'" in ran.output, ran.exception
    guesses = pd.read_csv(tmp_path / "labels.csv").y
    np.testing.assert_allclose(guesses, [7, 1, 4 + 1.8, 4 + 1.8], atol=0.8)
    assert "tells the model nothing" not in ran.output
    recoded = studies.Relations.load(tmp_path).predict(
        new.assign(x1=0, x2=1, shade=[*"ddd", "Dark"])
    )
    assert any(
        "'shade' tells the model nothing in 3 rows of 4" in n for n in recoded.attrs["notes"]
    )
    for wrong in (["x.csv", "--adapt"], ["x.csv", "--probabilities"], ["relations.json"]):
        ran = CliRunner().invoke(app, [*command, str(tmp_path / wrong[0]), *wrong[1:]])
        assert isinstance(ran.exception, InputError)


def test_a_folder_without_a_saved_model_says_what_to_do():
    found = studies.Relations.load(Path(__file__).parent / "format-1/relate")
    with pytest.raises(InputError, match="Repeat `mtlbook relate`"):
        found.predict(planted())


def test_auroc_ranks_rows_within_their_task():
    rng, task = np.random.default_rng(0), np.repeat([0, 1], [40, 60])
    truth = (rng.random(100) < 0.3).astype(float)
    scores = (truth + rng.normal(size=100)).round() + 9 * task
    alone = _rivals.Outcome(scores[:, None], np.eye(2), 0, 0)
    split = Split(task[:0], task[:0], np.arange(100))
    table = TaskTable(task[:, None], task, truth, "ab", ("no", "yes"), [split], [])
    found = summarise(table, [{"single-task": alone, "best-on-validation": alone}])
    expected = np.mean([roc_auc_score(truth[task == k], scores[task == k]) for k in (0, 1)])
    assert found.results.auroc[0] == pytest.approx(expected)


def mixed_tasks(m=25, n=20):
    rng = np.random.default_rng(0)
    x = np.dstack([np.ones((m, n)), rng.normal(size=(m, n, 2))])
    weights = [1, 2, -1] + rng.normal(size=(m, 3)) * [1, 0.7, 0.4]
    return x, np.einsum("mnd,md->mn", x, weights), rng


@pytest.mark.filterwarnings("ignore")
def test_mixed_effects_agree_with_statsmodels():
    from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams

    x, signal, rng = mixed_tasks()
    y = signal + rng.normal(size=signal.shape)
    ours = fit_mixed_effects(list(zip(x[..., 1:], y, strict=True)), False, ridge=0, tol=1e-10)
    rows = x.reshape(-1, 3)
    free = MixedLMParams.from_components(np.ones(3), np.eye(3))
    theirs = MixedLM(y.ravel(), rows, np.repeat(range(25), 20), rows).fit(reml=False, free=free)
    expected = theirs.fe_params + np.array(list(theirs.random_effects.values()))
    np.testing.assert_allclose(np.column_stack([ours.intercept_, ours.coef_]), expected, atol=1e-3)


def test_logistic_mixed_effects_beat_both_pooling_and_learning_alone():
    x, signal, rng = mixed_tasks(m=60)
    y = (rng.logistic(size=signal.shape) < signal).astype(float)
    ours = fit_mixed_effects(list(zip(x[..., 1:], y, strict=True)), True)
    weights = np.column_stack([ours.intercept_, ours.coef_])

    def ridge(rows, labels):
        loss = lambda w: np.logaddexp(0, (1 - 2 * labels) * (rows @ w)).sum() + w @ w / 4  # noqa: E731
        return minimize(loss, np.zeros(3)).x

    alone, pooled = [*map(ridge, x, y)], [ridge(x.reshape(-1, 3), y.ravel())] * 60
    errors = [np.std(np.einsum("mnd,md->mn", x, w) - signal) for w in (weights, alone, pooled)]
    assert ours.converged and errors[0] < min(errors[1:])


def test_a_task_s_fit_alone_has_the_same_penalty_whatever_its_size():
    from sklearn.linear_model import Ridge

    rng, task = np.random.default_rng(0), np.repeat([0, 1], [400, 8])
    x = rng.normal(size=(408, 3))
    y = x.sum(axis=1) + rng.normal(size=408)
    table = TaskTable(x, task, y, ("large", "tiny"), (), [], [])
    fit = next(_rivals.Head(table, np.arange(408), x, y, {}).fits("single-task", [0.1]))
    penalties = np.geomspace(1, 100, 300)
    best = [
        min(penalties, key=lambda p: abs(Ridge(p).fit(x[own], y[own]).coef_ - coef).sum())
        for own, coef in zip((task == 0, task == 1), fit.coef, strict=True)
    ]
    assert best[0] == pytest.approx(best[1], rel=0.05) and 1 < best[0] < 100


def test_a_task_with_one_positive_row_has_no_say_in_the_auroc():
    from mtlbook.studies._relate._relating import _auroc

    rng, task = np.random.default_rng(0), np.repeat([0, 1], [200, 10])
    y = np.append(rng.random(200) < 0.4, np.arange(10) == 0) * 1.0
    scores, rows = np.where(task == 0, y + rng.normal(size=210), -y), np.arange(210)
    table = TaskTable(
        scores[:, None], task, y, ("a", "b"), ("n", "y"), [Split(rows, rows, rows)], []
    )
    assert _auroc(table, [scores[:, None]]) == pytest.approx(roc_auc_score(y[:200], scores[:200]))


def test_predict_names_a_feature_in_other_units_and_spares_the_table(tmp_path):
    frame = planted(n_test=20)
    found = relate(frame, tmp_path)
    notes = [
        " ".join(found.predict(frame.assign(x3=frame.x3 * k)).attrs["notes"]) for k in (1, 100)
    ]
    assert ["Warning: column 'x3'" in each for each in notes] == [False, True]
    with pytest.raises(InputError, match="would replace"):
        studies.check_destination(tmp_path / "table.csv", tmp_path / "new.csv", tmp_path)


def notes_of(frame):
    return " ".join(frame.attrs["notes"])


def test_tasks_of_one_label_keep_it_and_tiny_ones_their_level(tmp_path):
    frame = planted(n_test=20, d=3).query("task != 'opposite'")
    tiny = frame[:5].assign(task="tiny", y=frame.y[:5] + 9)
    found = relate(pd.concat([frame, tiny]), tmp_path / "numbers")
    new = frame[5:45].assign(task="tiny", y=frame.y[5:45] + 9)
    said = studies.Relations.load(tmp_path / "numbers").predict(new)
    assert "tiny" not in found.tasks and "40 rows of tasks that relate left out" in notes_of(said)
    assert (error := np.mean((said.y.to_numpy() - new.y) ** 2)) < 3
    assert f"left-out tasks, their mean squared error averages {error:.3g}" in notes_of(said)
    mixed = pd.concat([new, frame[:3].assign(task="few"), frame[3:30].assign(task="many")])
    mixed = pd.concat([mixed, frame[30:32].assign(task="Many ")], ignore_index=True)
    said = found.predict(mixed)
    error = ((said.y - mixed.y) ** 2).groupby(mixed.task.str.lower().str.strip()).mean().mean()
    assert f"their mean squared error averages {error:.3g}" in notes_of(said)

    frame = frame.assign(y=np.where(frame.y > -1, "yes", "no"))
    found = relate(pd.concat([frame, frame[:40].assign(task="pure", y="no")]), tmp_path / "classes")
    pure, unseen = (found.predict(frame.assign(task=name)).y == "no" for name in ("pure", "new"))
    assert pure.mean() > 0.95 and unseen.mean() < 0.5


def test_a_left_out_task_has_its_own_range_and_mean_unless_a_cell_of_it_is_bad(tmp_path):
    frame = planted(n_test=20, d=3).query("task != 'opposite'")
    large = frame[:6].assign(task="large", x0=frame.x0[:6] + 200, y=frame.y[:6] + 200)
    found = relate(pd.concat([frame, large]), tmp_path)
    said = found.predict(large.assign(x0=large.x0.where(large.index > 0)))
    assert abs(said.y - large.y).max() < 6 and "Warning" not in notes_of(said)
    found = relate(pd.concat([frame, large.assign(x1="absent")]), tmp_path)
    assert any("for new ones" in note and "'absent'" in note for note in found.notes)


def test_predict_scores_the_labels_that_it_is_given_and_names_wild_answers(tmp_path):
    frame = planted(n_test=20, d=3)
    found, new = relate(frame, tmp_path), planted(n_test=30, d=3).astype({"y": object})
    new.loc[::2, "y"] = None
    said = found.predict(new)
    guesses = {"averages": said.y, "average row has": new.task.map(frame.groupby("task").y.mean())}
    for words, guess in guesses.items():
        error = ((guess - new.y.astype(float)) ** 2).groupby(new.task).mean().mean()
        assert f"{words} {error:.3g}" in notes_of(said)
    assert "Warning" not in notes_of(said)
    first = frame.assign(y=range(len(frame)))[["y", "task", "x0", "x1", "x2"]]
    assert "The ids are the rows' order" in notes_of(found.predict(first))
    unread = notes_of(found.predict(new.assign(y=new.y.where(new.index != 1, "to do"))))
    assert "1 row went unscored" in unread and "'to do'" in unread and "averages" in unread
    new.loc[6, "x0"] = 30
    assert "far outside that in 1 row, with the id '7'" in notes_of(found.predict(new))
    ran = CliRunner().invoke(app, ["evaluate", str(tmp_path), str(tmp_path / "table.csv")])
    assert "is from relate" in str(ran.exception)


def test_another_model_can_be_saved_and_useless_or_leaking_features_are_named(tmp_path):
    frame = planted(n_test=20, d=3)
    frame = frame.assign(size=frame.task.str.len(), rest=frame.y - frame.x0.fillna(0)).dropna()
    frame["land"] = np.where(frame.task == "NA", "north", "south")
    found = studies.relate(frame, "task", "y", tmp_path, model="pooled")
    assert found.recommended == "pooled" and np.ptp(found._model.coef, axis=1).max() < 1e-6
    own, best = found.results.set_index("model").error[["pooled", "best-on-validation"]]
    assert f"measured {own:.3g} for this model, and {best:.3g}" in notes_of(found.predict(frame))
    notes = " ".join(found.notes)
    assert (
        "Hardly any task has two values of 'size', 'land'," in notes and "next to nothing" in notes
    )
    assert "next to nothing" not in " ".join(relate(planted(n_test=5, d=2), tmp_path).notes)
    with pytest.raises(InputError, match="Did you mean 'pooled'"):
        studies.relate(frame, "task", "y", tmp_path, model="pool")


def test_a_saved_model_that_a_simple_rival_beats_is_named(tmp_path):
    frame = planted(n_test=40, d=3)
    pooled = studies.relate(frame, "task", "y", tmp_path, model="pooled")
    assert "`--model mixed-effects` saves" in " ".join(pooled.notes)
    assert "Warning" not in " ".join(relate(frame, tmp_path).notes)
    sure_but_tiny = pooled.results.assign(relative_error=1.005, standard_error=0.001)
    assert "do not show a clear" in replace(pooled, results=sure_but_tiny).verdict


def test_a_task_that_trained_on_one_label_is_named(tmp_path):
    frame = planted(n_test=20, d=2)
    frame["y"] = (frame.y > 0) & ((frame.task != "NA") | (frame.split == "test"))
    assert "only one label: 'NA'." in " ".join(relate(frame, tmp_path).notes)


def test_negative_answers_for_an_amount_are_named(tmp_path):
    frame = planted(n_test=40, d=2).assign(y=lambda each: each.y.clip(0))
    said = relate(frame, tmp_path).predict(frame)
    assert f"was negative, but the answer is in {(said.y < 0).sum()} rows" in notes_of(said)


def test_every_task_counts_in_the_auroc_if_all_have_few_positive_rows():
    from mtlbook.studies._relate._relating import _auroc

    task, rows = np.repeat([0, 1], 10), np.arange(20)
    y = 1.0 * np.isin(rows, [0, 1, 10])
    scores = np.where(task, -y, y)[:, None]
    table = TaskTable(scores, task, y, ("a", "b"), ("n", "y"), [Split(rows, rows, rows)], [])
    assert _auroc(table, [scores]) == 0.5


def test_a_date_that_is_one_day_or_blank_is_not_called_unused(tmp_path):
    frame = planted(n_test=20, d=2)
    frame["when"] = np.where(frame.y > 0, "2020-01-05", None)
    assert "two values" not in " ".join(relate(frame, tmp_path).notes)


def test_a_class_that_a_task_has_not_had_keeps_a_chance(tmp_path):
    frame = planted(n_test=10, d=2).assign(y=lambda each: np.digitize(each.y, [-0.7, 0.7]))
    frame.loc[frame.task == "NA", "y"] = frame.y.clip(upper=1)
    found = studies.relate(frame, "task", "y", tmp_path, model="constant")
    chance = found.predict(frame[frame.task == "NA"], probabilities=True)["y:2"]
    np.testing.assert_allclose(chance, 0.5 / (35 + 0.5 / np.mean(frame.y == 2)), rtol=0.02)


def test_a_gain_that_needs_no_sharing_is_not_put_down_to_it(tmp_path):
    rng, task = np.random.default_rng(1), np.arange(12).repeat(20)
    x, weights = rng.normal(size=(240, 5)), 3 * rng.normal(size=(12, 5))
    y = (x * weights[task]).sum(axis=1) * (task < 2) + rng.normal(size=240)
    parts = np.resize(["train"] * 2 + ["validation", "test"], 240)
    frame = pd.DataFrame(x).add_prefix("x").assign(task=task, y=y, split=parts)
    found = relate(frame, tmp_path)

    def verdict(best, sparse):
        results = found.results.set_index("model").assign(standard_error=0.05)
        results.loc[["best-on-validation", "sparse"], "relative_error"] = best, sparse
        results.loc["constant", "error"] = np.inf
        return replace(found, results=results.reset_index()).verdict

    assert np.count_nonzero(found.covariances["sparse"]) <= 12
    assert "better than single-task, but so does `sparse`" in verdict(0.6, 0.62)
    assert "worse than single-task, but so does `sparse`" in verdict(1.3, 1.3)
    assert verdict(0.6, 0.8) == verdict(0.88, 0.97) == "Sharing helps."
    assert verdict(1.3, 1.0) == "Sharing did harm here."


def test_tasks_with_one_test_row_have_the_standard_error_of_their_mean():
    task, targets = np.arange(30), np.random.default_rng(0).normal(size=30)
    split = Split(task[:0], task[:0], task)
    alone, shared = (_rivals.Outcome(np.full((30, 1), g), np.eye(30), 0, 0) for g in (0, 0.3))
    run = {"single-task": alone, "pooled": shared, "best-on-validation": alone}
    table = TaskTable(task[:, None], task, targets, [*map(str, task)], (), [split], [])
    found = summarise(table, [run]).results.set_index("model")
    expected = sem((targets - 0.3) ** 2 - targets**2) / np.mean(targets**2)
    assert found.standard_error["pooled"] == pytest.approx(expected)


def simpson(sizes):
    """Within a task y falls with x. Between tasks it rises, and x varies far more."""
    rng, size = np.random.default_rng(0), np.repeat(sizes, 16)
    x = size + rng.normal(size=len(size))
    y = size - 3 * (x - size) + rng.normal(0, 0.3, len(size))
    parts = np.resize(["train"] * 2 + ["validation", "test"], len(size))
    return pd.DataFrame({"task": [f"t{k}" for k in size], "x": x, "y": y, "split": parts})


def test_a_new_task_gets_the_slopes_that_hold_between_tasks(tmp_path):
    found, new = relate(simpson(range(0, 200, 20)), tmp_path), simpson([10, 170])
    said = studies.Relations.load(tmp_path).predict(new)
    error, (promised, constant) = np.mean((said.y - new.y) ** 2), found._model.new_tasks.errors
    assert error < 30 and promised / 2 < error < 2 * promised and constant > 3000
    assert f"mean squared error was {promised:.3g}" in notes_of(said)
    found._model.new_tasks = None  # as in an older folder
    said = found.predict(new)
    assert np.mean((said.y - new.y) ** 2) > constant and "far worse than a" in notes_of(said)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_new_tasks_are_classified_even_if_one_task_has_all_of_a_class(n_classes):
    rng, task = np.random.default_rng(0), np.arange(4).repeat(50)
    x = np.c_[rng.normal(size=200), np.full(200, np.nan), np.ones(200)]
    y = np.where((task == 0) & (x[:, 0] > 1.5), n_classes - 1, x[:, 0] > 0)
    model = NewTasks.fit(x, _rivals._targets(y, "abc"[:n_classes], 1), task, True)
    own, constant = model.errors
    assert own < 0.1 < 0.4 < constant and model.scores(x).shape == (200, [1, 3][n_classes - 2])


def test_an_answer_that_is_wild_for_its_own_task_is_named(tmp_path):
    found = relate(frame := simpson(range(0, 200, 20)), tmp_path)
    assert "its own task" not in notes_of(found.predict(frame))
    frame.loc[2, "x"] -= 30
    assert "own task's training labels in 1 row, with the id '3'" in notes_of(found.predict(frame))


def test_too_few_rows_are_named_as_the_cause_of_too_few_tasks(tmp_path):
    with pytest.raises(InputError, match="once those with fewer than 7 rows are left out"):
        relate(simpson(range(9))[::3], tmp_path)


def test_the_constant_for_new_tasks_uses_no_feature_where_classes_are_even():
    y = np.resize([0.0, 1.0], 180)
    x = np.random.default_rng(0).normal(3 * y)[:, None]
    assert NewTasks.fit(x, [y], np.arange(6).repeat(30), True).errors[1] == 0.5


def test_a_corrected_record_gives_a_fixed_feature_no_slope_and_a_far_move_is_named(tmp_path):
    frame = planted(n_test=20, d=3).reset_index(drop=True)
    level = 300.0 * pd.factorize(frame.task)[0]
    frame = frame.assign(size=level + (frame.index < 3), age=level + frame.index % 7)
    frame["seldom"] = (level + frame.y).where(frame.index % 5 == 0)
    found = relate(frame, tmp_path)
    assert "two values of 'size', so" in " ".join(found.notes)
    same, grown, aged = (
        found.predict(rows)
        for rows in (frame, frame.assign(size=level + 10), frame.assign(age=level + 40))
    )
    np.testing.assert_allclose(grown.y, same.y)
    assert ["further in 'age'" in notes_of(each) for each in (same, aged)] == [False, True]


def test_rounding_does_not_put_the_chosen_model_ahead_of_a_constant():
    errors = {"single-task": 5, "sparse": 7 - 1e-14, "best-on-validation": 7 - 1e-14, "constant": 7}
    rows = pd.DataFrame({"model": [*errors], "error": errors.values(), "standard_error": 0.01})
    rows["relative_error"] = rows.error / 5
    assert "one constant answer" in studies.Relations(rows, rows, {}, [], "", []).verdict
