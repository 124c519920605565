"""Numbers that people type for "unknown", such as 999 and -99."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mtlbook._words import count, quote

NINES = [-9, *(sign * (10**digits - 1) for digits in range(2, 10) for sign in (1, -1))]
TYPED = {float(np.float32(code)): code for code in NINES}  # eight nines are read as 1e8
CODES = [*TYPED]
LISTED = 5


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
