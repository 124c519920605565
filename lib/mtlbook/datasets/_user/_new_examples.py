"""New examples for a trained study to label."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook._words import count, quote, some
from mtlbook.datasets._data import Column, ImageFiles, Kind
from mtlbook.datasets._images._lookup import (
    MEND,
    SKIPPED,
    ImageFolder,
    bad_lines,
    has_image_suffix,
    report_bad,
)
from mtlbook.datasets._tables._reading import read_table, source_path
from mtlbook.datasets._tables._table import Table
from mtlbook.datasets._user import _misreadings
from mtlbook.datasets._user._column_kinds import read_column
from mtlbook.datasets._user._familiar import Familiar, unfamiliar_features, unfamiliar_images
from mtlbook.datasets._user._features import read_numbers
from mtlbook.datasets._user._ids import find_ids, find_image_column, is_id
from mtlbook.datasets._user._spellings import spelt_as_trained


class NewExamples(NamedTuple):
    """`ids` are an id column as typed; failing that the images' names, or the numbers from 1."""

    ids: list[str]
    inputs: NDArray[np.float32] | ImageFiles
    notes: tuple[str, ...]
    columns: tuple[Column, ...] = ()
    table: Table | None = None  # the rows of `ids`, if they came from one
    unfamiliar: tuple[str, ...] = ()  # the features that look unlike those of training

    @property
    def places(self) -> NDArray[np.int64] | None:
        return None if self.table is None else self.table.places


def read_inputs(
    source: Path | str | pd.DataFrame,
    *,
    feature_names: Sequence[str] = (),
    columns: Sequence[tuple[str, Kind, bool | None]] = (),
    familiar: Mapping[str, Familiar] | None = None,
    vocabularies: Sequence[Sequence[str]] = (),
    labels: Sequence[str] = (),
    trained_on: str = "",
    trained_ids: str = "",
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
    them, and `vocabularies` the values of each category, text and list of tags in turn. `labels`
    are never taken for the ids. `trained_on` is the `image_column`, and `trained_ids` the
    `id_column`, if the table has it and none is given. The rest is as in `TableSource`.
    """
    wanted = [*feature_names, *(name for name, *_ in columns)]
    path = source_path(source)
    if not isinstance(source, pd.DataFrame) and (path.is_dir() or has_image_suffix(path.name)):
        if wanted:
            raise InputError(f"{path} is no table. Give one with the columns {some(wanted)}.")
        folder = ImageFolder(path) if path.is_dir() else ImageFolder(path.parent, [path.name])
        names = folder.names
        if not names:
            raise InputError(f"There are no images in {path}.")
        passed = f"{count(len(folder.others), 'file')} with no image's extension"
        notes = [f"Passed over {passed}: {some(folder.others)}."] * bool(folder.others)
        if images or id_column or image_column:
            notes.append(f"{path} is no table, so --images and the columns' names are not used.")
        return _usable(folder, names, names, None, skip_bad_images, familiar, notes)

    expect = [*wanted, *filter(None, [id_column, image_column])]
    table = read_table(source, expect=expect, ragged_rows=ragged_rows, encoding=encoding)
    if trained_ids and not id_column and not all(map(table.is_blank, table.named(trained_ids))):
        id_column = trained_ids
    tasks = [column for label in labels for column in table.named(label)]
    id_column = id_column and table.find(id_column)
    if wanted:
        features = feature_names, columns, familiar or {}, vocabularies
        return _like_training(table.told_apart(wanted), *features, id_column, tasks)

    folder = ImageFolder(path.parent if images is None else Path(images))
    if image_column or (trained_on and table.named(trained_on)):
        column, doubts = table.find(image_column or trained_on), list[str]()
    else:
        column, doubts = find_image_column(folder, table, ())
    if has_image_suffix(column):
        raise InputError(f"{path} starts with the image {quote(column)}. Add a header row.")
    taken = [c for c in table.columns if c in tasks or not is_id(c)]
    id_column = id_column or find_ids(table, taken) or column
    ids, names = table.text(id_column), table.text(column)
    notes = [*table.notes, *doubts]
    if id_column != column:
        cure = f" They repeat, so consider --id-column {quote(column)}." * (len({*ids}) < len(ids))
        notes.append(f"The ids are the column {quote(id_column)}.{cure}")
    typed = folder.folder / names[0].replace("\\", "/")
    if images is None and (found := folder.fits(names[0])) and found[0].parent != typed.parent:
        notes.append(f"{quote(names[0])} is taken for {found[0]}. --images names another folder.")
    return _usable(folder, ids, names, table, skip_bad_images, familiar, notes)


def _like_training(
    table: Table,
    feature_names: Sequence[str],
    columns: Sequence[tuple[str, Kind, bool | None]],
    familiar: Mapping[str, Familiar],
    vocabularies: Sequence[Sequence[str]],
    id_column: str | None,
    tasks: list[str],
) -> NewExamples:
    """The features as training read them, with notes on what is written or spread otherwise."""
    known = defaultdict(lambda: Familiar(blank=0), familiar)
    for name in (name for name in feature_names if known[name].has_thousands):
        table.doubt_points(table.find(name))
    others = tuple(
        read_column(table, table.find(name), kind, first, known[name].width)
        for name, kind, first in columns
    )
    others, doubts = spelt_as_trained(others, vocabularies)
    new = _from_features(table, list(map(table.find, feature_names)), others, id_column, tasks)
    for name, values in zip(feature_names, (numbers := np.asarray(new.inputs)).T, strict=True):
        doubts += _misreadings.of_number(table, table.find(name), values, known[name])
    for other, (*_, day_first) in zip(others, columns, strict=True):
        doubts += _misreadings.of_date(table, other, day_first)
    # The table's own spelling of a heading may differ from the study's.
    named = [replace(c, name=name) for c, (name, *_) in zip(others, columns, strict=True)]
    odd, notes = unfamiliar_features(numbers, feature_names, named, familiar, table.rows)
    return new._replace(notes=(*new.notes, *doubts, *notes), unfamiliar=tuple(odd))


def _from_features(
    table: Table,
    numbers: list[str],
    others: tuple[Column, ...],
    id_column: str | None,
    tasks: list[str],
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
    if id_column := id_column or find_ids(table, {*columns, *tasks}):
        ids = table.text(id_column)
        notes.append(f"The ids are the column {quote(id_column)}.")
    else:
        ids = [str(i + 1) for i in range(len(table))]
        notes.append("The ids are the rows' order, from 1.")
        if moved := np.flatnonzero(table.places != np.arange(len(table))).tolist():
            notes.append(
                "Warning: empty and skipped rows get no answer and no number, so number "
                f"{ids[moved[0]]} is row {table.rows[moved[0]]} of {table.path.name}. An id column "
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
