"""Running a study: data, then networks, then tallies, into one folder."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from mtlbook import datasets
from mtlbook._errors import InputError, log_warnings
from mtlbook._progress import tell
from mtlbook.datasets import LabelledData, TableSource
from mtlbook.studies._description._settings import Description, OutputsSource
from mtlbook.studies._description._study_file import describe
from mtlbook.studies._running import _preflight, _settling
from mtlbook.studies._running._changes import change_notes
from mtlbook.studies._running._dispatch import Dispatcher
from mtlbook.studies._running._new_edition import write_edition
from mtlbook.studies._running._own_outputs import read_own_outputs
from mtlbook.studies._running._run_grid import Grid, Pair
from mtlbook.studies._store import _folder
from mtlbook.studies._store._runs import RunStore
from mtlbook.studies._study import Study

IN_MEMORY = "data that was given in Python"


def run(
    study: str | os.PathLike[str] | Mapping[str, Any] | pd.DataFrame | LabelledData,
    out: str | os.PathLike[str],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    progress: bool | None = False,
    backbone: str | Callable[..., Any] | None = None,
    **settings: Any,
) -> Study:
    """Train what the folder lacks, tally it, and write `results.csv`.

    Stopped at any moment and called again, it resumes. Called with other settings or data, it
    adds an edition to the folder and keeps the earlier ones.

    Parameters
    ----------
    study : str, path, mapping, DataFrame or LabelledData
        The name of one of the book's studies, a study file, what such a file would hold, or the
        examples themselves. A DataFrame needs `tasks`.
    out : path
        The study's folder.
    jobs : int, optional
        Local processes. By default one per core, up to 8; on a GPU, one.
    scheduler : str, optional
        The address of a Dask scheduler whose workers can reach `out` and any image files.
    device : str
        "auto", or a torch device such as "cpu" or "cuda:1". Under "auto", small networks on
        features train on the CPU even beside a GPU.
    progress : bool or None
        Show the notes on the data, and progress bars, on standard error. None shows only the bars.
        Warnings that are not shown are logged.
    backbone : str or function, optional
        A pretrained model's name, or a function that makes your own `nn.Module` for each run. It
        may take the shape of one input. The module turns a batch into features; we add the heads.
    **settings
        Replace the study's own, such as `seeds=2`. `data` and `recipe` are laid over theirs, and
        `tasks=[A, B]` is short for `pairs=[[A, B]]`.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     study = run("yeast", folder, jobs=1, seeds=1, methods=["stn"], recipe={"epochs": 1})
    >>> study.methods, len(study.pairs)
    (['stn'], 3)
    """
    if jobs is not None and (jobs < 1 or scheduler):
        raise InputError(f"jobs must be at least 1, and cannot go with a scheduler; got {jobs}.")
    if isinstance(backbone, str | os.PathLike):
        settings["recipe"], backbone = (
            {**settings.get("recipe", {}), "backbone": str(backbone)},
            None,
        )
    study, given = _apart(study)
    description, folder = describe(study, settings), Path(out).absolute()
    source, tasks, store = description.data, description.tasks, RunStore(folder / "runs")
    pairs = [tuple(map(tasks.index, pair)) for pair in description.pairs]
    own = read_own_outputs(source, tasks) if isinstance(source, OutputsSource) else None
    data = own.data if own else _read(description, given, pairs)
    splits = [datasets.split_rows(data, seed) for seed in range(1 if own else description.seeds)]
    _preflight.check_labels(data, splits)
    data = replace(data, notes=(*data.notes, *_preflight.check_size(description, data, pairs)))
    if not own:
        kept = _folder.kept_preset(folder)
        short = {*_folder.unstretched_presets(folder, len(data))}
        description, notes = _settling.settle(description, data, backbone, kept, short)
        data = replace(data, notes=(*data.notes, *notes))
        if "joint-head" in description.methods:
            _preflight.check_joint_head(data, pairs)
    data = replace(data, notes=(*data.notes, *_settling.unused_settings(description)))
    _say(data.notes, progress)
    with _folder.writing(folder):
        for note in change_notes(folder, description, data, own) if progress else ():
            tell(note)  # only now, since another command may have finished in the meantime
        _folder.keep_preset(folder, description.recipe.get("preset"))
        if own:
            models, rivals, subjects = own.store(pairs, store), [], None
        else:
            grid = Grid(data, splits, description.recipes(), store)
            bars = progress is not False
            with Dispatcher(grid, backbone, jobs, scheduler, device, bars) as workers:
                grid.complete(pairs, description.methods, workers.train)
                rivals, subjects = workers.rivals(pairs, description.goal), workers.subjects()
            models = [{m: grid.chosen(m, pair) for m in description.methods} for pair in pairs]
            _say(notes := grid.cautions(pairs, description.methods), progress)
            data = replace(data, notes=(*data.notes, *notes)) if notes else data
        edition = write_edition(folder, description, data, splits, pairs, models, rivals, subjects)
        _folder.make_current(folder, edition)
    return Study(edition)


def _say(notes: Sequence[str], progress: bool | None) -> None:
    if progress:
        for note in notes:
            tell(note)
    else:
        log_warnings(notes)


def _apart(study: Any) -> tuple[Any, LabelledData | None]:
    """The study as settings, and any `LabelledData`, which no setting can hold."""
    if isinstance(study, pd.DataFrame | LabelledData):
        study = {"data": study}
    if isinstance(study, Mapping) and isinstance(data := study.get("data"), LabelledData):
        return {"pairs": [data.tasks], **study, "data": IN_MEMORY}, data
    return study, None


def _read(description: Description, given: LabelledData | None, pairs: list[Pair]) -> LabelledData:
    source, tasks = description.data, description.tasks
    if given is not None:
        return datasets.select_tasks(datasets.checked(given), tasks, description.name)
    if isinstance(source, TableSource):
        return datasets.read_for_pairs(source, tasks, pairs)
    if "tasks" in source.model_dump():
        raise InputError("tasks is no option of the data. Put it beside data, not under it.")
    return datasets.load(tasks=tasks, **source.model_dump())
