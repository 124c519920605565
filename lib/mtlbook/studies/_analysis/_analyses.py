"""The analyses of one method and main task. `PairResults` stacks and documents them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mtlbook import gmtl
from mtlbook.studies._analysis._case import Case
from mtlbook.studies._analysis._scorer import SEVERITIES, SEVERITY, Floats, distinct


def sweep(case: Case) -> pd.DataFrame:
    scorer, correct = case.test, case.tested
    accuracy = scorer.pooled(correct)
    return pd.DataFrame(
        {
            "alpha": np.tile(case.tally.alphas, len(SEVERITIES)),
            "severity": _severities().repeat(len(case.tally.alphas)),
            "accuracy": accuracy.ravel(),
            "sd": _sd(scorer.per_run(correct)).ravel(),
            "gain": (accuracy - accuracy[:, :1]).ravel(),
        }
    )


def results_rows(case: Case) -> pd.DataFrame:
    table, examples, cells = sweep(case), case.test.examples, case.tally.cells
    calm, repeats = table["severity"] == "none", len(examples) / len(set(case.folds))
    columns = {"no_shift": table["accuracy"][calm].to_numpy()}
    right, counts = case.tested.sum(axis=0) / repeats, examples.sum(axis=0) / repeats
    for goal in ("balanced", "worst-group"):
        columns[goal.replace("-", "_")] = gmtl.goal_value(goal, cells, right, case.task, counts)
    as_it_is = case.tested.sum(axis=(0, 2)) / examples.sum()
    spread = _sd(case.tested.sum(axis=2) / examples.sum(axis=1, keepdims=True))
    table.loc[calm, ["accuracy", "sd", "gain"]] = np.c_[as_it_is, spread, as_it_is - as_it_is[0]]
    return table.assign(**{name: np.tile(each, len(SEVERITIES)) for name, each in columns.items()})


def in_distribution(case: Case) -> pd.DataFrame:
    scorer, correct = case.test, case.tested[:, 0]
    runs = scorer.per_run(correct)[:, 0]
    row = {
        "accuracy": scorer.pooled(correct)[0],
        "sd": float(_sd(runs)),
        "majority": scorer.pooled(case.constant(scorer))[0],
    }
    return pd.DataFrame([row])


def within_budget(case: Case, budgets: Sequence[float]) -> pd.DataFrame:
    scorer, correct = case.test, case.tested
    alphas = np.transpose([case.chosen_alphas(b) for b in budgets])
    chosen = correct[np.arange(len(correct))[:, None], case.tally.alphas.searchsorted(alphas)]
    accuracy, runs = scorer.pooled(chosen), scorer.per_run(chosen)
    return pd.DataFrame(
        {
            "budget": np.tile(budgets, len(SEVERITIES)),
            "alpha": np.tile(alphas.mean(axis=0), len(SEVERITIES)),
            "severity": _severities().repeat(len(budgets)),
            "accuracy": accuracy.ravel(),
            "sd": _sd(runs).ravel(),
            "gain": scorer.pooled(chosen - correct[:, :1]).ravel(),
            "gain_sd": _sd(runs - scorer.per_run(correct[:, :1])).ravel(),
        }
    )


def oracle(case: Case) -> pd.DataFrame:
    accuracy = case.test.pooled(case.tested)
    best = accuracy.max(axis=1)
    first = (accuracy >= best[:, None] - 1e-12).argmax(axis=1)
    return pd.DataFrame(
        {
            "severity": _severities(),
            "oracle_alpha": np.where(np.isnan(best), np.nan, case.tally.alphas[first]),
            "accuracy": best,
            "gain": best - accuracy[:, 0],
        }
    )


def diagnose(case: Case) -> pd.DataFrame:
    cells = case.tally.cells
    examples = case.validation.examples * (cells >= 0).all(axis=1)
    accuracies = case.validated / examples.clip(min=1)[:, None]

    def under(weights: Floats) -> Floats:
        with np.errstate(invalid="ignore"):  # a run may have no fully labelled validation row
            shares = weights / weights.sum(axis=1, keepdims=True)
        return np.ravel(accuracies @ shares[:, :, None])

    seen, plain = (examples > 0).astype(float), under(examples * case.validation.run_weights[:, 0])
    scorer = case.test
    tested = scorer.per_run(case.tested)
    return pd.DataFrame(
        {
            "seed": np.repeat(case.seeds, len(case.tally.alphas)),
            "alpha": np.tile(case.tally.alphas, len(case.seeds)),
            "uniform_edge": under(seen) - plain,
            "mirror_edge": under(seen / case.tally.priors[:, *cells.T]) - plain,
            "change": (tested[:, SEVERITIES.index(scorer.harshest)] - tested[:, 0]).ravel(),
        }
    )


def cell_accuracies(case: Case) -> pd.DataFrame:
    scorer, cells = case.test, case.tally.cells
    examples = scorer.examples.sum(axis=0)
    seen = examples > 0
    names = [
        ", ".join("?" if k < 0 else own[k] for own, k in zip(case.classes, cell, strict=True))
        for cell in cells[seen]
    ]
    return pd.DataFrame(
        {
            "cell": names,
            "examples": distinct(scorer)[seen].round(),
            "share": (scorer.weights[0] * examples)[seen],
            "shifted_share": (scorer.weights[SEVERITIES.index(scorer.harshest)] * examples)[seen],
            "accuracy": case.tested[:, 0].sum(axis=0)[seen] / examples[seen],
        }
    ).astype({"examples": int})


def _severities() -> "pd.CategoricalIndex[str]":
    return pd.CategoricalIndex(SEVERITIES, dtype=SEVERITY)


def _sd(runs: Floats) -> Floats:
    """The sample standard deviation over the first axis. One run has none."""
    return np.asarray(runs.std(axis=0, ddof=1) if len(runs) > 1 else runs[0] * np.nan)
