"""The ways to label one unlabelled batch, which the table "adaptation" compares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook.studies._analysis._scorer import Floats

Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Batch:
    """What a rule may know of n examples. Only an oracle may read `true_prior`."""

    log_joint: Floats  # calibrated, under `prior`
    prior: Floats
    main: int
    alphas: Floats
    answers: dict[float, Integers]  # the paper's rule at each of `alphas`, and at 1
    budget_alpha: float
    true_prior: Floats

    def under(self, shift: Floats) -> Integers:
        """The main task's best answers if the labels follow `shift`."""
        # As `gmtl.predict_under`, whose checks would be most of a trial's time.
        return np.asarray(gmtl.marginals(self._likelihood * shift)[self.main].argmax(axis=1))

    def main_shares(self, table: Floats) -> Floats:
        return np.asarray(table.sum(tuple(set(range(table.ndim)) - {self.main}), keepdims=True))

    @cached_property
    def _likelihood(self) -> Floats:
        return gmtl.likelihoods(self.log_joint, self.prior).reshape(self.log_joint.shape)

    @cached_property
    def estimates(self) -> tuple[Floats, Floats]:
        return gmtl.default_estimates(self.log_joint, self.prior)

    @cached_property
    def estimated_alpha(self) -> float:
        return gmtl.estimate_alpha(self.log_joint, self.prior, self.alphas)


class BatchRule(NamedTuple):
    """A rule is a column of the table, and with a label also a line in its figures."""

    answer: Callable[[Batch], Integers]
    label: str = ""


def _adapted(batch: Batch) -> Integers:
    posterior = gmtl.adapt_posterior(batch.log_joint, batch.prior)
    return np.asarray(gmtl.marginals(posterior)[batch.main].argmax(axis=1))


def _one_task_oracle(batch: Batch) -> Integers:
    ratio = batch.main_shares(batch.true_prior) / batch.main_shares(batch.prior)
    return batch.under(batch.prior * ratio)


def _commonest(batch: Batch) -> Integers:
    return np.full(len(batch.log_joint), batch.main_shares(batch.true_prior).argmax())


BATCH_RULES = {
    "alpha_0": BatchRule(lambda b: b.answers[0], "α = 0"),
    "budget": BatchRule(lambda b: b.answers[b.budget_alpha], "budget heuristic"),
    "alpha_1": BatchRule(lambda b: b.answers[1]),
    "calibrated": BatchRule(lambda b: b.under(b.prior)),
    "batch_alpha": BatchRule(lambda b: b.answers[b.estimated_alpha], "α from the batch"),
    "em": BatchRule(lambda b: b.under(b.estimates[1])),
    "adapted": BatchRule(_adapted, "adapted to the batch"),
    "em_unshrunk": BatchRule(lambda b: b.under(b.estimates[0])),
    "oracle": BatchRule(lambda b: b.under(b.true_prior), "known prior (oracle)"),
    "one_task_oracle": BatchRule(_one_task_oracle),
    "commonest": BatchRule(_commonest, "q's commonest class (oracle)"),
}
