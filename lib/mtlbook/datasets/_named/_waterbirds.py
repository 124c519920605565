"""Waterbirds (Sagawa, Koh, Hashimoto and Liang, 2020), in the layout of its archive."""

import numpy as np

from mtlbook.datasets._data import LabelledData
from mtlbook.datasets._named._download import Archive, size_notes, unpacked_images
from mtlbook.datasets._tables._reading import read_table
from mtlbook.datasets._user._partition import read_split

ARCHIVE = Archive(
    "waterbirds",
    "https://nlp.stanford.edu/data/dro/waterbird_complete95_forest2water2.tar.gz",
    landmark="metadata.csv",
)
TASKS = {"bird": ("y", ("landbird", "waterbird")), "background": ("place", ("land", "water"))}


def waterbirds(*, download: bool = False) -> LabelledData:
    """Birds pasted on backgrounds that match them in training, and only by chance afterwards."""
    folder = ARCHIVE.locate(download)
    table = read_table(folder / ARCHIVE.landmark, expect=["img_filename", "y", "place"])
    names = table.text(table.find("img_filename"))
    images = unpacked_images(folder, [folder / name for name in names])
    labels = []
    for column, _ in TASKS.values():
        labels.append(table.numbers(table.find(column)))
        table.refuse(~np.isin(labels[-1], (0, 1)), column, "is not 0 or 1. Unpack the set again")
    return LabelledData(
        images,
        np.stack(labels, axis=1).astype(np.int64),
        tuple(TASKS),
        tuple(classes for _, classes in TASKS.values()),
        read_split(table, table.find("split")),
        notes=size_notes(len(names), 11_788),
    )
