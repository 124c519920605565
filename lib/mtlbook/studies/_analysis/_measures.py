"""The measures that people use, with 95% intervals: groups, recall, balanced accuracy and AUROC."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from mtlbook import gmtl
from mtlbook.studies._analysis._evidence import row_weights, weighting
from mtlbook.studies._analysis._grouped_rows import (
    auroc_effect,
    balanced_effect,
    design_effect,
    effects_by_cell,
)
from mtlbook.studies._analysis._held_out import share_right
from mtlbook.studies._analysis._scorer import Floats

RIVALS = {
    "accuracy": ("reference",),
    "balanced": ("reference", "class-weighted"),
    "worst-group": ("reference", "group-reweighted", "dfr"),
}
WITHOUT_TEXT = "without-text"  # one more, under any goal, for a table with text and other columns
# What rivals must beat: a measure, and the networks' rule.
CONTESTS = {
    "accuracy": ("no-shift", "plain"),
    "balanced": ("balanced", "adjusted"),
    "worst-group": ("worst-group", "adjusted"),
}
COLUMNS = ["measure", "of", "value", "low", "high", "examples"]

Integers = NDArray[np.int64]


class Answers(NamedTuple):
    """One run's answers (n,) and probabilities (n, K) for the main task, on numbered rows."""

    rows: Integers
    labels: Integers
    answers: Integers
    chances: Floats


def measure(
    runs: Sequence[Answers],
    prior: Floats,
    main: int,
    classes: Sequence[Sequence[str]],
    row_groups: Integers | None = None,
) -> pd.DataFrame:
    """A row for each measure, as a mean over runs. An example that runs share counts once."""
    first, labels, right, together = each_once(runs, main, row_groups)

    def mean(
        labels: Integers, mix: Floats, wanted: Floats, task: int, effect: float
    ) -> Iterator[float]:
        found = gmtl.accuracy_interval(labels, right, mix, wanted, task, design_effect=effect)
        return map(float, found)

    own, (weighted, mix), truth = labels[:, [main]], weighting(labels, prior, main), labels[:, main]
    sizes = gmtl.cell_counts(own, (len(classes[main]),))
    shares, n, even = gmtl.shares(sizes), int(sizes.sum()), gmtl.shares(np.sign(sizes))
    as_they_are = design_effect(right, truth >= 0, together)
    in_mix = design_effect(right, row_weights(labels, prior, prior, main), together)
    found = [
        ("accuracy", "", *mean(own, shares, shares, 0, as_they_are), n),
        ("no-shift", "", *mean(weighted, mix, prior, main, in_mix), n),
        ("balanced", "", *mean(own, shares, even, 0, balanced_effect(right, truth, together)), n),
    ]
    is_whole = (labels >= 0).all(axis=1)
    groups = _parts("group", labels, right, classes, together) if is_whole.any() else []
    if groups:
        pooled = gmtl.pool_small_groups(labels, main)
        cells, members, values = gmtl.by_group(pooled, right)
        worst = np.where(gmtl.judged(members), values, 2).argmin()
        ends = around_least(values, members, effects_by_cell(right, pooled, together))
        name, size = _title(classes, cells[worst]), int(members[worst])
        found.append(("worst-group", name, values[worst], *ends, size))
    effect = auroc_effect(np.concatenate([run.chances for run in runs])[first], truth, together)
    found.append(("auroc", "", *_auroc(runs, main, sizes, effect), n))
    found += _parts("recall", own, right, [classes[main]], together) + groups * (len(classes) > 1)
    return pd.DataFrame(found, columns=COLUMNS)


def around_least(values: Floats, sizes: Floats, effects: Floats | float) -> tuple[float, float]:
    """The 95% interval for the lowest accuracy among the groups that are large enough to judge.

    Of many groups one is unlucky, so the upper end has Bonferroni's correction.
    """
    judged = gmtl.judged(sizes)
    wider = (ndtri(0.025 / judged.sum()) / ndtri(0.025)) ** 2
    low, high = (gmtl.wilson(values, by * effects / sizes)[k] for k, by in enumerate((1, wider)))
    return float(low[judged].min()), float(high[judged].min())


def lead(
    runs: Sequence[Answers],
    others: Sequence[Answers],
    prior: Floats,
    main: int,
    name: str,
    row_groups: Integers | None,
) -> pd.DataFrame:
    """How far `runs` are ahead of `others` in the measure "no-shift" or "balanced".

    They answer for the same rows, so only those on which they differ bring any luck. Two imagined
    differences keep a few rows from looking certain.
    """
    _, labels, right, together = each_once(runs, main, row_groups)
    ahead, truth = right - each_once(others, main, None)[2], labels[:, main]
    if name == "balanced":
        weights = (truth >= 0) / np.bincount(truth + 1)[truth + 1]
    else:
        weights = row_weights(labels, prior, prior, main)
    weights = weights / weights.sum()
    value, squares = weights @ ahead, weights**2 * design_effect(ahead, weights, together)
    radius = 1.96 * np.sqrt(squares @ (ahead - value) ** 2 + 2 * squares.sum() ** 2)
    ends = np.clip([value - radius, value + radius], -1, 1)
    return pd.DataFrame([("lead", name, value, *ends, int((truth >= 0).sum()))], columns=COLUMNS)


def each_once(
    runs: Sequence[Answers], main: int, row_groups: Integers | None
) -> tuple[Integers, Integers, Floats, Integers | None]:
    """Each example's first place in the runs, labels, share of right answers, and group."""
    rows = np.concatenate([run.rows for run in runs])
    first = np.unique(rows, return_index=True)[1]
    labels = np.concatenate([run.labels for run in runs])
    hits = np.concatenate([run.answers for run in runs]) == labels[:, main]
    together = None if row_groups is None else row_groups[rows[first]]
    return first, labels[first], share_right(rows, hits), together


def _parts(
    name: str,
    labels: Integers,
    right: Floats,
    classes: Sequence[Sequence[str]],
    together: Integers | None,
) -> list[tuple[str, str, float, float, float, int]]:
    groups, sizes, values = gmtl.by_group(labels, right)
    titles = [_title(classes, group) for group in groups]
    effects = effects_by_cell(right, labels, together)
    parts = zip(titles, values, *gmtl.wilson(values, effects / sizes), sizes, strict=True)
    return [(name, title, value, low, high, int(n)) for title, value, low, high, n in parts]


def _title(classes: Sequence[Sequence[str]], group: Integers) -> str:
    return ", ".join(
        own[k] if k < len(own) else "any" for own, k in zip(classes, group, strict=True)
    )


def _auroc(
    runs: Sequence[Answers], main: int, sizes: Floats, effect: float
) -> tuple[float, float, float]:
    """Each class against the rest, averaged, with Hanley and McNeil's (1982) standard error."""
    areas = []
    for run in runs:
        known = run.labels[:, main] >= 0
        truth, chances = run.labels[known, main], run.chances[known].astype(float)
        # Odds, since an overconfident model's probabilities round to 1 and would all tie.
        with np.errstate(divide="ignore", over="ignore"):
            odds = chances / (chances @ (1 - np.eye(len(sizes))))
        ranks = pd.DataFrame(odds).rank().to_numpy()
        for k, n in zip(*np.unique(truth, return_counts=True), strict=True):
            if n < len(truth):
                areas.append((ranks[truth == k, k].mean() - (n + 1) / 2) / (len(truth) - n))
    if not areas:
        return np.nan, np.nan, np.nan
    area, ones = float(np.mean(areas)), sizes[sizes > 0]
    others = ones.sum() - ones
    # Half a mistake keeps a perfect score's interval from vanishing.
    a = np.clip(area, 0.5 / ones.sum(), 1 - 0.5 / ones.sum())
    pairs = (
        a * (1 - a) + (ones - 1) * (a / (2 - a) - a**2) + (others - 1) * (2 * a**2 / (1 + a) - a**2)
    )
    variance = effect * np.sqrt(pairs / (ones * others)).mean() ** 2
    # A lucky sample also understates its error, so a symmetric interval would flatter it.
    low, high = gmtl.wilson(np.asarray(area), variance / (a * (1 - a)))
    return area, float(low), float(high)
