"""Which columns of a table are features, and their values."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook._words import count, quote, some
from mtlbook.datasets._data import Column, Kind
from mtlbook.datasets._tables._table import Table
from mtlbook.datasets._user._codes import code_notes, format_notes
from mtlbook.datasets._user._column_kinds import find_kind, has_units, read_column
from mtlbook.datasets._user._ids import heading_notes, is_id, is_index, names_people, numbers_rows
from mtlbook.datasets._user._leaks import COPY, column_leak, number_leak, regression_leak
from mtlbook.datasets._user._partition import few_rows_each
from mtlbook.datasets._user._source import Roles

NAMES = "a name or a code (list it under categories or text to use it)"
WORDED = "category", "tags", "text", NAMES
IF_CODES = ". If these are codes, list the column under categories"
FEWEST_FILLED = 10  # rows


class Features(NamedTuple):
    """A table's plain numbers (n, d) with their names, and its other columns."""

    numbers: NDArray[np.float32]
    names: tuple[str, ...]
    columns: tuple[Column, ...]
    notes: list[str]


def read_numbers(
    table: Table, columns: Sequence[str], to_learn: bool = False
) -> tuple[NDArray[np.float32], list[str]]:
    """The (n, d) values of these columns, a note on the blanks, and if `to_learn` on rounding."""
    features, rounded = np.empty((len(columns), len(table)), np.float32), []
    for row, column in zip(features, columns, strict=True):
        values = table.numbers(column, cure=IF_CODES * to_learn)
        too_large = np.abs(values) > np.finfo(np.float32).max
        table.refuse(too_large, column, "is too large for single precision. Rescale the column")
        row[:] = values
        if to_learn and _loses_digits(values, row):
            rounded.append(column)
    blanks = np.isnan(features).sum(axis=1)
    note = (
        f"Blank or NA: {count(blanks.sum(), 'feature cell')}, in "
        f"{some(c for c, n in zip(columns, blanks, strict=True) if n)}. "
        "They are imputed from the training rows."
    )
    lost = (
        f"Warning: numbers keep seven digits, and those of {some(rounded)} differ mostly in later "
        "ones. Subtract a fixed amount, in training rows and new ones alike."
    )
    notes = [note] * bool(blanks.any()) + format_notes(table, columns, features)
    return np.ascontiguousarray(features.T), notes + [lost] * bool(rounded)


def _loses_digits(values: NDArray[np.float64], kept: NDArray[np.float32]) -> bool:
    span = np.fmax.reduce(values, initial=-np.inf) - np.fmin.reduce(values, initial=np.inf)
    is_real = (span > 1e-12 * abs(values)).any()  # not just a sum's own rounding
    return bool(is_real and (abs(values - kept) > span / 100).any())


def choose_features(table: Table, roles: Roles, labels: Mapping[str, NDArray[Any]]) -> Features:
    """Read the listed columns, or else each one that is not taken, an id or a label's copy.

    `labels` has each task's class numbers, or floats to regress.
    """
    kinds, left_out = _find_kinds(table, roles)
    names = [name for name, kind in kinds.items() if kind == "number"]
    numbers, notes = read_numbers(table, names, to_learn=True)
    notes += code_notes(numbers, names)
    columns = []
    for name in (name for name in kinds if kinds[name] != "number"):
        try:
            columns.append(read_column(table, name, kinds[name]))
        except InputError as error:
            if roles.features is not None:
                raise
            notes.append(f"Warning: {quote(name)} is left out, and is no feature. {error}")
    for task, codes in labels.items():
        classes = codes.dtype.kind == "i"
        judge = number_leak if classes else regression_leak
        leaks = {name: judge(numbers[:, j], codes) for j, name in enumerate(names)}
        leaks |= {column.name: column_leak(column, codes) for column in columns if classes}
        for name, leak in leaks.items():
            if leak == COPY and roles.features is None:
                left_out[name] = f"a copy of the task {quote(task)}"
            elif leak:
                notes.append(
                    f"Warning: the feature {quote(name)} {leak} the task {quote(task)}. "
                    "Exclude it unless new data will have it too."
                )
    notes += heading_notes(table, [*kinds], [*left_out])
    for why in dict.fromkeys(left_out.values()):
        listing = some([name for name in left_out if left_out[name] == why], 20)
        notes.append(f"Not a feature, being {why}: {listing}.")
    worded = [c for c, how in (kinds | left_out).items() if how in WORDED]
    if with_units := [c for c in worded if c not in roles.kinds and has_units(table, c)]:
        notes.append(
            f"Warning: the amounts in {some(with_units)} have a unit, and so are not read as "
            "numbers. Delete the units, here and in new rows."
        )
    if scores := [c for c in names if ":" in c and c.partition(":")[0] in labels]:
        notes.append(
            f"Warning: {some(scores)} may be a model's saved outputs, but will be taken as "
            "features. To study that model itself, give `mtlbook study` --test and --kind."
        )
    if not roles.group:
        named = [name for name, why in left_out.items() if why == NAMES or names_people(name)]
        named += [c for c in kinds if _may_name(c, kinds[c])]
        notes += few_rows_each(table, [c for c in named if c not in with_units])
    keep = [name not in left_out for name in names]
    names = [name for name in names if name not in left_out]
    columns = [column for column in columns if column.name not in left_out]
    notes += _filled_down(table, [*names, *(column.name for column in columns)], [*labels])
    numbers = numbers if all(keep) else np.ascontiguousarray(numbers[:, keep])
    return Features(numbers, tuple(names), tuple(columns), notes)


def _filled_down(table: Table, features: list[str], tasks: list[str]) -> list[str]:
    """Labels that are formulas, filled down past the data, make many easy and equal examples."""
    end = table.take(slice(-FEWEST_FILLED, None))
    if len(end) == len(table) or any(len(end.distinct(c)[1]) > 1 for c in [*tasks, *features]):
        return []
    if not features or 2 * sum(map(end.is_blank, features)) < len(features):
        return []
    codes = (table.distinct(column)[0] for column in [*tasks, *features])
    differs = reduce(np.logical_or, (each != each[-1] for each in codes))
    first = np.flatnonzero(differs).max(initial=-1) + 1
    return [
        f"Warning: the last {len(table) - first:,} rows, from row {table.rows[first]}, have the "
        "same labels and few or no features. If formulas were filled down past the data, delete "
        "those rows, since they flatter every score."
    ]


def _may_name(column: str, kind: Kind) -> bool:
    return kind == "category" or (kind == "number" and names_people(column))


def _find_kinds(table: Table, roles: Roles) -> tuple[dict[str, Kind], dict[str, str]]:
    """The kind of each column that can be a feature, and for each other one the reason."""
    if roles.features is not None:
        listed = roles.features
        return {c: roles.kinds.get(c) or find_kind(table, c) or "category" for c in listed}, {}
    kinds, left_out, head = {}, {}, table.take(slice(1000))
    for column in (column for column in table.columns if column not in roles.taken):
        if column in roles.kinds:
            kinds[column] = roles.kinds[column]
        elif is_id(column) or is_index(column):
            left_out[column] = "an id or an index"
        elif table.is_blank(column):
            left_out[column] = "empty"
        elif (kind := find_kind(table, column)) is None:
            left_out[column] = NAMES
        elif kind == "number" and numbers_rows(head, column) and numbers_rows(table, column):
            left_out[column] = "an id or an index"
        elif kind != "number" and len(table.distinct(column)[1]) == 1:
            left_out[column] = "the same in every row"
        else:
            kinds[column] = kind
    return kinds, left_out
