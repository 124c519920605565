"""Where all groups are equally common no shift is simulated, so no chapter may refute a claim."""

import nbformat
import numpy as np
import pandas as pd
import pytest

from mtlbook import datasets, publish, studies


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    labels = np.resize([[0, 0], [0, 1], [1, 0], [1, 1]], (200, 2))
    inputs = 20 * labels + np.random.default_rng(0).normal(size=labels.shape)
    classes, strata = (("no", "yes"),) * 2, labels @ [2, 1]
    data = datasets.LabelledData(inputs, labels, ("a", "b"), classes, strata=strata)
    return studies.run(data, tmp_path_factory.mktemp("even"), jobs=1, n_shifts=20).folder


def prose(name, parameters, tmp_path):
    cells = nbformat.read(publish.run_notebook(name, parameters, tmp_path / "out.ipynb"), 4).cells
    outputs = (output for cell in cells for output in cell.get("outputs", ()))
    return pd.Series([output.get("data", {}).get("text/markdown", "") for output in outputs])


@pytest.mark.parametrize("name", ["accuracy", "budget", "sweeps", "optimal_alpha"])
def test_no_claim_fails_for_want_of_evidence(folder, name, tmp_path):
    said = prose(f"gmtl_{name}", {"study": str(folder), "summary": []}, tmp_path)
    assert said.str.contains("The claim").any()
    assert not said.str.contains(r"does not hold here|\bnan\b|none shift").any()
