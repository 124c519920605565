"""What `weigh_validation` and `bands` do to the default recipe for photos, on parts of Waterbirds.

    MTLBOOK_DATA=... python tests/benchmarks/stopping_frozen.py

It scores the official validation rows that a draw leaves over, and no test row. It embeds 2,799
photos once, which takes about ten CPU-minutes.
"""

import logging
from dataclasses import replace
from itertools import product
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import t

from mtlbook import datasets, networks, studies

SIZES, DRAWS = [(220, 100), (500, 200), (1600, 400)], 5
SETTINGS = {"methods": ["stn"], "seeds": 2, "goal": "worst-group", "jobs": 1, "n_shifts": 20}
RECIPES = {"default": {}, "weighted": {"weigh_validation": True}, "one band": {"bands": 1}}


def part(data, rows, split=None):
    files = datasets.ImageFiles(tuple(data.inputs.paths[row] for row in rows))
    return replace(data, inputs=files, labels=data.labels[rows], split=split)


def trial(birds, training, held_out):
    for (n, v), draw in product(SIZES, range(DRAWS)):
        rng = np.random.default_rng([draw, n])
        rows = np.r_[rng.permutation(training)[:n], rng.permutation(held_out)]
        data = part(birds, rows, np.repeat([0, 1, 2], [n, v, len(held_out) - v]))
        for name, recipe in RECIPES.items():
            with TemporaryDirectory() as folder:
                study = studies.run(data, folder, recipe=recipe, **SETTINGS)
                own = study.measures().query("main == 'bird' and method == 'stn'")
                score = own.query("rule == 'adjusted'").groupby("measure").value.first()
                warned = any("for bird" in note and "second epoch" in note for note in study.notes)
            yield n, draw, name, warned, 100 * score["no-shift"], 100 * score["worst-group"]


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    birds = datasets.load("waterbirds", ["bird", "background"])
    training = np.random.default_rng(1).permutation(np.flatnonzero(birds.split == 0))[:1600]
    held_out = np.flatnonzero(birds.split == 1)
    used = part(birds, np.r_[training, held_out]).inputs
    features = dict(zip(used.paths, networks.embed(used, "facebook/dinov2-small"), strict=True))

    def embedded(files, *_, bands, **__):
        whole = np.array([*map(features.get, files.paths)])
        return whole if bands > 1 else np.hsplit(whole, 5)[0]  # the summary, before four bands

    with patch.object(networks, "embed", embedded):
        columns = ["photos", "draw", "recipe", "warned", "no shift", "worst group"]
        table = pd.DataFrame(trial(birds, training, held_out), columns=columns)
    print(table.drop(columns="draw").groupby(["photos", "recipe"]).mean().round(1))
    scores = table.set_index(["recipe", "photos", "draw"])[columns[-2:]]
    gains = (scores.drop("default") - scores.loc["default"]).groupby(["recipe", "photos"])
    print(gains.mean().round(1), (t.ppf(0.975, DRAWS - 1) * gains.sem()).round(1), sep="\n±\n")
