"""Reading a long table of small tasks."""

import numpy as np
import pandas as pd
import pytest

from mtlbook import InputError
from mtlbook.datasets import TableSource
from mtlbook.datasets._user._task_table import read_task_table


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 2)).round(3)
    columns = {"site": np.repeat(["b", "a", "c"], 20), "x": x[:, 0], "z": x[:, 1]}
    return pd.DataFrame(columns | {"y": np.where(x[:, 0] > 0, "yes", "no")})


@pytest.fixture
def read(tmp_path):
    def read(frame, kind=None, task="site", **options):
        frame.to_csv(tmp_path / "t.csv", index=False)
        return read_task_table(TableSource(table=tmp_path / "t.csv", **options), task, "y", kind)

    return read


def test_each_row_is_tested_once_and_each_task_is_in_every_part(frame, read):
    table = read(frame)
    assert table.tasks == ("a", "b", "c") and table.classes == ("no", "yes")
    np.testing.assert_allclose(table.features, frame[["x", "z"]], rtol=1e-6)
    assert sorted(np.concatenate([split.test for split in table.splits])) == list(range(60))
    for split in table.splits:
        assert sorted(np.concatenate(split)) == list(range(60))
        assert all(set(table.task[part]) == {0, 1, 2} for part in split)


@pytest.mark.parametrize("label", ["classes", "numbers"])
def test_ids_and_copies_of_the_label_are_never_features(frame, read, label):
    frame["y"] = (frame.x > 0).astype(int) if label == "classes" else frame.x * frame.z
    table = read(frame.assign(patient_id=np.arange(60) % 30, n=np.arange(60), again=frame.y * 2.54))
    assert table.features.shape == (60, 2)
    assert "some rows share their 'patient_id'" in " ".join(table.notes)


def test_tiny_and_one_class_tasks_and_blank_labels_are_named(frame, read):
    extra = [frame[:3].assign(site="tiny"), frame[:9].assign(site="pure", y="no")]
    table = read(pd.concat([frame, *extra, frame[:1].assign(y=None)]))
    notes = " ".join(table.notes)
    assert table.tasks == ("a", "b", "c") and len(table.task) == 60
    assert "fewer than 7 rows: 'tiny'" in notes and "only one label: 'pure'" in notes
    assert "1 row with no task or label: 74" in notes


@pytest.mark.parametrize(
    ("values", "kind", "n_classes"),
    [([0, 1], None, 2), ([-0.5, 0.5], None, 2), ([1, 2, 3], None, 3), ([1, 2, 3], "regression", 0),
     ([0.5, 1, 2], None, 0), (range(12), None, 0), ([0, 1, "NA"], None, 2)],
)  # fmt: skip
def test_the_kind_of_label(frame, read, values, kind, n_classes):
    assert len(read(frame.assign(y=np.resize(values, 60)), kind).classes) == n_classes


def test_a_split_column_is_obeyed_and_a_task_with_no_training_rows_is_named(frame, read):
    frame["split"] = np.where((frame.site == "a") | (frame.index % 4 == 0), "test", "train")
    table = read(frame)
    (split,) = table.splits
    assert table.tasks == ("b", "c") and "training rows: 'a'" in table.notes[-1]
    tested = frame[(frame.site != "a") & (frame.split == "test")]
    np.testing.assert_allclose(table.features[split.test, 0], tested.x, rtol=1e-6)


def test_a_group_stays_on_one_side_across_tasks(frame, read):
    person = np.arange(60) % 20
    for split in read(frame.assign(person=person), group_column="person").splits:
        assert not set(person[split.test]) & set(person[split.train])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"site": "a"}, {}, "under two usable tasks"),
        ({"site": range(60)}, {}, "fewer than 7 rows"),
        ({"y": ""}, {}, "under two usable tasks"),
        ({}, {"task": "y"}, "'y' is given twice"),
        ({}, {"group_column": "site"}, "cannot be the group column too"),
        ({}, {"task": "sight"}, "Did you mean 'site'"),
        ({}, {"features": ["y"]}, "'y' is given twice"),
        ({}, {"exclude": ["x", "z"]}, "no column"),
        ({}, {"kind": "regression"}, "row 2, column 'y'.*not a number"),
        ({}, {"kind": "regresion"}, "Did you mean 'regression'"),
        ({"y": [f"c{i % 20}" for i in range(60)]}, {}, "20 classes"),
    ],
)
def test_faults_are_explained(frame, read, change, options, message):
    with pytest.raises(InputError, match=message):
        read(frame.assign(**change), **options)


def test_declared_classes_may_mix_numbers_and_text(frame, read):
    table = read(frame.assign(y=["1", "2", "3+"] * 20), "classification")
    assert table.classes == ("1", "2", "3+")


def test_what_gives_a_regressed_label_away_is_named(frame, read):
    wage = np.exp(frame.x + frame.z)
    frame = frame.assign(y=wage, cents=100 * wage, log=np.log(wage))
    notes = " ".join(read(frame).notes)
    assert "a copy of the task 'y': 'cents'" in notes and "'log' nearly gives away" in notes
    assert notes.count("gives away") == 1
    assert "'cents' is a copy" in " ".join(read(frame, features=["cents"]).notes)
