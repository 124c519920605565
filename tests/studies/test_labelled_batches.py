"""What a new batch's labels show, and how its warnings reach a Python user."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from mtlbook import InputError, gmtl, studies
from mtlbook.studies._analysis._held_out import Heads, Outputs, RunOutputs, take
from mtlbook.studies._deployment._committee import Committee
from mtlbook.studies._deployment._surprise import clear_gap, shown_by_labels

PRIOR = np.array([[0.7, 0.05], [0.04, 0.21]])
MODEL = gmtl.GaussianExample(PRIOR, separation=0.7)


def outputs(n, mix, seed):
    x, labels = MODEL.sample(n, mix, seed)
    return Outputs(np.arange(n), labels, Heads(tuple(MODEL.log_probs(x))))


def gap(seed, labels, new):
    test = outputs(400, PRIOR, seed + 1000)
    return clear_gap([RunOutputs(0, 0, PRIOR, test, test)], [new.heads], labels, None, None)


@pytest.mark.parametrize("hidden", [0, 0.5, 1])
def test_no_label_shift_is_taken_for_a_change_whatever_other_labels_are_missing(hidden):
    rng, alarms = np.random.default_rng(0), 0
    for seed in range(150):
        mix = rng.dirichlet(np.full(4, 0.5)).reshape(2, 2)
        new = outputs(int(rng.choice([10, 50, 500])), mix, seed)
        labels = np.where([False, True] & (rng.random(new.labels.shape) < hidden), -1, new.labels)
        alarms += gap(seed, labels, new) is not None
    assert alarms <= 2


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
    assert "No label shift does" not in caplog.text
    found = studies.evaluate(study, table.assign(size=table["size"].to_numpy()[::-1]))
    assert found.diagnosis.shift == "other" and not found.expected
    assert str(found).startswith("The labelled rows fit no label shift")
    assert "for size, a run at α = 0 gets" in caplog.text


def test_rows_that_do_far_better_than_the_test_rows_are_doubted():
    new, test = outputs(600, PRIOR, 1), outputs(400, PRIOR, 2)
    easy = take(new, new.heads.arrays[0].argmax(axis=1) == new.labels[:, 0])
    runs, advice = [RunOutputs(0, 0, PRIOR, test, test)], SimpleNamespace(main="a")
    committee = Committee(advice, runs, [easy.heads], (), [], None)
    has_changed, (said,) = shown_by_labels(committee, easy.labels, easy.rows < 0, None)
    assert not has_changed and "gets 100% of" in said and "may be easier, or else copies" in said


def test_labels_under_another_heading_are_pointed_out(study, shop_table):
    notes = studies.evaluate(study, shop_table(50, 5).rename(columns={"hat": "truth"})).notes
    assert "No column is named 'hat', so that task is not scored. Its classes are in 'truth'" in (
        " ".join(notes)
    )


def test_a_word_for_no_label_is_no_new_class(study, shop_table):
    table = shop_table(300, 5)
    blank, worded, new = (
        table.assign(hat=table["hat"].mask(table.index >= 100, word)) for word in ("", "NA", "cap")
    )
    assert str(studies.evaluate(study, worded)) == str(studies.evaluate(study, blank))
    with pytest.raises(InputError, match="If it is a new class, train again"):
        studies.evaluate(study, new)


def test_python_users_see_warnings_without_asking(study, shop, shop_table, tmp_path, caplog):
    studies.predict(study, shop_table(300, 5).eval("a = a * 1000"))
    assert "Warning: column 'a'" in caplog.text
    table = shop_table(400, 0).assign(weight=[f"{k % 40} kg" for k in range(400)])
    studies.run(shop, tmp_path, jobs=1, data=table, methods=["stn"], seeds=1)
    assert "have a unit" in caplog.text
