"""Taskonomy (Zamir et al., 2018), in the layout that `omnitools.download` writes."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from mtlbook._errors import InputError
from mtlbook._files import atomic, cache_dir, digest
from mtlbook._words import count, some
from mtlbook.datasets._data import MISSING, TEST, TRAIN, VALIDATION, ImageFiles, LabelledData
from mtlbook.datasets._images._lookup import inspect_images, stamp
from mtlbook.datasets._named._download import data_dir
from mtlbook.datasets._tables._reading import read_table

# The ImageNet and the Places classes that Taskonomy selects.
OBJECTS = (
    401, 402, 409, 412, 414, 430, 431, 435, 453, 462, 463, 470, 478, 487, 488, 492, 495, 504, 505,
    508, 519, 520, 521, 526, 527, 528, 530, 532, 533, 534, 539, 545, 546, 548, 550, 553, 559, 564,
    579, 588, 598, 606, 619, 620, 632, 648, 651, 662, 664, 673, 681, 700, 706, 711, 713, 716, 721,
    728, 729, 733, 736, 737, 738, 742, 748, 750, 752, 753, 754, 760, 761, 765, 770, 773, 778, 794,
    799, 804, 805, 809, 825, 827, 831, 844, 846, 849, 851, 859, 861, 882, 883, 892, 894, 897, 904,
    905, 907, 923, 968, 999,
)  # fmt: skip
SCENES = (
    3, 23, 25, 26, 28, 37, 43, 45, 51, 52, 56, 61, 63, 88, 89, 93, 95, 100, 102, 106, 121, 124, 126,
    129, 131, 133, 135, 156, 165, 176, 177, 179, 182, 203, 208, 215, 217, 228, 240, 241, 244, 246,
    248, 253, 255, 264, 269, 280, 281, 282, 285, 298, 303, 311, 317, 318, 328, 332, 343, 346, 352,
    358, 363,
)  # fmt: skip
# Each task's folder, the ending of its files, its teacher's number of classes, and those selected.
TASKS = {
    "object": ("class_object", "class_object.npy", 1000, OBJECTS),
    "scene": ("class_scene", "class_places.npy", 365, SCENES),
}
PARTS = {"train": TRAIN, "val": VALIDATION, "test": TEST}


@dataclass(frozen=True, eq=False)
class _CheckedFiles(ImageFiles):
    """Files whose contents were named when they were checked, and are too large to read again."""

    known_digest: str

    @cached_property
    def digest(self) -> str:
        return self.known_digest


def taskonomy(*, subset: str = "medium", split_file: str | Path | None = None) -> LabelledData:
    """Indoor views with a teacher network's object and scene, split by building."""
    folder = data_dir() / "taskonomy"
    if not (folder / "rgb" / "taskonomy").is_dir():
        raise InputError(
            f"{folder} has no rgb/taskonomy. You must accept Taskonomy's licence yourself. "
            "Install aria2, omnidata-tools and 'fastcore<2', and run "
            "`omnitools.download rgb class_object class_scene --components taskonomy "
            f"--subset {subset} --dest {folder}`, or set MTLBOOK_DATA to the folder above yours."
        )
    splits = Path(split_file or folder / "splits_taskonomy" / f"train_val_test_{subset}.csv")
    parts = _read_parts(splits.expanduser())
    views = {
        name: sorted((folder / "rgb" / "taskonomy" / name).glob("p*_rgb.png")) for name in parts
    }
    paths, contents, labels, buildings, corrupt = [], [], [], [], []
    for building, files in tqdm(views.items(), desc="Buildings", disable=None, delay=2):
        found = zip(files, inspect_images(files), _labels(folder, building, files), strict=True)
        for path, (content, fault), pair in found:
            if fault:
                corrupt.append(f"{building}/{path.name}")
                continue
            paths.append(path)
            contents.append(content)
            labels.append(pair)
            buildings.append(building)
    if not paths:
        raise InputError(f"{folder} has no readable view of a building in {splits}.")
    label_array = np.array(labels, np.int64)
    n_missing = (label_array == MISSING).sum(axis=0)
    for (subfolder, *_), n in zip(TASKS.values(), n_missing, strict=True):
        if n == len(paths):
            raise InputError(f"{folder / subfolder} has no readable scores. Download them too.")
    absent = [building for building, files in views.items() if not files]
    notes = (
        (absent, f"No views of {count(len(absent), 'building')}: {some(absent)}."),
        (corrupt, f"Skipped {count(len(corrupt), 'corrupt image')}: {some(corrupt)}."),
        (n_missing.any(), f"Unreadable scores leave {count(n_missing.sum(), 'label')} missing."),
    )
    return LabelledData(
        _CheckedFiles(tuple(paths), digest(contents)),
        label_array,
        tuple(TASKS),
        tuple(tuple(map(str, selected)) for *_, selected in TASKS.values()),
        np.array([parts[building] for building in buildings], np.int64),
        groups=pd.factorize(pd.Series(buildings))[0],
        notes=tuple(note for applies, note in notes if applies),
    )


def _read_parts(file: Path) -> dict[str, int]:
    """The part of the split that each building is in."""
    if not file.is_file():
        raise InputError(
            f"{file} is absent. Unzip data/assets/splits_taskonomy.zip from the Taskonomy "
            "repository (github.com/StanfordVL/taskonomy) there, or set split_file."
        )
    table = read_table(file, expect=["id", *PARTS])
    column = table.find("id")
    flags = np.stack([table.numbers(table.find(part)) == 1 for part in PARTS], axis=1)
    n_parts = pd.DataFrame(flags).groupby(np.array(table.text(column))).transform("any").sum(axis=1)
    table.refuse(n_parts.to_numpy() > 1, column, "is in two parts of the split. Keep one")
    rows = sorted(zip(table.text(column), flags.tolist(), strict=True))
    return {name: list(PARTS.values())[row.index(True)] for name, row in rows if any(row)}


def _labels(folder: Path, building: str, views: list[Path]) -> list[tuple[int, ...]]:
    """One building's labels. They take two files a view to find, and so are cached."""
    columns = []
    for subfolder, ending, size, selected in TASKS.values():
        scores = folder / subfolder / "taskonomy" / building
        files = [scores / (view.name.removesuffix("rgb.png") + ending) for view in views]
        cache = cache_dir("labels") / f"taskonomy-{digest(stamp(files), selected)}.json"
        if not cache.exists():
            with atomic(cache) as scratch:
                scratch.write_text(json.dumps([_best(file, size, selected) for file in files]))
        columns.append(json.loads(cache.read_bytes()))
    return list(zip(*columns, strict=True))


def _best(file: Path, size: int, selected: tuple[int, ...]) -> int:
    try:
        scores = np.load(file).reshape(size)[list(selected)]
    except (OSError, ValueError, EOFError):
        return MISSING
    return MISSING if np.isnan(scores).any() else int(scores.argmax())
