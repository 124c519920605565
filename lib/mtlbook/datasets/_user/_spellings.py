"""Categories that another program has respelt: R's NA is pandas' blank, and 007 comes back as 7."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mtlbook._words import MISSING_WORDS, quote
from mtlbook.datasets._data import Column
from mtlbook.datasets._user._classes import BLANKED, repadded, respelt

GAPS = MISSING_WORDS | {""}
MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)?[ t]?(?:(\d\d?):(\d\d)(?::(\d\d)(?:\.0+)?)?)?")


def spelt_as_trained(
    columns: Sequence[Column], vocabularies: Sequence[Sequence[str]]
) -> tuple[tuple[Column, ...], list[str]]:
    """The columns with training's spellings, where those are clear, and notes."""
    found, notes = [*columns], []
    worded = (k for k, column in enumerate(columns) if column.values.dtype == object)
    for k, words in zip(worded, vocabularies, strict=False):
        if (column := columns[k]).kind != "category":
            continue
        seen, known = {*column.values}, {*words}
        meant = repadded(seen, known) | respelt(seen, known, _moment)
        if "" in seen and "none" in known - seen:  # a value, for which a true gap must not pass
            notes.append(BLANKED.format(f"column {quote(column.name)}", "'None'"))
        # Training keeps each spelling of a gap as a category, since NA may be Namibia.
        elif len(gone := GAPS & known - seen - {"none"}) == 1:
            meant |= dict.fromkeys(GAPS & seen - known, *gone)
        if meant:
            values = np.array([meant.get(value, value) for value in column.values], object)
            found[k], first = replace(column, values=values), min(meant)
            given, read = (quote(each) if each else "a blank" for each in (first, meant[first]))
            notes.append(
                f"Column {quote(column.name)} is read as training spelt it, with {given} as {read}"
                + (", and so on." if len(meant) > 1 else ".")
            )
    return tuple(found), notes


def _moment(text: str) -> tuple[str | int, ...] | None:
    """A date or a time, whatever zeros it is written with."""
    parts = MOMENT.fullmatch(text) if text else None
    return (parts[1], *map(int, parts.groups("0")[1:])) if parts else None
