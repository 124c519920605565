"""The book's studies by name: live ones, trained on demand, and recorded ones."""

import os
import warnings
from pathlib import Path
from typing import Any

from mtlbook import networks
from mtlbook._files import PACKAGE, cache_dir, digest, digest_files, sources_dir
from mtlbook.studies._pipeline import run
from mtlbook.studies._store._folder import is_whole
from mtlbook.studies._study import Study

LIVE = ("adult", "garments-binary", "garments", "yeast")  # their data comes with the book
NAMESAKE = "{0} is taken for the book's own {1}. For your folder of that name, write ./{0}"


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
    is_ours = name == path.name and (sources_dir() / "data/studies" / f"{name}.yml").exists()
    if is_ours and (path / "current.json").exists():
        warnings.warn(NAMESAKE.format(name, "study"), stacklevel=2)
    if name == path.name and (recorded / "study.json").exists() and not recompute:
        return Study(recorded)
    if path.is_dir() and not is_ours:
        return Study(path)
    settings: dict[str, Any] = {} if seeds is None else {"seeds": seeds}
    if not (is_ours and name in LIVE):
        # A build sets the variable, which spares its chapters the import of torch.
        device = os.environ.get("MTLBOOK_DEVICE") or str(networks.choose_device())
        return run(study, live_folder(path.stem, device), device=device, progress=None, **settings)
    # Reading the data again, only to find nothing to do, would cost every chapter seconds.
    data = sources_dir() / "data"
    sources = sorted([*PACKAGE.rglob("*.py"), *data.glob("*.*"), data / f"studies/{name}.yml"])
    device = book_device()
    note = live_folder(name, device) / f".edition-{digest(digest_files(sources), seeds)}"
    if note.exists() and is_whole(edition := note.parent / "editions" / note.read_text()):
        return Study(edition)
    opened = run(study, note.parent, device=device, progress=None, **settings)
    note.write_text(opened.folder.name)
    return opened


def book_device() -> str:
    """Where the book's live networks train, so that a chapter alone gives a build's numbers."""
    return os.environ.get("MTLBOOK_DEVICE", "cpu")


def live_folder(name: str, device: str) -> Path:
    """A study's place in the cache. Its runs' keys say when training has changed, but not where."""
    return cache_dir("studies", digest(device)) / name
