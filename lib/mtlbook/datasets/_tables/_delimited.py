"""Tables in text files, whatever their encoding and delimiter."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.csv

from mtlbook._errors import InputError
from mtlbook._words import quote, some
from mtlbook.datasets._tables._cells import (
    HEAD,
    Grid,
    Record,
    check_size,
    gather,
    n_named,
    take_header,
)

DELIMITERS = [",", ";", "\t", "|"]
SNIFFED = 2**16  # bytes that decide the delimiter
# R quotes headings and row numbers. Others may quote all cells, and end each with the delimiter.
LIKE_R = re.compile(rb'".*"\n"\d+".*(?<!"[,;\t|])$', re.MULTILINE)
# Left to choose among all code pages, the detector misreads short Western files.
ENCODINGS = ["cp1252", "utf_32", "utf_16", "utf_16_le", "utf_16_be"]
SECOND_COLUMN = (
    "Warning: each line is read whole, as {}, yet they end as if a second column followed. "
    "If one does, give it a heading."
)


def read_delimited(
    raw: bytes, expect: Sequence[str], ragged_rows: bool, encoding: str | None
) -> Grid:
    """Read the bytes of a CSV file or one of its kin."""
    text, notes = _to_utf8(raw, encoding)
    if b"\r" in text:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if text.startswith(b"```"):  # in one column, the closing fence would pass for a cell
        text = text.rstrip(b"\n").removesuffix(b"```")
    if hint := re.match(rb'"?sep=([\t;|,])"?[\t;|,]*(?=\n)', text, re.IGNORECASE):  # Excel's
        delimiter, text = hint[1].decode(), text[hint.end() :]
    else:
        import clevercsv  # slow to import

        dialect = clevercsv.Detector().detect(text[:SNIFFED].decode(errors="ignore"), DELIMITERS)
        delimiter = dialect.delimiter if dialect and dialect.delimiter in DELIMITERS else ","
        if len(expect) == 1:
            delimiter = _keeping_whole(text, delimiter, expect)
        if _is_spaced(text, delimiter, expect):
            delimiter, text = " ", re.sub(rb"(?m)^ +| +$", b"", text)
    first = io.BytesIO(text).readline().removeprefix(b"# ").decode()
    if text.startswith(b"# ") and n_named(re.split(f"[:{delimiter}]", first), expect):
        text = text[2:]  # NumPy writes a header as a comment
    multiline: list[int] = []
    (row, header), body, title = take_header(_records(text, delimiter, multiline), expect)
    # Arrow skips the header by lines, and would take the rest of a longer one for a row.
    is_plain = delimiter != " " and row not in multiline
    grid = _read_regular(text, delimiter, row, header) if is_plain else None
    if grid is None:
        like_r = bool(LIKE_R.match(text))
        # Under a lone heading, what stands before a delimiter may be the start of a sentence.
        seek_row_names = like_r or len(header) > 1 or _has_row_names(_first_lines(text, row))
        grid = gather(header, body, ragged_rows, delimiter, like_r, seek_row_names)
    if len(grid.header) == 1 and _ends_in_a_cell(_first_lines(text, row)):
        notes.append(SECOND_COLUMN.format(quote(header[0])))
    if multiline:
        notes.append(f"A quoted cell runs over several lines in row {some(multiline)}.")
    grid.notes[:0], grid.delimiter = notes + title, delimiter
    return grid


def _to_utf8(raw: bytes, encoding: str | None) -> tuple[bytes, list[str]]:
    advice = "Save it as UTF-8, or set encoding, such as --encoding cp1251."
    name = encoding or _detect(raw)
    try:
        text = raw.decode(name)
    except (LookupError, UnicodeError) as error:
        raise InputError(f"it is not {name} text ({error}). {advice}") from None
    guess = f"The file was read as Windows-1252, which may garble names. {advice}"
    notes = [guess] * (name == "cp1252" and not encoding)
    text = text.removeprefix("\ufeff").rstrip("\x00\x1a")  # old end-of-file marks
    if "\x00" in text:
        row = 1 + text.count("\n", 0, text.index("\x00"))
        raise InputError(f"row {row} has a NUL byte. Remove it, or save the table as CSV or .xlsx.")
    return text.encode(), notes


def _detect(raw: bytes) -> str:
    """Valid UTF-8 is taken at its word, for the detector garbles some short files of it."""
    if 0 not in raw[:4] and raw.decode(errors="ignore").encode() == raw:
        return "utf-8"
    match = charset_normalizer.from_bytes(raw, cp_isolation=ENCODINGS).best()
    return match.encoding if match else "utf-8"


def _keeping_whole(text: bytes, sniffed: str, expect: Sequence[str]) -> str:
    """The delimiter, or one that splits nothing if a lone heading stands over texts."""
    lines = _first_lines(text) or [""]
    header, *rows = csv.reader(lines)
    if len(header) != 1 or not n_named(header, expect) or _has_row_names(lines[1:]):
        return sniffed
    if not (clauses := [cell for row in rows for cell in row[1:]]):
        return "," if sniffed in ";|" else sniffed
    # A program that parts cells by semicolons leaves the commas of prose unquoted.
    are_spaced = 2 * sum(cell.startswith(" ") for cell in clauses) > len(clauses)
    return "\t" if are_spaced and len({*map(len, rows)}) > 1 else sniffed


def _first_lines(text: bytes, below: int = 0) -> list[str]:
    lines = text[:SNIFFED].decode(errors="ignore").split("\n")[below:]
    return [*filter(str.strip, lines)][:HEAD]


def _has_row_names(lines: list[str]) -> bool:
    """R's are quoted or numbers. A number before a comma may be the start of 1,5."""
    return all(re.match(r'"[^"]*"[,;|\t]|[\d.]+[;|\t]', line) for line in lines)


def _ends_in_a_cell(lines: list[str]) -> bool:
    """Whether all lines end in a delimiter and a word or two, as prose hardly does."""
    return len(lines) > 2 and all(
        re.search(r'[,;|\t] ?[^\s"]+( [^\s"]+)?$', x[-80:]) for x in lines
    )


def _is_spaced(text: bytes, delimiter: str, expect: Sequence[str]) -> bool:
    """Whether a line names the expected columns between runs of spaces, and has no delimiter."""
    lines = text[:SNIFFED].decode(errors="ignore").replace('"', "").splitlines()[:HEAD]
    named = any(n_named(line.split(), expect) == len(expect) for line in lines if " " in line)
    if any(n_named(line.split(delimiter), expect) == len(expect) for line in lines):
        return False  # that is the header, and any other such line is a sentence
    return named and sum(delimiter in line for line in lines) < len(lines) / 2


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
    while end and text[end - 1] == ord("\n"):  # `rstrip` would copy the file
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
