"""Tables whose columns have types: Parquet files and DataFrames."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mtlbook._errors import InputError
from mtlbook._words import quote
from mtlbook.datasets._tables._cells import Grid, check_size


def read_parquet(raw: bytes) -> Grid:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(raw))
        check_size(n_rows=file.metadata.num_rows, n_columns=file.metadata.num_columns)
        check_size(n_bytes=_unpacked_size(raw, file.metadata))
        table = _with_counted_index(file.read())
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"it is a damaged Parquet file ({error}). Export it again.") from error
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return _as_text(names, table.columns, len(table))


def _with_counted_index(table: Any) -> Any:
    """Of a named index that counts evenly, pandas stores only the ends and the step."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index.get("name") not in (None, *table.column_names):
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == len(table):  # or another program has since dropped rows
                table = table.add_column(0, str(index["name"]), pa.array(numbers))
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
    try:
        if not pa.types.is_boolean((cells := pa.array(column, from_pandas=True)).type):
            return cells
    except (pa.ArrowException, OverflowError):  # objects of several types, or huge integers
        pass
    return pa.array([*map(str, column)], pa.string(), mask=column.isna().to_numpy())


def _as_text(names: list[str], columns: list[Any], n_rows: int) -> Grid:
    grid = Grid([], [], 1 + np.arange(n_rows))
    for name, column in zip(names, columns, strict=True):
        try:
            if hasattr(column.type, "value_field"):
                text = _lists_as_text(column)
            else:
                is_blank = pc.is_null(column, nan_is_null=True)
                text = pc.if_else(is_blank, "", column.cast(pa.string()))
        except pa.ArrowException:
            grid.notes.append(f"Column {quote(name)} holds {column.type}, and was skipped.")
            continue
        grid.header.append(name)
        grid.columns.append(text.fill_null(""))
    return grid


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
