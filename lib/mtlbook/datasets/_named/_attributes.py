"""Attributes of People (Bourdev, Maji and Malik, 2011), in the layout of its archive."""

from pathlib import Path

import numpy as np

from mtlbook._errors import InputError
from mtlbook.datasets._data import MISSING, NO_YES, TEST, TRAIN, LabelledData
from mtlbook.datasets._named._download import Archive, size_notes, unpacked_images
from mtlbook.datasets._splits import hold_out

ARCHIVE = Archive(
    "attributes_dataset",
    "https://www2.eecs.berkeley.edu/Research/Projects/CS/vision/shape/poselets/attributes_dataset.tgz",
    landmark="train/labels.txt",
)
TASKS = (
    "male", "long_hair", "glasses", "hat", "t_shirt", "long_sleeves", "shorts", "jeans",
    "long_pants",
)  # fmt: skip
LABELS = {"1": 1, "-1": 0, "0": MISSING}
BOX = 4  # numbers between the name and the attributes; the paper does not crop to them


def attributes_of_people(*, download: bool = False) -> LabelledData:
    """Photos of people with nine optional attributes, in the official split."""
    folder = ARCHIVE.locate(download)
    train, test = (read_annotations(folder / part / "labels.txt") for part in ("train", "test"))
    data = LabelledData(
        unpacked_images(folder, [path for path, _ in train + test]),
        np.array([labels for _, labels in train + test], np.int64),
        TASKS,
        (NO_YES,) * len(TASKS),
        split=np.repeat([TRAIN, TEST], [len(train), len(test)]),
        notes=size_notes(len(train + test), 8035),
    )
    return hold_out(data)  # before any tasks are chosen, so that all pairs share one split


def read_annotations(file: Path) -> list[tuple[Path, list[int]]]:
    """Each line's photo and labels."""
    if not file.is_file():
        raise InputError(f"{file} is absent. Unpack the whole of {ARCHIVE.url} there.")
    annotations = []
    for number, line in enumerate(file.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip():
            continue
        name, *fields = line.split()
        if len(fields) != BOX + len(TASKS) or not set(fields[BOX:]) <= set(LABELS):
            raise InputError(
                f"{file}, line {number}: expected a name, a box and nine of 1, -1 or 0, "
                f"got {line[:100]!r}. Unpack the set again."
            )
        annotations.append((file.parent / name, [LABELS[field] for field in fields[BOX:]]))
    return annotations
