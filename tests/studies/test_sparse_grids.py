"""The worst group where most groups are tiny, and studies of several pairs."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from typer.testing import CliRunner

from mtlbook import gmtl, studies
from mtlbook.cli import app
from mtlbook.studies._analysis._held_out import Heads, Outputs, RunOutputs
from mtlbook.studies._deployment._committee import Committee
from mtlbook.studies._deployment._stakes import of_alpha

QUICK = {"n_shifts": 40, "recipe": {"epochs": 3}, "methods": ["stn"], "seeds": 1}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(0, 1))
def test_the_worst_group_is_that_of_brute_force(seed, main):
    rng = np.random.default_rng(seed)
    labels = np.c_[rng.choice(3, 60, p=[0.7, 0.2, 0.1]), rng.integers(-1, 5, 60)]
    right, scores = rng.random(60) < 0.8, []
    known = pd.DataFrame(labels).assign(right=right)[labels[:, main] >= 0]
    for _, rows in known.groupby(main):
        large = [part for k, part in rows.groupby(1 - main) if k >= 0 and len(part) >= 5]
        scores += [part.right.mean() for part in large or [rows] if len(part) >= 5]
    assert gmtl.goal_value("worst-group", labels, right, main) == pytest.approx(min(scores))


def test_a_constant_has_no_perfect_worst_group_and_the_rivals_are_no_constant(tmp_path):
    rng = np.random.default_rng(0)
    a = np.tile(np.r_[[0] * 160, [1] * 20, [2] * 20], 3)
    table = pd.DataFrame({"x": a + rng.normal(0, 0.7, 600), "z": rng.normal(size=600), "a": a})
    table["b"], table["split"] = np.arange(600) % 20, np.repeat(["train", "val", "test"], 200)
    table.to_csv(tmp_path / "rows.csv", index=False)
    described = {"data": {"table": tmp_path / "rows.csv"}, "tasks": ["a", "b"], **QUICK}
    study = studies.run(described, tmp_path / "study", jobs=1, goal="worst-group")
    rows = study.measures().query("main == 'a' and rule == 'plain'").set_index("method")
    worst = rows.query("measure == 'worst-group'").loc["constant"]
    assert (worst.value, worst.of, worst.examples) == (0, "1, any", 20)
    assert rows.query("measure == 'balanced'").value[["group-reweighted", "dfr"]].min() > 0.45
    assert study.results().recommend("a").tested["goal_before"][0] < 0.9
    assert not study.results().recommend("b").tested["goal_after"][0]
    assert "gets no row right" in " ".join(study.results().cautions("b"))


def test_several_pairs_are_told_apart_and_share_their_dropped_rows(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(200, 3)), columns=[*"abc"]).assign(x=rng.random(200))
    table.loc[0, "c"] = 7
    table.to_csv(tmp_path / "rows.csv", index=False)
    described = {"data": {"table": "rows.csv", "min_class_count": 5}, "pairs": [[*"ab"], [*"ac"]]}
    (tmp_path / "s.yml").write_text(repr(described | QUICK))
    words = ["study", tmp_path / "s.yml", "--out", tmp_path / "out", "--jobs", 1, "--no-report"]
    said = CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False).output
    assert "The pair a × c:\nFor a" in said and "by the first pair that has it" in said
    study = studies.load(tmp_path / "out")
    assert "dropped for every pair" in " ".join(study.notes)
    assert "from a × c." in " ".join(studies.predict(study, table).attrs["notes"])


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    """A study of saved outputs in which one combination never occurs, and a batch maker."""
    folder, prior = tmp_path_factory.mktemp("sparse"), np.array([[0.6, 0.2], [0.0001, 0.1999]])
    model = gmtl.GaussianExample(prior, separation=0.7)

    def saved(name, seed, mix=((0.6, 0.2), (0, 0.2))):
        x, labels = model.sample(1500, mix, seed)
        arrays = dict(zip("ab", model.log_probs(x), strict=True))
        np.savez(folder / f"{name}.npz", **arrays, a_labels=labels[:, 0], b_labels=labels[:, 1])
        return folder / f"{name}.npz"

    data = {part: saved(part, k) for k, part in enumerate(["validation", "test", "train_labels"])}
    fields = {"data": data | {"kind": "logits"}, "tasks": ["a", "b"], "n_shifts": 40}
    return studies.run(fields, folder / "study"), saved


def notes_of(study, batch, **options):
    return " ".join(studies.predict(study, batch, **options).attrs["notes"])


def test_adapting_to_a_combination_that_was_never_seen_is_named(sparse):
    study, saved = sparse
    for mix, is_named in ([[0.2, 0.2], [0, 0.6]], False), ([[0.4, 0.1], [0.3, 0.2]], True):
        said = notes_of(study, saved("new", 7, mix), adapt=True, force=True)
        assert ("that no validation row has" in said) == is_named


def test_a_given_alpha_comes_with_its_cost_and_the_study_s_cautions(sparse, monkeypatch):
    study, saved = sparse
    monkeypatch.setattr(type(study.results()), "cautions", lambda *_: ["Beware."])
    batch, run = saved("new", 7), study.outputs(None, "own", "a", 0)
    answers = gmtl.predict(run.validation.heads.outputs, run.prior, [0, 1])[..., 0]
    before, after = (answers == run.validation.labels[:, 0]).mean(axis=1)
    assert f"from {before:.0%} to {after:.0%}" in notes_of(study, batch, alpha=1)
    for alpha in 0, 0.01:
        said = notes_of(study, batch, alpha=alpha)
        assert "From the study: Beware." in said and "takes accuracy" not in said
    assert "--alpha has replaced" in said and "replaced" not in notes_of(study, batch)


def test_a_given_alpha_s_cost_is_under_the_training_mix():
    model = gmtl.GaussianExample([[0.7, 0.05], [0.05, 0.2]], separation=0.5)
    (x, labels), (usual, truth) = model.sample(8000, np.full((2, 2), 0.25)), model.sample(8000)
    even = Outputs(np.arange(8000), labels, Heads(tuple(model.log_probs(x))))
    runs = [RunOutputs(0, 0, model.prior, even, even)]
    (said,) = of_alpha(Committee(SimpleNamespace(main="a"), runs, [], (), [], None), 1)
    answers = gmtl.predict(model.log_probs(usual), model.prior, [0, 1])[..., 0]
    expected = 100 * (answers == truth[:, 0]).mean(axis=1)
    assert [*map(int, re.findall(r"(\d+)%", said))] == pytest.approx(expected, abs=3)
