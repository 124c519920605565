import csv
import gzip
import io
import os
import re
import time
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from mtlbook import InputError
from mtlbook.datasets import TableSource, read_labelled, write_table
from mtlbook.datasets._tables import _cells
from mtlbook.datasets._tables._reading import read_table

QUICK = settings(
    max_examples=100,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def text(frame, **options):
    return frame.to_csv(**{"index": False} | options)


def binary(save, **options):
    buffer = io.BytesIO()
    save(buffer, **options)
    return buffer.getvalue()


def european(frame):
    price = frame.price.map(lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", ".,")))
    return text(frame.assign(price=price), sep=";", decimal=",")


def second_sheet(frame):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as book:
        pd.DataFrame({"About": ["A survey"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Rows", index=False, startrow=3, startcol=2)
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


DIALECTS = {
    "semicolons": lambda f: text(f, sep=";", decimal=","),
    "thousands": european,
    "tabs": lambda f: text(f, sep="\t"),
    "bars": lambda f: text(f, sep="|"),
    "sep line": lambda f: "sep=;\r\n" + text(f, sep=";"),
    "crlf": lambda f: text(f, lineterminator="\r\n"),
    "cr": lambda f: text(f, lineterminator="\r"),
    "bom": lambda f: text(f, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "utf-16": lambda f: text(f, sep="\t").encode("utf-16"),
    "utf-16 without bom": lambda f: text(f).encode("utf-16-be"),
    "windows-1252": lambda f: text(f).encode("cp1252"),
    "decomposed accents": lambda f: text(f).replace("é", "e\u0301"),
    "zipped": lambda f: zipped({"d/t.csv": text(f), "__MACOSX/._t.csv": "x", "d/": ""}),
    "zipped workbook": lambda f: zipped({"t.xlsx": binary(f.to_excel, index=False)}),
    "R's row names": lambda f: text(f.rename(str), index=True, sep="\t", index_label=False),
    "runs of spaces": lambda f: text(f, sep="\t", quoting=csv.QUOTE_NONNUMERIC).replace(
        "\t", "   "
    ),
    "header as a comment": lambda f: "# " + text(f[["hat", "colour", "height", "price"]]),
    "full total": lambda f: text(f) + f"Sum,x,x,{f.height.sum():.2f},{f.price.sum():.2f}\n",
    "gzip": lambda f: gzip.compress(text(f).encode()),
    "xlsx": lambda f: binary(f.to_excel, index=False),
    "second sheet": second_sheet,
    "parquet": lambda f: binary(f.set_index(np.arange(len(f)) ** 2).to_parquet),
    "title": lambda f: "Survey of hats, 2024\nSource: shop\n\n" + text(f),
    "padded title": lambda f: "Survey,,,,\n,,,,\n" + text(f),
    "empty rows": lambda f: text(f).replace("\n0", "\n\n,,,,\n0"),
    "empty columns": lambda f: text(f).replace("\n", ",,\n"),
    "commas after rows only": lambda f: text(f[:0]) + text(f, header=False).replace("\n", ",\n"),
    "unnamed index": lambda f: text(f, index=True),
    "saved twice": lambda f: text(f, index=True, index_label="Unnamed: 0"),
    "spaces": lambda f: text(f, sep=";").replace("navy, dark", '"navy, dark"').replace(";", ", "),
    "files joined": lambda f: text(f[:20]) + text(f[20:]),
    "comment": lambda f: text(f[:20]) + "# second day\n" + text(f[20:], header=False),
    "total and remark": lambda f: text(f) + "Total,,,1.5,900\n\nExported on Monday\n",
    "code fence": lambda f: f"```csv\n{text(f)}```\n",
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_same_study(dialect, frame, write):
    clean, other = (
        read_labelled(TableSource(table=write(content)), ["hat", "colour"])
        for content in (frame, DIALECTS[dialect](frame))
    )
    assert np.array_equal(clean.inputs, frame[["height", "price"]].to_numpy(np.float32))
    assert other.feature_names == ("height", "price")
    assert other.digest == clean.digest


def test_a_title_is_found_without_a_hint(write):
    table = read_table(write("Hats\n\nid,hat,x\n1,no,2\n2,yes,3\n"))
    assert table.columns == ("id", "hat", "x")
    assert table.rows.tolist() == [4, 5]
    assert "row 3" in table.notes[0]


def test_the_second_line_of_a_heading_is_no_row(write):
    table = read_table(write('"Weight\n(kg)",hat\n60,no\n70,yes\n'), expect=["hat"])
    assert table.text("Weight (kg)") == ["60", "70"]
    assert table.rows.tolist() == [3, 4]


def test_classes_named_like_columns_are_rows(write):
    path = write("a,b\na,b\na,c\nc,b\nc,c\n")
    assert len(read_table(path, expect=["a", "b"])) == 4
    assert read_table(path, expect=["a", "c"]).columns == ("a", "b")


def test_a_last_row_with_only_its_id_is_no_remark(write):
    assert read_table(write("id,hat\n1,no\n2,yes\n\n3,\n")).text("id") == ["1", "2", "3"]


def test_cells_are_kept_as_typed(write):
    ids = ["007", "7", "7.0", "1e3", "NA", "12345678901234567890"]
    assert read_table(write("\n".join(["id", *ids]))).text("id") == ids


def test_workbook_cells_are_as_shown(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "x"], [7, 2.0], ["7", 0.1]):
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    table = read_table(tmp_path / "a.xlsx")
    assert (table.text("id"), table.text("x")) == (["007", "7"], ["2", "0.1"])
    book.active["B3"] = "=1+1"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="formulas in row 3 have no saved results"):
        read_table(tmp_path / "a.xlsx")


def test_finding_columns(write):
    table = read_table(write(" Hat ,Long Sleeves,Size,SIZE,x,x\n1,2,3,4,5,6\n"))
    names = ["hat", "long_sleeves", "SIZE", "x (column 6)"]
    assert list(map(table.find, names)) == ["Hat", "Long Sleeves", "SIZE", "x (column 6)"]
    for name, message in [
        ("size", "'Size', 'SIZE'"),
        ("x", "Rename one"),
        ("hta", "Did you mean 'Hat'.*'Long Sleeves'"),
    ]:
        with pytest.raises(InputError, match=message):
            table.find(name)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " 2.5 ", "", "-1e-3", "+4", ".5"], [1, 2.5, np.nan, -0.001, 4, 0.5]),
        (["1,5", "1.234", "1,234", "NA"], [1.5, 1234, 1.234, np.nan]),
        (["1.5", "1.234", "1,234", "1,23,456.5"], [1.5, 1.234, 1234, 123456.5]),
        (["−2", "(3.5)", "$4", "50%", "1\u00a0000", "1'000"], [-2, -3.5, 4, 0.5, 1000, 1000]),
        (["True", "FALSE"], [1, 0]),
        (['="50%"', "25%\u200e"], [0.5, 0.25]),
        (["1.234", "2.500"], [1.234, 2.5]),
    ],
)
def test_numbers(cells, expected, write):
    table = read_table(write(pd.DataFrame({"id": "a", "x": cells})))
    np.testing.assert_array_equal(table.numbers("x"), expected)


def test_other_columns_settle_the_decimal_mark(write):
    assert read_table(write("x;y\n1.234;0,5\n")).numbers("x").tolist() == [1234]
    assert read_table(write('x,y\n"1,234",0.5\n')).numbers("x").tolist() == [1234]
    assert read_table(write("x;y\n1,234;a\n")).numbers("x").tolist() == [1.234]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('"1,234",a', "decimals or thousands"),
        ('1.234,"0,5"', "decimals or thousands"),
        ("about 3,a", "'about 3' is not a number"),
        ("inf,a", "not finite"),
    ],
)
def test_a_doubtful_number_is_named(row, message, write):
    with pytest.raises(InputError, match=rf"table.csv, row 4, column 'x'.*{message}"):
        read_table(write(f"x,y\n1,a\n\n{row}\n")).numbers("x")


def test_between_semicolons_a_point_before_three_digits_needs_settling(write):
    with pytest.raises(InputError, match=r"'27\.828' could mean decimals or thousands"):
        read_table(write("x;y\n27.828;1\n0;2\n")).numbers("x")
    assert read_table(write("x;y\n27.828;0.5\n")).numbers("x").tolist() == [27.828]


def test_ragged_rows(write):
    path = write("id,hat,name\n1,no,Cap\n2,yes,Cap, red, wool\n3,no\n4,no,Fez\n")
    with pytest.raises(InputError, match=r"row 3.*ragged_rows"):
        read_table(path)
    table = read_table(path, ragged_rows=True)
    assert table.text("name") == ["Cap", "Cap,red,wool", "", "Fez"]
    assert "row 3" in table.notes[0]
    assert "Row 4" in table.notes[1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,b\n", "no rows"),
        (b'a,b\n1,2\n3,"x\n5,6\n', "row 3 opens a quote"),
        (b'a,b\n1,"x\n2,y\n3,"z\n4,w\n', "row 2 opens a quote"),
        (b'a,b\n1,2\n3,"x', "row 3 opens a quote"),
        (b"a,b\n1,some text\x00\n", "row 2 has a NUL"),
        (b"a,b\n1,\x81\x8d\n", "UTF-8"),
        (b"PK\x03\x04 cut short", "xlsx"),
        pytest.param(zipped({"a.csv": "", "b.csv": ""}), "holds 'a.csv', 'b.csv'", id="two"),
        (b"PAR1\x15 cut short", "Parquet"),
        (b"\xd0\xcf\x11\xe0", ".xls workbook"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0)[:-9], "ended"),
    ],
)
def test_broken_files(content, message, write):
    with pytest.raises(InputError, match=rf"table.csv: .*{message}"):
        read_table(write(content))


def test_absent_file_and_folder(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match="Check the path"):
            read_table(path)


@pytest.mark.parametrize("dialect", ["tabs", "empty rows", "gzip", "xlsx", "parquet"])
@pytest.mark.parametrize("limit", ["BYTES", "CELLS", "COLUMNS"])
def test_limits(limit, dialect, frame, write, monkeypatch):
    monkeypatch.setattr(_cells, f"MAX_{limit}", 4)
    with pytest.raises(InputError, match=f"limit of 4 {limit.lower()}") as refusal:
        read_table(write(DIALECTS[dialect](frame)))
    assert "damaged" not in str(refusal.value)


@QUICK
@given(
    st.lists(st.lists(st.text('ab ,;"\t\n|é#', max_size=4), min_size=2, max_size=2), min_size=1),
    st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_is_read_back(write, rows, delimiter):
    buffer = io.StringIO()
    numbered = [[i, *row] for i, row in enumerate(rows)]
    csv.writer(buffer, delimiter=delimiter).writerows([["n", "x", "y"], *numbered])
    table = read_table(write(buffer.getvalue()), expect=["x", "y"])
    assert [table.text("x"), table.text("y")] == [[r[j].strip() for r in rows] for j in (0, 1)]


@QUICK
@given(st.binary(max_size=40) | st.text('a1 ,;."\t\n\r\ufeff#%-', max_size=30))
def test_any_file_is_read_or_refused(write, content):
    try:
        table = read_table(write(content))
        assert all(len(table.numbers(column)) == len(table) for column in table.columns)
    except InputError as error:
        assert "table.csv" in str(error)


def test_no_written_cell_is_a_formula(tmp_path):
    names = ["=1+1", " @x", "-a", "+1+1", "\t=2", "a\r=3", "-1", "<script>", "007"]
    frame = pd.DataFrame({"=name": names, "again": pd.Categorical(names), "score": -0.5})
    write_table(frame, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    safe = ["'=1+1", "' @x", "'-a", "'+1+1", "'\t=2", "a\n=3", "-1", "<script>", "007"]
    assert header == ["'=name", "again", "score"]
    assert rows == [[name, name, "-0.5"] for name in safe]
    assert frame["=name"].tolist() == names


def test_a_failed_write_keeps_the_old_file(write, monkeypatch):
    def fail(frame, path, **options):
        path.write_text("half")
        raise OSError("No space left on device")

    path = write("old")
    monkeypatch.setattr(pd.DataFrame, "to_csv", fail)
    with pytest.raises(OSError, match="No space"):
        write_table(pd.DataFrame({"a": [1]}), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_only_a_file_is_replaced(frame, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "folder").mkdir()
    for name in ("pipe", "folder"):
        with pytest.raises(InputError, match=f"{name} is a folder, a pipe"):
            write_table(frame, tmp_path / name)
    assert (tmp_path / "pipe").is_fifo()


def test_csv_is_not_written_under_the_name_of_another_format(frame, tmp_path):
    with pytest.raises(InputError, match=r"End it in \.csv"):
        write_table(frame, tmp_path / "labels.xlsx")
    assert not list(tmp_path.iterdir())


def test_another_code_page_is_refused_until_it_is_named(write):
    rows = ["шляпа,пальто", *["да,нет", "нет,зелёное", "да,красное"] * 5]
    path = write("\n".join(rows).encode("cp1251"))
    with pytest.raises(InputError, match="--encoding"):
        read_table(path)
    assert read_table(path, encoding="cp1251").text("пальто")[1] == "зелёное"
    for wrong in ("utf-8", "cyrilic"):
        with pytest.raises(InputError, match=f"not {wrong} text"):
            read_table(path, encoding=wrong)


@QUICK
@given(st.lists(st.text("aé −€ü日本😀я!?*", min_size=1, max_size=6), min_size=1, max_size=9))
def test_utf8_is_never_taken_for_another_encoding(write, cells):
    table = read_table(write("n,x\n" + "".join(f"1,a{cell}a\n" for cell in cells)))
    assert table.text("x") == [f"a{cell}a" for cell in cells]


def test_row_names_shift_no_column_under_ragged_rows(frame, write):
    table = read_table(write(DIALECTS["R's row names"](frame)), expect=["hat"], ragged_rows=True)
    assert table.text("hat") == frame.hat.tolist()


def test_a_last_example_that_is_called_sum_is_kept(write):
    assert (
        read_table(write("word,n,hat\nsun,1,no\nsue,2,no\nsum,7,yes\n")).text("word")[-1] == "sum"
    )


def test_a_merged_cell_fills_its_rows(frame, write):
    nested = frame.sort_values(["hat", "colour"]).set_index(["hat", "colour", "id"])
    table = read_table(write(binary(nested.to_excel, startrow=2)), expect=["hat"])
    assert [*zip(table.text("hat"), table.text("colour"), table.text("id"), strict=True)] == [
        *nested.index
    ]


def test_formatted_empty_cells_cost_no_time(write):
    book = openpyxl.Workbook()
    for row in range(1, 3001):
        book.active.cell(row, 1, row)
        book.active.cell(row, 16_384).number_format = "0.00"
    book.active.cell(1_048_576, 1).number_format = "0.00"
    path, start = write(binary(book.save)), time.process_time()
    assert len(read_table(path)) == 2999
    assert time.process_time() - start < 3


@pytest.mark.parametrize("as_list", [False, True])
def test_a_parquet_file_that_unpacks_past_the_limit_is_refused_unread(write, as_list):
    cells = pa.DictionaryArray.from_arrays(np.zeros(30_000, np.int32), ["x" * 100_000])
    cells = pa.ListArray.from_arrays(np.arange(30_001), cells) if as_list else cells
    path = write(b"")
    pyarrow.parquet.write_table(
        pa.table({"a": cells}), path, store_schema=False, write_statistics=False
    )
    with pytest.raises(InputError, match="limit of 2,147,483,648 bytes"):
        read_table(path)
    assert pa.default_memory_pool().max_memory() < 2**30


@pytest.mark.parametrize("index", [pd.RangeIndex(501, 504), pd.RangeIndex(9, 3, -2), [5, 7, 6]])
def test_a_named_index_survives_parquet_however_pandas_stores_it(tmp_path, index):
    frame = pd.DataFrame({"x": [1, 2, 3]}, pd.Index(index, name="booking"))
    frame.to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").text("booking") == [*map(str, index)]
    for each in frame, frame.assign(room=[4, 2, 9]).set_index("room", append=True):
        each.to_parquet(tmp_path / "t.parquet")
        assert [*read_table(tmp_path / "t.parquet").columns] == [*each.reset_index()]


@pytest.mark.parametrize("on_opening", [True, False])
def test_formulas_that_all_give_zero_are_refused_only_if_never_worked_out(tmp_path, on_opening):
    book = openpyxl.Workbook()
    book.calculation.fullCalcOnLoad = on_opening
    for row in ["x", "y", "day"], [1, "=A2*2", "=A2"], [2, "=A3*2", "=A3"]:
        book.active.append(row)
    book.active["C2"].number_format = "yyyy-mm-dd"  # whose 0 is shown as a time
    saved, path = zipfile.ZipFile(io.BytesIO(binary(book.save))), tmp_path / "t.xlsx"
    with zipfile.ZipFile(path, "w") as copy:
        for name in saved.namelist():
            copy.writestr(name, re.sub(rb"</f><v ?(/>|></v>)", b"</f><v>0</v>", saved.read(name)))
    if on_opening:
        with pytest.raises(InputError, match="no saved results"):
            read_table(path)
    else:
        assert read_table(path).text("y") == ["0", "0"]


def test_a_sheet_that_fits_as_well_is_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for name, column in {"about": "note", "2016": "x", "2017": "x"}.items():
            pd.DataFrame({column: [1, 2]}).to_excel(book, sheet_name=name, index=False)
    first, second = read_table(tmp_path / "t.xlsx", expect=["x"]).notes
    assert "'2016'" in first and "sheet '2017' has these columns too" in second


@pytest.mark.parametrize("saved_with", [",", ";"])
@pytest.mark.parametrize("form", ["part {} broke; too bad", "part {} broke | shop", "a, b; c {}"])
@pytest.mark.parametrize("n", [1, 10])
def test_one_column_of_texts_is_not_split(tmp_path, saved_with, form, n):
    texts = [*map(form.format, range(n))]
    pd.DataFrame({"review": texts}).to_csv(tmp_path / "t.csv", index=False, sep=saved_with)
    assert read_table(tmp_path / "t.csv", expect=["review"]).text("review") == texts


@pytest.mark.parametrize("form", ["good {}, would buy", "a {}; b, c", "a{}|x,y", "{},5"])
@pytest.mark.parametrize("gap", ["", "\n" * 5])
def test_the_start_of_a_lone_column_s_cell_is_not_taken_for_a_row_name(tmp_path, form, gap):
    (tmp_path / "t.csv").write_text(gap + "\n".join(["review", *map(form.format, range(5))]))
    with pytest.raises(InputError, match="Put quotes round"):
        read_table(tmp_path / "t.csv", expect=["review"])


@pytest.mark.parametrize("saved_with", [",", ";", "\t"])
def test_one_column_of_prose_keeps_its_commas(tmp_path, saved_with):
    texts = ["small, light, and loud", "it fits", 'a "gift"; thin, though', "$1,200, no less"]
    pd.DataFrame({"review": texts}).to_csv(tmp_path / "t.csv", index=False, sep=saved_with)
    assert read_table(tmp_path / "t.csv", expect=["review"]).text("review") == texts


def test_the_fence_round_one_column_is_no_row(tmp_path):
    (tmp_path / "t.csv").write_text("```csv\nreview\nit fits\ntoo loud\n```\n")
    assert read_table(tmp_path / "t.csv", expect=["review"]).text("review") == [
        "it fits",
        "too loud",
    ]


def test_labels_with_no_heading_are_not_joined_to_a_lone_column(tmp_path):
    (tmp_path / "t.csv").write_text("review\nit fits,good\ntoo loud\nit broke,bad\n")
    with pytest.raises(InputError, match="give every column a heading"):
        read_table(tmp_path / "t.csv", expect=["review"])


def test_one_column_s_text_may_begin_with_a_quotation(tmp_path):
    (tmp_path / "t.csv").write_text('text\n"Great" film; loved it\nbad; very\nok; fine\nyes; no\n')
    assert read_table(tmp_path / "t.csv", expect=["text"]).text("text")[1] == "bad; very"


@pytest.mark.parametrize("name", ['"{}"', '"row {}"', "{}", "2.{}"])
def test_one_column_keeps_the_row_names_of_r_apart(tmp_path, name):
    rows = map(f'{name};"{{}}"\n'.format, range(3), ["too loud", "it fits", "no"])
    (tmp_path / "t.csv").write_text('"review"\n' + "".join(rows))
    found = read_table(tmp_path / "t.csv", expect=["review"])
    assert found.text("review") == ["too loud", "it fits", "no"]


def test_one_column_of_sentences_may_mention_its_heading(tmp_path):
    sentences = ["the battery died", "I read a review first", "too loud", "it fits"]
    (tmp_path / "t.csv").write_text("\n".join(["review", *sentences]))
    assert read_table(tmp_path / "t.csv", expect=["review"]).text("review") == sentences


@pytest.mark.parametrize("end", ["; {}", "|{}", ", {}"])
def test_a_second_column_with_no_heading_is_not_joined_to_prose_in_silence(tmp_path, end):
    texts = ["small, light, and loud", "it fits", "thin, though it will do", "no"]
    labels = ["good", "very good", "3", "bad"]
    lines = [text + end.format(label) for text, label in zip(texts, labels, strict=True)]
    for name, rows in {"two.csv": lines, "one.csv": texts}.items():
        (tmp_path / name).write_text("\n".join(["review", *rows]))
    assert "a second column" in str(read_table(tmp_path / "two.csv", expect=["review"]).notes)
    assert not read_table(tmp_path / "one.csv", expect=["review"]).notes
