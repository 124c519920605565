"""The words that many texts share, in which an added footer or another language shows."""

from collections import Counter
from collections.abc import Mapping
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from mtlbook._words import some, words_of
from mtlbook.datasets._data import Column
from mtlbook.datasets._user._odd_shares import (
    FEWEST_IN_GROUP,
    FEWEST_TO_STORE,
    Groups,
    are_too_many,
    highest_share,
)

COMMON = 0.2  # of a group's rows
UNCOMMON = 0.3  # the share that any other word is given, with a margin for luck


def common_words(column: Column, groups: Groups) -> dict[str, float]:
    """Each word, or tag, that is common in some group of rows, with its highest share."""
    rows, common = _words(column), set[str]()
    large = np.flatnonzero(np.bincount(groups.ravel()) >= FEWEST_IN_GROUP)
    for each in [rows, *([*compress(rows, (groups == group).any(axis=1))] for group in large)]:
        least = max(COMMON * len(each), FEWEST_TO_STORE)
        common |= {word for word, n in _counts(each).items() if n >= least}
    return {word: highest_share(_have(rows, word), groups, 2) for word in sorted(common)}


def new_words(column: Column, common: Mapping[str, float]) -> str:
    """The words that far more of these rows have than in any group, as a phrase, or ""."""
    rows = _words(column)
    shares = {word: n / len(rows) for word, n in _counts(rows).items() if n > len(rows) / 2}
    usual = {word: common.get(word, UNCOMMON) for word in sorted(shares)}
    odd = [word for word in usual if are_too_many(_have(rows, word), usual[word])]
    odd.sort(key=lambda word: usual[word] - shares[word])
    return f"has {some(odd)} in most of the rows, far more than in training" * bool(odd)


def _words(column: Column) -> list[set[str]]:
    return [{*words_of(value, column.kind)} for value in column.values]


def _counts(rows: list[set[str]]) -> Counter[str]:
    return Counter(word for row in rows for word in row)


def _have(rows: list[set[str]], word: str) -> NDArray[np.bool_]:
    return np.array([word in row for row in rows])
