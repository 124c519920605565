"""Intervals when rows come in groups: a copied row is no new evidence."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy import stats

from mtlbook import InputError, gmtl, studies
from mtlbook.datasets import TableSource, read_labelled, read_outputs, read_task_table, split_rows
from mtlbook.studies._analysis._grouped_rows import balanced_effect, design_effect
from mtlbook.studies._analysis._held_out import Heads, Outputs, RunOutputs
from mtlbook.studies._analysis._measures import Answers, measure
from mtlbook.studies._analysis._tally import Tally
from mtlbook.studies._deployment._evaluate import _looks_random, _overruled
from mtlbook.studies._deployment._readiness import outputs_effect
from mtlbook.studies._relate._relating import summarise
from mtlbook.studies._relate._rivals import Outcome

PRIOR = np.array([[0.7, 0.05], [0.05, 0.2]])
MODEL = gmtl.GaussianExample(PRIOR, separation=1)
CLASSES = (("0", "1"),) * 2


def test_equal_groups_give_the_t_interval_of_their_means():
    ones = np.repeat([1, 5], 20)  # so that every group varies as much about the mean
    values, groups = (np.arange(6) < ones[:, None]).ravel() * 1.0, np.repeat(np.arange(40), 6)
    radius = stats.norm.ppf(0.975) * np.sqrt(design_effect(values, 1, groups) * values.var() / 240)
    expected = stats.ttest_1samp(ones / 6, 0).confidence_interval()
    assert 2 * radius == pytest.approx(expected.high - expected.low)


@given(st.lists(st.tuples(st.integers(-1, 1), st.integers(0, 3), st.integers(0, 4)), min_size=1))
def test_the_effect_lies_between_one_and_the_largest_group(rows):
    values, weights, groups = np.transpose(rows)
    assert 1 <= design_effect(values, weights, groups) <= np.bincount(groups).max() + 1e-9
    assert design_effect(values, weights, np.arange(len(rows))) == 1


def test_one_person_always_right_counts_as_one_row():
    assert design_effect(np.ones(30), 1, np.zeros(30, int)) == 30


def copied(times, grouped):
    x, labels = MODEL.sample(900, PRIOR, 0)
    source = np.r_[np.arange(600), np.repeat(np.arange(600, 900), times)]
    labels, heads = labels[source], np.array(MODEL.log_probs(x))[:, source]
    parts = [
        Outputs(rows, labels[rows], Heads(tuple(heads[:, rows])))
        for rows in np.split(np.arange(len(source)), [600])
    ]
    return labels, parts, source if grouped else None


@pytest.mark.parametrize("goal", ["accuracy", "balanced", "worst-group"])
def test_copies_do_not_narrow_the_advice_s_intervals(goal):
    def tested(times, grouped):
        labels, parts, groups = copied(times, grouped)

        def run(_, seed, main):
            return RunOutputs(seed, main, PRIOR, *parts)

        tally = Tally.count(run, ["own"], [0, 1], labels, [0, 0.25, 0.5, 1], goal, groups)
        about = ("a", "b"), CLASSES, ("own",), (0, 1), "seeds", False, 40, 0.05, goal
        advice = studies.PairResults(tally, "toy", *about).recommend("a")
        assert advice.helps
        return np.array([*advice.tested.values()])

    once = tested(1, False)
    assert (np.ptp(tested(9, False), axis=1) < 0.5 * np.ptp(once, axis=1)).all()
    np.testing.assert_allclose(tested(9, True), once, atol=0.01)


def test_copies_do_not_narrow_any_measure():
    def ends(times, grouped):
        _, (_, test), groups = copied(times, grouped)
        chances = np.exp(test.heads.arrays[0])
        answers = Answers(test.rows, test.labels, chances.argmax(axis=1), chances)
        return measure([answers], PRIOR, 0, CLASSES, groups)[["low", "high"]]

    np.testing.assert_allclose(ends(9, True), ends(1, False), atol=0.005)


def people(times):
    rng = np.random.default_rng(0)
    x, task = rng.normal(size=(2, 200)), np.arange(200) % 4
    label = x[0] + rng.normal(size=200) > 0.8
    table = pd.DataFrame({"x": x[0], "z": x[1], "a": label, "task": task, "group": range(200)})
    return table.loc[table.index.repeat(times)]


def test_a_study_keeps_its_groups_for_every_table_and_alpha(tmp_path):
    settings = {"n_shifts": 40, "recipe": {"epochs": 20}, "methods": ["stn"]}
    studies.run(people(9), tmp_path, tasks=["a"], jobs=1, **settings)
    study = studies.load(tmp_path)
    measured = study.measures().query("measure == 'accuracy'").iloc[0]
    unshifted = study.table("intervals").iloc[0]
    for row in measured, unshifted:
        share = row.get("value", row.get("accuracy"))
        assert row.high - row.low == pytest.approx(3.92 * np.sqrt(share * (1 - share) / 200), 0.05)
    for alphas in [0.5], [0.55]:  # stored, and counted anew
        effects = study.results(alphas=alphas).tally.design_effects
        assert effects.shape == (1, 1, 2, 5) and effects.min() > 8
    assert unshifted.effective_size == pytest.approx(200, 0.1)
    results = study.results()
    quoted = results.recommend("a").tested["accuracy"]
    assert quoted == pytest.approx((measured.value, measured.low, measured.high), abs=1e-3)
    older = replace(results.tally, design_effects=results.tally.design_effects[..., :4])
    assert replace(results, tally=older).recommend("a").tested["accuracy"] == pytest.approx(
        quoted, abs=0.01
    )


def test_relate_s_standard_errors_count_people_and_not_rows():
    table = read_task_table(TableSource(table=people(9)), "task", "x")
    guesses = {"single-task": 0, "best-on-validation": 0.5}
    run = {name: Outcome(np.full((1800, 1), k), np.eye(4), 0, 0) for name, k in guesses.items()}
    runs = [run | {"pooled": run["best-on-validation"]}] * 5
    grouped, loose = (summarise(each, runs) for each in (table, replace(table, groups=None)))
    for name in "results", "task_errors":
        ratios = getattr(grouped, name).standard_error / getattr(loose, name).standard_error
        np.testing.assert_allclose(ratios.dropna(), 3)
        assert ratios.notna().any()


@pytest.mark.parametrize("column", ["id", "group"])
def test_saved_outputs_that_share_an_id_or_a_group_count_once(tmp_path, column):
    def width(times):
        _, parts, source = copied(times, True)
        for name, part in zip(("validation", "test"), parts, strict=True):
            table = pd.DataFrame(part.heads.arrays[0], columns=["a:0", "a:1"])
            table = table.assign(a=part.labels[:, 0], **{column: source[part.rows]})
            table.to_csv(tmp_path / f"{name}.csv", index=False)
        files = {name: tmp_path / f"{name}.csv" for name in ("validation", "test")}
        data = files | {"kind": "log-probabilities"}
        study = studies.run({"data": data, "pairs": [["a"]]}, tmp_path / str(times), n_shifts=40)
        assert ("come in 300 groups" in " ".join(study.notes)) == (times > 1)
        return study.measures().eval("high - low")[0]

    assert width(4) == pytest.approx(width(1))


def test_the_luck_of_a_few_people_is_no_shift_but_a_real_one_is_seen(tmp_path):
    def save(name, seed, mix=PRIOR, labelled=True):
        x, labels = MODEL.sample(150, mix, seed)
        table = pd.DataFrame(np.hstack(MODEL.log_probs(x)), columns=["a:0", "a:1", "b:0", "b:1"])
        table = table.assign(a=labels[:, 0], b=labels[:, 1]) if labelled else table
        table.loc[table.index.repeat(12)].rename_axis("person_id").reset_index().to_csv(
            tmp_path / name
        )
        return tmp_path / name

    data = {"validation": save("v.csv", 0), "test": save("t.csv", 1), "kind": "log-probabilities"}
    study = studies.run({"data": data, "tasks": ["a", "b"], "n_shifts": 40}, tmp_path / "study")
    batches = (save(f"{seed}.csv", seed, labelled=False) for seed in range(2, 8))
    assert {studies.evaluate(study, batch).diagnosis.shift for batch in batches} == {"none"}
    shifted = save("shifted.csv", 9, PRIOR[::-1, ::-1], labelled=False)
    assert studies.evaluate(study, shifted).diagnosis.shift == "labels"
    rows = pd.read_csv(save("new.csv", 10), index_col=0)
    for dropped in [], ["person_id"], ["person_id", "a", "b"]:
        notes = " ".join(studies.evaluate(study, rows.drop(columns=dropped)).notes)
        assert ("count as independent" in notes) == (dropped == ["person_id"])


@pytest.mark.parametrize(("column", "settings"), [("group", {}), ("who", {"group_column": "who"})])
def test_a_batch_s_labels_count_people_and_not_rows(tmp_path, column, settings):
    table = people(1).rename(columns={"group": column})
    table[:150].to_csv(tmp_path / "old.csv", index=False)
    data = {"table": tmp_path / "old.csv", **settings}
    quick = {"n_shifts": 40, "recipe": {"epochs": 5}, "methods": ["stn"], "tasks": ["a"]}
    study = studies.run({"data": data, **quick}, tmp_path / "study", jobs=1)
    once, copies = (studies.evaluate(study, table[150:].iloc[[*range(50)] * n]) for n in (1, 9))
    assert f"By '{column}', the rows come in 50 groups." in copies.notes
    ends = (found.measures.query("rule == 'plain'")[["low", "high"]] for found in (once, copies))
    np.testing.assert_allclose(*ends, atol=0.02)
    unnamed = table[150:].drop(columns=column)
    for rows, warns in (unnamed, bool(settings)), (unnamed.drop(columns="a"), False):
        assert ("count as independent" in " ".join(studies.evaluate(study, rows).notes)) == warns
    one_site = table[150:].drop(columns="a").assign(**{column: 0})
    assert "With under 7 values" in " ".join(studies.evaluate(study, one_site).notes)
    for n_groups in 1, 7:  # however few sites a batch has, a change of units stops adapting
        changed = people(2).assign(x=lambda rows: 50 + rows["x"], group=np.arange(400) % n_groups)
        found = studies.evaluate(study, changed)
        assert (found.diagnosis.shift, found.diagnosis.at_stake) == ("other", None)
        assert ("With under 7 values, 'group'" in " ".join(found.notes)) == (n_groups == 1)


def test_one_person_s_many_rows_overrule_nothing():
    truth, groups = np.zeros((200, 1), int), np.arange(200) // 10
    said = {"plain": (groups == 0,), "recommended": (groups == 0,), "adapted": (groups < 0,)}
    assert _overruled("plain", said, truth, None, "accuracy", 0, ["adapted"]) == "adapted"
    assert _overruled("plain", said, truth, groups, "accuracy", 0, ["adapted"]) == "plain"


def test_labelling_whole_people_at_random_is_random_but_a_biased_pick_is_not():
    groups = np.arange(4000) // 20
    people = [np.random.default_rng(seed).random(200)[groups] for seed in range(20)]
    samples = [(groups < 40, groups >= 40, np.c_[1 - own, own]) for own in people]
    assert np.mean([_looks_random(*sample, None) for sample in samples]) < 0.7
    assert np.mean([_looks_random(*sample, groups) for sample in samples]) >= 0.95
    assert not _looks_random(people[0] > 0.8, people[0] <= 0.8, samples[0][2], groups)


@pytest.mark.parametrize(
    ("column", "values", "note"),
    [
        ("class_id", np.arange(40) % 8 + 100, None),
        ("patient_id", np.arange(40) // 4, "By 'patient_id', the rows come in 10 groups."),
        ("group", np.arange(40) // 10, "With under 7 values, 'group' is not taken for groups"),
    ],
)
def test_saved_outputs_say_which_column_groups_them(tmp_path, column, values, note):
    scores = np.random.default_rng(0).normal(size=(40, 8))
    np.savez(tmp_path / "a.npz", a=scores, a_labels=np.arange(40) % 8, **{column: values})
    found = read_outputs(tmp_path / "a.npz", ["a"], "logits")
    assert (found.groups is not None) == (column == "patient_id")
    assert note in found.notes[0] if note else not found.notes


def sites(n_sites, n=2000, seed=0):
    rng, site = np.random.default_rng(seed), np.arange(n) % n_sites
    x = rng.normal(size=n) + rng.normal(size=n_sites)[site]
    return pd.DataFrame({"x": x, "a": x + rng.normal(size=n) > 0, "Hospital": site})


@pytest.mark.parametrize(
    ("table", "settings", "words"),
    [
        (sites(40), {}, "rows that share 'Hospital' are both learnt and tested"),
        (sites(2), {}, ""),  # which may say whether it was one
        (
            sites(2).replace({"Hospital": {0: 7}}),
            {"exclude": ["Hospital"]},
            "rows that share 'Hospital'",
        ),
        (sites(10), {"group_column": "Hospital"}, "validates on as few as 2 groups."),
        (
            sites(40).assign(split=lambda rows: np.where(rows.Hospital, "train", "test")),
            {"group_column": "Hospital"},
            "the test rows are of only 1 group,",
        ),
        (sites(40), {"group_column": "Hospital"}, ""),
    ],
)
def test_a_split_that_says_little_of_new_sites_is_noted(table, settings, words):
    notes = read_labelled(TableSource(table=table, **settings), ["a"]).notes
    found = [note for note in notes if "group" in note and "stay together" not in note]
    assert len(found) == bool(words) and words in " ".join(found)


def test_one_validation_site_does_not_make_every_site_s_rows_alike():
    chances, groups = np.random.default_rng(0).dirichlet([1, 1], 3000), np.arange(3000) // 100
    validation, test = (
        Outputs(rows, np.zeros((len(rows), 1), int), Heads((np.log(chances[rows]),)))
        for rows in np.split(np.arange(3000), [100])
    )
    assert outputs_effect([RunOutputs(0, 0, PRIOR.sum(axis=1), validation, test)], groups) < 2


def test_a_few_sites_luck_excuses_no_changed_column_and_is_warned_of(tmp_path):
    sites(8).to_csv(tmp_path / "old.csv", index=False)
    data = {"table": tmp_path / "old.csv", "group_column": "Hospital"}
    quick = {"n_shifts": 40, "recipe": {"epochs": 5}, "methods": ["stn"], "tasks": ["a"]}
    study, new = (
        studies.run({"data": data, **quick}, tmp_path / "s", jobs=1),
        sites(8, seed=1)[["x"]],
    )
    for notes in (
        studies.evaluate(study, new).notes,
        studies.predict(study, new, adapt=True).attrs["notes"],
    ):
        assert "Even a broken column can then pass unseen" in " ".join(notes)
    assert studies.evaluate(study, new.assign(x=0.0)).diagnosis.shift == "other"


def test_a_class_of_one_group_counts_as_one_row():
    truth, rng = np.arange(500) // 100, np.random.default_rng(0)
    effect = balanced_effect(rng.random(500) < 0.8, truth, np.arange(500).clip(max=400))
    assert effect == pytest.approx((4 / 100 + 1) / (5 / 100), 0.01)


def test_with_one_test_group_a_task_relate_s_standard_error_is_that_over_tasks():
    rng, group = np.random.default_rng(0), np.arange(1200) // 20
    rows = pd.DataFrame({"task": group // 3, "group": group, "x": rng.normal(size=1200)})
    rows["y"] = rng.normal(size=60)[group] + 0.1 * rng.normal(size=1200)
    rows["split"] = np.array(["train", "val", "test"])[group % 3]
    table = read_task_table(TableSource(table=rows), "task", "y")
    guesses = {"single-task": 0, "best-on-validation": 0.5}
    run = {name: Outcome(np.full((1200, 1), k), np.eye(20), 0, 0) for name, k in guesses.items()}
    found = summarise(table, [run]).results.set_index("model")
    y = (tested := rows.query("split == 'test'")).y
    gaps = ((y - 0.5) ** 2 - y**2).groupby(tested.task).mean()
    error = found.standard_error["best-on-validation"] * found.error["single-task"]
    assert 2 * error == pytest.approx(stats.t(19).ppf(stats.norm.cdf(2)) * stats.sem(gaps), 0.001)


ONE_SLIP = np.where((np.arange(160) % 40 < 10) | (np.arange(160) == 159), "test", "train")


def panel(years=(2020, 2021, 2022, 2023)):
    """Forty people, who are the same every year. The last two years are for testing."""
    x, labels = MODEL.sample(40, np.full((2, 2), 0.25), seed=0)
    people = pd.DataFrame({"person": range(40), "x": x[:, 0], "a": labels[:, 0], "b": labels[:, 1]})
    parts = zip(years, ["train", "train", "test", "test"], strict=True)
    return pd.concat([people.assign(year=year, split=part) for year, part in parts])


@pytest.mark.parametrize("years", [range(4), ["31/12/2019", "1/2/2020", "1/3/2020", "1/1/2021"]])
def test_groups_may_cross_a_split_by_time_if_they_are_named(years):
    source = TableSource(table=panel(years), group_column="person", exclude=["year"])
    for found in read_labelled(source, ["a", "b"]), read_task_table(source, "b", "a"):
        assert len({*found.groups}) == 40
        assert "later rows of the same groups" in " ".join(found.notes)
        assert not any("never cross" in note or "stay together" in note for note in found.notes)


@pytest.mark.parametrize(
    ("table", "group"),
    [
        (panel([1, 3, 2, 4]), "person"),
        (panel([1, 2, 2, 3]), "person"),
        (panel([1, 2, None, None]), "person"),
        (panel([1, 2, None, 4]), "person"),
        (panel([None, 2, 3, 4]), "person"),
        (panel().assign(split=ONE_SLIP), "person"),
        (panel().assign(person=np.r_[np.arange(159), 0]), "person"),
        (panel("abcd"), "person"),
        (panel().drop(columns="year"), "person"),
        (panel().rename(columns={"person": "group"}), None),
    ],
)
def test_any_other_crossing_is_refused_with_the_way_out(table, group):
    source = TableSource(table=table, group_column=group)
    with pytest.raises(InputError, match="To test later rows"):
        read_labelled(source, ["a", "b"])
    with pytest.raises(InputError, match="To test later rows"):
        read_task_table(source, "b", "a")


def test_a_panel_s_group_column_changes_neither_the_features_nor_the_rows():
    table = panel().rename(columns={"year": "FiscalYear"})
    plain, named = (TableSource(table=table, group_column=name) for name in (None, "person"))
    first, second = (read_labelled(source, ["a", "b"]) for source in (plain, named))
    assert "person" in second.feature_names and np.array_equal(first.inputs, second.inputs)
    assert all(map(np.array_equal, split_rows(first, 0), split_rows(second, 0)))
    first, second = (read_task_table(source, "b", "a") for source in (plain, named))
    assert np.array_equal(first.features, second.features)
    assert all(map(np.array_equal, first.splits[0], second.splits[0]))
    for barred in {"exclude": ("person",)}, {"id_column": "person"}:
        assert (
            "person" not in read_labelled(named.model_copy(update=barred), ["a", "b"]).feature_names
        )
    assert "person" not in read_labelled(named, ["a", "person"]).feature_names


def test_each_group_may_keep_its_own_calendar():
    table = panel().assign(survey_wave=lambda rows: rows.pop("year") + rows.person)
    notes = read_labelled(TableSource(table=table, group_column="person"), ["a", "b"]).notes
    assert "later by 'survey_wave'" in " ".join(notes)


def test_the_row_that_spoils_a_split_by_time_is_named_and_a_task_is_no_clock():
    table = panel().reset_index(drop=True)
    table.loc[99, "year"] = 2019
    with pytest.raises(InputError, match=r"later by 'year'.*Test row 100 is not"):
        read_labelled(TableSource(table=table, group_column="person"), ["a", "b"])
    with pytest.raises(InputError, match="have a column of dates"):
        read_labelled(TableSource(table=panel(), group_column="person"), ["a", "year"])


def test_later_rows_of_the_same_people_are_no_new_evidence(tmp_path):
    def width(**data):
        how = {"tasks": ["a"], "seeds": 1, "jobs": 1, "n_shifts": 20, "recipe": {"epochs": 3}}
        study = studies.run(panel(), tmp_path, data={"features": ["x"], **data}, **how)
        return (
            study.measures()
            .query("measure == 'accuracy' and method == 'constant'")
            .eval("high - low")
            .item()
        )

    assert width(group_column="person") > 1.3 * width()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"year": np.arange(160) % 4}, "mixes earlier and later rows"),
        ({"school": np.arange(160) % 4}, "both learnt and tested"),
        ({"user_id": np.arange(160) % 40}, "some rows share"),
        ({"person": np.arange(160) % 40}, "If they are people"),
        ({"z": lambda table: table.a + np.arange(160) / 999}, "nearly gives away"),
    ],
)
def test_a_leak_is_logged_in_python(tmp_path, caplog, change, words):
    table = panel()[["a"]].assign(x=np.random.default_rng(0).random(160)).assign(**change)
    studies.run(table, tmp_path, tasks=["a"], seeds=1, jobs=1, n_shifts=20, recipe={"epochs": 1})
    assert words in caplog.text
