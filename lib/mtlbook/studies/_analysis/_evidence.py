"""What the analyses that need a model's outputs start from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook.studies._analysis._held_out import Outputs, RunOutputs
from mtlbook.studies._analysis._scorer import Floats


def weighting(
    labels: NDArray[np.int64], prior: Floats, main: int
) -> tuple[NDArray[np.int64], Floats]:
    """The labels and the p with which q / p weights these rows rightly.

    Rows that do not follow the prior get their own shares. Any that has no weight loses its labels.
    """
    if (mix := gmtl.scored_mix(labels, prior, main)) is None:
        return labels, prior
    scored, divisor = labels[:, main] >= 0, gmtl.raked(mix, prior)
    kept = scored & (gmtl.mix_weights(labels, prior, mix, scored) > 0)
    return np.where(kept[:, None], labels, -1), divisor / divisor.sum()


def row_weights(labels: NDArray[np.int64], prior: Floats, shift: Floats, main: int) -> Floats:
    """What each row counts for in the main task's accuracy under `shift`, by `weighting`."""
    labels, mix = weighting(labels, prior, main)
    return gmtl.cell_weights(labels, mix, shift) * (labels[:, main] >= 0)


@dataclass(frozen=True, eq=False)
class Evidence:
    """Every run of one method for one main task, and the shifts that the runs face.

    `bins` has the shifts of each severity that occurs, mildest first.
    """

    runs: list[RunOutputs]
    prior: Floats
    bins: dict[str, Floats]
    alphas: Floats
    budget: float
    row_groups: NDArray[np.int64] | None = None

    @property
    def main(self) -> int:
        return self.runs[0].main

    @cached_property
    def scenarios(self) -> dict[str, Floats]:
        """The bins, after "none": the training prior itself."""
        return {"none": self.prior[None], **self.bins}

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        """The labels (n, T) of every example that some run was tested on, each once."""
        return np.concatenate([run.test.labels for run in self.runs])[self._once[0]]

    @cached_property
    def groups(self) -> NDArray[np.int64] | None:
        """The group of each example of `labels`, if rows come in groups."""
        rows = np.concatenate([run.test.rows for run in self.runs])[self._once[0]]
        return None if self.row_groups is None else self.row_groups[rows]

    def share_correct(self, decide: Callable[[RunOutputs], NDArray[np.int64]]) -> Floats:
        """The share (A, n) of runs that are right about each example of `labels`.

        `decide` gives one run's (A, n_test) answers for the main task.
        """
        hits = np.hstack([decide(run) == run.test.labels[:, self.main] for run in self.runs])
        example = self._once[1]
        return np.asarray(np.array([np.bincount(example, h) for h in hits]) / np.bincount(example))

    def grid_accuracy(self, run: RunOutputs, split: Outputs) -> Floats:
        """The accuracy of the paper's rule at each of `alphas`, under the training mix."""
        labels, truth = split.labels, split.labels[:, self.main]
        hits = split.heads.decide(run.prior, self.alphas, self.main) == truth
        return np.average(hits, axis=1, weights=gmtl.scored_weights(labels, run.prior, self.main))

    def budget_alpha(self, run: RunOutputs, budget: float) -> float:
        """The budget heuristic's choice on the grid, from this run's validation rows alone."""
        return gmtl.select_alpha(self.alphas, self.grid_accuracy(run, run.validation), budget)

    @cached_property
    def _once(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        rows = np.concatenate([run.test.rows for run in self.runs])
        return np.unique(rows, return_index=True, return_inverse=True)[1:]
