"""A user's table, with features or a folder of images, as labelled data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook._words import count, quote, some
from mtlbook.datasets._data import MISSING, Column, ImageFiles, LabelledData
from mtlbook.datasets._images._lookup import (
    MEND,
    SKIPPED,
    Checked,
    ImageFolder,
    bad_lines,
    has_image_suffix,
    report_bad,
)
from mtlbook.datasets._images._twins import near_twins
from mtlbook.datasets._tables._table import Table
from mtlbook.datasets._user import _partition
from mtlbook.datasets._user._classes import Labels, read_classes
from mtlbook.datasets._user._features import choose_features
from mtlbook.datasets._user._ids import find_image_column
from mtlbook.datasets._user._leaks import copied_rows
from mtlbook.datasets._user._panel import as_panel, validated_by_row, way_out
from mtlbook.datasets._user._review import Pairs, review
from mtlbook.datasets._user._source import Roles, TableSource, open_table

MAX_GRID = 100_000
SHARED_ROWS = (
    "Warning: those rows are dropped for every pair, which can bias one that has no such class. "
    "To keep them there, give it a study of its own."
)
SHARED_INPUTS = (
    "All pairs share their features, so one pair's task is no feature for another. If new rows "
    "will have it, a study of that other pair alone may do better."
)


def read_labelled(source: TableSource, tasks: Sequence[str]) -> LabelledData:
    """Read a user's examples, or raise one `InputError` with all that stops a study.

    Parameters
    ----------
    source : TableSource
    tasks : sequence of str
        The label columns. The result's `tasks` has them as the table spells them.

    Examples
    --------
    The two spellings of "yes" are one class, and the id is no feature.

    >>> import pathlib, tempfile
    >>> rows = ["yes,red", "no,blue", "Yes,blue", "no,red"] * 5
    >>> lines = ["id,size,Hat,colour", *(f"{i},{i / 8},{row}" for i, row in enumerate(rows))]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     table = pathlib.Path(folder, "people.csv")
    ...     _ = table.write_text("\\n".join(lines))
    ...     data = read_labelled(TableSource(table=table), ["hat", "colour"])
    >>> data.tasks, data.classes, data.feature_names
    (('Hat', 'colour'), (('no', 'yes'), ('blue', 'red')), ('size',))
    """
    return read_for_pairs(source, tasks, [])


def read_for_pairs(source: TableSource, tasks: Sequence[str], pairs: Pairs) -> LabelledData:
    """Only the tasks of one of the `pairs` need a joint prior. With no pairs, all do."""
    data, problems, _ = examine(source, tasks, pairs)
    if not has_inputs(data) and not problems:
        problems = [f"{source.model_dump()['table']}: {data.notes[-1]}"]
    if problems:
        raise InputError("\n".join(problems))
    return data


def has_inputs(data: LabelledData) -> bool:
    return isinstance(data.inputs, ImageFiles) or bool(data.feature_names or data.columns)


@dataclass
class _Reading:
    """The rows still in play, and what has been found so far."""

    source: TableSource
    table: Table
    labels: dict[str, Labels]
    notes: list[str]
    problems: list[str] = field(default_factory=list)
    images: list[Checked] = field(default_factory=list)
    bad_files: list[str] = field(default_factory=list)

    def keep(self, rows: NDArray[np.bool_]) -> None:
        self.table = self.table.take(rows)
        self.labels = {task: labels.take(rows) for task, labels in self.labels.items()}
        self.images = [image for image, kept in zip(self.images, rows, strict=False) if kept]

    def drop_rare_classes(self) -> list[str]:
        """Gives the tasks that had any."""
        least, keep, thinned = self.source.min_class_count, np.ones(len(self.table), bool), []
        for task, labels in self.labels.items():
            rare = np.flatnonzero(labels.counts() < least)
            if len(rare):
                rows = np.isin(labels.codes, rare)
                keep &= ~rows
                thinned.append(task)
                self.notes.append(
                    f"Task {quote(task)}: dropped {count(rows.sum(), 'row')} in classes with fewer "
                    f"than {least} rows: {some(labels.classes[k] for k in rare)}."
                )
        if not keep.any():
            raise InputError(f"{self.table.path}: min_class_count={least} leaves no row. Lower it.")
        self.keep(keep)
        return thinned

    def check_grid(self, tasks: Sequence[str]) -> None:
        sizes = {task: len(self.labels[task].classes) for task in tasks}
        if math.prod(max(size, 1) for size in sizes.values()) > MAX_GRID:
            grid = " × ".join(f"{size:,} ({quote(task)})" for task, size in sizes.items())
            raise InputError(
                f"{self.table.path}: the label grid of {grid} is past the limit of {MAX_GRID:,} "
                "cells. Check that these columns are classes, or raise min_class_count."
            )

    def check_images(self, folder: ImageFolder, column: str) -> None:
        self.images, notes = folder.check(self.table.text(column))
        self.notes += notes
        self.bad_files = bad_lines(self.images, self.table.rows.tolist())
        if self.bad_files:
            good = np.array([not image.fault for image in self.images])
            skip = self.source.skip_bad_images and bool(good.any())
            report = report_bad(self.bad_files, folder.folder, SKIPPED if skip else MEND)
            (self.notes if skip else self.problems).append(f"{self.table.path}: {report}")
            if skip:
                self.keep(good)

    def partition(
        self, roles: Roles, is_panel: bool
    ) -> tuple[NDArray[np.int64] | None, NDArray[np.int64] | None]:
        """The split and the groups. Copies and near twins of one image are kept together too."""
        split_column, group_column, split, groups = roles.split, roles.group, None, None
        if split_column:
            split = _partition.read_split(self.table, split_column)
            self.notes.append(_partition.split_note(self.table, split_column))
        if group_column:
            groups = _partition.read_groups(self.table, group_column)
        if group_column and groups is not None and not is_panel:
            self.notes.append(f"Rows with the same {quote(group_column)} never cross a split.")
            if leak := self._leak(groups, split, self.table.text(group_column)):
                self.problems.append(
                    f"{self.table.path}: a group of {quote(group_column)} is in two splits: "
                    f"{leak}. Move each group to one split, or exclude the split's column. "
                    + way_out(self.table, roles, self.source)
                )
        names = [image.name for image in self.images]
        copies = _partition.number([image.digest or i for i, image in enumerate(self.images)])
        if names and (n_copies := len(names) - 1 - copies.max()):
            files = _partition.number([(x.path, x.fault and i) for i, x in enumerate(self.images)])
            if leak := self._leak(files, split, names):
                self.problems.append(
                    f"{self.table.path}: an image is in two splits, so its answer leaks: {leak}. "
                    "Keep each image in one split."
                )
            elif leak := self._leak(copies, split, names):
                self.notes.append(f"Warning: identical images leak across the split: {leak}.")
            else:
                self.notes.append(
                    f"An earlier row's image comes again in {count(n_copies, 'row')}. "
                    "The copies never cross a split."
                )
            groups = copies if groups is None else _partition.join(groups, copies)
        if names and not self.problems:
            twins, doubts = near_twins(ImageFiles(tuple(image.path for image in self.images)))
            self.notes += [] if group_column else doubts
            if split is None:
                groups = self._with_twins(groups, twins)
            elif leak := self._leak(_partition.without_copies(twins, copies), split, names):
                self.notes.append(
                    f"Warning: images that look like near twins lie across the split: {leak}. If "
                    "they show one thing, they flatter the scores."
                )
        return split, groups

    def _with_twins(
        self, groups: NDArray[np.int64] | None, twins: NDArray[np.int64]
    ) -> NDArray[np.int64] | None:
        before = np.arange(len(twins)) if groups is None else groups
        joined = _partition.join(before, twins)
        if not (fewer := before.max() - joined.max()):
            return groups
        self.notes.append(f"Kept {count(fewer, 'image')} in one fold with a near twin.")
        return joined

    def _leak(
        self, groups: NDArray[np.int64], split: NDArray[np.int64] | None, names: Sequence[str]
    ) -> str:
        pairs = [] if split is None else _partition.crossings(groups, split)
        shown = [
            " and ".join(f"{quote(names[i])} in row {self.table.rows[i]}" for i in pair)
            for pair in pairs[:5]
        ]
        return "; ".join(shown + [f"and {len(pairs) - 5:,} more"] * (len(pairs) > 5))


def examine(
    source: TableSource, tasks: Sequence[str], pairs: Pairs = ()
) -> tuple[LabelledData, list[str], list[str]]:
    """Read as much as can be read. Gives the data, what stops a study, and the bad images."""
    if isinstance(tasks, str) or not tasks:
        raise InputError(f"tasks must be a list of column names, got {tasks!r}.")
    table, roles = open_table(source, tasks)
    tasks, pairs = roles.labels, pairs or [range(len(tasks))]
    labels = {task: read_classes(table, task, source.missing) for task in tasks}
    notes = [*table.notes, *(note for found in labels.values() for note in found.notes)]
    reading = _Reading(source, table, labels, notes)
    thinned = {*map(tasks.index, reading.drop_rare_classes())}
    notes += [SHARED_ROWS] * any(thinned - {*pair} for pair in pairs)
    for pair in pairs:
        reading.check_grid([tasks[t] for t in pair])
    roles, panel = as_panel(reading.table, roles, source)
    notes += panel

    inputs: NDArray[np.float32] | ImageFiles
    feature_names: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    image_column = roles.image
    if source.images is not None:
        folder = ImageFolder(source.images)
        taken = roles.taken - {roles.id, roles.group}
        if not image_column:
            image_column, doubts = find_image_column(folder, table, taken)
            notes += doubts
        notes.append(f"The column {quote(image_column)} names the images.")
        if unused := [c for c in table.columns if c not in {*roles.taken, image_column}]:
            notes.append(f"The images are the only input. Not used: {some(unused, 3)}.")
        reading.check_images(folder, image_column)
        inputs = ImageFiles(tuple(image.path for image in reading.images))
    else:
        codes = {task: found.codes for task, found in reading.labels.items()}
        inputs, feature_names, columns, found = choose_features(reading.table, roles, codes)
        notes += found + _unused_images(table)
        notes += [SHARED_INPUTS] * (any(len(p) < len(tasks) for p in pairs) and not roles.features)
    if not roles.group:
        notes += _partition.repeated_ids(reading.table, roles.id, {*tasks, image_column})
    notes += [] if roles.split else _partition.mixed_times(reading.table, tasks)
    notes += [] if roles.split or roles.group else _partition.mixed_sites(reading.table, tasks)
    split, groups = reading.partition(roles, bool(panel))
    data = LabelledData(
        inputs,
        np.stack([found.codes for found in reading.labels.values()], axis=1),
        tasks,
        tuple(found.classes for found in reading.labels.values()),
        split,
        groups,
        feature_names=feature_names,
        columns=columns,
    )
    if panel and isinstance(inputs, np.ndarray):  # copies of an image must stay together
        data = validated_by_row(data)
    if isinstance(inputs, np.ndarray) and has_inputs(data) and not roles.group:
        notes += copied_rows(inputs, columns, data.labels)
    problems, remarks = review(data, pairs, will_train=has_inputs(data))
    if n_unlabelled := (data.labels == MISSING).all(axis=1).sum():
        notes.append(f"No task has a label in {count(n_unlabelled, 'row')}.")
    notes += remarks
    if not has_inputs(data):
        notes.append(
            "There are no inputs to learn from. A study needs a folder of images, or "
            "columns that are no ids, names or copies of a task. To use a column of short "
            "phrases, name it with --text."
        )
    problems = reading.problems + [f"{table.path}: {problem}" for problem in problems]
    return replace(data, notes=tuple(notes)), problems, reading.bad_files


def _unused_images(table: Table) -> list[str]:
    first = table.take(slice(1))
    return [
        f"The column {quote(column)} names images. They are used only if you give their folder."
        for column in table.columns
        if has_image_suffix(first.text(column)[0])
    ]
