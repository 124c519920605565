"""A trial of every batch rule, on batches that are resampled from the test rows."""

from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np
import pandas as pd

from mtlbook import gmtl
from mtlbook.studies._analysis._batch_rules import BATCH_RULES, Batch, Integers
from mtlbook.studies._analysis._evidence import Evidence, row_weights
from mtlbook.studies._analysis._held_out import Heads, RunOutputs
from mtlbook.studies._analysis._scorer import Floats

BATCH_SIZES = (10, 50, 150, 500)
MOST_BATCHES, FEWEST_BATCHES = 80, 10  # for each severity
CELL_BUDGET = 15_000  # batches times cells, which keeps a large grid's trial to seconds


def adaptation_table(evidence: Evidence) -> pd.DataFrame:
    """Every rule's accuracy on the same batches, by severity and batch size."""
    n_batches = int(np.clip(CELL_BUDGET // evidence.prior.size, FEWEST_BATCHES, MOST_BATCHES))
    trials = [_Trial(evidence, run) for run in evidence.runs]
    rng, rows = np.random.default_rng(0), []
    for severity, shifts in evidence.scenarios.items():
        # Each batch has a shift of its own and one run, since runs may have different test rows.
        turns = islice(zip(cycle(trials), cycle(shifts)), n_batches)
        batches = [list(trial.batches(shift, rng)) for trial, shift in turns]
        for size, scored in zip(BATCH_SIZES, zip(*batches, strict=True), strict=True):
            numbers, by_alpha, drawn = zip(*scored, strict=True)
            rows.append(
                {"severity": severity, "batch_size": size, "batches": n_batches}
                | {"shifts": min(n_batches, len(shifts)), "distinct": len(set().union(*drawn))}
                | {"best_alpha": np.mean(by_alpha, axis=0).max()}
                | pd.DataFrame(numbers).mean().to_dict()
            )
    return pd.DataFrame(rows)


class _Trial:
    """One run, ready for batches. All that is fitted comes from its validation rows."""

    def __init__(self, evidence: Evidence, run: RunOutputs) -> None:
        self.run, self.prior, self.alphas = run, evidence.prior, evidence.alphas
        alphas = [*self.alphas, 1.0]
        decided = run.test.heads.decide(run.prior, alphas, run.main)  # by the paper's rule
        self.answers = dict(zip(alphas, decided, strict=True))
        accuracies = evidence.validation_accuracy(run)
        self.budget_alpha = gmtl.select_alpha(self.alphas, accuracies, evidence.budget)
        self.calibration = run.adjuster().calibration_

    def batches(
        self, shift: Floats, rng: np.random.Generator
    ) -> Iterator[tuple[dict[str, float], Floats, set[int]]]:
        """For each size: the rules' scores, the accuracy at each alpha, and the rows drawn."""
        test, main = self.run.test, self.run.main
        weights = row_weights(test.labels, self.prior, shift, main)
        drawn = rng.choice(len(weights), max(BATCH_SIZES), p=weights / weights.sum())
        true_prior = _drawn_from(test.labels, weights, shift)
        heads = Heads(tuple(array[drawn] for array in test.heads.arrays))
        posterior, source = self.calibration.apply(heads.outputs), self.calibration.prior
        for size in BATCH_SIZES:
            rows = drawn[:size]
            answers = {alpha: each[rows] for alpha, each in self.answers.items()}
            batch = Batch(
                posterior[:size], source, main, self.alphas, answers, self.budget_alpha, true_prior
            )
            truth, distinct = test.labels[rows, main], set(test.rows[rows].tolist())
            numbers = {n: np.mean(rule.answer(batch) == truth) for n, rule in BATCH_RULES.items()}
            numbers |= {
                "estimated_alpha": batch.estimated_alpha,
                "em_distance": gmtl.total_variation(true_prior, batch.estimates[1]),
                "shift_distance": gmtl.total_variation(true_prior, source),
                "distinct_in_batch": len(distinct),
            }
            yield numbers, np.mean([answers[a] == truth for a in self.alphas], axis=1), distinct


def _drawn_from(labels: Integers, weights: Floats, shift: Floats) -> Floats:
    """What the oracle knows: the shift as the test set can show it, with nothing on absent cells.

    A row with a missing label is shared among the cells that it could be in.
    """
    counts = gmtl.shared_out(labels, np.maximum(shift, 1e-300), weights)
    return np.asarray(counts / counts.sum())
