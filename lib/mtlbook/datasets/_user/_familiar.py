"""What a table's features looked like in training, and which look different in new rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from mtlbook._words import quote
from mtlbook.datasets._data import Column

SAMPLE, FEWEST_TO_LEARN, COMMONEST = 10_000, 20, 20
FEWEST_TO_STORE = 3  # rows; a rarer category may be someone's name
FEWEST_OUTSIDE = 5  # among many columns, fewer rows would pass some percentile by chance
FAR = 10  # widths of the usual range; one such value is no chance


class Familiar(BaseModel):
    """One column: the share of `blank` cells, a number's or date's 1st and 99th percentiles, and
    the `commonest` categories, with the share of the filled cells that they `cover`."""

    blank: float
    ends: tuple[float, float] | None = None
    commonest: list[str] = []
    cover: float = 0

    @classmethod
    def of(cls, column: Column) -> Self:
        blank, values = _filled(column)
        found = cls(blank=blank)
        if len(values) >= FEWEST_TO_LEARN and column.kind in ("number", "date"):
            low, high = np.percentile(values, [1, 99]).tolist()
            found.ends = low, high
        elif len(values) >= FEWEST_TO_LEARN and column.kind == "category":
            counts = Counter(values).most_common(COMMONEST)
            found.commonest = [value for value, n in counts if n >= FEWEST_TO_STORE]
            found.cover = float(np.isin(values, found.commonest).mean())
        return found

    def difference(self, column: Column) -> str:
        """How most of these cells differ, in words, or "" if they do not."""
        blank, values = _filled(column)
        if blank > self.blank + 0.5:
            return f"is blank in {blank:.0%} of the rows, against {self.blank:.0%} in training"
        if self.ends and len(values):
            low, high = self.ends
            beyond = np.maximum(low - values, values - high)
            enough = (beyond > 0).sum() >= FEWEST_OUTSIDE or np.median(beyond) > FAR * (high - low)
            if enough and (beyond > 0).mean() > 0.5:
                shown = (_shown(column, value) for value in (np.median(values), low, high))
                return "is typically {}, where training mostly had {} to {}".format(*shown)
        judged = self.cover and len(values) >= FEWEST_OUTSIDE
        if judged and np.isin(values, self.commonest).mean() < self.cover - 0.5:
            return "has mostly values that were rare or absent in training"
        return ""


def familiar_features(
    numbers: NDArray[Any], names: Sequence[str], columns: Sequence[Column], rows: NDArray[np.int64]
) -> dict[str, Familiar]:
    """What these rows show of each named feature."""
    sample = np.random.default_rng(0).permutation(rows)[:SAMPLE]
    return {column.name: Familiar.of(column) for column in _each(numbers, names, columns, sample)}


def unfamiliar_features(
    numbers: NDArray[Any],
    names: Sequence[str],
    columns: Sequence[Column],
    known: Mapping[str, Familiar],
) -> tuple[list[str], list[str]]:
    """The features that are unlike those of training, and notes on them."""
    sample = np.random.default_rng(0).permutation(len(numbers))[:SAMPLE]
    every = (column for column in _each(numbers, names, columns, sample) if column.name in known)
    found = {c.name: how for c in every if (how := known[c.name].difference(c))}
    notes = [f"Warning: column {quote(name)} {how}." for name, how in found.items()]
    if len(notes) > 5:
        notes[5:] = [f"Warning: {len(notes) - 5:,} more columns are unlike those of training."]
    advice = (
        "The measured accuracy does not hold for such rows. Look for changed units, % signs or "
        "codes. If new rows will always differ so, as later dates do, exclude the column and "
        "train again."
    )
    return [*found], [*notes, advice] if found else []


def _each(
    numbers: NDArray[Any], names: Sequence[str], columns: Sequence[Column], rows: NDArray[np.int64]
) -> Iterator[Column]:
    for j, name in enumerate(names):
        yield Column(name, "number", numbers[rows, j].astype(float))
    for column in columns:
        yield Column(column.name, column.kind, column.values[rows])


def _filled(column: Column) -> tuple[float, NDArray[Any]]:
    """The share of blanks, and the other values. Zeros go too, being the same in any unit."""
    values = column.values
    if values.dtype == object:
        blank = values == ""
    else:
        blank = np.isnan(values).all(axis=tuple(range(1, values.ndim)))
    return float(blank.mean()), values[~blank & (values != 0 if column.kind == "number" else True)]


def _shown(column: Column, value: float) -> str:
    return str(np.datetime64(int(value // 1), "D")) if column.kind == "date" else f"{value:g}"
