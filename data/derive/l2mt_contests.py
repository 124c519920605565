"""Record the L2MT contests on texts that cannot be shipped, from the sets in MTLBOOK_DATA.

python data/derive/l2mt_contests.py reviews rcv1-subset
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from mtlbook import datasets, studies

FEWEST_STORIES = 85  # of an RCV1 topic, whose stories are dealt into nine parts


def reviews(folder: Path) -> datasets.ClassSet:
    """Product reviews by category, counted as the newsgroups are."""
    table = pd.read_csv(folder / "reviews.csv.gz").drop_duplicates("review", keep=False)
    counts = CountVectorizer(min_df=10, stop_words="english").fit_transform(table["review"])
    classes, labels = np.unique(table["category"], return_inverse=True)
    return datasets.ClassSet(counts, labels, tuple(classes))


def rcv1_subset(folder: Path) -> datasets.ClassSet:
    """Stories with one leaf topic. The topics are unnamed, so a parent is known by its stories."""
    with np.load(folder / "topics.npz") as stored:
        topics, names = stored["Y"].astype(int), stored["names"]
    shared, sizes = topics.T @ topics, topics.sum(axis=0)
    contains = (shared == sizes) & (sizes > 0) & (sizes[:, None] > sizes)
    leaves = topics * ~contains.any(axis=1)
    single = leaves * (leaves.sum(axis=1, keepdims=True) == 1)
    kept = np.flatnonzero(single.sum(axis=0) >= FEWEST_STORIES)
    rows, labels = np.nonzero(single[:, kept])
    weights = sparse.load_npz(folder / "features.npz").tocsr()
    return datasets.ClassSet(weights[rows], labels, tuple(names[kept].tolist()))


CONTESTS = {"reviews": (reviews, (20, 10, 40)), "rcv1-subset": (rcv1_subset, (20,))}

if __name__ == "__main__":
    for name in sys.argv[1:]:
        read, sizes = CONTESTS[name]
        examples = read(Path(os.environ["MTLBOOK_DATA"], name))
        out = Path(__file__).parents[1] / "recorded" / f"l2mt-{name}"
        experiment = studies.L2MTExperiment(data=name, sizes=sizes, trainings=3)
        experiment.run(out, progress=True, examples=examples)
