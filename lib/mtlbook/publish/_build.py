"""Build the book: execute its chapters, then render them with Jupyter Book."""

import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Sequence
from concurrent.futures import as_completed
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout
from joblib import cpu_count
from nbformat import NotebookNode

from mtlbook._errors import InputError
from mtlbook._files import PACKAGE
from mtlbook.publish import _contents, _ledger, _run, _sources
from mtlbook.publish._cache import Cache
from mtlbook.publish._contents import Chapter
from mtlbook.publish._pages import write_page
from mtlbook.publish._reference import reference

_MARKER = ".mtlbook-build"  # in a folder whose html/ and notebooks/ are ours to replace
# One thread a chapter: chapters share the cores, and sums do not depend on how many there are.
_KERNEL_ENVIRONMENT = {
    "LOKY_MAX_CPU_COUNT": "1",
    "MKL_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "VECLIB_MAXIMUM_THREADS": "1",
}


def build(
    root: str | Path | None = None,
    out: str | Path | None = None,
    *,
    small: bool = False,
    jobs: int | None = None,
    recompute: bool = False,
    only: Sequence[str] = (),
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

    Returns
    -------
    pathlib.Path
        The book's front page.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be at least 1, got {jobs}.")
    out = Path(out or Path(root or "", "_build", "preview" if only else "")).expanduser().resolve()
    root = Path(root).expanduser().resolve() if root else _sources.default_root()
    if missing := [name for name in _sources.SOURCES if not (root / name).exists()]:
        raise InputError(f"{root} lacks {', '.join(missing)}. `mtlbook init DIR` makes a book.")
    toc, chapters = _contents.read_contents(root, small=small, recompute=recompute, only=only)
    _check_claim_files(root, chapters, whole=not only)
    with _take(out, root):
        work = out / ".work"
        shutil.rmtree(work, ignore_errors=True)
        try:
            _stage(root, work / "source", toc, chapters, jobs or cpu_count(), small)
            html = _render(work / "source")
            for chapter in chapters:
                for folder in (work / "notebooks", html / "_sources" / "notebooks"):
                    _sources.write_notebook(chapter.notebook, folder / f"{chapter.name}.ipynb")
            (work / "notebooks").mkdir(exist_ok=True)
            for new in (work / "notebooks", html):
                if (out / new.name).exists():
                    (out / new.name).rename(work / f"old-{new.name}")
                new.rename(out / new.name)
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
    if any(out.is_relative_to(root / name) for name in _sources.SOURCES):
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
        _tell(f"Waiting for another build of {out}")
    return lock


def _stage(
    root: Path, source: Path, toc: dict[str, Any], chapters: list[Chapter], jobs: int, small: bool
) -> None:
    """Lay out what Sphinx reads: the prose, the executed chapters and the generated pages."""
    shutil.copytree(root / "book", source / "book", ignore=_sources.LITTER)
    (source / "notebooks").mkdir()
    (source / "_toc.yml").write_text(yaml.safe_dump(toc), encoding="utf-8")
    titles, claims = {}, {}
    # An installed package is never a working directory, so that nothing can be written into it.
    cwd = source.parent if root.is_relative_to(PACKAGE) else root
    with closing(_execute_all(root, cwd, chapters, jobs)) as results:
        for chapter, executed in results:
            own = claims[chapter.name] = _ledger.settled_claims(root, chapter.name, executed)
            titles[chapter.name] = write_page(chapter, executed, own, root, source / "notebooks")
    titles = {chapter.name: titles[chapter.name] for chapter in chapters}
    rows = [claim for name in titles for claim in claims[name].values()]
    generated = {"book/ledger": lambda: _ledger.ledger(rows, titles), "book/reference": reference}
    for page in generated.keys() & set(_contents.pages(toc)):
        with (source / f"{page}.md").open("a", encoding="utf-8") as file:
            file.write(f"\n{generated[page]()}\n")
    config = _sources.read_yaml(root / "_config.yml")
    settings = config.setdefault("sphinx", {}).setdefault("config", {})
    settings["include_patterns"] = [f"{page}.*" for page in _contents.pages(toc)]
    if small:
        notice = "A quick build with small parameters: its numbers are not the book's."
        config.setdefault("html", {})["announcement"] = notice
    if toc["root"] == _contents.PREVIEW_ROOT:
        (source / f"{toc['root']}.md").write_text("# Preview\n\n```{tableofcontents}\n```\n")
        settings["suppress_warnings"] = ["myst.xref_missing", "ref", "etoc"]
    (source / "_config.yml").write_text(yaml.safe_dump(config), encoding="utf-8")


def _execute_all(
    root: Path, cwd: Path, chapters: list[Chapter], jobs: int
) -> Generator[tuple[Chapter, NotebookNode], None, None]:
    cache = Cache(root)
    environment = {**_KERNEL_ENVIRONMENT, "MTLBOOK_ROOT": str(root)}

    def fetch(chapter: Chapter, stop: threading.Event) -> tuple[NotebookNode, str]:
        key, start = cache.key(chapter), time.monotonic()
        if not chapter.parameters.get("recompute") and (executed := cache.load(chapter, key)):
            return executed, "unchanged"
        executed = _run.execute(
            chapter.name, chapter.notebook, chapter.parameters, cwd, environment, stop
        )
        cache.store(chapter, key, executed)
        return executed, f"{time.monotonic() - start:.0f} s"

    with _run.workers(jobs) as (pool, stop):
        longest_first = sorted(chapters, key=cache.seconds, reverse=True)
        futures = {pool.submit(fetch, chapter, stop): chapter for chapter in longest_first}
        for count, future in enumerate(as_completed(futures), start=1):
            executed, note = future.result()
            _tell(f"[{count}/{len(chapters)}] {futures[future].name}: {note}")
            for warning in _warnings(executed):
                _tell(f"    {warning}")
            yield futures[future], executed


def _warnings(executed: NotebookNode) -> list[str]:
    """The warnings that the page will leave out, for whoever builds it."""
    outputs = [output for cell in executed.cells for output in cell.get("outputs", [])]
    text = "".join(output.text for output in outputs if output.get("name") == "stderr")
    return list(dict.fromkeys(re.findall(r"\w+Warning: .*", text)))


def _render(source: Path) -> Path:
    _tell("Rendering the pages")
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build"]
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


def _tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
