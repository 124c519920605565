"""Tables in Excel workbooks."""

import datetime
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Sequence
from typing import Any

from mtlbook._errors import InputError
from mtlbook._words import quote, some
from mtlbook.datasets._tables._cells import (
    HEAD,
    Grid,
    check_size,
    filled,
    gather,
    n_named,
    take_header,
)

MOST_TIERS = 3  # rows of one header
# openpyxl gives None both for a formula whose result is "" and for one with no result.
EMPTY_RESULT = re.compile(rb't="str"[^<]*<f[^<]*(</f>)?<v ?(/>|></v>)')


def read_workbook(raw: bytes, expect: Sequence[str], ragged_rows: bool) -> Grid:
    """Read the visible sheet that names the most expected columns, or else the first."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            choice, rows, merges = _sheet(raw, expect)
    except InputError:
        raise
    except Exception as error:  # openpyxl raises many types for a damaged file
        raise InputError(f"it is not a readable .xlsx file ({error}). Save it as CSV.") from error
    width = max(map(len, rows), default=0)
    check_size(n_rows=len(rows), n_columns=width)
    records = [(i, cells + [""] * (width - len(cells))) for i, cells in enumerate(rows, 1)]
    (start, _), *_ = take_header(iter(records), expect)
    for column, top, _, bottom in merges:
        if top > start and top <= len(rows) and column <= width:
            for _, cells in records[top:bottom]:
                cells[column - 1] = records[top - 1][1][column - 1]
    (start, _), body, notes = take_header(iter(records), expect)
    header, full, end = _headings([cells for _, cells in records], start, merges)
    grid = gather(header, (record for record in body if record[0] > end), ragged_rows, " ")
    grid.notes, grid.aliases = grid.notes + notes + choice, dict(enumerate(full))
    return grid


def _headings(
    rows: list[list[str]], start: int, merges: list[Any]
) -> tuple[list[str], list[str], int]:
    """The headings, their full names, and their last row. Tiers are merged down or across."""
    header, upper, end = [*rows[start - 1]], [""] * len(rows[0]), start
    texts = {
        (left, top, right, bottom): rows[top - 1][left - 1].strip()
        for left, top, right, bottom in merges
        if top <= start <= bottom + 1 and bottom < min(top + MOST_TIERS, len(rows))
        if left <= len(header) and rows[top - 1][left - 1].strip()
    }
    lowest = max([start, *(bottom for *_, bottom in texts)])
    for (left, _, right, bottom), text in texts.items():
        lower = rows[(lowest if bottom == start else start) - 1][left - 1 : right]
        if bottom <= start and bottom < lowest and filled(lower) > 1:
            header[left - 1 : right], upper[left - 1 : right] = lower, [text] * len(lower)
            end = lowest if bottom == start else end
        elif bottom >= start:
            header[left - 1] = text
    full = [
        f"{above} {name}" if above and name else f"{name} {last if end > start else ''}".strip()
        for above, name, last in zip(upper, header, rows[end - 1], strict=True)
    ]
    short_uses, full_uses = Counter(header), Counter(full)
    for j, name in enumerate(full):
        if short_uses[header[j]] > 1 and full_uses[name] == 1:
            header[j] = name
    return header, full, end


def _sheet(raw: bytes, expect: Sequence[str]) -> tuple[list[str], list[list[str]], list[Any]]:
    """Notes on the choice of sheet, its rows, and the bounds of its merged cells."""
    import openpyxl

    raw = _without_empty_cells(raw)
    book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True)
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]

    def promise(sheet: Any) -> tuple[int, bool]:
        sheet.reset_dimensions()  # some programs write wrong ones
        head = [list(map(_shown, row)) for row in sheet.iter_rows(max_row=HEAD)]
        return max((n_named(row, expect) for row in head), default=0), any(map(filled, head))

    promises = {sheet.title: promise(sheet) for sheet in sheets}
    sheet = max(sheets, key=lambda each: promises[each.title])
    notes = [f"Read the sheet {quote(sheet.title)}, of {len(sheets)}."] * (len(sheets) > 1)
    _, *equals = (title for title, own in promises.items() if own == promises[sheet.title])
    if equals and promises[sheet.title][0]:
        notes.append(
            f"Warning: the sheet {some(equals)} has these columns too, and was not read. To use "
            "its rows, save them as a file of their own, or move them to the first sheet."
        )
    with sheet._get_source() as source:  # noqa: SLF001 - a read-only sheet does not list its merges
        xml = source.read()
    merges = re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml)
    rows, formulas = [], []
    for i, row in enumerate(sheet.iter_rows()):
        rows.append(list(map(_shown, row)))
        check_size(n_rows=len(rows), n_columns=len(row))
        formulas += [(i, j) for j, cell in enumerate(row) if cell.data_type == "f"]
    if formulas:  # their results take a second reading
        results = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
        results[sheet.title].reset_dimensions()
        rows = [list(map(_shown, row)) for row in results[sheet.title].iter_rows()]
        # XlsxWriter saves 0 for every result, and asks Excel to work them out on opening.
        saved = {j for i, j in formulas if rows[i][j] not in ("", "0", "00:00:00")}
        has_zeros = b'fullCalcOnLoad="1"' in raw and saved != {j for _, j in formulas}
        are_empty = len(EMPTY_RESULT.findall(xml)) == len(formulas)
        if has_zeros or not (are_empty or any(rows[i][j] for i, j in formulas)):
            raise InputError(
                f"the formulas in row {some(sorted({i + 1 for i, _ in formulas}))} have no saved "
                "results. Open the workbook in a spreadsheet program, and save it."
            )
    for cells in rows:
        while cells and not cells[-1]:
            cells.pop()
    bounds = [openpyxl.utils.range_boundaries(merge.decode()) for merge in merges]
    return notes, rows, bounds


def _without_empty_cells(raw: bytes) -> bytes:
    """openpyxl pads each row out to its last formatted cell, which may be the 16,384th."""
    lean = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(raw)) as archive, zipfile.ZipFile(lean, "w") as copy:
        check_size(n_bytes=sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            content = archive.read(name)
            for tag in (b"c", b"row") if name.startswith("xl/worksheets/") else ():
                content = re.sub(rb'<%s r="[^<>]*?(/>|></%s>)' % (tag, tag), b"", content)
            copy.writestr(name, content)
    return lean.getvalue()


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) is int and set(cell.number_format) == {"0"}:  # an id that is shown as 007
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return re.sub("_x000D_\n?", "\n", str(value))  # Excel's escape for a carriage return
