"""From a table's columns to rows of features, by what its training rows alone show."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse

from mtlbook._errors import InputError
from mtlbook._words import WORD, count, quote, some, words_of
from mtlbook.datasets import Column

MOST_WORDS, MOST_CATEGORIES = 10_000, 1000  # of one column; the commonest are kept
FEWEST_ROWS = 3  # rarer values get no indicator, which teaches what to do with an unseen one
MOST_LEVELS = 255  # a number with so few values also gets an indicator for each
CLIP = 10.0  # standard deviations; one wild cell must not swamp its row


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

        amounts = _amounts(numbers, columns)[rows]
        with np.errstate(invalid="ignore", divide="ignore"):  # a column may be blank throughout
            scaler = StandardScaler().fit(amounts)
        n_levels = [len(np.unique(values)) for values in numbers[rows].T] if levels else []
        levelled = [j for j, n in enumerate(n_levels) if 2 < n <= min(MOST_LEVELS, len(rows) / 20)]
        vocabularies, idfs = [], []
        for column in _worded(numbers, levelled, columns):
            words, idf = [], []
            with suppress(ValueError):  # no value is common enough
                vectoriser = _vectoriser(column).fit(column.values[rows])
                words, idf = vectoriser.get_feature_names_out().tolist(), vectoriser.idf_.tolist()
            vocabularies.append(words)
            idfs.append(idf if column.kind == "text" else [1.0] * len(words))
        return cls(
            mean=np.nan_to_num(scaler.mean_[:-1]).tolist(),
            scale=np.sqrt(np.nan_to_num(scaler.var_[:-1])).tolist(),
            levelled=levelled,
            vocabularies=vocabularies,
            idfs=idfs,
        )

    def transform(self, numbers: NDArray[Any], columns: Sequence[Column]) -> Any:
        """A sparse (n, d) matrix. A blank number is the mean, and an unseen value is all zeros."""
        scale = np.where(np.array(self.scale) > 0, self.scale, np.inf)
        amounts = _amounts(numbers, columns)[:, :-1]
        worded = (
            _worded(numbers, self.levelled, columns) if amounts.shape[1] == len(scale) else None
        )
        if worded is None or len(worded) != len(self.vocabularies):
            raise InputError("These columns, or their lists' lengths, are not those of the study.")
        standard = (amounts - self.mean) / scale
        parts = [
            sparse.csr_array(np.nan_to_num(standard).clip(-CLIP, CLIP) * _shares(numbers, columns))
        ]
        for column, words, idf in zip(worded, self.vocabularies, self.idfs, strict=True):
            if words:
                vectoriser = _vectoriser(column).set_params(vocabulary=words)
                vectoriser.idf_ = np.array(idf)
                parts.append(vectoriser.transform(column.values))
        return sparse.csr_array(sparse.hstack(parts), dtype=np.float32)

    def unknown_categories(self, columns: Sequence[Column]) -> list[str]:
        """Notes on cells that get no feature: a recoded column would be ignored in silence."""
        notes, worded = [], (column for column in columns if column.values.dtype == object)
        for column, words in zip(worded, self.vocabularies[len(self.levelled) :], strict=False):
            known, kind = set(words), column.kind
            if unknown := [v for v in column.values if v and known.isdisjoint(words_of(v, kind))]:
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
        return TfidfVectorizer(min_df=FEWEST_ROWS, max_features=MOST_WORDS, **words)
    split = str.splitlines if column.kind == "tags" else lambda value: [value]
    return TfidfVectorizer(
        analyzer=split, min_df=FEWEST_ROWS, max_features=MOST_CATEGORIES, binary=True, norm=None
    )


def _worded(numbers: NDArray[Any], levelled: list[int], columns: Sequence[Column]) -> list[Column]:
    """The columns that become indicators, or weights of words."""
    levels = [
        Column("", "category", numbers[:, j].astype(np.float32).astype(str)) for j in levelled
    ]
    return [*levels, *(column for column in columns if column.values.dtype == object)]


def _blocks(numbers: NDArray[Any], columns: Sequence[Column]) -> list[NDArray[Any]]:
    amounts = (column for column in columns if column.values.dtype != object)
    return [numbers, *(c.values if c.kind == "vector" else _calendar(c.values) for c in amounts)]


def _amounts(numbers: NDArray[Any], columns: Sequence[Column]) -> NDArray[np.float64]:
    """All that is standardised, and a last column of zeros, since a scaler needs at least one."""
    return np.hstack([*_blocks(numbers, columns), np.zeros((len(numbers), 1))])


def _shares(numbers: NDArray[Any], columns: Sequence[Column]) -> NDArray[np.float64]:
    """A list of numbers, however long, weighs as much as one plain number."""
    others = _blocks(numbers, columns)[1:]
    shares = (np.full(block.shape[1], max(block.shape[1], 1) ** -0.5) for block in others)
    return np.concatenate([np.ones(numbers.shape[1]), *shares])


def _calendar(days: NDArray[np.float64]) -> NDArray[np.float64]:
    """The trend, whether there is a date, the place in the year and the day, and the weekday."""
    turns = 2 * np.pi * np.column_stack([days / 365.2425, days % 1])
    weekday = np.floor(days[:, None]) % 7 == np.arange(7)
    return np.column_stack([days, np.isnan(days), np.sin(turns), np.cos(turns), weekday])
