"""New examples for a trained study to label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook._words import count, fold_name, quote, some
from mtlbook.datasets._data import MISSING, Column, ImageFiles, Kind
from mtlbook.datasets._images._lookup import (
    MEND,
    SKIPPED,
    ImageFolder,
    bad_lines,
    has_image_suffix,
    report_bad,
)
from mtlbook.datasets._tables._reading import read_table
from mtlbook.datasets._tables._table import Table
from mtlbook.datasets._user._classes import class_key, find_classes, refuse_signs
from mtlbook.datasets._user._column_kinds import read_column
from mtlbook.datasets._user._familiar import Familiar, unfamiliar_features, unfamiliar_images
from mtlbook.datasets._user._features import read_numbers
from mtlbook.datasets._user._ids import find_ids, find_image_column, is_id
from mtlbook.datasets._user._partition import if_enough, names_groups, read_groups


class NewExamples(NamedTuple):
    """`ids` are an id column as typed; failing that the images' names, or the numbers from 1."""

    ids: list[str]
    inputs: NDArray[np.float32] | ImageFiles
    notes: tuple[str, ...]
    columns: tuple[Column, ...] = ()
    table: Table | None = None  # the rows of `ids`, if they came from one
    unfamiliar: tuple[str, ...] = ()  # the features that look unlike those of training


def read_inputs(
    source: Path | str | pd.DataFrame,
    *,
    feature_names: Sequence[str] = (),
    columns: Sequence[tuple[str, Kind, bool | None]] = (),
    familiar: Mapping[str, Familiar] | None = None,
    label: str = "",
    images: Path | str | None = None,
    id_column: str | None = None,
    image_column: str | None = None,
    skip_bad_images: bool = False,
    ragged_rows: bool = False,
    encoding: str | None = None,
) -> NewExamples:
    """Read a table of features, a table that names images, a folder of images, or one image.

    `feature_names` are the numbers to read, and `columns` has the name, kind and `day_first` of
    each other feature. With neither, the inputs are images. `familiar` is what training showed of
    them. `label` is never taken for the ids. The rest is as in `TableSource`.
    """
    wanted = [*feature_names, *(name for name, *_ in columns)]
    path = Path() if isinstance(source, pd.DataFrame) else Path(source)
    if not isinstance(source, pd.DataFrame) and (path.is_dir() or has_image_suffix(path.name)):
        if wanted:
            raise InputError(f"{path} is no table. Give one with the columns {some(wanted)}.")
        folder = ImageFolder(path) if path.is_dir() else ImageFolder(path.parent, [path.name])
        names = folder.names
        if not names:
            raise InputError(f"There are no images in {path}.")
        passed = f"{count(len(folder.others), 'file')} with no image's extension"
        notes = [f"Passed over {passed}: {some(folder.others)}."] * bool(folder.others)
        return _usable(folder, names, names, None, skip_bad_images, familiar, notes)

    expect = [*wanted, *filter(None, [id_column, image_column])]
    table = read_table(source, expect=expect, ragged_rows=ragged_rows, encoding=encoding)
    id_column = id_column and table.find(id_column)
    if wanted:
        others = tuple(read_column(table, table.find(c), kind, first) for c, kind, first in columns)
        new = _from_features(table, list(map(table.find, feature_names)), others, id_column, label)
        # The table's own spelling of a heading may differ from the study's.
        named = [replace(c, name=name) for c, (name, *_) in zip(others, columns, strict=True)]
        odd, notes = unfamiliar_features(
            np.asarray(new.inputs), feature_names, named, familiar or {}, table.rows
        )
        return new._replace(notes=(*new.notes, *notes), unfamiliar=tuple(odd))

    folder = ImageFolder(path.parent if images is None else Path(images))
    column = table.find(image_column) if image_column else find_image_column(folder, table, ())
    if has_image_suffix(column):
        raise InputError(f"{path} starts with the image {quote(column)}. Add a header row.")
    id_column = id_column or find_ids(table, [c for c in table.columns if not is_id(c)]) or column
    ids, names = table.text(id_column), table.text(column)
    return _usable(folder, ids, names, table, skip_bad_images, familiar, [*table.notes])


def _from_features(
    table: Table, numbers: list[str], others: tuple[Column, ...], id_column: str | None, label: str
) -> NewExamples:
    features, notes = read_numbers(table, numbers)
    columns, empty = [*numbers, *(other.name for other in others)], np.isnan(features).all(axis=1)
    for other in others:
        empty &= (blank := np.array(table.text(other.name), object) == "")
        if blank.any() and other.kind != "tags":  # where a blank is a list of none
            notes.append(f"Column {quote(other.name)} is blank in {count(blank.sum(), 'row')}.")
    if empty.all():
        raise InputError(f"{table.path} has no value in {some(columns)}. Fill in the features.")
    if empty.any():
        notes.append(
            f"No feature has a value in row {some(table.rows[empty])}, so the labels there are "
            "guesses. Delete any row that is no example, such as one of units."
        )
    labels = (column for column in table.columns if fold_name(column) == fold_name(label))
    if id_column := id_column or find_ids(table, {*columns, *labels}):
        ids = table.text(id_column)
        notes.append(f"The ids are the column {quote(id_column)}.")
    else:
        ids = [str(i + 1) for i in range(len(table))]
        notes.append("The ids are the rows' order, from 1.")
        if after_gap := (1 + np.flatnonzero(np.diff(table.rows) > 1)).tolist():
            notes.append(
                "Empty and skipped rows, and a cell's further lines, get no number, so number "
                f"{ids[after_gap[0]]} is row {table.rows[after_gap[0]]} of the file. An id column "
                "keeps the two aligned."
            )
    return NewExamples(ids, features, (*table.notes, *notes), others, table)


def _usable(
    folder: ImageFolder,
    ids: list[str],
    names: list[str],
    table: Table | None,
    skip: bool,
    familiar: Mapping[str, Familiar] | None,
    notes: list[str],
) -> NewExamples:
    checked, found = folder.check(names)
    good = [i for i, image in enumerate(checked) if not image.fault]
    if faults := bad_lines(checked, None if table is None else table.rows.tolist()):
        if not (skip and good):
            raise InputError(report_bad(faults, folder.folder, MEND))
        notes.append(report_bad(faults, folder.folder, SKIPPED))
    files = ImageFiles(tuple(checked[i].path for i in good))
    kept = table and table.take(np.array(good))
    odd, unlike = unfamiliar_images(files, familiar) if familiar else ([], [])
    return NewExamples([ids[i] for i in good], files, (*notes, *found, *unlike), (), kept, (*odd,))


def find_labels(
    new: NewExamples, classes: Mapping[str, Sequence[str]], missing: Sequence[str]
) -> tuple[NDArray[np.int64], list[str]]:
    """Whatever labels (n, T) the new examples' table has, with -1 for the rest, and notes."""
    labels, notes = np.full((len(new.ids), len(classes)), MISSING), []
    table, unknown = new.table, {*map(class_key, missing)}
    for t, (task, names) in enumerate(classes.items()):
        if not table or fold_name(task) not in map(fold_name, table.columns):
            continue
        codes, texts = table.distinct(column := table.find(task))
        texts = ["" if class_key(text) in unknown else text for text in texts]
        refuse_signs(str(table.path), texts, names)
        found = find_classes(texts, names)
        strange = found == len(names)
        labels[:, t] = np.where(strange, MISSING, found)[codes]
        if strange[codes].sum() > (labels[:, t] != MISSING).sum():
            table.refuse(strange[codes], column, f"is none of {some(names, 20)}. Correct it")
        if strange.any():
            notes.append(
                f"Task {quote(task)}: the study has no class {some(np.array(texts)[strange])}, "
                f"so {count(strange[codes].sum(), 'row')} cannot be right, and went unscored."
            )
    return labels, notes


def find_targets(
    new: NewExamples, column: str, classes: Sequence[str], missing: Sequence[str]
) -> tuple[NDArray[np.float64], list[str]]:
    """Each row's number or class position, NaN if it has none, and notes. It never refuses."""
    targets, unknown = np.full(len(new.ids), np.nan), {"", *map(class_key, missing)}
    if not (table := new.table) or fold_name(column) not in map(fold_name, table.columns):
        return targets, []
    try:
        codes, texts = table.distinct(column := table.find(column))
        known = np.array([class_key(text) not in unknown for text in texts])[codes]
        if classes:
            found = find_classes(texts, classes)[codes]
            usable = known & ~np.isin(found, [MISSING, len(classes)])
            targets[usable] = found[usable]
        else:
            usable = known & ~table.is_text(column)
            targets[usable] = table.take(usable).numbers(column)
    except InputError as error:
        return targets, [f"The labels went unscored. {error}"]
    if not (strange := known & ~usable).any():
        return targets, []
    return targets, [
        f"Warning: {count(strange.sum(), 'row')} went unscored, which can skew the scores, since "
        f"{some(texts[k] for k in np.unique(codes[strange]))} is no label that the model gives."
    ]


def find_row_groups(
    new: NewExamples, named: str | None, taken: Sequence[str]
) -> tuple[NDArray[np.int64] | None, list[str]]:
    """The new rows' groups, if their table has the study's group column, and notes."""
    if not (table := new.table):
        return None, []
    others = set(map(fold_name, taken))
    columns = [
        column for column in table.columns if named and fold_name(column) == fold_name(named)
    ]
    columns += [c for c in table.columns if names_groups(c) and fold_name(c) not in others]
    if not columns or (groups := read_groups(table, columns[0])).max() + 1 == len(table):
        return None, []
    found, note = if_enough(columns[0], groups)
    return found, [note]


def find_tasks(
    new: NewExamples, column: str, tasks: Sequence[str]
) -> tuple[NDArray[np.int64], list[str]]:
    """Each row's place among the tasks, with m for a blank or a new one, and its task as typed."""
    assert new.table is not None
    codes, texts = new.table.distinct(column := new.table.find(column))
    found = find_classes(texts, tasks)
    return np.where(found == MISSING, len(tasks), found)[codes], new.table.text(column)
