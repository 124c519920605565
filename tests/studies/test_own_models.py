"""A reader's own model, with the faults that such models have."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score
from torch import nn

from mtlbook import InputError, gmtl, networks, studies

PRIOR = np.array([[0.8, 0.05], [0.05, 0.1]])
MODEL = gmtl.GaussianExample(PRIOR, separation=1)


def sound(heads, labels):
    return heads


def memorised(heads, labels):
    return heads + 4 * np.eye(2)[labels.T]


def class_weighted(heads, labels):
    return heads - np.log([PRIOR.sum(axis=1), PRIOR.sum(axis=0)])[:, None]


def swapped(heads, labels):
    return heads[..., ::-1]


def coarse(heads, labels):
    return heads.round()


def save(path, seed, fault, labelled=True):
    x, labels = MODEL.sample(2000, PRIOR, seed)
    a, b = fault(np.array(MODEL.log_probs(x)), labels)
    np.savez(
        path, a=a, b=b, **{"a_labels": labels[:, 0], "b_labels": labels[:, 1]} if labelled else {}
    )
    return labels[:, 0].astype(str)


def study_of(folder, validation, test, **settings):
    data = {name: folder / f"{name}.npz" for name in ("validation", "test")}
    save(data["validation"], 0, validation)
    save(data["test"], 1, test)
    fields = {"data": data | {"kind": "logits"}, "tasks": ["a", "b"], "n_shifts": 40}
    return studies.run(fields, folder / "study", **settings)


@pytest.mark.parametrize(
    ("validation", "test", "warning"),
    [
        (memorised, sound, "that the model has not seen"),
        (class_weighted, class_weighted, "favour calibrating your model"),
        (swapped, swapped, "worse than chance"),
    ],
)
def test_a_model_s_fault_is_named_wherever_it_is_used(tmp_path, validation, test, warning):
    study, new = study_of(tmp_path, validation, test), tmp_path / "new.npz"
    save(new, 2, test, labelled=False)
    for notes in (
        study.results().cautions("a"),
        studies.evaluate(study, new).notes,
        studies.predict(study, new).attrs["notes"],
        studies.predict(study, new, adapt=True, force=True).attrs["notes"],
    ):
        assert warning in " ".join(notes)
    assert warning not in " ".join(study_of(tmp_path, sound, sound).results().cautions("a"))


def test_a_goal_that_calibrating_alone_meets_best_is_not_given_up(tmp_path, monkeypatch):
    def timid(heads, labels):
        return heads - [0, 6]

    monkeypatch.setattr("mtlbook.gmtl._adjuster.goal_alpha", lambda *_: 0.0)
    study = study_of(tmp_path, timid, timid, goal="balanced")
    truth = save(new := tmp_path / "new.npz", 2, timid, labelled=False)
    assert balanced_accuracy_score(truth, studies.predict(study, new)["a"]) > 0.6


@pytest.mark.parametrize("is_resampled", [True, False])
def test_the_labels_of_resampled_training_rows_are_named(tmp_path, is_resampled):
    data = {name: tmp_path / f"{name}.npz" for name in ("validation", "test", "train_labels")}
    for seed, name in enumerate(data):
        save(data[name], seed, class_weighted)
    if is_resampled:
        np.savez(data["train_labels"], a_labels=np.arange(400) % 2)
    fields = {"data": data | {"kind": "logits"}, "tasks": ["a"], "n_shifts": 40}
    cautions = studies.run(fields, tmp_path / "study").results().cautions("a")
    assert ("as after resampling" in " ".join(cautions)) == is_resampled


@pytest.mark.parametrize(("fault", "rule"), [(sound, "plain"), (class_weighted, "calibrated")])
def test_with_no_shift_calibrating_is_advised_where_it_gains(tmp_path, fault, rule):
    study, new = study_of(tmp_path, fault, fault), tmp_path / "new.npz"
    truth, found = save(new, 2, fault, labelled=False), studies.evaluate(study, new)
    plain, calibrated = (
        (studies.predict(study, new, **how)["a"] == truth).mean()
        for how in ({"alpha": 0}, {"calibrate": True})
    )
    assert (found.diagnosis.shift, found.use["a"]) == ("none", rule)
    assert (calibrated - plain > 0.05) == (rule == "calibrated")


def test_on_changed_examples_labels_decide_whether_to_calibrate(tmp_path, caplog):
    def changed(heads, labels):
        return class_weighted(heads, labels) / 2

    study, new = study_of(tmp_path, class_weighted, class_weighted), tmp_path / "new.npz"
    save(new, 2, changed, labelled=False)
    found = studies.evaluate(study, new)
    assert (found.diagnosis.shift, found.use["a"]) == ("other", "plain")
    assert "labelled rows must decide" in " ".join(found.notes)
    save(new, 2, changed)
    found = studies.evaluate(study, new)
    assert "calibrated" in {*found.measures["rule"]} and found.use["a"] != "plain"
    assert any(note.startswith("For a,") and "Rare classes often" in note for note in found.notes)
    assert "mtlbook.gmtl" not in caplog.text  # an Adjuster's own cautions would say it twice


def test_calibration_s_gain_comes_with_its_cost(tmp_path):
    study = study_of(tmp_path, class_weighted, class_weighted)
    test = study.outputs(None, "own", "a").test
    before = balanced_accuracy_score(test.labels[:, 0], test.heads.arrays[0].argmax(axis=1))
    said = re.search(r"balanced accuracy from (\S+)% to (\S+)%", str(study.results().cautions("a")))
    assert float(said[2]) < float(said[1]) == pytest.approx(100 * before, abs=0.06)


def test_the_validation_file_is_known_though_its_outputs_repeat(tmp_path):
    study = study_of(tmp_path, coarse, coarse)
    for name, is_own in {"validation": True, "test": False}.items():
        notes = studies.evaluate(study, tmp_path / f"{name}.npz").notes
        assert ("the study's own" in " ".join(notes)) == is_own


def test_new_outputs_are_read_as_the_options_say(tmp_path):
    study, new = study_of(tmp_path, sound, sound), tmp_path / "new.csv"
    table = pd.DataFrame(-np.eye(4), columns=["a:0", "a:1", "b:0", "b:1"])
    table.assign(site_id=1, x=0, person=[*"абвг"]).to_csv(new, index=False, encoding="cp1251")
    labelled = studies.predict(study, new, id_column="person", encoding="cp1251")
    assert labelled["id"].tolist() == [*"абвг"]
    assert "some rows share one" in " ".join(
        studies.predict(study, new, encoding="cp1251").attrs["notes"]
    )
    with pytest.raises(InputError, match="nonesuch"):
        studies.predict(study, new, id_column="nonesuch", encoding="cp1251")
    np.savez(tmp_path / "new.npz", a=-np.eye(2), b=-np.eye(2), id=[7, 9])
    assert studies.predict(study, tmp_path / "new.npz")["id"].tolist() == ["7", "9"]


def test_calibrating_gives_the_answers_that_the_study_measured(tmp_path):
    study = study_of(tmp_path, class_weighted, class_weighted)
    answers = studies.predict(study, tmp_path / "test.npz", calibrate=True)["a"].astype(int)
    measured = study.measures().query("method == 'calibrated' and measure == 'accuracy'").iloc[0]
    assert (answers == np.load(tmp_path / "test.npz")["a_labels"]).mean() == measured.value
    with pytest.raises(InputError, match="calibrate cannot go with"):
        studies.predict(study, tmp_path / "test.npz", calibrate=True, alpha=0.5)


@pytest.mark.parametrize(("rows", "is_advised"), [(39, False), (40, True)])
def test_adapting_needs_validation_rows_for_each_combination(tmp_path, rows, is_advised):
    model, even = gmtl.GaussianExample(PRIOR, separation=2), np.full((2, 2), 0.25)
    parts = {
        "validation": (rows, even),
        "test": (500, PRIOR[::-1, ::-1]),
        "train_labels": (2000, PRIOR),
    }
    for seed, (name, (n, mix)) in enumerate(parts.items()):
        x, labels = model.sample(n, mix, seed)
        a, b = model.log_probs(x)
        shown = {"a_labels": labels[:, 0], "b_labels": labels[:, 1]}
        np.savez(tmp_path / f"{name}.npz", a=a, b=b, **shown)
        np.savez(tmp_path / f"new-{name}.npz", a=a, b=b)
    data = {name: tmp_path / f"{name}.npz" for name in parts} | {"kind": "logits"}
    study = studies.run({"data": data, "tasks": ["a", "b"], "n_shifts": 40}, tmp_path / "study")
    found = studies.evaluate(study, new := tmp_path / "new-test.npz")
    assert found.diagnosis.shift == "labels" and (found.use["a"] == "adapted") == is_advised
    for notes in found.notes, studies.predict(study, new, adapt=True).attrs["notes"]:
        assert ("too few to estimate" in " ".join(notes)) != is_advised


def test_a_reader_s_module_is_copied_for_each_run_and_known_again(tmp_path):
    x, labels = MODEL.sample(300, PRIOR, 0)
    table = pd.DataFrame(x, columns=["x", "z"]).assign(a=labels[:, 0])
    network = nn.Sequential(nn.Linear(2, 8), nn.ReLU())
    before = network[0].weight.detach().clone()
    settings = {"tasks": ["a"], "seeds": 2, "jobs": 1, "n_shifts": 40, "recipe": {"epochs": 3}}
    study = studies.run(table, tmp_path, backbone=lambda: network, **settings)
    assert network[0].weight.equal(before)
    with warnings.catch_warnings(action="error"):
        studies.predict(study, table, backbone=lambda: network)
    with pytest.warns(UserWarning, match="other outputs than the one that was trained"):
        studies.predict(study, table, backbone=lambda: nn.Sequential(network[0], nn.Sigmoid()))


def test_a_module_s_unstored_random_tensor_is_drawn_again_and_idle_settings_are_named(tmp_path):
    class Projection(nn.Module):
        def __init__(self):
            super().__init__()
            self.directions = torch.randn(2, 8)

        def forward(self, x):
            return x @ self.directions

    x, labels = MODEL.sample(300, PRIOR, 0)
    table = pd.DataFrame(x, columns=["x", "z"]).assign(a=labels[:, 0])
    settings = {"seeds": 2, "jobs": 1, "n_shifts": 40, "recipe": {"epochs": 1, "dropout": 0.9}}
    study = studies.run(table, tmp_path, tasks=["a"], backbone=Projection, **settings)
    assert "dropout has no effect" in " ".join(study.notes)
    tested = study.outputs(None, study.methods[0], "a", 1).test
    found = study.apply(x[tested.rows], None, study.methods[0], "a", 1, backbone=Projection)
    np.testing.assert_allclose(found.arrays, tested.heads.arrays, atol=1e-5)


def test_a_module_s_nan_is_named_by_its_row_in_the_whole_batch(tmp_path):
    def module():
        return nn.Sequential(nn.Threshold(-50, np.nan), nn.Linear(2, 8))

    x, labels = MODEL.sample(3000, PRIOR, 0)
    table = pd.DataFrame(x, columns=["x", "z"]).assign(a=labels[:, 0])
    settings = {"tasks": ["a"], "seeds": 1, "jobs": 1, "n_shifts": 40, "recipe": {"epochs": 1}}
    study = studies.run(table[:300], tmp_path, backbone=module, **settings)
    table.loc[2500, "x"] = -1e4
    with pytest.raises(InputError, match="NaN for 1 input, first for input 2500,"):
        studies.predict(study, table, backbone=module)


@pytest.mark.parametrize("goal", ["accuracy", "balanced"])
def test_calibrating_says_when_it_gives_up_the_goal(tmp_path, goal):
    study = study_of(tmp_path, sound, sound, goal=goal)
    notes = studies.predict(study, tmp_path / "test.npz", calibrate=True).attrs["notes"]
    assert ("gives up the study's goal" in " ".join(notes)) == (goal != "accuracy")


@pytest.mark.parametrize("command", [studies.predict, studies.evaluate])
def test_a_misspelt_argument_is_not_passed_over(tmp_path, command):
    study = study_of(tmp_path, sound, sound)
    command(study, tmp_path / "test.npz", images=None, skip_bad_images=True)
    with pytest.raises(TypeError, match="alhpa"):
        command(study, tmp_path / "test.npz", alhpa=1)


def test_another_model_s_outputs_are_named_as_a_change(tmp_path, capsys):
    for fault, is_other in (sound, False), (sound, False), (coarse, True), (sound, True):
        study_of(tmp_path, sound, fault, progress=True)
        assert ("the data have changed" in capsys.readouterr().err) == is_other


def test_the_validation_rows_are_known_in_a_large_batch(tmp_path):
    study = study_of(tmp_path, sound, sound)
    with np.load(tmp_path / "validation.npz") as file:
        own = np.array([file["a"], file["b"]])
    fresh = np.array(MODEL.log_probs(MODEL.sample(20_000, PRIOR, 2)[0]))
    for heads, is_own in (np.hstack([fresh, own]), True), (fresh, False):
        np.savez(tmp_path / "new.npz", a=heads[0], b=heads[1])
        notes = studies.evaluate(study, tmp_path / "new.npz").notes
        assert ("the study's own" in " ".join(notes)) == is_own


def labelled_batch(path, fault, mix, rows):
    x, labels = MODEL.sample(2000, mix, 2)
    a, b = fault(np.array(MODEL.log_probs(x)), labels)
    shown = np.full(labels.shape, np.nan)
    shown[rows] = labels[rows]
    np.savez(path, a=a, b=b, a_labels=shown[:, 0], b_labels=shown[:, 1])
    return path


def test_calibrating_is_scored_where_adapting_is_proposed(tmp_path):
    study = study_of(tmp_path, class_weighted, class_weighted)
    new = labelled_batch(tmp_path / "new.npz", class_weighted, PRIOR[::-1], slice(20))
    found = studies.evaluate(study, new)
    assert found.diagnosis.shift == "labels" and "labelled rows must decide" in " ".join(
        found.notes
    )
    assert "calibrated" in {*found.measures["rule"]}


@pytest.mark.parametrize(("n", "is_scored"), [(29, False), (30, True)])
def test_calibrating_that_validation_did_not_call_for_takes_more_labels(tmp_path, n, is_scored):
    new = labelled_batch(tmp_path / "new.npz", sound, PRIOR, slice(n))
    found = studies.evaluate(study_of(tmp_path, sound, sound), new)
    assert ("calibrated" in {*found.measures["rule"]}) == is_scored


@pytest.mark.parametrize(("n", "is_forced"), [(29, False), (300, True)])
def test_a_few_labels_do_not_force_adapting_to_changed_examples(tmp_path, n, is_forced):
    def changed(heads, labels):
        return heads / 2 + np.log(PRIOR.sum(axis=1)) / 2

    new = labelled_batch(tmp_path / "new.npz", changed, PRIOR[::-1, ::-1], slice(n))
    found = studies.evaluate(study_of(tmp_path, sound, sound), new)
    assert found.diagnosis.shift == "other"
    assert ("adapted" in found.use.values()) == is_forced


def test_the_study_s_whole_table_is_known_though_its_rows_repeat(tmp_path):
    def table(seed):
        frame = pd.DataFrame(np.random.default_rng(seed).integers(3, size=(900, 3)), None, [*"uvw"])
        return frame.assign(y=frame.u + frame.pop("w") > 2)

    study = studies.run(table(0), tmp_path, tasks=["y"], seeds=1, jobs=1, n_shifts=20)
    for seed in 0, 1:
        notes = " ".join(studies.evaluate(study, table(seed)).notes)
        assert ("the study's own" in notes) == (seed == 0)


def test_other_tasks_are_not_called_other_data(tmp_path, capsys):
    study_of(tmp_path, sound, sound)
    study_of(tmp_path, sound, sound, tasks=["b", "a"], progress=True)
    said = capsys.readouterr().err
    assert "pairs was" in said and "data have changed" not in said


@pytest.mark.parametrize("are_easy", [True, False])
def test_easy_rows_that_weighting_leaves_out_are_named(tmp_path, are_easy):
    data = {name: tmp_path / f"{name}.npz" for name in ("validation", "test", "train_labels")}
    for seed, name in enumerate(data):
        x, labels = MODEL.sample(3000, np.full((2, 2), 0.25) if name == "test" else PRIOR, seed)
        a, b = MODEL.log_probs(x)
        lacks = (np.arange(3000) % 2 == 0) & (name == "test")
        lacks &= (a.argmax(axis=1) == labels[:, 0]) | (not are_easy)
        np.savez(
            data[name], a=a, b=b, a_labels=labels[:, 0], b_labels=np.where(lacks, -1, labels[:, 1])
        )
    fields = {"data": data | {"kind": "logits"}, "tasks": ["a", "b"], "n_shifts": 40}
    cautions = " ".join(studies.run(fields, tmp_path / "study").results().cautions("a"))
    assert ("weighting leaves out" in cautions) == ("They are easier" in cautions) == are_easy


def as_table(n, seed, shift=PRIOR):
    x, labels = MODEL.sample(n, shift, seed)
    chances = np.exp(np.hstack(MODEL.log_probs(x)))
    table = pd.DataFrame(chances, columns=["a:0", "a:1", "b:0", "b:1"])
    return table.assign(a=labels[:, 0], b=labels[:, 1])


def study_of_tables(folder, change=lambda table: table, kind="probabilities"):
    data = {name: folder / f"{name}.csv" for name in ("validation", "test")}
    for seed, path in enumerate(data.values()):
        change(as_table(2000, seed)).to_csv(path, index=False, na_rep="NA")
    fields = {"data": data | {"kind": kind}, "tasks": ["a", "b"], "n_shifts": 40}
    return studies.run(fields, folder / "study")


def echoed(table):
    return table.assign(a=1 * (table["a:1"] > 0.5))


@pytest.mark.parametrize("n_labels", [100, 2000])
def test_a_model_s_own_answers_overrule_nothing(tmp_path, n_labels):
    study, batch = study_of_tables(tmp_path), as_table(2000, 2, PRIOR[::-1]).drop(columns="b")
    for table, is_echo in (batch, False), (echoed(batch), True):
        found = studies.evaluate(study, table.assign(a=table["a"].where(table.index < n_labels)))
        assert found.use["a"] == "adapted"
        assert ("own predictions" in " ".join(found.notes)) == is_echo
    assert "a" in found.unproven


def test_a_few_perfect_labels_overrule_with_a_caveat(tmp_path):
    batch = echoed(as_table(2000, 2, PRIOR[::-1])).drop(columns="b")
    found = studies.evaluate(study_of_tables(tmp_path), batch.assign(a=batch["a"][:25]))
    assert found.use["a"] == "plain" and "not the model's own" in " ".join(found.notes)


def test_easy_rows_that_are_all_right_are_no_echo(tmp_path):
    batch = as_table(4000, 2).query("`a:1` < 0.003 and a == 0")
    assert len(batch) > 100
    assert "own predictions" not in " ".join(
        studies.evaluate(study_of_tables(tmp_path), batch).notes
    )


def test_a_model_s_own_answers_are_doubted_as_validation_labels(tmp_path, caplog):
    said = " ".join(study_of_tables(tmp_path, echoed).notes)
    assert "for a, in the validation outputs, every label" in said and "for b, in" not in said
    table = echoed(as_table(2000, 0))
    for main in 1, 0:
        adjuster = gmtl.Adjuster(main=main, kind="probabilities")
        caplog.clear()
        adjuster.fit([table["a:1"], table["b:1"]], table[["a", "b"]], PRIOR)
        assert ("own answer" in caplog.text) == (main == 0)


@pytest.mark.parametrize("n_rows", [1, 5, 19])
@pytest.mark.parametrize("unit", [1, 100])
def test_a_few_probabilities_do_not_pass_for_logits(tmp_path, n_rows, unit):
    def logits(table):
        return table.assign(**(np.log(table.filter(like=":")) + 1))

    study, batch = study_of_tables(tmp_path, logits, "logits"), as_table(n_rows, 2).filter(like=":")
    for table, is_wrong in (unit * batch, True), (logits(batch), False):
        assert ("give logits" in " ".join(studies.predict(study, table).attrs["notes"])) == is_wrong


def test_percentages_are_named_whatever_kind_they_are_given(tmp_path):
    for kind in "probabilities", "logits":
        with pytest.raises(InputError, match="percentages"):
            study_of_tables(tmp_path, lambda t: t.assign(**100 * t.filter(like=":")), kind)


@pytest.mark.parametrize(("digits", "new_digits"), [(9, 2), (2, 2), (9, 4)])
def test_rounding_that_the_study_lacked_is_named(tmp_path, digits, new_digits):
    study = study_of_tables(tmp_path, lambda table: table.round(digits))
    notes = studies.evaluate(study, as_table(2000, 2).round(new_digits)).notes
    assert ("seem rounded" in " ".join(notes)) == (new_digits == 2 < digits)


def test_r_s_gaps_are_missing_labels_and_predict_reads_none(tmp_path):
    study = study_of_tables(tmp_path, lambda t: t.assign(a=t["a"].mask(t.index % 10 == 0)))
    assert "'NA' is no class" in " ".join(study.notes)
    batch = as_table(50, 2)
    answers = (
        studies.predict(study, each).astype(str) for each in (batch, batch.assign(a="to do"))
    )
    pd.testing.assert_frame_equal(*answers)
    with pytest.raises(InputError, match="none of the classes"):
        studies.evaluate(study, batch.assign(a="to do"))


def test_saved_outputs_do_not_become_features_in_silence(tmp_path):
    study = studies.run(as_table(200, 0), tmp_path, tasks=["a"], seeds=1, jobs=1, n_shifts=20)
    assert "'a:0', 'a:1' may be a model's saved outputs" in " ".join(study.notes)


def test_a_timid_model_that_is_always_right_is_no_echo(caplog):
    labels = np.resize([0, 1], 300)
    chances = 0.4 + 0.2 * labels + np.random.default_rng(0).normal(0, 0.02, 300)
    gmtl.Adjuster(kind="probabilities").fit([chances], labels, [0.4, 0.6])
    assert "own answer" not in caplog.text


def test_coarse_outputs_with_few_validation_rows_are_not_called_rounded(tmp_path):
    study = study_of_tables(tmp_path, lambda table: table[:60].round(2))
    assert "rounded" not in " ".join(studies.evaluate(study, as_table(2000, 2).round(2)).notes)


def test_a_hundred_of_a_model_s_own_answers_are_enough(caplog):
    chances = np.random.default_rng(0).random(100)
    gmtl.Adjuster(kind="probabilities").fit([chances], 1 * (chances > 0.5), [0.4, 0.6])
    assert "own answer" in caplog.text


def test_a_module_that_differs_only_on_negative_or_large_inputs_is_another():
    class Changed(nn.Linear):
        def forward(self, x):
            return super().forward(self.change(x))

    def identity(change):
        Changed.change = staticmethod(change)
        return networks.module_identity(lambda shape: Changed(shape[0], 4), (3,))

    changes = [torch.clone, torch.abs, torch.relu, lambda x: x.clamp(-3, 3)]
    assert len({*map(identity, changes)}) == len(changes)
    assert identity(torch.clone) == identity(lambda x: x)


def test_a_module_that_takes_the_shape_wrongly_is_told_how():
    with pytest.raises(TypeError, match=r"the tuple \(3,\)"):
        networks.module_identity(lambda n: nn.Linear(n, 4), (3,))
    with pytest.raises(InputError, match=r"use shape\[0\]"):
        networks.module_identity(lambda: nn.Linear(5, 4), (3,))
