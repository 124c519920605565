"""What every table format is first read into, and how its header is found."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook._words import count, fold_name, quote, some

MAX_BYTES = 2 * 2**30
MAX_CELLS = 200_000_000
MAX_COLUMNS = 20_000
HEAD = 100  # rows that decide the header
BATCH_CELLS = 200_000

Record = tuple[int, list[str]]  # a row's number in the file, and its cells


@dataclass
class Grid:
    """Text cells under a header."""

    header: list[str]
    columns: list[Any]  # Arrow arrays of strings
    rows: NDArray[np.int64]  # each row's number in the file
    notes: list[str] = field(default_factory=list)
    delimiter: str | None = None
    aliases: dict[int, str] = field(default_factory=dict)  # headings with all their tiers


def check_size(n_bytes: int = 0, n_rows: int = 0, n_columns: int = 0) -> None:
    """Refuse a table past a limit."""
    for size, limit, unit in (
        (n_bytes, MAX_BYTES, "bytes"),
        (n_columns, MAX_COLUMNS, "columns"),
        (n_rows * n_columns, MAX_CELLS, "cells"),
    ):
        if size > limit:
            raise InputError(f"it is past the limit of {limit:,} {unit}. Use a part of it.")


def filled(cells: Iterable[str]) -> int:
    """How many cells are not blank."""
    return sum(bool(cell.strip()) for cell in cells)


def n_named(cells: Iterable[str], expect: Sequence[str]) -> int:
    """How many of the expected columns a row names."""
    return len(set(map(fold_name, expect)).intersection(map(fold_name, cells))) if expect else 0


def _first_rows(records: Iterator[Record]) -> Iterator[Record]:
    """Take the first records that are not empty: 100 narrow ones, or as few as 10 wide ones."""
    room = float(HEAD)
    for record in records:
        if filled(record[1]):
            yield record
            room -= min(max(len(record[1]) / 100, 1), 10)
            if room <= 0:
                return


def take_header(
    records: Iterator[Record], expect: Sequence[str]
) -> tuple[Record, Iterator[Record], list[str]]:
    """Give the header, the records below it, and a note on any title above it."""
    head = list(_first_rows(records))
    if not head:
        raise InputError("it is empty.")
    # A name that several different rows have is a class, and says nothing about the header.
    seen = Counter(name for row in {tuple(c) for _, c in head} for name in set(map(fold_name, row)))
    expect = [name for name in expect if seen[fold_name(name)] == 1]
    named = [n_named(cells, expect) for _, cells in head]
    reach = [max(j for j, cell in enumerate(cells) if cell.strip()) for _, cells in head]
    fill = [filled(cells) for _, cells in head]
    usual_reach, usual_fill = statistics.median_high(reach), statistics.median_high(fill)
    # A title is narrower than the table, or a few cells spread over it.
    wide = [r >= usual_reach and 2 * f >= usual_fill for r, f in zip(reach, fill, strict=True)]
    at = max(range(len(head)), key=lambda i: (named[i], wide[i], -i))
    notes = [f"The header is row {head[at][0]}; the text above it was skipped."] if at else []
    return head[at], chain(head[at + 1 :], records), notes


def gather(
    header: list[str],
    records: Iterator[Record],
    ragged_rows: bool,
    glue: str,
    like_r: bool = False,
    seek_row_names: bool = True,
) -> Grid:
    """Turn records of any length into columns. `glue` joins a ragged row's surplus cells."""
    head = list(_first_rows(records))
    records = chain(head, records)
    # R gives its row names no heading, so that every row has a cell more, and starts another way.
    surplus = any(cells[-1].strip() for _, cells in head)
    same_width = {len(cells) for _, cells in head} == {len(header) + 1}
    names, notes = {cells[0] for _, cells in head}, []
    if seek_row_names and same_width and len(names) == len(head):
        may_be_names = surplus or fold_name(header[0]).split()[-1:] != ["id"]
        if (like_r and may_be_names) or (surplus and len(head) > 2):
            header = ["", *header]
        elif may_be_names and not surplus and not any("." in name for name in names):
            notes.append(
                "Warning: every row has one cell more than the header, and its last, empty cell "
                "is dropped. If the first is a row name, as R writes, give that a heading."
            )
    width = len(header)
    check_size(n_columns=width)
    chunks: list[list[Any]] = [[] for _ in header]
    rows: list[int] = []
    short, long, comments = [], [], []
    while batch := list(islice(records, 1 + BATCH_CELLS // width)):
        for row, cells in batch:
            if len(cells) > width:
                if filled(cells[width:]):
                    long.append((row, cells[width:]))
                    cells[width - 1] = glue.join(cells[width - 1 :]).rstrip(glue)
                del cells[width:]
            elif len(cells) < width:
                if cells and cells[0].startswith(("# ", "```")):
                    comments.append(row)
                    cells.clear()
                elif filled(cells):
                    short.append(row)
                cells.extend([""] * (width - len(cells)))
            rows.append(row)
        check_size(n_rows=len(rows), n_columns=width)
        for chunk, column in zip(chunks, zip(*(c for _, c in batch), strict=True), strict=True):
            chunk.append(pa.array(column, pa.string()))
    long_rows = some(row for row, _ in long)
    if long and not ragged_rows:
        raise InputError(
            f"there are more cells than the header's {width} in row {long_rows}; the first has "
            f"{quote(glue.join(long[0][1]))} left over. Put quotes round cells that hold "
            f"{glue!r}, or give every column a heading. If the surplus belongs to the last "
            "column, set ragged_rows."
        )
    if long:
        notes.append(f"Surplus cells were joined to the last column in row {long_rows}.")
    if short:
        notes.append(f"Row {some(short)}: fewer cells than the header, so the last are blank.")
    if comments:
        notes.append(f"Skipped {count(len(comments), 'comment')}: row {some(comments)}.")
    columns = [pa.chunked_array(chunk, pa.string()) for chunk in chunks]
    return Grid(header, columns, np.array(rows, np.int64), notes)
