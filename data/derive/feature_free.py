"""Train the feature-free meta-learner, and test it with each data set left out in turn.

    OMP_NUM_THREADS=1 python data/derive/feature_free.py

It writes data/feature-free.safetensors and data/recorded/l2mt-left-out/results.csv, in about ten
CPU-minutes. The statistics and the settings below were chosen on validation problems.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from past_problems import Source, sources
from safetensors.numpy import save_file
from torch import Tensor
from tqdm import tqdm

from mtlbook import l2mt
from mtlbook.l2mt._contest._shortlists import FEATURE_FREE, shortlist, survey, tune
from mtlbook.l2mt._meta._feature_free import WEIGHTS, correlations, pair_statistics
from mtlbook.l2mt._problem import dense

ROOT = Path(__file__).parents[2]
SIZES = (10, 20, 20, 40)  # training rows a task, in turn
REAL, SYNTHETIC = 160, 400  # past problems from each source
STRENGTHS = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003)
WIDTH, STEPS, BATCH, RATE = 32, 2000, 4, 0.005
HARM = 1.0  # the extra weight of doing worse than single-task learning
RIVALS = ("single-task", "clustered", "schatten-2", "class-mean-amplified")


class Lesson(NamedTuple):
    """A past problem, as all that a closed-form ridge fit needs."""

    statistics: tuple[Tensor, Tensor]
    task: Tensor  # of each training row, then of each held-out row
    gram: Tensor  # all those rows by the training rows
    targets: Tensor
    sizes: Tensor  # for each training row, its task's number of them
    regression: bool
    strength: float = 0.0
    alone: float = 0.0


def error(lesson: Lesson, omega: Tensor, strength: float) -> Tensor:
    """The held-out squared error, or a smooth count of mistakes, of the ridge fit under Ω."""
    n, members = len(lesson.sizes), torch.eye(len(omega))[lesson.task]
    kernel = members @ omega @ members[:n].T * lesson.gram
    dual = torch.linalg.solve(kernel[:n] + torch.diag(strength * lesson.sizes), lesson.targets[:n])
    scores, truth = kernel[n:] @ dual, lesson.targets[n:]
    if lesson.regression:
        return (scores - truth).square().mean()
    spread = members[n:] @ (scores.square() @ members[n:] / members[n:].sum(0) + 1e-12).sqrt()
    return torch.sigmoid(-6 * truth * scores / spread).mean() + 0.01  # 0.01 tames easy problems


def prepare(split: l2mt.SplitProblem) -> Lesson:
    train, test = split.train, split.test
    regression = len(np.unique(np.concatenate(train.targets))) > 2
    pairs = zip(train.features, train.targets, strict=True)
    centres = [(dense(x).mean(axis=0), y.mean()) for x, y in pairs]
    tasks = [(i, part) for part in (train, test) for i in range(train.n_tasks)]
    rows = np.vstack([dense(part.features[i]) - centres[i][0] for i, part in tasks], dtype="f4")
    targets = np.concatenate([part.targets[i] - regression * centres[i][1] for i, part in tasks])
    lesson = Lesson(
        tuple(torch.tensor(part).float() for part in pair_statistics(train)),
        torch.tensor(np.concatenate([np.full(part.sizes[i], i) for i, part in tasks])),
        torch.tensor(rows @ rows[: train.sizes.sum()].T),
        torch.tensor(targets).float(),
        torch.tensor(train.sizes.repeat(train.sizes)).float(),
        regression,
    )
    alone, strength = min((float(error(lesson, torch.eye(train.n_tasks), s)), s) for s in STRENGTHS)
    return lesson._replace(strength=strength, alone=alone)


def ratio(weights: dict[str, Tensor], lesson: Lesson) -> Tensor:
    omega = correlations(weights, *lesson.statistics, xp=torch)
    return error(lesson, omega, lesson.strength) / lesson.alone


def train(lessons: list[Lesson], seed: int = 0) -> dict[str, np.ndarray]:
    torch.manual_seed(seed)
    signed, unsigned = (part.shape[-1] for part in lessons[0].statistics)
    shapes = {"signed": signed, "unsigned": unsigned, "hidden": WIDTH}
    weights = {name: torch.randn(n, WIDTH) / n**0.5 for name, n in shapes.items()}
    weights |= {name: torch.zeros(WIDTH) for name in ("bias", "hidden_bias", "out")}
    adam = torch.optim.Adam([each.requires_grad_() for each in weights.values()], RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, STEPS)
    for batch in tqdm(torch.randint(len(lessons), (STEPS, BATCH)), "Training", disable=None):
        ratios = torch.stack([ratio(weights, lessons[k]) for k in batch])
        adam.zero_grad()
        (ratios + HARM * (ratios - 1).relu()).mean().backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        adam.step()
        schedule.step()
    return {name: each.detach().numpy() for name, each in weights.items()}


def contest(source: Source, weights: dict[str, np.ndarray], pool: str) -> pd.DataFrame:
    """Each problem's relative errors, with every model tuned as in the book's contest."""

    def omega(name: str, split: l2mt.SplitProblem) -> np.ndarray | None:
        if name != FEATURE_FREE:
            return None
        return correlations(weights, *pair_statistics(split.train)) / split.train.n_tasks

    checks = [source("validation", index, 20) for index in range(20)]
    splits, errors = [source(pool, 100 + index, 20) for index in range(100)], {}
    for name in (*RIVALS, FEATURE_FREE):
        chosen = shortlist(name, [survey(name, s, "squared", omega(name, s)) for s in checks])
        outcomes = (tune(name, chosen, s, "squared", omega(name, s)) for s in splits)
        errors[name] = [outcome.test_errors.mean() for outcome in outcomes]
    rows = [split.test.sizes.sum() for split in splits]
    alone = errors["single-task"]
    return pd.DataFrame(
        {name: l2mt.relative_error(errors[name], alone, np.array(rows)) for name in errors}
    )


def gather(found: dict[str, Source]) -> dict[str, list[Lesson]]:
    return {
        name: [
            prepare(source("training", index, SIZES[index % len(SIZES)]))
            for index in tqdm(range(SYNTHETIC if "synthetic" in name else REAL), name, disable=None)
        ]
        for name, source in found.items()
    }


def main() -> None:
    found, tables = sources(), {}
    past = gather(found)
    save_file(train([each for own in past.values() for each in own]), ROOT / WEIGHTS)
    for name in [name for name in found if "synthetic" not in name]:
        weights = train([each for other in past if other != name for each in past[other]])
        ratios = contest(found[name], weights, "test")
        behind = ratios.sub(ratios[FEATURE_FREE], axis=0)
        tables[name] = pd.DataFrame(
            {"relative_error": ratios.mean(), "standard_error": ratios.sem()}
            | {"behind": behind.mean(), "behind_standard_error": behind.sem()}
        )
    out = ROOT / "data" / "recorded" / "l2mt-left-out" / "results.csv"
    out.parent.mkdir(exist_ok=True)
    pd.concat(tables, names=["left_out", "model"]).to_csv(out, float_format="%.4f")


if __name__ == "__main__":
    main()
