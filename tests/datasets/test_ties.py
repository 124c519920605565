"""A column that no longer matches its rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from mtlbook import datasets, sources_dir


def checker(table, tasks, **settings):
    data = datasets.read_labelled(datasets.TableSource(table=table, **settings), tasks)
    given = data.inputs, data.feature_names, data.columns, np.arange(len(table))
    known = datasets.familiar_features(*given, data.labels, data.groups)
    known = {k: type(v).model_validate_json(v.model_dump_json()) for k, v in known.items()}
    columns = [(column.name, column.kind, column.day_first) for column in data.columns]
    features = {"feature_names": data.feature_names, "columns": columns, "familiar": known}
    return known, lambda batch: datasets.read_inputs(batch, **features)


@pytest.fixture(scope="module")
def people():
    table = pd.read_csv(sources_dir() / "data/adult.csv.gz", nrows=4000).drop(columns="split")
    return table[2000:], checker(table[:2000], ["income", "sex"])[1]


ACCIDENTS = {
    "moved down": lambda cells: np.roll(cells, 1),
    "sorted": np.sort,
    "joined": np.random.default_rng(0).permutation,
}


@pytest.mark.parametrize("accident", ACCIDENTS)
@pytest.mark.parametrize("name", ["age", "marital-status"])
def test_a_column_out_of_step_is_named(people, name, accident):
    batch, read = people
    new = read(batch.assign(**{name: ACCIDENTS[accident](batch[name].to_numpy())}))
    assert name in new.unfamiliar
    assert any(note.startswith(f"Warning: column '{name}' went with") for note in new.notes)
    assert "sorted" in new.notes[-1]


def test_whole_rows_in_another_order_and_one_group_alone_pass(people):
    batch, read = people
    assert not read(batch.sort_values("age")).unfamiliar
    for _, rows in batch.groupby(["income", "sex"]):
        assert not read(rows).unfamiliar


def test_a_changed_column_does_not_get_its_partners_named(people):
    batch, read = people
    assert read(batch.assign(age=batch["age"].to_numpy()[::-1] * 12)).unfamiliar == ("age",)


def table_of(rng, rows, tie=0.0, by_label=0.0, width=2):
    label = rng.integers(2, size=rows)
    numbers = rng.normal(size=(rows, width)) + by_label * label[:, None]
    numbers[:, 1] += tie * numbers[:, 0]
    return pd.DataFrame(numbers).add_prefix("x").assign(label=label)


def test_the_correlation_is_near_that_of_ranks():
    table = table_of(np.random.default_rng(0), 2000, tie=-0.7)
    tie = checker(table, ["label"])[0]["x0"].tie
    assert tie.correlation == pytest.approx(-spearmanr(table["x0"], table["x1"])[0], abs=0.02)


def test_what_only_the_labels_tie_is_no_tie():
    known, _ = checker(table_of(np.random.default_rng(0), 2000, by_label=1.5), ["label"])
    assert known["x0"].tie is None


@pytest.mark.parametrize("seed", range(3))
def test_ties_by_luck_in_a_wide_table_are_no_alarm(seed):
    rng = np.random.default_rng(seed)
    _, read = checker(table_of(rng, 200, width=300), ["label"])
    assert not any("went with" in note for note in read(table_of(rng, 2000, width=300)).notes)


def test_a_tie_among_a_few_sites_counts_for_little():
    rng = np.random.default_rng(0)
    sites = table_of(rng, 20, tie=1).loc[np.arange(2000) // 100].reset_index(names="site")
    table = sites.assign(label=rng.integers(2, size=2000), x2=rng.normal(size=2000))
    cells = {"x0": table["x0"].to_numpy(), "x1": rng.permutation(table["x1"])}
    alone, _ = checker(table.drop(columns="site"), ["label"])
    grouped, _ = checker(table, ["label"], group_column="site")
    assert alone["x0"].tie.broken(cells)
    assert not grouped["x0"].tie.broken(cells)
