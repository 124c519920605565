"""The one reader of users' tables, and the one writer."""

import difflib
import gzip
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook._files import atomic
from mtlbook.datasets._binary_tables import read_parquet, read_workbook
from mtlbook.datasets._delimited import read_delimited
from mtlbook.datasets._grid import MAX_BYTES, Grid, check_size
from mtlbook.datasets._numbers import Habit, find_habit, parse_numbers
from mtlbook.datasets._words import fold, fold_name, quote, some, tidy

if TYPE_CHECKING:
    import pandas as pd

SAMPLE_CELLS = 50_000  # enough to see which decimal mark a table uses
FOOTER_ROWS = 5


@dataclass(frozen=True, eq=False)
class Table:
    """A table whose cells are text, as typed.

    Attributes
    ----------
    columns : tuple of str
        Different names. An unnamed third column is "(column 3)".
    rows : ndarray of shape (n,)
        Each row's number in the file, for messages.
    notes : tuple of str
        What was skipped or assumed.
    """

    path: Path
    rows: NDArray[np.int64]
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
        fits = self._namesakes.get(fold_name(name), [name] if name in self._cells else [])
        if len(fits) == 1:
            return fits[0]
        if name in fits and not any(fit.startswith(f"{name} (column ") for fit in fits):
            return name
        if fits:
            raise InputError(f"{self.path}: {name!r} fits the columns {some(fits)}. Rename one.")
        folded = {fold(column): column for column in self.columns}
        nearest = difflib.get_close_matches(fold(name), folded, n=1, cutoff=0.5)
        hint = f" Did you mean {quote(folded[nearest[0]])}?" if nearest else ""
        raise InputError(
            f"{self.path} has no column {name!r}.{hint} Its columns are {some(self.columns, 80)}."
        )

    def text(self, column: str) -> list[str]:
        """A column's cells, without the spaces round them."""
        return list(pc.utf8_trim_whitespace(self._cells[column]).to_pylist())

    def distinct(self, column: str) -> tuple[NDArray[np.int64], list[str]]:
        """Each row's position among a column's different texts, and those texts."""
        texts = pc.unique(self._cells[column])
        return np.array(pc.index_in(self._cells[column], texts), np.int64), texts.to_pylist()

    def numbers(self, column: str, *, infinite: bool = False) -> NDArray[np.float64]:
        """A column's numbers, with NaN for a blank. Text is an error, as is infinity by default."""
        values, text, ambiguous = parse_numbers(self._cells[column], self._habit)
        self.refuse(text, column, "is not a number. Correct it, or leave the cell blank")
        self.refuse(
            ambiguous, column, "could mean decimals or thousands. Write it as 1234 or 1.2340"
        )
        if not infinite:
            self.refuse(np.isinf(values), column, "is not finite. Correct it, or leave it blank")
        return values

    def is_blank(self, column: str) -> bool:
        """Whether a column has nothing under its heading."""
        return bool(pc.all(pc.equal(pc.utf8_trim_whitespace(self._cells[column]), "")).as_py())

    def is_numeric(self, column: str) -> bool:
        """Whether numbers are at least half of a column's filled cells, judged on a sample."""
        cells = self._cells[column]
        cells = cells.filter(pc.not_equal(cells, "")) if len(cells) > 1000 else cells
        sample = cells.take(np.arange(0, len(cells), 1 + len(cells) // 1000))
        values, text, ambiguous = parse_numbers(sample, self._habit)
        return bool((ambiguous | ~np.isnan(values)).sum() >= max(1, text.sum()))

    def take(self, rows: NDArray[Any]) -> "Table":
        """The table of some rows, given as positions or as a mask."""
        rows = np.arange(len(self))[rows]
        if np.array_equal(rows, np.arange(len(self))):
            return self
        cells = {name: cells.take(rows) for name, cells in self._cells.items()}
        return replace(self, rows=self.rows[rows], _cells=cells)

    def refuse(self, faulty: NDArray[np.bool_], column: str, fault: str) -> None:
        """Raise an error that names the faulty cells of a column, if there are any."""
        if faulty.any():
            first, *others = np.flatnonzero(faulty)
            also = f" The same goes for row {some(self.rows[others])}." if others else ""
            raise InputError(
                f"{self.path}, row {self.rows[first]}, column {quote(column)}: "
                f"{quote(self._cells[column][first].as_py())} {fault}.{also}"
            )


def read_table(path: Path | str, *, expect: Sequence[str] = (), ragged_rows: bool = False) -> Table:
    """Read a CSV file in any common dialect (also gzipped), an .xlsx workbook or a Parquet file.

    Parameters
    ----------
    path : path
    expect : sequence of str
        Names of some columns, which help to find the header, the delimiter and the sheet.
    ragged_rows : bool
        Join a row's surplus cells to its last column, where the default is an error.

    Returns
    -------
    table
        `table.columns` names the columns, and `table.find(name)` the one that a user means.
        `table.text(column)` is a list of cells as typed, and `table.numbers(column)` an array with
        NaN for blanks. `table.notes` says what was skipped or assumed.
    """
    path = Path(path)
    try:
        return _tidy(path, _read_grid(path, expect, ragged_rows))
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}. Check the path and the file.") from error


def _read_grid(path: Path, expect: Sequence[str], ragged_rows: bool) -> Grid:
    check_size(n_bytes=path.stat().st_size)
    raw = path.read_bytes()
    if raw.startswith(b"\x1f\x8b"):  # formats go by content, since extensions lie
        with gzip.open(path) as file:
            raw = file.read(MAX_BYTES + 1)
        check_size(n_bytes=len(raw))
    if raw.startswith(b"PAR1\x15"):
        return read_parquet(raw)
    if raw.startswith(b"PK\x03\x04"):
        return read_workbook(raw, expect, ragged_rows)
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("it is an old .xls workbook, or has a password. Save it as .xlsx or CSV.")
    return read_delimited(raw, expect, ragged_rows)


def _tidy(path: Path, grid: Grid) -> Table:
    """Name the columns, and drop empty ones and the rows that are not examples."""
    cells: dict[str, Any] = {}
    namesakes: dict[str, list[str]] = {}
    n_filled = np.zeros(len(grid.rows), np.int32)
    is_header, fewest = np.ones(len(grid.rows), bool), len(grid.rows)
    for j, (heading, column) in enumerate(zip(map(tidy, grid.header), grid.columns, strict=True)):
        trimmed = pc.utf8_trim(pc.utf8_trim_whitespace(column), "\ufeff")
        is_filled = np.asarray(pc.not_equal(trimmed, ""), bool)
        if heading or is_filled.any():
            name = heading if heading and heading not in cells else f"{heading} (column {j + 1})"
            cells[name.strip()] = column
            namesakes.setdefault(fold_name(heading), []).append(name.strip())
            n_filled += is_filled
            if is_header.any():
                is_heading = np.asarray(pc.equal(trimmed, heading), bool)
                is_header &= is_heading
                fewest = min(fewest, is_heading.sum())
    if not fewest == is_header.sum() <= 1 + len(grid.rows) / 5:
        is_header[:] = False  # these are classes that happen to be named like their columns
    keep = (n_filled > 0) & ~is_header
    if not keep.any():
        raise InputError("it has no rows below its header.")
    footer = _footer(cells, np.flatnonzero(keep), grid.rows, n_filled)
    keep[footer] = False
    if is_header.any():
        grid.notes.append(f"Skipped the header repeated in row {some(grid.rows[is_header])}.")
    if len(footer):
        grid.notes.append(f"Skipped the total or remark in row {some(grid.rows[footer])}.")
    head = 1 + SAMPLE_CELLS // len(cells)
    sample = [pa.chunked_array([column[:head]]).combine_chunks() for column in cells.values()]
    habit = find_habit(pa.concat_arrays(sample), grid.delimiter)
    table = Table(path, grid.rows, tuple(grid.notes), cells, namesakes, habit)
    return table.take(keep)


def _footer(
    cells: dict[str, Any],
    kept: NDArray[np.int64],
    rows: NDArray[np.int64],
    n_filled: NDArray[np.int32],
) -> NDArray[np.int64]:
    """The last rows, if they are a total, or lone phrases set off by an empty row."""
    end = len(kept)
    if np.median(n_filled[kept]) > 1:
        for start in range(len(kept) - 1, max(0, len(kept) - 1 - FOOTER_ROWS), -1):
            row = kept[start]
            if n_filled[row] > 1 or not any(" " in c[row].as_py().strip() for c in cells.values()):
                break
            if rows[row] - rows[kept[start - 1]] > 1:
                end = start
    first = next(iter(cells.values()))
    last = first[kept[end - 1]].as_py()
    is_total = re.fullmatch(r"((grand )?totals?|sum):?", fold(last))
    if end > 1 and is_total and pc.sum(pc.equal(first, last)).as_py() == 1:
        end -= 1
    return kept[end:]


def write_table(frame: "pd.DataFrame", path: Path | str) -> None:
    """Write a frame as UTF-8 CSV without its index, whole or not at all.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import pandas as pd
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "labels.csv")
    ...     write_table(pd.DataFrame({"id": ["007", "8"], "size": ["=1+1", "-1"]}), path)
    ...     path.read_text().splitlines()
    ['id,size', "007,'=1+1", '8,-1']
    """
    path = Path(path)
    if path.suffix.lower() in (".xls", ".xlsx", ".parquet"):
        raise InputError(f"{path} would hold CSV text, which its name denies. End it in .csv.")
    safe = frame.rename(columns=_inert)
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biuf":
            safe.isetitem(j, frame.iloc[:, j].astype(object).map(_inert).to_numpy())
    with atomic(path) as scratch:
        safe.to_csv(scratch, index=False, lineterminator="\n", errors="backslashreplace")


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\r\n", "\n").replace("\r", "\n")  # a bare CR would go unquoted
    is_formula = re.match(r"\s*[=+\-@＝＋－＠]", cell)
    is_number = is_formula and re.fullmatch(r"[+-]\d+\.?\d*([eE][+-]?\d+)?", cell)
    return f"'{cell}" if is_formula and not is_number else cell
