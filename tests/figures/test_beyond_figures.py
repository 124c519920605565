import json
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from mtlbook import figures

RULES = ["alpha_0", "budget", "batch_alpha", "em", "adapted", "best_alpha", "oracle", "commonest"]


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.found.append((tag, dict(attrs)))


def grid(**levels):
    return pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)


@pytest.fixture
def trial():
    table = grid(severity=["none", "mild", "strong"], batch_size=[50, 500])
    table[RULES] = np.random.default_rng(0).random((6, len(RULES)))
    return table


@pytest.fixture
def path():
    table = grid(beta=[0, 1, 2], alpha=[0, 0.5])
    table["accuracy"] = [0.9, 0.8, 0.7, 0.75, 0.4, 0.6]
    return table.assign(
        low=table["accuracy"] - 0.05,
        high=table["accuracy"] + 0.05,
        effective_size=1000 / 10 ** table["beta"],
        collapsed=table["beta"] == 2,
        covered=0.6,
    )


def line(ax, label):
    return next(each for each in ax.lines if each.get_label() == label).get_ydata()


def test_the_severity_figure_draws_the_chosen_batch_size(trial):
    (ax,) = figures.adaptation_by_severity(trial, 50).axes
    np.testing.assert_allclose(line(ax, "adapted to the batch"), 100 * trial["adapted"][::2])
    with pytest.raises(ValueError, match=r"one of \[50, 500\], got 7"):
        figures.adaptation_by_severity(trial, 7)


def test_an_older_recording_s_em_is_not_called_adapted(trial):
    (ax,) = figures.adaptation_by_severity(trial.drop(columns="adapted"), 50).axes
    np.testing.assert_allclose(line(ax, "EM, shrunk to the prior"), 100 * trial["em"][::2])
    assert not any("adapted" in each.get_label() for each in ax.lines)


@pytest.mark.parametrize("absent", ["adapted", "em", "budget"])
def test_a_rule_s_colour_says_what_it_is_and_no_two_lines_look_alike(trial, absent):
    (ax,) = figures.adaptation_by_severity(trial.drop(columns=absent)).axes
    looks = {each.get_label(): (each.get_color(), each.get_marker()) for each in ax.lines}
    assert len(set(looks.values())) == len(ax.lines)
    for label, (color, _) in looks.items():
        assert (color == figures.color("reference")) == ("oracle" in label)
        assert (color == figures.color("ours")) == ("adapted" in label)


def test_figures_do_not_wait_for_the_studies_to_load():
    code = "import sys, mtlbook.figures; sys.exit('mtlbook.studies' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_size_figure_draws_gains_at_the_harshest_severity(trial):
    _, ax = figures.adaptation_by_batch_size(trial).axes
    assert ax.get_title() == "strong shift"
    np.testing.assert_allclose(line(ax, "budget heuristic"), 100 * trial.eval("budget-alpha_0")[4:])
    assert len(figures.adaptation_by_batch_size(trial[:2]).axes) == 1


def test_the_reversal_figure_marks_a_collapse(path):
    _, sizes = figures.reversal(path).axes
    np.testing.assert_allclose(line(sizes, "too little evidence"), [10])


def test_the_slider_holds_every_value_and_fetches_nothing(path):
    tags = Tags(figures.shift_slider(path).html).found
    frames = json.loads(tags[0][1]["data-frames"])
    assert [attrs["max"] for tag, attrs in tags if tag == "input"] == ["1", "2"]
    assert "accuracy 75.0% (70.0% to 80.0%)" in frames[1]["stops"][1]["text"]
    assert ["Warning" in frame["stops"][0]["text"] for frame in frames] == [False, False, True]
    assert "hold 40% of this shift" in frames[2]["stops"][0]["text"]
    assert not any({"src", "href"} & set(attrs) for _, attrs in tags)


def test_the_slider_takes_a_single_alpha(path):
    assert "nan" not in figures.shift_slider(path[path["alpha"] == 0]).html
