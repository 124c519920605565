"""Executed chapters, kept under a key that covers everything that a chapter reads."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from mtlbook._errors import InputError
from mtlbook._files import PACKAGE, atomic, cache_dir, digest, digest_files
from mtlbook.publish import _book_sources
from mtlbook.publish._contents import Chapter

_KEPT = 4  # runs of each chapter: enough to go back and forth between builds and branches


class Cache:
    """The executed chapters of the book at `root`."""

    def __init__(self, root: Path, device: str = "cpu") -> None:
        self.root, self.device = root, device
        packages = sorted({f"{d.name} {d.version}" for d in metadata.distributions()})
        self._environment = [sys.version, packages, os.environ.get("MTLBOOK_DATA"), device]
        self.shared = self._shared()

    def _shared(self) -> str:
        """What every chapter may read."""
        code = [p for p in _files(PACKAGE) if not p.is_relative_to(PACKAGE / "_sources")]
        data = _files(self.root / "data")
        names = [p.relative_to(PACKAGE) for p in code] + [p.relative_to(self.root) for p in data]
        return digest(self._environment, list(map(str, names)), digest_files(code + data))

    def key(self, chapter: Chapter) -> str:
        values = _book_sources.parameter_defaults(chapter.notebook) | chapter.parameters
        # A reader's folder may hold gigabytes of images, so sizes and times stand for contents.
        outside = [*map(_facts, self._named(values))]
        return digest(self.shared, chapter.notebook, repr(values), outside)

    def load(self, chapter: Chapter, key: str) -> NotebookNode | None:
        path = _folder(chapter) / f"{key}.ipynb"
        try:
            executed: NotebookNode = nbformat.read(path, as_version=4)
            os.utime(path)
        except (OSError, ValueError, AttributeError, nbformat.ValidationError):
            return None  # absent or damaged: the chapter runs again
        return executed

    def store(self, chapter: Chapter, key: str, executed: NotebookNode) -> None:
        folder = _folder(chapter)
        with atomic(folder / "seconds") as scratch:
            scratch.write_text(str(executed.metadata.papermill.duration))
        if self.key(chapter) != key or self._shared() != self.shared:
            return  # something was edited while the chapter ran
        _book_sources.write_notebook(executed, folder / f"{key}.ipynb")
        with suppress(FileNotFoundError):  # another build is tidying too
            runs = sorted(folder.glob("[!.]*.ipynb"), key=lambda path: path.stat().st_mtime)
            for old in runs[:-_KEPT]:
                old.unlink()

    def seconds(self, chapter: Chapter) -> float:
        """How long the chapter took last time, or else its header's estimate."""
        try:
            return float((_folder(chapter) / "seconds").read_text())
        except (OSError, ValueError):
            return float(chapter.notebook.metadata.mtlbook.get("seconds", 0))

    def _named(self, value: object, study_file: Path | None = None) -> Iterator[Path]:
        """The files that parameters name, and those that a study file among them names."""
        if isinstance(value, dict):
            value = list(value.values())
        if isinstance(value, list | tuple):
            for item in value:
                yield from self._named(item, study_file)
        elif isinstance(value, str):
            base = study_file.parent if study_file else self.root
            with suppress(OSError, InputError, RuntimeError):  # most text is no path at all
                path = (base / Path(os.path.expandvars(value)).expanduser()).resolve()
                if not self.root.is_relative_to(path):
                    yield from _files(path)
                if path.suffix in (".yml", ".yaml") and not study_file:
                    yield from self._named(_book_sources.read_yaml(path), path)


def stamp(*folders: Path) -> str:
    """A name that changes with any file in these folders, found without reading them."""
    return digest([_facts(path) for folder in folders for path in _files(folder)])


def _facts(path: Path) -> tuple[str, int, int]:
    return str(path), path.stat().st_size, path.stat().st_mtime_ns


def _folder(chapter: Chapter) -> Path:
    return cache_dir("chapters", chapter.name)


def _files(path: Path) -> list[Path]:
    """The file itself, or those in a folder that are neither hidden nor compiled."""
    found = [path, *sorted(path.rglob("[!.]*"))]
    return [p for p in found if p.is_file() and "__pycache__" not in p.parts]
