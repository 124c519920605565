"""Numbers that may not mean what they say: 999 for "unknown", a dash for 0, two currencies."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mtlbook._words import count, quote, some
from mtlbook.datasets._tables._numbers import CURRENCY_SIGN, GAP
from mtlbook.datasets._tables._table import Table

NINES = [-9, *(sign * (10**digits - 1) for digits in range(2, 10) for sign in (1, -1))]
TYPED = {float(np.float32(code)): code for code in NINES}  # eight nines are read as 1e8
CODES = [*TYPED]
LISTED, SAMPLE = 5, 1000
DASH = rf"^{GAP}[-–—]{GAP}$"


def are_codes(values: Any, low: float, high: float) -> Any:
    """Which values are codes, given the others' range: far outside it, or of the other sign."""
    is_far = np.abs(values) > 3 * max(abs(low), abs(high))
    return np.isin(values, CODES) & (is_far | ((values < 0) & (low >= 0)))


def code_notes(numbers: NDArray[np.float32], names: Sequence[str]) -> list[str]:
    """A note on the features that hold values which look like codes."""
    found = []
    for name, values in zip(names, numbers.T, strict=True):
        if not any(end.reduce(values, initial=np.nan) in CODES for end in (np.fmin, np.fmax)):
            continue
        distinct, sizes = np.unique(values[~np.isnan(values)], return_counts=True)
        if len(rest := np.setdiff1d(distinct, CODES)) > 1:
            coded = are_codes(distinct, rest[0], rest[-1])
            for code, size in zip(distinct[coded], sizes[coded], strict=True):
                found.append(f"{quote(name)} is {TYPED[code]} in {count(size, 'row')}")
    more = f", and so on in {len(found) - LISTED:,} more" * (len(found) > LISTED)
    return [
        f"Far from its other values, {'; '.join(found[:LISTED])}{more}. That is read as a number. "
        "If it means unknown, empty those cells, here and in new rows."
    ] * bool(found)


def format_notes(
    table: Table, columns: Sequence[str], numbers: Iterable[NDArray[Any]]
) -> list[str]:
    """Warnings on what a spreadsheet's formats hide. Those for accounts show 0 as a dash."""
    dashed = [
        column
        for column, values in zip(columns, numbers, strict=True)
        if np.isnan(values).any() and values.all() and table.matches(column, DASH).any()
    ]
    sample = table.take(slice(None, None, 1 + len(table) // SAMPLE))
    priced = (column for column in columns if sample.matches(column, CURRENCY_SIGN).any())
    mixed = [column for column in priced if len(_currencies(table, column)) > 1]
    return [
        f"Warning: a dash in {some(dashed)} is read as unknown. If it means 0, as in a "
        "spreadsheet's accounting format, write 0 there, or give the .xlsx file itself."
    ] * bool(dashed) + [
        f"Warning: {some(mixed)} has several currency signs, and all are dropped. Convert its "
        "amounts to one currency."
    ] * bool(mixed)


def _currencies(table: Table, column: str) -> set[str]:
    letters = {*"".join(table.distinct(column)[1])}
    return {letter for letter in letters if unicodedata.category(letter) == "Sc"}
