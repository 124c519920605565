"""The one type that every source of examples becomes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook._errors import InputError, unknown
from mtlbook._files import digest
from mtlbook._words import some

MISSING = -1
TRAIN, VALIDATION, TEST = 0, 1, 2
NO_YES = ("no", "yes")
STILL = 0.05  # radians: a date within 3 days of the year, or 11 minutes of the day, does not vary

Kind = Literal["number", "category", "date", "text", "tags", "vector"]


@dataclass(frozen=True, eq=False)
class ImageFiles:
    """Images that stay on disk until a network needs them."""

    paths: tuple[Path, ...]

    def __len__(self) -> int:
        return len(self.paths)

    @cached_property
    def digest(self) -> str:
        """A name for the files' contents, wherever they lie."""
        return digest(self.digests)

    @cached_property
    def digests(self) -> list[str]:
        """The same for each file."""
        return [digest(path.read_bytes()) for path in self.paths]


@dataclass(frozen=True, eq=False)
class Column:
    """A column of a table that a study must encode, unlike a plain number.

    Attributes
    ----------
    name : str
    kind : {"category", "date", "text", "tags", "vector"}
    values : ndarray
        Text for a category or a text, and for tags one on each line. A date is days since 1970,
        and a vector is a row of numbers; NaN is a blank.
    day_first : bool or None
        How a date like 01/02/2024 was read, if the column had any.
    """

    name: str
    kind: Kind
    values: NDArray[Any]
    day_first: bool | None = None

    @cached_property
    def digest(self) -> str:
        """A name for the values."""
        is_text = self.values.dtype == object
        return digest(self.kind, self.values.tolist() if is_text else self.values)


class Split(NamedTuple):
    """The row numbers that one run trains, validates and tests on."""

    train: NDArray[np.int64]
    validation: NDArray[np.int64]
    test: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class LabelledData:
    """Examples with a label for each of T tasks.

    Attributes
    ----------
    inputs : ndarray or ImageFiles
        Features (n, d) in float32 with NaN for a blank; pixels (n, channels, height, width) in
        uint8; or image files.
    labels : ndarray of shape (n, T)
        Positions in `classes`, and -1 where a label is missing.
    tasks : tuple of str
    classes : tuple of tuple of str
        Each task's class names.
    split : ndarray of shape (n,), optional
        0 for training, 1 for validation and 2 for test rows. Without it, runs are folds.
    groups : ndarray of shape (n,), optional
        Rows with the same number stay in one fold, and the intervals allow for them.
    strata : ndarray of shape (n,), optional
        Each fold gets an even share of each number.
    feature_names : tuple of str
    notes : tuple of str
        What was merged, dropped or assumed while reading.
    columns : tuple of Column
        A table's other inputs: categories, dates, text and lists. `inputs` has its numbers.

    Examples
    --------
    Three examples, of which the last has no colour.

    >>> import numpy as np
    >>> data = LabelledData(
    ...     inputs=np.zeros((3, 4), np.float32),
    ...     labels=np.array([[0, 2], [1, 0], [1, -1]]),
    ...     tasks=("hat", "colour"),
    ...     classes=(("no", "yes"), ("blue", "green", "red")),
    ... )
    >>> len(data), data.n_classes
    (3, (2, 3))
    """

    inputs: NDArray[Any] | ImageFiles
    labels: NDArray[np.int64]
    tasks: tuple[str, ...]
    classes: tuple[tuple[str, ...], ...]
    split: NDArray[np.int64] | None = None
    groups: NDArray[np.int64] | None = None
    strata: NDArray[np.int64] | None = None
    feature_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def n_classes(self) -> tuple[int, ...]:
        """The number of classes of each task."""
        return tuple(len(names) for names in self.classes)

    @cached_property
    def inputs_digest(self) -> str:
        """A name for the inputs alone."""
        own = self.inputs.digest if isinstance(self.inputs, ImageFiles) else digest(self.inputs)
        return digest(own, [column.digest for column in self.columns]) if self.columns else own

    @cached_property
    def digest(self) -> str:
        """A name for everything that can change a study's results."""
        arrays = (self.labels, self.split, self.groups, self.strata)
        return digest(self.inputs_digest, self.tasks, self.classes, *arrays)


def checked(data: LabelledData) -> LabelledData:
    """Data that a reader put together, with the types that a study needs, or an `InputError`."""
    data = replace(
        data,
        tasks=tuple(map(str, data.tasks)),
        feature_names=tuple(map(str, data.feature_names)),
        columns=tuple(map(replace, data.columns)),  # or old digests would hide a change in place
    )
    inputs = _as_array("inputs", data.inputs, data.feature_names, np.nan)
    labels = _as_array("labels", data.labels, data.tasks, MISSING)
    if labels.shape != (len(inputs), len(data.tasks)) or len(data.classes) != len(data.tasks):
        raise InputError(
            f"labels must have shape {len(inputs), len(data.tasks)}, a row for each input and a "
            f"column for each task, and each task needs its classes; got {labels.shape}."
        )
    if labels.dtype.kind not in "iub" or ((labels < MISSING) | (labels >= data.n_classes)).any():
        raise InputError(f"labels must be integers below {data.n_classes}, or -1 if missing.")
    given = {name: getattr(data, name) for name in ("split", "groups", "strata")}
    parts: dict[str, Any] = {name: _numbered(name, given[name], len(labels)) for name in given}
    if not isinstance(inputs, ImageFiles):
        if is_table := inputs.ndim == 2 and inputs.dtype.kind in "biuf":
            with np.errstate(over="ignore"):
                inputs = inputs.astype(np.float32, copy=False)
        if np.isinf(inputs).any() if is_table else inputs.ndim != 4 or inputs.dtype != np.uint8:
            raise InputError(
                "inputs must be finite numbers (below 3e38) of shape (n, d), or uint8 pixels of "
                f"shape (n, channels, height, width); got {inputs.dtype} of shape {inputs.shape}."
            )
    classes = tuple(tuple(map(str, names)) for names in data.classes)
    return replace(data, inputs=inputs, labels=labels.astype(np.int64), classes=classes, **parts)


def _as_array(name: str, given: Any, names: tuple[str, ...], blank: float) -> Any:
    if not isinstance(given, pd.DataFrame):
        return replace(given) if isinstance(given, ImageFiles) else np.asarray(given)
    if (own := tuple(map(str, given))) != names and sorted(own) == sorted(names):
        raise InputError(f"{name} has the columns {some(own)}. Put them as named: {some(names)}.")
    if np.asarray(given).dtype == object and all(kind.kind in "biuf" for kind in given.dtypes):
        whole = name == "labels" and all(kind.kind != "f" for kind in given.dtypes)
        return given.astype("Float64").to_numpy(int if whole else float, na_value=blank)
    return np.asarray(given)


def _numbered(name: str, given: Any, n_rows: int) -> NDArray[Any] | None:
    """A split, groups or strata as an array of numbers. Groups and strata may be names."""
    if given is None:
        return None
    if (values := np.asarray(given)).shape != (n_rows,):
        raise InputError(f"{name} must have shape ({n_rows},), got {values.shape}.")
    if (blank := pd.isna(values)).any():
        raise InputError(f"{name} needs a value in every row, but row {blank.argmax()} has none.")
    if name != "split":
        return values if values.dtype.kind in "iuf" else pd.factorize(values)[0]
    if values.dtype.kind not in "iuf" or not np.isin(values, (TRAIN, VALIDATION, TEST)).all():
        raise InputError(
            "split must hold 0 for training, 1 for validation and 2 for test rows; "
            f"got {some(pd.unique(values).tolist())}."
        )
    return values


def select_tasks(data: LabelledData, tasks: Sequence[str], name: str) -> LabelledData:
    if isinstance(tasks, str) or not tasks or len(set(tasks)) < len(tasks):
        raise InputError(f"tasks must be a list of different names, got {tasks!r}.")
    for task in tasks:
        if task not in data.tasks:
            raise unknown(f"{name} task", task, data.tasks)
    columns = [data.tasks.index(task) for task in tasks]
    return replace(
        data,
        labels=np.ascontiguousarray(data.labels[:, columns]),
        tasks=tuple(tasks),
        classes=tuple(data.classes[t] for t in columns),
    )
