import json

import numpy as np
import pandas as pd
import pytest

from mtlbook import InputError
from mtlbook.datasets import TableSource, describe, read_labelled, split_rows
from mtlbook.datasets._user._new_examples import read_inputs

TASKS = ["hat", "colour"]
SPLIT = ["train"] * 30 + ["Val"] * 6 + [" test"] * 6


@pytest.fixture
def read(write):
    def labelled(frame, tasks=TASKS, **settings):
        return read_labelled(TableSource(table=write(frame), **settings), tasks)

    return labelled


def noted(data, *words):
    return any(all(word in note for word in words) for note in data.notes)


def test_check_contract_on_labels_alone(write):
    source = TableSource(table=write(" Hat ,n\nyes,10\nno,9\nno,9\n,10\nyes,\n"))
    description = describe(source, ["hat", "n"])
    expected = {
        "rows": 5,
        "classes": {"Hat": ["no", "yes"], "n": ["10", "9"]},
        "missing": {"Hat": 1, "n": 1},
        "joint": [[0, 2], [1, 0]],
        "empty_cells": [["no", "10"], ["yes", "9"]],
        "features": [],
        "problems": [],
    }
    assert json.loads(description.to_json()).items() >= expected.items()
    assert "Empty cells: ('no', '10'), ('yes', '9')" in description.to_text()
    assert noted(description.data, "never occur: 2 of 4")
    with pytest.raises(InputError, match="no inputs"):
        read_labelled(source, ["hat", "n"])


def test_three_tasks_in_the_order_asked(frame, write):
    source = TableSource(table=write(frame.assign(size=list("abcdefg") * 6)))
    description = describe(source, ["size", "hat", "colour"])
    assert json.loads(description.to_json())["joint"] == np.ones((7, 2, 3)).tolist()
    assert "7 × 2 × 3" in description.to_text()


@pytest.mark.parametrize(
    ("spellings", "classes"),
    [
        (["no", "Yes", "no", "yes", "no", " yes "], ("no", "yes")),
        (["0", "1", "0.0", "1.0", "-0", "+1"], ("0", "1")),
    ],
)
def test_spellings_merge_and_are_reported(spellings, classes, frame, read):
    data = read(frame.assign(hat=spellings * 7))
    assert data.classes[0] == classes
    assert data.labels[:, 0].tolist() == [0, 1] * 21
    assert noted(data, "merged", repr(spellings[-1]))


def test_codes_that_differ_stay_apart(frame, read):
    names = ["007", "1.1", "1.10", "7", "y", "yes"]
    data = read(frame.assign(hat=names * 7))
    assert list(data.classes[0]) == names
    assert noted(data, "'y', 'yes' are separate")


def test_thousands_in_a_class_are_no_decimals(frame, read):
    data = read(frame.assign(hat=["1", "1,00", "1,000", "20,000", "0,000", "0"] * 7))
    assert data.classes[0] == ("0", "1", "1,000", "20,000")


def test_a_blank_label_is_missing_for_its_task_only(frame, read):
    frame.loc[1, "hat"] = " "
    assert read(frame).labels[:3].tolist() == [[0, 0], [-1, 1], [0, 2]]


def test_words_for_missing_are_classes_until_declared(frame, read):
    frame = frame.assign(hat=["-1", "1", "NA", "None", "0", "1"] * 7)
    data = read(frame)
    assert data.classes[0] == ("-1", "0", "1", "NA", "None")
    assert noted(data, "'-1', 'NA', 'None'", "missing")
    assert read(frame, missing=[-1, "na", "None"]).labels[:6, 0].tolist() == [-1, 1, -1, -1, 0, 1]


def test_odd_class_names_stay_text(frame, read):
    names = ["<script>", "$x_$", "{{x}}", "=1+1", "../x", "#1"]
    assert read(frame.assign(hat=names * 7)).classes[0] == tuple(sorted(names))


def test_one_vocabulary_across_the_split(frame, read):
    frame = frame.assign(split=SPLIT, colour=list("abc") * 12 + list("acacad"))
    data = read(frame)
    assert data.labels[split_rows(data, 0).test, 1].tolist() == [0, 2, 0, 2, 0, 3]
    assert noted(data, "'d' is not in the training rows")
    assert noted(data, "only one row", "'d'")
    data = read(frame, min_class_count=2)
    assert (len(data), len(data.inputs), len(data.split)) == (41, 41, 41)
    assert data.classes[1] == ("a", "b", "c")
    assert noted(data, "dropped 1 row", "'d'")


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"hat": "yes"}, {}, "'hat' has only the class 'yes'"),
        ({"hat": ""}, {}, "'hat' has no labels"),
        ({"hat": np.arange(42) / 7}, {}, "a measurement"),
        ({"hat": ["a", "b", ""] * 14, "colour": ["", "", "c", "", "", "d"] * 7}, {}, "every task"),
        ({"split": SPLIT, "hat": ["a", "b"] * 18 + [""] * 6}, {}, "test rows have no label"),
        ({"split": ["train", "val"] * 21}, {}, "no test rows"),
        ({"split": SPLIT, "who": np.arange(42) // 4}, {"group_column": "who"}, "'7' in row 32"),
        ({"who": np.arange(42) % 3}, {"group_column": "who"}, "7 groups"),
    ],
)
def test_what_stops_a_study_is_listed_and_refused(columns, settings, message, frame, write):
    source = TableSource(table=write(frame.assign(**columns)), **settings)
    description = describe(source, TASKS)
    assert message in description.problems[0]
    assert message in description.to_text()
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read_labelled(source, TASKS)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tasks": ["hat", "HAT"]}, "'hat' is given twice"),
        ({"features": ["hat", "price"]}, "'hat' is given twice"),
        ({"features": ["price"], "exclude": ["Price"]}, "'price' is under both"),
        ({"exclude": ["prize"]}, "Did you mean 'price'"),
        ({"min_class_count": 50}, "leaves no row"),
        ({"split_column": "id"}, "row 2, column 'id'"),
        ({"image_column": "id"}, "Give the folder"),
        ({"images": "no-such-folder"}, "does not exist"),
        ({"feature": ["price"]}, "Extra inputs"),
    ],
)
def test_bad_settings(settings, message, frame, read):
    with pytest.raises(ValueError, match=message):
        read(frame, **settings)


def test_the_grid_limit(read):
    with pytest.raises(InputError, match=r"400 .* × 400 .*limit of 100,000"):
        read(pd.DataFrame({"hat": range(400), "colour": range(400)}))


def test_ids_are_never_features(frame, read):
    rng = np.random.default_rng(0)
    frame.insert(0, "patient", rng.choice(10**6, 42, replace=False))
    frame = frame.assign(
        userId=rng.integers(9, size=42), n=rng.permutation(42), lipid=rng.integers(9, size=42)
    )
    assert read(frame).feature_names == ("height", "price", "lipid")
    assert noted(read(frame), "share their 'userId'", "group_column")
    assert read(frame, id_column="lipid", exclude=["Price"]).feature_names == ("height",)
    assert read(frame, features=["n", "price"]).feature_names == ("n", "price")


def test_a_copy_of_a_label_is_flagged(frame, read):
    frame = frame.assign(
        code=[7, 3, 5] * 14, almost=[1, 1] + [0, 1] * 20, tag=[0, 0, 1, 1] * 10 + [0, 0]
    )
    data = read(frame)
    assert data.feature_names == ("height", "price", "almost", "tag")
    assert data.inputs[:, 2].tolist() == frame.almost.tolist()
    assert noted(data, "copy of the task 'colour'", "'code'")
    assert noted(data, "'almost' nearly gives away the task 'hat'")
    assert not noted(data, "'tag'")
    assert noted(read(frame, features=["code"]), "'code' is a copy")


def test_blank_features_are_reported_and_text_is_named(frame, read):
    frame = frame.astype({"price": object})
    frame.loc[[2, 4], "price"] = ["", "n/a"]
    data = read(frame)
    assert np.argwhere(np.isnan(data.inputs)).tolist() == [[2, 1], [4, 1]]
    assert noted(data, "2 feature cells", "'price'", "imputed")
    for cell, message in [("cheap", "not a number"), ("1e50", "too large")]:
        frame.loc[6, "price"] = cell
        with pytest.raises(InputError, match=f"row 8, column 'price': '{cell}' is {message}"):
            read(frame)


def test_split_and_group_columns_are_obeyed(frame, read):
    expected = [0] * 30 + [1] * 6 + [2] * 6
    assert read(frame.assign(Split=SPLIT)).split.tolist() == expected
    assert read(frame.assign(part=expected), split_column="part").split.tolist() == expected
    assert read(frame.assign(split=SPLIT), exclude=["split"]).split is None
    data = read(frame.assign(group=np.arange(42) // 3))
    assert data.feature_names == ("height", "price")
    assert sum(len(set(rows // 3)) for rows in split_rows(data, 0)) == 14
    data = read(frame.assign(who=["007", "7", "", "", "Ab", "ab"] * 7), group_column="who")
    assert data.groups[:9].tolist() == [0, 1, 2, 3, 4, 4, 0, 1, 5]


def test_new_features_are_read_by_name(write):
    path = write("id;Price;hat;height\n007;1,5;;2\n7;;no;3\n")
    ids, inputs, notes, *_ = read_inputs(path, feature_names=["height", "price"])
    assert ids == ["007", "7"]
    np.testing.assert_array_equal(inputs, [[2, 1.5], [3, np.nan]])
    assert "imputed" in notes[0]
    with pytest.raises(InputError, match="no column 'age'"):
        read_inputs(path, feature_names=["age"])
    with pytest.raises(InputError, match="no table"):
        read_inputs(path.parent, feature_names=["age"])


def test_ids_fall_back_on_a_name_and_then_on_the_order(write):
    assert read_inputs(write("gene,x\na,1\nb,2\n"), feature_names=["x"])[0] == ["a", "b"]
    assert read_inputs(write("y,x\n0.5,1\n0.7,2\n"), feature_names=["x"])[0] == ["1", "2"]


def test_a_blank_column_gives_no_ids(write):
    assert read_inputs(write("x,id\n1.5,\n2.5,\n"), feature_names=["x"])[0] == ["1", "2"]


def test_ids_by_order_say_when_rows_were_passed_over(write):
    ids, _, notes, *_ = read_inputs(write("x,y\n1,2\n,\n3,4\n"), feature_names=["x", "y"])
    assert ids == ["1", "2"]
    assert "number 2 is row 4" in notes[-1]
    notes = read_inputs(write("x,y\n1,2\n3,4\n"), feature_names=["x", "y"])[2]
    assert notes == ("The ids are the rows' order, from 1.",)


def test_new_rows_with_no_feature_are_named(write):
    ids, _, notes, *_ = read_inputs(write("id,x,y\n,-,-\na,1,\nb,,\n"), feature_names=["x", "y"])
    assert ids == ["", "a", "b"]
    assert "No feature has a value in row 2, 4" in " ".join(notes)
    with pytest.raises(InputError, match="no value in 'x', 'y'"):
        read_inputs(write("id,x,y\na,,\nb,NA,\n"), feature_names=["x", "y"])


def test_fashion_products(real_data):
    source = TableSource(table=real_data("fashion-products") / "labels.csv", min_class_count=50)
    data = describe(source, ["article", "color"]).data
    assert (len(data), data.n_classes) == (9439, (31, 20))
