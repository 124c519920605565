"""One method's counts for one main task: what each analysis of a tally starts from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook.studies._analysis._grouped_rows import EFFECTS
from mtlbook.studies._analysis._scorer import Floats, Scorer, distinct
from mtlbook.studies._analysis._tally import Tally

# Standard errors. Nine times in ten takes 1.28, and new rows have as much luck again: 1.28 √2.
CAUTION = 1.81


@dataclass(frozen=True, eq=False)
class Case:
    """`validated` and `tested` are the correct answers by run, α and cell, under one rule."""

    tally: Tally
    classes: tuple[tuple[str, ...], ...]
    seeds: tuple[int, ...]
    folds: NDArray[np.int64]  # runs with the same number share their held-out rows
    method: int
    task: int
    validation: Scorer
    test: Scorer
    validated: NDArray[np.int32]
    tested: NDArray[np.int32]

    @property
    def scorers(self) -> dict[str, Scorer]:
        return {"validation": self.validation, "test": self.test}

    @property
    def chance(self) -> float:
        """The accuracy of a random guess."""
        return 1 / len(self.classes[self.task])

    def chosen_alphas(self, budget: float) -> Floats:
        """Each run's largest α within the budget, on that run's own validation rows."""
        accuracies = self.validation.per_run(self.validated)[:, 0]
        return np.array([gmtl.select_alpha(self.tally.alphas, run, budget) for run in accuracies])

    def cautious_alphas(self, budget: float) -> Floats:
        """Each run's last α before the cost, with a margin for luck, first passes the budget."""
        weights = self.validation.run_weights[:, :1]
        changed = self.validated - self.validated[:, :1]
        costs = -(weights * changed).sum(axis=2)
        # Answers that change are rare events, so their count is about its own variance.
        errors = np.sqrt((weights**2 * abs(changed)).sum(axis=2))
        within = np.minimum.accumulate(costs + CAUTION * errors <= budget + 1e-12, axis=1)
        return np.asarray(self.tally.alphas[within.sum(axis=1) - 1])

    def untuned(self, goal: str) -> NDArray[np.bool_]:
        """The runs that took α = 1, since a group had too few validation rows to choose by."""
        tally, runs = self.tally, zip(self.tally.priors, self.validation.examples, strict=True)
        few = [gmtl.too_few_to_choose(goal, tally.cells, prior, n) for prior, n in runs]
        alphas = 0 if tally.goal_alphas is None else tally.goal_alphas[self.method, :, self.task]
        return np.asarray(np.equal(alphas, 1) & few)

    def unscored(self, scorer: Scorer) -> NDArray[np.bool_]:
        """The cells for which no scored row stands, if chance cannot explain it and they matter."""
        prior, weighed = self.tally.priors.mean(axis=0), scorer.weights[0] * scorer.examples > 0
        missed = prior * distinct(scorer).sum() >= gmtl.FEWEST_EXPECTED
        if (least := prior == prior.min()).sum() > 1:  # these have only their pseudocounts
            missed &= ~least
        for cell in self.tally.cells[weighed.any(axis=0)]:
            missed[tuple(slice(None) if k < 0 else k for k in cell)] = False
        return np.asarray(missed & (prior[missed].sum() > gmtl.SLACK))

    def design_effect(self, name: str, alpha: float = 0) -> float:
        """One of `EFFECTS` on the test rows, at the first α of the grid that reaches this one."""
        if self.tally.design_effects is None:
            return 1.0
        step = self.tally.alphas[:-1].searchsorted(alpha)
        stored = dict(
            zip(EFFECTS, self.tally.design_effects[self.method, self.task, step], strict=False)
        )
        return float(stored.get(name, stored["goal"]))  # older tallies lack the last

    def constant(self, scorer: Scorer) -> NDArray[np.int32]:
        """The correct answers (R, C) of always giving each run's commonest training class."""
        priors = np.moveaxis(self.tally.priors, self.task + 1, 1)
        commonest = priors.reshape(*priors.shape[:2], -1).sum(axis=2).argmax(axis=1)
        return np.asarray(scorer.examples * (self.tally.cells[:, self.task] == commonest[:, None]))
