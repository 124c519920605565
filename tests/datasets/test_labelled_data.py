"""Examples that a reader puts together in Python."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mtlbook import InputError
from mtlbook.datasets import LabelledData, checked, split_rows

ROWS = np.arange(60)
DATA = LabelledData(np.ones((60, 1)), ROWS[:, None] % 2, ("hat",), (("no", "yes"),))


@pytest.mark.parametrize(
    ("name", "form"),
    [
        *((name, form) for name in ("split", "groups", "strata") for form in (list, pd.Series)),
        ("groups", lambda numbers: pd.Series([f"patient {k}" for k in numbers])),
        ("strata", lambda numbers: [f"site {k}" for k in numbers]),
    ],
)
def test_lists_series_and_names_split_as_arrays_of_numbers_do(name, form):
    numbers = ROWS % (20 if name == "groups" else 3)
    clean, found = (checked(replace(DATA, **{name: each})) for each in (numbers, form(numbers)))
    assert found.digest == clean.digest
    assert [*map(list, split_rows(found, 0))] == [*map(list, split_rows(clean, 0))]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"split": ROWS % 4}, "split must hold 0 .* got 0, 1, 2, 3"),
        ({"split": ["train", "test"] * 30}, "split must hold 0 .* got 'train', 'test'"),
        ({"groups": [1.0, np.nan] * 30}, "groups needs a value in every row, but row 1"),
        ({"strata": ROWS[1:]}, r"strata must have shape \(60,\), got \(59,\)"),
        ({"inputs": np.full((60, 1), 1e60)}, "inputs must be finite"),
    ],
)
def test_what_would_drop_or_garble_rows_is_refused(fields, message):
    with pytest.raises(InputError, match=message):
        checked(replace(DATA, **fields))
