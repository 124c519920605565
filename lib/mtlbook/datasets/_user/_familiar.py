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
FEWEST_IN_GROUP = 10
LEVEL = 1e-6  # a table may have thousands of columns
FAR = 10  # widths of the usual range; one such value is no chance


class Familiar(BaseModel):
    """One column: a number's or date's 1st and 99th percentiles, or the `commonest` categories.

    `blank` and `strange` are the shares of empty cells, and of filled cells beyond those, in the
    group of training rows that has the most. So no new mix of the groups looks unfamiliar.
    """

    blank: float
    strange: float = 0
    ends: tuple[float, float] | None = None
    commonest: list[str] = []

    @classmethod
    def of(cls, column: Column, groups: NDArray[np.int64]) -> Self:
        blank, filled = _cells(column)
        found, values = cls(blank=_highest_share(blank, groups)), column.values[filled]
        if len(values) >= FEWEST_TO_LEARN and column.kind in ("number", "date"):
            low, high = np.percentile(values, [1, 99]).tolist()
            found.ends = low, high
        elif len(values) >= FEWEST_TO_LEARN and column.kind == "category":
            counts = Counter(map(str, values)).most_common(COMMONEST)
            found.commonest = [value for value, n in counts if n >= FEWEST_TO_STORE]
        found.strange = _highest_share(found._are_strange(values), groups[filled])
        return found

    def difference(self, column: Column) -> str:
        """How most of these cells differ, in words, or "" if they do not."""
        blank, filled = _cells(column)
        if _are_too_many(blank, self.blank):
            return f"is blank in {blank.mean():.0%} of the rows, far more than in training"
        values = column.values[filled]
        is_odd = _are_too_many(self._are_strange(values), self.strange)
        if not (self.ends and len(values)):
            return "has mostly values that were rare or absent in training" * is_odd
        (low, high), middle = self.ends, np.median(values)
        is_far = max(low - middle, middle - high) > FAR * (high - low or abs(high))
        if is_odd or (is_far and filled.mean() > 0.5 and self.strange < 0.5):
            shown = (_shown(column, value) for value in (middle, low, high))
            return "is typically {}, where training mostly had {} to {}".format(*shown)
        return ""

    def _are_strange(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        if self.ends:
            return (values < self.ends[0]) | (values > self.ends[1])
        if self.commonest:
            return ~np.isin(values.astype(str), self.commonest)
        return np.zeros(len(values), bool)


def familiar_features(
    numbers: NDArray[Any],
    names: Sequence[str],
    columns: Sequence[Column],
    rows: NDArray[np.int64],
    labels: NDArray[np.int64],
) -> dict[str, Familiar]:
    """What these rows show of each named feature. Rows with the same `labels` are a group."""
    sample = np.random.default_rng(0).permutation(rows)[:SAMPLE]
    groups = np.unique(labels[sample], axis=0, return_inverse=True)[1].ravel()
    return {c.name: Familiar.of(c, groups) for c in _each(numbers, names, columns, sample)}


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
    for name, values in zip(names, numbers.T, strict=False):
        yield Column(name, "number", values[rows].astype(float))
    for column in columns:
        yield Column(column.name, column.kind, column.values[rows])


def _cells(column: Column) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which cells are blank, and which filled. A zero is neither, being the same in any unit."""
    values = column.values
    if values.dtype == object:
        blank = values == ""
    else:
        blank = np.isnan(values).all(axis=tuple(range(1, values.ndim)))
    return blank, ~blank & (values != 0 if column.kind == "number" else True)


def _highest_share(odd: NDArray[np.bool_], groups: NDArray[np.int64]) -> float:
    """Of any group, or of all rows. Two imagined rows keep it from 0 and 1."""
    sizes = np.bincount(groups)
    shares = ((np.bincount(groups, odd) + 1) / (sizes + 2))[sizes >= FEWEST_IN_GROUP]
    return float(shares.max(initial=(odd.sum() + 1) / (len(odd) + 2)))


def _are_too_many(odd: NDArray[np.bool_], usual: float) -> bool:
    """Whether their share is over halfway from the usual one to all, and not by chance."""
    from scipy.special import bdtrc

    many, rows = int(odd.sum()), len(odd)
    return many > rows * (1 + usual) / 2 and bool(bdtrc(many - 1, rows, usual) < LEVEL)


def _shown(column: Column, value: float) -> str:
    return str(np.datetime64(int(value // 1), "D")) if column.kind == "date" else f"{value:g}"
