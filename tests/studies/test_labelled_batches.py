"""What a new batch's labels show, and how its warnings reach a Python user."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mtlbook import InputError, datasets, gmtl, studies
from mtlbook.datasets._user._new_examples import NewExamples
from mtlbook.studies._analysis._held_out import Heads, Outputs, RunOutputs, take
from mtlbook.studies._deployment._committee import Committee
from mtlbook.studies._deployment._surprise import clear_gap

PRIOR = np.array([[0.7, 0.05], [0.04, 0.21]])
MODEL = gmtl.GaussianExample(PRIOR, separation=0.7)


def outputs(n, mix, seed):
    x, labels = MODEL.sample(n, mix, seed)
    return Outputs(np.arange(n), labels, Heads(tuple(MODEL.log_probs(x))))


VALIDATION = outputs(600, PRIOR, 2000)


def gap(seed, labels, new, test=None, groups=None):
    test = test or outputs(400, PRIOR, seed + 1000)
    runs = [RunOutputs(0, 0, PRIOR, VALIDATION, test)]
    return clear_gap(Committee(None, runs, [new.heads], (), [], groups), labels, None)


def seven_each(people, seed):
    few = outputs(people, PRIOR, seed)
    return replace(take(few, few.rows.repeat(7)), rows=np.arange(7 * people))


def test_rows_of_unnamed_people_are_taken_to_be_as_alike_as_the_study_s():
    test, batches = seven_each(300, 999), [seven_each(15, seed) for seed in range(100)]
    alarms = [
        sum(gap(0, new.labels, new, test, groups) is not None for new in batches)
        for groups in (None, test.rows // 7)
    ]
    assert alarms[0] > 10 and alarms[1] <= 2


def test_a_group_with_few_test_rows_does_not_excuse_a_batch_with_one_task_s_labels():
    new, test = outputs(500, PRIOR, 1), outputs(400, [[0.75, 0.002], [0.002, 0.246]], 2)
    flipped = np.c_[1 - new.labels[:, 0], np.full(500, -1)]
    assert gap(0, flipped, new, test).is_worse


def test_a_shift_to_a_group_with_few_test_rows_is_no_change():
    new = outputs(1000, [[0.3, 0.05], [0.5, 0.15]], 1)
    one_task = np.c_[new.labels[:, 0], np.full(1000, -1)]
    tests = [outputs(400, [[0.72, 0.05], [0.005, 0.225]], seed) for seed in range(8)]
    assert not any(gap(0, one_task, new, test) for test in tests)


def test_test_rows_that_mostly_lack_a_label_are_no_yardstick():
    new, test = outputs(2000, PRIOR, 1), outputs(2000, PRIOR, 2)
    is_sure = test.heads.arrays[0].max(axis=1) > -0.05
    picked = replace(test, labels=np.where(is_sure[:, None] | [True, False], test.labels, -1))
    assert gap(0, new.labels, new, take(test, is_sure)) and not gap(0, new.labels, new, picked)


@pytest.mark.parametrize("hidden", [0, 0.5, 1])
def test_no_label_shift_is_taken_for_a_change_whatever_other_labels_are_missing(hidden):
    rng, alarms = np.random.default_rng(0), 0
    for seed in range(60):
        mix = rng.dirichlet(np.full(4, 0.5)).reshape(2, 2)
        new = outputs(int(rng.choice([10, 50, 500])), mix, seed)
        labels = np.where([False, True] & (rng.random(new.labels.shape) < hidden), -1, new.labels)
        alarms += gap(seed, labels, new) is not None
    assert alarms <= 1


def test_the_usual_accuracy_is_that_of_test_rows_with_the_same_labels():
    new, test = outputs(300, np.full((2, 2), 0.25), 1), outputs(400, PRIOR, 1000)
    labels = np.random.default_rng(0).permutation(new.labels)
    right = pd.Series(test.heads.arrays[0].argmax(axis=1) == test.labels[:, 0])
    by_cell = right.groupby(test.labels @ [2, 1]).mean()
    found = (new.heads.arrays[0].argmax(axis=1) == labels[:, 0]).mean()
    assert gap(0, labels, new) == pytest.approx((found, by_cell[labels @ [2, 1]].mean()))


@pytest.fixture
def study(shop_folder):
    return studies.Study(shop_folder)


def test_labels_with_a_new_meaning_overturn_the_diagnosis(study, shop_table, caplog):
    table = shop_table(300, 5)
    assert studies.evaluate(study, table).diagnosis.shift == "none"
    assert "does not explain" not in caplog.text
    found = studies.evaluate(study, table.assign(size=table["size"].to_numpy()[::-1]))
    assert found.diagnosis.shift == "other" and not found.expected
    assert str(found).startswith("The labelled rows fit no label shift")
    assert "for size, a run at α = 0 gets" in caplog.text


def test_rows_that_do_far_better_than_the_test_rows_are_doubted():
    new = outputs(600, PRIOR, 1)
    easy = take(new, new.heads.arrays[0].argmax(axis=1) == new.labels[:, 0])
    said = gap(0, easy.labels, easy).warning("a")
    assert "gets 100% of" in said and "may be easier, or else copies" in said


def test_labels_under_another_heading_are_pointed_out(study, shop_table):
    notes = studies.evaluate(study, shop_table(50, 5).rename(columns={"hat": "truth"})).notes
    assert "No column is named 'hat', so that task is not scored. Its classes are in 'truth'" in (
        " ".join(notes)
    )


def test_rows_of_a_new_class_are_set_against_the_scores(study, shop_table, caplog):
    table = shop_table(300, 5)
    studies.evaluate(study, table.assign(hat=table["hat"].mask(table.index < 60, "None")))
    assert (
        "no class 'None', so 60 rows went unscored" in caplog.text and "0.800 times" in caplog.text
    )
    with pytest.raises(InputError, match="train again if it is a new class"):
        studies.evaluate(study, table.assign(hat=table["hat"].mask(table.index < 200, "cap")))


@pytest.mark.parametrize(
    ("folders", "expected", "said"),
    [
        (["Cap", "bare", "unsorted", "unsorted", "unsorted"], [1, 0, -1, -1, -1], "true labels"),
        (["0", "1", "2"], [-1] * 3, "classes of 'size', but that is unclear"),
        (["yes", "no"], [-1] * 2, "classes of 'old', 'wet', but that is unclear"),
        (["cap", "cap"], [-1] * 2, ""),
    ],
)
def test_folders_are_labels_only_where_that_is_clear(folders, expected, said):
    classes = {"hat": ["bare", "cap"], "size": [*"01"], "old": ["no", "yes"], "wet": ["no", "yes"]}
    new = NewExamples([f"new/{name}/a.jpg" for name in folders], np.empty(0), ())
    labels, notes = datasets.find_labels(new, classes, (), ())
    assert labels[:, 0].tolist() == expected and (labels[:, 1:] == -1).all()
    assert said in notes[0] if said else not notes


def test_python_users_see_warnings_without_asking(study, shop, shop_table, tmp_path, caplog):
    studies.predict(study, shop_table(300, 5).eval("a = a * 1000"))
    assert "Warning: column 'a'" in caplog.text
    table = shop_table(400, 0).assign(weight=[f"{k % 40} kg" for k in range(400)])
    studies.run(shop, tmp_path, jobs=1, data=table, methods=["stn"], seeds=1)
    assert "have a unit" in caplog.text


def test_rows_of_a_new_class_do_not_make_the_others_a_biased_pick(study, shop_table):
    table = shop_table(600, 5)
    picked = table["b"] > table["b"].quantile(0.6)
    for label, is_biased in [("huge", False), ("", True)]:
        notes = studies.evaluate(study, table.assign(size=table["size"].mask(picked, label))).notes
        assert ("for size, the labelled rows are unlike" in " ".join(notes)) == is_biased


@pytest.mark.parametrize("empty", [0, 7])
def test_answers_join_their_own_rows_though_some_are_empty(study, shop_table, empty, tmp_path):
    table = shop_table(40, 5)[["a", "b"]].sample(frac=1, random_state=0)
    whole = studies.predict(study, table.sort_index())
    table.iloc[empty] = np.nan
    found = studies.predict(study, table)
    assert found["size"].equals(whole["size"][table.index.delete(empty)])
    table.to_csv(tmp_path / "new.csv", index=False)
    notes = studies.predict(study, tmp_path / "new.csv").attrs["notes"]
    assert any(
        note.startswith("Warning") and f"number {empty + 1} is row {empty + 3}" in note
        for note in notes
    )


@pytest.mark.parametrize("n_respelt", [0, 60])
def test_labels_that_overrule_own_up_to_unscored_rows(study, shop_table, monkeypatch, n_respelt):
    monkeypatch.setattr(
        "mtlbook.studies._deployment._evaluate._overruled", lambda *_: "recommended"
    )
    table = shop_table(300, 5)
    found = studies.evaluate(
        study, table.assign(hat=table["hat"].mask(table.index < n_respelt, "Y?"))
    )
    (note,) = (note for note in found.notes if "For hat, the labelled rows overrule" in note)
    assert ("spell a class another way" in note) == bool(n_respelt)
