"""Whether a batch has shifted, and whether in its labels alone, judged without any label.

Under label shift a batch's outputs are a mixture of the validation cells' outputs. So the outputs
are cut into bins, and the batch's shares of the bins are fitted as a mixture of each cell's.
"""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mtlbook._words import count, some
from mtlbook.gmtl._arrays import Floats, Integers, marginals
from mtlbook.gmtl._goals import IMPOSSIBLE
from mtlbook.gmtl._mix_luck import MixLuck
from mtlbook.gmtl._partial_labels import differ, memberships

MOST_BINS, FEWEST_IN_BIN = 24, 10
MOST_JOINT_CELLS = 64  # a larger grid is binned by each task's own probabilities
LEAST_PROBABILITY = 1e-3  # below it, differences say little and would take up the bins
OTHER_LEVEL, LABELS_LEVEL = 0.005, 0.01
LEAST_MISFIT = 0.05  # no real shift is purely one of labels, and a large batch shows the least flaw
MOST_INVERTED = 2000  # cells
FEWEST_TO_TRUST = 200  # rows; a smaller batch often passes though its examples have changed
ROWS_TO_CHECK = 2000  # where no diagnosis was asked for, so that a large batch pays no more
FEWEST_PER_CELL = 10  # validation rows; with fewer, the calibration's errors pass for a shift
WORTH_WARNING = 0.05  # of accuracy that adapting may lose
TOO_FEW = "So few can hide a change in the examples themselves, under which adapting does harm."
UNSURE = "The mix is so unsure that adapting could lose {:.0f} points."
MIMICKED = (
    "If these examples were picked by something like age, site or camera, and not by their "
    "labels, adapting loses about {:.0f} points."
)
FAR_TOO_HIGH = 0.1
MUCH_UNSEEN = 0.1  # of a batch's rows, beyond the prior's share
CANNOT_TELL = (
    "That figure supposes the training mix, and its interval does not: the batch shows so little "
    "of its own mix that a costly shift could pass unseen. Only labels can tell."
)
OVERSTATED = (
    "A later year or another place often passes for a label shift, and the forecast for adapting "
    "is then about {:.0f} points too high."
)


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """What a batch's outputs say about its shift. `str` gives it in words.

    A change in the inputs can mimic a change in the labels, and a small batch shows little. So
    "none" and "labels" mean that nothing else was seen, and not that nothing else is there.

    Attributes
    ----------
    shift : {"none", "labels", "other"}
        Adapting can do harm under "other".
    rows : int
    prior, estimate, low, high : ndarray of shape (K_1, ..., K_T)
        The calibration's `prior`, and the batch's with 95% intervals, which "other" makes void.
    p_labels, p_none : float
        The p-values of "only the labels have moved", and of "not even those have".
    accuracy, adapted_accuracy : float or None
        What to expect on the main task at α = 0, and when adapted. Under "none" they suppose
        the training mix, and under "other" they are None.
    columns : tuple of str
        The features that made it "other", if a study found some unlike those of training.
    intervals : dict
        The 95% intervals of those accuracies, as "plain" and "adapted", and of the "gain" between
        them. Empty under "other", and past 2,000 cells.
    at_stake : float or None
        The accuracy that adapting loses if the rows were picked by their inputs, as one segment
        is, and not by their labels. Outputs alone cannot tell the two apart. None under "other".
    overstated : float or None
        By how much `adapted_accuracy` is then too high.
    """

    shift: str
    rows: int
    prior: Floats
    estimate: Floats
    low: Floats
    high: Floats
    p_labels: float
    p_none: float
    accuracy: float | None
    adapted_accuracy: float | None
    columns: tuple[str, ...] = ()
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    at_stake: float | None = None
    overstated: float | None = None

    @property
    def finding(self) -> str:
        """The kind of shift, in words."""
        outputs = f"outputs for {count(self.rows, 'row')}"
        moved = np.abs(self.estimate - self.prior).sum() / 2
        too_few = f" {TOO_FEW}" if self.rows < FEWEST_TO_TRUST else ""
        p = f"p = {self.p_labels:.3f}" if self.p_labels >= 0.001 else "p < 0.001"
        why = f"No mix of labels explains the {outputs} ({p})"
        if self.columns:
            why = f"The {outputs} have shifted, with {some(self.columns)} unlike in training"
        elif self.p_labels >= OTHER_LEVEL:  # only `studies.evaluate` can have found that
            why = "The labelled rows fit no label shift"
        return {
            "none": f"The {outputs} show no shift.{too_few}",
            "labels": f"The {outputs} fit a label shift that moves {moved:.0%} of the rows."
            + too_few,
            "other": f"{why}, so the examples themselves have changed. Adapting could do harm, "
            "and no accuracy can be forecast.",
        }[self.shift]

    def __str__(self) -> str:
        whose = " These figures are for the main task alone." * (self.prior.ndim > 1)
        return f"{self.finding} {self.outlook}{whose}" if self.outlook else self.finding

    @property
    def outlook(self) -> str:
        """The accuracy to expect, and what adapting may lose, in words."""
        if self.accuracy is None:
            return ""
        ends = {k: f" ({low:.0%} to {high:.0%})" for k, (low, high) in self.intervals.items()}
        said = f"Expect an accuracy of about {self.accuracy:.0%}{ends.get('plain', '')} plain"
        if self.shift == "none":
            lowest = self.intervals.get("plain", [self.accuracy])[0]
            is_weak = self.accuracy - lowest > FAR_TOO_HIGH
            return f"{said}. {CANNOT_TELL}" if is_weak else f"{said}."
        said += f", and {self.adapted_accuracy:.0%}{ends.get('adapted', '')} adapted."
        return " ".join([said, *(r.format(100 * loss) for r, loss in risks(self).items())])


def risks(found: Diagnosis) -> dict[str, float]:
    """Each way in which adapting may lose or disappoint, with the accuracy at risk."""
    losses = {UNSURE: -found.intervals.get("gain", (0, 0))[0], MIMICKED: found.at_stake or 0}
    large = {risk: loss for risk, loss in losses.items() if loss > WORTH_WARNING}
    if MIMICKED not in large and (excess := found.overstated or 0) > FAR_TOO_HIGH:
        large[OVERSTATED] = excess
    return large


def possible_loss(found: Diagnosis) -> float:
    """The largest of the `risks` to the answers, as opposed to their forecast; 0 if it has none."""
    return max((loss for risk, loss in risks(found).items() if risk != OVERSTATED), default=0)


def too_few_to_adapt(rows: int, n_cells: int) -> str:
    """Why a batch's mix cannot be estimated well from so many validation rows, if it cannot."""
    if rows >= FEWEST_PER_CELL * n_cells:
        return ""
    return (
        f"{rows:,} fully labelled validation rows are too few to estimate a mix of {n_cells:,} "
        f"label combinations, so adapting can do harm. It needs {FEWEST_PER_CELL} rows for each."
    )


def rests_on_unseen(found: Diagnosis, is_unseen: NDArray[np.bool_]) -> str:
    """Separate heads give every combination some probability, which an estimate can run with."""
    is_unseen = is_unseen & (found.prior <= IMPOSSIBLE)  # or training has shown that it occurs
    share, usual = (table[is_unseen].sum() for table in (found.estimate, found.prior))
    return (
        f"{share:.0%} of the estimated mix lies on combinations of labels that no validation row "
        "has. If they cannot occur, the forecasts are wrong, and adapting can lose tens of points."
    ) * bool(share - usual > MUCH_UNSEEN)


@dataclass(frozen=True, eq=False)
class Bins:
    """The centres (B, d) of the bins, and each cell's validation rows in them (cells, B)."""

    centres: Floats
    counts: Floats

    @classmethod
    def fit(cls, posterior: Floats, labels: Integers, prior: Floats) -> Self:
        from scipy.cluster.vq import kmeans2, vq

        points, flat = _points(posterior), posterior.reshape(len(posterior), -1)
        distinct = len(np.unique(points.round(6), axis=0))
        size = min(MOST_BINS, distinct, 1 + len(points) // FEWEST_IN_BIN)
        with warnings.catch_warnings(action="ignore"):  # of an empty bin, which does no harm
            centres, _ = kmeans2(points, size, minit="++", seed=0)
        members, complete = np.eye(size)[vq(points, centres)[0]], (labels >= 0).all(axis=1)
        # One imagined row for each cell, placed by the posteriors, covers a cell that has none.
        imagined = flat.T @ members + 1e-9
        counts = imagined / imagined.sum(axis=1, keepdims=True)
        cells = np.ravel_multi_index(tuple(labels[complete].T), posterior.shape[1:])
        np.add.at(counts, cells, members[complete])
        # Guessed labels pass for more than they are, so they serve only where the rest mislead.
        if differ(np.stack([members[rows].sum(axis=0) for rows in (complete, ~complete)])):
            lacking = labels[~complete], posterior[~complete]
            counts += memberships(*lacking, prior, counts.sum(axis=1)).T @ members[~complete]
        return cls(centres, counts)

    def diagnose(
        self,
        posterior: Floats,
        adapted: Floats,
        prior: Floats,
        plain: Integers,
        tasks: Iterable[int],
        effect: float = 1,
        labelled: int | None = None,
        p_answers: float = 1,
    ) -> Iterator[Diagnosis]:
        """Judge a batch by its calibrated and adapted posteriors, and its answers at α = 0.

        There is one diagnosis for each of the `tasks`. They differ only in their forecasts.
        `labelled` is the number of validation rows with every label, on which the intervals rest.
        `p_answers` is the p-value of a label shift by another test.
        """
        shift, p_labels, p_none = self.test(posterior, prior, effect)
        if p_answers < OTHER_LEVEL:
            shift, p_labels = "other", min(p_labels, p_answers)
        estimate, rows = adapted.mean(axis=0), len(plain)
        table, luck = (np.zeros(prior.shape), np.ones(prior.shape)), None
        if prior.size <= MOST_INVERTED:
            sizes = self.counts.sum(axis=1)
            known = 1 if labelled is None else min((labelled + prior.size) / sizes.sum(), 1)
            luck = MixLuck(posterior, prior, known * sizes, effect)
            table = luck.around_table(estimate)
        found = shift, rows, prior, estimate, *table, p_labels, p_none
        if shift == "other":
            yield from (Diagnosis(*found, None, None) for _ in tasks)
            return
        shifted, unshifted = marginals(adapted), marginals(posterior)
        for task in tasks:
            answers, intervals = np.stack([plain[:, task], shifted[task].argmax(axis=1)]), {}
            before, after = shifted[task][np.arange(rows), answers].mean(axis=1).tolist()
            if luck:
                classes = np.indices(prior.shape)[task].ravel()
                old, new = (answers[..., None] == classes).astype(np.int8)
                intervals = {
                    "plain": luck.around(before, old),
                    "adapted": luck.around(after, new),
                    "gain": luck.around(after - before, new - old),
                }
            # Picking rows by their inputs leaves each row's posterior as it was in training.
            alone, moved = unshifted[task][np.arange(rows), answers].mean(axis=1).tolist()
            if shift == "none":  # the estimated mix is then mostly luck
                before, after = alone, moved
                points = {"plain": before, "adapted": after, "gain": after - before}
                for name, (low, high) in intervals.items():
                    intervals[name] = min(low, points[name]), max(high, points[name])
            yield Diagnosis(*found, before, after, (), intervals, alone - moved, after - moved)

    def test(self, posterior: Floats, prior: Floats, effect: float = 1) -> tuple[str, float, float]:
        """The kind of shift, and the p-values of label shift and of no shift."""
        from scipy.cluster.vq import vq
        from scipy.optimize import nnls
        from scipy.special import chdtrc

        n, sizes = len(posterior), self.counts.sum(axis=1)
        seen = np.bincount(vq(_points(posterior), self.centres)[0], minlength=len(self.centres)) / n
        profiles, q = self.counts / sizes[:, None], prior.ravel()

        def spread(q: Floats) -> Floats:
            """Each bin's standard error, from the luck of the batch and of the validation rows."""
            fitted = q @ profiles
            # A small cell may by chance have no row in a bin, so no bin counts as luckier than all.
            luck = 1 / n + np.maximum((q**2 / sizes) @ profiles / fitted, q**2 @ (1 / sizes))
            return np.asarray(np.sqrt(effect * luck * (fitted + seen) / 2) + 1e-9)

        at_rest = (((seen - q @ profiles) / spread(q)) ** 2).sum()
        for _ in range(4):
            error = spread(q)
            q = nnls((profiles / error).T, seen / error, maxiter=100 * len(q))[0]
            q /= q.sum()
        misfit, used = seen - q @ profiles, np.count_nonzero(q)
        left = ((misfit / spread(q)) ** 2).sum()
        p_labels = float(chdtrc(max(len(seen) - used, 1), left))
        p_none = float(chdtrc(max(min(len(q), len(seen)) - 1, 1), max(at_rest - left, 0)))
        if p_labels < OTHER_LEVEL and np.abs(misfit).sum() / 2 > LEAST_MISFIT:
            return "other", p_labels, p_none
        return "labels" if p_none < LABELS_LEVEL else "none", p_labels, p_none


def _points(posterior: Floats) -> Floats:
    small = posterior[0].size <= MOST_JOINT_CELLS
    shares = posterior.reshape(len(posterior), -1) if small else np.hstack(marginals(posterior))
    return np.log(shares + LEAST_PROBABILITY)
