"""The README's findings are typed, so they are checked against the recorded results."""

import re
from pathlib import Path

import pytest

from mtlbook import l2mt, studies

ROOT = Path(__file__).parents[1]
README = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())
PLAIN, GMTL = ("recommended", "plain"), ("recommended", "adjusted")
REWEIGHTED, DFR = ("group-reweighted", "plain"), ("dfr", "plain")


def bird(study, measure):
    rows = studies.load(study).measures()
    rows = rows[(rows["main"] == "bird") & (rows["measure"] == measure)]
    return rows.set_index(["method", "rule"])


def level(rows, one, other):
    return rows.low[one] <= rows.high[other] and rows.low[other] <= rows.high[one]


def test_the_waterbirds_figures_are_the_recorded_ones():
    worst, usual = (bird("waterbirds", name).value for name in ("worst-group", "no-shift"))
    chosen = studies.load("waterbirds").results().recommend("bird").method
    assert f"goes from {worst[PLAIN]:.0%} to {worst[GMTL]:.0%}" in README
    assert f"falls from {usual[PLAIN]:.0%} to {usual[GMTL]:.0%}" in README
    assert f"best constant answer has {usual['constant', 'plain']:.0%}" in README
    assert f"group-reweighted training ({worst[REWEIGHTED]:.0%})" in README
    assert f"(DFR, {worst[DFR]:.0%})" in README
    assert f"leaves the worst group at {worst[chosen, 'one-task']:.0%}" in README


@pytest.mark.parametrize(
    ("study", "rival"),
    [("waterbirds", REWEIGHTED), ("waterbirds", DFR), ("waterbirds-resnet18", REWEIGHTED)],
)
def test_the_rivals_are_level(study, rival):
    assert level(bird(study, "worst-group"), GMTL, rival)


def test_reweighting_costs_less_on_resnet18():
    usual = bird("waterbirds-resnet18", "no-shift")
    assert usual.low[REWEIGHTED] > usual.high[GMTL]


def test_one_task_does_about_as_well_on_street_photos():
    results = studies.load("street-photos").results(["hat", "sunglasses"])
    harshest = f"main == 'hat' and severity == '{results.scorer('hat').harshest}'"
    joint, alone = (
        results.within_budget(rule=rule).query(harshest)["accuracy"].mean()
        for rule in ("joint", "one-task")
    )
    assert joint == pytest.approx(alone, abs=0.03)


def contest(name, against="l2mt"):
    """The relative errors at 20 examples a task, and the best fixed model's row."""
    rows = studies.L2MTResults.load(f"l2mt-{name}").table(against).query("size == 20")
    error = rows.set_index("model")["relative_error"]
    return error, rows.set_index("model").loc[error[list(l2mt.table1())].idxmin()]


def test_the_l2mt_figures_are_the_recorded_ones():
    error, rival = contest("reviews")
    assert f"it has {error['l2mt']:.2f} times the single-task error" in README
    assert f"the best fixed model {rival.relative_error:.2f}" in README
    assert f"single-task learning to {error['single-task-on-directions']:.2f}" in README
    assert rival.behind_low > 0
    assert contest("newsgroups")[1].behind_low < 0 < contest("newsgroups")[1].behind_high
    assert contest("newsgroups-unseen")[1].behind_high < 0


@pytest.mark.parametrize(
    "name",
    ["reviews", "newsgroups", "newsgroups-unseen", "fashion-mnist", "rcv1-subset", "waterbirds"],
)
def test_the_feature_free_learner_is_level_with_the_best_fixed_model(name):
    rival = contest(name, "l2mt-feature-free")[1]
    assert rival.behind_low < 0 < rival.behind_high


def test_every_local_link_leads_to_a_file():
    targets = re.findall(r"\]\((?!https:)([^)]+)\)", README)
    assert targets
    assert [target for target in targets if not (ROOT / target).is_file()] == []


def test_the_figures_on_natural_shifts_are_the_manual_s():
    page = (ROOT / "book/manual/advice-tested.md").read_text(encoding="utf-8")
    (row,) = re.findall(r"\| Gain from adapting \|.*", page)
    numbers = r"[−+]\d\.\d"
    sentence = README.partition("changed accuracy by")[2].partition("twelve more")[0]
    assert re.findall(numbers, sentence) == re.findall(numbers, row) != []
