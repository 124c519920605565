"""How often new photos are called unlike those of training: when changed, and when only shifted.

MTLBOOK_DATA=FOLDER python tests/benchmarks/changed_photos.py
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from mtlbook.datasets import ImageFiles, familiar_images
from mtlbook.datasets._user._familiar import unfamiliar_images

CHANGES = {
    "saved again": lambda image: image,
    "turned": lambda image: image.rotate(90, expand=True),
    "padded": lambda image: ImageOps.pad(image, (2 * image.width, image.height), color="white"),
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.5),
    "grey": lambda image: image.convert("L"),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(image.height / 64)),
    "slightly blurred": lambda image: image.filter(ImageFilter.GaussianBlur(image.height / 110)),
}
TRAINING_ROWS, BATCH_ROWS, FEWEST_ROWS = (300, 1500), 150, 30


def data_sets(root):
    birds = pd.read_csv(root / "waterbirds/metadata.csv")
    yield "birds", root / "waterbirds", birds["img_filename"], birds[["y", "place"]]
    goods = pd.read_csv(root / "fashion-products/labels.csv", keep_default_na=False)
    yield "goods", root / "fashion-products/images", goods["file"], goods[["article", "gender"]]
    street = pd.read_csv(root / "clothing-co-parsing/tags.csv")
    yield "street", root / "clothing-co-parsing/photos", street.iloc[:, 0], street[["hat", "skirt"]]


def trials(paths, labels, size, scratch):
    train, rest = np.split(np.random.default_rng(size).permutation(len(paths)), [size])
    known = familiar_images(ImageFiles(tuple(paths)), train, labels)

    def is_named(batch):
        return bool(unfamiliar_images(ImageFiles(tuple(batch[:BATCH_ROWS])), known)[0])

    for tasks in [0], [1], [0, 1]:
        for _, rows in pd.Series(rest).groupby([*labels[rest][:, tasks].T]):
            if len(rows) >= FEWEST_ROWS:
                yield "one class or group alone", is_named(paths[rows])
    for name, change in CHANGES.items():
        for row in rest[:BATCH_ROWS]:
            change(Image.open(paths[row]).convert("RGB")).save(scratch / f"{row}.jpg")
        changed = [scratch / f"{row}.jpg" for row in rest[:BATCH_ROWS]]
        yield name, is_named(changed)
        some = BATCH_ROWS // 4
        yield f"a quarter {name}", is_named([*changed[:some], *paths[rest[some:BATCH_ROWS]]])


if __name__ == "__main__":
    found = []
    for name, folder, files, table in data_sets(Path(os.environ["MTLBOOK_DATA"])):
        paths = np.array([folder / file for file in files])
        labels = np.column_stack([pd.factorize(table[task])[0] for task in table])
        for size in TRAINING_ROWS:
            with tempfile.TemporaryDirectory() as scratch:
                found += [(name, size, *row) for row in trials(paths, labels, size, Path(scratch))]
    found = pd.DataFrame(found, columns=["data", "training", "batch", "named"])
    counts = found.groupby(["batch", "data", "training"])["named"].agg(["sum", "size"])
    print(counts.unstack(["data", "training"]).to_string())
