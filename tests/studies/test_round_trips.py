"""New rows, saved in another way than the training table was, or too few to explain themselves."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from mtlbook import InputError, studies
from mtlbook.datasets import read_inputs
from mtlbook.datasets._tables._reading import read_table


@pytest.fixture(scope="module")
def houses():
    rng = np.random.default_rng(0)
    price, lot = rng.integers(100, 2000, 200) * 1000, rng.random(200).round(3) + 1
    names = {"agent_id": np.arange(200) % 9, "house": [f"H{k}" for k in range(200)]}
    return pd.DataFrame({"gas": price > 900_000, **names, "price": price, "lot": lot})


@pytest.fixture(scope="module")
def study(houses, tmp_path_factory):
    houses.to_csv(path := tmp_path_factory.mktemp("houses") / "houses.csv", index=False)
    fields = {"data": {"table": path, "id_column": "house"}, "tasks": ["gas"], "seeds": 1}
    return studies.run(fields, path.with_name("study"), n_shifts=10, jobs=1, recipe={"epochs": 1})


def test_thousands_are_not_taken_for_decimals_in_a_small_batch(study, houses):
    def answers(*prices, lot=1):
        return studies.predict(study, houses[:2].assign(price=prices, lot=lot), probabilities=True)

    with pytest.raises(InputError, match=r"'360\.000 €' could mean decimals or thousands"):
        answers("360.000 €", "900.000 €")
    for prices in ("360.000 €", "1.900.000 €"), ("360000.0", "1900000.0"):
        pd.testing.assert_frame_equal(answers(*prices), answers(360_000, 1_900_000))
    assert answers("360.000", "900.000", lot=0.25).equals(answers(360, 900, lot=0.25))


def test_a_small_batch_keeps_the_study_s_ids_and_never_takes_a_task_for_them(study, houses):
    assert studies.predict(study, houses[:5])["id"].tolist() == houses["house"][:5].tolist()
    bare = houses[["gas", "price", "lot"]].drop_duplicates("gas")
    for rows in bare, bare.assign(house=""):
        assert studies.predict(study, rows)["id"].tolist() == ["1", "2"]


@pytest.mark.parametrize("n", [1, 2, 5])
@pytest.mark.parametrize("label", ["", "yes"])
def test_r_s_row_names_are_known_by_their_quotes(tmp_path, n, label):
    rows = "".join(f'"{k + 1}"\t{k + 7}\t{label}\n' for k in range(n))
    (tmp_path / "t.tsv").write_text('"rooms"\t"gas"\n' + rows)
    assert read_table(tmp_path / "t.tsv", expect=["rooms"]).text("rooms")[0] == "7"


@pytest.mark.parametrize(
    ("header", "row", "is_warned_of"),
    [
        ("paid,gas", "{},3,", True),
        ('"paid","gas"', '"{}","3",', True),
        ('"paid","gas"', '"car {}",3,', True),
        ("paid,gas", "{}.5,3,", False),
        ("house_id,gas", "{},3,", False),
        ('"id","gas"', '"{}",3,', False),
    ],
)
def test_a_trailing_delimiter_shifts_nothing_but_may_be_warned_of(
    tmp_path, header, row, is_warned_of
):
    (tmp_path / "t.csv").write_text("\n".join([header, *map(row.format, range(3))]))
    table = read_table(tmp_path / "t.csv")
    assert table.text("gas") == ["3"] * 3 and ("row name" in " ".join(table.notes)) == is_warned_of


def test_excel_s_carriage_return_and_a_decimal_zero_are_read_as_shown(tmp_path):
    pd.DataFrame({"x": ["gas_x000D_\nheat"]}).to_excel(tmp_path / "t.xlsx", index=False)
    assert read_table(tmp_path / "t.xlsx").text("x") == ["gas\nheat"]
    assert read_table(pd.DataFrame({"x": [Decimal("0E-10")]})).text("x") == ["0"]


def test_a_date_with_points_does_not_inherit_the_month_s_coming_first():
    def read(cell, day_first):
        new = read_inputs(pd.DataFrame({"when": [cell]}), columns=[("when", "date", day_first)])
        return new.columns[0].values

    assert read("09.03.2017", True) == read("03/09/2017", False) == read("2017-03-09", None)
    with pytest.raises(InputError, match="day or the month first"):
        read("09.03.2017", False)


def test_lists_that_are_all_blank_are_named():
    with pytest.raises(InputError, match="'sizes' is blank in every row"):
        read_inputs(pd.DataFrame({"sizes": [""], "x": [1]}), columns=[("sizes", "vector", None)])
