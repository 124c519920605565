"""What each way of answering says about one run's test rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from mtlbook import gmtl
from mtlbook._compute import blocks
from mtlbook.studies._analysis._held_out import Heads, RunOutputs
from mtlbook.studies._analysis._measures import Answers, Integers
from mtlbook.studies._analysis._scorer import Floats


def decide(run: RunOutputs, heads: Heads, alpha: float, goal: str) -> tuple[Integers, Floats]:
    """The main task's answers and probabilities at a run's α, by the rule of the study's goal."""
    if goal != "accuracy" and alpha > 0:
        (adjuster := run.adjuster(goal)).alpha_ = alpha  # as the study stored it
        chances = adjuster.predict_proba(heads.outputs)[run.main]
        return chances.argmax(axis=1), chances
    tilted = gmtl.tilt(heads.outputs, run.prior, alpha)
    return heads.decide(run.prior, [alpha], run.main)[0], tilted[run.main]


def adjusted(run: RunOutputs, alpha: float, goal: str) -> Answers:
    return Answers(run.test.rows, run.test.labels, *decide(run, run.test.heads, alpha, goal))


def one_task(run: RunOutputs, goal: str) -> Answers:
    """Logit adjustment of the main task alone: at α = 1, or at the best α for a goal."""
    prior, validation = gmtl.marginals(run.prior[None])[run.main][0], run.validation
    alpha = 1.0
    if goal != "accuracy":
        answers = validation.heads.decide(run.prior, gmtl.FINE_ALPHAS, run.main, "one-task")
        hits = answers == validation.labels[:, run.main]
        values = gmtl.goal_value(goal, validation.labels, hits, run.main)
        alpha = gmtl.goal_alpha(goal, validation.labels, run.prior, values)
    return from_scores(run, run.test.heads.marginal(run.main) - alpha * np.log(prior))


def calibrate(run: RunOutputs, heads: Heads) -> Floats:
    """The main task's probabilities, calibrated on the validation rows, with no α."""
    fitted = gmtl.calibrate(run.validation.heads.outputs, run.validation.labels, run.prior)
    parts = blocks(len(heads.arrays[0]), run.prior.size)
    outputs = (Heads(tuple(head[rows] for head in heads.arrays)).outputs for rows in parts)
    return np.vstack([gmtl.marginals(np.exp(fitted.apply(each)))[run.main] for each in outputs])


def calibrated(run: RunOutputs) -> Answers:
    chances = calibrate(run, run.test.heads)
    return Answers(run.test.rows, run.test.labels, chances.argmax(axis=1), chances)


def constant(run: RunOutputs) -> Answers:
    """Always the commonest training class."""
    prior = gmtl.marginals(run.prior[None])[run.main]
    return from_scores(run, np.log(prior).repeat(len(run.test.rows), axis=0))


def from_scores(run: RunOutputs, scores: NDArray[Any]) -> Answers:
    return Answers(run.test.rows, run.test.labels, scores.argmax(axis=1), softmax(scores, axis=1))
