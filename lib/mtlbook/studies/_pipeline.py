"""Running a study: data, then networks, then tallies, into one folder."""

import os
import sys
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from mtlbook import datasets
from mtlbook._errors import InputError
from mtlbook.datasets import LabelledData, Split
from mtlbook.studies import _folder, _sources
from mtlbook.studies._description import (
    OWN_MODEL,
    Description,
    OutputsSource,
    validated,
)
from mtlbook.studies._dispatch import Dispatcher
from mtlbook.studies._edition import write_edition
from mtlbook.studies._grid import Grid, Pair
from mtlbook.studies._runs import HELD_OUT, Model, Models, RunStore
from mtlbook.studies._study import Study
from mtlbook.studies._study_file import read_fields, spelt_out


def run(
    study: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    progress: bool = False,
    **settings: Any,
) -> Study:
    """Train what the folder lacks, tally it, and write `results.csv`.

    Stopped at any moment and called again, it resumes. Called with other settings or data, it
    adds an edition to the folder and keeps the earlier ones.

    Parameters
    ----------
    study : str, path or mapping
        The name of one of the book's studies, a study file, or what such a file would hold.
    out : path
        The study's folder.
    jobs : int, optional
        Local processes. By default one per core, up to 8; on a GPU, one.
    scheduler : str, optional
        The address of a Dask scheduler whose workers can reach `out` and any image files.
    device : str
        "auto", or a torch device such as "cpu" or "cuda:1".
    progress : bool
        Show the notes on the data, and progress bars, on standard error.
    **settings
        Replace the study's own, such as `seeds=2`. `data` and `recipe` are laid over theirs.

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
    description = _describe(study, settings)
    data = _sources.read_data(description)
    if progress:
        print(*data.notes, sep="\n", end="\n" * bool(data.notes), file=sys.stderr)
    pairs = [tuple(map(description.tasks.index, pair)) for pair in description.pairs]
    own_model = isinstance(description.data, OutputsSource)
    splits = [datasets.split_rows(data, s) for s in range(1 if own_model else description.seeds)]
    _sources.check_labels(data, splits)
    folder = Path(out).absolute()
    store = RunStore(folder / "runs")
    if not own_model:
        description = _sources.with_preset(description, data, device)
        grid = Grid(data, splits, description.recipes(), store)
        _sources.check_recipe(grid.recipes[0], data.inputs)
        if "joint-head" in description.methods:
            _sources.check_joint_head(data, pairs)
    with _folder.writing(folder):
        if own_model:
            models = _store_outputs(data, splits[0], pairs, store)
        else:
            with closing(Dispatcher(grid, jobs, scheduler, device, progress)) as dispatcher:
                grid.complete(pairs, description.methods, dispatcher.train)
            models = [{m: grid.chosen(m, pair) for m in description.methods} for pair in pairs]
        edition = write_edition(folder, description, data, splits, pairs, models)
        _folder.make_current(folder, edition)
    return Study(edition)


def _describe(
    study: str | os.PathLike[str] | Mapping[str, Any], settings: dict[str, Any]
) -> Description:
    if isinstance(study, Mapping):
        fields = {"name": "study"} | spelt_out(dict(study), Path.cwd())
    else:
        fields = read_fields(study)
    for name, value in spelt_out(settings, Path.cwd()).items():
        old = fields.get(name)
        overlay = isinstance(value, dict) and isinstance(old, dict) and "name" not in value
        fields[name] = old | value if overlay and name in ("data", "recipe") else value
    return validated(Description, fields, f"The study {fields['name']}")


def _store_outputs(data: LabelledData, split: Split, pairs: list[Pair], store: RunStore) -> Models:
    """Keep a user's saved outputs as one run without weights for each task."""
    heads = np.split(np.asarray(data.inputs), np.cumsum(data.n_classes)[:-1], axis=1)
    models = [Model(f"{data.digest}{task}", 0) for task in range(len(heads))]
    for model, head in zip(models, heads, strict=True):
        arrays = {f"0/{part}/0": head[getattr(split, part)] for part in HELD_OUT}
        store.write(model.key, arrays, {})
    return [{OWN_MODEL: [[[models[task] for task in pair] for _ in pair]]} for pair in pairs]
