"""New rows that are unlike the training rows, and training rows that repeat each other."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from mtlbook import InputError, datasets, networks, sources_dir

TASKS = ["income", "sex"]


@pytest.fixture(scope="module")
def people():
    table = pd.read_csv(sources_dir() / "data/adult.csv.gz", nrows=2000).drop(columns="split")
    days = pd.to_timedelta(np.random.default_rng(0).integers(0, 60, len(table)), unit="D")
    return table.assign(
        joined=(pd.Timestamp("2024-03-01") + days).strftime("%Y-%m-%d"),
        load=table["hours-per-week"].astype(str) + "%",
        remark="this person works as "
        + table["occupation"].fillna("nothing")
        + table.index.map(str),
    )


def read(table, **settings):
    return datasets.read_labelled(datasets.TableSource(table=table, **settings), TASKS)


@pytest.fixture(scope="module")
def read_new(people):
    data = read(people[:1000])
    known = datasets.familiar_features(
        data.inputs, data.feature_names, data.columns, np.arange(1000), data.labels
    )
    columns = [(column.name, column.kind, column.day_first) for column in data.columns]
    features = {"feature_names": data.feature_names, "columns": columns, "familiar": known}
    return lambda table: datasets.read_inputs(table, **features)


CHANGES = [
    ("age", lambda cells: cells * 12),
    ("capital-gain", lambda cells: cells / 1000),  # mostly zeros
    ("load", lambda cells: cells.str.rstrip("%")),
    ("hours-per-week", lambda cells: cells.astype(str) + "%"),
    ("joined", lambda cells: cells.str.replace("2024", "2025")),
    ("race", lambda cells: cells.str[:2]),
    *((name, lambda cells: "") for name in ("age", "race", "joined", "remark")),
]


@pytest.mark.parametrize(("name", "change"), CHANGES)
def test_a_changed_column_is_named_however_its_heading_is_spelt(people, read_new, name, change):
    new = read_new(
        people[1000:].assign(**{name: change(people[name][1000:])}).rename(columns=str.upper)
    )
    assert new.unfamiliar == (name,)
    assert any(note.startswith(f"Warning: column '{name}'") for note in new.notes)


def test_one_row_is_named_only_if_it_is_far_out(people, read_new):
    row = people[1000:1001]
    assert read_new(row.assign(load="40")).unfamiliar == ("load",)
    assert not read_new(row.assign(age=95)).unfamiliar


def unfamiliar(before, labels, after):
    known = datasets.familiar_features(before[:, None], ["x"], (), np.arange(len(labels)), labels)
    table = pd.DataFrame({"id": range(len(after)), "x": after})
    return datasets.read_inputs(table, feature_names=["x"], familiar=known).unfamiliar


def test_a_few_blanks_are_no_alarm():
    before, labels = np.where(np.arange(1000) % 14, 1.0, np.nan), np.zeros(1000, int)
    assert not unfamiliar(before, labels, [np.nan, np.nan, 1])
    assert unfamiliar(before, labels, [np.nan] * 20 + [1])


@pytest.mark.parametrize("of_rare_class", [np.nan, 500.0])
def test_what_one_class_explains_is_familiar(of_rare_class):
    rng, labels = np.random.default_rng(0), np.arange(4000) < 30
    usual, rare = rng.normal(size=4000), rng.normal(size=4000) + of_rare_class
    before, after = np.where(labels, rare, usual), np.append(rare[-180:], usual[:20])
    assert not unfamiliar(before, labels, after)
    assert unfamiliar(before, labels * 0, after) == ("x",)


@pytest.mark.parametrize("count", [2, 15])
def test_one_large_count_among_zeros_is_no_alarm(count):
    before = (np.arange(4000) % 100 == 0).astype(float)
    assert not unfamiliar(before, np.zeros(4000, int), [count] + [0] * 199)
    assert unfamiliar(before, np.zeros(4000, int), [count] * 200)


@pytest.mark.parametrize("kind", ["text", "tags"])
def test_cells_with_no_known_word_are_counted(kind):
    def column(*cells):
        return [datasets.Column("c", kind, np.array(cells, object))]

    encoder = networks.TableEncoder.fit(np.ones((9, 0)), column(*["good"] * 9), np.arange(9), False)
    (note,) = encoder.unknown_categories(column("good", "", "плохой", "new\ngood"))
    assert "nothing in 1 row of 4" in note and "плохой" in note


def test_categories_may_be_numbers_and_names_too_many():
    codes = datasets.Column("c", "category", np.arange(90) % 3)
    rows = np.arange(90)
    known = datasets.familiar_features(np.ones((90, 1)), ["a", "b"], [codes], rows, rows % 2)
    assert [*known] == ["a", "c"] and sorted(known["c"].commonest) == ["0", "1", "2"]


@pytest.mark.parametrize("kind", ["category", "date"])
def test_one_long_cell_does_not_take_its_room_in_every_row(kind):
    days = pd.date_range("2020-01-01", periods=2000).strftime("%Y-%m-%d")
    table = pd.DataFrame({"c": [*(days if kind == "date" else "ab" * 1000), "x" * 20_000]})
    column, rows = datasets.Column("c", "category", table.c.to_numpy(object)), np.arange(2001)
    tracemalloc.start()
    try:
        if kind == "date":
            with pytest.raises(InputError, match="is no date like the others"):
                datasets.read_inputs(table, columns=[("c", kind, None)])
        else:
            datasets.familiar_features(np.empty((2001, 0)), [], [column], rows, rows % 2)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_small_batches_and_a_total_label_shift_pass(people, read_new):
    rest = people[1000:]
    batches = [rest.sample(n, random_state=seed) for n in (5, 30) for seed in range(8)]
    batches += [group for _, group in rest.groupby(TASKS)]
    assert not any(read_new(batch).unfamiliar for batch in batches)


@pytest.mark.parametrize("form", ["%m/%d/%y", "%d-%b-%y", "%d.%m.%y"])
def test_a_year_whose_century_is_in_doubt_is_refused(people, form):
    dates = pd.to_datetime(people["joined"])
    recent = read(people.assign(joined=dates.dt.strftime(form))).columns
    assert [c.values.min() for c in recent if c.name == "joined"] == [19_783]
    with pytest.raises(InputError, match="1900s or the 2000s"):
        read(
            people.assign(joined=(dates - pd.DateOffset(years=60)).dt.strftime(form)),
            features=["joined"],
        )


@pytest.mark.parametrize("is_long", [True, False])
def test_copies_of_long_texts_are_noted_with_no_other_feature(people, is_long):
    texts = [
        f"the parcel {k} came" + " later than they had said that it would" * 2 * is_long
        for k in range(500)
    ]
    table = people[:500][TASKS].assign(review=texts)
    notes = " ".join(read(pd.concat([table, table[:100]])).notes)
    assert ("100 rows repeat an earlier row" in notes) == is_long


def test_copied_rows_are_noted_and_rows_alike_by_chance_are_not(people):
    copied = pd.concat([people[:500], people[:100]])
    assert "100 rows repeat an earlier row" in " ".join(read(copied).notes)
    tasks = datasets.read_task_table(datasets.TableSource(table=copied), "sex", "age")
    assert "100 rows repeat an earlier row" in " ".join(tasks.notes)
    grouped = read(copied.assign(group=copied.index))
    answers = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (2000, 8))).add_prefix("q")
    ruled = answers.assign(income=answers.sum(axis=1) > 4, sex=answers.q0 ^ answers.q1)
    for data in (read(ruled), read(people), read(people[["education", "race", *TASKS]]), grouped):
        assert "repeat an earlier row" not in " ".join(data.notes)


@pytest.mark.parametrize(
    ("name", "form"), [("who", "p{}"), ("email", "{}@a.b"), ("PatientNo", "{}")]
)
def test_repeated_people_are_noted_under_any_heading(people, name, form):
    table = people.assign(**{name: [form.format(row // 4) for row in people.index]})
    notes = [note for note in read(table).notes if "rows each" in note]
    assert len(notes) == 1 and f"'{name}' has 500 values, in 4.0 rows" in notes[0]
    assert "rows each" not in " ".join(read(table, group_column=name).notes)


@pytest.mark.parametrize(
    ("rows", "name"),
    [("race == 'Black'", "race"), ("age > 55", "age"), ("`capital-gain` > 0", "capital-gain")],
)
def test_one_segment_of_usual_values_is_named(people, read_new, rows, name):
    new = read_new(people[1000:].query(rows))
    assert name in new.unfamiliar
    assert "one segment" in new.notes[-1]


@pytest.mark.parametrize("code", [9999, -99])
def test_a_few_wild_cells_are_named_by_their_rows_but_leave_the_batch_familiar(
    people, read_new, code
):
    rest = people[1000:].reset_index(drop=True)
    assert "wild" not in " ".join(read_new(rest).notes)
    rest.loc[[3, 40], "age"] = code
    new = read_new(rest)
    assert not new.unfamiliar
    assert f"'age' has 2 wild values, such as {code}" in new.notes[-2]
    assert new.notes[-2].endswith("in row 4, 41.")


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ([17, 90, -99, -99], "'x' is -99 in 2 rows"),
        ([1, 5, 99, 999], "'x' is 99 in 1 row; 'x' is 999 in 1 row"),
        ([9, 49, 99], None),
        ([17, 90, 99], None),
        ([-150, 20, -99], None),
        ([0, 0, 99], None),
    ],
)
def test_a_code_for_unknown_in_the_training_rows_is_named(values, said):
    column = [*values, None, *values[:2] * 20]
    table = pd.DataFrame({"x": column, "y": np.arange(len(column)) // 3 % 2})
    notes = " ".join(datasets.read_labelled(datasets.TableSource(table=table), ["y"]).notes)
    assert said in notes if said else "Far from" not in notes


def test_one_extreme_group_does_not_excuse_other_units():
    rng, labels = np.random.default_rng(0), np.arange(4000) < 30
    before = rng.normal(10, 1, 4000) + 20 * labels
    assert unfamiliar(before, labels, before[-20:] * 10)
    assert not unfamiliar(before, labels, before[:30])


@pytest.mark.parametrize("settings", [{}, {"exclude": ["joined", "Year"]}])
def test_a_random_split_of_dated_rows_is_noted_even_without_their_dates(people, settings):
    dated = people.assign(Year=1990 + people.index % 9)
    source = datasets.TableSource(table=dated, **settings)
    for data in (read(dated, **settings), datasets.read_task_table(source, "sex", "age")):
        assert "earlier and later rows by 'joined', 'Year'." in " ".join(data.notes)
    by_time = dated.assign(split=np.where(dated.Year > 1996, "test", "train"))
    for table in (by_time, people.drop(columns="joined")):
        assert "later rows" not in " ".join(read(table).notes)


@pytest.mark.parametrize(
    ("name", "dates_rows"),
    [("survey_year", True), ("Year_Sold", True), ("yearID", True), ("sample.yr", True),
     ("pay per year", False), ("birth_year", False), ("years", False)],
)  # fmt: skip
def test_the_names_of_times(people, name, dates_rows):
    table = people[["age", *TASKS]].assign(**{name: 1990 + people.index % 9})
    assert ("later rows" in " ".join(read(table).notes)) == dates_rows


@pytest.mark.parametrize("name", ["person", "nr"])
def test_a_column_named_for_people_is_noted_however_many_rows_each_has(people, name):
    notes = read(people.assign(**{name: people.index % 40})).notes
    assert f"'{name}' has 40 values, in 50.0 rows" in " ".join(notes)


@pytest.mark.parametrize(("kind", "gap"), [("text", " "), ("tags", "\n")])
@pytest.mark.parametrize("seed", range(3))
def test_added_words_are_named_but_those_of_a_rare_class_are_not(kind, gap, seed):
    rng, none = np.random.default_rng(seed), np.ones((1000, 0))

    def column(labels, added=()):
        draws = ([f"w{k}" for k in rng.zipf(1.5, 20)] + ["rare"] * label for label in labels)
        cells = [gap.join([*words, *added]) for words in draws]
        return datasets.Column("c", kind, np.array(cells, object))

    labels = (np.arange(1000) < 30).astype(int)
    old = datasets.familiar_features(none, (), [column(labels)], np.arange(1000), labels)["c"]
    assert not any(old.difference(column([label] * 300)) for label in (0, 1))
    assert old.difference(column([0] * 300, ["Sent"])).lower().startswith("has 'sent' in most")
    assert not old.difference(column([0] * 3, ["Sent"]))
    assert not old.model_copy(update={"words": None}).difference(column([0] * 300, ["Sent"]))


@pytest.mark.parametrize(
    ("name", "change", "said"),
    [
        ("age", lambda cells: 0, "is below 17 in 4"),
        ("age", lambda cells: 38.5, "is between 36 and 41 in 4"),
        ("age", lambda cells: None, "is blank in 40%"),
        ("occupation", lambda cells: "unknown", "is something rare or absent in training in 4"),
        ("occupation", lambda cells: None, "is blank in 4"),
        ("joined", lambda cells: "2024-04-29", "is 2024-04-29 in 4"),
        ("remark", lambda cells: cells.str[:16], "characters long in 40%"),
    ],
)
def test_a_change_to_some_of_the_cells_is_named(people, read_new, name, change, said):
    rest = people[1000:]
    cells = rest[name].astype(object)
    new = read_new(rest.assign(**{name: cells.mask(rest.index % 5 < 2, change(cells))}))
    assert new.unfamiliar == (name,)
    assert said in new.notes[-2]


@pytest.mark.parametrize("seed", range(10))
def test_no_mix_of_the_groups_overfills_a_histogram(seed):
    rng = np.random.default_rng(seed)
    centres, decimals = 3 * rng.normal(size=4), seed % 3

    def draw(n, mix):
        groups = rng.choice(4, n, p=mix)
        return (centres[groups] + rng.normal(size=n)).round(decimals), groups

    before, groups = draw(800, [0.6, 0.25, 0.1, 0.05])
    for rows in 10, 100, 5000:
        assert not unfamiliar(before, groups, draw(rows, rng.dirichlet([0.3] * 4))[0])


def test_a_shift_in_one_of_many_tasks_is_no_alarm():
    rng = np.random.default_rng(0)
    labels = (rng.random((1000, 12)) < 0.3).astype(int)
    before = 4 * labels[:, 0] + rng.normal(size=1000)
    assert not unfamiliar(before, labels, 4 * (rng.random(1000) < 0.9) + rng.normal(size=1000))


def test_classes_too_small_for_a_yardstick_get_no_histogram():
    task = np.arange(270) // 9
    assert not unfamiliar(task % 7 * 1.0, task, np.repeat([0.0, 3, 6], 200))


def test_a_histogram_allows_for_rows_of_one_site():
    rng, sites = np.random.default_rng(0), np.arange(4000) // 40
    before, rows = rng.normal(size=100)[sites, None], np.arange(4000)
    column = datasets.Column("x", "number", rng.normal(size=15).repeat(40))
    alone, grouped = (
        datasets.familiar_features(before, ["x"], (), rows, rows % 2, each)["x"]
        for each in (None, sites)
    )
    assert alone.surplus(column) and not grouped.surplus(column)
    assert grouped.histogram.effect == pytest.approx(40)


def test_a_warning_keeps_a_time_of_day(people, read_new):
    notes = read_new(people[1000:].assign(joined="2025-03-01 14:30")).notes
    assert any("typically 2025-03-01 14:30:00, where" in note for note in notes)
    assert not any("00:00" in note for note in notes)


def test_a_warning_invents_no_time_of_day(people, read_new):
    batch = people[1000:1100].assign(joined=["2025-03-01", "2025-03-02"] * 50)
    assert any("typically 2025-03-01, where" in note for note in read_new(batch).notes)


@pytest.mark.parametrize("seed", range(3))
def test_stock_phrases_and_garbled_texts_are_named_but_a_class_s_own_are_not(seed):
    rng = np.random.default_rng(seed)

    def column(labels, change=lambda row, text: text):
        draws = (" ".join(f"w{k}" for k in rng.integers(60, size=20)) for _ in labels)
        texts = (
            text + " yours sincerely, the help desk" * k
            for text, k in zip(draws, labels, strict=True)
        )
        return datasets.Column(
            "c", "text", np.array([change(*t) for t in enumerate(texts)], object)
        )

    labels = (np.arange(1000) < 30).astype(int)
    rows = np.ones((1000, 0)), (), [column(labels)], np.arange(1000), labels
    old = datasets.familiar_features(*rows)["c"]
    assert not any(old.difference(column([label] * 300)) for label in (0, 1))
    assert len(old.phrases) == 1 and "help" not in str(old.phrases)
    footer = column([0] * 300, lambda row, text: text + " Sent from my new phone" * (row % 5 == 0))
    garbled = column([0] * 300, lambda row, text: text.replace(" ", ""))
    assert "ends with 'sent from my new phone' in 20%" in old.difference(footer)
    assert "none of training's common words in 100%" in old.difference(garbled)
    older = type(old).model_validate(old.model_dump(exclude={"phrases", "wordless"}))
    assert not older.difference(footer) and not older.difference(garbled)


def test_dates_that_are_all_the_first_of_1970_can_be_compared():
    def column(day):
        return datasets.Column("joined", "date", np.r_[np.full(200, day), np.full(20, np.nan)])

    none, labels = np.ones((220, 0)), np.arange(220)[:, None] % 2
    (known,) = datasets.familiar_features(none, (), [column(0)], np.arange(220), labels).values()
    assert not known.difference(column(0))
    assert "is typically 2024-10-04" in known.difference(column(20_000))
