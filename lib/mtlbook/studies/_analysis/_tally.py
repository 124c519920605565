"""Counts of examples and of correct predictions, per label cell."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook._files import atomic
from mtlbook.studies._analysis._grouped_rows import EFFECTS, effects_of_advice
from mtlbook.studies._analysis._held_out import RULES, Outputs, RunOutputs


@dataclass(frozen=True, eq=False)
class Tally:
    """All that a pair's accuracies, shifted or not, are computed from. It holds no example.

    There are M methods, R runs, T tasks, A alphas and C cells. Splits are validation, then test;
    rules are those of `RULES`.

    Attributes
    ----------
    alphas : ndarray of shape (A,)
    priors : ndarray of shape (R, K_1, ..., K_T)
        Each run's smoothed training prior.
    cells : ndarray of shape (C, T)
        The label tuples that occur, with -1 for a missing label.
    examples : ndarray of shape (R, split, C)
    correct : ndarray of shape (M, R, main task, split, rule, A, C)
        Zero in a cell whose main label is missing.
    goal_alphas : ndarray of shape (M, R, main task), or None
    goal_correct : ndarray of shape (M, R, main task, split, C), or None
        The α and the counts of `gmtl.Adjuster`, if the study has a goal other than accuracy.
    spoilt : ndarray of shape (M, R, main task, A, C), or None
        Test answers that are right at α = 0 and wrong under the paper's rule at that α. With such
        a goal, every α has the count of the `Adjuster`. Older tallies lack it.
    design_effects : ndarray of shape (M, main task, A, 5), or None
        If rows come in groups, the factors on the variances of the test figures, over all runs.
    unlabelled : ndarray of shape (main task, 2), or None
        If some labels are missing, `gmtl.unlabelled_gap` of the first method, over all runs.
    """

    alphas: NDArray[np.float64]
    priors: NDArray[np.float64]
    cells: NDArray[np.int64]
    examples: NDArray[np.int32]
    correct: NDArray[np.int32]
    goal_alphas: NDArray[np.float64] | None = None
    goal_correct: NDArray[np.int32] | None = None
    spoilt: NDArray[np.int32] | None = None
    design_effects: NDArray[np.float64] | None = None
    unlabelled: NDArray[np.float64] | None = None

    @classmethod
    def count(
        cls,
        outputs: Callable[[str, int, int], RunOutputs],
        methods: Sequence[str],
        seeds: Sequence[int],
        labels: NDArray[np.int64],
        alphas: Sequence[float],
        goal: str = "accuracy",
        groups: NDArray[np.int64] | None = None,
    ) -> Self:
        """Tally `outputs(method, seed, main)` in turn. `labels` and `groups` have every row."""
        cells, cell_of = np.unique(labels, axis=0, return_inverse=True)
        n_cells, n_tasks = cells.shape
        examples = np.zeros((len(seeds), 2, n_cells), np.int32)
        shape = (len(methods), len(seeds), n_tasks, 2, len(RULES), len(alphas), n_cells)
        correct, priors = np.zeros(shape, np.int32), {}
        goal_alphas, goal_correct = np.zeros(shape[:3]), np.zeros((*shape[:4], n_cells), np.int32)
        spoilt = np.zeros((*shape[:3], *shape[-2:]), np.int32)
        tested, is_zero = defaultdict(list), np.equal(alphas, 0)[:, None]

        def count(split: Outputs, chosen: NDArray[np.bool_]) -> list[NDArray[np.intp]]:
            where = cell_of.ravel()[split.rows]
            return [np.bincount(where[each], minlength=n_cells) for each in np.atleast_2d(chosen)]

        for m, r, main in np.ndindex(shape[:3]):
            run = outputs(methods[m], seeds[r], main)
            priors[r], shown = run.prior, {*run.validation.labels[:, main].tolist()} - {-1}
            # With one class to judge by, the best α would be the one that always answers it.
            adjuster = run.adjuster(goal) if goal != "accuracy" and len(shown) > 1 else None
            if adjuster:  # in a study, 0 means the outputs as they came, uncalibrated
                adjuster.alpha_ = max(adjuster.alpha_, gmtl.FINE_ALPHAS[1])
            for s, split in enumerate((run.validation, run.test)):
                truth = split.labels[:, main]
                hits = [split.heads.decide(run.prior, alphas, main, k) == truth for k in RULES]
                examples[r, s] = count(split, np.ones(len(truth), bool))[0]
                correct[m, r, main, s] = [count(split, each) for each in hits]
                plain = hits[0][0]
                adjusted = hits[0] if goal == "accuracy" else plain
                if adjuster:
                    adjusted = adjuster.predict(split.heads.outputs)[:, main] == truth
                    goal_alphas[m, r, main] = adjuster.alpha_
                goal_correct[m, r, main, s] = count(split, adjusted)[0]
            spoilt[m, r, main] = count(run.test, plain & ~adjusted)
            if groups is not None:
                tested[m, main].append((run.test.rows, np.where(is_zero, plain, adjusted)))
        optional: dict[str, Any] = {"spoilt": spoilt}
        if goal != "accuracy":
            optional |= {"goal_alphas": goal_alphas, "goal_correct": goal_correct}
        if groups is not None:
            effects = np.zeros((len(methods), n_tasks, len(alphas), len(EFFECTS)))
            for (m, main), own in tested.items():
                effects[m, main] = effects_of_advice(own, labels, groups, main, goal)
            optional["design_effects"] = effects
        if (labels < 0).any():
            optional["unlabelled"] = gaps = np.zeros((n_tasks, 2))
            for main in np.flatnonzero((labels < 0).any(axis=0)).tolist():
                runs = [outputs(methods[0], seed, main) for seed in seeds]
                gaps[main] = _unlabelled_gap(runs, groups)
        grid, tables = np.array(alphas, float), np.stack([*priors.values()])
        return cls(grid, tables, cells, examples, correct, **optional)

    def subset(self, methods: list[int], runs: list[int], alphas: list[int]) -> Self:
        """The tally of some methods, runs and alphas, given by position."""

        def part(array: NDArray[Any] | None) -> Any:
            return None if array is None else array[methods][:, runs]

        effects = self.design_effects
        return replace(
            self,
            design_effects=None if effects is None else effects[methods][:, :, alphas],
            goal_alphas=part(self.goal_alphas),
            goal_correct=part(self.goal_correct),
            alphas=self.alphas[alphas],
            priors=self.priors[runs],
            examples=self.examples[runs],
            correct=part(self.correct).take(alphas, axis=-2),
            spoilt=None if self.spoilt is None else part(self.spoilt).take(alphas, axis=-2),
        )

    def save(self, path: Path) -> None:
        with atomic(path) as scratch:
            np.savez_compressed(scratch, **{k: v for k, v in vars(self).items() if v is not None})

    @classmethod
    def load(cls, path: Path) -> Self:
        with path.open("rb") as file:
            return cls(**np.load(file, allow_pickle=False))


def _unlabelled_gap(runs: list[RunOutputs], groups: NDArray[np.int64] | None) -> tuple[float, int]:
    """On each held-out row once. Validation and test rows may differ, so they are kept apart."""
    main, parts = runs[0].main, [run.test for run in runs] + [run.validation for run in runs]
    rows, first = np.unique(np.concatenate([part.rows for part in parts]), return_index=True)
    chances = np.exp(np.vstack([part.heads.marginal(main) for part in parts])[first])
    labels = np.vstack([part.labels for part in parts])[first]
    others, is_test = np.delete(labels, main, axis=1), first < sum(len(r.test.rows) for r in runs)
    together = None if groups is None else groups[rows]
    return gmtl.unlabelled_gap(chances, labels[:, main] >= 0, others, together, is_test)
