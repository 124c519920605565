"""`relate`: do the small tasks in a long table gain from being learned together?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from joblib import cpu_count
from scipy.special import ndtr, stdtrit
from threadpoolctl import threadpool_limits

from mtlbook import l2mt
from mtlbook._errors import InputError, log_warnings, unknown
from mtlbook._progress import counted
from mtlbook._words import count
from mtlbook.datasets import Split, TableSource, TaskTable, read_task_table
from mtlbook.studies._analysis._grouped_rows import balanced_effect, effects_by_cell, in_lone_groups
from mtlbook.studies._relate._cautions import cautions
from mtlbook.studies._relate._relations import Relations, check_folder, save
from mtlbook.studies._relate._task_features import likeliest_class
from mtlbook.studies._running._executors import open_executor

if TYPE_CHECKING:
    from mtlbook.studies._relate._rivals import Outcome

FEWEST_RANKED = 5  # rows on each side; with fewer, a task's AUROC is luck and can swing the mean


def relate(
    table: str | Path | pd.DataFrame,
    task: str,
    label: str,
    out: str | Path,
    *,
    kind: Literal["classification", "regression"] | None = None,
    features: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    missing: Sequence[str] = (),
    categories: Sequence[str] = (),
    text: Sequence[str] = (),
    split_column: str | None = None,
    group_column: str | None = None,
    encoding: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    model: str | None = None,
) -> Relations:
    """Compare multitask models with single-task and pooled learning on held-out rows.

    Parameters
    ----------
    table : path or pandas.DataFrame
        CSV, .xlsx or Parquet, with one row an example.
    task, label : str
        The columns that hold each row's task and its label.
    out : path
        The folder for ``results.csv`` and the other tables.
    kind : {"classification", "regression"}, optional
        By default text, two values, or up to ten whole numbers are classes.
    features, exclude, missing, categories, text, split_column, group_column, encoding : optional
        As for `mtlbook.datasets.TableSource`. Without a split, there are five folds.
    seed : int
        For L2MT's sub-problems and training. The folds are fixed.
    jobs : int, optional
        Processes at once. By default one a core.
    model : str, optional
        The model to save for `predict`, in place of the best on the validation rows.

    Returns
    -------
    Relations
    """
    if seed < 0:
        raise InputError(f"The seed must not be negative; got {seed}.")
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be at least 1; got {jobs}.")
    lists = {"features": features, "exclude": exclude, "missing": missing}
    lists |= {"categories": categories, "text": text}
    lists |= {name: [given] for name, given in lists.items() if isinstance(given, str)}
    named = {"split_column": split_column, "group_column": group_column, "encoding": encoding}
    source = TableSource.model_validate({"table": table, **named, **lists})
    tasks, folder = read_task_table(source, task, label, kind), Path(out).absolute()
    check_folder(folder, source.table)
    from mtlbook.studies._relate._rivals import MODELS, refit, winner  # loads PyTorch

    if model not in (None, *MODELS):
        raise unknown("model", model, MODELS)
    with open_executor(min(jobs or cpu_count(), len(tasks.splits)), None) as pool:
        work = (pool.map if pool else map)(partial(_compare, tasks, seed), tasks.splits)
        runs = list(counted(work, "Folds", total=len(tasks.splits), leave=False))
    with threadpool_limits(1):
        saved, found = refit(tasks, runs, model or winner(runs), seed), summarise(tasks, runs)
    saved.table_name = source.table.name if isinstance(source.table, Path) else ""
    saved.missing = [*source.missing]
    found = replace(found, _model=saved, notes=[*found.notes, *cautions(tasks, found, saved)])
    save(found, folder)
    log_warnings(found.notes)
    return found


def _compare(table: TaskTable, seed: int, split: Split) -> "dict[str, Outcome]":
    from mtlbook.studies._relate._rivals import compare

    with threadpool_limits(1):  # threads only slow matrices this small
        return compare(table, split, seed)


def summarise(table: TaskTable, runs: "list[dict[str, Outcome]]") -> Relations:
    """Pool the runs' test rows, and compare each model with single-task learning row by row."""
    rows = np.concatenate([split.test for split in table.splits])
    task, truth, models = table.task[rows], table.targets[rows], list(runs[0])

    def losses(model: str) -> np.ndarray:
        pairs = zip(runs, table.splits, strict=True)
        scores = np.vstack([run[model].scores[split.test] for run, split in pairs])
        if not table.classes:
            return np.asarray((scores[:, 0] - truth) ** 2)
        return np.asarray(likeliest_class(scores) != truth, dtype=float)

    by_row = pd.DataFrame({model: losses(model) for model in models})
    errors = by_row.groupby(task).mean()
    gaps = by_row.sub(by_row["single-task"], axis=0)
    change, noise = gaps.groupby(task).mean(), gaps.groupby(task).sem()
    # One test row shows no spread, so its distance from the other tasks' mean stands in.
    apart = (change - change.mean()) ** 2 * len(change) / (len(change) - 1)
    variances = (noise**2).fillna(apart)
    if table.groups is not None:
        groups, cells = table.groups[rows], task[:, None]
        noise *= gaps.apply(lambda gap: effects_by_cell(gap.to_numpy(), cells, groups)) ** 0.5
        rest = np.where(in_lone_groups(task, groups), -1, task)  # nor does one test group
        variances *= gaps.apply(lambda gap: balanced_effect(gap.to_numpy(), rest, groups))
        few = (stdtrit(len(change) - 1, ndtr(2)) / 2) ** 2  # verdicts take two standard errors
        variances.update(variances.clip(lower=few * apart)[~apart.index.isin(rest)])
    overall = variances.sum() ** 0.5 / len(change)
    alone = errors["single-task"]
    hurt = change.gt(1e-4 * alone + 1e-12 * alone.max(), axis=0)  # above the solvers' tolerance
    columns = {
        "error": errors,
        "relative_error": errors.apply(l2mt.relative_error, args=(alone,)),
        "change": change,
        "standard_error": noise,
        "hurt": hurt,
        "clearly_hurt": hurt & (change > 2 * noise),
    }
    task_errors = pd.DataFrame(
        {
            "model": np.repeat(models, len(table.tasks)),
            "task": list(table.tasks) * len(models),
            "test_rows": np.tile(np.bincount(task), len(models)),
            **{name: frame.to_numpy().T.ravel() for name, frame in columns.items()},
        }
    )
    unit = alone.mean() or np.nan
    results = pd.DataFrame(
        {
            "error": errors.mean(),
            "relative_error": l2mt.relative_error(errors.mean(), errors.mean()["single-task"]),
            "standard_error": overall / unit,
            "tasks_hurt": hurt.sum(),
            "unconverged": [sum(run[model].unconverged for run in runs) for model in models],
        }
    )
    if table.classes:
        results["auroc"] = [_auroc(table, [run[model].scores for run in runs]) for model in models]
    covariances = {m: np.mean([run[m].covariance for run in runs], axis=0) for m in models}
    best = [
        next(model for model in models if run[model] is run["best-on-validation"]) for run in runs
    ]
    notes = [
        *table.notes,
        f"Tested {len(rows):,} rows of {len(table.tasks)} tasks, in {count(len(runs), 'run')}.",
        f"Best on validation rows, run by run: {', '.join(best)}.",
    ]
    metric = "error rate" if table.classes else "mean squared error"
    results = results.rename_axis("model").reset_index()
    return Relations(results, task_errors, covariances, list(table.tasks), metric, notes)


def _auroc(table: TaskTable, scores: list[np.ndarray]) -> float:
    """The mean over tasks and heads. Rows are ranked only against those of their task and run."""
    won, pairs, ones, others = np.zeros((4, len(table.tasks), scores[0].shape[1]))
    positives = range(len(table.classes)) if len(table.classes) > 2 else [1]
    for run, split in zip(scores, table.splits, strict=True):
        task, is_positive = table.task[split.test], table.targets[split.test, None] == positives
        ranks = pd.DataFrame(run[split.test]).groupby(task).rank().to_numpy()
        n_ones, n_others = np.zeros((2, *won.shape))
        np.add.at(n_ones, task, is_positive)
        np.add.at(n_others, task, ~is_positive)
        np.add.at(won, task, ranks * is_positive)
        won -= n_ones * (n_ones + 1) / 2
        pairs += n_ones * n_others
        ones, others = ones + n_ones, others + n_others
    rarer = np.minimum(ones, others) * (pairs > 0)
    judged = rarer >= (FEWEST_RANKED if rarer.max() >= FEWEST_RANKED else 1)
    return float(np.mean(won[judged] / pairs[judged])) if judged.any() else np.nan
