"""What a run's validation rows say about calibrating its outputs, and adapting them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook.studies._analysis._contenders import calibrate
from mtlbook.studies._analysis._grouped_rows import design_effect
from mtlbook.studies._analysis._held_out import RunOutputs, take

WORTH_CALIBRATING = 0.02  # of accuracy
FEWEST_TO_JUDGE = 5  # rows, or groups of rows
MOST_CLASSES = 8  # of each task, that are asked how alike a group's rows are


def calibration_margin(run: RunOutputs, groups: NDArray[np.int64] | None) -> float:
    """How far its gain in accuracy passes luck. Each half of the rows calibrates the other."""
    split = take(run.validation, run.validation.labels[:, run.main] >= 0)
    own = np.unique(split.rows if groups is None else groups[split.rows], return_inverse=True)[1]
    if own.max(initial=0) < FEWEST_TO_JUDGE:
        return -WORTH_CALIBRATING
    truth = split.labels[:, run.main]
    gained = -1.0 * (split.heads.decide(run.prior, [0], run.main)[0] == truth)
    for half in own % 2 == 0, own % 2 == 1:
        chances = calibrate(replace(run, validation=take(split, ~half)), take(split, half).heads)
        gained[half] += chances.argmax(axis=1) == truth[half]
    weights = gmtl.shares(gmtl.scored_weights(split.labels, run.prior, run.main))
    luck = np.sqrt(design_effect(gained, weights, own) * weights**2 @ gained**2)
    return float(weights @ gained - max(3 * luck, WORTH_CALIBRATING))


def outputs_effect(runs: Sequence[RunOutputs], groups: NDArray[np.int64] | None) -> float:
    """The largest design effect of any class's probability. New rows are taken to be as alike.

    All held-out rows count, since one run may validate on too few groups to show it.
    """
    if groups is None:
        return 1.0
    parts = [*(run.test for run in runs), *(run.validation for run in runs)]
    rows, first = np.unique(np.concatenate([part.rows for part in parts]), return_index=True)
    by_task = (
        np.vstack([part.heads.marginal(task)[:, :MOST_CLASSES] for part in parts])[first]
        for task in range(runs[0].prior.ndim)
    )
    chances = np.exp(np.hstack([*by_task]), dtype=float)
    return max(design_effect(column, 1, groups[rows]) for column in chances.T)
