"""How often the forecasts of `Adjuster.diagnose` hold, under label shifts of real data.

    MTLBOOK_DATA=FOLDER python tests/benchmarks/forecasts.py

The intervals were designed on other sets: Adult and the fashion products.
"""

import logging
import os
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

from mtlbook import gmtl

MODELS = {300: MLPClassifier((32,), max_iter=30, random_state=0), 1500: LogisticRegression(C=0.1)}
VALIDATION_ROWS, BATCH_ROWS, DRAWS, FEWEST_IN_CELL = (64, 250, 1000), (60, 300, 1000), 6, 30


def data_sets(root):
    reviews = pd.read_csv(root / "reviews/reviews.csv.gz")
    reviews = reviews[reviews.category.isin(reviews.category.unique()[:6])]
    words = 5 * TfidfVectorizer(max_features=1500).fit_transform(reviews.review).toarray()
    yield "reviews", words, reviews[["sentiment", "category"]]
    pupils = pd.read_csv(root / "school/school.csv.gz")
    labels = pd.DataFrame({"high": pupils.score > 30, "third": pd.factorize(pupils.school)[0] % 3})
    yield "school", scale(pupils.drop(columns=["school", "score"])), labels
    birds = pd.read_csv(root / "waterbirds/metadata.csv")[::2]
    photos = (Image.open(root / "waterbirds" / name).reduce(28) for name in birds.img_filename)
    yield "waterbirds", scale([np.ravel(photo) for photo in photos]), birds[["y", "place"]]


def shifts(prior, rng):
    """None, one class alone of each task, and two draws from a Dirichlet distribution."""
    yield prior
    for classes in np.indices(prior.shape):
        yield prior * (classes == rng.integers(classes.max() + 1))
    yield from rng.dirichlet(np.full(prior.size, 0.5), 2)


def trials(heads, labels, prior):
    cells = np.ravel_multi_index(labels.T, prior.shape)
    for size, draw in product(VALIDATION_ROWS, range(DRAWS)):
        rng, main = np.random.default_rng([size, draw]), draw % 2
        shown, rest = np.split(rng.permutation(len(labels)), [size])
        adjuster = gmtl.Adjuster(kind="logits", main=main)
        adjuster.fit([head[shown] for head in heads], labels[shown], prior)
        counts = np.bincount(cells[rest], minlength=prior.size)
        for shift, n in product([*shifts(prior, rng)], BATCH_ROWS):
            weights = (shift.ravel() * (counts >= FEWEST_IN_CELL) / counts.clip(1))[cells[rest]]
            rows = rng.choice(rest, n, p=weights / weights.sum())
            batch = [head[rows] for head in heads]
            if (found := adjuster.diagnose(batch)).shift == "other":
                continue
            answers = np.array([gmtl.predict(batch, prior, 0), adjuster.adapt(batch, force=True)])
            plain, adapted = (answers == labels[rows])[..., main].mean(axis=1)
            real = {"plain": plain, "adapted": adapted, "gain": adapted - plain}
            mix = np.bincount(cells[rows], minlength=prior.size).reshape(prior.shape) / n
            yield {
                **{
                    f"{k} holds": low <= real[k] <= high
                    for k, (low, high) in found.intervals.items()
                },
                "table holds": np.mean((found.low - 1e-3 <= mix) & (mix <= found.high + 1e-3)),
                "error": abs(found.adapted_accuracy - adapted),
                "width": np.ptp(found.intervals["adapted"]),
                "advised": found.shift == "labels",
                "harmful": real["gain"] < -0.05,
                "warned": "could lose" in found.outlook,
                "validation": size,
            }


def main(root):
    found = []
    for name, inputs, table in data_sets(root):
        labels = np.column_stack([pd.factorize(table[task], sort=True)[0] for task in table])
        order = np.random.default_rng(0).permutation(len(labels))
        for size, model in MODELS.items():
            train, rest = np.split(order, [size])
            heads = [
                np.log(model.fit(inputs[train], y[train]).predict_proba(inputs[rest]) + 1e-12)
                for y in labels.T
            ]
            prior = gmtl.joint_prior(labels[train], tuple(labels.max(axis=0) + 1))
            found += [trial | {"data": name} for trial in trials(heads, labels[rest], prior)]
    found = pd.DataFrame(found)
    shown = found.loc[:, "plain holds":"width"]
    for key in ("data", "validation"):
        print(shown.groupby(found[key]).mean().round(2))
    print(f"{len(found):,} batches", shown.mean().round(3), sep="\n")
    advised = found[found["advised"]]
    print(
        "Where adapting is advised:", pd.crosstab(advised["harmful"], advised["warned"]), sep="\n"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    main(Path(os.environ["MTLBOOK_DATA"]))
