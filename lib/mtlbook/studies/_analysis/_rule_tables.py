"""The same outputs under every decision rule, and the budget heuristic with no grid."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook.studies._analysis._evidence import Evidence, weighting
from mtlbook.studies._analysis._held_out import Heads, RunOutputs
from mtlbook.studies._analysis._scorer import Floats

BUDGETS = (0.0, 0.01, 0.02, 0.05)
# Each column's rule, and whether it sees only each task's own probabilities.
VARIANTS = {
    "paper": ("joint", True),
    "summed": ("marginal", True),
    "joint_argmax": ("joint", False),
    "joint_summed": ("marginal", False),
    "one_task": ("one-task", True),
}


def rules_table(evidence: Evidence) -> pd.DataFrame:
    """Each rule's accuracy by severity and alpha, and under the uniform prior."""
    prior, main, alphas = evidence.prior, evidence.main, evidence.alphas

    def decide(run: RunOutputs, rule: str, factorise: bool) -> NDArray[np.int64]:
        heads = run.test.heads
        if factorise:
            heads = Heads(tuple(map(heads.marginal, range(prior.ndim))))
        return heads.decide(run.prior, alphas, main, rule)

    correct = {
        name: evidence.share_correct(partial(decide, rule=rule, factorise=factorise))
        for name, (rule, factorise) in VARIANTS.items()
        if factorise or evidence.runs[0].test.heads.is_joint
    }
    scenarios = evidence.scenarios | {"uniform": gmtl.shift_path(prior, [1])}
    labels, mix = weighting(evidence.labels, prior, main)
    parts = []
    for severity, shifts in scenarios.items():
        accuracies = {
            name: gmtl.accuracy_interval(labels, hits, mix, shifts, main).accuracy
            for name, hits in correct.items()
        }
        parts.append(pd.DataFrame({"severity": severity, "alpha": alphas, **accuracies}))
    return pd.concat(parts, ignore_index=True).reindex(columns=["severity", "alpha", *VARIANTS])


def path_table(evidence: Evidence) -> pd.DataFrame:
    """The first run's validation accuracy, as an exact step function of alpha."""
    alphas, accuracies = _path(evidence, evidence.runs[0])
    return pd.DataFrame({"alpha": alphas, "accuracy": accuracies})


def budget_table(evidence: Evidence) -> pd.DataFrame:
    """Each run's choice of alpha for each budget, on the grid and on the exact path."""
    return pd.concat([_choices(evidence, run) for run in evidence.runs], ignore_index=True)


def _choices(evidence: Evidence, run: RunOutputs) -> pd.DataFrame:
    grid = evidence.alphas, evidence.validation_accuracy(run)
    searches, rows = {"grid": grid, "exact": _path(evidence, run)}, []
    for budget in sorted({*BUDGETS, evidence.budget}):
        for search, (alphas, accuracies) in searches.items():
            alpha = gmtl.select_alpha(alphas, accuracies, budget)
            spent = accuracies[0] - accuracies[alphas.searchsorted(alpha)]
            rows.append((run.seed, budget, search, alpha, spent))
    table = pd.DataFrame(rows, columns=["seed", "budget", "search", "alpha", "spent"])
    (labels, mix), main = weighting(run.test.labels, evidence.prior, run.main), run.main
    hits = run.test.heads.decide(run.prior, table["alpha"].to_numpy(), main) == labels[:, main]
    for name, shifts in evidence.scenarios.items():
        table[name] = gmtl.accuracy_interval(labels, hits, mix, shifts, main).accuracy
    return table


def _path(evidence: Evidence, run: RunOutputs) -> tuple[Floats, Floats]:
    outputs, labels = run.validation.heads.outputs, run.validation.labels
    return gmtl.alpha_path(outputs, labels, run.prior, run.main, evidence.alphas[-1])
