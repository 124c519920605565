"""Single new cells that are written otherwise than in training."""

import numpy as np
import pandas as pd
import pytest

from mtlbook import InputError, datasets

N = 200
RNG = np.random.default_rng(0)
TIMES = pd.Timestamp("2023-01-01") + pd.to_timedelta(24 * np.arange(N) + np.arange(N) % 2, unit="h")
TABLE = pd.DataFrame(
    {
        "y": RNG.choice(["a", "b"], N),
        "wind": RNG.random(N).round(2),
        "humid": RNG.integers(0, 101, N),
        "growth": [f"{100 * each - 50:.0f}%" for each in RNG.lognormal(0, 1.5, N)],
        "area": [f"{each:,}" for each in RNG.integers(800, 1200, N)],
        "day": TIMES.strftime("%d/%m/%Y"),
        "at": (TIMES + pd.Timedelta(hours=16)).astype(str),
        "start": (TIMES.normalize() + pd.to_timedelta(RNG.integers(960, 1020, N), "min")).astype(
            str
        ),
        "job": (TIMES.normalize() + pd.to_timedelta(RNG.integers(958, 962, N), "min")).astype(str),
        "pair": [*map(str, RNG.normal(size=(N, 2)).round(2).tolist())],
    }
)


@pytest.fixture(scope="module")
def read():
    data = datasets.read_labelled(datasets.TableSource(table=TABLE), ["y"])
    known = datasets.familiar_features(
        data.inputs, data.feature_names, data.columns, np.arange(N), data.labels
    )
    columns = [(column.name, column.kind, column.day_first) for column in data.columns]
    features = {"feature_names": data.feature_names, "columns": columns, "familiar": known}
    return lambda n=2, **cells: datasets.read_inputs(TABLE[40 : 40 + n].assign(**cells), **features)


def warnings(new):
    return " ".join(note for note in new.notes if note.startswith("Warning"))


@pytest.mark.parametrize(
    ("column", "cells", "words"),
    [
        ("humid", [40, "85%"], "'85%' is read as 0.85"),
        ("area", ["1,176", "1,25"], "'1,176' is read as 1.176"),
        ("area", ["2,000", "1,25"], "'2,000' is read as 2,"),
        ("start", ["2023-03-01", ""], "read as midnight), in row 1"),
        ("day", ["2023-01-20", "05/01/2023", "01/13/2023"], "because of row 3."),
        ("day", ["05/01/2023", "01/13/2023"], "read with the month first, because of row 2"),
        ("at", ["2023-03-01 16:00", "2023-03-02"], "read as midnight), in row 2"),
        ("at", ["2023-03-01 12:00", "2023-03-02 16:00"], "any of training's, in row 1"),
    ],
)
def test_a_cell_that_is_probably_misread_is_named(read, column, cells, words):
    assert words in warnings(read(len(cells), **{column: cells}))


@pytest.mark.parametrize(
    "cells",
    [
        {},
        {"growth": ["1%", "-35%"]},
        {"area": ["987.975", "950.5"]},
        {"job": ["2023-03-01", "2023-03-02"]},
        {"area": ["1,176", "950.5"]},
        {"day": ["01/14/2023", "01/13/2023"]},
        {"day": ["2023-01-05", "2023-01-13"]},
        {"day": ["05/01/2023 09:00", ""]},
        {"at": ["2023-03-01 14:10", "2023-03-02 19:00"]},
    ],
)
def test_clear_cells_are_not(read, cells):
    assert not warnings(read(**cells))


@pytest.mark.parametrize("blank", ["", "[]"])
def test_a_list_s_length_is_training_s(read, blank):
    for cells in [blank], [blank, "[3, 1]"]:
        values = read(len(cells), pair=cells).columns[-1].values
        assert values.shape == (len(cells), 2) and np.isnan(values[0]).all()
    with pytest.raises(InputError, match=r"'pair'.*no list of 2"):
        read(1, pair="[1, 2, 3]")
