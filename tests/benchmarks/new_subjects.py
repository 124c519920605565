"""How often photos of a new subject are named, and how often those of a label shift are.

    MTLBOOK_DATA=FOLDER python tests/benchmarks/new_subjects.py

The rule was made on `goods` and `street`. The rival is the check of the plain measures.
"""

import os
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from mtlbook import networks
from mtlbook.datasets import ImageFiles, Split, Subjects, familiar_images
from mtlbook.datasets._user._familiar import unfamiliar_images

BACKBONES = "resnet18", "facebook/dinov2-small"
STUDY_ROWS, BATCH_ROWS, FEWEST_ROWS = (200, 500), 150, 20
KINDS = "Watches", "Shoes|Sandal|Flip|Heels|Flats", "[Bb]ag|pack", "^Shirts"


def photos(root):
    """Each photo's set, two labels, and whether a study may have it."""
    birds = pd.read_csv(root / "waterbirds/metadata.csv")
    birds = pd.concat(birds[birds.split == part].sample(700, random_state=0) for part in (0, 2))
    goods = pd.read_csv(root / "fashion-products/labels.csv").sample(1600, random_state=0)
    street = pd.read_csv(root / "clothing-co-parsing/tags.csv").sample(700, random_state=0)
    for name, folder, files, first, second, free in (
        ("birds", "waterbirds", birds.img_filename, birds.y, birds.place, birds.split == 0),
        ("goods", "fashion-products/images", goods.file, goods.article, goods.gender, True),
        ("street", "clothing-co-parsing/photos", street.iloc[:, 0], street.hat, street.skirt, True),
    ):
        paths = [root / folder / file for file in files]
        labels = {"first": first.astype(str), "second": second.astype(str)}
        yield pd.DataFrame({"set": name, "path": paths, "free": free, **labels})


def cases(table):
    """The photos that a study knows, and those of each subject that it does not."""
    for name, own in table.groupby("set"):
        others = table[table["set"] != name].groupby("set")
        yield name, own, [("another set", rows) for _, rows in others]
    goods = table[table["set"] == "goods"]
    for kind in KINDS:
        is_new = goods["first"].str.contains(kind)
        yield "goods", goods[~is_new], [("a new kind of article", goods[is_new])]


def batches(rest, subjects):
    for kind, new in subjects:
        new = new[:BATCH_ROWS]
        yield kind, new
        yield f"half of it {kind}", pd.concat([half := new[: BATCH_ROWS // 2], rest[: len(half)]])
    if subjects[0][0] == "another set":
        yield "unchanged, or the official shift", rest[-BATCH_ROWS:]
        for by in "first", "second", ["first", "second"]:
            each = (rows[-BATCH_ROWS:] for _, rows in rest.groupby(by))
            yield from (("one class or group", rows) for rows in each if len(rows) >= FEWEST_ROWS)


def main(root):
    parts, found = [*photos(root)], []
    table = pd.concat(parts, ignore_index=True)
    labels = np.column_stack([pd.factorize(table[task])[0] for task in ("first", "second")])
    embedded = {
        name: np.vstack([networks.embed(ImageFiles((*part.path,)), name) for part in parts])
        for name in BACKBONES
    }
    for (name, own, subjects), size in product(cases(table), STUDY_ROWS):
        rows = own.index[own.free][:size].to_numpy()
        split = Split(*np.split(rows, [size * 64 // 100, size * 80 // 100]))
        looks = familiar_images(ImageFiles((*table.path,)), split.train, labels)
        known = {model: Subjects.of(each, labels, split) for model, each in embedded.items()}
        for kind, batch in batches(own.drop(rows), subjects):
            named = {"measures": bool(unfamiliar_images(ImageFiles((*batch.path,)), looks)[0])}
            for model, each in embedded.items():
                named[model] = bool(known[model].difference(each[batch.index], [*batch.path]))
            found.append({"batch": kind, "set": name, "batches": 1, **named})
    print(pd.DataFrame(found).groupby(["batch", "set"]).sum().to_string())


if __name__ == "__main__":
    main(Path(os.environ["MTLBOOK_DATA"]))
