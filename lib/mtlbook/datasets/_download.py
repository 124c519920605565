"""Where the large data sets live, and how they get there."""

import gzip
import hashlib
import os
import re
import shutil
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock
from tqdm import tqdm

from mtlbook._errors import InputError

ATTEMPTS = 3
TIMEOUT = 30  # seconds of silence
MAX_UNPACKED_BYTES = 20 * 2**30
MAX_MEMBERS = 200_000


def data_dir() -> Path:
    """The folder that holds data sets by name: `MTLBOOK_DATA`, or the user's data folder."""
    return Path(os.environ.get("MTLBOOK_DATA") or platformdirs.user_data_dir("mtlbook")).absolute()


@dataclass(frozen=True)
class Archive:
    """A data set that is published as one .tar.gz file."""

    folder: str
    url: str
    landmark: str  # a file that the unpacked folder has
    sha256: str | None = None

    def locate(self, download: bool) -> Path:
        """The set's folder. An archive that lies beside it is unpacked first."""
        folder = data_dir() / self.folder
        packed = folder.with_name(f"{self.folder}.tar.gz")
        if not isinstance(download, bool):
            raise InputError(f"download must be true or false, got {download!r}.")
        if (folder / self.landmark).is_file():
            return folder
        if folder.exists():
            raise InputError(f"{folder} has no {self.landmark}. Mend the folder, or move it away.")
        by_hand = f"Fetch {self.url} and save it as {packed}, or unpack it as {folder}."
        if not (download or packed.exists()):
            raise InputError(
                f"{folder} does not exist. {by_hand} The option `download: true` does this for "
                "you, and MTLBOOK_DATA moves the folder."
            )
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_name(f".{self.folder}.lock")):
                if not folder.exists():  # another process may have been quicker
                    if not packed.exists():
                        fetch(self.url, packed)
                    self._unpack(packed, folder)
        except OSError as error:
            raise InputError(f"Cannot get {self.folder} ({error}). {by_hand}") from error
        return folder

    def _unpack(self, packed: Path, folder: Path) -> None:
        draft = folder.with_name(f".{self.folder}.unpacking")
        shutil.rmtree(draft, ignore_errors=True)
        try:
            with packed.open("rb") as file:
                if self.sha256 and hashlib.file_digest(file, "sha256").hexdigest() != self.sha256:
                    raise tarfile.TarError(f"its SHA-256 is not {self.sha256}")
            _extract(packed, draft)
            roots = [root for root in (draft, *draft.glob("*")) if (root / self.landmark).is_file()]
            if not roots:
                raise tarfile.TarError(f"it has no {self.landmark}")
            roots[0].rename(folder)
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise InputError(
                f"Cannot use {packed}: {error}. Delete it, and fetch {self.url} again."
            ) from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _extract(packed: Path, folder: Path) -> None:
    """Write the plain files alone, with no links, owners or modes."""
    n_bytes = 0
    with gzip.open(packed) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for n_members, member in enumerate(archive, 1):
            target = (folder / member.name).resolve()
            if not target.is_relative_to(folder.resolve()):
                raise tarfile.TarError(f"{member.name!r} would land outside the folder")
            n_bytes += member.size
            if n_bytes > MAX_UNPACKED_BYTES or n_members > MAX_MEMBERS:
                raise tarfile.TarError(
                    f"it is past the limit of {MAX_UNPACKED_BYTES:,} bytes or {MAX_MEMBERS:,} files"
                )
            if member.isfile() and (content := archive.extractfile(member)):
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
        while stream.read(2**20):  # gzip checks its CRC only at the end
            pass


def fetch(url: str, path: Path) -> None:
    """Download a file, going on from where an earlier attempt stopped."""
    partial = path.with_name(f"{path.name}.partial")
    version = path.with_name(f"{path.name}.version")
    for attempt in range(1, ATTEMPTS + 1):
        try:
            _transfer(url, partial, version)
            break
        except OSError:  # which covers the errors of requests
            if attempt == ATTEMPTS:
                raise
    partial.replace(path)
    version.unlink()


def _transfer(url: str, partial: Path, version: Path) -> None:
    import requests  # slow to import

    start = partial.stat().st_size if partial.exists() and version.exists() else 0
    headers = {"Accept-Encoding": "identity"}
    if start:
        headers["Range"] = f"bytes={start}-"
        if known := version.read_text():
            headers["If-Range"] = known  # a file that has changed is then sent whole
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as reply:
        resumed = re.match(rf"bytes {start}-", reply.headers.get("Content-Range", ""))
        if reply.status_code == 416 or (reply.status_code == 206 and not resumed):
            partial.unlink(missing_ok=True)
            raise OSError("the server cannot resume the download")
        reply.raise_for_status()
        start = start if reply.status_code == 206 else 0
        length = reply.headers.get("Content-Length", "")
        total = start + int(length) if length.isdecimal() else None
        with (
            partial.open("ab" if start else "wb") as file,
            tqdm(total=total, initial=start, unit="B", unit_scale=True, disable=None) as bar,
        ):
            version.write_text(reply.headers.get("ETag") or reply.headers.get("Last-Modified", ""))
            for chunk in reply.iter_content(2**16):
                bar.update(file.write(chunk))
    if total is not None and partial.stat().st_size < total:
        raise OSError("the connection closed early")
