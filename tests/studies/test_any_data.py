"""Mixed tables, text, frames, one task and a reader's own module, from `run` to `predict`."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from torch import nn

from mtlbook import InputError, datasets, publish, studies
from mtlbook.datasets import Column
from mtlbook.datasets._user._spellings import spelt_as_trained
from mtlbook.networks import TableEncoder

QUICK = {"jobs": 1, "seeds": 1, "n_shifts": 20}
TASKS = ["late", "angry"]


def parcels(n, seed):
    """One task is written in a category and a date, and the other in the words."""
    rng = np.random.default_rng(seed)
    far, angry, days = rng.random(n) < 0.5, rng.random(n) < 0.3, rng.integers(700, size=n)
    sent = pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D")
    moods = np.where(angry, "awful", "fine")
    return pd.DataFrame(
        {
            "id": [f"p{k}" for k in range(n)],
            "town": np.where(far, rng.choice(["Ax", "By"], n), rng.choice(["Cz", "Dw"], n)),
            "sent": sent,
            "weight": rng.normal(size=n),
            "remark": [f"it was {mood} on try {k}" for k, mood in enumerate(moods)],
            "late": np.where(far | (sent.day_of_week == 6), "yes", "no"),
            "angry": np.where(angry, "yes", "no"),
        }
    )


def test_every_kind_of_column_is_learnt_from_and_stored_without_pickle(tmp_path):
    study = studies.run(parcels(1500, 0), tmp_path / "s", tasks=TASKS, methods=["csn"], **QUICK)
    new = parcels(200, 1)
    new.loc[0, "town"], new.loc[1, ["remark", "sent"]] = "Unheard of", None
    new[new.columns[::-1]].drop(columns=TASKS).to_csv(tmp_path / "new.csv", index=False)
    found = studies.predict(studies.Study(tmp_path / "s"), tmp_path / "new.csv", alpha=0)
    assert found.id.tolist() == new.id.tolist()
    assert (found[TASKS] == new[TASKS]).mean().min() > 0.97
    (unknown,) = (note for note in found.attrs["notes"] if "tells the model nothing" in note)
    assert "'town'" in unknown and "1 row of 200" in unknown and "unheard of" in unknown.lower()
    assert studies.predict(study, new, alpha=0).equals(found)
    assert {path.suffix for path in (tmp_path / "s/runs").iterdir()} == {".safetensors"}
    assert "Free text, by its words: 'remark'." in study.inputs
    with pytest.raises(InputError, match="no column 'town'"):
        studies.predict(study, new.drop(columns="town"))


def test_the_encoder_sees_training_rows_alone_and_survives_json():
    texts = np.array(["a red hat", "a blue hat", "red hat", "blue red", "blue a"] * 4, object)
    numbers, train = np.arange(20, dtype=np.float32)[:, None], np.arange(15)
    columns = [Column("t", "text", texts), Column("c", "category", texts)]
    encoder = TableEncoder.fit(numbers, columns, train, levels=True)
    found = (
        TableEncoder(**json.loads(encoder.model_dump_json())).transform(numbers, columns).toarray()
    )
    words = TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), min_df=2).fit(texts[train])
    expected = [
        (numbers - 7) / numbers[train].std(),
        words.transform(texts).toarray(),
        pd.get_dummies(texts),
    ]
    np.testing.assert_allclose(found, np.hstack(expected).astype(float), atol=1e-6)
    texts[15:], numbers[15:] = "never seen", 1e9
    assert TableEncoder.fit(numbers, columns, train, levels=True) == encoder


def test_a_reader_s_module_trains_predicts_and_is_never_confused_with_another(shop_table, tmp_path):
    def module(activation):
        return lambda shape: nn.Sequential(nn.Linear(shape[0], 16), activation())

    table, settings = shop_table(400, 0), QUICK | {"recipe": {"learning_rate": 0.03, "epochs": 5}}
    runs = []
    for make in (module(nn.Tanh), module(nn.Tanh), module(nn.ReLU)):
        study = studies.run(table, tmp_path, tasks=["hat", "size"], backbone=make, **settings)
        runs.append(len([*tmp_path.glob("runs/*")]))
    assert runs[0] == runs[1] < runs[2]
    assert "csn" not in study.methods and "CSN is left out" in study.notes[-1]
    assert (
        studies.predict(study, table, backbone=make, alpha=0)["size"] == table["size"]
    ).mean() > 0.7
    with pytest.raises(InputError, match="give the function again"):
        studies.predict(study, table)
    for wrong, message in [(nn.ReLU(), "a function"), (lambda: nn.Linear(9, 3), r"shape \(n, 2\)")]:
        with pytest.raises(InputError, match=message):
            studies.run(table, tmp_path / "other", tasks=["hat", "size"], backbone=wrong)
    assert not (tmp_path / "other").exists()


def test_labelled_data_is_a_study_and_is_checked_first(tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 3))
    data = datasets.LabelledData(x, (x[:, :2] > 0) * 1, ("a", "b"), (("n", "y"),) * 2)
    study = studies.run(data, tmp_path, methods=["stn"], **QUICK)
    assert study.results().in_distribution().accuracy.min() > 0.85
    with pytest.raises(InputError, match=r"labels must be integers below \(2, 2\)"):
        studies.run(datasets.LabelledData(x, data.labels + 1, data.tasks, data.classes), tmp_path)


def test_one_task_is_logit_adjustment_from_the_study_to_its_report(shop_table, tmp_path):
    table = shop_table(400, 0).drop(columns="size")
    study = studies.run(table, tmp_path, tasks=["hat"], **QUICK)
    results = study.results()
    assert study.methods == ["nps"]
    pd.testing.assert_frame_equal(results.sweep(), results.sweep("one-task"))
    assert pd.read_csv(tmp_path / "results.csv").auxiliary.notna().all()
    assert studies.evaluate(study, table).diagnosis.shift == "none"
    page = publish.write_study_reports(tmp_path)[0].read_text(encoding="utf-8")
    assert all(
        words in page for words in ("400 rows", "scikit-learn", "best constant", "mtlbook evaluate")
    )


def test_a_study_leaves_a_user_s_own_files_in_its_runs(shop, tmp_path):
    (tmp_path / "runs").mkdir()
    for name in ("inputs.npy", "mine.lock"):
        (tmp_path / "runs" / name).write_text("mine")
    studies.run(shop, tmp_path, methods=["stn"], **QUICK)
    assert [(tmp_path / "runs" / n).read_text() for n in ("inputs.npy", "mine.lock")] == [
        "mine"
    ] * 2


def test_relate_learns_from_categories(tmp_path, monkeypatch):
    monkeypatch.setattr("mtlbook.studies._relate._rivals.N_SUBPROBLEMS", 8)
    table = parcels(300, 0).assign(depot=["a", "b", "c"] * 100, split=["train", "test"] * 150)
    found = studies.relate(table, "depot", "late", tmp_path, features=["town"])
    assert found.results.query("model != 'constant'").error.max() < 0.15


def test_a_small_table_of_texts_gets_enough_steps_to_learn(tmp_path):
    rng = np.random.default_rng(0)
    topic = rng.choice(4, 200, p=[0.4, 0.2, 0.2, 0.2])
    words = np.where(rng.random((200, 30)) < 0.15, 1000 * topic[:, None] + 1000, 0)
    words += np.where(
        words, rng.integers(20, size=words.shape), rng.integers(500, size=words.shape)
    )
    letters = str.maketrans("0123456789", "abcdefghij")
    texts = [" ".join(f"w{word}" for word in row).translate(letters) for row in words]
    table = pd.DataFrame({"text": texts, "topic": np.array([*"abcd"])[topic]})
    study = studies.run(table, tmp_path, tasks=["topic"], **QUICK)
    measured = study.measures().query("measure == 'balanced' and method == 'nps'")
    assert measured["value"].min() > 0.7


@pytest.mark.parametrize(("trained", "new"), [("NA", ""), ("", "NA")])
def test_a_category_s_gaps_may_be_spelt_in_another_way(tmp_path, trained, new):
    def saved(seed, gap):
        table = parcels(400, seed).drop(columns=["sent", "remark"])
        table = table.assign(town=table.town.where(table.late == "no"), depot=["n", "s"] * 200)
        table.to_csv(path := tmp_path / f"{seed}.csv", index=False, na_rep=gap)
        return path

    data = {"table": saved(0, trained)}
    study = studies.run({"data": data}, tmp_path / "s", tasks=["late"], methods=["stn"], **QUICK)
    related = studies.relate(data["table"], "depot", "late", tmp_path / "r", model="pooled", jobs=1)
    for predict in partial(studies.predict, study), related.predict:
        same, other = (predict(saved(1, gap), probabilities=True) for gap in (trained, new))
        assert same.equals(other) and any("is read as" in note for note in other.attrs["notes"])
        assert not any("Warning: column" in note for note in other.attrs["notes"])


@pytest.mark.parametrize(
    ("trained", "given", "read"),
    [
        (["eu", "na"], ["na", ""], ["na", ""]),  # North America, beside a true gap
        (["", "none"], ["na", "x"], ["", "x"]),
        (["", "x"], ["na", "none"], ["", ""]),
        (["na", "?"], ["", "x"], ["", "x"]),  # it could be either
        (["01", "10", "00"], ["1", "10", "0"], ["01", "10", "00"]),
        (["7", "01", "001"], ["007", "1"], ["7", "1"]),
    ],
)
def test_a_category_is_respelt_only_where_that_is_clear(trained, given, read):
    (found,), notes = spelt_as_trained(
        [Column("c", "category", np.array(given, object))], [trained]
    )
    assert found.values.tolist() == read and bool(notes) == (read != given)


@pytest.mark.parametrize("trained", [["none", "x"], ["none", "na"], ["none", ""]])
def test_a_blank_does_not_pass_for_the_value_none(trained):
    (found,), notes = spelt_as_trained(
        [Column("c", "category", np.array(["", "x"], object))], [trained]
    )
    assert found.values.tolist() == ["", "x"] and "keep_default_na" in notes[0]


def test_a_class_that_pandas_blanks_is_named_and_padded_codes_are_found(tmp_path):
    table = parcels(300, 0)[["town", "weight", "late"]].replace({"late": {"no": "None"}})
    table = table.assign(depot=["01", "02"] * 150)
    table.to_csv(path := tmp_path / "t.csv", index=False)
    data = {"table": path, "categories": ["depot"]}
    study = studies.run({"data": data}, tmp_path / "s", tasks=["late"], methods=["stn"], **QUICK)
    related = studies.relate(path, "depot", "late", tmp_path / "r", model="pooled", jobs=1)
    for source, warns in [(path, False), (pd.read_csv(path), True)]:
        for notes in studies.evaluate(study, source).notes, related.predict(source).attrs["notes"]:
            assert any("has blanks, and no 'None'" in note for note in notes) == warns
    for predict in partial(studies.predict, study), related.predict:
        same, other = (
            predict(s, probabilities=True)["late:yes"] for s in (path, pd.read_csv(path))
        )
        assert same.equals(other)


def test_a_position_in_an_array_does_not_pass_for_a_padded_class(tmp_path):
    def read(classes, labels):
        arrays = {"a": np.zeros((2, 2)), "a_classes": classes, "a_labels": labels}
        np.savez(tmp_path / "a.npz", **arrays)
        return datasets.read_outputs(tmp_path / "a.npz", ["a"], "logits").labels.ravel().tolist()

    assert read(["01", "00"], [0, 1]) == [0, 1]
    with pytest.raises(InputError, match="is none of"):
        read(["01", "02"], [1, 1])
