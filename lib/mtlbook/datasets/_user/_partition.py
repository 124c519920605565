"""A table's own split and groups, and what leaks across them."""

import re
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from mtlbook._words import NO, YES, count, fold, fold_name, quote, some
from mtlbook.datasets._data import MISSING, TEST, TRAIN, VALIDATION, Split
from mtlbook.datasets._splits import N_FOLDS
from mtlbook.datasets._tables._table import Table
from mtlbook.datasets._user._classes import class_key, read_classes
from mtlbook.datasets._user._dates import DATE
from mtlbook.datasets._user._ids import is_id, names_people
from mtlbook.datasets._user._periods import period_number

PARTS = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "validate", "dev"], VALIDATION),
    **dict.fromkeys(["test", "testing", "holdout"], TEST),
}
FEWEST_GROUPS = N_FOLDS + 2
MANY_VALUES, FEW_ROWS = 50, 20
NOT_OF_THE_ROW = r".*\b(per|birth|born|built)\b"
TIME_NAME = re.compile(
    r"quarter|month|week|time|period|(.+ )?wave"
    rf"|(?!{NOT_OF_THE_ROW})(.+[ .])?(year|yr|date|time ?stamp)( ?id|[ .].+)?"
)
SITE_NAME = re.compile(
    r"(site|hospital|clinic|cent(re|er)|ward|lab|school|country|state|province|county|district"
    r"|city|town|village|store|branch|farm|plant|station|device|scanner|camera)"
    r"[ .]?(id|code|name|no\.?|number)?"
)
NUMBERED_NAMES = ("split", "partition")
FLAG_NAME = re.compile(r"split|partition|train test( split)?|hold ?out|i[sn] ?(test|train|holdout)")
NUMBERED_PARTS = {"0": TRAIN, "1": VALIDATION, "2": TEST}


def find_split(
    table: Table, taken: Collection[str], label: str, missing: Sequence[str]
) -> str | None:
    """A column that is named like a split and marks its parts, or a numbered "split"."""
    for column in table.columns:
        named = re.fullmatch(r"(.+ )?(split|set|subset|partition|usage)", fold_name(column))
        if named and column not in taken:
            codes, texts = table.distinct(column)
            keys = [*map(class_key, texts)]
            numbered = named[0] in NUMBERED_NAMES and all(map(str.isdecimal, keys))
            if numbered or TRAIN in map(PARTS.get, keys):
                return column
            if "" in keys:
                labelled = read_classes(table, label, [*missing, "NA"]).codes != MISSING
                if _marks_held_out_only([keys[code] for code in np.unique(codes[labelled])]):
                    return column
    return None


def _marks_held_out_only(keys: Collection[str]) -> bool:
    """Whether the test rows are marked, and the training rows left blank."""
    parts = {PARTS.get(key) for key in keys if key}
    return "" in keys and TEST in parts and parts <= {VALIDATION, TEST}


def unobeyed_splits(table: Table, taken: Collection[str]) -> list[str]:
    """A warning for each column that is named as only a split would be, yet is none."""
    return [
        f"Warning: {quote(column)} is not obeyed as a split. A split is named split, and says "
        "train, validation or test in every row. Its test rows need labels."
        for column in table.columns
        if FLAG_NAME.fullmatch(fold_name(column)) and column not in taken
        if 2 <= len(table.distinct(column)[1]) <= 3
    ]


def unclear_splits(table: Table, taken: Collection[str]) -> dict[str, str]:
    """A warning for each split column whose numbers could be folds, or parts in any order."""
    named = (c for c in table.columns if fold_name(c) in NUMBERED_NAMES and c not in taken)
    keys = {column: set(map(class_key, table.distinct(column)[1])) for column in named}
    return {
        column: f"Warning: {quote(column)} is left out, and its split is not obeyed, since its "
        "numbers are not just 0, 1 and 2. To use it, write train, validation or test."
        for column, own in keys.items()
        if own != set(NUMBERED_PARTS) and all(map(str.isdecimal, own))
    }


def names_groups(column: str) -> bool:
    return fold_name(column) in ("group", "group id")


def find_groups(table: Table, taken: Collection[str]) -> str | None:
    """A column that is named "group", and has enough groups to make folds of."""
    for column in table.columns:
        named = names_groups(column)
        if named and column not in taken and len(table.distinct(column)[1]) >= FEWEST_GROUPS:
            return column
    return None


def if_enough(column: str, groups: NDArray[np.int64]) -> tuple[NDArray[np.int64] | None, str]:
    """Held-out or new rows' groups, and a note. With a few, no test could show anything."""
    if (size := groups.max() + 1) >= FEWEST_GROUPS:
        return groups, f"By {quote(column)}, the rows come in {count(size, 'group')}."
    return None, (
        f"With under {FEWEST_GROUPS} values, {quote(column)} is not taken for groups of rows. If "
        "they are people or sites, no interval holds for other ones."
    )


def repeated_ids(table: Table, id_column: str | None, taken: Collection[str | None]) -> list[str]:
    """Notes on ids that several rows have, since such rows are often meant to stay together."""
    return [
        f"Warning: some rows share their {quote(column)}. To keep them in one split, set "
        "group_column."
        for column in table.columns
        if (column == id_column or is_id(column)) and column not in taken
        if 1 < len(table.distinct(column)[1]) < len(table)
    ]


def few_rows_each(table: Table, columns: Sequence[str]) -> list[str]:
    """Notes on columns that look like people or objects: named so, or with many rare values."""
    notes = []
    for column in columns:
        codes, texts = table.distinct(column)
        sizes = np.bincount(codes)[[bool(text.strip()) for text in texts]]
        rare = len(sizes) >= MANY_VALUES and np.median(sizes.repeat(sizes)) <= FEW_ROWS
        named = len(sizes) >= FEWEST_GROUPS and names_people(column)
        if (rare or named) and sizes.mean() >= 1.2:
            notes.append(
                f"Warning: the column {quote(column)} has {len(sizes):,} values, in "
                f"{sizes.mean():.1f} rows each. If they are people or objects, set group_column, "
                "or the scores will flatter the model on new ones."
            )
    return notes


def time_columns(table: Table, labels: Collection[str]) -> list[str]:
    """The columns that date the rows, features or not."""
    head = table.take(slice(20))
    return [
        column
        for column in table.columns
        if _are_times(fold_name(re.sub("(?<=[a-z])(?=[A-Z])", " ", column)), head.text(column))
        if column not in labels and len(table.distinct(column)[1]) > 1
    ]


def _are_times(name: str, cells: list[str]) -> bool:
    texts = [*map(fold, cells)]
    n_dates = sum(bool(DATE.fullmatch(text)) for text in texts)
    n_periods = 0 if re.match(NOT_OF_THE_ROW, name) else sum(map(bool, map(period_number, texts)))
    return bool(TIME_NAME.fullmatch(name)) or n_dates + n_periods > len(cells) / 2


def mixed_times(table: Table, labels: Collection[str]) -> list[str]:
    """A warning for a table that has such columns, and no split."""
    timed = time_columns(table, labels)
    return [
        f"Warning: the split is random, so it mixes earlier and later rows by {some(timed, 3)}. If "
        "new rows will come from later times, the scores can flatter the model many times over. "
        "Then add a column named split, with test for the latest rows and train for the others."
    ] * bool(timed)


def mixed_sites(table: Table, labels: Collection[str]) -> list[str]:
    """A note on columns that place the rows, features or not, where the split is random."""
    placed = [
        column
        for column in table.columns
        if SITE_NAME.fullmatch(fold_name(column)) and column not in labels
        if 1 < len(values := {*map(class_key, table.distinct(column)[1])} - {""}) <= len(table) / 2
        if not values <= YES | NO
    ]
    return [
        f"Warning: the split is random, so rows that share {some(placed, 3)} are both learnt and "
        "tested. If new rows will come from other places, the scores flatter the model. Then set "
        f"group_column, or with under {FEWEST_GROUPS} places, add a column named split, with test "
        "for some places and train for the others."
    ] * bool(placed)


def few_held_out(groups: NDArray[np.int64] | None, splits: Sequence[Split]) -> list[str]:
    """Notes where a few groups stand for all that are to come."""
    if groups is None:
        return []
    tested = len(np.unique(groups[np.concatenate([split.test for split in splits])]))
    validated = min(len(np.unique(groups[split.validation])) for split in splits)
    return [
        f"Warning: the test rows are of only {count(tested, 'group')}, which cannot show how "
        "others would do. So the intervals are very wide, and hardly any gain can pass for clear."
    ] * (tested < FEWEST_GROUPS) + [
        f"A run validates on as few as {count(validated, 'group')}. What it chooses there may suit "
        "only those, and cost more on others."
    ] * (validated < N_FOLDS)


def split_note(table: Table, column: str) -> str:
    how = ": 0 is training, 1 validation and 2 test" * table.is_numeric(column)
    how += ": a blank is training" * ("" in map(class_key, table.distinct(column)[1]))
    return f"The column {quote(column)} gives the split{how}."


def read_split(table: Table, column: str) -> NDArray[np.int64]:
    """Each row's part: 0, 1 or 2."""
    codes, texts = table.distinct(column)
    keys = [class_key(text) for text in texts]
    parts = NUMBERED_PARTS if set(keys) == set(NUMBERED_PARTS) else PARTS
    if _marks_held_out_only(keys):
        parts = parts | {"": TRAIN}
    split = np.array([parts.get(key, -1) for key in keys], np.int64)[codes]
    fault = "is no part of a split. Write train, validation or test (or all three of 0, 1 and 2)"
    table.refuse(split < 0, column, f"{fault}, or exclude it")
    return split


def read_groups(table: Table, column: str) -> NDArray[np.int64]:
    """Each row's group, numbered in order of appearance. A blank is a group of its own."""
    codes, texts = table.distinct(column)
    keys = [class_key(text) for text in texts]
    return number([keys[code] or row for row, code in enumerate(codes.tolist())])


def number(keys: Sequence[object]) -> NDArray[np.int64]:
    """Give equal keys the same number, in order of appearance."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def join(groups: NDArray[np.int64], others: NDArray[np.int64]) -> NDArray[np.int64]:
    """The smallest groups that divide neither kind."""
    from scipy.sparse import coo_array, csgraph

    n = len(groups)
    links = coo_array((np.ones(n), (groups, n + others)), shape=(2 * n, 2 * n))
    return number(csgraph.connected_components(links, directed=False)[1][groups].tolist())


def without_copies(groups: NDArray[np.int64], copies: NDArray[np.int64]) -> NDArray[np.int64]:
    """The groups, with each copy of an earlier row on its own."""
    rows, first = np.arange(len(copies)), np.unique(copies, return_index=True)[1][copies]
    return number(np.where(first == rows, groups, -1 - rows).tolist())


def crossings(groups: NDArray[np.int64], split: NDArray[np.int64]) -> list[tuple[int, int]]:
    """For each group that lies in two parts of the split, a row from each."""
    first = np.unique(groups, return_index=True)[1][groups]
    astray = np.flatnonzero(split != split[first])
    astray = astray[np.unique(groups[astray], return_index=True)[1]]
    return list(zip(first[astray].tolist(), astray.tolist(), strict=True))
