"""A study says when a plain model leads, and by how much."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from mtlbook import figures, studies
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


def noted(n, telling):
    """Two close measurements differ by the class, which the notes give away if `telling`."""
    rng = np.random.default_rng(0)
    kind, size = rng.integers(2, size=n), rng.normal(size=n)
    words = ["".join(rng.choice([*"abcdefghij"], 5)) for _ in range(600)]
    notes = [" ".join([*rng.choice(words, 12), ["red", "blue"][k * telling]]) for k in kind]
    width = size + 0.1 * kind * (not telling) + 0.02 * rng.normal(size=n)
    return pd.DataFrame({"size": size, "width": width, "notes": notes, "kind": kind})


def test_useless_text_is_warned_of_and_the_advised_cure_works_in_the_same_folder(tmp_path):
    study = studies.run(noted(300, False), tmp_path, **QUICK)
    assert "Try --exclude with the columns of text" in " ".join(study.results().cautions("kind"))
    assert "scikit-learn, without the text" in figures.measure_table(study.measures()).index
    assert "lead" not in " ".join(figures.measure_table(study.measures(), parts=True).index)
    cured = studies.run(noted(300, False), tmp_path, data={"exclude": ["notes"]}, **QUICK)
    before, after = (each.results().in_distribution().accuracy.item() for each in (study, cured))
    assert after > before + 0.2 and cured.provenance["recipe"]["epochs"] == 200
    assert "without-text" not in {*cured.measures().method}


def test_text_that_tells_the_class_brings_no_such_warning(tmp_path):
    study = studies.run(noted(300, True), tmp_path, **QUICK)
    leads = study.measures().query("measure == 'lead'").set_index("method")
    assert leads.high["without-text"] < -0.1
    assert "--exclude" not in " ".join(study.results().cautions("kind"))
