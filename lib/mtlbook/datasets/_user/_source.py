"""Where a user's table is, and which of its columns plays which part."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from pydantic import BaseModel, ConfigDict, InstanceOf, PositiveInt, field_serializer

from mtlbook._errors import InputError
from mtlbook._words import some
from mtlbook.datasets._data import Kind
from mtlbook.datasets._tables._reading import read_table
from mtlbook.datasets._tables._table import Table
from mtlbook.datasets._user._partition import (
    find_groups,
    find_split,
    unclear_splits,
    unobeyed_splits,
)


class TableSource(BaseModel):
    """Where a user's examples are, and how to read them.

    Attributes
    ----------
    table : path or pandas.DataFrame
        One row per example: CSV, .xlsx or Parquet.
    images : path, optional
        The folder of the images that the table names. Without it, the inputs are features.
    image_column, id_column, split_column, group_column : str, optional
        By default each is recognised by its name or its cells, and the notes say so.
    features : list of str, optional
        By default, every column that is no task, id, name, split, group or copy of a task.
    exclude : list of str
        Columns to ignore.
    categories, text : list of str
        Columns to read as categories, or as free text, whatever they look like.
    missing : list of str
        Labels that mean "unknown", besides a blank.
    min_class_count : int
        Rows of classes with fewer rows than this are dropped.
    skip_bad_images : bool
        Drop the rows whose image cannot be used, where the default is an error.
    ragged_rows : bool
        Join a row's surplus cells to its last column, where the default is an error.
    encoding : str, optional
        Of a text file that is neither Unicode nor Windows-1252, such as "cp1251".

    Examples
    --------
    Nothing is read until `read_labelled` or `describe` is called.

    >>> TableSource(table="labels.csv", images="photos", missing=["NA", -1]).missing
    ('NA', '-1')
    """

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    table: Path | InstanceOf[pd.DataFrame]
    images: Path | None = None
    image_column: str | None = None
    id_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    features: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    min_class_count: PositiveInt = 1
    skip_bad_images: bool = False
    ragged_rows: bool = False
    encoding: str | None = None

    @field_serializer("table")
    def _name_the_table(self, table: Path | pd.DataFrame) -> str:
        return str(table) if isinstance(table, Path) else "a DataFrame that was given in Python"


class Roles(NamedTuple):
    """Columns as the table spells them. `taken` has all that cannot become features unasked."""

    labels: tuple[str, ...]
    image: str | None
    id: str | None
    split: str | None
    group: str | None
    features: list[str] | None
    taken: set[str]
    kinds: dict[str, Kind]


def open_table(source: TableSource, labels: Sequence[str]) -> tuple[Table, Roles]:
    """Read the table, and find the columns that were named or that name themselves."""
    table = read_table(
        source.table, expect=labels, ragged_rows=source.ragged_rows, encoding=source.encoding
    )
    labels = tuple(map(table.find, labels))
    given = (source.image_column, source.id_column, source.split_column, source.group_column)
    image, id_, split, group = (column and table.find(column) for column in given)
    listed = None if source.features is None else list(map(table.find, source.features))
    uses = Counter([*labels, *filter(None, [id_, split]), *(listed or [])])
    if twice := [column for column, n in uses.items() if n > 1]:
        is_label = labels.count(twice[0]) > 1
        cure = "Use it once in a pair, and spell it alike in all" if is_label else "Use it once"
        raise InputError(f"{table.path}: the column {some(twice)} is given twice. {cure}.")
    excluded = set(map(table.find, source.exclude))
    if both := sorted(excluded.intersection(listed or [])):
        raise InputError(f"{table.path}: {some(both)} is under both features and exclude. Choose.")
    if source.images is None and image:
        raise InputError("image_column is set but images is not. Give the folder of the images.")
    if source.images is not None and (listed or source.categories or source.text):
        raise InputError("Both images and features are set. A study takes one or the other.")
    taken = {*uses, *excluded, *filter(None, [group])}
    if unclear := {} if split else unclear_splits(table, taken):
        table, taken = replace(table, notes=(*table.notes, *unclear.values())), {*taken, *unclear}
    predicted = labels[-1]  # `relate` gives its task column first
    split = split or find_split(table, taken, predicted, source.missing)
    group = group or find_groups(table, taken)
    taken.update(filter(None, [split, group]))
    if not split:
        table = replace(table, notes=(*table.notes, *unobeyed_splits(table, taken)))
    kinds: dict[str, Kind] = dict.fromkeys(map(table.find, source.categories), "category")
    kinds |= dict.fromkeys(map(table.find, source.text), "text")
    if listed is not None and (idle := [c for c in kinds if c not in {*listed, *taken}]):
        note = f"Warning: a column must be under features too, or it is not used: {some(idle)}."
        table = replace(table, notes=(*table.notes, note))
    return table, Roles(labels, image, id_, split, group, listed, taken, kinds)
