"""DataFrames as they come: what is read of them, and what comes back."""

from dataclasses import replace
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from mtlbook import InputError, datasets, studies
from mtlbook.datasets._tables._reading import read_table

QUICK = {"jobs": 1, "seeds": 1, "n_shifts": 10, "methods": ["stn"]}
ZONES = ["Asia/Tokyo", "Europe/Berlin", "America/New_York"]
COLUMNS = {
    "zones": pd.Series([pd.Timestamp("2024-03-01 09:30", tz=zone) for zone in ZONES], dtype=object),
    "days and moments": pd.Series([date(2024, 3, 1), datetime(2024, 3, 2, 9, 30), None]),
    "bands": pd.cut(pd.Series([1, 5, None]), [0, 2, 9]),
    "periods": pd.Series(pd.period_range("2024-03-01", periods=3)),
    "booleans": pd.Series([True, False, True], dtype="category"),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_is_read_as_its_csv_file_is(kind, tmp_path):
    frame = pd.DataFrame({"x": COLUMNS[kind], "y": [*"abc"]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert read_table(frame).text("x") == read_table(tmp_path / "t.csv").text("x")


def test_periods_and_long_codes_keep_their_spelling_in_parquet_too(tmp_path):
    frame = pd.DataFrame({"day": COLUMNS["periods"], "code": [4006381333931, None, 7]})
    frame.assign(half=[0.5, 1e20, 1]).to_parquet(tmp_path / "t.parquet")
    for table in read_table(frame), read_table(tmp_path / "t.parquet"):
        assert table.text("code") == ["4006381333931", "", "7"]
        assert table.text("day")[0] == "2024-03-01"
    assert table.numbers("half").tolist() == [0.5, 1e20, 1]


def test_answers_compare_with_the_frame_s_own_labels(shop_table, tmp_path):
    table = shop_table(400, 0).set_index("id")
    table = table.assign(hat=table["hat"] == "yes", size=table["size"].factorize()[0] - 1)
    study = studies.run(table, tmp_path, tasks=["hat", "size"], **QUICK)
    for new in table, table[["a", "b"]], table.astype({"hat": str, "size": str}):
        found = studies.predict(study, new, alpha=0)
        truth = new if "hat" in new else table
        assert (found[["hat", "size"]] == truth[["hat", "size"]]).mean().min() > 0.7
        assert found.sort_values("id")["id"].tolist() == table.index.tolist()
    table.to_csv(tmp_path / "new.csv")
    assert {*studies.predict(study, tmp_path / "new.csv")["size"]} == {"-1", "0", "1"}


def test_labelled_data_takes_frames_and_refuses_their_columns_in_another_order():
    inputs = pd.DataFrame({0: [0.5, 1, 2], 1: [True, False, True]})
    labels = pd.DataFrame({"a": [0, 1, None], "b": [1, 0, 1]}, dtype="Int64")
    classes = (("n", "y"),) * 2
    given = datasets.LabelledData(
        inputs, labels, labels.columns, classes, feature_names=inputs.columns
    )
    data = datasets.checked(given)
    assert (data.tasks, data.feature_names) == (("a", "b"), ("0", "1"))
    assert data.labels.tolist() == [[0, 1], [1, 0], [-1, 1]] and data.inputs[:, 1].sum() == 2
    for swapped in {"labels": labels[["b", "a"]]}, {"inputs": inputs[[1, 0]]}:
        with pytest.raises(InputError, match="Put them as named"):
            datasets.checked(replace(given, **swapped))


def test_a_change_in_place_gives_data_another_name(tmp_path):
    column, photo = datasets.Column("c", "category", np.array([*"ab"], object)), tmp_path / "a.png"
    photo.write_text("before")
    table = datasets.LabelledData(np.ones((2, 1)), [[0], [1]], ("t",), ("ny",), columns=(column,))
    photos = replace(table, inputs=datasets.ImageFiles((photo, photo)), columns=())
    before = [datasets.checked(data).digest for data in (table, photos)]
    column.values[0] = "b"
    photo.write_text("after")
    assert not {*before} & {datasets.checked(data).digest for data in (table, photos)}


def test_saved_outputs_may_be_a_frame(tmp_path):
    def outputs(seed):
        rng = np.random.default_rng(seed)
        chances = rng.random(300)
        return pd.DataFrame({"a": rng.binomial(1, chances), "a:0": 1 - chances, "a:1": chances})

    files = {part: tmp_path / f"{part}.csv" for part in ("validation", "test")}
    for seed, file in enumerate(files.values()):
        outputs(seed).to_csv(file, index=False)
    study = studies.run({"data": files | {"kind": "probabilities"}}, tmp_path / "s", tasks=["a"])
    new = outputs(2).sample(frac=1, random_state=0)
    found = studies.predict(study, new, alpha=0)
    assert (found["a"] == (new["a:1"] > 0.5)).all()
    new.to_csv(tmp_path / "new.csv", index=False)
    from_frame, from_file = (studies.evaluate(study, s) for s in (new, tmp_path / "new.csv"))
    assert str(from_frame) == str(from_file)


def test_an_object_of_the_wrong_kind_is_named(shop_table, tmp_path):
    table = shop_table(200, 0)[["a", "b", "hat", "size"]].set_axis(range(4), axis=1)
    study = studies.run(table, tmp_path, tasks=[2, 3], recipe={"epochs": 1}, **QUICK)
    assert len(studies.predict(study, table.assign(**{"7": range(200)}), id_column=7)) == 200
    faults = {
        "got a numpy.ndarray": lambda: studies.predict(study, table.to_numpy()),
        "got a dict": lambda: studies.evaluate(study, table.to_dict()),
        "studies.load": lambda: studies.predict(tmp_path, table),
        "DataFrame or LabelledData": lambda: studies.run(table.to_numpy(), tmp_path),
        "takes numbers": lambda: study.apply([["red", "blue"]], None, "stn", "2"),
        "infinite": lambda: study.apply(np.array([[1, np.inf]]), None, "stn", "2"),
    }
    for cause, call in faults.items():
        with pytest.raises(InputError, match=cause):
            call()


@pytest.mark.parametrize("preset", ["mlp", "table"])
def test_apply_finds_a_frame_s_columns_by_name(shop_table, tmp_path, preset):
    table, recipe = shop_table(200, 0)[["a", "b", "hat", "size"]], {"preset": preset, "epochs": 1}
    study = studies.run(table, tmp_path, tasks=["hat", "size"], recipe=recipe, **QUICK)
    numbers = table[["a", "b"]].to_numpy()
    given = numbers, table[["b", "hat", "a"]].rename(columns=str.upper), pd.DataFrame(numbers)
    with pytest.raises(InputError, match="lacks the study's column 'b'"):
        study.apply(table[["a"]].reset_index(), None, "stn", "hat")
    expected, *others = (study.apply(each, None, "stn", "hat").arrays[0] for each in given)
    assert all((found == expected).all() for found in others)
    if preset == "table":  # its encoder clips
        assert np.isfinite(study.apply(np.array([[1, np.inf]]), None, "stn", "hat").arrays[0]).all()


def test_a_class_of_saved_outputs_that_pandas_blanks_is_named():
    frame = pd.DataFrame({"a": ["belt", "None"], "a:belt": [0.9, 0.2], "a:None": [0.1, 0.8]})
    for labels, warns in [(frame["a"], False), (["belt", None], True), ([None, None], False)]:
        notes = datasets.read_outputs(frame.assign(a=labels), ["a"], "probabilities").notes
        assert any("no 'None'" in note for note in notes) == warns


def test_apply_refuses_pixels_on_another_scale_and_no_inputs(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(60, 1, 12, 12), dtype=np.uint8)
    data = datasets.LabelledData(pixels, np.arange(60)[:, None] % 2, ("a",), (("no", "yes"),))
    study = studies.run(data, tmp_path, recipe={"epochs": 1}, **QUICK)
    scaled = [pixels / 255, (pixels / 255 - 0.13) / 0.31, pixels - 120.0, pixels * np.uint16(257)]
    study.apply(1.1 * pixels - 12, None, "nps", "a")  # as a bicubic resize leaves them
    for given, fault in *((each, "0 to 255") for each in scaled), (pixels[:0], "no inputs"):
        with pytest.raises(InputError, match=fault):
            study.apply(given, None, "nps", "a")
    whole, halves = (study.apply(x, None, "nps", "a") for x in (pixels, pixels.astype(np.float16)))
    np.testing.assert_allclose(whole.arrays, halves.arrays, atol=1e-5)
