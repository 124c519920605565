"""A study's figures draw what they are given, whatever the names and however many the tasks."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from mtlbook import figures, publish, studies
from mtlbook.studies._analysis._tally import Tally

TASKS = ("$\\bad{$", "_hidden", "long " * 50)


@pytest.fixture(scope="module")
def results():
    """One run on a grid too large for a severe shift, with hostile names."""
    rng, shape = np.random.default_rng(0), (5, 5, 4)
    cells = np.array(list(np.ndindex(shape)))
    examples = rng.integers(1, 30, (1, 2, len(cells)))
    correct = rng.binomial(examples[None, :, None, :, None, None], 0.7, (1, 1, 3, 2, 3, 2, 100))
    priors = rng.dirichlet(np.ones(100)).reshape(1, *shape)
    tally = Tally(np.array([0.0, 1.0]), priors, cells, examples, correct)
    classes = tuple(tuple(f"$\\x{k}$" for k in range(size)) for size in shape)
    return studies.PairResults(
        tally, "$_$", TASKS, classes, ("own",), (0,), "seeds", False, 40, 0.02
    )


def drawn(figure):
    figure.draw_without_rendering()  # a warning that the layout collapsed fails the test
    return figure.axes


def texts(ax):
    return [text.get_text() for text in ax.texts]


def test_sweeps_show_each_severity_and_mark_an_empty_one(results):
    sweep = results.sweep()
    mild, *_, severe = drawn(figures.alpha_sweeps(sweep, TASKS[0]))
    rows = sweep[(sweep["main"] == TASKS[0]) & (sweep["severity"] == "mild")]
    np.testing.assert_array_equal(mild.lines[0].get_xydata(), rows[["alpha", "accuracy"]])
    assert not texts(mild)
    assert texts(severe) == ["no shift of\nthis severity"]


def test_sweeps_give_each_method_its_own_panels_on_one_scale(results):
    sweep = results.sweep().assign(sd=0.01)
    both = pd.concat([sweep, sweep.assign(method="stn", accuracy=sweep["accuracy"] / 2)])
    axes = drawn(figures.alpha_sweeps(both, TASKS[0]))
    upper, lower = axes[0], axes[4]
    assert (upper.get_ylabel(), lower.get_ylabel()) == ("your model", "STN")
    np.testing.assert_allclose(lower.lines[0].get_ydata(), upper.lines[0].get_ydata() / 2)
    assert max(len(ax.collections) for ax in axes) == 1  # no band lies on another
    assert len({ax.get_ylim() for ax in axes}) == 1


def test_the_accuracy_overview_measures_each_task_from_its_own_baseline():
    rows = [("a", "stn", 0.7), ("a", "nps", 0.8), ("a", "csn", 0.9), ("b", "own", 0.6)]
    rows += [("c", "stn", 0.5), ("c", "csn", 0.2)]
    table = pd.DataFrame(rows, columns=["study", "method", "accuracy"])
    table = table.assign(case=table["study"], main="y", auxiliary="z", sd=0.01, majority=0.5)
    left, stn, csn = drawn(figures.accuracy_overview(table))
    names = {text.get_position()[1]: text.get_text() for text in left.get_yticklabels()}
    assert [names[place] for place in range(6)] == ["a", "y (z)", "b", "y (z)", "c", "y (z)"]
    baselines = [bars.lines[0].get_xydata().tolist() for bars in left.containers]
    assert baselines == [[[0.8, 1]], [[0.6, 3]], [[0.5, 5]]]
    np.testing.assert_allclose(stn.lines[0].get_xydata(), [[-10, 1]])
    np.testing.assert_allclose(csn.lines[0].get_xydata(), [[10, 1], [-30, 5]])
    assert stn.get_xlim() == csn.get_xlim()
    assert stn.get_xlim()[0] < -30 and stn.get_xlim()[1] > 10


def test_one_method_needs_one_panel_and_no_text_is_tiny(results):
    overview = figures.accuracy_overview(studies.stack([results], type(results).in_distribution))
    assert len(drawn(overview)) == 1
    oracle = studies.stack([results], studies.PairResults.oracle)
    for figure in (
        overview,
        figures.heat_overview({"all": oracle}, "severity", "gain"),
        figures.alpha_sweeps(results.sweep(), TASKS[0]),
        figures.joint_table(np.full((8, 8), 1 / 64), TASKS[:2], ["abcdefgh"] * 2),
    ):
        drawn(figure)
        assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 9


def test_a_budget_that_is_given_twice_is_drawn_once(results):
    pd.testing.assert_frame_equal(results.within_budget([0, 0.0]), results.within_budget([0]))


@pytest.mark.parametrize(("rare", "added"), [(0.0, "; a group of 4 has 0"), (1.0, "")])
def test_the_worst_group_s_figure_admits_a_smaller_and_worse_one(rare, added):
    rows = [("worst-group", "a", 0.9, 50), ("group", "a", 0.9, 50), ("group", "b", rare, 4)]
    own = pd.DataFrame(rows, columns=["measure", "of", "value", "examples"])
    both = pd.concat([own.assign(rule="plain"), own.assign(rule="adapted", value=1.0)])
    table = figures.measure_table(both.assign(low=0.8, high=1.0))["worst group"]
    assert table.tolist() == ["90.0 (80.0–100.0)" + added, "100.0 (80.0–100.0)"]


def test_eight_groups_look_different(results):
    cells = results.cell_accuracies().groupby("main").head(8)
    discs = drawn(figures.cell_accuracies(cells, TASKS))[0].collections[0]
    assert len(np.unique(np.c_[discs.get_facecolor(), discs.get_linewidth()], axis=0)) == 8


@pytest.mark.parametrize("name", ["budget", "oracle"])
def test_curves_start_with_the_first_main_task_and_keep_empty_severities(results, name):
    table = results.within_budget() if name == "budget" else results.oracle()
    first = drawn(getattr(figures, f"{name}_curves")(table, results.roles(TASKS[2])))[0]
    rows = table[table["main"] == TASKS[2]]
    adjusted, baseline = (line.get_ydata() for line in first.lines)
    np.testing.assert_array_equal(adjusted, rows["accuracy"])
    np.testing.assert_array_equal(baseline, rows["accuracy"] - rows["gain"])
    assert texts(first) == ["empty"] * rows["accuracy"].isna().sum() != []


def test_the_data_figures_take_three_tasks(results):
    ax = drawn(figures.joint_table(results.prior, results.tasks, results.classes))[0]
    np.testing.assert_allclose(ax.images[0].get_array(), results.prior.sum(axis=2))
    assert len(drawn(figures.cell_accuracies(results.cell_accuracies(), TASKS))) == 3


def test_the_overview_writes_points_and_a_dash_for_an_empty_severity(results):
    table = studies.stack([results], studies.PairResults.oracle)
    ax = drawn(figures.heat_overview({"all": table}, "severity", "accuracy"))[0]
    assert texts(ax) == ["–" if np.isnan(a) else f"{100 * a:.0f}" for a in table["accuracy"]]
    assert "–" in texts(ax)


def test_long_names_stay_apart_and_missing_glyphs_get_a_note(monkeypatch):
    names = [f"a very long department name, site {k}, of the northern region" for k in "AB"]
    for figure in (
        figures.joint_table(np.full((2, 2), 0.25), ["帽子", "coat"], [names] * 2),
        figures.covariances({"帽子": np.eye(2)}, names),
    ):
        first, second = (label.get_text() for label in figure.axes[0].get_yticklabels())
        assert "A" in first and "B" in second
        shown = []
        monkeypatch.setattr(
            "mtlbook.publish._display._emit", lambda c, into=shown, **_: into.append(c)
        )
        publish.show(figure, "Two sites.")
        assert "draws boxes" in shown[-1]["text/markdown"]


def test_a_severity_between_empty_ones_keeps_its_baseline_and_band(results):
    table = results.within_budget([0.02]).assign(accuracy=0.5, gain=0.1, sd=0.01)
    table.loc[table["severity"].isin(["moderate", "strong"]), "accuracy"] = np.nan
    ax = drawn(figures.budget_curves(table, TASKS))[0]
    assert ax.lines[-1].get_marker() == "x"
    assert [segment[0, 0] for segment in ax.collections[-1].get_segments()] == [4]
