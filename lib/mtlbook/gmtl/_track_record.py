"""How the model did on the validation rows, where their labels can tell."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mtlbook.gmtl._arrays import Floats, Integers, as_floats, marginals
from mtlbook.gmtl._diagnosis import FAR_TOO_HIGH, Diagnosis
from mtlbook.gmtl._held_out_mix import cell_counts

CLEARLY = 3  # standard errors
WORTH_MENDING = 0.02  # of accuracy
FEWEST_ANSWERS = 20  # the mix of a smaller batch is little more than its answers
MOST_INCOMPLETE = 0.2  # of the validation rows; they may be easier than the rest


def beats_luck(gains: Floats) -> bool:
    """Whether the sum of independent rows' gains is clearly above 0."""
    return bool(gains.sum() > CLEARLY * np.sqrt(gains @ gains))


@dataclass(frozen=True)
class TrackRecord:
    """By how much the `plain` and the `calibrated` answers beat their own forecasts.

    `gain` is the lead of the second over the first. Each is 0 unless it is clear.
    """

    plain: float = 0
    calibrated: float = 0
    gain: float = 0

    @classmethod
    def of(cls, beliefs: Floats, plain: Integers, truth: Integers, weights: Floats) -> Self:
        """All for the main task: `beliefs` are its probabilities. `weights` sum to 1."""

        def if_clear(each: Floats) -> float:
            mean, luck = float(weights @ each), float(weights**2 @ each**2) ** 0.5
            return mean if abs(mean) > max(CLEARLY * luck, WORTH_MENDING) else 0

        answers = np.stack([plain, beliefs.argmax(axis=1)])
        right = 1.0 * (answers == truth)
        surprises = right - beliefs[np.arange(len(truth)), answers]
        return cls(*map(if_clear, [*surprises, right[1] - right[0]]))

    @property
    def for_calibrating(self) -> str:
        return (
            f"calibrating gains {100 * self.gain:.0f} points of accuracy on the validation rows, "
            "often at the rare classes' cost. Only adapting calibrates, so compare on a few labels."
        )

    def corrected(self, found: Diagnosis) -> Diagnosis:
        """Under a shift only part of an error may remain, so the intervals hold both forecasts."""
        if found.accuracy is None or found.adapted_accuracy is None:
            return found
        moves = {"plain": self.plain, "adapted": self.calibrated}
        moves["gain"] = self.calibrated - self.plain
        intervals = {}
        for name, (low, high) in found.intervals.items():
            least = -1 if name == "gain" else 0
            intervals[name] = (
                max(low + min(moves[name], 0), least),
                min(high + max(moves[name], 0), 1),
            )
        both = found.accuracy + self.plain, found.adapted_accuracy + self.calibrated
        plain, adapted = np.clip(both, 0, 1).tolist()
        return replace(found, accuracy=plain, adapted_accuracy=adapted, intervals=intervals)


@dataclass(frozen=True, eq=False)
class GroupRecord:
    """Each cell's validation rows, `sizes`, and how many each task's plain answers `missed`."""

    sizes: Floats
    missed: Floats

    @classmethod
    def of(cls, plain: Integers, labels: Integers, shape: tuple[int, ...]) -> Self | None:
        if (labels < 0).any(axis=1).mean() > MOST_INCOMPLETE:
            return None
        missed = [cell_counts(labels, shape, wrong) for wrong in (plain != labels).T]
        return cls(cell_counts(labels, shape), np.array(missed))

    @classmethod
    def restored(cls, saved: dict[str, Any], shape: tuple[int, ...]) -> Self:
        sizes, missed = (as_floats(name, saved[name]) for name in ("sizes", "missed"))
        fits = (sizes.shape, missed.shape) == (shape, (len(shape), *shape))
        if not (fits and ((missed >= 0) & (missed <= sizes)).all()):
            raise ValueError("its by_group does not fit its prior.")
        return cls(sizes, missed)

    def p_labels(self, mix: Floats, plain: Integers, effect: float) -> float:
        """The p-value of a label shift to this `mix`, if it is clearly too low; otherwise 1.

        Rows that all get one answer look like a batch of that class. But the model misses some of
        a class's rows under any label shift, so a true batch of it has other answers too.
        """
        from scipy.special import ndtr

        if len(plain) < FEWEST_ANSWERS:
            return 1.0
        surprise = 0.0
        for task, (missed, answers) in enumerate(zip(self.missed, plain.T, strict=True)):
            rates = (missed + 1) / (self.sizes + 2)
            by_cell = [
                mix * missed / (self.sizes + 1),  # a cell with no row may be always right
                mix * rates * (1 - rates) * (mix / (self.sizes + 2) + 1 / len(answers)),
            ]
            due, luck = marginals(np.array(by_cell))[task]
            lacking = due - (1 - np.bincount(answers, minlength=len(due)) / len(answers))
            is_many = lacking > FAR_TOO_HIGH
            surprise = np.max(lacking[is_many] / np.sqrt(effect * luck[is_many]), initial=surprise)
        return float(ndtr(-surprise)) if surprise > CLEARLY else 1.0
