"""A study says when a plain model leads, and is not held back by a useless column."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.stats import chi2_contingency
from sklearn.metrics import balanced_accuracy_score

from mtlbook import datasets, figures, studies
from mtlbook.networks._backbones._backbone import Standardise
from mtlbook.networks._fading import evidence, fade
from mtlbook.studies._analysis._measures import Answers, lead, measure

PRIOR = np.array([0.7, 0.3])
QUICK = {"tasks": ["kind"], "jobs": 1, "n_shifts": 20, "seeds": 2}


def answering(truth, is_right):
    answers = np.where(is_right, truth, 1 - truth)
    return [Answers(np.arange(len(truth)), truth[:, None], answers, np.eye(2)[answers])]


def test_a_lead_is_the_difference_of_the_two_measures():
    rng = np.random.default_rng(0)
    truth = (rng.random(300) < 0.3).astype(int)
    first, second = (answering(truth, rng.random(300) < p + 0.1 * truth) for p in (0.8, 0.6))
    scores = [balanced_accuracy_score(truth, runs[0].answers) for runs in (first, second)]
    found = lead(first, second, PRIOR, 0, "balanced", None)
    assert found.value.item() == pytest.approx(scores[0] - scores[1])
    for prior in (PRIOR, PRIOR[::-1]):  # under the second, the rows are weighted
        a, b = (
            measure(runs, prior, 0, [("a", "b")]).set_index("measure").value["no-shift"]
            for runs in (first, second)
        )
        assert lead(first, second, prior, 0, "no-shift", None).value.item() == pytest.approx(a - b)


def test_a_lead_leaves_out_the_partly_labelled_rows_that_its_measure_leaves_out():
    rng, prior = np.random.default_rng(0), np.array([[0.7, 0.05], [0.05, 0.2]])
    labels, is_partial = rng.integers(2, size=(800, 2)), np.arange(800) % 2 == 0
    labels[is_partial, 1] = -1  # in rows of another mix, such a row has no weight
    first, second = (
        [answering(labels[:, 0], is_right)[0]._replace(labels=labels)]
        for is_right in (is_partial | (rng.random(800) < 0.7), rng.random(800) < 0.8)
    )
    a, b = (
        measure(runs, prior, 0, [("a", "b")] * 2).set_index("measure").value["no-shift"]
        for runs in (first, second)
    )
    assert lead(first, second, prior, 0, "no-shift", None).value.item() == pytest.approx(a - b)


@pytest.mark.parametrize("name", ["no-shift", "balanced"])
@pytest.mark.parametrize("copies", [1, 4])
def test_the_interval_of_a_lead_holds_the_truth_and_is_narrow(name, copies):
    rng, ends = np.random.default_rng(0), []
    for _ in range(300):
        truth, luck = rng.random((2, 100)).repeat(copies, axis=1)
        runs = (answering((truth < 0.3).astype(int), luck < p) for p in (0.7, 0.6))
        groups = np.arange(100).repeat(copies) if copies > 1 else None
        ends.append(lead(*runs, PRIOR, 0, name, groups).loc[0, ["low", "high"]].tolist())
    low, high = np.transpose(ends)
    assert ((low < 0.1) & (high > 0.1)).mean() > 0.9
    assert (low > 0).mean() > 0.7  # two separate intervals would show it a third of the time


def noted(n, hint, gap=0.1):
    """Two close measurements differ by the class, which a share `hint` of the notes name."""
    rng = np.random.default_rng(0)
    kind, size = rng.integers(2, size=n), rng.normal(size=n)
    words = ["".join(rng.choice([*"abcdefghij"], 5)) for _ in range(600)]
    named = np.where(rng.random(n) < hint, np.array(["red", "blue"])[kind], "grey")
    notes = [" ".join([*rng.choice(words, 12), colour]) for colour in named]
    width = size + gap * (kind + 0.2 * rng.normal(size=n))
    return pd.DataFrame({"size": size, "width": width, "notes": notes, "kind": kind})


def accuracy(study):
    return study.results().in_distribution().accuracy.item()


def test_weak_text_is_warned_of_and_the_advised_cure_works_in_the_same_folder(tmp_path):
    study = studies.run(noted(300, 0.4), tmp_path, **QUICK)
    assert "Try --exclude with the columns of text" in " ".join(study.results().cautions("kind"))
    assert "scikit-learn, without the text" in figures.measure_table(study.measures()).index
    assert "lead" not in " ".join(figures.measure_table(study.measures(), parts=True).index)
    cured = studies.run(noted(300, 0.4), tmp_path, data={"exclude": ["notes"]}, **QUICK)
    assert accuracy(cured) > accuracy(study) + 0.1 and cured.provenance["recipe"]["epochs"] == 200
    assert "without-text" not in {*cured.measures().method}


def test_text_that_tells_the_class_brings_no_such_warning(tmp_path):
    study = studies.run(noted(300, 1).drop(columns="width"), tmp_path, **QUICK)
    leads = study.measures().query("measure == 'lead'").set_index("method")
    assert leads.high["without-text"] < -0.1
    assert "--exclude" not in " ".join(study.results().cautions("kind"))


@pytest.mark.parametrize("kind", ["text", "category"])
def test_a_useless_wide_column_is_not_learnt_by_heart(tmp_path, monkeypatch, kind):
    table = noted(300, 0, gap=0.3)
    if kind == "category":
        table["notes"] = [f"shop {k % 60}" for k in range(len(table))]
    faded = studies.run(table, tmp_path / "a", **QUICK)
    again = studies.predict(faded, table, alpha=0)  # the fading is stored with the weights
    assert (again.kind.astype(int) == table.kind).mean() >= accuracy(faded) - 0.03
    monkeypatch.setattr("mtlbook.networks._fading.FAINTEST", 1)
    assert accuracy(faded) > accuracy(studies.run(table, tmp_path / "b", **QUICK)) + 0.1


def test_a_wide_column_that_matters_only_with_another_is_kept(tmp_path):
    rng = np.random.default_rng(0)
    site, dose = np.arange(1200) % 40, rng.normal(size=1200)
    kind = (dose > 0) == (site % 2 == 0)
    table = pd.DataFrame({"site": [f"site {k}" for k in site], "dose": dose, "kind": kind})
    assert accuracy(studies.run(table, tmp_path, **QUICK)) > 0.85


def test_other_columns_that_give_no_feature_leave_a_constant_rival(tmp_path):
    table = noted(120, 1)[["notes", "kind"]].assign(author=[f"a{k // 2}" for k in range(120)])
    scores = studies.run(table, tmp_path, **QUICK).measures().query("measure == 'balanced'")
    assert scores.set_index("method").value["without-text"] == pytest.approx(0.5, abs=0.1)


def test_the_rival_without_text_aims_at_the_goal(tmp_path):
    table = noted(600, 0).drop(columns="width")
    table["kind"] = table["size"] + np.random.default_rng(1).normal(size=600) > 1.8

    def balanced(goal):
        scores = studies.run(table, tmp_path, goal=goal, **QUICK).measures()
        return scores.query("measure == 'balanced' and method == 'without-text'").value.item()

    assert balanced("balanced") > balanced("accuracy") + 0.08


def test_the_evidence_for_a_column_agrees_with_pearsons_test():
    rng = np.random.default_rng(0)
    values = np.arange(2000) % 100
    for pull in (0, 0.1, 0.2):
        classes = (rng.random(2000) < 0.5 + pull * (values % 2 - 0.5)).astype(int)
        statistic, _, freedom, _ = chi2_contingency(pd.crosstab(values, classes))
        expected = (statistic - freedom) / np.sqrt(2 * freedom)
        found = evidence(sparse.csr_array(np.eye(100)[values]), classes, rng)
        assert found == pytest.approx(expected, rel=0.25, abs=0.4)


def test_only_a_column_that_no_task_needs_is_faded_and_never_all():
    values, other = np.arange(600) % 60, np.random.default_rng(0).integers(2, size=600)
    matrix = sparse.csr_array(np.c_[other, np.eye(60)[values]])

    def scale(labels, columns=slice(None), block=slice(1, 61)):
        part = Standardise(*torch.ones(2, matrix[:, columns].shape[1]))
        fade(part, matrix[:, columns], np.transpose(labels), [block])
        return part.scale[-1].item()

    assert scale([other]) > 3 and scale([other, np.full(600, -1)]) > 3
    assert scale([other, values % 2]) == scale([other], slice(1, None), slice(60)) == 1


def test_the_reference_reads_every_row_of_a_wide_and_sparse_table(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    words = rng.integers(1200, size=(3000, 3))
    notes = [" ".join(f"w{word}" for word in row) for row in words]
    kinds = rng.normal(size=1200)[words].sum(axis=1) > 0
    data = {"table": pd.DataFrame({"note": notes, "kind": kinds}), "text": ["note"]}
    settings, scores = QUICK | {"seeds": 1, "recipe": {"epochs": 1, "width": 4}}, []
    for most in 10**8, 10**5:  # the second would hold a hundred dense rows
        monkeypatch.setattr("mtlbook.studies._running._references.MOST_NUMBERS", most)
        found = studies.run({"data": data}, tmp_path / str(most), **settings).measures()
        scores.append(found.query("method == 'reference' and measure == 'accuracy'").value.item())
    assert scores[0] == scores[1] > 0.7


def test_a_class_without_rows_can_be_added_to_a_finished_study(tmp_path):
    labels = np.arange(100)[:, None] % 2
    inputs = labels + np.random.default_rng(0).normal(size=(100, 2))
    for classes in ("a", "b"), ("a", "b", "c"):
        data = datasets.LabelledData(inputs, labels, ("kind",), (classes,))
        study = studies.run(data, tmp_path, recipe={"epochs": 1}, **QUICK)
    assert study.classes == {"kind": classes}
