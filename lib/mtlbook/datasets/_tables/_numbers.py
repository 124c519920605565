"""Numbers as people write them, from Arrow arrays of text."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mtlbook._words import MISSING_WORDS

# G stands between groups of digits, and D before the decimals.
_NUMBER = r"^[+-]?((([1-9]\d{0,2}(G\d{2,3})*G\d{3}|\d+)(D\d*)?|D\d+)(e[+-]?\d+)?|inf(inity)?)$"
POINT_STYLE = _NUMBER.replace("G", ",").replace("D", r"\.")
COMMA_STYLE = _NUMBER.replace("G", r"\.").replace("D", ",")
MOST_CHOICES = 20
CURRENCY_SIGN = r"[^\P{Sc}¢￠]"  # 50¢ beside $2 is no 50
GAP, INVISIBLE = r"[\s\p{Zs}]*", r"[\x{200b}\x{200e}\x{feff}]"
ORNAMENTS = (
    (rf"{GAP}({CURRENCY_SIGN}|{INVISIBLE}){GAP}", ""),
    (rf"{GAP}%$", ""),
    (r"[\p{Zs}'’](\d{3})\b", r"\1"),
)
SPELLINGS = (
    (r"^true$", "1"),
    (r"^false$", "0"),
    (r"^'", ""),  # a spreadsheet's mark for text
    (r'^="(.*)"$', r"\1"),
    (rf"^({CURRENCY_SIGN}{GAP}[-–—]|[-–—]{GAP}{CURRENCY_SIGN})$", "0"),  # an accountant's zero
    *ORNAMENTS,
    (r"[−–](\d)", r"-\1"),
    (r"^\(([\d.,]+)%?\)$", r"-\1"),  # an accountant's minus
    (r"^([\d.,]+)-$", r"-\1"),
)


class Parsed(NamedTuple):
    """A column's values, with NaN wherever a cell is blank, text or ambiguous."""

    values: NDArray[np.float64]
    text: NDArray[np.bool_]
    ambiguous: NDArray[np.bool_]


class Habit(NamedTuple):
    """A table's decimal mark as it bears on 1,234 and on 1.234; None where that is in doubt."""

    with_comma: str | None
    with_point: str | None


def find_habit(sample: Any, delimiter: str | None) -> Habit:
    """Judge by those cells of a table that have only one reading, and by its delimiter."""
    sample = pc.utf8_lower(pc.utf8_trim_whitespace(sample))
    point, comma = _fits(sample, POINT_STYLE), _fits(sample, COMMA_STYLE)
    if (point == comma).all():  # then prices and percentages are the only sign
        sample = _respelt(sample, ORNAMENTS)
        point, comma = _fits(sample, POINT_STYLE), _fits(sample, COMMA_STYLE)
        if delimiter == ";" and _evident(point, comma) == ".":  # two weak signs that disagree
            return Habit(None, ".")
    mark = _evident(point, comma)
    if mark == "," and delimiter != ";" and _may_be_choices(sample.filter(comma & ~point)):
        return Habit(None, None)
    if mark == ",":
        # Where programs write points, a "1,2" in some other column proves little.
        return Habit(",", None if delimiter in (",", None) else ",")
    if mark is None and delimiter == ";":  # a sign of decimal commas, and so of 1.234 for 1234
        return Habit(",", None)
    return Habit(mark, ".")


def parse_numbers(cells: Any, habit: Habit) -> Parsed:
    """Parse one column. Its own cells settle the decimal mark, and failing them the habit."""
    cells = pc.utf8_trim_whitespace(cells)
    nowhere = np.zeros(len(cells), bool)
    if habit.with_point == ".":
        with suppress(pa.ArrowInvalid):
            return Parsed(_cast(cells, np.asarray(pc.not_equal(cells, ""))), nowhere, nowhere)
    cells = pc.utf8_lower(cells)
    blank = np.asarray(pc.is_in(cells, pa.array(["", *MISSING_WORDS])))
    percent = np.asarray(pc.match_substring(cells, "%"))
    point, comma = _fits(cells, POINT_STYLE), _fits(cells, COMMA_STYLE)
    if not (blank | point | comma).all():
        cells = _respelt(cells, SPELLINGS)
        point, comma = _fits(cells, POINT_STYLE), _fits(cells, COMMA_STYLE)
    if mark := _evident(point, comma):
        habit = Habit(mark, mark)
    ambiguous, as_comma = nowhere, comma & ~point
    for sign, decimal in zip(",.", habit, strict=True):
        doubtful = point & comma & np.asarray(pc.match_substring(cells, sign))
        ambiguous = ambiguous | (doubtful & (decimal is None))
        as_comma |= doubtful & (decimal == ",")
    plain = pc.if_else(
        as_comma,
        pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", "."),
        pc.replace_substring(cells, ",", ""),
    )
    values = _cast(plain, (point | comma) & ~ambiguous)
    return Parsed(values / np.where(percent, 100, 1), ~(blank | point | comma), ambiguous)


def _respelt(cells: Any, spellings: Iterable[tuple[str, str]]) -> Any:
    for pattern, replacement in spellings:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _may_be_choices(cells: Any) -> bool:
    """Whether these could all be two answers to one question, in order, such as 1,3."""
    pairs = (re.fullmatch(r"([1-9]\d?),([1-9]\d?)", cell) for cell in cells.to_pylist())
    return all(pair and int(pair[1]) < int(pair[2]) <= MOST_CHOICES for pair in pairs)


def _evident(point: NDArray[np.bool_], comma: NDArray[np.bool_]) -> str | None:
    only_point, only_comma = (point & ~comma).any(), (comma & ~point).any()
    return None if only_point == only_comma else "." if only_point else ","


def _fits(cells: Any, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(cells, pattern), bool)


def _cast(cells: Any, where: NDArray[np.bool_]) -> NDArray[np.float64]:
    if not where.all():
        cells = pc.if_else(where, cells, "nan")
    return np.array(cells.cast(pa.float64()))
