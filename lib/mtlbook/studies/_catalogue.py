"""The book's studies by name: live ones, trained on demand, and recorded ones."""

import os
from pathlib import Path
from typing import Any

from mtlbook._files import cache_dir, digest, sources_dir
from mtlbook.studies._pipeline import run
from mtlbook.studies._study import Study


def load(
    study: str | os.PathLike[str], *, seeds: int | None = None, recompute: bool = False
) -> Study:
    """Open a study, training it first if it is a live one that the cache lacks.

    Parameters
    ----------
    study : str or path
        One of the book's studies by name, a study file, or a study's folder.
    seeds : int, optional
        How many runs to train, in place of the study file's number. A folder or a recorded study
        has the runs that it has.
    recompute : bool
        Train a recorded study again, in the cache. Its data must be at hand.

    Examples
    --------
    >>> study = load("street-photos")
    >>> study.recorded, study.pairs[0]
    (True, ('hat', 'sunglasses'))
    """
    path, name = Path(study), str(study)
    recorded = sources_dir() / "data" / "recorded" / path.name
    if name == path.name and (recorded / "study.json").exists() and not recompute:
        return Study(recorded)
    is_ours = name == path.name and (sources_dir() / "data/studies" / f"{name}.yml").exists()
    if path.is_dir() and not is_ours:
        return Study(path)
    settings: dict[str, Any] = {} if seeds is None else {"seeds": seeds}
    return run(study, live_folder(path.stem), progress=None, **settings)


def live_folder(name: str) -> Path:
    """A study's place in the cache. Its runs' keys say when training has changed, but not where."""
    return cache_dir("studies", digest(os.environ.get("MTLBOOK_DEVICE", "cpu"))) / name
