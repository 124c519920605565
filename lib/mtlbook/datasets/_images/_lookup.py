"""Finding the images that a table names, and checking them before anything trains."""

import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from mtlbook._errors import InputError
from mtlbook._files import atomic, cache_dir, digest
from mtlbook._progress import counted
from mtlbook._words import count, quote, some
from mtlbook.datasets._images._decoding import DECODER_VERSION, BadImageError, map_files, read_image
from mtlbook.datasets._images._looks import nearly_black

# Some of these cannot be read. They are listed so as to be named, not silently passed over.
SUFFIXES = frozenset(
    "jpg jpeg jfif png webp tif tiff bmp gif ppm pgm pbm heic heif avif dcm svg".split()  # noqa: SIM905
)
NOT_PHOTOS = (".", "__MACOSX", "@eaDir")  # the last holds a Synology server's thumbnails
SAME_SUFFIX = {"jpeg": "jpg", "tiff": "tif"}
CHECKED_TOGETHER = 2048  # files per cache entry, so that an interrupted check resumes
UPLOAD = re.compile(r"^[0-9a-f]{8}-")  # what Label Studio puts before an uploaded file's name
LISTED = 50
SKIPPED, MEND = "Skipped", "Mend the files, or set skip_bad_images to go without them"


class Checked(NamedTuple):
    """An image that is named, with either a digest of its contents or a fault."""

    name: str
    path: Path
    digest: str
    fault: str


def has_image_suffix(name: str) -> bool:
    return "." in name and name.rpartition(".")[2].lower() in SUFFIXES


class ImageFolder:
    """The images in and below a folder, looked up as forgivingly as is safe."""

    def __init__(self, folder: Path, names: Sequence[str] | None = None) -> None:
        if not folder.is_dir():
            raise InputError(f"The image folder {folder} does not exist, or is not a folder.")
        self.folder = folder.absolute()
        files = sorted(self._walk() if names is None else names)
        self.names = [name for name in files if has_image_suffix(name)]
        self.others = [name for name in files if not has_image_suffix(name)]
        self._exact, self._folders = set(self.names), set[str]()
        self._by_path, self._by_tail = defaultdict(list), defaultdict(list)
        for name in self.names:
            *parts, suffix = _parts(name)
            path, *tails = _tails(parts)
            self._by_path[path].append(entry := (name, suffix))
            for tail in tails:
                self._by_tail[tail].append(entry)
            self._folders.update(parts[:-1])

    def _walk(self) -> list[str]:
        names, seen = [], set()
        for root, folders, files in os.walk(self.folder, followlinks=True):
            seen.add(Path(root).resolve())  # links may lead in a circle
            folders[:] = [
                name
                for name in sorted(folders)
                if not name.startswith(NOT_PHOTOS) and Path(root, name).resolve() not in seen
            ]
            prefix = "".join(f"{part}/" for part in Path(root).relative_to(self.folder).parts)
            names += [prefix + f for f in files if not f.startswith(".")]
        return names

    def fits(self, name: str) -> list[Path]:
        """The files that a cell could mean, as a path or as a labelling tool's URL."""
        if found := self._fits(name):
            return found
        address, _, query = name.partition("?")
        paths = [unquote(address), *(value for _, value in parse_qsl(query))]
        for path in (path.replace("\\", "/") for path in paths if has_image_suffix(path)):
            file = path.rpartition("/")[2]
            is_url = path != name.replace("\\", "/") or "://" in name or UPLOAD.match(file)
            if is_url and (found := self._fits(path) or self._fits(UPLOAD.sub("", file))):
                return found
        return []

    def _fits(self, name: str) -> list[Path]:
        if name in self._exact:
            return [self.folder / name]
        *parts, suffix = _parts(name)
        whole, *tails = _tails(parts)
        if same := self._with_suffix(self._by_path.get(whole, []), suffix):
            return same
        with suppress(OSError, ValueError):  # the text of a cell need not be a possible path
            if (path := self.folder / name.replace("\\", "/")).is_file():
                return [path]
        if tails and parts[-2] in self._folders:  # it is here, so a namesake above it won't do
            tails.pop()
        # One path may have more leading folders than the other, but none may differ.
        shorter = [entry for tail in tails for entry in self._by_path.get(tail, [])]
        return self._with_suffix(shorter + self._by_tail.get(whole, []), suffix)

    def _with_suffix(self, entries: list[tuple[str, str]], suffix: str) -> list[Path]:
        return [self.folder / name for name, own in sorted(entries) if suffix in ("", own)]

    def check(self, names: Sequence[str]) -> tuple[list[Checked], list[str]]:
        """Find and decode each named image, with notes on what may have gone wrong."""
        fits = [self.fits(name) if name else [] for name in names]
        paths = list(dict.fromkeys(files[0] for files in fits if len(files) == 1))
        verdicts = dict(zip(paths, inspect_images(paths), strict=True))
        checked = []
        for name, files in zip(names, fits, strict=True):
            if len(files) == 1:
                checked.append(Checked(name, files[0], *verdicts[files[0]]))
            else:
                several = some(file.relative_to(self.folder).as_posix() for file in files)
                fault = f"could be any of {several}" if files else "is absent"
                checked.append(Checked(name, self.folder, "", fault if name else "is a blank cell"))
        good = [image for image in checked if not image.fault]
        notes = []
        if moved := [*filter(_is_elsewhere, good)]:
            notes.append(
                f"The folders in {count(len(moved), 'name')} were passed over: "
                f"{quote(moved[0].name)} is taken for {quote('/'.join(moved[0].path.parts[-2:]))}."
            )
        return checked, notes + _merged(good, moved) + nearly_black([image.path for image in good])


def _merged(images: list[Checked], moved: list[Checked]) -> list[str]:
    """Where folders were merged, one photo has replaced its namesakes, and nothing says which."""
    names: dict[Path, dict[str, str]] = {image.path: {} for image in moved}
    for image in (image for image in images if image.path in names):
        names[image.path] |= dict.fromkeys(_folders_in(image.name)[-1:], image.name)
    if not (shared := [own.values() for own in names.values() if len(own) > 1]):
        return []
    return [
        f"Warning: for {count(len(shared), 'file')}, names in different folders come down to one, "
        f"as {some(shared[0], 2)} do. If those were different photos, some rows have the wrong one."
    ]


def _folders_in(name: str) -> list[str]:
    """A URL has them before its query, or in that after an =."""
    address = name.partition("?")[0]
    return _parts(unquote(address if has_image_suffix(address) else name).replace("=", "/"))[:-2]


def _is_elsewhere(image: Checked) -> bool:
    """Whether a file lies in another folder than its name gives."""
    folders = _folders_in(image.name)
    return bool(folders) and _parts(image.path.parent.name)[0] not in folders


def _parts(name: str) -> list[str]:
    """Folders, stem and suffix (perhaps empty), without case."""
    name = unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
    stem, _, suffix = name.rpartition(".") if has_image_suffix(name) else (name, "", "")
    parts = [part for part in stem.split("/") if part not in ("", ".")] or [""]
    return [*parts, SAME_SUFFIX.get(suffix, suffix)]


def _tails(parts: list[str]) -> list[str]:
    """A path with ever fewer leading folders: a/b/c, b/c and c."""
    return ["/".join(parts[start:]) for start in range(len(parts))]


def stamp(paths: Sequence[Path]) -> str:
    """A name that changes whenever one of the files does, found without reading them."""

    def facts(path: Path) -> list[object]:
        with suppress(OSError):
            stat = path.stat()
            return [str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        return [str(path)]

    return digest([facts(path) for path in paths])


def inspect_images(paths: Sequence[Path]) -> list[tuple[str, str]]:
    """Give each file's digest and fault, one of them empty. Unchanged files are not read again."""
    starts = range(0, len(paths), CHECKED_TOGETHER)
    batches = (_inspect_batch(paths[start : start + CHECKED_TOGETHER]) for start in starts)
    return list(counted(chain.from_iterable(batches), "Checking images", total=len(paths)))


def _inspect_batch(paths: Sequence[Path]) -> Iterator[tuple[str, str]]:
    cache = cache_dir("checks") / f"{DECODER_VERSION}-{stamp(paths)}.json"
    try:
        found = json.loads(cache.read_bytes())
    except (OSError, ValueError):
        found = []
        for verdict in map_files(_inspect, paths):
            found.append(verdict)
            yield verdict
        with suppress(OSError), atomic(cache) as scratch:  # a full disk only costs time
            scratch.write_text(json.dumps(found))
    else:  # a fault may have been the disk's or the network's, so it is looked at again
        for path, (content, _) in zip(paths, found, strict=True):
            yield (content, "") if content else _inspect(path)


def _inspect(path: Path) -> tuple[str, str]:
    try:
        read_image(path, (1, 1))
    except BadImageError as error:
        return "", error.fault
    return digest(path.read_bytes()), ""


def report_bad(faults: Sequence[str], folder: Path, outcome: str) -> str:
    """One message for all the bad images."""
    lines = [*faults[:LISTED], *[f"and {len(faults) - LISTED:,} more"] * (len(faults) > LISTED)]
    head = f"{count(len(faults), 'image')} in {folder} cannot be used. {outcome}:"
    return "\n  ".join([head, *lines])


def bad_lines(checked: Sequence[Checked], rows: Sequence[int] | None) -> list[str]:
    """A line for each bad image, with its row in the table if there is one."""
    return [
        ("" if rows is None else f"row {rows[i]}: ") + f"{quote(image.name)} {image.fault}"
        for i, image in enumerate(checked)
        if image.fault
    ]
