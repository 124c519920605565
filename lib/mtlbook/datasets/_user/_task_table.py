"""A long table: one row an example, one column that names its task, and one label."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mtlbook._errors import InputError, unknown
from mtlbook._words import MISSING_WORDS, SHEET_ERRORS, count, fold, quote, some
from mtlbook.datasets._data import MISSING, Column, LabelledData, Split
from mtlbook.datasets._splits import distinct_splits
from mtlbook.datasets._tables._table import Table
from mtlbook.datasets._user._classes import Labels, read_classes
from mtlbook.datasets._user._codes import format_notes
from mtlbook.datasets._user._column_kinds import read_column
from mtlbook.datasets._user._describe import column_uses
from mtlbook.datasets._user._features import choose_features, read_numbers
from mtlbook.datasets._user._leaks import copied_rows
from mtlbook.datasets._user._panel import as_panel, latest_rows, validated_by_row, way_out
from mtlbook.datasets._user._partition import (
    crossings,
    few_held_out,
    mixed_times,
    read_groups,
    read_split,
    repeated_ids,
    split_note,
)
from mtlbook.datasets._user._source import TableSource, open_table

Kind = Literal["classification", "regression"]
FEWEST_ROWS = 7  # five folds then leave four to train on and one to validate on
FEWEST_TRAINING_ROWS = 4
MOST_CLASSES, MOST_TASKS = 10, 300


@dataclass(frozen=True, eq=False)
class TaskTable:
    """The rows of m tasks, and how they are split.

    Attributes
    ----------
    features : ndarray of shape (n, d)
        The plain numbers, with NaN for a blank. `columns` has the rest.
    task : ndarray of shape (n,)
        Positions in `tasks`.
    targets : ndarray of shape (n,)
        Positions in `classes`, or numbers if there are no classes.
    splits : list of Split
        In each, every task has training rows. No row is tested twice.
    left_out : TaskTable or None
        The labelled rows of the tasks that cannot be tested.
    latest : ndarray or None
        Under a split by time, the rows of each task's last time before its test rows.
    """

    features: NDArray[np.float64]
    task: NDArray[np.int64]
    targets: NDArray[np.float64]
    tasks: tuple[str, ...]
    classes: tuple[str, ...]
    splits: list[Split]
    notes: list[str]
    columns: tuple[Column, ...] = ()
    feature_names: tuple[str, ...] = ()
    task_column: str = "task"
    label_column: str = "label"
    groups: NDArray[np.int64] | None = None
    left_out: "TaskTable | None" = None
    latest: NDArray[np.int64] | None = None

    def with_left_out(self) -> "TaskTable":
        """All rows, with the left-out tasks last. The splits and groups are not theirs."""
        if not (rest := self.left_out):
            return self
        both = zip(self.columns, rest.columns, strict=True)
        return replace(
            self,
            features=np.vstack([self.features, rest.features]),
            task=np.append(self.task, len(self.tasks) + rest.task),
            targets=np.append(self.targets, rest.targets),
            tasks=self.tasks + rest.tasks,
            columns=tuple(replace(a, values=np.concatenate([a.values, b.values])) for a, b in both),
        )


def read_task_table(
    source: TableSource, task: str, label: str, kind: Kind | None = None
) -> TaskTable:
    """Read a long table. Whatever is left out or assumed is named in the notes."""
    table, roles = open_table(source, [task, label])
    (task, label), split, group, notes = roles.labels, roles.split, roles.group, list(table.notes)
    if group == task:
        raise InputError(
            f"{quote(task)} names the tasks, so it cannot be the group column too: each task "
            "needs rows on both sides of the split."
        )
    notes += [split_note(table, split)] if split else []
    notes += [] if split else mixed_times(table, roles.labels)
    notes += [] if group else repeated_ids(table, None, roles.taken)

    names = read_classes(table, task)
    notes += names.notes
    targets, classes = _read_targets(table, label, kind, source.missing, notes)
    labelled = (names.codes != MISSING) & ~np.isnan(targets)
    keep = labelled.copy()
    if not keep.all():
        lost = table.rows[~keep]
        notes.append(f"Left out {count(len(lost), 'row')} with no task or label: {some(lost)}.")

    def per_task(rows: NDArray[Any]) -> NDArray[np.int64]:
        return np.bincount(names.codes[rows], minlength=len(names.classes))

    def leave_out(faulty: NDArray[np.bool_], why: str) -> None:
        gone = faulty & (per_task(keep) > 0)
        if gone.any():
            listing = some([names.classes[k] for k in np.flatnonzero(gone)], 50)
            notes.append(f"Left out {count(gone.sum(), 'task')} with {why}: {listing}.")
            keep[keep] = ~gone[names.codes[keep]]
        if np.count_nonzero(per_task(keep)) < 2:
            cause = f", once those with {why} are left out" * bool(gone.any())
            said = f"has under two usable tasks{cause}. Does {quote(task)} name each row's task?"
            raise InputError(" ".join([str(table.path), said, *notes]))

    leave_out(per_task(keep) < FEWEST_ROWS, f"fewer than {FEWEST_ROWS} rows")
    distinct = np.unique(np.column_stack([names.codes, targets])[keep], axis=0)[:, 0].astype(int)
    leave_out(np.bincount(distinct, minlength=len(names.classes)) < 2, "only one label")

    rows, kept = np.flatnonzero(keep), table.take(keep)
    truth = targets[keep].astype(np.int64) if classes else targets[keep]
    roles, panel = as_panel(kept, roles, source)
    numbers, used, columns, found = choose_features(kept, roles, {label: truth})
    if not used and not columns:
        raise InputError(" ".join([f"{table.path} has no column to learn from.", *found]))
    features = numbers.astype(np.float64)
    notes += [*found, *column_uses(used, columns)]
    notes += [] if group else copied_rows(features, columns, targets[keep, None])
    parts = read_split(kept, split) if split else None
    groups = read_groups(kept, group) if group else None
    notes += panel or ([f"Rows that share {quote(group)} stay together."] if group else [])
    crossed = [] if panel or parts is None or groups is None else crossings(groups, parts)
    if crossed:
        raise InputError(
            f"Rows {some(kept.rows[list(crossed[0])])} share a group but lie in two parts of the "
            f"split. Move each group to one part. {way_out(kept, roles, source)}"
        )
    # Folds balanced on the classes would tell a small task's intercept what its test rows hold.
    blind = np.zeros((len(rows), 1), np.int64)
    data = LabelledData(features, blind, (label,), ((),), parts, groups, names.codes[keep])
    splits = distinct_splits(validated_by_row(data) if panel else data)
    notes += few_held_out(groups, splits)

    least = np.min([per_task(rows[part.train]) for part in splits], axis=0)
    why = " in some run (a task needs about three groups)" * bool(group)
    leave_out(least < FEWEST_TRAINING_ROWS, f"fewer than {FEWEST_TRAINING_ROWS} training rows{why}")
    tested = np.concatenate([part.test for part in splits])
    leave_out(per_task(rows[tested]) == 0, "no test rows")
    stays, position = keep[rows], np.cumsum(keep[rows]) - 1
    splits = [Split(*(position[part[stays[part]]] for part in parts)) for parts in splits]
    if not all(len(part.validation) for part in splits):
        raise InputError("The usable tasks have no validation rows. Add some to the split.")
    try:
        rest = _left_out(table, labelled & ~keep, names, targets, used, columns)
    except InputError as error:  # no result but these tasks' own fits depends on their cells
        rest = None
        notes.append(f"Warning: predict will take the left-out tasks for new ones. {error}")
    names = names.take(keep)
    if len(names.classes) > MOST_TASKS:
        raise InputError(f"There are {len(names.classes):,} tasks; the limit is {MOST_TASKS}.")
    columns = tuple(replace(column, values=column.values[stays]) for column in columns)
    examples = features[stays], names.codes, targets[keep]
    groups = None if groups is None else groups[stays]
    read = TaskTable(
        *examples, names.classes, classes, splits, notes, columns, used, task, label, groups, rest
    )
    if not split:
        return read
    latest = latest_rows(kept.take(stays), roles.labels, names.codes, splits[0].test)
    return replace(read, latest=latest)


def _left_out(
    table: Table,
    rows: NDArray[np.bool_],
    names: Labels,
    targets: NDArray[np.float64],
    used: tuple[str, ...],
    columns: tuple[Column, ...],
) -> TaskTable | None:
    if not rows.any():
        return None
    table, names = table.take(rows), names.take(rows)
    numbers = read_numbers(table, used)[0].astype(np.float64)
    others = tuple(read_column(table, c.name, c.kind, c.day_first) for c in columns)
    for own, theirs in zip(others, columns, strict=True):
        if own.values.shape[1:] != theirs.values.shape[1:]:
            raise InputError(f"Their lists in {quote(own.name)} have another length.")
    return TaskTable(numbers, names.codes, targets[rows], names.classes, (), [], [], others)


def _read_targets(
    table: Table, label: str, kind: Kind | None, missing: tuple[str, ...], notes: list[str]
) -> tuple[NDArray[np.float64], tuple[str, ...]]:
    """Each row's number or class position, NaN if it has none, and the classes if any."""
    if kind not in (None, "classification", "regression"):
        raise unknown("kind", kind, ["classification", "regression"])
    labels = read_classes(table, label, missing)
    known = labels.codes != MISSING
    if kind == "regression" or (not kind and known.any() and table.take(known).is_numeric(label)):
        values = np.full(len(table), np.nan)
        labelled = table.take(known)
        values[known] = labelled.numbers(label)
        notes += format_notes(labelled, [label], [values[known]])
        known = ~np.isnan(values)
        levels = np.unique(values[known])
        few_whole = len(levels) <= MOST_CLASSES and (levels == levels.round()).all()
        if kind == "regression" or not (few_whole or len(levels) <= 2):
            notes.append(f"Regression of {quote(label)}, judged by mean squared error.")
            return values, ()
        if len(levels) > 2:
            notes.append(f"If {quote(label)} is an amount or a rating, use --kind regression.")
    labels = labels.take(known)
    if len(labels.classes) > MOST_CLASSES:
        raise InputError(
            f"{quote(label)} has {len(labels.classes):,} classes ({some(labels.classes)}); the "
            f"limit is {MOST_CLASSES}. Merge some, or use --kind regression for numbers."
        )
    notes += [*labels.notes, f"Classification of {quote(label)} into {some(labels.classes, 10)}."]
    if suspects := [name for name in labels.classes if fold(name) in MISSING_WORDS | SHEET_ERRORS]:
        notes.append(f"If {some(suspects)} means unknown, list it under --missing.")
    targets = np.full(len(table), np.nan)
    targets[known] = labels.codes
    return targets, labels.classes
