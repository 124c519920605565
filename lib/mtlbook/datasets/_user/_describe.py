"""What `mtlbook check` shows."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mtlbook._words import count, quote, some
from mtlbook.datasets._data import MISSING, Column, ImageFiles, LabelledData
from mtlbook.datasets._splits import is_cross_validated
from mtlbook.datasets._user._labelled import examine
from mtlbook.datasets._user._source import TableSource
from mtlbook.gmtl import cell_counts

SHOWN_CLASSES = 20
SHOWN_GRID = (40, 10)


USES = {
    "number": "Numbers",
    "category": "Categories, one indicator for each common value",
    "date": "Dates, as a trend, a season, a weekday and an hour",
    "text": "Free text, by its words",
    "tags": "Lists of tags, one indicator for each",
    "vector": "Lists of numbers, one feature for each place",
}


def column_uses(numbers: Sequence[str], columns: Sequence[Column]) -> list[str]:
    """A sentence for each kind of feature that a table has."""
    names = {kind: [c.name for c in columns if c.kind == kind] for kind in USES}
    names["number"] = [*numbers]
    return [f"{USES[kind]}: {some(own, 200)}." for kind, own in names.items() if own]


@dataclass(frozen=True)
class Description:
    """A table as a study would see it. `problems` lists what must be mended first."""

    data: LabelledData
    problems: tuple[str, ...]
    bad_files: tuple[str, ...]

    def to_json(self) -> str:
        """The description as JSON text. `joint` is nested in the order of tasks and classes."""
        data = self.data
        n_missing = (data.labels == MISSING).sum(axis=0).tolist()
        return json.dumps(
            {
                "rows": len(data),
                "classes": dict(zip(data.tasks, data.classes, strict=True)),
                "missing": dict(zip(data.tasks, n_missing, strict=True)),
                "joint": self._joint().tolist(),
                "empty_cells": self._empty_cells(),
                "features": [*data.feature_names, *(column.name for column in data.columns)],
                "kinds": dict.fromkeys(data.feature_names, "number")
                | {column.name: column.kind for column in data.columns},
                "bad_files": self.bad_files,
                "notes": data.notes,
                "problems": self.problems,
            }
        )

    def to_text(self) -> str:
        """The description for a person."""
        data = self.data
        lines = [f"{count(len(data), 'row')}; {self._split()}."]
        if isinstance(data.inputs, ImageFiles):
            lines.append("Inputs: images.")
        elif uses := column_uses(data.feature_names, data.columns):
            lines += ["Inputs:", *(f"- {use}" for use in uses)]
        for task, classes, labels in zip(data.tasks, data.classes, data.labels.T, strict=True):
            sizes = np.bincount(labels[labels != MISSING], minlength=len(classes))
            missing = len(labels) - sizes.sum()
            lines += ["", f"{quote(task)}: {count(len(classes), 'class')}, {missing:,} missing"]
            largest = np.sort(np.argsort(-sizes, kind="stable")[:SHOWN_CLASSES])
            lines += [f"  {sizes[k]:>9,}  {quote(classes[k])}" for k in largest]
            if len(classes) > len(largest):
                lines.append(f"  and {len(classes) - len(largest):,} smaller")
        lines += ["", *self._grid()]
        if empty := self._empty_cells():
            lines.append(f"Empty cells: {some(map(tuple, empty))}.")
        for title, items in (("Notes", data.notes), ("Problems", self.problems)):
            if items:
                lines += ["", f"{title}:", *(f"- {item}" for item in items)]
        return "\n".join(lines)

    def _joint(self) -> NDArray[np.int64]:
        return cell_counts(self.data.labels, self.data.n_classes).astype(np.int64)

    def _split(self) -> str:
        if self.data.split is None:
            return "five folds" if is_cross_validated(self.data) else "one fixed split"
        sizes = np.bincount(self.data.split, minlength=3)
        validation = f"{sizes[1]:,}" if sizes[1] else "a fifth of those"
        return f"{sizes[0]:,} for training, {validation} for validation and {sizes[2]:,} for test"

    def _empty_cells(self) -> list[list[str]]:
        return [
            [names[k] for names, k in zip(self.data.classes, cell, strict=True)]
            for cell in np.argwhere(self._joint() == 0).tolist()
        ]

    def _grid(self) -> list[str]:
        data, joint = self.data, self._joint()
        if joint.ndim == 1:  # the classes' own counts
            return []
        if joint.ndim != 2 or not joint.size or np.greater(joint.shape, SHOWN_GRID).any():
            return [f"The joint table is {' × '.join(map(str, joint.shape))}; --json prints it."]
        down, across = ([quote(name) for name in names] for names in data.classes)
        rows = [["", *across]]
        rows += [[name, *map(str, row)] for name, row in zip(down, joint, strict=True)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        title = f"Joint counts, {quote(data.tasks[0])} down and {quote(data.tasks[1])} across:"
        return [title, *("  " + "  ".join(map(str.rjust, row, widths)) for row in rows)]


def describe(source: TableSource, tasks: Sequence[str]) -> Description:
    """Look a user's examples over before anything trains.

    A table of labels alone can be described too; a note says that a study needs inputs.

    Parameters
    ----------
    source : TableSource
    tasks : sequence of str
        The label columns.

    Returns
    -------
    description
        `to_text()` and `to_json()` give the classes, the missing labels, the joint table, its
        empty cells, the features, the bad files and the notes. `problems` lists what would stop
        a study. A table that cannot be read at all raises `InputError`.

    Examples
    --------
    >>> import json, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     table = pathlib.Path(folder, "labels.csv")
    ...     _ = table.write_text("hat,coat\\nno,no\\nno,no\\nyes,no\\nyes,yes\\n,yes\\n")
    ...     found = json.loads(describe(TableSource(table=table), ["hat", "coat"]).to_json())
    >>> found["joint"], found["missing"], found["empty_cells"]
    ([[2, 0], [1, 1]], {'hat': 1, 'coat': 0}, [['no', 'yes']])
    """
    data, problems, bad_files = examine(source, tasks)
    return Description(data, tuple(problems), tuple(bad_files))
