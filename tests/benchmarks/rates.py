"""The learning rate for a transformer: `python tests/benchmarks/rates.py OUT`. It resumes.

It needs `waterbirds` and `fashion-products` in MTLBOOK_DATA, and reads only validation rows.
The rule: the default is the rate with the least mean loss over all models and tasks.
"""

import os
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from mtlbook import studies

RATES = (5e-6, 2e-5, 8e-5, 3e-4)
MODELS = {"facebook/dinov2-small": {"image_size": (70, 70)}}  # small, for the sake of a CPU
SHORT = {"preset": "fine-tune", "epochs": 6, "batch_size": 32}
ROWS = 600


def tables(root):
    birds = pd.read_csv(root / "waterbirds/metadata.csv").query("split == 0")
    fashion = pd.read_csv(root / "fashion-products/labels.csv")
    for task in ("article", "color"):
        fashion = fashion[fashion[task].isin(fashion[task].value_counts().index[:6])]
    yield birds[["img_filename", "y", "place"]], root / "waterbirds"
    yield fashion[["file", "article", "color"]], root / "fashion-products/images"


def loss_beside_a_constant(study, task):
    """The validation log loss, as a share of that of the classes' frequencies."""
    rows = study.outputs(None, "stn", study.pairs[0][task]).validation
    labels = rows.labels[:, task]
    loss = -rows.heads.marginal(task)[np.arange(len(labels)), labels].mean()
    return loss / -np.log(np.bincount(labels)[labels] / len(labels)).mean()


def main(out):
    found = []
    for model, (table, images) in product(MODELS, tables(Path(os.environ["MTLBOOK_DATA"]))):
        data, tasks = {"table": table.sample(ROWS, random_state=0), "images": images}, [*table][1:]
        for rate in RATES:
            recipe = SHORT | MODELS[model] | {"backbone": model, "learning_rate": rate}
            settings = {"tasks": tasks, "recipe": recipe, "methods": ["stn"], "seeds": 1}
            study = studies.run({"data": data}, out, jobs=1, n_shifts=10, **settings)
            found += [(model, tasks[t], rate, loss_beside_a_constant(study, t)) for t in (0, 1)]
            print(*found[-2:], file=sys.stderr, flush=True)
    losses = pd.DataFrame(found, columns=["model", "task", "rate", "loss"])
    print(losses.pivot_table("loss", ["model", "task"], "rate").round(2).to_string())
    print(losses.pivot_table("loss", "model", "rate", margins=True).round(2).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
