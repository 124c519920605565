"""Where files live, how they are named by content, and how they are written safely."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from mtlbook._errors import InputError

PACKAGE = Path(__file__).resolve().parent


def sources_dir() -> Path:
    """The folder that holds `notebooks/`, `book/` and `data/`.

    That is `MTLBOOK_ROOT` if set, else the copy inside a wheel, else the checkout.
    """
    return Path(os.environ.get("MTLBOOK_ROOT") or _own_sources())


def source_file(name: str) -> Path:
    """The book's file, or the library's own if an older copy of the book lacks it."""
    return path if (path := sources_dir() / name).exists() else _own_sources() / name


def _own_sources() -> Path:
    packaged = PACKAGE / "_sources"
    return packaged if packaged.is_dir() else PACKAGE.parents[1]


def cache_dir(*parts: str) -> Path:
    """A folder for what can be computed again: under `MTLBOOK_CACHE`, or the user's cache."""
    root = os.environ.get("MTLBOOK_CACHE") or platformdirs.user_cache_dir("mtlbook")
    folder = Path(root, *parts).expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def digest(*parts: object) -> str:
    """Name contiguous arrays, bytes and JSON values by their content."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, bytes):
            content = part
        elif hasattr(part, "tobytes") and hasattr(part, "shape") and hasattr(part, "dtype"):
            content = f"{part.dtype}{part.shape}".encode() + part.tobytes()
        else:
            content = json.dumps(part, sort_keys=True).encode()
        hasher.update(hashlib.sha256(content).digest())
    return hasher.hexdigest()[:20]


def digest_files(paths: Iterable[Path]) -> str:
    """Name files by their contents, in order, holding one in memory at a time."""
    return digest([digest(path.read_bytes()) for path in paths])


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a scratch file that replaces `path` only if the block ends cleanly."""
    if path.exists() and not path.is_file():  # a rename would destroy a pipe or a device
        raise InputError(f"{path} is a folder, a pipe or a device. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    # The suffix stays last because NumPy and pandas choose a format by it.
    scratch = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
