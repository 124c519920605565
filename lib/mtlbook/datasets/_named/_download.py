"""Where the large data sets live, and how they get there."""

import gzip
import os
import shutil
import sys
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock

from mtlbook._errors import InputError
from mtlbook.datasets._data import ImageFiles
from mtlbook.datasets._images._lookup import report_bad

MAX_UNPACKED_BYTES = 20 * 2**30


def data_dir() -> Path:
    """The folder that holds data sets by name: `MTLBOOK_DATA`, or the user's data folder."""
    named = os.environ.get("MTLBOOK_DATA") or platformdirs.user_data_dir("mtlbook")
    return Path(named).expanduser().absolute()


def size_notes(found: int, published: int) -> tuple[str, ...]:
    return (
        f"Warning: this copy has {found:,} examples, and the published set {published:,}. Its "
        "results will not be those of the set. If that is not meant, unpack it again.",
    ) * (found != published)


def unpacked_images(folder: Path, paths: list[Path]) -> ImageFiles:
    """The images of the set in this folder, of which none may be absent."""
    if absent := [f"{os.path.relpath(p, folder)} is absent" for p in paths if not p.is_file()]:
        raise InputError(report_bad(absent, folder, "Unpack the set again"))
    return ImageFiles(tuple(paths))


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
        if root := self._root(folder):
            return root
        if folder.exists():
            raise InputError(f"{folder} has no {self.landmark}. Mend the folder, or move it away.")
        by_hand = f"Fetch {self.url} and save it as {packed}, or unpack it as {folder}."
        if not (download or packed.exists()):
            raise InputError(
                f"{folder} does not exist. {by_hand} The option `download: true` does this for "
                "you, and MTLBOOK_DATA moves the folder."
            )
        import pooch  # slow to import

        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_name(f".{self.folder}.lock")):
                if not folder.exists():  # another process may have been quicker
                    bar = sys.stderr.isatty()
                    pooch.retrieve(
                        self.url, self.sha256, packed.name, packed.parent, progressbar=bar
                    )
                    self._unpack(packed, folder)
        except InputError:
            raise
        except (OSError, ValueError) as error:  # Pooch's for a failed request, and a wrong hash
            raise InputError(f"Cannot get {self.folder} ({error}). {by_hand}") from error
        return folder

    def _root(self, folder: Path) -> Path | None:
        """The folder itself, or the archive's own top folder inside it."""
        places = folder, *sorted(folder.glob("*"))
        return next((place for place in places if (place / self.landmark).is_file()), None)

    def _unpack(self, packed: Path, folder: Path) -> None:
        draft = folder.with_name(f".{self.folder}.unpacking")
        shutil.rmtree(draft, ignore_errors=True)
        try:
            _extract(packed, draft)
            if not (root := self._root(draft)):
                raise tarfile.TarError(f"it has no {self.landmark}")
            root.rename(folder)
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise InputError(
                f"Cannot use {packed}: {error}. Delete it, and fetch {self.url} again."
            ) from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _extract(packed: Path, folder: Path) -> None:
    """Write the plain files alone, and only inside the folder."""
    with gzip.open(packed) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
        files = [member for member in archive if member.isfile()]
        stream.read()  # gzip checks its CRC only at the end
        if sum(member.size for member in files) > MAX_UNPACKED_BYTES:
            raise tarfile.TarError(f"it is past the limit of {MAX_UNPACKED_BYTES:,} bytes")
        archive.extractall(folder, files, filter="data")
