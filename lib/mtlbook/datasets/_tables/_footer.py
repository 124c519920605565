"""The rows of a table that are no examples: totals, and remarks at its end."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mtlbook._words import fold
from mtlbook.datasets._tables._numbers import Habit, parse_numbers

FOOTER_ROWS = 5
TOTAL = re.compile(r"((grand )?totals?|sum):?")
SUBTOTAL, HEADING_COLUMNS = r"(?i)^\s*(.{0,60} )?(sub-?)?totals?\b.{0,60}$", 5
STATISTIC = re.compile(r"(average|avg|mean|median|count|min(imum)?|max(imum)?|sd|std)[.:]?")
FEWEST_TERMS, FEWEST_SUMS = 10, 2  # of a total with no name, which chance must not make
FEW_ROWS = 100  # in fewer, two related columns can both add up by chance
MOST_COLUMNS, TAIL, LONGEST = 100, 200, 50  # columns, rows and characters searched for one

Integers = NDArray[np.int64]


def find_footer(
    columns: Sequence[Any], kept: Integers, rows: Integers, n_filled: NDArray[Any], habit: Habit
) -> tuple[Integers, bool]:
    """The `kept` rows of a total and of remarks, and whether that rests on its sums alone."""
    usual, end = np.median(n_filled[kept]), len(kept)

    def texts(at: int) -> list[str]:
        return [fold(column[kept[at]].as_py()) for column in columns]

    def is_phrase(at: int) -> bool:
        return bool(n_filled[kept[at]] == 1 < usual and " " in "".join(texts(at)))

    for at in takewhile(is_phrase, range(end - 1, 0, -1)[:FOOTER_ROWS]):
        if rows[kept[at]] - rows[kept[at - 1]] > 1:
            end = at
    sizes = _sizes(columns[:MOST_COLUMNS], kept[:end][-TAIL:], habit)
    for at in range(1, end)[-FOOTER_ROWS:]:
        above, named = kept[: at + 1], _named_total(columns, kept[at], texts(at))
        # Only a column whose number dwarfs those just above it is read in full.
        large = np.flatnonzero(sizes[:, at - end] / 2 > sizes[:, : at - end].max(axis=1))
        sums = sum(_adds_up(columns[j].take(above), FEWEST_TERMS, habit) for j in large.tolist())
        half = (sizes[:, at - end] > 0).sum() / 2 if at < FEW_ROWS else 0
        is_total = sums >= (1 if named else max(FEWEST_SUMS, half))
        if 0 in named and not is_total:
            # An example may be called "sum" too, but it has no gaps and is no total of the others.
            has_gaps = at == end - 1 and n_filled[kept[at]] < usual
            is_total = has_gaps or any(_adds_up(c.take(above), 2, habit) for c in columns)
        if is_total:
            firsts = {k: next(filter(None, texts(k)), "") for k in range(at + 1, end)}
            below = [k for k, word in firsts.items() if is_phrase(k) or STATISTIC.fullmatch(word)]
            return kept[[at, *below, *range(end, len(kept))]], not named
    return kept[end:], False


def find_subtotals(columns: Sequence[Any], kept: Integers, habit: Habit) -> Integers:
    """Rows that are called totals, if in some column most are the sum of those since the last."""
    named = (pc.match_substring_regex(column, SUBTOTAL) for column in columns[:HEADING_COLUMNS])
    ends = np.flatnonzero(np.any([np.asarray(each, bool)[kept] for each in named], axis=0))
    has_terms = np.diff(ends, prepend=-1) > 4  # fewer row numbers add up: 0 + 1 + 2 is 3
    for column in columns[:MOST_COLUMNS] if has_terms.any() else ():
        values = _numbers(column.take(kept[: ends[-1] + 1]), habit)
        sums = np.add.reduceat(values, np.r_[0, ends[:-1] + 1]) - values[ends]
        if (np.isclose(sums, values[ends], 1e-3, 0) & (sums != 0))[has_terms].mean() > 0.5:
            return kept[ends]
    return kept[:0]


def _named_total(columns: Sequence[Any], row: int, texts: list[str]) -> list[int]:
    """The columns in which this row, and no other, is called a total."""
    found = (j for j, text in enumerate(texts) if TOTAL.fullmatch(text))
    return [j for j in found if pc.sum(pc.equal(columns[j], columns[j][row])).as_py() == 1]


def _sizes(columns: Sequence[Any], rows: Integers, habit: Habit) -> NDArray[np.float64]:
    """The (columns, rows) magnitudes of these cells, and 0 for any that is no number."""
    ends = (pc.utf8_slice_codeunits(c[rows[0] :].take(rows - rows[0]), 0, LONGEST) for c in columns)
    cells = pa.concat_arrays([pa.chunked_array([end]).combine_chunks() for end in ends])
    return abs(_numbers(cells, habit)).reshape(-1, len(rows))


def _adds_up(column: Any, fewest: int, habit: Habit) -> bool:
    values = _numbers(column, habit)
    terms, last = values[:-1], values[-1]
    return bool(
        np.count_nonzero(terms) >= fewest and last and np.isclose(terms.sum(), last, 1e-3, 0)
    )


def _numbers(cells: Any, habit: Habit) -> NDArray[np.float64]:
    return np.nan_to_num(parse_numbers(cells, habit).values, posinf=0, neginf=0)
