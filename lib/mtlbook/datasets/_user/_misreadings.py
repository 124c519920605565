"""New cells that can be read, but probably not as they were meant. One row is enough to tell."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mtlbook._words import quote, some
from mtlbook.datasets._data import Column
from mtlbook.datasets._tables._table import Table
from mtlbook.datasets._user._familiar import Familiar

GROUPED, IN_DIGITS = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$", r"^\s*\d\d?[-/.]\d"
HIGH_MEDIAN, HIGH_END = 2, 10  # training's style is not kept, but percentages seldom pass these


def of_number(
    table: Table, name: str, values: NDArray[np.float32], known: Familiar
) -> Iterator[str]:
    if not (known.extremes and known.quartiles):
        return
    middle, high = known.quartiles[1], known.extremes[1]
    is_large = middle > HIGH_MEDIAN or (known.looks_whole and high > HIGH_END)
    if is_large and (signed := table.matches(name, "%") & (values != 0)).any():
        cure = "If training wrote such values with no % sign, do so here"
        yield _misread(table, name, values, signed, high, cure)
    is_tiny = known.has_thousands & (abs(values) < min(1000, 2 * high / 1000))
    if is_tiny.any() and (split := is_tiny & table.matches(name, GROUPED)).any():
        cure = "If it is thousands, write it with no mark"
        yield _misread(table, name, values, split, high, cure)


def of_date(table: Table, column: Column, day_first: bool | None) -> Iterator[str]:
    """One date in the other order turns all those that could be read either way."""
    if day_first is None or column.day_first in (None, day_first):
        return
    filled = ~np.isnan(column.values) & table.matches(column.name, IN_DIGITS)
    days = np.floor(column.values[filled]).astype(np.int64).astype("datetime64[D]")
    is_clear = days - days.astype("datetime64[M]") >= np.timedelta64(12, "D")
    if is_clear.any() and not is_clear.all():
        yield (
            f"Warning: unlike in training, every date of {quote(column.name)} is read with the "
            f"{'day' if column.day_first else 'month'} first, because of row "
            f"{some(table.rows[filled][is_clear])}. If that is a slip, write dates as 2024-01-31."
        )


def _misread(
    table: Table,
    name: str,
    values: NDArray[np.float32],
    rows: NDArray[np.bool_],
    high: float,
    cure: str,
) -> str:
    return (
        f"Warning: column {quote(name)}, row {some(table.rows[rows])}: "
        f"{quote(table.take(rows).text(name)[0])} is read as {values[rows][0]:g}, "
        f"though training's go up to {high:g}. {cure}."
    )
