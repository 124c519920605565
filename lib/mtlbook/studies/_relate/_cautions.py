"""What `relate`'s table of errors does not show at a glance."""

from collections.abc import Iterator
from statistics import mode

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook._words import count, some
from mtlbook.datasets import TaskTable
from mtlbook.networks import flattened
from mtlbook.studies._relate._relations import USEFUL_AUROC, Relations
from mtlbook.studies._relate._saved_model import SavedModel
from mtlbook.studies._relate._task_features import task_means

TOO_GOOD = 1e-3  # of a constant answer's error
LEAST_LEAD = 0.01  # in AUROC
SIMPLEST, BEHIND = ["constant", "single-task", "pooled", "mixed-effects"], 1.05
NO_MEMORY = (
    "The models are not made for forecasts, and do not know a task's latest level. Before you use "
    "one on later rows, hold it against that label on a few."
)


def cautions(table: TaskTable, found: Relations, saved: SavedModel) -> Iterator[str]:
    results = found.results.set_index("model")
    errors = results["error"]
    if unused := _fixed_within_tasks(table, saved):
        yield (
            f"Hardly any task has two values of {some(unused, 20)}, so the intercepts stand in. "
            "A known task's answers ignore a change in it. Only the model for new tasks can use it."
        )
    if boxes := [table.feature_names[j] for j in saved.features.ticks]:
        yield f"Having one number and blanks, {some(boxes)} is a checkbox: a blank is unticked."
    if wild := [table.feature_names[j] for j in flattened(table.features)]:
        yield (
            f"Warning: a few wild cells dwarf the rest of {some(wild)}, so the models can learn "
            "little from it. Empty them if they are codes or slips, or give its logarithm."
        )
    if stuck := _trained_on_one_label(table):
        yield (
            f"Warning: in {count(len(stuck), 'task')}, a run's training rows have only one label: "
            f"{some(stuck)}. Every model but mixed-effects then answers just that, so the errors "
            "do not show what sharing could do there."
        )
    if errors["best-on-validation"] < TOO_GOOD * errors["constant"]:
        yield (
            "Warning: the error is next to nothing. Check that no features give the label away, "
            "as its parts, or its share of a task's total, would. Exclude any that new rows lack."
        )
    elif errors[saved.name] > BEHIND * errors[rival := str(errors[SIMPLEST].idxmin())]:
        yield (
            f"Warning: the saved model, {saved.name}, has a test error of "
            f"{errors[saved.name]:.3g}, and {rival} only {errors[rival]:.3g}. That may be luck. "
            f"`--model {rival}` saves that one; compare the two on new labelled rows."
        ) + _by_ranking(results, saved.name, rival)
    if table.latest is not None:
        plain, own = _last_label_error(table, table.latest), errors[saved.name]
        said = (
            f"giving each task its last label before the test rows has a test error of "
            f"{plain:.3g}, and {saved.name} {own:.3g}."
        )
        yield f"Warning: {said} {NO_MEMORY}" if own > BEHIND * plain else f"For comparison, {said}"


def _by_ranking(results: pd.DataFrame, saved: str, rival: str) -> str:
    if "auroc" not in results:
        return ""
    ours, theirs = results["auroc"][[saved, rival]]
    return (
        f" But by AUROC, which says more where a class is rare, {saved} leads: {ours:.3f} against "
        f"{theirs:.3f}."
    ) * bool(ours > max(theirs + LEAST_LEAD, USEFUL_AUROC))


def _last_label_error(table: TaskTable, latest: NDArray[np.int64]) -> float:
    """The simplest forecast. Several rows of the last time give their mean, or commonest class."""
    labels, test = pd.Series(table.targets[latest]), table.splits[0].test
    last = labels.groupby(table.task[latest]).agg(mode if table.classes else "mean").to_numpy()
    gaps = last[table.task[test]] - table.targets[test]
    return float(task_means(gaps != 0 if table.classes else gaps**2, table.task[test]).mean())


def _fixed_within_tasks(table: TaskTable, saved: SavedModel) -> list[str]:
    scales = zip(saved.feature_names, saved.features.scale, strict=False)
    others = (pd.Series(c.values, name=c.name) for c in table.columns if c.kind != "vector")
    kinds = {str(each.name): each.groupby(table.task).nunique(dropna=False) for each in others}
    fixed = [name for name, counts in kinds.items() if counts.max() < 2]
    return [name for name, scale in scales if not scale] + fixed


def _trained_on_one_label(table: TaskTable) -> list[str]:
    labels = pd.Series(table.targets)
    kinds = pd.concat(labels[s.train].groupby(table.task[s.train]).nunique() for s in table.splits)
    return [table.tasks[task] for task in kinds.index[kinds < 2].unique()]
