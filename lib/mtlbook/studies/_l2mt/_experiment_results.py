"""The tables of an L2MT experiment, and intervals that allow for problems sharing classes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from mtlbook import l2mt
from mtlbook._errors import InputError, log_once, unknown
from mtlbook._files import sources_dir
from mtlbook.studies._catalogue import NAMESAKE

VERSION = 2  # of the folder's format. Version 1 is the same, less some models.
TABLES = ("tasks", "models", "learners", "estimates")
Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class L2MTResults:
    """What an `L2MTExperiment` found. Every table has a column `size`, the training size.

    Attributes
    ----------
    record : dict
        The settings, the command, the data's digest and statistics, the commit and the hardware.
    tasks : DataFrame
        One row a test task: its problem, classes and examples, and each model's mistakes.
    models : DataFrame
        Each model's shortlisted settings and its cost.
    learners : DataFrame
        How each meta-learner did on the validation problems.
    estimates : DataFrame
        One row a test problem and covariance: its relative error, and each meta-learner's score.

    Examples
    --------
    >>> table = L2MTResults.load("l2mt-newsgroups").table().set_index(["size", "model"])
    >>> float(table.relative_error[20, "single-task"])
    1.0
    """

    record: dict[str, Any]
    tasks: pd.DataFrame
    models: pd.DataFrame
    learners: pd.DataFrame
    estimates: pd.DataFrame

    @classmethod
    def load(cls, source: str | Path) -> "L2MTResults":
        """Open a recorded experiment by name, such as "l2mt-newsgroups", or any by its folder."""
        recorded = sources_dir() / "data" / "recorded" / source
        is_ours = source == Path(source).name and (recorded / "record.json").exists()
        if is_ours and Path(source, "record.json").exists():
            log_once("mtlbook.l2mt", NAMESAKE.format(source, "study"))
        folder = recorded if is_ours else Path(source)
        record = read_record(folder)
        try:
            parts = [read_tables(folder, size) for size in record["settings"]["sizes"]]
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"The experiment in {str(source)!r} is unfinished or damaged ({error}). "
                "Run its command again to finish it."
            ) from error
        return join(record, parts)

    def table(self, against: str = "l2mt") -> pd.DataFrame:
        """One row a size and model.

        `error` and `relative_error` are means over the test problems. `low` and `high` bound the
        latter with 95% confidence. `behind` is the model's relative error minus that of `l2mt`,
        with its own interval, from the same problems. Where the learner was trained several times,
        `l2mt` is their mean, and the intervals also cover how one training differs from another.

        Parameters
        ----------
        against : str
            The model that `behind` is measured from.
        """
        rows = []
        for size, tasks in self.tasks.groupby("size"):
            models = self.models[self.models["size"] == size].drop(columns=["seconds", "shortlist"])
            names = list(models["model"])
            if against not in names:
                raise unknown("model", against, names)
            trainings = list(tasks.dropna(axis=1).filter(regex=r"^l2mt(#\d+)?$").columns)
            luck = _ratios(tasks, ["single-task", *trainings])[:, 1:].mean(axis=0)
            luck = luck.var(ddof=1 if len(luck) > 1 else 0) * np.equal(names, "l2mt")
            tasks = tasks.assign(l2mt=tasks[trainings].mean(axis=1))
            ratios = _ratios(tasks, names)
            classes = np.unique(tasks[["positive", "negative"]])
            spared = (tasks[(tasks["positive"] != c) & (tasks["negative"] != c)] for c in classes)
            left_out = np.array([_ratios(rest, names).mean(axis=0) for rest in spared if len(rest)])
            left_out, ours = left_out.reshape(-1, len(names)), [names.index(against)]
            behind = ratios - ratios[:, ours]
            margin = _margin(ratios, left_out, luck)
            behind_margin = _margin(behind, left_out - left_out[:, ours], abs(luck - luck[ours]))
            mean, lag = ratios.mean(axis=0), behind.mean(axis=0)
            summary = models[["size", "model"]].assign(
                error=_errors(tasks, names).mean().to_numpy(),
                relative_error=mean,
                low=mean - margin,
                high=mean + margin,
                behind=lag,
                behind_low=lag - behind_margin,
                behind_high=lag + behind_margin,
            )
            rows.append(summary.merge(models))
        return pd.concat(rows, ignore_index=True)


def join(record: dict[str, Any], parts: Sequence[dict[str, pd.DataFrame]]) -> L2MTResults:
    """Put together the tables of several training sizes."""
    tables = (pd.concat([part[name] for part in parts], ignore_index=True) for name in TABLES)
    return L2MTResults(record, *tables)


def _errors(tasks: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return tasks[names].div(tasks["examples"], axis=0).groupby(tasks["problem"]).mean()


def _ratios(tasks: pd.DataFrame, names: list[str]) -> Floats:
    """(problems, models): the relative errors."""
    errors = _errors(tasks, names)
    examples = tasks.groupby("problem")[["examples"]].sum().to_numpy()
    return np.asarray(
        l2mt.relative_error(errors.to_numpy(), errors[["single-task"]].to_numpy(), examples)
    )


def _margin(values: Floats, left_out: Floats, luck: Floats) -> Floats:
    """Half the width of a 95% interval for the mean of `values` over problems.

    More problems from the same classes cannot average away what is peculiar to those classes. So
    to the usual variance over problems this adds the jackknife's over classes: `left_out` holds
    the mean with each class's tasks removed. Some noise is counted twice, so it errs wide.
    `luck` is the variance between trainings.
    """
    n_classes = len(left_out)
    if n_classes < 3 or len(values) < 2:
        return np.full(values.shape[1], np.nan)
    variance = values.var(axis=0, ddof=1) / len(values) + (n_classes - 1) * left_out.var(axis=0)
    return np.asarray(stdtrit(min(n_classes, len(values)) - 1, 0.975) * np.sqrt(variance + luck))


def read_record(folder: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads((folder / "record.json").read_text(encoding="utf-8"))
        version = record["l2mt_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"There is no L2MT experiment in {str(folder)!r} ({error}).") from error
    if version not in (1, VERSION):
        raise InputError(f"{str(folder)!r} has version {version}; this mtlbook reads {VERSION}.")
    return record


def table_path(folder: Path, size: int, name: str) -> Path:
    return folder / f"size-{size}" / f"{name}.csv"


def read_tables(folder: Path, size: int) -> dict[str, pd.DataFrame]:
    return {name: pd.read_csv(table_path(folder, size, name)) for name in TABLES}
