"""Times that are coarser than a day, such as 2013Q4, Jul 2013 and the season 1980-81."""

import re

import numpy as np
from numpy.typing import NDArray

from mtlbook._words import fold
from mtlbook.datasets._tables._table import Table

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
YEAR = r"(?:1[89]|20)\d\d"
PART = rf"[hqmw]\d\d?|(?:{'|'.join(MONTHS)})[a-z]{{0,6}}"
PERIOD = re.compile(
    rf"(?:fy ?)?{YEAR}(?:[-–/](?:\d\d|{YEAR})|[-/ ]?(?:{PART}))"
    rf"|(?:{PART}|\d\d)[-/ ]{YEAR}|fy ?{YEAR}"
)


def order_periods(table: Table, column: str) -> NDArray[np.float64]:
    """Numbers that rise with time, and NaN for a cell that is no period."""
    codes, texts = table.distinct(column)
    return np.array([_place(fold(text)) for text in texts])[codes]


def _place(text: str) -> float:
    if not (PERIOD.fullmatch(text) and (year := re.search(YEAR, text))):
        return np.nan
    rest = text.replace(year[0], "", 1)
    parts = [k for k, name in enumerate(MONTHS, 1) if name in rest] + re.findall(r"\d+", rest)
    return 100 * int(year[0]) + int([*parts, 0][0]) % 100
