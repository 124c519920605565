"""The one reader of users' tables: any format in, a tidy `Table` out."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mtlbook._errors import InputError
from mtlbook._words import fold_name, some, tidy
from mtlbook.datasets._tables._arrow import read_frame, read_parquet
from mtlbook.datasets._tables._cells import MAX_BYTES, Grid, check_size
from mtlbook.datasets._tables._delimited import read_delimited
from mtlbook.datasets._tables._footer import find_footer, find_subtotals
from mtlbook.datasets._tables._numbers import find_habit
from mtlbook.datasets._tables._table import Table
from mtlbook.datasets._tables._workbook import read_workbook

SAMPLE_CELLS = 50_000  # enough to see which decimal mark a table uses
ZIP = b"PK\x03\x04"


def read_table(
    source: Path | str | pd.DataFrame,
    *,
    expect: Sequence[str] = (),
    ragged_rows: bool = False,
    encoding: str | None = None,
) -> Table:
    """Read a CSV file in any common dialect (also gzipped), an .xlsx workbook or a Parquet file.

    A DataFrame is read as its file would be. `expect` names some columns, which help to find the
    header and the sheet.
    """
    path = source_path(source)
    try:
        if isinstance(source, pd.DataFrame):
            return _tidy(path, read_frame(source))
        if path.is_dir():
            raise InputError("it is a folder. Check the path: a table of the examples is needed.")
        return _tidy(path, _read_grid(path, expect, ragged_rows, encoding))
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}. Check the path and the file.") from error


def source_path(source: object) -> Path:
    """A file's path, or what messages call a DataFrame."""
    if not isinstance(source, str | PathLike | pd.DataFrame):
        kind = f"{type(source).__module__}.{type(source).__name__}".removeprefix("builtins.")
        raise InputError(f"Give a file, or a pandas DataFrame with named columns; got a {kind}.")
    return Path("the DataFrame" if isinstance(source, pd.DataFrame) else source)


def _read_grid(path: Path, expect: Sequence[str], ragged_rows: bool, encoding: str | None) -> Grid:
    check_size(n_bytes=path.stat().st_size)
    raw = path.read_bytes()
    if raw.startswith(b"\x1f\x8b"):  # formats go by content, since extensions lie
        with gzip.open(path) as file:
            raw = file.read(MAX_BYTES + 1)
        check_size(n_bytes=len(raw))
    if raw.startswith(ZIP) and b"application/vnd.oasis.opendocument" in raw[:100]:
        raise InputError("it is an OpenDocument file, such as .ods. Save it as .xlsx or CSV.")
    if raw.startswith(ZIP) and b"xl/workbook" not in raw:
        raw = _only_file(raw)
    if raw.startswith(b"PAR1\x15"):
        return read_parquet(raw)
    if raw.startswith(ZIP):
        return read_workbook(raw, expect, ragged_rows)
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("it is an old .xls workbook, or has a password. Save it as .xlsx or CSV.")
    return read_delimited(raw, expect, ragged_rows, encoding)


def _only_file(raw: bytes) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            files = [
                f for f in archive.infolist() if not re.search(r"(^|/)(\.|__MACOSX|$)", f.filename)
            ]
            if len(files) != 1:
                names = some(file.filename for file in files) or "nothing"
                raise InputError(f"it is an archive that holds {names}. Give one table, or .xlsx.")
            check_size(n_bytes=files[0].file_size)
            return archive.read(files[0])
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(f"it is a damaged or locked archive or .xlsx file ({error}).") from error


def _tidy(path: Path, grid: Grid) -> Table:
    """Name the columns, and drop empty ones and the rows that are not examples."""
    cells: dict[str, Any] = {}
    namesakes: dict[str, list[str]] = {}
    aliases: dict[str, list[str]] = {}
    n_filled = np.zeros(len(grid.rows), np.int32)
    is_header, fewest = np.ones(len(grid.rows), bool), len(grid.rows)
    for j, (heading, column) in enumerate(zip(map(tidy, grid.header), grid.columns, strict=True)):
        trimmed = pc.utf8_trim(pc.utf8_trim_whitespace(column), "\ufeff")
        is_filled = np.asarray(pc.not_equal(trimmed, ""), bool)
        if heading or is_filled.any():
            name = heading if heading and heading not in cells else f"{heading} (column {j + 1})"
            cells[name.strip()] = column
            namesakes.setdefault(fold_name(heading), []).append(name.strip())
            aliases.setdefault(fold_name(grid.aliases.get(j, "")), []).append(name.strip())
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
    head = 1 + SAMPLE_CELLS // len(cells)
    sample = [pa.chunked_array([column[:head]]).combine_chunks() for column in cells.values()]
    habit = find_habit(pa.concat_arrays(sample), grid.delimiter)
    footer, is_guess = find_footer(
        [*cells.values()], np.flatnonzero(keep), grid.rows, n_filled, habit
    )
    keep[footer] = False
    if is_header.any():
        grid.notes.append(f"Skipped the header repeated in row {some(grid.rows[is_header])}.")
    if len(footer):
        skipped = "Warning: by its sums alone, skipped" if is_guess else "Skipped"
        grid.notes.append(f"{skipped} the total or remark in row {some(grid.rows[footer])}.")
    if len(subtotals := find_subtotals([*cells.values()], np.flatnonzero(keep), habit)):
        grid.notes.append(
            f"Warning: row {some(grid.rows[subtotals])} seems to be a subtotal, but is read like "
            "any other. Delete such rows, or they distort the model and its scores."
        )
    namesakes = {alias: own for alias, own in aliases.items() if alias} | namesakes
    table = Table(path, grid.rows, np.arange(len(keep)), tuple(grid.notes), cells, namesakes, habit)
    return table.take(keep)
