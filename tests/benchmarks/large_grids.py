"""The accuracy under the training mix, as told from held-out rows of another mix on a large grid.

MTLBOOK_DATA=FOLDER python tests/benchmarks/large_grids.py
"""

import os
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from mtlbook import gmtl, sources_dir

TASKS = ["occupation", "education", "relationship", "workclass", "marital-status"]
TRAINING_ROWS, HELD_OUT_ROWS, DRAWS = (500, 5000), 1000, 10


def errors(labels, hits, prior, rng):
    """Each way's error, on rows whose odds are tilted by class, by group or not at all."""
    k, m = prior.shape
    shapes = {"none": (1, 1), "main classes": (k, 1), "other classes": (1, m), "groups": (k, m)}
    for shift, shape in [*shapes.items()] * DRAWS:
        odds = np.broadcast_to(rng.lognormal(size=shape), prior.shape)[*labels.T]
        rows = rng.choice(len(labels), HELD_OUT_ROWS, p=odds / odds.sum())
        mix = gmtl.own_mix(labels[rows], prior)
        ways = {
            "unweighted": None,
            "by group": None if mix is None else (prior / mix)[*labels[rows].T],
            "raked": gmtl.scored_weights(labels[rows], prior, 0),
        }
        for way, weights in ways.items():
            yield shift, way, 100 * (np.average(hits[rows], weights=weights) - hits.mean())


def data_sets():
    people = pd.read_csv(sources_dir() / "data/adult.csv.gz").dropna(subset=TASKS)
    people = people.drop(columns=["split", "education-num"])
    for pair in map(list, combinations(TASKS, 2)):
        yield "Adult", pd.get_dummies(people.drop(columns=pair)).to_numpy(float), people[pair]
    folder = Path(os.environ["MTLBOOK_DATA"]) / "fashion-products"
    goods = pd.read_csv(folder / "labels.csv", keep_default_na=False)
    photos = (Image.open(folder / "images" / file).convert("RGB") for file in goods["file"])
    pixels = np.array([np.ravel(photo.resize((9, 12))) for photo in photos], float)
    for pair in (["article", "color"], ["color", "article"]):
        yield "fashion products", pixels, goods[pair]


if __name__ == "__main__":
    rng, found = np.random.default_rng(0), []
    for (name, inputs, tasks), n in product(data_sets(), TRAINING_ROWS):
        order = rng.permutation(len(tasks))
        labels = np.column_stack([pd.factorize(tasks[task])[0] for task in tasks])[order]
        inputs = scale(inputs[order])
        model = LogisticRegression(C=0.1, max_iter=500).fit(inputs[:n], labels[:n, 0])
        hits = model.predict(inputs[n:]) == labels[n:, 0]
        prior = gmtl.joint_prior(labels[:n], labels.max(axis=0) + 1)
        found += [(name, n, *row) for row in errors(labels[n:], hits, prior, rng)]
    found = pd.DataFrame(found, columns=["data", "training", "shift", "way", "error"])
    for by in (["data", "training", "shift"], ["data", "training"]):
        squares = found.eval("error = error**2").pivot_table("error", by, "way", sort=False)
        print((squares**0.5).round(1))
