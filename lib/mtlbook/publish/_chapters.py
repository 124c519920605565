"""Bring a build's chapters up to date, several at once, and write their pages."""

import threading
import time
from concurrent.futures import as_completed
from pathlib import Path

from mtlbook._errors import InputError
from mtlbook._files import PACKAGE
from mtlbook._progress import tell
from mtlbook.publish._chapter_cache import Cache
from mtlbook.publish._contents import Chapter
from mtlbook.publish._ledger import Claim, settled_claims
from mtlbook.publish._pages import write_page
from mtlbook.publish._run import execute, warnings_of, workers

# One thread a chapter: chapters share the cores, and sums do not depend on how many there are.
# A live study still trains on every core, since the other chapters are mostly waiting for it.
_KERNEL_ENVIRONMENT = {
    "MKL_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "VECLIB_MAXIMUM_THREADS": "1",
}


def write_chapters(
    cache: Cache, chapters: list[Chapter], folder: Path, jobs: int
) -> tuple[dict[str, str], list[Claim]]:
    """Write each chapter's page into `folder`. Return the titles and the claims, in book order.

    One failure does not stop the others: their runs are kept, and every fault is named at the end.
    """
    root, device = cache.root, cache.device
    environment = {**_KERNEL_ENVIRONMENT, "MTLBOOK_ROOT": str(root), "MTLBOOK_DEVICE": device}
    # An installed package is never a working directory, so that nothing can be written into it.
    cwd = folder if root.is_relative_to(PACKAGE) else root

    def write(chapter: Chapter, stop: threading.Event) -> tuple[str, list[Claim], str]:
        key, start, note = cache.key(chapter), time.monotonic(), "unchanged"
        executed = None if chapter.parameters.get("recompute") else cache.load(chapter, key)
        if executed is None:
            executed = execute(
                chapter.name, chapter.notebook, chapter.parameters, cwd, environment, stop
            )
            cache.store(chapter, key, executed)
            note = f"{time.monotonic() - start:.0f} s"
        claims = settled_claims(root, chapter.name, executed)
        title = write_page(chapter, executed, claims, root, folder)
        return title, list(claims.values()), "\n    ".join([note, *warnings_of(executed)])

    titles, claims, faults = {}, {}, []
    with workers(jobs) as (pool, stop):
        longest_first = sorted(chapters, key=cache.seconds, reverse=True)
        names = {pool.submit(write, chapter, stop): chapter.name for chapter in longest_first}
        for count, future in enumerate(as_completed(names), start=1):
            name = names[future]
            try:
                titles[name], claims[name], note = future.result()
            except InputError as error:
                faults.append(str(error))
                note = f"FAILED: {str(error).strip().splitlines()[-1]}"
            tell(f"[{count}/{len(chapters)}] {name}: {note}")
    if faults:
        raise InputError("\n\n".join(faults))
    order = [chapter.name for chapter in chapters]
    return {name: titles[name] for name in order}, [c for name in order for c in claims[name]]
