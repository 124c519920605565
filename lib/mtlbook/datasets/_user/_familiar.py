"""What the features, or the images, looked like in training, and how new ones look different."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from mtlbook._words import count, quote, some
from mtlbook.datasets._data import STILL, Column, ImageFiles
from mtlbook.datasets._images._looks import LOOKS, looks
from mtlbook.datasets._user._codes import are_codes
from mtlbook.datasets._user._common_words import (
    common_phrases,
    common_words,
    lack_all,
    new_phrase,
    new_words,
)
from mtlbook.datasets._user._histogram import Histogram, Sources, as_names
from mtlbook.datasets._user._odd_shares import (
    FEWEST_TO_STORE,
    Groups,
    are_too_many,
    highest_share,
    label_groups,
    share_in_small_classes,
)
from mtlbook.datasets._user._ties import Tie, find_ties

SAMPLE, FEWEST_TO_LEARN, COMMONEST = 10_000, 20, 20
TRAINING_IMAGES, NEW_IMAGES = 3000, 500  # each is decoded
MOST_UNCOVERED = 0.05  # of the rows, in small classes, for a check as fine as a histogram
QUARTERS = (0.25, 0.5, 0.75)
FAR = 10  # widths of the usual range; one such value is no chance
FILLERS = (0, -1)  # often typed for "unknown", so less far is enough
OFF_HOURS = 3  # summer time and a late day explain fewer
OUTSIDE = 2 / FEWEST_TO_LEARN  # the most of a batch that lies beyond training's extremes by chance
STRAY = 0.1  # of the distance between training's extremes, beyond them
USUAL_STRAYS, MANY_STRAYS = 0.01, 0.05  # shares of a batch
CHANGED = (
    "The measured accuracy does not hold for such rows. Look for changed units, % signs or codes, "
    "filled-in blanks, and text that was added or cut. If new rows will always differ so, as later "
    "dates do, exclude the column and train again, with a split column that tests on such rows."
)
NARROWED = (
    "These rows are one segment of what the model was trained on. Their accuracy can be far from "
    "the measured one, and their outputs do not show their mix of labels. Label a few to check."
)
LOOSE = (
    "The measured accuracy may not hold for such rows. Look for a column that was sorted, moved "
    "down or joined on its own, and no longer matches its rows."
)
OTHER_IMAGES = (
    "The measured accuracy may not hold for such images. Look for another camera, crop, turn or "
    "bit depth, and label a few to check."
)


class Familiar(BaseModel):
    """One column: a number's or date's 1st and 99th percentiles, or the `commonest` categories.

    `blank` and `strange` are the shares of empty cells, and of filled cells beyond those, in the
    group of training rows that has the most. So no new mix of the groups looks unfamiliar.
    `segments` has the same for each of the commonest, or for each side of the three `quartiles`.
    `extremes` are a number's or date's least and greatest value, and `words` a text's commonest.
    `wordless` is the highest share of texts with none of those, and `phrases` their common ends.
    `hours` are those that a date has, if they vary, and `width` is a list's length.
    """

    blank: float
    strange: float = 0
    ends: tuple[float, float] | None = None
    commonest: list[str] = []
    quartiles: list[float] = []
    segments: list[float] = []
    extremes: tuple[float, float] | None = None
    words: dict[str, float] | None = None
    wordless: float = 1
    phrases: dict[str, float] | None = None
    histogram: Histogram | None = None
    tie: Tie | None = None
    hours: list[int] = []
    width: int = 0

    @classmethod
    def of(cls, column: Column, groups: Groups) -> Self:
        blank, filled = _cells(column)
        found, values = cls(blank=highest_share(blank, groups)), column.values[filled]
        if len(values) >= FEWEST_TO_LEARN and column.kind in ("number", "date"):
            low, high = np.percentile(values, [1, 99]).tolist()
            found.ends = low, high
        elif len(values) >= FEWEST_TO_LEARN and column.kind == "category":
            counts = Counter(map(str, values)).most_common(COMMONEST)
            found.commonest = [value for value, n in counts if n >= FEWEST_TO_STORE]
        elif len(values) >= FEWEST_TO_LEARN and column.kind in ("text", "tags"):
            found.words = common_words(column, groups)
            if column.kind == "text":
                found.wordless = highest_share(lack_all(column, found.words), groups, 2)
                found.phrases = common_phrases(column, groups)
        if column.kind in ("number", "date") and (~blank).sum() >= FEWEST_TO_LEARN:
            found.quartiles = np.quantile(column.values[~blank], QUARTERS, method="lower").tolist()
        found.width = column.values.shape[1] if column.kind == "vector" else 0
        found.strange = highest_share(found._are_strange(values), groups[filled])
        # With so many segments and groups, some share is low by luck, so each gets a margin.
        found.segments = [highest_share(rows, groups, 2) for _, rows in found._segments(column)]
        return found

    @property
    def looks_whole(self) -> bool:
        return all(mark.is_integer() for mark in [*self.quartiles, *(self.extremes or ())])

    @property
    def has_thousands(self) -> bool:
        """Whether the numbers look whole, and some are long enough to be written in groups."""
        marks = [*self.quartiles, *(self.extremes or ())]
        return self.looks_whole and max(map(abs, marks), default=0) >= 1000

    @property
    def is_checkbox(self) -> bool:
        """Whether it had one number and blanks, so that a 0 is another way to leave it blank."""
        return bool(self.blank and self.extremes and self.extremes[0] == self.extremes[1] != 0)

    def difference(self, column: Column) -> str:
        """How most of these cells differ, in words, or "" if they do not."""
        blank, filled = _cells(column)
        if are_too_many(blank, self.blank):
            return f"is blank in {blank.mean():.0%} of the rows, far more than in training"
        if self.words is not None:
            if are_too_many(lacking := lack_all(column, self.words), self.wordless):
                return f"has none of training's common words in {lacking.mean():.0%} of the rows"
            if added := new_words(column, self.words):
                return added
            return "" if self.phrases is None else new_phrase(column, self.phrases)
        values = column.values[filled]
        is_odd = are_too_many(self._are_strange(values), self.strange)
        if not (self.ends and len(values)):
            return "has mostly values that were rare or absent in training" * is_odd
        (low, high), middle = self.ends, np.median(values)
        is_far = _widths_beyond(self.ends, middle) > FAR and self.strange < 0.5
        if self.extremes:  # no group explains these, though one may explain the strange cells
            is_odd |= are_too_many(_widths_beyond(self.extremes, values) > 0, OUTSIDE)
        if is_odd or (is_far and filled.mean() > 0.5):
            shown = (_shown(column, value) for value in (middle, low, high))
            how = "often lies outside {1} to {2}, which training mostly had"
            typical = "is typically {0}, where training mostly had {1} to {2}"
            return (how if low <= middle <= high else typical).format(*shown)
        return ""

    def wild(self, column: Column, rows: NDArray[np.int64]) -> str:
        """The cells that lie far beyond any of training, in words, or "" if there is none."""
        if not self.extremes:
            return ""
        beyond = _widths_beyond(self.extremes, column.values)
        far = (beyond > FAR) | (np.isin(column.values, FILLERS) & (beyond > 1))
        far |= are_codes(column.values, *self.extremes) & (column.values < 0)  # 999 may be a cap
        if not far.any():
            return self._off_hours(column, rows)
        first, low, high = (_shown(column, v) for v in (column.values[far][0], *self.extremes))
        return (
            f"has {count(far.sum(), 'wild value')}, such as {first} where training had {low} to "
            f"{high}, in row {some(rows[far])}"
        )

    def strays(self, column: Column) -> str:
        """A sizeable minority that lies well beyond all of training, in words, or ""."""
        if not self.extremes:
            return ""
        beyond = _widths_beyond(self.extremes, column.values) > STRAY
        said = f"lies well outside all of training's in {beyond.mean():.0%} of them"
        return said * are_too_many(beyond, USUAL_STRAYS, MANY_STRAYS)

    def segment(self, column: Column) -> str:
        """The usual values that far more of these cells have than in any group, or ""."""
        for (words, rows), usual in zip(self._segments(column), self.segments, strict=False):
            if are_too_many(rows, usual):
                return f"is {words} in {rows.mean():.0%} of the rows, far more than in training"
        return ""

    def surplus(self, column: Column) -> str:
        return self.histogram.surplus(column, partial(_shown, column)) if self.histogram else ""

    def _off_hours(self, column: Column, rows: NDArray[np.int64]) -> str:
        if not self.hours:
            return ""
        gaps = abs((np.arange(24)[:, None] - self.hours + 12) % 24 - 12).min(axis=1)
        far = np.isin(hours := _hours(column.values), np.flatnonzero(gaps >= OFF_HOURS))
        if not far.any():
            return ""
        bare = " (a date with no time is read as midnight)" * bool(hours[far][0] == 0)
        return f"has an hour far from any of training's{bare}, in row {some(rows[far])}"

    def _segments(self, column: Column) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        texts = as_names(column.values) if self.commonest else None
        for value in self.commonest:
            yield quote(value), np.asarray(texts == value)
        for cut in self.quartiles:
            yield f"at most {_shown(column, cut)}", column.values <= cut
            yield f"above {_shown(column, cut)}", column.values > cut

    def _are_strange(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        if self.ends:
            return (values < self.ends[0]) | (values > self.ends[1])
        if self.commonest:
            return ~np.isin(as_names(values), self.commonest)
        return np.zeros(len(values), bool)


def familiar_features(
    numbers: NDArray[Any],
    names: Sequence[str],
    columns: Sequence[Column],
    rows: NDArray[np.int64],
    labels: NDArray[np.int64],
    sources: Sources = None,
) -> dict[str, Familiar]:
    """What these rows show of each named feature. Rows with the same `labels` are a group."""
    sample = np.random.default_rng(0).permutation(rows)[:SAMPLE]
    groups, known = label_groups(labels[sample]), {}
    sources = None if sources is None else np.unique(sources[sample], return_inverse=True)[1]
    is_covered = share_in_small_classes(groups) <= MOST_UNCOVERED
    for c in _each(numbers, names, columns, sample):
        known[c.name] = found = Familiar.of(c, groups)
        if is_covered and c.kind != "vector" and (~_cells(c)[0]).sum() >= FEWEST_TO_LEARN:
            found.histogram = Histogram.of(c, groups, found.commonest, sources)
    ties = find_ties(_each(numbers, names, columns, sample), groups[:, 0], sources)
    for name, tie in ties.items():
        known[name].tie = tie
    for c in (c for c in _each(numbers, names, columns, rows) if known[c.name].ends):
        known[c.name].extremes = float(np.nanmin(c.values)), float(np.nanmax(c.values))
        known[c.name].hours = _varied_hours(c.values) if c.kind == "date" else []
    return known


def unfamiliar_features(
    numbers: NDArray[Any],
    names: Sequence[str],
    columns: Sequence[Column],
    known: Mapping[str, Familiar],
    rows: NDArray[np.int64],
) -> tuple[list[str], list[str]]:
    """The features that are unlike those of training, and notes on them and on wild cells."""
    sample = np.random.default_rng(0).permutation(len(numbers))[:SAMPLE]
    if any(is_box := [name in known and known[name].is_checkbox for name in names]):
        numbers = np.where((numbers == 0) & is_box, np.nan, numbers)
    changed, narrowed = _compared(_each(numbers, names, columns, sample), known)
    # A changed column, or one segment's rows, can end a tie with no column out of step.
    loose = {} if changed or narrowed else _loose(_each(numbers, names, columns, sample), known)
    found = changed | narrowed | loose
    every = (c for c in _each(numbers, names, columns, np.arange(len(rows))) if c.name in known)
    wild = {c.name: how for c in every if (how := known[c.name].wild(c, rows))}
    said = narrowed | wild | changed | loose
    notes = [f"Warning: column {quote(name)} {how}." for name, how in said.items()]
    if len(notes) > 5:
        notes[5:] = [f"Warning: {len(notes) - 5:,} more columns are unlike those of training."]
    advice = LOOSE if loose else CHANGED if changed or wild else NARROWED
    return [*found], [*notes, advice] if said else []


def familiar_images(
    files: ImageFiles, rows: NDArray[np.int64], labels: NDArray[np.int64]
) -> dict[str, Familiar]:
    sample = np.random.default_rng(0).permutation(rows)[:TRAINING_IMAGES]
    measured = looks(files, sample)
    known = familiar_features(measured, LOOKS, (), np.arange(len(sample)), labels[sample])
    # A rare class of photos has a look of its own, which a histogram would take for a change.
    coarser = {"histogram": None, "tie": None}
    return {name: each.model_copy(update=coarser) for name, each in known.items()}


def unfamiliar_images(
    files: ImageFiles, known: Mapping[str, Familiar]
) -> tuple[list[str], list[str]]:
    sample = np.random.default_rng(0).permutation(len(files))[:NEW_IMAGES]
    measured = [*_each(looks(files, sample), LOOKS, (), np.arange(len(sample)))]
    changed, narrowed = _compared(measured, known)
    strays = {c.name: how for c in measured if c.name in known and (how := known[c.name].strays(c))}
    found = strays | changed | narrowed
    notes = [f"Warning: the images' {name} {how}." for name, how in found.items()]
    return [*found], notes + [OTHER_IMAGES] * bool(found)


def _compared(
    columns: Iterable[Column], known: Mapping[str, Familiar]
) -> tuple[dict[str, str], dict[str, str]]:
    """How each column has changed, or else narrowed to a segment."""
    changed, narrowed = {}, {}
    for column in (c for c in columns if c.name in known):
        if how := known[column.name].difference(column):
            changed[column.name] = how
        elif how := known[column.name].segment(column):
            narrowed[column.name] = how
        elif how := known[column.name].surplus(column):
            changed[column.name] = how
    return changed, narrowed


def _loose(columns: Iterator[Column], known: Mapping[str, Familiar]) -> dict[str, str]:
    """The columns whose ties are broken. The one that lost most partners is likeliest at fault."""
    ties = {name: each.tie for name, each in known.items() if each.tie}
    cells = {column.name: column.values for column in columns}
    likeliest = sorted(ties, key=lambda name: -len(ties[name].scales))
    return {name: how for name in likeliest if (how := ties[name].broken(cells))}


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


def _varied_hours(days: NDArray[np.float64]) -> list[int]:
    """The hours that occur, or none if the time of day is too steady to be a feature."""
    turns = 2 * np.pi * ((days := days[~np.isnan(days)]) % 1)
    varies = max(np.sin(turns).std(), np.cos(turns).std()) >= STILL
    return [*map(int, np.unique(_hours(days)))] * bool(varies)


def _hours(days: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.floor(24 * days + 1e-6) % 24  # or rounding would put 16:00 in the hour before


def _widths_beyond(ends: tuple[float, float], values: Any) -> Any:
    low, high = ends
    return np.maximum(low - values, values - high) / (high - low or abs(high) or 1)


def _shown(column: Column, value: float) -> str:
    if column.kind == "date":
        days = value if (column.values % 1 > 0).any() else value // 1  # a median can fall between
        moment = np.datetime64(round(days * 86_400), "s")
        return str(moment).replace("T", " ").removesuffix(" 00:00:00")
    return f"{value:.0f}" if 1e6 <= abs(value) < 2**24 else f"{value:g}"  # what float32 holds whole
