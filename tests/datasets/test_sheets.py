"""Tables as they are kept in a spreadsheet: totals, tiers of headings, and formulas."""

import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from mtlbook import InputError, datasets
from mtlbook.datasets._tables._reading import read_table

N, RNG = 60, np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "agent": RNG.choice(["Ely", "Rye"], N),
        "plan": RNG.choice(["low", "high"], N),
        "age": RNG.integers(20, 70, N),
        "debt": RNG.integers(100, 900, N),
        "bad": RNG.integers(2, size=N),
        "late": RNG.integers(2, size=N),
    }
)
HEADER, ROWS = [*TABLE], TABLE.to_numpy().tolist()
SUMS, MEANS = (TABLE.iloc[:, 2:].agg(how).tolist() for how in ("sum", "mean"))


@pytest.fixture
def sheet(tmp_path):
    def save(rows, merges=()):
        book = openpyxl.Workbook()
        book.calculation.fullCalcOnLoad = False
        for row in rows:
            book.active.append(row)
        for merge in merges:
            book.active.merge_cells(merge)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return save


def read(table):
    return datasets.read_labelled(datasets.TableSource(table=table), ["bad", "late"])


def warnings_of(table):
    return " ".join(note for note in read(table).notes if note.startswith("Warning"))


@pytest.mark.parametrize(
    "footer",
    [
        [[None, "Total", *SUMS]],
        [[None, "Total", None, SUMS[1]]],
        [[None, None, *SUMS]],
        [["All agents", None, *SUMS]],
        [["Total", None, *SUMS], ["Average", None, *MEANS]],
        [["Total", None, *SUMS], ["Source: the bank"]],
        [["Total", None, *SUMS], [], *[["A long remark"]] * 5],
    ],
)
def test_totals_are_no_examples(sheet, footer):
    found = read(sheet([HEADER, *ROWS, *footer]))
    assert found.digest == read(TABLE).digest
    assert f"total or remark in row {N + 2}" in found.notes[0]
    assert found.notes[0].startswith("Warning") == ("Total" not in footer[0])


@pytest.mark.parametrize(
    "footer",
    [
        [["Average", None, *MEANS]],
        [[None, "Mean:", *np.round(MEANS, 2)], ["SD", None, 1, 2, 3, 4]],
        [["Average", None, *MEANS], ["Total", None, *SUMS]],
        [["Average", None, *MEANS], ["SD", None, 1, 2, 3, 4], ["All", None, *SUMS]],
    ],
)
def test_averages_are_no_examples(sheet, footer):
    assert read(sheet([HEADER, *ROWS, *footer])).digest == read(TABLE).digest


def test_totals_with_marked_thousands_are_found(write):
    text = TABLE.assign(debt=TABLE.debt + 0.5).to_csv(index=False)
    text += f',,"{SUMS[0]:,}","{SUMS[1] + N / 2:,.1f}",,\n'
    assert len(read_table(write(text))) == N


@pytest.mark.parametrize(
    "last",
    [
        ["Ely", "total", None, 300, 0, 1],  # a plan of that name
        ["Ely", "low", 30, SUMS[1], 0, 1],  # one sum may be chance
        ["Max", None, 9000, 99_000, 0, 1],
        ["Ely", "average", round(MEANS[0]), 300, 0, 1],
    ],
)
def test_an_example_that_only_resembles_a_total_is_kept(sheet, last):
    assert len(read(sheet([HEADER, *ROWS, last]))) == N + 1


def test_examples_that_were_added_below_a_total_are_kept(sheet):
    found = read(sheet([HEADER, *ROWS[:-2], [None, None, *TABLE.iloc[:-2, 2:].sum()], *ROWS[-2:]]))
    assert found.digest == read(TABLE).digest


def test_tiny_probabilities_are_no_sums():
    chances = pd.DataFrame(10.0 ** RNG.uniform(-40, -20, (16, 3)), columns=[*"abc"])
    chances.iloc[-2] = 1e-12
    assert len(read_table(chances)) == 16


def test_in_a_long_table_two_sums_beside_averages_are_a_total():
    long = pd.concat([TABLE] * 2).assign(weight=70.5)
    last = long.mean(numeric_only=True).to_dict() | long[["age", "debt"]].sum().to_dict()
    assert len(read_table(pd.concat([long, pd.DataFrame([last])]))) == 2 * N


def test_two_twin_columns_that_add_up_do_not_make_a_total():
    stays = [1] * (N - 1) + [N - 1]
    assert len(read_table(TABLE.assign(stays=stays, again=stays, weight=70.5))) == N


@pytest.mark.parametrize("name", ["Total", "{} Total", "Total {}", "Sub-total:"])
def test_subtotals_are_named(name):
    def with_row(agent, rows, how):
        row = {"agent": agent, "plan": name.format(agent), "debt": rows.debt.agg(how)}
        return pd.concat([rows, pd.DataFrame([row])])

    sums, means = (
        pd.concat(with_row(*part, how) for part in TABLE.groupby("agent"))
        for how in ("sum", "mean")
    )
    assert f"row {(TABLE.agent == 'Ely').sum() + 1}, {N + 2} seems to be a sub" in warnings_of(sums)
    assert f"row 1, {(TABLE.agent == 'Rye').sum() + 2} seems to be a sub" in warnings_of(sums[::-1])
    assert not warnings_of(means)


def test_sparse_counts_do_not_add_up_by_chance():
    counts = pd.DataFrame(0, range(N), [*"abc"])
    counts.iloc[[0, 1, 2, -1]] = np.c_[[1, 1, 1, 3]]
    assert len(read_table(counts)) == N


@pytest.mark.parametrize("title", [[], [["Loans in 2024"]]])
@pytest.mark.parametrize(
    ("top", "lower", "merges"),
    [
        ([*HEADER[:4], "Labels"], [None] * 4 + HEADER[4:], ["AA", "BB", "CC", "DD", "EF"]),
        (["Customer", None, *HEADER[2:]], HEADER[:2], ["AB", "CC", "DD", "EE", "FF"]),
        (HEADER, [], ["AA", "BB", "CC", "DD", "EE", "FF"]),
    ],
)
def test_a_header_in_two_tiers_names_every_column(sheet, title, top, lower, merges):
    row = 1 + len(title)
    merges = [f"{left}{row}:{right}{row + (left == right)}" for left, right in merges]
    found, clean = read(sheet([*title, top, lower, *ROWS], merges)), read(TABLE)
    assert (found.digest, found.feature_names) == (clean.digest, clean.feature_names)


def test_lower_headings_that_repeat_keep_their_upper_ones(sheet):
    def saved(first, second):
        rows = [[first, None, second, None, "bad", "late"], ["min", "max"] * 2]
        body = [
            [x + k for x in (row[first], row[second]) for k in (0, 1)] + [row.bad, row.late]
            for _, row in TABLE.iterrows()
        ]
        return sheet(rows + body, ["A1:B1", "C1:D1", "E1:E2", "F1:F2"])

    data = read(saved("age", "debt"))
    assert data.feature_names == ("age min", "age max", "debt min", "debt max")
    new = datasets.read_inputs(saved("debt", "age"), feature_names=data.feature_names)
    assert np.array_equal(new.inputs, data.inputs)


def test_only_headings_that_repeat_take_their_upper_tier_and_new_rows_need_not_repeat_them(sheet):
    top, lower = (
        ["Before", None, None, "After", None, None],
        ["age", "debt", "town", "debt", "bad", "late"],
    )
    rows = TABLE[["age", "debt", "age", "debt", "bad", "late"]].to_numpy().tolist()
    data = read(sheet([top, lower, *rows], ["A1:C1", "D1:F1"]))
    assert data.feature_names == ("age", "Before debt", "town", "After debt")
    new = sheet([row[:3] for row in (top, lower, *rows)], ["A1:C1"])
    assert np.array_equal(
        datasets.read_inputs(new, feature_names=data.feature_names[:3]).inputs, data.inputs[:, :3]
    )


def test_a_tier_may_have_gaps_and_headings_one_column_wide(sheet):
    top, lower = (
        ["Who", None, None, "Loan", "Loan", "bad", "late"],
        ["agent", None, "plan", "age", "debt"],
    )
    rows = [[row[0], None, *row[1:]] for row in ROWS]
    path = sheet([top, lower, *rows], ["A1:C1", "F1:F2", "G1:G2"])
    assert read_table(path, expect=["bad"]).columns == (
        "agent",
        "plan",
        "Loan age",
        "Loan debt",
        "bad",
        "late",
    )


def test_a_title_is_no_part_of_a_repeated_heading(sheet):
    path = sheet([["Loans"], ["x", "x", *HEADER[2:]], *ROWS], ["A1:F1"])
    assert read_table(path, expect=["bad"]).columns[:2] == ("x", "x (column 2)")


@pytest.mark.parametrize("aside", [[], [None, "Notes", None, None, "Key"]])
def test_merged_cells_beside_the_table_are_no_tiers(sheet, aside):
    assert read(sheet([HEADER + aside, *ROWS], ["H1:I1", "K1:K2"])).digest == read(TABLE).digest


def test_a_column_that_lacks_a_heading_is_named_unless_it_is_an_index(write):
    text = TABLE.to_csv(index=False).replace("debt", "")
    assert "'(column 4)' has no heading" in warnings_of(write(text))
    assert "'Unnamed: 3' has no heading" in warnings_of(pd.read_csv(write(text)))
    for first in TABLE.agent, TABLE.age, RNG.random(N):
        assert "'(column 1)' has no heading" in warnings_of(
            write(TABLE.set_index(np.array(first)).to_csv())
        )
    assert not warnings_of(write(TABLE.set_index([[1] * N, np.arange(N)]).to_csv()))
    assert not warnings_of(TABLE.assign(**{"Unnamed: 0": range(N), "Unnamed: 7": None}))


def test_a_repeated_heading_is_found_again_in_its_place(write):
    path = write(TABLE.to_csv(index=False).replace("debt", "age"))
    data = read(path)
    assert "'age (column 4)' repeats an earlier heading" in " ".join(data.notes)
    new = datasets.read_inputs(path, feature_names=data.feature_names)
    assert np.array_equal(new.inputs, TABLE[["age", "debt"]])
    with pytest.raises(InputError, match="Rename one"):
        datasets.read_inputs(path, feature_names=["age"])


@pytest.mark.parametrize("debt", [None, 0])
def test_labels_that_were_filled_down_past_the_data_are_named(sheet, debt):
    empty = [[None, None, None, debt, 0, 0]] * 25
    assert f"last 25 rows, from row {N + 2}," in warnings_of(sheet([HEADER, *ROWS, *empty]))
    real = [[None, None, None, debt, k % 2, 0] for k in range(25)]
    assert not warnings_of(sheet([HEADER, *ROWS, *real]))
    assert not warnings_of(sheet([HEADER, *ROWS, *[ROWS[0]] * 25]))


@pytest.mark.parametrize("formula", [b'<f>IF(C2>99,"old","")</f>', b'<f t="shared" si="0"/>'])
def test_formulas_whose_saved_results_are_all_empty_are_read(sheet, tmp_path, formula):
    path = sheet([[*HEADER, "check"], [*ROWS[0], "=1"], *ROWS[1:]])
    cell = b'<c r="G2" t="str">%s<v></v></c>' % formula.replace(b">99", b"&gt;99")
    with zipfile.ZipFile(path) as saved, zipfile.ZipFile(tmp_path / "u.xlsx", "w") as copy:
        for name in saved.namelist():
            copy.writestr(name, re.sub(rb'<c r="G2".*?</c>', cell, saved.read(name)))
    assert read(tmp_path / "u.xlsx").digest == read(TABLE).digest
    with zipfile.ZipFile(tmp_path / "u.xlsx") as saved, zipfile.ZipFile(path, "w") as copy:
        for name in saved.namelist():
            copy.writestr(
                name, re.sub(rb'(<c r="D3".*?>).*?</c>', rb"\1<f>1+1</f></c>", saved.read(name))
            )
    with pytest.raises(InputError, match="no saved results"):
        read(path)


def test_a_formula_s_error_among_labels_is_pointed_out():
    notes = read(TABLE.assign(bad=["#VALUE!"] * 5 + [*TABLE.bad[5:]])).notes
    assert "'#VALUE!' is a class. If it means unknown" in " ".join(notes)


@pytest.mark.parametrize(
    "spellings",
    [
        ["09:00:00", "9:00", "09:00:00.000000"],
        ["2024-01-01", "2024-01-01 00:00:00.000000000", "2024-01-01t00:00:00"],
    ],
)
def test_a_category_of_times_is_read_as_training_spelt_it(spellings):
    for known in spellings:
        new = pd.DataFrame({"slot": [*spellings, "9:01", "2024-01-02"]})
        how = {"columns": [("slot", "category", None)], "vocabularies": [[known, "10:00"]]}
        (column,) = datasets.read_inputs(new, **how).columns
        assert [*column.values] == [known] * 3 + ["9:01", "2024-01-02"]


def test_a_second_row_of_headings_is_suspected_only_in_the_first_row(write):
    header, *lines = TABLE.to_csv(index=False).splitlines()
    for at in 0, 1:
        with pytest.raises(InputError, match="'years' is not a number") as raised:
            read(write("\n".join([header, *lines[:at], ",,years,EUR,,", *lines[at:]])))
        assert ("one row of headings" in str(raised.value)) == (at == 0)


@pytest.mark.parametrize("first", [0, 1])
def test_row_numbers_do_not_make_a_subtotal_of_a_text(first):
    table = pd.DataFrame({"id": first + np.arange(9), "text": "a fine film"})
    table.loc[3 - first, "text"] = "a total waste"
    assert not read_table(table).notes


@pytest.mark.parametrize("name", ["TimeStamp", "timestamp", "yearID", "SaleDate", "FiscalYear"])
def test_a_column_of_times_is_known_in_camel_case(name):
    assert "mixes earlier and later" in warnings_of(TABLE.assign(**{name: np.arange(N) % 7}))


@pytest.mark.parametrize("other", ["220.000,00 €", "12,5%", "4\u202f734,55"])
def test_adorned_numbers_show_the_decimal_mark_of_other_columns(write, other):
    text = pd.DataFrame({"area": ["1.991", "990"], "other": other}).to_csv
    assert read_table(write(text(index=False, sep="\t"))).numbers("area").tolist() == [1991, 990]
    with pytest.raises(InputError, match="decimals or thousands"):
        read_table(write(text(index=False))).numbers("area")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("w;p\n1.991 €;220.000,00 €\n", 1991),
        ("w\tx\tp\n1,250\t11,6\t$12.50\n", 1.25),
        ('w,x,p\n"1,250",1.5,"12,5%"\n', 1250),
    ],
)
def test_adorned_numbers_do_not_overrule_plain_ones(write, text, value):
    assert read_table(write(text)).numbers("w").tolist() == [value]


def test_prices_against_semicolons_or_in_a_frame_are_not_misread(write):
    frame = pd.DataFrame({"w": ["1.991 €"], "p": "220.000,00 €"})
    for table in write("w;p\n$1,991;$220,000.00\n"), frame:
        with pytest.raises(InputError, match="decimals or thousands"):
            read_table(table).numbers("w")
    assert read_table(pd.DataFrame({"w": [1.125, 2.5], "p": "12,5%"})).numbers("w")[0] == 1.125


def test_a_price_with_a_point_settles_commas_as_thousands(write):
    table = read_table(write('area,price\n"1,991","$220,000.00"\n990,$12.50\n'))
    assert table.numbers("area").tolist() == [1991, 990]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("₹1,20,000.50", 120000.5),
        ("(4\u202f734,55\xa0€)", -4734.55),
        ("(12.5%)", -0.125),
        (" $-   ", 0),
        (" -   € ", 0),
    ],
)
def test_amounts_as_accounts_show_them(cell, value):
    assert read_table(pd.DataFrame({"x": [cell, "7"], "y": 1})).numbers("x").tolist() == [value, 7]


def test_dashes_that_may_be_zeros_are_named(write):
    dashed = TABLE.assign(debt=TABLE.debt.astype(str).mask(TABLE.age < 30, " -   "))
    assert "a dash in 'debt'" in warnings_of(write(dashed))
    assert "a dash in 'debt'" in " ".join(
        datasets.read_inputs(dashed, feature_names=["debt"]).notes
    )
    for missing in (), ("-",):
        source = datasets.TableSource(table=dashed, missing=missing)
        notes = datasets.read_task_table(source, "agent", "debt").notes
        assert ("a dash in 'debt'" in " ".join(notes)) != bool(missing)
    dashed.loc[0, "debt"] = "0"
    assert not warnings_of(dashed) and not warnings_of(TABLE.assign(age=TABLE.age[1:]))


@pytest.mark.parametrize("error", ["#DIV/0!", "#WERT!"])
def test_numbers_among_mostly_failed_formulas_are_no_categories(error):
    with pytest.raises(InputError, match="is not a number"):
        read(TABLE.assign(debt=TABLE.debt.astype(str).mask(TABLE.age > 30, error)))


def test_an_opendocument_file_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("content.xml", "")
    with pytest.raises(InputError, match=r"\.ods\. Save it as"):
        read_table(tmp_path / "t.ods")


def test_amounts_in_two_currencies_are_named():
    def priced(signs):
        return TABLE.assign(debt=np.resize([*signs], N).astype(object) + TABLE.debt.astype(str))

    assert "'debt' has several currency signs" in warnings_of(priced("$$$₹"))
    assert not warnings_of(priced("€"))
    with pytest.raises(InputError, match="is not a number"):
        read(priced("$$$¢"))
