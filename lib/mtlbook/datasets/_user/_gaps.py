"""A category's missing values, which R saves as NA and pandas as a blank."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mtlbook._words import MISSING_WORDS, count, quote
from mtlbook.datasets._data import Column

GAPS = MISSING_WORDS | {""}


def with_gaps_as_trained(
    columns: Sequence[Column], vocabularies: Sequence[Sequence[str]]
) -> tuple[tuple[Column, ...], list[str]]:
    """The columns, where a gap that training lacks gives way to one that they lack; and notes.

    Training keeps each spelling as a category, since NA may be Namibia.
    """
    found, notes = [*columns], []
    worded = (k for k, column in enumerate(columns) if column.values.dtype == object)
    for k, known in zip(worded, vocabularies, strict=False):
        column, trained = columns[k], GAPS.intersection(known)
        seen = GAPS.intersection(column.values) if column.kind == "category" else trained
        # Beside any other gap, "none" is a value.
        lacking = trained - seen - ({"none"} if len(trained) > 1 else set())
        new = seen - trained - ({"none"} if len(seen) > 1 else set())
        if new and len(lacking) == 1:
            (gap,), rows = lacking, np.isin(column.values, [*new])
            found[k] = replace(column, values=np.where(rows, gap, column.values))
            notes.append(
                f"In column {quote(column.name)}, {' or '.join(map(_shown, sorted(new)))} is read "
                f"as {_shown(gap)}, which training had, in {count(rows.sum(), 'row')}."
            )
    return tuple(found), notes


def _shown(gap: str) -> str:
    return quote(gap) if gap else "a blank"
