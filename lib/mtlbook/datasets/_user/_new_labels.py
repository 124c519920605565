"""What new examples bring besides their inputs: labels, groups and tasks."""

from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook._words import count, fold_name, quote, some
from mtlbook.datasets._data import MISSING
from mtlbook.datasets._tables._table import Table
from mtlbook.datasets._user._classes import (
    blanked_classes,
    class_key,
    find_classes,
    refuse_signs,
    respelt,
)
from mtlbook.datasets._user._codes import format_notes
from mtlbook.datasets._user._new_examples import NewExamples
from mtlbook.datasets._user._partition import if_enough, names_groups, read_groups

Classes = Mapping[str, Sequence[str]]
CURES = "Correct it, empty it if it is no label, or train again if it is a new class"


def find_labels(
    new: NewExamples, classes: Classes, missing: Sequence[str], features: Sequence[str]
) -> tuple[NDArray[np.int64], list[str]]:
    """Whatever labels (n, T) a table or its folders give, with -1 for the rest, and notes.

    A table's label that is none of a task's K classes is K.
    """
    labels = np.full((len(new.ids), len(classes)), MISSING)
    table, unknown = new.table, {*map(class_key, missing)}
    paths = [] if table else [PurePosixPath(name).parent.parts or ("",) for name in new.ids]
    for level in -1, 0:  # the folder that holds an image, or else the topmost
        sorted_by, notes = _task_of_folders(folders := [path[level] for path in paths], classes)
        if notes:
            break
    for t, (task, names) in enumerate(classes.items()):
        if table and table.named(task):
            codes, texts = table.distinct(column := table.find(task))
        elif task == sorted_by:
            codes, texts = np.arange(len(folders)), _as_classes(folders, names)
        else:
            notes += _misnamed(table, task, names, [*features, *classes]) if table else []
            continue
        texts = ["" if class_key(text) in unknown else text for text in texts]
        found = find_classes(texts, names)[codes]
        strange, given = found == len(names), (found != MISSING).sum()
        labels[:, t] = found if table else np.where(strange, MISSING, found)
        if table:
            refuse_signs(str(table.path), texts, names)
            notes += blanked_classes(task, found, names)
            if strange.sum() > given / 2:
                table.refuse(strange, column, f"is none of {some(names, 20)}. {CURES}")
        if strange.any():
            notes.append(
                f"Warning: task {quote(task)} has no class "
                f"{some(dict.fromkeys(texts[k] for k in codes[strange]))}, so "
                f"{count(strange.sum(), 'row')} went unscored. If that is a real class, no rule "
                f"gets it, and the accuracy over all rows is {1 - strange.sum() / given:.3f} times "
                "that shown."
            )
    return labels, notes


def _task_of_folders(folders: Sequence[str], classes: Classes) -> tuple[str | None, list[str]]:
    """The task that the folders label, if that is clear. Numbers may only count the folders."""
    names = [*{*folders}]
    among = {task: _classes_among(_as_classes(names, own), own) for task, own in classes.items()}
    fitting = [task for task in classes if len(among[task]) > 1]
    if not fitting:
        return None, []
    task, *others = fitting
    if others or all(classes[task][k].isdecimal() for k in among[task]):
        return None, [
            f"The folders could be classes of {some(fitting)}, but that is unclear, so they are "
            "not taken as labels. To score the images, give a table of their names and labels."
        ]
    return task, [
        f"The folders' names are taken as the true labels for {quote(task)}. If they are not, give "
        "a table of the images' names."
    ]


def _as_classes(folders: Sequence[str], classes: Sequence[str]) -> list[str]:
    """A folder casual_shoes is of the class Casual Shoes, but _1 is not of -1."""
    meant = respelt({*folders}, classes, lambda n: fold_name(n) if n[:1].isalpha() else None)
    return [meant.get(folder, folder) for folder in folders]


def _classes_among(texts: Sequence[str], classes: Sequence[str]) -> set[int]:
    return {*find_classes(texts, classes).tolist()} - {MISSING, len(classes)}


def _misnamed(table: Table, task: str, classes: Sequence[str], used: Sequence[str]) -> list[str]:
    taken, alike = {*map(fold_name, used)}, []
    for column in (column for column in table.columns if fold_name(column) not in taken):
        texts = table.distinct(column)[1]
        if len(texts) <= 2 * len(classes) and len(_classes_among(texts, classes)) > 1:
            alike.append(column)
    return [
        f"No column is named {quote(task)}, so that task is not scored. Its classes are in "
        f"{some(alike)}: if those are its labels, rename the column."
    ] * bool(alike)


def find_targets(
    new: NewExamples, column: str, classes: Sequence[str], missing: Sequence[str]
) -> tuple[NDArray[np.float64], list[str]]:
    """Each row's number or class position, NaN if it has none, and notes. It never refuses."""
    targets, unknown = np.full(len(new.ids), np.nan), {"", *map(class_key, missing)}
    if not (table := new.table) or not table.named(column):
        return targets, []
    notes: list[str] = []
    try:
        codes, texts = table.distinct(column := table.find(column))
        known = np.array([class_key(text) not in unknown for text in texts])[codes]
        if classes:
            found = find_classes(texts, classes)[codes]
            usable = known & ~np.isin(found, [MISSING, len(classes)])
            targets[usable] = found[usable]
            notes += blanked_classes(column, found, classes)
        else:
            usable = known & ~table.is_text(column)
            labelled = table.take(usable)
            targets[usable] = labelled.numbers(column)
            notes += format_notes(labelled, [column], [targets[usable]])
    except InputError as error:
        return targets, [f"The labels went unscored. {error}"]
    if not (strange := known & ~usable).any():
        return targets, notes
    return targets, [
        *notes,
        f"Warning: {count(strange.sum(), 'row')} went unscored, which can skew the scores, since "
        f"{some(texts[k] for k in np.unique(codes[strange]))} is no label that the model gives.",
    ]


def find_row_groups(
    new: NewExamples, named: str | None, taken: Sequence[str], has_labels: bool
) -> tuple[NDArray[np.int64] | None, list[str]]:
    """The new rows' groups, if their table has the study's group column, and notes."""
    if not (table := new.table):
        return None, []
    others = set(map(fold_name, taken))
    columns = table.named(named) if named else []
    columns += [c for c in table.columns if names_groups(c) and fold_name(c) not in others]
    if named and has_labels and not columns:
        return None, [
            f"Warning: no column is named {quote(named)}, so the rows count as independent. If "
            "they come in groups, add it, or the intervals are too narrow and luck can overrule."
        ]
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
