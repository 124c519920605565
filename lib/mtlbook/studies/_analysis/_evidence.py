"""What the analyses that need a model's outputs start from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook.studies._analysis._held_out import RunOutputs, share_right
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
        first = np.unique(self._rows, return_index=True)[1]
        return np.concatenate([run.test.labels for run in self.runs])[first]

    @cached_property
    def groups(self) -> NDArray[np.int64] | None:
        """The group of each example of `labels`, if rows come in groups."""
        return None if self.row_groups is None else self.row_groups[np.unique(self._rows)]

    def share_correct(self, decide: Callable[[RunOutputs], NDArray[np.int64]]) -> Floats:
        """The share (A, n) of runs that are right about each example of `labels`.

        `decide` gives one run's (A, n_test) answers for the main task.
        """
        hits = np.hstack([decide(run) == run.test.labels[:, self.main] for run in self.runs])
        return share_right(self._rows, hits)

    def validation_accuracy(self, run: RunOutputs) -> Floats:
        """That of the paper's rule at each of `alphas`, under the training mix."""
        labels, heads = run.validation.labels, run.validation.heads
        hits = heads.decide(run.prior, self.alphas, self.main) == labels[:, self.main]
        return np.average(hits, axis=1, weights=gmtl.scored_weights(labels, run.prior, self.main))

    @cached_property
    def _rows(self) -> NDArray[np.int64]:
        return np.concatenate([run.test.rows for run in self.runs])
