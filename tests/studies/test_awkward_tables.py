"""Columns and sizes on which a study of a table used to go wrong in silence."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from mtlbook import InputError, datasets, networks, studies
from mtlbook.datasets import Column
from mtlbook.networks import TableEncoder

QUICK = {"jobs": 1, "seeds": 1, "n_shifts": 20, "tasks": ["y"]}


def plain(n=400, seed=0):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(70, 3, (n, 2)), columns=["u", "v"])
    return frame.assign(y=np.where(frame.u > 70, "high", "low"))


def accuracy(study, frame):
    return np.mean(studies.predict(study, frame, alpha=0)["y"] == frame.y)


def notes_of(frame):
    return " ".join(datasets.read_labelled(datasets.TableSource(table=frame), ["y"]).notes)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sets(st.integers(-300, 300), min_size=3, max_size=8), st.floats(-40, 40), st.booleans())
def test_a_number_s_indicators_are_the_weights_that_give_it_back(levels, value, has_blanks):
    known = np.float32([*(level / 10 for level in levels), *[np.nan] * has_blanks]).repeat(20)
    encoder = TableEncoder.fit(known[:, None], (), np.arange(len(known)), levels=True)
    words = np.float32(encoder.vocabularies[0])
    new = np.float32([value, np.nan, *words])[:, None]
    between, blank, *exact = encoder.transform(new, ()).toarray()[:, 1:] / encoder.idfs[0]
    np.testing.assert_allclose(exact, np.eye(len(words)), 1e-6)
    np.testing.assert_array_equal(blank, np.isnan(words))
    assert between.sum() == pytest.approx(1) and np.count_nonzero(between) <= 2
    nearest = np.clip(value, np.nanmin(words), np.nanmax(words))
    assert between @ np.nan_to_num(words) == pytest.approx(nearest, abs=1e-4)


def test_a_blank_among_many_values_has_an_indicator():
    numbers = np.append(np.arange(97.0), [np.nan] * 3)[:, None]
    found = TableEncoder.fit(numbers, (), np.arange(100), True).transform(numbers, ()).toarray()
    np.testing.assert_array_equal(found[:, 1:], np.isnan(numbers))


def test_another_encoding_trains_a_table_again_and_plain_numbers_not(tmp_path, monkeypatch):
    def n_runs(preset):
        studies.run(plain(), tmp_path / preset, recipe={"preset": preset, "epochs": 1}, **QUICK)
        return len([*(tmp_path / preset).glob("runs/*")])

    assert n_runs("table") == n_runs("mlp") == 2
    monkeypatch.setattr("mtlbook.studies._running._inputs.ENCODING_VERSION", 0)
    assert (n_runs("table"), n_runs("mlp")) == (4, 2)


@pytest.mark.parametrize("tick", [1, "TRUE"])
def test_a_checkbox_is_a_feature(tmp_path, tick):
    frame = plain().assign(u=lambda each: [tick if u > 70 else None for u in each.u])
    study = studies.run(frame, tmp_path, **QUICK)
    for spelt in (frame.u, frame.u.notna(), 1 * frame.u.notna()):
        assert accuracy(study, frame.assign(u=spelt)) > 0.95
    named = studies.run(frame, tmp_path, recipe={"preset": "mlp"}, **QUICK)
    assert "learn little from 'u'" in " ".join(named.notes)
    assert "learn little" not in " ".join(study.notes)


def test_a_code_in_a_yes_or_no_column_is_wild_and_a_second_range_of_values_is_not():
    rng = np.random.default_rng(0)
    coded = np.where(rng.random(900) < 0.05, 99_999_999, rng.integers(2, size=900))
    two_ranges = rng.uniform(0, 10, 900) * np.where(rng.random(900) < 0.2, 500, 1)
    numbers = np.c_[coded, two_ranges, rng.lognormal(size=(900, 20))].astype(np.float32)
    assert networks.spoilt_by_standardising(numbers) == [0]
    scales = TableEncoder.fit(numbers, (), np.arange(900), False).scale
    np.testing.assert_allclose(scales[:2], [coded[coded < 2].std(), two_ranges.std()], 1e-5)


def test_many_columns_of_whole_numbers_do_not_swamp_a_mixed_table(tmp_path):
    x = np.random.default_rng(0).integers(60, size=(2400, 30))
    frame = pd.DataFrame(x).add_prefix("x").assign(kind=np.resize(["a", "b"], 2400))
    study = studies.run(frame.assign(y=(x[:, 0] < 30) == (x[:, 1] < 20)), tmp_path, **QUICK)
    found = study.measures().query("measure == 'accuracy' and rule == 'plain'").set_index("method")
    assert found.value["nps"] > 0.8 and found.value["reference"] > 0.95


@pytest.mark.parametrize("code", [99_999_999, -999_999_999, 3e38])
def test_wild_training_values_do_not_flatten_their_column(tmp_path, code):
    frame = plain()
    frame.loc[::20, "u"] = code
    assert (f"'u' is {code} in 20 rows" in notes_of(frame)) == (code != 3e38)
    assert accuracy(studies.run(frame, tmp_path, **QUICK), plain(seed=1)) > 0.9


def test_new_rows_with_fillers_or_huge_values_are_named_and_answered(tmp_path):
    study, new = studies.run(plain(), tmp_path, **QUICK), plain(50, 1)
    new.loc[:2, "u"] = 0, -1, 3e38
    said = studies.predict(study, new, probabilities=True)
    assert "'u' has 3 wild values" in " ".join(said.attrs["notes"])
    assert np.isfinite(said["y:high"]).all()


def test_a_small_table_trains_for_longer_unless_that_is_set(tmp_path):
    frame = plain(140).assign(v=lambda each: each.u + np.where(each.index % 2, 0.4, -0.4))
    frame["y"] = np.where(frame.v > frame.u, "high", "low")  # only the small gap tells
    longer, usual = (
        studies.run(frame, tmp_path, recipe=recipe, **QUICK) for recipe in ({}, {"patience": 5})
    )
    assert [study.provenance["recipe"]["epochs"] for study in (longer, usual)] == [200, 40]
    assert accuracy(longer, frame) > 0.9 > accuracy(usual, frame)
    assert "favour a plain scikit-learn model" in " ".join(usual.results().cautions("y"))


def test_many_classes_get_a_rival_that_is_not_linear(tmp_path):
    frame = plain(900).assign(y=lambda each: (each.u // 1 * 5 % 12).astype(int))
    frame["y"] = frame.y * (frame.v > 70) + (11 - frame.y) * (frame.v <= 70)
    study = studies.run(frame, tmp_path, recipe={"epochs": 5}, **QUICK)
    assert study.measures().query("method == 'reference'").value.iloc[0] > 0.6


def test_advice_not_to_adjust_gives_the_test_accuracy_too(tmp_path):
    study = studies.run(plain(), tmp_path, alphas=[0], **QUICK)
    row = study.measures().query("method == 'nps' and measure == 'no-shift'").iloc[0]
    advice = study.results().recommend("y")
    np.testing.assert_allclose(advice.tested["accuracy"], [row.value, row.low, row.high], atol=0.01)
    assert not advice.helps and f"accuracy at α = 0 is {row.value:.1%} (" in str(advice)


def test_advice_gives_the_accuracy_of_test_rows_of_another_mix_as_they_are(tmp_path):
    frame = plain(1500).assign(y=lambda each: np.where(each.u + each.v > 144, "high", "low"))
    frame = frame.drop(columns="v").assign(split=np.where(frame.index < 700, "train", "test"))
    frame = frame[(frame.split == "train") | (frame.y == "high") | (frame.index % 10 == 0)]
    study = studies.run(frame, tmp_path, methods=["nps"], **QUICK)
    later = accuracy(study, frame[frame.split == "test"].drop(columns="split"))
    advice = study.results().recommend("y")
    assert advice.tested["accuracy"][0] > later + 0.1
    assert f"As they are, their accuracy at α = 0 is {later:.1%} (" in str(advice)


def test_numbers_that_differ_only_past_the_seventh_digit_are_named(tmp_path):
    frame = plain().assign(v=lambda each: 1.7e9 + each.index % 10)
    assert "those of 'v' differ mostly in later" in notes_of(frame)
    assert "seven digits" not in notes_of(frame.assign(v=1.7e9 + 3600 * (frame.index % 10)))
    assert "seven digits" not in notes_of(frame.assign(v=np.resize([0.3, 0.1 + 0.2], 400)))
    study = studies.run(frame.assign(v=1.7e9 + 3600 * (frame.index % 10)), tmp_path, **QUICK)
    assert "seven digits" not in " ".join(studies.predict(study, frame).attrs["notes"])


def test_a_folder_that_trained_for_the_preset_s_length_is_not_trained_again(tmp_path, monkeypatch):
    def epochs(folder):
        return studies.run(plain(), tmp_path / folder, **QUICK).provenance["recipe"]["epochs"]

    with monkeypatch.context() as older:
        older.setattr("mtlbook.studies._running._settling.SMALL_TABLE", 0)
        assert epochs("old") == 40
    assert [*map(epochs, ["old", "old", "new", "new"])] == [40, 40, 200, 200]
    old, new = (" ".join(studies.load(str(tmp_path / name)).notes) for name in ("old", "new"))
    assert "would train for longer" in old and "would train for longer" not in new
    studies.run(plain().assign(town=np.resize([*"abc"], 400)), tmp_path / "old", **QUICK)
    assert epochs("old") == 40  # though another study had become the current one


@pytest.mark.parametrize(
    ("other", "is_decimal"), [("1,2", False), ("3,12", False), ("0,5", True), ("7,1", True)]
)
def test_a_list_of_choices_does_not_set_the_decimal_mark(tmp_path, other, is_decimal):
    frame = plain(40).assign(u=np.resize(["950", "4,935"], 40), v=np.resize(["2", other], 40))
    frame.to_csv(tmp_path / "table.csv", index=False)
    source = datasets.TableSource(table=tmp_path / "table.csv")
    if is_decimal:
        assert datasets.read_labelled(source, ["y"]).inputs[1, 0] == pytest.approx(4.935)
    else:
        with pytest.raises(InputError, match="decimals or thousands"):
            datasets.read_labelled(source, ["y"])


def column_of(cells):
    source = datasets.TableSource(table=plain().assign(w=np.resize(cells, 400)))
    return datasets.read_labelled(source, ["y"]).columns[0]


@pytest.mark.parametrize("mark", [";", " | ", ", "])
def test_tags_without_brackets_are_read_as_those_with_them(mark):
    lists = [*combinations(["gift", "new", "on sale", *"abcde"], 3)]
    bare, listed = column_of([*map(mark.join, lists)]), column_of([*map(json.dumps, lists)])
    assert bare.kind == listed.kind == "tags" and (bare.values == listed.values).all()
    assert column_of([f"Town {k}{mark}North" for k in range(50)]).kind != "tags"
    clauses = combinations([f"it was {word} today" for word in "abcdefghi"], 2)
    assert column_of([*map(mark.join, clauses)]).kind == "text"


@pytest.mark.parametrize(
    "form",
    [
        "{} kg",
        "CHF {},000.00",
        "CHF{}",
        "R$ {}",
        "Rp{}.000",
        "USD {},500",
        "{} 734,55 kr",
        "{}'734.55 kr",
    ],
)
def test_amounts_with_a_unit_are_named(form):
    notes = notes_of(plain().assign(w=[form.format(40 + k % 90) for k in range(400)]))
    assert "amounts in 'w' have a unit" in notes and "group_column" not in notes
    for code in "room ", "rs10", "CAD00", "CAD-":
        assert "unit" not in notes_of(plain().assign(w=[f"{code}{k % 90}" for k in range(400)]))


def test_text_keeps_words_of_two_rows_however_its_accents_are_typed(tmp_path):
    frame = plain().assign(u=0, y=np.resize(["a", "b"], 400))
    frame["w"] = [f"il a {'été' if k % 2 else 'mangé'} au jour {k}" for k in range(400)]
    study, new = studies.run(frame, tmp_path, **QUICK), frame.assign(w=frame.w.str.normalize("NFD"))
    assert accuracy(study, new) > 0.95
    new.loc[:6, "w"] = ""
    assert "'w' is blank in 7 rows" in " ".join(studies.predict(study, new).attrs["notes"])
    texts = [Column("w", "text", np.array(["red cat", "red dog", "owl"], object))]
    encoder = TableEncoder.fit(np.zeros((3, 0)), texts, np.arange(3), False)
    assert encoder.vocabularies == [["red"]]
    assert encoder.unknown_categories(texts) and not encoder.unknown_categories(texts, embeds=True)


def test_a_column_of_codes_with_one_odd_code_is_refused_with_its_cure():
    table = pd.DataFrame({"zip": [*map(str, range(100, 160))] * 2, "a": [0, 1] * 60})
    table.loc[5, "zip"] = "105-4820"
    with pytest.raises(InputError, match="list the column under categories"):
        datasets.read_labelled(datasets.TableSource(table=table), ["a"])
    source = datasets.TableSource(table=table, categories=["zip"])
    assert datasets.read_labelled(source, ["a"]).columns[0].kind == "category"


def test_one_rare_band_does_not_make_a_column_of_bands_numbers():
    bands = ["0", "1", "1", "2-10"] * 20 + ["Over 100"]
    table = pd.DataFrame({"birds": bands, "a": np.arange(81) % 3})
    (column,) = datasets.read_labelled(datasets.TableSource(table=table), ["a"]).columns
    assert column.kind == "category" and len({*column.values}) == 4


@pytest.mark.parametrize(("seconds", "later"), [(range(7200, 7230), 3600), ([0, 43_200], 60)])
def test_a_clock_s_jitter_does_not_make_the_next_hour_wild(seconds, later):
    days = 19_000 + np.arange(600) + np.resize(seconds, 600) / 86_400
    nothing, (old, new) = (
        np.empty((600, 0)),
        ([Column("at", "date", days + s / 86_400)] for s in (0, later)),
    )
    encoder = TableEncoder.fit(nothing, old, np.arange(600), False)
    assert abs(encoder.transform(nothing, new) - encoder.transform(nothing, old)).max() < 0.01
