"""The study folder's format. The manual has a page on it.

    current.json        the format, and which edition is the current one
    results.csv         a copy of the current edition's, as is measures.csv
    editions/KEY/       one description's results on one data set; never changed once written
    runs/KEY.safetensors

A recorded study is an edition on its own, without `examples.npz`.
"""

import filecmp
import json
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal
from zipfile import BadZipFile

from filelock import FileLock, Timeout
from PIL import Image
from pydantic import BaseModel

from mtlbook._edited_notebooks import set_aside_if_edited
from mtlbook._errors import InputError
from mtlbook._files import atomic, digest_files
from mtlbook.datasets import Familiar, Kind
from mtlbook.studies._description._faults import validated
from mtlbook.studies._store._runs import Models, Rivals

FORMAT = 2  # it only adds to format 1, whose missing fields take the defaults below
TABLES = ("results.csv", "measures.csv")
REPORT = re.compile(r"^report(?:-\d+)?\.(?:html|ipynb)$")
SOURCE_FILES = ("table", "validation", "test", "train_labels")


class Manifest(BaseModel):
    """An edition's `study.json`."""

    format: int = FORMAT
    name: str
    about: str
    pairs: list[tuple[str, ...]]
    classes: dict[str, tuple[str, ...]]
    methods: list[str]
    seeds: int
    spread: Literal["seeds", "folds"]
    alphas: list[float]
    pseudocount: float
    n_shifts: int
    budget: float
    inputs: Literal["features", "pixels", "images", "outputs"]
    feature_names: tuple[str, ...]
    rows: int
    notes: tuple[str, ...]
    description: dict[str, Any]
    provenance: dict[str, Any]
    models: Models
    goal: str = "accuracy"
    columns: list[tuple[str, Kind, bool | None]] = []  # name, kind, and whether days come first
    rivals: Rivals = []
    familiar: dict[str, Familiar] = {}
    subjects: str | None = None  # the key under which the runs' folder has them

    @property
    def features(self) -> list[str]:
        """The names of the numbers, and of the other columns."""
        return [*self.feature_names, *(name for name, *_ in self.columns)]

    def write(self, edition: Path) -> None:
        write_json(edition / "study.json", self.model_dump(mode="json"))


def read_manifest(edition: Path) -> Manifest:
    path = edition / "study.json"
    return validated(Manifest, _read_json(path), str(path))


def find_edition(folder: Path) -> Path:
    """A study folder's current edition, or the folder itself if it is an edition."""
    if (folder / "study.json").is_file():
        return folder
    if not (folder / "current.json").is_file():
        if (folder / "relations.json").is_file():
            raise InputError(
                f"{folder} is from relate, and holds no study. `mtlbook predict` takes it, and "
                "also scores any new rows that have a label."
            )
        raise InputError(
            f"{folder} holds no finished study. Make or resume one with `mtlbook study ... --out "
            f"{folder}`."
        )
    return folder / "editions" / Path(str(_read_json(folder / "current.json").get("edition"))).name


def make_current(folder: Path, edition: Path) -> None:
    for name in TABLES:
        copy_file(edition / name, folder / name)
    copy_reports(folder, edition)
    write_json(folder / "current.json", {"format": FORMAT, "edition": edition.name})


def copy_reports(folder: Path, edition: Path) -> None:
    """Give the folder this edition's reports, and remove its copies of any other edition's."""
    names = {path.name for path in folder.glob("editions/*/report*.*")}
    for page in edition.glob("report*.html"):
        if not _is_whole_report(page):  # it is written again when it is next asked for
            set_aside_if_edited(page.with_suffix(".ipynb"))
            page.with_suffix(".ipynb").unlink(missing_ok=True)
            page.unlink()
    for name in names:
        originals = folder.glob(f"editions/*/{name}")  # format 1's reports have no stamp
        copy = folder / name
        if copy.exists() and not any(filecmp.cmp(copy, path, shallow=False) for path in originals):
            set_aside_if_edited(copy)
        if (edition / name).exists():
            copy_file(edition / name, copy)
        else:
            copy.unlink(missing_ok=True)


def _is_whole_report(page: Path) -> bool:
    with suppress(OSError, ValueError):
        json.loads(page.with_suffix(".ipynb").read_bytes())
        return page.read_bytes().rstrip().endswith(b"</html>")
    return False


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Have the folder to ourselves, waiting for any other command that writes to it."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. --out takes a folder.")
    if (folder / "current.json").exists():
        _read_json(folder / "current.json", or_nothing=True)
    ours = {"results.csv", "report.html"} if (folder / "editions").is_dir() else set()
    ours |= {"measures.csv" for _ in folder.glob("editions/*/digests.json")}  # not in format 1
    if foreign := [n for n in (*TABLES, "report.html") if (folder / n).exists() and n not in ours]:
        raise InputError(
            f"{folder} is not a study's folder, and its {foreign[0]} would be replaced. "
            "Choose another folder."
        )
    (folder / "runs").mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print("Waiting for another command that is writing this study.", file=sys.stderr)
        lock.acquire()
    try:
        for place in ("", "runs/", "editions/*/"):  # what a killed command left half written
            for leftover in folder.glob(f"{place}.*.{'[0-9a-f]' * 8}.partial*"):
                leftover.unlink(missing_ok=True)
        for draft in folder.glob("editions/.*.partial"):
            shutil.rmtree(draft, ignore_errors=True)
        yield
    finally:
        lock.release()


@contextmanager
def atomic_folder(folder: Path, mend: bool = False) -> Iterator[Path]:
    """Give a scratch folder that becomes `folder` only if the block ends cleanly.

    With `mend`, an edition that is there already loses nothing that its user added or changed.
    """
    scratch = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        if mend and folder.exists():
            _mend(folder, scratch)
        else:
            shutil.rmtree(folder, ignore_errors=True)
            scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _mend(edition: Path, draft: Path) -> None:
    """The digests go last, so a stopped repair is made again."""
    sealed: dict[str, str] = {}
    with suppress(InputError, KeyError, TypeError, ValueError):
        sealed = dict(_read_json(edition / "digests.json")["files"])
    for page in edition.glob("report*.*"):  # which may show what is about to be mended
        if REPORT.fullmatch(page.name):
            copy = edition.parent.parent / page.name
            if copy.is_file() and filecmp.cmp(copy, page, shallow=False):
                copy.unlink()
            set_aside_if_edited(page)
            page.unlink(missing_ok=True)
    for new in [path for path in draft.iterdir() if path.name != "digests.json"]:
        old, ours = edition / new.name, (sealed.get(new.name), digest_files([new]))
        if old.is_file() and (found := digest_files([old])) not in ours:
            kept = old.replace(old.with_name(f"kept-{old.stem}-{found[:8]}{old.suffix}"))
            print(f"{old} had changed, so it is kept as {kept.name}.", file=sys.stderr)
        new.replace(old)
    (draft / "digests.json").replace(edition / "digests.json")


def copy_file(source: Path, target: Path) -> None:
    with atomic(target) as scratch:
        shutil.copyfile(source, scratch)


def write_json(path: Path, content: dict[str, Any]) -> None:
    """One line for each top-level key, which keeps long lists out of a reader's way."""
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items()]
    with atomic(path) as scratch:
        scratch.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _read_json(path: Path, or_nothing: bool = False) -> dict[str, Any]:
    try:
        content = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        if or_nothing and (path.parent / "editions").is_dir():
            return {}
        raise InputError(f"{path} cannot be read ({error}). Repeat `mtlbook study`.") from error
    if content.get("format") not in (1, FORMAT):
        raise InputError(
            f"{path} has format {content.get('format')!r}, and this mtlbook reads up to {FORMAT}. "
            "Upgrade mtlbook."
        )
    return content


def check_destination(out: Path, source: Path, folder: Path) -> None:
    """Refuse to write over the input, any part of the study, or the files that it came from."""
    target, folder = out.resolve(), folder.resolve()
    if folder.parent.name == "editions":
        folder = folder.parent.parent
    needed = [source]
    for path in (folder / "study.json", *folder.glob("editions/*/study.json")):
        with suppress(InputError):
            data = read_manifest(path.parent).description["data"]
            needed += [Path(data[key]) for key in SOURCE_FILES if data.get(key)]
    names = [path.name for path in needed if not path.exists()]  # these have been moved
    with suppress(OSError, ValueError, LookupError, TypeError):  # it may be no folder of relate's
        names.append(json.loads((folder / "relations.json").read_bytes())["model"]["table_name"])
    ours = ("current.json", "study.json", "editions", "runs")
    results = (*TABLES, *REPORT.findall(target.name))
    related = ("relations.json", "task_errors.csv", "covariances.csv")
    is_ours = any(target.is_relative_to(folder / name) for name in (*ours, *results, *related))
    is_kept = target.exists() and (
        target.name in names or target.suffix.lower() in Image.registered_extensions()
    )
    if is_ours or is_kept or target in map(Path.resolve, needed):
        raise InputError(f"--out {out} would replace a file that you need. Choose another.")


def keep_preset(folder: Path, preset: str | None) -> None:
    """Note the preset before any training, so that a resumed study has the same."""
    if preset:
        with atomic(folder / ".preset") as scratch:
            scratch.write_text(preset)


def kept_preset(folder: Path) -> str | None:
    """The preset of the finished study here, or else of the one that was begun."""
    with suppress(InputError):
        recipe: dict[str, str] = read_manifest(find_edition(folder)).description.get("recipe", {})
        return recipe.get("preset")
    with suppress(OSError):
        return (folder / ".preset").read_text()
    # Format 1 was stopped before its first edition, and had this default.
    return "frozen" if any(folder.glob("runs/[!.]*")) else None


def unstretched_presets(folder: Path, n_rows: int) -> Iterator[str]:
    """The presets for just whose epochs a study of so many rows was trained here."""
    for edition in folder.glob("editions/[!.]*"):
        with suppress(InputError):
            manifest = read_manifest(edition)
            recipe: dict[str, str] = manifest.description.get("recipe", {})
            if manifest.rows == n_rows and not {"epochs", "patience"} & {*recipe}:
                yield recipe.get("preset", "")


def seal(edition: Path) -> None:
    """List the digests of a new edition's files, so that damage to them can be noticed."""
    files = {path.name: digest_files([path]) for path in sorted(edition.iterdir())}
    write_json(edition / "digests.json", {"format": FORMAT, "files": files})


def is_whole(edition: Path) -> bool:
    with suppress(InputError, OSError, KeyError):
        files = _read_json(edition / "digests.json")["files"]
        return all(digest_files([edition / Path(name).name]) == files[name] for name in files)
    return False


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Name a file of an edition that turns out to be damaged."""
    try:
        yield path
    except (OSError, EOFError, ValueError, TypeError, BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is absent or damaged ({error}). Repeat `mtlbook study`, which rebuilds it "
            "from the runs without training."
        ) from error
