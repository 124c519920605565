"""Splits by time: the groups that may cross one, and each task's last rows before it."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook._words import fold_name, quote, some
from mtlbook.datasets._data import TEST, LabelledData
from mtlbook.datasets._splits import hold_out
from mtlbook.datasets._tables._table import Table
from mtlbook.datasets._user._column_kinds import read_column
from mtlbook.datasets._user._partition import read_groups, read_split, time_columns
from mtlbook.datasets._user._periods import read_periods
from mtlbook.datasets._user._source import Roles, TableSource

YEARS, PARTS = ("year", "yr"), ("quarter", "month", "week")  # a fiscal year need not start at 1
MOSTLY_LATER = 0.9  # of the test rows, since a few times may be blank or mistyped
IF_LATER = (
    "To test later rows of the same groups, set group_column, and have a column of dates, of "
    "periods like 2013Q4, or of numbers named year or wave. Most test rows must then be of such "
    "groups."
)


def as_panel(table: Table, roles: Roles, source: TableSource) -> tuple[Roles, list[str]]:
    """The roles, and a warning if its groups cross a split by time. The group may be a feature."""
    clocks = (column for column, early in _early_test_rows(table, roles, source) if not len(early))
    if (clock := next(clocks, None)) is None:
        return roles, []
    group = quote(str(roles.group))
    barred = {*roles.labels, roles.id, *map(table.find, source.exclude)}
    return roles._replace(taken=roles.taken - ({roles.group} - barred)), [
        f"Warning: groups of {group} cross the split, and their test rows are later by "
        f"{quote(clock)}. So the scores are for later rows of the same groups, and can flatter "
        f"the model on new ones. If {group} should be no feature, exclude it."
    ]


def way_out(table: Table, roles: Roles, source: TableSource) -> str:
    """What keeps a table whose groups cross its split from being taken for one by time."""
    if not (tried := dict(_early_test_rows(table, roles, source))):
        return IF_LATER
    column = min(tried, key=lambda name: len(tried[name]))
    return (
        f"To test later rows of the same groups, each must be later by {quote(column)} than the "
        f"rows that are learnt. Test row {some(tried[column])} is not, or a time is blank."
    )


def validated_by_row(data: LabelledData) -> LabelledData:
    """Holding whole groups out would keep a fifth of those that are tested from being learnt."""
    return replace(hold_out(replace(data, groups=None)), groups=data.groups)


def latest_rows(
    table: Table, taken: Collection[str], task: NDArray[np.int64], test: NDArray[np.int64]
) -> NDArray[np.int64] | None:
    """Each task's last rows before its test rows, by the finest clock that the split follows."""
    tested = np.isin(np.arange(len(table)), test)
    clocks = dict(_clocks(table, taken))
    years, parts = ([t for c, t in clocks.items() if fold_name(c) in own] for own in (YEARS, PARTS))
    finer = [100 * year + part for year in years for part in parts if part.max() < 100]
    for times in sorted([*clocks.values(), *finer], key=lambda times: -times.nunique()):
        last = times.mask(tested).groupby(task).transform("max")
        if last.notna().all() and (times > last)[tested].mean() > MOSTLY_LATER:
            return np.flatnonzero(~tested & (times == last))
    return None


def _early_test_rows(
    table: Table, roles: Roles, source: TableSource
) -> Iterator[tuple[str, NDArray[np.int64]]]:
    """Those by each column of times, if most test rows are of groups that are learnt."""
    if not (source.group_column and roles.group and roles.split):
        return
    groups, tested = read_groups(table, roles.group), read_split(table, roles.split) == TEST
    if 2 * np.isin(groups[tested], groups[~tested]).sum() <= tested.sum():
        return
    for column, times in _clocks(table, [*roles.labels, roles.group]):
        last = times.fillna(np.inf).mask(tested).groupby(groups).transform("max")
        yield column, table.rows[tested & (times.fillna(-np.inf) <= last)]


def _clocks(table: Table, taken: Collection[str]) -> Iterator[tuple[str, "pd.Series[float]"]]:
    for column in time_columns(table, taken):
        with suppress(InputError):  # it holds no clear times
            yield column, pd.Series(_times(table, column))


def _times(table: Table, column: str) -> NDArray[np.float64]:
    if table.is_numeric(column):
        return table.numbers(column)
    try:
        return read_column(table, column, "date").values
    except InputError:
        return read_periods(table, column)
