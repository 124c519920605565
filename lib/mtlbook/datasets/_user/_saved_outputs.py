"""The saved outputs of a user's own model, and their training labels."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook._errors import InputError, log_warnings, unknown
from mtlbook._words import MISSING_WORDS, fold_name, quote, some
from mtlbook.datasets._data import MISSING
from mtlbook.datasets._tables._reading import read_table, source_path
from mtlbook.datasets._tables._table import Table
from mtlbook.datasets._user._classes import (
    blanked_classes,
    class_key,
    class_name,
    find_classes,
    refuse_signs,
)
from mtlbook.datasets._user._ids import find_ids, is_id
from mtlbook.datasets._user._npz import (
    array_classes,
    array_labels,
    as_text,
    is_npz,
    load_arrays,
    named_array,
)
from mtlbook.datasets._user._partition import if_enough, names_groups, number
from mtlbook.gmtl import KINDS, NOT_LOGITS, SUM_TOLERANCE, SURE, are_probabilities

LOG_ZERO = float(np.log(np.finfo(np.float64).tiny))  # below any probability that is not 0


@dataclass(frozen=True, eq=False)
class SavedOutputs:
    """A model's outputs on n examples, for T tasks."""

    labels: NDArray[np.int64]
    log_probs: tuple[NDArray[np.float64], ...]
    classes: tuple[tuple[str, ...], ...]
    ids: list[str]
    notes: tuple[str, ...]
    groups: NDArray[np.int64] | None = None
    places: NDArray[np.int64] | None = None  # of its rows in a table, empty ones counted


class _Task(NamedTuple):
    """One task as the file has it."""

    scores: NDArray[Any]
    classes: tuple[str, ...]
    labels: NDArray[np.int64] | None
    notes: tuple[str, ...] = ()


def read_outputs(
    path: Path | str | pd.DataFrame,
    tasks: Sequence[str],
    kind: str,
    classes: Sequence[Sequence[str]] | None = None,
    *,
    id_column: str | None = None,
    ragged_rows: bool = False,
    encoding: str | None = None,
    labelled: bool = True,
) -> SavedOutputs:
    """Read what a model gave for each task, from an .npz file or a table.

    For a task `hat`, an .npz file has the array `hat` of shape (n, K), and optionally `hat_labels`
    (n,), `hat_classes` (K,) and `ids` (n,). A table has a column such as `hat:yes` for each class,
    and optionally the labels in `hat` and the ids in `id`.

    Parameters
    ----------
    path : path or pandas.DataFrame
    tasks : sequence of str
    kind : {"logits", "log-probabilities", "probabilities"}
    classes : sequence of sequence of str, optional
        Each task's classes in the order wanted, such as those of another file. By default they
        are the file's own, or "0", "1" and so on. An .npz file without its own is taken to
        have these.
    id_column, ragged_rows, encoding : optional
        As for `TableSource`. In an .npz file, `id_column` names an array.
    labelled : bool
        If False, any labels are left unread.

    Returns
    -------
    outputs
        `log_probs` has T finite, normalised arrays of shape (n, K_t). `labels` has shape (n, T),
        with -1 wherever the file has none. `classes` and `ids` are text, and `notes` says what
        was passed over. `groups` numbers the rows that share a `group`, or else an id, if any do.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> hat = {"hat": [[0, 0], [0, np.log(3)]], "hat_labels": [1, -1], "hat_classes": ["no", "yes"]}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/test.npz", **hat)
    ...     outputs = read_outputs(f"{folder}/test.npz", ["hat"], "logits")
    >>> np.exp(outputs.log_probs[0]).round(2).tolist()
    [[0.5, 0.5], [0.25, 0.75]]
    >>> outputs.classes, outputs.labels.tolist()
    ((('no', 'yes'),), [[1], [-1]])
    """
    source, path, places = path, source_path(path), None
    if kind not in KINDS:
        raise unknown("kind of output", kind, KINDS)
    wanted = _per_task(tasks, classes)
    if is_npz(path):
        arrays, rows = load_arrays(path), None
        if not labelled:
            arrays = {k: arrays[k] for k in arrays if k not in [f"{t}_labels" for t in tasks]}
        found = [_from_arrays(path, arrays, *pair) for pair in zip(tasks, wanted, strict=True)]
        notes = tuple(note for own in found for note in own.notes)
        column = id_column or next((k for k in ("ids", "id") if k in {*arrays} - {*tasks}), None)
        ids = (
            [*map(as_text, named_array(path, arrays, column).ravel().tolist())] if column else None
        )
        owners = {k: [*map(as_text, arrays[k].ravel().tolist())] for k in _owning(arrays, tasks)}
    else:
        table = read_table(source, expect=tasks, ragged_rows=ragged_rows, encoding=encoding)
        found, rows = [_from_table(table, task, labelled) for task in tasks], table.rows
        notes = (*table.notes, *(note for own in found for note in own.notes))
        names = set(map(fold_name, tasks))
        taken = [c for c in table.columns if ":" in c or fold_name(c) in names]
        column = table.find(id_column) if id_column else find_ids(table, taken)
        ids, places = table.text(column) if column else None, table.places
        owners = {name: table.text(name) for name in _owning(table.columns, taken)}
    if column and ids and len(set(ids)) < len(ids):
        notes += (f"The ids are {quote(column)}, and some rows share one.",)
    lengths = {task: len(own.scores) for task, own in zip(tasks, found, strict=True)}
    for task, own in zip(tasks, found, strict=True):
        if own.labels is not None:
            lengths[f"{task}_labels"] = len(own.labels)
    n = _one_length(path, lengths | ({} if ids is None else {"ids": len(ids)}))

    labels, log_probs, vocabulary = [], [], []
    for task, own, want in zip(tasks, found, wanted, strict=True):
        where = f"{path}, task {quote(task)}"
        vocabulary.append(want or own.classes)
        order = _order(where, own.classes, vocabulary[-1])
        log_probs.append(_normalise(where, own.scores, kind, rows)[:, order])
        if kind == "logits" and are_probabilities(own.scores):
            if n >= SURE:
                raise InputError(f"{where}: {NOT_LOGITS}")
            notes += (f"Warning: for {quote(task)}, {NOT_LOGITS}",)
        renumber = np.append(np.argsort(order), MISSING)
        labels.append(np.full(n, MISSING) if own.labels is None else renumber[own.labels])
        notes += (*blanked_classes(task, labels[-1], vocabulary[-1]),)
    ids = ids or [str(i + 1) for i in range(n)]
    answers = [*labels, *(head.argmax(axis=1) for head in log_probs)]
    groups, grouped = _groups(owners | {column or "": ids}, answers)
    parts = np.stack(labels, axis=1), tuple(log_probs), tuple(vocabulary), ids, notes + grouped
    return SavedOutputs(*parts, groups, places)


def read_labels(
    path: Path | str, tasks: Sequence[str], classes: Sequence[Sequence[str]]
) -> NDArray[np.int64]:
    """Read the labels that a model was trained on, from an .npz file or a table.

    Parameters
    ----------
    path : path
        For a task `hat`, it has the array `hat_labels` or the column `hat`.
    tasks : sequence of str
    classes : sequence of sequence of str
        Each task's classes, as `read_outputs` gives them.

    Returns
    -------
    ndarray of shape (n, T)
        Positions in `classes`, and -1 where a label is missing.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/train.npz", hat_labels=["yes", "", "No"])
    ...     read_labels(f"{folder}/train.npz", ["hat"], [["no", "yes"]]).tolist()
    [[1], [-1], [0]]
    """
    labels, notes = read_noted_labels(Path(path), tasks, classes)
    log_warnings(notes)
    return labels


def read_noted_labels(
    path: Path, tasks: Sequence[str], classes: Sequence[Sequence[str]]
) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    """As `read_labels`, with notes on what was passed over."""
    pairs = list(zip(tasks, _per_task(tasks, classes), strict=True))
    if not is_npz(path):
        table = read_table(path, expect=tasks)
        each = (_column_labels(table, table.find(task), names) for task, names in pairs)
        columns, notes = zip(*each, strict=True)
        return np.stack(columns, axis=1), sum(notes, table.notes)
    arrays, labels, said = load_arrays(path), {}, list[str]()
    for task, want in pairs:
        own, where = array_classes(arrays, task) or want, f"{path}, task {quote(task)}"
        codes, doubts = array_labels(where, named_array(path, arrays, f"{task}_labels"), own)
        said += doubts
        labels[f"{task}_labels"] = np.append(np.argsort(_order(where, own, want)), MISSING)[codes]
    _one_length(path, {name: len(codes) for name, codes in labels.items()})
    return np.stack(list(labels.values()), axis=1), tuple(said)


def _owning(names: Iterable[str], taken: Collection[str]) -> list[str]:
    """The columns or arrays that may say whose each row is, the likeliest first."""
    found = (name for name in names if name not in taken and (names_groups(name) or is_id(name)))
    return sorted(found, key=lambda name: (not names_groups(name), fold_name(name) != "id"))


def _groups(
    owners: dict[str, list[str]], answers: list[NDArray[np.int64]]
) -> tuple[NDArray[np.int64] | None, tuple[str, ...]]:
    """By the first column whose values repeat, unless it only numbers a task's classes."""
    notes: tuple[str, ...] = ()
    for name, keys in owners.items():
        groups = number([key.strip() or row for row, key in enumerate(keys)])
        if not groups.max(initial=0) + 1 < len(keys) == len(answers[0]):
            continue
        if any(np.array_equal(groups, number(own.tolist())) for own in answers):
            continue
        found, note = if_enough(name, groups)
        if found is not None:
            return found, (*notes, note)
        notes += (note,) * names_groups(name)
    return None, notes


def _per_task(
    tasks: Sequence[str], classes: Sequence[Sequence[str]] | None
) -> list[tuple[str, ...]]:
    if isinstance(tasks, str) or not tasks or len(set(tasks)) < len(tasks):
        raise InputError(f"tasks must be a list of different names, got {tasks!r}.")
    if classes is None:
        return [()] * len(tasks)
    if len(classes) != len(tasks) or any(isinstance(names, str) for names in classes):
        raise InputError(f"classes must have a list for each of {some(tasks)}, got {classes!r}.")
    return [tuple(map(str, names)) for names in classes]


def _one_length(path: Path, lengths: dict[str, int]) -> int:
    if len(set(lengths.values())) > 1 or not max(lengths.values()):
        listing = ", ".join(f"{quote(name)} has {n:,}" for name, n in lengths.items())
        raise InputError(f"{path}: every array needs one row for each example, but {listing}.")
    return max(lengths.values())


def _order(where: str, own: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The file's position for each wanted class."""
    keys, wanted_keys = list(map(class_key, own)), list(map(class_key, wanted))
    if len(set(keys)) < max(2, len(keys)):
        raise InputError(f"{where}: it needs two or more different classes, and has {some(own)}.")
    if sorted(keys) != sorted(wanted_keys):
        raise InputError(
            f"{where}: the classes are {some(own, 20)}, where {some(wanted, 20)} were expected. "
            "Save every file with the same classes."
        )
    position = {key: k for k, key in enumerate(keys)}
    return [position[key] for key in wanted_keys]


def _normalise(
    where: str, scores: NDArray[Any], kind: str, rows: NDArray[np.int64] | None
) -> NDArray[np.float64]:
    def refuse(faulty: Any, fault: str) -> None:
        if faulty.any():
            unit, at = ("index", np.flatnonzero(faulty)) if rows is None else ("row", rows[faulty])
            raise InputError(f"{where}, {unit} {some(at)}: {fault}")

    check_kind = f"Check that they are {kind}, with one column for each class."
    scores = scores.astype(np.float64)
    refuse(np.isnan(scores).any(axis=1), "an output is NaN or blank. Save the outputs again.")
    refuse((scores == np.inf).any(axis=1), "an output is infinite. Save the outputs again.")
    if kind == "probabilities":
        refuse((scores < 0).any(axis=1), f"an output is negative. {check_kind}")
        scores = np.log(scores, out=np.full_like(scores, -np.inf), where=scores > 0)
    refuse(np.isinf(scores).all(axis=1), f"every class has probability 0. {check_kind}")
    top = scores.max(axis=1, keepdims=True)
    log_sum = np.log(np.exp(scores - top).sum(axis=1, keepdims=True))
    if kind != "logits":
        off = np.abs(np.expm1(np.minimum(top + log_sum, 1)))[:, 0] > SUM_TOLERANCE
        is_percent = np.allclose(top + log_sum, np.log(100), 0, SUM_TOLERANCE)
        cure = "They look like percentages: divide them by 100." if is_percent else check_kind
        refuse(off, f"the probabilities do not sum to 1. {cure}")
    scores = scores - top - log_sum
    return np.asarray(np.maximum(scores, min(LOG_ZERO, scores[np.isfinite(scores)].min())))


def _from_table(table: Table, task: str, labelled: bool) -> _Task:
    columns = {
        column: class_name(column[colon + 1 :])
        for column in table.columns
        for colon, character in enumerate(column)
        if character == ":" and fold_name(column[:colon]) == fold_name(task)
    }
    if not columns:
        raise InputError(
            f"{table.path} has no outputs for {quote(task)}. Name a column {task}:CLASS for each "
            f"class. Its columns are {some(table.columns, 40)}."
        )
    if any("(column " in column for column in columns):
        raise InputError(f"{table.path}: two of {some(columns, 40)} have one name. Rename one.")
    classes = tuple(columns.values())
    if len(classes) < 2:
        raise InputError(
            f"{table.path} has only {some(columns)} for {quote(task)}. Add the other class's "
            "column: 1 - p for a probability p, or 0 for a logit."
        )
    scores = np.stack([table.numbers(column, infinite=True) for column in columns], axis=1)
    if not (labelled and table.named(task)):
        return _Task(scores, classes, None)
    return _Task(scores, classes, *_column_labels(table, table.find(task), classes))


def _column_labels(
    table: Table, column: str, classes: Sequence[str]
) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    codes, texts = table.distinct(column)
    refuse_signs(f"{table.path}, column {quote(column)}", texts, classes)
    found = find_classes(texts, classes)
    is_gap = (found == len(classes)) & [class_key(text) in MISSING_WORDS for text in texts]
    labels, gaps = np.where(is_gap, MISSING, found)[codes], np.array(texts)[is_gap].tolist()
    fault = f"is none of the classes {some(classes, 20)}. Correct it, or leave the cell blank"
    table.refuse(labels == len(classes), column, fault)
    note = f"In {quote(column)}, {some(gaps)} is no class, and is read as a missing label."
    return labels, (note,) * bool(gaps)


def _from_arrays(
    path: Path, arrays: dict[str, NDArray[Any]], task: str, wanted: tuple[str, ...]
) -> _Task:
    scores, where = named_array(path, arrays, task), f"{path}, task {quote(task)}"
    if scores.ndim != 2 or scores.shape[1] < 2 or scores.dtype.kind not in "fiu":
        raise InputError(
            f"{where}: the outputs must be numbers of shape (examples, classes), and are "
            f"{scores.dtype} of shape {scores.shape}. For two classes, stack the columns 1 - p and "
            "p of a probability, or 0 and z of a logit."
        )
    named = array_classes(arrays, task)
    classes = named or wanted or tuple(map(str, range(scores.shape[1])))
    if len(classes) != scores.shape[1]:
        raise InputError(
            f"{where}: there are {len(classes)} classes, but the outputs have shape "
            f"{scores.shape}. Save them as (examples, classes)."
        )
    labels = arrays.get(f"{task}_labels")
    codes, doubts = (None, ()) if labels is None else array_labels(where, labels, classes)
    by_value = sorted(classes, key=int) if all(map(str.isdecimal, classes)) else None
    if named or [*classes] in (sorted(classes), by_value):
        return _Task(scores, classes, codes, doubts)
    doubt = (
        f"Warning: there is no array {quote(f'{task}_classes')}, so the columns are taken as "
        f"{some(classes)}, in that order. If they are sorted, as scikit-learn's are, add it."
    )
    return _Task(scores, classes, codes, (*doubts, doubt))
