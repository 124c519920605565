"""`check`, `study` and `predict`, as a user types them."""

import json
import logging
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mtlbook import cli, gmtl, studies
from mtlbook.studies import _record
from mtlbook.studies._deployment._committee import elect

HOSTILE = ["<script>alert(1)</script>", "$x_$ {{x}}", "=1+1", "../x"]


@pytest.fixture
def mtlbook(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder; give its exit status or message, and its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    monkeypatch.setattr(logging.getLogger("mtlbook.studies"), "disabled", False)  # main mutes it

    def run(line):
        monkeypatch.setattr(sys, "argv", ["mtlbook", *line.split()])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, capsys.readouterr().out

    return run


def separable(n, seed):
    rng = np.random.default_rng(seed)
    hat, kind = rng.integers(2, size=n), rng.integers(4, size=n)
    table = pd.DataFrame(4 * np.eye(4)[kind] + rng.normal(size=(n, 4)) / 4, columns=list("abcd"))
    table = table.assign(e=4 * hat + rng.normal(size=n) / 4, id=[f"{i:03d}" for i in range(n)])
    return table.assign(Hat=np.array(["no", "yes"])[hat], kind=np.array(HOSTILE)[kind])


def test_a_full_gpu_is_one_message(mtlbook, tmp_path, monkeypatch):
    import torch

    def refuse(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr("mtlbook.studies._running._worker.train", refuse)
    separable(200, 0).to_csv(tmp_path / "t.csv", index=False)
    assert "batch_size" in mtlbook("study t.csv --tasks hat kind --out s --jobs 1")[0]


def test_check_prints_the_promised_json(mtlbook, tmp_path):
    rows = ["no,-1", "no,a", "yes,b", "yes,NA", ",a", "no,a", "no,b"]
    (tmp_path / "t.csv").write_text("\n".join(["hat,kind", *rows]))
    status, printed = mtlbook("check t.csv --tasks hat kind --missing -1 NA --json")
    found = json.loads(printed)
    assert not status
    assert (found["rows"], found["joint"]) == (7, [[2, 1], [0, 1]])
    assert found["classes"] == {"hat": ["no", "yes"], "kind": ["a", "b"]}
    assert found["missing"] == {"hat": 1, "kind": 2}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check t.csv --tasks hta kind", "Did you mean 'Hat'"),
        ("study t.csv --out s", "--tasks"),
        ("study t.csv --tasks hat,kind --out s", "spaces, not commas: hat kind"),
        ("study t.csv --tasks hat kind --out s --goal worst", "goal must be 'accuracy', "),
        ("study t.csv --tasks hat kind --out s --backbone resnet34", "cannot read features"),
        ("study absent.csv --tasks hat kind --out s", "absent.csv"),
        ("study . --tasks hat --out s", "is a folder"),
        ("study yest --out s", "Did you mean 'yeast'"),
        ("study t.csv --tasks hat kind --out s --methods nps cns", "no method 'cns'"),
        ("study t.csv --tasks hat kind --out s --device gpu", "'gpu'"),
        ("study t.csv --tasks hat kind --out t.csv", "is a file"),
        ("study v.npz --tasks hat kind --test t.npz --out s", "kind"),
        ("predict s t.csv --out p.csv", "no finished study"),
        ("predict s t.csv --out t.csv", "would replace"),
        ("predict s t.csv --out s/current.json", "would replace"),
        ("predict s t.csv --out s/editions/x/results.csv", "would replace"),
    ],
)
def test_a_mistake_is_one_message(mtlbook, line, message):
    separable(60, 0).to_csv("t.csv", index=False)
    assert message in mtlbook(line)[0]


def test_from_a_table_to_a_report_and_predictions(mtlbook, tmp_path):
    separable(300, 0).to_csv("t.csv", index=False, sep=";", decimal=",")
    new = separable(30, 1)
    new[["id", *"edcba"]].to_csv("new.csv", index=False)
    status, printed = mtlbook(
        "study t.csv --tasks hat kind --out s --seeds 2 --methods stn --jobs 1"
    )
    assert not status
    assert "For Hat, no adjustment helps here" in printed
    report = (tmp_path / "s/report.html").read_text()
    assert "no adjustment helps here" in report
    assert "<script>alert" not in report
    for options in ("", "--alpha 1", "--adapt"):
        assert not mtlbook(f"predict s new.csv --out p.csv {options}")[0]
        expected = new[["id", "Hat", "kind"]].replace("=1+1", "'=1+1")
        assert pd.read_csv("p.csv", dtype=str).to_dict("list") == expected.to_dict("list")


def test_from_images_to_predictions(mtlbook, tmp_path):
    rng, rows = np.random.default_rng(0), []
    (tmp_path / "photos").mkdir()
    for i, (red, blue) in enumerate(rng.integers(2, size=(80, 2))):
        pixels = rng.integers(50, size=(20, 16, 3)) + 200 * np.array([red, 0, blue])
        Image.fromarray(pixels.astype(np.uint8)).save(f"photos/{i:02d}.png")
        rows.append({"id": f"{i:02d}.png", "red": str(red), "blue": str(blue)})
    pd.DataFrame(rows).rename(columns={"id": "file"}).to_csv("t.csv", index=False)
    (tmp_path / "s.yml").write_text(
        "data: {table: t.csv, images: photos}\npairs: [[red, blue]]\nmethods: [csn]\nseeds: 1\n"
        "recipe: {preset: convnet, batch_size: 8, flip: true}"
    )
    assert not mtlbook("study s.yml --out s --jobs 1 --no-report")[0]
    assert not mtlbook("predict s photos --out p.csv")[0]
    assert pd.read_csv("p.csv", dtype=str).to_dict("records") == rows


def test_saved_outputs_need_no_training_and_agree_with_the_fitted_object(mtlbook):
    example = gmtl.GaussianExample([[0.6, 0.05], [0.1, 0.25]])
    parts = {}
    for seed, name in enumerate(("train", "val", "test")):
        x, labels = example.sample(2000, seed=seed)
        parts[name] = heads, _ = example.log_probs(x), labels
        np.savez(name, a=heads[0], b=heads[1], a_labels=labels[:, 0], b_labels=labels[:, 1])
    line = "study val.npz --tasks a b --test test.npz --train-labels train.npz --kind logits"
    assert not mtlbook(f"{line} --out s --no-report")[0]
    assert set(pd.read_csv("s/results.csv").method) == {"own"}
    prior = gmtl.joint_prior(parts["train"][1], (2, 2))
    fitted = gmtl.Adjuster(budget=0.02, kind="logits").fit(*parts["val"], prior)
    run = studies.Study("s").outputs(None, "own", "a")
    np.testing.assert_array_equal(run.prior, prior)
    np.testing.assert_array_equal(run.validation.labels, parts["val"][1])
    assert not mtlbook(f"predict s test.npz --out p.csv --alpha {fitted.alpha_}")[0]
    assert pd.read_csv("p.csv").a.tolist() == fitted.predict(parts["test"][0])[:, 0].tolist()


@pytest.fixture
def saved_study(mtlbook):
    """The command line of a small study of saved outputs, less its folder."""
    example = gmtl.GaussianExample([[0.6, 0.05], [0.1, 0.25]])
    for seed, name in enumerate(("val", "test")):
        x, labels = example.sample(200, seed=seed)
        a, b = example.log_probs(x)
        np.savez(name, a=a, b=b, a_labels=labels[:, 0], b_labels=labels[:, 1])
    return "study val.npz --tasks a b --test test.npz --kind logits --no-report"


def test_a_report_never_stands_beside_another_edition_s_results(mtlbook, saved_study, tmp_path):
    assert not mtlbook(f"{saved_study} --out s")[0]
    (edition,) = (tmp_path / "s/editions").iterdir()
    for path in (edition / "report.html", tmp_path / "s/report.html", tmp_path / "s/report.txt"):
        path.write_text("first</html>")
    (edition / "report.ipynb").write_text("{}")
    assert not mtlbook(f"{saved_study} --out s --budget 0.1")[0]
    assert [path.name for path in tmp_path.glob("s/report*")] == ["report.txt"]
    assert not mtlbook(f"{saved_study} --out s")[0]
    assert (tmp_path / "s/report.html").read_text() == "first</html>"
    (edition / "report.html").write_text("fir")
    assert not mtlbook(f"{saved_study} --out s")[0]
    assert not (tmp_path / "s/report.html").exists()  # never the truncated one


def test_a_pipe_with_no_greek_still_gets_its_study(saved_study, tmp_path):
    command = [sys.executable, "-m", "mtlbook.cli", *saved_study.split(), "--out", "s"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert (done.returncode, b"\\u03b1" in done.stdout) == (0, True)


def test_a_recording_keeps_the_options_that_made_it(mtlbook, saved_study, tmp_path, monkeypatch):
    monkeypatch.setattr(_record, "write_tables", lambda *_: None)  # slow, and beside the point
    line = saved_study.replace("test.npz", str(tmp_path / "test.npz"))
    assert not mtlbook(f"{line} --out s --budget 0.1 --record mine")[0]
    assert studies.Study("mine").provenance["command"] == (
        "mtlbook study val.npz --tasks a b --test test.npz --kind logits --budget 0.1 "
        "--out DIR --record data/recorded/mine"
    )


def test_a_grid_of_alphas_may_be_an_array(mtlbook, saved_study):
    assert not mtlbook(f"{saved_study} --out s")[0]
    results = studies.Study("s").results(alphas=np.array([1, 0.25]))
    assert results.alphas.tolist() == [0, 0.25, 1]


def test_the_commonest_vote_wins_and_the_mean_probability_breaks_ties():
    votes = np.array([[0, 2, 1], [1, 1, 2], [1, 0, 2], [2, 3, 1]])
    chances = np.array([[1, 0, 0, 0], [0.2, 0.4, 0.2, 0.2], [0.5, 0.2, 0.3, 0]])
    assert elect(votes, chances).tolist() == [1, 1, 2]


def test_a_command_does_not_claim_the_results_of_one_that_replaced_them(mtlbook, monkeypatch):
    separable(120, 0).to_csv("t.csv", index=False)
    quick = {"tasks": ["Hat", "kind"], "seeds": 1, "methods": ["stn"], "jobs": 1}

    def another_finishes_first(out):
        studies.run({"data": {"table": "t.csv"}}, out, goal="balanced", **quick)
        return []

    monkeypatch.setattr("mtlbook.publish.write_study_reports", another_finishes_first)
    _, said = mtlbook("study t.csv --tasks Hat kind --seeds 1 --methods stn --jobs 1 --out s")
    assert "Another command has replaced this study" in said and "Wrote" not in said


def test_a_list_may_start_after_an_equals_sign(mtlbook, tmp_path):
    separable(60, 0).to_csv(tmp_path / "t.csv", index=False)
    spaced, joined = (mtlbook(f"check t.csv --tasks{sign}hat kind --json") for sign in " =")
    assert spaced == joined and not spaced[0]
