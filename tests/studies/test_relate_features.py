"""Columns that would give `relate` wild answers, or be ignored in silence."""

import numpy as np
import pandas as pd
import pytest

from mtlbook import datasets, studies
from mtlbook.studies._relate import _rivals
from mtlbook.studies._relate._cautions import _by_ranking

N = 360


@pytest.fixture
def relate(monkeypatch, tmp_path):
    monkeypatch.setattr(
        _rivals, "MODELS", ("single-task", "pooled", "sparse", "mixed-effects", "constant")
    )
    return lambda table: studies.relate(table, "task", "y", tmp_path, model="pooled", jobs=1)


@pytest.fixture
def table():
    x, noise = np.random.default_rng(0).normal(size=(2, N))
    return pd.DataFrame({"task": np.resize([*"abcdef"], N), "x": x, "y": x + noise / 2})


def with_categories(table, n_columns, n_distinct):
    draws = np.random.default_rng(1).choice(["red", "green", "blue"], (n_distinct, N))
    return table.assign(**{f"c{j}": draws[j % n_distinct] for j in range(n_columns)})


def notes(found, rows):
    return " ".join(found.predict(rows).attrs["notes"])


def test_empty_directions_give_no_wild_answers(relate, table):
    table = with_categories(table, 40, 8)
    found, unlike = relate(table), table.assign(c0=table["c1"])
    assert len(found._model.features.directions) == 8 * 2 + 1
    for rows in unlike, unlike.assign(task="new"):
        assert abs(found.predict(rows)["y"] - table["x"]).max() < 2


def test_a_category_of_tasks_gets_no_slope_among_many_features(relate, table):
    table = with_categories(table, 40, 40)
    table["region"] = np.where(table["task"] < "d", "north", "south")
    table["y"] += 5 * (table["region"] == "north")
    found = relate(table)
    for task, least, most in ("a", 0, 1e-9), ("new", 3, 6):
        north, south = (
            found.predict(table.assign(task=task, region=each))["y"] for each in ("north", "south")
        )
        assert least <= abs(north - south).mean() < most


@pytest.mark.parametrize("unticked", [np.nan, 0])
def test_a_checkbox_counts_as_ones_and_zeros_do(relate, table, unticked):
    table["box"] = 1.0 * (np.arange(N) % 5 == 0)
    table["y"] += 3 * table["box"]
    expected = relate(table).predict(table)["y"]
    found = relate(table.replace({"box": {0: np.nan}}))
    np.testing.assert_allclose(found.predict(table.replace({"box": {0: unticked}}))["y"], expected)
    assert "wild" not in " ".join(found.notes) and "is a checkbox" in " ".join(found.notes)
    assert "column 'box'" not in notes(found, table.replace({"box": {0: unticked}}))


def test_a_column_that_codes_flatten_is_named(relate, table):
    table.loc[:2, "x"] = 99_999
    assert "wild cells dwarf the rest of 'x'" in " ".join(relate(table).notes)


def test_a_date_far_from_its_task_s_own_is_named(relate, table):
    days = np.resize(np.arange(6) * 200, N) + np.arange(N) % 11
    table = with_categories(table, 1, 1).assign(day=pd.to_datetime(days, unit="D"))
    found = relate(table)
    for rows in table, table.assign(day=table["day"].mask(table.index % 5 > 1)):
        assert "much further" not in notes(found, rows)
    assert "much further in 'day'" in notes(found, table.assign(day=np.roll(table["day"], 1)))


def test_a_number_that_a_task_never_had_is_not_ignored_in_silence(relate, table):
    lacking = table.assign(x=table["x"].mask(table["task"] == "a"))
    found = relate(lacking)
    assert "ignored" not in notes(found, lacking)
    assert "'x' is ignored in 60 rows" in notes(found, table)


@pytest.mark.parametrize("n_columns", [1, 40])
def test_a_task_s_own_day_of_the_year_gets_no_seasonal_slope(relate, table, n_columns):
    years = np.random.default_rng(2).integers(2005, 2020, N)
    days = pd.to_datetime({"year": years, "month": 1 + np.resize(np.arange(6) * 2, N), "day": 28})
    table = with_categories(table, n_columns, n_columns).assign(filed=days)
    found = relate(table)
    later = found.predict(table.assign(filed=days + pd.Timedelta(days=28)))["y"]
    assert abs(later - found.predict(table)["y"]).max() < 0.05


def test_a_split_whose_test_rows_have_no_label_is_not_obeyed(relate, table):
    is_test = np.arange(N) % 5 == 0
    table["split"] = np.where(is_test, "test", "")
    assert "a blank is training" in " ".join(relate(table).notes)
    assert "need labels" in " ".join(relate(table.assign(y=table["y"].mask(is_test))).notes)


def in_eras(table, kind):
    """A column that tells the label within each task, and lies far apart between them."""
    days = np.resize(np.arange(6) * 2000, N) + (20 * table["x"]).round()
    cells = [[day, 1 - day] for day in days] if kind == "list" else pd.to_datetime(days, unit="D")
    return table.assign(x=cells)


@pytest.mark.parametrize("n_columns", [0, 40])
@pytest.mark.parametrize("kind", ["date", "list"])
def test_a_blank_date_or_list_is_its_own_task_s_mean(relate, table, kind, n_columns):
    table = with_categories(in_eras(table, kind), n_columns, n_columns)
    table.loc[:4, "task"] = "tiny"
    table.loc[:4, "x"] = table["x"][[6, 12, 18, 24, 30]].to_numpy()
    found = relate(table)
    answers = found.predict(table.assign(x=table["x"].mask(table.index % 7 < 3)))["y"]
    assert abs(answers[table.index % 7 < 3]).max() < 1.5
    if kind == "list":
        means = table["x"].str[0].groupby(table["task"]).transform("mean")
        filled = found.predict(table.assign(x=[[mean, 1 - mean] for mean in means]))["y"]
        np.testing.assert_allclose(answers[::7], filled[::7], atol=1e-3)


def test_blank_dates_in_training_do_not_drown_the_others(relate, table):
    table = in_eras(table, "date")
    found = relate(table.assign(x=table["x"].mask(table.index % 7 == 0)))
    assert ((found.predict(table)["y"] - table["y"]) ** 2).mean() < 0.35


def test_a_date_that_a_task_never_had_is_ignored_and_named(relate, table):
    table = in_eras(table, "date")
    lacking = table.assign(x=table["x"].mask(table["task"] == "a"))
    found = relate(lacking)
    assert "ignored" not in notes(found, lacking)
    assert "'x' is ignored in 60 rows" in notes(found, table)
    np.testing.assert_array_equal(found.predict(table)["y"], found.predict(lacking)["y"])


def test_a_task_s_own_mean_does_not_flatter_the_model_for_new_tasks(relate, table):
    table = in_eras(table, "date")
    table["y"] += np.resize(np.arange(6) * 10, N)
    found = relate(lacking := table.assign(x=table["x"].mask(table.index % 7 < 3)))
    error = ((found.predict(lacking.assign(task="new"))["y"] - table["y"]) ** 2).mean()
    assert found._model.new_tasks.errors[0] > error > 50


def test_a_few_rows_by_night_are_no_jitter(relate, table):
    is_night = table.index % 59 == 7
    hours = 24 * (table.index // 6) + 12 + 11 * is_night
    table = table.assign(at=pd.to_datetime(hours, unit="h"), y=table["y"] + 9 * is_night)
    assert relate(table).predict(table)["y"][is_night].mean() > 6


def test_one_far_cell_among_many_rows_is_named(relate, table):
    found, rows = relate(table), table[:20].copy()
    assert "beyond all" not in notes(found, table)
    rows.loc[3, "x"] = 14
    assert "'x' is beyond all of training, and far from its usual values, at the id '4'" in notes(
        found, rows
    )


def test_a_lone_far_row_of_a_new_task_is_named(relate, table):
    assert "beyond all" in notes(relate(table), table[:1].assign(task="new", x=14))


@pytest.mark.parametrize("order", [1, -1])
def test_an_item_that_a_task_never_had_spares_the_rest_of_its_list(relate, table, order):
    whole = table.assign(x=[str([k % 3 / 2, x][::order]) for k, x in enumerate(table["x"] * 1.0)])
    gappy = [str([np.nan, x][::order]) for x in table["x"]]
    found = relate(lacking := whole.assign(x=whole["x"].mask(table["task"] == "a", gappy)))
    assert ((found.predict(lacking)["y"] - table["y"])[table["task"] == "a"] ** 2).mean() < 0.4
    assert "is ignored in 60 rows" in notes(found, whole)


@pytest.mark.parametrize("kind", ["level", "noise", "class"])
def test_a_split_by_time_is_held_against_the_last_label(relate, table, kind):
    table["year"] = 1900 + np.arange(N) // 6
    table["split"] = np.where(table["year"] < 1955, "train", "test")
    if kind != "noise":
        table["y"] += 20 * np.sin(table["year"] / 15 + np.arange(N) % 6)
    if kind == "class":
        table["y"] = (table["y"] > table.groupby("task")["y"].transform("median")).astype(int)
    test, last = table.query("year > 1954"), table.query("year == 1954").set_index("task")["y"]
    error = ((test["y"] - test["task"].map(last)) ** 2).mean()
    note = relate(table.sample(frac=1, random_state=0)).notes[-1]
    assert f"last label before the test rows has a test error of {error:.3g}," in note
    assert note.startswith("Warning") == (kind != "noise")


def test_a_split_that_mixes_times_has_no_last_label(relate, table):
    table = table.assign(year=np.arange(N) // 6, split=np.resize(["train"] * 4 + ["test"], N))
    assert "last label" not in " ".join(relate(table).notes)


@pytest.mark.parametrize("n_known", [48, 54])
def test_the_last_label_is_found_by_year_and_month(relate, table, n_known):
    time = np.arange(N) // 6
    table = table.assign(month=time % 12 + 1, year=2000 + time // 12)
    last, test = table[time == n_known - 1].set_index("task")["y"], table[time >= n_known]
    error = ((test["y"] - test["task"].map(last)) ** 2).mean()
    found = relate(table.assign(split=np.where(time < n_known, "train", "test")))
    assert f"has a test error of {error:.3g}," in found.notes[-1]
    fiscal = table.rename(columns={"year": "fiscal_year"}).assign(month=(time + 6) % 12 + 1)
    source = datasets.TableSource(table=fiscal.assign(split=np.where(time < 48, "train", "test")))
    assert {*time[datasets.read_task_table(source, "task", "y").latest]} == {*range(36, 48)}


PERIODS = {
    "quarter": lambda k: str(pd.Period("1995Q1") + k),
    "quarter first": lambda k: f"Q{k % 4 + 1} {1995 + k // 4}",
    "month": lambda k: (pd.Period("1998-01") + k).strftime("%B %Y"),
    "month by number": lambda k: f"{1998 + k // 12}m{k % 12 + 1}",
    "month first": lambda k: f"{k % 12 + 1}/{1998 + k // 12}",
    "months, then days": lambda k: str(pd.Period("1998-01") + k) + "-15" * (k > 35),
    "week": lambda k: f"{1999 + k // 52}-W{k % 52:02}",
    "season": lambda k: f"{1960 + k}-{(61 + k) % 100:02}",
    "long season": lambda k: f"{1960 + k}/{1961 + k}",
    "fiscal year": lambda k: f"FY{1960 + k}",
}


@pytest.mark.parametrize("written", PERIODS.values(), ids=PERIODS)
@pytest.mark.parametrize("n_known", [40, 47])
def test_periods_are_times(table, written, n_known):
    time = np.random.default_rng(0).permutation(N // 6).repeat(6)
    table = table.assign(when=[*map(written, time.tolist())], person=np.arange(N) % 6)

    def read(frame, **how):
        return datasets.read_task_table(datasets.TableSource(table=frame, **how), "task", "y")

    assert "mixes earlier and later rows by 'when'" in " ".join(read(table).notes)
    table["split"] = np.where(time < n_known, "train", "test")
    found = read(table, group_column="person")
    assert {*time[found.latest]} == {n_known - 1}
    assert "later by 'when'" in " ".join(found.notes)


def test_no_model_foretells_coin_flips_in_tiny_tasks(relate):
    """Folds that were balanced on the classes let a task's intercept score 0.41."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"task": np.arange(2000) // 10, "x": rng.normal(size=2000)})
    errors = relate(table.assign(y=rng.choice(["heads", "tails"], 2000))).results["error"]
    assert errors.between(0.46, 0.56).all()


def test_a_rare_class_that_a_task_has_not_had_can_still_come(relate):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"task": np.arange(1200) // 40, "x": rng.normal(size=1200)})
    table["y"] = rng.choice([*"abc"], 1200, p=[0.58, 0.4, 0.02])
    lacking = table.groupby("task").filter(lambda own: "c" not in {*own["y"]})
    chances = relate(table).predict(lacking, probabilities=True)["y:c"]
    assert 0.005 < chances.mean() < 0.02  # it is 0.02 in truth, and none was seen in 40 rows


def test_a_model_that_ranks_rare_events_is_not_written_off(relate):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"task": np.arange(3000) // 500, "x": rng.uniform(size=3000)})
    for risk, ranks in (0.25 * table["x"] ** 4, True), (0.05, False):
        verdict = relate(table.assign(y=rng.random(3000) < risk)).verdict
        assert "no better than one constant" in verdict and ("AUROC" in verdict) == ranks


def test_a_rival_that_ranks_worse_is_said_to():
    results = pd.DataFrame({"auroc": {"pooled": 0.85, "graph": 0.56, "constant": 0.5}})
    assert "pooled leads: 0.850 against 0.500" in _by_ranking(results, "pooled", "constant")
    assert not _by_ranking(results, "constant", "pooled") + _by_ranking(
        results, "graph", "constant"
    )


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *(("w", cell) for cell in ["{}-47", "{} Q5", "{} Marathon", "{}-2099", "FY{} Jul", "{}07"]),
        ("birth", "{} Q1"),
        ("yearBuilt", "Jul {}"),
    ],
)
def test_what_only_looks_like_a_period_does_not_date_the_rows(table, name, cell):
    table[name] = [cell.format(2000 + k % 7) for k in range(N)]
    notes = datasets.read_task_table(datasets.TableSource(table=table), "task", "y").notes
    assert "earlier and later" not in " ".join(notes)
