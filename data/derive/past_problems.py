"""Varied multitask problems, for `feature_free.py`. Each source keeps three pools of rows apart."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from mtlbook import datasets, l2mt
from mtlbook._files import sources_dir

POOLS = ("training", "validation", "test")
HELD_OUT = 40, 100  # validation and test rows a task
Source = Callable[[str, int, int], l2mt.SplitProblem]  # from a pool, an index and a training size


def class_pairs(inputs: np.ndarray, labels: np.ndarray, unseen_classes: bool = False) -> Source:
    sampler = l2mt.ProblemSampler.from_classes(inputs, labels, unseen_classes=unseen_classes)
    return lambda pool, index, size: sampler.draw(pool, index, size, *HELD_OUT)


def table_tasks(features: np.ndarray, tasks: list[tuple[np.ndarray, np.ndarray]]) -> Source:
    """Each task is some rows and a yes or no for every row. No row serves a problem twice."""
    x = (features - features.mean(axis=0)) / features.std(axis=0) / features.shape[1] ** 0.5
    pools = np.random.default_rng(0).choice(3, len(x), p=[0.4, 0.25, 0.35])

    def draw(pool: str, index: int, size: int) -> l2mt.SplitProblem:
        rng = np.random.default_rng([POOLS.index(pool), index])
        roles = np.where(pools == POOLS.index(pool), rng.integers(3, size=len(x)), -1)
        chosen, parts = rng.permutation(len(tasks))[: rng.integers(4, 9)], []
        for role, count in enumerate((size, *HELD_OUT)):
            free, rows = roles == role, []
            for members, yes in (tasks[k] for k in chosen):
                sides = [np.flatnonzero(free & members & side) for side in (yes, ~yes)]
                each = max(min(count // 2, *(len(side) // 3 for side in sides)), 1)
                rows.append(np.concatenate([rng.permutation(side)[:each] for side in sides]))
                free[rows[-1]] = False
            signs = [np.repeat([1.0, -1.0], len(own) // 2) for own in rows]
            parts.append(l2mt.Problem([x[own] for own in rows], signs))
        return l2mt.SplitProblem(*parts, np.zeros((len(chosen), 2), int))

    return draw


def yeast() -> Source:
    """A task is one of the commoner functional classes."""
    data = datasets.load("yeast", tasks=[f"class{k}" for k in range(1, 15)])
    common = [labels == 1 for labels in data.labels.T if 0.15 < labels.mean() < 0.85]
    return table_tasks(data.inputs, [(np.ones(len(data), bool), yes) for yes in common])


def adult() -> Source:
    """A task is to tell income within one occupation."""
    table = pd.read_csv(sources_dir() / "data" / "adult.csv.gz")
    rich, occupation = (table.pop("income") == ">50K").to_numpy(), table.pop("occupation")
    features = pd.get_dummies(table.drop(columns=["split", "native-country"])).astype(float)
    groups = [(occupation == name).to_numpy() for name in occupation.dropna().unique()]
    features = features.loc[:, features.abs().gt(0).mean() > 0.01].to_numpy()
    return table_tasks(features, [(rows, rich) for rows in groups if rich[rows].sum() >= 250])


def linear_tasks(pool: str, index: int, size: int) -> l2mt.SplitProblem:
    """Linear tasks of every shape: unrelated, clustered, of low rank, or all alike."""
    rng = np.random.default_rng([7, POOLS.index(pool), index])
    many = rng.random() < 0.15
    m = int(rng.integers(12, 65) if many else rng.integers(2, 11))
    size = max(min(size * rng.choice([1, 1, 2]), 480 // m), 6)
    d = int(np.exp(rng.uniform(np.log(3), np.log(4 * size))))
    factors = rng.normal(size=(rng.integers(1, 5), d))
    loadings = [
        np.ones((m, 1)) * np.eye(len(factors))[0],
        np.eye(len(factors))[rng.integers(len(factors), size=m)],
        rng.normal(size=(m, len(factors))) / len(factors) ** 0.5,
    ][rng.integers(3)]
    shared = rng.choice([0, rng.random(), *rng.random(3) ** 0.2])
    shared = shared * (rng.random((m, 1)) > rng.choice([0, 0.3]))  # some tasks stand apart
    weights = shared**0.5 * (loadings @ factors) + (1 - shared) ** 0.5 * rng.normal(size=(m, d))
    spread = np.arange(1, d + 1) ** -rng.uniform(0, 1)
    spread, whitened = spread / np.linalg.norm(spread), spread ** -rng.choice([0, rng.random()])
    noise, regression = np.exp(rng.uniform(np.log(0.2), np.log(1.5))), rng.random() < 0.4
    uneven = rng.uniform(0.4, 1.6, m) if rng.random() < 0.4 else np.ones(m)
    parts = []
    for counts in (np.maximum(size * uneven, 4), [HELD_OUT[0]] * m, [min(100, 800 // m)] * m):
        features = [rng.normal(size=(int(n), d)) * spread for n in counts]
        targets = [
            x @ w / np.linalg.norm(w * spread) + noise * rng.normal(size=len(x))
            for x, w in zip(features, weights * whitened, strict=True)
        ]
        targets = [y / np.hypot(1, noise) if regression else np.sign(y) for y in targets]
        parts.append(l2mt.Problem(features, targets))
    return l2mt.SplitProblem(*parts, np.zeros((m, 2), int))


def gaussian_classes(pool: str, index: int, size: int) -> l2mt.SplitProblem:
    """Pairs of classes that come in families, in few dimensions or in very many."""
    rng = np.random.default_rng([8, POOLS.index(pool), index])
    m, n_classes = int(rng.integers(3, 11)), int(rng.integers(4, 21))
    d = int(np.exp(rng.uniform(np.log(20), np.log(2000))))
    spread = np.arange(1, d + 1) ** -(rng.uniform(0, 1) ** 2)
    spread /= np.linalg.norm(spread)
    families, kinship = rng.normal(size=(rng.integers(2, 7), d)), rng.uniform(0, 1.5)
    means = kinship * rng.choice(families, n_classes) + rng.normal(size=(n_classes, d))
    means *= spread ** rng.uniform(0.5, 1)
    # Scaled so that the class means of `size` rows give errors of about 3 to 35%.
    pairs = np.array([rng.choice(n_classes, 2, False) for _ in range(m)])
    halves = (means[pairs[:, 0]] - means[pairs[:, 1]]) / 2
    gap, along = (halves**2).sum(axis=1).mean(), ((halves * spread) ** 2).sum(axis=1).mean()
    scales = np.geomspace(1e-3, 1e2, 200)
    margins = scales**2 * gap / np.sqrt(scales**2 * along + (spread**4).sum() / size)
    means *= np.interp(rng.uniform(0.4, 1.9), margins, scales)
    length, parts = np.sqrt(1 + means.var(axis=0).sum()), []
    for count in (size, HELD_OUT[0], 60):
        noise = rng.standard_normal((m, count, d), np.float32) * spread
        features = (means[pairs.repeat(count // 2, axis=1)] + noise) / length
        parts.append(l2mt.Problem(features, [np.repeat([1.0, -1.0], count // 2)] * m))
    return l2mt.SplitProblem(*parts, pairs)


def sources() -> dict[str, Source]:
    news, (clothes, kinds), digits = datasets.newsgroups(), datasets.fashion_mnist(), load_digits()
    return {
        # Half of the groups are for the test alone, as in the contest on unseen classes.
        "newsgroups": class_pairs(news.inputs, news.labels, unseen_classes=True),
        "fashion-mnist": class_pairs(clothes.reshape(len(clothes), -1), kinds),
        "digits": class_pairs(digits.data, digits.target),
        "yeast": yeast(),
        "adult": adult(),
        "synthetic linear tasks": linear_tasks,
        "synthetic classes": gaussian_classes,
    }
