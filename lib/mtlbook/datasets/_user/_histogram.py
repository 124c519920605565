"""A column's histogram, in which a change to only some of its cells shows."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from mtlbook._words import quote
from mtlbook.datasets._data import Column
from mtlbook.datasets._user._odd_shares import highest_share

DECILES = np.linspace(0, 1, 11)
LEAST_SURPLUS, LUCK = 0.1, 4  # the latter over the root of the rows


class Histogram(BaseModel):
    """Each bin's `ceiling` is its highest share of any group, so no mix of them passes it.

    A category has a bin for each of `names`, and one for the rest. A number, a date or a text's
    length has one for each of `cuts`, and for each gap around them. The last is for blanks.
    """

    names: list[str] = []
    cuts: list[float] = []
    ceilings: list[float] = []

    @classmethod
    def of(cls, column: Column, groups: NDArray[np.int64], names: list[str]) -> Self:
        found = cls(names=names)
        if column.kind != "category":
            found.cuts = np.unique(np.nanquantile(_sizes(column), DECILES, method="lower")).tolist()
        bins, n_bins = found._bins(column), len(names) + 2 * len(found.cuts) + 2
        found.ceilings = [round(highest_share(bins == k, groups, 2), 3) for k in range(n_bins)]
        return found

    def surplus(self, column: Column, show: Callable[[float], str]) -> str:
        """The most overfull bin in words, if many cells lie above the ceilings, or else ""."""
        rows = len(column.values)
        shares = np.bincount(self._bins(column), minlength=len(self.ceilings)) / rows
        over = np.maximum(shares - self.ceilings, 0)
        if over.sum() <= max(LEAST_SURPLUS, LUCK / rows**0.5):
            return ""
        worst = int(over.argmax())
        unit = " characters long" * (column.kind in ("text", "tags"))
        words = [*map(quote, self.names), "another value", "blank"]
        if self.cuts:
            cuts = [*map(show, self.cuts)]
            gaps = [*map("between {} and {}".format, cuts, cuts[1:]), f"above {cuts[-1]}"]
            each = [f"below {cuts[0]}", *(w for both in zip(cuts, gaps, strict=True) for w in both)]
            words = [*(word + unit for word in each), "blank"]
        return f"is {words[worst]} in {shares[worst]:.0%} of the rows, far more than in training"

    def _bins(self, column: Column) -> NDArray[Any]:
        if column.kind == "category":
            found = pd.Index(self.names).get_indexer(pd.Index(column.values.astype(str)))
            return np.where(found < 0, len(self.names) + (column.values == ""), found)
        cuts, sizes = np.array(self.cuts), _sizes(column)
        found = cuts.searchsorted(sizes, "left") + cuts.searchsorted(sizes, "right")
        return np.asarray(found + np.isnan(sizes))  # NaN sorts last


def _sizes(column: Column) -> NDArray[Any]:
    if column.values.dtype == object:
        return np.array([len(text) or np.nan for text in column.values])
    return column.values
