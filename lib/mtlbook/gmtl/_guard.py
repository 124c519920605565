"""What an `Adjuster` checks and says before it answers a batch."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from mtlbook._words import count
from mtlbook.gmtl._arrays import Floats
from mtlbook.gmtl._diagnosis import (
    FEWEST_TO_TRUST,
    TOO_FEW,
    Diagnosis,
    possible_loss,
    rests_on_unseen,
    risks,
    too_few_to_adapt,
)
from mtlbook.gmtl._goals import GIVES_UP
from mtlbook.gmtl._partial_labels import score_gap
from mtlbook.gmtl._track_record import TrackRecord

Caution = tuple[str, str, float]  # its kind, its words, and the accuracy at risk

UNLIKE_EARLIER = (
    "This batch is clearly unlike the earlier rows, so it is judged and adapted without them. "
    "Pass as earlier only rows from after the last change."
)
SMALL_BATCH = (
    f"Adapted to only {{}}. {TOO_FEW} Check a few labels, or reach {FEWEST_TO_TRUST} outputs with "
    "adapt(..., earlier=recent outputs)."
)
UNDER_SHIFT = (
    "This batch has shifted, and the budget holds only with no shift. α changes {:.0%} of the main "
    "task's answers, for better or worse. Compare it with α = 0 on a few dozen labelled rows."
)
UNCHECKED = (
    "α has changed {:.0%} of the main task's last {} answers, in batches too small to check for a "
    "shift. A shift would void the budget, so now and then give predict the last few hundred rows "
    "as one batch."
)
OTHER_TASK = "Adapted, but task {} could lose {:.0f} points. If you use its answers, check a few."


def are_unlike(first: Floats, second: Floats) -> bool:
    """Whether two sets of rows clearly differ in one task's probabilities."""
    is_second = np.repeat([False, True], [len(first), len(second)])
    one_stratum = np.zeros((len(is_second), 1), np.int64)
    return bool(score_gap(np.vstack([first, second]), is_second, one_stratum)[0])


def refusal(found: Diagnosis, alpha: float, record: TrackRecord) -> str:
    return (
        f"Not adapted: no mix of labels explains this batch's outputs (p = {found.p_labels:.1g}), "
        f"so adapting could do harm. These are the answers of α = {alpha:g}; force=True adapts."
    ) + f" Yet {record.for_calibrating}" * (record.gain > 0)


def of_setting(n_rows: int, n_labelled: int | None, n_cells: int, goal: str) -> Iterator[Caution]:
    if n_rows < FEWEST_TO_TRUST:
        yield "size", SMALL_BATCH.format(count(n_rows, "output")), 0
    if n_labelled is not None and (few := too_few_to_adapt(n_labelled, n_cells)):
        yield "validation", f"Adapted, but {few}", 0
    if goal != "accuracy":
        yield "goal", f"Note that {GIVES_UP.format(goal)}", 0


def of_losses(
    main: Diagnosis, others: Iterable[tuple[int, Diagnosis]], is_unseen: NDArray[np.bool_]
) -> Iterator[Caution]:
    if unseen := rests_on_unseen(main, is_unseen):
        yield "unseen", f"Adapted, but {unseen} Check a few labels.", 0
    for risk, loss in risks(main).items():
        yield risk, f"Adapted. {risk.format(100 * loss)} Check a few labels.", loss
    for task, own in others:  # they are given no forecast, so none can disappoint
        if loss := possible_loss(own):
            yield f"task {task}", OTHER_TASK.format(task, 100 * loss), loss
