"""Tables whose columns have types: Parquet files and DataFrames."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mtlbook._errors import InputError
from mtlbook._words import quote
from mtlbook.datasets._tables._cells import Grid, check_size

UNNAMED = "__index_level_"


def read_parquet(raw: bytes) -> Grid:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(raw))
        check_size(n_rows=file.metadata.num_rows, n_columns=file.metadata.num_columns)
        check_size(n_bytes=_unpacked_size(raw, file.metadata))
        table = _with_index_first(file.read())
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"it is a damaged Parquet file ({error}). Export it again.") from error
    names = ["" if name.startswith(UNNAMED) else name for name in table.column_names]
    columns = [  # pandas' periods and intervals
        _typed(c.to_pandas()) if isinstance(c.type, pa.ExtensionType) else c for c in table.columns
    ]
    return _as_text(names, columns, len(table))


def _with_index_first(table: Any) -> Any:
    """Pandas stores a named index last, or only its ends and its step if it counts evenly."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", [])[::-1]:
        if isinstance(index, dict) and index.get("name") not in (None, *table.column_names):
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == len(table):  # or another program has since dropped rows
                table = table.add_column(0, str(index["name"]), pa.array(numbers))
        elif table.column_names.count(index) == 1 and not index.startswith(UNNAMED):
            table = table.drop_columns(index).add_column(0, index, table[index])
    return table


def _unpacked_size(raw: bytes, facts: Any) -> int:
    """About the bytes of the cells as text, with every repeat of a value that is stored once."""
    import pyarrow.parquet

    groups = map(facts.row_group, range(facts.num_row_groups))
    chunks = [group.column(j) for group in groups for j in range(facts.num_columns)]
    size = sum(max(chunk.total_uncompressed_size, 10 * chunk.num_values) for chunk in chunks)
    check_size(n_bytes=size)
    names = {
        c.path_in_schema for c in chunks if c.has_dictionary_page and "BYTE" in c.physical_type
    }
    file = pyarrow.parquet.ParquetFile(pa.BufferReader(raw), read_dictionary=names)
    for part in (part for column in file.read(names).columns for part in column.chunks):
        part = pc.list_flatten(part, recursive=True) if hasattr(part.type, "value_field") else part
        if pa.types.is_dictionary(part.type):
            size += pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0
    return int(size)


def read_frame(frame: pd.DataFrame) -> Grid:
    """The cells that the frame would write to a file. A named index is a column."""
    check_size(n_rows=len(frame), n_columns=frame.shape[1])
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    return _as_text([*map(str, frame)], [_typed(own) for _, own in frame.items()], len(frame))


def _typed(column: "pd.Series[Any]") -> Any:
    """As Arrow has it, unless Arrow would spell it otherwise than pandas does in a file."""
    try:
        cells = pa.array(column, from_pandas=True)
        kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
        # Arrow would move moments that are objects to the first one's time zone.
        is_loose = column.dtype == object and pa.types.is_temporal(kind)
        if not (is_loose or pa.types.is_boolean(kind) or isinstance(kind, pa.ExtensionType)):
            return cells
    except (pa.ArrowException, OverflowError):  # objects of several types, or huge integers
        pass
    if isinstance(column.dtype, pd.CategoricalDtype):  # or a blank would make (0, 2] (0.0, 2.0]
        column = pd.Series([*column.cat.categories, None], dtype=object).iloc[column.cat.codes]
    return pa.array([*map(str, column)], pa.string(), mask=column.isna().to_numpy())


def _as_text(names: list[str], columns: list[Any], n_rows: int) -> Grid:
    grid = Grid([], [], 1 + np.arange(n_rows))
    for name, column in zip(names, columns, strict=True):
        try:
            if hasattr(column.type, "value_field"):
                text = _lists_as_text(column)
            else:
                is_blank = pc.is_null(column, nan_is_null=True)
                text = pc.if_else(is_blank, "", _whole(column, is_blank).cast(pa.string()))
                if pa.types.is_decimal(column.type):
                    text = pc.replace_substring_regex(text, r"^0E.*", "0")
        except pa.ArrowException:
            grid.notes.append(f"Warning: column {quote(name)} holds {column.type}, and is skipped.")
            continue
        grid.header.append(name)
        grid.columns.append(text.fill_null(""))
    return grid


def _whole(column: Any, is_blank: Any) -> Any:
    """One blank makes floats of a column's codes, and long ones would get an exponent."""
    if pa.types.is_float64(column.type):
        with suppress(pa.ArrowInvalid):
            return pc.if_else(is_blank, None, column).cast(pa.int64())
    return column


def _lists_as_text(column: Any) -> Any:
    """As a CSV file has them: words in quotes, and a blank number as nan."""
    lists = pa.chunked_array(column).cast(pa.list_(pa.string())).combine_chunks()
    if pa.types.is_integer(kind := column.type.value_type) or pa.types.is_floating(kind):
        items = lists.values.fill_null("nan")
    else:
        escaped = pc.replace_substring_regex(lists.values, r'["\\]', r"\\\0")
        items = pc.binary_join_element_wise('"', escaped, '"', "").fill_null("")
    lists = pa.ListArray.from_arrays(lists.offsets, items, mask=lists.is_null())
    return pc.binary_join_element_wise("[", pc.binary_join(lists, ","), "]", "")
