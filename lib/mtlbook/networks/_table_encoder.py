"""From a table's columns to rows of features, by what its training rows alone show."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse

from mtlbook._errors import InputError
from mtlbook._words import WORD, count, quote, some, words_of
from mtlbook.datasets import STILL, Column
from mtlbook.networks._table_numbers import FEWEST_ROWS, are_wild, indicators

MOST_WORDS, MOST_CATEGORIES = 10_000, 1000  # of one column; the commonest are kept
FEWEST_TEXTS = 2  # that have a word; short texts cannot spare more, and one may hold a name
MOST_LEVELS = 255  # a number with so few values also gets an indicator for each
ROWS_A_LEVEL = 50  # for those indicators to have their full weight
CLIP = 10.0  # standard deviations; one wild cell must not swamp its row
# Raise it when a table would give other features. Unlike TRAINING_VERSION, it spares photos' runs.
ENCODING_VERSION = 3
OTHER_COLUMNS = "These columns, or their lists' lengths, are not those of the study."


class TableEncoder(BaseModel):
    """What scikit-learn's encoders learnt, as plain values that JSON can hold."""

    mean: list[float]
    scale: list[float]
    levelled: list[int]
    vocabularies: list[list[str]]
    idfs: list[list[float]]

    @classmethod
    def fit(
        cls, numbers: NDArray[Any], columns: Sequence[Column], rows: NDArray[np.int64], levels: bool
    ) -> Self:
        """With `levels`, a network can give each common value of a number a meaning of its own."""
        from sklearn.preprocessing import StandardScaler

        spare = np.zeros((len(numbers), 1))  # since a scaler needs at least one column
        amounts = np.hstack([*_blocks(numbers, columns), spare])[rows]
        own: dict[int, list[str]] = {}
        for j, values in enumerate(numbers[rows].T):
            distinct, sizes = np.unique(values.astype(np.float32), return_counts=True)
            amounts[are_wild(values, distinct), j] = np.nan  # or they would flatten the rest
            are_few = levels and 2 < len(distinct) <= min(MOST_LEVELS, len(rows) / 20)
            common = distinct[(sizes >= FEWEST_ROWS) & (are_few | np.isnan(distinct))]
            if len(common):
                own[j] = sorted(common.astype(str).tolist())
        with np.errstate(invalid="ignore", divide="ignore"):  # a column may be blank throughout
            scaler = StandardScaler().fit(amounts)
        scale = np.sqrt(np.nan_to_num(scaler.var_[:-1]))
        # Standardised, a nightly job's jitter would make the next hour look wild.
        scale[[k for k in _cycles(numbers, columns) if scale[k] < STILL]] = 0
        vocabularies = [*own.values()]
        # Many indicators would let a network learn few rows by heart, so they then start faint.
        weight = min(1, len(rows) / ROWS_A_LEVEL / max(sum(map(len, vocabularies)), 1))
        idfs = [[1.0 if word == "nan" else weight for word in each] for each in vocabularies]
        for column in _worded(columns):
            words, idf = [], []
            with suppress(ValueError):  # no value is common enough
                vectoriser = _vectoriser(column).fit(column.values[rows])
                words, idf = vectoriser.get_feature_names_out().tolist(), vectoriser.idf_.tolist()
            vocabularies.append(words)
            idfs.append(idf if column.kind == "text" else [1.0] * len(words))
        return cls(
            mean=np.nan_to_num(scaler.mean_[:-1]).tolist(),
            scale=scale.tolist(),
            levelled=[*own],
            vocabularies=vocabularies,
            idfs=idfs,
        )

    def transform(self, numbers: NDArray[Any], columns: Sequence[Column]) -> Any:
        """A sparse (n, d) matrix. A blank number is the mean, and an unseen category all zeros."""
        worded, n = _worded(columns), len(self.levelled)
        if n + len(worded) != len(self.vocabularies):
            raise InputError(OTHER_COLUMNS)
        parts = [sparse.csr_array(np.nan_to_num(self.amounts(numbers, columns)))]
        for j, levels, weights in zip(self.levelled, self.vocabularies, self.idfs, strict=False):
            values = numbers[:, j]
            if not self.scale[j]:  # a checkbox, which new rows may leave unticked by a 0
                values = np.where((values == 0) & (self.mean[j] != 0), np.nan, values)
            parts += [indicators(values, levels) * np.array(weights)] if levels else []
        for column, words, idf in zip(worded, self.words, self.idfs[n:], strict=True):
            if words:
                vectoriser = _vectoriser(column).set_params(vocabulary=words)
                vectoriser.idf_ = np.array(idf)
                parts.append(vectoriser.transform(column.values))
        return sparse.csr_array(sparse.hstack(parts), dtype=np.float32)

    def amounts(self, numbers: NDArray[Any], columns: Sequence[Column]) -> NDArray[np.float64]:
        """The first columns of `transform`, which are standardised, but with NaN for a blank."""
        blocks = _blocks(numbers, columns)
        if (amounts := np.hstack(blocks, dtype=np.float64)).shape[1] != len(self.scale):
            raise InputError(OTHER_COLUMNS)
        standard = (amounts - self.mean) / np.where(np.array(self.scale) > 0, self.scale, np.inf)
        return np.asarray(standard.clip(-CLIP, CLIP) * _shares(blocks))

    @property
    def n_features(self) -> int:
        """How many columns `transform` gives."""
        return len(self.mean) + sum(map(len, self.vocabularies))

    @property
    def words(self) -> list[list[str]]:
        """The vocabulary of each category, text and list of tags."""
        return self.vocabularies[len(self.levelled) :]

    @property
    def level_columns(self) -> list[int]:
        """Where `transform` puts the indicators of numbers' values, which trees do not need."""
        words = (word for each in self.vocabularies[: len(self.levelled)] for word in each)
        return [k for k, word in enumerate(words, len(self.mean)) if word != "nan"]

    def jitter(self, numbers: NDArray[Any], columns: Sequence[Column]) -> NDArray[np.float64]:
        """How far each feature can move and mean nothing: 0, but for a date's season and hour."""
        shares, most = _shares(_blocks(numbers, columns)), np.zeros(self.n_features)
        for k in _cycles(numbers, columns):
            most[k] = STILL * shares[k] / (self.scale[k] or 1)
        return most

    @staticmethod
    def places(numbers: NDArray[Any], columns: Sequence[Column]) -> dict[int, slice]:
        """Where `transform` puts each date or list of numbers, by its place among `columns`."""
        rowless = [replace(column, values=column.values[:0]) for column in columns]
        ends = np.cumsum([block.shape[1] for block in _blocks(numbers, rowless)]).tolist()
        which = (j for j, column in enumerate(columns) if column.values.dtype != object)
        return {j: slice(*both) for j, both in zip(which, pairwise(ends), strict=True)}

    @classmethod
    def trends(cls, numbers: NDArray[Any], columns: Sequence[Column]) -> dict[int, Column]:
        """Where `transform` puts each date as a number of days."""
        places = cls.places(numbers, columns).items()
        return {block.start: columns[j] for j, block in places if columns[j].kind != "vector"}

    def wide_blocks(self, n_rows: int) -> list[slice]:
        """Where `transform` puts each text or category that has many features for so many rows."""
        ends = np.cumsum([len(self.mean), *map(len, self.vocabularies)])[len(self.levelled) :]
        return [slice(a, b) for a, b in pairwise(ends) if (b - a) * ROWS_A_LEVEL > n_rows]

    def unknown_categories(self, columns: Sequence[Column], embeds: bool = False) -> list[str]:
        """Notes on cells that get no feature: a recoded column would be ignored in silence.

        With `embeds`, a text encoder reads any text.
        """
        notes, worded = [], _worded(columns)
        for column, words in zip(worded, self.words, strict=False):
            known, kind = set(words), column.kind
            unknown = [v for v in column.values if v and known.isdisjoint(words_of(v, kind))]
            if unknown and not (embeds and kind == "text"):
                what = "value was" if kind == "category" else "words were all"
                notes.append(
                    f"Column {quote(column.name)} tells the model nothing in "
                    f"{count(len(unknown), 'row')} of {len(column.values):,}, where its {what} "
                    f"rare or absent in training: {some(dict.fromkeys(unknown))}."
                )
        return notes


@dataclass(frozen=True)
class SparseRows:
    """A sparse matrix that a network reads one dense batch at a time."""

    matrix: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.matrix.shape)

    def __getitem__(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        return np.asarray(self.matrix[rows].toarray())


def _vectoriser(column: Column) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    if column.kind == "text":
        words = {"token_pattern": WORD, "ngram_range": (1, 2), "sublinear_tf": True}
        return TfidfVectorizer(min_df=FEWEST_TEXTS, max_features=MOST_WORDS, **words)
    split = str.splitlines if column.kind == "tags" else lambda value: [value]
    return TfidfVectorizer(
        analyzer=split, min_df=FEWEST_ROWS, max_features=MOST_CATEGORIES, binary=True, norm=None
    )


def _worded(columns: Sequence[Column]) -> list[Column]:
    """The columns that become indicators, or weights of words."""
    return [column for column in columns if column.values.dtype == object]


def _blocks(numbers: NDArray[Any], columns: Sequence[Column]) -> list[NDArray[Any]]:
    """All that is standardised: the plain numbers, and then each list of numbers or date."""
    amounts = (column for column in columns if column.values.dtype != object)
    return [numbers, *(c.values if c.kind == "vector" else _calendar(c.values) for c in amounts)]


def _shares(blocks: list[NDArray[Any]]) -> NDArray[np.float64]:
    """A list of numbers, however long, weighs as much as one plain number."""
    numbers, *others = blocks
    shares = (np.full(block.shape[1], max(block.shape[1], 1) ** -0.5) for block in others)
    return np.concatenate([np.ones(numbers.shape[1]), *shares])


def _calendar(days: NDArray[np.float64]) -> NDArray[np.float64]:
    """The trend, whether there is a date, the place in the year and the day, and the weekday."""
    turns = 2 * np.pi * np.column_stack([days / 365.2425, days % 1])
    weekday = np.floor(days[:, None]) % 7 == np.arange(7)
    return np.column_stack([days, np.isnan(days), np.sin(turns), np.cos(turns), weekday])


def _cycles(numbers: NDArray[Any], columns: Sequence[Column]) -> list[int]:
    """Where `transform` puts the sines and cosines of `_calendar`."""
    return [trend + k for trend in TableEncoder.trends(numbers, columns) for k in range(2, 6)]
