"""A pair's accuracies under shift, from its tally."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook.studies._outputs import RULES
from mtlbook.studies._tally import TEST, Tally

SEVERITIES = ("mild", "moderate", "strong", "severe")
TAU_EDGES = (0.5, 0.0, -0.5)


@dataclass(frozen=True, eq=False)
class PairResults:
    """The results of one task pair. `Study.results` makes them."""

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

    @cached_property
    def prior(self) -> NDArray[np.float64]:
        """The runs' mean training prior."""
        return np.asarray(self.tally.priors.mean(axis=0))

    @cached_property
    def shifts(self) -> NDArray[np.float64]:
        """The shifts that every run faces."""
        return gmtl.sample_shifts(self.prior, self.n_shifts)

    def table(self) -> pd.DataFrame:
        """The rows of `results.csv`."""
        tau = np.asarray(gmtl.weighted_tau(self.prior, self.shifts))
        severity = np.where(np.isnan(tau), -1, np.digitize(tau, TAU_EDGES))
        weights = gmtl.cell_weights(self.tally.cells, self.prior, self.shifts)
        rows = []
        for (m, method), (t, main) in (
            (a, b) for a in enumerate(self.methods) for b in enumerate(self.tasks)
        ):
            examples = self.tally.examples[:, TEST].sum(0) * (self.tally.cells[:, t] >= 0)
            correct = self.tally.correct[m, :, t, TEST, RULES.index("joint")].sum(0)
            shifted = weights @ correct.T / (weights @ examples)[:, None]
            bins = {"none": correct.sum(1) / examples.sum()}
            bins |= {
                name: shifted[severity == b].mean(0)
                for b, name in enumerate(SEVERITIES)
                if b in severity
            }
            auxiliary = " + ".join(task for task in self.tasks if task != main)
            for name, accuracies in bins.items():
                for alpha, accuracy in zip(self.tally.alphas, accuracies, strict=True):
                    rows.append((main, auxiliary, method, alpha, name, accuracy))
        columns = ["main", "auxiliary", "method", "alpha", "severity", "accuracy"]
        return pd.DataFrame(rows, columns=columns)
