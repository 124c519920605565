"""Give the plain reconstruction of L2MT its best chance, and record how it does.

    OMP_NUM_THREADS=1 python data/derive/plain_learner.py

Its embedding cannot see a task's sign, so here the earlier newsgroup can always be the positive
class. It also gets what we believe the paper has: 1,000 words, problems that share documents, and
30% of a task's documents to train on. This writes data/recorded/l2mt-plain/results.csv.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from mtlbook import datasets, l2mt
from mtlbook.l2mt._contest._shortlists import MODELS, STRENGTHS, survey, tune
from mtlbook.l2mt._contest._tuning import Candidate

ALL = 2000  # more documents than any task has
SETTINGS = [(False, 20), (True, 20), (True, ALL)]  # oriented or not, and training documents a task
PAST, TESTED, TRAININGS = 24, 20, 3
BASELINES = MODELS[: 1 + len(l2mt.table1())]


def draw(sampler: l2mt.ProblemSampler, index: int, size: int, oriented: bool) -> l2mt.SplitProblem:
    split = sampler.draw("training", index, size, 200, 400)
    signs = np.where(oriented & (split.pairs[:, 0] > split.pairs[:, 1]), -1, 1)
    parts = (l2mt.Problem(p.features, [*map(np.multiply, signs, p.targets)]) for p in split[:3])
    return l2mt.SplitProblem(*parts, split.pairs)


def trial(sampler: l2mt.ProblemSampler, oriented: bool, size: int) -> pd.DataFrame:
    check, *splits = (draw(sampler, index, size, oriented) for index in range(1 + PAST + TESTED))
    best = int(survey("single-task", check, "squared").argmin())
    once = [Candidate(None, STRENGTHS[best])]  # every baseline at Table 1's defaults and this λ1
    near = [Candidate(None, STRENGTHS[best] * factor) for factor in (3, 1, 1 / 3)]

    def experience(split: l2mt.SplitProblem) -> l2mt.Experience:
        outcomes = [tune(name, once, split, "squared") for name in BASELINES]
        errors = np.array([outcome.test_errors.mean() for outcome in outcomes])
        ratios = l2mt.relative_error(errors, errors[0], split.test.sizes.sum())
        return l2mt.Experience(split.train, np.array([o.covariance for o in outcomes]), ratios)

    past, rows = [experience(splits.pop(0)) for _ in tqdm(range(PAST), "Experience")], []
    learners = [l2mt.MetaLearner((), seed=seed).fit(past) for seed in range(TRAININGS)]
    for split in tqdm(splits, "Test"):
        m, alone = split.train.n_tasks, tune("single-task", near, split, "squared").test_errors
        omegas = {
            f"plain, training {k + 1}": one.covariance(split.train)
            for k, one in enumerate(learners)
        }
        omegas |= {
            "all ones": np.ones((m, m)) / m,
            "class-mean": l2mt.class_mean_covariance(split.train),
        }
        for name, omega in omegas.items():
            error = tune("single-task", near, split, "squared", omega).test_errors.mean()
            ratio = float(l2mt.relative_error(error, alone.mean(), split.test.sizes.sum()))
            rows.append([name, ratio, np.linalg.matrix_rank(omega, 1e-6), split.train.sizes.mean()])
    table = pd.DataFrame(rows, columns=["model", "relative_error", "rank", "documents"])
    groups = table.groupby("model", sort=False)
    return groups.mean().assign(standard_error=groups["relative_error"].sem(), oriented=oriented)


def main() -> None:
    news = datasets.newsgroups()
    sampler = l2mt.ProblemSampler.from_classes(news.inputs, news.labels, n_words=1000)
    roles = np.random.default_rng(0).choice(3, len(news.labels), p=[0.3, 0.3, 0.4])
    sampler = replace(sampler, pools=np.zeros_like(roles), roles=roles)
    out = Path(__file__).parents[1] / "recorded" / "l2mt-plain" / "results.csv"
    out.parent.mkdir(exist_ok=True)
    pd.concat(trial(sampler, *setting) for setting in SETTINGS).to_csv(out, float_format="%.4g")


if __name__ == "__main__":
    main()
