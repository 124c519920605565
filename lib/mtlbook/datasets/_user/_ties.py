"""Which columns go together. One that is out of step with its rows goes with none."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from mtlbook._words import some
from mtlbook.datasets._data import Column
from mtlbook.datasets._user._histogram import DECILES, Sources, as_names
from mtlbook.datasets._user._odd_shares import FEWEST_TO_STORE

MOST_SCALES, PARTNERS, LEVEL = 1000, 5, 0.01
RAREST = 0.05  # of the rows; a rarer value's correlations rest on a handful of them
GONE, CLEAR = 3, 5  # standard errors: of a correlation that is no more, and of its fall
SAME_SPREAD = 0.75  # a new mix of labels can end a tie too, but by narrowing a column


class Scale(BaseModel):
    """A column as numbers: whether it is the category `value`, or its place among the `cuts`."""

    column: str
    value: str | None = None
    cuts: list[float] = []
    spread: float = 0

    def of(self, values: NDArray[Any]) -> NDArray[np.float64]:
        if self.value is not None:
            return np.asarray(as_names(values) == self.value, float)
        places = (np.searchsorted(self.cuts, values, side) for side in ("left", "right"))
        return np.asarray(sum(places), float)


class Tie(BaseModel):
    """A column's scale, then its partners'. The first partner has this `correlation` with it.

    `rows` is how many showed that, and `effect` how many of them are worth one independent row.
    """

    scales: list[Scale]
    correlation: float
    rows: int
    effect: float

    def broken(self, cells: Mapping[str, NDArray[Any]]) -> str:
        """In words, if the column is as varied as ever but goes with no partner, or else ""."""
        numbers = np.column_stack([scale.of(cells[scale.column]) for scale in self.scales])
        rows, usual = len(numbers), np.array([scale.spread for scale in self.scales])
        luck = (self.effect * (1 / self.rows + 1 / rows)) ** 0.5
        if self.correlation < CLEAR * luck or (numbers.std(axis=0) < SAME_SPREAD * usual)[:2].any():
            return ""
        standard = _standard(numbers)
        if np.abs(standard[:, 0] @ standard[:, 1:]).max() > GONE * rows**0.5:
            return ""
        partners = dict.fromkeys(scale.column for scale in self.scales[1:])
        return f"went with {some([*partners])} in training, and here does not"


def find_ties(
    columns: Iterable[Column], groups: NDArray[np.int64], sources: Sources
) -> dict[str, Tie]:
    """The ties that hold in all the rows and within their `groups`, so the labels make none."""
    from scipy.special import ndtri

    if not (found := [*islice(_scales(columns), MOST_SCALES)]):
        return {}
    scales, numbers = zip(*found, strict=True)
    standard, rows = _standard(np.column_stack(numbers)), len(groups)
    within = standard - pd.DataFrame(standard).groupby(groups).transform("mean").to_numpy()
    overall, inside = (each.T @ each / rows for each in (standard, within))
    names, ties = np.array([scale.column for scale in scales]), dict[str, Tie]()
    strengths = np.minimum(abs(overall), abs(inside)) * (overall * inside > 0)
    strengths[names[:, None] == names] = 0
    by_luck = -ndtri(LEVEL / 2 / len(scales)) / rows**0.5
    for own in strengths.max(axis=1).argsort():  # so a column keeps its strongest
        if partners := [k for k in (-strengths[own]).argsort() if strengths[own, k] > by_luck]:
            ties[scales[own].column] = Tie(
                scales=[scales[k] for k in (own, *partners[:PARTNERS])],
                correlation=strengths[own, partners[0]],
                rows=rows,
                effect=_design_effect(standard[:, own] * standard[:, partners[0]], sources),
            )
    return ties


def _scales(columns: Iterable[Column]) -> Iterator[tuple[Scale, NDArray[np.float64]]]:
    for column in columns:
        scales, values = [], column.values
        least = max(RAREST * len(values), FEWEST_TO_STORE)
        if column.kind == "category":
            common = (value for value, n in Counter(map(str, values)).items() if n >= least)
            scales = [Scale(column=column.name, value=value) for value in common]
        elif column.kind in ("number", "date") and not np.isnan(values).all():
            cuts = np.unique(np.nanquantile(values, DECILES, method="lower")).tolist()
            scales = [Scale(column=column.name, cuts=cuts)]
        for scale in scales:
            numbers = scale.of(values)
            if len(values) - np.bincount(numbers.astype(int)).max() >= least:
                scale.spread = float(numbers.std())
                yield scale, numbers


def _standard(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    spreads = numbers.std(axis=0)
    return np.asarray((numbers - numbers.mean(axis=0)) / np.where(spreads, spreads, 1))


def _design_effect(products: NDArray[np.float64], sources: Sources) -> float:
    if sources is None:
        return 1
    totals = np.bincount(sources, products - products.mean())
    return max(float(totals @ totals / len(products)), 1)
