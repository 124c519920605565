"""A study's grid of runs: which there are, and which one validation loss chooses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook.datasets import LabelledData, Split
from mtlbook.networks import ROWS_A_LEVEL, Recipe
from mtlbook.studies._running._inputs import inputs_digest
from mtlbook.studies._store._runs import Model, Run, RunStore

Pair = tuple[int, ...]  # columns of the data's labels; two or more
AT_ONCE = 2  # epochs
STOPPED = (
    "Warning: for {}, training kept its first or second epoch, and the validation rows have "
    "another mix of labels, which can make learning look like a loss. Try a study file with "
    "recipe: {{weigh_validation: true}}."
)


@dataclass(frozen=True)
class Grid:
    """Every network of a study. `splits` has one entry per seed; `recipes` compete."""

    data: LabelledData
    splits: Sequence[Split]
    recipes: Sequence[Recipe]
    store: RunStore

    def complete(
        self, pairs: Sequence[Pair], methods: Sequence[str], train: Callable[[list[Run], str], None]
    ) -> None:
        """Have `train` make the runs that the store lacks. CSN waits for those it starts from."""
        seeds = range(len(self.splits))
        first = [(m, pair, pair) for m in methods if m not in ("nps", "csn") for pair in pairs]
        if "nps" in methods or "csn" in methods:
            first += [("stn", (task,), pair) for pair in pairs for task in pair]
        second = [("csn", pair, pair) for pair in pairs if "csn" in methods]
        for title, networks in (("Training", first), ("Cross-stitching", second)):
            runs = [self._candidates(*network, seed) for network, seed in product(networks, seeds)]
            if absent := self._absent(run for candidates in runs for run in candidates):
                train(absent, title)

    def chosen(self, method: str, pair: Pair) -> list[list[list[Model]]]:
        """For each seed and main task, the models with the lowest validation loss."""
        seeds, roles = range(len(self.splits)), range(len(pair))
        return [[self._models(method, pair, seed, main) for main in roles] for seed in seeds]

    def cautions(self, pairs: Sequence[Pair], methods: Sequence[str]) -> list[str]:
        """Where to try weighting. A run that learns gains nothing by it, so it is no default."""
        if self.recipes[0].weigh_validation or self.recipes[0].epochs <= AT_ONCE:
            return []
        unlike = (pair for pair in pairs if self._weights(pair, self.splits[0]) is not None)
        stopped = dict.fromkeys(task for pair in unlike for task in self._stopped(pair, methods))
        return [STOPPED.format(" and ".join(stopped))] * bool(stopped)

    def _stopped(self, pair: Pair, methods: Sequence[str]) -> Iterator[str]:
        """The tasks whose runs mostly kept an early epoch. CSN counts as the NPS it starts from."""
        chosen = {m: self.chosen(m, pair) for m in {"nps" if m == "csn" else m for m in methods}}
        for main, task in enumerate(pair):
            own = (run[main][main if m == "nps" else 0] for m in chosen for run in chosen[m])
            epochs = [self.store.facts(model.key)["epochs"][model.role] for model in own]
            if np.median(epochs) <= AT_ONCE:
                yield self.data.tasks[task]

    def _models(self, method: str, pair: Pair, seed: int, main: int) -> list[Model]:
        if method == "nps":
            return [self._best(self._candidates("stn", (task,), pair, seed), 0) for task in pair]
        return [self._best(self._candidates(method, pair, pair, seed), main)]

    def _candidates(self, architecture: str, tasks: Pair, pair: Pair, seed: int) -> list[Run]:
        """The runs that learn these tasks of a pair."""
        data = self.data
        starts = tuple(self._models("nps", pair, seed, 0)) if architecture == "csn" else ()
        labels, n_classes = data.labels[:, tasks], tuple(data.n_classes[task] for task in tasks)
        examples = inputs_digest(data, self.recipes[0]), labels, n_classes, self.splits[seed]
        weights = (
            self._weights(pair, self.splits[seed]) if self.recipes[0].weigh_validation else None
        )
        ways = product(self.recipes, (False, True) if self._may_fade and not starts else (False,))
        return [Run(architecture, *examples, r, seed, starts, weights, faded) for r, faded in ways]

    @cached_property
    def _may_fade(self) -> bool:
        """Whether a table has text, tags or a category of many values, beside other columns."""
        columns, few = self.data.columns, len(self.splits[0].train) / ROWS_A_LEVEL
        is_mixed = bool(columns) and len(columns) + np.shape(np.asarray(self.data.inputs))[1] > 1
        return is_mixed and any(
            c.kind in ("text", "tags") or (c.kind == "category" and len({*c.values}) > few)
            for c in columns
        )

    def _weights(self, pair: Pair, split: Split) -> NDArray[np.float64] | None:
        """Under another mix, learning the training prior raises the loss, and stops a run early."""
        train, held_out = (self.data.labels[rows][:, pair] for rows in split[:2])
        prior = gmtl.joint_prior(train, [self.data.n_classes[task] for task in pair], partial=True)
        if (mix := gmtl.own_mix(held_out, prior)) is None:
            return None
        weights = gmtl.mix_weights(held_out, prior, mix)
        return np.where(weights > 0, weights, 1)

    def _best(self, runs: list[Run], role: int) -> Model:
        keys = [run.key for run in runs]
        return Model(min(keys, key=lambda key: self.store.facts(key)["losses"][role]), role)

    def _absent(self, runs: Iterable[Run]) -> list[Run]:
        unique = {run.key: run for run in runs}
        return [run for key, run in unique.items() if not self.store.path(key).exists()]
