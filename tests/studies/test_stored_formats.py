"""What a release stored must open in every later one. Never regenerate these files."""

from pathlib import Path

import pandas as pd
import pytest

from mtlbook import studies

FORMAT_1 = Path(__file__).with_name("format-1")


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
