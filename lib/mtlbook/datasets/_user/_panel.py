"""Groups that may cross a split, since it tests later rows of the same people or places."""

from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook._words import quote
from mtlbook.datasets._data import TEST
from mtlbook.datasets._tables._table import Table
from mtlbook.datasets._user._column_kinds import read_column
from mtlbook.datasets._user._partition import time_columns

IF_LATER = (
    "To test later rows of the same groups, name the group column, and keep a column of dates, or "
    "of numbers named like year or wave, by which each group's test rows come last."
)


def later_rows(
    table: Table, group: str, groups: NDArray[np.int64], split: NDArray[np.int64]
) -> list[str]:
    """A warning if some groups are learnt and tested, and each one's test rows are its latest."""
    learnt, tested = split != TEST, split == TEST
    shared = np.intersect1d(groups[learnt], groups[tested])
    for column in time_columns(table, [group]) if len(shared) else ():
        with suppress(InputError):  # it holds no clear times
            is_numeric = table.is_numeric(column)
            times = (
                table.numbers(column) if is_numeric else read_column(table, column, "date").values
            )
            last = pd.Series(times[learnt]).groupby(groups[learnt]).max()[shared]
            first = pd.Series(times[tested]).groupby(groups[tested]).min()[shared]
            if (last < first).all():
                return [
                    f"Warning: groups of {quote(group)} cross the split, and their test rows are "
                    f"later by {quote(column)}. So the scores are for later rows of the same "
                    "groups, and can flatter the model on new ones."
                ]
    return []
