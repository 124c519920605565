"""What `weigh_validation` does on Waterbirds, whose validation rows have another mix of labels.

    MTLBOOK_DATA=... python tests/benchmarks/stopping.py FOLDER

The runs are kept in FOLDER, so it resumes. It takes about an hour of CPU time.
"""

import sys
from dataclasses import replace

import numpy as np

from mtlbook import datasets, studies

TRAINING_PHOTOS = 1600
RECIPES = [{"preset": "convnet"}, {"preset": "fine-tune", "image_size": (72, 72), "crop": (64, 64)}]
SETTINGS = {"methods": ["stn"], "seeds": 3, "goal": "worst-group", "jobs": 1, "device": "cpu"}
SHOWN = (
    "main == 'bird' and method == 'stn' and (measure == 'no-shift' and rule == 'plain' "
    "or measure in ['no-shift', 'worst-group'] and rule == 'adjusted')"
)


def fewer_birds():
    data = datasets.load("waterbirds", ["bird", "background"])
    dropped = np.random.default_rng(1).permutation(np.flatnonzero(data.split == 0))
    rows = np.setdiff1d(np.arange(len(data)), dropped[TRAINING_PHOTOS:])
    files = datasets.ImageFiles(tuple(data.inputs.paths[row] for row in rows))
    return replace(data, inputs=files, labels=data.labels[rows], split=data.split[rows])


if __name__ == "__main__":
    birds = fewer_birds()
    for recipe in RECIPES:
        for weigh in (False, True):
            settings = SETTINGS | {"recipe": recipe | {"weigh_validation": weigh}}
            table = studies.run(birds, sys.argv[1], **settings).measures().query(SHOWN)
            shown = table[["measure", "rule", "value", "low", "high"]].round(3)
            print(settings["recipe"], shown.to_string(index=False), sep="\n", flush=True)
