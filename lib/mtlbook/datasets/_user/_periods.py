"""Times that are coarser than a day, such as 2013Q4, Jul 2013 and the season 1980-81."""

import re

import numpy as np
from numpy.typing import NDArray

from mtlbook._words import MISSING_WORDS, fold
from mtlbook.datasets._tables._table import Table

MONTHS = "january february march april may june july august september october november december"
PARTS = {
    **{name[:n]: k for k, name in enumerate(MONTHS.split(), 1) for n in (3, 4, None)},
    **{f"{m}{k:0{n}}": k for m in ("", "m") for k in range(1, 13) for n in (1, 2)},
    **{f"w{k:0{n}}": k for k in range(54) for n in (1, 2)},
}
# A month's place in a fiscal year is unknown.
FISCAL_PARTS = {"h1": 1, "h2": 2} | {f"{q}{k}": k for q in ("q", "q0") for k in range(1, 5)}
YEAR_FIRST = re.compile(r"(?P<fiscal>fy ?)?(?P<year>(1[89]|20)\d\d)([-–/ ]|(?!\d))(?P<part>\w*)")
YEAR_LAST = re.compile(r"(?P<part>\w+)[-/ ](?P<fiscal>fy ?)?(?P<year>(1[89]|20)\d\d)")


def period_number(text: str) -> int | None:
    """A number that rises with time, if a folded cell names a period. A bare year does not."""
    if not (found := YEAR_FIRST.fullmatch(text) or YEAR_LAST.fullmatch(text)):
        return None
    year = int(found["year"])
    parts = FISCAL_PARTS | ({"": 0} if found["fiscal"] else PARTS)
    part = ({f"{year + 1}": 0, f"{year + 1}"[2:]: 0} | parts).get(found["part"])
    return None if part is None else 100 * year + part


def read_periods(table: Table, column: str) -> NDArray[np.float64]:
    codes, cells = table.distinct(column)
    texts = [*map(fold, cells)]
    numbers = np.array([*map(period_number, texts)], float)
    is_filled = np.array([text not in ("", *MISSING_WORDS) for text in texts])
    table.refuse((is_filled & np.isnan(numbers))[codes], column, "is no period")
    return numbers[codes]
