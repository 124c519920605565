"""What a release stored must open in every later one. Never regenerate these files."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mtlbook import datasets, gmtl, l2mt, networks, studies
from mtlbook.l2mt._meta import _feature_free
from mtlbook.studies._description._study_file import describe
from mtlbook.studies._running._changes import change_notes
from mtlbook.studies._store._folder import kept_preset

FORMAT_1 = Path(__file__).with_name("format-1")
ANSWERS = json.loads((FORMAT_1 / "answers.json").read_bytes())


def test_a_format_1_folder_opens_whole():
    study = studies.Study(FORMAT_1 / "folder")
    stored = pd.read_csv(FORMAT_1 / "folder/results.csv").query("severity == 'none'").accuracy
    for results in (study.results(), study.results(alphas=[0.25, 0.5, 1])):  # tallied, then outputs
        found = results.table().query("severity == 'none' and alpha != 0.25").accuracy
        assert found.tolist() == pytest.approx(stored.tolist())
    predicted = studies.predict(study, FORMAT_1 / "table.csv", method="csn", alpha=0.5)
    assert predicted.equals(pd.read_csv(FORMAT_1 / "predictions.csv", dtype=str))
    for method in study.methods:
        assert len(studies.predict(study, FORMAT_1 / "table.csv", method=method)) == 80


def test_format_1_study_files_still_run(tmp_path):
    for file in (FORMAT_1 / "study.yml", *FORMAT_1.glob("folder/editions/*/study.yml")):
        assert studies.run(file, tmp_path, jobs=1).pairs == [("hat", "coat")]


def test_a_format_1_recipe_stops_as_it_did_or_the_change_is_named(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "folder", tmp_path / "folder")
    for file in folder.glob("editions/*/study.*"):
        file.write_text(re.sub(r'(preset"?: "?)mlp', r"\1convnet", file.read_text()))
    (written,) = folder.glob("editions/*/study.yml")
    assert not describe(written, {}).recipes()[0].weigh_validation
    typed = describe(FORMAT_1 / "study.yml", {"recipe": {"preset": "convnet"}})
    data = datasets.read_labelled(typed.data, typed.tasks)
    assert "weigh_validation was False" in change_notes(folder, typed, data)[0]


def test_an_interrupted_format_1_folder_keeps_its_default_for_photos(tmp_path):
    assert kept_preset(tmp_path) is None
    shutil.copytree(FORMAT_1 / "folder/runs", tmp_path / "runs")
    assert kept_preset(tmp_path) == "frozen"


def test_a_folder_of_saved_outputs_is_not_taken_for_an_interrupted_one(tmp_path):
    shutil.copytree(FORMAT_1 / "folder", tmp_path, dirs_exist_ok=True)
    (path,) = tmp_path.glob("editions/*/study.json")
    manifest = json.loads(path.read_text())
    manifest["description"]["recipe"] = {}
    path.write_text(json.dumps(manifest))
    assert kept_preset(tmp_path) is None


def test_a_format_1_folder_is_recorded_with_its_measures(tmp_path):
    study = studies.Study(FORMAT_1 / "folder")
    pd.testing.assert_frame_equal(studies.record(study, tmp_path, "").measures(), study.measures())


def test_networks_take_numpy_seeds_and_keep_the_names_that_pickles_have():
    network = networks.make_network(
        "csn", [2, 2], np.zeros((1, 3)), networks.Recipe(), seed=np.int64(1)
    )
    for part in network.modules():
        package, _, _ = type(part).__module__.rpartition(".")
        if package.startswith("mtlbook"):
            assert getattr(sys.modules[package], type(part).__name__) is type(part)


def test_a_format_1_adjuster_gives_the_answers_that_it_gave():
    adjuster, outputs = gmtl.Adjuster.load(FORMAT_1 / "adjuster.json"), ANSWERS["outputs"]
    assert adjuster.predict(outputs).tolist() == ANSWERS["predicted"]
    np.testing.assert_allclose(adjuster.estimate_prior(outputs), ANSWERS["estimated_prior"], 1e-4)


def test_a_format_1_meta_learner_gives_the_covariance_that_it_gave():
    learner = l2mt.MetaLearner.load(FORMAT_1 / "meta-learner.safetensors")
    omega = learner.covariance(l2mt.Problem(ANSWERS["features"], ANSWERS["targets"]))
    np.testing.assert_allclose(omega, ANSWERS["covariance"], atol=1e-5)


def test_format_1_results_of_relate_and_of_an_l2mt_experiment_open():
    relations = studies.Relations.load(FORMAT_1 / "relate")
    assert relations.tasks == ["p", "q"] and relations.covariances["l2mt"].shape == (2, 2)
    experiment = studies.L2MTResults.load(FORMAT_1 / "l2mt")
    for name, table in {"relate": relations.results, "l2mt": experiment.table()}.items():
        stored = pd.read_csv(FORMAT_1 / name / "results.csv")
        pd.testing.assert_frame_equal(table[stored.columns], stored, check_dtype=False, atol=1e-5)


def test_this_training_version_still_gives_the_stored_outputs(tmp_path):
    """If this fails, training has changed: raise TRAINING_VERSION."""
    before = studies.Study(FORMAT_1 / "folder")
    now = studies.run(FORMAT_1 / "study.yml", tmp_path, jobs=1)
    keys = [
        sorted(path.name for path in study.folder.glob("../../runs/*")) for study in (before, now)
    ]
    reused = set(keys[0]) <= set(keys[1])
    assert reused == (networks.TRAINING_VERSION == 1)
    for method in before.methods if reused else ():
        old, new = (study.outputs(None, method, "hat").test.heads.arrays for study in (before, now))
        np.testing.assert_allclose(np.hstack(new), np.hstack(old), atol=1e-3)


def test_a_format_1_adjuster_adapts_and_says_that_it_cannot_check():
    adjuster, outputs = gmtl.Adjuster.load(FORMAT_1 / "adjuster.json"), ANSWERS["outputs"]
    with pytest.warns(UserWarning, match="cannot check"):
        assert adjuster.adapt(outputs).shape == np.shape(ANSWERS["predicted"])
    with pytest.raises(ValueError, match="cannot check"):
        adjuster.diagnose(outputs)


def test_a_format_1_folder_keeps_its_features_and_gains_the_measures():
    study, table = (
        studies.Study(FORMAT_1 / "folder"),
        pd.read_csv(FORMAT_1 / "table.csv", dtype=str),
    )
    with_text = table.assign(colour=["red", "blue"] * 40)
    assert studies.predict(study, with_text).equals(studies.predict(study, FORMAT_1 / "table.csv"))
    found = study.measures().query("method == 'csn' and rule == 'plain' and measure == 'accuracy'")
    stored = pd.read_csv(FORMAT_1 / "folder/results.csv")
    stored = stored.query("method == 'csn' and alpha == 0 and severity == 'none'")
    np.testing.assert_allclose(found.value, stored.accuracy, atol=1e-5)


def test_what_format_2_stored_gives_the_answers_that_it_gave():
    folder = FORMAT_1.with_name("format-2")
    study, relations = studies.Study(folder / "folder"), studies.Relations.load(folder / "relate")
    for name, labels in {
        "predictions.csv": studies.predict(study, folder / "table.csv"),
        "relate-predictions.csv": relations.predict(folder / "table.csv"),
    }.items():
        assert labels.to_dict() == pd.read_csv(folder / name, dtype=str).to_dict()
    stored = pd.read_csv(folder / "folder/measures.csv")
    np.testing.assert_allclose(study.measures().value, stored.value, atol=1e-5)
    answers = json.loads((folder / "answers.json").read_bytes())
    adjuster = gmtl.Adjuster.load(folder / "adjuster.json")
    assert adjuster.predict(answers["outputs"]).tolist() == answers["predicted"]
    assert adjuster.diagnose(answers["outputs"]).p_labels == pytest.approx(answers["p_labels"])


def test_a_format_2_l2mt_experiment_gives_the_table_that_it_gave():
    folder = FORMAT_1.with_name("format-2") / "l2mt"
    table, stored = studies.L2MTResults.load(folder).table(), pd.read_csv(folder / "results.csv")
    pd.testing.assert_frame_equal(table[stored.columns], stored, check_dtype=False, atol=1e-5)


def test_a_format_1_l2mt_experiment_takes_another_size(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "l2mt", tmp_path / "l2mt")
    before = studies.L2MTResults.load(folder)
    experiment = studies.L2MTExperiment(**before.record["settings"] | {"sizes": (6, 8)})
    table = experiment.run(folder, jobs=1).table()
    pd.testing.assert_frame_equal(table.query("size == 6"), before.table(), check_dtype=False)
    assert "l2mt-feature-free" in set(table.query("size == 8").model)


def test_repeating_a_format_1_study_is_not_called_a_change(tmp_path, capsys):
    folder = shutil.copytree(FORMAT_1 / "folder", tmp_path / "folder")
    studies.run(FORMAT_1 / "study.yml", folder, jobs=1, progress=True)
    assert "folder holds" not in capsys.readouterr().err
    studies.run(FORMAT_1 / "study.yml", folder, jobs=1, progress=True, budget=0.5)
    assert "holds: budget was 0.02 and is now 0.5. " in capsys.readouterr().err


def test_a_format_1_folder_says_what_has_changed_since(tmp_path):
    study, table = studies.Study(FORMAT_1 / "folder"), pd.read_csv(FORMAT_1 / "table.csv")
    assert "may advise another α" in " ".join(studies.predict(study, table).attrs["notes"])
    table = table.assign(town=np.resize(["east", "west", "north"], len(table)))
    data = datasets.read_labelled(datasets.TableSource(table=table), study.pairs[0])
    (note,) = change_notes(FORMAT_1 / "folder", describe(FORMAT_1 / "study.yml", {}), data)
    assert "will also need the features 'town'" in note and "data have changed" not in note


def test_a_copy_of_the_book_that_lacks_newer_files_uses_the_library_s(tmp_path, monkeypatch):
    problem = l2mt.Problem(ANSWERS["features"], ANSWERS["targets"])
    expected = _feature_free.feature_free_covariance(problem)
    monkeypatch.setenv("MTLBOOK_ROOT", str(tmp_path))
    _feature_free._weights.cache_clear()
    np.testing.assert_array_equal(_feature_free.feature_free_covariance(problem), expected)


def test_a_chapter_s_default_study_gives_way_to_the_tasks_that_are_named():
    assert studies.with_tasks("waterbirds", ["hat", "sunglasses", ""]) == "street-photos"
    for tasks in [""], ["bird"], ["no such task"]:
        assert studies.with_tasks("waterbirds", tasks) == "waterbirds"
    assert studies.with_tasks("yeast", ["hat"]) == "yeast"


def test_a_format_3_adjuster_calibrates_each_head_as_it_did():
    folder = FORMAT_1.with_name("format-3")
    answers = json.loads((folder / "answers.json").read_bytes())
    adjuster, outputs = gmtl.Adjuster.load(folder / "adjuster.json"), answers["outputs"]
    assert adjuster.calibration_.heads
    assert adjuster.predict(outputs).tolist() == answers["predicted"]
    calibrated = adjuster.calibration_.apply([*map(np.array, outputs)])
    np.testing.assert_allclose(calibrated, answers["calibrated"], atol=1e-5)
    assert adjuster.diagnose(outputs).p_labels == pytest.approx(answers["p_labels"])
