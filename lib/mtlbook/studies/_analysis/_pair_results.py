"""A pair's accuracies under shift, from its tally."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook._errors import InputError, unknown
from mtlbook.datasets import N_FOLDS
from mtlbook.studies._analysis import _analyses, _second_opinion
from mtlbook.studies._analysis._case import Case
from mtlbook.studies._analysis._held_out import HELD_OUT, RULES
from mtlbook.studies._analysis._recommendation import Recommendation, recommend
from mtlbook.studies._analysis._row_cautions import of_tiny_classes
from mtlbook.studies._analysis._scorer import Floats, Scorer, Shifts
from mtlbook.studies._analysis._tally import Tally

ALONE = "no other task"  # the auxiliary of a study with one task


@dataclass(frozen=True, eq=False)
class PairResults:
    """The results of one task pair. `Study.results` makes them.

    The analyses are tidy tables that start with the columns `main`, `auxiliary` and `method`.
    `accuracy` pools the runs' test counts, weights them by q / p, and averages over the shifts of
    a `severity`: none, or mild (τ ≥ 0.5), moderate (≥ 0), strong (≥ -0.5) and severe. It is NaN
    where no shift is that severe. `gain` is measured from α = 0, and `sd` is across the runs.
    "none" is the training mix: held-out rows that clearly do not follow it are weighted by their
    own shares. A `rule` is "joint" (the paper's), "marginal" or "one-task".

    Attributes
    ----------
    study : str
    tasks, classes, methods, seeds : tuple
    spread : {"seeds", "folds"}
        Whether the runs share one test set, or test on different folds.
    recorded : bool
    budget : float
        The study's budget of validation accuracy.
    goal : {"accuracy", "balanced", "worst-group"}

    Examples
    --------
    >>> from mtlbook import studies
    >>> results = studies.load("street-photos").results(["hat", "sunglasses"], methods=["nps"])
    >>> table = results.within_budget([0.02]).query("main == 'hat'")
    >>> list(table.severity)
    ['none', 'mild', 'moderate', 'strong', 'severe']
    """

    tally: Tally
    study: str
    tasks: tuple[str, ...]
    classes: tuple[tuple[str, ...], ...]
    methods: tuple[str, ...]
    seeds: tuple[int, ...]
    spread: str
    recorded: bool
    n_shifts: int
    budget: float
    goal: str = "accuracy"
    _measures: pd.DataFrame | None = field(default=None, repr=False)
    _sizes: list[NDArray[np.int64]] | None = field(default=None, repr=False)

    def __str__(self) -> str:
        runs = f"{len(self.seeds)} {self.spread}" if len(self.seeds) > 1 else "one run"
        kind = "recorded" if self.recorded else "live"
        return f"{' × '.join(self.tasks)} on {self.study} ({kind}, {runs})"

    @property
    def alphas(self) -> Floats:
        """The grid of α, rising from 0."""
        return self.tally.alphas

    @cached_property
    def prior(self) -> Floats:
        """The runs' mean training prior."""
        return np.asarray(self.tally.priors.mean(axis=0))

    @property
    def shifts(self) -> Floats:
        """The test distributions that every run faces, of shape (S,) + prior.shape."""
        return self._shifts.tables

    def roles(self, main: str = "") -> list[str]:
        """The tasks, with `main` first if it is given."""
        if main and main not in self.tasks:
            said = unknown("task", main, self.tasks)
            raise InputError(f"{said} For a task of another pair, give that pair too.")
        return list(dict.fromkeys([main, *self.tasks] if main else self.tasks))

    def correct(
        self, method: str, main: str, split: str = "test", rule: str = "joint"
    ) -> NDArray[np.int32]:
        """Correct answers by run, α and cell, on "test" or "validation" rows: (R, A, C)."""
        by_run = self.tally.correct[_position("method", method, self.methods)]
        task, part = _position("task", main, self.tasks), _position("split", split, HELD_OUT)
        return np.asarray(by_run[:, task, part, _position("rule", rule, RULES)])

    def scorer(self, main: str, split: str = "test") -> Scorer:
        """What scores any such counts under this pair's shifts and severities."""
        task, part = _position("task", main, self.tasks), _position("split", split, HELD_OUT)
        return self._scorers[task, part]

    def best_constant(self, main: str) -> Floats:
        """Test accuracy at each severity, of the one class that does best there: (5,)."""
        scorer, labels = self.scorer(main), self.tally.cells[:, self.tasks.index(main)]
        always = scorer.examples[:, None] * (labels == np.unique(labels)[:, None])
        return np.asarray(scorer.pooled(always).max(axis=1))

    def chosen_alphas(
        self, method: str, main: str, budget: float | None = None, rule: str = "joint"
    ) -> Floats:
        """Each run's largest α within the budget, on that run's own validation rows: (R,)."""
        budget = self.budget if budget is None else budget
        return self._case(method, main, rule).chosen_alphas(budget)

    def recommend(self, main: str, budget: float | None = None) -> Recommendation:
        """The method and the α to use for one main task. No test row has a say in them."""
        budget = self.budget if budget is None else budget
        if not 0 <= budget <= 1:
            raise ValueError(f"budget must be from 0 to 1, got {budget}.")
        return recommend(self._cases(main), main, budget, self.goal)

    def on_test_rows(self, main: str) -> pd.DataFrame:
        """The figures of `recommend`, and the `constant` answer's accuracy, on both splits."""
        return _second_opinion.on_test_rows(self._cases(main), self.recommend(main))

    def cautions(self, main: str) -> list[str]:
        """Warnings of held-out rows of another mix, and of test rows against model or advice."""
        found = _second_opinion.cautions(self._cases(main), self.recommend(main), self._measures)
        return [*of_tiny_classes(self.tasks, self.classes, self._sizes or []), *found]

    def in_distribution(self) -> pd.DataFrame:
        """Test `accuracy` and `sd` at α = 0, and that of always answering the `majority` class."""
        return self._stack(_analyses.in_distribution)

    def sweep(self, rule: str = "joint") -> pd.DataFrame:
        """`accuracy`, `sd` and `gain` for every `alpha` and `severity`."""
        return self._stack(_analyses.sweep, rule=rule)

    def within_budget(
        self, budgets: Sequence[float] | None = None, rule: str = "joint"
    ) -> pd.DataFrame:
        """`accuracy`, `sd`, `gain` and `gain_sd` for every `budget` and `severity`.

        Each run uses its own of `chosen_alphas`, and `alpha` is their mean.
        """
        budgets = [self.budget] if budgets is None else list(dict.fromkeys(budgets))
        if not budgets:
            raise ValueError("budgets must hold at least one budget, got [].")
        return self._stack(_analyses.within_budget, budgets, rule=rule)

    def oracle(self, rule: str = "joint") -> pd.DataFrame:
        """The `oracle_alpha` of every `severity`, with its `accuracy` and `gain`.

        It is the smallest α that is best on the test data, so it flatters and cannot be had in use.
        """
        return self._stack(_analyses.oracle, rule=rule)

    def cell_accuracies(self) -> pd.DataFrame:
        """Test `accuracy` at α = 0 in every `cell`, with its number of distinct `examples`.

        `share` is the cell's weight with no shift, and `shifted_share` its mean weight at the
        harshest severity that the shifts reach. A missing label is written "?".
        """
        return self._stack(_analyses.cell_accuracies)

    def diagnose(self) -> pd.DataFrame:
        """Whether shift will raise or lower accuracy, for every `seed` and `alpha`.

        The forecasts use the run's fully labelled validation rows: how far accuracy rises when the
        cells are weighted equally (`uniform_edge`), or by 1 / p (`mirror_edge`). `change` is the
        outcome on its test rows, from no shift to the harshest severity.
        """
        return self._stack(_analyses.diagnose)

    def table(self) -> pd.DataFrame:
        """The rows of `results.csv`: `sweep`, with the evidence behind each severity.

        Here "none" is the test set as it is, and the column `no_shift` has the training mix. They
        differ only if the test rows do not follow the training prior. `balanced` and `worst_group`
        are on the test set as it is. A severity that no shift reaches has no row.
        """
        bins = pd.concat(self.scorer(main).severities.assign(main=main) for main in self.tasks)
        table = self._stack(_analyses.results_rows).merge(bins, on=["main", "severity"], how="left")
        later = ["no_shift", "balanced", "worst_group"]
        table = table[[*table.columns.drop(later), *later]]
        return table.dropna(subset="accuracy").reset_index(drop=True)

    @cached_property
    def _folds(self) -> NDArray[np.int64]:
        return np.mod(self.seeds, N_FOLDS if self.spread == "folds" else 1)

    @cached_property
    def _shifts(self) -> Shifts:
        return Shifts(self.prior, self.tally.cells, self.n_shifts)

    @cached_property
    def _scorers(self) -> dict[tuple[int, int], Scorer]:
        repeats, labelled = np.bincount(self._folds)[self._folds], self.tally.cells.T >= 0
        return {
            (task, split): Scorer(self._shifts, self.tally.examples[:, split] * known, repeats)
            for (task, known), split in product(enumerate(labelled), range(len(HELD_OUT)))
        }

    def _case(self, method: str, main: str, rule: str = "joint") -> Case:
        validation, test = (self.scorer(main, split) for split in HELD_OUT)
        counts = [self.correct(method, main, split, rule) for split in HELD_OUT]
        which = self._folds, self.methods.index(method), self.tasks.index(main)
        return Case(self.tally, self.classes, self.seeds, *which, validation, test, *counts)

    def _cases(self, main: str) -> dict[str, Case]:
        return {method: self._case(method, main) for method in self.methods}

    def _stack(
        self, analysis: Callable[..., pd.DataFrame], *settings: Any, rule: str = "joint"
    ) -> pd.DataFrame:
        frames = {}
        for main, method in product(self.tasks, self.methods):
            auxiliary = " + ".join(task for task in self.tasks if task != main) or ALONE
            frames[main, auxiliary, method] = analysis(self._case(method, main, rule), *settings)
        keys = ["main", "auxiliary", "method"]
        return pd.concat(frames, names=keys).reset_index(keys).reset_index(drop=True)


def _position(kind: str, name: str, known: Sequence[str]) -> int:
    if name not in known:
        raise unknown(kind, name, known)
    return known.index(name)
