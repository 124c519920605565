"""A user's table, as columns of text that can be found by name and read as numbers."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from mtlbook._errors import InputError, commas
from mtlbook._words import fold, fold_name, quote, some
from mtlbook.datasets._tables._numbers import Habit, parse_numbers

FAILED_FORMULA = r"^\s*#\p{Lu}[\p{Lu}/0]*[!?]\s*$"  # such as #DIV/0!, in any language


@dataclass(frozen=True, eq=False)
class Table:
    """A table whose cells are text, as typed.

    Attributes
    ----------
    columns : tuple of str
        Different names. An unnamed third column is "(column 3)".
    rows : ndarray of shape (n,)
        Each row's number in the file, for messages.
    places : ndarray of shape (n,)
        Each row's position below the header, from 0. Empty and skipped rows have one too.
    notes : tuple of str
        What was skipped or assumed.
    """

    path: Path
    rows: NDArray[np.int64]
    places: NDArray[np.int64]
    notes: tuple[str, ...]
    _cells: dict[str, Any] = field(repr=False)  # Arrow arrays
    _namesakes: dict[str, list[str]] = field(repr=False)  # the columns with each folded heading
    _habit: Habit

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self._cells)

    def find(self, name: str) -> str:
        """The column that a user means by `name`, forgiving case and spacing."""
        name = str(name)  # a DataFrame's may be a number
        fits = self._namesakes.get(fold_name(name), [name] if name in self._cells else [])
        if len(fits) == 1:
            return fits[0]
        if name in fits and not any(fit.startswith(f"{name} (column ") for fit in fits):
            return name
        if fits:
            raise InputError(f"{self.path}: {name!r} fits the columns {some(fits)}. Rename one.")
        folded = {fold(column): column for column in self.columns}
        nearest = difflib.get_close_matches(fold(name), folded, n=1, cutoff=0.5)
        hint = commas(name) or (f" Did you mean {quote(folded[nearest[0]])}?" if nearest else "")
        raise InputError(
            f"{self.path} has no column {name!r}.{hint} Its columns are {some(self.columns, 80)}."
        )

    def told_apart(self, known: Collection[str]) -> "Table":
        """The table in which `find` takes repeated headings by place, if each is `known`."""
        settled = {key for key, own in self._namesakes.items() if own[1:] and {*own} <= {*known}}
        others = {key: own for key, own in self._namesakes.items() if key not in settled}
        return replace(self, _namesakes=others)

    def named(self, name: str) -> list[str]:
        """The columns with this name, but for case and spacing. There may be none."""
        return [column for column in self.columns if fold_name(column) == fold_name(name)]

    def text(self, column: str) -> list[str]:
        """A column's cells, without the spaces round them."""
        return list(pc.utf8_trim_whitespace(self._cells[column]).to_pylist())

    def distinct(self, column: str) -> tuple[NDArray[np.int64], list[str]]:
        """Each row's position among a column's different texts, and those texts."""
        texts = pc.unique(self._cells[column])
        return np.array(pc.index_in(self._cells[column], texts), np.int64), texts.to_pylist()

    def numbers(
        self, column: str, *, infinite: bool = False, cure: str = ""
    ) -> NDArray[np.float64]:
        """A column's numbers, with NaN for a blank. Text is an error, as is infinity by default.

        `cure` is one more way out, for the message on text.
        """
        values, text, ambiguous = parse_numbers(self._cells[column], self._habit)
        if len(self) > 2 and self.places[text].tolist() == [0]:
            cure += ". If this row holds units or more headings, keep one row of headings only"
        self.refuse(text, column, f"is not a number. Correct it, or leave the cell blank{cure}")
        self.refuse(
            ambiguous, column, "could mean decimals or thousands. Write it as 1234 or 1.2340"
        )
        if not infinite:
            self.refuse(np.isinf(values), column, "is not finite. Correct it, or leave it blank")
        return values

    def doubt_points(self, column: str) -> None:
        """Refuse 360.000 in a column of whole numbers, unless other cells settle the point."""
        cells = self._cells[column]
        if self._habit == (None, ".") and pc.any(pc.match_substring(cells, ".")).as_py():
            replace(self, _habit=Habit(None, None)).numbers(column)

    def matches(self, column: str, pattern: str) -> NDArray[np.bool_]:
        """Which of a column's cells have this regular expression in them."""
        return np.asarray(pc.match_substring_regex(self._cells[column], pattern), bool)

    def is_blank(self, column: str) -> bool:
        """Whether a column has nothing under its heading."""
        return bool(pc.all(pc.equal(pc.utf8_trim_whitespace(self._cells[column]), "")).as_py())

    def is_numeric(self, column: str) -> bool:
        """Whether numbers are at least half of a column's filled cells, judged on a sample."""
        cells = self._cells[column]
        cells = cells.filter(pc.not_equal(cells, "")) if len(cells) > 1000 else cells
        sample = cells.take(np.arange(0, len(cells), 1 + len(cells) // 1000))
        values, text, ambiguous = parse_numbers(sample, self._habit)
        if text.any():
            text = text & ~np.asarray(pc.match_substring_regex(sample, FAILED_FORMULA), bool)
        return bool((ambiguous | ~np.isnan(values)).sum() >= max(1, text.sum()))

    def is_text(self, column: str) -> NDArray[np.bool_]:
        """Which of a column's cells are neither blank nor a number."""
        return parse_numbers(self._cells[column], self._habit).text

    def take(self, rows: NDArray[Any] | slice) -> "Table":
        """The table of some rows, given as positions, a mask or a slice."""
        rows = np.arange(len(self))[rows]
        if np.array_equal(rows, np.arange(len(self))):
            return self
        cells = {name: cells.take(rows) for name, cells in self._cells.items()}
        return replace(self, rows=self.rows[rows], places=self.places[rows], _cells=cells)

    def refuse(self, faulty: NDArray[np.bool_], column: str, fault: str) -> None:
        """Raise an error that names the faulty cells of a column, if there are any."""
        if faulty.any():
            first, *others = np.flatnonzero(faulty)
            also = f" The same goes for row {some(self.rows[others])}." if others else ""
            raise InputError(
                f"{self.path}, row {self.rows[first]}, column {quote(column)}: "
                f"{quote(self._cells[column][first].as_py())} {fault}.{also}"
            )
