"""Clothing Co-Parsing (Yang, Luo and Lin, 2014), in the layout of its repository."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook._files import atomic, cache_dir, digest_files
from mtlbook.datasets._data import NO_YES, LabelledData
from mtlbook.datasets._images._twins import near_twins
from mtlbook.datasets._named._download import Archive, size_notes, unpacked_images

COMMIT = "fe34fb77721a9973fbae92c05f7f12b664d10110"
ARCHIVE = Archive(
    "clothing-co-parsing",
    f"https://github.com/bearpaw/clothing-co-parsing/archive/{COMMIT}.tar.gz",
    landmark="label_list.mat",
)
# The two halves were tagged differently. Each has its folder and its MATLAB variable.
HALVES = {"pixel-level": "groundtruth", "image-level": "tags"}


def street_photos(*, download: bool = False) -> LabelledData:
    """Photos of people, with a yes-or-no task for each tag."""
    folder = ARCHIVE.locate(download)
    names = [str(name.item()) for name in _variable(folder / "label_list.mat", "label_list").flat]
    files = sorted(
        (file for half in HALVES for file in (folder / "annotations" / half).glob("[0-9]*.mat")),
        key=lambda file: file.name,
    )
    if not files:
        raise InputError(f"{folder / 'annotations'} holds no annotations. Unpack the set again.")
    photos = unpacked_images(folder, [folder / "photos" / f"{file.stem}.jpg" for file in files])
    cache = cache_dir("labels") / f"street-photos-{len(names)}-{digest_files(files)}.npy"
    if not cache.exists():
        shown = [np.isin(range(len(names)), _variable(f, HALVES[f.parent.name])) for f in files]
        with atomic(cache) as scratch:
            np.save(scratch, shown)
    return LabelledData(
        photos,
        np.load(cache)[:, 1:].astype(np.int64),  # label 0 is the background
        tasks=tuple(names[1:]),
        classes=(NO_YES,) * (len(names) - 1),
        groups=near_twins(photos)[0],
        strata=np.array([list(HALVES).index(file.parent.name) for file in files], np.int64),
        notes=size_notes(len(files), 2098),
    )


def _variable(file: Path, name: str) -> NDArray[np.generic]:
    from scipy.io import loadmat  # slow to import

    try:
        return np.asarray(loadmat(str(file))[name])
    except Exception as error:  # SciPy raises many types for a damaged file
        raise InputError(f"Cannot read {name} from {file} ({error}). Fetch it again.") from error
