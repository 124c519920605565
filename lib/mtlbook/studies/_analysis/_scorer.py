"""Turning counts per label cell into accuracies under shift, by severity."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from mtlbook import gmtl
from mtlbook._compute import blocks

Floats = NDArray[np.float64]

SEVERITIES = ("none", "mild", "moderate", "strong", "severe")
SEVERITY = pd.CategoricalDtype(list(SEVERITIES), ordered=True)
TAU_EDGES = (0.5, 0.0, -0.5)  # a τ on an edge belongs to the milder bin
FEWEST_EFFECTIVE = 30  # with fewer examples, a 95% interval is up to 35 points wide
LEAST_COVERED = 0.9  # of a shift, by groups that have an example
BLOCK = 50  # shifts at a time, so that a large grid is never copied whole


class Shifts:
    """The shifts that all runs of a pair face, and the weight of each occurring cell in each."""

    def __init__(self, prior: Floats, cells: NDArray[np.int64], n: int) -> None:
        self.prior, self.cells, self.tables = prior, cells, gmtl.sample_shifts(prior, n)
        self.tau = np.asarray(gmtl.weighted_tau(prior, self.tables)).round(12)
        # A uniform prior has no order, hence no τ, and its shifts fall in no bin.
        self.codes = np.where(np.isnan(self.tau), -1, 1 + np.digitize(self.tau, TAU_EDGES))
        self.weights, self.distance = np.empty((n, len(cells))), np.empty(n)
        for part in blocks(n, 1, BLOCK):
            self.weights[part] = gmtl.cell_weights(cells, prior, self.tables[part])
            self.distance[part] = gmtl.total_variation(prior, self.tables[part])


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores any predictions of one main task under a pair's shifts. See `PairResults.scorer`.

    There are R runs, S shifts and C cells, those of `PairResults.tally.cells`. Predictions come as
    `correct`, of shape (R, ..., C): how many of each run's examples in each cell were right.
    Severities are none, mild, moderate, strong and severe; one that no shift reaches gives NaN.
    "none" is the training mix: rows that clearly do not follow it are weighted by their own shares.

    Attributes
    ----------
    examples : ndarray of shape (R, C)
        The examples that have a main label.
    repeats : ndarray of shape (R,)
        How many of the runs share each run's examples.
    """

    _shifts: Shifts
    examples: NDArray[np.int32]
    repeats: NDArray[np.int64]

    def per_shift(self, correct: ArrayLike) -> Floats:
        """The runs' pooled accuracy under each shift, of shape (S, ...)."""
        weighted = np.inner(self._checked(correct).sum(axis=0) * self._scale, self._shifts.weights)
        return _at_most_one(np.moveaxis(weighted / self._totals, -1, 0))

    def pooled(self, correct: ArrayLike) -> Floats:
        """The runs' pooled accuracy at each severity, of shape (5, ...)."""
        return _at_most_one(np.inner(self.weights, self._checked(correct).sum(axis=0)))

    def per_run(self, correct: ArrayLike) -> Floats:
        """Each run's accuracy at each severity, on its own examples, of shape (R, 5, ...)."""
        return _at_most_one(np.einsum("rbc,r...c->rb...", self.run_weights, self._checked(correct)))

    def over_all_shifts(self, correct: ArrayLike) -> Floats:
        """Each run's mean accuracy over all the shifts, for counts of shape (R, C)."""
        return np.asarray((self.overall_weights * self._checked(correct)).sum(axis=1))

    @cached_property
    def weights(self) -> Floats:
        """What one pooled correct answer in each cell adds at each severity, of shape (5, C)."""
        return self._weigh(self.examples.sum(axis=0), self._scale)

    @cached_property
    def shifts(self) -> pd.DataFrame:
        """One row for each shift.

        `effective_size` is how many unweighted examples its estimate is worth; an example that
        several runs share counts once. `covered` is the share of q on label combinations that
        have an example.
        """
        shifts, seen = self._shifts, self.examples.any(axis=0)
        squares = np.einsum("sc,sc,c->s", shifts.weights, shifts.weights, self._squares)
        occupied = gmtl.cell_counts(shifts.cells, shifts.prior.shape, seen)
        return pd.DataFrame(
            {
                "severity": pd.Categorical.from_codes(shifts.codes.tolist(), dtype=SEVERITY),
                "tau": shifts.tau,
                "total_variation": shifts.distance,
                "effective_size": self._totals**2 / squares,
                "covered": _at_most_one(np.tensordot(shifts.tables, occupied, occupied.ndim)),
            }
        )

    @cached_property
    def severities(self) -> pd.DataFrame:
        """One row for each severity: its number of `shifts`, and the medians of their columns."""
        groups = self.shifts.groupby("severity", observed=False)
        table = groups.median()
        effective_size = (self.examples @ self._scale).sum() ** 2 / self._squares.sum()
        table.loc["none"] = [1, 0, effective_size, 1]
        table.insert(0, "shifts", groups.size())
        return table.reset_index()

    @cached_property
    def harshest(self) -> str:
        """The highest severity that any shift reaches."""
        return SEVERITIES[max(0, int(self._shifts.codes.max()))]

    @property
    def caution(self) -> str:
        """A sentence if the harshest shifts rest on too few examples or groups, or else ""."""
        if self.harshest == "none":
            return "All groups are equally common, so no shift has a severity, and none is tested."
        row = self.severities.set_index("severity").loc[self.harshest]
        thin = f"is worth only {row['effective_size']:.0f} examples"
        blind = f"misses the {1 - row['covered']:.0%} of the shift that lies on untested groups"
        faults = [thin] * bool(row["effective_size"] < FEWEST_EFFECTIVE)
        faults += [blind] * bool(row["covered"] < LEAST_COVERED)
        said = f"Read with care: here an estimate under {self.harshest} shift "
        return f"{said}{', and '.join(faults)}." * bool(faults)

    @cached_property
    def mix(self) -> Floats | None:
        """The examples' mix of labels if it clearly differs from the training prior, else None."""
        return gmtl.own_mix(self._shifts.cells, self._shifts.prior, distinct(self))

    @cached_property
    def _scale(self) -> Floats:
        """What turns q / p into q over the pooled examples' own shares."""
        return self._to_prior(self.examples.sum(axis=0), self.mix is not None)

    @cached_property
    def _run_scales(self) -> Floats:
        cells, prior = self._shifts.cells, self._shifts.prior
        # If they differ together, one fold alone may be too small to show it.
        differs = (
            self.mix is not None or gmtl.own_mix(cells, prior, each) is not None
            for each in self.examples
        )
        return np.stack([*map(self._to_prior, self.examples, differs)])

    def _to_prior(self, examples: NDArray[Any], differs: bool) -> Floats:
        cells, prior = self._shifts.cells, self._shifts.prior
        if not (differs and examples.any()):
            return np.ones(len(cells))
        own = gmtl.shares(gmtl.stood_for(cells, prior, examples))
        return gmtl.mix_weights(cells, prior, own, examples)

    @cached_property
    def overall_weights(self) -> Floats:
        """As `run_weights`, for the mean over all the shifts: (R, C)."""
        weights, scales = self._shifts.weights, self._run_scales
        return np.asarray(
            1 / (self.examples * scales @ weights.T) @ weights * scales / len(weights)
        )

    @cached_property
    def _totals(self) -> Floats:
        return np.asarray(self._shifts.weights @ (self.examples.sum(axis=0) * self._scale))

    @cached_property
    def _squares(self) -> Floats:
        """Per cell, the sum over distinct examples of their squared weight with no shift."""
        return np.asarray(self.repeats @ self.examples * self._scale**2)

    @cached_property
    def _membership(self) -> Floats:
        members = self._shifts.codes == np.arange(1, len(SEVERITIES))[:, None]
        with np.errstate(invalid="ignore"):
            return np.asarray(members / members.sum(axis=1, keepdims=True))

    @cached_property
    def run_weights(self) -> Floats:
        """As `weights`, for each run on its own examples: (R, 5, C)."""
        return np.stack([*map(self._weigh, self.examples, self._run_scales)])

    def _weigh(self, examples: NDArray[Any], scale: Floats) -> Floats:
        """A bin's mean accuracy is linear in the correct counts; these are its coefficients."""
        weights = self._shifts.weights
        if not examples.any():
            return np.full((len(SEVERITIES), len(examples)), np.nan)
        shifted = self._membership / (weights @ (examples * scale)) @ weights
        return np.vstack([scale / (examples @ scale), shifted * scale])

    def _checked(self, correct: ArrayLike) -> NDArray[Any]:
        counts, (n_runs, n_cells) = np.asarray(correct), self.examples.shape
        if counts.ndim < 2 or (len(counts), counts.shape[-1]) != (n_runs, n_cells):
            raise ValueError(
                f"correct must have shape ({n_runs}, ..., {n_cells}), got {counts.shape}."
            )
        return counts


def distinct(scorer: Scorer) -> Floats:
    """Each cell's examples (C,), where one that several runs share counts once."""
    return np.asarray(1 / scorer.repeats @ scorer.examples).round(6)  # or 5 could fall short of 5


def unshifted(scorer: Scorer, correct: ArrayLike) -> float:
    """The runs' mean accuracy with no shift, for counts of shape (R, C)."""
    return float(scorer.per_run(correct)[:, 0].mean())


def _at_most_one(shares: Floats) -> Floats:
    return np.minimum(shares, 1)  # rounding can pass 1
