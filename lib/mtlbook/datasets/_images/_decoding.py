"""From image files to pixels."""

import errno
import os
import shutil
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from filelock import FileLock
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from mtlbook._errors import InputError
from mtlbook._files import atomic, cache_dir, digest
from mtlbook._progress import counted
from mtlbook.datasets._data import ImageFiles

MAX_PIXELS = 150_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM")  # none starts another program
DECODER_VERSION = 1  # goes up when the same file would give other pixels
SPARE_DISK = 2**30  # bytes that the cache leaves free, for checkpoints
RETRY_SECONDS = 24 * 3600
CHUNK = 256
_OPENING = threading.Lock()  # warning filters are shared by all threads

Result = TypeVar("Result")


class BadImageError(InputError):
    """An image that cannot be used."""

    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(path, fault)
        self.path, self.fault = path, fault

    def __str__(self) -> str:
        return f"The image {self.path} {self.fault}. Replace it, or leave it out."


@dataclass(frozen=True)
class DecodedImages:
    """Images of one size, indexed by an array of rows. Cheap to send to another process."""

    files: ImageFiles
    size: tuple[int, int]
    cache: Path | None

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return (len(self.files), 3, *self.size)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, rows: ArrayLike | slice) -> NDArray[np.uint8]:
        index = np.arange(len(self))[rows] if isinstance(rows, slice) else np.asarray(rows)
        if not index.size:
            return np.empty((0, *self.shape[1:]), np.uint8)
        if self.cache is not None:
            return np.array(np.memmap(self.cache, np.uint8, "r", shape=self.shape)[index])
        paths = [self.files.paths[row] for row in index.ravel()]
        pixels = list(map_files(partial(read_image, size=self.size), paths))
        return np.stack(pixels).reshape(*index.shape, *self.shape[1:])


def decode_images(files: ImageFiles, size: tuple[int, int]) -> DecodedImages:
    """Give images as upright RGB pixels of one size, without holding them in memory.

    Each is decoded once, into a file in the cache that is named by the images' contents. If the
    disk has no room for that file, they are decoded whenever they are asked for.

    Parameters
    ----------
    files : ImageFiles
    size : (height, width)
        Images are resized to this, and never cropped.

    Returns
    -------
    images
        Has `len(images)` and `images.shape`, which is (n, 3, height, width). For an array of b
        row numbers, `images[rows]` is a uint8 array of shape (b, 3, height, width).
    """
    if len(size) != 2 or min(size) < 1:
        raise ValueError(f"size must be a positive (height, width), got {size}")
    size = (int(size[0]), int(size[1]))
    cache = cache_dir("images") / f"{digest(files.digest, size, DECODER_VERSION)}.rgb"
    with FileLock(cache.with_suffix(".lock")):
        cached = _fill(cache, files, size)
    return DecodedImages(files, size, cache if cached else None)


def _fill(cache: Path, files: ImageFiles, size: tuple[int, int]) -> bool:
    """Write the cache unless it is there, and say whether it now is."""
    n_bytes = len(files) * 3 * size[0] * size[1]
    if cache.is_file() and cache.stat().st_size == n_bytes:
        return True
    for abandoned in cache.parent.glob(f".{cache.stem}.*.partial*"):
        abandoned.unlink()
    # A quota does not show as a lack of space, so one run's failure must warn the others.
    refusal = cache.with_suffix(".full")
    if refusal.exists() and time.time() - refusal.stat().st_mtime < RETRY_SECONDS:
        return False
    if shutil.disk_usage(cache.parent).free < n_bytes + SPARE_DISK:
        return False
    try:
        with atomic(cache) as scratch, scratch.open("wb") as file:
            decoded = map_files(partial(read_image, size=size), files.paths)
            for pixels in counted(decoded, "Decoding images", total=len(files)):
                file.write(pixels.tobytes())
            require_unchanged(files)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        with suppress(OSError):
            refusal.touch()
        return False
    return True


def require_unchanged(files: ImageFiles) -> None:
    """Call this before caching what was read, or other pixels would pass for these for good."""
    for path, known in zip(files.paths, files.digests, strict=True):
        if not path.is_file() or digest(path.read_bytes()) != known:
            raise InputError(f"The image {path} has changed since it was first read. Start again.")


def map_files(function: Callable[[Path], Result], paths: Sequence[Path]) -> Iterator[Result]:
    """Apply a function in threads, in order."""
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        for start in range(0, len(paths), CHUNK):
            yield from pool.map(function, paths[start : start + CHUNK])


def read_image(path: Path, size: tuple[int, int]) -> NDArray[np.uint8]:
    """Decode one file to upright pixels of shape (3, height, width)."""
    image = open_image(path, max(size)).resize(size[::-1], Image.Resampling.BILINEAR)
    return np.asarray(image).transpose(2, 0, 1)


def open_image(path: Path, side: int) -> Image.Image:
    """Decode one file to an upright RGB image, for use at about `side` pixels a side."""
    too_large = f"has more than the limit of {MAX_PIXELS:,} pixels"
    try:
        if not path.stat().st_size:
            raise BadImageError(path, "is empty")
        # Given a path, Pillow maps a raw TIFF into memory, and garbles it if it is on its side.
        with path.open("rb") as file:
            with _OPENING, warnings.catch_warnings(action="ignore"):  # our own limit applies
                image = Image.open(file, formats=FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise BadImageError(path, too_large)
            # A large JPEG decodes much faster at a fraction of its size.
            image.draft(None, (2 * side, 2 * side))
            return _to_rgb(ImageOps.exif_transpose(image))
    except BadImageError:
        raise
    except FileNotFoundError:
        raise BadImageError(path, "is absent") from None
    except Image.DecompressionBombError:
        raise BadImageError(path, too_large) from None
    except UnidentifiedImageError:
        raise BadImageError(path, f"is none of {', '.join(FORMATS)}") from None
    except Exception as error:  # Pillow's decoders raise many types for a damaged file
        raise BadImageError(path, f"cannot be decoded ({error})") from error


def _to_rgb(image: Image.Image) -> Image.Image:
    """Scale deep pixels, which Pillow would clip, and lay transparent ones on white."""
    if image.mode.startswith("I") or image.mode == "F":
        values = np.nan_to_num(np.asarray(image, np.float32))
        white = 1 if image.mode == "F" else 65535
        scaled = values.clip(min=0) * (255 / max(white, values.max()))
        image = Image.fromarray(scaled.round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
