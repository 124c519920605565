"""What to use for one main task, judged on validation data alone."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mtlbook.studies._scorer import SEVERITIES, Floats

if TYPE_CHECKING:
    from mtlbook.studies._results import PairResults

SMALLEST_GAIN = 0.005  # below half a point, an adjustment is not worth explaining to anyone


@dataclass(frozen=True)
class Recommendation:
    """A method and each of its runs' α. `str` gives it in words.

    Every figure is the mean over runs of an estimate from that run's own validation rows.

    Attributes
    ----------
    main, method : str
        The method is the most accurate at its own `alphas`, when no shift counts as much as all
        the shifts together.
    seeds, alphas : tuple
        The runs, and the α that each should use: the largest within `budget`, or 0 unless `helps`.
    budget, accuracy : float
        The accuracy is that at α = 0, with no shift.
    cost, gain : float
        What the largest α within the budget loses with no shift, and gains over all the shifts.
    harshest, harshest_gain : str, float
        The highest severity that the shifts reach, and the gain there.
    helps : bool
        Whether `gain` exceeds both half a point and a rough standard error for one run.
    """

    main: str
    method: str
    seeds: tuple[int, ...]
    alphas: tuple[float, ...]
    budget: float
    accuracy: float
    cost: float
    gain: float
    harshest: str
    harshest_gain: float
    helps: bool

    def __str__(self) -> str:
        model = "your model" if self.method == "own" else self.method.upper()
        model = "the joint head" if self.method == "joint-head" else model
        budget = f"a {100 * self.budget:g}-point budget"
        if not self.helps:
            verdict = "too little or too uncertain to count on" if self.gain > 0 else "no gain"
            return (
                f"For {self.main}, no adjustment helps here: use {model} with α = 0 (accuracy "
                f"{self.accuracy:.1%}). The largest α within {budget} changes accuracy under "
                f"shift by {100 * self.gain:+.1f} points on average, which is {verdict}."
            )
        alpha = f"α = {self.alphas[0]:g}"
        if len(set(self.alphas)) > 1:
            alpha = f"each run's own α ({', '.join(f'{alpha:g}' for alpha in self.alphas)})"
        cost = f"costs {100 * self.cost:.1f} points" if self.cost >= 0.0005 else "costs nothing"
        return (
            f"For {self.main}, use {model} with {alpha}, the largest within {budget}. With no "
            f"shift this {cost}, from an accuracy of {self.accuracy:.1%}. Under shift it gains "
            f"{100 * self.gain:.1f} points on average, and the change under {self.harshest} shift "
            f"is {100 * self.harshest_gain:+.1f}."
        )


def recommend(results: "PairResults", main: str, budget: float) -> Recommendation:
    scorer, weights = results.scorer(main, "validation"), results._shifts.weights
    # What one correct answer adds to a run's accuracy averaged over all shifts, of shape (R, C).
    worth = (1 / (scorer.examples @ weights.T)) @ weights / len(weights)
    candidates = [_candidate(results, method, main, budget, worth) for method in results.methods]

    def merit(advice: Recommendation) -> float:
        shifted = (worth * results.correct(advice.method, main, "validation")[:, 0]).sum(axis=1)
        return float(advice.accuracy + shifted.mean() + advice.helps * (advice.gain - advice.cost))

    return max(candidates, key=merit)


def _candidate(
    results: "PairResults", method: str, main: str, budget: float, worth: Floats
) -> Recommendation:
    scorer, correct = (
        results.scorer(main, "validation"),
        results.correct(method, main, "validation"),
    )
    alphas = results.chosen_alphas(method, main, budget)
    changed = correct[np.arange(len(correct)), results.alphas.searchsorted(alphas)] - correct[:, 0]
    gains, gain = scorer.per_run(changed).mean(axis=0), float((worth * changed).sum(axis=1).mean())
    # Answers that change are rare events, so their count is about its own variance. Runs may share
    # their validation rows, so averaging them is not taken to shrink the error.
    error = np.sqrt((worth**2 * abs(changed)).sum(axis=1).mean())
    helps = bool(gain > max(SMALLEST_GAIN, error) + 1e-12)
    return Recommendation(
        main=main,
        method=method,
        seeds=results.seeds,
        alphas=tuple((alphas * helps).tolist()),
        budget=budget,
        accuracy=float(scorer.per_run(correct[:, 0])[:, 0].mean()),
        cost=float(-gains[0]),
        gain=gain,
        harshest=scorer.harshest,
        harshest_gain=float(gains[SEVERITIES.index(scorer.harshest)]),
        helps=helps,
    )
