"""The words that many texts share, in which an added footer or another language shows."""

from collections import Counter
from collections.abc import Mapping
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from mtlbook._files import digest
from mtlbook._words import quote, some, words_of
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
# So many words in a row seldom repeat by chance, so far fewer rows are enough.
PHRASE, COMMON_PHRASE, UNCOMMON_PHRASE, PHRASE_WAY = 5, 0.03, 0.05, 0.1


def common_words(column: Column, groups: Groups) -> dict[str, float]:
    """Each word, or tag, that is common in some group of rows, with its highest share."""
    return _common(_words(column), groups, COMMON)


def common_phrases(column: Column, groups: Groups) -> dict[str, float]:
    """As `common_words`, for the phrases that begin or end a text. Those may name someone."""
    common = _common(_phrases(column), groups, COMMON_PHRASE)
    return {digest(phrase): share for phrase, share in common.items()}


def new_words(column: Column, common: Mapping[str, float]) -> str:
    """The words that far more of these rows have than in any group, as a phrase, or ""."""
    odd = _too_common(_words(column), common, UNCOMMON, 0.5)
    return f"has {some(odd)} in most of the rows, far more than in training" * bool(odd)


def new_phrase(column: Column, digests: Mapping[str, float]) -> str:
    rows = _phrases(column)
    common = {each: digests[key] for each in _counts(rows) if (key := digest(each)) in digests}
    for phrase in _too_common(rows, common, UNCOMMON_PHRASE, PHRASE_WAY):
        return (
            f"begins or ends with {quote(phrase)} in {_have(rows, phrase).mean():.0%} of the rows, "
            "far more than in training"
        )
    return ""


def lack_all(column: Column, common: Mapping[str, float]) -> NDArray[np.bool_]:
    """Which cells are filled, but with none of these words."""
    lacking = [row.isdisjoint(common) for row in _words(column)]
    return np.asarray(np.logical_and(lacking, column.values != ""))


def _common(rows: list[set[str]], groups: Groups, share: float) -> dict[str, float]:
    large, common = np.flatnonzero(np.bincount(groups.ravel()) >= FEWEST_IN_GROUP), set[str]()
    for each in [rows, *([*compress(rows, (groups == group).any(axis=1))] for group in large)]:
        least = max(share * len(each), FEWEST_TO_STORE)
        common |= {word for word, n in _counts(each).items() if n >= least}
    return {word: highest_share(_have(rows, word), groups, 2) for word in sorted(common)}


def _too_common(
    rows: list[set[str]], common: Mapping[str, float], uncommon: float, way: float
) -> list[str]:
    shares = {word: n / len(rows) for word, n in _counts(rows).items() if n > way * len(rows)}
    usual = {word: common.get(word, uncommon) for word in sorted(shares)}
    odd = [word for word in usual if are_too_many(_have(rows, word), usual[word], way)]
    return sorted(odd, key=lambda word: usual[word] - shares[word])


def _phrases(column: Column) -> list[set[str]]:
    texts = ([*words_of(value, "text")] for value in column.values)
    return [
        {" ".join(words[:PHRASE]), " ".join(words[-PHRASE:])} if len(words) >= PHRASE else set()
        for words in texts
    ]


def _words(column: Column) -> list[set[str]]:
    return [{*words_of(value, column.kind)} for value in column.values]


def _counts(rows: list[set[str]]) -> Counter[str]:
    return Counter(word for row in rows for word in row)


def _have(rows: list[set[str]], word: str) -> NDArray[np.bool_]:
    return np.array([word in row for row in rows])
