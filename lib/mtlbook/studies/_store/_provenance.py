"""Which code and hardware computed something, with nothing that names the machine."""

import importlib.metadata
import os
import platform
import re
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

from mtlbook._files import PACKAGE, digest_files


@cache
def analysis_code() -> str:
    """A name for all the code that turns data and saved outputs into an edition."""
    folders = (PACKAGE / name for name in ("datasets", "gmtl", "studies"))
    return digest_files(sorted(path for folder in folders for path in folder.rglob("*.py")))


@cache
def commit() -> str:
    """The checkout's commit, marked if the library differs from it; else the package version."""
    root = PACKAGE.parents[1]
    if (root / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            head, changes = (
                subprocess.check_output(["git", "-C", root, *words], text=True).strip()
                for words in (["rev-parse", "--short=12", "HEAD"], ["diff", "HEAD", "--", "lib"])
            )
            return f"{head} with changes" if changes else head
    return f"version {importlib.metadata.version('mtlbook')}"


@cache
def processor() -> str:
    """The CPU's model and its number of cores."""
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return f"{named[1] if named else platform.machine()} CPU, {os.cpu_count()} cores"
