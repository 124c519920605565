"""Recording a study: keeping its tallies and tables, without its examples or networks."""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from mtlbook._errors import InputError
from mtlbook.studies._store._edition import Edition
from mtlbook.studies._store._folder import atomic_folder, write_json
from mtlbook.studies._store._measured import store_measures
from mtlbook.studies._store._table_cache import write_tables
from mtlbook.studies._study import Study

COPIED = ("results.csv", "tally-*.npz")


def record(study: Study, folder: str | os.PathLike[str], command: str) -> Study:
    """Write a small copy of a study, which chapters can draw without its data.

    Parameters
    ----------
    study : Study
        One that still has its examples.
    folder : path
        New, empty, or an earlier recording, which is replaced only once the new one is whole.
    command : str
        What repeats the recording. It is kept in the provenance.
    """
    edition = Edition(study.folder)
    edition.require_examples("the outputs that recording needs")
    target = Path(folder).absolute()
    if target.exists() and not _is_replaceable(target):
        raise InputError(f"{target} holds something other than a recorded study. Choose another.")
    manifest = edition.manifest.model_dump(mode="json", exclude={"familiar"})  # it quotes cells
    manifest["provenance"]["command"] = command
    with atomic_folder(target) as draft:
        write_json(draft / "study.json", _without_paths(manifest))
        for path in (path for kind in COPIED for path in study.folder.glob(kind)):
            shutil.copyfile(path, draft / path.name)
        for index in range(len(study.pairs)):  # format 1 has stored none to copy
            store_measures(edition, index, draft)
        write_tables(edition, draft / "tables")
    return Study(target)


def _is_replaceable(folder: Path) -> bool:
    ours = ("study.json", "tables", "measures-*.json", *COPIED)
    if not folder.is_dir() or not (paths := list(folder.iterdir())):
        return folder.is_dir()
    return (folder / "study.json").exists() and all(any(map(path.match, ours)) for path in paths)


def _without_paths(manifest: dict[str, object]) -> dict[str, object]:
    """Cut each absolute path in the description down to its last part, wherever it is quoted."""
    text = json.dumps(manifest)
    for path in sorted(set(_absolute_paths(manifest["description"])), key=len, reverse=True):
        text = text.replace(json.dumps(path)[1:-1], json.dumps(Path(path).name)[1:-1])
    return dict(json.loads(text))


def _absolute_paths(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _absolute_paths(part)
    elif isinstance(value, str) and Path(value).is_absolute() and Path(value).name:
        yield value
