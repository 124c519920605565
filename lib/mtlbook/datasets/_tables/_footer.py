"""The rows of a table that are no examples: totals, averages, and remarks at its end."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mtlbook._words import fold
from mtlbook.datasets._tables._numbers import Habit, parse_numbers

FOOTER_ROWS = 5
TOTAL = re.compile(r"((grand )?totals?|sum):?")
MEAN, NEAR_MEAN = re.compile(r"(average|avg|mean)[.:]?"), 0.05  # standard deviations, for rounding
SUBTOTAL, HEADING_COLUMNS = r"(?i)^\s*(.{0,60} )?(sub-?)?totals?\b.{0,60}$", 5
STATISTIC = re.compile(r"(average|avg|mean|median|count|min(imum)?|max(imum)?|sd|std)[.:]?")
FEWEST_TERMS, FEWEST_SUMS = 10, 2  # of a total with no name, which chance must not make
FEW_ROWS = 100  # in fewer, two related columns can both add up by chance
MOST_COLUMNS, TAIL, LONGEST = 100, 200, 50  # columns, rows and characters searched for one

Integers = NDArray[np.int64]
Texts = dict[int, list[str]]  # the folded cells of the last rows


def find_footer(
    columns: Sequence[Any], kept: Integers, rows: Integers, n_filled: NDArray[Any], habit: Habit
) -> tuple[Integers, bool]:
    """The `kept` rows of a summary and of remarks, and whether that rests on its sums alone."""
    usual, last = np.median(n_filled[kept]), kept[1:][-3 * FOOTER_ROWS :].tolist()
    texts = {row: [fold(column[row].as_py()) for column in columns] for row in last}
    phrases = {row for row in last if n_filled[row] == 1 < usual and " " in "".join(texts[row])}
    body = kept[: _start_of_remarks(kept, rows, phrases)]
    asides = phrases | {k for k in last if STATISTIC.fullmatch(next(filter(None, texts[k]), ""))}

    def without(summary: int | None, body: Integers) -> Integers:
        below = [] if summary is None else [summary, *(k for k in asides if k > summary)]
        return body[~np.isin(body, below)]

    body = without(_find_average(columns, body, texts, habit), body)
    total, is_named = _find_total(columns, body, texts, bool(n_filled[body[-1]] < usual), habit)
    return kept[~np.isin(kept, without(total, body))], total is not None and not is_named


def find_subtotals(columns: Sequence[Any], kept: Integers, habit: Habit) -> Integers:
    """Rows that are called totals, and are those of the rows above them, or of those below."""
    found = (pc.match_substring_regex(column, SUBTOTAL) for column in columns[:HEADING_COLUMNS])
    named = np.any([np.asarray(each, bool) for each in found], axis=0)
    add_up = any(_close_blocks(columns, order, named[order], habit) for order in (kept, kept[::-1]))
    return kept.compress(named[kept] & add_up)


def _start_of_remarks(kept: Integers, rows: Integers, phrases: set[int]) -> int:
    """Remarks are the last few rows, of one phrase each, below a gap."""
    last = takewhile(lambda at: kept[at] in phrases, range(len(kept) - 1, 0, -1)[:FOOTER_ROWS])
    return min((at for at in last if rows[kept[at]] - rows[kept[at - 1]] > 1), default=len(kept))


def _find_average(columns: Sequence[Any], body: Integers, texts: Texts, habit: Habit) -> int | None:
    for row in body[1:][-FOOTER_ROWS:].tolist():
        is_named = _alone_called(MEAN, columns, row, texts[row])
        if is_named and _has_means(columns[:MOST_COLUMNS], body[body <= row], habit):
            return int(row)
    return None


def _find_total(
    columns: Sequence[Any], body: Integers, texts: Texts, last_has_gaps: bool, habit: Habit
) -> tuple[int | None, bool]:
    """Its row, and whether it is called a total."""
    tail = body[-TAIL:]
    sizes = _sizes(columns[:MOST_COLUMNS], tail, habit)
    for row in body[1:][-FOOTER_ROWS:].tolist():
        upto, named = body[body <= row], _alone_called(TOTAL, columns, row, texts[row])
        if _has_sums(columns, upto, sizes[:, tail <= row], bool(named), habit):
            return row, bool(named)
        # An example may be called "sum" too, but it has no gaps and is no total of the others.
        has_gaps = last_has_gaps and row == body[-1]
        if 0 in named and (has_gaps or any(_adds_up(c.take(upto), 2, habit) for c in columns)):
            return row, True
    return None, False


def _alone_called(
    name: re.Pattern[str], columns: Sequence[Any], row: int, texts: list[str]
) -> list[int]:
    """The columns in which this row, and no other, has such a name."""
    found = (j for j, text in enumerate(texts) if name.fullmatch(text))
    return [j for j in found if pc.sum(pc.equal(columns[j], columns[j][row])).as_py() == 1]


def _has_sums(
    columns: Sequence[Any], rows: Integers, sizes: NDArray[np.float64], is_named: bool, habit: Habit
) -> bool:
    """Whether the last row has too many sums for chance. `sizes` are those of the last few."""
    # Only a column whose number dwarfs those just above it is read in full.
    large = np.flatnonzero(sizes[:, -1] / 2 > sizes[:, :-1].max(axis=1))
    sums = sum(_adds_up(columns[j].take(rows), FEWEST_TERMS, habit) for j in large.tolist())
    half = (sizes[:, -1] > 0).sum() / 2 if len(rows) <= FEW_ROWS else 0
    return sums >= (1 if is_named else max(FEWEST_SUMS, half))


def _has_means(columns: Sequence[Any], rows: Integers, habit: Habit) -> bool:
    """Whether most of the last row's numbers are the means of those above."""
    read = (pd.Series(parse_numbers(column.take(rows), habit).values) for column in columns)
    near = [
        abs(each.iloc[-1] - each[:-1].mean()) < NEAR_MEAN * each[:-1].std()
        for each in read
        if np.isfinite(each.iloc[-1]) and each.nunique() > 1 and not np.isinf(each).any()
    ]
    return 2 * sum(near) > len(near)


def _close_blocks(
    columns: Sequence[Any], rows: Integers, named: NDArray[np.bool_], habit: Habit
) -> bool:
    """Whether in some column most `named` rows are the sum of those since the last."""
    ends = np.flatnonzero(named)
    has_terms = np.diff(ends, prepend=-1) > 4  # fewer row numbers add up: 0 + 1 + 2 is 3
    for column in columns[:MOST_COLUMNS] if has_terms.any() else ():
        values = _numbers(column.take(rows[: ends[-1] + 1]), habit)
        sums = np.add.reduceat(values, np.r_[0, ends[:-1] + 1]) - values[ends]
        if (np.isclose(sums, values[ends], 1e-3, 0) & (sums != 0))[has_terms].mean() > 0.5:
            return True
    return False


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
