"""A column's histogram, in which a change to only some of its cells shows."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from mtlbook._words import quote
from mtlbook.datasets._data import Column
from mtlbook.datasets._user._odd_shares import Groups, highest_share

DECILES = np.linspace(0, 1, 11)
LEAST_SURPLUS, LUCK = 0.1, 4  # the latter over the root of the rows

Sources = NDArray[np.int64] | None  # each row's person or site, if the study names them


class Histogram(BaseModel):
    """Each bin's `ceiling` is its highest share of any group, so no mix of them passes it.

    A category has a bin for each of `names`, and one for the rest. A number, a date or a text's
    length has one for each of `cuts`, and for each gap around them. The last is for blanks.
    `effect` is how many rows are worth one independent row, where some are of one person or site.
    """

    names: list[str] = []
    cuts: list[float] = []
    ceilings: list[float] = []
    effect: float = 1

    @classmethod
    def of(cls, column: Column, groups: Groups, names: list[str], sources: Sources) -> Self:
        found = cls(names=names)
        if column.kind != "category":
            found.cuts = np.unique(np.nanquantile(_sizes(column), DECILES, method="lower")).tolist()
        bins, n_bins = found._bins(column), len(names) + 2 * len(found.cuts) + 2
        found.ceilings = [round(highest_share(bins == k, groups, 2), 3) for k in range(n_bins)]
        if sources is not None:
            counts = np.bincount(sources * n_bins + bins, minlength=(sources.max() + 1) * n_bins)
            found.effect = _design_effect(counts.reshape(-1, n_bins))
        return found

    def surplus(self, column: Column, show: Callable[[float], str]) -> str:
        """The most overfull bin in words, if many cells lie above the ceilings, or else ""."""
        rows = len(column.values)
        shares = np.bincount(self._bins(column), minlength=len(self.ceilings)) / rows
        over = np.maximum(shares - self.ceilings, 0)
        if over.sum() <= max(LEAST_SURPLUS, LUCK * (self.effect / rows) ** 0.5):
            return ""
        worst = int(over.argmax())
        unit = " characters long" * (column.kind in ("text", "tags"))
        words = [*map(quote, self.names), "something rare or absent in training", "blank"]
        if self.cuts:
            cuts = [*map(show, self.cuts)]
            gaps = [*map("between {} and {}".format, cuts, cuts[1:]), f"above {cuts[-1]}"]
            each = [f"below {cuts[0]}", *(w for both in zip(cuts, gaps, strict=True) for w in both)]
            words = [*(word + unit for word in each), "blank"]
        return (
            f"is {words[worst]} in {shares[worst]:.0%} of the rows, where training had at most "
            f"{self.ceilings[worst]:.0%}"
        )

    def _bins(self, column: Column) -> NDArray[Any]:
        if column.kind == "category":
            found = pd.Index(self.names).get_indexer(pd.Index(as_names(column.values)))
            return np.where(found < 0, len(self.names) + (column.values == ""), found)
        cuts, sizes = np.array(self.cuts), _sizes(column)
        found = cuts.searchsorted(sizes, "left") + cuts.searchsorted(sizes, "right")
        return np.asarray(found + np.isnan(sizes))  # NaN sorts last


def as_names(values: NDArray[Any]) -> NDArray[Any]:
    """Categories as text. NumPy's own text would give every cell the room of the longest."""
    return np.array([*map(str, values)], object)


def _design_effect(counts: NDArray[np.int64]) -> float:
    """The variance of the bins' totals, from (sources, bins), over that of independent rows."""
    shares = counts.sum(axis=0) / counts.sum()
    variance = ((counts - counts.sum(axis=1, keepdims=True) * shares) ** 2).sum()
    return max(float(variance / (counts.sum() * (1 - shares @ shares) or 1)), 1)


def _sizes(column: Column) -> NDArray[Any]:
    if column.values.dtype == object:
        return np.array([len(text) or np.nan for text in column.values])
    return column.values
