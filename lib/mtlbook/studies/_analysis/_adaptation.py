"""Adapting to an unlabelled batch, and a trial of it on resampled batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook.gmtl._shrinkage import default_estimates
from mtlbook.studies._analysis._evidence import Evidence, as_outputs
from mtlbook.studies._analysis._outputs import Heads, RunOutputs
from mtlbook.studies._analysis._scorer import Floats

Integers = NDArray[np.int64]

BATCH_SIZES = (10, 50, 150, 500)
MOST_BATCHES, FEWEST_BATCHES = 80, 10  # for each severity
CELL_BUDGET = 15_000  # batches times cells, which keeps a large grid's trial to seconds


def adapt(run: RunOutputs, heads: Heads) -> Integers:
    """The main task's (n,) classes for one unlabelled batch, under its own estimated prior."""
    return _fitted(run).adapt(as_outputs(heads))[:, run.main]


def adaptation_table(evidence: Evidence) -> pd.DataFrame:
    """Every rule's accuracy on the same batches, by severity and batch size."""
    n_batches = int(np.clip(CELL_BUDGET // evidence.prior.size, FEWEST_BATCHES, MOST_BATCHES))
    trials = [_Trial.prepare(evidence, run) for run in evidence.runs]
    rng, rows = np.random.default_rng(0), []
    for severity, shifts in evidence.scenarios.items():
        # Each batch has a shift of its own and one run, since runs may have different test rows.
        turns = islice(zip(cycle(trials), cycle(shifts)), n_batches)
        batches = [list(trial.batches(evidence.prior, shift, rng)) for trial, shift in turns]
        for size, scored in zip(BATCH_SIZES, zip(*batches, strict=True), strict=True):
            numbers, by_alpha, drawn = zip(*scored, strict=True)
            rows.append(
                {"severity": severity, "batch_size": size, "batches": n_batches}
                | {"shifts": min(n_batches, len(shifts)), "distinct": len(set().union(*drawn))}
                | {"best_alpha": np.mean(by_alpha, axis=0).max()}
                | pd.DataFrame(numbers).mean().to_dict()
            )
    return pd.DataFrame(rows)


@dataclass(frozen=True, eq=False)
class _Trial:
    """One run, ready for batches. All that is fitted comes from its validation rows."""

    run: RunOutputs
    calibration: gmtl.Calibration
    alphas: Floats
    answers: Integers  # (A, n) by the paper's rule
    at_one: Integers
    budget_index: int

    @classmethod
    def prepare(cls, evidence: Evidence, run: RunOutputs) -> "_Trial":
        answers = run.test.heads.decide(run.prior, [*evidence.alphas, 1], run.main)
        chosen = evidence.alphas.searchsorted(evidence.budget_alpha(run, evidence.budget))
        return cls(
            run, _fitted(run).calibration_, evidence.alphas, answers[:-1], answers[-1], int(chosen)
        )

    def batches(
        self, prior: Floats, shift: Floats, rng: np.random.Generator
    ) -> Iterator[tuple[dict[str, float], Floats, set[int]]]:
        """For each size: the rules' scores, the accuracy at each alpha, and the rows drawn."""
        test, main = self.run.test, self.run.main
        weights = gmtl.cell_weights(test.labels, prior, shift) * (test.labels[:, main] >= 0)
        drawn = rng.choice(len(weights), max(BATCH_SIZES), p=weights / weights.sum())
        true_prior = _drawn_from(test.labels, weights, shift)
        heads = Heads(tuple(array[drawn] for array in test.heads.arrays))
        posterior, source = self.calibration.apply(as_outputs(heads)), self.calibration.prior

        def under(q: Floats, size: int | None = None) -> Integers:
            return gmtl.predict_under(posterior[:size], source, q)[:, main]

        main_share = _marginal(true_prior, main)
        fixed = {
            "alpha_0": self.answers[0, drawn],
            "budget": self.answers[self.budget_index, drawn],
            "alpha_1": self.at_one[drawn],
            "calibrated": under(source),
            "oracle": under(true_prior),
            "one_task_oracle": under(source / _marginal(source, main) * main_share),
            "commonest": np.full(len(drawn), main_share.argmax()),
        }
        for size in BATCH_SIZES:
            batch = drawn[:size]
            unshrunk, estimate = default_estimates(posterior[:size], source)
            alpha = gmtl.estimate_alpha(posterior[:size], source, self.alphas)
            answers = {name: answer[:size] for name, answer in fixed.items()}
            answers["batch_alpha"] = self.answers[self.alphas.searchsorted(alpha), batch]
            answers |= {"em": under(estimate, size), "em_unshrunk": under(unshrunk, size)}
            truth = test.labels[batch, main]
            rows = set(test.rows[batch].tolist())
            numbers = {name: np.mean(answer == truth) for name, answer in answers.items()} | {
                "estimated_alpha": alpha,
                "em_distance": gmtl.total_variation(true_prior, estimate),
                "shift_distance": gmtl.total_variation(true_prior, source),
                "distinct_in_batch": len(rows),
            }
            yield numbers, (self.answers[:, batch] == truth).mean(axis=1), rows


def _fitted(run: RunOutputs) -> gmtl.Adjuster:
    adjuster, validation = gmtl.Adjuster(main=run.main, kind="logits"), run.validation
    return adjuster.fit(as_outputs(validation.heads), validation.labels, run.prior)


def _marginal(table: Floats, task: int) -> Floats:
    return np.asarray(table.sum(axis=tuple(set(range(table.ndim)) - {task}), keepdims=True))


def _drawn_from(labels: Integers, weights: Floats, shift: Floats) -> Floats:
    """What the oracle knows: the shift as the test set can show it, with nothing on absent cells.

    Rows with a missing label have no one cell, so with any of those it is the shift itself.
    """
    if (labels[weights > 0] < 0).any():
        return shift
    cells = np.ravel_multi_index(tuple(labels.T), shift.shape, mode="clip")
    return np.reshape(np.bincount(cells, weights, shift.size) / weights.sum(), shift.shape)
