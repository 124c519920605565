"""What a trained model said about held-out examples. All that concerns α starts here."""

import logging
import warnings
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mtlbook import gmtl

HELD_OUT = ("validation", "test")
# The paper's rule; the same with the other tasks summed out; logit adjustment of the main task.
RULES = ("joint", "marginal", "one-task")


@dataclass(frozen=True)
class Heads:
    """Log probabilities: T arrays of shape (n, K_t), or a joint head's one (n, K_1, ..., K_T)."""

    arrays: tuple[NDArray[np.float32], ...]

    @property
    def is_joint(self) -> bool:
        return self.arrays[0].ndim > 2

    @property
    def outputs(self) -> NDArray[np.float32] | list[NDArray[np.float32]]:
        """As `gmtl` takes them: a list of separate heads, or a joint head's one array."""
        return self.arrays[0] if self.is_joint else list(self.arrays)

    def marginal(self, task: int) -> NDArray[np.float32]:
        """One task's log probabilities, of shape (n, K_task)."""
        if not self.is_joint:
            return self.arrays[task]
        table = np.moveaxis(self.arrays[0], task + 1, 1)
        return np.asarray(np.logaddexp.reduce(table.reshape(*table.shape[:2], -1), axis=2))

    def decide(
        self, prior: NDArray[np.float64], alphas: ArrayLike, main: int, rule: str = "joint"
    ) -> NDArray[np.int64]:
        """The main task's predictions, of shape (A, n) for A alphas."""
        if rule == "one-task":
            own_prior = np.moveaxis(prior, main, 0).reshape(prior.shape[main], -1).sum(axis=1)
            return np.asarray(gmtl.predict([self.marginal(main)], own_prior, alphas))[..., 0]
        if self.is_joint:
            return np.asarray(gmtl.predict_joint(self.arrays[0], prior, alphas, rule))[..., main]
        return np.asarray(gmtl.predict(self.arrays, prior, alphas, rule))[..., main]


@dataclass(frozen=True)
class Outputs:
    """One model's answers on one split, with the rows' numbers (n,) and labels (n, T)."""

    rows: NDArray[np.int64]
    labels: NDArray[np.int64]
    heads: Heads


def take(split: Outputs, part: NDArray[np.bool_]) -> Outputs:
    heads = Heads(tuple(head[part] for head in split.heads.arrays))
    return Outputs(split.rows[part], split.labels[part], heads)


def share_right(rows: NDArray[np.int64], hits: NDArray[np.bool_]) -> NDArray[np.float64]:
    """From the `hits` (..., n) of several runs, each distinct row's share of them, in order."""
    example = np.unique(rows, return_inverse=True)[1]
    right = np.apply_along_axis(lambda each: np.bincount(example, each), -1, hits)
    return np.asarray(right / np.bincount(example))


@dataclass(frozen=True)
class RunOutputs:
    """One seed of one method, stopped early on task number `main`, with its training prior."""

    seed: int
    main: int
    prior: NDArray[np.float64]
    validation: Outputs
    test: Outputs

    def adjuster(self, goal: str = "accuracy") -> gmtl.Adjuster:
        """An `Adjuster` for the main task, fitted on the validation rows."""
        adjuster = gmtl.Adjuster(main=self.main, kind="logits", goal=goal)
        with warnings.catch_warnings(), ExitStack() as undo:  # a study has its own cautions
            warnings.filterwarnings("ignore", "In fit")
            log = logging.getLogger("mtlbook.gmtl")
            log.addFilter(quiet := lambda record: not record.msg.startswith("In fit"))
            undo.callback(log.removeFilter, quiet)
            shown = self.validation
            return adjuster.fit(shown.heads.outputs, shown.labels, self.prior, held_out=True)
