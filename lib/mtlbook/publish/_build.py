"""Build the book: execute its chapters, then render them with Jupyter Book."""

import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout
from joblib import cpu_count

from mtlbook._errors import InputError
from mtlbook._files import digest
from mtlbook._progress import tell
from mtlbook.publish import _book_sources, _contents, _ledger
from mtlbook.publish._chapter_cache import Cache, stamp
from mtlbook.publish._chapters import write_chapters
from mtlbook.publish._contents import Chapter

_PACKAGES = (".gmtl", ".l2mt", ".datasets", ".networks", ".studies", ".figures", ".publish", "")
_AUTODOC = {
    "autodoc_default_options": {
        "members": True,
        # scikit-learn adds these to an estimator, with links that only its own manual can resolve.
        "exclude-members": ",".join(
            f"set_{method}_request"
            for method in ("fit", "predict", "predict_proba", "decision_function", "score")
        ),
    },
    "autodoc_member_order": "bysource",
    "autodoc_typehints": "none",  # the docstrings put them into words
    "default_role": "literal",
    "napoleon_use_ivar": True,
    "napoleon_use_rtype": False,
    "toc_object_entries_show_parents": "hide",
}
# Searching Sphinx's many objects for garbage, and freeing them at the end, is time wasted.
_SPHINX = """import gc, os; gc.set_threshold(500_000)
from jupyter_book.cli.main import main; main(standalone_mode=False); os._exit(0)"""
_MARKER = ".mtlbook-build"  # in a folder whose html/ and notebooks/ are ours; names their sources


def build(
    root: str | Path | None = None,
    out: str | Path | None = None,
    *,
    small: bool = False,
    jobs: int | None = None,
    recompute: bool = False,
    only: Sequence[str] = (),
    device: str = "cpu",
) -> Path:
    """Execute the chapters that have changed, and write the book.

    A failure or an interruption leaves the last good book in place.

    Parameters
    ----------
    root : path, optional
        The folder that holds ``_toc.yml``. By default the current directory if it is a book,
        and otherwise the package's own sources.
    out : path, optional
        Gets ``html/``, and ``notebooks/`` with each chapter for plain papermill. By default
        ``_build`` under `root` if that is given, and otherwise under the current directory.
    small : bool
        Use the quick parameters in each notebook's header.
    jobs : int, optional
        How many chapters run at once. By default, one for each core.
    recompute : bool
        Pass ``recompute=True`` to the chapters that declare it, and run them even if unchanged.
    only : sequence of str
        Preview just these pages, by default in ``_build/preview``. Broken links are forgiven.
    device : str
        Where live studies train. Another device than the CPU gives slightly different numbers.

    Returns
    -------
    pathlib.Path
        The book's front page.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be at least 1, got {jobs}.")
    out = Path(out or Path(root or "", "_build", "preview" if only else "")).expanduser().resolve()
    root = Path(root).expanduser().resolve() if root else _book_sources.default_root()
    if missing := [name for name in _book_sources.SOURCES if not (root / name).exists()]:
        raise InputError(f"{root} lacks {', '.join(missing)}. `mtlbook init DIR` makes a book.")
    toc, chapters = _contents.read_contents(root, small=small, recompute=recompute, only=only)
    _check_claim_files(root, chapters, whole=not only)
    config = _configure(root, toc, small)
    cache, products = Cache(root, device), (out / "html", out / "notebooks")
    with _take(out, root):
        sources = digest(cache.shared, repr([toc, config]), stamp(root / "book"))
        sources += digest([(each.name, each.title, cache.key(each)) for each in chapters])
        if not recompute and (out / _MARKER).read_text() == sources + stamp(*products):
            tell("Nothing has changed since the last build")
            return out / "html" / "index.html"
        work = out / ".work"
        shutil.rmtree(work, ignore_errors=True)
        try:
            _stage(cache, work / "source", toc, config, chapters, jobs or cpu_count())
            html = _render(work / "source")
            notebooks = {chapter.name: chapter.notebook for chapter in chapters}
            _book_sources.write_for_jupyter(notebooks, work / "notebooks")
            (work / "notebooks").mkdir(exist_ok=True)
            for new in (work / "notebooks", html):
                if (out / new.name).exists():
                    (out / new.name).rename(work / f"old-{new.name}")
                new.rename(out / new.name)
            (out / _MARKER).write_text(sources + stamp(*products))
        finally:
            shutil.rmtree(work, ignore_errors=True)
    return out / "html" / "index.html"


def _check_claim_files(root: Path, chapters: list[Chapter], whole: bool) -> None:
    names = [chapter.name for chapter in chapters]
    for path in sorted(root.glob("book/claims/*.yml")):
        if path.stem in names:
            _ledger.listed_claims(root, path.stem)
        elif whole:
            raise InputError(f"{path} lists claims, but _toc.yml has no notebooks/{path.stem}.")


def _take(out: Path, root: Path) -> FileLock:
    """Mark `out` as a build's folder, and give the lock that keeps other builds out of it."""
    if any(out.is_relative_to(root / name) for name in _book_sources.SOURCES):
        raise InputError(f"{out} lies inside the book's sources. Name another folder.")
    for name in ("html", "notebooks"):
        if (out / name).exists() and not (out / _MARKER).exists():
            raise InputError(f"A build would replace {out / name}, which no build wrote.")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()
    lock = FileLock(out / ".lock")
    try:
        lock.acquire(blocking=False)
        lock.release()
    except Timeout:
        tell(f"Waiting for another build of {out}")
    return lock


def _configure(root: Path, toc: dict[str, Any], small: bool) -> dict[str, Any]:
    """The book's settings, with those that this build adds."""
    path = root / "_config.yml"

    def section(parent: dict[str, Any], name: str) -> dict[str, Any]:
        found = parent[name] = parent.get(name) or {}
        if not isinstance(found, dict):
            raise InputError(f"{path}: {name} must hold `name: value` lines, got {found!r}.")
        return found

    config = section({"the file": _book_sources.read_yaml(path)}, "the file")
    settings = section(section(config, "sphinx"), "config")
    pages = _contents.pages(toc)
    settings["include_patterns"] = [f"{page}.*" for page in pages]
    if "book/reference" in pages:
        extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
        settings |= _AUTODOC | {"extensions": [*settings.get("extensions", []), *extensions]}
    if small:
        notice = "A quick build with small parameters: its numbers are not the book's."
        section(config, "html")["announcement"] = notice
    if toc["root"] == _contents.PREVIEW_ROOT:
        settings["suppress_warnings"] = ["myst.xref_missing", "ref", "etoc"]
    return config


def _stage(
    cache: Cache,
    source: Path,
    toc: dict[str, Any],
    config: dict[str, Any],
    chapters: list[Chapter],
    jobs: int,
) -> None:
    """Lay out what Sphinx reads: the prose, the executed chapters and the generated pages."""
    shutil.copytree(cache.root / "book", source / "book", ignore=_book_sources.LITTER)
    (source / "notebooks").mkdir()
    (source / "_toc.yml").write_text(yaml.safe_dump(toc), encoding="utf-8")
    titles, rows = write_chapters(cache, chapters, source / "notebooks", jobs)
    generated = {"book/ledger": lambda: _ledger.ledger(rows, titles), "book/reference": _reference}
    for page in generated.keys() & set(_contents.pages(toc)):
        with (source / f"{page}.md").open("a", encoding="utf-8") as file:
            file.write(f"\n{generated[page]()}\n")
    if toc["root"] == _contents.PREVIEW_ROOT:
        (source / f"{toc['root']}.md").write_text("# Preview\n\n```{tableofcontents}\n```\n")
    (source / "_config.yml").write_text(yaml.safe_dump(config), encoding="utf-8")


def _reference() -> str:
    entry = "## `mtlbook{0}`\n\n```{{eval-rst}}\n.. automodule:: mtlbook{0}\n```"
    return "\n\n".join(map(entry.format, _PACKAGES))


def _render(source: Path) -> Path:
    tell("Rendering the pages")
    command = [sys.executable, "-c", _SPHINX, "build"]
    done = subprocess.run(
        [*command, ".", "--warningiserror", "--keep-going", "--quiet"],
        cwd=source,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    html = source / "_build" / "html"
    if done.returncode or not (html / "index.html").exists():
        log = re.sub(r"\x1b\[[\d;]*m", "", done.stderr).replace(f"{source}/", "")
        faults = re.findall(r"^.*(?:WARNING|ERROR|CRITICAL): .*", log, flags=re.M)
        raise InputError("The pages did not render cleanly:\n" + ("\n".join(faults) or log))
    return html
