"""Tables in text files, whatever their encoding and delimiter."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mtlbook._errors import InputError
from mtlbook.datasets._grid import (
    Grid,
    Record,
    check_size,
    first_rows,
    gather,
    n_named,
    take_header,
)
from mtlbook.datasets._words import some

DELIMITERS = "\t;|,"  # a tie goes to the earlier, which is less likely to be inside a cell
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
WINDOWS_1252 = {0xDC00 + b: bytes([b]).decode("cp1252", "replace") for b in range(128, 256)}


def read_delimited(raw: bytes, expect: Sequence[str], ragged_rows: bool) -> Grid:
    """Read the bytes of a CSV file or one of its kin."""
    text, notes = _to_utf8(raw)
    if b"\r" in text:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if hint := re.match(rb'"?sep=([\t;|,])"?[\t;|,]*(?=\n)', text, re.IGNORECASE):  # Excel's
        delimiter, text = hint[1].decode(), text[hint.end() :]
    else:
        delimiter = max(DELIMITERS, key=lambda delimiter: _fit(text, delimiter, expect))
    multiline: list[int] = []
    (row, header), body, title = take_header(_records(text, delimiter, multiline), expect)
    grid = _read_regular(text, delimiter, row, header)
    if grid is None:
        grid = gather(header, body, ragged_rows, delimiter)
    if multiline:
        notes.append(f"A quoted cell runs over several lines in row {some(multiline)}.")
    grid.notes[:0], grid.delimiter = notes + title, delimiter
    return grid


def _to_utf8(raw: bytes) -> tuple[bytes, list[str]]:
    encoding = next((name for mark, name in BYTE_ORDER_MARKS.items() if raw.startswith(mark)), None)
    if encoding is None and raw[:200].count(0) > len(raw[:200]) / 4:
        encoding = "utf-16-le" if raw[1:200:2].count(0) > raw[:200:2].count(0) else "utf-16-be"
    if encoding:
        with suppress(UnicodeDecodeError):
            raw = raw.decode(encoding).encode()
    raw = raw.removeprefix(codecs.BOM_UTF8).rstrip(b"\x00\x1a")  # old end-of-file marks
    if b"\x00" in raw:
        row = 1 + raw.count(b"\n", 0, raw.index(0))
        raise InputError(f"row {row} has a NUL byte. Remove it, or save the table as CSV or .xlsx.")
    try:
        if not raw.isascii():
            raw.decode()
    except UnicodeDecodeError:
        # Byte by byte, because files pasted together can mix the two encodings.
        note = "The file is not UTF-8, and was read as Windows-1252. If names look wrong, "
        text = raw.decode(errors="surrogateescape").translate(WINDOWS_1252)
        if "\ufffd" in text:
            raise InputError("its encoding is not known. Save it as UTF-8.") from None
        return text.encode(), [note + "save it as UTF-8."]
    return raw, []


def _fit(text: bytes, delimiter: str, expect: Sequence[str]) -> tuple[int, int, bool]:
    """How well a delimiter finds the expected columns, and gives rows of one width."""
    head = []
    with suppress(InputError):
        for _, cells in first_rows(_records(text, delimiter, [])):
            head.append(cells)
    width, n_rows = Counter(map(len, head)).most_common(1)[0] if head else (1, 0)
    named = max((n_named(cells, expect) for cells in head if len(cells) > 1), default=0)
    return named, n_rows if width > 1 else 0, width == 1 and delimiter == ","


def _records(text: bytes, delimiter: str, multiline: list[int]) -> Iterator[Record]:
    """Parse lazily, adding to `multiline` each row that takes several lines."""
    taken: list[str] = []

    def lines() -> Iterator[str]:
        # The extra line makes a quote left open on the last line span lines, like any other.
        for line in chain(io.BytesIO(text), [b"\n"]):
            taken.append(line.decode())
            yield taken[-1]

    row = 1
    try:
        for cells in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True):
            if len(taken) > 1:  # a stray quote would swallow rows, so be strict
                list(csv.reader(taken, delimiter=delimiter, skipinitialspace=True, strict=True))
                multiline.append(row)
            yield row, cells
            row += len(taken)
            taken.clear()
    except csv.Error:
        raise InputError(
            f"row {row} opens a quote that is not closed, or has a cell of more than "
            f'{csv.field_size_limit():,} characters. Close the quote, and write one inside as "".'
        ) from None


def _read_regular(text: bytes, delimiter: str, row: int, header: list[str]) -> Grid | None:
    """Let Arrow read a file with one full row a line, many times faster; else give None."""
    end = len(text)
    while end and text[end - 1] == ord("\n"):
        end -= 1
    n_rows = text.count(b"\n", 0, end) + 1 - row
    check_size(n_columns=len(header))
    if b'"' in text and (
        re.search(rb'(?m)^ +"', text[:100_000])
        or f'{delimiter} "'.encode() in text
        or b'  "' in text
        or text.count(b'"') % 2
    ):
        return None  # Arrow would keep a quote that follows a space, and forgive an open one
    names = [str(j) for j in range(len(header))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(text).slice(0, end)),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=row, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    check_size(n_rows=len(table), n_columns=len(header))
    if len(table) != n_rows:
        return None
    return Grid(header, table.columns, row + 1 + np.arange(n_rows))
