"""An executed notebook replaces the last one, so a reader's work under that name is kept."""

import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mtlbook._files import digest, digest_files

STAMP = "mtlbook_cells"


def cells_digest(notebook: Mapping[str, Any]) -> str:
    """Of the cells' text alone, so that running and saving a notebook is no edit."""
    return digest(["".join(cell["source"]) for cell in notebook["cells"]])


def set_aside_if_edited(path: Path) -> None:
    """Rename a notebook, unless its stamp shows that it is as we wrote it."""
    if path.suffix != ".ipynb" or not path.is_file():
        return
    with suppress(ValueError, LookupError, TypeError):
        notebook = json.loads(path.read_bytes())
        if notebook["metadata"][STAMP] == cells_digest(notebook):
            return
    kept = path.replace(path.with_name(f"kept-{path.stem}-{digest_files([path])[:8]}.ipynb"))
    print(f"{path} may hold your work, so it is kept as {kept.name}.", file=sys.stderr)
