"""New cells that can be read, but probably not as they were meant. One row is enough to tell."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mtlbook._words import quote, some
from mtlbook.datasets._data import Column
from mtlbook.datasets._tables._table import Table
from mtlbook.datasets._user._familiar import Familiar

GROUPED = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")
HIGH_MEDIAN, HIGH_END = 2, 10  # a column that passes either was hardly written with % signs


def of_number(
    table: Table, name: str, values: NDArray[np.float32], known: Familiar
) -> Iterator[str]:
    if not (known.ends and known.quartiles):
        return
    is_large = (high := known.ends[1]) > HIGH_END or known.quartiles[1] > HIGH_MEDIAN
    if is_large and (signed := table.contains(name, "%") & (values != 0)).any():
        if (100 * values[signed] <= 2 * high).all():
            fault = (
                f"though training had numbers up to {high:g}. If those are per cent, drop the sign"
            )
            yield _misread(table, name, values, signed, fault)
    elif known.has_thousands and (split := values % 1 > 0).any():
        split[split] = [bool(GROUPED.fullmatch(text)) for text in table.take(split).text(name)]
        if split.any():
            fault = "though training had whole numbers. If it is thousands, write it with no mark"
            yield _misread(table, name, values, split, fault)


def of_date(table: Table, column: Column, day_first: bool | None) -> Iterator[str]:
    """One date in the other order turns all those that could be read either way."""
    if day_first is None or column.day_first in (None, day_first):
        return
    filled = ~np.isnan(column.values)
    days = np.floor(column.values[filled]).astype(np.int64).astype("datetime64[D]")
    is_clear = days - days.astype("datetime64[M]") >= np.timedelta64(12, "D")
    if is_clear.any() and not is_clear.all():
        yield (
            f"Warning: unlike in training, every date of {quote(column.name)} is read with the "
            f"{'day' if column.day_first else 'month'} first, because of row "
            f"{some(table.rows[filled][is_clear])}. If that is a slip, write dates as 2024-01-31."
        )


def _misread(
    table: Table, name: str, values: NDArray[np.float32], rows: NDArray[np.bool_], fault: str
) -> str:
    return (
        f"Warning: column {quote(name)}, row {some(table.rows[rows])}: "
        f"{quote(table.take(rows).text(name)[0])} is read as {values[rows][0]:g}, {fault}."
    )
