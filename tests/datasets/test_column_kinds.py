"""Tables as they come: what each column is taken for, and what is read from it."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from mtlbook import InputError
from mtlbook.datasets import TableSource, describe, read_inputs, read_labelled
from mtlbook.networks import TableEncoder

TASKS, N = ["hat", "colour"], 42
DAYS = pd.date_range("2024-01-05", periods=N, freq="5D")
PEOPLE = [
    f"{a} {b}"
    for a in ("Aa", "Bb", "Cc", "Dd", "Ee", "Ff")
    for b in ("Gg", "Hh", "Ii", "Jj", "Kk", "Ll", "Mm")
]


def cycled(*values):
    return [values[k % len(values)] for k in range(N)]


@pytest.fixture
def read(frame, write):
    def labelled(cells, name="x", **settings):
        table = write(frame.assign(**{name: cells}))
        return read_labelled(TableSource(table=table, **settings), TASKS)

    return labelled


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (cycled("north", "south", "east", "west", ""), "category"),
        (cycled("0", "1", "2", "3+", "1"), "category"),
        ([*cycled("0", "1", "2", "2", "1")[1:], "3+"], "category"),
        (cycled("yes", "no", "no", "yes", "no"), "category"),
        (cycled(True, False, False, True, True), "number"),
        (DAYS.strftime("%Y-%m-%d"), "date"),
        ([f"the parcel number {k} came late" for k in range(N)], "text"),
        ([f"这个包裹来得太晚了{k}" for k in range(N)], "text"),
        ([[k / 7, 1, -2] for k in range(N)], "vector"),
        (cycled(["a", "b c"], [], ["b c"], ["d"], ["a"]), "tags"),
        ([f"[CLS] the parcel number {k} came late [SEP]" for k in range(N)], "text"),
        ([[f"the parcel number {k} came late"] for k in range(N)], "text"),
        ([[f"room with view {k % 7}", f"bed of size {k // 7}"] for k in range(N)], "tags"),
        (PEOPLE, None),
        ([f"{name}, Mr. Nn" for name in PEOPLE], None),
        ([f"A-{k:04d}" for k in range(N)], None),
        ([f"user{k}@example.org" for k in range(N)], None),
        ("same", None),
    ],
)
def test_kinds_are_the_same_in_a_file_a_frame_and_parquet(cells, kind, frame, write):
    frame = frame.assign(x=cells)
    tables = [write(frame), frame, frame.convert_dtypes(), write(frame.to_parquet(), "t.parquet")]
    found = [describe(TableSource(table=table), TASKS) for table in tables]
    assert [json.loads(each.to_json())["kinds"].get("x") for each in found] == [kind] * 4
    assert len({each.data.digest for each in found}) == 1
    assert "'x'" in found[0].to_text()


def test_arrow_and_categorical_frames_are_their_file(frame, write):
    frame = frame.assign(x=cycled("a", "b", None, "c", "a"), hat=frame.hat == "yes")
    typed = frame.convert_dtypes(dtype_backend="pyarrow").astype({"x": "category"}).set_index("id")
    digests = {read_labelled(TableSource(table=t), TASKS).digest for t in (write(frame), typed)}
    assert len(digests) == 1


@pytest.mark.parametrize("stray", ["#DIV/0!", "kg", "about 3"])
@pytest.mark.parametrize("numbers", [np.arange(N) / 7, cycled(0, 1, 2, 3, 1)])
def test_one_stray_cell_is_a_fault_and_no_category(stray, numbers, read):
    cells = [stray, *map(str, numbers[1:])]
    with pytest.raises(InputError, match=f"row 2, column 'x': '{stray}' is not a number"):
        read(cells)
    assert read(cells, categories=["x"]).columns[0].kind == "category"


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%b %d, %Y",
        "%d %B %Y",
        "%m/%d/%y",
        "%Y/%m/%d",
    ],
)
def test_dates_in_any_form_are_the_same_days(form, read):
    (column,) = read(["", *DAYS.strftime(form)[1:]]).columns
    np.testing.assert_array_equal(column.values, [np.nan, *(19727 + 5 * np.arange(1, N))])


def test_doubtful_dates_are_named_unless_training_settled_them(read, write):
    with pytest.raises(InputError, match="day or the month first"):
        read(cycled("01/02/2024", "03/04/2024", "05/06/2024", "07/08/2024"), features=["x"])
    with pytest.raises(InputError, match="row 2, column 'x': 'soon' is no date"):
        read(["soon", *DAYS.strftime("%Y-%m-%d")[1:]], features=["x"])
    for day_first, days in ((True, 31), (False, 1)):
        new = read_inputs(write("x\n01/02/1970\n"), columns=[("x", "date", day_first)])
        assert new.columns[0].values.tolist() == [days]


def one_column(cells, kind):
    table = pd.DataFrame({"x": cells, "other": 1})
    return read_inputs(table, columns=[("x", kind, None)]).columns[0]


@given(
    st.datetimes(pd.Timestamp("1970-01-01"), pd.Timestamp("2029-01-01")),
    st.sampled_from(
        ["%d %b %Y", "%d-%b-%y", "%d-%B-%Y", "%B %d %Y", "%m/%d/%y", "%d.%m.%y", "%Y.%m.%d"]
    ),
    st.sampled_from([" %H:%M", " %I:%M:%S %p", ", %I:%M %p", " %H:%M:%S.%f UTC"]),
)
def test_dates_and_times_read_as_their_iso_form_whenever_they_start(start, date, time):
    moments = pd.date_range(start.replace(second=0, microsecond=0), periods=60, freq="25h")
    expected = one_column(moments.strftime("%Y-%m-%dT%H:%M"), "date").values
    np.testing.assert_array_equal(
        one_column(moments.strftime(date + time), "date").values, expected
    )


@pytest.mark.parametrize("clear", ["2024-01-31", "Jan 31, 2024", "30 Sept 2024"])
def test_a_clear_date_settles_no_doubtful_one(clear):
    assert one_column([clear], "date").day_first is None
    with pytest.raises(InputError, match="day or the month first"):
        one_column([clear, "01/02/2024"], "date")


@pytest.mark.skipif(pd.__version__.startswith("2."), reason="it reads dates in nanoseconds")
@pytest.mark.parametrize(("cell", "day"), [("9999-12-31", 2932896), ("13/01/1500", -171652)])
def test_a_far_date_is_read(cell, day):
    assert one_column([cell], "date").values.tolist() == [day]


def test_a_year_that_could_be_at_either_end_is_refused():
    with pytest.raises(InputError, match="Write it as 2024-01-31"):
        one_column(["13-01-21", "14-01-21"], "date")


@pytest.mark.parametrize("saved", [list, json.dumps, str, lambda tags: str(np.array(tags))])
def test_tags_stay_whole_however_their_list_is_written(saved):
    lists = [["men's"], ["men's", "blue"], ["red, dark", "café"], ['12" pipe'], []]
    found = one_column([*map(saved, lists)], "tags").values
    assert found.tolist() == ["\n".join(tags) for tags in lists]


def test_a_bare_apostrophe_or_a_blank_item_costs_no_other_item():
    assert one_column(["[men's, rock 'n' roll]"], "tags").values[0] == "men's\nrock 'n' roll"
    assert one_column([["a", None, "b"], None, [None]], "tags").values.tolist() == ["a\nb", "", ""]
    found = one_column([[1.0, np.nan], None, [2.0, 3.0]], "vector").values
    np.testing.assert_array_equal(found, [[1, np.nan], [np.nan, np.nan], [2, 3]])


def test_ids_past_64_bits_stay_as_they_are():
    ids = [10**25, 10**25 + 1]
    assert read_inputs(pd.DataFrame({"id": ids, "x": [1, 2]}), feature_names=["x"]).ids == [
        *map(str, ids)
    ]


def test_a_list_of_another_length_is_named(read):
    with pytest.raises(InputError, match=r"row 2.*no list of 2 finite numbers"):
        read([[1.5], *([k, 0.5] for k in range(N - 1))], features=["x"])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (cycled("01/02/2024", "01/03/2024", "01/04/2024"), "day or the month first"),
        (["unknown", *DAYS.strftime("%Y-%m-%d")[1:]], "'unknown' is no date"),
        (cycled([1.5], [1, 2], [3, 4]), "no list of 2"),
    ],
)
def test_an_unclear_column_that_nobody_asked_for_stops_nothing_and_is_named(cells, cause, read):
    data = read(cells)
    (warning,) = (note for note in data.notes if note.startswith("Warning: 'x' is left out"))
    assert cause in warning and (data.feature_names, data.columns) == (("height", "price"), ())


@pytest.mark.parametrize(
    "leaky",
    [
        lambda k: ["a", "b", "c", "d"][k % 4],
        lambda k: f"order {k} was for {'a hat' if k % 2 else 'nothing'} today",
        lambda k: " ".join(mark * (k + 1) for mark in "abc") if k % 2 else "",
        lambda k: str(DAYS[k].date()) if k % 2 else "",
        lambda k: [k % 2 + k / 100, 0.5],
        lambda k: ["sale", f"lot {k % 5}"] if k % 2 else ["other"],
    ],
)
def test_any_kind_of_column_that_gives_a_label_away_is_flagged(leaky, read):
    assert "'x' nearly gives away the task 'hat'" in " ".join(read([*map(leaky, range(N))]).notes)


def test_a_worded_copy_of_a_label_is_no_feature(read):
    data = read(cycled("bare", "covered"))
    assert not data.columns and "a copy of the task 'hat': 'x'" in " ".join(data.notes)


def test_fold_numbers_hide_no_split(frame):
    table = frame.assign(split=np.arange(N) % 5, set=["train"] * 30 + ["test"] * 12)
    data = read_labelled(TableSource(table=table), TASKS)
    assert data.split.tolist() == [0] * 30 + [2] * 12 and not data.columns


def test_a_numbered_split_is_obeyed_or_named_and_never_a_feature(read):
    parts = [0] * 30 + [1] * 6 + [2] * 6
    data = read(parts, "split")
    assert (data.split.tolist(), data.feature_names) == (parts, ("height", "price"))
    with pytest.raises(InputError, match=r"column 'split'.*or exclude it"):
        read(np.add(parts, 1), "split", split_column="split")
    data = read(np.add(parts, 1), "split")
    assert (data.split, data.feature_names) == (None, ("height", "price"))
    assert "its split is not obeyed" in " ".join(data.notes)


def test_a_split_may_mark_only_its_test_rows(read):
    data = read([""] * 30 + ["Test"] * 12, "split")
    assert (data.split.tolist(), data.feature_names) == ([0] * 30 + [2] * 12, ("height", "price"))
    assert "a blank is training" in " ".join(data.notes)
    with pytest.raises(InputError, match="is no part of a split"):
        read([""] + ["train"] * 29 + ["test"] * 12, "split")


@pytest.mark.parametrize("name", ["split", "is_test", "holdout", "test"])
@pytest.mark.parametrize("marks", [(False, True), ("rest", "test")])
def test_a_split_that_is_written_another_way_is_no_feature_in_silence(read, name, marks):
    data = read(np.repeat(marks, [30, 12]), name)
    assert data.split is None
    assert ("not obeyed as a split" in " ".join(data.notes)) == (name != "test")


def test_a_threshold_gives_a_label_away_but_the_order_of_the_rows_does_not():
    rng = np.random.default_rng(0)
    weight, noise = rng.normal(size=(2, 600))
    table = pd.DataFrame({"weight": weight, "near": weight + noise, "rare": noise.clip(min=2)})
    table = table.assign(low=weight < -0.5, band=np.digitize(weight, [-1, 0, 1])).sort_values("low")
    for task in ("low", "band"):
        source = TableSource(table=table, features=["weight", "near", "rare"])
        (note,) = (n for n in read_labelled(source, [task]).notes if "gives away" in n)
        assert "'weight' nearly" in note


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kolkata", "UTC"])
@pytest.mark.parametrize(
    "form", ["%Y-%m-%d %H:%M:%S%z", "%d %b %Y %I:%M %p %z", "%Y-%m-%d %H:%M  %z", None]
)
def test_a_time_is_its_clock_s_with_or_without_its_zone(frame, zone, form):
    local = DAYS + pd.Timedelta("21h")
    zoned = local.tz_localize(zone).strftime(form) if form else local.tz_localize(zone)
    with_zone, without = (
        read_labelled(TableSource(table=frame.assign(x=times)), TASKS).columns[-1].values
        for times in (zoned, local)
    )
    np.testing.assert_array_equal(with_zone, without)
    np.testing.assert_allclose(without % 1, 21 / 24)


@pytest.mark.parametrize(
    ("sentence", "word"),
    [("कृपया कार्रवाई चुनें", "कार्रवाई"), ("சரியான தேதியை உள்ளிடவும்", "தேதியை"), ("กรุณาเลือก", "ก ร")],
)
def test_scripts_with_vowel_signs_or_no_spaces_are_text(read, sentence, word):
    data = read([f"{sentence} {k}" for k in range(N)])
    encoder = TableEncoder.fit(data.inputs, data.columns, np.arange(N), levels=False)
    assert data.columns[-1].kind == "text" and word in encoder.vocabularies[-1]


def test_long_tags_that_recur_are_no_prose():
    table = pd.DataFrame({"x": [f"['room with view {k % 40}']" for k in range(400)]})
    found = describe(TableSource(table=table.assign(hat=np.arange(400) % 3)), ["hat"])
    assert json.loads(found.to_json())["kinds"]["x"] == "tags"
